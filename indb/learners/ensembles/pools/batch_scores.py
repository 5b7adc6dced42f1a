"""Boosting's running scores over a batch."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import Self, TypeVar

import numpy as np

from indb.core.arrays import Array, Floats, Integers
from indb.learners.ensembles.pools import kernels
from indb.learners.ensembles.pools.batch import PoolBatch
from indb.learners.ensembles.pools.cuts import CutSearch, count_and_find_cuts
from indb.learners.ensembles.pools.pool import MIN_HESSIAN, MIN_PROBABILITY, PRIME, SCORE_LIMIT, LevelSplit

BLOCK_VALUES = 65_536
"""Scores are kept in blocks that fit the processor's cache. Blocks do not depend on the threads, so no sum does."""
THREADS_FROM_VALUES = 400_000
"""Handing fewer values than this to another thread takes longer than working on them."""
MAX_ODDS = math.exp(SCORE_LIMIT)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads(ThreadPoolExecutor):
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


def _changes(steps: Floats, classes: int) -> Floats:
    """Return a tree's steps in the form that `kernels.advance` takes."""
    return np.ascontiguousarray(np.exp(steps.T) if classes else steps.T)


class _Block:
    """A block of consecutive rows, with fitted values of the shape (rows, outputs)."""

    def __init__(self, batch: PoolBatch, rows: slice, classes: int, base: Floats) -> None:
        self.rows, self._classes = rows, classes
        self._codes, self.y, self.weights = batch.codes[:, rows], batch.y[rows], batch.weights[rows]
        self.fitted = np.full((len(self.y), len(base)), float(classes > 0))
        self._odds = np.ones(len(self.y) * (classes == 2))
        self._leaves = np.zeros(len(self.y), dtype=np.uint16)
        self.advance(_changes(base[:, None], classes))

    def descend(self, splits: Sequence[LevelSplit]) -> None:
        self._leaves[:] = 0
        for split in splits:
            kernels.descend(self._codes[split.feature], split.goes_right, self._leaves)

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        self.descend(splits)
        return kernels.sum_by_leaf(
            self._leaves, self.fitted, self.y, self.weights, self._classes, MIN_HESSIAN, 1 << len(splits)
        )

    def advance(self, changes: Floats) -> None:
        kernels.advance(self._leaves, changes, self._classes, MAX_ODDS, self._odds, self.fitted)

    def write_gradients(self, rows: slice, directions: Floats, values: Floats) -> tuple[float, float]:
        return kernels.write_gradients(
            self.fitted[rows],
            self.y[rows],
            self.weights[rows],
            self._classes,
            MIN_HESSIAN,
            directions,
            values,
        )

    def loss(self) -> float:
        if not self._classes:
            return float((self.weights * (self.y - self.fitted[:, 0]) ** 2).sum())
        if self._classes == 2:
            right = 1 - np.abs(self.y - self.fitted[:, 0])
        else:
            right = self.fitted[np.arange(len(self.y)), self.y.astype(np.int64)]
        return float(-(self.weights * np.log(np.maximum(right, MIN_PROBABILITY))).sum())


class BatchScores:
    def __init__(self, batch: PoolBatch, classes: int, base: Floats, validates: bool, threads: int) -> None:
        def blocks(start: int, stop: int) -> list[_Block]:
            bounds = [*range(start, stop, max(BLOCK_VALUES // len(base), 1_000)), stop]
            return [_Block(batch, slice(*pair), classes, base) for pair in pairwise(bounds)]

        self._batch, self._classes, self._threads = batch, classes, Threads(threads)
        self._training, rest = blocks(0, batch.training_rows), blocks(batch.training_rows, len(batch.y))
        self._validation = rest if validates else []
        self._training += [] if validates else rest
        self._values = 3 * len(batch.y) * len(base)  # each fitted value has a hessian and a gradient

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
        starts = [0, *accumulate(rows.stop - rows.start for _, rows in pieces)]
        values = np.empty((starts[-1], 1 + len(directions)))

        def write(index: int) -> tuple[float, float]:
            block, rows = pieces[index]
            return block.write_gradients(rows, directions, values[starts[index] : starts[index + 1]])

        totals = self._threads.each(write, range(len(pieces)), self._values * size // PRIME)
        codes = batch.codes  # the training rows come first in it
        if not is_whole:
            codes = np.concatenate([codes[:, block.rows][:, rows] for block, rows in pieces], axis=1)
        hessian, squares = map(sum, zip(*totals, strict=True))
        return _GradientSample(codes, values, hessian, squares, self._threads)

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        for block in self._validation:
            block.descend(splits)
        sums = self._threads.each(lambda block: block.leaf_sums(splits), self._training, self._values)
        return sum(sums[1:], sums[0])

    def advance(self, steps: Floats) -> float:
        changes, blocks = _changes(steps, self._classes), self._training + self._validation
        self._threads.each(lambda block: block.advance(changes), blocks, self._values)
        return sum(block.loss() for block in self._validation)


class _GradientSample:
    def __init__(
        self, codes: Array, values: Floats, hessian: float, squares: float, threads: Threads
    ) -> None:
        self._codes, self._values, self._threads = codes, values, threads
        self.hessian, self.squares = hessian, squares
        self._nodes, self._n_nodes = np.zeros(len(values), dtype=np.uint16), 1
        """Each row's node, counted from the first node of the newest level."""

    def find_cuts(self, features: Integers, search: CutSearch) -> None:
        def find(part: Integers) -> None:
            count_and_find_cuts(self._codes, self._nodes, self._values, self._n_nodes, part, search)

        values = len(self._nodes) * len(features) * self._values.shape[1] // 2
        parts = min(self._threads.count, 1 + values // THREADS_FROM_VALUES)
        if parts == 1:
            find(features)
        else:
            size = 2 * math.ceil(len(features) / parts / 2)  # an odd feature costs as much as two
            self._threads.each(find, [features[k : k + size] for k in range(0, len(features), size)], values)

    def descend(self, split: LevelSplit) -> None:
        kernels.descend(self._codes[split.feature], split.goes_right, self._nodes)
        self._n_nodes *= 2
