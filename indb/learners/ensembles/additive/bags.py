"""The running fit of all bags. Each bag leaves out one fold of the rows, so every row also tests one bag."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from indb.core.arrays import Floats
from indb.learners.ensembles.additive.axes import Axis, no_axis
from indb.learners.ensembles.additive.kernels import advance_and_count
from indb.learners.ensembles.additive.lanes import BAGS
from indb.learners.ensembles.pools.batch import PoolBatch
from indb.learners.ensembles.pools.batch_scores import Threads
from indb.learners.ensembles.pools.pool import MIN_PROBABILITY

BLOCK_ROWS = 50_000
"""Blocks do not depend on the threads, so no sum does."""


class Bags:
    """For a number, the fit is the predicted number. For classes it is the odds, so no row needs an exponential.

    Three or more classes take turns. While the others stand still, one class against the rest is a problem of two.
    """

    def __init__(self, batch: PoolBatch, y: Floats, classes: int, base: Floats, threads: Threads) -> None:
        self.classes, self.weights, self._y, self._threads = classes, batch.weights, y, threads
        self.rows = len(y)
        filled, folds = np.unique(batch.parts, return_inverse=True)
        self.n_folds, self._folds = len(filled), folds.astype(np.uint8)
        # With fewer folds than bags, the further bags repeat the first ones. A lone fold cannot be left out.
        is_left_out = np.arange(self.n_folds)[:, None] == np.arange(BAGS) % self.n_folds
        self._in_bag = 1.0 - is_left_out * (self.n_folds > 1)
        self.fitted = np.empty((len(base), len(y), BAGS))
        self.fitted[:] = (np.exp(base) if classes else base)[:, None, None]
        self.no_axis = no_axis(len(y))
        self._cells, self._target, self._own = np.zeros(len(y), np.uint16), y, self.fitted[0]
        self._blocks = [slice(*each) for each in pairwise([*range(0, len(y), BLOCK_ROWS), len(y)])]
        self._changes: Floats | None = None
        """The last step, which the next count applies."""

    def outputs(self) -> Iterator[int]:
        """Give each output its turn. `count` and `move` then apply to that one."""
        if len(self.fitted) == 1:
            yield 0
            self._settle()
            return
        total = self.fitted.sum(axis=0)
        for output, own in enumerate(self.fitted):
            rest = np.maximum(total - own, total * 1e-9)
            own /= rest
            self._own, self._target = own, (self._y == output).astype(float)
            yield output
            self._settle()
            own *= rest
            total = rest + own

    def count(self, first: Axis, second: Axis) -> Floats:
        """Return the hessians and gradients of a term's cells, in the shape (first bins, second bins, 2, bags)."""
        changes = self._changes
        if changes is None:
            changes, self._cells[:] = np.full((1, 1, BAGS), float(self.classes > 0)), 0
        self._changes = None

        def count_block(rows: slice) -> Floats:
            sums = np.zeros((first.size, second.size, 2, BAGS))
            advance_and_count(
                self._own[rows],
                self._cells[rows],
                changes,
                first.bin_of_row[rows],
                second.bin_of_row[rows],
                self._target[rows],
                self.weights[rows],
                self._folds[rows],
                self._in_bag,
                self.classes > 0,
                sums,
            )
            return sums

        sums = self._threads.each(count_block, self._blocks, self._own.size)
        return sum(sums[1:], sums[0])

    def move(self, step: Floats) -> None:
        """Add a step, of the shape (first bins, second bins, bags), to the term that was last counted."""
        self._changes = np.exp(step) if self.classes else step

    def add(self, first: Axis, second: Axis, values: Floats) -> None:
        """Add a whole term, of the shape (outputs, first bins, second bins, bags)."""
        for output in self.outputs():
            self.count(first, second)
            self.move(values[output])

    def _settle(self) -> None:
        if self._changes is not None:
            self.count(self.no_axis, self.no_axis)

    def loss(self) -> float:
        """Return the mean deviance of the rows, each in the bag that left it out."""
        rows = np.arange(len(self._y))
        fitted = self.fitted[:, rows, self._folds]
        if not self.classes:
            losses = (self._y - fitted[0]) ** 2
        else:
            odds = fitted if self.classes > 2 else np.vstack([np.ones(len(rows)), fitted])
            right = odds[self._y.astype(np.int64), rows] / odds.sum(axis=0)
            losses = -2 * np.log(np.maximum(right, MIN_PROBABILITY))
        return float((losses * self.weights).sum() / self.weights.sum())
