"""A SparkSession: opening it, running SQL on it, and explaining its errors."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from decimal import Decimal
from typing import Any

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType
from sqlglot import exp

from indb.core.errors import DatabaseError, UsageError
from indb.engines.spark.dialect import SparkDialect
from indb.engines.spark.settings import SparkSettings
from indb.engines.statements import SEE_SQL, Observer, Statements, first_line
from indb.sqlgen.expr import Expr

OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
RETRIES = 4
"""How often the first request is retried. By default the client would try a server that is down for ten minutes."""


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value


def open_session(address: str) -> SparkSession:
    """Connect to a Spark Connect server. No error message repeats the address, which may hold a token."""
    # indb exchanges Arrow tables, so which pandas PySpark prefers is no concern of its users.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    try:
        spark: Any = ConnectSession(address)
    except (PySparkException, ValueError):
        raise UsageError("The Spark Connect address cannot be read.", "Write sc://HOST:PORT.") from None
    patient = list(spark.client.get_retry_policies())
    spark.client.set_retry_policies([DefaultPolicy(max_retries=RETRIES)])
    try:
        spark.conf.get("spark.sql.session.timeZone")
    except PySparkException:
        spark.client.close()
        cause = "The Spark Connect server does not answer, or refuses the connection."
        raise DatabaseError(cause, "Check the address and any token that --db names.") from None
    spark.client.set_retry_policies(patient)
    return spark  # type: ignore[no-any-return]


class SparkStatements(Statements):
    dialect: SparkDialect
    has_transactions = False

    def __init__(self, spark: SparkSession, observer: Observer) -> None:
        super().__init__(observer)
        self.spark, self.dialect = spark, SparkDialect()
        self._settings, self._interrupted = SparkSettings(spark), False

    @contextmanager
    def frame(self, statement: Expr | str, remedy: str = SEE_SQL) -> Iterator[DataFrame]:
        """Yield the statement's DataFrame. Use it inside the block: a query runs only then, and its errors are explained."""
        text = statement if isinstance(statement, str) else self.dialect.render(statement)
        self.observer.statement(text)
        with self.explained(remedy):
            yield self.spark.sql(text)

    def run(self, statement: str) -> list[tuple[Any, ...]]:
        with self.frame(statement) as frame:
            return [tuple(row) for row in frame.collect()]

    def execute(self, command: str) -> None:
        with self.frame(command):
            pass

    def rows(self, statement: Expr) -> list[tuple[Any, ...]]:
        text = self.dialect.render(statement)
        if not isinstance(statement, exp.Query):
            self.execute(text)
            return []
        return [tuple(map(_plain, row)) for row in self.run(text)]

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def exists(self, table: exp.Table) -> bool:
        with self.explained():
            return self.spark.catalog.tableExists(self.dialect.render(table))

    def schema_of(self, table: exp.Table) -> StructType:
        with self.explained():
            return self.spark.table(self.dialect.render(table)).schema

    @contextmanager
    def settings(self, values: Mapping[str, str], required: bool = False) -> Iterator[None]:
        """Change settings for the block. Those that the server forbids are skipped, unless they are `required`. That is
        safe for a setting that only saves time, and for Spark's default, which the user cannot have changed either."""
        with ExitStack() as restoring:
            with self.explained():
                refused = restoring.enter_context(self._settings.changed(values))
            if refused and required:
                raise DatabaseError(
                    f"This Spark forbids changing {refused[0]}, which this command needs.",
                    "Run it on a cluster that allows that. On Databricks, use classic compute, not serverless.",
                )
            yield

    def setting(self, name: str) -> str | None:
        """Return a setting's value, or None if the server forbids reading it."""
        with self.explained(), suppress(AnalysisException):
            return self.spark.conf.get(name)
        return None

    @contextmanager
    def explained(self, remedy: str = SEE_SQL) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not re.match(r"pyspark|py4j|grpc", type(error).__module__):
                raise
            if self._interrupted:
                self._interrupted = False
                raise KeyboardInterrupt from None
            message = str(getattr(error, "java_exception", error)).partition(" SQLSTATE")[0]
            raise DatabaseError(first_line(message), remedy) from error
