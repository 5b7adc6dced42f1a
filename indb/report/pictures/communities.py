"""A graph's largest communities, drawn as discs in a ring. Each holds its most central nodes."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from indb.core.sections import counted
from indb.methods.links.overview import DRAWN_MEMBERS, Sketch
from indb.report.charts import GUIDE, colour, label_text, styled
from indb.report.pictures.drawing import INK, figure_bytes

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
"""Points that turn by this angle fill a disc evenly, like a sunflower's seeds."""
MIN_RADIUS, SPACING = 0.25, 0.3
"""Lengths, as shares of the largest disc's radius."""


@styled
def draw_communities(sketch: Sketch, title: str, suffix: str) -> bytes:
    """Return the picture as SVG or PNG. Points are complex numbers, which makes turning them short."""
    sizes = np.array([each.nodes for each in sketch.communities])
    radii = np.maximum(np.sqrt(sizes / sizes.max()), MIN_RADIUS)
    arcs = 2 * np.maximum(radii, 0.55) + SPACING  # room for the label of a small disc
    directions = np.exp(1j * (np.pi / 2 - 2 * np.pi * (arcs.cumsum() - (arcs + arcs[0]) / 2) / arcs.sum()))
    ring = max(arcs.sum() / 5, 1.4) if len(sizes) > 1 else 0.0
    reach = ring + 1.6
    figure = Figure(figsize=(10, 8.4))
    axes = figure.add_axes(
        (0, 0.05, 1, 0.89), xlim=(-1.3 * reach, 1.3 * reach), ylim=(-reach, reach), aspect=1
    )
    axes.set_axis_off()
    highest = max(rank for members in sketch.members for rank in members.values())
    points, tints = dict[int, complex](), dict[int, str]()
    for index, (community, members) in enumerate(zip(sketch.communities, sketch.members, strict=True)):
        centre, radius, tint = ring * directions[index], radii[index], colour(index)
        turns = np.arange(len(members))
        spots = centre + 0.92 * radius * np.sqrt(turns / len(members)) * np.exp(1j * GOLDEN_ANGLE * turns)
        points |= dict(zip(members, spots, strict=True))
        tints |= dict.fromkeys(members, tint)
        areas = 6 + 150 * np.array(list(members.values())) / highest
        axes.add_patch(Circle((centre.real, centre.imag), radius, color=tint, alpha=0.08, linewidth=0))
        axes.scatter(spots.real, spots.imag, areas, color=tint, edgecolors="white", linewidths=0.4, zorder=3)
        outward = directions[index]
        spot = centre + (radius + 0.08) * outward
        label = f"{community.community}: {counted(community.nodes, 'node')}\naround {label_text(community.central_nodes[0], 24)}"
        across = "left" if outward.real > 0.3 else "right" if outward.real < -0.3 else "center"
        down = "bottom" if outward.imag > 0.3 else "top" if outward.imag < -0.3 else "center"
        axes.text(spot.real, spot.imag, label, ha=across, va=down, color=INK)
    lines = [[(points[end].real, points[end].imag) for end in link] for link in sketch.links]
    colours = [tints[one] if tints[one] == tints[other] else GUIDE for one, other in sketch.links]
    opacity = float(np.clip(8 / np.sqrt(len(lines) + 1), 0.2, 0.7))
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=0.5, alpha=opacity))
    figure.text(0.5, 0.96, label_text(title, 90), ha="center", size=14, weight="bold", color=INK)
    caption = (
        f"Each disc is a community, named with its most central node. Dots are up to {DRAWN_MEMBERS} of its nodes, "
        "sized by PageRank.\nLines are a sample of their links: grey between communities, coloured within."
    )
    figure.text(0.5, 0.015, caption, ha="center", color=INK)
    return figure_bytes(figure, suffix, 150)
