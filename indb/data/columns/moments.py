"""Dates and timestamps as seconds since 1970, which mean the same in every session."""

import re
from datetime import UTC, datetime
from itertools import accumulate, pairwise

from sqlglot import exp

from indb.data.columns.edges import DAY, EPOCH, moment_at
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Kind

MOMENTS: tuple[Kind, ...] = ("date", "timestamp")

_MONTH, _DAY_OF_MONTH = "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_TIME = r"[T ][0-2][0-9]:[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?"
ISO_MOMENT = f" *([0-9]{{4}}-{_MONTH}-{_DAY_OF_MONTH}({_TIME})?|(19|20)[0-9]{{2}}-{_MONTH}) *"
"""Matches an ISO 8601 day, with or without a time, or a month."""

_LEVEL = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?(?P<zone>[+-][\d:]+)?)?")
_DAYS_TO_1970 = 719_468
"""Counted from 1 March of the year 0."""
_DAYS_FROM_MARCH = list(accumulate([0, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31]))


def level_seconds(level: str, zoned: bool) -> float | None:
    """Return a level's seconds since 1970, or None for infinity, nanoseconds, or an instant that lacks its zone."""
    found = _LEVEL.fullmatch(level)
    if not found or (zoned and not found["zone"]):
        return None
    try:
        moment = datetime.fromisoformat(level)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH.replace(tzinfo=UTC)).total_seconds()


def in_utc(text: str) -> str:
    """Write an instant in UTC, given its seconds or its text in any zone. Other text is returned unchanged."""
    try:
        seconds = level_seconds(text, zoned=True)
        seconds = float(text) if seconds is None else seconds
        moment = moment_at(seconds)
    except (ValueError, OverflowError):
        return text
    return moment.isoformat(" ", "microseconds").rstrip("0").rstrip(".") + "+00"


def _midnight(year_from_march: q.Expr, days_to_month: q.Expr, days_into_month: q.Expr) -> q.Expr:
    """Return the seconds at the start of a day. Years start in March here, so that the leap day comes last."""
    to_year = q.sub(q.floor(q.mul(year_from_march, 365.25)), q.floor(q.div(year_from_march, 100.0)))
    correction = q.sub(q.floor(q.div(year_from_march, 400.0)), _DAYS_TO_1970)
    days = [to_year, correction, days_to_month, days_into_month]
    return q.mul(q.total(days), float(DAY))


def digits_seconds(number: q.Expr, kind: Kind = "date") -> q.Expr:
    """Return the seconds of a moment that is written as a number, or else NULL.

    A date is written as 20240131 or 202401, and a timestamp as 20240131235959, 202401312359 or 20240131.
    """
    if kind == "date":
        return _day_seconds(q.when(q.lt(number, 1e6), q.add(q.mul(number, 100), 1), number))
    digits = q.mul(number, q.case([(q.lt(number, 1e8), 1e6), (q.lt(number, 1e12), 100.0)], 1.0))
    days, hours, minutes = (q.floor(q.div(digits, unit)) for unit in (1e6, 1e4, 100.0))
    hour, minute, second = (
        q.sub(own, q.mul(above, 100)) for above, own in pairwise([days, hours, minutes, digits])
    )
    is_time = q.all_of([q.le(hour, 24), q.lt(minute, 60), q.le(second, 60)])
    return q.when(is_time, q.total([_day_seconds(days), q.mul(hour, 3600), q.mul(minute, 60), second]))


def _day_seconds(digits: q.Expr) -> q.Expr:
    year, months = q.floor(q.div(digits, 10_000.0)), q.floor(q.div(digits, 100.0))
    month, day = q.sub(months, q.mul(year, 100)), q.sub(digits, q.mul(months, 100))
    starts = [(q.eq(month, (index + 2) % 12 + 1), days) for index, days in enumerate(_DAYS_FROM_MARCH)]
    midnight = _midnight(q.sub(year, q.when(q.le(month, 2), 1, 0)), q.case(starts), q.sub(day, 1))
    return q.when(q.all_of([q.between(year, 1000, 9999), q.between(day, 1, 31)]), midnight)


def iso_seconds(dialect: Dialect, value: q.Expr, kind: Kind) -> q.Expr:
    """Return the whole seconds of ISO 8601 text, or else NULL. A time without a zone is taken as UTC.

    This uses arithmetic, because a cast would depend on the session's settings, and would fail on one bad value.
    """
    text = q.call("TRIM", q.cast(value, "VARCHAR"))

    def part(start: q.Value, length: int) -> q.Expr:
        first = start if isinstance(start, q.Expr) else q.literal(start)
        return exp.Substring(this=text, start=first, length=q.literal(length))

    def number(start: q.Value) -> q.Expr:
        return dialect.numeral(part(start, 2))

    def holds(index: q.Value, character: str) -> q.Expr:
        return q.eq(part(index, 1), q.literal(character))

    months = [q.literal(f"-{(index + 2) % 12 + 1:02}") for index in range(12)]
    year = q.sub(dialect.numeral(part(1, 4)), q.when(q.one_of(part(6, 2), ["01", "02"]), 1, 0))
    month = q.switch(part(5, 3), zip(months, _DAYS_FROM_MARCH, strict=True))
    day = q.when(holds(8, "-"), q.sub(number(9), 1), 0.0)
    midnight = _midnight(year, month, day)
    if kind == "date":
        return midnight

    def zone(width: int, sign: str) -> tuple[q.Expr, q.Expr]:
        """Return whether the text ends in an offset such as +01, +0100 or +01:00, and the seconds that it adds."""
        end = exp.Length(this=text)
        start = q.sub(end, width - 1)
        minutes = q.add(q.mul(number(q.add(start, 1)), 60), number(q.sub(end, 1)) if width > 3 else 0)
        return holds(start, sign), q.mul(minutes, 60 if sign == "-" else -60)

    seconds = q.when(holds(17, ":"), number(18), 0.0)
    offset = q.case((zone(width, sign) for width in (3, 5, 6) for sign in "+-"), 0.0)
    time = [q.mul(number(12), 3600), q.mul(number(15), 60), seconds, offset]
    return q.add(midnight, q.when(holds(14, ":"), q.total(time), 0.0))
