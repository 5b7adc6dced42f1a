"""The record of how a file was read, which a model keeps so that it can read other files in the same way."""

from typing import Literal

from msgspec import Struct

Format = Literal["csv", "parquet", "json", "excel", "arff", "libsvm", "baskets", "sas", "spss", "stata"]
Quoting = Literal["double", "backslash", "single", "none"]
DateOrder = Literal["dmy", "mdy", "ymd"]


class ColumnReading(Struct, frozen=True, omit_defaults=True):
    decimal: str | None = None
    """The column's decimal mark, if it differs from the file's."""
    unit: str = ""
    """The sign that was removed from its numbers, such as % or kg."""
    is_share: bool = False
    """Whether the column's numbers are fractions of 1, or are small enough to be."""
    date_order: str | None = None
    has_dotted_dates: bool = False
    has_offsets: bool = False
    """Whether its times were written with offsets from UTC."""
    is_nominal: bool = False
    is_verbatim: bool = False
    """Whether --text named the column."""


class Reading(Struct, frozen=True, omit_defaults=True):
    """The format and options with which a file was read."""

    format: Format | None = None
    encoding: str | None = None
    separator: str | None = None
    quoting: Quoting | None = None
    pads_rows: bool = False
    sheet: str | None = None
    sheet_was_named: bool = False
    null: list[str] = []
    decimal: str | None = None
    date_order: DateOrder | None = None
    """The date order that was given for the whole file."""
    names: list[str] = []
    """The column names in order, if they did not come from a header."""
    header: list[str] = []
    """The file's own names, where --names replaced them."""
    columns: dict[str, ColumnReading] = {}
    """How each column was read, for the columns that needed any special handling."""
