"""Fitting a regression for every group, in the same passes over the rows.

Arrays of weights have the shape (groups, outputs, terms).
"""

import math
from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.data.columns.feature import MISSING, Feature
from indb.data.encoding import Encoding, Factor
from indb.data.encoding_choice import target_number
from indb.data.profiling.groups import GroupBy, with_weights_by_group
from indb.data.training import Training
from indb.learners.linear.design import Design
from indb.learners.linear.fitting import MAX_REFINEMENTS, TRUSTED_INFLATION, glm_columns
from indb.learners.linear.goodness import DEGREES, DEVIANCE
from indb.learners.linear.group_passes import GROUP, GroupedRows, GroupPasses
from indb.learners.linear.group_pooling import learn_prior
from indb.learners.linear.grouped import GroupedLinear
from indb.learners.linear.options import RegressionOptions
from indb.learners.linear.predictor import GlmPredictor
from indb.methods.linear import newton
from indb.methods.linear.coefficients import in_own_units
from indb.methods.linear.factoring import Inverse, invert
from indb.methods.linear.families import Binomial, Gaussian, Loss, Multinomial, Poisson
from indb.model.explanation import MAX_EXPONENT
from indb.model.grouped import model_number
from indb.sqlgen import expr as q

MAX_HESSIAN_VALUES = 30_000_000
MIN_ROWS_PER_TERM = 2
ABSENT_CLASS_RIDGE = 0.01
"""The ridge on the intercepts of three or more classes, which keeps them finite in a group that lacks a class."""
TOLERANCE = 1e-10


def fit_together(
    training: Training, options: RegressionOptions, overall: GlmPredictor, grouping: GroupBy
) -> GroupedLinear | None:
    encoding, is_linear, outputs = overall.encoding, overall.family == "linear", len(overall.weights)
    if options.l1:
        return None
    min_rows = MIN_ROWS_PER_TERM * (encoding.width - len(encoding.categories))
    by = (
        grouping.groups(training) if grouping.may_lean else grouping.groups(training, min_rows, not is_linear)
    )
    if not 0 < len(by.levels) * (outputs * encoding.width) ** 2 <= MAX_HESSIAN_VALUES:
        return None
    with newton.threads_for(max(by.level_rows) * outputs * encoding.width**2):
        return _fit_groups(training, options, overall, by, grouping.may_lean)


def _fit_groups(
    training: Training, options: RegressionOptions, overall: GlmPredictor, by: Feature, may_lean: bool
) -> GroupedLinear:
    encoding, is_linear, outputs = overall.encoding, overall.family == "linear", len(overall.weights)
    design = Design(training, encoding, options, overall.penalty, outputs, overall.smearing is not None)
    scaling = target_number(training, log=design.logs_target) if is_linear else None
    extras = glm_columns(training, overall.exposure)
    extras |= {"y": scaling.encoded(extras["y"])} if scaling else {}
    number, sizes = model_number(by, training.dialect), np.array(by.level_rows)
    rows = with_weights_by_group(training, by).rows
    if sizes.sum() < rows.count:
        rows = rows.where(q.gt(number, 0), sum(by.level_rows))
    columns = extras | {GROUP: q.sub(number, 1)}
    encoded = GroupedRows(rows, encoding, training.features, columns, options.batch_size)
    loss: Loss = Gaussian() if is_linear else Poisson() if overall.family == "poisson" else Binomial()
    shape = len(sizes), outputs, encoding.width
    loss = Multinomial() if outputs > 1 else loss
    passes = GroupPasses(encoded, loss, np.zeros(shape[::2]), np.zeros(shape))

    start = np.zeros((len(sizes) * outputs, encoding.width))
    start[:, 0] = overall.weights[0][0] if overall.family == "poisson" else 0
    first = passes.sums(start, hessian=True)
    assert first.hessians is not None
    # Each term's mean and mean square in each group, of the shape (groups, terms).
    means = first.hessians[:, 0, : encoding.width] / first.hessians[:, :1, 0]
    squares = np.einsum("gtt->gt", first.hessians)[:, : encoding.width] / first.hessians[:, :1, 0]
    total_losses = first.losses.copy()
    spread = total_losses - first.gradient[::outputs, 0] ** 2 / first.hessians[:, 0, 0] / 2
    ridge, leans = _ridge(design, means, squares), np.zeros(len(sizes), dtype=bool)
    if may_lean and (prior := learn_prior(design, passes, first, overall, scaling, sizes)):
        ridge, leans = ridge * (1 - prior.strengths[:, None]) + prior.ridge, prior.strengths > 0
        passes.centre = prior.centre * (prior.ridge / np.where(ridge > 0, ridge, 1))[:, None]
    passes.ridge = ridge
    side = np.arange(outputs * encoding.width)
    first.hessians[:, side, side] += np.tile(ridge, outputs)
    free = design.free().ravel()
    inverses = [invert(each, free, size) for each, size in zip(first.hessians, by.level_rows, strict=True)]
    kept = np.array([each.kept for each in inverses]).reshape(len(sizes), outputs, -1)
    has_errors = not design.penalty and rows.weight is None and rows.cluster is None
    if is_linear:
        first.gradient -= ridge * passes.centre[:, 0]
        first.losses += passes.penalties(np.zeros(shape))
        weights, losses = _least_squares(passes, first, inverses)
    else:
        is_drawn = kept & leans[:, None, None]
        start[is_drawn.reshape(start.shape)] = passes.centre[is_drawn]
        objective = newton.Objective(passes, np.zeros(encoding.width), kept.reshape(start.shape))
        max_steps = getattr(options, "max_iterations", None) or newton.MAX_STEPS
        solution = newton.minimise(objective, start, TOLERANCE, max_steps)
        weights, losses, hessians = solution.weights, solution.sums.losses, solution.sums.hessians
        if not solution.converged:
            training.notes.append(
                "The solver stopped before all groups converged. Raise --max-iterations or --penalty."
            )
        has_errors &= solution.converged
        if has_errors and hessians is not None:
            blocks = zip(hessians, kept, strict=True)
            inverses = [invert(hessian, own.ravel(), passes.rows) for hessian, own in blocks]
    weights = weights.reshape(kept.shape)
    losses = np.maximum(losses - passes.penalties(weights), 0)
    degrees = np.where(leans, np.nan, sizes * max(outputs - 1, 1) - kept.sum(axis=(1, 2)))

    figures, deviations, smearings = {DEVIANCE: 2 * losses}, np.ones(len(sizes)), []
    if scaling:
        smearings = _smearings(encoded, weights, scaling.scale) if design.logs_target else []
        deviations = scaling.scale * np.sqrt(2 * losses / np.where(degrees > 0, degrees, np.nan))
        figures = {"R²": 1 - losses / np.where(spread > 1e-12 * total_losses, spread, np.nan)}
        figures |= {"residual standard error": deviations} if has_errors else {}
        weights = weights * scaling.scale
        weights[:, 0, 0] += scaling.centre
    figures |= {DEGREES: degrees} if has_errors else {}
    drawn = weights[leans]  # groups with a prior have no unseen terms to fill in
    _fill_unseen(encoding, weights, means)
    weights[leans] = drawn
    is_unseen = ((squares == 0)[:, None] | (design.free() & ~kept)) & ~leans[:, None, None]
    errors: Floats = np.zeros(0)
    if has_errors:
        noise = np.where(leans, np.nan, deviations)
        errors = _standard_errors(design, inverses, kept, means) * noise[:, None, None]
    return GroupedLinear(
        target=training.target,
        features=[*training.features, by],
        grouping="linear",
        overall=overall,
        weights=weights.tolist(),
        std_errors=np.ma.masked_invalid(errors).tolist(),
        unestimated=[np.flatnonzero(each).tolist() for each in is_unseen],
        statistics=[
            {name: value for name, value in zip(figures, own, strict=True) if math.isfinite(value)}
            for own in np.transpose(list(figures.values())).tolist()
        ],
        smearings=smearings,
        leaning=int(leans.sum()),
    )


def _ridge(design: Design, means: Floats, squares: Floats) -> Floats:
    """Return each group's ridge, scaled as in a fit to that group alone, though numbers are standardised over all rows."""
    ridge, numbers = np.full(means.shape, design.penalty), slice(1, 1 + len(design.encoding.numbers))
    variances = (squares - means**2)[:, numbers]
    ridge[:, numbers] *= np.where(variances > 1e-12 * squares[:, numbers], variances, 1)
    ridge[:, 0] = ABSENT_CLASS_RIDGE * (design.outputs > 1 and design.penalty > 0)
    return ridge


def _least_squares(
    passes: GroupPasses, first: newton.Sums, inverses: Sequence[Inverse]
) -> tuple[Floats, Floats]:
    """Return each group's weights and penalised loss. As for one regression, further passes recover lost digits."""

    def steps(sums: newton.Sums) -> Floats:
        return np.array([inverse.times(each) for inverse, each in zip(inverses, sums.gradient, strict=True)])

    weights = -steps(first)
    losses = first.losses + (first.gradient * weights).sum(axis=1) / 2
    inflations = np.array([each.inflation for each in inverses])
    # A group's sums cover fewer rows and so have less rounding error, which allows a higher limit.
    limit = TRUSTED_INFLATION * math.sqrt(len(inverses))
    if (inflations > limit).any() or (first.losses > limit * losses).any():
        for _ in range(MAX_REFINEMENTS // 2):
            sums = passes.sums(weights, hessian=False)
            step = steps(sums)
            weights, losses = weights - step, sums.losses
            if np.abs(step).max() <= 1e-7 * np.abs(weights).max():
                break
    return weights, losses


def _smearings(encoded: GroupedRows, weights: Floats, scale: float) -> list[float]:
    sums = np.zeros((2, len(weights)))
    for group, batch in encoded.by_group():
        residuals = scale * (batch.y - batch.scores(weights[group])[0])
        sums[:, group] += np.exp(residuals.clip(max=MAX_EXPONENT)) @ batch.weight, batch.weight.sum()
    return list(map(float, sums[0] / sums[1]))


def _fill_unseen(encoding: Encoding, weights: Floats, means: Floats) -> None:
    """Give the group's average effect to each level that it lacks, and to a missing number if it had none."""
    for span in encoding.spans():
        average = np.einsum("got,gt->go", weights[:, :, span], means[:, span])[:, :, None]
        weights[:, :, span] = np.where(means[:, None, span] > 0, weights[:, :, span], average)
    indexes = {term: index for index, term in enumerate(encoding.dense_terms)}
    for index, number in enumerate(encoding.numbers, 1):
        if flag := indexes.get((Factor(number.feature, MISSING),)):
            shift = weights[:, :, index] * (means[:, index, None] - number.encoded_mean)
            weights[:, :, flag] = np.where(means[:, flag, None] > 0, weights[:, :, flag], shift)


def _standard_errors(design: Design, inverses: Sequence[Inverse], kept: Flags, means: Floats) -> Floats:
    """Return the standard errors for a noise variance of 1, in the columns' own units. NaN means that there is none."""
    encoding = design.encoding
    restating = in_own_units(encoding, design.training.features, np.eye(encoding.width))
    shape = -1, *kept.shape[1:]
    roots = ((each.root.reshape(-1, encoding.width) @ restating).reshape(shape) for each in inverses)
    errors = np.array([np.sqrt((root * root).sum(axis=0)) for root in roots])
    errors[~(kept & np.reshape([each.kept for each in inverses], kept.shape))] = np.nan
    for span in encoding.spans():  # a group may lack the reference level
        lacks = means[:, span.start] == 0
        errors[lacks, :, span] = errors[lacks, :, 0] = np.nan
    return errors
