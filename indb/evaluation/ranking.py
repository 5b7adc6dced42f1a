"""How well scores put a class's rows first: AUC, average precision, KS, lift and their curves.

One statement groups equal scores, takes cumulative sums from the highest down, and adds up each stretch (a run of
neighbouring scores). The measures are exact, while the curve gets one point for each stretch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats
from indb.evaluation.results import CALIBRATION_BINS, Curve, Figures
from indb.evaluation.scored import ACTUAL, FOLD, ScoredRows
from indb.sqlgen import expr as q

CURVE_STEPS = 50
"""A stretch holds at most 1 / CURVE_STEPS of either class, unless all its rows have the same score."""
TOP_SHARE = 0.1
MIN_SCORE = 1e-100
"""Probabilities are raised to this, because PostgreSQL refuses a product that underflows."""

PART, SCORE, POSITIVE, NEGATIVE, TP, FP = map(q.column, ("part", "score", "positive", "negative", "tp", "fp"))
"""POSITIVE and NEGATIVE weigh the class's rows and the others at one score; TP and FP, at that score or above."""
P, N = q.column("positives"), q.column("negatives")
"""The total weight of the class's rows, and of the others."""


@dataclass(frozen=True)
class Ranking:
    figures: Figures
    curve: Curve
    variances: tuple[float, float]
    """DeLong's two variances: of the share of opposite rows that a row outranks, in the class and outside it."""


def rank(
    scored: ScoredRows, indexes: Sequence[int], sizes: Floats, steps: int = CURVE_STEPS
) -> list[dict[int, Ranking]]:
    """Return, for each fold, the ranking of each class that has rows both in and outside it.

    `sizes` holds the weight of each actual class, in shape (folds, classes).
    """
    positives = sizes[:, indexes].ravel()
    negatives = np.column_stack([np.delete(sizes, index, axis=1).sum(axis=1) for index in indexes]).ravel()
    rankings: list[dict[int, Ranking]] = [{} for _ in sizes]
    defined = (positives > 0) & (negatives > 0)
    if not defined.any():
        return rankings
    divisors = np.where(defined, positives, 1), np.where(defined, negatives, 1)
    parts, *columns = scored.engine.arrays(_stretches(scored, indexes, *divisors, steps))
    order = np.lexsort((-columns[0], parts))
    stretches = np.array(columns, dtype=float)[:, order]
    bounds = np.searchsorted(parts[order], np.arange(len(positives) + 1))
    for part in np.flatnonzero(defined).tolist():
        fold, index = part // len(indexes), indexes[part % len(indexes)]
        rankings[fold][index] = _ranking(scored, index, stretches[:, bounds[part] : bounds[part + 1]])
    return rankings


def _ranking(scored: ScoredRows, index: int, stretches: Floats) -> Ranking:
    """Add up one class's `stretches`, which have the shape (figures, stretches) with the highest scores first."""
    thresholds, positive, negative, scores, gaps, *sums = stretches
    area, squares, opposite_squares, precisions, top = (float(each.sum()) for each in sums)
    positives, negatives = float(positive.sum()), float(negative.sum())
    auc = min(area / negatives, 1.0)
    flagged = positive.cumsum().tolist(), negative.cumsum().tolist()
    score_sums = scores.cumsum().tolist() if scored.are_probabilities else []
    curve = Curve(scored.target.labels[index], thresholds.tolist(), *flagged, score_sums)
    ks, lift = float(gaps.max()), top / positives / TOP_SHARE
    figures: Figures = {"auc": auc, "average_precision": precisions / positives, "ks": ks, "lift": lift}
    if scored.are_probabilities:
        misses = (size * abs(predicted - actual) for _, size, predicted, actual in curve.calibration())
        figures["calibration_error"] = sum(misses) / (positives + negatives)
    variances = max(opposite_squares / positives - (1 - auc) ** 2, 0), max(squares / negatives - auc**2, 0)
    return Ranking(figures, curve, variances)


def _ties(scored: ScoredRows, indexes: Sequence[int]) -> exp.Query:
    """Select the weight of the class's rows, and of the others, at each score. A part is one class in one fold."""
    queries = []
    for position, index in enumerate(indexes):
        is_class = q.eq(scored.level(ACTUAL), q.literal(scored.target.labels[index]))
        columns = [q.named(scored.scores[index], SCORE.name)]
        columns.append(q.named(q.when(is_class, scored.weight, 0.0), POSITIVE.name))
        columns.append(q.named(q.when(is_class, 0.0, scored.weight), NEGATIVE.name))
        folds = [FOLD] if scored.folds else []
        part = q.add(q.mul(q.sub(FOLD, 1), len(indexes)), position) if folds else q.literal(position)
        sums = [q.named(q.sum_of(side), side.name) for side in (POSITIVE, NEGATIVE)]
        rows = q.select([*columns, *folds], scored.source)
        queries.append(q.select([q.named(part, PART.name), SCORE, *sums], rows, group_by=[*folds, SCORE]))
    return q.union_all(queries)


def _stretches(
    scored: ScoredRows, indexes: Sequence[int], positives: Floats, negatives: Floats, steps: int
) -> q.Expr:
    several = len(positives) > 1

    def of_part(values: Floats) -> q.Value:
        return scored.engine.dialect.lookup(PART, values.tolist()) if several else float(values[0])

    def running(side: q.Expr) -> q.Expr:
        window = q.over(q.sum_of(side), [PART] if several else [], [q.descending(SCORE)])
        frame = exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end="CURRENT ROW")
        window.set("spec", frame)
        return window

    totals = [q.named(of_part(positives), P.name), q.named(of_part(negatives), N.name)]
    totals += [q.named(running(POSITIVE), TP.name), q.named(running(NEGATIVE), FP.name)]
    ranked = q.select([q.star(), *totals], _ties(scored, indexes))

    def step(positive: q.Expr, negative: q.Expr) -> q.Expr:
        return q.floor(q.mul(q.add(q.div(positive, P), q.div(negative, N)), steps))

    size, flagged = q.add(POSITIVE, NEGATIVE), q.add(TP, FP)
    # Rows with equal scores count half. If they span a step of the curve, they form a stretch by themselves.
    tpr = q.div(q.sub(TP, q.mul(POSITIVE, 0.5)), P)
    fpr = q.div(q.sub(FP, q.mul(NEGATIVE, 0.5)), N)
    stretch = q.add(step(q.sub(TP, POSITIVE), q.sub(FP, NEGATIVE)), step(TP, FP))
    room_in_top = q.sub(q.mul(q.add(P, N), TOP_SHARE), q.sub(flagged, size))
    probability = q.greatest(SCORE, MIN_SCORE) if scored.are_probabilities else q.literal(0.0)
    values = {
        "stretch": stretch,
        "tenth": q.floor(q.mul(q.div(q.sub(flagged, q.mul(size, 0.5)), q.add(P, N)), CALIBRATION_BINS)),
        "scores": q.mul(size, probability),
        "gap": q.call("ABS", q.sub(q.div(TP, P), q.div(FP, N))),
        "area": q.mul(NEGATIVE, tpr),
        "squares": q.mul(NEGATIVE, q.mul(tpr, tpr)),
        "opposite_squares": q.mul(POSITIVE, q.mul(fpr, fpr)),
        "precisions": q.mul(POSITIVE, q.div(TP, flagged)),
        "top": q.mul(POSITIVE, q.least(q.greatest(q.div(room_in_top, size), 0.0), 1.0)),
    }
    terms = q.select([PART, SCORE, POSITIVE, NEGATIVE, *map(q.named, values.values(), values)], ranked)
    figures = [q.min_of(SCORE), q.sum_of(POSITIVE), q.sum_of(NEGATIVE)]
    figures += [(q.max_of if name == "gap" else q.sum_of)(q.column(name)) for name in list(values)[2:]]
    named = [q.named(q.cast(each, "DOUBLE"), f"figure{index}") for index, each in enumerate(figures)]
    return q.select([PART, *named], terms, group_by=[PART, q.column("stretch"), q.column("tenth")])
