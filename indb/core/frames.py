"""Converting a result's table to pandas, polars or Arrow. indb requires none of these libraries."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from importlib import import_module
from typing import Any

from indb.core.errors import UsageError
from indb.core.names import unique_names

ColumnLists = dict[str, list[Any]]


def columns_of(header: Sequence[str], rows: Sequence[Sequence[object]]) -> ColumnLists:
    names = unique_names(name or "name" for name in header)
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def columns_of_records(records: Iterable[Mapping[str, object]]) -> ColumnLists:
    rows = list(records)
    names = dict.fromkeys(key for row in rows for key in row)
    return {name: [row.get(name) for row in rows] for name in names}


def decimals_as_floats(values: list[Any]) -> list[Any]:
    if not isinstance(next((each for each in values if each is not None), None), Decimal):
        return values
    return [None if each is None else float(each) for each in values]


def frame_library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(f"{name} is not installed.", f"Run: pip install {name}") from None
