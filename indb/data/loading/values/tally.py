"""Tallies, which count the ways a column's values are written; the parsing chosen from them; and helpers for SQL on text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from indb.engines.reading import ColumnReading
from indb.sqlgen import expr as q

Family = Literal["missing", "number", "date", "time", "boolean", "word"]


class Cleaning(IntEnum):
    """How much cleaning a column's text needs."""

    NONE = 0
    TRIM = 1
    """Trim plain spaces."""
    NORMALIZE = 2
    """Also remove other padding, replace no-break spaces, and join accents to their letters."""


def cleaned(raw: q.Expr, cleaning: Cleaning) -> q.Expr:
    if cleaning < Cleaning.NORMALIZE:
        return q.call("trim", raw) if cleaning else raw
    spaced = replaced(raw, r"[\x{a0}\x{202f}\x{2007}\x{2009}\x{3000}]", " ")
    return q.call("nfc_normalize", replaced(spaced, r"^[\s\x00]+|[\s\x00]+$", ""))


def replaced(text: q.Expr, pattern: str, replacement: str) -> q.Expr:
    return q.call("regexp_replace", text, *map(q.literal, (pattern, replacement, "g")))


def matches(text: q.Expr, pattern: str) -> q.Expr:
    return q.call("regexp_full_match", text, q.literal(pattern))


def literally(text: str) -> str:
    """Escape text for a regular expression. DuckDB refuses some of what `re.escape` writes."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


@dataclass(frozen=True)
class ValueGroup:
    """The values of a column that are written in the same way."""

    family: Family
    shape: str
    detail: str
    """For a missing value, its spelling; for a number, its signs; for a date, the orders that it allows."""
    rows: int
    example: str


def rows_of(values: Iterable[ValueGroup]) -> int:
    return sum(each.rows for each in values)


@dataclass
class Tally:
    values: list[ValueGroup] = field(default_factory=list)
    cleaning: Cleaning = Cleaning.NONE

    def of(self, *families: Family) -> list[ValueGroup]:
        return [each for each in self.values if each.family in families]

    @property
    def present(self) -> list[ValueGroup]:
        return [each for each in self.values if each.family != "missing"]

    @property
    def spellings(self) -> list[str]:
        """The spellings in the column that may mean a missing value."""
        return sorted({each.detail for each in self.of("missing")})


@dataclass(frozen=True)
class Parsing:
    """How a column's text becomes values."""

    type: str
    value: q.Expr
    accepted: list[ValueGroup]
    conversions: list[str] = field(default_factory=list)
    """What the parsing changes, in words. Empty if the values are written as SQL would write them."""
    doubt: tuple[str, str] | None = None
    """The cause and the remedy of an error, if the values could be read in another way too."""
    reading: ColumnReading = field(default_factory=ColumnReading)
