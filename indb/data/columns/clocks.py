"""Recognising clocks: columns such as dates and serial numbers, whose values change just because time passes."""

import re
from collections.abc import Iterable

from indb.data.columns.distribution import Distribution
from indb.data.columns.edges import DAY
from indb.data.columns.feature import Feature
from indb.data.columns.moments import MOMENTS

MAX_YEARS = 30
"""Years that span more than this describe a person or a thing, such as a year of birth."""
MAX_YEARS_BACK, MAX_YEARS_AHEAD = 10, 50
"""How far a clock may plausibly lie from its training range. Somewhat older rows may be checked on purpose."""
YEAR_SECONDS = 365.25 * DAY

_UNITS = "year|yr|quarter|qtr|month|week|weekday|day|date|period"
_WHOLE_NAME = re.compile(rf"(?i)({_UNITS})([\W_]?(no|nr|num|number|index|of[\W_]?({_UNITS})))?")
_NAMES_TIME = re.compile(rf"(?i)(^|[\W_])({_UNITS}|time|timestamp|dt|ts|at|on|ym|yyyymm(dd)?)($|[\W_\d])")
_CYCLES = {
    "weekday": 7,
    "dayofweek": 7,
    "quarter": 4,
    "qtr": 4,
    "month": 12,
    "dayofmonth": 31,
    "dayofyear": 366,
}
_CYCLES_OR_COUNTS = {"day": 31, "week": 53}
"""These names as often count on from some start, so they are cycles only if training went once round."""
_YEAR = r"(19|20)\d\d"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PART = rf"({_MONTH}|q[1-4]|h[12]|w\d\d?|m\d\d?)"
_PERIOD_LABEL = re.compile(
    rf"(?i){_YEAR}\W?{_PART}|{_PART}\W*(19|20)?\d\d|{_YEAR}[-/.](0?[1-9]|1[012])|(0?[1-9]|1[012])[-/.]{_YEAR}"
)
_CALENDAR_NUMBERS = (
    (1800, 2100, 1),
    (1950_01, 2100_12, 100),
    (1950_01_01, 2100_12_31, 10_000),
    (9e8, 4.1e9, YEAR_SECONDS),
    (9e11, 4.1e12, YEAR_SECONDS * 1000),
)
"""The minimum, the maximum and the length of a year, for times written as years, yyyymm, yyyymmdd, and seconds and
milliseconds since 1970."""


def names_time(name: str) -> bool:
    """Whether a name has a word such as "month" or "date" in it."""
    return bool(_NAMES_TIME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)))


def are_period_labels(labels: Iterable[object]) -> bool:
    """Whether all the labels are written like Mar-2024, 2024-03 or 2024Q1."""
    return all(isinstance(label, str) and _PERIOD_LABEL.fullmatch(label) for label in labels)


def is_clock(feature: Feature, time_by: str | None) -> bool:
    """Whether a column is a date, the column of --time-by, a serial number, or a date written another way."""
    if feature.kind in MOMENTS or feature.name == time_by or _WHOLE_NAME.fullmatch(feature.name):
        return True
    if feature.is_category:
        return are_period_labels(feature.levels)
    if not (known := feature.distribution):
        return False
    year = _year_length(known)
    is_calendar = year is not None and known.high - known.low <= MAX_YEARS * year
    return known.is_serial or (is_calendar and names_time(feature.name))


def cycle_length(clock: Feature) -> int | None:
    """Return the number of values of a clock that goes round, such as a weekday, or None for any other."""
    name = re.sub(r"(no|nr|num|number|index)$", "", re.sub(r"[\W_]", "", clock.name.lower()))
    name = name if name in _CYCLES else name.removesuffix("ofyear")
    length, known = (_CYCLES | _CYCLES_OR_COUNTS).get(name), clock.distribution
    if length is None or clock.kind in MOMENTS:
        return None
    if clock.is_category:
        return length if len(clock.levels) == length else None
    if not known or known.low < 0 or known.high > length:
        return None
    return length if name in _CYCLES or known.high - known.low + 1 >= length else None


def cycle_range(clock: Feature) -> tuple[float, float] | None:
    """Return the values that a number that goes round can take. Until it has, it may count from 0 or from 1."""
    if not ((length := cycle_length(clock)) and (known := clock.distribution)):
        return None
    return (known.low, known.high) if known.high - known.low + 1 >= length else (0.0, float(length))


def plausible_range(clock: Feature) -> tuple[float, float] | None:
    """Return the range of values that the passing of time can explain, or None for a clock that tells no year, such as
    a serial number or the number of a month."""
    known = clock.distribution
    if not known or (clock.kind not in MOMENTS and known.is_serial and not names_time(clock.name)):
        return None
    year = YEAR_SECONDS if clock.kind in MOMENTS else _year_length(known)
    if year is None:
        return None
    return known.low - round(MAX_YEARS_BACK * year), known.high + round(MAX_YEARS_AHEAD * year)


def _year_length(known: Distribution) -> float | None:
    """Return how much a year adds to a number, if its range is that of a date written as a number."""
    years = (year for low, high, year in _CALENDAR_NUMBERS if low <= known.low and known.high <= high)
    return next(years, None)
