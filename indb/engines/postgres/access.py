"""Grants and ownership of what indb stores in PostgreSQL, and the helper functions in the catalog's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from psycopg import sql

from indb.engines.postgres.session import PostgresSession

REFUSE = "refuse"
"""A stored function that raises its argument as an error, which plain SQL cannot do."""
WITHOUT_JIT = "without_jit"
"""A stored function that turns JIT off until the transaction ends. It is declared IMMUTABLE so that the
planner calls it, before deciding on JIT. A SET clause would keep the scoring function from being inlined."""

_HELPERS = {
    REFUSE: "(reason text) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE "
    "AS 'BEGIN RAISE EXCEPTION USING MESSAGE = reason; END'",
    WITHOUT_JIT: "() RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE "
    "AS $$SELECT pg_catalog.set_config('jit', 'off', true) IS NOT NULL$$",
}
_FUNCTIONS = """
SELECT proname::text, has_schema_privilege(n.oid, 'CREATE')
FROM pg_catalog.pg_namespace n LEFT JOIN pg_catalog.pg_proc ON pronamespace = n.oid WHERE nspname = %s
"""

_TEAM = """
SELECT rolname::text, pg_has_role(r.oid, 'USAGE')
FROM pg_catalog.pg_namespace JOIN pg_catalog.pg_roles r ON r.oid = nspowner
WHERE nspname = %s AND rolname <> current_user
"""

_WITHOUT_IDENTITY = """
SELECT 1 FROM pg_catalog.pg_class WHERE oid = %s::regclass AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')
"""

ObjectKind = Literal["TABLE", "FUNCTION"]
_ACL: dict[ObjectKind, str] = {
    "TABLE": "SELECT relowner, coalesce(relacl, acldefault('r', relowner)) FROM pg_catalog.pg_class "
    "WHERE oid = to_regclass(%s)",
    "FUNCTION": "SELECT proowner, coalesce(proacl, acldefault('f', proowner)) FROM pg_catalog.pg_proc "
    "WHERE oid = to_regprocedure(%s)",
}
_GRANTS = """
SELECT owner::regrole::text, privilege_type, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), is_grantable
FROM ({acl}) AS o(owner, acl), aclexplode(acl)
"""


def ensure_helper(session: PostgresSession, schema: str, helper: str) -> bool:
    """Make a helper function if the schema lacks it, and this role may. Returns whether it is there."""
    found = session.run(_FUNCTIONS, [schema])
    if any(name == helper for name, _ in found):
        return True
    if not any(may_create for _, may_create in found):
        return False
    template = "CREATE FUNCTION {name}{definition}; GRANT EXECUTE ON FUNCTION {name} TO PUBLIC"
    name, definition = sql.Identifier(schema, helper), sql.SQL(_HELPERS[helper])
    session.run(session.compose(template, name=name, definition=definition))
    return True


def share_with_team(session: PostgresSession, schema: str, kind: str, name: str) -> None:
    """Share an object with the team, which is the role that owns the catalog's schema.

    Only an owner can redefine a view or a function, so the team becomes the owner of those. They run with their reader's
    rights. Throughout this module, names of tables and functions are quoted SQL.
    """
    for team, is_member in session.run(_TEAM, [schema]):
        role = session.compose("{role}", role=sql.Identifier(team))
        if kind != "FUNCTION":
            session.run(f"GRANT SELECT, INSERT, DELETE ON {name} TO {role}")
        if kind != "TABLE" and is_member:
            session.run(f"ALTER {kind} {name} OWNER TO {role}")


def copy_readers(session: PostgresSession, table: str, like: str) -> None:
    for _, privilege, role, _ in session.run(_GRANTS.format(acl=_ACL["TABLE"]), [like]):
        if privilege == "SELECT":
            session.run(f"GRANT SELECT ON {table} TO {role}")


def allow_deletes(session: PostgresSession, table: str) -> None:
    """Give a table a replica identity. Without one, a publication for logical replication forbids deleting its rows."""
    if session.run(_WITHOUT_IDENTITY, [table]):
        session.run(f"ALTER TABLE {table} REPLICA IDENTITY FULL")


@contextmanager
def keeping_grants(session: PostgresSession, kind: ObjectKind, name: str) -> Iterator[None]:
    """Give an object that is recreated inside the block the grants that it had, and none from default privileges."""
    query = _GRANTS.format(acl=_ACL[kind])
    before = session.run(query, [name])
    yield
    for role in {role for owner, _, role, _ in session.run(query, [name]) if role != owner}:
        session.run(f"REVOKE ALL ON {kind} {name} FROM {role}")
    for _, privilege, role, passes_on in before:
        option = " WITH GRANT OPTION" if passes_on else ""
        session.run(f"GRANT {privilege} ON {kind} {name} TO {role}{option}")
