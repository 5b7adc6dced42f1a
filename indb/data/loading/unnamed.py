"""Rows that no table holds: those of a query or a frame."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, cast

import duckdb
from sqlglot import exp

from indb.core.errors import DatabaseError, DataError
from indb.data.loading.frame_types import plain_frame
from indb.engines.base import Engine
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.duckdb.failures import explained
from indb.engines.relation import Relation
from indb.engines.user_sql import FRAME_LABEL, QUERY_LABEL, one_select
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import HELPER_PREFIX

_LIBRARIES = {"pandas", "polars", "pyarrow", "duckdb", "_duckdb"}


class Unnamed(str, ABC):
    """It goes wherever a table's name does, as its label, until `open_source` asks it for its rows."""

    @abstractmethod
    def open(self, engine: Engine) -> Relation: ...


class Query(Unnamed):
    text: str

    def __new__(cls, text: str) -> Self:
        query = super().__new__(cls, QUERY_LABEL)
        query.text = text
        return query

    def open(self, engine: Engine) -> Relation:
        select = one_select(self.text, engine.dialect.name)
        engine.progress("Running the query")
        try:
            with engine.read_only_query(select) as rows:
                table = engine.work.create(rows)
        except DatabaseError as error:
            raise DatabaseError(f"The query failed. {error.cause}", engine.advice(error)) from error
        return Relation(table, "query", QUERY_LABEL, select, engine.columns(table))


def library_of(value: object) -> str | None:
    """Known by name, so that none of these libraries is imported."""
    modules = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name.lstrip("_") for name in modules if name in _LIBRARIES), None)


def is_frame(value: object) -> bool:
    has_columns = any(hasattr(type(value), name) for name in ("columns", "schema"))
    return has_columns if library_of(value) else hasattr(type(value), "__arrow_c_stream__")


class _ArrowStream:
    """DuckDB reads a relation of another connection only in this guise."""

    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        self._relation = relation

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._relation.__arrow_c_stream__()


Categories = Mapping[str, tuple[str, ...]]
"""The columns that are categories whatever their type, with their levels in order if they have one."""


def registered(
    connection: duckdb.DuckDBPyConnection, name: str, data: object
) -> tuple[exp.Select, Categories]:
    """Register a frame under a name. Gives a query of its columns as their library means them, and its categories."""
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
        value: Expr = q.column(column)
        if wanted := plain.casts.get(index):
            value = q.cast(q.cast(value, "JSON") if wanted.endswith("[]") else value, wanted)
        elif str(sql_type) == "INTERVAL" and library != "duckdb":
            value = q.call("epoch", value)
        values.append(q.named(value, column))
    return q.select(values, q.table(name)), {
        names[index]: levels for index, levels in plain.categories.items()
    }


def _unreadable(error: DatabaseError) -> DataError:
    remedy = "Give it columns of numbers, text, booleans, dates or times."
    return DataError(f"The frame cannot be read. {error.cause}", remedy)


class Frame(Unnamed):
    """A pandas or polars frame, an Arrow table or a DuckDB relation."""

    data: Any
    categories: Categories
    """Any that the data's own types do not show."""

    def __new__(cls, data: object, categories: Categories | None = None) -> Self:
        frame = super().__new__(cls, FRAME_LABEL)
        frame.data, frame.categories = data, categories or {}
        return frame

    def open(self, engine: Engine) -> Relation:
        copy, categories = self._copied(cast(DuckDBEngine, engine.files.local))
        table = engine.files.from_local(copy)
        columns = tuple(
            replace(each, is_nominal=True, ordered_levels=categories[each.name])
            if each.name in categories
            else each
            for each in engine.columns(table)
        )
        # A frame may change between two calls, so no other is ever taken for the same.
        return Relation(table, "frame", FRAME_LABEL, f"frame {secrets.token_hex(6)}", columns)

    def _copied(self, local: DuckDBEngine) -> tuple[exp.Table, Categories]:
        name = f"{HELPER_PREFIX}frame_{secrets.token_hex(4)}"
        try:
            query, categories = registered(local.connection, name, self.data)
            return local.work.create(query), {**categories, **self.categories}
        except DatabaseError as error:
            raise _unreadable(error) from error
        finally:
            with suppress(duckdb.Error):
                local.connection.unregister(name)
