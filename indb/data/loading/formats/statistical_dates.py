"""Dates and times in the files of SAS, SPSS and Stata. Each is a number, and only its display format says so."""

import datetime
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from indb.core.arrays import Floats

DAY = 86_400
_1960, _1582 = datetime.datetime(1960, 1, 1), datetime.datetime(1582, 10, 14)


@dataclass(frozen=True)
class Elapsed:
    """A count of days, seconds or milliseconds since an origin, read as one SQL type."""

    type: Literal["DATE", "TIMESTAMP", "TIME"]
    origin: datetime.datetime
    unit_seconds: float

    def holds(self, counts: Floats) -> bool:
        """Whether the SQL type can hold all these values without loss."""
        seconds = counts * self.unit_seconds
        if self.type == "TIME":
            return bool(((seconds >= 0) & (seconds < DAY)).all())
        first = (datetime.datetime.min - self.origin).total_seconds()
        last = (datetime.datetime.max - self.origin).total_seconds()
        in_calendar = ((seconds >= first) & (seconds < last)).all()
        return bool(in_calendar and (self.type == "TIMESTAMP" or not (seconds % DAY).any()))

    def value(self, count: float) -> datetime.date | datetime.time:
        moment = self.origin + datetime.timedelta(seconds=self.unit_seconds) * count
        return moment.time() if self.type == "TIME" else moment.date() if self.type == "DATE" else moment


@dataclass(frozen=True)
class StataPeriods:
    """A count of Stata's weeks, months, quarters or half-years since 1960, read as the period's first day."""

    per_year: int
    type = "DATE"

    def holds(self, counts: Floats) -> bool:
        years = 1960 + counts // self.per_year
        return bool(((years >= datetime.MINYEAR) & (years <= datetime.MAXYEAR) & (counts % 1 == 0)).all())

    def value(self, count: float) -> datetime.date:
        years, rest = divmod(int(count), self.per_year)
        if self.per_year == 52:
            return datetime.date(1960 + years, 1, 1) + datetime.timedelta(weeks=rest)
        return datetime.date(1960 + years, 1 + rest * 12 // self.per_year, 1)


Conversion = Elapsed | StataPeriods

_DAYS = [Elapsed("DATE", _1960, DAY), Elapsed("TIMESTAMP", _1960, DAY)]
_CONVERSIONS: dict[str, dict[str, list[Elapsed] | list[StataPeriods]]] = {
    "sas": {
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601(D[NTXZ]|LX)|NLDATM\w*"
        r"|EURDFDT": [Elapsed("TIMESTAMP", _1960, 1)],
        r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEK(DATE|DATX|DAY|[UVW])|WORDDAT[EX]|YEAR"
        r"|YYMON|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYWEEK[UVW]|(B|E|IS)8601DA|NLDATE\w*"
        r"|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO": _DAYS,
        r"TIME|TIMEAMPM|TOD|HHMM|(B|E|IS)8601TM|NLTIME|NLTIMAP": [Elapsed("TIME", _1960, 1)],
    },
    "spss": {
        "DATETIME|YMDHMS": [Elapsed("TIMESTAMP", _1582, 1)],
        "[AEJS]?DATE|MOYR|QYR|WKYR": [Elapsed("DATE", _1582, 1), Elapsed("TIMESTAMP", _1582, 1)],
        "TIME": [Elapsed("TIME", _1582, 1)],
    },
    "stata": {
        "%t[cC][Hh][HhMmSsAaPp:._]*": [Elapsed("TIME", _1960, 0.001), Elapsed("TIMESTAMP", _1960, 0.001)],
        "%t[cC].*": [Elapsed("TIMESTAMP", _1960, 0.001)],
        "%t?d.*": _DAYS,
        "%tw.*": [StataPeriods(52)],
        "%tm.*": [StataPeriods(12)],
        "%tq.*": [StataPeriods(4)],
        "%th.*": [StataPeriods(2)],
    },
}
"""The conversions by program and by a pattern of the format's name. Formats of durations stay as seconds."""


def conversions(program: str, display_format: str) -> list[Conversion]:
    """Return the ways to read a column of this format, the narrowest type first. A plain number has none."""
    name = display_format.replace("%-", "%")
    if program != "stata":  # a width and decimals follow the name
        name = name.upper().rstrip("0123456789.")
    matching = (ways for pattern, ways in _CONVERSIONS[program].items() if re.fullmatch(pattern, name))
    return [*next(matching, [])]


def lossless(ways: list[Conversion], counts: list[float | None]) -> list[Conversion]:
    """Return the conversions that lose none of these values."""
    numbers = np.array(counts, dtype=float)
    return [way for way in ways if way.holds(numbers[~np.isnan(numbers)])]
