"""Reading a pandas or polars frame, an Arrow table or a DuckDB relation."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import cast

import duckdb
from sqlglot import exp

from indb.core.errors import DatabaseError, DataError
from indb.core.sources import Categories, Frame
from indb.data.loading.frame_types import plain_frame
from indb.engines.base import Engine
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.duckdb.failures import explained
from indb.engines.relation import Relation
from indb.engines.user_sql import FRAME_LABEL
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

_LIBRARIES = {"pandas", "polars", "pyarrow", "duckdb", "_duckdb"}


def library_of(value: object) -> str | None:
    """Return the name of the frame library that a value comes from, without importing any of them."""
    modules = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name.lstrip("_") for name in modules if name in _LIBRARIES), None)


def is_frame(value: object) -> bool:
    has_columns = any(hasattr(type(value), name) for name in ("columns", "schema"))
    return has_columns if library_of(value) else hasattr(type(value), "__arrow_c_stream__")


class _ArrowStream:
    """A relation as an Arrow stream, the only form in which another DuckDB connection can read it."""

    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        self._relation = relation

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._relation.__arrow_c_stream__()


def register_frame(
    connection: duckdb.DuckDBPyConnection, name: str, data: object
) -> tuple[exp.Select, Categories]:
    """Register a frame as a view. Return a query that gives its columns their types, and its categorical columns."""
    library = library_of(data)
    try:
        plain = plain_frame(data, library)
        with explained():
            try:
                connection.register(name, plain.data)
            except duckdb.InvalidInputException:
                if not isinstance(data, duckdb.DuckDBPyRelation):
                    raise
                connection.register(name, _ArrowStream(data))
            view = connection.table(name)
    except ImportError as error:
        raise DataError(f"The frame cannot be read: {error}.", "Install pyarrow.") from error
    except DatabaseError as error:
        raise _unreadable(error) from error
    names, values = view.columns, []
    for index, (column, sql_type) in enumerate(zip(names, view.types, strict=True)):
        value: q.Expr = q.column(column)
        if wanted := plain.casts.get(index):
            value = q.cast(q.cast(value, "JSON") if wanted.endswith("[]") else value, wanted)
        elif str(sql_type) == "INTERVAL" and library != "duckdb":
            value = q.call("epoch", value)
        values.append(q.named(value, column))
    categories = {names[index]: levels for index, levels in plain.categories.items()}
    return q.select(values, q.table(name)), categories


def _unreadable(error: DatabaseError) -> DataError:
    remedy = "Give it columns of numbers, text, booleans, dates or times."
    return DataError(f"The frame cannot be read. {error.cause}", remedy)


def open_frame(
    engine: Engine, frame: Frame, revise: Callable[[exp.Select], exp.Select] = lambda query: query
) -> Relation:
    """Copy a frame into a work table. `revise` may change the query that reads it."""
    local = cast(DuckDBEngine, engine.files.local)
    name = f"{HELPER_PREFIX}frame_{secrets.token_hex(4)}"
    try:
        query, categories = register_frame(local.connection, name, frame.data)
        copy = local.work.create(revise(query))
    except DatabaseError as error:
        raise _unreadable(error) from error
    finally:
        with suppress(duckdb.Error):
            local.connection.unregister(name)
    table, categories = engine.files.from_local(copy), {**categories, **frame.categories}
    columns = tuple(
        replace(each, is_nominal=True, ordered_levels=categories[each.name])
        if each.name in categories
        else each
        for each in engine.columns(table)
    )
    # A frame may change between two calls, so each opening gets an identity of its own.
    return Relation(table, "frame", FRAME_LABEL, f"frame {secrets.token_hex(6)}", columns)
