"""Reading Parquet files, with the partition columns that their folders' names hold."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from sqlglot import exp

from indb.core.errors import DataError
from indb.data.loading.cells import check_width, query_columns, reader
from indb.data.loading.files import FoundFiles
from indb.data.loading.values.survey import null_pattern
from indb.data.loading.values.tally import literally, matches
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, NUMERIC, Column

_LOGS = {"a Delta": "_delta_log", "an Iceberg": "metadata/*.metadata.json*", "a Hudi": ".hoodie"}
_FILE = f"{HELPER_PREFIX}file"
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TYPES = {"BIGINT": "0|-?[1-9][0-9]{0,17}", "DATE": _DAY, "TIMESTAMP": f"{_DAY}[ T][0-9]{{2}}:[0-9:.]+"}


def parquet_rows(
    engine: Engine, found: FoundFiles, nulls: Sequence[str], expected: Sequence[Column]
) -> exp.Select:
    if found.base:
        _refuse_logged_tables(found.paths)
    settings = {"union_by_name": len(found.paths) > 1}
    columns = query_columns(engine, reader("read_parquet", found.paths, settings))
    check_width(found.paths[0], len(columns))
    values: dict[str, q.Expr] = {column.name: q.column(column.name) for column in columns}
    may_be_null = {column.name for column in columns if column.kind in (*NUMERIC, "text")}
    own = {name.casefold() for name in values}
    in_folders = _partitions(found, expected)
    partitions = {key: value for key, value in in_folders.items() if key.casefold() not in own}
    values |= partitions
    for name in [*may_be_null, *partitions] if nulls else []:
        is_null = matches(q.cast(values[name], "VARCHAR"), null_pattern(nulls))
        values[name] = q.when(is_null, q.literal(None), values[name])
    files = reader("read_parquet", found.paths, {**settings, "filename": _FILE if partitions else False})
    return q.select([q.named(value, name) for name, value in values.items()], files)


def _refuse_logged_tables(paths: Sequence[Path]) -> None:
    """Refuse Delta, Iceberg and Hudi tables: only their log says which files hold the current rows."""
    folders = {parent.resolve() for parent in {path.parent for path in paths}}
    for folder in sorted(folders.union(*(each.parents for each in folders))):
        for kind, log in _LOGS.items():
            if any(folder.glob(log)):
                cause = f"{folder} is {kind} table, whose files also hold deleted and replaced rows."
                raise DataError(cause, "Export it as plain Parquet, or read it as a table through Spark.")


def _partitions(found: FoundFiles, expected: Sequence[Column]) -> dict[str, q.Expr]:
    """Return a column for each key=value in the names of the folders below the base."""
    if not found.base:
        return {}
    spellings: dict[str, set[str]] = {}
    for path in found.paths:
        folders = path.relative_to(found.base).parts[:-1]
        for key, value in (folder.split("=", 1) for folder in folders if "=" in folder):
            spellings.setdefault(key, set()).add(unquote(value))
    texts = {column.name.casefold() for column in expected if column.kind == "text"}
    below = q.call("substr", q.column(_FILE), len(str(found.base.absolute())))
    columns = {}
    for key, values in spellings.items():
        pattern = q.literal(rf".*[/\\]{literally(key)}=([^/\\]*)[/\\]")
        text = q.call("url_decode", q.call("regexp_extract", below, pattern, 1))
        present = values - {"", *_NO_VALUE}
        fitting = (name for name, form in _TYPES.items() if all(re.fullmatch(form, each) for each in present))
        type_name = "VARCHAR" if key.casefold() in texts else next(fitting, "VARCHAR")
        text = q.when(q.one_of(text, ["", *_NO_VALUE]), q.literal(None), text)
        columns[unquote(key)] = q.cast(text, type_name)
    return {name: value for name, value in columns.items() if name}
