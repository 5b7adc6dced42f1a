"""Checking a worker's login: it must have no rights beyond the team's, and no other role may act as it."""

from indb.core.errors import DatabaseError, listed
from indb.engines.postgres.session import PostgresSession

_SET_UP = "CREATE ROLE indb_worker LOGIN PASSWORD '…' IN ROLE {team}"

_TEAM = """
SELECT rolname::text, pg_has_role(session_user, r.oid, 'USAGE'), session_user::text
FROM pg_catalog.pg_namespace JOIN pg_catalog.pg_roles r ON r.oid = nspowner WHERE nspname = %s
"""

# pg_shdepend lists all that a role owns (o), has been granted (a) or is named by in a policy (r).
_EXCESS = """
WITH team AS (SELECT * FROM pg_catalog.pg_roles WHERE rolname = %(team)s),
login AS (SELECT * FROM pg_catalog.pg_roles WHERE rolname = session_user)
SELECT 'it has ' || attribute FROM login l, team t, LATERAL (VALUES
    ('SUPERUSER', l.rolsuper), ('CREATEROLE', l.rolcreaterole > t.rolcreaterole),
    ('CREATEDB', l.rolcreatedb > t.rolcreatedb), ('REPLICATION', l.rolreplication > t.rolreplication),
    ('BYPASSRLS', l.rolbypassrls > t.rolbypassrls)
) AS a(attribute, is_excess) WHERE is_excess
UNION ALL
SELECT 'it is a member of ' || r.rolname FROM login l, team t, pg_catalog.pg_roles r
WHERE NOT l.rolsuper AND r.oid <> l.oid AND pg_has_role(l.oid, r.oid, 'MEMBER') AND (
    NOT pg_has_role(t.oid, r.oid, 'MEMBER') OR r.rolsuper
    OR r.rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
)
UNION ALL
SELECT CASE deptype WHEN 'o' THEN 'it owns ' WHEN 'r' THEN 'it is named by ' ELSE 'it has rights on ' END
    || pg_describe_object(classid, objid, objsubid)
FROM login l, team t, pg_catalog.pg_shdepend d, pg_identify_object(classid, objid, objsubid) o
WHERE refobjid = l.oid AND l.oid <> t.oid AND NOT l.rolsuper
    AND dbid IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))
    AND o.identity IS NOT NULL AND o.type <> 'default acl'
    AND NOT (deptype = 'o' AND coalesce(o.schema IN (quote_ident(%(schema)s), 'pg_temp') OR o.schema ~ '^pg_temp_', false))
    AND NOT (deptype = 'a' AND CASE
        WHEN o.type IN ('table', 'view', 'materialized view') THEN (
            SELECT every(has_table_privilege(t.oid, c.oid, privilege_type)) IS NOT false
            FROM pg_catalog.pg_class c, aclexplode(relacl) WHERE c.oid = objid AND grantee = l.oid)
        WHEN o.type = 'schema' THEN (
            SELECT every(has_schema_privilege(t.oid, n.oid, privilege_type)) IS NOT false
            FROM pg_catalog.pg_namespace n, aclexplode(nspacl) WHERE n.oid = objid AND grantee = l.oid)
        WHEN o.type = 'database' THEN
            has_database_privilege(l.oid, objid, 'CREATE') <= has_database_privilege(t.oid, objid, 'CREATE')
        ELSE false END)
"""

# The roles that may act as the worker's login. Superusers and role managers are ignored: they can become any role anyway.
_MEMBERS = """
SELECT m.rolname::text FROM pg_catalog.pg_auth_members
JOIN pg_catalog.pg_roles l ON l.oid = roleid JOIN pg_catalog.pg_roles m ON m.oid = member
WHERE l.rolname = session_user AND NOT m.rolsuper AND NOT m.rolcreaterole ORDER BY 1
"""


def checked_team(session: PostgresSession) -> str:
    """Return the team, which is the role that owns the catalog's schema. Refuse a login that is unsafe for its jobs."""
    schema = session.catalog_schema
    found = session.run(_TEAM, [schema])
    if not found:
        remedy = f"Give it to your team's role, as in: CREATE SCHEMA {schema} AUTHORIZATION modellers"
        raise DatabaseError(f'There is no schema "{schema}".', remedy)
    [(team, is_member, login)] = found
    remedy = f"Give the worker a login of its own, as in: {_SET_UP.format(team=team)}"
    if not is_member:
        raise DatabaseError(f'{login} lacks the rights of {team}, which owns the schema "{schema}".', remedy)
    if excess := [what for (what,) in session.run(_EXCESS, {"team": team, "schema": schema})]:
        raise DatabaseError(f"{login} can do more than a job for {team} may: {listed(excess)}.", remedy)
    if members := [name for (name,) in session.run(_MEMBERS)]:
        raise DatabaseError(f"{listed(members)} can act as {login}, and so could alter others' jobs.", remedy)
    return str(team)
