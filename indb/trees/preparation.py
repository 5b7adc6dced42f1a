"""Making the work table for some training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from indb import expr as q
from indb.expr import Expr
from indb.features.bins import Bins, coded_table
from indb.features.rows import Rows
from indb.features.training import Training
from indb.trees.binary import MANY_LEVELS
from indb.trees.cells import Layout
from indb.trees.tally import Tally
from indb.trees.work import WorkTable


def work_table(
    training: Training,
    rows: Rows,
    bins: Sequence[Bins | None],
    extras: Mapping[str, Expr] | None = None,
    *,
    squares: bool = False,
    shared: bool = False,
) -> WorkTable:
    """All rows start at node 0, unless `extras` has a `node` column."""
    engine, target = training.engine, training.target
    y = target.value(training.dialect)
    many_levels = any(len(feature.levels) >= MANY_LEVELS - 1 for feature in training.features)
    tally = Tally(len(target.labels), squares=squares or many_levels)
    if target.is_classes:
        y = engine.code(y, len(target.labels))
    else:
        [(mean,)] = engine.rows(training.sample.select([q.call("AVG", y)]))
        tally = replace(tally, offset=float(f"{mean or 0:.12g}"))  # rounded, to be the same on every run
        y = q.sub(y, tally.offset)
    columns = {"y": y, "node": q.cast(0, "INTEGER"), **(extras or {})}
    if rows.weight is not None:
        columns["weight"] = rows.weight
        tally = replace(tally, weight=q.column("weight"))
    if shared:
        columns["share"] = q.cast(1, "DOUBLE")
        tally = replace(tally, share=q.column("share"))
    engine.progress("Binning the columns")
    table = coded_table(rows, training.features, bins, columns)
    return WorkTable(engine, table, Layout(training.features, bins), tally, rows.count)


def replicate(
    work: WorkTable, copies: int, changed: Mapping[str, Expr], where: Expr | None = None
) -> WorkTable:
    """A work table with the rows once for each tree. The expressions may read the column `tree`."""
    engine = work.engine
    trees = engine.upload({"tree": np.arange(copies, dtype=np.int32)})
    kept = [q.column(column.name) for column in engine.columns(work.table) if column.name not in changed]
    columns = [*kept, *(q.named(value, name) for name, value in changed.items())]
    table = engine.work_table(q.select(columns, work.table, joins=[q.join(trees, "trees")], where=where))
    engine.discard(trees)
    return WorkTable(engine, table, work.layout, work.tally, work.rows * copies)
