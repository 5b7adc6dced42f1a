"""Fitting a support vector machine: choosing the solver, calibrating, and storing the result."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.core.errors import DataError, UsageError
from indb.data.encoding import Encoding, Number
from indb.data.encoding_batches import EncodedBatch, EncodedRows
from indb.data.encoding_choice import learn_encoding, target_number
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.svm.exact import ExactSolver
from indb.learners.svm.losses import Margins
from indb.learners.svm.nu import NuSolver
from indb.learners.svm.options import SolverName, SvmOptions
from indb.learners.svm.predictor import SvmPredictor
from indb.learners.svm.primal import BatchSolver
from indb.learners.svm.problem import Solver, SvmProblem, SvmSolution
from indb.learners.svm.sampling import sampled
from indb.learners.svm.stretching import stretched
from indb.learners.svm.validation import validate
from indb.methods.folds import fold_columns, in_content_order, stratified
from indb.methods.kernels.kernel import Kernel, default_gamma
from indb.methods.kernels.nystrom import NystromMap
from indb.methods.kernels.vectors import Vectors
from indb.sqlgen.expr import Expr

EXACT_ROWS = 20_000
MAX_EXACT_ROWS = 30_000
MAX_EXACT_VALUES = 10_000_000
LANDMARKS = 600
EPSILON = 0.1


def fit_svm(training: Training, options: SvmOptions) -> SvmPredictor:
    target, classes = training.target, training.target.classes
    if options.epsilon is not None and classes:
        raise UsageError("--epsilon applies only to regression.", "Drop it, or add --task regression.")
    if options.nu and classes and options.c != 1:
        raise UsageError("For classes, --nu takes the place of --c.", "Drop one of them.")
    kernel = Kernel(
        options.kernel_for(training.features), degree=options.degree or 3, coef0=options.coef0 or 0.0
    )
    options = structs.replace(options, kernel=kernel.name)
    method = _choose_solver(training, options)
    scale = options.scale or "robust"
    encoding = learn_encoding(
        training, scale, centred=kernel.ignores_shifts, straight=options.keeps_scale_straight
    )
    if kernel.name != "linear":
        kernel.gamma = options.gamma or default_gamma(encoding, bool(classes))
    takes_hinge = options.nu or (method == "exact" and kernel.name != "linear")
    loss = options.loss or ("hinge" if takes_hinge else "squared-hinge")

    y, scaling = target.value(training.dialect), Number(0, 0.0, 1.0, 0.0, 1.0)
    if classes:
        margins = Margins(tuple(range(classes)) if classes > 2 else (target.positive,))
        y = training.engine.dialect.code(y, classes)
    else:
        scaling = target_number(training, scale)
        epsilon = EPSILON if options.epsilon is None else options.epsilon
        margins = Margins(epsilon=0.0 if options.nu else epsilon)
        y = scaling.encoded(y)
    spread = scaling.deviation / scaling.scale or 1.0
    problem = SvmProblem(
        training, kernel, margins, loss, options.c, options.max_iterations, spread, options.nu
    )
    if method == "nystrom":
        if options.learns_scales:
            encoding = stretched(problem, encoding, y)
        training = sampled(training, options.landmarks or LANDMARKS, options.sample_rows)
        problem = replace(problem, training=training)
    solver, sample = _make_solver(problem, method, encoding, y, options)
    calibration, class_weights = validate(problem, solver, sample) if classes else (None, None)
    solved = solver.solve(class_weights)
    if not solved.converged:
        training.notes.append(
            f"The solver stopped before it converged, after {solved.effort}. "
            f"Raise --max-iterations, {'raise --nu' if options.nu and classes else 'lower --c'}, or scale the columns."
        )
    weights, vectors = _to_stored_form(solved, kernel, encoding, scaling, bool(classes))
    return SvmPredictor(
        target=target,
        features=training.features,
        encoding=encoding,
        kernel=kernel,
        c=options.c,
        loss=loss,
        solver=method,
        epsilon=None if classes else (solved.epsilon or margins.epsilon) * scaling.scale,
        nu=options.nu,
        weights=weights.tolist(),
        vectors=vectors,
        calibration=calibration,
        machines=solved.machines,
        rows=training.rows.count,
        effort=solved.effort,
        converged=solved.converged,
    )


def _choose_solver(training: Training, options: SvmOptions) -> SolverName:
    rows, columns = training.rows.count, len(training.features)
    limit = min(MAX_EXACT_ROWS, MAX_EXACT_VALUES // columns)
    if (options.solver == "exact" or options.nu) and rows > limit:
        subject = "--nu needs the exact solver, which" if options.nu else "The exact solver"
        other = "--c and --epsilon" if options.nu else f"--solver {options.any_size_solver}"
        raise DataError(
            f"{subject} takes at most {limit:,} rows of {columns:,} columns, and there are {rows:,} to train on.",
            f"Use {other}, for any number of rows, or choose fewer with --where.",
        )
    if options.nu:
        return "exact"
    if options.solver:
        return options.solver
    if options.landmarks or options.sample_rows or (options.kernel == "linear" and options.loss != "hinge"):
        return options.any_size_solver
    if rows <= min(limit, EXACT_ROWS):
        return "exact"
    method = "batch solver" if options.kernel == "linear" else "Nyström approximation of the kernel"
    training.notes.append(
        f"Chose the {method}, because there are more than {min(limit, EXACT_ROWS):,} rows. --solver overrides that."
    )
    return options.any_size_solver


def _make_solver(
    problem: SvmProblem, method: SolverName, encoding: Encoding, y: Expr, options: SvmOptions
) -> tuple[Solver, EncodedBatch]:
    """Return the solver, and all the rows or a sample of them."""
    training = problem.training
    rows, classifies = training.rows, bool(training.target.classes)

    def extras(of: Rows) -> dict[str, Expr]:
        return {"y": y} | (fold_columns(of) if classifies else {})

    may_round = options.scale not in ("minmax", "none")
    encoded = EncodedRows(rows, encoding, training.features, extras(rows), options.batch_size, may_round)
    holds_all = method == "exact" or encoded.is_small
    random = np.random.default_rng(rows.seed % 2**63)
    fetched = encoded if holds_all else encoded.sample_of(training.sample, extras(training.sample))
    sample = in_content_order(fetched.whole, random)
    if holds_all and classifies and not rows.is_grouped:
        sample = stratified(sample, random)
    problem.kernel.check_size(sample)
    if options.nu:
        solver = NuSolver(problem, sample)
        solver.check(None if training.class_weights is None else np.array(training.class_weights))
        return solver, sample
    if method == "exact":
        return ExactSolver(problem, sample), sample
    landmarks = options.landmarks or LANDMARKS
    kernel_map = None
    if method == "nystrom":
        kernel_map = NystromMap.drawn(problem.kernel, sample, landmarks, classifies, random)
    return BatchSolver(problem, encoded, sample, kernel_map), sample


def _to_stored_form(
    solved: SvmSolution, kernel: Kernel, encoding: Encoding, scaling: Number, classifies: bool
) -> tuple[Floats, Vectors | None]:
    """Return the weights in the target's own units, and the vectors. A non-linear kernel's weights are its intercepts."""
    weights = solved.weights * scaling.scale
    weights[:, 0] += scaling.centre
    rows = solved.vectors
    if rows is None:
        return weights, None
    vectors = Vectors.of(rows, encoding, weights[:, 1:])
    if solved.vector_rows is not None:
        vectors.rows = solved.vector_rows.tolist()
        targets = rows.y if classifies else rows.y * scaling.scale + scaling.centre
        vectors.targets = targets.astype(float).tolist()
    if kernel.name != "linear":
        return weights[:, :1], vectors
    return np.hstack([weights[:, :1], rows.totals(weights[:, 1:])[:, 1:]]), vectors
