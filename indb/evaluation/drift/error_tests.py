"""Testing whether a regression has become worse since its own test.

The share of rows with large errors shows whether a change is beyond chance, and the squared error whether it matters.
Shares alone would mislead: where the target is mostly 0, most errors equal the predictions, and so move with the columns.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from indb.core.arrays import Floats
from indb.core.sections import figure, percent
from indb.evaluation.drift.chance import Proportion, change_p_value, rise_p_value
from indb.evaluation.drift.quality import CALIBRATION, ObservedPeriod, Outcome, QualityTest, indicator
from indb.evaluation.drift.quality_reference import (
    ERROR,
    TARGET,
    Losses,
    QualityReference,
    Tail,
    TargetShares,
)
from indb.sqlgen import expr as q

MIN_GROWTH = 1.1
"""The squared error must grow by this factor, both in itself and relative to the baseline's."""
MIN_ADDED_ERROR = 0.5
"""A fall also counts if the extra rows with large errors alone add this share to the squared error. That catches a
model that collapses along with its baseline, as when the target changes its unit."""
MIN_BIAS_SHARE = 0.02
"""A new bias matters only if it accounts for this share of the squared error."""
MAX_R2_OF_LOST_TARGET = -1.0
"""At this R², a model has twice the squared error of the rows' own mean."""
NO_FALL = 1.0, ""


def error_tests(reference: QualityReference) -> list[QualityTest]:
    """Return a regression's tests, those of the largest errors first: the first to find a fall describes it."""
    sizes = [cut for cut in reference.error_cuts if cut.side == "size"]
    sides = [cut for cut in reference.error_cuts if cut.side != "size"]
    losses, target, tests = reference.losses, reference.target, []
    loss_terms = _loss_terms(losses) if losses else []
    for cut in sorted(sizes, key=lambda cut: -cut.limit):
        run = partial(_larger_errors, reference, cut)
        tests.append(QualityTest("mae", [indicator(_is_beyond(ERROR, cut)), *loss_terms], run))
    if losses and target:
        is_far_out = q.gt(q.call("ABS", ERROR), losses.limit)
        for ends in target.ranges:
            is_stray = q.all_of([is_far_out, q.any_of(_is_beyond(TARGET, cut) for cut in ends)])
            run = partial(_stray_values, ends, target.rows)
            tests.append(QualityTest("mae", [indicator(is_stray)], run, is_against_training=True))
        terms = [*(indicator(_is_beyond(TARGET, cut)) for cut in target.cuts), *loss_terms]
        run = partial(_lost_target, reference, target)
        tests.append(QualityTest(CALIBRATION, terms, run, is_against_training=True))
    if sides:
        terms = [*(indicator(_is_beyond(ERROR, cut)) for cut in sides), *loss_terms]
        tests.append(QualityTest(CALIBRATION, terms, partial(_bias, reference, sides)))
    return tests


def _is_beyond(value: q.Expr, cut: Tail) -> q.Expr:
    value = q.call("ABS", value) if cut.side == "size" else value
    return q.lt(value, cut.limit) if cut.side == "below" else q.gt(value, cut.limit)


def _loss_terms(losses: Losses) -> list[q.Expr]:
    """Return the capped error, its square, and the baseline's squared capped error, all in units of the cap."""

    def capped(value: q.Expr) -> q.Expr:
        return q.div(q.least(q.greatest(value, -losses.limit), losses.limit), losses.limit)

    def square(value: q.Expr) -> q.Expr:  # PostgreSQL refuses a square that underflows
        return q.call("POWER", q.greatest(q.call("ABS", capped(value)), 1e-20), 2)

    return [capped(ERROR), square(ERROR), square(q.sub(TARGET, losses.mean))]


def _losses(reference: QualityReference, now: ObservedPeriod, sums: Floats) -> tuple[Losses, Losses]:
    """Return the losses when fitted and now. If the model stored its losses, `sums` ends with the `_loss_terms`."""
    if old := reference.losses:
        bias, squared, baseline = (sums[-3:] / now.rows).tolist()
        limit = old.limit
        return old, Losses(limit, old.mean, bias * limit, squared * limit**2, baseline * limit**2)
    return Losses.uncapped(reference.metrics), Losses.uncapped(now.metrics)


def _larger_errors(reference: QualityReference, cut: Tail, now: ObservedPeriod, sums: Floats) -> Outcome:
    old, new = _losses(reference, now, sums)
    share = float(sums[0]) / now.rows
    has_lost_lead = new.squared * old.baseline > MIN_GROWTH * old.squared * new.baseline
    has_collapsed = (share - cut.share) * cut.limit**2 > MIN_ADDED_ERROR * old.squared
    if new.squared <= MIN_GROWTH * old.squared or not (has_lost_lead or has_collapsed):
        return NO_FALL
    now_text = f"{percent(share)} exceed {figure(cut.limit)}"
    text = f"errors are worse: {now_text}, against {percent(cut.share)} when fitted"
    return _rise_p_value(cut.share, reference.rows, now, sums[0]), text


def _rise_p_value(old_share: float, old_rows: int, now: ObservedPeriod, hits: float) -> float:
    before = Proportion(old_share * old_rows, old_rows, now.effects.training)
    return float(rise_p_value(before, Proportion(hits, now.rows, now.effects.now)))


def _stray_values(ends: Sequence[Tail], training_rows: int, now: ObservedPeriod, sums: Floats) -> Outcome:
    """Test for more targets far outside the training range. The many training rows show best how rare those were."""
    old_share = sum(cut.share for cut in ends)
    text = (
        f"errors are worse: in {percent(sums[0] / now.rows)} of the rows, the target is outside its "
        "training range and far from the prediction"
    )
    return _rise_p_value(old_share, training_rows, now, sums[0]), text


def _means(now: ObservedPeriod) -> str:
    actual, predicted = (figure(now.metrics[name] or 0.0) for name in ("actual_mean", CALIBRATION))
    return f"mean {predicted}, actual mean {actual}"


def _lost_target(
    reference: QualityReference, target: TargetShares, now: ObservedPeriod, sums: Floats
) -> Outcome:
    """Test whether the target's distribution has changed, leaving the model far worse than these rows' own mean.

    The errors may well be smaller than they were, as when a target that was mostly 0 is now always 0.
    """
    _, new = _losses(reference, now, sums)
    r2 = now.metrics.get("r2")  # None if the target does not vary
    has_followed_halfway = new.squared <= new.baseline / 4
    if has_followed_halfway or (r2 is not None and r2 > MAX_R2_OF_LOST_TARGET):
        return NO_FALL
    old_hits = np.array([cut.share for cut in target.cuts]) * target.rows
    before = Proportion(old_hits, target.rows, now.effects.training)
    text = (
        f"calibration is worse: the target has changed, and its predictions have not followed ({_means(now)})"
    )
    return change_p_value(before, Proportion(sums[: len(old_hits)], now.rows, now.effects.now)), text


def _bias(reference: QualityReference, cuts: Sequence[Tail], now: ObservedPeriod, sums: Floats) -> Outcome:
    """Test whether the errors, and their mean, have moved to one side."""
    old, new = _losses(reference, now, sums)
    rises = sums[:2] / now.rows - [cut.share for cut in cuts]
    side = int(rises.argmax())
    sign, direction = (1, "low") if cuts[side].side == "above" else (-1, "high")
    is_one_sided = rises[1 - side] <= rises[side] / 2
    means_agree = sign * new.bias > 0 and sign * (now.metrics.get("bias") or 0.0) > 0
    # A mean of few rows has some bias by chance: up to two standard errors are not counted.
    by_chance = 4 * (new.squared - new.bias**2) * now.effects.now / now.rows
    matters = new.bias**2 - old.bias**2 - by_chance > MIN_BIAS_SHARE * new.squared
    if not (is_one_sided and means_agree and matters):
        return NO_FALL
    text = f"calibration is worse: its predictions have become too {direction} ({_means(now)})"
    return 2 * _rise_p_value(cuts[side].share, reference.rows, now, sums[side]), text
