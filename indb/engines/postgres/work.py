"""Work tables that no other session can see, and that go when the client does.

Most are temporary tables. Those get no parallel scans, so a large table of bins is an unlogged table instead,
made in a transaction that stays open until it has been dropped again. A transaction keeps a lock for every
table made in it, and the server has only a few thousand, so a long one goes on to empty and reuse its tables.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

from sqlglot import exp

from indb.core.arrays import Array, Floats
from indb.core.errors import DatabaseError
from indb.engines.grouping import GroupByEach
from indb.engines.postgres.session import PostgresSession
from indb.engines.postgres.tables import UNBOUNDED
from indb.engines.relation import Relation
from indb.engines.server import sql_type, updated_rows
from indb.engines.work import COLUMN_INDEX, COUNT, JoinedTable, WorkTables
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

PARALLEL_FROM_ROWS = 100_000
COLUMNS_IN_A_SCAN = 5
MAX_NEW_TABLES = 100

_SCANS_SIDE_BY_SIDE = {
    "min_parallel_table_scan_size": "1TB",
    "parallel_setup_cost": "0",
    "parallel_tuple_cost": "0",
}
"""Settings that give each process its own scans of a union. Lacking statistics, the planner would share out each scan,
and leave all the grouping to one process."""

_PLAIN_TYPES = ("boolean", "smallint", "integer", "bigint", "double precision")
"""The types of the tables that can be reused. They have no length, scale or collation that a comparison could miss."""

_WRITABLE_SCHEMA = """
SELECT nspname::text FROM pg_catalog.pg_namespace
WHERE nspname IN (%s, current_schema()) AND has_schema_privilege(oid, 'CREATE') LIMIT 1
"""


class PostgresWork(WorkTables):
    _session: PostgresSession

    def __init__(self, session: PostgresSession) -> None:
        super().__init__(session)
        self._schema: str | None = None
        """The schema for unlogged tables, while their transaction is open."""
        self._made: int | None = None
        """How many tables the open transaction has made."""
        self._shapes: dict[str, str] = {}
        self._emptied: dict[str, list[exp.Table]] = {}

    @contextmanager
    def in_one_transaction(self, unlogged_in: str | None = None) -> Iterator[None]:
        """Make the block's tables in one transaction: a new one if they are unlogged, and otherwise the one already open.
        Every table made inside must be dropped inside."""
        with self._session.transaction() if unlogged_in else nullcontext():
            self._schema, self._made = unlogged_in, 0
            try:
                yield
                for table in (table for tables in self._emptied.values() for table in tables):
                    self._session.run(f"DROP TABLE {self._render(table)}")
            finally:
                self._schema, self._made, self._shapes, self._emptied = None, None, {}, {}

    def _new(self, contents: str) -> exp.Table:
        table = q.table(next(self._names), self._schema)
        if self._made is not None:
            self._made += 1
        kind = "UNLOGGED" if self._schema else "TEMPORARY"
        self._session.run(f"CREATE {kind} TABLE {self._render(table)} {contents}")
        return table

    @property
    def _reuses(self) -> bool:
        return self._made is not None and self._made > MAX_NEW_TABLES

    def create(self, query: exp.Query) -> exp.Table:
        return self._track(self._create_untracked(query))

    def _create_untracked(self, query: exp.Query) -> exp.Table:
        blank = q.select([q.star()], query, limit=0)
        columns = self._session.result_columns(self._render(blank)) if self._reuses else []
        if not columns or any(type_name not in _PLAIN_TYPES for _, type_name in columns):
            return self._new(f"AS {self._render(query)}")
        table = self._empty(", ".join(map(" ".join, columns)))
        self._session.run(self._render(exp.Insert(this=table, expression=query)))
        return table

    def empty(self, columns: Sequence[tuple[str, str]]) -> exp.Table:
        definitions = [exp.ColumnDef(this=q.name(name), kind=q.data_type(kind)) for name, kind in columns]
        return self._track(self._empty(", ".join(map(self._render, definitions))))

    def _empty(self, shape: str) -> exp.Table:
        if self._reuses and self._emptied.get(shape):
            return self._emptied[shape].pop()
        table = self._new(f"({shape})")
        if self._reuses:
            self._shapes[table.name] = shape
        return table

    def update(
        self, table: exp.Table, values: Mapping[str, q.Expr], using: JoinedTable | None = None
    ) -> exp.Table:
        query = updated_rows(table, self._session.columns(table), values, using)
        if self._schema and not table.db:  # a temporary table may outlive the transaction
            fresh = q.table(next(self._names))
            self._session.run(f"CREATE TEMPORARY TABLE {self._render(fresh)} AS {self._render(query)}")
        else:
            fresh = self._create_untracked(query)
        aside = self._rename(table, next(self._names))
        self._rename(fresh, table.name)
        self._drop(self._rename(aside, fresh.name) if fresh.name in self._shapes else aside)
        return table

    def _rename(self, table: exp.Table, name: str) -> exp.Table:
        self._session.run(f"ALTER TABLE {self._render(table)} RENAME TO {self._render(q.name(name))}")
        return q.table(name, table.db)

    def _drop(self, table: exp.Table) -> None:
        # The file of a dropped table would stay until the transaction ends.
        if table.db or self._made is not None:
            self._session.run(f"TRUNCATE {self._render(table)}")
        if shape := self._shapes.get(table.name):
            self._emptied.setdefault(shape, []).append(table)
        else:
            self._session.run(f"DROP TABLE IF EXISTS {self._render(table)}")

    def snapshot(self, relation: Relation, columns: Sequence[Column], where: q.Expr | None) -> exp.Table:
        """Copy the rows in one statement, so that all later ones see the same snapshot and no writer is kept waiting."""

        def value(column: Column) -> q.Expr:
            if column.kind != "integer" or not column.type.startswith(("DECIMAL", UNBOUNDED)):
                return q.column(column.name)
            # In PostgreSQL even a NUMERIC without decimals can be NaN, which indb takes as missing.
            return q.named(q.call("NULLIF", q.column(column.name), q.literal("NaN")), column.name)

        return self.create(relation.select(map(value, columns), where))

    def upload(self, columns: Mapping[str, Array]) -> exp.Table:
        table = self.empty([(name, sql_type(values)) for name, values in columns.items()])
        self._session.copy_rows(table, zip(*(values.tolist() for values in columns.values()), strict=True))
        return table

    def batches(self, table: exp.Table, columns: Sequence[str], size: int) -> Iterator[list[Array]]:
        cursor = self._render(q.name(next(self._names)))
        query = self._render(q.select(map(q.column, columns), table))
        hold = "" if self._session.in_transaction() else "WITH HOLD"
        self._session.run(f"DECLARE {cursor} NO SCROLL CURSOR {hold} FOR {query}")
        try:
            while len((batch := self._session.arrays(f"FETCH {int(size)} FROM {cursor}"))[0]):
                yield batch
        finally:
            with suppress(DatabaseError):
                self._session.run(f"CLOSE {cursor}")

    def binned_table(self, query: exp.Select, edges: Mapping[str, Floats], rows: int) -> exp.Table:
        if rows >= PARALLEL_FROM_ROWS and not self._session.in_transaction():
            for (schema,) in self._session.run(_WRITABLE_SCHEMA, [self._session.catalog_schema]):
                self._session.scopes[-1].enter_context(self.in_one_transaction(schema))
        return super().binned_table(query, edges, rows)

    def value_counts(self, source: q.Source, values: Sequence[q.Expr]) -> exp.Query:
        """Count several columns in each scan, since taking the rows apart costs as much as counting one."""
        value = q.column("value")

        def scan(indexes: range) -> exp.Select:
            own = {index: q.column(f"value{index}") for index in indexes}
            rows = q.select((q.named(values[index], column.name) for index, column in own.items()), source)
            # Outside its own set, a column is NULL.
            index = q.case((q.not_null(column), index) for index, column in own.items())
            figures = {COLUMN_INDEX.name: index, value.name: q.coalesce(*own.values()), COUNT.name: q.count()}
            sets = exp.GroupingSets(expressions=list(own.values()))
            counted = q.select(map(q.named, figures.values(), figures), rows, group_by=[sets])
            return q.select([q.star()], counted, where=q.not_null(value))

        starts = range(0, len(values), COLUMNS_IN_A_SCAN)
        return q.union_all([scan(range(len(values))[start : start + COLUMNS_IN_A_SCAN]) for start in starts])

    def _run_grouping(self, grouping: GroupByEach, rows: int) -> list[Array]:
        """Count by a union of scans. GROUPING SETS get no parallel plan, but the scans run side by side."""
        with self._session.with_settings(_SCANS_SIDE_BY_SIDE) if grouping.table.db else nullcontext():
            return self._session.arrays(grouping.by_sets(COLUMNS_IN_A_SCAN))
