"""How columns varied over time within the training rows, so that the same pattern in later rows is not taken for drift."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.data.columns.clocks import is_clock
from indb.data.columns.feature import Feature
from indb.data.columns.moments import MOMENTS
from indb.data.columns.months import day_number, month_index
from indb.data.columns.values import read_number
from indb.data.rows.rows import Rows
from indb.evaluation.drift.bins import StabilityBins, stability_bins
from indb.evaluation.drift.counting import count_codes
from indb.evaluation.drift.entities import DesignEffects, EntityRepeats, measure_repeats
from indb.evaluation.drift.periods import DriftPeriods
from indb.evaluation.drift.results import MOVED, Drift
from indb.evaluation.drift.stability import psi_terms
from indb.model.derivation import DerivedColumns
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MONTHS = 12
MIN_MONTH_ROWS = 20
MIN_EXPECTED_ROWS = 2
MAX_COLUMNS = 200
MIN_SEASONAL_SHARE = 0.01
MIN_DAILY_CORRELATION = 0.95
MIN_DEVIATIONS = 4
"""A pattern counts if its chi-squared statistic is this many standard deviations above what chance gives."""


class Seasons(Struct, omit_defaults=True):
    """The patterns in time that a model's training rows showed."""

    date: tuple[str, str]
    """The name and the type of the column that dates the rows."""
    by_month: dict[str, list[list[int]]] = {}
    """For each seasonal column, the rows in each bin, for each month of the year."""
    growing: list[str] = []
    """The totals over a window that were still rising, because the histories were shorter than the window."""
    daily: list[str] = []
    """The seasonal columns that have one value for each day, as the weather has. A day's rows then tell as much as one."""
    rows_per_day: float = 1.0


def watched_bins(
    feature: Feature, derived: DerivedColumns, type_now: str | None = None, rows_per_entity: float = 1.0
) -> StabilityBins:
    bins = stability_bins(feature, type_now, rows_per_entity)
    return bins.halved() if derived.narrows_with_time(feature.name) else bins


def find_seasons(
    sample: Rows, features: Sequence[Feature], derived: DerivedColumns, time: Column | None
) -> Seasons | None:
    """Look for patterns in a sample of training rows. Without a `time`, the date whose range starts last dates the rows."""
    dates = [each for each in features if each.kind in MOMENTS and each.distribution and not each.is_derived]
    if time and time.kind in MOMENTS and sample.time is not None:
        date, seconds = (time.name, time.type), sample.time
    elif dates:
        latest = max(dates, key=lambda each: each.distribution.low if each.distribution else 0)
        date, seconds = (latest.name, latest.type), latest.number(sample.dialect)
    else:
        return None
    judged = [each for each in derived.watched(features) if each in features and not is_clock(each, date[0])]
    bins = [watched_bins(each, derived) for each in judged[:MAX_COLUMNS]]
    is_late: q.Value = 0
    if any(derived.totals_a_window(each.name) for each in judged):
        [(middle,)] = sample.engine.rows(sample.select([q.call("AVG", seconds)]))
        is_late = q.when(q.gt(seconds, float(middle)), 1, 0)
    index = q.coalesce(q.add(month_index(seconds), q.mul(is_late, MONTHS)), 2 * MONTHS)
    groups = DriftPeriods([None] * (2 * MONTHS + 1), [], q.cast(index, "INTEGER"))
    found = Seasons(date)
    for own, by_code in zip(bins, count_codes(sample, bins, groups), strict=True):
        counts, name = (
            np.array([own.binned(each) for each in by_code[:-1]]).reshape(2, MONTHS, -1),
            own.feature.name,
        )
        if _differ(by_month := counts.sum(axis=0)):
            found.by_month[name] = by_month.astype(int).tolist()
        early, late = halves = counts.sum(axis=1)
        if derived.totals_a_window(name) and _differ(halves) and _mean_bin(late) > _mean_bin(early):
            found.growing.append(name)
    if codes := {
        each.feature.name: each.code(sample.dialect) for each in bins if each.feature.name in found.by_month
    }:
        source, whole = sample.select([q.star()]), q.cast(0, "INTEGER")
        days = measure_repeats(sample.engine, source, day_number(seconds), whole, codes, 1.0)
        found.daily = [name for name, each in days.correlations.items() if each >= MIN_DAILY_CORRELATION]
        found.rows_per_day = round(days.size, 3)
    return found if found.by_month or found.growing else None


def _differ(counts: Floats) -> bool:
    """Whether groups of rows differ by enough to matter, and by more than chance. The shape is (groups, bins)."""
    counts = counts[counts.sum(axis=1) >= MIN_MONTH_ROWS]
    if len(counts) < 2:
        return False
    sizes, shares = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    expected = sizes * shares
    is_tested = expected >= MIN_EXPECTED_ROWS
    statistic, cells = ((counts - expected)[is_tested] ** 2 / expected[is_tested]).sum(), is_tested.sum()
    matters = psi_terms(shares, counts / sizes).sum(axis=1).max() > MOVED / 2
    return bool(matters and statistic > cells + MIN_DEVIATIONS * np.sqrt(2 * cells))


def _mean_bin(counts: Floats) -> float:
    """Return the mean position of a number's values among its bins, of which the first is for NULL."""
    return float(counts[1:] @ np.arange(len(counts) - 1) / max(counts[1:].sum(), 1e-300))


@dataclass(frozen=True)
class Calendar:
    """A model's `Seasons`, with the months of the rows to check."""

    seasons: Seasons | None = None
    months: Floats = field(default_factory=lambda: np.zeros((0, MONTHS + 1)))
    """The rows of each period in each month of the year, and last those without a date. Empty if the dates are unknown."""
    days: EntityRepeats | None = None

    @classmethod
    def of(cls, seasons: Seasons, rows: Rows, date: Column | None, periods: DriftPeriods) -> "Calendar":
        if date is None or not seasons.by_month:
            return cls(seasons)
        seconds, days = read_number(rows.dialect, date), None
        month = q.coalesce(month_index(seconds), MONTHS)
        cells = rows.engine.rows(rows.tallies(q.add(q.mul(periods.index, MONTHS + 1), month)))
        months = np.zeros((len(periods.labels), MONTHS + 1))
        for cell, size in cells:
            months.flat[int(cell)] = size
        if seasons.daily:
            source = rows.select([q.star()])
            days = measure_repeats(
                rows.engine, source, day_number(seconds), periods.index, {}, seasons.rows_per_day
            )
        return cls(seasons, months, days)

    def effects(self, name: str, period: int | None, of_entities: DesignEffects) -> DesignEffects:
        """Return a column's design effects, which are at least the rows of a day if it has one value for each day."""
        if not (self.seasons and self.days and name in self.seasons.daily):
            return of_entities
        return DesignEffects(*map(max, of_entities, self.days.effects(name, period)))

    def same_months(
        self, name: str, bins: StabilityBins, period: int | None
    ) -> tuple[StabilityBins, float] | None:
        """Return the bins with the shares that training had in a period's months, and how many rows those are worth."""
        counts = np.array(self.seasons.by_month.get(name, []) if self.seasons else [], dtype=float)
        if not len(self.months) or counts.shape != (MONTHS, len(bins.labels)):
            return None
        whole = counts.sum(axis=0)
        known = np.array([each if each.sum() >= MIN_MONTH_ROWS else whole for each in [*counts, whole]])
        now = self.months.sum(axis=0) if period is None else self.months[period]
        weights, sizes = now / now.sum(), known.sum(axis=1)
        shares, *shifted = (
            (np.append(np.roll(weights[:-1], step), weights[-1]) / sizes) @ known for step in (0, -1, 1)
        )
        # A week lies nearer to one of the adjacent months, and a season may come early or late.
        gaps = np.subtract(shifted, shares)
        slack = np.abs(gaps).max(axis=0) / 2
        if not bins.feature.is_category:  # a number's rows pass through several bins as it moves
            slack[slack > MIN_SEASONAL_SHARE] = max(np.abs(gaps.cumsum(axis=1)).max() / 2, slack.max())
        slack += 0 if bins.slack is None else bins.slack
        return replace(bins, shares=shares, slack=slack), float(1 / (weights**2 / sizes).sum())

    def has_grown(self, drift: Drift, bins: StabilityBins, counts: Floats) -> bool:
        """Whether a total that was rising in training has only gone on rising. `counts` are by code."""
        if not (self.seasons and drift.feature in self.seasons.growing) or bins.shares is None:
            return False
        has_gone_missing = drift.null_share > drift.training_null_share + 0.05
        return _mean_bin(bins.binned(counts)) > _mean_bin(bins.shares) and not has_gone_missing
