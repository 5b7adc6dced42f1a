"""Pawlak's degree of dependency, the core and the reducts, by GROUP BY."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec import Struct

from indb.data.bins import code_column
from indb.learners.rules.batch import RuleBatch
from indb.sqlgen import expr as q

MAX_EXHAUSTIVE_COLUMNS = 12
MAX_GROUPED_ROWS = 1_000_000
"""The limit for one query on the number of column subsets times the number of distinct rows."""
WORD_BITS = 62


class ReductAnalysis(Struct):
    rows: int
    """The number of rows that were searched."""
    dependency: float
    """The share of those rows whose values determine their class."""
    core: list[int]
    reducts: list[list[int]]
    """Each reduct's feature indexes. The smallest reduct comes first."""
    is_complete: bool
    """Whether these are all the reducts."""
    lower: list[int] = []
    upper: list[int] = []
    """The number of rows in each class's lower and upper approximation."""


class Indiscernibility:
    """The sets of rows that agree in all the columns, as a work table.

    The codes are packed into a few numbers, so that a mask picks a subset of the columns, and one query can group
    by many subsets.
    """

    def __init__(self, batch: RuleBatch, columns: Sequence[int]) -> None:
        self._engine, self._fields = batch.training.engine, {}
        words: list[list[q.Expr]] = [[]]
        shift = 0
        for index in columns:
            width = (batch.code_counts[index] - 1).bit_length()
            if shift + width > WORD_BITS:
                words, shift = [*words, []], 0
            words[-1].append(q.mul(q.cast(q.column(code_column(index)), "BIGINT"), 1 << shift))
            self._fields[index] = len(words) - 1, (1 << width) - 1 << shift
            shift += width
        self._words, y = [q.column(f"word{index}") for index in range(len(words))], q.column("y")
        totals = (q.cast(q.total(each or [0]), "BIGINT") for each in words)
        packed = [q.named(total, f"word{index}") for index, total in enumerate(totals)]
        measures = map(q.named, (q.min_of(y), q.max_of(y), q.count()), ("least", "greatest", "size"))
        sets = q.select([*self._words, *measures], q.select([*packed, y], batch.source), group_by=self._words)
        self._table = self._engine.work.create(sets)
        [(self.sets,)] = self._engine.rows(q.select([q.count()], self._table))

    def positive_rows(self, subsets: Sequence[Sequence[int]]) -> list[int]:
        """Count, for each subset of the columns, the rows that match on it only rows of their own class."""
        step = max(1, MAX_GROUPED_ROWS // self.sets)
        parts = (subsets[start : start + step] for start in range(0, len(subsets), step))
        return [size for part in parts for size in self._count_batch(part)]

    def _count_batch(self, subsets: Sequence[Sequence[int]]) -> list[int]:
        masks = np.zeros((len(self._words), len(subsets)), dtype=np.int64)
        for index, columns in enumerate(subsets):
            for word, bits in map(self._fields.__getitem__, columns):
                masks[word, index] |= bits
        subset, lowest, highest, size = map(q.column, ("subset", "least", "greatest", "size"))
        named = {f"mask{i}": each for i, each in enumerate(masks)}
        table = self._engine.work.upload({subset.name: np.arange(len(subsets)), **named})
        keys = [subset, *map(q.bit_and, self._words, map(q.column, named))]
        settled = q.named(q.when(q.eq(q.min_of(lowest), q.max_of(highest)), q.sum_of(size), 0), size.name)
        groups = q.select([subset, settled], self._table, joins=[q.join(table, "subsets")], group_by=keys)
        totals = self._engine.rows(q.select([subset, q.sum_of(size)], groups, group_by=[subset]))
        self._engine.work.discard(table)
        return [int(total) for _, total in sorted(totals)]


def find_reducts(batch: RuleBatch, columns: Sequence[int]) -> ReductAnalysis:
    """Find the core and the reducts. `columns` are ordered with those that a reduct should drop first at the front."""
    batch.training.engine.progress("Finding the reducts")
    sets = Indiscernibility(batch, columns)

    def without(subset: Sequence[int], dropped: int) -> tuple[int, ...]:
        return tuple(index for index in subset if index != dropped)

    is_complete = len(columns) <= MAX_EXHAUSTIVE_COLUMNS and sets.sets << len(columns) <= MAX_GROUPED_ROWS
    subsets = [tuple(columns), *(without(columns, index) for index in columns)]
    if is_complete:
        subsets = [each for size in range(len(columns) + 1) for each in combinations(columns, size)]
    positive = dict(zip(subsets, sets.positive_rows(subsets), strict=True))
    whole = positive[tuple(columns)]
    core = [index for index in columns if positive[without(columns, index)] < whole]
    if is_complete:
        enough = [each for each in subsets if positive[each] == whole]
        reducts = [each for each in enough if all(positive[without(each, index)] < whole for index in each)]
    else:
        reducts = [tuple(columns)]
        for index in columns:
            if index not in core and sets.positive_rows([without(reducts[0], index)]) == [whole]:
                reducts = [without(reducts[0], index)]
    ordered = sorted(map(sorted, reducts), key=lambda each: (len(each), each))
    return ReductAnalysis(batch.size, whole / batch.size, sorted(core), ordered, is_complete)
