"""A term of an additive model while it is learned: a curve or a pair's table, with a value for each cell in each bag."""

import math
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.learners.ensembles.additive.axes import Axis
from indb.learners.ensembles.additive.kernels import window_step
from indb.learners.ensembles.additive.lanes import BAGS

LEARNING_RATE = 0.5
PURIFYING_ROUNDS = 5
"""Taking out one column's means changes the other's a little, unless the two are independent."""
L2 = 3.0
"""The penalty on the square of a box's step."""


@dataclass(eq=False)
class Term:
    features: tuple[int, ...]
    first: Axis
    second: Axis
    values: Floats
    """Shape (outputs, first bins, second bins, bags)."""
    sign: int = 0
    """1 or -1 if a curve may only rise or only fall."""
    learns: Flags | None = None
    """For a pair, which cells may learn in which bags, in the shape (first bins, second bins, 1, bags)."""

    @classmethod
    def empty(cls, features: tuple[int, ...], first: Axis, second: Axis, outputs: int) -> "Term":
        return cls(features, first, second, np.zeros((outputs, first.size, second.size, BAGS)))

    def cell_sums(self, weights: Floats | None = None) -> Floats:
        """Return the number of rows in each cell, or the sum of their weights."""
        shape = self.first.size, self.second.size
        cells = self.first.bin_of_row.astype(np.int64) * shape[1] + self.second.bin_of_row
        return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float)

    def means(self, weights: Floats) -> Floats:
        """Return the term's mean over the rows, in the shape (outputs, 1, 1, bags)."""
        shares = self.cell_sums(weights)[:, :, None] / weights.sum()
        return np.asarray((self.values * shares).sum(axis=(1, 2), keepdims=True))

    def move_main_effects(self, curves: tuple["Term", "Term"], weights: Floats) -> None:
        """Move what this pair's table says of each column alone into that column's curve. Their sum stays the same."""
        cells = self.cell_sums(weights)[:, :, None]
        sides = (
            (self.first, self.values, cells),
            (self.second, self.values.swapaxes(1, 2), cells.swapaxes(0, 1)),
        )
        for _ in range(PURIFYING_ROUNDS):
            for curve, (axis, values, sizes) in zip(curves, sides, strict=True):
                totals = sizes.sum(axis=1, keepdims=True)
                means = (values * sizes).sum(axis=2, keepdims=True) / np.where(totals > 0, totals, 1)
                values -= means
                curve.values += means[:, axis.bin_of_code]

    def variance(self, weights: Floats) -> float:
        """Return the variance over the rows of the bags' mean, summed over the outputs."""
        centred = (self.values - self.means(weights)).mean(axis=-1)
        return float((centred**2 * self.cell_sums(weights)).sum() / weights.sum())

    def propose(self, sums: Floats, chance_gain: float, threshold: float) -> tuple[Floats, Floats]:
        """Return the step that these hessians and gradients call for, and each bag's evidence for it."""
        first, second = self.first, self.second
        step, evidence = np.empty((first.size, second.size, BAGS)), np.empty(BAGS)
        window_step(
            sums if self.learns is None else sums * self.learns,
            first.windows,
            first.priors,
            second.windows,
            second.priors,
            L2,
            chance_gain,
            threshold,
            step,
            evidence,
        )
        return LEARNING_RATE * step, evidence

    def take(self, output: int, step: Floats, sums: Floats) -> Floats:
        """Add a step, and return it as taken. A monotone curve goes to the nearest values that are in order."""
        before = self.values[output].copy()
        self.values[output] += step
        if not self.sign:
            return step
        from scipy.optimize import isotonic_regression  # slow to import

        ordered = self.first.ordered
        for bag in range(BAGS):
            curve, hessians = self.values[output, ordered, 0, bag], sums[ordered, 0, 0, bag] + 1e-6
            curve[:] = isotonic_regression(curve, weights=hessians, increasing=self.sign > 0).x
        return np.asarray(self.values[output] - before)
