"""The weekday, month and hour of a date or time, by arithmetic on its seconds, which every engine does alike."""

from typing import Literal

from indb.data.columns.edges import DAY
from indb.sqlgen import expr as q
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

_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1_461
_DAYS_TO_1970 = 719_468 + 100_000 * _DAYS_IN_400_YEARS
"""From a Wednesday, 1 March, so long ago that no date comes before it. Engines differ on a negative's remainder."""


def part_index(part: DatePart, seconds: Expr) -> Expr:
    """The place among the part's LEVELS, from 0; NULL where the seconds are."""
    if part == "hour":
        return q.mod(q.add(_quotient(seconds, 3_600), 24 * _DAYS_TO_1970), 24)
    days = q.add(_quotient(seconds, DAY), _DAYS_TO_1970)
    if part == "weekday":
        return q.mod(q.add(days, 2), 7)
    # Neri and Schneider's steps: the day of the century, then of a year that starts in March.
    for period in (_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS):
        days = _quotient(q.mod(q.add(q.mul(days, 4), 3), period), 4)
    return q.mod(q.add(_quotient(q.add(q.mul(days, 5), 2), 153), 2), 12)


def _quotient(value: Expr, divisor: int) -> Expr:
    return q.cast(q.floor(q.div(q.cast(value, "DOUBLE"), float(divisor))), "BIGINT")
