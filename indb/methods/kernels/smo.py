"""Sequential minimal optimisation of the SVM's dual problem.

Variables are signed (alpha times the label), which gives classification and regression one form:

    maximise  linear . b - (b' K b + sum(ridge * b^2)) / 2    with  sum(b) = 0  and  low <= b <= high

A step moves a pair of variables and keeps their sum, so the sum stays what it was at the start. The nu machines have
two sides, each with a sum of its own.

Pairs are chosen by Fan, Chen and Lin's second-order rule, within a block of the worst violators, so that a
step touches only short vectors and the kernel's rows are computed many at a time.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import daxpy

from indb.core.arrays import Flags, Floats, Integers
from indb.methods.kernels.cache import KernelCache

SHARED_STEPS = 200_000
STEPS_PER_ROW = 50
"""A machine may take this many steps per row, plus its part of SHARED_STEPS. At C = 1 it needs only a few per row."""
BLOCK = 384
BLOCK_PROGRESS = 0.15
"""The solver moves to a new block once the violation in this one has fallen to this share."""
SHRINK_BELOW = 0.6
"""When at most this share of the rows can still move, the other variables are set aside (shrinking)."""
SHRUNK_PROGRESS = 0.02


@dataclass(frozen=True)
class Dual:
    """The dual problem that the module's docstring states. Each array has the shape (variables,)."""

    row: Integers
    """Each variable's row. A regression has two variables for each."""
    linear: Floats
    low: Floats
    high: Floats
    ridge: Floats
    sides: Flags | None = None
    """For a nu machine, which of the two sums each variable belongs to."""

    def part(self, indexes: Integers, row: Integers) -> "Dual":
        sides = None if self.sides is None else self.sides[indexes]
        vectors = self.linear[indexes], self.low[indexes], self.high[indexes], self.ridge[indexes]
        return Dual(row, *vectors, sides)

    def groups(self) -> list[Flags]:
        """Return a mask of the variables for each sum."""
        return [np.ones(len(self.row), dtype=bool)] if self.sides is None else [self.sides, ~self.sides]

    def by_row(self, values: Floats) -> Floats:
        return np.bincount(self.row, values).astype(np.float64, copy=False)

    def gradient(self, values: Floats, fitted: Floats) -> Floats:
        return self.linear - fitted[self.row] - self.ridge * values

    def objective(self, values: Floats, fitted: Floats) -> float:
        return float(values @ (self.linear + self.gradient(values, fitted))) / 2

    def intercept(self, values: Floats, fitted: Floats, among: Flags | bool = True) -> float:
        """Return the gradient that the free variables of one sum share at the optimum."""
        gradient = self.gradient(values, fitted)
        rising, falling = (values < self.high) & among, (values > self.low) & among
        if (rising & falling).any():
            return float(gradient[rising & falling].mean())
        return _middle(gradient, rising, falling)

    def centred_gradient(self, values: Floats, fitted: Floats) -> Floats:
        """Return the gradient centred within each side, so that the violations of both sides can be compared."""
        gradient = self.gradient(values, fitted)
        for own in [] if self.sides is None else self.groups():
            gradient[own] -= _middle(gradient, own & (values < self.high), own & (values > self.low))
        return gradient


def _middle(gradient: Floats, rising: Flags, falling: Flags) -> float:
    ends = [gradient[rising].max(initial=-np.inf), gradient[falling].min(initial=np.inf)]
    return float(np.mean([end for end in ends if np.isfinite(end)] or [0]))


def filled(limits: Floats, total: float, order: Integers) -> Floats:
    """Return values with the given total, by filling each to its limit in the given order. The rest are 0."""
    values = np.zeros(len(limits))
    values[order] = np.clip(total - (np.cumsum(limits[order]) - limits[order]), 0, limits[order])
    return values


def tolerance_for(rows: int) -> float:
    """Return LIBSVM's tolerance of 0.001, or a tighter one where that is cheap."""
    return 1e-6 if rows <= 500 else 1e-4 if rows <= 5_000 else 1e-3


class Smo:
    def __init__(self, max_steps: int) -> None:
        self.steps, self._max_steps = 0, max_steps

    def solve(self, dual: Dual, cache: KernelCache, values: Floats, fitted: Floats, tolerance: float) -> bool:
        """Improve `values` in place, and with them `fitted`, which is K b for each row. True once no pair
        violates the optimality conditions by more than the tolerance."""
        block = np.zeros(0, dtype=np.int64)
        while True:
            gradient = dual.centred_gradient(values, fitted)
            rising = np.where(values < dual.high, gradient, -np.inf)
            falling = np.where(values > dual.low, gradient, np.inf)
            violation = rising.max() - falling.min()
            if violation <= tolerance or self.steps >= self._max_steps:
                return bool(violation <= tolerance)
            before = values.copy()
            movable = np.flatnonzero((rising >= falling.min()) | (falling <= rising.max()))
            rows, renumbered = np.unique(dual.row[movable], return_inverse=True)
            if not cache.holds_all and len(rows) < SHRINK_BELOW * len(fitted):
                own, goal = values[movable], max(tolerance, SHRUNK_PROGRESS * violation)
                self.solve(dual.part(movable, renumbered), cache.narrowed(rows), own, fitted[rows], goal)
                values[movable] = own
            else:
                block = _next_block(movable, rising, falling, block)
                is_whole = len(block) == len(values)
                goal = max(0.9 * tolerance, 0.0 if is_whole else BLOCK_PROGRESS * violation)
                matrix = cache.block(dual.row[block]) + np.diag(dual.ridge[block])
                own_dual = dual.part(block, dual.row[block])
                values[block] = self._solve_block(own_dual, matrix, gradient[block], values[block], goal)
            if np.array_equal(values, before):
                return False  # the steps are lost in rounding
            fitted += cache.times(dual.by_row(values - before))

    def _solve_block(
        self, dual: Dual, matrix: Floats, gradient: Floats, start: Floats, goal: float
    ) -> list[float]:
        diagonal = np.diag(matrix)
        curvatures = np.maximum(diagonal + diagonal[:, None] - 2 * matrix, 1e-12)
        step_scales = 1 / np.sqrt(curvatures)
        # Adding infinity rules a variable out more quickly than a mask does.
        bars = [
            (np.where(own & (start < dual.high), 0, -np.inf), np.where(own & (start > dual.low), 0, np.inf))
            for own in dual.groups()
        ]
        values, low, high, work = start.tolist(), dual.low.tolist(), dual.high.tolist(), np.empty(len(start))
        sides, settled = len(bars), 0
        for taken in range(min(100 * len(start), self._max_steps - self.steps)):
            if settled == sides:
                break
            no_rise, no_fall = bars[taken % sides]  # the sides take turns
            settled += 1
            up = int(np.add(gradient, no_rise, work).argmax())
            top = work[up]
            np.add(gradient, no_fall, work)
            if (taken % 4 == 0 or sides > 1) and top - work.min() <= goal:
                continue
            work -= top
            work *= step_scales[up]
            down = int(work.argmin())
            if work[down] >= 0:
                continue
            settled = 0
            room_up, room_down = high[up] - values[up], values[down] - low[down]
            size = min((top - gradient[down]) / curvatures[up, down], room_up, room_down)
            values[up] = high[up] if size == room_up else values[up] + size
            values[down] = low[down] if size == room_down else values[down] - size
            no_rise[up], no_fall[down] = -np.inf if size == room_up else 0, np.inf if size == room_down else 0
            no_fall[up] = no_rise[down] = 0
            gradient = daxpy(matrix[down], daxpy(matrix[up], gradient, a=-size), a=size)
            self.steps += 1
        return list(values)


def _next_block(movable: Integers, rising: Floats, falling: Floats, earlier: Integers) -> Integers:
    """Choose the worst violators on each side, and some free variables of the last block, which stops zigzagging."""
    if len(rising) <= BLOCK:
        return np.arange(len(rising))
    if len(movable) <= BLOCK:
        return movable
    kept = earlier[np.isfinite(rising[earlier]) & np.isfinite(falling[earlier])][: BLOCK // 2]
    side = (BLOCK - len(kept)) // 2
    worst = np.union1d(*(movable[np.argpartition(each[movable], side)[:side]] for each in (-rising, falling)))
    return np.concatenate([worst, np.setdiff1d(kept, worst)])
