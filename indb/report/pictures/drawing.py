"""A tree drawn from the top down, as SVG or PNG. Lengths are in points."""

import io
import unicodedata
from itertools import zip_longest

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import FancyBboxPatch
from matplotlib.textpath import text_to_path

from indb.report.charts import styled
from indb.report.pictures.cards import TreeCard

FONT_SIZE, TITLE_SIZE, LINE = 10, 14, 13.5
PADDING, ACROSS, DOWN, MARGIN = 6, 10, 30, 14
INK, OUTLINE = "#1c2430", "#6b7580"
FONT = "DejaVu Sans"
"""This font comes with matplotlib. An SVG viewer that lacks it falls back to one that is no wider."""
DOTS_PER_INCH = 200
MAX_PNG_WIDTH = 12_000

Outline = list[tuple[float, float]]
"""The left and right end of each level of a subtree, measured from the middle of its root."""


def _width(text: str, size: float = FONT_SIZE, is_bold: bool = False) -> float:
    font = FontProperties(family=FONT, size=size, weight="bold" if is_bold else "normal")
    narrow = "".join(each for each in text if unicodedata.east_asian_width(each) not in "WF")
    narrow_width = float(text_to_path.get_text_width_height_descent(narrow, font, False)[0])
    return narrow_width + size * (len(text) - len(narrow))


def _lines(card: TreeCard) -> list[tuple[str, bool]]:
    """Return each line of a card, and whether it is bold."""
    parts = (card.heading, True), (card.facts, False), (card.verdict, not card.children)
    return [(line, is_bold) for lines, is_bold in parts for line in lines]


def _lay_out(card: TreeCard, widths: dict[int, float], offsets: dict[int, float]) -> Outline:
    """Lay out a subtree by Reingold and Tilford's method: subtrees stand as close as their outlines allow, with the
    parent above their middle. Each child's distance from its parent is added to `offsets`."""
    outline: Outline = []
    positions = []
    for child in card.children:
        own = _lay_out(child, widths, offsets)
        clearances = (right + ACROSS - left for (_, right), (left, _) in zip(outline, own, strict=False))
        x = max(clearances, default=0.0)
        moved = [(left + x, right + x) for left, right in own]
        outline = [((old or new)[0], (new or old)[1]) for old, new in zip_longest(outline, moved)]
        positions.append(x)
    middle = (positions[0] + positions[-1]) / 2 if positions else 0.0
    offsets |= {child.number: x - middle for child, x in zip(card.children, positions, strict=True)}
    half = widths[card.number] / 2
    return [(-half, half), *((left - middle, right - middle) for left, right in outline)]


def _level_heights(root: TreeCard) -> list[float]:
    heights, level = [], [root]
    while level:
        heights.append(2 * PADDING + LINE * max(len(_lines(card)) for card in level))
        level = [child for card in level for child in card.children]
    return heights


def _draw_card(axes: Axes, card: TreeCard, x: float, top: float, width: float, height: float) -> None:
    style = {"boxstyle": "round,pad=0,rounding_size=5", "facecolor": card.fill, "edgecolor": OUTLINE}
    axes.add_patch(FancyBboxPatch((x - width / 2, top), width, height, linewidth=0.8, **style))  # type: ignore[arg-type]
    lines = _lines(card)
    first = top + (height - LINE * len(lines)) / 2 + FONT_SIZE
    for index, (line, is_bold) in enumerate(lines):
        _write(axes, x, first + index * LINE, line, FONT_SIZE, is_bold)


def _write(axes: Axes, x: float, y: float, text: str, size: float, is_bold: bool = False) -> None:
    axes.text(x, y, text, ha="center", size=size, color=INK, weight="bold" if is_bold else "normal")


@styled
def draw_tree(root: TreeCard, title: str, caption: list[str], suffix: str) -> bytes:
    widths = {
        card.number: 2 * PADDING + max(_width(line, is_bold=is_bold) for line, is_bold in _lines(card))
        for card in root.descendants()
    }
    offsets: dict[int, float] = {}
    outline, heights = _lay_out(root, widths, offsets), _level_heights(root)
    left, right = min(each for each, _ in outline), max(each for _, each in outline)
    caption_widths = (_width(line, FONT_SIZE - 1) for line in caption)
    width = 2 * MARGIN + max(right - left, _width(title, TITLE_SIZE, True), *caption_widths)
    start = MARGIN + 2 * TITLE_SIZE
    height = start + sum(heights) + DOWN * len(heights) + LINE * (len(caption) - 1) + MARGIN
    figure = Figure(figsize=(width / 72, height / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()

    def draw(card: TreeCard, x: float, top: float, depth: int) -> None:
        _draw_card(axes, card, x, top, widths[card.number], heights[depth])
        bottom = top + heights[depth]
        for child in card.children:
            end, bend = x + offsets[child.number], bottom + DOWN / 2
            axes.plot([x, x, end, end], [bottom, bend, bend, bottom + DOWN], color=OUTLINE, linewidth=0.8)
            draw(child, end, bottom + DOWN, depth + 1)

    draw(root, (width - left - right) / 2, start, 0)
    _write(axes, width / 2, MARGIN + TITLE_SIZE, title, TITLE_SIZE, True)
    for index, line in enumerate(reversed(caption)):
        _write(axes, width / 2, height - MARGIN - index * LINE, line, FONT_SIZE - 1)
    return figure_bytes(figure, suffix, min(DOTS_PER_INCH, MAX_PNG_WIDTH * 72 / max(width, height)))


def figure_bytes(figure: Figure, suffix: str, dots_per_inch: float) -> bytes:
    content = io.BytesIO()
    if suffix == ".svg":
        figure.savefig(content, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        fit_to_window = b'<svg style="max-width:100%;height:auto" '
        return content.getvalue().replace(b"<svg ", fit_to_window, 1)
    figure.savefig(content, format="png", dpi=dots_per_inch)
    return content.getvalue()


def lacks_letters(root: TreeCard, title: str) -> bool:
    """Whether a PNG would show some letter as an empty box."""
    known = get_font(findfont(FONT)).get_charmap()
    texts = [title, *(line for card in root.descendants() for line, _ in _lines(card))]
    return any(ord(letter) not in known for text in texts for letter in text)
