"""Spark's tables and views: their names and types, and what users have attached."""

import re
from collections.abc import Sequence
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql.types import StructField
from sqlglot import exp

from indb.core.errors import DatabaseError
from indb.engines.relation import Relation, name_readings, table_of
from indb.engines.replacing import SwappedTables, unused_name_beside
from indb.engines.spark.dialect import IGNORES_ESCAPES, escaped_string
from indb.engines.spark.session import OVERWRITE_MODE, SparkStatements
from indb.engines.tables import impossible_name
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column, column_of_type

_TYPES = {
    "boolean": "BOOLEAN",
    "byte": "TINYINT",
    "short": "SMALLINT",
    "integer": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "string": "VARCHAR",
    "varchar": "VARCHAR",
    "char": "VARCHAR",
    "void": "VARCHAR",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP WITH TIME ZONE",
    "timestamp_ntz": "TIMESTAMP",
}
_LAYOUT = {
    "# Partition Information": "partitions",
    "# Partitioning": "partitions",
    "# Clustering Information": "clustering",
    "Num Buckets": "buckets",
    "# Constraints": "a constraint",
}
_SPARKS_OWN = ("view.", "spark.sql.", "transient_lastDdlTime", "comment")


def column_of(field: StructField) -> Column:
    kind, spelled = field.dataType.typeName(), field.dataType.simpleString().upper()
    known = spelled if kind == "decimal" else _TYPES.get(kind)
    return column_of_type(field.name, known) if known else Column(field.name, spelled, "other")


def _readings(name: str | exp.Table) -> list[list[str]]:
    """List the ways to split a name, whose parts may be quoted with Spark's backticks or with double quotes."""
    return name_readings(name.replace("`", '"') if isinstance(name, str) else name)


class SparkTables(SwappedTables):
    _session: SparkStatements

    def fold_case(self, name: str) -> str:
        return name.lower()

    def widen(self, existing: Relation, held: Column, source: q.Source, brought: Column) -> bool:
        """Return False, because Spark's own tables cannot change a column's type."""
        return False

    def find(self, name: str | exp.Table) -> Relation | None:
        catalog = self._session.spark.catalog
        for parts in _readings(name):
            spelled = ".".join(self._render(q.name(part)) for part in parts)
            with self._session.explained():
                try:
                    found = catalog.getTable(spelled) if catalog.tableExists(spelled) else None
                except AnalysisException:  # not a possible name
                    continue
                if found is None:
                    continue
                schema = [] if found.isTemporary else [found.catalog or "", *(found.namespace or [])]
                is_home = schema in ([], [catalog.currentCatalog(), catalog.currentDatabase()])
            table = table_of([*schema, found.name] if schema else parts)  # global temp views have a schema
            identity = ".".join([*schema, found.name])
            label = found.name if is_home else identity.removeprefix("spark_catalog.")
            form: Any = "view" if found.isTemporary or found.tableType == "VIEW" else "table"
            columns, comment = self._session.columns(table), found.description or ""
            return Relation(table, form, label, identity, columns, comment, fold_case=self.fold_case)
        return None

    def names(self) -> list[str]:
        listed = self._session.run("SHOW TABLES")
        return sorted(name for _, name, _ in listed if not name.startswith(HELPER_PREFIX))

    def destination(self, name: str) -> exp.Table:
        *schema, table_name = _readings(name)[-1]
        with self._session.explained():
            schema = schema or [self._session.spark.catalog.currentDatabase()]
        if len(schema) > 2 or not table_name:
            raise impossible_name(name)
        return q.table(table_name.lower(), *reversed(schema))

    def create_whole(self, table: exp.Table, query: exp.Query, kind: str = "TABLE") -> None:
        """Create the table under a temporary name, and rename it once it has all its rows."""
        with self._staged(table, query, kind) as successor:
            self._session.before_change()
            self.rename(successor, table.name, kind)

    def create_empty(self, table: exp.Table, columns: Sequence[exp.ColumnDef]) -> None:
        blanks = [q.named(exp.Cast(this=exp.Null(), to=each.kind), each.name) for each in columns]
        self.create(table, q.select(blanks, limit=0))

    def comment(self, table: exp.Table, text: str, kind: str = "TABLE") -> None:
        name, value = self._render(table), escaped_string(text)
        of_view = f"ALTER VIEW {name} SET TBLPROPERTIES ('comment' = {value})"
        self._execute_with_escapes(f"COMMENT ON TABLE {name} IS {value}" if kind == "TABLE" else of_view)

    def _attachments(self, existing: Relation, successor: exp.Table) -> list[str]:
        old, new = (
            {name: value for name, value, _ in self._session.run(f"DESCRIBE EXTENDED {self._render(table)}")}
            for table in (existing.table, successor)
        )
        found = [what for heading, what in _LAYOUT.items() if heading in old]
        if old.get("Type") == "EXTERNAL":
            found.append("a location of its own")
        storage: tuple[str, ...] = ("Provider", "Serde Library", "Storage Properties")
        if new.get("Type") == "VIEW":  # a view has no storage format to compare
            storage = ("Provider",)
            new = {"Provider": self._session.setting("spark.sql.sources.default")}
        if any(old.get(each) != new.get(each) for each in storage):
            found.append("a format of its own")
        if any("CURRENT_DEFAULT" in each for each in self._shared_columns(existing, successor).values()):
            found.append("a default")
        return found

    def _shared_columns(self, existing: Relation, successor: exp.Table) -> dict[str, dict[str, str]]:
        """Return the metadata of each column that the successor has too."""
        old, new = map(self._session.schema_of, (existing.table, successor))
        kept = {name.lower() for name in new.names}
        return {field.name: field.metadata for field in old if field.name.lower() in kept}

    def _copy_comments(self, existing: Relation, successor: exp.Table, kind: str) -> None:
        super()._copy_comments(existing, successor, kind)
        altered = f"ALTER {kind} {self._render(successor)}"
        properties = [
            f"{escaped_string(key)} = {escaped_string(value)}"
            for key, value in self._session.run(f"SHOW TBLPROPERTIES {self._render(existing.table)}")
            if not key.startswith(_SPARKS_OWN)
        ]
        if properties:
            self._execute_with_escapes(f"{altered} SET TBLPROPERTIES ({', '.join(properties)})")
        if kind == "TABLE":  # a view's columns cannot be altered
            for name, metadata in self._shared_columns(existing, successor).items():
                if comment := metadata.get("comment"):
                    column, text = self._render(q.name(name)), escaped_string(comment)
                    self._execute_with_escapes(f"{altered} ALTER COLUMN {column} COMMENT {text}")

    def _execute_with_escapes(self, command: str) -> None:
        # The setting is deprecated, so Spark warns whenever it is set.
        is_on = (self._session.setting(IGNORES_ESCAPES) or "").lower() == "true"
        with self._session.settings({IGNORES_ESCAPES: "false"} if is_on else {}):
            self._session.execute(command)

    def _refill(self, table: exp.Table, successor: exp.Table) -> None:
        """Overwrite the table's rows. That begins by deleting them, so a copy of the old rows is kept until it has ended."""
        columns = [q.column(each.name) for each in self._session.columns(table)]
        earlier = unused_name_beside(table)

        def overwrite(source: exp.Table) -> None:
            with self._session.settings({OVERWRITE_MODE: "static"}):
                query = q.select(columns, source)
                self._session.rows(exp.Insert(this=table, expression=query, overwrite=True))

        self.create(earlier, q.select(columns, table))
        try:
            self._session.before_change()
            overwrite(successor)
        except BaseException:
            try:
                overwrite(earlier)
            except DatabaseError as error:
                cause = f"Its earlier rows are kept in {earlier.name}. {error.cause}"
                raise DatabaseError(cause, error.remedy) from error
            self.drop(earlier)
            raise
        self.drop(earlier)

    def views_on(self, *tables: exp.Table) -> list[exp.Table]:
        """List the views in a table's schema or the current one whose SQL mentions it. Spark records no dependencies."""
        # No other catalog can list its views.
        names = {(each.db, each.name) for each in tables if each.catalog in ("", "spark_catalog")}
        if not names:
            return []
        with self._session.explained():
            schemas = {*(schema for schema, _ in names), self._session.spark.catalog.currentDatabase()}
        views = [
            q.table(name, schema)
            for schema in sorted(schemas - {self._session.catalog_schema})
            for _, name, is_temporary in self._session.run(f"SHOW VIEWS IN {self._render(q.name(schema))}")
            if not is_temporary and (schema, name) not in names
        ]
        mention = re.compile(rf"\b(?:{'|'.join(re.escape(name) for _, name in names)})\b", re.IGNORECASE)
        texts = (self._session.run(f"SHOW CREATE TABLE {self._render(view)}")[0][0] for view in views)
        return [view for view, text in zip(views, texts, strict=True) if mention.search(text)]
