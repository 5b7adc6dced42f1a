"""95% confidence intervals."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

from indb.evaluation.results import Evaluation, Interval

UPPER_TAIL = 0.975
Z = NormalDist().inv_cdf(UPPER_TAIL)


def wilson(share: float, trials: float) -> Interval:
    centre = (share * trials + Z**2 / 2) / (trials + Z**2)
    margin = Z * math.sqrt(max(share * (1 - share), 0) * trials + Z**2 / 4) / (trials + Z**2)
    return max(centre - margin, 0.0), min(centre + margin, 1.0)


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


def differ(firsts: Sequence[float | None], seconds: Sequence[float | None], overlap: float) -> bool:
    """Whether two models' figures on the same folds differ by more than chance: a paired t test."""
    gaps = [a - b for a, b in zip(firsts, seconds, strict=True) if a is not None and b is not None]
    return len(gaps) > 1 and abs(fmean(gaps)) > fold_margin(gaps, overlap) + 1e-12
