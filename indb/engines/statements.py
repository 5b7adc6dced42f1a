"""Running statements on a connection. The other parts of an engine are built on this."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlglot import exp

from indb.core.arrays import Array
from indb.core.errors import DatabaseError
from indb.core.frames import ColumnLists, columns_of
from indb.core.sections import Cell, Result, Section, Verbatim, counted
from indb.engines.relation import CATALOG_SCHEMA
from indb.engines.user_sql import as_written
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import Column

SEE_SQL = "Run with --show-sql to see the statement."
CORRECT_QUERY = "Correct the query."
WRITE_LIMITS = "Write them as in --threads 4 --memory-limit 2GB."
MAX_ROWS_SHOWN = 1_000


def first_line(message: object) -> str:
    """Return the first line of a driver's error message, as a sentence."""
    return str(message).strip().partition("\n")[0].rstrip(".!") + "."


def _ignore(*_: str) -> None:
    pass


@dataclass(frozen=True)
class Observer:
    """Callbacks that are told of each statement, and of each stage of long work."""

    statement: Callable[[str], None] = _ignore
    progress: Callable[[str], None] = _ignore
    finishing: Callable[[], None] = _ignore
    """Called when the command's changes are about to take effect, so that it is too late to stop it."""
    resuming: Callable[[], None] = _ignore
    """Called when a script goes on to its next statement, which can be stopped again."""


def _cell(value: object) -> Cell:
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float | Decimal):
        return Verbatim(f"{value:.10g}" if isinstance(value, float) else value)
    return Verbatim("NULL") if value is None else str(value)


@dataclass(frozen=True, repr=False)
class QueryResult(Result):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def main_table(self) -> ColumnLists:
        return columns_of(self.columns, self.rows)

    def sections(self) -> list[Section]:
        if not self.columns:
            return [Section(lines=["Done."])]
        rows = [[_cell(value) for value in row] for row in self.rows[:MAX_ROWS_SHOWN]]
        about = f"The first {MAX_ROWS_SHOWN:,} of {counted(len(self.rows), 'row')}; --json prints all"
        return [Section(about if len(self.rows) > len(rows) else "", header=self.columns, rows=rows)]


@dataclass(frozen=True, repr=False)
class Status(QueryResult):
    """What a statement that changes something returns on DuckDB: a lone "Count" or "Success" column."""

    def sections(self) -> list[Section]:
        count = self.rows[0][0] if self.rows and self.columns == ["Count"] else None
        return [Section(lines=["Done." if count is None else f"Done: {counted(count, 'row')}."])]


class Statements(ABC):
    dialect: Dialect
    has_transactions = True

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.catalog_schema = CATALOG_SCHEMA
        self.threads: int | None = None
        """The user's limit on threads, which work done in Python honours too."""
        self.scopes: list[ExitStack] = []
        """The clean-up of each open `Engine.scratch`, outermost first. It runs after the scope's tables are dropped."""

    @abstractmethod
    def rows(self, statement: Expr) -> list[tuple[Any, ...]]:
        """Run a statement and return its rows, if it has any."""

    @abstractmethod
    def arrays(self, query: Expr) -> list[Array]:
        """Run a query that gives only numbers and no NULL, and return one array for each column."""

    @abstractmethod
    def user_query(self, text: str) -> QueryResult:
        """Run SQL that the user wrote."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Open a transaction, whose writes take effect together or not at all."""

    @abstractmethod
    def columns(self, table: exp.Table) -> tuple[Column, ...]: ...

    def read_only_query(self, query: str) -> AbstractContextManager[exp.Select]:
        """Yield a user's SELECT, to be read once inside the block. The engine keeps it from writing, if it can."""
        return nullcontext(as_written(f"({query})"))

    def advice(self, error: DatabaseError) -> str:
        """Return the remedy for an error in SQL that the user wrote."""
        return CORRECT_QUERY if error.remedy == SEE_SQL else error.remedy

    def savepoint(self) -> AbstractContextManager[None]:
        """Wrap a step that may fail, so that the command can go on afterwards."""
        return self.transaction()

    def autocommitting(self) -> AbstractContextManager[None]:
        """Keep the driver from beginning a transaction by itself, unless one is open already."""
        return nullcontext()

    def in_transaction(self) -> bool:
        return False

    def progress(self, stage: str) -> None:
        self.observer.progress(stage)

    def before_change(self) -> None:
        """Announce a write that users will see. Without transactions, the command can no longer be stopped after it."""
        if not self.has_transactions:
            self.observer.finishing()
