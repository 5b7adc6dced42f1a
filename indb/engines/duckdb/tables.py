"""DuckDB's tables and views: where it looks for a name, and what users have attached."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb
from sqlglot import exp

from indb.engines.duckdb.session import DuckDBSession
from indb.engines.relation import Relation, fold_ascii_case, name_readings, parts_of, table_of
from indb.engines.replacing import SwappedTables
from indb.engines.tables import ForeignKey, impossible_name
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

SchemaPath = tuple[str, ...]

_OBJECTS = """
SELECT 'schema', oid, parent_schema_oid, schema_name, database_name FROM duckdb_schemas()
UNION ALL SELECT 'table', table_oid, schema_oid, table_name, comment FROM duckdb_tables()
UNION ALL SELECT 'view', view_oid, schema_oid, view_name, comment FROM duckdb_views() WHERE NOT internal
"""
# A foreign key cannot leave its table's schema.
_FOREIGN_KEYS = """
SELECT table_oid, constraint_column_names[1], referenced_table, referenced_column_names[1] FROM duckdb_constraints()
WHERE constraint_type = 'FOREIGN KEY' AND len(constraint_column_names) = 1
"""
# $1 is the table, and $2 its successor, which may have inherited a collation from its source.
_ATTACHMENTS = """
SELECT 'an index' FROM duckdb_indexes() WHERE table_oid = $1
UNION SELECT 'a constraint' FROM duckdb_constraints() WHERE table_oid = $1
UNION SELECT 'a trigger' FROM duckdb_triggers() JOIN duckdb_tables() USING (schema_oid, table_name)
WHERE table_oid = $1
UNION SELECT 'a generated column' FROM duckdb_tables()
WHERE table_oid = $1 AND contains(sql, ' GENERATED ALWAYS AS')
UNION SELECT 'a collation' FROM duckdb_tables() WHERE table_oid IN ($1, $2) AND contains(sql, ' COLLATE ')
HAVING list(table_oid) = [$1]
UNION SELECT 'a default' FROM duckdb_columns() WHERE table_oid IN ($1, $2)
GROUP BY lower(column_name) HAVING count(*) > 1 AND count(column_default) > 0
ORDER BY 1
"""
_COMMENTS = """
SELECT any_value(column_name) FILTER (table_oid = $2), any_value(comment) FROM duckdb_columns()
WHERE table_oid IN ($1, $2) GROUP BY lower(column_name) HAVING count(*) > 1 AND count(comment) > 0
"""


def _folded(parts: Sequence[str]) -> SchemaPath:
    return tuple(map(fold_ascii_case, parts))


def _search_path(setting: str) -> list[SchemaPath]:
    """Parse the search_path setting into its entries, each split into lower-case parts."""
    part = r'"(?:[^"]|"")*"|[^.,"]+'
    entries = (re.findall(part, entry) for entry in re.findall(rf"(?:{part}|\.)+", setting))
    return [_folded([p[1:-1].replace('""', '"') if p[0] == '"' else p for p in parts]) for parts in entries]


def _schemas_searched(qualifier: SchemaPath, home: str, entries: Sequence[SchemaPath]) -> list[SchemaPath]:
    """List the schemas where DuckDB looks for a name with this qualifier, in its order. All names are in lower case.

    DuckDB has no function that resolves a name, so the tests compare this with the tables that queries really read.
    """
    listed = [schema for entry in entries for schema in ([entry] if entry[1:] else []) + [(home, *entry)]]
    path = [("temp", "main"), *listed, (home, "main")]
    if not qualifier:
        return path
    as_schema = [*(schema for schema in path if schema[1:] == qualifier), (home, *qualifier)]
    if qualifier[1:]:
        return [qualifier, *as_schema]
    in_catalog = [entry for entry in entries if entry[1:] and entry[0] == qualifier[0]]
    return as_schema + (in_catalog or [(*qualifier, "main")])


class DuckDBTables(SwappedTables):
    _session: DuckDBSession

    def _schemas_searched(self, qualifier: Sequence[str]) -> list[SchemaPath]:
        catalog, path = self._session.home()
        return _schemas_searched(_folded(qualifier), self.fold_case(catalog), _search_path(path))

    def _listing(self, forms: Sequence[str] = ("table", "view")) -> list[tuple[list[str], Any, str, int]]:
        """List the full name, form, comment and oid of each such object. Schemas can nest, but following them by a
        recursive query would take three times as long."""
        objects = self._session.run(_OBJECTS)
        schemas = {
            oid: (parent, name, catalog) for form, oid, parent, name, catalog in objects if form == "schema"
        }

        def path(oid: int) -> list[str]:
            parent, name, catalog = schemas[oid]
            return [catalog, name] if parent is None else [*path(parent), name]

        return [
            (path(oid), form, "", oid)
            if form == "schema"
            else ([*path(parent), name], form, comment or "", oid)
            for form, oid, parent, name, comment in objects
            if form in forms and (form == "schema" or parent in schemas)
        ]

    def find(self, name: str | exp.Table) -> Relation | None:
        known = {_folded(row[0]): row for row in self._listing()}
        for *qualifier, table_name in name_readings(name):
            for schema in self._schemas_searched(qualifier):
                if found := known.get((*schema, self.fold_case(table_name))):
                    parts, form, comment, _ = found
                    table, label = table_of(parts), self._short_name(parts)
                    return Relation(table, form, label, label, self._session.columns(table), comment)
        return None

    def _short_name(self, parts: Sequence[str]) -> str:
        if parts[0] not in ("temp", self._session.home()[0]):
            return ".".join(parts)
        return parts[-1] if list(parts[1:-1]) == ["main"] else ".".join(parts[1:])

    def names(self) -> list[str]:
        paths = [parts for parts, *_ in self._listing()]
        outside = [parts for parts in paths if self.fold_case(parts[1]) != self._session.catalog_schema]
        return sorted(self._short_name(parts) for parts in outside if not parts[-1].startswith(HELPER_PREFIX))

    def destination(self, name: str) -> exp.Table:
        schemas = {_folded(path): path for path, *_ in self._listing(["schema"])}
        for *qualifier, table_name in reversed(name_readings(name)):
            for schema in self._schemas_searched(qualifier):
                if schema[0] != "temp" and schema in schemas:
                    return table_of([*schemas[schema], table_name])
        raise impossible_name(name)

    def foreign_keys(self) -> list[ForeignKey]:
        keys = self._session.run(_FOREIGN_KEYS)
        paths = {oid: tuple(parts) for parts, *_, oid in self._listing(["table"])}
        found = sorted((paths[oid], column, parent, key) for oid, column, parent, key in keys if oid in paths)
        return [ForeignKey(table, column, (*table[:-1], parent), key) for table, column, parent, key in found]

    def stored_reference(self, table: exp.Table, view: exp.Table) -> exp.Table:
        # The catalog is named after the file, so a view that spelled it out would break on a rename.
        if table.catalog != view.catalog:
            return table
        parts = parts_of(table)
        return table_of(parts[-1:] if table.parts[:-1] == view.parts[:-1] else parts[1:])

    def _read_error(self, view: exp.Table) -> str:
        # Otherwise, finding that a view no longer binds would abort the transaction.
        with self._session.settings.surviving_bad_statements():
            return super()._read_error(view)

    def _oids(self, *wanted: exp.Table) -> list[int]:
        numbers = {_folded(parts): number for parts, *_, number in self._listing()}
        return [numbers[_folded(parts_of(table))] for table in wanted]

    def _attachments(self, existing: Relation, successor: exp.Table) -> list[str]:
        return [what for (what,) in self._session.run(_ATTACHMENTS, self._oids(existing.table, successor))]

    def _copy_comments(self, existing: Relation, successor: exp.Table, kind: str) -> None:
        super()._copy_comments(existing, successor, kind)
        for name, text in self._session.run(_COMMENTS, self._oids(existing.table, successor)):
            column = exp.Dot.build([*(part.copy() for part in successor.parts), q.name(name)])
            self._session.rows(exp.Comment(this=column, kind="COLUMN", expression=q.literal(text)))

    def views_on(self, *tables: exp.Table) -> list[exp.Table]:
        """List the views whose SQL mentions a table, directly or through other views. DuckDB records no dependencies."""
        texts = dict(self._session.run("SELECT view_oid, sql FROM duckdb_views() WHERE NOT internal"))
        others = {
            tuple(parts): self.fold_case(texts[number])
            for parts, form, _, number in self._listing()
            if form == "view" and self.fold_case(parts[-2]) != self._session.catalog_schema
        }
        if not others:
            return []
        found = [tuple(parts_of(table)) for table in tables]
        for parts in found:
            spelled = re.escape(self.fold_case(parts[-1].replace('"', '""')))
            mention = re.compile(rf"(?<!\w){spelled}(?![\w@])")
            found += [view for view, text in others.items() if mention.search(text) and view not in found]
        return [
            table_of(parts)
            for parts in found[len(tables) :]
            if parts[0] == "temp" or self._binds(table_of(parts))
        ]

    def _binds(self, view: exp.Table) -> bool:
        """Whether the view can be read. Another cursor checks, because a view on a missing file would abort the transaction."""
        try:
            with self._session.connection.cursor() as other:
                other.execute(self._session.dialect.render(exp.Describe(this=view))).fetchall()
        except duckdb.Error:
            return False
        return True
