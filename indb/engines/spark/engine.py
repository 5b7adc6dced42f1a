"""Running indb's statements on Spark."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import pyarrow  # type: ignore[import-untyped]
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from sqlglot import exp

from indb import expr as q
from indb.engines.base import Array, Definitions, Observer, QueryResult
from indb.engines.dialect import Floats
from indb.engines.grid import GRID_FROM_ROWS
from indb.engines.grouping import CodedColumn, grouped_at_once
from indb.engines.relation import HELPER_PREFIX, Column, Relation
from indb.engines.server import ROW, ServerEngine, sql_type
from indb.engines.spark import storage, tables, transfer
from indb.engines.spark.binning import binned
from indb.engines.spark.dialect import SparkDialect
from indb.engines.spark.session import SEE_SQL, Session
from indb.errors import DatabaseError, DataError
from indb.expr import Expr

ROWS_PER_REDUCER = 1_000_000
MOST_REDUCERS = 200

_ARROW_TYPES = {"INTEGER": "int32", "BIGINT": "int64", "BOOLEAN": "bool", "DOUBLE": "float64"}


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value


class SparkEngine(ServerEngine):
    has_transactions = False

    def __init__(self, spark: SparkSession, observer: Observer, owned: bool) -> None:
        super().__init__(observer)
        self.dialect = SparkDialect()
        self._session = Session(spark, observer)
        self._owned = owned
        self._frames: dict[str, DataFrame] = {}
        """Spark Connect frees a checkpoint when its frame is no longer referred to."""
        self._to_drop: dict[exp.Table, str] | None = None
        """Inside `transaction`: what is to be dropped at its end, with its kind."""

    @contextmanager
    def _command_settings(self) -> Iterator[None]:
        # Java only interprets a longer method. With this limit, Spark generates several short ones instead.
        with self._session.command(), self._session.settings({"spark.sql.codegen.hugeMethodLimit": "8000"}):
            yield

    # Statements

    def rows(self, statement: Expr) -> list[tuple[Any, ...]]:
        text = self.dialect.render(statement)
        if not isinstance(statement, exp.Query):
            self._session.execute(text)
            return []
        return [tuple(map(_plain, row)) for row in self._session.run(text)]

    def arrays(self, query: Expr) -> list[Array]:
        with self._session.frame(self.dialect.render(query)) as frame:
            return transfer.arrays(frame.toArrow())

    def user_query(self, text: str) -> QueryResult:
        try:
            with self._session.frame(text) as frame:
                return QueryResult(list(frame.columns), [tuple(row) for row in frame.collect()])
        except DatabaseError as error:
            raise DatabaseError(error.cause, error.remedy.replace(SEE_SQL, "Correct the query.")) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nothing can be rolled back, so nothing is dropped until its replacement or the end is reached."""
        if self._to_drop is not None:
            yield
            return
        self._to_drop = {}
        try:
            yield
            for table, kind in self._to_drop.items():
                super().drop(table, kind)
        finally:
            self._to_drop = None

    def interrupt(self) -> None:
        super().interrupt()
        self._session.interrupt()

    def close(self) -> None:
        if self._owned:
            self._session.spark.stop()

    # The user's tables

    def find(self, name: str | exp.Table) -> Relation | None:
        readings = tables.readings(name) if isinstance(name, str) else [[part.name for part in name.parts]]
        catalog = self._session.spark.catalog
        for parts in readings:
            spelled = ".".join(self.dialect.render(q.name(part)) for part in parts)
            with self._session.explained():
                try:
                    found = catalog.getTable(spelled) if catalog.tableExists(spelled) else None
                except AnalysisException:  # not a possible name
                    continue
                if found is None:
                    continue
                place = [] if found.isTemporary else [found.catalog or "", *(found.namespace or [])]
                is_home = place in ([], [catalog.currentCatalog(), catalog.currentDatabase()])
            # A global temporary view needs its schema; a namespace may have more levels than sqlglot's.
            table = exp.to_table(spelled, "spark") if len(place) != 2 else q.table(found.name, *place[::-1])
            if (self._to_drop or {}).get(q.table(table.name, table.db)):
                return None
            identity = ".".join([*place, found.name])
            label = found.name if is_home else identity.removeprefix("spark_catalog.")
            form = "view" if found.isTemporary or found.tableType == "VIEW" else "table"
            return Relation(table, form, label, identity, self.columns(table), found.description or "")  # type: ignore[arg-type]
        return None

    def columns(self, table: exp.Table) -> tuple[Column, ...]:
        with self._session.explained():
            return tuple(map(tables.column_of, self._session.spark.table(self.dialect.render(table)).schema))

    def table_names(self) -> list[str]:
        listed = self._session.run("SHOW TABLES")
        return sorted(name for _, name, _ in listed if not name.startswith(HELPER_PREFIX))

    def new_table(self, name: str) -> exp.Table:
        *schema, table_name = tables.readings(name)[-1]
        with self._session.explained():
            schema = schema or [self._session.spark.catalog.currentDatabase()]
        if len(schema) > 2 or not table_name:
            raise DataError(f'No table can be called "{name}".', "Choose another name.")
        return q.table(table_name.lower(), *reversed(schema))

    def numbered(
        self, relation: Relation, columns: Sequence[Column], where: Expr | None
    ) -> tuple[exp.Table, Expr]:
        if (number := self._place_in_files(relation)) is not None:
            # The view holds the files as they are listed now, so nothing is copied.
            with self._session.frame(
                self.dialect.render(self._numbered_copy(relation, columns, where, number))
            ) as frame:
                return self._register(frame), q.column(ROW)
        # Otherwise the order depends on the cluster, so a row is known by its content.
        content = q.call("xxhash64", *(q.column(column.name) for column in columns if column.kind != "other"))
        number = q.call("xxhash64", content, q.over(q.call("row_number"), [content], [content]))
        return self.work_table(self._numbered_copy(relation, columns, where, number)), q.column(ROW)

    def _place_in_files(self, relation: Relation) -> Expr | None:
        """A number for each row of a Parquet table, from its file and its place there."""
        if relation.form != "table" or relation.find("_metadata"):
            return None
        path, index = (
            exp.Dot(this=q.column("_metadata"), expression=q.name(n)) for n in ("file_path", "row_index")
        )
        try:
            with self._session.frame(self.dialect.render(q.select([index], relation.table))) as frame:
                files = frame.inputFiles()
        except DatabaseError:
            return None
        if len(files) == 1:
            return index
        shared = len(os.path.commonprefix(files))  # noqa: RUF071
        within = exp.Substring(this=path, start=q.literal(shared + 1))
        return q.call("xxhash64", within, index)

    def uniform(self, value: Expr, seed: int) -> Expr:
        mixed = q.call("xxhash64", seed, value)
        return q.mul(q.cast(q.bit_and(mixed, 2**53 - 1), "DOUBLE"), 2.0**-53)

    # Work tables

    def _register(self, frame: DataFrame, table: exp.Table | None = None) -> exp.Table:
        """Work tables are temporary views, which only this session sees."""
        if table is None:
            table = q.table(next(self._work_names))
            self._work_tables.append(table)
        frame.createOrReplaceTempView(table.name)
        self._frames[table.name] = frame
        return table

    def _keep(self, query: exp.Query, table: exp.Table | None = None) -> exp.Table:
        """The executors keep the rows when a job first computes them, so this costs no job of its own."""
        with self._session.frame(self.dialect.render(query)) as frame:
            return self._register(frame.localCheckpoint(eager=False), table)

    def work_table(self, query: exp.Query) -> exp.Table:
        return self._keep(query)

    def _drop_work_table(self, table: exp.Table) -> None:
        self._frames.pop(table.name, None)
        with self._session.explained():
            self._session.spark.catalog.dropTempView(table.name)

    def upload(self, columns: Mapping[str, Array]) -> exp.Table:
        typed = {
            name: pyarrow.array(values.astype(_ARROW_TYPES[sql_type(values)]), from_pandas=True)
            for name, values in columns.items()
        }
        with self._session.explained():
            return self._register(self._session.spark.createDataFrame(pyarrow.table(typed)).hint("broadcast"))

    def update(
        self, table: exp.Table, values: Mapping[str, Expr], using: tuple[q.Source, Expr] | None = None
    ) -> exp.Table:
        return self._keep(self._updated(table, values, using), table)

    def append(self, table: exp.Table, query: exp.Query) -> exp.Table:
        # Each union adds partitions, which would double with every level of a tree.
        with self._session.frame(
            self.dialect.render(q.union_all([q.select([q.star()], table), query]))
        ) as frame:
            most = int(self._session.spark.conf.get("spark.sql.shuffle.partitions") or MOST_REDUCERS)
            return self._register(frame.coalesce(most).localCheckpoint(eager=False), table)

    def batches(self, table: exp.Table, columns: Sequence[str], size: int) -> Iterator[list[Array]]:
        with self._session.frame(self.dialect.render(q.select(map(q.column, columns), table))) as frame:
            for batch in transfer.batches(frame, size):
                yield transfer.arrays(batch)

    def binned_table(
        self, query: exp.Select, edges: Mapping[str, Floats], rows: int, row_id: Expr
    ) -> exp.Table:
        if rows < GRID_FROM_ROWS:
            return super().binned_table(query, edges, rows, row_id)
        return self.work_table(binned(self, query, edges))

    def group_by_each(
        self,
        table: exp.Table,
        columns: Sequence[CodedColumn],
        key: Expr,
        measures: Sequence[Expr],
        where: Expr | None,
        rows: int,
    ) -> list[Array]:
        """One scan and one job: adaptive execution would make a job of each stage."""
        reducers = min(rows // ROWS_PER_REDUCER + 2, MOST_REDUCERS)
        settings = {"spark.sql.adaptive.enabled": "false", "spark.sql.shuffle.partitions": str(reducers)}
        with self._session.settings(settings):
            return self.arrays(grouped_at_once(table, columns, key, measures, where, ("explode", "array")))

    def value_counts(self, source: q.Source, values: Sequence[Expr]) -> exp.Query:
        """In one scan, because each branch of a union would be a stage."""
        keys = [q.column("place"), q.column("value")]
        stacked = exp.Aliases(
            this=q.call("posexplode", q.call("array", *values)), expressions=[key.this for key in keys]
        )
        return q.select(
            [*keys, q.named(q.count(), "count")],
            q.select([stacked], source),
            where=q.not_null(keys[1]),
            group_by=keys,
        )

    # Files

    def from_local(self, table: exp.Table) -> exp.Table:
        with self._transfer_file(".parquet") as file, self._session.explained():
            return self._register(transfer.sent(self._session.spark, self.local, table, file))

    def to_local(self, query: exp.Query) -> exp.Query:
        with (
            self._transfer_file(".parquet") as file,
            self._session.frame(self.dialect.render(query)) as frame,
        ):
            return q.select([q.star()], transfer.fetched(frame, self.local, file))

    # Stored objects

    def catalog_table(self, name: str) -> exp.Table:
        return q.table(tables.fitted_name(name), self.catalog_schema)

    def catalog_objects(self) -> list[str]:
        """The catalog's own views are left out, so that a creation that did not finish is taken up again."""
        with self._session.explained():
            if not self._session.spark.catalog.databaseExists(self.catalog_schema):
                return []
        listed = self._session.run(f"SHOW TABLES IN {self.dialect.render(q.name(self.catalog_schema))}")
        names = {name for _, name, is_temporary in listed if not is_temporary}
        return [n for n in names if not n.startswith(storage.STORED) and storage.STORED + n not in names]

    def create_catalog(self, definitions: Definitions) -> None:
        super().create_catalog({})
        for name in sorted(definitions, key=lambda name: name != "models"):
            for statement in storage.creation(self.catalog_table(name), definitions[name]):
                self.rows(statement)

    def insert(self, table: exp.Table, rows: Sequence[Sequence[object]]) -> None:
        if not rows:
            return
        spark = self._session.spark
        with self._session.explained():
            if spark.catalog.tableExists(self.dialect.render(storage.stored(table))):
                table, rows = storage.stored(table), [[*row, storage.partition_key(*row[:2])] for row in rows]
            name = self.dialect.render(table)
            self.observer.statement(f"INSERT INTO {name} -- rows from the client: {len(rows)}")
            transfer.frame_of(spark, rows, spark.table(name).schema).coalesce(1).write.insertInto(name)

    def delete_version(self, table: exp.Table, name_column: str, name: str, version: int) -> None:
        self.rows(storage.withdrawal(table, name, version))

    def create(self, table: exp.Table, query: exp.Query, kind: str = "TABLE") -> None:
        replaced = (self._to_drop or {}).pop(table, None)
        if replaced == kind == "VIEW":
            self.rows(exp.Create(this=table, kind=kind, expression=query, replace=True))
        elif replaced:
            finished = q.table(f"{table.name}{next(self._work_names)}", table.db, table.catalog)
            super().create(finished, query, kind)
            super().drop(table, replaced)
            self.rows(exp.Alter(this=finished, kind=kind, actions=[exp.AlterRename(this=table)]))
        else:
            super().create(table, query, kind)

    def create_empty(self, table: exp.Table, columns: Sequence[exp.ColumnDef]) -> None:
        blanks = [q.named(exp.Cast(this=exp.Null(), to=each.kind), each.name) for each in columns]
        self.create(table, q.select(blanks, limit=0))

    def drop(self, table: exp.Table, kind: str = "TABLE") -> None:
        if self._to_drop is None:
            super().drop(table, kind)
        elif self.find(table):
            self._to_drop[table] = kind

    def comment(self, table: exp.Table, text: str, kind: str = "TABLE") -> None:
        name, value = self.dialect.render(table), self.dialect.render(q.literal(text))
        self._session.execute(
            f"COMMENT ON TABLE {name} IS {value}"
            if kind == "TABLE"
            else f"ALTER VIEW {name} SET TBLPROPERTIES ('comment' = {value})"
        )
