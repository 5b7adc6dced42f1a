"""Measuring a model's quality in each period, and finding where it has fallen."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.spread import chunks
from indb.evaluation.drift.chance import FAMILY_RATE
from indb.evaluation.drift.checking import Scope, scopes
from indb.evaluation.drift.entities import DesignEffects, EntityRepeats, measure_repeats
from indb.evaluation.drift.periods import DriftPeriods
from indb.evaluation.drift.quality import (
    CALIBRATION,
    EXPECTED_AUC,
    ObservedPeriod,
    QualityTest,
    class_design_effects,
    class_errors,
    indicator,
    is_class,
    probability,
)
from indb.evaluation.drift.quality_reference import ERROR, QualityReference, mean_promised_auc
from indb.evaluation.drift.results import ALL, Fall, PeriodQuality
from indb.evaluation.measures import measure
from indb.evaluation.scored import ACTUAL, FOLD, PREDICTED, ScoredRows
from indb.sqlgen import expr as q

MAX_CORRELATED_CLASSES = 12
STEPS_PER_LOG_ODDS, MAX_LOG_ODDS = 8, 12


def check_quality(
    scored: ScoredRows,
    periods: DriftPeriods,
    tests: Sequence[QualityTest],
    entity: q.Expr | None,
    rows_per_entity: float,
    reference: QualityReference | None,
    other_mix: Collection[str | None],
) -> tuple[list[PeriodQuality], list[Fall]]:
    """Measure and test each period. `scored` has the rows whose target is known, with their period as their fold.

    `other_mix` names the periods whose scores time or the season has moved.
    """
    target = scored.target
    means = [scored.is_positive, scored.scores[target.positive]] if target.classes else [ACTUAL, PREDICTED]
    groups = [[q.literal(1.0), *means], [is_class(scored, index) for index in range(target.classes)]]
    groups += [test.terms for test in tests]
    sums = _sums_by_period(scored, [term for group in groups for term in group])
    filled = np.count_nonzero(sums[:, 0])
    has_several = filled > 1 or periods.are_segments
    with_rows = [each for each in scopes(periods) if each.total(sums)[0]]
    measured = [each for each in with_rows if each.index is not None or has_several]
    if not measured:
        return [], []
    by_period = measure(scored, "table", curves=False).folds
    repeats = _repeats(scored, tests, entity, rows_per_entity)
    scored_rows = replace(scored, has_entities=entity is not None and repeats.size > 1)
    has_errors = reference and target.classes and (scored_rows.has_entities or scored.has_times)
    errors = class_errors(scored_rows) if has_errors else []
    errors += class_errors(scored_rows.pooled()) if has_errors and has_several else []
    test_size = reference and reference.rows_per_entity
    test_repeats = replace(repeats, training_size=test_size or repeats.training_size)
    old_effects = reference.design_effects if reference else {}
    level = FAMILY_RATE / max(len(tests) * sum(each.is_tested for each in measured), 1)
    mixed = [each for each in measured if each.label in other_mix]
    expected = _expected_aucs(scored, mixed, reference) if reference and mixed else {}
    quality, falls = [], []
    for scope in measured:
        totals, class_rows, *own_sums = np.split(scope.total(sums), np.cumsum(list(map(len, groups)))[:-1])
        rows, (actual, predicted) = round(totals[0]), (totals[1:] / totals[0]).tolist()
        figures = (
            measure(scored.pooled(), "table", curves=False).metrics
            if scope.index is None
            else by_period[scope.index]
        )
        metrics = {"actual_mean": actual, CALIBRATION: predicted, **figures}
        metrics |= {EXPECTED_AUC: expected[scope]} if scope in expected else {}
        quality.append(PeriodQuality(scope.label, rows, metrics))
        own_errors = errors[-1 if scope.index is None else scope.index] if errors else {}
        new_effects = class_design_effects(own_errors, metrics.get("auc"), class_rows, rows)
        effects = repeats.effects(None, scope.index)
        tested = test_repeats.effects(None, scope.index)
        now, found = ObservedPeriod(rows, metrics, class_rows, effects), dict[str, str]()
        for test, own in zip(tests, own_sums, strict=True) if scope.is_tested else ():
            before, after = old_effects.get(test.metric), new_effects.get(test.metric)
            # A test without entities owes its effects to its days. These rows may have too few days to show theirs.
            after = after or (before if test_size is None else None)
            own_effects = DesignEffects(before or tested.training, after or tested.now)
            p_value, description = test.run(
                now if test.is_against_training else replace(now, effects=own_effects), own
            )
            if p_value < level:
                found.setdefault(test.metric, description)
        falls += [Fall(scope.label, rows, *item) for item in found.items()]
    # A fall in all rows together is reported only if no single period shows it.
    in_periods = {each.metric for each in falls if each.period != ALL}
    falls = [each for each in falls if each.period != ALL or each.metric not in in_periods]
    is_total_shown = periods.are_segments or any(each.period == ALL for each in falls)
    return [each for each in quality if each.period != ALL or is_total_shown], falls


def _expected_aucs(
    scored: ScoredRows, mixed: Sequence[Scope], reference: QualityReference
) -> dict[Scope, float]:
    """Return the AUC of a model that is as good as in its test, on each scope's rows.

    One month's rows are more alike than a year's, and so harder to rank. The test's lead over guessing is therefore
    scaled by how much of it these rows' probabilities promise.
    """
    tested, promised, target = reference.metrics.get("auc"), reference.promised_auc, scored.target
    if tested is None or promised is None or min(tested, promised) <= 0.5:
        return {}
    indexes = [target.positive] if target.classes == 2 else range(target.classes)
    classes, expected = [_probability_groups(scored, index) for index in indexes], {}
    for scope in mixed:
        if (now := mean_promised_auc(map(scope.total, classes))) is not None:
            expected[scope] = 0.5 + (tested - 0.5) * min((now - 0.5) / (promised - 0.5), 1.0)
    return expected


def _probability_groups(scored: ScoredRows, index: int) -> Floats:
    """Return the rows and their summed probability, in the shape (periods, 2, steps of falling log odds)."""
    limit, own = 1 / (1 + math.exp(MAX_LOG_ODDS)), probability(scored, index)
    within = q.least(q.greatest(own, limit), 1 - limit)
    log_odds = q.call("LN", q.div(within, q.sub(1.0, within)))
    step, value = q.column("step"), q.column("value")
    steps = q.floor(q.mul(q.sub(MAX_LOG_ODDS + 1.0, log_odds), STEPS_PER_LOG_ODDS))
    rows = q.select([FOLD, q.named(steps, step.name), q.named(own, value.name)], scored.source)
    groups = np.zeros((scored.folds, 2, 2 * (MAX_LOG_ODDS + 1) * STEPS_PER_LOG_ODDS))
    query = q.select([FOLD, step, q.count(), q.sum_of(value)], rows, group_by=[FOLD, step])
    for fold, number, *figures in scored.engine.rows(query):
        groups[fold - 1, :, int(number)] = figures
    return groups


def _sums_by_period(scored: ScoredRows, terms: Sequence[q.Expr]) -> Floats:
    """Return the sum of each term in each period, in the shape (periods, terms)."""
    parts = []
    for chunk in chunks(terms):
        sums = [q.sum_of(q.cast(term, "DOUBLE")) for term in chunk]
        parts.append(np.zeros((scored.folds, len(chunk))))
        for fold, *figures in scored.engine.rows(q.select([FOLD, *sums], scored.source, group_by=[FOLD])):
            parts[-1][fold - 1] = [each or 0.0 for each in figures]
    return np.hstack(parts)


def _repeats(
    scored: ScoredRows, tests: Sequence[QualityTest], entity: q.Expr | None, rows_per_entity: float
) -> EntityRepeats:
    """Measure how alike the rows of one entity are, in their outcomes and in their errors."""
    if scored.target.classes:
        classes = range(min(scored.target.classes, MAX_CORRELATED_CLASSES))
        outcomes = [is_class(scored, index) for index in classes]
        gaps = [q.sub(is_class(scored, index), probability(scored, index)) for index in classes]
        values = [*outcomes, *gaps, *(q.call("ABS", each) for each in gaps)]
    else:
        values = [indicator(q.gt(ERROR, 0.0)), *dict.fromkeys(term for test in tests for term in test.terms)]
    named = {str(index): value for index, value in enumerate(values)}
    return measure_repeats(scored.engine, scored.source, entity, q.sub(FOLD, 1), named, rows_per_entity)
