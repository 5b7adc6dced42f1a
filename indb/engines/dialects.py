"""The dialects that `export` writes."""

from collections.abc import Sequence

from indb.core.errors import UsageError, suggestion
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column

TESTED_DIALECTS = ("duckdb", "postgres", "spark", "sqlite", "mysql", "trino", "clickhouse")
"""The dialects whose exported queries the tests run on a real engine."""
EXPORT_DIALECTS = (*TESTED_DIALECTS, "bigquery", "snowflake", "redshift", "tsql")
JOINING_DIALECTS = ("duckdb", "postgres", "spark")
"""The dialects in which a query can compute aggregates of related tables."""


def dialect_named(name: str, inputs: Sequence[Column]) -> Dialect:
    """Return the dialect of this name. `inputs` are the columns that the query will read."""
    match name.lower():
        case "duckdb":
            return DuckDBDialect()
        case "postgres" | "postgresql":
            from indb.engines.postgres.dialect import PostgresDialect

            return PostgresDialect()
        case "spark":
            from indb.engines.spark.dialect import SparkDialect

            return SparkDialect()
        case "sqlite":
            from indb.sqlgen.exports.sqlite import SQLiteDialect

            return SQLiteDialect(inputs)
        case offered if offered in EXPORT_DIALECTS:
            from indb.sqlgen.exports.checked import checked_dialect

            return checked_dialect(offered, inputs)
    cause = f'indb does not write the dialect "{name}".'
    raise UsageError(cause, suggestion(name, EXPORT_DIALECTS, "dialects"))
