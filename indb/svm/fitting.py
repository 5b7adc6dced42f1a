"""Fitting a support vector machine: choosing the solver, calibrating, and storing the result."""

import numpy as np

from indb import expr as q
from indb.engines.dialect import Floats
from indb.errors import DataError, UsageError
from indb.expr import Expr
from indb.features.encoding import Encoding, Number
from indb.features.encoding_batches import BATCH_VALUES, EncodedRows
from indb.features.encoding_choice import learn_encoding, target_number
from indb.features.feature import shown_levels
from indb.features.rows import Rows
from indb.features.training import Training
from indb.svm.calibration import Calibration, calibrate, dealt, folds_for, in_content_order
from indb.svm.exact import ExactSolver
from indb.svm.kernels import Kernel, default_gamma
from indb.svm.losses import Margins
from indb.svm.nystrom import NystromMap
from indb.svm.options import SolverName, SvmOptions
from indb.svm.predictor import SvmPredictor
from indb.svm.primal import BatchSolver
from indb.svm.problem import Problem, Solved, Solver
from indb.svm.vectors import Vectors

EXACT_ROWS = 20_000
MOST_EXACT_ROWS = 30_000
MOST_EXACT_VALUES = 10_000_000
LANDMARKS = 600
EPSILON = 0.1
RARE_SHARE = 0.25
"""A class below this share counts as given up when the machine recognises under a hundredth of it."""


def fit_svm(training: Training, options: SvmOptions) -> SvmPredictor:
    target, classes = training.target, len(training.target.labels)
    if options.epsilon is not None and classes:
        raise UsageError("--epsilon applies only to regression.", "Drop it, or add --task regression.")
    method = _solver_name(training, options)
    kernel = Kernel(options.kernel, degree=options.degree or 3, coef0=options.coef0 or 0.0)
    encoding = learn_encoding(training, options.scale, centred=kernel.ignores_shifts)
    if kernel.name != "linear":
        kernel.gamma = options.gamma or default_gamma(encoding)
    loss = options.loss or ("hinge" if method == "exact" and kernel.name != "linear" else "squared-hinge")

    y, scaling = target.value(training.dialect), Number(0, 0.0, 1.0, 0.0, 1.0)
    if classes:
        margins = Margins(tuple(range(classes)) if classes > 2 else (target.positive,))
        y = training.engine.code(y, classes)
    else:
        scaling = target_number(training, options.scale)
        margins, y = (
            Margins(epsilon=EPSILON if options.epsilon is None else options.epsilon),
            scaling.encoded(y),
        )
    spread = scaling.deviation / scaling.scale or 1.0
    problem = Problem(training, kernel, margins, loss, options.c, options.max_iterations, spread)
    solver = _solver(problem, method, encoding, y, options)

    class_weights = None if training.class_weights is None else np.array(training.class_weights)
    calibration = None
    if classes:
        calibration, class_weights = _calibrated(problem, solver, class_weights)
    solved = solver.solve(class_weights)
    if not solved.converged:
        training.notes.append(
            f"The solver stopped before it converged, after {solved.effort}. "
            "Raise --max-iterations, lower --c, or scale the columns."
        )
    weights, vectors = _stored(solved, kernel, encoding, scaling, bool(classes))
    return SvmPredictor(
        target=target,
        features=training.features,
        encoding=encoding,
        kernel=kernel,
        c=options.c,
        loss=loss,
        solver=method,
        epsilon=None if classes else margins.epsilon * scaling.scale,
        weights=weights.tolist(),
        vectors=vectors,
        calibration=calibration,
        machines=solved.machines,
        rows=training.rows.count,
        effort=solved.effort,
        converged=solved.converged,
    )


def _solver_name(training: Training, options: SvmOptions) -> SolverName:
    rows, columns = training.rows.count, len(training.features)
    most = min(MOST_EXACT_ROWS, MOST_EXACT_VALUES // columns)
    if options.solver == "exact" and rows > most:
        raise DataError(
            f"The exact solver takes at most {most:,} rows of {columns:,} columns, and there are {rows:,} to train on.",
            f"Use --solver {options.any_size_solver}, which takes any number, or choose fewer rows with --where.",
        )
    if options.solver:
        return options.solver
    if options.landmarks or (options.kernel == "linear" and options.loss != "hinge"):
        return options.any_size_solver
    if rows <= min(most, EXACT_ROWS):
        return "exact"
    method = "batch solver" if options.kernel == "linear" else "Nyström approximation of the kernel"
    training.notes.append(
        f"Chose the {method}, because there are more than {min(most, EXACT_ROWS):,} rows. --solver overrides that."
    )
    return options.any_size_solver


def _solver(problem: Problem, method: SolverName, encoding: Encoding, y: Expr, options: SvmOptions) -> Solver:
    training = problem.training
    rows, classifies = training.rows, training.target.is_classes

    def extras(of: Rows) -> dict[str, Expr]:
        return {"y": y} | ({"draw": of.draw("calibration", of.unit)} if classifies else {})

    may_round = options.scale == "standard"
    encoded = EncodedRows(rows, encoding, training.features, extras(rows), options.batch_size, may_round)
    holds_all = method == "exact" or encoded.is_small
    random = np.random.default_rng(rows.seed % 2**63)
    fetched = encoded if holds_all else encoded.sample_of(training.sample, extras(training.sample))
    sample = in_content_order(fetched.whole, random)
    if holds_all and classifies and rows.unit is rows.row_id:
        sample = dealt(sample, random)
    problem.kernel.check_size(sample)
    if method == "exact":
        return ExactSolver(problem, sample)
    landmarks = options.landmarks or LANDMARKS
    kernel_map = NystromMap.drawn(problem.kernel, sample, landmarks, random) if method == "nystrom" else None
    return BatchSolver(problem, encoded, sample, kernel_map)


def _class_sizes(training: Training) -> tuple[Floats, Floats]:
    """Each class's rows and weight."""
    rows, y = training.rows, q.column("y")
    columns = [q.named(training.target.value(rows.dialect), "y"), q.named(rows.weight or 1.0, "weight")]
    sizes = np.zeros((2, len(training.target.labels)))
    query = q.select([y, q.count(), q.sum_of(q.column("weight"))], rows.select(columns), group_by=[y])
    for place, count, weight in rows.engine.rows(query):
        sizes[:, place] = count, float(f"{weight:.10g}")
    return sizes[0], sizes[1]


def _calibrated(
    problem: Problem, solver: Solver, class_weights: Floats | None
) -> tuple[Calibration, Floats | None]:
    """The calibration, and the class weights that the machine is to train with."""
    training, target = problem.training, problem.training.target
    counts, totals = _class_sizes(training)
    folds = folds_for(counts, BATCH_VALUES // len(training.features))

    def held_out() -> tuple[Floats, np.ndarray, Floats]:
        found = [solver.held_out(class_weights, fold) for fold in folds]
        y, weight = (np.concatenate([getattr(rows, name) for _, rows in found]) for name in ("y", "weight"))
        return np.hstack([decisions for decisions, _ in found]), y.astype(np.int64), weight

    decisions, y, weight = held_out()
    rare = int(totals.argmin())
    is_skewed = len(totals) == 2 and 0 < totals[rare] < RARE_SHARE * totals.sum()
    if is_skewed and class_weights is None and problem.loss == "hinge":
        found = (decisions[0, y == rare] > 0) == (rare == target.positive)
        if found.sum() < 0.01 * len(found):
            # The hinge is then least for a constant, and what remains of the decision values is noise.
            class_weights = totals.sum() / 2 / totals
            decisions, y, weight = held_out()
            training.notes.append(
                f"The machine gave up on the rare class {shown_levels(target.labels)[rare]}, so it was trained "
                "with balanced classes. Its probabilities keep the real rates."
            )
    if not len(y):  # a few groups of rows can all miss the folds
        training.notes.append("No rows could be held back, so the probabilities are not calibrated.")
        return Calibration(1.0, [0.0] * len(decisions)), class_weights
    return calibrate(decisions, y, weight, totals.tolist(), target.positive), class_weights


def _stored(
    solved: Solved, kernel: Kernel, encoding: Encoding, scaling: Number, classifies: bool
) -> tuple[Floats, Vectors | None]:
    """In the target's own units: the weights on the encoded vector, or only the intercepts, and the vectors."""
    weights = solved.weights * scaling.scale
    weights[:, 0] += scaling.centre
    rows = solved.vectors
    if rows is None:
        return weights, None
    codes = np.array([code for category in encoding.categories for code in category.codes], dtype=np.int64)
    vectors = Vectors(rows.dense[1:].T.tolist(), codes[rows.slots].tolist(), weights[:, 1:].tolist())
    if solved.vector_rows is not None:
        vectors.rows = solved.vector_rows.tolist()
        vectors.targets = (
            (rows.y if classifies else rows.y * scaling.scale + scaling.centre).astype(float).tolist()
        )
    if kernel.name != "linear":
        return weights[:, :1], vectors
    return np.hstack([weights[:, :1], rows.totals(weights[:, 1:])[:, 1:]]), vectors
