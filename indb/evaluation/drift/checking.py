"""Checking each period: the columns on all rows, and the score and the quality on a sample."""

from calendar import month_name
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from sqlglot import exp

from indb.core.arrays import Floats
from indb.data.rows.rows import Rows
from indb.evaluation.drift.counting import count_codes
from indb.evaluation.drift.entities import DesignEffects, EntityRepeats, measure_repeats
from indb.evaluation.drift.histories import TimeBand
from indb.evaluation.drift.periods import DriftPeriods
from indb.evaluation.drift.results import ALL, MOVED, Drift, Verdict
from indb.evaluation.drift.seasons import MONTHS, Calendar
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
    times: Sequence[exp.Alias],
) -> exp.Table:
    """Score the rows into a work table whose fold is the period. `is_known` is None if the table has no target."""
    carried = [] if entity is None else [q.named(entity, ENTITY.name)]
    if is_known is not None:
        carried += [q.named(is_known, IS_KNOWN.name), *cost_values(predictor.rule, rows.dialect), *times]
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
    bands: Mapping[str, TimeBand] | None = None,
    shared: Mapping[str, EntityRepeats] | None = None,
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
                of_rows = effects
                if shared and check.name in shared:
                    effects = DesignEffects(*map(max, effects, shared[check.name].effects(None, scope.index)))
                drift = check.drift(scope.label, own, effects, level if scope.is_tested else 0.0)
                if scope.is_tested and not check.is_clock:
                    tested = _Tested(check, scope, own, effects, level)
                    drift = tested.in_season(drift, calendar) if calendar else drift
                    drift = (
                        tested.in_time(drift, bands[check.name]) if bands and check.name in bands else drift
                    )
                    drift = drift if effects == of_rows else replace(tested, effects=of_rows).if_broken(drift)
                drift.verdict = drift.verdict if scope.is_tested else "segment"
                yield drift


@dataclass(frozen=True)
class _Tested:
    """A column's counts in one scope, to be judged again against what training leads one to expect at their dates."""

    check: ColumnCheck
    scope: Scope
    counts: Floats
    effects: DesignEffects
    level: float

    def in_time(self, drift: Drift, band: TimeBand) -> Drift:
        if not drift.is_beyond_chance and drift.verdict != "too few rows":
            return drift
        check = replace(self.check, bins=band.nearest(self.check.bins, self.counts, self.scope.index))
        again = check.drift(self.scope.label, self.counts, self.effects, self.level)
        # A window may be both filling and seasonal, and then either may explain it.
        if band.ageing.kind == "window" and again.is_beyond_chance and (again.psi or 0) > (drift.psi or 0):
            return drift
        return _restated(drift, again, "time", "allowing for time, ")

    def if_broken(self, drift: Drift) -> Drift:
        """Judge a column of few independent values as a clock too: they are no excuse for missing or absurd ones."""
        again = replace(self.check, is_clock=True).drift(
            self.scope.label, self.counts, self.effects, self.level
        )
        is_filling = again.null_share < again.training_null_share and not again.unseen_share
        return again if again.is_beyond_chance and not (drift.is_beyond_chance or is_filling) else drift

    def in_season(self, drift: Drift, calendar: Calendar) -> Drift:
        name, bins, seasons = self.check.name, self.check.bins, calendar.seasons
        if not (seasons and calendar.knows(name, bins)):
            return drift
        parts = {"the same months": (calendar.months_of(self.scope.index), self.counts)}
        if name in calendar.counts and (self.scope.index is None or len(calendar.months) == 1):
            for month, counts in enumerate(calendar.counts[name]):
                parts |= {month_name[month + 1]: (np.eye(MONTHS + 1)[month], counts)} if counts.any() else {}
        found = {
            words: ColumnCheck(name, *calendar.same_months(name, bins, months)).drift(
                self.scope.label, counts, self.effects, self.level / len(parts)
            )
            for words, (months, counts) in parts.items()
        }
        changed = [words for words, each in found.items() if each.is_beyond_chance] or ["the same months"]
        words = max(changed, key=lambda each: found[each].psi or 0)
        # A pattern that training saw only once may never come again, so it can excuse a move but not show one.
        is_worse = found[words].is_beyond_chance and (found[words].psi or 0) > (drift.psi or 0)
        if name not in seasons.repeating and (is_worse or not drift.is_beyond_chance):
            return drift
        trained = calendar.trained_share(name, parts[words][0])
        against = f"against {words}{' where training had them' * (trained < 1)}, " if trained else ""
        return _restated(drift, found[words], "seasonal", against)


def _restated(drift: Drift, again: Drift, excuse: Verdict, words: str) -> Drift:
    """Return a drift from all training rows as it stands after a fairer comparison, `again`."""
    if again.exceeds(MOVED) or (again.is_beyond_chance and (drift.psi or 0) <= MOVED):
        change = f"{words}{again.largest_change}"
        return structs.replace(
            drift, verdict=again.verdict, psi=again.psi, largest_change=change, is_beyond_chance=True
        )
    is_explained = (again.psi or 0) <= max(MOVED, (drift.psi or 0) / 2)
    verdict: Verdict = "stable" if (drift.psi or 0) <= MOVED else excuse if is_explained else "too few rows"
    return structs.replace(drift, verdict=verdict, is_beyond_chance=False)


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
