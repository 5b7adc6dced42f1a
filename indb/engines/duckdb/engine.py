"""The DuckDB engine, assembled from its session, tables, work tables and store."""

from contextlib import AbstractContextManager

import duckdb

from indb.engines.base import Engine, Files
from indb.engines.duckdb.session import DuckDBSession
from indb.engines.duckdb.store import DuckDBStore
from indb.engines.duckdb.tables import DuckDBTables
from indb.engines.duckdb.work import DuckDBWork
from indb.engines.statements import Observer


class _OwnFiles(Files):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def local(self) -> Engine:
        return self._engine


class DuckDBEngine(DuckDBSession, Engine):
    def __init__(self, connection: duckdb.DuckDBPyConnection, observer: Observer, owned: bool) -> None:
        super().__init__(connection, observer)
        self.tables, self.work, self.files = DuckDBTables(self), DuckDBWork(self), _OwnFiles(self)
        self.store = DuckDBStore(self, self.tables)
        self._owned = owned
        if owned:  # DuckDB's progress bar would draw on standard output
            self.run("SET enable_progress_bar = false")

    def _command(self) -> AbstractContextManager[None]:
        self._known_home = None
        return self.settings.for_command()

    def within_memory(self, extra_bytes: int) -> AbstractContextManager[None]:
        return self.settings.limited_memory(extra_bytes)

    def interrupt(self) -> None:
        self.connection.interrupt()

    def close(self) -> None:
        if self._owned:
            self.connection.close()
