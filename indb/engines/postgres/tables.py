"""PostgreSQL's tables and views: their names and types, and making and replacing them."""

import re
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from indb.core.errors import DatabaseError
from indb.engines.postgres import access
from indb.engines.postgres.constants import CONSTANTS
from indb.engines.postgres.dialect import fitted_name
from indb.engines.postgres.function import without_jit
from indb.engines.postgres.replacing import Replacement
from indb.engines.postgres.session import PostgresSession
from indb.engines.relation import Relation, name_readings
from indb.engines.tables import ForeignKey, Tables, impossible_name
from indb.engines.work import WorkTables
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column, column_of_type

UNBOUNDED = "NUMERIC"
"""The type of a decimal of any size, which only PostgreSQL has."""

_TYPES = {
    "boolean": "BOOLEAN",
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "uuid": "UUID",
    "date": "DATE",
    "time without time zone": "TIME",
    "time with time zone": "TIME WITH TIME ZONE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": "TIMESTAMP WITH TIME ZONE",
}
MAX_DECIMAL_WIDTH = 38

COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attnum, attname, atttypid AS type, atttypmod AS modifier FROM pg_catalog.pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, typbasetype, typtypmod FROM typed JOIN pg_catalog.pg_type t ON t.oid = type
    WHERE typtype = 'd'
)
SELECT attname::text, format_type(type, modifier), typcategory::text,
    (SELECT array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_catalog.pg_enum WHERE enumtypid = type)
FROM typed JOIN pg_catalog.pg_type t ON t.oid = type WHERE typtype <> 'd' ORDER BY attnum
"""

_RELATIONS = """
SELECT nspname::text, relname::text, relkind::text, pg_table_is_visible(c.oid),
    coalesce(obj_description(c.oid, 'pg_class'), '')
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT pg_is_other_temp_schema(n.oid)
"""
_NAMED = _RELATIONS + "AND lower(relname::text) = lower(%s) ORDER BY 1, 2"
_LISTING = f"""{_RELATIONS}
AND nspname NOT IN ('pg_catalog', 'information_schema') AND has_schema_privilege(n.oid, 'USAGE')
"""
IN_SCHEMA = f"SELECT relname FROM ({_RELATIONS}) AS r WHERE nspname = %s"

_FOREIGN_KEYS = """
SELECT ARRAY[n.nspname, c.relname]::text[], a.attname::text, ARRAY[pn.nspname, p.relname]::text[], pa.attname::text
FROM pg_catalog.pg_constraint
JOIN pg_catalog.pg_class c ON c.oid = conrelid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_class p ON p.oid = confrelid JOIN pg_catalog.pg_namespace pn ON pn.oid = p.relnamespace
JOIN pg_catalog.pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, conkey[1])
JOIN pg_catalog.pg_attribute pa ON (pa.attrelid, pa.attnum) = (p.oid, confkey[1])
WHERE contype = 'f' AND cardinality(conkey) = 1 AND conparentid = 0 ORDER BY 1, 2, 3, 4
"""

_SCHEMAS = "SELECT nspname::text FROM pg_catalog.pg_namespace WHERE lower(nspname::text) = lower(%s)"


def column_of(name: str, type_name: str, category: str, members: list[str] | None) -> Column:
    if members:
        spelled = exp.DataType(this=exp.DType.ENUM, expressions=list(map(q.literal, members))).sql("duckdb")
        return Column(name, spelled, "text", tuple(members))
    if category == "S":
        return Column(name, "VARCHAR", "text")
    if decimal := re.fullmatch(r"numeric(?:\((\d+),(-?\d+)\))?", type_name):
        digits, scale = (int(part or -1) for part in decimal.groups())
        if 0 <= scale <= digits <= MAX_DECIMAL_WIDTH:
            return column_of_type(name, f"DECIMAL({digits},{scale})")
        return Column(name, UNBOUNDED, "integer" if scale == 0 else "real")
    known = _TYPES.get(re.sub(r"\(\d+\)", "", type_name))
    return column_of_type(name, known) if known else Column(name, type_name.upper(), "other")


class PostgresTables(Tables):
    _session: PostgresSession

    def __init__(self, session: PostgresSession, work: WorkTables) -> None:
        super().__init__(session)
        self._work = work

    def find(self, name: str | exp.Table) -> Relation | None:
        for *schema, table_name in (parts for parts in name_readings(name) if "\0" not in "".join(parts)):
            wanted, qualifier = fitted_name(table_name), ".".join(schema).lower()
            named = self._session.run(_NAMED, [wanted])
            found = [row for row in named if (row[0].lower() == qualifier if schema else row[3])]
            if found:  # letter case matters only where it tells two apart
                closest = min(found, key=lambda row: (schema != [row[0]], row[1] != wanted))
                its_schema, its_name, kind, visible, comment = closest
                table, identity = q.table(its_name, its_schema), f"{its_schema}.{its_name}"
                label = its_name if visible else identity
                form: Any = "view" if kind in "vf" else "table"
                return Relation(table, form, label, identity, self._session.columns(table), comment)
        return None

    def names(self) -> list[str]:
        return sorted(
            name if visible else f"{schema}.{name}"
            for schema, name, _, visible, _ in self._session.run(_LISTING)
            if schema != self._session.catalog_schema and not name.startswith(HELPER_PREFIX)
        )

    def foreign_keys(self) -> list[ForeignKey]:
        found = self._session.run(_FOREIGN_KEYS)
        return [ForeignKey(tuple(table), column, tuple(parent), key) for table, column, parent, key in found]

    def destination(self, name: str) -> exp.Table:
        for *schema, table_name in reversed(name_readings(name) if name and "\0" not in name else []):
            if schema:
                found = [row[0] for row in self._session.run(_SCHEMAS, [".".join(schema)])]
            else:
                found = [row[0] for row in self._session.run("SELECT current_schema()::text") if row[0]]
            if found:
                table = q.table(table_name, schema[0] if schema and schema[0] in found else found[0])
                existing = self.find(table)
                return existing.table if existing else table
        raise impossible_name(name, "Choose another name, with its schema.")

    def create(self, table: exp.Table, query: exp.Query, kind: str = "TABLE") -> None:
        query, options = self._view(table, query) if kind == "VIEW" else (query, [])
        super().create(table, query, kind)
        if options:
            self._session.run(f"ALTER VIEW {self._render(table)} SET ({', '.join(options)})")
        self._share(table, kind)

    def _view(self, view: exp.Table, query: exp.Query) -> tuple[exp.Query, list[str]]:
        """Return the query and the options with which to create a view."""
        # A view that ran with its owner's rights would show restricted rows to anybody. Reading a model's constants does not
        # count, because the view only computes with them and never shows them.
        catalog = self._session.catalog_schema
        tables = query.find_all(exp.Table)
        reads_catalog = any(each.db == catalog and each.alias != CONSTANTS for each in tables)
        if view.db != catalog:
            query = q.select([q.star()], query, where=without_jit(self._session, catalog))
        return query, ["security_invoker=true"] if reads_catalog else []

    def replace(self, existing: Relation, query: exp.Query, kind: str = "TABLE") -> None:
        table, render, is_view = existing.table, self._render, kind == "VIEW"
        staged = self._work.create(q.select([q.star()], query, limit=0) if is_view else query)
        try:
            old = Replacement(self._session, render(table), render(staged))
            if not old.is_in_place(kind):
                contents = query if is_view else q.select([q.star()], staged)
                old.remake(kind, lambda: self.create(table, contents, kind))
            elif is_view:
                query, options = self._view(table, query)
                old.redefine(render(query), options)
            else:
                old.refill()
            self._share(table, kind)
        except DatabaseError as error:
            cause = f"{existing.label} cannot be replaced, and is unchanged. {error.cause}"
            raise DatabaseError(cause, "Remove what is in the way, or choose another name.") from error
        self._work.discard(staged)

    def create_empty(self, table: exp.Table, columns: Sequence[exp.ColumnDef]) -> None:
        super().create_empty(table, columns)
        self._share(table, "TABLE")

    def _fits(self, source: q.Source, column: Column, held: Column) -> bool:
        """Whether the values fit the stored type. PostgreSQL has no TRY_CAST, so a value that does not fit fails the query."""
        try:
            with self._session.savepoint():
                return super()._fits(source, column, held)
        except DatabaseError:
            return False

    def _converted(self, value: q.Expr, type_name: str) -> q.Expr:
        return q.cast(value, type_name)

    def _share(self, table: exp.Table, kind: str) -> None:
        if table.db == self._session.catalog_schema:
            access.share_with_team(self._session, table.db, kind, self._render(table))
            if kind == "TABLE":
                access.allow_deletes(self._session, self._render(table))
