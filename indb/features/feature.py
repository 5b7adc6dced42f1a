"""A column as a model sees it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from indb import expr as q
from indb.engines.dialect import Dialect
from indb.engines.relation import TEMPORAL, Column, Kind, Level
from indb.expr import Expr

MISSING = 0
"""The code of NULL, NaN and infinity, for bins and categories alike."""


def number_value(dialect: Dialect, name: str, kind: Kind) -> Expr:
    """The column as a double, which may still be NaN or infinite. Dates and times count seconds."""
    column = q.column(name)
    if kind == "numeral":
        return dialect.numeral(column)
    return dialect.seconds(column, kind) if kind in TEMPORAL else q.cast(column, "DOUBLE")


def finite_value(dialect: Dialect, name: str, kind: Kind) -> Expr:
    """The column as a double, or NULL where it is missing."""
    raw = number_value(dialect, name, kind)
    return raw if kind == "integer" else dialect.finite(raw)


def level_value(dialect: Dialect, name: str, kind: Kind) -> Expr:
    """The column in the form that its levels have."""
    if kind in ("real", "numeral"):
        return finite_value(dialect, name, kind)
    return q.column(name) if kind in ("boolean", "integer") else dialect.text(q.column(name))


def level_from_text(text: str, kind: Kind) -> Level:
    if kind == "boolean":
        return text == "true"
    return int(text) if kind == "integer" else float(text) if kind in ("real", "numeral") else text


def level_text(level: Level) -> str:
    """A level as it is written in the data."""
    return str(level).lower() if isinstance(level, bool) else str(level)


def shown_levels(levels: Sequence[Level]) -> list[str]:
    """Levels for display: quoted where bare text would be invisible or would read as something else."""

    def shown(level: Level) -> str:
        text = level_text(level)
        return f"'{text}'" if text in ("", "NULL") or text != text.strip() or "," in text else text

    return [shown(level) for level in levels]


def model_column(name: str, type_name: str, kind: Kind, levels: Sequence[Level]) -> Column:
    return Column(name, type_name, kind, known=tuple(level for level in levels if isinstance(level, str)))


class Feature(Struct, omit_defaults=True):
    name: str
    type: str
    kind: Kind
    role: Literal["number", "date or time", "category"]
    missing_share: float = 0.0
    levels: list[Level] = []
    level_rows: list[int] = []
    pooled_rows: int = 0
    """Training rows in levels too rare to keep."""
    ordered: bool = False

    @property
    def is_category(self) -> bool:
        return self.role == "category"

    @property
    def other_code(self) -> int:
        """The code of pooled levels, and of levels first seen at scoring."""
        return len(self.levels) + 1

    @property
    def column(self) -> Column:
        return model_column(self.name, self.type, self.kind, self.levels)

    def raw_number(self, dialect: Dialect) -> Expr:
        return number_value(dialect, self.name, self.kind)

    def number(self, dialect: Dialect) -> Expr:
        return finite_value(dialect, self.name, self.kind)

    def code(self, dialect: Dialect) -> Expr:
        """For a category: MISSING, the level's place from 1, or `other_code`."""
        value = level_value(dialect, self.name, self.kind)
        unlisted = q.when(q.is_null(value), MISSING, self.other_code)
        return q.coalesce(q.add(dialect.position(value, self.levels), 1), unlisted)


class LeftOut(Struct):
    name: str
    reason: str
