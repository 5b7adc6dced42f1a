"""Checking the arguments that are not options: names, paths, tables and models."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, cast

from indb.catalog.model import Model
from indb.core.errors import UsageError
from indb.core.sources import DataSource, Frame, Query, Table
from indb.data.loading.files import is_file_name
from indb.data.loading.frames import is_frame


class HasColumns(Protocol):
    """A pandas or polars frame, an Arrow table or a DuckDB relation."""

    @property
    def columns(self) -> Any: ...


Path = str | os.PathLike[str]
TableLike = Path | HasColumns | None
"""A table's name, a file or a frame. It is None only where `query=` is given."""
Reference = str | Model

_READS_FILE = re.compile(r"\b(from|join)\s+('|read_\w+\s*\()", re.IGNORECASE)


def wrong_type(name: str, value: object, wanted: str) -> UsageError:
    given = "None" if value is None else f"of type {type(value).__name__}"
    return UsageError(f"{name} cannot be {given}.", f"Pass {wanted}.")


def as_text(value: object, name: str, wanted: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, value, wanted)
    if "\0" in value:
        raise UsageError(f"{name} holds a NUL character.", f"Pass {wanted}.")
    return value


def as_path(value: object, name: str = "file", wanted: str = "a path") -> str:
    return as_text(os.fsdecode(value) if isinstance(value, os.PathLike) else value, name, wanted)


def as_model_to_import(value: object) -> object:
    """Return a path as text, and a fitted model as it is."""
    if hasattr(value, "predict") and not isinstance(value, type | Model):
        return value
    return as_path(value, "file", "a path, or a fitted model of LightGBM, XGBoost or scikit-learn")


def as_source(table: object, query: object) -> DataSource | str:
    """Check the arguments `table` and `query`. A name stays text until the database says if it is a table's."""
    if query is not None:
        if table is not None:
            raise UsageError("--query cannot go with --table.", "Give one of them.")
        return query if isinstance(query, Query) else Query(as_text(query, "query", "one SELECT, as text"))
    if table is None:
        raise UsageError("There are no rows to read.", "Give --table or --query.")
    if isinstance(table, DataSource):
        return table
    if is_frame(table):
        return Frame(table)
    return as_path(table, "table", "the name of a table or view, a file's path, or a frame")


def is_outside_database(source: DataSource | str) -> bool:
    """Whether the rows come from outside the database, which then need not exist yet."""
    if isinstance(source, Query):
        return bool(_READS_FILE.search(source.text))
    return is_file_name(source) if isinstance(source, str) else not isinstance(source, Table)


def as_reference(model: Reference) -> str:
    return model.reference if isinstance(model, Model) else as_text(model, "model", "a model, or its name")


def as_references(models: Reference | Sequence[Reference]) -> list[str]:
    is_several = isinstance(models, Iterable) and not isinstance(models, str | bytes)
    return [as_reference(each) for each in cast(Iterable[Reference], models if is_several else [models])]
