"""Counting each column's rows by period and code, in SQL."""

import sys
from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats
from indb.data.bins import code_column
from indb.data.rows.rows import Rows
from indb.engines.grouping import CodedColumn
from indb.evaluation.drift.bins import StabilityBins
from indb.evaluation.drift.periods import DriftPeriods
from indb.sqlgen import expr as q

GROUPED_IN_A_PASS = 200
COMPARED_IN_A_PASS = 32
"""Each column takes a dozen aggregates, and the time to plan a query grows faster than their number."""
_PERIOD = q.column("period")


def count_codes(rows: Rows, columns: Sequence[StabilityBins], periods: DriftPeriods) -> list[Floats]:
    """Return each column's row counts, in the shape (periods, codes)."""
    # On a vectorised engine, comparing a number with each edge takes a third of the time of finding its bin.
    numbers = [index for index, each in enumerate(columns) if each.edges is not None]
    compared = numbers if rows.dialect.works_in_vectors else []
    grouped, found = sorted(set(range(len(columns))) - set(compared)), dict[int, Floats]()
    for indexes, count, size in (
        (compared, _count_by_comparing, COMPARED_IN_A_PASS),
        (grouped, _count_by_grouping, GROUPED_IN_A_PASS),
    ):
        for chunk in (indexes[start : start + size] for start in range(0, len(indexes), size)):
            with rows.engine.scratch():
                found |= zip(chunk, count(rows, [columns[index] for index in chunk], periods), strict=True)
    return [found[index] for index in range(len(columns))]


def _count_by_comparing(rows: Rows, columns: Sequence[StabilityBins], periods: DriftPeriods) -> list[Floats]:
    values, tallies, largest = [q.named(periods.index, _PERIOD.name)], [], sys.float_info.max
    for index, column in enumerate(columns):
        assert column.edges is not None
        value = q.column(code_column(index))
        values.append(q.named(column.feature.as_input().raw_number(rows.dialect), value.name))
        # Minus infinity is below the first bound, and infinity and NaN are above the last.
        tests = [q.lt(value, -largest), *(q.le(value, edge) for edge in [*column.edges.tolist(), largest])]
        tallies += [exp.CountIf(this=test) for test in tests]
    is_divided = len(periods.labels) > 1
    selected = [_PERIOD if is_divided else q.literal(0), q.count(), *tallies]
    table = np.zeros((len(periods.labels), 1 + len(tallies)))
    query = q.select(selected, rows.select(values), group_by=[_PERIOD] * is_divided)
    for period, *figures in rows.engine.rows(query):
        table[period] = [each or 0 for each in figures]
    ends = np.cumsum([len(column.bin_of_code) for column in columns])
    present = (np.diff(up_to) for up_to in np.split(table[:, 1:], ends[:-1], axis=1))
    return [np.column_stack([table[:, 0] - each.sum(axis=1), each]) for each in present]


def _count_by_grouping(rows: Rows, columns: Sequence[StabilityBins], periods: DriftPeriods) -> list[Floats]:
    dialect, work, count = rows.dialect, rows.engine.work, len(periods.labels)
    values, edges, coded = [q.named(dialect.code(periods.index, count), _PERIOD.name)], {}, []
    for index, column in enumerate(columns):
        feature, name = column.feature.as_input(), code_column(index)
        if column.edges is None:
            values.append(q.named(dialect.code(feature.code(dialect), feature.other_code), name))
        else:
            values.append(q.named(feature.raw_number(dialect), name))
            edges[name] = column.edges
        coded.append(CodedColumn(name, len(column.bin_of_code)))
    table = work.binned_table(rows.select(values), edges, rows.count)
    cells, sizes = work.group_by_each(table, coded, _PERIOD, [q.count()], None, rows.count)
    ends = np.cumsum([each.codes for each in coded])
    counts = np.bincount(cells.astype(np.int64), sizes, count * ends[-1]).reshape(count, -1)
    return np.split(counts.astype(float), ends[:-1], axis=1)
