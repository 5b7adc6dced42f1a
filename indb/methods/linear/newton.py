"""Newton's method for a penalised convex loss that is summed in passes over the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from indb.core.arrays import Flags, Floats, Integers
from indb.methods.linear.factoring import invert

TOLERANCE = 1e-12
"""The solver stops when half the squared Newton decrement is this share of the objective. It still takes that step."""
REUSED_HESSIAN_TOLERANCE = 1e-15
"""With an earlier hessian the last step gains fewer digits, so the same precision takes a lower tolerance."""
LARGE_TABLE_TOLERANCE = 1e-8
MAX_STEPS = 100
MAX_BACKTRACKS = 40
PASSES_PER_STEP = 10
"""The average passes allowed per step. One step can take hundreds, in conjugate gradients or its line search."""
THREADED_FROM_WORK = 2e9
"""BLAS may use threads from this much work, in rows times outputs times the square of the terms."""

Direction = Callable[[Floats], Floats]
"""A function from a gradient to the Newton step that is to be subtracted."""


@dataclass
class Sums:
    """What one pass over the rows adds up, without the penalty. The gradient is (outputs, terms), like the weights."""

    loss: float
    gradient: Floats
    hessians: Floats | None = None
    """The shape is (outputs, terms, terms), or (1, outputs * terms, outputs * terms) for a coupled loss."""
    losses: Floats = field(default_factory=lambda: np.zeros(1))
    active_rows: Integers = field(default_factory=lambda: np.zeros(1, dtype=np.int64))
    """Each output's loss, and its number of rows whose gradient is not 0. Passes in SQL leave these two at their defaults."""


class Passes(ABC):
    rows: int
    count = 0
    """The number of passes made so far."""

    @abstractmethod
    def sums(self, weights: Floats, hessian: bool) -> Sums: ...

    def hessian_operator(self, weights: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Return the hessian's diagonal and a function that multiplies by it, for a hessian too large to hold."""
        raise NotImplementedError


@dataclass
class Quadratic(Passes):
    """A quadratic approximation of the loss from one pass, which needs no further passes. It is exact for least squares."""

    centre: Floats
    at_centre: Sums
    rows: int

    def sums(self, weights: Floats, hessian: bool) -> Sums:
        known, move = self.at_centre, weights - self.centre
        assert known.hessians is not None
        bend = (known.hessians @ move.reshape(len(known.hessians), -1, 1)).reshape(move.shape)
        loss = known.loss + float(np.vdot(known.gradient + bend / 2, move))
        return Sums(loss, known.gradient + bend, known.hessians)


@dataclass(frozen=True)
class Solution:
    weights: Floats
    converged: bool
    sums: Sums
    """The sums of the last pass, which was made before the last step."""
    steps: int


@dataclass(frozen=True)
class Objective:
    passes: Passes
    penalty: Floats
    """The penalty matrix P, (terms, terms), or its diagonal. Each output adds w' P w / 2."""
    free: Flags
    """Which weights may move, in the shape (outputs, terms)."""

    def penalty_gradient(self, weights: Floats) -> Floats:
        return weights * self.penalty if self.penalty.ndim == 1 else weights @ self.penalty

    def penalised(self, weights: Floats, sums: Sums) -> tuple[float, Floats]:
        """Return the objective's value and gradient."""
        ridge = self.penalty_gradient(weights)
        return sums.loss + float(np.vdot(ridge, weights)) / 2, (sums.gradient + ridge) * self.free

    def hessians(self, sums: Sums) -> Floats:
        assert sums.hessians is not None
        penalty = np.diag(self.penalty) if self.penalty.ndim == 1 else self.penalty
        return np.asarray(sums.hessians + np.kron(np.eye(len(self.free) // len(sums.hessians)), penalty))

    def direction(self, weights: Floats, sums: Sums) -> Direction:
        if sums.hessians is None:
            return self._conjugate_gradients(weights)
        hessians = self.hessians(sums)
        # A hinge can leave the intercept a gradient but no hessian.
        hessians[hessians[:, 0, 0] == 0, 0, 0] = 1
        blocks = zip(hessians, self.free.reshape(len(hessians), -1), strict=True)
        inverses = [invert(hessian, free, self.passes.rows) for hessian, free in blocks]

        def step(gradient: Floats) -> Floats:
            parts = zip(inverses, gradient.reshape(len(inverses), -1), strict=True)
            return np.reshape([inverse.times(part) for inverse, part in parts], gradient.shape)

        return step

    def _conjugate_gradients(self, weights: Floats) -> Direction:
        from scipy.sparse.linalg import LinearOperator, cg

        diagonal, times = self.passes.hessian_operator(weights)
        diagonal = diagonal + (self.penalty if self.penalty.ndim == 1 else np.diag(self.penalty))
        preconditioner = self.free / np.sqrt(np.where(diagonal > 0, diagonal, 1))

        def product(vector: Floats) -> Floats:
            move = preconditioner * vector.reshape(weights.shape)
            return np.ravel(preconditioner * (times(move) + self.penalty_gradient(move)))

        def step(gradient: Floats) -> Floats:
            operator = LinearOperator((weights.size, weights.size), product, dtype=np.float64)
            found, _ = cg(operator, np.ravel(preconditioner * gradient), rtol=0.01, maxiter=500)
            return np.asarray(preconditioner * found.reshape(weights.shape))

        return step


def threads_for(work: float) -> AbstractContextManager[object]:
    """Limit BLAS to one thread for small work. Its threads spin while they wait, which is very slow on a busy machine."""
    return _blas().limit(limits=1, user_api="blas") if work < THREADED_FROM_WORK else nullcontext()


@cache
def _blas() -> Any:
    return ThreadpoolController()


def minimise(
    objective: Objective,
    weights: Floats,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    keep_hessian_below: float = 0.0,
) -> Solution:
    """Take damped Newton steps from `weights`, of the shape (outputs, terms). Once the decrement is under
    `keep_hessian_below`, the last hessian is reused for as long as each step cuts the decrement tenfold."""
    with threads_for(objective.passes.rows * weights.size * weights.shape[1]):
        return _minimise(objective, weights, tolerance, max_steps, keep_hessian_below)


def _minimise(
    objective: Objective, weights: Floats, tolerance: float, max_steps: int, keep_hessian_below: float
) -> Solution:
    passes = objective.passes
    sums = passes.sums(weights, hessian=True)
    direction, last_decrement = objective.direction(weights, sums), np.inf
    steps, last_pass = 0, passes.count + MAX_BACKTRACKS + PASSES_PER_STEP * max_steps
    while steps < max_steps and passes.count < last_pass:
        steps += 1
        value, gradient = objective.penalised(weights, sums)
        step = direction(gradient)
        slope = float(np.vdot(gradient, step))
        decrement = slope / 2 / max(value, 1e-3)
        if decrement <= tolerance or np.abs(step).max() <= 1e-13 * np.abs(weights).max():
            return Solution(weights - step, True, sums, steps)
        renew_hessian = decrement >= min(keep_hessian_below, last_decrement / 10)
        size, last_decrement = 1.0, decrement
        for _ in range(MAX_BACKTRACKS):  # the line search
            tried = weights - size * step
            found = passes.sums(tried, hessian=renew_hessian and size == 1)
            new_value, new_gradient = objective.penalised(tried, found)
            uphill = -float(np.vdot(new_gradient, step))
            # Armijo's condition, or a slope that still falls: near the optimum, rounding hides the gain.
            if new_value <= value - 1e-4 * size * slope or uphill <= 1e-3 * slope:
                break
            size *= min(max(slope / (slope + uphill), 0.1), 0.7) if np.isfinite(uphill) else 0.1
        else:
            break
        weights, sums = tried, found if size == 1 else passes.sums(tried, hessian=True)
        if renew_hessian or size < 1:
            direction = objective.direction(weights, sums)
    return Solution(weights, False, sums, steps)
