"""Weighted means in each segment, with the number of independent rows that each is worth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from indb.evaluation.scored import ScoredRows
from indb.evaluation.segments.plan import UNIT
from indb.sqlgen import expr as q

Term = tuple[q.Expr, q.Expr | None]
"""A value to average, and the condition of the rows that count, if not all do."""


@dataclass(frozen=True)
class Mean:
    value: float
    variance: float
    """The variance of one row's value."""
    weight: float
    rows: float
    """The effective number of rows. It is below their count if their weights differ, or if they share units."""


def pooled(means: Sequence[Mean]) -> Mean | None:
    """Return the mean of several segments together, with the variance within them."""
    if not (weight := sum(each.weight for each in means)):
        return None
    value = sum(each.value * each.weight for each in means) / weight
    variance = sum(each.variance * each.weight for each in means) / weight
    return Mean(value, variance, weight, 1 / sum((each.weight / weight) ** 2 / each.rows for each in means))


def segment_means(
    scored: ScoredRows, code: q.Expr, terms: Mapping[str, Term], has_units: bool
) -> dict[int, tuple[int, dict[str, Mean]]]:
    """Return each code's row count and means. A mean that no row counts for is absent."""
    segment, size = q.column("segment"), q.column("size")
    of_row: dict[str, q.Expr] = {size.name: q.literal(1)}
    for index, (value, condition) in enumerate(terms.values()):
        weight = scored.weight if condition is None else q.when(condition, scored.weight, 0.0)
        of_row |= {
            f"weight{index}": weight,
            f"total{index}": q.mul(weight, value),
            f"square{index}": q.mul(weight, q.mul(value, value)),
            f"squared_weight{index}": q.mul(weight, weight),
        }
    columns = [q.named(code, segment.name), *map(q.named, of_row.values(), of_row)]
    source = q.select([*columns, *([UNIT] if has_units else [])], scored.source)
    sums = [q.sum_of(q.column(name)) for name in of_row]
    if has_units:
        source = q.select([segment, *map(q.named, sums, of_row)], source, group_by=[segment, UNIT])
        for index in range(len(terms)):
            weight, total = q.column(f"weight{index}"), q.column(f"total{index}")
            sums += [q.sum_of(q.mul(*pair)) for pair in ((weight, weight), (weight, total), (total, total))]
    named = [q.named(each, f"sum{index}") for index, each in enumerate(sums)]
    found = {}
    for key, count, *values in scored.engine.rows(q.select([segment, *named], source, group_by=[segment])):
        figures = list(map(float, values))
        of_rows, of_units = figures[: 4 * len(terms)], figures[4 * len(terms) :]
        means = {
            name: _mean(of_rows[4 * index : 4 * index + 4], of_units[3 * index : 3 * index + 3])
            for index, name in enumerate(terms)
            if of_rows[4 * index] > 0
        }
        found[int(key)] = int(count), means
    return dict(sorted(found.items()))


def _mean(of_rows: Sequence[float], of_units: Sequence[float]) -> Mean:
    weight, total, square, squared_weights = of_rows
    value = total / weight
    variance = max(square / weight - value * value, 0.0)
    rows = weight * weight / squared_weights  # Kish's formula
    if of_units:
        # The cluster-robust variance of the mean says how much of that is left. It is at least one row for each unit.
        weights, products, totals = of_units
        robust = (totals - 2 * value * products + value * value * weights) / weight / weight
        units = weight * weight / weights
        rows = units if variance <= 1e-12 * value * value else min(variance / max(robust, 1e-300), rows)
        rows = max(rows, units)
    return Mean(value, variance, weight, rows)
