"""Finding dates that are held as text or as numbers."""

import re
from collections.abc import Sequence

from indb.data.rows.naming import words_of
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column

FIRST_ROWS = 200
_YEAR, _MONTH, _DAY = "(19|20)[0-9]{2}", "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_SHORT, _ANY_YEAR = "[0-3]?[0-9]", "(19|20)?[0-9]{2}"
_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WRITTEN = [
    f"{_YEAR}[-/.]{_SHORT}[-/.]{_SHORT}",
    f"{_SHORT}[-/.]{_SHORT}[-/.]{_YEAR}",
    f"{_SHORT}/{_SHORT}/[0-9]{{2}}",
    f"{_SHORT}[- ]?{_NAME}[-, ]*{_ANY_YEAR}",
    f"{_NAME}[- ]({_SHORT},? )?{_ANY_YEAR}",
    f"{_YEAR}[-/]{_MONTH}|{_MONTH}/{_YEAR}|{_YEAR}[- ]?(Q[1-4]|W[0-5][0-9])",
]
WRITTEN_DATE = f" *({'|'.join(_WRITTEN)})([T :][0-2]?[0-9]:[0-5][0-9].*)? *"
"""Matches the usual ways to write a day or a longer period, with or without a time."""
DIGITS_DATE = f"{_YEAR}{_MONTH}({_DAY}([0-9]{{4}}|[0-9]{{6}})?)?"
"""Matches 202401, 20240131 and 20240131235959."""
SERIAL_TIME = "[12][0-9]{9}([0-9]{3}){0,3}|(3[5-9]|4[0-9])[0-9]{3}"
"""Matches the seconds since 1970 or their fractions, and a spreadsheet's days. Other numbers do too, so the name must agree."""
NO_DATE = "(|0|-1|9+|99991231)([.]0*)?|nan"
BIRTH = re.compile("birth|born|^dob$", re.IGNORECASE)
_TIME_WORDS = {"at", "on", "date", "datetime", "time", "timestamp", "ts", "epoch", "created", "updated"}
_YEAR_WORDS = {"year", "yr", "season"}
_PERIOD_WORDS = {*_YEAR_WORDS, "quarter", "month", "week", "day", "period"}
_NUMBERING_WORDS = {"id", "no", "num", "number"}


def hidden_dates(engine: Engine, source: q.Source, columns: Sequence[Column]) -> list[Column]:
    """Return the columns of text that mostly hold dates, and those in which all the numbers spell dates."""
    columns = [each for each in columns if each.kind in ("text", *NUMERIC)]
    if not columns:
        return []
    first = engine.rows(q.select((q.column(each.name) for each in columns), source, limit=FIRST_ROWS))
    return [
        column
        for index, column in enumerate(columns)
        if _holds_dates(column, [str(row[index]) for row in first if row[index] is not None])
    ]


def named_like_times(columns: Sequence[Column]) -> list[Column]:
    """Return the columns whose names end like paid_at or order_date. A "time" alone is as likely to be a duration."""
    endings = _TIME_WORDS - {"time"}
    may_be_times = (each for each in columns if each.kind in ("text", *NUMERIC))
    return [each for each in may_be_times if not endings.isdisjoint(words_of(each.name)[-1:])]


def date_parts(columns: Sequence[Column]) -> list[Column]:
    """Return the columns that together spell a date, if there is one for the year and one for the month."""
    parts = [[each for each in columns if words_of(each.name)[-1:] == [part]] for part in ("year", "month")]
    return [*parts[0], *parts[1]] if all(parts) else []


def numbered_periods(columns: Sequence[Column], as_of: Column) -> list[Column]:
    """Return the numbers that are named like season, fiscal_year or yearID, but not like income_per_year.

    Beside an --as-of that is a date, a month or a day alone is only a place in a cycle.
    """
    periods = _PERIOD_WORDS if as_of.kind in NUMERIC else _YEAR_WORDS

    def is_period(name: str) -> bool:
        words = [each for each in words_of(name) if each not in _NUMBERING_WORDS]
        return not periods.isdisjoint(words[-1:]) and "per" not in words and not BIRTH.search(name)

    return [each for each in columns if each.kind in NUMERIC and is_period(each.name)]


def _holds_dates(column: Column, values: Sequence[str]) -> bool:
    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, each, re.IGNORECASE)) for each in values)

    is_named = not _TIME_WORDS.isdisjoint(words_of(column.name))
    spelled = count(f"({DIGITS_DATE}|{SERIAL_TIME})([.][0-9]*)?" if is_named else f"{DIGITS_DATE}([.]0*)?")
    are_spelled = spelled > len(values) / 2 and spelled + count(NO_DATE) == len(values)
    return are_spelled or (column.kind == "text" and count(WRITTEN_DATE) > len(values) / 2)
