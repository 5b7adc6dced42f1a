"""Choosing the engine for an address."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import duckdb

from indb.core.errors import DatabaseError, UsageError
from indb.engines.base import Engine
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.duckdb.files import IN_MEMORY, default_path, open_file
from indb.engines.relation import CATALOG_SCHEMA
from indb.engines.statements import Observer

if TYPE_CHECKING:
    import psycopg
    from pyspark.sql import SparkSession

Address: TypeAlias = (
    "str | os.PathLike[str] | duckdb.DuckDBPyConnection | psycopg.Connection[Any] | SparkSession | None"
)

_POSTGRES = re.compile(
    r"postgres(ql)?://|(?!\w+:)(.*\s)?(host|hostaddr|dbname|service|user|password)\s*=", re.DOTALL
)
_SQLALCHEMY = re.compile(r"^(postgres(?:ql)?)\+\w+(?=://)|^duckdb:///")
"""Matches what SQLAlchemy's URLs add: a driver's name, or a scheme before a path."""
_URL = re.compile(r"[^/]+:/.*@|[^/]+://")
_PREFIX = re.compile(r"([A-Za-z]\w+:|:memory:(?=.))")
"""Matches what DuckDB takes for an extension's name or a shared in-memory database, but not a drive letter."""
_SCHEMA = re.compile(r"[a-z_][a-z0-9_]{0,62}")


@contextmanager
def driver(extra: str, engine: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        cause = f"The driver for {engine} is not installed."
        raise DatabaseError(cause, f"In indb's folder, run: pip install '.[{extra}]'") from error


@dataclass
class Connector:
    address: Address = None
    read_only: bool = False
    threads: int | None = None
    memory_limit: str | None = None
    observer: Observer = field(default_factory=Observer)
    schema: str | None = None
    created: Path | None = None
    """The file that `open` made, if it made one."""

    def open(self, create: bool) -> Engine:
        schema = self.schema or os.environ.get("INDB_SCHEMA") or CATALOG_SCHEMA
        if not _SCHEMA.fullmatch(schema):
            cause = f"--schema cannot be {schema!r}."
            raise UsageError(cause, "Use lower-case letters, digits and underscores.")
        address = self._address()
        is_named = isinstance(address, str | os.PathLike)
        engine = (
            self._open_address(os.fspath(address), create) if is_named else self._wrap_connection(address)
        )
        engine.catalog_schema, engine.threads = schema, self.threads
        return engine

    def _address(self) -> Any:
        return self.address or os.environ.get("INDB_DB") or default_path()

    def names_postgres(self) -> bool:
        """Whether the address is that of a PostgreSQL server, so that any number of connections can be opened."""
        address = self._address()
        return isinstance(address, str) and bool(_POSTGRES.match(_SQLALCHEMY.sub(r"\1", address)))

    def _open_address(self, address: str, create: bool) -> Engine:
        address = _SQLALCHEMY.sub(r"\1", address)
        if _POSTGRES.match(address):
            with driver("postgres", "PostgreSQL"):
                from indb.engines.postgres.engine import PostgresEngine
                from indb.engines.postgres.session import open_connection
            server = open_connection(address)
            return PostgresEngine(server, self.observer, True, self.threads, self.memory_limit)
        if address.startswith("sc://"):
            self._refuse_limits("a Spark cluster", "Set them where the cluster is started.")
            with driver("spark", "Spark"):
                from indb.engines.spark.engine import SparkEngine
                from indb.engines.spark.session import open_session

                return SparkEngine(open_session(address), self.observer, owned=True)
        if _URL.match(address):  # the message omits the address, which may hold a password
            cause = "indb does not know this kind of address."
            raise UsageError(cause, "Give --db a DuckDB file, postgresql://… or sc://…")
        if prefix := _PREFIX.match(address):  # the rest may hold a token
            raise UsageError(
                f'indb does not open addresses that begin with "{prefix[0]}".',
                "In Python, pass an open connection: indb.connect(duckdb.connect(address)). "
                "For a local file of that name, put ./ before it.",
            )
        is_new = address != IN_MEMORY and not Path(address).exists()
        connection = open_file(address, create, self.read_only, self.threads, self.memory_limit)
        self.created = Path(address) if is_new else None
        return DuckDBEngine(connection, self.observer, owned=True)

    def _wrap_connection(self, connection: Any) -> Engine:
        self._refuse_limits("an open connection", "Set them on the connection.")
        # dbt wraps the connection, and passes its methods on.
        for each in (connection, getattr(getattr(connection, "register", None), "__self__", None)):
            if isinstance(each, duckdb.DuckDBPyConnection):
                return DuckDBEngine(each, self.observer, owned=False)
        # The classes are compared by name, so that checking for one driver does not import it.
        kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(connection).__mro__}
        if ("psycopg", "Connection") in kinds:
            from indb.engines.postgres.engine import PostgresEngine

            return PostgresEngine(connection, self.observer, owned=False)
        if ("pyspark", "SparkSession") in kinds:
            from indb.engines.spark.engine import SparkEngine

            return SparkEngine(connection, self.observer, owned=False)
        cause = f"indb cannot use a {type(connection).__name__} as a database."
        raise UsageError(cause, "Pass a path, a URL, a DuckDB or psycopg 3 connection, or a SparkSession.")

    def _refuse_limits(self, what: str, remedy: str) -> None:
        if self.threads is not None or self.memory_limit is not None:
            raise UsageError(f"indb does not change the limits of {what}.", remedy)
