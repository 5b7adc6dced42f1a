"""A small frame's columns as Python lists, which can be sent to DuckDB as the parameter of a prepared statement."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from indb.data.loading.frame_types import plain_frame
from indb.data.loading.frames import library_of

MAX_CELLS = 400_000
"""A frame with more values than this is quicker to copy into a table."""

# The types whose values JSON holds exactly, by their lower-case names in numpy, pandas, polars and Arrow.
_SQL_TYPES = {
    **{f"{sign}int{bits}": f"{sign.upper()}{name}" for sign in ("", "u") for bits, name in (
        (8, "TINYINT"), (16, "SMALLINT"), (32, "INTEGER"), (64, "BIGINT"))},
    **dict.fromkeys(("float32", "float"), "FLOAT"),
    **dict.fromkeys(("float64", "double"), "DOUBLE"),
    **dict.fromkeys(("bool", "boolean"), "BOOLEAN"),
    **dict.fromkeys(("str", "string", "large_string", "category", "categorical"), "VARCHAR"),
    **dict.fromkeys(("date", "date32[day]"), "DATE"),
}  # fmt: skip
_TIMESTAMP_WITHOUT_ZONE = re.compile(r"(datetime64|timestamp)\[\w+\]|datetime\(.*time_zone=none\)")


class ListedColumn(NamedTuple):
    type: str
    values: list[Any]


def _sql_type(library_type: str) -> str | None:
    name = library_type.lower().removesuffix("[pyarrow]")
    return _SQL_TYPES.get(name) or ("TIMESTAMP" if _TIMESTAMP_WITHOUT_ZONE.fullmatch(name) else None)


def column_names(frame: Any) -> list[str] | None:
    """Return the names of a frame that is held in memory, or None for one that is lazy or a stream."""
    if isinstance(frame, np.ndarray):
        return [str(index) for index in range(frame.shape[1])]
    library = library_of(frame)
    if library not in ("pandas", "polars", "pyarrow") or not hasattr(type(frame), "shape"):
        return None
    return list(map(str, frame.column_names if library == "pyarrow" else list(frame.columns)))


def listed_columns(frame: Any, indexes: list[int]) -> list[ListedColumn] | None:
    """Return the columns at these indexes, or None if they are too large or JSON would not hold them exactly."""
    if not 0 < frame.shape[0] * len(indexes) <= MAX_CELLS:
        return None
    columns = []
    for dtype, cast, values in _read_columns(frame, indexes):
        sql_type = cast or _sql_type(str(dtype))
        if sql_type is None or sql_type == "JSON" or sql_type.endswith("[]"):
            return None
        columns.append(ListedColumn(sql_type, values()))
    floats = (each.values for each in columns if each.type in ("FLOAT", "DOUBLE"))
    return None if any(map(_has_infinity, floats)) else columns


def _read_columns(
    frame: Any, indexes: list[int]
) -> Iterator[tuple[object, str | None, Callable[[], list[Any]]]]:
    """Yield each column's type in its library, any SQL type that it stands for, and a function that lists its values."""
    library = library_of(frame)
    if library is None:
        yield from ((frame.dtype, None, frame[:, index].tolist) for index in indexes)
    elif library == "polars":
        for column in plain_frame(frame[:, indexes], library).data.get_columns():
            yield column.dtype, None, column.to_list
    elif library == "pyarrow":
        plain = plain_frame(frame.select(indexes), library)
        for index, column in enumerate(plain.data.columns):
            yield _arrow_value_type(column.type), plain.casts.get(index), column.to_pylist
    else:
        plain = plain_frame(frame.take(indexes, axis=1), library)
        values = plain.data.to_numpy(dtype=object).T
        for index, dtype in enumerate(plain.data.dtypes.tolist()):
            yield dtype, plain.casts.get(index), values[index].tolist


def _arrow_value_type(arrow_type: Any) -> object:
    return arrow_type.value_type if str(arrow_type).startswith("dictionary") else arrow_type


def _has_infinity(values: list[Any]) -> bool:
    return not {math.inf, -math.inf}.isdisjoint(values)


def _encoded_object(value: object) -> str | None:
    """Encode what is particular to pandas: its two missing values, and its timestamps."""
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_encoded_object)


def as_json(columns: Sequence[Sequence[Any]]) -> str:
    """Return an object with each column's values under its index. NaN becomes null."""
    return _ENCODER.encode(dict(enumerate(columns))).decode()


def is_all_missing(column: ListedColumn) -> bool:
    return all(each is None for each in msgspec.json.decode(_ENCODER.encode(column.values)))
