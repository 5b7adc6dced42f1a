"""Features: the columns that a model learns from, with what it knows of their values, and the SQL that reads them."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct, structs

from indb.data.columns import values
from indb.data.columns.distribution import Distribution
from indb.data.columns.matching import Matcher, index_among, respellings, spelled_number
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX, NUMERIC, TEMPORAL, Column, Kind, Level, column_of_type

Role = Literal["number", "date or time", "category"]

MISSING = 0
"""The code of NULL, NaN and infinity, for bins and categories alike."""


def derived_sql_name(name: str) -> str:
    """Return a derived column's name in SQL. It cannot clash with a column of any user's table, and it fits
    PostgreSQL's limit of 63 bytes. The checksum keeps apart names that begin alike."""
    words = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    return f"{HELPER_PREFIX}derived_{words[:30]}_{zlib.crc32(name.encode())}"


def model_column(name: str, type_name: str, kind: Kind, levels: Sequence[Level]) -> Column:
    texts = tuple(level for level in levels if isinstance(level, str))
    return Column(name, type_name, kind, known_levels=texts)


def input_column(trained: Column) -> Column:
    """Return a trained column as a table to score may hold it: text codes that spell numbers may arrive as numbers."""
    codes = sum(spelled_number(level) is not None for level in trained.known_levels)
    return replace(trained, kind="numeral") if 2 * codes > len(trained.known_levels) else trained


class Feature(Struct, omit_defaults=True):
    """A column that a model learns from, with its profile in the training rows."""

    name: str
    type: str
    kind: Kind
    role: Role
    missing_share: float = 0.0
    levels: list[Level] = []
    level_rows: list[int] = []
    pooled_rows: int = 0
    """The number of training rows whose levels were too rare to keep, and so were pooled."""
    ordered: bool = False
    lookalikes: list[int] | None = None
    """The indexes of the levels that are another spelling of a pooled value, or None if that is not known."""
    null_codes: list[str] = []
    """The values that --null declared missing in training."""
    distribution: Distribution | None = None
    cyclic: bool = False
    """Whether the levels form a cycle, as weekdays do. They are listed in order, but are not ranked."""
    is_derived: bool = False
    """Whether the model computes the column itself. See `model/derivation.py`."""
    log_odds_of: int | None = None
    """For a derived column that estimates the log odds of a class, as a text's score does, that class's index."""

    @classmethod
    def unprofiled(cls, column: Column) -> "Feature":
        """Return a feature that can read the column, but knows nothing of its values."""
        is_number = column.kind in (*NUMERIC, "numeral")
        role: Role = "date or time" if column.kind in TEMPORAL else "number" if is_number else "category"
        return cls(column.name, column.type, column.kind, role)

    @property
    def sql_name(self) -> str:
        """The name of the column that holds the feature's values. `name` is the one that users see."""
        return derived_sql_name(self.name) if self.is_derived else self.name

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
        kind = "text" if values.holds_iso_text(self.type, self.kind) else self.kind
        kind = column_of_type("", self.type).kind if values.holds_date_digits(self.type, self.kind) else kind
        return model_column(self.sql_name, self.type, kind, self.levels)

    @property
    def column(self) -> Column:
        """The column as a table to score must hold it."""
        return input_column(self.trained_column)

    def raw_number(self, dialect: Dialect) -> q.Expr:
        if values.holds_iso_text(self.type, self.kind) or values.holds_date_digits(self.type, self.kind):
            return self.number(dialect)
        return self._unless_null_code(dialect, values.number_value(dialect, self.sql_name, self.kind))

    def number(self, dialect: Dialect) -> q.Expr:
        return self._unless_null_code(dialect, values.read_number(dialect, self._read_column))

    def code(self, dialect: Dialect) -> q.Expr:
        """Return the SQL for a category's code: MISSING, the level's index plus 1, or `other_code`."""
        value, column = values.level_value(dialect, self.sql_name, self.kind), self._read_column
        is_missing = q.any_of([q.is_null(value), values.is_null_code(dialect, column, self.null_codes)])
        unlisted: q.Value = self.other_code
        if matchers := self._respellings(dialect):
            unlisted = q.coalesce(q.add(index_among(dialect, matchers), 1), unlisted)
        listed = q.add(values.level_index(dialect, column, self.levels), 1)
        return q.coalesce(listed, q.when(is_missing, MISSING, unlisted))

    def level(self, dialect: Dialect) -> q.Expr:
        """Return the SQL for a category's value, in the form that its levels have."""
        return values.matched_level(dialect, self.trained_column, self.levels)

    def as_input(self) -> "Feature":
        is_users_text = self.kind == "text" and not self.cyclic  # such as a column of a related table
        return self if self.is_derived and not is_users_text else _ScoringFeature(*structs.astuple(self))

    @property
    def _read_column(self) -> Column:
        return Column(self.sql_name, self.type, self.kind)

    def _respellings(self, dialect: Dialect) -> list[Matcher]:
        return []

    def _unless_null_code(self, dialect: Dialect, value: q.Expr) -> q.Expr:
        is_code = values.is_null_code(dialect, self._read_column, self.null_codes)
        return value if is_code is None else q.when(is_code, q.literal(None), value)


class _ScoringFeature(Feature):
    """A feature as the scorer reads it, which also accepts other spellings and types. Training skips that work."""

    def number(self, dialect: Dialect) -> q.Expr:
        """Read the number. In a new table, whole numbers may arrive in a type that holds NaN."""
        value = super().number(dialect)
        return dialect.finite(value) if self.kind == "integer" else value

    def code(self, dialect: Dialect) -> q.Expr:
        code, may_be_nan = super().code(dialect), self.kind == "integer"
        return q.when(q.is_null(self.number(dialect)), MISSING, code) if may_be_nan else code

    def _respellings(self, dialect: Dialect) -> list[Matcher]:
        if self.kind != "text" or (self.pooled_rows and self.lookalikes is None):
            return []
        return respellings(dialect, q.column(self.sql_name), self.levels, self.lookalikes or [])


class LeftOut(Struct):
    name: str
    reason: str


def left_out_line(columns: Sequence[LeftOut], max_names: int) -> str:
    """Name the columns with their reasons. If they are too many, count those of the commonest reasons instead."""
    counts: dict[str, int] = {}
    for reason, count in Counter(each.reason for each in columns).most_common():
        if count > 1 and len(columns) - sum(counts.values()) + len(counts) > max_names:
            counts[reason] = count
    parts = [f"{count:,} columns ({reason})" for reason, count in counts.items()]
    parts += [f"{each.name} ({each.reason})" for each in columns if each.reason not in counts]
    hidden = sum([*counts.values(), *[1] * (len(parts) - len(counts))][max_names:])
    return f"Left out: {', '.join(parts[:max_names])}{f' and {hidden:,} more' if hidden else ''}."
