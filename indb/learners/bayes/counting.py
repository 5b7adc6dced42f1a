"""Counting the training rows by class, for combinations of levels and bins."""

import math
from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.data.bins import Bins, code_column, code_count, coded_table
from indb.data.columns.feature import Feature
from indb.data.columns.spread import chunks
from indb.data.training import Training
from indb.engines.grouping import CodedColumn
from indb.sqlgen import expr as q


class CodedRows:
    def __init__(self, training: Training, features: Sequence[Feature], bins: Sequence[Bins | None]) -> None:
        self._rows, self._classes = training.rows, training.target.classes
        extras = {"y": training.dialect.code(training.target.value(training.dialect), self._classes)}
        if self._rows.weight is not None:
            extras["weight"] = self._rows.weight
        self._table = coded_table(self._rows, features, bins, extras)
        self._codes = list(map(code_count, features, bins))

    def counts(self, given: Sequence[int], others: Sequence[int]) -> list[Floats]:
        """Return, for each of the other features, the rows' weight in the shape (classes, *given codes, its codes)."""
        rows, shape = self._rows, [self._classes, *(self._codes[index] for index in given)]
        key: q.Expr = q.column("y")
        for index in given:
            key = q.add(q.mul(q.cast(key, "INTEGER"), self._codes[index]), q.column(code_column(index)))
        measure = q.count() if rows.weight is None else q.sum_of(q.column("weight"))
        counts: list[Floats] = []
        for indexes in chunks(others):
            columns = [CodedColumn(code_column(index), self._codes[index]) for index in indexes]
            cell, weight = rows.engine.work.group_by_each(
                self._table, columns, key, [measure], None, rows.count
            )
            ends = np.cumsum([column.codes for column in columns])
            cells = np.bincount(cell.astype(np.int64), weight, math.prod(shape) * ends[-1])
            counts += np.split(cells.reshape(*shape, -1), ends[:-1], axis=-1)
        return counts
