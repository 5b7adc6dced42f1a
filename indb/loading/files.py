"""Data files as tables."""

import glob
from pathlib import Path

from sqlglot import exp

from indb import expr as q
from indb.engines.base import Engine
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.relation import Relation
from indb.errors import DatabaseError, DataError, suggestion

SUFFIXES = (".csv", ".parquet")


def is_file_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def table_name_for(path: str) -> str:
    stem = Path(path).name.partition(".")[0]
    return "".join(letter if letter.isalnum() else "_" for letter in stem).strip("_") or "data"


def read_file(engine: Engine, path: str) -> Relation:
    """The rows of a file or glob, as a work table."""
    assert isinstance(engine, DuckDBEngine)
    paths = [path] if Path(path).is_file() else sorted(glob.glob(path, recursive=True))
    if not paths:
        nearby = sorted(file.name for file in Path(path).parent.glob("*") if is_file_name(file.name))
        raise DataError(f"There is no file {path}.", suggestion(Path(path).name, nearby, "data files there"))
    files = exp.Array(expressions=[q.literal(glob.escape(found)) for found in paths])
    if path.lower().endswith(".parquet"):
        reader = q.call("read_parquet", files)
    else:
        types = ["BIGINT", "DOUBLE", "DATE", "TIME", "TIMESTAMP", "VARCHAR"]
        candidates = exp.Array(expressions=[q.literal(name) for name in types])
        whole_file = q.eq(q.column("sample_size"), q.literal("-1"))
        reader = q.call("read_csv", files, whole_file, q.eq(q.column("auto_type_candidates"), candidates))
    try:
        table = engine.work_table(q.select([q.star()], exp.Table(this=reader)))
    except DatabaseError as error:
        raise DataError(
            f"{path} cannot be read: {error.cause}", "Check that it is CSV or Parquet."
        ) from error
    return Relation(table, "file", path, str(Path(path).resolve()), engine.columns(table))
