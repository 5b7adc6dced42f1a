"""Row security for the tables of one version, which hold copies of a source's rows."""

from contextlib import nullcontext

from psycopg import sql

from indb.engines.postgres.access import REFUSE, ensure_helper, share_with_team
from indb.engines.postgres.readers import IS_ROLE, JOB_SUBMITTER, POLICY, Readers, reads_source
from indb.engines.postgres.session import PostgresSession

_RESTRICT = """
ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
DROP POLICY IF EXISTS {policy} ON {table};
CREATE POLICY {policy} ON {table} FOR SELECT USING ((
    SELECT CASE WHEN {allowed} THEN true ELSE (SELECT false WHERE {refuse}({reason})) END
))
"""

_COPY = "SELECT oid, relname::text, pg_get_userbyid(relowner)::text FROM pg_catalog.pg_class WHERE oid = %s::regclass"

_USERS_POLICIES = """
SELECT quote_ident(polname), CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
    ARRAY(SELECT coalesce(nullif(role, 0)::regrole::text, 'PUBLIC') FROM unnest(polroles) AS r(role)),
    pg_get_expr(polqual, polrelid)
FROM pg_catalog.pg_policy
WHERE polrelid = %s::regclass AND polname <> %s AND polcmd IN ('r', '*') AND polqual IS NOT NULL
"""


def restrict(session: PostgresSession, table: str, readers: Readers, label: str) -> None:
    """Let only the table's owner and these readers see its rows, whatever is granted later. Only the owner can do this.

    `table` is a quoted name, and `label` names the source in the error message that other roles get.
    """
    schema = session.catalog_schema
    [(oid, name, owner)] = session.run(_COPY, [table])
    who = "its maker and roles that may read all of those" if readers.sources else "its maker"
    reason = f"{name} holds rows of {label or 'another database'}, so only {who} may use it"
    ensure_helper(session, schema, REFUSE)
    statement = session.compose(
        _RESTRICT,
        table=sql.SQL(table),
        policy=sql.Identifier(POLICY),
        allowed=sql.SQL(" OR ".join(_conditions(session, readers, table, oid, owner)) or "false"),
        refuse=sql.Identifier(schema, REFUSE),
        reason=sql.Literal(reason),
    )
    with session.as_role("none") if session.submitter else nullcontext():
        if session.submitter:
            session.run(f"ALTER TABLE {table} OWNER TO SESSION_USER")
            share_with_team(session, schema, "TABLE", table)
        session.run(statement)


def _conditions(session: PostgresSession, readers: Readers, table: str, oid: int, owner: str) -> list[str]:
    """Return SQL conditions, of which a role must meet any one to read the table."""
    reads = []
    for source in readers.sources:
        first_oid = 0 if source.is_restored else oid
        is_restored = sql.SQL("{}::regclass::oid <> {}").format(table, first_oid)
        reads.append(reads_source(session, source.literals() | {"is_restored": is_restored}))
    conditions = [" AND ".join(reads)] if reads else []
    # A worker cannot give a table to the submitter of its job. So its login keeps the table, and lets that role read it.
    submitters = dict.fromkeys(filter(None, [*readers.submitters, session.submitter]))
    for role in dict.fromkeys([*(each for each in readers.makers if each != owner), *submitters]):
        conditions.append(session.compose(IS_ROLE, role=sql.Literal(role)))
    asked = sql.Identifier(session.catalog_schema, JOB_SUBMITTER)
    for role in submitters:
        conditions.append(session.compose("{asked}() = {role}", asked=asked, role=sql.Literal(role)))
    return conditions


def copy_policies(session: PostgresSession, table: str, like: str) -> None:
    """Copy the policies by which users shared the table `like` to another table. Both names are quoted SQL."""
    for name, kind, roles, condition in session.run(_USERS_POLICIES, [like, POLICY]):
        to = ", ".join(roles)
        session.attempt(f"CREATE POLICY {name} ON {table} AS {kind} FOR SELECT TO {to} USING ({condition})")
