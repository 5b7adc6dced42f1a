"""The batch solver: Newton's method on the weights, of the encoded vector or of a Nyström map."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from indb.core.arrays import Floats
from indb.data.encoding_batches import EncodedBatch, EncodedRows, joined
from indb.learners.svm.losses import SmoothedHinge, SquaredHinge
from indb.learners.svm.problem import Machine, Solver, SvmProblem, SvmSolution
from indb.methods.folds import Fold
from indb.methods.kernels.nystrom import NystromMap
from indb.methods.linear import newton
from indb.methods.linear.batch_passes import BatchPasses
from indb.methods.linear.families import Loss

DUALITY_GAP = 1e-6
"""The hinge is solved once its objective is provably within this share of the optimum."""
NARROWING = 0.2
MIN_WIDTH = 1e-9
ROUGH = 1e-4
ROUGH_ON_LARGE_TABLES = 2e-2
"""The looser tolerances for a fit that only serves calibration, or as the start of another fit."""
MAX_STEPS = 3 * newton.MAX_STEPS
"""The most Newton steps, for all the widths of a smoothed hinge together."""
ROUGH_DUALITY_GAP = 0.03
MAX_CACHED_MAP_VALUES = 40_000_000


@dataclass
class _Primal:
    """Minimises the sum of weighted losses plus |w|^2 / 2C, which is the SVM's objective over C."""

    problem: SvmProblem
    batches: Iterable[EncodedBatch]
    rows: int
    penalty: Floats
    passes: int = 0
    steps: int = 0
    loss: Loss = field(init=False)

    def run(self, weights: Floats, tolerance: float, gap: float) -> tuple[Floats, list[Machine], bool]:
        problem = self.problem
        if problem.loss == "squared-hinge":
            solution, norms = self._minimise(SquaredHinge(problem.margins), weights, tolerance)
            return solution.weights, self._machines(solution.sums.losses, solution, norms), solution.converged
        width = problem.spread
        while True:
            loss = SmoothedHinge(problem.margins, width)
            solution, norms = self._minimise(loss, weights, min(tolerance, gap / 100))
            weights, (hinges, duality_gap) = solution.weights, self._hinge_and_gap(solution.weights, width)
            closed = duality_gap <= gap * max(hinges.sum() + norms.sum() / 2 / problem.c, 1e-3)
            if closed or not solution.converged or width < MIN_WIDTH * problem.spread:
                return weights, self._machines(hinges, solution, norms), bool(closed and solution.converged)
            width *= NARROWING

    def _minimise(self, loss: Loss, weights: Floats, tolerance: float) -> tuple[newton.Solution, Floats]:
        """Return the solution, and each machine's squared norm."""
        self.loss, problem = loss, self.problem
        passes = BatchPasses(self.batches, loss, self.rows, problem.training.engine.progress)
        passes.count = self.passes
        objective = newton.Objective(passes, self.penalty / problem.c, np.ones(weights.shape, dtype=bool))
        max_steps = (problem.max_steps or MAX_STEPS) - self.steps
        solution = newton.minimise(objective, weights, tolerance, max_steps, keep_hessian_below=1e-4)
        self.passes, self.steps = passes.count, self.steps + solution.steps
        norms = (objective.penalty_gradient(solution.weights) * solution.weights).sum(axis=1)
        return solution, problem.c * norms

    def _hinge_and_gap(self, weights: Floats, width: float) -> tuple[Floats, float]:
        """Return each machine's exact hinge loss, and the duality gap. At the smoothed optimum the gradients are a
        feasible dual solution, whose gap comes only from the rows within the rounded corner."""
        hinges, gap = np.zeros(len(weights)), 0.0
        for batch in (piece for whole in self.batches for piece in whole.pieces(len(weights))):
            violation, _ = self.problem.margins.violations(batch.scores(weights), batch.y)
            hinges += violation @ batch.weight
            gap += float(((violation * np.maximum(1 - violation / width, 0)) @ batch.weight).sum())
        self.passes += 1
        return hinges, gap

    def _machines(self, losses: Floats, solution: newton.Solution, norms: Floats) -> list[Machine]:
        figures = zip(losses.tolist(), solution.sums.active_rows.tolist(), norms.tolist(), strict=True)
        return [Machine(self.problem.c * loss + norm / 2, count, norm) for loss, count, norm in figures]


def _plain_penalty(width: int) -> Floats:
    return np.append(0.0, np.ones(width - 1))


def approximate_multipliers(problem: SvmProblem, rows: EncodedBatch) -> Floats:
    """Return signed dual variables near their optimum, (machines, rows), for the linear kernel."""
    primal = _Primal(problem, [rows], len(rows), _plain_penalty(rows.width))
    weights, _, _ = primal.run(np.zeros((problem.margins.outputs, rows.width)), newton.TOLERANCE, DUALITY_GAP)
    gradient = primal.loss.derivatives(rows.scores(weights), rows.y).gradient
    return np.asarray(-problem.c * rows.weight * gradient)


def rough_fit(problem: SvmProblem, kernel_map: NystromMap, rows: EncodedBatch) -> tuple[Floats, float]:
    """Return the weights and the objective of machines on a few rows, under the squared hinge, which is quickest."""
    problem, penalty = replace(problem, loss="squared-hinge", max_steps=None), kernel_map.penalty()
    primal = _Primal(problem, list(kernel_map.applied(rows)), len(rows), penalty)
    weights, machines, _ = primal.run(np.zeros((problem.margins.outputs, len(penalty))), ROUGH, DUALITY_GAP)
    return weights, sum(machine.objective for machine in machines)


@dataclass
class _Pass:
    """The rows as the solver sees them, mapped and weighted. It also sets aside the fold's validation set."""

    solver: "BatchSolver"
    source: Iterable[EncodedBatch]
    is_mapped: bool
    class_weights: Floats | None
    fold: Fold | None
    held: list[EncodedBatch] = field(default_factory=list)

    def __iter__(self) -> Iterator[EncodedBatch]:
        self.held = []
        for whole in self.source:
            if self.fold and not self.is_mapped:
                self.held.append(whole.take(self.fold.holds(whole)))
            for batch in [whole] if self.is_mapped else self.solver.mapped(whole):
                weight = self.solver.problem.row_weights(batch, self.class_weights, self.fold)
                yield batch.with_extras(weight=weight)


class BatchSolver(Solver):
    """Solves the primal in passes. `sample` is all the rows of a small table, and a warm start for a larger one."""

    def __init__(
        self, problem: SvmProblem, encoded: EncodedRows, sample: EncodedBatch, kernel_map: NystromMap | None
    ) -> None:
        self.problem, self._encoded, self._sample, self._map = problem, encoded, sample, kernel_map
        self._penalty = kernel_map.penalty() if kernel_map else _plain_penalty(sample.width)
        self._keeps_map = not kernel_map or len(sample) * len(self._penalty) <= MAX_CACHED_MAP_VALUES
        self._kept = list(self.mapped(sample)) if self._keeps_map else [sample]
        self._last: Floats | None = None
        self._passes = 0

    def mapped(self, batch: EncodedBatch) -> Iterator[EncodedBatch]:
        return self._map.applied(batch) if self._map else iter([batch])

    def validate(self, class_weights: Floats | None, fold: Fold) -> tuple[Floats, EncodedBatch]:
        self._last = None  # the last solution trained on this fold's validation rows
        small = self._encoded.is_small
        tolerance = ROUGH if small else ROUGH_ON_LARGE_TABLES
        weights, _, _, rows = self._run(class_weights, fold, tolerance, ROUGH_DUALITY_GAP)
        held = self._sample.take(fold.holds(self._sample)) if small else joined(rows.held)
        self._last = weights
        return np.hstack([batch.scores(weights) for batch in self.mapped(held)]), held

    def solve(self, class_weights: Floats | None) -> SvmSolution:
        tolerance = newton.TOLERANCE if self._encoded.is_small else newton.LARGE_TABLE_TOLERANCE
        weights, machines, converged, _ = self._run(class_weights, None, tolerance, DUALITY_GAP)
        landmarks = self._map.landmarks if self._map else None
        return SvmSolution(machines, weights, converged, f"{self._passes:,} passes", landmarks)

    def _run(
        self, class_weights: Floats | None, fold: Fold | None, tolerance: float, gap: float
    ) -> tuple[Floats, list[Machine], bool, _Pass]:
        problem, start = self.problem, self._last
        rows = _Pass(self, self._kept, self._keeps_map, class_weights, fold)
        zeros = np.zeros((problem.margins.outputs, len(self._penalty)))
        if not self._encoded.is_small:
            if start is None:
                on_sample = _Primal(problem, rows, len(self._sample), self._penalty)
                start, _, _ = on_sample.run(zeros, ROUGH, ROUGH_DUALITY_GAP)
            rows = _Pass(self, self._encoded, False, class_weights, fold)
        primal = _Primal(problem, rows, self._encoded.rows.count, self._penalty, self._passes)
        found = primal.run(zeros if start is None else start, tolerance, gap)
        self._passes = primal.passes
        return *found, rows
