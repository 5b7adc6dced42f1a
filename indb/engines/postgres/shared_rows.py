"""Row security for the tables that hold rows of every model.

Each row belongs to a subject: its run if the table has a `run` column, and otherwise its version. The table
`readers` says who may see a subject's rows. Rows whose subject it does not list are hidden from every role.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple

import msgspec
from psycopg import sql

from indb.engines.postgres.readers import IS_ROLE, Readers, reads_source
from indb.engines.postgres.session import PostgresSession
from indb.engines.store import OVERALL_METRICS, READERS_TABLE, WHOLE_MODEL

VISIBLE = "readers_now"
POLICY, DROPPING = "visible_rows", "indb.dropping"

# A subject's row cannot be changed or added twice, and can be deleted only after its version's own table is dropped.
_CREATE_READERS = """
CREATE TABLE {readers} (
    subject text PRIMARY KEY, shared text[], makers text[], source_schema text, source_name text, source_oid oid,
    source_files oid[], first_readers text[], first_oid oid, lasts_with text, related jsonb
);
ALTER TABLE {readers} ENABLE ROW LEVEL SECURITY;
CREATE POLICY reading ON {readers} FOR SELECT USING (true);
CREATE POLICY adding ON {readers} FOR INSERT WITH CHECK (has_table_privilege({runs}, 'INSERT'));
CREATE POLICY removing ON {readers} FOR DELETE USING (lasts_with IS NOT NULL AND to_regclass(lasts_with) IS NULL);
CREATE VIEW {visible} AS
SELECT subject, shared, {is_maker} AS is_maker, {reads_source} AND NOT EXISTS (
    SELECT FROM jsonb_to_recordset(listed.related) AS other(schema text, name text, oid oid, files text, first_readers text)
    WHERE NOT {reads_other}
) AS reads_source FROM {readers} listed;
GRANT SELECT, INSERT, DELETE ON {readers} TO PUBLIC;
GRANT SELECT ON {visible} TO PUBLIC
"""
_SOURCE_COLUMNS = {
    "schema": "listed.source_schema",
    "name": "listed.source_name",
    "oid": "listed.source_oid",
    "files": "listed.source_files",
    "first_readers": "listed.first_readers",
    "is_restored": "listed.tableoid <> listed.first_oid",
}
_RELATED_COLUMNS = _SOURCE_COLUMNS | {
    name: f"other.{name}" for name in ("schema", "name", "oid", "files", "first_readers")
}
_ADD_SUBJECT = """
INSERT INTO {readers} VALUES (
    %s, %s, %s, %s, %s, %s, %s, %s,
    CASE WHEN %s THEN 0 ELSE %s::regclass::oid END, %s, %s::jsonb
)
"""

_VERSION = "model || '@' || version"
_SEEN = (
    "{subject} IN (SELECT subject FROM {{visible}} WHERE {name} = ANY(shared) OR is_maker OR reads_source)"
)
_OF_VERSION = _SEEN.format(subject=_VERSION, name="{name}")
# A run's figures may show the classes and levels of its model, so a reader needs the right to both the run and the model.
_OF_RUN = f"""
run IN (SELECT subject FROM {{visible}} WHERE is_maker) OR {_SEEN.format(subject="run", name="{name}")}
    AND (model IS NULL OR {_SEEN.format(subject=_VERSION, name="{whole_model}")})
"""
_OR_OVERALL = "OR class IS NULL AND run IN (SELECT subject FROM {visible} WHERE {overall} = ANY(shared))"

# The tables' owner is just the team member who came first, so the policies apply to that role too.
_GUARD = f"""
ALTER TABLE {{table}} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY {POLICY} ON {{table}} USING ({{visible_rows}}) WITH CHECK (true);
CREATE POLICY dropped_rows ON {{table}} FOR DELETE USING (current_setting('{DROPPING}', true) = {_VERSION});
CREATE POLICY only_dropped_rows ON {{table}} AS RESTRICTIVE FOR DELETE
    USING (coalesce(current_setting('{DROPPING}', true), '') IN ('', {_VERSION}));
"""
_UNGUARDED = f"""
SELECT relname::text, pg_has_role(relowner, 'USAGE')
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE nspname = %s AND relname = ANY(%s)
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_policy WHERE polrelid = c.oid AND polname = '{POLICY}')
"""

# A DELETE whose condition reads columns finds only rows that this role can see. So this one leaves the choice to the policies.
_DELETE_HIDDEN = f"""
SELECT set_config('{DROPPING}', {{version}}, true);
DELETE FROM {{table}} WHERE row_security_active({{name}}) AND EXISTS (
    SELECT FROM pg_catalog.pg_policy WHERE polrelid = {{name}}::regclass AND polname = 'only_dropped_rows'
);
SELECT set_config('{DROPPING}', '', true)
"""


class SharedRows:
    def __init__(self, session: PostgresSession) -> None:
        self._session = session

    def _name(self, table: str) -> sql.Identifier:
        return sql.Identifier(self._session.catalog_schema, table)

    def _text(self, table: str) -> str:
        return self._session.compose("{table}", table=self._name(table))

    def create(self) -> None:
        session = self._session
        source, other = (
            reads_source(session, {key: sql.SQL(column) for key, column in columns.items()})
            for columns in (_SOURCE_COLUMNS, _RELATED_COLUMNS)
        )
        statement = session.compose(
            _CREATE_READERS,
            readers=self._name(READERS_TABLE),
            visible=self._name(VISIBLE),
            runs=sql.Literal(self._text("runs")),
            is_maker=sql.SQL(IS_ROLE.format(role="ANY(listed.makers)")),
            reads_source=sql.SQL(source),
            reads_other=sql.SQL(other),
        )
        session.run(statement)

    def guard(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        """Put these tables, given with their columns, under row security. Return those that only their owners can change."""
        unguarded = self._session.run(_UNGUARDED, [self._session.catalog_schema, list(tables)])
        if statements := [self._guard_statements(name, tables[name]) for name, is_own in unguarded if is_own]:
            self._session.run("".join(statements))
        return [name for name, is_own in unguarded if not is_own]

    def _guard_statements(self, name: str, columns: Sequence[str]) -> str:
        template = _OF_RUN if "run" in columns else _OF_VERSION
        condition = self._session.compose(
            template + (_OR_OVERALL if name == "metrics" else ""),
            visible=self._name(VISIBLE),
            name=sql.Literal(name),
            whole_model=sql.Literal(WHOLE_MODEL),
            overall=sql.Literal(OVERALL_METRICS),
        )
        return self._session.compose(_GUARD, table=self._name(name), visible_rows=sql.SQL(condition))

    def subjects(self) -> set[str]:
        rows = self._session.run(f"SELECT subject FROM {self._text(READERS_TABLE)}")
        return {subject for (subject,) in rows}

    def add(self, subject: str, readers: Readers, shared: Sequence[str], lasts_with: str | None) -> None:
        """Record the readers of a version or run. `lasts_with` is a table's quoted name."""
        *source, is_restored = astuple(readers.sources[0]) if readers.sources else [None] * 6
        related = msgspec.json.encode(list(map(asdict, readers.sources[1:]))).decode()
        table = self._text(READERS_TABLE)
        values = [
            subject,
            list(shared),
            list(readers.makers),
            *source,
            is_restored,
            table,
            lasts_with,
            related,
        ]
        self._session.run(_ADD_SUBJECT.format(readers=table.replace("%", "%%")), values)

    def remove(self, subject: str) -> None:
        parts = {"readers": self._name(READERS_TABLE), "subject": sql.Literal(subject)}
        self._session.run(self._session.compose("DELETE FROM {readers} WHERE subject = {subject}", **parts))

    def delete_hidden(self, table: str, version: str) -> None:
        """Delete a version's rows that this role cannot see. Call it inside a transaction."""
        parts = {"name": sql.Literal(self._text(table)), "version": sql.Literal(version)}
        self._session.run(self._session.compose(_DELETE_HIDDEN, table=self._name(table), **parts))
