"""The PostgreSQL engine, assembled from its parts, and the session settings that each command uses."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

import psycopg
from sqlglot import exp

from indb.core.errors import DatabaseError, UsageError
from indb.engines.base import Engine
from indb.engines.postgres.read_only import read_only_query
from indb.engines.postgres.session import CONNECT_SECONDS, Connection, PostgresSession
from indb.engines.postgres.store import PostgresStore
from indb.engines.postgres.tables import COLUMNS, PostgresTables, column_of
from indb.engines.postgres.transfer import PostgresFiles
from indb.engines.postgres.work import PostgresWork
from indb.engines.statements import CORRECT_QUERY, WRITE_LIMITS, Observer, QueryResult
from indb.sqlgen.kinds import Column

SETTINGS = {
    "jit": "off",  # compiling a large CASE takes ten times as long as running it
    "enable_mergejoin": "off",  # lacking statistics, the planner would sort work tables for small joins
    "enable_sort": "off",  # without statistics, it cannot tell that groups are few enough to hash
    "work_mem": "128MB",
    "synchronize_seqscans": "off",  # a scan starts at the first row, so that rows get the same numbers
    "default_transaction_isolation": "read committed",
    "client_encoding": "UTF8",
    "DateStyle": "ISO",
    "extra_float_digits": "1",  # doubles as text lose no digit
}


class PostgresEngine(PostgresSession, Engine):
    work: PostgresWork
    files: PostgresFiles

    def __init__(
        self,
        connection: Connection,
        observer: Observer,
        owned: bool,
        threads: int | None = None,
        memory_limit: str | None = None,
    ) -> None:
        super().__init__(connection, observer)
        self.work = PostgresWork(self)
        self.tables = PostgresTables(self, self.work)
        self.store = store = PostgresStore(self, self.tables)
        self.files = PostgresFiles(self, self.work)
        self.dialect.enum_type = store.enum_type
        self._owned, self._is_pooled = owned, False
        self._held = ExitStack()
        """The transaction and settings that the running command holds on the server."""
        self._sizes_temp_buffers = owned
        self._settings = dict(SETTINGS)
        if threads is not None:
            self._settings["max_parallel_workers_per_gather"] = str(threads - 1)
        if memory_limit is not None:
            self._settings["work_mem"] = memory_limit
        if (threads, memory_limit) != (None, None):
            try:
                with self._command():
                    pass
            except DatabaseError as error:
                self.close()
                raise UsageError(error.cause, WRITE_LIMITS) from error

    @contextmanager
    def _command(self) -> Iterator[None]:
        """Set the session up for a command. Statements commit one by one, or join the user's transaction if one is open.

        Between transactions, a pooler may lend the server's session to another client. So there a command is
        one transaction, and its settings and tables end with that.
        """
        self._interrupted = False
        with ExitStack() as stack:
            was_idle = not self.in_transaction()
            stack.enter_context(self.autocommitting())
            # A connection pooler reports a made-up process id to its client, which differs from the server's real one.
            self._is_pooled = self.run("SELECT pg_backend_pid()") != [(self.connection.info.backend_pid,)]
            self._held = stack.enter_context(ExitStack())
            if self._is_pooled or not was_idle:
                self._held.enter_context(self.transaction())
            if self._is_pooled and was_idle:
                self.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            self._held.enter_context(self.with_settings(self._settings))
            # The server then notices in mid-statement that the client was killed. Not every system can.
            self._held.enter_context(
                self.with_settings({"client_connection_check_interval": "1s"}, optional=True)
            )
            # Temporary tables have their own cache. Its size is fixed at their first use, for the whole session.
            if self._sizes_temp_buffers and not self._is_pooled:
                self.attempt("SET temp_buffers = '256MB'")
            self._sizes_temp_buffers = False
            with self.work.in_one_transaction() if self.in_transaction() else nullcontext():
                yield

    @contextmanager
    def autocommitting(self) -> Iterator[None]:
        before = self.connection.autocommit
        with suppress(psycopg.Error):  # psycopg refuses inside a transaction
            self.connection.autocommit = True
        try:
            yield
        finally:
            with suppress(psycopg.Error):
                self.connection.autocommit = before

    def user_query(self, text: str) -> QueryResult:
        if self._is_pooled:  # end the command's transaction, because the SQL may not run in one
            self._held.close()
        with self.cursor(text, CORRECT_QUERY) as cursor:
            cursor.execute(text, prepare=False)
            while cursor.nextset():
                pass
            columns = [column.name for column in cursor.description or []]
            return QueryResult(columns, cursor.fetchall() if columns else [])

    def read_only_query(self, query: str) -> AbstractContextManager[exp.Select]:
        return read_only_query(self, query)

    def advice(self, error: DatabaseError) -> str:
        if isinstance(error.__cause__, psycopg.errors.ReadOnlySqlTransaction):
            return "It may only read: make any change beforehand."
        if isinstance(error.__cause__, psycopg.errors.DuplicateColumn):
            return "Give each column a name of its own, with AS."
        return super().advice(error)

    def columns(self, table: exp.Table) -> tuple[Column, ...]:
        return tuple(column_of(*row) for row in self.run(COLUMNS, [self.dialect.render(table)]))

    def user_name(self) -> str:
        """Return a job's submitter, or else the login. The current role may be one that a whole team shares."""
        return self.submitter or str(self.run("SELECT session_user::text")[0][0])

    def interrupt(self) -> None:
        self.files.interrupt()
        self._interrupted = True
        with suppress(psycopg.Error):
            self.connection.cancel_safe(timeout=CONNECT_SECONDS)

    def close(self) -> None:
        if self._owned:
            self.connection.close()
