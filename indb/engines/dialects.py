"""The dialects that `export` writes."""

import sqlglot

from indb.engines.dialect import Dialect
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.errors import UsageError, suggestion
from indb.expr import Expr

EXECUTED = ("duckdb", "postgres", "spark", "sqlite")
"""Those whose queries the tests run."""
_NOT_SQL = ("", "dax", "prql", "tableau")


class _Translated(Dialect):
    def render(self, statement: Expr, pretty: bool = False) -> str:
        # sqlglot's rules for these dialects change nodes in place, and indb shares nodes.
        return super().render(statement.copy(), pretty)


def dialect_named(name: str) -> Dialect:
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
            from indb.engines.sqlite import SQLiteDialect

            return SQLiteDialect()
    others = sorted({each.value for each in sqlglot.Dialects} - {*EXECUTED, *_NOT_SQL})
    if name.lower() not in others:
        raise UsageError(f'There is no dialect "{name}".', suggestion(name, [*EXECUTED, *others], "dialects"))
    return _Translated(name.lower())
