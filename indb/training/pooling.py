"""Partial pooling for --by: learning how much of each group's prediction should come from the model of all rows.

The model of all rows is first adjusted to each group's mean. Trial models, fitted without some of the rows, then show
on those rows which blend of that and the group's own model predicts best.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.data.columns.feature import Feature
from indb.data.profiling.profile import SAMPLE_ROWS
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.methods.growth.validation import validation_part
from indb.methods.shrinkage import credibility, moderated_variances
from indb.model.explanation import MIN_VALUE
from indb.model.grouped import Blended, model_number
from indb.model.pooling import Pooling
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

MAX_ROWS = 20_000
"""A group with this many rows uses only its own model. The blend starts to fade out at half as many."""
VALIDATION_SHARE = 0.3
SIZE_BANDWIDTH = 1.0
"""Groups learn their share from others whose size is within about this many doublings."""
TRIAL_HANDICAP = 1.05
"""The factor on a group's own share, which makes up for the trial model having fewer rows than the final one."""

_WEIGHT = q.column(f"{HELPER_PREFIX}group_weight")


def learn_pooling(
    model: Blended, training: Training, fit_trial: Callable[[Training], Blended]
) -> Pooling | None:
    """Return the pooling, or None if every group is best left with its own model, or the rows are too few to tell."""
    sizes = np.array(model.by.level_rows, dtype=np.float64)
    if not len(sizes) or sizes.min() >= MAX_ROWS:
        return None
    with training.engine.scratch():
        rows, held = _split_for_trial(training, model.by)
        try:
            sample = rows.sample(SAMPLE_ROWS, "profile")
            trial = fit_trial(replace(training, rows=rows, sample=sample, notes=[]))
        except DataError:
            return None
        if not trial.by.levels:
            return None
        found = _validation_sums(trial, _adjust_to_groups(trial, rows)[0], held)
    by_level = dict(zip(trial.by.levels, found.T, strict=True))
    sums = np.transpose([by_level.get(level, np.zeros(len(found))) for level in model.by.levels])
    shares = _own_shares(sums, sizes, max(training.target.classes - 1, 1))
    shares = 1 - (1 - shares) * np.clip(2 - 2 * sizes / MAX_ROWS, 0, 1)
    pooling, lacks_class = _adjust_to_groups(model, training.rows)
    # If a group has no row of some class, its own model never gets the whole share, so that the class stays possible.
    shares = np.where(lacks_class, np.minimum(shares, sizes / (sizes + 1)), shares).round(6)
    pooling.own_shares = [1.0, *shares.tolist()]
    return pooling if shares.min() < 1 else None


def _split_for_trial(training: Training, by: Feature) -> tuple[Rows, Rows]:
    """Return rows to fit the trial on, and rows to judge it on. If most groups would fall on one side, split at random."""
    rows, number = training.rows, model_number(by, training.dialect)
    shares = [1 - VALIDATION_SHARE, VALIDATION_SHARE]
    part = validation_part(replace(training, notes=[]), rows, shares, "pooling")
    parts = rows.select([q.named(number, "number"), q.named(part, "part")])
    ends = [q.min_of(q.column("part")), q.max_of(q.column("part"))]
    found = rows.engine.rows(q.select(ends, parts, group_by=[q.column("number")]))
    if 2 * sum(low < high for low, high in found) < len(found):
        part = q.when(q.lt(rows.draw("pooling"), VALIDATION_SHARE), 1, 0)
    kept = rows.where(q.eq(part, 0))
    return kept, rows.where(q.eq(part, 1), rows.count - kept.count)


def _start_scoring(model: Blended, rows: Rows) -> tuple[ScoringSteps, q.Expr, list[q.Expr]]:
    """Return the start of a query that scores the rows, with SQL for each row's model number and its target by output."""
    target, dialect = model.target, rows.dialect
    names = dict.fromkeys([target.name, *(each.sql_name for each in model.inputs())])
    weight = q.named(1.0 if rows.weight is None else rows.weight, _WEIGHT.name)
    source = rows.select([*map(q.column, names), weight])
    steps = ScoringSteps(source, dialect, has_rows=lambda least: rows.count >= least)
    number, y = steps.add([model_number(model.by, dialect), target.value(dialect)])
    return steps, number, [q.when(q.eq(y, index), 1.0, 0.0) for index in range(target.classes)] or [y]


def _group_sums(
    rows: Rows, steps: ScoringSteps, number: q.Expr, figures: Sequence[q.Expr], groups: int
) -> Floats:
    """Return aggregates of the shape (figures, groups), rounded because the order of a sum varies."""
    found = np.zeros((groups + 1, len(figures)))
    for index, *values in rows.engine.rows(q.select([number, *figures], steps.query, group_by=[number])):
        found[index] = [round_significant(value, 10) for value in values]
    return found[1:].T


def _weighted_sum(value: q.Value) -> q.Expr:
    return q.sum_of(q.mul(_WEIGHT, value))


def _adjust_to_groups(model: Blended, rows: Rows) -> tuple[Pooling, Floats]:
    """Adjust the model of all rows to each group's mean, as far as that differs from it beyond chance.

    Also return whether each group lacks a class.
    """
    steps, number, actual = _start_scoring(model, rows)
    expected = steps.add(q.cast(each, "DOUBLE") for each in model.model(0).score(steps).values)
    groups, outputs = len(model.by.levels), len(actual)
    errors = list(map(q.sub, actual, expected))
    further = (
        expected if outputs > 1 else [q.mul(errors[0], errors[0]), q.when(q.lt(actual[0], 0.0), 1.0, 0.0)]
    )
    sums = [*map(_weighted_sum, [q.literal(1.0), _WEIGHT, *errors, *further])]
    found = _group_sums(rows, steps, number, sums, groups)
    weights, means = found[0], (found[2:] / found[0]).T
    sizes, deviations = (weights**2 / found[1])[:, None], means[:, :outputs]  # Kish's effective size

    shares = [1.0] * (groups + 1)
    if outputs == 1:
        squares = np.maximum(means[:, 1] - deviations[:, 0] ** 2, 0) * sizes[:, 0]
        variances = moderated_variances(squares, sizes[:, 0] - 1)[:, None]
        noise = np.maximum(variances / sizes, 1e-12 * (deviations**2).max() or 1.0)
        amounts = (deviations * credibility(deviations, noise)).tolist()
        return Pooling(shares, [[0.0], *amounts], not means[:, 2].any()), np.zeros(groups)
    rates = means[:, outputs:].clip(MIN_VALUE, 1 - MIN_VALUE)
    standardised = deviations / np.sqrt(rates * (1 - rates))
    believed = deviations * credibility(standardised, np.ones_like(rates) / sizes)
    factors = np.maximum(1 + believed / rates, MIN_VALUE).tolist()
    return Pooling(shares, [[1.0] * outputs, *factors]), (rates + deviations).min(axis=1) < 1e-8


def _validation_sums(trial: Blended, pooling: Pooling, rows: Rows) -> Floats:
    """Return each group's sums for regressing the adjusted model's errors on how the own model differs from it."""
    steps, number, actual = _start_scoring(trial, rows)
    own, pooled = trial.own_and_pooled(steps, number)
    adjusted = pooling.adjusted(steps, number, pooled.values)
    errors, moves = (steps.add(map(q.sub, values, adjusted)) for values in (actual, own.values))
    products = [q.total(map(q.mul, *pair)) for pair in ((errors, moves), (moves, moves), (errors, errors))]
    figures = [*map(_weighted_sum, [q.literal(1.0), _WEIGHT, *products])]
    weights, squares, *sums = _group_sums(rows, steps, number, figures, len(trial.by.levels))
    # On this scale, the weights add up to Kish's effective size.
    return np.asarray(np.array([weights, *sums]) * weights / np.where(squares > 0, squares, 1))


def _own_shares(sums: Floats, sizes: Floats, outputs: int) -> Floats:
    """Return each group's least-squares share for its own model, shrunk toward that of groups of about its size."""
    rows, agreement, moves, errors = sums
    if not moves.any():
        return np.ones(len(sizes))
    own = (agreement / np.where(moves > 0, moves, 1)).clip(0, 1)
    squares = np.maximum(errors - 2 * own * agreement + own**2 * moves, 0)
    variances = np.maximum(moderated_variances(squares, rows * outputs), 1e-12 * moves.max())
    precisions = np.maximum(moves / variances, 1e-12)

    steps, index = np.unique(np.round(np.log2(sizes), 1), return_inverse=True)
    nearness = np.exp(-(((steps[:, None] - steps) / SIZE_BANDWIDTH) ** 2) / 2)
    # The 1 in the denominator is a prior of variance 1 around 0, so that without evidence the share is 0.
    usual = (
        nearness @ np.bincount(index, agreement / variances) / (nearness @ np.bincount(index, precisions) + 1)
    )
    usual = usual.clip(0, 1)[index]
    shares = usual + (own - usual) * credibility(own - usual, 1 / precisions)
    return np.asarray(np.minimum(shares * TRIAL_HANDICAP, 1))
