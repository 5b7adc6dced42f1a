"""Columns, and the kinds of value that every engine's types map to."""

import re
from dataclasses import dataclass, field
from typing import Literal

from indb.sqlgen import expr as q

Kind = Literal["boolean", "integer", "real", "text", "numeral", "date", "timestamp", "time", "other"]
"""The kinds of value. A "numeral" is text that holds numbers: profiling finds those, and engines report them as text."""
Level = bool | int | float | str
"""A category or a class label. Values of other types are kept as their text."""

STEP_COLUMN = re.compile(r"__indb_(\w+_)?\d+")
"""Matches the names of the helper columns that the steps of a scoring query add."""
HELPER_PREFIX = "__indb_"
"""The prefix of every work table and helper column, which keeps their names apart from the user's."""

NUMERAL = " *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})? *"

NUMERIC: tuple[Kind, ...] = ("integer", "real")
TEMPORAL: tuple[Kind, ...] = ("date", "timestamp", "time")

_KINDS: dict[str, Kind] = {
    "BOOLEAN": "boolean",
    "FLOAT": "real",
    "DOUBLE": "real",
    "VARCHAR": "text",
    "UUID": "text",
    "ENUM": "text",
    "DATE": "date",
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """The SQL type, in DuckDB's spelling whatever the engine."""
    kind: Kind
    ordered_levels: tuple[str, ...] = ()
    """The members of an ENUM."""
    known_levels: tuple[str, ...] = field(default=(), compare=False)
    """The text values that a model knows in this column."""
    is_nominal: bool = field(default=False, compare=False)
    """Whether the file, or --text, declares the values to be category codes, even if they look like numbers."""


ZONED = "TIMESTAMP WITH TIME ZONE"


def is_zoned(type_name: str) -> bool:
    return type_name == ZONED


def column_of_type(name: str, type_name: str) -> Column:
    """Make a `Column` from a type name in DuckDB's spelling, working out its kind."""
    base = type_name.partition("(")[0]
    kind: Kind
    if type_name.endswith("]"):
        kind = "other"
    elif base == "DECIMAL":
        kind = "integer" if type_name.endswith(",0)") else "real"
    elif base.endswith(("INT", "INTEGER")):
        kind = "integer"
    elif base.startswith("TIME"):
        kind = "timestamp" if base.startswith("TIMESTAMP") else "time"
    else:
        kind = _KINDS.get(base, "other")
    members = q.data_type(type_name).expressions if (base, kind) == ("ENUM", "text") else []
    return Column(name, type_name, kind, tuple(member.name for member in members))
