"""Checking each period: the columns on all rows, and the score and the quality on a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from indb.core.arrays import Floats
from indb.data.rows.rows import Rows
from indb.evaluation.drift.counting import count_codes
from indb.evaluation.drift.entities import DesignEffects, EntityRepeats, measure_repeats
from indb.evaluation.drift.periods import DriftPeriods
from indb.evaluation.drift.results import ALL, MOVED, Drift
from indb.evaluation.drift.seasons import Calendar
from indb.evaluation.drift.stability import ColumnCheck
from indb.evaluation.scored import ENTITY, FOLD, cost_values, scored_table
from indb.model.predictor import BasePredictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

IS_KNOWN = q.column(f"{HELPER_PREFIX}is_known")
MAX_CORRELATED_ROWS = 200_000


@dataclass(frozen=True)
class Scope:
    """The rows that one set of tests is about: a period, or all periods together."""

    label: str | None
    index: int | None
    """The period's index, or None for all rows."""
    is_tested: bool = True

    def total(self, by_period: Floats) -> Floats:
        """Return this scope's part of an array whose first axis is the period."""
        total: Floats = by_period.sum(axis=0) if self.index is None else by_period[self.index]
        return total


def scopes(periods: DriftPeriods) -> list[Scope]:
    """Return each period, and also all rows together, which finds a change too slight for any one period.

    A segment is bound to differ from the training rows as a whole, so it is measured but not tested.
    """
    each = [Scope(label, index, not periods.are_segments) for index, label in enumerate(periods.labels)]
    return [*each, Scope(ALL, None)] if len(each) > 1 or periods.are_segments else each


def sampled(rows: Rows, periods: DriftPeriods, size: int) -> Rows:
    """Sample about `size` rows, shared evenly among the periods. A period with fewer rows keeps them all."""
    if periods.are_segments:  # they are tested together, so each must keep its share
        return rows.sample(size, "monitor")
    left, quota = size, 0.0
    for index, rows_of_period in enumerate(sorted(periods.sizes)):
        quota = left / (len(periods.sizes) - index)
        if rows_of_period > quota:
            break
        left -= rows_of_period
    else:
        return rows
    draw, chances = rows.draw("monitor"), [min(quota / each, 1.0) for each in periods.sizes]
    # The first test is cheap, and spares most rows the second.
    tests = [q.lt(draw, max(chances)), q.lt(draw, rows.dialect.lookup(periods.index, chances))]
    return rows.where(q.all_of(tests), size)


def scored_periods(
    predictor: BasePredictor,
    rows: Rows,
    periods: DriftPeriods,
    is_known: q.Expr | None,
    entity: q.Expr | None,
) -> exp.Table:
    """Score the rows into a work table whose fold is the period. `is_known` is None if the table has no target."""
    carried = [] if entity is None else [q.named(entity, ENTITY.name)]
    if is_known is not None:
        carried += [q.named(is_known, IS_KNOWN.name), *cost_values(predictor.rule, rows.dialect)]
    rows.engine.progress("Scoring")
    fold = q.add(periods.index, 1)
    return scored_table(predictor, rows, fold=fold, carried=carried, has_target=is_known is not None)


def as_rows(table: exp.Table, rows: Rows, periods: DriftPeriods) -> tuple[Rows, DriftPeriods]:
    """Wrap a table from `scored_periods` as rows and periods, so that its score can be checked like a column."""
    unknown = exp.Null()
    scores = Rows(rows.engine, table, unknown, unknown, rows.count, rows.count)
    return scores, replace(periods, index=q.sub(FOLD, 1))


def check_columns(
    rows: Rows,
    checks: Sequence[ColumnCheck],
    periods: DriftPeriods,
    entity: q.Expr | None,
    rows_per_entity: float,
    level: float,
    calendar: Calendar | None = None,
) -> Iterator[Drift]:
    """Yield each column's drift in each scope that has rows. A p-value below `level` is beyond chance."""
    if not checks:
        return
    repeats = _repeats(rows, checks, periods, entity, rows_per_entity)
    for check, counts in zip(checks, count_codes(rows, [each.bins for each in checks], periods), strict=True):
        for scope in scopes(periods):
            if (own := scope.total(counts)).any():
                effects = repeats.effects(check.name, scope.index)
                effects = calendar.effects(check.name, scope.index, effects) if calendar else effects
                drift = check.drift(scope.label, own, effects, level if scope.is_tested else 0.0)
                if calendar and drift.is_beyond_chance and not check.is_clock:
                    _allow_for_calendar(drift, check, calendar, scope, own, effects, level)
                drift.verdict = drift.verdict if scope.is_tested else "segment"
                yield drift


def _allow_for_calendar(
    drift: Drift,
    check: ColumnCheck,
    calendar: Calendar,
    scope: Scope,
    counts: Floats,
    effects: DesignEffects,
    level: float,
) -> None:
    """Lessen a drift as far as the training rows changed over time in the same way."""
    matters = drift.exceeds(MOVED)
    if calendar.has_grown(drift, check.bins, counts):
        drift.verdict, drift.is_beyond_chance = "time" if matters else "stable", False
    elif season := calendar.same_months(check.name, check.bins, scope.index):
        again = ColumnCheck(check.name, *season).drift(scope.label, counts, effects, level)
        if not again.is_beyond_chance:
            is_explained = (again.psi or 0) <= max(MOVED, (drift.psi or 0) / 2)
            drift.verdict = "stable" if not matters else "seasonal" if is_explained else "too few rows"
            drift.is_beyond_chance = False
        elif (again.psi or 0) < (drift.psi or 0):
            drift.verdict, drift.psi = again.verdict, again.psi
            drift.largest_change = f"against the same months, {again.largest_change}"


def _repeats(
    rows: Rows,
    checks: Sequence[ColumnCheck],
    periods: DriftPeriods,
    entity: q.Expr | None,
    rows_per_entity: float,
) -> EntityRepeats:
    if entity is None:
        return EntityRepeats(rows_per_entity, rows_per_entity)
    if (share := MAX_CORRELATED_ROWS / rows.count) < 1:  # whole entities, so that their sizes stay true
        rows = rows.where(q.lt(rows.draw("entities", entity), share), MAX_CORRELATED_ROWS)
    codes = {each.name: each.bins.code(rows.dialect) for each in checks}
    source = rows.select([q.star()])
    return measure_repeats(rows.engine, source, entity, periods.index, codes, rows_per_entity)
