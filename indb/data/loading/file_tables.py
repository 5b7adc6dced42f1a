"""Telling whether several files are parts of one table, or tables of their own."""

import re
from pathlib import Path

from indb.data.loading.cells import query_columns, reader
from indb.data.loading.files import COMPRESSED, FoundFiles, format_of, table_name_for
from indb.data.loading.formats import baskets, delimited
from indb.data.loading.options import SourceOptions
from indb.data.loading.training_file import TrainingFile
from indb.engines.base import Engine
from indb.engines.reading import Format

MAX_TABLES = 100
"""Files with more names than this are the parts of one table, as Spark writes them."""
_NUMBER = re.compile(r"_?(?:[0-9a-f]{8}(?:_?[0-9a-f]{4}){3}_?[0-9a-f]{12}|[0-9]+)")
"""A UUID or a number in a file's name."""


def separate_tables(engine: Engine, found: FoundFiles, options: SourceOptions) -> dict[str, FoundFiles]:
    """Return each table's files by its name, or nothing if the files are all parts of one table."""
    by_name: dict[str, list[Path]] = {}
    for path in found.paths:
        top = path.relative_to(found.base).parts[0] if found.base else path.name  # a subfolder, or the file
        by_name.setdefault("" if "=" in top else table_name_for(top), []).append(path)
    if "" in by_name or not 1 < len(by_name) <= MAX_TABLES:
        return {}
    columns = {name: _column_names(engine, paths[0], options) for name, paths in by_name.items()}
    parquet = {name for name, paths in by_name.items() if _format(paths[0], options) == "parquet"}
    if _are_parts(columns, parquet):
        return {}
    tables: dict[str, list[Path]] = {}
    for name, paths in by_name.items():
        # Among the tables, sales_2024 and sales_2025 are still parts of one.
        stem = _without_number(name)
        siblings = {other: columns[other] for other in by_name if _without_number(other) == stem}
        is_part = len(siblings) > 1 and _are_parts(siblings, parquet)
        tables.setdefault(stem if is_part else name, []).extend(paths)
    return {name: FoundFiles(paths, found.base) for name, paths in tables.items()}


def _are_parts(columns: dict[str, frozenset[str]], parquet: set[str]) -> bool:
    """Whether files, given by name, are plainly one table: they have the same columns, or they are numbered Parquet
    files, which may gain columns over time. Columns alone would not tell that from orders and their refunds."""
    if len(set(columns.values())) == 1:
        return True
    shared, every = frozenset.intersection(*columns.values()), frozenset[str]().union(*columns.values())
    are_numbered = len({_NUMBER.sub("", name) for name in columns}) == 1
    return (
        are_numbered
        and parquet >= set(columns)
        and (every in columns.values() or 2 * len(shared) > len(every))
    )


def _format(path: Path, options: SourceOptions) -> Format:
    return options.format or format_of([path], options.encoding)


def _without_number(name: str) -> str:
    return re.sub(r"(?<=[^0-9_])[0-9_]+$", "", name)


def _column_names(engine: Engine, path: Path, options: SourceOptions) -> frozenset[str]:
    """Return the names in a file's header. Those of other formats would take a whole reading, and are left empty."""
    kind, names = _format(path, options), []
    if kind == "csv" and not baskets.holds_baskets(path, options):
        names = delimited.examine(path, options, TrainingFile()).layout.names
    elif kind == "parquet" and path.suffix.lower() not in COMPRESSED:
        names = [each.name for each in query_columns(engine, reader("read_parquet", [path], {}))]
    return frozenset(name.casefold() for name in names)
