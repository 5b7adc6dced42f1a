"""Other engines that run an exported query on a copy of a table. Each gives rows as dictionaries."""

import json
import re
import secrets
import sqlite3
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import pytest
import sqlglot
from sqlglot import exp

from indb.engines.dialects import EXPORT_DIALECTS
from indb.sqlgen.kinds import NUMERAL
from tests import servers

DIALECTS = EXPORT_DIALECTS[EXPORT_DIALECTS.index("sqlite") :]
"""The dialects that indb exports for, but does not run on."""
DESTINATIONS = [
    *(pytest.param(name, marks=[pytest.mark.postgres] if name == "redshift" else []) for name in DIALECTS),
    "mariadb",
]

MYSQL_TYPES = {
    "VARCHAR": "VARCHAR(100)",  # whose default collation ignores case and accents
    "TIMESTAMP": "DATETIME(6)",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMP(6) NULL",
    "TIME": "TIME(6)",
}
TRINO_TYPES = {
    "FLOAT": "REAL",
    "TIMESTAMP": "TIMESTAMP(6)",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMP(6) WITH TIME ZONE",
}
CLICKHOUSE_TYPES = {
    "DATE": "Date32",
    **dict.fromkeys(["TIMESTAMP", "TIMESTAMP WITH TIME ZONE"], "DateTime64(6, 'UTC')"),
}
REDSHIFT_FUNCTIONS = """
    CREATE FUNCTION pg_temp.collated(text, text) RETURNS text RETURN $1;
    CREATE FUNCTION pg_temp.microseconds_between(timestamp, timestamp) RETURNS bigint
        RETURN extract(epoch FROM $2 - $1) * 1000000;
    CREATE FUNCTION pg_temp.microseconds_between(time, time) RETURNS bigint
        RETURN extract(epoch FROM $2 - $1) * 1000000"""
"""Stand-ins for the two functions that PostgreSQL lacks."""

_EVERYWHERE = "ABS CAST COALESCE EXP FLOOR GREATEST LEAST LOWER POWER SUBSTRING TRIM"
DOCUMENTED = {
    "tsql": (
        f"{_EVERYWHERE} DATEDIFF_BIG LEN LOG NCHAR SWITCHOFFSET TRY_CAST",
        "BIGINT, BIT, DATE, DATETIME2, FLOAT, INTEGER, NVARCHAR(MAX), TIME",
    ),
    "redshift": (
        f"{_EVERYWHERE} CHR COLLATE DATEDIFF LENGTH LN MOD",
        "BIGINT, DATE, DOUBLE PRECISION, INTEGER, TIME, TIMESTAMP, VARCHAR(65535)",
    ),
    "bigquery": (
        f"{_EVERYWHERE} CHR COLLATE DATETIME_DIFF LENGTH LN MOD REGEXP_CONTAINS SAFE_CAST TANH TIME_DIFF UNIX_MICROS",
        "DATE, DATETIME, FLOAT64, INT64, STRING",
    ),
    "snowflake": (
        f"{_EVERYWHERE} CHR COLLATE DATEDIFF DATE_PART LENGTH LN MOD REGEXP_LIKE TANH TRY_CAST",
        "BIGINT, DATE, DOUBLE, INTEGER, TIME, TIMESTAMP_NTZ, VARCHAR",
    ),
}
"""Functions and types from the manual of each engine that cannot be run. They are kept apart from indb's own lists."""


def assert_only_documented(query, dialect):
    """Check that a query uses only the functions and types in its engine's manual.

    This reads the text itself, because a parser would accept one engine's types and functions for another's.
    """
    functions, types = DOCUMENTED[dialect]
    string = r"'(?:[^'\\]|\\.)*'" if dialect in ("bigquery", "snowflake") else "'[^']*'"
    bare = re.sub(rf'--.*|{string}|"[^"]*"|`[^`]*`|\[[^]]*]', "?", query)
    for name in types.split(", "):
        bare = bare.replace(f" AS {name})", ")")
    assert re.findall(r" AS \w.*", bare) == []
    assert set(re.findall(r"(\w+)\(", bare)) <= set(functions.split())


def new_name():
    return f"indb_test_{secrets.token_hex(4)}"


def fetched(cursor):
    rows = cursor.fetchall()
    return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in rows]


def plain_rows(lab, table, has_nan=False):
    """Return a table's rows, with dates and times as ISO text in UTC, and NULL for NaN unless the engine has it."""

    def plain(name, type_name):
        if type_name == "DOUBLE" and not has_nan:
            return f'if(isfinite("{name}"), "{name}", NULL)'
        value = f"\"{name}\" AT TIME ZONE 'UTC'" if "ZONE" in type_name else f'"{name}"'
        return f"({value})::VARCHAR" if type_name.startswith(("DATE", "TIME")) else value

    return lab.rows(f"SELECT {', '.join(plain(*column) for column in lab.types(table).items())} FROM {table}")


def in_sqlite(lab, table, query):
    columns = [f'"{name}" COLLATE NOCASE' for name in lab.types(table)]
    with closing(sqlite3.connect(":memory:")) as other:
        other.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        other.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", plain_rows(lab, table)
        )
        return fetched(other.execute(query))


def in_mysql(lab, table, query, server="mysql"):
    url = urlsplit(servers.address(server))
    import pymysql

    name = new_name()
    columns = [f"`{column}` {MYSQL_TYPES.get(kind, kind)}" for column, kind in lab.types(table).items()]
    with pymysql.connect(
        host=url.hostname, port=url.port, user=url.username, password=url.password
    ) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        try:
            connection.select_db(name)
            cursor.execute("SET time_zone = '+00:00'")
            cursor.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            placeholders = ", ".join(["%s"] * len(columns))
            cursor.executemany(f"INSERT INTO {table} VALUES ({placeholders})", plain_rows(lab, table))
            # A statement that writes turns each warning about a value into an error.
            cursor.execute(f"CREATE TABLE scored AS\n{query}")
            cursor.execute(query)
            rows = fetched(cursor)
            cursor.execute("SET time_zone = '+05:30', sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
            cursor.execute("SET character_set_client = latin1, character_set_connection = latin1")
            if query.isascii():
                cursor.execute(query)
                outputs = [name for name in rows[0] if name not in lab.types(table)]
                assert [[row[name] for name in outputs] for row in fetched(cursor)] == [
                    [row[name] for name in outputs] for row in rows
                ], "the session's settings changed the scores"
            return rows
        finally:
            cursor.execute(f"DROP DATABASE {name}")


def in_trino(lab, table, query):
    url = urlsplit(servers.address("trino"))
    import trino

    def text(value):
        return value if value is None or isinstance(value, str) else json.dumps(value)

    def column(index, name, kind):
        cell = f"cells[{index}] || ' UTC'" if "ZONE" in kind else f"cells[{index}]"
        return f'CAST({cell} AS {TRINO_TYPES.get(kind, kind)}) AS "{name}"'

    columns = ", ".join(column(index, *each) for index, each in enumerate(lab.types(table).items(), 1))
    rows = json.dumps([[*map(text, row)] for row in plain_rows(lab, table, has_nan=True)]).replace("'", "''")
    source = f"UNNEST(CAST(JSON '{rows}' AS ARRAY(ARRAY(VARCHAR)))) r(cells)"
    with trino.dbapi.connect(
        url.hostname,
        url.port,
        user="test",
        catalog="memory",
        schema=(schema := new_name()),
        timezone="Asia/Kolkata",
    ) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE SCHEMA {schema}").fetchall()
        cursor.execute(f"CREATE TABLE {table} AS SELECT {columns} FROM {source}").fetchall()
        try:
            return fetched(cursor.execute(query.rstrip().rstrip(";")))
        finally:
            cursor.execute(f"DROP TABLE {table}").fetchall()
            cursor.execute(f"DROP SCHEMA {schema}").fetchall()


def in_clickhouse(lab, table, query):
    session = pytest.importorskip("chdb.session").Session()
    columns = (
        f'"{name}" Nullable({CLICKHOUSE_TYPES.get(kind, kind)})' for name, kind in lab.types(table).items()
    )
    rows = "\n".join(map(json.dumps, plain_rows(lab, table, has_nan=True)))
    with closing(session):
        session.query(f"CREATE TEMPORARY TABLE {table} ({', '.join(columns)})")
        session.query(f"INSERT INTO {table} FORMAT JSONCompactEachRow {rows}")
        session.query("SET session_timezone = 'Asia/Kolkata', output_format_json_quote_64bit_integers = 0")
        return json.loads(session.query(query, "JSON").bytes())["data"]


def on_postgres_as_redshift(lab, table, query):
    """Run a Redshift query on PostgreSQL, its ancestor, whose types are as strict and whose planner merges steps alike."""
    url = servers.address("postgres")
    import psycopg

    types = {
        name: kind.replace("DOUBLE", "FLOAT8") if kind != "FLOAT" else "REAL"
        for name, kind in lab.types(table).items()
    }
    columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
    query = re.sub(r"\bCOLLATE\(", "pg_temp.collated(", query)
    query = query.replace("DATEDIFF(MICROSECOND, ", "pg_temp.microseconds_between(")
    with psycopg.connect(url, options="-c TimeZone=UTC -c jit=off -c statement_timeout=120s") as connection:
        connection.execute(REDSHIFT_FUNCTIONS)
        connection.execute(f"CREATE TEMP TABLE {table} ({columns})")
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in plain_rows(lab, table, has_nan=True):
                copy.write_row(row)
        connection.execute("SET TimeZone = 'Asia/Kolkata'")
        return fetched(connection.execute(query))


def read_back(lab, query, dialect):
    """Parse a query in its dialect, and run it on DuckDB. This checks the grammar and the logic, but not the engine."""

    def translated(node):
        if isinstance(node, exp.Collate) or (isinstance(node, exp.Anonymous) and node.name == "COLLATE"):
            return (node.this if isinstance(node, exp.Collate) else node.expressions[0]).transform(translated)
        if dialect == "tsql" and isinstance(node, exp.DataType) and node.this == exp.DType.FLOAT:
            return exp.DataType.build("DOUBLE")
        if dialect == "tsql" and isinstance(node, exp.Add) and is_text(node):
            return exp.DPipe(
                this=node.this.transform(translated), expression=node.expression.transform(translated)
            )
        if dialect == "tsql" and isinstance(node, exp.DataType) and node.this == exp.DType.BIT:
            return exp.DataType.build("BOOLEAN")
        if isinstance(node, exp.Anonymous) and node.name == "NCHAR":
            return exp.Chr(expressions=node.expressions)
        # sqlglot casts times to dates.
        if isinstance(node, exp.DateDiff | exp.TsOrDsDiff) and dialect == "tsql":
            start, end = (
                next(node.args[key].find_all(exp.Column, exp.Literal)) for key in ("expression", "this")
            )
            if start.name == "00:00:00":
                return exp.func("epoch_us", end)
        if isinstance(node, exp.Like):  # only T-SQL's, whose patterns have classes of characters
            pattern = exp.Literal.string(node.expression.name.replace("%", ".*"))
            match = exp.func("regexp_full_match", node.this.transform(translated), pattern)
            return exp.not_(match) if node.args.get("negate") else match
        return node

    def is_text(node):
        node = node.unnest()
        return isinstance(node, exp.National) or (
            isinstance(node, exp.Add) and (is_text(node.this) or is_text(node.expression))
        )

    lab.rows("CREATE OR REPLACE TEMP MACRO switchoffset(x, zone) AS timezone('UTC', x)")
    lab.rows("SET TimeZone = 'UTC'")
    tree = sqlglot.parse_one(query, dialect=dialect).transform(translated)
    return fetched(lab.connection.execute(tree.sql("duckdb")))


def dialect_of(destination):
    return "mysql" if destination == "mariadb" else destination


def scored_in(destination, lab, table, query):
    run = {
        "sqlite": in_sqlite,
        "mysql": in_mysql,
        "mariadb": partial(in_mysql, server="mariadb"),
        "trino": in_trino,
        "clickhouse": in_clickhouse,
        "redshift": on_postgres_as_redshift,
    }.get(destination)
    return run(lab, table, query) if run else read_back(lab, query, destination)


def comparable(name, value):
    """Convert an output value to a form that is the same on every engine.

    Some engines give a boolean as 0 or 1, some lack NaN, and each writes a number as text in its own way.
    """
    if re.fullmatch(r"reason_\d+_value", name) and value:
        return None if value.lower() == "nan" else float(value) if re.fullmatch(NUMERAL, value) else value
    return int(value) if isinstance(value, bool) else value


def assert_scores_alike(lab, destination, table="t", model="m", **extras):
    """Run a model's export, compare every output with indb's own, and return the query."""
    query = lab.db.export(model, dialect=dialect_of(destination), table=table, include_rows=True, **extras)
    if destination in DOCUMENTED:
        assert_only_documented(query, destination)
    found = sorted(scored_in(destination, lab, table, query), key=lambda row: row["id"])
    lab.db.predict(model, table, into="expected", keep="id", replace=True, allow_unusable=True, **extras)
    expected = fetched(lab.connection.execute("SELECT * EXCLUDE (id) FROM expected ORDER BY id"))
    assert len({tuple(row.values()) for row in expected}) > 1
    names = list(expected[0])
    for row, wanted in zip(found, expected, strict=True):
        # The outputs come last. Their names may be fitted to the engine.
        outputs = dict(zip(names, map(comparable, names, list(row.values())[-len(names) :]), strict=True))
        wanted = {name: comparable(name, wanted[name]) for name in names}
        assert outputs == pytest.approx(wanted, abs=1e-8), f"in row {row['id']}"
    return query
