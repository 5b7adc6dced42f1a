"""Testing whether a segment is served worse than others by more than chance explains."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from indb.evaluation.results import SegmentFigures
from indb.evaluation.segments.means import Mean, pooled
from indb.methods.fisher import fisher_log_p

FALSE_ALARMS = 0.05
"""If no segments differ, at most this share of evaluations calls out any difference."""
MIN_ROWS = 30
"""A smaller segment cannot be the best-treated one, and its means are too far from normal to be tested."""
MIN_ROWS_OF_CLASS = 10
"""The rows that a test of the AUC needs in each class."""


@dataclass
class MeasuredSegment:
    figures: SegmentFigures
    means: dict[str, Mean]
    class_rows: tuple[float, float] = (0.0, 0.0)
    """The effective numbers of rows in the positive class, and outside it."""
    p_values: dict[str, float] = field(default_factory=dict)
    """The p-value of each measure that was tested, corrected for the number of comparisons of that measure."""


Test = Callable[[Mean, Mean], float]
"""Takes a segment's mean and that of the others. Returns a p-value."""


def higher_share(own: Mean, other: Mean) -> float:
    """Fisher's exact test, one-sided, on the effective numbers of rows."""
    cells = [max(share * each.rows, 0.0) for each in (own, other) for share in (each.value, 1 - each.value)]
    return math.exp(fisher_log_p(*cells))


def higher_mean(own: Mean, other: Mean) -> float:
    """Welch's test, one-sided. A small sample of skewed values often shows too little spread, so neither side's
    variance is taken as less than that of both together."""
    from scipy.special import stdtr

    both, rows = pooled([own, other]), min(own.rows, other.rows)
    if both is None or rows < MIN_ROWS or not both.variance:
        return 1.0
    error = math.sqrt(sum(max(each.variance, both.variance) / each.rows for each in (own, other)))
    return float(stdtr(rows - 1, (other.value - own.value) / error))


def further_from_zero(own: Mean, other: Mean) -> float:
    """Test whether a segment's bias differs from that of the others, if it is the larger one."""
    if abs(own.value) <= abs(other.value):
        return 1.0
    return 2 * min(higher_mean(own, other), higher_mean(other, own))


def compare_with_others(segments: Sequence[MeasuredSegment], name: str, test: Test) -> None:
    """Test each segment's mean against that of all other segments together."""
    measured = [each for each in segments if name in each.means]
    for segment in measured:
        if others := pooled([each.means[name] for each in measured if each is not segment]):
            segment.figures.compared_with[name] = others.value
            segment.p_values[name] = test(segment.means[name], others) * len(measured)


def compare_with_best(segments: Sequence[MeasuredSegment], best: MeasuredSegment, name: str) -> None:
    """Test each segment's share against the best one's. Any segment could have come first, so every pair counts."""
    pairs = len(segments) * (len(segments) - 1)
    for segment in segments:
        if segment is not best:
            segment.figures.compared_with[name] = best.means[name].value
            segment.p_values[name] = higher_share(best.means[name], segment.means[name]) * pairs


def compare_areas(segments: Sequence[MeasuredSegment]) -> None:
    """Test whether a segment's AUC is below the mean AUC of the others."""
    ranked = [each for each in segments if "auc" in each.means and min(each.class_rows) >= MIN_ROWS_OF_CLASS]
    if (overall := pooled([each.means["auc"] for each in ranked])) is None:
        return
    for segment in ranked:
        # DeLong's estimate is too small by chance when a class is small, so Hanley and McNeil's is its floor.
        own = segment.means["auc"]
        floor = _hanley_mcneil(overall.value, *segment.class_rows) * own.rows
        segment.means["auc"] = replace(own, variance=max(own.variance, floor))
    compare_with_others(ranked, "auc", lambda own, other: higher_mean(other, own))


def _hanley_mcneil(auc: float, positives: float, negatives: float) -> float:
    """Return the approximate variance of an AUC."""
    of_positives = (positives - 1) * (auc / (2 - auc) - auc * auc)
    of_negatives = (negatives - 1) * (2 * auc * auc / (1 + auc) - auc * auc)
    return (auc * (1 - auc) + of_positives + of_negatives) / positives / negatives


def call_out(segments: Sequence[MeasuredSegment], columns: int) -> None:
    """Mark the differences beyond chance. Bonferroni's correction divides the false alarms among columns and measures."""
    tested = {name for each in segments for name in each.p_values}
    limit = FALSE_ALARMS / columns / max(len(tested), 1)
    for each in segments:
        each.figures.beyond_chance = [name for name, p_value in each.p_values.items() if p_value <= limit]
        if "favourable_share" in each.figures.beyond_chance:
            each.figures.beyond_chance.append("favourable_ratio")
