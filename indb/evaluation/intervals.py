"""95% confidence intervals."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

import numpy as np

from indb.evaluation.results import Evaluation, Interval

UPPER_TAIL = 0.975
Z = NormalDist().inv_cdf(UPPER_TAIL)
FEW_ROWS = 50
"""With fewer rows on either side, the error of an AUC is too skewed, and too poorly known, for a plain margin."""
AUC_TRIALS_PER_ROW = 1.5
"""An AUC is like a proportion with this many trials for each row of the rarer class. If the ROC curve is concave,
that proportion's variance is about the AUC's, or more (after Birnbaum and Klose)."""
PRIOR_ROWS = 10


def wilson(share: float, trials: float) -> Interval:
    centre = (share * trials + Z**2 / 2) / (trials + Z**2)
    margin = Z * math.sqrt(max(share * (1 - share), 0) * trials + Z**2 / 4) / (trials + Z**2)
    return max(centre - margin, 0.0), min(centre + margin, 1.0)


def auc_trials(auc: float, variance: float, rows: float) -> float:
    """Return the trials of a proportion that varies as this AUC does. `rows` are those of the rarer class.

    A few rows can all rank alike by luck, so their `variance` is drawn toward the usual one.
    """
    usual, freedom = 1 / AUC_TRIALS_PER_ROW, max(rows - 1, 0)
    measured = variance * rows / (auc * (1 - auc)) if variance > 0 and 0 < auc < 1 else usual
    return rows * (freedom + PRIOR_ROWS) / (freedom * measured + PRIOR_ROWS * usual)


def auc_margins(auc: float, variance: float, rows: float) -> tuple[float, float]:
    """Return how far an AUC's interval reaches down and up. `rows` are those of the rarer class."""
    if rows >= FEW_ROWS:
        return Z * math.sqrt(variance), Z * math.sqrt(variance)
    low, high = wilson(auc, auc_trials(auc, variance, rows))
    return auc - low, high - auc


def widen_auc(evaluation: Evaluation, margins: Sequence[tuple[float, float]]) -> None:
    """Make the intervals of AUC and Gini reach as far as the mean of the classes' `auc_margins`, or further."""
    if not margins or (auc := evaluation.metrics.get("auc")) is None:
        return
    (below, above), (low, high) = (
        np.mean(margins, axis=0).tolist(),
        evaluation.intervals.get("auc", (auc, auc)),
    )
    low, high = (evaluation.clipped("auc", each) for each in (min(low, auc - below), max(high, auc + above)))
    evaluation.intervals["auc"] = low, high
    if "gini" in evaluation.metrics:
        evaluation.intervals["gini"] = 2 * low - 1, 2 * high - 1


def mean_margin(mean: float, mean_square: float, rows: float) -> float:
    """Return the half-width of the interval of a mean, which must be of more than one row."""
    return Z * math.sqrt(max(mean_square - mean * mean, 0) / (rows - 1))


def fold_margin(values: Sequence[float], overlap: float) -> float:
    """Return the half-width of the interval of the mean of at least two folds' figures.

    Folds share training rows, so their figures vary less than independent ones would. Nadeau and Bengio's
    correction allows for that with `overlap`, the ratio of test rows to training rows.
    """
    from scipy.special import stdtrit

    return float(stdtrit(len(values) - 1, UPPER_TAIL)) * stdev(values) * math.sqrt(1 / len(values) + overlap)


def set_fold_intervals(evaluation: Evaluation, overlap: float) -> None:
    evaluation.intervals, evaluation.spread = {}, {}
    for name, value in evaluation.metrics.items():
        values = [figure for fold in evaluation.folds if (figure := fold.get(name)) is not None]
        if value is not None and len(values) > 1:
            evaluation.spread[name] = stdev(values)
            evaluation.intervals[name] = evaluation.around(name, fold_margin(values, overlap))
    widen_auc(evaluation, _margins_of_rare_classes(evaluation))


def _margins_of_rare_classes(evaluation: Evaluation) -> list[tuple[float, float]]:
    """Return each class's `auc_margins` if it is rare, else 0. Folds can agree by luck on a class of a few rows."""
    sizes, margins = [sum(row) for row in evaluation.confusion], []
    for size, figures in zip(sizes, evaluation.per_class, strict=True):
        auc = figures.get("auc", evaluation.metrics.get("auc"))
        rows = min(size, sum(sizes) - size) / sum(sizes) * evaluation.rows
        if auc is not None and rows:
            margins.append(auc_margins(auc, 0.0, rows))
    return margins


def differ(firsts: Sequence[float | None], seconds: Sequence[float | None], overlap: float) -> bool:
    """Whether two models' figures on the same folds differ by more than chance: a paired t test."""
    gaps = [a - b for a, b in zip(firsts, seconds, strict=True) if a is not None and b is not None]
    return len(gaps) > 1 and abs(fmean(gaps)) > fold_margin(gaps, overlap) + 1e-12
