"""Who may read what was learned from a source: its makers, and the roles that may read all of the source."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from psycopg import sql

from indb.engines.postgres.session import PostgresSession

POLICY = "readers_of_source"
JOB_SUBMITTER = "job_submitter"

# This subquery lists the files of the table c and of its partitions or children. It is NULL if one of those is foreign.
_FILES = """(
    WITH RECURSIVE family(member) AS (
        SELECT c.oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = member
    )
    SELECT array_agg(f.relfilenode) FROM family JOIN pg_catalog.pg_class f ON f.oid = member
    HAVING every(f.relkind <> 'f')
)"""

# A view or a foreign table may show each role different rows, so only a stored table's privileges can prove a right to read.
_SOURCE = f"""
SELECT nspname::text, relname::text, c.oid, {_FILES}::text, ARRAY(
    SELECT coalesce(rolname::text, 'public')
    FROM aclexplode(coalesce(relacl, acldefault('r', relowner))) LEFT JOIN pg_catalog.pg_roles r ON r.oid = grantee
    WHERE privilege_type = 'SELECT' UNION SELECT 'pg_read_all_data'
)::text
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE c.oid = to_regclass(%s) AND relkind IN ('r', 'p', 'm') AND relpersistence <> 't' AND {_FILES} IS NOT NULL
"""

# A reader must be able to read all of the source now. A later table of that name is not the source, but a
# restored dump renumbers everything. Once the source has been emptied, rewritten or restored it may hold
# other rows, so from then on only the roles that could read it at first count.
_READS_SOURCE = f"""
EXISTS (
    SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname = {{schema}} AND relname = {{name}} AND relkind IN ('r', 'p', 'm')
        AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND NOT row_security_active(c.oid)
        AND (c.oid = {{oid}} OR {{is_restored}})
        AND (c.oid = {{oid}} AND {{files}}::oid[] <@ {_FILES} OR 'public' = ANY({{first_readers}}::text[]) OR EXISTS (
            SELECT FROM pg_catalog.pg_roles r
            WHERE rolname = ANY({{first_readers}}::text[]) AND pg_has_role(r.oid, 'USAGE')
        ))
)
"""
IS_ROLE = "EXISTS (SELECT FROM pg_catalog.pg_roles r WHERE rolname = {role} AND pg_has_role(r.oid, 'USAGE'))"

_COPY = """
SELECT c.oid, pg_get_userbyid(relowner)::text, coalesce(pg_get_expr(polqual, c.oid), '')
FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_policy ON polrelid = c.oid AND polname = %s
WHERE c.oid = %s::regclass
"""

# These patterns read the constants of a policy from the text that the server gives back. Only a table's owner can change its
# policy, which makes the policy the one record of its readers that can be trusted.
_TEXT, _OID = r"'((?:[^']|'')*)'", r"\(?'?(\d+)"
_SOURCE_IN_POLICY = re.compile(
    rf"nspname = {_TEXT}.*?relname = {_TEXT}.*?c\.oid = {_OID}.*?::regclass\)::oid <> {_OID}"
    rf".*?{_TEXT}::oid\[\].*?ANY \({_TEXT}::text\[\]",
    re.DOTALL,
)
_MAKER_IN_POLICY = re.compile(rf"rolname = {_TEXT}::name")
_SUBMITTER_IN_POLICY = re.compile(rf"{JOB_SUBMITTER}\(\)[^=]*= {_TEXT}")


@dataclass(frozen=True)
class SourceTable:
    """A table as it was when its rows were read. The arrays are in PostgreSQL's text form."""

    schema: str
    name: str
    oid: int
    files: str
    first_readers: str
    is_restored: bool = False
    """Whether the database has been dumped and restored since, which gives every table a new oid."""

    def literals(self) -> dict[str, sql.Composable]:
        return {key: sql.Literal(value) for key, value in asdict(self).items()}


@dataclass(frozen=True)
class Readers:
    sources: tuple[SourceTable, ...]
    """The main table, then any related ones. A role that may read them all may read the rows. It is empty if no
    privilege can prove that of some table."""
    makers: tuple[str, ...] = ()
    """The roles that may always read the rows, besides the owner of the table that holds them."""
    submitters: tuple[str, ...] = ()
    """The roles whose jobs may read too."""


def reads_source(session: PostgresSession, parts: Mapping[str, sql.Composable]) -> str:
    """Return the SQL condition that the current role may read a source. `parts` has SQL for each field of the source."""
    return session.compose(_READS_SOURCE, **parts)


def of_sources(session: PostgresSession, tables: Sequence[str | None]) -> Readers:
    """Return the readers of rows that are taken from these tables now. The names are quoted."""
    found = [session.run(_SOURCE, [table]) for table in tables]
    return Readers(tuple(SourceTable(*rows[0]) for rows in found) if all(found) else ())


def of_copy(session: PostgresSession, table: str) -> Readers:
    """Return the readers that a restricted table was given, whatever has become of its source since."""
    [(oid, owner, policy)] = session.run(_COPY, [POLICY, table])
    sources = []
    for found in _SOURCE_IN_POLICY.finditer(policy):
        schema, name, source_oid, first_oid, files, first_readers = map(_unquoted, found.groups())
        sources.append(
            SourceTable(schema, name, int(source_oid), files, first_readers, int(first_oid) != oid)
        )
    patterns = (_MAKER_IN_POLICY, _SUBMITTER_IN_POLICY)
    makers, submitters = (tuple(map(_unquoted, pattern.findall(policy))) for pattern in patterns)
    return Readers(tuple(sources), tuple(dict.fromkeys([owner, *makers])), submitters)


def without_replaced_source(session: PostgresSession, readers: Readers, table: str) -> Readers:
    """Drop the sources from the readers if the table was restricted before, and a source's name now means another table."""
    [(_, _, policy)] = session.run(_COPY, [POLICY, table])
    if policy and not all(re.search(rf"c\.oid = \('?{each.oid}\b", policy) for each in readers.sources):
        return replace(readers, sources=())
    return readers


def _unquoted(text: str) -> str:
    return text.replace("''", "'")
