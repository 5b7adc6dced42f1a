"""Comparing the time of a related row with that of a main row, always on the safe side."""

from collections.abc import Sequence

from indb.data.columns.edges import DAY
from indb.data.columns.moments import MOMENTS
from indb.derived.related.definition import RelatedTable
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column, is_zoned

MAX_ZONE_OFFSET = 14 * 3_600.0
"""If only one of two times has a zone, a row counts this much later. Spark's TIMESTAMP has one, and TIMESTAMP_NTZ none."""


def read_time(dialect: Dialect, column: Column, alias: str) -> q.Expr:
    """Read a time as a double: seconds since 1970, or the number itself. Infinity and NaN become NULL."""
    value = q.column(column.name, alias)
    is_moment = column.kind in MOMENTS
    return dialect.finite(dialect.seconds(value, column.kind) if is_moment else q.cast(value, "DOUBLE"))


def start_of_day(seconds: q.Expr) -> q.Expr:
    return q.mul(q.floor(q.div(seconds, float(DAY))), float(DAY))


def zones_differ(as_of: Column, known: Sequence[Column]) -> bool:
    """Whether some of these times have a time zone and others do not, so that their order is in doubt."""
    return any(is_zoned(each.type) != is_zoned(as_of.type) for each in known)


def _are_days(known: Sequence[Column]) -> bool:
    return all(each.kind == "date" for each in known)


def cutoff_time(dialect: Dialect, as_of: Column, known: Sequence[Column], alias: str) -> q.Expr:
    """Return the time before which a `row_time` must lie, for rows whose times are in the columns `known`."""
    cutoff = read_time(dialect, as_of, alias)
    if zones_differ(as_of, known):
        cutoff = q.sub(cutoff, MAX_ZONE_OFFSET)
    # A row that has only a day may have arrived at its very end, so it counts from the next day on.
    return start_of_day(cutoff) if _are_days(known) else cutoff


def row_time(dialect: Dialect, table: RelatedTable, known: Sequence[Column], alias: str) -> q.Expr:
    """Read one of a route's `known` times. Among timestamps, a day stands for its end."""
    stored = table.column(table.time_column.name)
    time = read_time(dialect, stored, alias)
    if table.holds_days:  # east of Greenwich, midnight falls on the day before in UTC
        time = start_of_day(q.add(time, MAX_ZONE_OFFSET) if is_zoned(stored.type) else time)
    is_day_among_timestamps = table.time_column.kind == "date" and not _are_days(known)
    delay = table.delay + (DAY if is_day_among_timestamps else 0)
    return q.add(time, float(delay)) if delay else time
