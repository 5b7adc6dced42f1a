"""Reading DuckDB's own catalog: names and column types."""

import sqlglot
from sqlglot import exp

from indb import expr as q
from indb.engines.relation import Column, Kind

_KINDS: dict[str, Kind] = {
    "BOOLEAN": "boolean",
    "FLOAT": "real",
    "DOUBLE": "real",
    "VARCHAR": "text",
    "UUID": "text",
    "ENUM": "text",
    "DATE": "date",
}


def described(name: str, type_name: str) -> Column:
    base = type_name.partition("(")[0]
    kind: Kind
    if type_name.endswith("]"):
        kind = "other"
    elif base == "DECIMAL":
        kind = "integer" if type_name.endswith(",0)") else "real"
    elif base.endswith(("INT", "INTEGER")):
        kind = "integer"
    elif base.startswith("TIME"):
        kind = "timestamp" if base.startswith("TIMESTAMP") else "time"
    else:
        kind = _KINDS.get(base, "other")
    members = q.data_type(type_name).expressions if (base, kind) == ("ENUM", "text") else []
    return Column(name, type_name, kind, tuple(member.name for member in members))


def spellings(name: str) -> list[list[str]]:
    """The ways to read a name: as it stands, so that `my.table` or `Order Lines` works, then as SQL."""
    readings = [[name]]
    try:
        parts = sqlglot.parse_one(name, into=exp.Table, dialect="duckdb")
    except sqlglot.errors.SqlglotError:
        return [*readings, name.split(".")]
    if parts.alias or not all(isinstance(part, exp.Identifier) for part in parts.parts):
        return [*readings, name.split(".")]
    return [*readings, [part.name for part in parts.parts]]


LISTING = """
SELECT database_name, schema_name, table_name, 'table', coalesce(comment, '') FROM duckdb_tables()
UNION ALL
SELECT database_name, schema_name, view_name, 'view', coalesce(comment, '') FROM duckdb_views()
WHERE NOT internal
"""
