"""Dividing rows into periods: the months or other spans of a date, or the values of any other column."""

import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal

import numpy as np

from indb.core.errors import DataError, UsageError
from indb.data.columns.clocks import are_period_labels, names_time
from indb.data.columns.edges import DAY, EPOCH
from indb.data.columns.levels import level_from_text, shown_levels
from indb.data.columns.moments import ISO_MOMENT, MOMENTS
from indb.data.columns.values import level_index, listed_value, read_number
from indb.data.rows.naming import name_hint
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column

Span = Literal["day", "week", "month", "quarter", "year"]

MAX_PERIODS = 400
NO_PERIOD = "NULL"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMES_BATCH = re.compile(r"(?i)batch|cohort|vintage|(^|[\W_])run($|[\W_])")
_DAYS = (date.min - EPOCH.date()).days, (date.max - EPOCH.date()).days


@dataclass(frozen=True)
class DriftPeriods:
    """A division of the rows to check into periods, with the SQL that gives each row's period."""

    labels: list[str | None]
    """The periods' labels, in order. If the rows are not divided, the only label is None."""
    sizes: list[int]
    index: q.Expr
    by: str | None = None
    """How the rows were divided, as in "issued_on by month"."""
    are_segments: bool = False
    """Whether they are kinds of rows, such as regions, and not stretches of time."""


def undivided(rows: Rows) -> DriftPeriods:
    return DriftPeriods([None], [rows.count], q.cast(0, "INTEGER"))


def divided(rows: Rows, column: Column, span: Span | None, is_feature: bool) -> DriftPeriods:
    """Divide the rows by a column. `is_feature` says that it is one of the model's and does not move with time."""
    if column.kind in MOMENTS:
        return _by_span(rows, column, span or "month")
    if column.kind == "other":
        raise DataError(f'The period "{column.name}" is {column.type}.', "Name a column of dates or labels.")
    tallies = rows.tallies(listed_value(rows.dialect, column))
    listing = q.select([q.cast(VALUE, "VARCHAR"), SIZE], tallies, limit=MAX_PERIODS + 1)
    sizes: dict[str | None, int] = dict(rows.engine.rows(listing))
    texts = [text for text in sizes if text is not None]
    if column.kind == "text" and texts and all(re.fullmatch(ISO_MOMENT, text) for text in texts):
        return _by_span(rows, replace(column, type="VARCHAR", kind="date"), span or "month")
    if span:
        raise UsageError(f'--every applies to dates, and "{column.name}" is {column.type}.', "Drop it.")
    if len(sizes) > MAX_PERIODS:
        cause = f'"{column.name}" has more than {MAX_PERIODS} different values.'
        raise DataError(cause, "Give --period a date, or a column with a value for each period.")
    texts.sort(key=period_order)
    levels = [level_from_text(text, column.kind) for text in texts]
    index = q.coalesce(q.cast(level_index(rows.dialect, column, levels), "INTEGER"), len(levels))
    counts = dict(zip(shown_levels(levels), map(sizes.__getitem__, texts), strict=True))
    periods = _periods(counts, sizes.get(None, 0), index, column.name)
    return replace(periods, are_segments=_are_segments(column, texts, is_feature))


def _are_segments(column: Column, labels: list[str], is_feature: bool) -> bool:
    """Guess whether a column names segments. Unless its name or values say otherwise, text does and numbers do not."""
    hint = name_hint(column.name)
    if hint.says_period or names_time(column.name) or _NAMES_BATCH.search(column.name):
        return False
    if column.kind not in NUMERIC:
        return not (are_period_labels(labels) or all(period_order(label)[0] == 1 for label in labels))
    return is_feature or hint.says_id or hint.subject == "category"


def _periods(sizes: dict[str, int], missing: int, index: q.Expr, by: str) -> DriftPeriods:
    sizes |= {NO_PERIOD: missing} if missing else {}
    return DriftPeriods([*sizes], [*sizes.values()], index, by)


def _by_span(rows: Rows, column: Column, span: Span) -> DriftPeriods:
    day = q.floor(q.div(read_number(rows.dialect, column), float(DAY)))
    tallies: dict[float | None, int] = dict(rows.engine.rows(rows.tallies(day)))
    sizes: dict[str, int] = {}
    starts = []
    for number in sorted(each for each in tallies if each is not None):
        label = _label(EPOCH.date() + timedelta(min(max(number, _DAYS[0]), _DAYS[1])), span)
        if label not in sizes:
            starts.append(number)
        sizes[label] = sizes.get(label, 0) + tallies[number]
    if len(sizes) > MAX_PERIODS:
        cause = f'"{column.name}" spans {len(sizes):,} {span}s, and the most is {MAX_PERIODS}.'
        raise DataError(cause, "Choose a longer span with --every, or fewer rows with --where.")
    index = q.when(q.is_null(day), len(starts), _index_of_day(rows, day, starts) if starts else 0)
    return _periods(sizes, tallies.get(None, 0), q.cast(index, "INTEGER"), f"{column.name} by {span}")


def _index_of_day(rows: Rows, day: q.Expr, starts: list[float]) -> q.Expr:
    """Return SQL for a day's period. A look-up beats a search, unless a stray date makes its list very long."""
    first, last = int(starts[0]), int(starts[-1])
    if last - first > 20 * MAX_PERIODS:
        return q.sub(rows.dialect.bin_code(day, np.array(starts[1:]) - 0.5), 1)
    indexes = [bisect_right(starts, each) - 1 for each in range(first, last + 1)]
    return rows.dialect.lookup(q.cast(q.sub(q.least(day, float(last)), first), "INTEGER"), indexes)


def _label(day: date, span: Span) -> str:
    year, week, _ = day.isocalendar()
    return {
        "day": day.isoformat(),
        "week": f"{year:04}-W{week:02}",
        "month": day.isoformat()[:7],
        "quarter": f"{day.year:04}-Q{(day.month + 2) // 3}",
        "year": f"{day.year:04}",
    }[span]


def period_order(label: str) -> tuple[int, float, list[str]]:
    """Return a sort key: numbers by size, months such as Mar-2024 by the calendar, and text with 9 before 10."""
    with suppress(ValueError):
        if np.isfinite(float(label)):
            return 0, float(label), [label]
    if (found := re.fullmatch(r"([a-z]{3})[a-z]*\W*(\d*)", label.lower())) and found[1] in _MONTHS:
        return 1, 12 * float(found[2] or 0) + _MONTHS.index(found[1]), [label]
    padded = [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", label)]
    return 2 + (label == NO_PERIOD), 0, padded
