"""The lasso and the elastic net, by proximal Newton steps over the passes that the ridge uses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.core.rounding import round_significant
from indb.methods.linear import newton
from indb.methods.linear.newton import Objective, Solution

MAX_SWEEPS = 200
DAMPING = 1e-10
"""This ridge keeps steps solvable while the active terms are collinear, as a category's levels and the constant are."""
PATH = 10 ** -np.arange(0, 4.01, 0.125)
"""The penalties to try, as shares of the smallest one that removes every term."""
PATIENCE = 8
PATH_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ElasticNet:
    """An elastic net problem. At penalty p, each weight w but the intercept adds p * (absolute * |w| + squared * w² / 2)."""

    passes: newton.Passes
    free: Flags
    """Which weights may move, in the shape (outputs, terms)."""
    absolute: float
    squared: float

    def minimise(
        self,
        penalty: float,
        weights: Floats,
        tolerance: float = newton.TOLERANCE,
        max_steps: int = newton.MAX_STEPS,
    ) -> Solution:
        penalties = penalty * (np.arange(weights.shape[1]) > 0)
        smooth = Objective(self.passes, penalties * self.squared, self.free)
        slopes = np.broadcast_to(penalties * self.absolute, weights.shape)

        def absolute_part(point: Floats) -> float:
            return float((slopes * np.abs(point)).sum())

        sums = self.passes.sums(weights, hessian=True)
        for steps in range(1, max_steps + 1):
            value, gradient = smooth.penalised(weights, sums)
            value += absolute_part(weights)
            flat = gradient.ravel(), weights.ravel(), slopes.ravel(), self.free.ravel()
            goal = _quadratic_minimum(smooth.hessians(sums)[0], *flat).reshape(weights.shape)
            promised = float(np.vdot(gradient, weights - goal)) + absolute_part(weights) - absolute_part(goal)
            if promised <= tolerance * max(value, 1e-3):
                return Solution(goal, True, sums, steps)
            for size in 0.5 ** np.arange(newton.MAX_BACKTRACKS):
                tried = goal + (1 - size) * (weights - goal)
                found = self.passes.sums(tried, hessian=True)
                if smooth.penalised(tried, found)[0] + absolute_part(tried) <= value - 1e-4 * size * promised:
                    break
            else:  # rounding hides what is left to gain
                return Solution(weights, promised <= 1e-8 * value, sums, steps)
            weights, sums = tried, found
        return Solution(weights, False, sums, max_steps)

    def choose_penalty(self, start: Floats, has_dispersion: bool) -> float:
        """Return the penalty with the lowest Bayesian information criterion, corrected for small samples.
        `has_dispersion` says that the noise variance is unknown, and must be estimated from the loss."""
        rows, intercepts = self.passes.rows, self.free & (np.arange(start.shape[1]) == 0)
        weights = replace(self, free=intercepts).minimise(0.0, start * intercepts).weights
        empty = self.passes.sums(weights, hessian=False)
        largest = float(np.abs(empty.gradient[:, 1:]).max()) / self.absolute or 1.0
        criteria: list[float] = []
        for share in PATH:
            weights = self.minimise(largest * share, weights, PATH_TOLERANCE).weights
            loss, terms = self.passes.sums(weights, hessian=False).loss, int(np.count_nonzero(weights[:, 1:]))
            misfit = rows * math.log(max(loss, 1e-12 * empty.loss, 1e-300)) if has_dispersion else 2 * loss
            spare = rows * max(len(weights) - 1, 1) - terms - 2
            criteria.append(misfit + math.log(rows) * terms * (1 + (terms + 2) / max(spare, 1e-9)))
            if len(criteria) > np.argmin(criteria) + PATIENCE:
                break
        return round_significant(largest * PATH[np.argmin(np.round(criteria, 6))], 3)


def _quadratic_minimum(
    hessian: Floats, gradient: Floats, start: Floats, slopes: Floats, free: Flags
) -> Floats:
    """Minimise the quadratic around `start`, plus slopes @ |weights|. All vectors have the shape (weights,).

    Coordinate descent brings terms in. It converges slowly, so exact steps among the active terms follow.
    """
    weights, diagonal = start.copy(), np.diag(hessian)
    free = free & (diagonal > 0)
    for sweep in range(MAX_SWEEPS):
        pull = gradient + hessian @ (weights - start)
        entering = free & (weights == 0) & (np.abs(pull) > slopes * (1 + 1e-9)) & (slopes > 0)
        if sweep and not entering.any():
            break
        for index in np.flatnonzero(entering).tolist():
            moved = -math.copysign(max(abs(pull[index]) - slopes[index], 0), pull[index]) / diagonal[index]
            weights[index] = moved
            pull += moved * hessian[index]
        while len(used := np.flatnonzero(free & ((weights != 0) | (slopes == 0)))):
            own, block = weights[used], hessian[np.ix_(used, used)]
            push = pull[used] + slopes[used] * np.sign(own)
            damped = block + DAMPING * np.diag(diagonal[used])
            step = np.asarray(np.linalg.solve(damped, -push), dtype=np.float64)
            crosses = (slopes[used] > 0) & (own * (own + step) < 0)
            if crosses.any():
                step = _within_signs(own, step, crosses, push, block)
            weights[used] += step
            pull += step @ hessian[used]
            if not crosses.any():
                break
    return weights + 0.0


def _within_signs(weights: Floats, step: Floats, crosses: Flags, push: Floats, hessian: Floats) -> Floats:
    """Keep a step from flipping signs: stop where the first weight reaches 0, or hold all such at 0 if that is better."""
    reach = np.where(crosses, -weights / np.where(crosses, step, 1), np.inf)
    steps = [np.where(reach <= size, -weights, size * step) for size in (reach.min(), 1.0)]
    return min(steps, key=lambda each: float(push @ each + each @ hessian @ each / 2))
