"""Training rows as a network reads them: scaled, in single precision, shuffled, and a part at a time."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from indb.core.arrays import Array
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch, EncodedRows
from indb.data.training import Training
from indb.learners.neural.network import Matrix
from indb.methods.folds import Fold, fold_columns, in_content_order, stratified
from indb.sqlgen import expr as q

PART_VALUES = 8_000_000
"""A table up to this size is fetched once. A larger one is read in random parts of about this size."""
SPARSE_FROM_LEVELS = 400
MAX_ONE_HOT_VALUES = 1_000_000


class Examples(NamedTuple):
    """Rows ready for the network. `y` and `weight` have the shape (rows,)."""

    inputs: Matrix
    y: Array
    weight: Array


class ExampleSource:
    def __init__(
        self, training: Training, encoding: Encoding, y: q.Expr, random: np.random.Generator
    ) -> None:
        rows, self._random = training.rows, random
        extras = {"y": y} | fold_columns(rows)
        values = len(encoding.dense_terms) + len(encoding.categories) + len(extras)
        self._parts = math.ceil(rows.count * values / PART_VALUES)
        if self._parts > 1:
            extras["part"] = rows.dialect.code(q.floor(q.mul(rows.draw("parts"), self._parts)), self._parts)
        self._encoded = EncodedRows(rows, encoding, training.features, extras, may_round=True)
        first = self._part(0)
        can_stratify = self._parts == 1 and not rows.is_grouped
        first = stratified(first, random) if can_stratify else first
        self.means = np.average(first.dense[1:], axis=1, weights=first.weight)
        """The mean of each dense term after the constant."""
        self.first = first
        """All the rows, or the first random part of a large table."""

    def _part(self, number: int) -> EncodedBatch:
        encoded = self._encoded
        rows = encoded.whole if self._parts == 1 else encoded.part(q.eq(q.column("part"), number))
        return in_content_order(rows, self._random)

    def _centred(self, rows: EncodedBatch) -> Array:
        """Return the dense terms after the constant, less their means, in the shape (rows, terms)."""
        return np.ascontiguousarray(rows.dense[1:].T - self.means, dtype=np.float32)

    def shuffled(self, rows: EncodedBatch, limit: int | None = None) -> Examples:
        rows = rows.take(self._random.permutation(len(rows))[:limit])
        return Examples(_with_one_hot(self._centred(rows), rows.slots, rows.levels), *_targets(rows))

    def minibatches(self, size: int, fold: Fold | None) -> Iterator[Examples]:
        """Yield minibatches without end, in a new order for each epoch. With a fold, use only its training rows."""
        for turn in itertools.count():
            if turn == 0 or self._parts > 1:
                rows = self._part(turn % self._parts) if turn % self._parts else self.first
                chosen = np.flatnonzero(fold.trains(rows)) if fold else np.arange(len(rows))
                centred, (y, weight) = self._centred(rows), _targets(rows)
            order = self._random.permutation(chosen)
            # The minibatches are of equal size. One-hot columns are built for a few of them at a time.
            edges = np.linspace(0, len(order), math.ceil(len(order) / size) + 1).astype(int).tolist()
            width = len(rows.dense) + min(rows.levels, SPARSE_FROM_LEVELS)
            at_once = max(1, MAX_ONE_HOT_VALUES // size // width)
            for start in range(0, len(edges) - 1, at_once):
                own = edges[start : start + at_once + 1]
                indexes = order[own[0] : own[-1]]
                inputs = _with_one_hot(centred[indexes], rows.slots[indexes], rows.levels)
                for low, high in itertools.pairwise(edge - own[0] for edge in own):
                    yield Examples(inputs[low:high], y[indexes[low:high]], weight[indexes[low:high]])


def _targets(rows: EncodedBatch) -> tuple[Array, Array]:
    return rows.y.astype(np.float32 if rows.y.dtype.kind == "f" else np.intp), rows.weight.astype(np.float32)


def _with_one_hot(dense: Array, slots: Array, levels: int) -> Matrix:
    count, width = dense.shape
    if levels < SPARSE_FROM_LEVELS:
        inputs = np.zeros((count, width + levels), dtype=np.float32)
        inputs[:, :width] = dense
        inputs[np.arange(count)[:, None], width + slots] = 1
        return inputs
    values = np.hstack([dense, np.ones(slots.shape, dtype=np.float32)])
    columns = np.hstack([np.broadcast_to(np.arange(width, dtype=np.int32), dense.shape), width + slots])
    starts = np.arange(count + 1, dtype=np.int32) * values.shape[1]
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(count, width + levels))
