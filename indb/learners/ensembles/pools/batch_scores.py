"""Boosting's running scores over a batch."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.learners.ensembles.pools import kernels
from indb.learners.ensembles.pools.batch import PoolBatch
from indb.learners.ensembles.pools.pool import MIN_HESSIAN, MIN_PROBABILITY, PRIME, SCORE_LIMIT, LevelSplit
from indb.methods.counting.histograms import CodeLayout, DenseHistograms
from indb.methods.counting.splits import Splits
from indb.methods.counting.statistics import Statistics

BLOCK_VALUES = 65_536
"""Scores are kept in blocks that fit the processor's cache. Blocks do not depend on the threads, so no sum does."""
THREADS_FROM_VALUES = 100_000
"""Handing fewer values than this to another thread takes longer than working on them."""

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Threads(ThreadPoolExecutor):
    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count

    def each(self, function: Callable[[Item], Result], items: Sequence[Item], values: int) -> list[Result]:
        """Map a function over items, in as many threads as pay off. `values` is about how many numbers they hold."""
        parts = min(self.count, len(items), 1 + values // THREADS_FROM_VALUES)
        own, *others = (items[len(items) * k // parts : len(items) * (k + 1) // parts] for k in range(parts))
        started = [self.submit(list, map(function, part)) for part in others]
        return [*map(function, own), *(result for future in started for result in future.result())]


class _Block:
    """A block of consecutive rows, with scores and fitted values of the shape (outputs, rows)."""

    def __init__(self, batch: PoolBatch, rows: slice, classes: int, base: Floats) -> None:
        self.rows, self._classes = rows, classes
        self._codes, self.y, self.weights = batch.codes[:, rows], batch.y[rows], batch.weights[rows]
        self._scores = np.repeat(base[:, None], len(self.y), axis=1)
        self.fitted = np.empty_like(self._scores) if classes else self._scores
        self._leaves = np.zeros(len(self.y), dtype=np.uint16)
        self._fit()

    def _fit(self) -> None:
        fitted = self.fitted
        if self._classes == 2:
            np.clip(np.negative(self._scores, out=fitted), -SCORE_LIMIT, SCORE_LIMIT, out=fitted)
            np.exp(fitted, out=fitted)
            np.reciprocal(np.add(fitted, 1, out=fitted), out=fitted)
        elif self._classes:
            np.exp(np.subtract(self._scores, self._scores.max(axis=0), out=fitted), out=fitted)
            fitted /= fitted.sum(axis=0)

    def descend(self, splits: Sequence[LevelSplit]) -> None:
        self._leaves[:] = 0
        for feature, goes_right in splits:
            kernels.descend(self._codes[feature], goes_right, self._leaves)

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        self.descend(splits)
        sums = np.zeros((1 + 2 * len(self.fitted), 1 << len(splits)))
        kernels.sum_by_leaf(self._leaves, self.fitted, self.y, self.weights, self._classes, MIN_HESSIAN, sums)
        return sums

    def advance(self, steps: Floats) -> None:
        kernels.add_steps(self._leaves, steps, self._scores)
        self._fit()

    def values(self, rows: slice, directions: Floats) -> Floats:
        """Return the mean hessian and the gradients of some of its rows, in the shape (rows, 1 + directions)."""
        fitted, y = self.fitted[:, rows], self.y[rows]
        values = np.empty((len(y), 1 + len(directions)))
        if self._classes:
            values[:, 0] = np.maximum(fitted * (1 - fitted), MIN_HESSIAN).mean(axis=0)
        else:
            values[:, 0] = 1
        if self._classes > 2:
            values[:, 1:] = directions.T[y.astype(np.int64)] - fitted.T @ directions.T
        else:
            values[:, 1] = (y - fitted[0]) * directions[0, 0]
        values *= self.weights[rows, None]
        return values

    def loss(self) -> float:
        if not self._classes:
            return float((self.weights * (self.y - self.fitted[0]) ** 2).sum())
        if self._classes == 2:
            right = 1 - np.abs(self.y - self.fitted[0])
        else:
            right = self.fitted[self.y.astype(np.int64), np.arange(len(self.y))]
        return float(-(self.weights * np.log(np.maximum(right, MIN_PROBABILITY))).sum())


class BatchScores:
    def __init__(
        self, batch: PoolBatch, layout: CodeLayout, classes: int, base: Floats, validates: bool, threads: int
    ) -> None:
        def blocks(start: int, stop: int) -> list[_Block]:
            bounds = [*range(start, stop, max(BLOCK_VALUES // len(base), 1_000)), stop]
            return [_Block(batch, slice(*pair), classes, base) for pair in pairwise(bounds)]

        self._batch, self._layout, self._threads = batch, layout, _Threads(threads)
        self._training, rest = blocks(0, batch.training_rows), blocks(batch.training_rows, len(batch.y))
        self._validation = rest if validates else []
        self._training += [] if validates else rest
        self._values = len(batch.y) * len(base)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown()

    def counter(self, start: int, size: int, directions: Floats) -> "_GradientCounter":
        batch, pieces = self._batch, []
        for block in self._training:
            draws = batch.draws[block.rows]
            bounds = draws.searchsorted([0, start + size - PRIME, start, start + size]).tolist()
            pieces += [(block, slice(low, high)) for low, high in (bounds[:2], bounds[2:]) if low < high]
        pieces = pieces or [(self._training[0], slice(0, 0))]
        drawn = self._values * size // PRIME
        values = self._threads.each(lambda piece: piece[0].values(piece[1], directions), pieces, drawn)
        codes = np.concatenate([batch.codes[:, block.rows][:, rows] for block, rows in pieces], axis=1)
        weights = np.concatenate([block.weights[rows] for block, rows in pieces])
        return _GradientCounter(self._layout, codes, np.concatenate(values), weights, self._threads)

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        for block in self._validation:
            block.descend(splits)
        sums = self._threads.each(lambda block: block.leaf_sums(splits), self._training, self._values)
        return np.asarray(np.sum(sums, axis=0))

    def advance(self, steps: Floats) -> float:
        self._threads.each(
            lambda block: block.advance(steps), self._training + self._validation, self._values
        )
        return sum(block.loss() for block in self._validation)


class _GradientCounter:
    """Counts the hessians and gradients for one symmetric tree."""

    trees, has_validation_rows = 1, False

    def __init__(
        self, layout: CodeLayout, codes: Array, values: Floats, weights: Floats, threads: _Threads
    ) -> None:
        self.layout, self.rows = layout, len(values)
        self.statistics = Statistics(0, outputs=values.shape[1] - 1)
        self._codes, self._values, self._threads = codes, values, threads
        self._nodes = np.zeros(self.rows, dtype=np.uint16)
        """Each row's node, counted from the first node of the newest level."""
        gradients = values[:, 1:]
        squares = np.einsum("rk,rk,r->", gradients, gradients, 1 / weights)
        self._totals = np.array([self.rows, *(column.sum() for column in values.T), squares])[:, None]

    def totals(self, nodes: int, validation: bool = False) -> Floats:
        return self._totals

    def histograms(self, first_node: int, wanted: Flags, rows: Floats) -> DenseHistograms:
        features = np.flatnonzero(wanted[0])
        sizes = self.layout.code_counts[features]
        starts, stats = np.cumsum(sizes) - sizes, np.empty((self.statistics.size, len(wanted), sizes.sum()))

        def count(part: slice) -> None:
            kernels.count_dense(
                self._codes, self._nodes, self._values, features[part], sizes[part], starts[part], stats
            )

        size, values = -(-len(features) // self._threads.count), self.rows * len(features)
        self._threads.each(count, [slice(k, k + size) for k in range(0, len(features), size)], values)
        return DenseHistograms(self.layout, first_node, features, stats)

    def move(self, splits: Splits, first_children: Integers, trained: bool = True) -> None:
        if trained:
            feature, goes_right = splits.first_split(self.layout.code_counts)
            kernels.descend(self._codes[feature], goes_right, self._nodes)

    def finish(self, nodes: int, rows_left: int) -> None:
        """Do nothing, because a symmetric tree finishes no row early."""

    def progress(self, stage: str) -> None: ...
