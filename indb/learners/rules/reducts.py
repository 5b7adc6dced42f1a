"""Pawlak's degree of dependency, the core and the reducts, by GROUP BY."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec import Struct

from indb.data.bins import code_column
from indb.learners.rules.batch import Batch
from indb.sqlgen import expr as q

EVERY_SUBSET_UP_TO = 12
MAX_GROUPED_ROWS = 1_000_000
"""In one query: subsets of the columns, times the rows that differ."""
WORD_BITS = 62


class Analysis(Struct):
    rows: int
    """Those that were searched."""
    dependency: float
    """The share of them whose class their values settle."""
    core: list[int]
    reducts: list[list[int]]
    """Features, by place. The smallest reduct comes first."""
    is_complete: bool
    """Whether these are all the reducts."""
    lower: list[int] = []
    upper: list[int] = []
    """For each class, the rows in its approximations."""


class Indiscernibility:
    """The sets of rows that agree in all the columns, as a work table.

    The codes are packed into a few numbers, so that a mask picks a subset of the columns, and one query can group
    by many subsets.
    """

    def __init__(self, batch: Batch, columns: Sequence[int]) -> None:
        self._engine, self._fields = batch.training.engine, {}
        words: list[list[q.Expr]] = [[]]
        shift = 0
        for at in columns:
            width = (batch.code_counts[at] - 1).bit_length()
            if shift + width > WORD_BITS:
                words, shift = [*words, []], 0
            words[-1].append(q.mul(q.cast(q.column(code_column(at)), "BIGINT"), 1 << shift))
            self._fields[at] = len(words) - 1, (1 << width) - 1 << shift
            shift += width
        self._words, y = [q.column(f"word{at}") for at in range(len(words))], q.column("y")
        packed = [
            q.named(q.cast(q.total(each or [0]), "BIGINT"), f"word{at}") for at, each in enumerate(words)
        ]
        measures = map(q.named, (q.min_of(y), q.max_of(y), q.count()), ("least", "greatest", "size"))
        sets = q.select([*self._words, *measures], q.select([*packed, y], batch.source), group_by=self._words)
        self._table = self._engine.work.create(sets)
        [(self.sets,)] = self._engine.rows(q.select([q.count()], self._table))

    def positive_rows(self, subsets: Sequence[Sequence[int]]) -> list[int]:
        """For each subset of the columns, the rows that agree in it only with rows of their own class."""
        step = max(1, MAX_GROUPED_ROWS // self.sets)
        return [
            size for at in range(0, len(subsets), step) for size in self._counted(subsets[at : at + step])
        ]

    def _counted(self, subsets: Sequence[Sequence[int]]) -> list[int]:
        masks = np.zeros((len(self._words), len(subsets)), dtype=np.int64)
        for index, columns in enumerate(subsets):
            for word, bits in map(self._fields.__getitem__, columns):
                masks[word, index] |= bits
        subset, least, greatest, size = map(q.column, ("subset", "least", "greatest", "size"))
        named = {f"mask{at}": each for at, each in enumerate(masks)}
        table = self._engine.work.upload({subset.name: np.arange(len(subsets)), **named})
        keys = [subset, *map(q.bit_and, self._words, map(q.column, named))]
        settled = q.named(q.when(q.eq(q.min_of(least), q.max_of(greatest)), q.sum_of(size), 0), size.name)
        groups = q.select([subset, settled], self._table, joins=[q.join(table, "subsets")], group_by=keys)
        totals = self._engine.rows(q.select([subset, q.sum_of(size)], groups, group_by=[subset]))
        self._engine.work.discard(table)
        return [int(total) for _, total in sorted(totals)]


def analysed(batch: Batch, columns: Sequence[int]) -> Analysis:
    """`columns` come in the order in which a reduct would rather do without them."""
    batch.training.engine.progress("Finding the reducts")
    sets = Indiscernibility(batch, columns)

    def without(subset: Sequence[int], dropped: int) -> tuple[int, ...]:
        return tuple(at for at in subset if at != dropped)

    is_complete = len(columns) <= EVERY_SUBSET_UP_TO and sets.sets << len(columns) <= MAX_GROUPED_ROWS
    subsets = [tuple(columns), *(without(columns, at) for at in columns)]
    if is_complete:
        subsets = [each for size in range(len(columns) + 1) for each in combinations(columns, size)]
    positive = dict(zip(subsets, sets.positive_rows(subsets), strict=True))
    whole = positive[tuple(columns)]
    core = [at for at in columns if positive[without(columns, at)] < whole]
    if is_complete:
        enough = [each for each in subsets if positive[each] == whole]
        reducts = [each for each in enough if all(positive[without(each, at)] < whole for at in each)]
    else:
        reducts = [tuple(columns)]
        for at in columns:
            if at not in core and sets.positive_rows([without(reducts[0], at)]) == [whole]:
                reducts = [without(reducts[0], at)]
    ordered = sorted(map(sorted, reducts), key=lambda each: (len(each), each))
    return Analysis(batch.size, whole / batch.size, sorted(core), ordered, is_complete)
