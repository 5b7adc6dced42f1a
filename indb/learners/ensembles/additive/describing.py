"""An additive model in the terminal: a line for each curve, or each curve drawn with its intervals and rows."""

import math

import numpy as np

from indb.core.sections import Cell, Section, Verbatim, counted, figure
from indb.model.curves import Curves, ShownTerm

BRIEF_CURVES = 8
BRIEF_PAIRS = 3
BINS_DRAWN = 10
PAIRS_DRAWN = 3
PAIR_BINS_DRAWN = 5
NEAR_EXTREME = 0.15
"""Neighbours count as part of a curve's extreme if they are within this share of its range."""
WIDTH = 31
HEIGHTS = "▁▂▃▄▅▆▇█"


def describe(shown: Curves, brief: bool) -> list[Section]:
    base = "a base" if shown.classes else f"a base of {figure(shown.base[0])}"
    if not shown.curves:
        return [Section(lines=[f"No column helped on left-out rows, so {shown.quantity} is only {base}."])]
    curves = [each.coarsened(BINS_DRAWN) for each in shown.curves]
    reach = max(float(np.abs(each.effects[each.leading_output]).max()) for each in curves) or 1.0
    if brief:
        sections = [_overview(shown, curves[:BRIEF_CURVES], reach)]
        if shown.pairs:
            names = "; ".join(each.name for each in shown.pairs[:BRIEF_PAIRS])
            sections.append(
                Section(lines=[f"The strongest of {counted(len(shown.pairs), 'pair')}: {names}."])
            )
        return sections
    lines = [
        f"To get {shown.quantity}, start from {base}, and add an effect from each curve and pair.",
        "An effect of 0 is average. ● is the effect, ─ its 95% interval, and │ is 0. All curves have one scale.",
        "Neighbouring bins are joined here, so a narrow peak looks lower than it is.",
        *["Each is drawn for the class that it moves most. The report draws the others too."]
        * bool(shown.classes),
    ]
    sections = [Section("The curves", lines), *(_drawn_curve(shown, each, reach) for each in curves)]
    if shown.pairs:
        rows: list[list[Cell]] = [[each.name, _number(each.spread, reach, "")] for each in shown.pairs]
        sections.append(Section("The pairs", header=["pair", "typical effect"], rows=rows))
    tables = (each.coarsened(PAIR_BINS_DRAWN) for each in shown.pairs[:PAIRS_DRAWN] if each.rows.any())
    return [*sections, *(_pair_table(shown, each, reach) for each in tables)]


def _number(value: float, reach: float, sign: str = "+") -> Verbatim:
    """Format an effect with the decimals that give the largest one three digits."""
    if not 1e-4 <= reach < 1e12:
        return Verbatim(f"{value:{sign}z.2e}")
    return Verbatim(f"{value:{sign}z,.{max(2 - math.floor(math.log10(reach)), 0)}f}")


def _title(shown: Curves, term: ShownTerm) -> str:
    return f"{term.name}, for {shown.classes[term.leading_output]}" if shown.classes else term.name


def _overview(shown: Curves, curves: list[ShownTerm], reach: float) -> Section:
    rows: list[list[Cell]] = []
    for term, whole in zip(curves, shown.curves, strict=False):
        [side], effects = term.sides, term.effects[term.leading_output]
        heights = (effects[side.ordered()] - effects.min()) / (np.ptp(effects) or 1.0)
        shape = "".join(HEIGHTS[round(each * (len(HEIGHTS) - 1))] for each in heights.tolist())
        extremes = (_extreme(whole, term.leading_output, sign) for sign in (-1, 1))
        ends = [cell for effect, text in extremes for cell in (_number(effect, reach), text)]
        rows.append([*shown.classes[term.leading_output :][:1], shape, *ends])
    title = f"What each column adds to {shown.quantity}"
    if len(curves) < len(shown.curves):
        title += f" ({len(curves)} of {len(shown.curves)} curves; `indb show` draws all)"
    header = [*["class"] * bool(shown.classes), "shape", "lowest", "lowest at", "highest", "highest at"]
    note = "Each figure is the mean over the values beside it. A single bin can be lower or higher."
    return Section(title, [note], header=header, rows=rows)


def _extreme(curve: ShownTerm, output: int, sign: int) -> tuple[float, str]:
    """Return the mean effect around a curve's highest or lowest bin, and the values that have nearly that effect."""
    [side], effects, filled = curve.sides, sign * curve.effects[output], np.flatnonzero(curve.rows)
    first = last = int(filled[effects[filled].argmax()])
    is_near = effects >= effects[first] - NEAR_EXTREME * np.ptp(effects[filled])
    near = {index for index in side.ordered() if is_near[index]} if first in side.ordered() else set()
    while first - 1 in near:
        first -= 1
    while last + 1 in near:
        last += 1
    bins = list(range(first, last + 1))
    return sign * float(np.average(effects[bins], weights=curve.rows[bins])), side.joined([bins]).texts()[0]


def _drawn_curve(shown: Curves, term: ShownTerm, reach: float) -> Section:
    output, [side] = term.leading_output, term.sides
    effects, margins = term.effects[output].tolist(), term.margins[output].tolist()
    rows: list[list[Cell]] = [
        [
            text,
            count,
            _number(effect, reach),
            _number(margin, reach, ""),
            _drawn(effect / reach, margin / reach),
        ]
        for text, count, effect, margin in zip(
            side.texts(), term.rows.tolist(), effects, margins, strict=True
        )
    ]
    if not side.has_order:
        rows = [rows[index] for index in np.argsort(effects, kind="stable")]
    return Section(_title(shown, term), header=["bin", "rows", "effect", "±", ""], rows=rows)


def _drawn(effect: float, margin: float) -> str:
    """Draw an effect and its interval on a line that runs from -1 to 1."""
    low, middle, high, zero = (
        round((min(max(each, -1), 1) + 1) / 2 * (WIDTH - 1))
        for each in (effect - margin, effect, effect + margin, 0)
    )
    marks = ["─" if low <= index <= high else " " for index in range(WIDTH)]
    marks[zero] = "┼" if low <= zero <= high else "│"
    marks[middle] = "●"
    return "".join(marks)


def _pair_table(shown: Curves, term: ShownTerm, reach: float) -> Section:
    first, second = term.sides
    rows: list[list[Cell]] = []
    for text, effects, counts in zip(
        first.labels(1), term.effects[term.leading_output], term.rows, strict=True
    ):
        cells = (
            _number(effect, reach) if count else None for effect, count in zip(effects, counts, strict=True)
        )
        rows.append([text, *cells])
    corner = f"{first.feature.name} \\ {second.feature.name}"
    return Section(_title(shown, term), header=[corner, *second.labels(1)], rows=rows)
