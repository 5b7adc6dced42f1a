"""The catalog in DuckDB, and the stored macro that scores any table from any DuckDB client."""

import copy
from collections.abc import Callable, Sequence

import msgspec
from sqlglot import exp

from indb.core.errors import DatabaseError
from indb.engines.duckdb.session import DuckDBSession
from indb.engines.store import RowValues, Scoring, Store, wrong_type
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX, Column, Kind, is_zoned
from indb.sqlgen.lists import Lists

_IN_SCHEMA = """
SELECT table_name FROM duckdb_tables() WHERE database_name = $1 AND lower(schema_name) = $2
UNION ALL
SELECT view_name FROM duckdb_views() WHERE database_name = $1 AND lower(schema_name) = $2 AND NOT internal
"""
PARAMETER = "__indb_table"

_NUMBER = r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL\(.*\)"
_TEXT = r"VARCHAR|UUID|(?s:ENUM\(.*\))"
_MOMENT = r"DATE|TIMESTAMP[A-Z_]*"
_ACCEPTED_TYPES: dict[Kind, str] = {
    "boolean": "BOOLEAN",
    "integer": _NUMBER,
    "real": _NUMBER,
    "text": _TEXT,
    "numeral": f"{_TEXT}|{_NUMBER}",
    "date": _MOMENT,
    "timestamp": _MOMENT,
    "time": r"TIME|TIME_NS|TIME WITH TIME ZONE",
}


def _type_check(column: Column) -> q.Expr:
    value = q.column(column.name)
    found = q.call("typeof", value)
    pattern = column.type if is_zoned(column.type) else _ACCEPTED_TYPES[column.kind]
    accepted = q.call("regexp_full_match", found, q.literal(pattern))
    return q.when(q.any_of([accepted, q.is_null(value)]), True, q.call("error", wrong_type(column, found)))


def _scoring_query(scored: Scoring, needs: Sequence[Column]) -> q.Expr:
    """Build the macro's body. It refers to no other table or macro, so that it also works when the file is attached."""
    source = exp.Table(this=q.call("query_table", q.column(PARAMETER)))
    helped, generated = scored(q.select([q.star()], source, where=q.all_of(map(_type_check, needs))))
    names = [column.alias for column in generated]
    # DuckDB renames the later of two columns with one name, so the generated columns go first and keep their names.
    together = q.select([*generated, q.star()], helped)
    column = q.column("name")
    is_helper = q.call("starts_with", column, q.literal(HELPER_PREFIX))
    is_input = q.negated(q.any_of([q.one_of(column, names), is_helper]))
    return q.select([exp.Columns(this=q.function_of(["name"], is_input)), *map(q.column, names)], together)


def _table_macro(name: exp.Table, body: q.Expr) -> q.Expr:
    returns_table = exp.ReturnsProperty(this=exp.Schema(this=exp.Var(this="TABLE")), is_table=True)
    return exp.Create(
        this=exp.UserDefinedFunction(this=name, expressions=[q.name(PARAMETER)], wrapped=True),
        kind="MACRO",
        replace=True,
        expression=body,
        properties=exp.Properties(expressions=[returns_table]),
    )


class _OlderLists(Lists):
    """List operations for stored SQL, which clients from DuckDB 1.5 on must run. The older ones lack min(value, count)."""

    def smallest(self, items: q.Expr, function: Callable[[q.Expr], q.Expr], count: int) -> q.Expr:
        results = self.mapped(items, function)
        if count == 1:
            return self.of([q.call("list_min", results)])
        ordered = q.call("list_sort", results, q.literal("ASC"), q.literal("NULLS LAST"))
        return q.call("list_slice", ordered, 1, count)


class DuckDBStore(Store):
    _session: DuckDBSession

    def check_writable(self) -> None:
        query = "SELECT 1 FROM duckdb_databases() WHERE database_name = current_database() AND readonly"
        if self._session.run(query):
            raise DatabaseError("The database is open read-only.", "Open it for writing.")

    def table(self, name: str) -> exp.Table:
        # In a file called indb.duckdb, `indb.x` alone is ambiguous.
        return q.table(name, self._session.catalog_schema, self._session.home()[0])

    def objects(self) -> list[str]:
        session = self._session
        return [name for (name,) in session.run(_IN_SCHEMA, [session.home()[0], session.catalog_schema])]

    def insert(self, table: exp.Table, rows: RowValues) -> None:
        if not rows:
            return
        # One JSON parameter arrives far sooner than a VALUES list is parsed.
        parsed = q.call("from_json", exp.Placeholder(), q.literal('[["VARCHAR"]]'))
        fields = [q.call("list_extract", q.column("row"), index + 1) for index in range(len(rows[0]))]
        for index in (index for index, value in enumerate(rows[0]) if isinstance(value, list)):
            fields[index] = q.call("from_json", fields[index], q.literal('["VARCHAR"]'))
        query = q.select(fields, q.select([q.named(q.call("unnest", parsed), "row")]))
        statement = self._render(exp.Insert(this=table, expression=query))
        self._session.run(statement, [msgspec.json.encode(rows).decode()])

    def stored_dialect(self, vectors: exp.Table) -> Dialect:
        dialect = copy.copy(self._session.dialect)
        dialect.lists = _OlderLists(dialect.constant_list)
        return dialect

    def create_scoring_function(
        self,
        names: Sequence[str],
        scored: Scoring,
        rehearsal: Scoring,
        needs: Sequence[Column],
        vectors: exp.Table,
    ) -> None:
        body = exp.Var(this=self._render(_scoring_query(scored, needs)))
        for name in names:
            self._session.rows(_table_macro(self.table(name), body))

    def drop_scoring_function(self, name: str) -> None:
        self._tables.drop(self.table(name), "MACRO TABLE")
