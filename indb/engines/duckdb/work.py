"""Work tables on DuckDB, which are temporary tables, and its quickest ways to bin and count them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

import duckdb
import numpy as np
from sqlglot import exp

from indb.core.arrays import Array, Floats
from indb.engines.duckdb.failures import explained
from indb.engines.duckdb.session import DuckDBSession
from indb.engines.grid import cell_columns, grid_for
from indb.engines.grouping import GROUP, GroupByEach
from indb.engines.relation import Relation
from indb.engines.work import JoinedTable, WorkTables
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column

UPLOAD_FROM_ROWS = 300_000
"""From this size, a small table is uploaded before a join. That takes two more statements, but statistics speed the join."""
COLUMNS_IN_A_CHAIN = 32
"""The columns binned by one chain of joins. Each join holds memory and carries every column, so the time is quadratic."""
ROW = f"{HELPER_PREFIX}binned_row"
BRANCHES_FROM_ROWS = 50_000
"""From this size, a union counts the columns. Each branch takes a millisecond to plan, but counts three times as fast."""
MATERIALIZED_UP_TO = 0.7
"""Materializing more than this share of the rows costs more than filtering them in every branch."""
BRANCHES_IN_A_QUERY = 32
"""The branches in one union. Each handles all the columns that the query reads, so the cost is quadratic."""
COLUMNS_IN_A_LIST = 256
"""The columns counted by one cross join. A longer list of codes outgrows the processor's cache."""
VALUES_FOR_A_THREAD = 100_000
"""DuckDB scans a small table in one thread. So a cross join gets a further branch, and a thread, for this many values."""
STACKED_BELOW_ROWS = 5_000
"""Below this size, columns are unpivoted to count values: a branch of a union would take longer to plan than to run."""
MAX_ARRAY_BITS = 22
"""Numbers of up to this many bits are grouped in an array, which is twice as fast as hashing. Each thread holds one."""
NEEDLESS_OPTIMIZERS = ("compressed_materialization", "join_order")
"""Optimizers that cannot help a counting query: the codes are as small as they can be, and nothing is joined."""


def _on_chosen_rows(grouping: GroupByEach) -> exp.Query:
    """Write a union that filters the rows once beforehand, not again in every branch."""
    query = q.select([q.star()], replace(grouping, table=q.table("chosen"), key=GROUP, where=None).by_union())
    alias = exp.TableAlias(this=q.name("chosen"))
    stored = exp.CTE(this=grouping.keyed_rows(), alias=alias, materialized=True)
    return q.revised(query, with_=exp.With(expressions=[stored]))


class DuckDBWork(WorkTables):
    _session: DuckDBSession

    def __init__(self, session: DuckDBSession) -> None:
        super().__init__(session)
        self._sizes: dict[str, int] = {}
        """The number of rows that each work table was created with."""

    def create(self, query: exp.Query) -> exp.Table:
        table = self._track(q.table(next(self._names)))
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        create = exp.Create(this=table, kind="TABLE", expression=query, properties=temporary)
        # A PIVOT reports no count.
        count = self._session.rows(create) or self._session.rows(q.select([q.count()], table))
        [(self._sizes[table.name],)] = count
        return table

    def size(self, table: exp.Table) -> int:
        return self._sizes[table.name]

    def _drop(self, table: exp.Table) -> None:
        self._sizes.pop(table.name, None)
        self._session.rows(exp.Drop(tables=[table], kind="TABLE", exists=True))

    def upload(self, columns: Mapping[str, Array]) -> exp.Table:
        name = next(self._names)
        with explained():
            self._session.connection.register(name, dict(columns))
        try:
            return self.create(q.select([q.star()], q.table(name)))
        finally:
            with suppress(duckdb.Error):
                self._session.connection.unregister(name)

    def _joins_faster_uploaded(self, joined_to: exp.Table) -> bool:
        return self._sizes[joined_to.name] >= UPLOAD_FROM_ROWS

    def update(
        self, table: exp.Table, values: Mapping[str, q.Expr], using: JoinedTable | None = None
    ) -> exp.Table:
        assignments = [exp.EQ(this=q.column(name), expression=value) for name, value in values.items()]
        statement = exp.Update(this=table, expressions=assignments)
        if using:
            statement.set("from_", exp.From(this=q.aliased(using[0], "small")))
            statement.set("where", exp.Where(this=using[1]))
        self._session.rows(statement)
        return table

    def batches(self, table: exp.Table, columns: Sequence[str], size: int) -> Iterator[list[Array]]:
        row = q.column("rowid")
        [(first, count)] = self._session.rows(q.select([q.min_of(row), q.count()], table))
        for start in range(first or 0, (first or 0) + count, size):
            in_batch = q.between(row, start, start + size - 1)
            yield self._session.arrays(q.select(map(q.column, columns), table, where=in_batch))

    def joins_as_written(self) -> AbstractContextManager[None]:
        # Left to itself, the optimiser can reorder them into a plan that is forty times slower.
        return self._session.settings.without_optimizers(
            "join_order", "build_side_probe_side", "join_filter_pushdown"
        )

    def grouping_by_numbers(self, count: int) -> AbstractContextManager[None]:
        bits = min((count + 2).bit_length(), MAX_ARRAY_BITS)
        return self._session.settings.changed({"perfect_ht_threshold": str(bits)})

    def snapshot(self, relation: Relation, columns: Sequence[Column], where: q.Expr | None) -> exp.Table:
        if relation.form != "view" and where is None:
            return relation.table
        with self._session.settings.for_users_sql():
            return super().snapshot(relation, columns, where)

    def _counts_faster_stacked(self, source: q.Source) -> bool:
        return self._sizes.get(source.name, STACKED_BELOW_ROWS) < STACKED_BELOW_ROWS

    def _binned(self, query: exp.Select, edges: Mapping[str, Floats]) -> exp.Table:
        # The columns' search expressions all hash alike, so this optimizer would compare every pair of them.
        with self._session.settings.without_optimizers("common_subexpressions"):
            return super()._binned(query, edges)

    def _binned_large(self, query: exp.Select, edges: Mapping[str, Floats]) -> exp.Table:
        with self.joins_as_written():
            binned = self._binned_in_parts if len(edges) > COLUMNS_IN_A_CHAIN else self._binned_by_grids
            return binned(query, edges)

    def _binned_in_parts(self, query: exp.Select, edges: Mapping[str, Floats]) -> exp.Table:
        """Bin a wide table a few columns at a time, and then join the parts by row."""
        names, source = list(edges), query.args["from_"].this
        held = self._session.columns(q.table(source.name, source.db, source.catalog))
        if any(column.name.lower() == "rowid" for column in held):
            query = q.select(map(q.column, query.named_selects), self.create(query))
        values = dict(zip(query.named_selects, query.expressions, strict=True))
        groups = [names[i : i + COLUMNS_IN_A_CHAIN] for i in range(0, len(names), COLUMNS_IN_A_CHAIN)]
        groups[0] += [name for name in values if name not in edges]
        parts = []
        # Outside a transaction, a checkpoint could renumber the rows between two parts.
        with self._session.transaction():
            for group in groups:
                columns = [q.named(q.column("rowid"), ROW), *(values[name] for name in group)]
                parts.append(self._binned_by_grids(q.revised(query, expressions=columns), edges))
        joins = [
            q.join(part, part.name, q.eq(q.column(ROW, "t"), q.column(ROW, part.name))) for part in parts[1:]
        ]
        table = self.create(q.select(map(q.column, values), parts[0], joins=joins))
        for part in parts:
            self.discard(part)
        return table

    def _binned_by_grids(self, query: exp.Select, edges: Mapping[str, Floats]) -> exp.Table:
        """Bin the columns in one chain of joins, each to the grid of one column."""
        names, dialect = query.named_selects, self._session.dialect
        grids = {name: grid for name in names if name in edges and (grid := grid_for(edges[name]))}
        cells = self.upload(cell_columns(grids)) if grids else None
        joins = [
            q.join(cells, name, q.eq(q.column("cell", name), grid.cell(q.column(name, "t"))))
            for name, grid in grids.items()
            if cells
        ]

        def coded(name: str) -> q.Expr:
            value = q.column(name, "t")
            if name not in edges:
                return value
            code = grids[name].code(value, name) if name in grids else dialect.bin_code(value, edges[name])
            return q.named(dialect.code(code, len(edges[name]) + 1), name)

        table = self.create(q.select(map(coded, names), query, joins=joins))
        if cells:
            self.discard(cells)
        return table

    def _run_grouping(self, grouping: GroupByEach, rows: int) -> list[Array]:
        session = self._session
        if rows < BRANCHES_FROM_ROWS:
            lists, values = session.dialect.lists, rows * min(len(grouping.columns), COLUMNS_IN_A_LIST)
            branches = min(session.threads or os.cpu_count() or 1, 1 + values // VALUES_FOR_A_THREAD)
            return self._run_grouping_in_parts(
                grouping, lambda part: part.by_crossing(lists, branches), COLUMNS_IN_A_LIST
            )
        is_few = grouping.where is not None and rows <= MATERIALIZED_UP_TO * self._sizes[grouping.table.name]
        write = _on_chosen_rows if is_few else GroupByEach.by_union
        # An array with a slot for every possible group beats hashing, while the rows outnumber the slots.
        spare_bits = 1 if all(column.condition is None for column in grouping.columns) else 4
        bits = {"perfect_ht_threshold": str(min((rows >> spare_bits).bit_length(), 20))}
        with session.settings.changed(bits), session.settings.without_optimizers(*NEEDLESS_OPTIMIZERS):
            return self._run_grouping_in_parts(grouping, write, BRANCHES_IN_A_QUERY)

    def _run_grouping_in_parts(
        self, grouping: GroupByEach, write: Callable[[GroupByEach], q.Expr], max_columns: int
    ) -> list[Array]:
        """Count a few columns at a time, and number the cells as one grouping would."""
        columns = grouping.columns
        if len(columns) <= max_columns:
            return self._session.arrays(write(grouping))
        starts, found = np.cumsum([0, *(column.codes for column in columns)]), []
        for first in range(0, len(columns), max_columns):
            part = columns[first : first + max_columns]
            cell, *measures = self._session.arrays(write(replace(grouping, columns=part)))
            key, index = np.divmod(cell.astype(np.int64, copy=False), sum(column.codes for column in part))
            found.append([key * starts[-1] + starts[first] + index, *measures])
        return [np.concatenate(pieces) for pieces in zip(*found, strict=True)]
