"""The figures of each segment of some scored rows, with their 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from indb.data.columns.levels import level_text
from indb.evaluation.baselines import MIN_PROBABILITY
from indb.evaluation.intervals import FEW_ROWS, Z, auc_trials, wilson
from indb.evaluation.ranking import rank
from indb.evaluation.results import Breakdown, Evaluation, Interval, SegmentFigures
from indb.evaluation.scored import ACTUAL, FOLD, PREDICTED, WEIGHT, ScoredRows
from indb.evaluation.segments import differences
from indb.evaluation.segments.differences import MeasuredSegment
from indb.evaluation.segments.means import Mean, Term, segment_means
from indb.evaluation.segments.plan import SegmentPlan, code_column
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Level

SHARES = (
    "observed_rate",
    "accuracy",
    "flagged_share",
    "precision",
    "recall",
    "fpr",
    "fnr",
    "favourable_share",
)


def measure_segments(scored: ScoredRows, plan: SegmentPlan, overall: Evaluation) -> list[Breakdown]:
    """Measure rows that carry the plan's columns. `overall` is their evaluation as a whole."""
    scored.engine.progress("Measuring the segments")
    target, breakdowns = scored.target, []
    scale = overall.metrics.get("rmse") or 1.0
    terms = _class_terms(scored, plan.favourable) if target.classes else _number_terms(scale)
    for index, segmentation in enumerate(plan.segmentations):
        code, labels = code_column(index), segmentation.labels
        by_code = {
            key: MeasuredSegment(SegmentFigures(labels[key], count), means)
            for key, (count, means) in segment_means(scored, code, terms, plan.has_units).items()
        }
        segments = sorted(by_code.values(), key=lambda each: each.figures.label is None)
        breakdown = Breakdown(segmentation.name, [each.figures for each in segments])
        if target.classes:
            breakdown.positive = level_text(target.labels[target.positive])
            breakdown.favourable = None if plan.favourable is None else level_text(plan.favourable)
            _add_areas(scored, code, by_code)
            _measure_classes(segments)
        else:
            _measure_numbers(segments, scale)
        differences.call_out(segments, len(plan.segmentations))
        breakdowns.append(breakdown)
    return breakdowns


def _class_terms(scored: ScoredRows, favourable: Level | None) -> dict[str, Term]:
    def share(condition: q.Expr) -> q.Expr:
        return q.when(condition, 1.0, 0.0)

    actual, predicted = scored.level(ACTUAL), scored.level(PREDICTED)
    positive = q.literal(scored.target.labels[scored.target.positive])
    is_positive, is_flagged = q.eq(actual, positive), q.eq(predicted, positive)
    terms: dict[str, Term] = {"observed_rate": (share(is_positive), None)}
    if scored.are_probabilities and scored.target.positive in scored.scores:
        probability = q.greatest(scored.scores[scored.target.positive], MIN_PROBABILITY)
        terms["mean_probability"] = probability, None
        terms["calibration_gap"] = q.sub(share(is_positive), probability), None
    if not scored.decides:
        return terms
    is_favourable = q.negated(is_flagged) if favourable is None else q.eq(predicted, q.literal(favourable))
    return terms | {
        "accuracy": (share(q.eq(actual, predicted)), None),
        "flagged_share": (share(is_flagged), None),
        "precision": (share(is_positive), is_flagged),
        "recall": (share(is_flagged), is_positive),
        "fpr": (share(is_flagged), q.negated(is_positive)),
        "fnr": (share(q.negated(is_flagged)), is_positive),
        "favourable_share": (share(is_favourable), None),
    }


def _number_terms(scale: float) -> dict[str, Term]:
    """Return the terms in units of `scale`, so that their squares neither overflow nor underflow."""

    def scaled(value: q.Expr) -> q.Expr:
        return q.when(q.gt(q.call("ABS", value), 1e-20 * scale), q.div(value, scale), 0.0)

    actual, predicted = q.cast(ACTUAL, "DOUBLE"), q.cast(PREDICTED, "DOUBLE")
    residual = scaled(q.sub(actual, predicted))
    values = {"mean_actual": scaled(actual), "mean_predicted": scaled(predicted), "bias": residual}
    values |= {"mae": q.call("ABS", residual), "rmse": q.mul(residual, residual)}
    return {name: (value, None) for name, value in values.items()}


def _around(mean: Mean, low: float = -math.inf, high: float = math.inf) -> Interval | None:
    if mean.rows < 1.5:
        return None
    margin = Z * math.sqrt(mean.variance / (mean.rows - 1))
    return max(mean.value - margin, low), min(mean.value + margin, high)


def _set(segment: MeasuredSegment, name: str, value: float, interval: Interval | None) -> None:
    segment.figures.metrics[name] = value
    if interval:
        segment.figures.intervals[name] = min(interval[0], value), max(interval[1], value)


def _measure_numbers(segments: Sequence[MeasuredSegment], scale: float) -> None:
    differences.compare_with_others(segments, "bias", differences.further_from_zero)
    differences.compare_with_others(segments, "mae", differences.higher_mean)
    for segment in segments:
        for name, mean in segment.means.items():
            interval = _around(mean, 0.0 if name in ("mae", "rmse") else -math.inf) or ()
            power = 0.5 if name == "rmse" else 1
            value, *ends = (each**power * scale for each in (mean.value, *interval))
            _set(segment, name, value, (ends[0], ends[1]) if ends else None)
        for name in segment.figures.compared_with:
            segment.figures.compared_with[name] *= scale


def _add_areas(scored: ScoredRows, code: q.Expr, by_code: dict[int, MeasuredSegment]) -> None:
    """Add each segment's AUC of the positive class against the rest to its means."""
    positive = scored.target.positive
    if positive not in scored.scores:
        return
    sizes = np.zeros((max(by_code) + 1, scored.target.classes + 1))
    for key, segment in by_code.items():
        rate = segment.means["observed_rate"]
        sizes[key, [positive, -1]] = rate.value * rate.weight, max(1 - rate.value, 0) * rate.weight
        segment.class_rows = rate.value * rate.rows, (1 - rate.value) * rate.rows
    # Segments take the place of folds, so that one statement ranks them all.
    score = q.column("segment_score")
    columns = [ACTUAL, q.named(scored.scores[positive], score.name), q.named(q.add(code, 1), FOLD.name)]
    source = q.select([*columns, *([WEIGHT] if scored.weighted else [])], scored.source)
    rankings = rank(
        replace(scored, source=source, scores={positive: score}, folds=len(sizes)), [positive], sizes
    )
    for key, segment in by_code.items():
        if ranking := rankings[key].get(positive):
            auc, rate = ranking.figures["auc"] or 0.0, segment.means["observed_rate"]
            # Where a unit's rows share their score, the AUC has as little evidence as the mean score.
            rows = min(rate.rows, segment.means.get("mean_probability", rate).rows)
            inside, outside = segment.class_rows = rate.value * rows, (1 - rate.value) * rows
            of_class, of_others = ranking.variances
            delong = of_class / max(inside - 1, 0.5) + of_others / max(outside - 1, 0.5)
            segment.means["auc"] = Mean(auc, delong * max(rows - 1, 0.0), rate.weight, rows)


def _measure_classes(segments: Sequence[MeasuredSegment]) -> None:
    for segment in segments:
        means = segment.means
        if gap := means.get("calibration_gap"):
            # A segment without events shows no spread, so its variance is at least what the probabilities imply.
            given = means["mean_probability"]
            implied = given.value * (1 - given.value) - given.variance
            means["calibration_gap"] = replace(gap, variance=max(gap.variance, implied))
        for name, mean in means.items():
            if name in SHARES:
                interval: Interval | None = wilson(mean.value, mean.rows)
            elif name == "auc" and (min(segment.class_rows) < FEW_ROWS or mean.variance < 1e-12):
                # DeLong's method finds too little error in a few rows, and none in a perfect ranking.
                variance = mean.variance / max(mean.rows - 1, 1.0)
                interval = wilson(mean.value, auc_trials(mean.value, variance, min(segment.class_rows)))
            else:
                interval = _around(mean, -1.0 if name == "calibration_gap" else 0.0, 1.0)
            _set(segment, name, mean.value, interval)
    if "favourable_share" in segments[0].means:
        best = _add_ratios(segments, "favourable_share", "favourable_ratio")
        best.figures.is_best_treated = True
        _add_ratios(segments, "flagged_share", "flagged_ratio")
        differences.compare_with_best(segments, best, "favourable_share")
    for name in ("fpr", "fnr"):
        differences.compare_with_others(segments, name, differences.higher_share)
    differences.compare_with_others(segments, "calibration_gap", differences.further_from_zero)
    differences.compare_areas(segments)


def _add_ratios(segments: Sequence[MeasuredSegment], share: str, ratio: str) -> MeasuredSegment:
    """Divide each segment's share by the highest one, and return the segment that has it."""
    large = [each for each in segments if each.figures.rows >= differences.MIN_ROWS]
    best = max(large or segments, key=lambda each: (round(each.means[share].value, 12), each.figures.rows))
    whole = best.means[share].value
    for segment in segments if whole > 0 else ():
        part = segment.means[share].value
        limits = segment.figures.intervals[share], best.figures.intervals[share]
        _set(
            segment,
            ratio,
            part / whole,
            (1.0, 1.0) if segment is best else ratio_interval(part, whole, *limits),
        )
    return best


def ratio_interval(part: float, whole: float, of_part: Interval, of_whole: Interval) -> Interval:
    """Return the interval of a ratio of two independent shares from their own intervals: Donner and Zou's MOVER."""
    (low, high), (whole_low, whole_high) = of_part, of_whole
    if part <= 0 or low <= 0:
        return 0.0, high / whole_low
    below = math.hypot(math.log(part / low), math.log(whole_high / whole))
    above = math.hypot(math.log(high / part), math.log(whole / whole_low))
    return part / whole * math.exp(-below), part / whole * math.exp(above)
