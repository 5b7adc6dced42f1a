"""Turning weights on the encoded vector into coefficients in the columns' own units, and showing them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product, starmap

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.core.errors import listed
from indb.core.sections import Cell, Section, Verbatim, figure
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import level_text, shortened, shown_levels
from indb.data.encoding import Encoding, Factor, Term
from indb.model.explanation import MAX_EXPONENT

BRIEF_TERMS = 10
SORTED_FROM_TERMS = 20
TIME_UNITS = {"date": ("days", 86_400), "timestamp": ("days", 86_400), "time": ("hours", 3_600)}


class Coefficient(Struct):
    """A row of indb.coefficients."""

    label: str | None
    term: str
    feature: str | None
    level: str | None
    estimate: float | None
    std_error: float | None = None
    statistic: float | None = None
    p_value: float | None = None
    ratio: float | None = None
    missing_as: float | None = None
    note: str | None = None


def _unit(feature: Feature) -> int:
    return TIME_UNITS.get(feature.kind, ("", 1))[1]


def in_own_units(encoding: Encoding, features: Sequence[Feature], weights: Floats) -> Floats:
    """Restate weights, (outputs, terms), for unscaled numbers and for levels compared with the reference level."""
    terms = encoding.terms
    indexes = {term: index for index, term in enumerate(terms)}
    numbers = {Factor(number.feature): number for number in encoding.numbers}
    restated = np.zeros_like(weights)
    for term, weight in zip(terms, weights.T, strict=True):
        # Each scaled factor is a * x + b, so a product of them opens into a sum of lower terms.
        choices: list[list[tuple[Term, float]]] = [
            [((factor,), _unit(features[factor.feature]) / each.scale), ((), -each.centre / each.scale)]
            if (each := numbers.get(factor))
            else [((factor,), 1.0)]
            for factor in term
        ]
        for picks in product(*choices):
            lower = tuple(factor for part, _ in picks for factor in part)
            restated[:, indexes[lower]] += weight * np.prod([size for _, size in picks])
    for span in encoding.spans():
        restated[:, 0] += restated[:, span.start]
        restated[:, span] -= restated[:, [span.start]]
    return restated


def term_names(encoding: Encoding, features: Sequence[Feature]) -> list[str]:
    logged = {number.feature for number in encoding.numbers if number.log}

    def named(factor: Factor, power: int) -> str:
        feature = features[factor.feature]
        if factor.code == MISSING:
            return f"{feature.name} is NULL"
        if factor.code == feature.other_code:
            return f"{feature.name} is rare"
        if factor.code is not None:
            return f"{feature.name}={shown_levels([feature.levels[factor.code - 1]])[0]}"
        name = f"log({feature.name})" if factor.feature in logged else feature.name
        if feature.kind in TIME_UNITS:
            name = f"{TIME_UNITS[feature.kind][0]}({name})"
        return name if power == 1 else f"{name}^{power}"

    return [" * ".join(starmap(named, Counter(term).items())) or "intercept" for term in encoding.terms]


def coefficients(
    encoding: Encoding, features: Sequence[Feature], weights: Floats, labels: Sequence[str | None]
) -> dict[tuple[int, int], Coefficient]:
    """Return the coefficients by output and term index. Each output has its intercept, then each column's terms, then
    the interactions."""
    terms, names = encoding.terms, term_names(encoding, features)
    references = {span.start for span in encoding.spans()}
    means: dict[Term, float] = {
        (Factor(each.feature),): each.mean / _unit(features[each.feature]) for each in encoding.numbers
    }
    columns = [sorted({factor.feature for factor in term}) for term in terms]
    order = sorted(range(len(terms)), key=lambda index: (len(columns[index]), columns[index]))
    estimates, rows = in_own_units(encoding, features, weights).tolist(), {}
    for (output, label), index in product(enumerate(labels), order):
        term = terms[index]
        estimate = estimates[output][index]
        row = Coefficient(label, names[index], None, None, estimate, missing_as=means.get(term))
        if len(columns[index]) == 1:
            feature, code = features[term[0].feature], term[0].code
            row.feature = feature.name
            row.level = level_text(feature.levels[code - 1]) if code and code < feature.other_code else None
        row.note = "reference level" if index in references else None
        rows[output, index] = row
    return rows


def ratio_steps(encoding: Encoding, features: Sequence[Feature]) -> dict[str, tuple[float, str]]:
    """Return, for each term with numbers, a round change of about one standard deviation, and its wording."""
    of_number, steps = {}, {}
    for number in encoding.numbers:
        feature = features[number.feature]
        step = 10.0 ** math.floor(math.log10(2 * number.deviation / _unit(feature) or 1))
        step = max(step, 1.0) if feature.kind in ("integer", "date") else step
        change = (math.log(2), "doubling") if number.log else (step, f"+{step:,.15g}")
        of_number[Factor(number.feature)] = change
    for term, name in zip(encoding.terms, term_names(encoding, features), strict=True):
        if own := [of_number[factor] for factor in term if factor in of_number]:
            size = math.prod(step for step, _ in own)
            steps[name] = size, own[0][1] if len(own) == 1 else f"+{size:,.4g}"
    return steps


def term_deviations(encoding: Encoding, features: Sequence[Feature]) -> dict[str, float]:
    """Return about how much each term varies over the training rows, in its own units."""
    indicators = {factor: share for factor, share in encoding.means().items() if factor.code is not None}
    deviations = {factor: math.sqrt(abs(share * (1 - share))) for factor, share in indicators.items()}
    deviations |= {
        Factor(each.feature): each.deviation / _unit(features[each.feature]) for each in encoding.numbers
    }
    named = zip(term_names(encoding, features), encoding.terms, strict=True)
    return {name: math.prod(deviations[factor] for factor in term) for name, term in named}


def fence_lines(encoding: Encoding, features: Sequence[Feature]) -> list[str]:
    """Return a sentence for each fence: a limit beyond which an outlying value is replaced before it is scored."""
    lines = []
    for number in encoding.numbers:
        feature = features[number.feature]
        for side, fence in (("below", number.low_fence), ("above", number.high_fence)):
            if fence:
                limit, stand_in = (_value_text(each, feature) for each in (fence.limit, fence.stand_in))
                lines.append(
                    f"Values of {feature.name} {side} {limit} are taken for errors, and replaced by {stand_in}."
                )
    return lines


def _value_text(value: float, feature: Feature) -> str:
    return threshold_text(float(round(value)), feature.kind) if feature.kind in TIME_UNITS else figure(value)


def _by_importance(
    rows: Sequence[Coefficient], shares: Mapping[str, float], deviations: Mapping[str, float]
) -> list[int]:
    """Rank the indexes of the terms without a note.

    The term that moves the score most gets its column's importance. The others get less in proportion, so one that
    concerns few rows comes late, and the nth gets at most 1/n, so one category cannot fill the table.
    """
    moves = [abs(row.estimate or 0) * deviations[row.term] for row in rows]
    seen: Counter[str | None] = Counter()
    largest: dict[str | None, float] = {}
    ranks = {}
    for index in sorted(range(len(rows)), key=lambda i: -moves[i]):
        if rows[index].note is None:
            feature = rows[index].feature
            seen[feature] += 1
            part = min(moves[index] / largest.setdefault(feature, moves[index] or 1.0), 1 / seen[feature])
            ranks[index] = shares.get(feature or "", 0) * part
    return sorted(ranks, key=lambda index: -ranks[index])


def coefficient_section(
    title: str,
    rows: Sequence[Coefficient],
    shares: Mapping[str, float],
    deviations: Mapping[str, float],
    brief: bool,
    ratio: str = "",
    steps: Mapping[str, tuple[float, str]] = {},
) -> Section:
    """Return the table of coefficients. It ranks terms by their columns' importance (`shares`) and `term_deviations`."""
    hidden, references, lines = 0, {}, []
    count = sum(row.note != "reference level" for row in rows)
    if brief and count > BRIEF_TERMS + 1:
        shown = _by_importance(rows, shares, deviations)[:BRIEF_TERMS]
        features = {rows[index].feature for index in shown}
        left = {row.term: None for row in rows if row.note == "reference level" and row.feature in features}
        lines = [f"A category's levels are compared with its first: {listed(left)}."] if left else []
        rows, hidden = [rows[index] for index in sorted(shown)], count - len(shown)
    elif not brief and len(rows) > SORTED_FROM_TERMS:
        references = {row.feature: f"against {row.term}" for row in rows if row.note == "reference level"}
        ranked = _by_importance(rows, shares, deviations)
        rows = [*(rows[index] for index in ranked), *(row for row in rows if row.note)]
        title += ", the most important first"
    columns: dict[str, list[Cell]] = {
        "class": [shortened(row.label or "") for row in rows] if len({row.label for row in rows}) > 1 else [],
        "term": [row.term for row in rows],
        "estimate": [_digits(row.estimate) for row in rows],
        "std error": [_digits(row.std_error) for row in rows],
        "p": [p_text(row.p_value) for row in rows],
        ratio: [_digits(_ratio(row, steps[row.term][0]) if row.term in steps else row.ratio) for row in rows],
        "per": [Verbatim(steps[row.term][1]) if row.term in steps else None for row in rows],
        "note": [row.note or references.get(row.feature) for row in rows],
    }
    used = {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}
    title += f" ({len(rows)} of {count:,}; `indb show` lists all)" if hidden else ""
    return Section(
        title, lines, header=list(used), rows=[list(row) for row in zip(*used.values(), strict=True)]
    )


def _ratio(row: Coefficient, step: float) -> float | None:
    power = None if row.estimate is None else row.estimate * step
    return math.exp(power) if power is not None and abs(power) < MAX_EXPONENT else None


def _digits(value: float | None) -> Cell:
    if value is None:
        return None
    return Verbatim(figure(value) if abs(value) >= 1000 else f"{value:.4g}")


def p_text(p_value: float | None) -> Cell:
    return None if p_value is None else Verbatim("<0.0001" if p_value < 1e-4 else f"{p_value:.4f}")
