"""A column as a model sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct, structs

from indb.data.columns.date_parts import LEVELS, DatePart, part_index
from indb.data.columns.distribution import Distribution
from indb.data.columns.matching import Way, index_among, respellings, spelled_number
from indb.data.columns.values import (
    holds_date_digits,
    holds_iso_text,
    is_null_code,
    level_index,
    level_value,
    matched_level,
    number_value,
    read_number,
)
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import Column, Kind, Level

Role = Literal["number", "date or time", "category"]

MISSING = 0
"""The code of NULL, NaN and infinity, for bins and categories alike."""


def model_column(name: str, type_name: str, kind: Kind, levels: Sequence[Level]) -> Column:
    return Column(
        name, type_name, kind, known_levels=tuple(level for level in levels if isinstance(level, str))
    )


def input_column(trained: Column) -> Column:
    """A column as a new table may hold it. Codes that spell numbers may arrive as numbers."""
    codes = sum(spelled_number(level) is not None for level in trained.known_levels)
    return replace(trained, kind="numeral") if 2 * codes > len(trained.known_levels) else trained


class Feature(Struct, omit_defaults=True):
    name: str
    type: str
    kind: Kind
    role: Role
    missing_share: float = 0.0
    levels: list[Level] = []
    level_rows: list[int] = []
    pooled_rows: int = 0
    """Training rows in levels too rare to keep."""
    ordered: bool = False
    lookalikes: list[int] | None = None
    """The places of the levels that are another spelling of a pooled value; None if that is not known."""
    null_codes: list[str] = []
    """What --null named in training."""
    distribution: Distribution | None = None
    part: DatePart | None = None
    source: "Feature | None" = None
    """With a `part`, this is no column, but a category that is worked out from that date or time."""

    def __post_init__(self) -> None:
        if self.part or self.source:
            is_whole = self.part and self.source and self.source.role == "date or time" and self.is_category
            if not (self.part and is_whole and set(self.levels) <= set(LEVELS[self.part])):
                raise ValueError("a part of a date is malformed")

    @property
    def origin(self) -> "Feature":
        """The feature of the column that it reads."""
        return self.source or self

    @property
    def is_category(self) -> bool:
        return self.role == "category"

    @property
    def other_code(self) -> int:
        """The code of pooled levels, and of levels first seen at scoring."""
        return len(self.levels) + 1

    @property
    def trained_column(self) -> Column:
        """The column as the training table held it. A file is read to match."""
        kind = "text" if holds_iso_text(self.type, self.kind) else self.kind
        kind = "integer" if holds_date_digits(self.type, self.kind) else kind
        return model_column(self.name, self.type, kind, self.levels)

    @property
    def column(self) -> Column:
        """The column as a table to score must hold it."""
        return input_column(self.trained_column)

    def raw_number(self, dialect: Dialect) -> Expr:
        if holds_iso_text(self.type, self.kind) or holds_date_digits(self.type, self.kind):
            return self.number(dialect)
        return self._unless_null_code(dialect, number_value(dialect, self.name, self.kind))

    def number(self, dialect: Dialect) -> Expr:
        return self._unless_null_code(dialect, read_number(dialect, self._read_column))

    def code(self, dialect: Dialect) -> Expr:
        """For a category: MISSING, the level's place from 1, or `other_code`."""
        if self.part:
            codes = {level: code for code, level in enumerate(self.levels, 1)}
            by_index = [MISSING, *(codes.get(level, self.other_code) for level in LEVELS[self.part])]
            index = q.coalesce(q.add(part_index(self.part, self.origin.number(dialect)), 1), 0)
            return q.switch(index, enumerate(by_index))
        value, column = level_value(dialect, self.name, self.kind), self._read_column
        is_missing = q.any_of([q.is_null(value), is_null_code(dialect, column, self.null_codes)])
        unlisted: q.Value = self.other_code
        if ways := self._respellings(dialect):
            unlisted = q.coalesce(q.add(index_among(dialect, ways), 1), unlisted)
        listed = q.add(level_index(dialect, column, self.levels), 1)
        return q.coalesce(listed, q.when(is_missing, MISSING, unlisted))

    def level(self, dialect: Dialect) -> Expr:
        """For a category: the value, in the form that its levels have."""
        if self.part:
            index = part_index(self.part, self.origin.number(dialect))
            return q.switch(index, enumerate(map(q.literal, LEVELS[self.part])))
        return matched_level(dialect, self.trained_column, self.levels)

    def shown(self, dialect: Dialect) -> Expr:
        """The row's value as a reader knows it."""
        return self.level(dialect) if self.part else q.column(self.name)

    def as_input(self) -> "Feature":
        return _Input(*structs.astuple(self))

    @property
    def _read_column(self) -> Column:
        return Column(self.name, self.type, self.kind)

    def _respellings(self, dialect: Dialect) -> list[Way]:
        return []

    def _unless_null_code(self, dialect: Dialect, value: Expr) -> Expr:
        is_code = is_null_code(dialect, self._read_column, self.null_codes)
        return value if is_code is None else q.when(is_code, q.literal(None), value)


class _Input(Feature):
    """A feature as the scorer reads it. Training has no use for other spellings, so it does not pay for them."""

    def number(self, dialect: Dialect) -> Expr:
        """Whole numbers may arrive in a type that holds NaN."""
        value = super().number(dialect)
        return dialect.finite(value) if self.kind == "integer" else value

    def code(self, dialect: Dialect) -> Expr:
        code, may_be_nan = super().code(dialect), self.kind == "integer" and not self.part
        return q.when(q.is_null(self.number(dialect)), MISSING, code) if may_be_nan else code

    def _respellings(self, dialect: Dialect) -> list[Way]:
        if self.kind != "text" or (self.pooled_rows and self.lookalikes is None):
            return []
        return respellings(dialect, q.column(self.name), self.levels, self.lookalikes or [])


def origins(features: Iterable[Feature]) -> list[Feature]:
    """A feature for each column that these read."""
    return list({each.origin.name: each.origin for each in features}.values())


class LeftOut(Struct):
    name: str
    reason: str
