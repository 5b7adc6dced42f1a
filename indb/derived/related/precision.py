"""Finding out from their values how precise the times are, and whether two of them are in the same unit."""

import math
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.core.errors import DataError
from indb.data.columns.edges import DAY
from indb.derived.related.definition import RelatedTable
from indb.derived.related.times import MAX_ZONE_OFFSET, read_time, start_of_day
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column, is_zoned

HOUR, QUARTER_HOUR = 3_600, 900.0
MIN_SHARE_OF_DAYS, MIN_ROWS_OF_DAYS = 0.05, 20
TIMES_AS_COMMON = 3
"""Midnight must be this many times as common as any other time of day, or it may be part of a regular schedule."""
TIMES_AS_LARGE = 20
"""Numbers that all differ by this factor are in different units, as 202401 and 20240131 are."""

FIRST_ROWS, MAX_TIMES = 100_000, 2_000
MIN_TIMES = 6
"""This many different times do not all fall on the starts of periods by chance."""
MIN_CALENDAR_STARTS, MIN_WEEK_STARTS = (3, 0.9), (MIN_TIMES, 0.99)
"""How many different starts there must be, and their share of the rows. Real events often keep to one weekday."""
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

    def common_times(self) -> tuple[Floats, Floats]:
        """Return the commonest values, and each one's share of the rows. The first rows usually have enough of them."""
        value, size = q.column("time"), q.column("size")
        for limit in (FIRST_ROWS, None):
            times = q.select([q.named(self._time, value.name)], self.source, limit=limit)
            sizes = q.select(
                [value, q.named(q.cast(q.count(), "DOUBLE"), size.name)],
                times,
                where=q.not_null(value),
                group_by=[value],
            )
            share = q.named(q.div(size, q.over(q.sum_of(size))), "share")
            query = q.select([value, share], sizes, order_by=[q.descending(size), value], limit=MAX_TIMES)
            found, shares = (np.asarray(each, dtype=np.float64) for each in self.engine.arrays(query))
            if len(found) >= 2 * MIN_TIMES:
                break
        return found, shares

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


def period_of(known: TimeColumn, as_of: TimeColumn) -> tuple[str, float] | None:
    """Find a period that nearly all the known times are starts of, and that a main row's time may fall within.

    Return its name, and the delay after which it is surely over.
    """
    times, shares = known.common_times()
    if known.column.kind in NUMERIC:
        return _step_of(times, as_of) if len(times) >= MIN_TIMES else None
    for period, days in LONGEST_DAYS.items() if len(times) else ():
        are_starts = _are_starts(times, period, times[0], is_zoned(known.column.type))
        min_times, min_share = MIN_CALENDAR_STARTS if period in MONTHS else MIN_WEEK_STARTS
        if are_starts.sum() >= min_times and shares[are_starts].sum() >= min_share:
            is_settled = _are_starts(
                as_of.common_times()[0], period, times[0], is_zoned(as_of.column.type)
            ).all()
            return None if is_settled else (period, float((days - 1) * DAY))
    return None


def _are_starts(seconds: Floats, period: str, example: float, has_zone: bool) -> Flags:
    """Find the times that start such a period. The example gives the zone's midnight, and the first day of the week."""
    days, example_day = (np.floor((each + MAX_ZONE_OFFSET) / DAY) for each in (seconds, example))
    offsets = seconds - days * DAY
    are_midnights = np.abs(offsets - (example - example_day * DAY)) <= HOUR if has_zone else offsets == 0
    if period == "week":
        return np.asarray(
            are_midnights & (days % 7 == example_day % 7) & (example_day % 7 in (SUNDAY, MONDAY))
        )
    months = days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")
    are_firsts = months.astype("datetime64[D]").astype(np.int64) == days
    return np.asarray(are_midnights & are_firsts & (months.astype(np.int64) % MONTHS[period] == 0))


def _step_of(times: Floats, as_of: TimeColumn) -> tuple[str, float] | None:
    """Do the same for whole numbers that move in equal steps, as the seconds since 1970 of midnights do."""
    if np.any(times % 1) or np.abs(times).max() >= 2**53:
        return None
    step, cutoffs = math.gcd(*(int(each - times[0]) for each in times)), as_of.common_times()[0]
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
