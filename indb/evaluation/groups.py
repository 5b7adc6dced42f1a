"""The figures of each group, for a model that was fitted with --by."""

import math

from indb.evaluation.results import GroupFigures
from indb.evaluation.scored import ACTUAL, GROUP, PREDICTED, ScoredRows
from indb.sqlgen import expr as q

MAX_GROUPS = 20_000
"""Only this many of the largest groups are measured."""


def measure_groups(scored: ScoredRows) -> list[GroupFigures]:
    """Return the figures of each group, the largest group first."""
    return (_measure_classes if scored.target.classes else _measure_numbers)(scored)


def _by_group(
    scored: ScoredRows, source: q.Source, rows: q.Expr, sums: list[q.Expr]
) -> list[tuple[str, int, list[float]]]:
    order = [q.descending(q.column("size")), GROUP]
    totals = (q.named(q.sum_of(each), f"sum{index}") for index, each in enumerate(sums))
    columns = [GROUP, q.named(rows, "size"), *totals]
    query = q.select(columns, source, group_by=[GROUP], order_by=order, limit=MAX_GROUPS)
    return [(value, int(size), list(map(float, found))) for value, size, *found in scored.engine.rows(query)]


def _measure_numbers(scored: ScoredRows) -> list[GroupFigures]:
    actual, found = q.cast(ACTUAL, "DOUBLE"), []
    error, moved = q.sub(PREDICTED, actual), q.sub(actual, next(iter(scored.baselines[0]), 0.0))
    terms = [q.literal(1.0), q.mul(error, error), q.call("ABS", error), moved, q.mul(moved, moved)]
    for value, rows, sums in _by_group(scored, scored.source, q.count(), list(map(scored.weighed, terms))):
        squared, absolute, mean, square = (each / sums[0] for each in sums[1:])
        variance = square - mean * mean
        r2 = 1 - squared / variance if variance > 1e-12 * square else None
        found.append(GroupFigures(value, rows, {"rmse": math.sqrt(squared), "mae": absolute, "r2": r2}))
    return found


def _measure_classes(scored: ScoredRows) -> list[GroupFigures]:
    """Measure accuracy, and for two classes AUC: the share of positive-negative pairs in order, with ties as half."""
    names = ("size", "weight", "right", "positive", "below", "score")
    rows, weight, right, positive, below, score = map(q.column, names)
    is_right = q.when(q.eq(scored.level(ACTUAL), scored.level(PREDICTED)), 1.0, 0.0)
    has_auc = scored.target.classes == 2
    values = [(weight, q.literal(1.0)), (right, is_right), (positive, q.cast(scored.is_positive, "DOUBLE"))]
    keys = [GROUP, scored.scores[scored.target.positive]] if has_auc else [GROUP]
    sums = [q.named(q.sum_of(scored.weighed(value)), column.name) for column, value in values]
    columns = [GROUP, q.named(keys[-1], score.name), q.named(q.count(), rows.name), *sums]
    ties = q.select(columns, scored.source, group_by=keys)
    negative = q.sub(weight, positive)
    running = q.sub(q.over(q.sum_of(negative), [GROUP], [score]), q.mul(negative, 0.5))
    ranked, found = q.select([q.star(), q.named(running, below.name)], ties), []
    terms: list[q.Expr] = [weight, right, positive, q.mul(positive, below)]
    for value, size, (total, hits, events, outranked) in _by_group(scored, ranked, q.sum_of(rows), terms):
        auc = outranked / events / (total - events) if 0 < events < total * (1 - 1e-12) else None
        metrics = {"accuracy": hits / total} | ({"auc": auc} if has_auc else {})
        found.append(GroupFigures(value, size, metrics))
    return found
