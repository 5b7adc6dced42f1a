"""Giving DuckDB a frame's columns with the meaning that they have in their own library.

Left to itself, DuckDB takes a category of numbers for a number, types a column of Python objects from a sample, and
refuses intervals, periods and sparse columns. Each library is imported only for a frame of its own.
"""

# mypy: disable-error-code="import-untyped"

import datetime
import json
import numbers
import uuid
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np

MAX_DECIMAL_DIGITS = 38
_LISTS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True)
class PlainFrame:
    """A frame converted to types that DuckDB reads correctly. Columns go by index, since names may repeat."""

    data: Any
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """The categorical columns, with their levels in order if the frame orders them."""
    casts: dict[int, str] = field(default_factory=dict)
    """The columns that are passed as text, with the SQL type that they stand for."""


def plain_frame(data: Any, library: str | None) -> PlainFrame:
    if library == "pandas":
        return _plain_pandas(data)
    if library == "polars":
        return _plain_polars(data)
    if isinstance(data, np.ndarray):  # as an estimator is given
        return PlainFrame({f"x{index}": np.ascontiguousarray(each) for index, each in enumerate(data.T)})
    return _plain_arrow(data) if library == "pyarrow" else PlainFrame(data)


def _plain_pandas(frame: Any) -> PlainFrame:
    import pandas as pd

    plain = PlainFrame(frame.copy(deep=False))
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.StringDtype) or (isinstance(dtype, np.dtype) and dtype.kind != "O"):
            continue
        column = frame.iloc[:, index]
        if isinstance(dtype, pd.ArrowDtype) and _is_dictionary_or_extension(dtype.pyarrow_dtype):
            column = _arrow_to_pandas(column.array.__arrow_array__())
        if isinstance(column.dtype, pd.IntervalDtype):
            column = column.astype("category")
        if isinstance(column.dtype, pd.CategoricalDtype):
            column, plain.categories[index], cast = _pandas_category(column)
        else:
            column, cast = _pandas_values(column)
        plain.data.isetitem(index, column.array)
        if cast:
            plain.casts[index] = cast
    return plain


def _pandas_category(column: Any) -> tuple[Any, tuple[str, ...], str | None]:
    """Return a categorical column's values, its ordered levels and any SQL type to cast it to. Levels keep their own
    type, so that it matches that of predictions and of tables to score. Intervals become text."""
    import pandas as pd

    levels, cast = _pandas_values(pd.Series(column.cat.categories))
    if isinstance(levels.dtype, pd.IntervalDtype | pd.StringDtype) and not cast:
        texts = [str(level) for level in column.cat.categories]
        if texts and len(set(texts)) == len(texts):
            return column.cat.rename_categories(texts), tuple(texts), None
    order = tuple(map(str, levels)) if levels.dtype.kind in "iu" else ()
    values = pd.array(levels.to_numpy()) if levels.dtype.kind in "iub" else levels.array
    return pd.Series(values.take(column.cat.codes.to_numpy(), allow_fill=True)), order, cast


def _pandas_values(column: Any) -> tuple[Any, str | None]:
    import pandas as pd

    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column))
    if isinstance(column.dtype, pd.PeriodDtype):
        is_days = column.dtype.freq.rule_code[0] in "YAQMWDB"
        return column.dt.start_time, "DATE" if is_days else None
    return _convert_objects(column) if column.dtype == object else (column, None)


def _convert_objects(column: Any) -> tuple[Any, str | None]:
    """Convert a column of Python objects to one type that holds all its values, or else to text."""
    import pandas as pd

    if pd.api.types.infer_dtype(column) == "string":
        return column.astype("string"), None
    is_present = column.notna().to_numpy()
    values = column.to_numpy()[is_present].tolist()
    types = set(map(type, values))

    def all_are(*allowed: type) -> bool:
        return all(issubclass(each, allowed) for each in types)

    def to_series(converted: list[Any], dtype: object = "string") -> Any:
        cells = np.full(len(column), None, dtype=object)
        cells[is_present] = converted
        return pd.Series(cells, dtype=dtype)

    if not values:
        return to_series([]), "INTEGER"  # which is what DuckDB makes of a bare NULL
    if all_are(bool, np.bool_):
        return to_series(values, "boolean"), None
    if all_are(datetime.timedelta, np.timedelta64):
        return pd.to_timedelta(to_series(values, object)), None
    if all_are(numbers.Real, Decimal, np.bool_):
        sql_type = _number_type(values, types)
        if sql_type == "DOUBLE":
            return to_series(list(map(float, values)), "float64"), None
        texts = [format(each, "f") if isinstance(each, Decimal) else str(int(each)) for each in values]
        return to_series(texts), sql_type
    if all_are(datetime.date, np.datetime64):
        zones = {getattr(each, "tzinfo", None) is not None for each in values}
        sql_type = "DATE" if types == {datetime.date} else "TIMESTAMPTZ" if True in zones else "TIMESTAMP"
        return to_series(list(map(str, values))), sql_type
    if all_are(pd.Period) and len({each.freq for each in values}) == 1:
        return _pandas_values(to_series(values, pd.PeriodDtype(values[0].freq)))
    if all_are(*_LISTS):
        return _convert_lists(values, to_series)
    if all_are(bytes):
        return to_series(values, object), None
    if all_are(dict):
        texts = [json.dumps({str(key): each[key] for key in each}, default=str) for each in values]
        return to_series(texts), "JSON"
    cast = "TIME" if all_are(datetime.time) else "UUID" if all_are(uuid.UUID) else None
    return to_series(list(map(str, values))), cast


def _number_type(values: list[Any], types: set[type]) -> str:
    if not all(issubclass(each, numbers.Integral | Decimal | np.bool_) for each in types):
        return "DOUBLE"
    if Decimal not in types:
        largest = max(abs(int(each)) for each in values)
        return "BIGINT" if largest < 2**63 else "HUGEINT" if largest < 2**127 else "DOUBLE"
    decimals = [each if isinstance(each, Decimal) else Decimal(int(each)) for each in values]
    if not all(each.is_finite() for each in decimals):
        return "DOUBLE"
    scale = max(0, *(-int(each.as_tuple().exponent) for each in decimals))
    digits = scale + max(1, *(each.adjusted() + 1 for each in decimals))
    return f"DECIMAL({digits}, {scale})" if digits <= MAX_DECIMAL_DIGITS else "DOUBLE"


def _convert_lists(values: list[Any], to_series: Any) -> tuple[Any, str]:
    """Convert lists, tuples, sets and arrays to JSON, and return the SQL type to cast that to."""
    import pandas as pd

    lists = [[None if pd.isna(item) is True else item for item in each] for each in values]
    items = [item for each in lists for item in each if item is not None]
    types = set(map(type, items))
    convert: Any = str
    sql_type = "VARCHAR"
    if items and all(issubclass(each, numbers.Real) for each in types):
        convert, sql_type = (int, "BIGINT") if _number_type(items, types) == "BIGINT" else (float, "DOUBLE")
    texts = [json.dumps([None if item is None else convert(item) for item in each]) for each in lists]
    return to_series(texts), f"{sql_type}[]"


def _plain_polars(frame: Any) -> PlainFrame:
    import polars as pl

    categories: dict[int, tuple[str, ...]] = {}
    changed = []
    for index, dtype in enumerate(frame.collect_schema().dtypes()):
        if dtype == pl.Categorical or dtype == pl.Enum:
            categories[index] = tuple(dtype.categories) if dtype == pl.Enum else ()
        elif dtype == pl.Object:
            changed.append(pl.nth(index).map_elements(str, return_dtype=pl.String))
        elif str(dtype) in ("Int128", "UInt128"):
            changed.append(pl.nth(index).cast(pl.Decimal(MAX_DECIMAL_DIGITS, 0)))
        elif str(dtype) == "Float16":
            changed.append(pl.nth(index).cast(pl.Float32))
    return PlainFrame(frame.with_columns(changed) if changed else frame, categories)


def _is_dictionary_or_extension(arrow_type: Any) -> bool:
    import pyarrow as pa

    extension: str = getattr(arrow_type, "extension_name", "")
    return pa.types.is_dictionary(arrow_type) or extension.startswith("pandas.")


def _arrow_to_pandas(chunks: Any) -> Any:
    """Convert an Arrow column to pandas. pyarrow's own conversion fails on a dictionary of intervals or periods."""
    import pandas as pd
    import pyarrow as pa

    if not pa.types.is_dictionary(chunks.type):
        return chunks.to_pandas()
    column = chunks.combine_chunks()
    codes = column.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(column.dictionary.to_pandas())))


def _plain_arrow(table: Any) -> PlainFrame:
    import pyarrow as pa

    categories: dict[int, tuple[str, ...]] = {}
    casts = {}
    table = pa.table(table) if isinstance(table, pa.RecordBatch) else table
    for index, (name, arrow_type) in enumerate(zip(table.schema.names, table.schema.types, strict=True)):
        is_dictionary = pa.types.is_dictionary(arrow_type)
        value_type = arrow_type.value_type if is_dictionary else arrow_type
        if is_dictionary:
            categories[index] = ()
        if not isinstance(table, pa.Table):  # a reader or a dataset, whose columns cannot be replaced
            continue
        if pa.types.is_float16(arrow_type):
            table = table.set_column(index, name, table.column(index).cast(pa.float32()))
        elif _is_dictionary_or_extension(value_type):  # the periods and intervals of a pandas frame
            converted = _plain_pandas(_arrow_to_pandas(table.column(index)).to_frame())
            table = table.set_column(index, name, pa.array(converted.data.iloc[:, 0]))
            if converted.categories:
                categories[index] = converted.categories[0]
            if converted.casts:
                casts[index] = converted.casts[0]
        elif is_dictionary and arrow_type.ordered and table.num_rows:
            levels = table.column(index).unify_dictionaries().chunk(0).dictionary
            categories[index] = tuple(map(str, levels.to_pylist()))
    return PlainFrame(table, categories, casts)
