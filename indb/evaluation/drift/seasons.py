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
from indb.evaluation.drift.results import MOVED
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
MIN_REPEATED_MONTHS, MIN_YEARLY_CORRELATION = 3, 0.5
MIN_DEVIATIONS = 4
"""A pattern counts if its chi-squared statistic is this many standard deviations above what chance gives."""


class Seasons(Struct, omit_defaults=True):
    """The patterns in time that a model's training rows showed."""

    date: tuple[str, str]
    """The name and the type of the column that dates the rows."""
    by_month: dict[str, list[list[int]]] = {}
    """For each seasonal column, the rows in each bin, for each month of the year."""
    repeating: list[str] = []
    """The seasonal columns whose pattern came again in another year. It is then drift if the pattern stops."""
    growing: list[str] = []
    """The totals over a window that were still rising, because the histories were shorter than the window."""
    daily: list[str] = []
    """The seasonal columns that have one value for each day, as the weather has. A day's rows then tell as much as one."""
    rows_per_day: float = 1.0


def find_seasons(
    sample: Rows,
    features: Sequence[Feature],
    derived: DerivedColumns,
    time: Column | None,
    later: Rows | None,
) -> Seasons | None:
    """Look for patterns in a sample of training rows. Without a `time`, the date whose range starts last dates the rows.

    `later` are the rows that were held out by time. They stand in for the months that the training rows lack.
    """
    dates = [each for each in features if each.kind in MOMENTS and each.distribution and not each.is_derived]
    if time and time.kind in MOMENTS and sample.time is not None:
        date, seconds = (time.name, time.type), sample.time
    elif dates:
        latest = max(dates, key=lambda each: each.distribution.low if each.distribution else 0)
        date, seconds = (latest.name, latest.type), latest.number(sample.dialect)
        later = None
    else:
        return None
    kinds = {each.name: ageing.kind for each in features if (ageing := derived.ageing(each.name))}
    judged = [each for each in derived.watched(features) if each in features and not is_clock(each, date[0])]
    # The months of a whole history's aggregate differ by the length of that history, and not by the season.
    judged = [each for each in judged if kinds.get(each.name) in (None, "window")]
    bins = [stability_bins(each) for each in judged[:MAX_COLUMNS]]
    [(middle,)] = sample.engine.rows(sample.select([q.call("AVG", seconds)]))
    found, is_late = Seasons(date), q.when(q.gt(seconds, float(middle or 0)), 1, 0)
    for own, counts in zip(bins, _count_by_month(sample, bins, seconds, is_late, 2), strict=True):
        name = own.feature.name
        if _differ(by_month := counts.sum(axis=0)):
            found.by_month[name] = by_month.astype(int).tolist()
            found.repeating += [name] * _repeats(counts)
        early, late = halves = counts.sum(axis=1)
        if name in kinds and _differ(halves) and _mean_bin(late) > _mean_bin(early):
            found.growing.append(name)
    if later:
        seasonal = [each for each in bins if each.feature.name in found.by_month]
        _fill_months(found, [each for each in seasonal if not each.feature.is_derived], later)
    if codes := {
        each.feature.name: each.code(sample.dialect) for each in bins if each.feature.name in found.by_month
    }:
        source, whole = sample.select([q.star()]), q.cast(0, "INTEGER")
        days = measure_repeats(sample.engine, source, day_number(seconds), whole, codes, 1.0)
        found.daily = [name for name, each in days.correlations.items() if each >= MIN_DAILY_CORRELATION]
        found.rows_per_day = round(days.size, 3)
    return found if found.by_month or found.growing else None


def _count_by_month(
    rows: Rows, bins: Sequence[StabilityBins], seconds: q.Expr, part: q.Value, parts: int
) -> list[Floats]:
    """Return each column's rows in the shape (parts, months, bins). Rows without a date are left out."""
    by_code = _count_codes_by_month(rows, bins, seconds, part, parts)
    return [np.apply_along_axis(own.binned, 2, each) for own, each in zip(bins, by_code, strict=True)]


def _count_codes_by_month(
    rows: Rows, bins: Sequence[StabilityBins], seconds: q.Expr, part: q.Value, parts: int
) -> list[Floats]:
    index = q.coalesce(q.add(month_index(seconds), q.mul(part, MONTHS)), parts * MONTHS)
    groups = DriftPeriods([None] * (parts * MONTHS + 1), [], q.cast(index, "INTEGER"))
    return [each[:-1].reshape(parts, MONTHS, -1) for each in count_codes(rows, bins, groups)]


def _fill_months(found: Seasons, bins: Sequence[StabilityBins], later: Rows) -> None:
    """Add the later rows to the months of which training has little or nothing."""
    assert later.time is not None
    for own, [counts] in zip(bins, _count_by_month(later, bins, later.time, 0, 1), strict=True):
        known = np.array(found.by_month[own.feature.name])
        sizes = known.sum(axis=1)
        is_thin = sizes < np.median(sizes[sizes > 0]) / 2
        found.by_month[own.feature.name] = (known + counts * is_thin[:, None]).astype(int).tolist()


def _repeats(counts: Floats) -> bool:
    """Whether the months differ alike in both halves of training. The shape is (halves, months, bins)."""
    counts = counts[:, counts.sum(axis=2).min(axis=0) >= MIN_MONTH_ROWS]
    if counts.shape[1] < MIN_REPEATED_MONTHS:
        return False
    shares = counts / counts.sum(axis=2, keepdims=True)
    early, late = shares - shares.mean(axis=1, keepdims=True)
    return bool((early * late).sum() > MIN_YEARLY_CORRELATION * np.sqrt((early**2).sum() * (late**2).sum()))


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
    counts: dict[str, Floats] = field(default_factory=dict)
    """For each repeating column, all rows by month and code. It is empty if the periods tell the months apart."""

    @classmethod
    def of(
        cls,
        seasons: Seasons,
        rows: Rows,
        date: Column | None,
        periods: DriftPeriods,
        bins: Sequence[StabilityBins],
    ) -> "Calendar":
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
        # Over a whole year, the right values in the wrong months would look like training.
        has_long_periods = np.count_nonzero(months[:, :-1], axis=1).max() > 2
        bins = [each for each in bins if has_long_periods and each.feature.name in seasons.repeating]
        found = zip(bins, _count_codes_by_month(rows, bins, seconds, 0, 1), strict=True)
        return cls(seasons, months, days, {own.feature.name: counts for own, [counts] in found})

    def months_of(self, period: int | None) -> Floats:
        months: Floats = self.months.sum(axis=0) if period is None else self.months[period]
        return months

    def effects(self, name: str, period: int | None, of_entities: DesignEffects) -> DesignEffects:
        """Return a column's design effects, which are at least the rows of a day if it has one value for each day."""
        if not (self.seasons and self.days and name in self.seasons.daily):
            return of_entities
        return DesignEffects(*map(max, of_entities, self.days.effects(name, period)))

    def knows(self, name: str, bins: StabilityBins) -> bool:
        """Whether a column can be compared with the same months of training."""
        counts = self.seasons.by_month.get(name) if self.seasons else None
        return bool(len(self.months) and counts and np.shape(counts) == (MONTHS, len(bins.labels)))

    def trained_share(self, name: str, now: Floats) -> float:
        """Return the share of these rows whose month training had. The others are compared with all of training."""
        assert self.seasons
        is_known = np.sum(self.seasons.by_month[name], axis=1) >= MIN_MONTH_ROWS
        return float(now[:-1][is_known].sum() / max(now[:-1].sum(), 1))

    def same_months(self, name: str, bins: StabilityBins, now: Floats) -> tuple[StabilityBins, float]:
        """Return the bins with the shares that training had in this mix of months, and how many rows those are worth."""
        assert self.seasons
        counts = np.array(self.seasons.by_month[name], dtype=float)
        whole = counts.sum(axis=0)
        known = np.array([each if each.sum() >= MIN_MONTH_ROWS else whole for each in [*counts, whole]])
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
