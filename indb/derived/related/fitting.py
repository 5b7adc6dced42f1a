"""Trying the candidate aggregates on a sample of the training rows, and keeping the few that help."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import listed
from indb.core.sections import percent
from indb.data.columns.feature import Feature
from indb.data.columns.moments import MOMENTS
from indb.data.columns.values import finite_value
from indb.data.profiling.selection import Candidate
from indb.data.rows.balancing import by_class, class_rates
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.derived.related.candidates import CandidateAggregate, candidate_aggregates
from indb.derived.related.choosing import Outcomes, Values, helpful_columns, rank_correlation, varied_columns
from indb.derived.related.definition import Aggregate, RelatedTable
from indb.derived.related.derivation import Match, RelatedColumns, columns_read
from indb.derived.related.graph import LinkGraph
from indb.derived.related.opening import by_linked_entity
from indb.derived.related.route_rows import RouteRows
from indb.derived.related.routes import Reach
from indb.derived.related.sql import add_aggregates, add_keys
from indb.derived.related.survey import survey_route
from indb.derived.related.time_faults import time_faults
from indb.derived.step import DeriveInput, FittedDerivation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column, column_of_type

SAMPLE_ROWS = 8_000
MAX_COLUMNS = 60
"""The number of a related table's columns that are tried."""
MAX_OWN_FEATURES = 200
VALUES_PER_QUERY = 300
MAX_CORRELATION_WITH_TIME = 0.9
PLAIN_FUNCTIONS = ["count", "since_last", "mean", "share", "sum"]
_ABSENT = -1.5e308
"""Stands for NULL in a fetched array."""


@dataclass(frozen=True)
class _Tried:
    """The candidates of one route, with their values in the sample."""

    reach: Reach
    candidates: list[CandidateAggregate]
    values: list[Values]

    def match(self, row_counts: Floats) -> Match:
        """Return the share of the training rows that have a match. Each row of the sample stands for some of them."""
        share = float(np.average(self.values[0].numbers > 0, weights=row_counts))
        return Match(self.reach.route, self.reach.label, round(share, 4), self.reach.is_single)


def fit_related(given: DeriveInput) -> list[FittedDerivation]:
    training, graph = given.training, given.settings.links
    assert isinstance(graph, LinkGraph)
    with training.engine.scratch():
        sample, chance = _sample(given)
        tried = [_try_route(given, graph, reach, sample) for reach in graph.reaches]
        candidates = [each for route in tried for each in route.candidates]
        indexes = _choose(given, sample, tried)
        [chances] = _fetch(sample, sample.table, [chance])
        matches = [each.match(1 / chances) for each in tried]
        for match in matches:
            if any(candidates[index].aggregate.route == match.route for index in indexes):
                match.times = time_faults(
                    training.engine, sample.table, match.route, graph.tables, graph.as_of
                )
    training.notes.extend([*([_match_note(matches)] if matches else []), *_target_notes(given, graph)])
    if not indexes:
        training.notes.append(f"None of {len(candidates):,} columns from the related tables helped.")
        return []
    chosen = [candidates[index] for index in indexes]
    columns = [Candidate(column_of_type(each.name, _result_type(each.aggregate))) for each in chosen]
    verb = "helped most" if training.target else "differ most from each other"
    why = (
        f"from the related tables: those that {verb}, of {len(candidates):,} tried. `indb show` defines them"
    )
    return [FittedDerivation(_derivation(given, graph, chosen, matches), columns, why, is_counted=True)]


def _sample(given: DeriveInput) -> tuple[Rows, q.Expr]:
    """Return the rows to try the candidates on, and each row's chance of being among them.

    A rare class is drawn more often, or too few of its rows would be there to show what helps.
    """
    training = given.training
    rows, target = training.rows, training.target
    if rows.count <= SAMPLE_ROWS:
        return training.sample, q.literal(1.0)
    share = SAMPLE_ROWS / rows.count
    chance = q.literal(share)
    if target and target.classes:
        rates = class_rates(replace(rows, weight=None), target)
        chance = by_class(rows, target, np.clip(share / target.classes / rates, share, 1))
    held = [*training.columns(), *(each.name for each in given.columns)]
    return rows.where(q.lt(rows.draw("related"), chance), SAMPLE_ROWS).materialized(held), chance


def _may_hold_target(given: DeriveInput, table: RelatedTable, column: Column) -> bool:
    """Whether a column may be the main table's target again, seen through a view or a copy.

    It is not if its table has a time of its own, as earlier reviews have ratings when a rating is predicted.
    """
    target, main = given.training.target, given.selection.relation
    has_own_time = table.known_at is not None and main.find(table.known_at) is None
    return target is not None and column.name.casefold() == target.name.casefold() and not has_own_time


def _try_route(given: DeriveInput, graph: LinkGraph, reach: Reach, sample: Rows) -> _Tried:
    engine, dialect = sample.engine, sample.dialect
    engine.progress(f"Trying aggregates of {reach.label}")
    rows = RouteRows(reach.route, graph.tables, graph.as_of, dialect)
    usable = [each for each in graph.usable[rows.table.name] if not _may_hold_target(given, rows.table, each)]
    has_ages = graph.as_of is not None and graph.as_of.kind in MOMENTS
    dates = [each for each in usable if each.kind in MOMENTS and has_ages]
    plain = [each for each in usable if each.kind in ("integer", "real", "text", "boolean")]
    if len(plain) > MAX_COLUMNS:
        given.training.notes.append(
            f"Only the first {MAX_COLUMNS} columns of {reach.route.table} were tried. To try others, join a view."
        )
    unused = [
        f"{reach.route.table}.{each.name}" for each in usable if each.kind in MOMENTS and not reach.is_single
    ]
    note = f"Did not aggregate the dates in {listed(unused)}. To learn from one, give its distance from another in a view."
    if unused and note not in given.training.notes:
        given.training.notes.append(note)
    main = ScoringSteps(sample.table, dialect)
    [key] = add_keys(main, [reach.route], graph.tables, graph.as_of)
    survey = survey_route(engine, rows, main.query, key, plain[:MAX_COLUMNS])
    candidates, values = candidate_aggregates(reach, rows, survey, dates), []
    for start in range(0, len(candidates), VALUES_PER_QUERY):
        part, steps = candidates[start : start + VALUES_PER_QUERY], ScoringSteps(sample.table, dialect)
        columns = add_aggregates(steps, [each.aggregate for each in part], graph.tables, graph.as_of)
        numbers = (
            q.coalesce(dialect.level_index(column, each.levels), q.when(q.not_null(column), len(each.levels)))
            if each.levels
            else column
            for each, column in zip(part, columns, strict=True)
        )
        fetched = _fetch(sample, steps.query, list(numbers))
        values += [Values(numbers, bool(each.levels)) for each, numbers in zip(part, fetched, strict=True)]
    return _Tried(reach, candidates, values)


def _fetch(sample: Rows, source: q.Source, values: Sequence[q.Expr]) -> list[Floats]:
    """Fetch these numbers for the sample's rows, always in the same order. NULL becomes NaN."""
    columns = (
        q.named(q.coalesce(q.cast(value, "DOUBLE"), _ABSENT), f"{HELPER_PREFIX}fetched{index}")
        for index, value in enumerate(values)
    )
    arrays = sample.engine.arrays(q.select(columns, source, order_by=[sample.row_id]))
    return [np.where(each == _ABSENT, np.nan, each) for each in arrays]


def _choose(given: DeriveInput, sample: Rows, tried: Sequence[_Tried]) -> list[int]:
    values = [each for route in tried for each in route.values]
    training, dialect = given.training, sample.dialect
    if not values:
        return []
    if not isinstance(training, Training):
        plain = _plain_descriptions(tried)
        return sorted(plain[index] for index in varied_columns([values[index] for index in plain]))
    links = given.settings.links
    sample, as_of = by_linked_entity(sample, given.selection, links), links.as_of
    own = training.features[:MAX_OWN_FEATURES]
    read = [each.code(dialect) if each.is_category else each.number(dialect) for each in own]
    about_rows = [
        training.target.value(dialect),
        sample.weight or q.literal(1.0),
        sample.draw("units", sample.unit),
        finite_value(dialect, as_of.name, as_of.kind) if as_of else q.literal(0.0),
    ]
    target, weights, units, times, *numbers = _fetch(sample, sample.table, [*about_rows, *read])
    known = [Values(each, feature.is_category) for feature, each in zip(own, numbers, strict=True)]
    unit_numbers = np.unique(units, return_inverse=True)[1]
    outcomes = Outcomes(Values(target, bool(training.target.classes)), weights, unit_numbers)
    aggregates = (each.aggregate for route in tried for each in route.candidates)
    usable = [index for index, each in enumerate(aggregates) if not _is_clock(each, values[index], times)]
    return [usable[index] for index in helpful_columns([values[index] for index in usable], known, outcomes)]


def _is_clock(aggregate: Aggregate, values: Values, times: Floats) -> bool:
    """Whether an aggregate only tells the time, as the count of all of an airport's flights so far does. Later rows
    would all lie beyond its training range."""
    return (
        aggregate.is_cumulative and abs(rank_correlation(values.numbers, times)) > MAX_CORRELATION_WITH_TIME
    )


def _plain_descriptions(tried: Sequence[_Tried]) -> list[int]:
    """Return the indexes of the candidates that a person would describe a row by, when no target can choose.

    The routes take turns, so that each gives its most telling ones.
    """
    turns: dict[int, int] = {}
    first = 0
    for route in tried:
        order = ["count", "value", "age"] if route.reach.is_single else PLAIN_FUNCTIONS
        plain = [
            (order.index(each.function), index)
            for index, each in enumerate((each.aggregate for each in route.candidates), first)
            if each.function in order and not each.window and not (each.level and each.function == "count")
        ]
        turns |= {index: turn for turn, (_, index) in enumerate(sorted(plain))}
        first += len(route.candidates)
    return sorted(turns, key=lambda index: turns[index])


def _result_type(aggregate: Aggregate) -> str:
    if aggregate.function == "count":
        return "BIGINT"
    return "VARCHAR" if aggregate.function == "value" and aggregate.is_category else "DOUBLE"


def _derivation(
    given: DeriveInput, graph: LinkGraph, chosen: Sequence[CandidateAggregate], matches: Sequence[Match]
) -> RelatedColumns:
    aggregates = [each.aggregate for each in chosen]
    keys, read = columns_read(aggregates, graph.tables.values())
    tables = [graph.tables[name].with_columns(names) for name, names in read.items()]
    needs_time = any(each.known_at for each in tables) or any(each.function == "age" for each in aggregates)
    as_of = graph.as_of.name if graph.as_of and needs_time else None
    return RelatedColumns(
        kind="related",
        inputs=[Feature.unprofiled(each) for each in graph.main_columns if each.name in (*keys, as_of)],
        names=[each.name for each in chosen],
        tables=tables,
        aggregates=aggregates,
        as_of=as_of,
        matches=[each for each in matches if any(each.route == aggregate.route for aggregate in aggregates)],
    )


def _match_note(matches: Sequence[Match]) -> str:
    shares = ", ".join(f"{percent(each.share)} in {each.label}" for each in matches)
    return f"Share of the training rows that found a match: {shares}."


def _target_notes(given: DeriveInput, graph: LinkGraph) -> list[str]:
    copies = [
        f"{name}.{each.name}"
        for name, columns in graph.usable.items()
        for each in columns
        if _may_hold_target(given, graph.tables[name], each)
    ]
    remedy = "If it is something else, and was known in time, rename it in a view."
    return [f"Did not use {listed(copies)}, which is named like the target. {remedy}"] if copies else []
