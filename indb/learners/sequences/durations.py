"""Lengths of time, as the user types them and as they are printed."""

import re

from indb.core.errors import UsageError
from indb.core.options import flag
from indb.data.columns.edges import DAY
from indb.data.columns.values import holds_date_digits
from indb.sqlgen.kinds import TEMPORAL, Column

UNITS = {"second": 1, "minute": 60, "hour": 3_600, "day": DAY, "week": 7 * DAY}
_SHORT = {"s": "second", "sec": "second", "min": "minute", "h": "hour", "d": "day", "w": "week"}
_DURATION = re.compile(r"(\d{1,18}(?:\.\d*)?|\.\d+)(e[+-]?\d\d?)? *([a-z]*)")


def parse_duration(option: str, given: str | float | None, time: Column) -> float | None:
    """Return a limit in seconds, or in the column's own units if that holds numbers."""
    if given is None:
        return None
    found = _DURATION.fullmatch(str(given).strip().lower())
    number, unit = (float(found[1] + (found[2] or "")), found[3]) if found else (0.0, "")
    if time.kind in TEMPORAL:
        number *= UNITS.get(_SHORT.get(unit) or unit.removesuffix("s"), 0)
        remedy = "Give a number above 0 and a unit, as in 90s, 5min, 12h, 30d or 2w."
        if holds_date_digits(time.type, time.kind):
            remedy = f'The numbers in "{time.name}" were read as dates, so give a unit, as in 12h, or 31d for a month.'
    else:
        number = 0.0 if unit else number
        remedy = f'"{time.name}" holds numbers, so give a number above 0 without a unit.'
    if not number:
        raise UsageError(f"{flag(option)} cannot be {given!r}.", remedy)
    return number


def _unit_of(seconds: float) -> str:
    return next((name for name in ("day", "hour", "minute") if seconds >= UNITS[name]), "second")


def rounded_duration(length: float, is_seconds: bool) -> float:
    """Round a length to three digits of the unit that it is printed in."""
    unit = UNITS[_unit_of(length)] if is_seconds else 1
    return float(f"{length / unit:.3g}") * unit


def duration_text(length: float, is_seconds: bool) -> str:
    if not is_seconds:
        return f"{length:,.10g}"
    unit = _unit_of(length)
    number = length / UNITS[unit]
    text = f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
    return f"{text} {unit}{'' if text == '1' else 's'}"
