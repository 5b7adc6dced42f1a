"""Running a user's query so that it can change nothing, whatever functions it calls.

A read-only transaction alone would let it change settings, that one included. So a temporary function runs it in a
subtransaction that is then rolled back, and hands its rows out of that. Inside a SECURITY DEFINER function,
the query cannot take another role either.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import sql
from sqlglot import exp

from indb.core.errors import DatabaseError
from indb.engines.postgres.session import PostgresSession
from indb.engines.user_sql import as_written
from indb.sqlgen.kinds import HELPER_PREFIX

_FUNCTION = """
CREATE FUNCTION {function}(preparation text, query text) RETURNS SETOF record LANGUAGE plpgsql SECURITY DEFINER
SET enable_sort = on SET enable_mergejoin = on SET row_security = {row_security} AS $$
BEGIN
    EXECUTE preparation;
    SET LOCAL transaction_read_only = on;
    RETURN QUERY EXECUTE query;
    RAISE SQLSTATE 'IN000';
EXCEPTION WHEN SQLSTATE 'IN000' THEN RETURN;
END $$
"""
_COLUMNS = """
SELECT pg_catalog.string_agg(
    pg_catalog.format('%I %s', attname, pg_catalog.format_type(atttypid, atttypmod)), ', ' ORDER BY attnum
)
FROM pg_catalog.pg_attribute WHERE attrelid = 'pg_temp.{view}'::regclass AND attnum > 0
"""


@contextmanager
def read_only_query(
    session: PostgresSession, query: str, refuses_row_security: bool = False
) -> Iterator[exp.Select]:
    name = f"{HELPER_PREFIX}{secrets.token_hex(4)}"
    function, row_security = sql.Identifier("pg_temp", name), "off" if refuses_row_security else "on"

    def call(preparation: str, statement: str, columns: str) -> exp.Select:
        arguments = sql.SQL(", ").join(map(sql.Literal, [preparation, statement]))
        called = session.compose("{function}({arguments})", function=function, arguments=arguments)
        return as_written(f"ROWS FROM ({called} AS ({columns}))")

    with session.transaction():
        session.run(session.compose(_FUNCTION, function=function, row_security=sql.SQL(row_security)))
        viewed = f"CREATE TEMPORARY VIEW {name} AS ({query})"
        [(columns,)] = session.rows(call(viewed, _COLUMNS.format(view=name), "columns text"))
        if columns is None:
            raise DatabaseError("It has no columns.", "Select some.")
        yield call("", query, columns)
        session.run(session.compose("DROP FUNCTION {function}", function=function))
