"""Comparing a table's columns, and a model's scores and quality on it, with what the model stored."""

from dataclasses import replace

from sqlglot import exp

from indb.catalog.drift import is_weighted, quality_when_fitted
from indb.catalog.model import Model
from indb.commands.shared.watching import MonitoredTable
from indb.data.columns.clocks import cycle_length, cycle_range, is_clock, plausible_range
from indb.data.columns.distribution import clamped
from indb.data.columns.feature import Feature
from indb.data.profiling.profile import SAMPLE_ROWS
from indb.data.rows.rows import Rows
from indb.evaluation.drift import checking
from indb.evaluation.drift.bins import StabilityBins, stability_bins
from indb.evaluation.drift.chance import FAMILY_RATE
from indb.evaluation.drift.error_tests import error_tests
from indb.evaluation.drift.falls import check_quality
from indb.evaluation.drift.histories import TimeBand, elapsed_times
from indb.evaluation.drift.periods import DriftPeriods
from indb.evaluation.drift.quality import class_tests, tests_against_guessing, unknown_class_test
from indb.evaluation.drift.reference import DriftReference
from indb.evaluation.drift.results import (
    ALL,
    MOVED,
    SCORE,
    Drift,
    DriftFindings,
    Fall,
    PeriodQuality,
    Verdict,
)
from indb.evaluation.drift.seasons import Calendar
from indb.evaluation.drift.shared_values import PLAUSIBLE_RANGES, shared_repeats
from indb.evaluation.drift.stability import ColumnCheck
from indb.evaluation.scored import ENTITY, scored_from
from indb.model.derivation import Ageing
from indb.sqlgen import expr as q

MIN_ROWS_PER_COLUMN = 100
"""With this many training rows per column, a model without a target is taken to score them as it would score new rows."""
MAX_TRUSTED_TRAINING_SCORES = 500
"""Scores of training rows differ slightly from new rows'. Capping their count here keeps the test from calling that drift."""


def check_drift(model: Model, watched: MonitoredTable, periods: DriftPeriods, sample: Rows) -> DriftFindings:
    """Test the columns on all rows, and the score and the quality on the `sample`."""
    reference, engine = model.drift_reference, sample.engine
    scopes = checking.scopes(periods)
    level = FAMILY_RATE / ((len(watched.features) + 1) * sum(each.is_tested for each in scopes))
    engine.progress("Counting the columns")
    drift = _column_drift(model, watched, periods, level)
    quality, falls = list[PeriodQuality](), list[Fall]()
    other_mix: set[str | None] = set()
    if reference or watched.is_known is not None:
        table = checking.scored_periods(
            model.predictor, sample, periods, watched.is_known, watched.entity, watched.times
        )
        entity = watched.entity and ENTITY
        if reference:
            scores, of_scores = checking.as_rows(table, sample, periods)
            checks, repeats = [_score_check(reference)], _rows_per_entity(model)
            own = list(checking.check_columns(scores, checks, of_scores, entity, repeats, level))
            other_mix = _excuse_score_drift(model, reference, own, drift)
            drift = own + drift
        if watched.is_known is not None:
            quality, falls = _quality(model, sample, table, periods, entity, bool(watched.times), other_mix)
    # Drift in all rows together is listed only if no single period shows it.
    in_periods = {each.feature for each in drift if each.period != ALL and each.exceeds(MOVED)}
    if not periods.are_segments:
        drift = [e for e in drift if e.period != ALL or (e.exceeds(MOVED) and e.feature not in in_periods)]
    order = {each.label: index for index, each in enumerate(scopes)}
    return DriftFindings(periods.by, sorted(drift, key=lambda each: order[each.period]), quality, falls)


def _rows_per_entity(model: Model) -> float:
    """Return the training rows for each entity. Formats 1 and 2 stored only the copies among the test rows."""
    stored = model.drift_reference.rows_per_entity if model.drift_reference else 1.0
    return max(stored, model.estimate.copies if model.estimate else 1.0)


def _ageing(model: Model, feature: Feature) -> Ageing | None:
    """Return how time moves an aggregate. A total over a window moves only if it was still rising in training."""
    ageing, reference = model.predictor.derived.ageing(feature.name), model.drift_reference
    growing = reference.seasons.growing if reference and reference.seasons else []
    return ageing if ageing and (ageing.kind != "window" or feature.name in growing) else None


def _time_bands(model: Model, watched: MonitoredTable, periods: DriftPeriods) -> dict[str, TimeBand]:
    histories = model.drift_reference.histories if model.drift_reference else None
    numbers = [each for each in watched.features if each.distribution and not each.is_category]
    moving = [(each, ageing) for each in numbers if (ageing := _ageing(model, each))]
    if not (histories and moving):
        return {}
    elapsed = elapsed_times(histories, watched.rows, moving[0][1].as_of, periods)
    return {each.name: TimeBand(ageing, histories, elapsed, stability_bins(each)) for each, ageing in moving}


def _clock_bins(bins: StabilityBins, counting_on: bool) -> StabilityBins:
    """Set apart the values that time cannot explain. The columns of --time-by and --period count on, whatever their names."""
    clock = bins.feature
    if not counting_on and cycle_length(clock):
        if clock.is_category:
            return replace(bins, implausible_labels={-1: bins.labels[-1]})
        if cycle := cycle_range(clock):
            return bins.with_plausible_range(*cycle, is_time=False)
    plausible = plausible_range(clock)
    return bins.with_plausible_range(*plausible) if plausible else bins


def _column_drift(model: Model, watched: MonitoredTable, periods: DriftPeriods, level: float) -> list[Drift]:
    def check(feature: Feature) -> ColumnCheck:
        column = watched.relation.find(feature.name)
        rows = model.trained_rows if feature.is_category else min(model.trained_rows, SAMPLE_ROWS)
        if feature.name in bands:
            return ColumnCheck(feature.name, bands[feature.name].bins(), rows)
        is_time = is_clock(feature, model.time_by) or feature.name == divider
        bins = stability_bins(feature, column.type if column else None, _rows_per_entity(model))
        if is_time:
            bins = _clock_bins(bins, feature.name in (model.time_by, divider))
        elif feature.name in values and not feature.is_category and (known := feature.distribution):
            margin = PLAUSIBLE_RANGES * (known.high - known.low)
            bins = bins.with_plausible_range(clamped(known.low - margin), clamped(known.high + margin), False)
        return ColumnCheck(feature.name, bins, rows, is_time)

    divider = watched.period.name if watched.period and not periods.are_segments else None
    bands = _time_bands(model, watched, periods)
    values = model.drift_reference.shared_values if model.drift_reference else {}
    checks, repeats = list(map(check, watched.features)), _rows_per_entity(model)
    seasons = model.drift_reference.seasons if model.drift_reference else None
    bins = [each.bins for each in checks]
    calendar = Calendar.of(seasons, watched.rows, watched.date, periods, bins) if seasons else None
    importance, derived = model.predictor.importance(), model.predictor.derived
    sizes = {e.name: max(e.training_rows / values[e.name], 1.0) for e in checks if e.name in values}
    shared = shared_repeats(watched.rows, periods.index, sizes, derived)
    found = list(
        checking.check_columns(
            watched.rows, checks, periods, watched.entity, repeats, level, calendar, bands, shared
        )
    )
    for each in found:
        each.importance = derived.total_importance(each.feature, importance) if importance else None
        # The column that defines the periods differs in each of them by construction, so it is judged only on all rows together.
        if each.feature == divider and each.period != ALL and len(periods.labels) > 1:
            each.verdict, each.is_beyond_chance = "time", False
    return found


def _score_check(reference: DriftReference) -> ColumnCheck:
    rows = reference.rows if reference.is_held_out else min(reference.rows, MAX_TRUSTED_TRAINING_SCORES)
    return ColumnCheck(SCORE, stability_bins(reference.score), rows)


def _excuse_score_drift(
    model: Model, reference: DriftReference, scores: list[Drift], columns: list[Drift]
) -> set[str | None]:
    """Excuse a drift of the score that time, the season or a missing holdout could explain, unless a column drifted too.

    Return the periods whose scores time or the season has moved.
    """
    predictor = model.predictor
    needs = predictor.derived.watched(predictor.needs())
    is_simple = not predictor.holds_rows() and model.trained_rows >= MIN_ROWS_PER_COLUMN * len(needs)
    excuse: Verdict
    seasons = reference.seasons
    if any(is_clock(each, model.time_by) or _ageing(model, each) for each in needs):
        excuse = "time"
    elif seasons and any(each.name in seasons.by_month for each in needs):
        excuse = "seasonal"
    elif any(each.name in reference.shared_values for each in needs):
        excuse = "time"
    elif not reference.is_held_out and (model.target_name or not is_simple):
        excuse = "no holdout"
    else:
        return set()
    used = {each.name for each in needs}
    moved = {each.period for each in columns if each.feature in used and each.exceeds(MOVED)}
    excused = [each for each in scores if each.is_beyond_chance and each.period not in moved]
    for each in excused:
        each.verdict, each.is_beyond_chance = "stable" if each.verdict == "stable" else excuse, False
    return {each.period for each in excused if excuse != "no holdout"}


def _quality(
    model: Model,
    sample: Rows,
    table: exp.Table,
    periods: DriftPeriods,
    entity: q.Expr | None,
    has_times: bool,
    other_mix: set[str | None],
) -> tuple[list[PeriodQuality], list[Fall]]:
    predictor, known = model.supervised, q.select([q.star()], table, where=checking.IS_KNOWN)
    scored = scored_from(predictor, sample, known, len(periods.labels), predictor.rule)
    scored = replace(scored, has_times=has_times)
    if reference := quality_when_fitted(model):
        rule = predictor.rule
        tests = class_tests(reference, scored, rule) if scored.target.classes else error_tests(reference)
    else:
        trained_rows = 0 if is_weighted(model) else model.trained_rows
        tests = tests_against_guessing(scored, predictor.baseline, trained_rows)
    if scored.target.classes:
        tests = [unknown_class_test(scored, model.trained_rows), *tests]
    return check_quality(scored, periods, tests, entity, _rows_per_entity(model), reference, other_mix)
