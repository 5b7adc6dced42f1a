"""Boosting's running scores over a batch."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np

from indb.core.arrays import Array, Floats, Integers
from indb.learners.ensembles.pools import kernels
from indb.learners.ensembles.pools.batch import PoolBatch
from indb.learners.ensembles.pools.cuts import CutSearch, count_and_find_cuts
from indb.learners.ensembles.pools.pool import MIN_HESSIAN, MIN_PROBABILITY, PRIME, SCORE_LIMIT, LevelSplit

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
        if parts == 1:
            return [*map(function, items)]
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
        for split in splits:
            kernels.descend(self._codes[split.feature], split.goes_right, self._leaves)

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        self.descend(splits)
        sums = np.zeros((1 + 2 * len(self.fitted), 1 << len(splits)))
        kernels.sum_by_leaf(self._leaves, self.fitted, self.y, self.weights, self._classes, MIN_HESSIAN, sums)
        return sums

    def advance(self, steps: Floats) -> None:
        kernels.add_steps(self._leaves, steps, self._scores)
        self._fit()

    def values(self, rows: slice, directions: Floats) -> Floats:
        """Return the mean hessian and the gradients of some of its rows, in the shape (1 + directions, rows)."""
        fitted, y = self.fitted[:, rows], self.y[rows]
        values = np.empty((1 + len(directions), len(y)))
        if self._classes > 2:
            values[0] = np.maximum(fitted * (1 - fitted), MIN_HESSIAN).mean(axis=0)
            values[1:] = directions.take(y.astype(np.int64), axis=1) - directions @ fitted
        else:
            values[0] = np.maximum(fitted[0] * (1 - fitted[0]), MIN_HESSIAN) if self._classes else 1
            np.subtract(y, fitted[0], out=values[1])
        values *= self.weights[rows]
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
    def __init__(self, batch: PoolBatch, classes: int, base: Floats, validates: bool, threads: int) -> None:
        def blocks(start: int, stop: int) -> list[_Block]:
            bounds = [*range(start, stop, max(BLOCK_VALUES // len(base), 1_000)), stop]
            return [_Block(batch, slice(*pair), classes, base) for pair in pairwise(bounds)]

        self._batch, self._threads = batch, _Threads(threads)
        self._training, rest = blocks(0, batch.training_rows), blocks(batch.training_rows, len(batch.y))
        self._validation = rest if validates else []
        self._training += [] if validates else rest
        self._values = len(batch.y) * len(base)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown()

    def sample(self, start: int, size: int, directions: Floats) -> "_GradientSample":
        batch, is_whole = self._batch, size >= PRIME
        limits = [0, 0, 0, PRIME] if is_whole else [0, start + size - PRIME, start, start + size]
        pieces = []
        for block in self._training:
            bounds = batch.draws[block.rows].searchsorted(limits).tolist()
            pieces += [(block, slice(low, high)) for low, high in (bounds[:2], bounds[2:]) if low < high]
        pieces = pieces or [(self._training[0], slice(0, 0))]
        drawn = self._values * size // PRIME
        values = self._threads.each(lambda piece: piece[0].values(piece[1], directions), pieces, drawn)
        codes = batch.codes  # the training rows come first in it
        if not is_whole:
            codes = np.concatenate([codes[:, block.rows][:, rows] for block, rows in pieces], axis=1)
        weights = np.concatenate([block.weights[rows] for block, rows in pieces])
        return _GradientSample(codes, np.concatenate(values, axis=1), weights, self._threads)

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        for block in self._validation:
            block.descend(splits)
        sums = self._threads.each(lambda block: block.leaf_sums(splits), self._training, self._values)
        return sum(sums[1:], sums[0])

    def advance(self, steps: Floats) -> float:
        self._threads.each(
            lambda block: block.advance(steps), self._training + self._validation, self._values
        )
        return sum(block.loss() for block in self._validation)


class _GradientSample:
    def __init__(self, codes: Array, values: Floats, weights: Floats, threads: _Threads) -> None:
        self._codes, self._values, self._threads = codes, values, threads
        self.hessian, self.squares = float(values[0].sum()), float((values[1:] ** 2 / weights).sum())
        self._nodes, self._n_nodes = np.zeros(len(weights), dtype=np.uint16), 1
        """Each row's node, counted from the first node of the newest level."""

    def find_cuts(self, features: Integers, search: CutSearch) -> None:
        def find(part: Integers) -> None:
            count_and_find_cuts(self._codes, self._nodes, self._values, self._n_nodes, part, search)

        values = len(self._nodes) * len(features)
        parts = min(self._threads.count, 1 + values // THREADS_FROM_VALUES)
        size = 2 * math.ceil(len(features) / parts / 2)  # features are counted in pairs
        self._threads.each(find, [features[k : k + size] for k in range(0, len(features), size)], values)

    def descend(self, split: LevelSplit) -> None:
        kernels.descend(self._codes[split.feature], split.goes_right, self._nodes)
        self._n_nodes *= 2
