"""The weekday, month and hour of a date or time. They are computed from its seconds, alike on every engine."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from indb.data.columns.edges import DAY
from indb.data.columns.feature import Feature
from indb.data.columns.months import DAYS_TO_1970, day_number, month_index, quotient
from indb.model.derivation import Derivation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import Kind, Level

DatePart = Literal["weekday", "month", "hour"]

LEVELS: dict[DatePart, list[Level]] = {
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "hour": [*range(24)],
}
PARTS_OF: dict[Kind, list[DatePart]] = {
    "date": ["weekday", "month"],
    "timestamp": ["weekday", "month", "hour"],
    "time": ["hour"],
}
CYCLE_SECONDS: dict[DatePart, int] = {"weekday": 7 * DAY, "hour": DAY}


class DateParts(Derivation, kw_only=True):
    """Parts of one date or time, which is the only input."""

    parts: list[DatePart]

    is_cheap: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if [each.role for each in self.inputs] != ["date or time"] or len(self.parts) != len(self.names):
            raise ValueError("a part of a date is malformed")

    def can_leak(self) -> bool:
        return False  # the calendar is known beforehand

    def expression(self, index: int, dialect: Dialect) -> Expr:
        return _level(self.parts[index], part_index(self.parts[index], self.inputs[0].number(dialect)))

    def values(self, steps: ScoringSteps, indexes: Sequence[int]) -> list[Expr]:
        """Return the parts' levels. Each index is computed in an earlier step, or the CASE would recompute it in every branch."""
        parts = [self.parts[index] for index in indexes]
        [seconds] = steps.add([self.inputs[0].number(steps.dialect)])
        return list(
            map(_level, parts, steps.add((part_index(part, seconds) for part in parts), name="date_part"))
        )

    def watched(self, feature: Feature) -> list[Feature]:
        return self.inputs

    def single_row_parts(self) -> list[str]:
        return []


def _level(part: DatePart, index: Expr) -> Expr:
    return (
        q.cast(index, "INTEGER")
        if part == "hour"
        else q.switch(index, enumerate(map(q.literal, LEVELS[part])))
    )


def part_index(part: DatePart, seconds: Expr) -> Expr:
    """Return the index among the part's LEVELS, or NULL if the seconds are NULL."""
    if part == "hour":
        return q.mod(q.add(quotient(seconds, 3_600), 24 * DAYS_TO_1970), 24)
    if part == "weekday":
        return q.mod(q.add(day_number(seconds), 2), 7)
    return month_index(seconds)
