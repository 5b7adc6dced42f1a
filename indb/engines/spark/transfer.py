"""Moving rows between Spark and the local DuckDB, through a Parquet file and Arrow batches."""

from functools import reduce

import pyarrow  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]
from sqlglot import exp

from indb.engines.server import ServerFiles
from indb.engines.spark.session import SparkStatements
from indb.engines.spark.work import SparkWork, arrow_batches
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

VALUES_PER_BATCH = 2_000_000

_WIDER = {
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INTEGER",
    "UINTEGER": "BIGINT",
    **dict.fromkeys(["UBIGINT", "HUGEINT", "UHUGEINT"], "DECIMAL(38,0)"),
    **dict.fromkeys(["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"], "TIMESTAMP"),
}


def _portable(column: Column) -> q.Expr:
    is_text = column.kind in ("text", "time")
    kind = "VARCHAR" if is_text else _WIDER.get(column.type)
    return q.named(q.cast(q.column(column.name), kind), column.name) if kind else q.column(column.name)


class SparkFiles(ServerFiles):
    _session: SparkStatements
    _work: SparkWork

    def from_local(self, table: exp.Table) -> exp.Table:
        spark = self._session.spark
        with (
            self._write_file(table, _portable, "FORMAT parquet") as file,
            self._session.explained(),
            pyarrow.parquet.ParquetFile(file) as rows,
        ):
            # Each batch moves on to the executors before the next is sent.
            parts = [
                spark.createDataFrame(pyarrow.Table.from_batches([batch])).coalesce(1).localCheckpoint()
                for batch in rows.iter_batches(max(VALUES_PER_BATCH // len(rows.schema_arrow), 1))
            ] or [spark.createDataFrame(rows.schema_arrow.empty_table())]
            return self._work.register(reduce(lambda left, right: left.union(right), parts))

    def to_local(self, query: exp.Query) -> exp.Query:
        with self._file() as file, self._session.frame(query) as frame:
            schema = frame.limit(0).toArrow().schema
            with pyarrow.parquet.ParquetWriter(file, schema) as rows:
                for batch in arrow_batches(frame, max(VALUES_PER_BATCH // len(schema), 1)):
                    rows.write_table(batch.cast(schema))
            return self._read("read_parquet", file)
