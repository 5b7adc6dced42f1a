"""The day and the month of a time in seconds, computed alike on every engine."""

from indb.data.columns.edges import DAY
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr

_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1_461
DAYS_TO_1970 = 719_468 + 100_000 * _DAYS_IN_400_YEARS
"""Days are counted from a Wednesday, 1 March, so long ago that no count is negative. Engines disagree on the
remainder of a negative number."""


def day_number(seconds: Expr) -> Expr:
    return q.add(quotient(seconds, DAY), DAYS_TO_1970)


def month_index(seconds: Expr) -> Expr:
    """Return 0 for January, and so on, or NULL if the seconds are NULL."""
    days = day_number(seconds)
    # Neri and Schneider's steps: the day of the century, then of a year that starts in March.
    for period in (_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS):
        days = quotient(q.mod(q.add(q.mul(days, 4), 3), period), 4)
    return q.mod(q.add(quotient(q.add(q.mul(days, 5), 2), 153), 2), 12)


def quotient(value: Expr, divisor: int) -> Expr:
    return q.cast(q.floor(q.div(q.cast(value, "DOUBLE"), float(divisor))), "BIGINT")
