"""Fitting linear, logistic and Poisson regression."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.data.columns.feature import Feature
from indb.data.encoding_choice import target_number
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.linear.design import Design, make_design
from indb.learners.linear.goodness import DEGREES, DEVIANCE, PEARSON, absent_cells_notes, pearson_statistic
from indb.learners.linear.inference import add_standard_errors
from indb.learners.linear.options import LinearOptions, LogisticOptions, PoissonOptions
from indb.learners.linear.overlaps import number_products, overlapping_features, products_in_gram
from indb.learners.linear.predictor import FamilyName, GlmPredictor, centred
from indb.learners.linear.sandwich import sandwich
from indb.learners.linear.sparse import choose_zero_references, sparse_solution
from indb.methods.linear import newton
from indb.methods.linear.batch_passes import BatchPasses
from indb.methods.linear.factoring import invert
from indb.methods.linear.families import Binomial, Gaussian, Multinomial, Poisson
from indb.methods.linear.links import bounded_exp
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

TRUSTED_INFLATION = 1e4
"""One pass is accurate to ten digits while the condition number, and total over residual squares, stay under this."""
MAX_REFINEMENTS = 8
UNBOUNDED_VARIANCE = 1e3
ROUGH_FROM_ROWS = 10_000
"""Smaller tables are solved to full precision: their last Newton steps are cheap, and skipping them would show."""
THINNING, MIN_THINNED_ROWS = 8, 100
"""From that size, the first steps on a table in memory take one row in eight, but about 100 of each class or more."""
HEADROOM = 1.1
"""The factor by which a prediction that goes through exp may exceed the range of the training targets."""
LIMIT_STEP = 1.03


def fit_linear(training: Training, options: LinearOptions) -> GlmPredictor:
    design = make_design(training, options, penalty=0.0, may_log_target=True)
    scaling = target_number(training, log=design.logs_target)
    y = scaling.encoded(training.target.value(training.dialect))
    encoded = design.encoded({"y": y}, may_round=False)
    passes = design.passes(encoded, Gaussian(), once=True)
    objective = design.objective(passes)
    first = passes.sums(design.zeros(), hessian=True)
    inverse = None
    if options.l1:
        exact = newton.Quadratic(design.zeros(), first, passes.rows)
        design, solution = sparse_solution(design, exact, design.zeros(), has_dispersion=True)
        weights, loss = solution.weights, solution.sums.loss
    elif first.hessians is None:
        solution = newton.minimise(objective, design.zeros())
        weights, loss = solution.weights, solution.sums.loss
        if not solution.converged:
            training.notes.append("The solver stopped before it converged. Raise --penalty.")
    else:
        inverse = invert(objective.hessians(first)[0], objective.free[0], passes.rows)
        weights = -inverse.times(first.gradient[0])[None]
        loss = first.loss + float(np.vdot(first.gradient - objective.penalty_gradient(weights), weights)) / 2
        if inverse.inflation > TRUSTED_INFLATION or first.loss > TRUSTED_INFLATION * loss:
            weights, loss = _refine(objective, weights, inverse.times)
    predictor = design.predictor("linear", weights * scaling.scale)
    predictor.weights[0][0] += scaling.centre
    if first.hessians is not None:
        products = products_in_gram(design.encoding, first.hessians[0], weights)
        predictor.overlaps = overlapping_features(design.encoding, products, weights)
    predictor.statistics = {"R²": 1 - loss / first.loss} if first.loss else {}
    if inverse and not design.penalty:
        root = None
        if (degrees := passes.rows - int(inverse.kept.sum())) > 0:
            deviation = math.sqrt(2 * loss / degrees)
            root = inverse.root * scaling.scale * deviation
            predictor.statistics["residual standard error"] = scaling.scale * deviation
            predictor.statistics[DEGREES] = float(degrees)
        if robust := sandwich(encoded, Gaussian(), weights, inverse.root):
            robust = replace(robust, root=robust.root * scaling.scale)
        add_standard_errors(predictor, design, root, inverse.kept[None], robust=robust)
    if options.l1:
        choose_zero_references(predictor)
    if design.logs_target:
        predictor.smearing = _smearing(predictor, training.rows)
        predictor.limits = _limits(training.rows, training.target.value(training.dialect))
    return predictor


def _refine(objective: newton.Objective, weights: Floats, solve: newton.Direction) -> tuple[Floats, float]:
    """Apply iterative refinement, because the normal equations square the condition number, which costs digits."""
    earlier = np.inf
    for _ in range(MAX_REFINEMENTS):
        sums = objective.passes.sums(weights, hessian=False)
        step = solve(objective.penalised(weights, sums)[1][0])
        weights, size = weights - step, np.abs(step).max()
        if size <= 1e-9 * np.abs(weights).max() or size > earlier / 2:
            break
        earlier = size
    return weights, sums.loss


def _weighted_sums(rows: Rows, values: list[q.Expr], source: q.Source | None = None) -> list[float]:
    """Return each value's weighted sum over the rows, or over `source`, a query that adds columns to them."""
    sums = [q.sum_of(q.mul(1.0 if rows.weight is None else rows.weight, value)) for value in values]
    return list(rows.engine.rows(rows.select(sums) if source is None else q.select(sums, source))[0])


def _smearing(predictor: GlmPredictor, rows: Rows) -> float:
    """Return Duan's smearing estimate, for a predictor that still predicts the logarithm."""
    weight = q.named(1.0 if rows.weight is None else rows.weight, "__indb_case_weight")
    steps = ScoringSteps(rows.select([q.star(), weight]), rows.dialect)
    [fitted] = predictor.score(steps).values
    [residual] = steps.add([q.sub(q.call("LN", predictor.target.value(rows.dialect)), fitted)])
    scored = replace(rows, weight=q.column(weight.alias))
    total, count = _weighted_sums(scored, [bounded_exp(residual), q.literal(1.0)], steps.query)
    return total / count


def _limits(rows: Rows, value: q.Expr) -> tuple[float, float]:
    """Return limits that lie a little outside the range of a non-negative value."""
    query = rows.select([q.min_of(value), q.max_of(value), q.call("AVG", value)])
    [(smallest, largest, mean)] = rows.engine.rows(query)
    unit = round_significant(mean, 10)  # the last bits of a parallel sum differ from run to run

    def rounded(limit: float, inward: Callable[[float], int]) -> float:
        """Round a limit, which would otherwise reveal one row's value. Steps from the mean do not depend on the unit."""
        return limit and unit * LIMIT_STEP ** inward(
            (math.log(limit) - math.log(unit)) / math.log(LIMIT_STEP)
        )

    return rounded(smallest / HEADROOM, math.ceil), rounded(largest * HEADROOM, math.floor)


def glm_columns(training: Training, exposure: Feature | None = None) -> dict[str, q.Expr]:
    """Return the SQL for the target in the form that its family takes, and for any offset."""
    target, dialect = training.target, training.dialect
    y = target.value(dialect)
    if target.classes:
        label = q.when(q.eq(y, target.positive), 1, 0) if target.classes == 2 else y
        return {"y": dialect.code(label, target.classes)}
    return {"y": y} | ({"offset": q.call("LN", exposure.raw_number(dialect))} if exposure else {})


def fit_logistic(training: Training, options: LogisticOptions) -> GlmPredictor:
    design = make_design(training, options, penalty=1.0)
    return _solve(design, "logistic", glm_columns(training), design.zeros(), options.max_iterations)


def fit_poisson(training: Training, options: PoissonOptions) -> GlmPredictor:
    rows, dialect = training.rows, training.dialect
    design = make_design(training, options, penalty=0.0)
    column = options.exposure_column(rows)
    exposure = Feature(column.name, column.type, column.kind, "number") if column else None
    size = exposure.raw_number(dialect) if exposure else q.literal(1.0)
    extras = glm_columns(training, exposure)
    events, exposed, count = _weighted_sums(rows, [extras["y"], size, q.literal(1.0)])
    if not events / exposed:
        raise DataError(f'"{training.target.name}" is 0 in every training row.', "Use rows with some counts.")
    start = design.zeros()
    start[0, 0] = math.log(events / exposed)
    predictor = _solve(design, "poisson", extras, start, options.max_iterations)
    predictor.exposure, predictor.mean_exposure = exposure, exposed / count
    low, high = _limits(rows, q.div(extras["y"], size))
    if exposure:
        # One event in a very short exposure gives a huge rate, so such rows raise the limit only up to the fitted rates.
        steps = ScoringSteps(rows.select([q.star()]), dialect)
        rate = predictor.score(steps).extras["rate"]
        [(fitted,)] = rows.engine.rows(q.select([q.max_of(rate)], steps.query))
        _, steady = _limits(rows, q.div(extras["y"], q.greatest(size, predictor.mean_exposure)))
        high = min(high, max(steady, HEADROOM * round_significant(fitted, 6)))
    predictor.limits = low, high
    return predictor


def _solve(
    design: Design, family: FamilyName, extras: dict[str, q.Expr], start: Floats, max_steps: int | None
) -> GlmPredictor:
    """Fit by Newton's method from `start`, (outputs, terms). Without a penalty, also add standard errors."""
    loss = Poisson() if family == "poisson" else Binomial() if design.outputs == 1 else Multinomial()
    encoded, free, start_hessian = design.encoded(extras, may_round=bool(design.penalty)), design.free(), None
    training, sample = design.training, None if encoded.is_small else encoded.importance_sample()
    if sample is not None and not design.penalty:
        # Terms that are far from collinear in a sample are so in all rows too, even in single precision.
        on_sample = BatchPasses([sample], loss, len(sample), needs_hessian=True)
        start_hessian = _hessian_at(design, on_sample, start)
        inverse = invert(start_hessian, free.ravel(), len(sample))
        independent = inverse.kept.sum() == free.sum() and inverse.inflation < TRUSTED_INFLATION
        encoded = replace(encoded, may_round=bool(independent))
    passes = design.passes(encoded, loss, once=False)
    if not design.penalty and (start_hessian is None or not encoded.may_round):
        # Collinear terms are found at the start, before separated rows drop out of the hessian.
        start_hessian = _hessian_at(design, passes, start)
        free = invert(start_hessian, free.ravel(), passes.rows).kept.reshape(free.shape)
    is_large = bool(design.penalty) and passes.rows >= ROUGH_FROM_ROWS
    first_rows = sample
    if sample is None and is_large and family == "logistic":
        first_rows = encoded.whole.thinned_by_class(THINNING, MIN_THINNED_ROWS)
    if first_rows is not None:
        on_first_rows = BatchPasses([first_rows], loss, len(first_rows))
        start = newton.minimise(
            design.objective(on_first_rows, free, design.penalty or 1.0), start, 1e-5
        ).weights
    objective, max_steps = design.objective(passes, free), max_steps or newton.MAX_STEPS
    # Standard errors need the last hessian, so only a large penalised fit may reuse an earlier one.
    tolerance = newton.TOLERANCE
    if is_large:
        tolerance = newton.REUSED_HESSIAN_TOLERANCE if sample is None else newton.LARGE_TABLE_TOLERANCE
    if design.options.l1:
        is_poisson, is_costly = family == "poisson", sample is not None
        design, solution = sparse_solution(
            design, passes, start, has_dispersion=is_poisson, is_costly=is_costly, max_steps=max_steps
        )
    else:
        solution = newton.minimise(objective, start, tolerance, max_steps, 1e-2 if is_large else 0.0)
    predictor = design.predictor(family, solution.weights)
    weights = centred(solution.weights)
    products = number_products(design.encoding, encoded.whole if sample is None else sample, weights)
    predictor.overlaps = overlapping_features(design.encoding, products, weights)
    predictor.statistics[DEVIANCE] = max(2 * solution.sums.loss, 0.0)
    if not solution.converged:
        training.notes.append(
            f"The solver stopped before it converged, within {max_steps:,} Newton steps. "
            "Raise --max-iterations, or penalise more."
        )
    if design.options.l1:
        choose_zero_references(predictor)
    if start_hessian is None:
        return predictor
    degrees = passes.rows * max(len(free) - 1, 1) - free.sum()
    predictor.statistics[DEGREES] = float(degrees)
    if family == "poisson" and (encoded.is_small or design.options.interactions):  # it takes another pass
        predictor.statistics[PEARSON] = pearson_statistic(encoded, solution.weights)
        training.notes.extend(absent_cells_notes(training))
    if solution.converged:
        root, unbounded = _covariance(objective.hessians(solution.sums)[0], start_hessian, free, passes.rows)
        robust = sandwich(encoded, loss, solution.weights, root)
        add_standard_errors(predictor, design, root, free, unbounded, robust)
    else:
        add_standard_errors(predictor, design, None, free)
    return predictor


def _hessian_at(design: Design, passes: newton.Passes, start: Floats) -> Floats:
    return np.asarray(design.objective(passes).hessians(passes.sums(start, hessian=True))[0])


def _covariance(hessian: Floats, start_hessian: Floats, free: Flags, rows: int) -> tuple[Floats, Flags]:
    """Return a root of the covariance, and which weights have no finite estimate. Separated rows add nothing to the
    final hessian, so weights that only they inform have a variance that is huge, also compared with that at the start."""
    inverse = invert(hessian, free.ravel(), rows)
    if inverse.kept.sum() < free.sum():
        inverse = invert(hessian + 1e-10 * start_hessian, free.ravel(), rows)
    before = (invert(start_hessian, free.ravel(), rows).root ** 2).sum(axis=0)
    after = (inverse.root**2).sum(axis=0)
    is_vast = after * np.diag(start_hessian).max() / rows > UNBOUNDED_VARIANCE
    vast = is_vast & (after > UNBOUNDED_VARIANCE * before)
    return inverse.root, (vast | ~inverse.kept).reshape(free.shape) & free
