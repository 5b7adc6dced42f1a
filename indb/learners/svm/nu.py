"""The nu machines, which fix the total of the coefficients and let the margin, or the tube, find its own width."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.data.columns.levels import shown_levels
from indb.learners.svm.exact import ExactSolver, Optimum
from indb.learners.svm.problem import SvmSolution
from indb.methods.kernels.smo import Dual, Smo, filled

NO_MARGIN = 1e-7
"""A margin this narrow counts as none. It matches a C of ten million, which the steps allowed could never solve."""


class NuSolver(ExactSolver):
    """Solves a nu machine, whose positive and negative variables each add up to nu / 2 of the rows' costs."""

    def solve(self, class_weights: Floats | None) -> SvmSolution:
        solved = super().solve(class_weights)
        if any((machine.c or 0) > 0.999 / NO_MARGIN for machine in solved.machines):
            cause = f"With --nu {self.problem.nu:g} there is no margin, because the classes overlap more than that."
            remedy = "Raise --nu above the share of rows that a machine must get wrong, or use --c."
            raise DataError(cause, remedy)
        return solved

    def check(self, class_weights: Floats | None) -> None:
        target, costs = self.problem.training.target, self._costs(class_weights, None)
        if not target.classes:
            return
        shares = np.bincount(self.distinct.y, costs, target.classes) / costs.sum()
        max_nu, label = 2 * shares.min(), shown_levels(target.labels)[int(shares.argmin())]
        if (self.problem.nu or 0) > max_nu + 1e-9:
            raise DataError(
                f"--nu can be at most twice the share of the smallest class, {label}, which has {shares.min():.2%}.",
                f"Use --nu {math.floor(max_nu * 1e4) / 1e4:g} or less, --class-weight balanced, or --c.",
            )

    def _starts(
        self, costs: Floats, last: list[tuple[Floats, Floats]] | None
    ) -> Iterator[tuple[Dual, Floats, Floats]]:
        """Yield a fresh start for each machine. Another fold's solution has other sums, so it cannot be reused."""
        margins = self.problem.margins
        for output in range(margins.outputs):
            self.problem.training.engine.progress(f"Solving machine {output + 1} of {margins.outputs}")
            dual = self._dual(output, costs)
            dual = replace(dual, linear=dual.linear * (not margins.classes), sides=dual.high > 0)
            # A fold may have too few rows of a class for this nu, even if the whole table has enough.
            total = min((self.problem.nu or 0) * costs.sum() / 2, dual.high.sum(), -dual.low.sum())
            order = np.random.default_rng(0).permutation(len(costs))
            order = order if margins.classes else np.append(order, order + len(costs))
            values = filled(dual.high, total, order) - filled(-dual.low, total, order)
            yield dual, values, self._cache.times(dual.by_row(values))

    def _optimum(self, smo: Smo, dual: Dual, values: Floats, fitted: Floats, tolerance: float) -> Optimum:
        classifies, goal = bool(self.problem.margins.classes), tolerance
        while True:
            converged = smo.solve(dual, self._cache, values, fitted, goal)
            above, below = (dual.intercept(values, fitted, side) for side in dual.groups())
            # A classifier's solution is later divided by its margin, which magnifies any error, so the tolerance scales with it.
            margin = max((below - above) / 2, NO_MARGIN) if classifies else 1.0
            if not converged or goal <= (NO_MARGIN if margin == NO_MARGIN else tolerance * margin):
                break
            goal = max(goal / 30, tolerance * margin / 2)
        alphas, fitted, epsilon = dual.by_row(values) / margin, fitted / margin, max((above - below) / 2, 0.0)
        # The objective of the machine with this C or epsilon, which has the same optimum.
        total_alpha = np.abs(alphas).sum()
        gain = total_alpha if classifies else alphas @ self.distinct.y - epsilon * total_alpha
        figures = (above + below) / 2 / margin, float(gain - alphas @ fitted / 2), 1 / margin
        return Optimum(converged, alphas, fitted, *figures, None if classifies else epsilon)
