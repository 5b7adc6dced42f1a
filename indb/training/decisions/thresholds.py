"""Choosing the positive class's threshold from a curve of validation rows."""

import numpy as np

from indb.core.errors import DataError, UsageError
from indb.core.rounding import round_significant
from indb.data.rows.rows import Rows
from indb.evaluation.classification import count_pairs
from indb.evaluation.ranking import rank
from indb.evaluation.results import Curve
from indb.evaluation.scored import ScoredRows, score_rows
from indb.model.predictor import Predictor
from indb.training.decisions.policy import Goal

CURVE_POINTS = 1000
SAMPLE_ROWS = 50_000
LARGE_TIE = 0.05
"""A model that gives at least this share of the rows the same score counts as coarse, as a single tree does."""
MEMORISING_FACTOR = 3
"""A model has memorised its training rows if it misorders validation rows this many times as often."""
SHORTFALL_FACTOR = 3
"""Where no cutoff gives the recall asked for, falling short is this many times as bad as overshooting."""


def _curve(scored: ScoredRows) -> Curve | None:
    pooled, positive = scored.pooled(), scored.target.positive
    [rankings] = rank(pooled, [positive], count_pairs(pooled).confusion.sum(axis=2), CURVE_POINTS)
    return rankings[positive].curve if rankings else None


def fine_curve(scored: ScoredRows) -> Curve:
    curve = _curve(scored)
    if curve is None:
        cause = "The validation rows lack one of the classes, so no threshold can be chosen."
        raise DataError(cause, "Give --threshold a number, or use more rows.")
    return curve


def restate_curve(curve: Curve, predictor: Predictor, rows: Rows) -> Curve:
    """Return the validation curve, which the folds' models gave, restated at this model's own thresholds.

    A coarse model's few scores have no counterpart in those models: the same threshold can fall on either side of a
    leaf that holds most rows. So the curves are matched by the share of the rows that is flagged. That will not
    do for a model that has memorised its training rows, as a forest has, because it scores new rows quite differently.
    """
    with rows.engine.scratch():
        own = _curve(score_rows(predictor, rows.sample(SAMPLE_ROWS, "threshold")))
    if own is None or np.diff(own.share, prepend=0).max() < LARGE_TIE:
        return curve
    if _misordered_share(own) * MEMORISING_FACTOR < _misordered_share(curve):
        return curve
    hits = np.interp(own.share, [0, *curve.share], [0, *curve.true_positives])
    return Curve(own.label, own.thresholds, hits.tolist(), (own.share * curve.flagged[-1] - hits).tolist())


def _misordered_share(curve: Curve) -> float:
    """Return 1 minus the area under the ROC curve."""
    return 1 - float(np.trapezoid([0, *curve.recall], [0, *curve.fpr]))


def set_threshold(predictor: Predictor, curve: Curve, goal: Goal) -> str:
    """Set the threshold of the predictor's rule, and return a sentence on what to expect of it."""
    rule = predictor.rule
    rule.positive = predictor.target.positive
    if goal.measure == "cost":
        # What flagging a row adds to the cost, by its class.
        added = [row[rule.positive] - row[1 - rule.positive] for row in rule.costs]
        flagged = [curve.true_positives, curve.false_positives]
        totals = np.dot([added[rule.positive], added[1 - rule.positive]], flagged)
        if totals.min() >= 0:
            rule.threshold = 1.0
            return "On validation rows, no threshold cost less than never predicting the positive class."
        point = int(totals.argmin())
    else:
        point = (
            int(curve.f1.argmax()) if goal.minimum is None else _point_for(curve, goal.measure, goal.minimum)
        )
    rule.threshold = _cutoff(curve, point)
    reached = f"recall {curve.recall[point]:.2f}, precision {curve.precision[point]:.2f}"
    return f"The threshold was chosen for {goal} on validation rows: expect about {reached}."


def set_points_cutoff(predictor: Predictor, points: float) -> None:
    """Make the predictor's rule flag the rows with fewer points. The rule must have its scales already."""
    if (cutoffs := predictor.point_cutoffs()) is None:
        cause = "Only a scorecard of two classes has points, so this model can have no cutoff in them."
        raise UsageError(cause, "Give --threshold a probability.")
    rule = predictor.rule
    rule.threshold, rule.positive, rule.points = cutoffs.threshold(points), cutoffs.positive, points


def _point_for(curve: Curve, measure: str, minimum: float) -> int:
    if measure == "recall":
        gaps = np.round(curve.recall - minimum, 9)
        first = int(np.flatnonzero(gaps >= 0)[0])
        # Only a large tie can overshoot by more than the noise in the estimate.
        is_leap = first > 0 and curve.share[first] - curve.share[first - 1] >= LARGE_TIE
        return first - 1 if is_leap and -gaps[first - 1] * SHORTFALL_FACTOR < gaps[first] else first
    enough = np.flatnonzero(curve.precision >= minimum - 1e-9)
    if not len(enough):
        raise DataError(
            f"No threshold reaches precision {minimum:g} on validation rows; the most is {curve.precision.max():.3f}.",
            "Ask for less, or try another --algorithm.",
        )
    return int(enough[curve.recall[enough].argmax()])


def _cutoff(curve: Curve, point: int) -> float:
    """Return a number with few digits that lies well inside the gap between a point's threshold and the next."""
    if point + 1 == len(curve.thresholds):
        return 0.0
    high, low = curve.thresholds[point : point + 2]
    middle, margin = (high + low) / 2, (high - low) / 4
    shortened = (round_significant(middle, digits) for digits in range(1, 18))
    return next(each for each in shortened if abs(each - middle) <= margin)
