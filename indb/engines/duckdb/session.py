"""Running statements on a DuckDB connection."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, TypeVar

import duckdb
from sqlglot import exp

from indb.core.arrays import Array
from indb.core.errors import DatabaseError
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.engines.duckdb.failures import explained
from indb.engines.duckdb.settings import DuckDBSettings
from indb.engines.statements import Observer, QueryResult, Statements, Status
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import Column, column_of_type

WIDE_FROM_COLUMNS = 1_000
_STRUCTURE = (exp.Create, exp.Insert, exp.Query, exp.From)
Fetched = TypeVar("Fetched")
Read = Callable[[duckdb.DuckDBPyConnection, str], Fetched]
"""A function that runs SQL on a connection, and reads all of its result in some form."""


def read_rows(connection: duckdb.DuckDBPyConnection, sql: str) -> list[tuple[Any, ...]]:
    return connection.execute(sql).fetchall()


def read_arrays(connection: duckdb.DuckDBPyConnection, sql: str) -> dict[str, Any]:
    return connection.execute(sql).fetchnumpy()


class RenderedSQL(NamedTuple):
    """A statement as text, which can be kept and run many times."""

    text: str
    is_wide: bool = False


def _is_wide(statement: Expr, sql: str) -> bool:
    if sql.count(", ") < WIDE_FROM_COLUMNS - 1:  # far quicker than the walk
        return False
    parts = statement.walk(prune=lambda node: not isinstance(node, _STRUCTURE))
    return any(isinstance(each, exp.Select) and len(each.expressions) >= WIDE_FROM_COLUMNS for each in parts)


class DuckDBSession(Statements):
    dialect: DuckDBDialect

    def __init__(self, connection: duckdb.DuckDBPyConnection, observer: Observer) -> None:
        super().__init__(observer)
        self.connection, self.dialect = connection, DuckDBDialect()
        self.settings = DuckDBSettings(connection, self.run)
        self._known_home: tuple[str, str] | None = None

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """Run fixed SQL text, with values as parameters."""
        self.observer.statement(sql)
        with explained():
            # Results are lazy, and one left unfinished blocks the next call.
            return self.connection.execute(sql, parameters).fetchall()

    def rows(self, statement: Expr) -> list[tuple[Any, ...]]:
        return self.fetch(self.rendered(statement), read_rows)

    def arrays(self, query: Expr) -> list[Array]:
        return list(self.fetch(self.rendered(query), read_arrays).values())

    def rendered(self, statement: Expr) -> RenderedSQL:
        sql = self.dialect.render(statement)
        return RenderedSQL(sql, _is_wide(statement, sql))

    def fetch(self, statement: RenderedSQL, read: Read[Fetched]) -> Fetched:
        # The time of these two optimizers grows with the square of the columns.
        slow = "common_subexpressions", "projection_placement"
        with self.settings.without_optimizers(*slow) if statement.is_wide else nullcontext(), explained():
            self.observer.statement(statement.text)
            return read(self.connection, statement.text)

    def user_query(self, text: str) -> QueryResult:
        self.settings.end_command()
        try:
            with explained():
                kinds = [each.type for each in self.connection.extract_statements(text)]
            if not kinds:
                return QueryResult([], [])
            with nullcontext() if kinds == [duckdb.StatementType.TRANSACTION] else self.transaction():
                rows = self.run(text)
                self.observer.finishing()
                columns = [column[0] for column in self.connection.description or []]
                is_status = columns in (["Count"], ["Success"]) and kinds[-1] != duckdb.StatementType.SELECT
                return (Status if is_status else QueryResult)(columns, rows)
        except DatabaseError as error:
            raise DatabaseError(error.cause, self.advice(error)) from error

    def advice(self, error: DatabaseError) -> str:
        hints = [line for line in str(error.__cause__).splitlines() if line.startswith(("Did you", "Cand"))]
        return " ".join(hints) or super().advice(error)

    @contextmanager
    def read_only_query(self, query: str) -> Iterator[exp.Select]:
        # A read-only transaction still allows temporary tables.
        with (
            self.settings.for_users_sql(),
            self.transaction("BEGIN TRANSACTION READ ONLY"),
            super().read_only_query(query) as rows,
        ):
            yield rows

    def in_transaction(self) -> bool:
        return self.run("SELECT txid_current()") == self.run("SELECT txid_current()")

    @contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[None]:
        if self.in_transaction():
            yield  # one is open already, and whoever opened it will end it
            return
        self.run(begin)
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(duckdb.Error):
                self.connection.rollback()
            raise

    def savepoint(self) -> AbstractContextManager[None]:
        return nullcontext()  # DuckDB has no savepoints, nor privileges; `replace` undoes its own steps

    def columns(self, table: exp.Table) -> tuple[Column, ...]:
        return tuple(column_of_type(row[0], row[1]) for row in self.rows(exp.Describe(this=table)))

    def home(self) -> tuple[str, str]:
        """Return the current catalog and the search path."""
        if self._known_home is None or not self.scopes:
            [self._known_home] = self.run("SELECT current_database(), current_setting('search_path')")
        return self._known_home
