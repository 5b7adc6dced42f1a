"""Reading Parquet files, with the partition columns that their folders' names hold."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from sqlglot import exp

from indb.core.errors import DataError, listed
from indb.data.columns.moments import MOMENTS
from indb.data.loading.cells import check_width, file_list, query_columns, reader
from indb.data.loading.files import FoundFiles
from indb.data.loading.values.survey import null_pattern
from indb.data.loading.values.tally import literally, matches
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, NUMERIC, Column, is_zoned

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


def compare_files(engine: Engine, paths: Sequence[Path]) -> list[str]:
    """Refuse files of which only some give a column a time zone. Return a note on columns that some files lack."""
    if len(paths) < 2:
        return []
    held = {
        path: query_columns(engine, reader("read_parquet", [path], {}))
        for path in _one_of_each(engine, paths)
    }
    times: dict[str, dict[bool, Path]] = {}
    for path, columns in held.items():
        for column in (each for each in columns if each.kind in MOMENTS):
            files = times.setdefault(column.name.casefold(), {})
            files[is_zoned(column.type)] = path
            if len(files) > 1:
                cause = f'"{column.name}" has a time zone in {files[True]}, but none in {files[False]}.'
                raise DataError(cause, "Load each file by itself, and join them in a view with AT TIME ZONE.")
    names = [{each.name.casefold(): each.name for each in columns} for columns in held.values()]
    lacking = {
        key: name for own in names for key, name in own.items() if not all(key in each for each in names)
    }
    note = f"Stacked files with different columns. These are NULL where a file lacks them: {listed(lacking.values())}."
    return [note] if lacking else []


def _one_of_each(engine: Engine, paths: Sequence[Path]) -> list[Path]:
    """Return one file of each schema, because there may be thousands of files."""
    file, schema = q.column("file_name"), q.column("schema")
    fields = exp.Table(this=q.call("parquet_schema", file_list(paths)))
    field = q.call("hash", *map(q.column, ("name", "type", "converted_type", "logical_type")))
    by_file = q.select([file, q.named(q.sum_of(field), schema.name)], fields, group_by=[file])
    return sorted(
        Path(name) for (name,) in engine.rows(q.select([q.min_of(file)], by_file, group_by=[schema]))
    )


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
