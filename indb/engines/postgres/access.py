"""Who may read what indb stores."""

from psycopg import sql

from indb.engines.postgres.session import Session

REFUSE = "refuse"
"""A stored function that raises its argument as an error, which plain SQL cannot do."""

_REFUSE = """
CREATE OR REPLACE FUNCTION {function}(reason text) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
AS 'BEGIN RAISE EXCEPTION USING MESSAGE = reason; END'
"""

_MAY_WRITE = """
SELECT coalesce(
    (
        SELECT coalesce(has_table_privilege(c.oid, 'INSERT'), has_schema_privilege(n.oid, 'CREATE'))
        FROM pg_catalog.pg_namespace n LEFT JOIN pg_catalog.pg_class c ON relnamespace = n.oid AND relname = 'runs'
        WHERE nspname = %s
    ),
    has_database_privilege(current_database(), 'CREATE')
)
"""

_GRANTS = """
SELECT privilege_type, rolname::text, is_grantable
FROM pg_catalog.pg_class c, aclexplode(relacl) LEFT JOIN pg_catalog.pg_roles r ON r.oid = grantee
WHERE c.oid = to_regclass(%s) AND rolname IS DISTINCT FROM current_user
"""

# The source is known by number as well as by name, so that a later table of that name gives no rights.
# Where row security or a security view filters it, a privilege does not mean the right to every row.
_POLICY = """
ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
CREATE POLICY readers_of_source ON {table} FOR SELECT USING ((
    SELECT CASE WHEN EXISTS (
        SELECT FROM pg_catalog.pg_class c
        WHERE c.oid = {number} AND relname = {name} AND has_table_privilege(c.oid, 'SELECT')
            AND NOT row_security_active(c.oid) AND coalesce(reloptions::text, '') !~ 'security_'
    ) THEN true ELSE {refuse}({reason}) END
))
"""

Grant = tuple[str, str | None, bool]
"""A privilege, its role (None for everybody), and whether that role may pass it on."""


def prepare_schema(session: Session, schema: str) -> None:
    # Even with IF NOT EXISTS, CREATE SCHEMA takes a privilege that a team need not have.
    if not session.run("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = %s", [schema]):
        session.run(session.compose("CREATE SCHEMA {schema}", schema=sql.Identifier(schema)))
    session.run(session.compose(_REFUSE, function=sql.Identifier(schema, REFUSE)))


def may_write_catalog(session: Session, schema: str) -> bool:
    return bool(session.run(_MAY_WRITE, [schema])[0][0])


def grants(session: Session, table: str) -> list[Grant]:
    """`table`, here and below, is a name as SQL."""
    return session.run(_GRANTS, [table])


def grant(session: Session, table: str, given: list[Grant]) -> None:
    for privilege, role, passes_on in given:
        template = "GRANT {privilege} ON {table} TO {role}" + (" WITH GRANT OPTION" if passes_on else "")
        to = sql.SQL("PUBLIC") if role is None else sql.Identifier(role)
        session.run(session.compose(template, privilege=sql.SQL(privilege), table=sql.SQL(table), role=to))


def team_grants(session: Session, schema: str) -> list[Grant]:
    """The role that owns the catalog's schema is the team: its members share what any of them stores."""
    owners = session.run(
        "SELECT rolname::text FROM pg_catalog.pg_namespace JOIN pg_catalog.pg_roles r ON r.oid = nspowner "
        "WHERE nspname = %s AND rolname <> current_user",
        [schema],
    )
    return [(privilege, owner, False) for (owner,) in owners for privilege in ("SELECT", "INSERT", "DELETE")]


def restrict(session: Session, schema: str, table: str, source: str | None, label: str) -> None:
    """Whatever is granted later, only the table's owner and those who may read all of `source` see its rows."""
    found = session.run(
        "SELECT oid, relname::text FROM pg_catalog.pg_class WHERE oid = to_regclass(%s)", [source]
    )
    number, name = found[0] if found else (0, "")
    reason = (
        f"{table} holds rows of {label}, so only its maker and roles that may read all of those may use it"
    )
    parts = {"number": number, "name": name, "reason": reason}
    session.run(
        session.compose(
            _POLICY,
            table=sql.SQL(table),
            refuse=sql.Identifier(schema, REFUSE),
            **{key: sql.Literal(value) for key, value in parts.items()},
        )
    )
