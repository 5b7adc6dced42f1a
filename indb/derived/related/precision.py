"""Finding out from their values how precise the times are, and whether two of them are in the same unit."""

import math
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.data.columns.edges import DAY
from indb.data.columns.moments import is_zoned
from indb.derived.related.definition import RelatedTable
from indb.derived.related.times import read_time, row_time, start_of_day
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column

HOUR, QUARTER_HOUR = 3_600, 900.0
MIN_SHARE_OF_DAYS, MIN_ROWS_OF_DAYS = 0.05, 20
TIMES_AS_COMMON = 3
"""Midnight must be this many times as common as any other time of day, or it may be part of a regular schedule."""
TIMES_AS_LARGE = 20
"""Numbers that all differ by this factor are in different units, as 202401 and 20240131 are."""

FIRST_ROWS, MAX_TIMES = 100_000, 2_000
MIN_TIMES = 6
"""This many different times do not all fall on the starts of periods by chance. Three suffice for calendar periods."""
MIN_CALENDAR_TIMES = 3
MONTHS = {"year": 12, "quarter": 3, "month": 1}
LONGEST_DAYS = {"year": 366, "quarter": 92, "month": 31, "week": 7}
SUNDAY, MONDAY = 3, 4
"""Days since 1970, less whole weeks."""

TimesOfDay = dict[float | None, int]
"""The number of rows at each quarter of an hour since midnight in UTC, with those at all other times under None."""


@dataclass(frozen=True)
class TimeColumn:
    engine: Engine
    source: q.Source
    column: Column

    @property
    def _time(self) -> q.Expr:
        return read_time(self.engine.dialect, self.column, "t")

    def times_of_day(self) -> TimesOfDay:
        time, seconds = q.column("time"), q.column("seconds")
        times = q.select([q.named(self._time, time.name)], self.source)
        of_day = q.select(
            [q.named(q.sub(time, start_of_day(time)), seconds.name)], times, where=q.not_null(time)
        )
        is_round = q.eq(seconds, q.mul(q.floor(q.div(seconds, QUARTER_HOUR)), QUARTER_HOUR))
        rounded = q.select([q.named(q.when(is_round, seconds), seconds.name)], of_day)
        counts = self.engine.rows(q.select([seconds, q.count()], rounded, group_by=[seconds]))
        return dict(counts)

    def some_times(self, time: q.Expr | None = None) -> Floats:
        """Return different values of the column, or of this reading of it. The first rows usually have enough."""
        value = q.column("time")
        for limit in (FIRST_ROWS, None):
            times = q.select([q.named(time or self._time, value.name)], self.source, limit=limit)
            query = q.select(
                [value], times, where=q.not_null(value), group_by=[value], order_by=[value], limit=MAX_TIMES
            )
            [found] = self.engine.arrays(query)
            if len(found) >= 2 * MIN_TIMES:
                break
        return np.asarray(found, dtype=np.float64)

    def extremes(self) -> tuple[float | None, float | None]:
        [(lowest, highest)] = self.engine.rows(
            q.select([q.min_of(self._time), q.max_of(self._time)], self.source)
        )
        return lowest, highest


def midnights(known: TimeColumn) -> set[float]:
    """Return the times of day that stand for a whole day in a column of timestamps, if many of its values are days.

    With a zone, midnight may be any time in UTC, and summer time moves it by an hour.
    """
    counts = known.times_of_day()
    total, regular = sum(counts.values()), {each: count for each, count in counts.items() if each is not None}
    found = {0.0}
    if regular and is_zoned(known.column.type):
        commonest = max(regular, key=lambda each: (regular[each], each))
        found = {(commonest + shift) % DAY for shift in (-HOUR, 0, HOUR)}
    days = [regular.get(each, 0) for each in found]
    rival = max((count for each, count in regular.items() if each not in found), default=0)
    are_many = sum(days) == total or sum(days) >= max(MIN_SHARE_OF_DAYS * total, MIN_ROWS_OF_DAYS)
    return found if are_many and max(days) > TIMES_AS_COMMON * rival else set()


def period_of(table: RelatedTable, known: TimeColumn, as_of: TimeColumn) -> tuple[str, float] | None:
    """Find a period that each of a table's times is the start of, and that a main row's time may fall within.

    Return its name, and the delay after which it is surely over.
    """
    times = known.some_times(row_time(known.engine.dialect, table, [known.column], "t"))
    if known.column.kind in NUMERIC:
        return _step_of(times, as_of) if len(times) >= MIN_TIMES else None
    for period, days in LONGEST_DAYS.items():
        if len(times) >= (MIN_CALENDAR_TIMES if period in MONTHS else MIN_TIMES) and _are_starts(
            times, period, times[0]
        ):
            is_settled = _are_starts(as_of.some_times(), period, times[0])
            return None if is_settled else (period, float((days - 1) * DAY))
    return None


def _are_starts(seconds: Floats, period: str, example: float) -> bool:
    """Whether these all start such a period. Weeks start on the same day as the example, a Sunday or a Monday."""
    days = seconds / DAY
    if period == "week":
        return example / DAY % 7 in (SUNDAY, MONDAY) and bool(np.all(days % 7 == example / DAY % 7))
    months = np.floor(days).astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")
    are_firsts = months.astype("datetime64[D]").astype(np.int64) == days
    return bool(np.all(are_firsts & (months.astype(np.int64) % MONTHS[period] == 0)))


def _step_of(times: Floats, as_of: TimeColumn) -> tuple[str, float] | None:
    """Do the same for whole numbers that move in equal steps, as the seconds since 1970 of midnights do."""
    if np.any(times % 1) or np.abs(times).max() >= 2**53:
        return None
    step, cutoffs = math.gcd(*(int(each - times[0]) for each in times)), as_of.some_times()
    if not np.any((cutoffs - times[0]) % step):
        return None
    return f"period of {step:,}", float(step if np.any(cutoffs % 1) else step - 1)


def check_same_unit(table: RelatedTable, known: TimeColumn, as_of: TimeColumn) -> None:
    """Refuse numeric times of such different sizes that comparing them lets every row count, or none."""
    (first, last), (first_as_of, last_as_of) = known.extremes(), as_of.extremes()
    if first is None or last is None or first_as_of is None or last_as_of is None:
        return
    if 0 < TIMES_AS_LARGE * last < first_as_of or 0 < TIMES_AS_LARGE * last_as_of < first:
        raise DataError(
            f"{table.name}.{known.column.name} runs from {first:.15g} to {last:.15g}, but {as_of.column.name} from "
            f"{first_as_of:.15g} to {last_as_of:.15g}. They seem to be in different units, so their order means nothing.",
            "Give both one unit, or cast both to dates, for example in a view.",
        )
