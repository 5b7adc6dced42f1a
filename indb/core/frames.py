"""A result's table as a frame. indb requires none of these libraries."""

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
    return {
        name: [row.get(name) for row in rows] for name in dict.fromkeys(key for row in rows for key in row)
    }


def _without_decimals(values: list[Any]) -> list[Any]:
    if not isinstance(next((each for each in values if each is not None), None), Decimal):
        return values
    return [None if each is None else float(each) for each in values]


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(f"{name} is not installed.", f"Run: pip install {name}") from None


class Convertible:
    """`title` picks a printed table by the start of its title. By default it is the result's main table."""

    __slots__ = ()

    def to_dict(self, title: str | None = None) -> ColumnLists:
        """A list for each column."""
        raise NotImplementedError

    def to_pandas(self, title: str | None = None) -> Any:
        """Decimals become floats, since pandas could hold them only as objects."""
        columns = {name: _without_decimals(values) for name, values in self.to_dict(title).items()}
        return _library("pandas").DataFrame(columns)

    def to_polars(self, title: str | None = None) -> Any:
        return _library("polars").DataFrame(self.to_dict(title), strict=False)

    def to_arrow(self, title: str | None = None) -> Any:
        return _library("pyarrow").table(self.to_dict(title))
