"""Encoded rows: as a query for SQL aggregates, and as bounded batches for numpy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray
from sqlglot import exp

from indb.core.arrays import Array, Floats
from indb.data.columns.feature import Feature
from indb.data.encoding import Encoding
from indb.data.rows.rows import Rows
from indb.sqlgen import expr as q

BATCH_VALUES = 3_000_000
"""The default number of values in a batch, and the limit for any array that is computed from a batch."""
MAX_BATCH_ROWS = 122_880
HELD_VALUES = 3_000_000
"""A table with up to this many values is fetched once, and kept as a single batch."""
IMPORTANCE_SAMPLE_ROWS = 100_000
DENSE_UP_TO_VALUES = 100_000
"""A one-hot part this small is faster as a dense array, which also avoids importing SciPy."""
COMPACT_FROM_VALUES = 30_000_000
"""From this many values on, standardised numbers are stored in single precision. Their rounding averages out."""


@dataclass(frozen=True)
class EncodedBatch:
    """Some encoded rows in memory, with the one-hot part kept sparse."""

    dense: Floats
    """Shape (dense terms, rows)."""
    slots: NDArray[np.int32]
    """Shape (rows, categories): the index of each row's level in the one-hot part."""
    levels: int
    extras: Mapping[str, Array]
    """Further columns of shape (rows,), such as the target."""

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    @property
    def width(self) -> int:
        return len(self.dense) + self.levels

    @property
    def y(self) -> Array:
        return self.extras["y"]

    @property
    def weight(self) -> Floats:
        return self.extras["weight"] if "weight" in self.extras else np.ones(len(self))

    @cached_property
    def one_hot(self) -> Any:
        """A sparse matrix of shape (rows, levels)."""
        starts = np.arange(len(self) + 1, dtype=np.int32) * self.slots.shape[1]
        ones = np.ones(self.slots.size)
        return scipy.sparse.csr_array((ones, self.slots.ravel(), starts), shape=(len(self), self.levels))

    @cached_property
    def _indicators(self) -> Any:
        """`one_hot`, as a dense array if that is faster."""
        if len(self) * self.levels > DENSE_UP_TO_VALUES:
            return self.one_hot
        indicators = np.zeros((len(self), self.levels))
        np.put_along_axis(indicators, self.slots, 1.0, axis=1)
        return indicators

    def take(self, rows: slice | NDArray[Any]) -> "EncodedBatch":
        extras = {name: values[rows] for name, values in self.extras.items()}
        return EncodedBatch(self.dense[:, rows], self.slots[rows], self.levels, extras)

    def with_extras(self, **extras: Array) -> "EncodedBatch":
        return EncodedBatch(self.dense, self.slots, self.levels, {**self.extras, **extras})

    def merged(self) -> tuple["EncodedBatch", NDArray[np.intp]]:
        """Return the distinct vectors, each with the total weight of its rows, and the number of rows of each."""
        content = np.column_stack([self.dense.T, self.slots])
        _, first, group = np.unique(content, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(group.ravel(), self.weight)
        return self.take(first).with_extras(weight=weights), np.bincount(group.ravel())

    def thinned_by_class(self, stride: int, min_rows: int) -> "EncodedBatch":
        """Return one in `stride` of each class's rows, or more to keep `min_rows`, weighted to stand for them all.

        The rows are first sorted by their content, so the choice does not depend on their order.
        """
        mixed = self.scores(np.sin(np.arange(self.width))[None])[0].round(9)
        order, labels = np.lexsort((self.weight, mixed, self.y)), self.y.astype(np.intp)
        sizes = np.bincount(labels)
        strides = np.clip(sizes // min_rows, 1, stride)
        ranks = np.arange(len(self)) - np.repeat(sizes.cumsum() - sizes, sizes)
        own_strides = np.repeat(strides, sizes)
        kept = order[ranks % own_strides == own_strides // 2]
        return self.take(kept).with_extras(weight=self.weight[kept] * strides[labels[kept]])

    def pieces(self, values_per_row: int) -> Iterator["EncodedBatch"]:
        """Split the batch, so that an array with `values_per_row` values for each row of a piece stays small."""
        size = max(1, BATCH_VALUES // values_per_row)
        if len(self) <= size:
            return iter([self])
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def matrix(self) -> Floats:
        """Return the encoded vectors as a dense array of shape (terms, rows)."""
        return np.vstack([self.dense, _dense(self._indicators).T]) if self.levels else self.dense

    def scores(self, weights: Floats) -> Floats:
        """Multiply weights of shape (outputs, terms) by the vectors, giving shape (outputs, rows)."""
        scores = weights[:, : len(self.dense)] @ self.dense
        if self.levels:
            scores += (self._indicators @ weights[:, len(self.dense) :].T).T
        return scores

    def totals(self, factors: "Floats | scipy.sparse.csr_array", squared: bool = False) -> Floats:
        """Multiply factors of shape (outputs, rows) by the vectors or their squares, giving shape (outputs, terms)."""
        totals: Floats = factors @ (self.dense**2 if squared else self.dense).T
        if not self.levels:
            return totals
        return np.hstack([totals, _dense(factors @ self._indicators)])

    def gram(self, factors: Floats) -> Floats:
        """Return the Gram matrix, of shape (terms, terms), with each row weighted by a non-negative factor."""
        counted = factors > 0
        if np.count_nonzero(counted) < 0.6 * len(self):
            return self.take(counted).gram(factors[counted])
        if not self.levels or isinstance(self._indicators, np.ndarray):
            scaled = self.matrix() * np.sqrt(factors)
            return scaled @ scaled.T
        gram, count = np.zeros((self.width, self.width)), len(self.dense)
        scaled = self.dense * np.sqrt(factors)
        gram[:count, :count] = scaled @ scaled.T
        hot = self.one_hot
        entries = np.repeat(factors, self.slots.shape[1])
        weighted = scipy.sparse.csr_array((entries, hot.indices, hot.indptr), hot.shape)
        gram[count:, :count] = weighted.T @ self.dense.T
        gram[:count, count:] = gram[count:, :count].T
        gram[count:, count:] = (weighted.T @ hot).toarray()
        return gram


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def joined(batches: Sequence[EncodedBatch]) -> EncodedBatch:
    extras = {name: np.concatenate([each.extras[name] for each in batches]) for name in batches[0].extras}
    dense, slots = np.hstack([each.dense for each in batches]), np.vstack([each.slots for each in batches])
    return EncodedBatch(dense, slots, batches[0].levels, extras)


@dataclass
class EncodedRows:
    """Rows of a table together with their encoding. Iterating over it fetches them in batches."""

    rows: Rows
    encoding: Encoding
    features: Sequence[Feature]
    extras: Mapping[str, q.Expr]
    """The target as `y`, and any other columns that a batch needs besides `weight`."""
    batch_size: int | None = None
    may_round: bool = False
    """Whether a large table may be stored in single precision."""

    @property
    def values_per_row(self) -> int:
        return len(self.encoding.dense_terms) + len(self.encoding.categories) + len(self.extras)

    @property
    def is_small(self) -> bool:
        return self.rows.count * self.values_per_row <= HELD_VALUES

    @cached_property
    def query(self) -> exp.Select:
        rows, encoding = self.rows, self.encoding
        columns = encoding.value_columns(self.features, rows.dialect)
        if self.may_round and rows.count * len(columns) >= COMPACT_FROM_VALUES:
            columns = {name: q.cast(value, "FLOAT") for name, value in columns.items()}
        largest = max(feature.other_code for feature in self.features)
        codes = encoding.code_columns(self.features, rows.dialect)
        columns |= {name: rows.engine.dialect.code(code, largest) for name, code in codes.items()}
        columns |= self.extras
        if rows.weight is not None:
            columns["weight"] = rows.weight
        return rows.select(q.named(value, name) for name, value in columns.items())

    @cached_property
    def table(self) -> exp.Table:
        self.rows.engine.progress("Encoding the rows")
        return self.rows.engine.work.create(self.query)

    @cached_property
    def whole(self) -> EncodedBatch:
        """All rows as one batch. The caller must check that they are few enough."""
        return joined(list(self._fetch_batches()))

    def __iter__(self) -> Iterator[EncodedBatch]:
        return iter([self.whole]) if self.is_small else self._fetch_batches()

    def part(self, condition: q.Expr) -> EncodedBatch:
        """Fetch the rows that meet a condition on the extra columns. The caller must know that they are few."""
        names = self.query.named_selects
        arrays = self.rows.engine.arrays(q.select(map(q.column, names), self.table, where=condition))
        return self._to_batch(dict(zip(names, arrays, strict=True)))

    def sample_of(self, sample: Rows, extras: Mapping[str, q.Expr]) -> "EncodedRows":
        """Encode a part of the sample that is small enough to keep in memory."""
        part = sample.sample(HELD_VALUES // self.values_per_row, "start")
        return EncodedRows(part, self.encoding, self.features, extras, self.batch_size)

    def importance_sample(self) -> EncodedBatch:
        """Draw a sample with probabilities proportional to leverage, weighted to stand for all the rows."""
        rows, size = self.rows, min(IMPORTANCE_SAMPLE_ROWS, HELD_VALUES // self.values_per_row)
        values = self.encoding.value_columns(self.features, rows.dialect)
        # Robust scaling without a bend can leave a variance above 1, which would make the sample too large.
        variances = (max(each.deviation / each.scale, 1.0) ** 2 for each in self.encoding.numbers)
        squares = (q.mul(q.column(name), q.column(name)) for name in values)
        leverage = q.total([1.0, *map(q.div, squares, variances)])
        chance = q.least(q.mul(leverage, size / rows.count / (1 + len(values))), 1.0)
        drawn = replace(self, extras={**self.extras, "draw": rows.draw("start")}, may_round=False).query
        weight = q.div(1.0 if rows.weight is None else q.column("weight"), chance)
        names = [name for name in self.query.named_selects if name != "weight"]
        selected = [*map(q.column, names), q.named(weight, "weight")]
        is_drawn = q.lt(q.column("draw"), chance)
        query = q.select(selected, rows.dialect.computed_once(drawn), where=is_drawn)
        return self._to_batch(dict(zip(query.named_selects, rows.engine.arrays(query), strict=True)))

    def _fetch_batches(self) -> Iterator[EncodedBatch]:
        names = self.query.named_selects
        size = self.batch_size or min(MAX_BATCH_ROWS, max(1, BATCH_VALUES // self.values_per_row))
        for arrays in self.rows.engine.work.batches(self.table, names, size):
            yield self._to_batch(dict(zip(names, arrays, strict=True)))

    def _to_batch(self, columns: Mapping[str, Array]) -> EncodedBatch:
        terms, count = self.encoding.dense_terms, len(next(iter(columns.values())))
        dense = np.empty((len(terms), count))
        for row, term in zip(dense, terms, strict=True):
            values = [
                columns[each.column] if each.code is None else columns[each.column] == each.code
                for each in term
            ]
            row[:] = values[0] if values else 1
            for value in values[1:]:
                row *= value
        slots, levels = np.empty((count, len(self.encoding.categories)), dtype=np.int32), 0
        for index, category in enumerate(self.encoding.categories):
            slot = np.zeros(self.features[category.feature].other_code + 1, dtype=np.int32)
            slot[category.codes] = levels + np.arange(len(category.codes))
            slots[:, index] = slot[columns[category.column]]
            levels += len(category.codes)
        extras = {name: columns[name] for name in [*self.extras, "weight"] if name in columns}
        return EncodedBatch(dense, slots, levels, extras)
