"""Preparing the work table in which training rows are counted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from indb.core.rounding import round_significant
from indb.data.bins import Bins, coded_table
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.methods.counting.histograms import CodeLayout
from indb.methods.counting.sql_counter import SqlCounter
from indb.methods.counting.statistics import MANY_LEVELS, Statistics
from indb.sqlgen import expr as q


def statistics_for(training: Training, squares: bool = False, shared: bool = False) -> Statistics:
    target, offset = training.target, 0.0
    if not target.classes:
        average = q.call("AVG", target.value(training.dialect))
        [(mean,)] = training.engine.rows(training.sample.select([average]))
        offset = round_significant(mean or 0, 12)  # rounded, to be the same on every run
    many_levels = any(len(feature.levels) >= MANY_LEVELS - 1 for feature in training.features)
    weight = None if training.rows.weight is None else q.column("weight")
    share = q.column("share") if shared else None
    design_effect = _design_effect(training.sample)
    return Statistics(target.classes, weight, share, squares or many_levels, offset, design_effect)


def _design_effect(rows: Rows) -> float:
    if rows.weight is None:
        return 1.0
    moments = [q.call("AVG", rows.weight), q.call("AVG", q.mul(rows.weight, rows.weight))]
    [(mean, square)] = rows.engine.rows(rows.select(moments))
    return round_significant(square / mean / mean, 6) if square else 1.0


def summed_columns(training: Training, rows: Rows, statistics: Statistics) -> dict[str, q.Expr]:
    """Return the columns that the statistics are sums of."""
    y = training.target.value(training.dialect)
    classes = statistics.classes
    y = training.engine.dialect.code(y, classes) if classes else q.sub(y, statistics.offset)
    columns = {"y": y}
    if rows.weight is not None:
        columns["weight"] = rows.weight
    if statistics.share is not None:
        columns["share"] = q.cast(1, "DOUBLE")
    return columns


def sql_counter(
    training: Training,
    rows: Rows,
    bins: Sequence[Bins | None],
    statistics: Statistics,
    extras: Mapping[str, q.Expr] | None = None,
) -> SqlCounter:
    """Bin the rows into a work table, and return its counter. They start at node 0, unless `extras` has a `node`."""
    training.engine.progress("Binning the columns")
    columns = {**summed_columns(training, rows, statistics), "node": q.cast(0, "INTEGER"), **(extras or {})}
    table = coded_table(rows, training.features, bins, columns)
    return SqlCounter(training.engine, table, CodeLayout(training.features, bins), statistics, rows.count)


def replicate(
    counter: SqlCounter, trees: range, changed: Mapping[str, q.Expr], where: q.Expr | None = None
) -> SqlCounter:
    """Return a counter with a copy of the rows for each tree. The expressions may read the column `tree`."""
    engine = counter.engine
    numbers = engine.work.upload({"tree": np.array(trees, dtype=np.int32)})
    kept = [q.column(column.name) for column in engine.columns(counter.table) if column.name not in changed]
    columns = [*kept, *(q.named(value, name) for name, value in changed.items())]
    query = q.select(columns, counter.table, joins=[q.join(numbers, "trees")], where=where)
    table = engine.work.create(query)
    engine.work.discard(numbers)
    return replace(counter, table=table, rows=counter.rows * len(trees), trees=counter.trees * len(trees))
