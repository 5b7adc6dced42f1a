"""The exact solver: the dual problem on rows that are held in memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Floats
from indb.data.encoding_batches import EncodedBatch
from indb.learners.svm.primal import approximate_multipliers
from indb.learners.svm.problem import Machine, Solver, SvmProblem, SvmSolution
from indb.methods.folds import Fold
from indb.methods.kernels.cache import KernelCache
from indb.methods.kernels.smo import SHARED_STEPS, STEPS_PER_ROW, Dual, Smo, tolerance_for

FOLD_EFFORT = 0.25
FOLD_TOLERANCE = 1e-2


class Optimum(NamedTuple):
    """One machine's solution of the dual problem, on the scale of its decision values."""

    converged: bool
    alphas: Floats
    fitted: Floats
    """The kernel matrix times the alphas. Both vectors have the shape (distinct rows,)."""
    intercept: float
    objective: float
    scale: float = 1.0
    """The factor by which the rows' costs were multiplied."""
    epsilon: float | None = None


class ExactSolver(Solver):
    """Solves the dual by SMO. Identical rows are merged, and all machines and folds share one kernel cache."""

    def __init__(self, problem: SvmProblem, rows: EncodedBatch) -> None:
        self.problem, self.rows = problem, rows
        content = np.column_stack([rows.dense.T, rows.slots, rows.y])
        _, first, self._group = np.unique(content, axis=0, return_index=True, return_inverse=True)
        self._group = self._group.ravel()
        self.distinct = rows.take(first)
        self._cache = KernelCache(problem.kernel, self.distinct)
        self._last: dict[bool, list[tuple[Floats, Floats]]] = {}
        """The last fold's solutions, with and without class weights, since each has its own bounds."""
        allowed = SHARED_STEPS // problem.margins.outputs + STEPS_PER_ROW * len(self.distinct)
        self._max_steps = problem.max_steps or allowed

    def validate(self, class_weights: Floats | None, fold: Fold) -> tuple[Floats, EncodedBatch]:
        held, costs = fold.holds(self.rows), self._costs(class_weights, fold)
        solutions, decisions = [], []
        for dual, values, fitted in self._starts(costs, None):
            smo = Smo(math.ceil(FOLD_EFFORT * self._max_steps))
            found = self._optimum(smo, dual, values, fitted, FOLD_TOLERANCE)
            decisions.append(found.fitted[self._group[held]] + found.intercept)
            solutions.append((values, fitted))
        self._last[class_weights is None] = solutions
        return np.array(decisions), self.rows.take(held)

    def solve(self, class_weights: Floats | None) -> SvmSolution:
        problem, costs, sizes = self.problem, self._costs(class_weights, None), np.bincount(self._group)
        tolerance = problem.spread * tolerance_for(len(costs))
        machines, weights, counts, converged, steps = [], [], [], True, 0
        for dual, values, fitted in self._starts(costs, self._last.get(class_weights is None)):
            smo = Smo(self._max_steps)
            found = self._optimum(smo, dual, values, fitted, tolerance)
            converged &= found.converged
            if problem.loss == "squared-hinge":
                converged &= not ((values != 0) & ((values == dual.low) | (values == dual.high))).any()
            steps += smo.steps
            alphas, limits = found.alphas, np.maximum(found.scale * costs, 1e-300)
            # Of several identical rows, only as many are support vectors as their coefficient needs.
            used = np.abs(alphas) / limits if problem.loss == "hinge" else alphas != 0
            counts.append(np.maximum(np.ceil(used * sizes - 1e-9), alphas != 0).astype(np.int64))
            c = None if problem.nu is None else problem.c * found.scale
            machines.append(Machine(found.objective, int(counts[-1].sum()), float(alphas @ found.fitted), c))
            weights.append(np.append(found.intercept, alphas))
        rows = np.max(counts, axis=0)
        kept = np.array(weights)[:, np.append(True, rows > 0)]
        vectors = self.distinct.take(rows > 0)
        effort = f"{steps:,} SMO steps"
        return SvmSolution(machines, kept, converged, effort, vectors, rows[rows > 0], found.epsilon)

    def _optimum(self, smo: Smo, dual: Dual, values: Floats, fitted: Floats, tolerance: float) -> Optimum:
        """Solve one machine, improving `values` and `fitted` in place."""
        converged = smo.solve(dual, self._cache, values, fitted, tolerance)
        figures = dual.intercept(values, fitted), dual.objective(values, fitted)
        return Optimum(converged, dual.by_row(values), fitted, *figures)

    def _costs(self, class_weights: Floats | None, fold: Fold | None) -> Floats:
        weights = self.problem.row_weights(self.rows, class_weights, fold)
        return np.asarray(self.problem.c * np.bincount(self._group, weights), dtype=np.float64)

    def _starts(
        self, costs: Floats, last: list[tuple[Floats, Floats]] | None
    ) -> Iterator[tuple[Dual, Floats, Floats]]:
        """Yield each machine's dual problem, with feasible values b, (variables,), and K b, (distinct rows,)."""
        problem, guesses = self.problem, None
        if problem.kernel.name == "linear":
            # SMO crawls on a kernel of low rank, and Newton's method gets close in a moment.
            guesses = approximate_multipliers(problem, self.distinct.with_extras(weight=costs / problem.c))
        for output in range(problem.margins.outputs):
            problem.training.engine.progress(f"Solving machine {output + 1} of {problem.margins.outputs}")
            dual = self._dual(output, costs)
            if guesses is not None:
                values = _remove_excess(np.clip(guesses[output][dual.row], dual.low, dual.high))
                yield dual, values, self._cache.times(dual.by_row(values))
            else:
                yield dual, *(last[output] if last else (np.zeros(len(dual.row)), np.zeros(len(costs))))

    def _dual(self, output: int, costs: Floats) -> Dual:
        margins, y, row = self.problem.margins, self.distinct.y, np.arange(len(costs))
        if margins.classes:
            linear = signs = np.where(y == margins.classes[output], 1.0, -1.0)
        else:
            row, signs = np.tile(row, 2), np.repeat([1.0, -1.0], len(row))
            linear = y[row] - signs * margins.epsilon
        limits, ridge = costs[row], np.zeros(len(row))
        if self.problem.loss == "squared-hinge":
            np.divide(0.5, limits, out=ridge, where=limits > 0)
            # No optimum reaches this, because no row's loss exceeds the loss of all rows at zero. It keeps
            # a kernel with negative eigenvalues, which may have no optimum, from overflowing.
            limits = 4 * np.sqrt(limits * (limits @ linear**2))
        return Dual(row, linear, np.minimum(signs * limits, 0), np.maximum(signs * limits, 0), ridge)


def _remove_excess(values: Floats) -> Floats:
    """Make the values sum to zero, by taking the excess from the smallest values of its sign."""
    excess = values.sum()
    order = np.flatnonzero(values * excess > 0)
    order = order[np.argsort(np.abs(values[order]), kind="stable")]
    left = np.clip(np.cumsum(np.abs(values[order])) - abs(excess), 0, np.abs(values[order]))
    values[order] = np.sign(excess) * left
    return values
