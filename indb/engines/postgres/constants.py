"""Keeping a model's constants out of stored functions and views, whose text every role can read.

The constants of each stored query become one row of the model's restricted table of vectors. The query reads each
one through an uncorrelated subquery, which the server evaluates once.
"""

import secrets
from typing import cast

from psycopg import sql
from sqlglot import exp

from indb.engines.postgres.session import PostgresSession
from indb.engines.postgres.vectors import ITEMS, OUTPUT
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

CONSTANTS = f"{HELPER_PREFIX}constants"
POLICY = "adding_constants"
MAX_INTEGER = 2**31 - 1

_IS_KEPT = "is_kept"
_SYNTAX = (exp.DataType, exp.Limit, exp.Offset, exp.WindowSpec, exp.Interval)
"""The nodes whose literals are part of the grammar, and so tell nothing about a model."""

# Any role that may log a run may make a view, and so add constants. Their keys must be negative, which protects the vectors.
_ACCEPT = f"""
DROP POLICY IF EXISTS {POLICY} ON {{table}};
CREATE POLICY {POLICY} ON {{table}} FOR INSERT WITH CHECK ({OUTPUT} < 0 AND has_table_privilege({{runs}}, 'INSERT'));
GRANT INSERT ON {{table}} TO PUBLIC
"""
_ACCEPTS = f"SELECT 1 FROM pg_catalog.pg_policy WHERE polrelid = to_regclass(%s) AND polname = '{POLICY}'"


def accept_constants(session: PostgresSession, table: exp.Table) -> None:
    """Let stored queries keep their constants in this table. Only the table's owner can do this."""
    render = session.dialect.render
    runs = sql.Literal(render(q.table("runs", session.catalog_schema)))
    session.run(session.compose(_ACCEPT, table=sql.SQL(render(table)), runs=runs))


def conceal_constants(
    session: PostgresSession, query: exp.Select, table: exp.Table, kept: q.Expr | None
) -> exp.Select:
    """Move the query's constants to the table, and return a query that reads them there.

    The part `kept` stays as it is. So does the whole query, if the table does not accept constants.
    """
    name = session.dialect.render(table)
    if not session.run(_ACCEPTS, [name]):
        return query
    if kept is not None:
        kept.meta[_IS_KEPT] = True  # a mark, because `transform` works on a copy
    positions: dict[str, int] = {}

    def lookup(value: str, type_of: exp.DataType) -> q.Expr:
        position = positions.setdefault(value, len(positions) + 1)
        text = exp.Bracket(this=q.column(ITEMS), expressions=[q.literal(position)])
        return exp.Subquery(this=q.select([exp.Cast(this=text, to=type_of)], q.table(CONSTANTS)))

    def moved(node: q.Expr) -> q.Expr:
        if isinstance(node, _SYNTAX) or node.meta_get(_IS_KEPT) or _is_column_number(node):
            return node.copy()  # `transform` does not look inside a node that was replaced
        if isinstance(node, exp.Cast) and node.this.is_string:
            return lookup(node.this.name, node.to)
        if isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal):
            return lookup(f"-{node.this.name}", _type_of(node.this))
        return lookup(node.name, _type_of(node)) if isinstance(node, exp.Literal) else node

    body = cast(exp.Select, query.transform(moved))
    key = -1 - secrets.randbits(52)
    texts = list(map(session.dialect.encoding.substituted, positions))
    insert = "INSERT INTO {table} ({key_column}, {items}) VALUES ({key}, {texts}::text[]::text)"
    columns = {"key_column": sql.Identifier(OUTPUT), "items": sql.Identifier(ITEMS)}
    values = {"key": sql.Literal(key), "texts": sql.Literal(texts)}
    session.run(session.compose(insert, table=sql.SQL(name), **columns, **values))

    items = q.named(q.cast(q.column(ITEMS), "VARCHAR[]"), ITEMS)
    row = q.select([items], table, alias=CONSTANTS, where=q.eq(q.column(OUTPUT), key))
    constants = exp.CTE(this=row, alias=exp.TableAlias(this=q.name(CONSTANTS)), materialized=True)
    columns_of_body = [q.column(each) for each in query.named_selects]
    return q.revised(q.select(columns_of_body, body), with_=exp.With(expressions=[constants]))


def _is_column_number(node: q.Expr) -> bool:
    return isinstance(node, exp.Literal) and isinstance(node.parent, exp.Group | exp.Ordered)


def _type_of(literal: exp.Literal) -> exp.DataType:
    """Return the type that the server gives to the literal, as the dialect writes it."""
    if literal.is_string:
        return q.data_type("TEXT")
    if "e" in literal.name:
        return q.data_type("DOUBLE")
    if literal.name.isdecimal() and int(literal.name) < 2**63:
        return q.data_type("INTEGER" if int(literal.name) <= MAX_INTEGER else "BIGINT")
    return exp.DataType(this=exp.DType.DECIMAL)
