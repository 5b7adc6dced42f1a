"""Surveying the related rows that the training rows can see: how often they arrive, and what their columns hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from sqlglot import exp

from indb.data.columns.spread import Spread, chunks, quantile, spreads
from indb.data.rows.naming import name_hint
from indb.derived.related.definition import Scale
from indb.derived.related.route_rows import CUTOFF, KEY, TIME, RouteRows
from indb.engines.base import Engine
from indb.engines.work import COLUMN_INDEX, COUNT
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column

SAMPLE_ROWS = 5_000
MAX_LEVELS = 30
MIN_ROWS_TO_JUDGE = 20
MIN_TIES_BY_CHANCE = 10
"""Whole numbers are serial if they all differ, although amounts in so narrow a range would tie this often."""
STEADY_RANGE = 0.2
MIN_COVERED_SHARE = 0.9
MAX_DIGITS = 100
CENTRED_FROM = 1_000
"""Values are summed as distances from their median if that is this many times as large as the distances."""


@dataclass(frozen=True)
class Rhythm:
    """The median time between the rows of a key, and the time that the longer histories cover."""

    gap: float
    span: float


@dataclass(frozen=True)
class Levels:
    shares: dict[str, float]
    """The commonest values that occur more than once, each with its share of the rows."""
    distinct: int


@dataclass
class Survey:
    """The columns that are worth aggregating. Identifiers, free text and constants are left out."""

    rhythm: Rhythm | None = None
    numbers: dict[str, Scale] = field(default_factory=dict)
    categories: dict[str, Levels] = field(default_factory=dict)
    steady: set[str] = field(default_factory=set)
    """The numbers that vary little for their size, as years do, so that their sum only repeats the count."""


def survey_route(
    engine: Engine, rows: RouteRows, main: exp.Select, key: q.Expr, columns: Sequence[Column]
) -> Survey:
    """Survey these columns, in the rows that are known to at least one row of `main`, whose key is `key`."""
    keys, survey = q.select([key], main), Survey()

    def known_in_time(related: exp.Select) -> exp.Select:
        if not rows.time_columns:
            return related
        pairs = q.select([q.named(key, "main_key"), q.named(rows.cutoff(), CUTOFF.name)], main)
        main_key = q.column("main_key")
        last = q.select([main_key, q.named(q.max_of(CUTOFF), CUTOFF.name)], pairs, group_by=[main_key])
        join = q.join(last, "last", q.all_of([q.eq(KEY, main_key), q.lt(TIME, CUTOFF)]))
        return q.select(map(q.column, related.named_selects), related, joins=[join])

    if rows.time_columns:
        survey.rhythm = _rhythm(engine, rows.up_to_last_time().select({}, keys, known_in_time))
    if not columns:
        return survey
    numbers = [each for each in columns if _is_number(each)]
    categories = [each for each in columns if not _is_number(each)]
    names = {each: f"input{index}" for index, each in enumerate(columns)}
    values = {names[each]: (rows.number if each in numbers else rows.text)(each.name) for each in columns}
    # The last key is hashed too, so that rows that agree in all their values are still drawn one by one.
    known = rows.select(values | {"last_key": q.column(rows.route.hops[-1].column, "t")}, keys, known_in_time)
    draw = engine.dialect.uniform(exp.Tuple(expressions=[*map(q.column, known.named_selects)]), 0)
    sample = engine.work.create(q.select(map(q.column, values), known, order_by=[draw], limit=SAMPLE_ROWS))
    size = engine.work.size(sample)
    first = next(iter(rows.table.types))
    found = spreads(engine, sample, [q.column(names[each]) for each in numbers], 0)
    for column, spread in zip(numbers, found, strict=True):
        if spread.present and not _is_serial(column, spread, column.name == first):
            survey.numbers[column.name] = _scale(spread)
            if 0 < spread.highs[-1] - spread.lows[0] < STEADY_RANGE * abs(spread.lows[0]):
                survey.steady.add(column.name)
    for chunk in chunks(categories):
        counted = _levels(engine, sample, [q.column(names[each]) for each in chunk], size)
        for column, levels in zip(chunk, counted, strict=True):
            if levels.shares and not _names_things(column, levels, size):
                survey.categories[column.name] = levels
    engine.work.discard(sample)
    _leave_out_group_sizes(survey)
    return survey


def _leave_out_group_sizes(survey: Survey) -> None:
    """In the table that `indb links` writes, leave out the sizes that would stand in for a group's number.

    A model that knows a group by its size takes it for another as soon as it gains a node. Only where the components
    are too many to be levels does their size say something of its own.
    """
    if "pagerank" in survey.numbers:
        survey.numbers.pop("community_size", None)
        if (known := survey.categories.get("component")) and sum(known.shares.values()) >= MIN_COVERED_SHARE:
            survey.numbers.pop("component_size", None)


def _is_number(column: Column) -> bool:
    """Whether the column is an amount. A whole number that is named like a store or a key is a category."""
    hint = name_hint(column.name)
    is_code = hint.says_key or (column.kind == "integer" and hint.subject == "category")
    return column.kind in NUMERIC and not is_code


def _is_serial(column: Column, spread: Spread, is_first: bool) -> bool:
    """Whether a number identifies rows or entities, although it is not named like a key."""
    hint = name_hint(column.name)
    if column.kind != "integer" or spread.distinct < MIN_ROWS_TO_JUDGE or hint.subject == "measure":
        return False
    all_differ = spread.distinct == spread.present
    ties_by_chance = spread.present**2 / (2 * max(spread.highs[-1] - spread.lows[0], 1))
    looks_serial = is_first or hint.says_serial or ties_by_chance >= MIN_TIES_BY_CHANCE
    return hint.subject == "entity" or (all_differ and bool(looks_serial))


def _names_things(column: Column, levels: Levels, size: int) -> bool:
    """Whether text is free text or an identifier."""
    hint = name_hint(column.name)
    is_entity = hint.says_key or hint.subject == "entity"
    return levels.distinct >= MIN_ROWS_TO_JUDGE and (is_entity or levels.distinct > size / 2)


def _scale(spread: Spread) -> Scale:
    values, counts = spread.middles, spread.counts

    def digits_around(centre: float) -> int:
        distances = np.abs(values - centre)
        moved = distances > 0
        usual = quantile(distances[moved], counts[moved], 0.9) if moved.any() else 1.0
        return int(np.clip(math.ceil(math.log10(usual)), -MAX_DIGITS, MAX_DIGITS))

    median = quantile(values, counts, 0.5)
    digits = digits_around(median)
    if spread.distinct > 1 and 10.0**MAX_DIGITS > abs(median) > CENTRED_FROM * 10.0**digits:
        return Scale(round(median, -digits), digits)
    return Scale(0.0, digits_around(0.0))


def _levels(engine: Engine, sample: exp.Table, values: Sequence[q.Expr], size: int) -> list[Levels]:
    value, rank, distinct = q.column("value"), q.column("rank"), q.column("distinct")
    windows = [
        q.named(q.over(q.call("ROW_NUMBER"), [COLUMN_INDEX], [q.descending(COUNT), value]), rank.name),
        q.named(q.over(q.count(), [COLUMN_INDEX]), distinct.name),
    ]
    ranked = q.select([q.star(), *windows], engine.work.value_counts(sample, values))
    is_common = q.all_of([q.le(rank, MAX_LEVELS), q.gt(COUNT, 1)])
    query = q.select([COLUMN_INDEX, value, COUNT, distinct], ranked, where=is_common, order_by=[rank])
    found = [Levels({}, 0) for _ in values]
    for index, level, count, level_count in engine.rows(query):
        found[index] = Levels(found[index].shares | {level: count / size}, level_count)
    return found


def _rhythm(engine: Engine, rows: exp.Select) -> Rhythm | None:
    """Measure each key's history. Rows of one instant, such as the lines of an order, count as one."""
    instants = q.select([KEY, TIME], rows, group_by=[KEY, TIME])
    span = q.sub(q.max_of(TIME), q.min_of(TIME))
    histories = q.select([q.named(span, "span"), q.named(q.count(), COUNT.name)], instants, group_by=[KEY])
    spans, counts = engine.arrays(q.select([q.column("span"), COUNT], histories, where=q.gt(COUNT, 1)))
    if len(spans) == 0:
        return None
    return Rhythm(float(np.median(spans / (counts - 1))), float(np.quantile(spans, 0.9)))
