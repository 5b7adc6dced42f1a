"""The Spark engine, assembled from its parts, and the session settings that each command uses."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from sqlglot import exp

from indb.core.arrays import Array
from indb.engines.base import Engine
from indb.engines.spark.session import SparkStatements
from indb.engines.spark.store import SparkStore
from indb.engines.spark.tables import SparkTables, column_of
from indb.engines.spark.transfer import SparkFiles
from indb.engines.spark.work import SparkWork, as_arrays
from indb.engines.statements import CORRECT_QUERY, Observer, QueryResult
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import Column

COMMAND_SETTINGS = {
    # Java does not compile a method longer than this. With the limit, Spark generates several short ones instead.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # A quoted name would otherwise be read as a pattern.
    "spark.sql.parser.quotedRegexColumnNames": "false",
}


class SparkEngine(SparkStatements, Engine):
    files: SparkFiles

    def __init__(self, spark: SparkSession, observer: Observer, owned: bool) -> None:
        super().__init__(spark, observer)
        self.tables, work = SparkTables(self), SparkWork(self)
        self.work, self.store, self.files = work, SparkStore(self, self.tables), SparkFiles(self, work)
        self._owned, self._tag = owned, f"indb-{secrets.token_hex(6)}"

    @contextmanager
    def _command(self) -> Iterator[None]:
        """Set the session up for a command. Its jobs carry a tag, so that an interrupt spares the session's other work."""
        self._interrupted = False
        with self.explained():
            self.spark.addTag(self._tag)
        # Spark Connect attaches a checkpoint to the thread's active session, whichever session made it.
        active = getattr(self.spark, "_active_session", None) or SimpleNamespace()
        earlier, active.session = getattr(active, "session", None), self.spark
        try:
            with self.settings(COMMAND_SETTINGS):
                yield
        except KeyboardInterrupt:
            self.interrupt()
            raise
        finally:
            active.session = earlier
            self.spark.removeTag(self._tag)

    def arrays(self, query: Expr) -> list[Array]:
        with self.frame(query) as frame:
            return as_arrays(frame.toArrow())

    def user_query(self, text: str) -> QueryResult:
        with self.frame(text, CORRECT_QUERY) as frame:
            return QueryResult(list(frame.columns), [tuple(row) for row in frame.collect()])

    def columns(self, table: exp.Table) -> tuple[Column, ...]:
        return tuple(map(column_of, self.schema_of(table)))

    def user_name(self) -> str:
        return str(self.run("SELECT current_user()")[0][0])

    def interrupt(self) -> None:
        self.files.interrupt()
        self._interrupted = True
        with suppress(PySparkException):
            self.spark.interruptTag(self._tag)

    def close(self) -> None:
        if self._owned:
            self.spark.stop()
