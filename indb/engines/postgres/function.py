"""The stored function that scores a row of any table from any PostgreSQL client."""

from collections.abc import Sequence
from contextlib import suppress

from psycopg import sql
from sqlglot import exp

from indb import expr as q
from indb.engines.base import Scoring
from indb.engines.dialect import Dialect
from indb.engines.postgres.access import REFUSE
from indb.engines.postgres.session import Session
from indb.engines.relation import HELPER_PREFIX, Column, Kind
from indb.errors import DatabaseError
from indb.expr import Expr

PARAMETER = f"{HELPER_PREFIX}input"

_FAMILIES: dict[tuple[Kind, ...], list[str]] = {
    ("boolean",): ["bool"],
    ("integer", "real", "numeral"): ["int2", "int4", "int8", "numeric", "float4", "float8"],
    ("text", "numeral"): ["text", "varchar", "bpchar", "uuid"],
    ("date", "timestamp"): ["date", "timestamp", "timestamptz"],
    ("time",): ["time", "timetz"],
}

_CREATE = """
CREATE OR REPLACE FUNCTION {function}({parameter} anyelement) RETURNS TABLE ({columns})
LANGUAGE sql STABLE ROWS 1 AS {body}
"""


def _type_check(column: Column, schema: str) -> Expr:
    """It names the types to refuse, because domains and enums make those to accept countless."""
    others = [name for kinds, names in _FAMILIES.items() if column.kind not in kinds for name in names]
    value = q.column(column.name)
    found = q.call("pg_typeof", value)
    is_other = exp.In(
        this=found,
        expressions=[
            exp.Cast(this=q.literal(name), to=exp.ObjectIdentifier(this="REGTYPE")) for name in others
        ],
    )
    complaint = q.concat(
        q.literal(f'The model needs "{column.name}" as {column.type}, but it is '), q.cast(found, "VARCHAR")
    )
    refusal = exp.Dot(this=q.name(schema), expression=q.call(REFUSE, complaint))
    return q.when(q.all_of([is_other, q.not_null(value)]), refusal, True)


def create_function(
    session: Session, dialect: Dialect, name: exp.Table, scored: Scoring, needs: Sequence[Column]
) -> None:
    """The planner inlines it, so `FROM t, indb.predict_m(t)` costs no more than a view."""

    def scoring(source: exp.Select) -> exp.Select:
        helped, generated = scored(source)
        return q.select(generated, helped)

    blank = q.select([1, *(q.named(dialect.typed(exp.Null(), need.type), need.name) for need in needs)])
    columns = session.shape(dialect.render(q.select([q.star()], scoring(blank), limit=0)))

    row = exp.Paren(this=q.column(PARAMETER))
    fields = q.select([1, *(q.named(exp.Dot(this=row, expression=q.name(n.name)), n.name) for n in needs)])
    checked = q.select([q.star()], fields, where=q.all_of(_type_check(need, name.db) for need in needs))
    create = session.compose(
        _CREATE,
        function=sql.SQL(dialect.render(name)),
        parameter=sql.Identifier(PARAMETER),
        columns=sql.SQL(columns),
        body=sql.Literal(dialect.render(scoring(checked))),
    )
    # Replacing keeps the views that call it, but takes its owner and the same columns.
    with suppress(DatabaseError), session.transaction():
        session.run(create)
        return
    drop_function(session, dialect, name)
    session.run(create)


def drop_function(session: Session, dialect: Dialect, name: exp.Table) -> None:
    function = sql.SQL(dialect.render(name))
    session.run(session.compose("DROP FUNCTION IF EXISTS {function}(anyelement)", function=function))
