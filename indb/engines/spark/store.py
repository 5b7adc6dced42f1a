"""The catalog on Spark, which has no transactions and no DELETE.

Each table is a view of a stored table that has a partition for each version of a model. The views show only
versions that `models` lists, so the write to `models` publishes a version, and dropping its partition
withdraws it. No other version's files are ever rewritten.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow  # type: ignore[import-untyped]
from pyspark.sql.pandas.types import to_arrow_schema
from sqlglot import exp

from indb.engines.spark.lock import LOCK, CatalogLock
from indb.engines.spark.session import OVERWRITE_MODE, SparkStatements
from indb.engines.store import Definitions, RowValues, Store
from indb.engines.tables import Tables
from indb.sqlgen import expr as q
from indb.sqlgen.spelling import fingerprint

MAX_NAME_LENGTH = 100
STORED = "stored_"
PARTITION = "version_key"
NO_MODEL = "none"
INTERPRETED = {"spark.sql.codegen.factoryMode": "NO_CODEGEN"}
"""Turns code generation off, because the catalog's statements take longer to compile than to run."""


def _stored(view: exp.Table) -> exp.Table:
    return q.table(STORED + view.name, view.db)


def _partition_key(name: object, version: object) -> str:
    return NO_MODEL if name is None else f"{hashlib.sha256(str(name).encode()).hexdigest()[:16]}_{version}"


def _is_published(schema: str) -> q.Expr:
    key, models = q.column(PARTITION), _stored(q.table("models", schema))
    return exp.In(this=key, query=exp.Subquery(this=q.select([key], models)))


def _view_of(view: exp.Table, columns: Sequence[str]) -> q.Expr:
    key, published = q.column(PARTITION), _is_published(view.db)
    shown = q.any_of([q.eq(key, q.literal(NO_MODEL)), published]) if columns[0] == "model" else None
    query = q.select(map(q.column, columns), _stored(view), where=shown)
    return exp.Create(this=view, kind="VIEW", replace=True, expression=query)


def _fitted_name(name: str) -> str:
    """Fit a name to Spark's catalog, which takes only letters, digits and _. `holdout_m@2` becomes `holdout_m__v2`."""
    stem, at, version = name.partition("@")
    if "__v" in stem or not re.fullmatch(rf"\w{{1,{MAX_NAME_LENGTH}}}", stem, re.ASCII):
        stem = f"{re.sub(r'[^A-Za-z0-9]+', '_', stem)[:MAX_NAME_LENGTH]}_{fingerprint(stem.lower())}"
    return f"{stem}__v{version}".lower() if at else stem.lower()


class SparkStore(Store):
    _session: SparkStatements
    makes_tables_slowly = True
    shows_unlisted_versions = False

    def __init__(self, session: SparkStatements, tables: Tables) -> None:
        super().__init__(session, tables)
        self._lock = CatalogLock(session)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._lock.is_held:
            yield
            return
        self._create_schema()
        with (
            self._session.settings(INTERPRETED),
            self._lock.held(self._session.catalog_schema),
            self._session.explained(),
        ):
            # A session remembers the files that it has listed, and another may have written since.
            stored = [STORED + each for each in ("models", "definitions", "runs", "promotions")]
            for name in ("catalog_format", *stored):
                if self._session.exists(table := self.table(name)):
                    self._session.spark.catalog.refreshTable(self._render(table))
            yield

    def table(self, name: str) -> exp.Table:
        return q.table(_fitted_name(name), self._session.catalog_schema)

    def _catalog_names(self) -> set[str]:
        with self._session.explained():
            if not self._session.spark.catalog.databaseExists(self._session.catalog_schema):
                return set()
        listed = self._session.run(f"SHOW TABLES IN {self._render(q.name(self._session.catalog_schema))}")
        return {name for _, name, is_temporary in listed if not (is_temporary or name.startswith(LOCK))}

    def objects(self) -> list[str]:
        """List the catalog's objects without the tables behind its views, so that an unfinished creation is resumed."""
        return [name for name in self._catalog_names() if not name.startswith(STORED)]

    def whole_tables(self) -> list[str]:
        names = self._catalog_names()
        whole = [name for name in names if {STORED + name, STORED + "models"} <= names]
        return [*whole, *names & {"catalog_format"}]

    def create(self, definitions: Definitions) -> None:
        """Make these tables and their views. It is safe to run again after an attempt that did not finish."""
        self._create_schema()
        key = exp.ColumnDef(this=q.name(PARTITION), kind=q.data_type("VARCHAR"))
        parquet = exp.FileFormatProperty(this=exp.Var(this="parquet"))
        partitioned = exp.PartitionedByProperty(this=exp.Schema(expressions=[q.name(PARTITION)]))
        layout = exp.Properties(expressions=[parquet, partitioned])
        for name in sorted(definitions, key=lambda name: name != "models"):  # the other views read `models`
            view, columns = self.table(name), definitions[name]
            table = exp.Schema(this=_stored(view), expressions=[*(each.copy() for each in columns), key])
            self._session.rows(exp.Create(this=table, kind="TABLE", exists=True, properties=layout).copy())
            self._session.rows(_view_of(view, [each.name for each in columns]))

    def insert(self, table: exp.Table, rows: RowValues, overwrite: bool = False) -> None:
        if not rows:
            return
        spark = self._session.spark
        # Two jobs that write to one table would share its temporary folder, and lose each other's files.
        with self.transaction(), self._session.explained():
            if self._session.exists(_stored(table)):
                table, rows = _stored(table), [[*row, _partition_key(*row[:2])] for row in rows]
            name = self._render(table)
            self._session.observer.statement(f"INSERT INTO {name} -- rows from the client: {len(rows)}")
            fields = to_arrow_schema(schema := spark.table(name).schema)
            columns = [
                pyarrow.array(values, field.type, from_pandas=True)
                for values, field in zip(zip(*rows, strict=True), fields, strict=True)
            ]
            frame = spark.createDataFrame(pyarrow.table(columns, schema=fields), schema)
            frame.coalesce(1).write.insertInto(name, overwrite)

    def overwrite(self, table: exp.Table, rows: RowValues, where: q.Expr | None) -> None:
        with self._session.settings({OVERWRITE_MODE: "dynamic"}, required=True):
            self.insert(table, rows, overwrite=True)

    def add_columns(self, table: exp.Table, columns: Sequence[exp.ColumnDef]) -> None:
        if not self._session.exists(stored := _stored(table)):
            super().add_columns(table, columns)
            return
        held = [each.name for each in self._session.columns(stored) if each.name != PARTITION]
        added = [each for each in columns if each.name not in held]
        super().add_columns(stored, added)
        self._session.rows(_view_of(table, [*held, *(each.name for each in added)]))

    def unlisted_versions(self, tables: Sequence[exp.Table]) -> list[tuple[str, int]]:
        owner = [q.column("model"), q.column("version")]
        hidden = q.all_of([q.not_null(owner[0]), q.negated(_is_published(self._session.catalog_schema))])
        rows = q.union_all([q.select([*owner, q.column(PARTITION)], _stored(table)) for table in tables])
        return self._session.rows(q.select(owner, rows, where=hidden, group_by=owner))

    def has_unlisted_rows(self, table: exp.Table, name: str, version: int) -> bool:
        partition = f"{PARTITION}={_partition_key(name, version)}"
        return (partition,) in self._session.run(f"SHOW PARTITIONS {self._render(_stored(table))}")

    def delete_versions(self, table: exp.Table, name_column: str, name: str, versions: Sequence[int]) -> None:
        for version in versions:
            is_key = q.eq(q.column(PARTITION), q.literal(_partition_key(name, version)))
            drop = exp.DropPartition(expressions=[exp.Partition(expressions=[is_key])], exists=True)
            self._session.rows(exp.Alter(this=_stored(table), kind="TABLE", actions=[drop]))
