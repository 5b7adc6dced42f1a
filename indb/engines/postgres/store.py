"""The catalog in PostgreSQL, with its functions and its guarded copies of rows."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from sqlglot import exp

from indb.core.errors import DatabaseError
from indb.engines.postgres import access, constants, copies, readers
from indb.engines.postgres.dialect import fitted_name
from indb.engines.postgres.function import ScoringFunction, scoring_body
from indb.engines.postgres.session import PostgresSession
from indb.engines.postgres.shared_rows import SharedRows
from indb.engines.postgres.tables import IN_SCHEMA
from indb.engines.postgres.vectors import VectorsInTable
from indb.engines.store import Origin, RowValues, Scoring, Store
from indb.engines.user_sql import FRAME_LABEL, QUERY_LABEL
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX, Column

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

# An enum may have gained members since the fit, and several may have the same members. A target's own type comes first.
_ENUMS = """
SELECT format('%%I.%%I', nspname, typname), EXISTS (
    SELECT FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid,
        unnest(%(sources)s::text[], %(targets)s::text[]) AS m(source, target)
    WHERE atttypid = t.oid AND attname = target AND source IN (relname, relnamespace::regnamespace || '.' || relname)
), cardinality(members) = cardinality(%(members)s::text[])
FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = typnamespace,
    LATERAL (SELECT array_agg(enumlabel::text) FROM pg_catalog.pg_enum WHERE enumtypid = t.oid) AS e(members)
WHERE typtype = 'e' AND members @> %(members)s::text[] AND has_schema_privilege(n.oid, 'USAGE')
    AND has_type_privilege(t.oid, 'USAGE') AND NOT starts_with(nspname, 'pg_temp')
ORDER BY 2 DESC, 3 DESC LIMIT 2
"""


_VIEWS_ON = """
SELECT DISTINCT ev_class::regclass::text
FROM pg_catalog.pg_namespace n, pg_catalog.pg_depend
    JOIN pg_catalog.pg_rewrite r ON (classid, objid) = ('pg_rewrite'::regclass, r.oid)
    JOIN pg_catalog.pg_class v ON v.oid = ev_class
WHERE nspname = %(schema)s AND v.relnamespace <> n.oid AND (refclassid, refobjid) IN (
    SELECT tableoid, oid FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = ANY(%(names)s)
    UNION ALL
    SELECT tableoid, oid FROM pg_catalog.pg_proc WHERE pronamespace = n.oid AND proname = ANY(%(names)s)
)
ORDER BY 1
"""

_OWNS = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_catalog.pg_class WHERE oid = %s::regclass"
_MAY_READ = """
SELECT has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    AND NOT row_security_active(c.oid)
FROM pg_catalog.pg_class c WHERE c.oid = %s::regclass
"""
_HAS_OTHER_USERS = """
SELECT pg_get_userbyid(nspowner) <> current_user OR nspacl IS NOT NULL OR EXISTS (
    SELECT FROM pg_catalog.pg_auth_members WHERE roleid = nspowner
) FROM pg_catalog.pg_namespace WHERE nspname = %s
"""


class PostgresStore(Store):
    _session: PostgresSession
    has_roles = True

    def enum_type(self, members: list[str]) -> str | None:
        """Return the quoted name of the enum type with these members, or None if none or several fit equally well."""
        models = self._tables.find(self.table("models"))
        used = models and self._session.attempt(f"SELECT source, target FROM {self._render(models.table)}")
        sources, targets = ([row[index] for row in used or []] for index in (0, 1))
        members = list(map(self._session.dialect.encoding.substituted, members))
        found = self._session.run(_ENUMS, {"members": members, "sources": sources, "targets": targets})
        return str(found[0][0]) if found and (len(found) == 1 or found[0][1:] != found[1][1:]) else None

    def table(self, name: str) -> exp.Table:
        return q.table(name, self._session.catalog_schema)

    def objects(self) -> list[str]:
        names = self._session.run(IN_SCHEMA, [fitted_name(self._session.catalog_schema)])
        return [name for (name,) in names if not name.startswith(HELPER_PREFIX)]

    def _create_schema(self) -> None:
        session, schema = self._session, self._session.catalog_schema
        # Even with IF NOT EXISTS, CREATE SCHEMA takes a privilege that a team need not have.
        if not session.run("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = %s", [schema]):
            session.run(f"CREATE SCHEMA {self._render(q.name(schema))}")
        access.ensure_helper(session, schema, access.REFUSE)
        access.ensure_helper(session, schema, access.WITHOUT_JIT)

    def insert(self, table: exp.Table, rows: RowValues) -> None:
        def stored(value: object) -> object:
            if isinstance(value, list):
                return list(map(stored, value))
            return self._session.dialect.encoding.storable(value) if isinstance(value, str) else value

        if not rows:
            return
        session, values = self._session, (list(map(stored, row)) for row in rows)
        if session.run("SELECT row_security_active(%s)", [self._render(table)]) == [(True,)]:
            session.insert_rows(table, values)  # row security forbids COPY
        else:
            session.copy_rows(table, values)

    def delete_versions(self, table: exp.Table, name_column: str, name: str, versions: Sequence[int]) -> None:
        super().delete_versions(table, name_column, name, versions)
        for version in versions:
            SharedRows(self._session).delete_hidden(table.name, f"{name}@{version}")

    def _delete(self, table: exp.Table, where: q.Expr | None) -> None:
        access.allow_deletes(self._session, self._render(table))  # for format 1's tables
        super()._delete(table, where)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._session.transaction():
            key = zlib.crc32(f"indb catalog {self._session.catalog_schema}".encode())
            self._session.rows(q.select([q.call("pg_advisory_xact_lock", key)]))
            yield

    def check_writable(self) -> None:
        query = "SELECT current_setting('transaction_read_only'), current_user::text"
        [(read_only, role)] = self._session.run(query)
        if read_only == "on":
            raise DatabaseError("The connection is read-only.", "Connect to the primary server.")
        if not self._session.run(_MAY_WRITE, [self._session.catalog_schema])[0][0]:
            raise DatabaseError(
                f'The role {role} may not write the catalog in the schema "{self._session.catalog_schema}".',
                "Join the role that owns it, or name a schema of your own with --schema.",
            )

    def _source_table(self, source: str) -> str | None:
        """Return the source's quoted name, if it is a table. A table that is merely named like a query or frame is not."""
        found = None if source in ("", QUERY_LABEL, FRAME_LABEL) else self._tables.find(source)
        return self._render(found.table) if found else None

    def _readers(self, origin: Origin) -> readers.Readers:
        if origin.like is None:
            return readers.of_sources(
                self._session, [*map(self._source_table, [origin.source, *origin.related])]
            )
        inherited = readers.of_copy(self._session, self._render(origin.like))
        return inherited if origin.source else replace(inherited, sources=())

    def restrict(self, table: exp.Table, origin: Origin) -> None:
        name, allowed = self._render(table), self._readers(origin)
        remaining = readers.without_replaced_source(self._session, allowed, name)
        copies.restrict(
            self._session, name, remaining, ", ".join(filter(None, [origin.source, *origin.related]))
        )

    def copy_policies(self, table: exp.Table, like: exp.Table) -> None:
        copies.copy_policies(self._session, self._render(table), self._render(like))

    def is_maker(self, table: exp.Table | None, source: str) -> bool:
        if table is None and (name := self._source_table(source)):
            return self._session.attempt(_MAY_READ, [name]) == [(True,)]
        return self._session.run(_OWNS, [self._render(table or self.table("definitions"))]) == [(True,)]

    def has_other_users(self) -> bool:
        return self._session.run(_HAS_OTHER_USERS, [self._session.catalog_schema]) == [(True,)]

    def create_readers(self) -> None:
        SharedRows(self._session).create()

    def guard_rows(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        return SharedRows(self._session).guard(tables) if tables else []

    def set_readers(
        self, subjects: Mapping[str, Sequence[str]], origin: Origin, lasts_with: exp.Table | None = None
    ) -> None:
        session, allowed = self._session, self._readers(origin)
        if origin.like is None and not origin.is_earlier:
            allowed = replace(allowed, makers=(session.run("SELECT current_user::text")[0][0],))
        elif origin.like is None and not allowed.sources:
            # Nothing shows who made it, so the catalog's owner counts as its maker.
            allowed = readers.of_copy(session, self._render(self.table("definitions")))
        table = self._render(lasts_with) if lasts_with else None
        for subject, shared in subjects.items():
            SharedRows(session).add(subject, allowed, shared, table)

    def listed_subjects(self) -> set[str]:
        return SharedRows(self._session).subjects()

    def forget_readers(self, subject: str) -> None:
        SharedRows(self._session).remove(subject)

    def write_vectors(self, table: exp.Table, write: Callable[[Dialect], object]) -> None:
        write(written := VectorsInTable(table, self._session.dialect))
        self._tables.create_empty(table, written.columns)
        self.insert(table, written.rows)
        self.accept_constants(table)

    def accept_constants(self, vectors: exp.Table) -> None:
        constants.accept_constants(self._session, vectors)

    def conceal_constants(
        self, query: exp.Select, vectors: exp.Table, kept: q.Expr | None = None
    ) -> exp.Select:
        return constants.conceal_constants(self._session, query, vectors, kept)

    def stored_dialect(self, vectors: exp.Table) -> Dialect:
        return VectorsInTable(vectors, self._session.dialect)

    def views_on(self, names: Sequence[str]) -> list[str]:
        given = {"names": list(map(fitted_name, names)), "schema": fitted_name(self._session.catalog_schema)}
        return [name for (name,) in self._session.run(_VIEWS_ON, given)]

    def copy_readers(self, name: str, like: str) -> None:
        access.copy_readers(self._session, self._render(self.table(name)), self._render(self.table(like)))

    def create_scoring_function(
        self,
        names: Sequence[str],
        scored: Scoring,
        rehearsal: Scoring,
        needs: Sequence[Column],
        vectors: exp.Table,
    ) -> None:
        columns, body = scoring_body(self._session, scored, rehearsal, needs, vectors)
        for name in names:
            ScoringFunction(self._session, self.table(name)).create(columns, body)

    def drop_scoring_function(self, name: str) -> None:
        ScoringFunction(self._session, self.table(name)).drop()
