"""A psycopg connection: opening it, running SQL on it, and explaining its errors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import psycopg
from psycopg import errors, sql
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from indb.engines.base import Array, Observer
from indb.errors import DatabaseError, UsageError

Connection = psycopg.Connection[Any]

OLDEST_SERVER = 15
CONNECT_SECONDS = 10

_ARRAY_TYPES = {"int2": np.int16, "int4": np.int32, "int8": np.int64, "float8": np.float64, "bool": np.bool_}

_REMEDIES: dict[type[psycopg.Error], str] = {
    errors.InsufficientPrivilege: "Ask for that privilege, or name a schema of your own with --schema or --into.",
    errors.ReadOnlySqlTransaction: "Connect to the primary server, as a role that may make temporary tables.",
    errors.QueryCanceled: "Raise statement_timeout, or ask who cancelled it.",
    errors.DependentObjectsStillExist: "Drop what depends on it first, or choose another name.",
    errors.TooManyColumns: "Use fewer columns, with --features or --top-features.",
    errors.NumericValueOutOfRange: "Rescale the column that holds extreme values.",
    errors.DiskFull: "Free some space on the server, or use fewer rows with --where.",
}


def _sentence(error: psycopg.Error) -> str:
    text = error.diag.message_primary or str(error)
    return text.strip().partition("\n")[0].rstrip(".") + "."


def open_connection(address: str) -> Connection:
    """No message repeats the address, which may hold a password."""
    try:
        parts = {name: str(value) for name, value in conninfo_to_dict(address).items()}
    except (psycopg.Error, UnicodeError):
        parts = None
    # An @ that is left over belongs to a password that was cut in the wrong place.
    if parts is None or any("@" in parts.get(name, "") for name in ("host", "port", "dbname")):
        raise UsageError(
            "The PostgreSQL address cannot be read.",
            "Write postgresql://USER@HOST:PORT/DATABASE, and percent-encode any @, / or % in a password.",
        )
    defaults = {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "indb"}
    try:
        settings: dict[str, Any] = defaults | parts | {"client_encoding": "UTF8"}
        connection = psycopg.connect(**settings, autocommit=True)
    except psycopg.Error as error:
        raise DatabaseError(
            f"PostgreSQL cannot be reached: {_sentence(error).removeprefix('connection failed: ')}",
            "Check the address that --db names, the role and its password.",
        ) from None
    # Temporary tables have their own cache, which can be sized only before the first is used.
    connection.execute("SET temp_buffers = '256MB'")
    return connection


class _PlainNumbers(Loader):
    """Sums of integers arrive as NUMERIC."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


class Session:
    SEE_SQL = "Run with --show-sql to see the statement."

    def __init__(self, connection: Connection, observer: Observer) -> None:
        self.connection, self.observer = connection, observer
        self._interrupted = False
        if not connection.closed and connection.info.server_version < OLDEST_SERVER * 10_000:
            raise DatabaseError(
                f"The server runs PostgreSQL {connection.info.server_version // 10_000}.",
                f"indb needs {OLDEST_SERVER} or later.",
            )

    @property
    def is_idle(self) -> bool:
        return self.connection.info.transaction_status == TransactionStatus.IDLE

    @contextmanager
    def cursor(self, statement: str) -> Iterator[psycopg.Cursor[tuple[Any, ...]]]:
        """A cursor on which to run the statement, whatever factories the user's connection has."""
        self.observer.statement(statement)
        with self.explained(), psycopg.Cursor(self.connection, row_factory=tuple_row) as cursor:
            yield cursor

    def run(self, statement: str, parameters: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        with self.cursor(statement) as cursor:
            cursor.adapters.register_loader("numeric", _PlainNumbers)
            cursor.execute(statement, parameters, prepare=False)
            return cursor.fetchall() if cursor.description else []

    def arrays(self, query: str) -> list[Array]:
        with self.cursor(query) as cursor:
            cursor.adapters.register_loader("numeric", _PlainNumbers)
            rows = cursor.execute(query, prepare=False).fetchall()
            kinds = [_ARRAY_TYPES.get(column.type_display) for column in cursor.description or []]
        return [np.array([row[place] for row in rows], kind) for place, kind in enumerate(kinds)]

    def shape(self, query: str) -> str:
        """The columns of a query that has no rows, as a table's definition lists them."""
        with self.cursor(query) as cursor:
            return ", ".join(
                self.compose("{name} {type}", name=sql.Identifier(each.name), type=sql.SQL(each.type_display))
                for each in cursor.execute(query, prepare=False).description or []
            )

    def compose(self, template: str, **parts: sql.Composable) -> str:
        """For the statements that sqlglot does not know. psycopg quotes the names and values."""
        return sql.SQL(template).format(**parts).as_string(self.connection)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another, it is a savepoint."""
        with self.explained(), self.connection.transaction():
            yield

    @contextmanager
    def command(self) -> Iterator[None]:
        """Statements commit one by one, unless the user has a transaction open: then they join it."""
        self._interrupted = False
        if not self.is_idle:
            with self.transaction():
                yield
            return
        before, self.connection.autocommit = self.connection.autocommit, True
        try:
            yield
        finally:
            with suppress(psycopg.Error):
                self.connection.autocommit = before

    @contextmanager
    def settings(self, values: Mapping[str, str]) -> Iterator[None]:
        names = list(values)
        assign = "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS s(name, value)"
        before = self.run("SELECT current_setting(name) FROM unnest(%s::text[]) AS s(name)", [names])
        self.run(assign, [names, list(values.values())])
        try:
            yield
        finally:
            with suppress(DatabaseError):  # rolling back a failed transaction restores them too
                self.run(assign, [names, [value for (value,) in before]])

    @contextmanager
    def watching_client(self) -> Iterator[None]:
        """Have the server notice in mid-statement that the client was killed. Not every system can."""
        with ExitStack() as stack:
            with suppress(DatabaseError), self.transaction():
                stack.enter_context(self.settings({"client_connection_check_interval": "1s"}))
            yield

    def interrupt(self) -> None:
        self._interrupted = True
        with suppress(psycopg.Error):
            self.connection.cancel_safe(timeout=CONNECT_SECONDS)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if self._interrupted and isinstance(error, errors.QueryCanceled):
                raise KeyboardInterrupt from None
            remedy = _REMEDIES.get(type(error)) or error.diag.message_hint
            if self.connection.closed:
                remedy = "The connection is closed; connect again."
            raise DatabaseError(_sentence(error), remedy or self.SEE_SQL) from error
