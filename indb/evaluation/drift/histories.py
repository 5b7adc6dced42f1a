"""How far time alone can move an aggregate of a related table, as the histories that it covers lengthen.

Time gives each column a band of plausible distributions. New rows are compared with the nearest one in that band.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.data.columns.values import read_number
from indb.data.rows.rows import Rows
from indb.evaluation.drift.bins import StabilityBins, range_text
from indb.evaluation.drift.periods import DriftPeriods
from indb.model.derivation import Ageing, DerivedColumns
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

SAMPLE_ROWS = 2_000
MAX_STRETCH = 20.0
"""However much longer the histories are, they explain no growth beyond this factor."""
MAX_MEDIAN_SHIFT = 0.2
"""The median of an average may move past this share of the training rows, as short histories stop scattering it."""
_TIME, _PERIOD = q.column("time"), q.column("period")


class Histories(Struct):
    """When the training rows were taken (--as-of), and how long their histories were by then."""

    mean_time: float
    margin: float
    """Two standard deviations of the time. Any one period may differ from the training rows' mean by this much."""
    lengths: dict[str, float]
    """For each column, the mean time since the first related row."""


def measure_histories(rows: Rows, features: Sequence[Feature], derived: DerivedColumns) -> Histories | None:
    ageing = {each.name: own for each in features if (own := derived.ageing(each.name))}
    if not ageing:
        return None
    time = read_number(rows.dialect, next(iter(ageing.values())).as_of)
    with rows.engine.scratch():
        sample = rows.engine.work.create(rows.sample(SAMPLE_ROWS, "histories").select([q.star()]))
        steps = ScoringSteps(sample, rows.dialect)
        lengths = derived.history_lengths(steps, ageing)
        means = [q.call("AVG", each) for each in (time, *lengths.values())]
        [(deviation, mean, *found)] = rows.engine.rows(
            q.select([q.call("STDDEV_POP", time), *means], steps.query)
        )
    known = {name: float(each) for name, each in zip(lengths, found, strict=True) if each}
    # Rounded, because engines add up in different orders.
    figures = {name: float(f"{each:.6g}") for name, each in known.items()}
    return None if mean is None else Histories(round(mean, 2), round(2 * deviation, 2), figures)


def elapsed_times(histories: Histories, rows: Rows, as_of: Column, periods: DriftPeriods) -> Floats:
    """Return how long after the training rows each period is, on average."""
    named = [q.named(periods.index, _PERIOD.name), q.named(read_number(rows.dialect, as_of), _TIME.name)]
    means = q.select([_PERIOD, q.call("AVG", _TIME)], rows.select(named), group_by=[_PERIOD])
    elapsed = np.zeros(len(periods.labels))
    for period, mean in rows.engine.rows(means):
        elapsed[period] = 0.0 if mean is None else mean - histories.mean_time
    return elapsed


@dataclass(frozen=True)
class TimeBand:
    """The distributions that one column can have come to by time alone."""

    ageing: Ageing
    histories: Histories
    elapsed: Floats
    training: StabilityBins

    def _span(self, period: int | None) -> tuple[float, float]:
        """Return by how much a period's histories may be longer than in training, and by how much shorter."""
        own = self.elapsed if period is None else self.elapsed[period : period + 1]
        margin = self.histories.margin
        return max(float(own.max()) + margin, 0.0), max(margin - float(own.min()), 0.0)

    def _stretches(self, period: int | None) -> tuple[float, float]:
        """Return the same as factors of at least 1."""
        longer, shorter = self._span(period)
        if not (length := self.histories.lengths.get(self.training.feature.name)):
            return MAX_STRETCH if longer else 1.0, MAX_STRETCH if shorter else 1.0
        return min(1 + longer / length, MAX_STRETCH), 1 / max(1 - shorter / length, 1 / MAX_STRETCH)

    def bins(self) -> StabilityBins:
        """Return the training bins with further codes, which tell plausible growth from a jump."""
        edges, (stretch, _) = self.training.edges, self._stretches(None)
        assert edges is not None
        if self.ageing.kind in ("age", "recency"):
            return self.training.with_codes_at(edges + self._span(None)[0] / self.ageing.unit)
        return self.training.with_codes_at(edges * stretch)

    def nearest(self, bins: StabilityBins, counts: Floats, period: int | None) -> StabilityBins:
        """Return a bin for each code of `bins`, with the plausible shares that are nearest to these `counts`."""
        assert bins.edges is not None and bins.slack is not None
        now = np.cumsum(counts[1:])[:-1] / max(counts[1:].sum(), 1)
        up_to = np.maximum.accumulate(np.clip(now, *self._limits(bins.edges, period)))
        # Longer histories are less often empty.
        missing, (longer, shorter) = bins.feature.missing_share, self._stretches(period)
        least, most = 1 - (1 - missing) * longer, 1 - (1 - missing) / (shorter if missing else 1)
        missing = float(np.clip(counts[0] / counts.sum(), least, most))
        shares = np.append(missing, np.diff([0, *up_to, 1]) * (1 - missing))
        ends = pairwise([-np.inf, *bins.edges.tolist(), np.inf])
        labels = ["NULL", *(range_text(*each, bins.feature.kind) for each in ends)]
        codes, slack = np.arange(len(labels)), bins.slack[bins.bin_of_code]
        return replace(bins, labels=labels, shares=shares, bin_of_code=codes, unseen_bins=[], slack=slack)

    def _trained(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the least and the most that the share of training values up to each value can have been."""
        edges, shares = self.training.edges, self.training.shares
        assert edges is not None and shares is not None
        up_to = np.cumsum(shares[1:])[self.training.bin_of_code[1:] - 1] / shares[1:].sum()
        rounding = 1e-12 * np.abs(
            np.nan_to_num(values)
        )  # an edge that was stretched must shrink back to itself
        least = np.append(0, up_to)[np.searchsorted(edges, values + rounding, side="right")]
        return least, up_to[np.searchsorted(edges, values - rounding)]

    def _limits(self, edges: Floats, period: int | None) -> tuple[Floats, Floats]:
        """Return the least and the most share of the values that can now lie at or below each edge."""
        kind, (longer, shorter) = self.ageing.kind, self._stretches(period)
        least, most = self._trained(edges)
        if kind in ("age", "recency"):  # these gain at most a day each day
            gained, lost = (each / self.ageing.unit for each in self._span(period))
            least_now = self._trained(edges - gained)[0]
            if kind == "recency":  # the lapsed pile up, but the active remain
                least_now = np.maximum(least_now, least / longer)
            return least_now, self._trained(edges + lost)[1]
        known = self.training.feature.distribution
        assert known is not None
        if kind == "average" and known.shares[0] <= 0.5:
            # It draws together, so it keeps only its range, and roughly its median.
            leeway = MAX_MEDIAN_SHIFT * (1 - 1 / max(longer, shorter))
            return (
                np.select([edges >= known.high, least >= 0.5 + leeway], [least, 0.5], 0.0),
                np.select([edges < known.low, most <= 0.5 - leeway], [most, 0.5], 1.0),
            )
        is_either = kind in ("average", "spread")
        falls = kind == "lowest" or (kind in ("total", "window") and min(known.edges, default=0) < 0)
        rises = kind != "lowest" and not (falls and max(known.edges, default=0) < 0)
        up = max(longer if rises or is_either else 1, shorter if falls or is_either else 1)
        down = max(longer if falls or is_either else 1, shorter if rises or is_either else 1)
        # A history that is n times as long passes n times a value only if one of its n parts passes that value.
        above = 1 - self._trained(np.where(edges > 0, edges / up, edges * up))[0]
        below = self._trained(np.where(edges > 0, edges * down, edges / down))[1]
        return np.maximum(1 - up * above, 0), np.minimum(down * below, 1)
