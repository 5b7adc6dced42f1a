"""A psycopg connection: opening it, running SQL on it, and explaining its errors."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import Any

import numpy as np
import psycopg
from psycopg import errors, sql
from psycopg.abc import Buffer, Params
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from sqlglot import exp

from indb.core.arrays import Array
from indb.core.errors import DatabaseError, UsageError, listed
from indb.engines.postgres.dialect import PostgresDialect
from indb.engines.postgres.encoding import ServerEncoding
from indb.engines.statements import SEE_SQL, Observer, Statements, first_line
from indb.sqlgen import expr as q

Connection = psycopg.Connection[Any]

OLDEST_SERVER = 15
CONNECT_SECONDS = 10
ROWS_PER_INSERT = 1_000

_ARRAY_TYPES = {"int2": np.int16, "int4": np.int32, "int8": np.int64, "float8": np.float64, "bool": np.bool_}

_SHAPE = (
    "SELECT quote_ident(name), format_type(type, NULL) FROM unnest(%s::text[], %s::oid[]) AS c(name, type)"
)

# As bytes, because psycopg decodes no text while the client's encoding is SQL_ASCII.
_CURRENT = "SELECT convert_to(current_setting(name), 'UTF8') FROM unnest(%s::text[]) AS s(name)"
_ASSIGN = "SELECT set_config(name, value, %s) FROM unnest(%s::text[], %s::text[]) AS s(name, value)"

_REMEDIES: dict[type[psycopg.Error], str] = {
    errors.InsufficientPrivilege: "Ask for that privilege, or name a schema of your own with --schema or --into.",
    errors.ReadOnlySqlTransaction: "Connect to the primary server, as a role that may make temporary tables.",
    errors.QueryCanceled: "Raise statement_timeout, or ask who cancelled it.",
    errors.DependentObjectsStillExist: "Drop what depends on it first, or choose another name.",
    errors.TooManyColumns: "Use fewer columns, with --features or --top-features.",
    errors.NumericValueOutOfRange: "Rescale the column that holds extreme values.",
    errors.UntranslatableCharacter: "Use a database whose encoding is UTF8, or leave that text out.",
    errors.DiskFull: "Free some space on the server, or use fewer rows with --where.",
}


def _sentence(error: psycopg.Error) -> str:
    text = first_line(error.diag.message_primary or error).rstrip(".")
    # The details of other errors may quote rows.
    if isinstance(error, errors.DependentObjectsStillExist | errors.FeatureNotSupported):
        text += f": {listed(detail.splitlines())}" if (detail := error.diag.message_detail) else ""
    return text.rstrip(".") + "."


def _is_about_temporary_tables(error: psycopg.Error) -> bool:
    """Whether the error is about temporary tables. Messages may be translated, so the function that raised it is checked too."""
    return error.diag.source_function == "InitTempTableNamespace" or "pg_temp" in str(error)


def _without_nan(row: Sequence[object]) -> list[object]:
    return [None if isinstance(value, float) and math.isnan(value) else value for value in row]


def open_connection(address: str) -> Connection:
    """Connect to PostgreSQL. No error message repeats the address, which may hold a password."""
    try:
        parts = {name: str(value) for name, value in conninfo_to_dict(address).items()}
    except (psycopg.Error, UnicodeError):
        parts = None
    # An @ that is left over belongs to a password that was cut in the wrong place.
    if parts is None or any("@" in parts.get(name, "") for name in ("host", "port", "dbname")):
        remedy = "Write postgresql://USER@HOST:PORT/DATABASE, and percent-encode any @, / or % in a password."
        raise UsageError("The PostgreSQL address cannot be read.", remedy)
    defaults = {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "indb"}
    try:
        settings: dict[str, Any] = defaults | parts | {"client_encoding": "UTF8"}
        return psycopg.connect(**settings, autocommit=True)
    except psycopg.Error as error:
        cause = f"PostgreSQL cannot be reached: {_sentence(error).removeprefix('connection failed: ')}"
        raise DatabaseError(cause, "Check the address that --db names, the role and its password.") from None


class _PlainNumbers(Loader):
    """Loads a NUMERIC, such as a sum of integers, as an int or a float."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


class PostgresSession(Statements):
    dialect: PostgresDialect

    def __init__(self, connection: Connection, observer: Observer) -> None:
        super().__init__(observer)
        self.connection = connection
        self._interrupted = False
        self.submitter: str | None = None
        """The role for which this session runs a job."""
        name = None if connection.closed else connection.info.parameter_status("server_encoding")
        self.dialect = PostgresDialect(ServerEncoding(name or "UTF8"))
        if not connection.closed and connection.info.server_version < OLDEST_SERVER * 10_000:
            cause = f"The server runs PostgreSQL {connection.info.server_version // 10_000}."
            raise DatabaseError(cause, f"indb needs {OLDEST_SERVER} or later.")

    def in_transaction(self) -> bool:
        return self.connection.info.transaction_status != TransactionStatus.IDLE

    @contextmanager
    def cursor(self, statement: str, remedy: str = SEE_SQL) -> Iterator[psycopg.Cursor[tuple[Any, ...]]]:
        """Yield a plain cursor for the statement, whatever cursor and row factories the user's connection has."""
        self.observer.statement(statement)
        with self.explained(remedy), psycopg.Cursor(self.connection, row_factory=tuple_row) as cursor:
            yield cursor

    def run(self, statement: str, parameters: Params | None = None) -> list[tuple[Any, ...]]:
        with self.cursor(statement) as cursor:
            cursor.adapters.register_loader("numeric", _PlainNumbers)
            cursor.execute(statement, parameters, prepare=False)
            return cursor.fetchall() if cursor.description else []

    def rows(self, statement: q.Expr) -> list[tuple[Any, ...]]:
        return self.run(self.dialect.render(statement))

    def attempt(self, statement: str, parameters: Params | None = None) -> list[tuple[Any, ...]] | None:
        """Run a statement, and return None if it fails. A failure leaves any open transaction as it was."""
        with suppress(DatabaseError), self.transaction():
            return self.run(statement, parameters)
        return None

    def arrays(self, query: q.Expr | str) -> list[Array]:
        query = query if isinstance(query, str) else self.dialect.render(query)
        with self.cursor(query) as cursor:
            cursor.adapters.register_loader("numeric", _PlainNumbers)
            rows = cursor.execute(query, prepare=False).fetchall()
            kinds = [_ARRAY_TYPES.get(column.type_display) for column in cursor.description or []]
        return [np.array([row[index] for row in rows], kind) for index, kind in enumerate(kinds)]

    def copy_rows(self, table: exp.Table, rows: Iterable[Sequence[object]]) -> None:
        statement = f"COPY {self.dialect.render(table)} FROM STDIN"
        with self.cursor(statement) as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(_without_nan(row))

    def insert_rows(self, table: exp.Table, rows: Iterable[Sequence[object]]) -> None:
        """Add rows by INSERT, as row security forbids the faster COPY. It is not prepared, since a connection pooler
        may forbid that."""
        insert = f"INSERT INTO {self.dialect.render(table)} VALUES "
        literals = (map(sql.Literal, _without_nan(row)) for row in rows)
        tuples = (sql.SQL("({})").format(sql.SQL(",").join(each)) for each in literals)
        with self.cursor(f"{insert}-- rows from the client") as cursor:
            while batch := list(islice(tuples, ROWS_PER_INSERT)):
                cursor.execute(sql.SQL(insert) + sql.SQL(",").join(batch), prepare=False)

    def result_columns(self, query: str) -> list[tuple[str, str]]:
        """Return the quoted name and the type of each column of a query that has no rows."""
        with self.cursor(query) as cursor:
            columns = cursor.execute(query, prepare=False).description or []
        return self.run(_SHAPE, [[each.name for each in columns], [each.type_code for each in columns]])

    def compose(self, template: str, **parts: sql.Composable) -> str:
        """Fill in the template of a statement that sqlglot does not know. psycopg quotes the names and values."""
        return sql.SQL(template).format(**parts).as_string(self.connection)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction, or a savepoint if one is open already."""
        with self.explained(), self.connection.transaction():
            yield
            if self.connection.info.transaction_status == TransactionStatus.INERROR:
                # COMMIT would roll back silently.
                raise DatabaseError("A statement failed, so nothing was stored.", SEE_SQL)

    @contextmanager
    def with_settings(self, values: Mapping[str, str], optional: bool = False) -> Iterator[None]:
        """Change settings for the block, locally if in a transaction. If they are optional, the server may refuse them."""
        names, is_local = list(values), self.in_transaction()
        before = self.run(_CURRENT, [names])
        may_fail = suppress(DatabaseError) if optional else nullcontext()
        with may_fail, self.transaction() if optional else nullcontext():
            self.run(_ASSIGN, [is_local, names, list(values.values())])
        try:
            yield
        finally:
            with suppress(DatabaseError):  # rolling back a failed transaction restores them too
                self.run(_ASSIGN, [is_local, names, [value.decode() for (value,) in before]])

    @contextmanager
    def as_role(self, role: str) -> Iterator[None]:
        """Act as another role for the block, inside a transaction. The role "none" means the one that logged in."""
        [(before,)] = self.run("SELECT current_setting('role')")
        with self.transaction():
            self.run("SELECT set_config('role', %s, true)", [role])
            yield
            self.run("SELECT set_config('role', %s, true)", [before])

    @contextmanager
    def explained(self, fallback: str = SEE_SQL) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if self._interrupted and isinstance(error, errors.QueryCanceled):
                raise KeyboardInterrupt from None
            remedy = _REMEDIES.get(type(error)) or error.diag.message_hint
            if self.connection.closed:
                remedy = "The connection is closed; connect again."
            if str(error).startswith("must be owner"):
                remedy = "Ask its owner to run this, or to give it to your team with ALTER … OWNER TO."
            if isinstance(error, errors.InsufficientPrivilege) and _is_about_temporary_tables(error):
                remedy = self._temporary_remedy()
            if isinstance(error, errors.RaiseException) and " holds rows of " in str(error):
                remedy = "Ask its maker to share it, or ask for SELECT on the table that it was trained on."
            if "statement pooling" in str(error):
                remedy = "indb needs transactions: use transaction or session pooling."
            raise DatabaseError(_sentence(error), remedy or fallback) from error

    def _temporary_remedy(self) -> str:
        info = self.connection.info
        database, role = (self.dialect.render(q.name(each)) for each in (info.dbname, info.user))
        return f"indb works in temporary tables. Ask for: GRANT TEMPORARY ON DATABASE {database} TO {role}"
