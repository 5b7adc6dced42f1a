"""Charts of an additive model: each curve with its interval and the rows behind it, and each pair as a heat map."""

import io
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from indb.core.arrays import Floats
from indb.core.sections import figure
from indb.data.columns.edges import threshold_text
from indb.model.curves import Curves, ShownTerm, Side
from indb.report.business_charts import short_number
from indb.report.charts import COLOURS, GUIDE, Chart, colour, finished, label_text, styled
from indb.sqlgen.kinds import TEMPORAL

MAX_CURVES, MAX_PAIRS = 60, 6
MAX_LEVELS = 12
PAIR_BINS = 24
ROW_BARS = 40
TICKS = 4
WIDTH, HEIGHT = 3.6, 2.7
MIN_BULK_SHARE = 0.1
"""If the middle half of the rows would take less of an axis than this, the bins are drawn equally wide."""
SHADES = LinearSegmentedColormap.from_list("effects", [colour(0), "#ffffff", colour(1)], N=41).with_extremes(
    bad="#e8ebee"
)
"""With 50 shades or more, matplotlib embeds the colour bar as a bitmap, which the report's security policy blocks."""

Limits = tuple[float, float]


@styled
def term_charts(shown: Curves) -> list[Chart]:
    limits = _limits(shown)
    return [
        _chart(each.name, partial(_draw_curve, term=each, limits=limits))
        for each in shown.curves[:MAX_CURVES]
    ]


@styled
def pair_charts(shown: Curves) -> list[Chart]:
    return [_chart(each.name, partial(_draw_pair, whole=each, shown=shown)) for each in _drawn_pairs(shown)]


@styled
def curves_sheet(shown: Curves, title: str, suffix: str) -> bytes:
    """Draw all the charts on one sheet, as the content of an .svg or .png file."""
    terms, limits = [*shown.curves[:MAX_CURVES], *_drawn_pairs(shown)], _limits(shown)
    across = min(len(terms), 4)
    down = math.ceil(len(terms) / across)
    sheet = Figure(figsize=(max(across, 2) * (WIDTH + 0.6), down * HEIGHT + 0.8), layout="constrained")
    sheet.suptitle(f"{title}\nBands are 95% intervals, and grey bars are rows.", fontsize=11)
    for number, term in enumerate(terms, 1):
        axes = sheet.add_subplot(down, across, number)
        note = _draw_curve(axes, term, limits) if len(term.sides) == 1 else _draw_pair(axes, term, shown)
        axes.set_title(label_text(term.name, 40), fontweight="bold", fontsize=10)
        if len(term.sides) == 1:
            axes.set_xlabel(note.replace(". ", ".\n"), fontsize=7.5)
    if legend := class_legend(shown):
        handles = [Patch(color=tint, label=label_text(name, 20)) for name, tint in legend]
        sheet.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False)
    sheet.savefig(
        content := io.BytesIO(),
        format=suffix[1:],
        dpi=130,
        metadata={"Date": None} if suffix == ".svg" else {},
    )
    return content.getvalue()


def class_legend(shown: Curves) -> list[tuple[str, str]]:
    """Return the classes that are drawn, with their colours."""
    return list(zip(shown.classes, COLOURS, strict=False))


def _drawn_pairs(shown: Curves) -> list[ShownTerm]:
    return [each for each in shown.pairs if each.rows.any()][:MAX_PAIRS]


def _chart(title: str, draw: Callable[[Axes], str]) -> Chart:
    axes = Figure(figsize=(WIDTH, HEIGHT), layout="constrained").add_subplot()
    return finished(title, draw(axes), axes)


def _limits(shown: Curves) -> Limits:
    """Return one scale for all curves, so that a steeper one is a stronger effect."""
    effects = np.concatenate([each.effects[:, each.rows > 0].ravel() for each in shown.curves])
    room = 0.12 * float(np.ptp(effects)) or 1.0
    return float(effects.min()) - room, float(effects.max()) + room


def _draw_curve(axes: Axes, term: ShownTerm, limits: Limits) -> str:
    """Draw a curve, and return the sentences that go under it."""
    [side] = term.sides
    if side.feature.is_category or len(side.ordered()) < 3:
        _draw_levels(axes, term.coarsened(MAX_LEVELS), limits)
        return ""
    rows, edges = term.rows[1:], np.array([each.up_to for each in side.bins[1:-1]])
    shares = np.append(0, np.cumsum(rows)) / rows.sum()
    # The outer bins have no ends, so each is drawn as wide as its neighbour.
    ends = np.concatenate([[2 * edges[0] - edges[1]], edges, [2 * edges[-1] - edges[-2]]])
    is_stretched = np.ptp(np.interp([0.25, 0.75], shares, ends)) < MIN_BULK_SHARE * np.ptp(ends)
    if is_stretched:
        ends = np.arange(len(ends), dtype=float)
    if is_stretched or side.feature.kind in TEMPORAL:
        marked = np.abs(ends[1:-1, None] - np.linspace(ends[1], ends[-2], TICKS - 1)).argmin(axis=0)
        axes.set_xticks(ends[1 + marked], [_edge_text(side, each) for each in edges[marked].tolist()])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(TICKS, integer=side.feature.kind == "integer"))
        axes.xaxis.set_major_formatter(FuncFormatter(short_number))
    for effects, margins, tint in zip(term.effects[:, 1:], term.margins[:, 1:], COLOURS, strict=False):
        axes.stairs(
            effects + margins, ends, baseline=effects - margins, fill=True, color=tint, alpha=0.2, lw=0
        )
        axes.stairs(effects, ends, baseline=None, color=tint, linewidth=1.5)
    _draw_rows(axes, ends, shares)
    low, high = limits
    axes.axhline(0, color=GUIDE, linestyle="--", linewidth=1)
    axes.set(xlim=(ends[0], ends[-1]), ylim=(low - 0.2 * (high - low), high), ylabel="effect")
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(short_number))
    notes = ["The column is skewed, so each bin is drawn equally wide."] * bool(is_stretched)
    if missing := int(term.rows[0]):
        effect = f": {figure(term.effects[0, 0])} ± {figure(term.margins[0, 0])}" * (len(term.effects) == 1)
        notes.append(f"NULL in {missing:,} of the rows{effect}.")
    return " ".join(notes)


def _draw_rows(axes: Axes, ends: Floats, shares: Floats) -> None:
    """Draw a histogram of the rows along the foot of a chart."""
    bars = ends if len(ends) <= ROW_BARS else np.linspace(ends[0], ends[-1], ROW_BARS + 1)
    density = np.diff(np.interp(bars, ends, shares)) / np.diff(bars)
    heights = 0.16 * density / density.max()
    axes.stairs(heights, bars, fill=True, color=GUIDE, alpha=0.55, lw=0, transform=axes.get_xaxis_transform())


def _draw_levels(axes: Axes, term: ShownTerm, limits: Limits) -> None:
    [side], outputs = term.sides, min(len(term.effects), len(COLOURS))
    order = np.arange(len(term.rows)) if side.has_order else np.argsort(-term.effects[0], kind="stable")
    positions, labels = np.arange(len(order)), _bin_labels(side)
    for output in range(outputs):
        shifted = positions + 0.6 * ((output + 0.5) / outputs - 0.5)
        effects, margins = term.effects[output, order], term.margins[output, order]
        axes.errorbar(
            effects, shifted, xerr=margins, fmt="o", color=colour(output), markersize=4, linewidth=1.2
        )
    lengths = 0.16 * term.rows[order] / term.rows.max()
    axes.barh(positions, lengths, color=GUIDE, alpha=0.55, transform=axes.get_yaxis_transform())
    low, high = limits
    axes.axvline(0, color=GUIDE, linestyle="--", linewidth=1)
    axes.set_yticks(positions, [labels[index] for index in order], fontsize=8)
    axes.set(xlim=(low - 0.2 * (high - low), high), ylim=(len(order) - 0.4, -0.6), xlabel="effect")
    axes.xaxis.set_major_locator(MaxNLocator(TICKS, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(short_number))


def _draw_pair(axes: Axes, whole: ShownTerm, shown: Curves) -> str:
    has_levels = any(side.feature.is_category for side in whole.sides)
    term, output = whole.coarsened(MAX_LEVELS if has_levels else PAIR_BINS), whole.leading_output
    effects = np.where(term.rows > 0, term.effects[output], np.nan)
    reach = float(np.nanmax(np.abs(effects))) or 1.0
    mesh = axes.pcolormesh(effects, cmap=SHADES, vmin=-reach, vmax=reach)
    axes.figure.colorbar(mesh, ax=axes, format=FuncFormatter(short_number), ticks=MaxNLocator(TICKS))
    for side, axis in zip(term.sides, (axes.yaxis, axes.xaxis), strict=True):
        axis.set_ticks(*_pair_ticks(side), fontsize=7.5)
        axis.set_label_text(label_text(side.feature.name, 30))
    if term.sides[1].feature.is_category:
        axes.tick_params(axis="x", rotation=90)
    return f"For {shown.classes[output]}." if shown.classes else ""


def _pair_ticks(side: Side) -> tuple[Sequence[float], list[str]]:
    """Mark every level, or a few of a number's edges and its bin for NULL."""
    edges = len(side.ordered()) - 1
    if side.feature.is_category or edges < 1:
        return [index + 0.5 for index in range(len(side.bins))], _bin_labels(side)
    has_null = side.bins[-1].missing
    marked = range(
        0, edges - has_null * (edges // 6), math.ceil(edges / (TICKS - (side.feature.kind in TEMPORAL)))
    )
    ticks = {index + 1.0: _edge_text(side, side.bins[index].up_to) for index in marked}
    ticks |= {len(side.bins) - 0.5: "NULL"} if has_null else {}
    return list(ticks), list(ticks.values())


def _bin_labels(side: Side) -> list[str]:
    return [label_text(each, 18) for each in side.labels()]


def _edge_text(side: Side, edge: float) -> str:
    if (kind := side.feature.kind) in TEMPORAL:
        return threshold_text(float(round(edge)), "time" if kind == "time" else "date")
    return short_number(float(f"{edge:.5g}"))
