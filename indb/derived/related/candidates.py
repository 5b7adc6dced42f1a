"""The aggregates that are worth trying for a route, and the names that people read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from indb.data.columns.edges import DAY
from indb.data.columns.matching import folded_forms
from indb.data.columns.moments import MOMENTS
from indb.derived.related.definition import Aggregate, Function
from indb.derived.related.route_rows import RouteRows
from indb.derived.related.routes import Reach
from indb.derived.related.survey import Rhythm, Survey
from indb.sqlgen.kinds import Column

MINUTE, HOUR, YEAR = 60, 3_600, 365 * DAY
UNITS = {YEAR: "year", DAY: "day", HOUR: "hour", MINUTE: "minute", 1: "second"}
USUAL_WINDOWS = [
    *(1, 5, 15),
    *(count * MINUTE for count in (1, 5, 15)),
    *(count * HOUR for count in (1, 3, 8)),
    *(count * DAY for count in (1, 3, 7, 30, 90)),
    *(count * YEAR for count in (1, 3, 10, 30)),
]
MIN_WINDOWS, MAX_WINDOWS = 3, 4
GAPS_IN_A_WINDOW = 2
"""A window should be at least as long as this many gaps between the rows of a key."""
MAX_SHARE_OF_SPAN = 0.6
"""A window that covers more of the histories than this hardly differs from having none."""
MAX_SHARED_LEVELS = 8
MIN_LEVEL_SHARE = 0.02
MAX_LATEST_LEVELS = 12

_WORDS: dict[Function, str] = {
    "sum": "sum of",
    "mean": "mean of",
    "min": "lowest",
    "max": "highest",
    "spread": "standard deviation of",
    "value": "latest",
}


@dataclass(frozen=True)
class CandidateAggregate:
    aggregate: Aggregate
    name: str
    levels: tuple[str, ...] = ()
    """The common values, if the result is a category."""


def choose_windows(rhythm: Rhythm | None, known: Sequence[Column]) -> list[float]:
    """Choose a few of the usual lengths of time, starting from one that holds a few rows of a key."""
    if rhythm is None:
        return []
    if known[0].kind in MOMENTS:
        shortest = DAY if all(each.kind == "date" for each in known) else 0
        lengths = [float(each) for each in USUAL_WINDOWS if each >= shortest]
    else:
        powers = range(0 if known[0].kind == "integer" else -9, 19)
        lengths = [float(f"{digit}e{power}") for power in powers for digit in (1, 3)]
    lengths = [each for each in lengths if each <= MAX_SHARE_OF_SPAN * rhythm.span]
    well_filled = [each for each in lengths if each >= GAPS_IN_A_WINDOW * rhythm.gap]
    return well_filled[:MAX_WINDOWS] if len(well_filled) >= MIN_WINDOWS else lengths[-MIN_WINDOWS:]


def candidate_aggregates(
    reach: Reach, rows: RouteRows, survey: Survey, dates: Sequence[Column]
) -> list[CandidateAggregate]:
    """Return the candidates of a route. The first is the count of its rows, which shows whether a main row has any."""
    found = _of_one_row(reach, survey, dates) if reach.is_single else _of_many_rows(reach, rows, survey)
    return [
        CandidateAggregate(
            each,
            _name(each, reach, rows),
            tuple(survey.categories[each.column or ""].shares) if each.is_category and not each.level else (),
        )
        for each in (Aggregate(reach.route, "count"), *found, *_times(reach, rows, survey))
    ]


def _of_one_row(reach: Reach, survey: Survey, dates: Sequence[Column]) -> Iterator[Aggregate]:
    yield from (Aggregate(reach.route, "value", name) for name in survey.numbers)
    yield from (Aggregate(reach.route, "value", name, is_category=True) for name in survey.categories)
    yield from (Aggregate(reach.route, "age", each.name, unit=float(DAY)) for each in dates)


def _of_many_rows(reach: Reach, rows: RouteRows, survey: Survey) -> Iterator[Aggregate]:
    of_route, windows = partial(Aggregate, reach.route), choose_windows(survey.rhythm, rows.time_columns)
    # The lines of one order share their time, so none of them is the latest.
    has_latest = bool(rows.tables[reach.counted_table].known_at)
    if not reach.is_lookup:
        yield from (of_route("count", window=window) for window in windows)
    for name, scale in survey.numbers.items():
        for window in (None, *windows):
            yield of_route("mean", name, window=window, scale=scale)
            if name not in survey.steady:
                yield of_route("sum", name, window=window, scale=scale)
        yield from (of_route("min", name), of_route("max", name), of_route("spread", name, scale=scale))
        if has_latest:
            yield of_route("value", name)
    for name, levels in survey.categories.items():
        common = [level for level, share in levels.shares.items() if MIN_LEVEL_SHARE <= share < 1 and level]
        for level in common[:MAX_SHARED_LEVELS]:
            is_text = rows.table.column(name).kind == "text"
            spellings = sum(bool(folded_forms(each) & folded_forms(level)) for each in levels.shares)
            of_level = partial(of_route, is_category=True, ignores_case=is_text and spellings == 1)
            yield of_level("count", name, level)
            for window in (None, *windows[-1:]):
                yield of_level("share", name, level, window)
        if has_latest and levels.distinct <= MAX_LATEST_LEVELS:
            yield of_route("value", name, is_category=True)


def _times(reach: Reach, rows: RouteRows, survey: Survey) -> Iterator[Aggregate]:
    if not rows.table.known_at:
        return
    unit, gap = 1, survey.rhythm.gap if survey.rhythm else DAY
    if rows.time_columns[0].kind in MOMENTS:
        unit = DAY if gap >= DAY / 2 else HOUR if gap >= HOUR / 2 else MINUTE
    yield Aggregate(reach.route, "since_last", unit=float(unit))
    if not reach.is_single:
        yield Aggregate(reach.route, "since_first", unit=float(unit))


def _name(aggregate: Aggregate, reach: Reach, rows: RouteRows) -> str:
    table, function = reach.route.table, aggregate.function
    column, units = (
        f"{table}.{aggregate.column}",
        f"{UNITS[int(aggregate.unit)]}s" if aggregate.unit > 1 else "time",
    )
    if function == "age":
        return f"days since {column}{reach.by}"
    if function in ("since_first", "since_last"):
        if reach.is_single:
            return f"{units} since {table}.{rows.table.known_at}{reach.by}"
        return f"{units} since the {function.removeprefix('since_')} row of {reach.label}"
    if reach.is_single and function == "value":
        return f"{column}{reach.by}"
    if aggregate.level is not None:
        subject = column if reach.is_lookup else aggregate.column
        what = f"{function} of {reach.counted_table}{reach.by} where {subject} is {aggregate.level}"
    elif function == "count":
        what = f"count of {reach.label}"
    else:
        what = f"{_WORDS[function]} {column}{f' over {reach.counted_table}' if reach.is_lookup else ''}{reach.by}"
    return f"{what} {_window_words(aggregate.window, rows)}" if aggregate.window else what


def _window_words(window: float, rows: RouteRows) -> str:
    if rows.as_of and rows.as_of.kind not in MOMENTS:
        return f"within {window:g} of {rows.as_of.name}"
    unit = next(each for each in UNITS if window % each == 0)
    count = int(window // unit)
    return f"in the last {UNITS[unit]}" if count == 1 else f"in the last {count} {UNITS[unit]}s"
