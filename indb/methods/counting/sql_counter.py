"""Counting in SQL, on a work table with a code for each feature, the target, and each row's node.

Several trees grow at once, each on its own copy of the rows. A validation row at node n is stored at node -1 - n.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from sqlglot import exp

from indb.core.arrays import Flags, Floats, Integers
from indb.data.bins import code_column
from indb.data.columns.feature import MISSING
from indb.engines.base import Engine
from indb.engines.grouping import CodedColumn
from indb.methods.counting.histograms import CodeLayout, Histograms
from indb.methods.counting.routing import move_rows
from indb.methods.counting.splits import SHARED, Split, Splits
from indb.methods.counting.statistics import Statistics
from indb.sqlgen import expr as q

NODE = q.column("node")
RENUMBERED_FROM_NODES = 24
RENUMBERED_BELOW = 0.6
"""An engine may keep a slot for every possible key. So a large level's nodes are renumbered without gaps if less than
this share of them is counted."""


def totals_by(engine: Engine, rows: exp.Query, group: q.Expr, groups: int, statistics: Statistics) -> Floats:
    """Return the sums, with squares, of each group of rows."""
    statistics = replace(statistics, squares=True)
    keys = [group, *map(q.column, statistics.keys)]
    figures = [q.named(measure, f"measure{index}") for index, measure in enumerate(statistics.measures())]
    indexes, *sums = engine.arrays(q.select([*keys, *figures], rows, group_by=keys))
    return statistics.collect(indexes.astype(np.int64), groups, sums)


@dataclass
class SqlCounter:
    engine: Engine
    table: exp.Table
    layout: CodeLayout
    statistics: Statistics
    rows: int
    """The approximate row count."""
    trees: int = 1
    has_validation_rows: bool = False
    scans_all_rows: ClassVar[bool] = True
    _dropped: list[Floats] = field(default_factory=list, init=False)
    """The totals of validation rows that are no longer in the table."""
    _has_missing: Flags | None = field(default=None, repr=False, kw_only=True)
    """For each feature, whether any row lacks its value. It is found when first needed."""

    def histograms(self, first_node: int, wanted: Flags, rows: Floats) -> Histograms:
        layout, statistics = self.layout, self.statistics
        nodes, features = np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0))
        low, high = first_node + int(nodes[0]), first_node + int(nodes[-1])
        wanted = wanted[nodes[0] : nodes[-1] + 1]
        is_read = np.asarray(wanted.any(axis=1))
        columns = []
        for each in features.tolist():
            is_wanted = self._among(low, wanted[:, each] | ~is_read)
            columns.append(CodedColumn(code_column(each), int(layout.code_counts[each]), is_wanted))
        chosen = int(rows[nodes].sum())
        where = q.all_of([q.between(NODE, low, high), self._among(low, is_read)])
        key, slots = q.sub(NODE, low), np.arange(len(is_read))
        if len(is_read) >= RENUMBERED_FROM_NODES and is_read.mean() < RENUMBERED_BELOW:
            key = self.engine.dialect.lookup(key, (np.cumsum(is_read) - 1).tolist())
            slots = slots[is_read]
        if statistics.classes:
            key = q.add(q.mul(key, statistics.classes), q.column("y")) if high > low else q.column("y")
        everything = high == 0 and self.trees == 1 and not self.has_validation_rows
        cell, *sums = self.engine.work.group_by_each(
            self.table, columns, key, statistics.measures(), None if everything else where, chosen
        )
        indexes = np.flatnonzero(np.isin(layout.feature_at, features))
        node, index = np.divmod(cell.astype(np.int64, copy=False), len(indexes))
        if statistics.classes:
            node, label = np.divmod(node, statistics.classes)
            sums.insert(0, label)
        keys = (slots * layout.width)[node] + indexes[index]
        space = (high - low + 1) * layout.width
        if space < 8 * len(keys):  # marking the keys is quicker than sorting them
            present = np.zeros(space, dtype=bool)
            present[keys] = True
            distinct = np.flatnonzero(present)
            rank = np.empty(space, dtype=np.int64)
            rank[distinct] = np.arange(len(distinct))
            group = rank[keys]
        else:
            distinct, group = np.unique(keys, return_inverse=True)
        stats = statistics.collect(group, len(distinct), sums)
        return Histograms(layout, statistics, distinct + low * layout.width, stats)

    def _among(self, low: int, flags: Flags) -> q.Expr | None:
        if flags.all():
            return None
        # Masking keeps the index in range for the rows of other nodes too.
        padded = np.zeros(1 << len(flags).bit_length(), dtype=bool)
        padded[: len(flags)] = flags
        return self.engine.dialect.flag(q.bit_and(q.sub(NODE, low), len(padded) - 1), padded)

    def totals(self, nodes: int, validation: bool = False, where: q.Expr | None = None) -> Floats:
        side = q.lt(NODE, 0) if validation else q.ge(NODE, 0)
        node = q.named(q.sub(-1, NODE) if validation else NODE, "at")
        rows = q.select([node, q.star()], self.table, where=q.all_of([side, where]))
        totals = totals_by(self.engine, rows, q.column("at"), nodes, self.statistics)
        for earlier in self._dropped if validation else []:
            totals[:, : earlier.shape[1]] += earlier
        return totals

    def move(self, splits: Splits, first_children: Integers, trained: bool = True) -> None:
        sides = [side for side, moves in ((1, trained), (-1, self.has_validation_rows)) if moves]
        if sides:
            shares_rows = splits.missing == SHARED
            if shares_rows.any():
                shares_rows &= self._features_with_missing_values()[splits.feature]
            self.table = move_rows(
                self.engine, self.table, self.layout, splits, first_children, sides, shares_rows
            )

    def _features_with_missing_values(self) -> Flags:
        if self._has_missing is None:
            lowest = (q.min_of(q.column(code_column(each))) for each in range(len(self.layout.features)))
            [codes] = self.engine.rows(q.select(lowest, self.table))
            self._has_missing = np.array([code == MISSING for code in codes])
        return self._has_missing

    def finish(self, nodes: int, rows_left: int) -> None:
        earlier, finished = self.table, q.between(NODE, -nodes, nodes - 1)
        if self.has_validation_rows:
            self._dropped = [self.totals(nodes, validation=True, where=finished)]
        self.table = self.engine.work.create(q.select([q.star()], earlier, where=q.negated(finished)))
        self.engine.work.discard(earlier)
        self.rows = rows_left

    def progress(self, stage: str) -> None:
        self.engine.progress(stage)

    def totals_if_rerouted(
        self, starts: Integers, splits: Mapping[int, Split], first_child: Mapping[int, int]
    ) -> Floats:
        engine, nodes = self.engine, np.flatnonzero(starts >= 0).astype(np.int32)
        levels = [np.unique(starts[nodes]).tolist()]
        while parents := [node for node in levels[-1] if node in splits]:
            levels[-1] = parents
            levels.append([first_child[node] + k for node in parents for k in range(splits[node].branches)])
        used = sorted({splits[node].feature for level in levels[:-1] for node in level})
        kept = [each.name for each in engine.columns(self.table) if each.name in ("y", "weight", "share")]
        columns = [*map(q.column, [*kept, *map(code_column, used)]), q.named(q.column("start"), NODE.name)]
        with engine.scratch():
            moved = engine.work.upload({"leaf": nodes, "start": starts[nodes].astype(np.int32)})
            joins = [q.join(moved, "starts", q.eq(NODE, q.column("leaf")))]
            trial = replace(self, table=engine.work.create(q.select(columns, self.table, joins=joins)))
            for level in levels[:-1]:
                first_children = np.array([first_child[node] for node in level])
                trial.move(Splits.of([splits[node] for node in level]), first_children)
            return trial.totals(len(starts))
