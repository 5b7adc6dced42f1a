"""Work tables that no other session can see, and that go when the client does.

Most are temporary tables. Those get no parallel scans, so a large table of bins is an unlogged table instead,
made in a transaction that stays open until it has been dropped again. That transaction keeps a lock for every
table made in it, so the tables that each level of a tree needs are emptied and used again.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from sqlglot import exp

from indb import expr as q
from indb.engines.dialect import Dialect
from indb.engines.postgres.session import Session


class WorkTables:
    def __init__(self, session: Session, dialect: Dialect, names: Iterator[str]) -> None:
        self._session, self._render, self._names = session, dialect.render, names
        self._schema: str | None = None
        """Where unlogged tables go, while their transaction is open."""
        self._shapes: dict[str, Hashable] = {}
        self._emptied: dict[Hashable, list[exp.Table]] = {}

    @contextmanager
    def unlogged_in(self, schema: str) -> Iterator[None]:
        """Every table made inside must be dropped inside."""
        with self._session.transaction():
            self._schema = schema
            try:
                yield
                for table in (table for tables in self._emptied.values() for table in tables):
                    self._session.run(f"DROP TABLE {self._render(table)}")
            finally:
                self._schema, self._shapes, self._emptied = None, {}, {}

    def _create(self, contents: str) -> exp.Table:
        table = q.table(next(self._names), self._schema)
        kind = "UNLOGGED" if self._schema else "TEMPORARY"
        self._session.run(f"CREATE {kind} TABLE {self._render(table)} {contents}")
        return table

    def filled(self, query: exp.Query) -> exp.Table:
        return self._create(f"AS {self._render(query)}")

    def empty(self, columns: Sequence[tuple[str, str]]) -> exp.Table:
        """A table with these names and types."""
        shape = tuple(columns)
        if self._emptied.get(shape):
            return self._emptied[shape].pop()
        definitions = [exp.ColumnDef(this=q.name(name), kind=q.data_type(kind)) for name, kind in columns]
        table = self._create(self._render(exp.Schema(expressions=definitions)))
        if self._schema:
            self._shapes[table.name] = shape
        return table

    def refill(self, table: exp.Table, columns: Sequence[tuple[str, str]], query: exp.Query) -> None:
        """Replace a table's rows with those of a query that reads it."""
        if not (self._schema and table.db):
            outside, self._schema = self._schema, None  # a temporary table may outlive the transaction
            try:
                fresh = self.filled(query)
            finally:
                self._schema = outside
            self.drop(table)
            self._rename(fresh, table.name)
            return
        fresh = self.empty(columns)
        self._session.run(self._render(exp.Insert(this=fresh, expression=query)))
        aside = self._rename(table, next(self._names))
        self._rename(fresh, table.name)
        self.drop(self._rename(aside, fresh.name))

    def _rename(self, table: exp.Table, name: str) -> exp.Table:
        self._session.run(f"ALTER TABLE {self._render(table)} RENAME TO {self._render(q.name(name))}")
        return q.table(name, table.db)

    def drop(self, table: exp.Table) -> None:
        if table.db:  # the file of a dropped table would stay until the transaction ends
            self._session.run(f"TRUNCATE {self._render(table)}")
        if shape := self._shapes.get(table.name):
            self._emptied.setdefault(shape, []).append(table)
        else:
            self._session.run(f"DROP TABLE IF EXISTS {self._render(table)}")
