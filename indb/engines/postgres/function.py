"""The stored function that scores a row of any table from any PostgreSQL client."""

import secrets
from collections.abc import Mapping, Sequence

from psycopg import sql
from sqlglot import exp

from indb.engines.postgres import access
from indb.engines.postgres.constants import conceal_constants
from indb.engines.postgres.replacing import survives_cast
from indb.engines.postgres.session import PostgresSession
from indb.engines.store import Scoring, wrong_type
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column, Kind, is_zoned
from indb.sqlgen.spelling import fingerprint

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

_NAMED = """
SELECT p.oid::regprocedure::text, quote_ident(nspname) || '.' || quote_ident(proname)
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace
WHERE nspname = %s AND starts_with(proname, %s)
"""
_RESULT = """
SELECT quote_ident(name), format_type(type, NULL)
FROM pg_catalog.pg_proc p, unnest(proargnames, proallargtypes) WITH ORDINALITY AS a(name, type, ordinal)
WHERE p.oid = to_regprocedure(%s) AND ordinal > 1 ORDER BY ordinal
"""


def _type_check(column: Column, schema: str) -> q.Expr:
    """Build the check of a column's type. It lists the types to refuse, as domains and enums make the valid ones countless."""
    others = [name for kinds, names in _FAMILIES.items() if column.kind not in kinds for name in names]
    if column.kind in ("date", "timestamp"):
        others += ["date", "timestamp"] if is_zoned(column.type) else ["timestamptz"]
    value = q.column(column.name)
    found = q.call("pg_typeof", value)
    regtype = exp.ObjectIdentifier(this="REGTYPE")
    is_other = exp.In(this=found, expressions=[exp.Cast(this=q.literal(name), to=regtype) for name in others])
    complaint = wrong_type(column, q.cast(found, "VARCHAR"))
    refusal = exp.Dot(this=q.name(schema), expression=q.call(access.REFUSE, complaint))
    return q.when(q.all_of([is_other, q.not_null(value)]), refusal, True)


def without_jit(session: PostgresSession, schema: str) -> q.Expr:
    """Return an always-true condition that turns JIT off. Compiling a model's SQL takes far longer than running it."""
    if not access.ensure_helper(session, schema, access.WITHOUT_JIT):
        return q.literal(True)
    return exp.Dot(this=q.name(schema), expression=q.call(access.WITHOUT_JIT))


def scoring_body(
    session: PostgresSession, scored: Scoring, rehearsal: Scoring, needs: Sequence[Column], vectors: exp.Table
) -> tuple[dict[str, str], str]:
    """Return the types of the function's columns, and its SQL body. The planner inlines the body, so `FROM t,
    indb.predict_m(t)` costs no more than a view."""
    dialect, schema = session.dialect, session.catalog_schema

    def scoring(write: Scoring, source: exp.Select, where: q.Expr | None = None) -> exp.Select:
        helped, generated = write(source)
        return q.select(generated, helped, where=where)

    blank = q.select([1, *(q.named(dialect.typed(exp.Null(), need.type), need.name) for need in needs)])
    columns = dict(
        session.result_columns(dialect.render(q.select([q.star()], scoring(rehearsal, blank), limit=0)))
    )

    row = exp.Paren(this=q.column(PARAMETER))
    fields = [q.named(exp.Dot(this=row, expression=q.name(need.name)), need.name) for need in needs]
    checks = q.all_of(_type_check(need, schema) for need in needs)
    checked = q.select([q.star()], q.select([1, *fields]), where=checks)
    body = scoring(scored, checked, without_jit(session, schema))
    return columns, dialect.render(conceal_constants(session, body, vectors, kept=checks))


class ScoringFunction:
    """Creates and drops a model's stored scoring function.

    A function's columns cannot change, and it cannot be dropped while a user's view calls it. Such a function is renamed,
    and kept as an adapter that gives the latest version's scores in the old columns.
    """

    def __init__(self, session: PostgresSession, name: exp.Table) -> None:
        self._session, self._schema = session, name.db
        self._name = session.dialect.render(name)
        self._signature = f"{self._name}(anyelement)"
        self._adapter_prefix = f"{name.name.encode()[:30].decode(errors='ignore')}@{fingerprint(name.name)}_"

    def create(self, columns: Mapping[str, str], body: str) -> None:
        """Create or replace the function, from the columns and body that `scoring_body` returns."""
        session, dialect = self._session, self._session.dialect
        create = self._definition(self._name, columns, body)
        if not self._result(self._signature):
            session.run(create)
        elif session.attempt(create) is None:  # replacing needs ownership, and the same columns
            with access.keeping_grants(session, "FUNCTION", self._signature):
                if session.attempt(f"DROP FUNCTION {self._signature}") is None:
                    aside = dialect.render(q.name(self._adapter_prefix + secrets.token_hex(4)))
                    session.run(f"ALTER FUNCTION {self._signature} RENAME TO {aside}")
                session.run(create)
        access.share_with_team(session, self._schema, "FUNCTION", self._signature)
        for signature, name in self._adapters():
            if session.attempt(f"DROP FUNCTION {signature}") is None:
                old = self._result(signature)
                items = ", ".join(self._adapter_column(each, old[each], columns.get(each)) for each in old)
                session.run(self._definition(name, old, f"SELECT {items} FROM {self._name}($1)"))
                access.share_with_team(session, self._schema, "FUNCTION", signature)

    def drop(self) -> None:
        signatures = [self._signature, *(signature for signature, _ in self._adapters())]
        self._session.run(f"DROP FUNCTION IF EXISTS {', '.join(signatures)}")

    def _definition(self, name: str, columns: Mapping[str, str], body: str) -> str:
        return self._session.compose(
            _CREATE,
            function=sql.SQL(name),
            parameter=sql.Identifier(PARAMETER),
            columns=sql.SQL(", ".join(map(" ".join, columns.items()))),
            body=sql.Literal(body),
        )

    def _adapter_column(self, column: str, old: str, new: str | None) -> str:
        """Write one column of an adapter. It is NULL if the column has gone, and an error if the old type changes its value."""
        if new is None:
            return f"NULL::{old}"
        if new == old:
            return column
        reason = sql.Literal(f"{column} has become {new}, so the view that reads it must be made again")
        refuse = sql.Identifier(self._schema, access.REFUSE)
        refusal = self._session.compose("{refuse}({reason})", refuse=refuse, reason=reason)
        fits = f"CASE WHEN {survives_cast(column, old, new)} THEN true ELSE {refusal} END"
        return f"CASE WHEN {fits} THEN {column}::text::{old} END"

    def _result(self, signature: str) -> dict[str, str]:
        return dict(self._session.run(_RESULT, [signature]))

    def _adapters(self) -> list[tuple[str, str]]:
        return self._session.run(_NAMED, [self._schema, self._adapter_prefix])
