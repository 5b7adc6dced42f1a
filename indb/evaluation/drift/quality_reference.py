"""The figures of a model's own test that its later quality is compared with.

They are shares of rows, or means of capped errors, so no single large error can move them far.
"""

import math
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from indb.core.arrays import Flags, Floats
from indb.core.rounding import round_significant
from indb.data.columns.spread import Spread, spreads
from indb.data.rows.rows import Rows
from indb.evaluation.results import Curve, Evaluation, Figures, Residuals
from indb.evaluation.scored import ACTUAL, PREDICTED, ScoredRows
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Level

TARGET = q.cast(ACTUAL, "DOUBLE")
ERROR = q.sub(TARGET, q.cast(PREDICTED, "DOUBLE"))
SIZE_QUANTILES = (0.5, 0.8, 0.95, 0.99)
TARGET_QUANTILES = (0.5, 0.9, 0.99)
OUTERMOST_ROWS = 3
FAR_ERROR_FACTOR = 2
"""An error is far out if it is this many times the largest in the test, the outermost rows aside."""
RANGE_MARGINS = (0.25, 4)
"""The target's range is widened by these multiples of each end's distance from the median. A long tail
passes the first margin now and then, but seldom the second."""
MAX_TARGET_ROWS = 50_000
MIN_SHARED_ROWS = 20
ROUNDING = 1e-4
"""Errors that differ by less than this part of the target's spread count as equal."""

Side = Literal["size", "above", "below"]


class Band(Struct):
    """The test rows whose probability of a class was at least `low` and below `high`."""

    label: Level
    low: float | None
    high: float | None
    rows: float
    actual: float
    """The share of them that were of the class."""
    predicted: float
    """Their mean probability."""


class Cut(Struct, frozen=True):
    """The share of the rows in which a value was beyond a limit. An error is actual minus predicted."""

    side: Side
    """Whether the value's size was above the limit, or the value itself was above or below it."""
    limit: float
    share: float


class Losses(Struct):
    """Means of errors whose size is capped at `limit`."""

    limit: float
    mean: float
    """The target's mean, which is what the baseline predicts."""
    bias: float
    squared: float
    baseline: float
    """The baseline's squared error."""

    @classmethod
    def uncapped(cls, metrics: Figures) -> "Losses":
        squared, r2 = (metrics.get("rmse") or 0.0) ** 2, metrics.get("r2")
        variance = 0.0 if r2 is None or r2 == 1 else squared / (1 - r2)
        return cls(math.inf, math.nan, metrics.get("bias") or 0.0, squared, variance)


class TargetShares(Struct):
    """How a numeric target was distributed in the training rows."""

    rows: int
    cuts: list[Cut]
    ranges: list[tuple[Cut, Cut]]
    """A cut below and one above its range, for each margin."""


class QualityReference(Struct, omit_defaults=True):
    rows: int
    metrics: Figures
    class_rows: list[float] = []
    bands: list[Band] = []
    error_cuts: list[Cut] = []
    losses: Losses | None = None
    target: TargetShares | None = None

    def shareable(self) -> "QualityReference | None":
        """The edge between two bands is the score of a row, so only the bands of all rows are shared."""
        whole = [each for each in self.bands if each.low is None and each.high is None]
        return structs.replace(self, bands=whole) if self.rows >= MIN_SHARED_ROWS else None


def quality_reference(estimate: Evaluation) -> QualityReference:
    """What an estimate alone tells. Its grid of residuals gives coarser cuts than `with_errors` does."""
    reference = QualityReference(estimate.rows, estimate.metrics, [sum(row) for row in estimate.confusion])
    for curve in estimate.curves:
        reference.bands += _bands(curve, is_halved=len(estimate.labels) == 2)
    if estimate.residuals:
        reference.error_cuts = _grid_cuts(estimate.residuals)
    return reference


def _bands(curve: Curve, is_halved: bool) -> list[Band]:
    """All rows, and the two halves that expect equally many cases. Those show probabilities that are right
    on average, but too sure or not sure enough."""
    if not curve.score_sums:
        return []
    sums = np.column_stack([curve.flagged, curve.true_positives, curve.score_sums])

    def band(low: float | None, high: float | None, own: Floats) -> Band:
        rows, actual, predicted = own.tolist()
        return Band(curve.label, low, high, rows, actual / rows, predicted / rows)

    bands, middle = [band(None, None, sums[-1])], int(np.searchsorted(sums[:, 2], sums[-1, 2] / 2))
    if is_halved and middle < len(sums) - 1:
        # The rows at the threshold must stay above it when their probability is rounded otherwise.
        cut = curve.thresholds[middle] * (1 - 1e-6)
        bands += [band(cut, None, sums[middle]), band(None, cut, sums[-1] - sums[middle])]
    return bands


def with_errors(
    reference: QualityReference, scored: ScoredRows, estimate: Evaluation, training: Rows
) -> QualityReference:
    """Add what a regression's test rows tell of its errors, and its training rows of the target."""
    engine = scored.engine
    errors, sizes, actuals = spreads(engine, scored.source, [ERROR, q.call("ABS", ERROR), TARGET], 0)
    sample = training.sample(MAX_TARGET_ROWS, "target")
    named_target = q.named(scored.target.value(engine.dialect), ACTUAL.name)
    [values] = spreads(engine, sample.select([named_target]), [TARGET], 0)
    rounding = ROUNDING * (estimate.baseline.get("mae") or 0.0)
    far = _cut(sizes, "size", FAR_ERROR_FACTOR * _ends(sizes)[1], rounding)
    cuts = [_cut(sizes, "size", _quantile(sizes, each), rounding) for each in SIZE_QUANTILES]
    cuts += [far, *(_cut(errors, side, _quantile(errors, 0.5), rounding) for side in ("above", "below"))]
    return structs.replace(
        reference,
        error_cuts=list(dict.fromkeys(cuts)),
        losses=_capped_losses(errors, actuals, far.limit) if far.limit else None,
        target=_target_shares(values, rounding),
    )


def _capped_losses(errors: Spread, actuals: Spread, limit: float) -> Losses:
    mean = float(np.average(np.clip(actuals.middles, *_ends(actuals)), weights=actuals.counts))
    capped, misses = (np.clip(each, -limit, limit) for each in (errors.middles, actuals.middles - mean))
    bias, squared = (float(np.average(each, weights=errors.counts)) for each in (capped, capped**2))
    return Losses(limit, mean, bias, squared, float(np.average(misses**2, weights=actuals.counts)))


def _target_shares(values: Spread, rounding: float) -> TargetShares:
    median, (low, high) = _quantile(values, 0.5), _ends(values)
    cuts = [_cut(values, "above", _quantile(values, each), rounding) for each in TARGET_QUANTILES]
    cuts += [_cut(values, "below", _quantile(values, 1 - each), rounding) for each in TARGET_QUANTILES]
    ranges = [
        (
            _cut(values, "below", low - margin * (median - low), rounding),
            _cut(values, "above", high + margin * (high - median), rounding),
        )
        for margin in RANGE_MARGINS
    ]
    return TargetShares(values.present, list(dict.fromkeys(cuts)), ranges)


def _quantile(spread: Spread, share: float) -> float:
    """It is never one of the outermost rows."""
    return float(np.clip(_ranked(spread, share * spread.present), *_ends(spread)))


def _ends(spread: Spread) -> tuple[float, float]:
    """The range without the outermost rows, which may be slips."""
    left_out = min(OUTERMOST_ROWS, (spread.present - 1) // 2)
    return _ranked(spread, left_out + 1), _ranked(spread, spread.present - left_out)


def _ranked(spread: Spread, rank: float) -> float:
    """The value of a rank. The last run may end in a slip, so it stands for its lowest value."""
    run = int(np.searchsorted(np.cumsum(spread.counts), rank))
    return float((spread.lows if run == len(spread.counts) - 1 else spread.highs)[run])


def _cut(spread: Spread, side: Side, value: float, rounding: float) -> Cut:
    """Its limit has three digits, and is at least `rounding` beyond the value, so it is no row's own."""
    sign = -1 if side == "below" else 1
    value = sign * value + rounding
    step = 10.0 ** max(math.floor(math.log10(abs(value))) - 2, -300) if value else 1.0
    limit = sign * round_significant(math.ceil(value / step) * step, 3)
    return Cut(side, limit, _share(spread, spread.lows < limit if side == "below" else spread.highs > limit))


def _share(spread: Spread, is_counted: Flags) -> float:
    return float(spread.counts[is_counted].sum() / spread.present)


def _grid_cuts(grid: Residuals) -> list[Cut]:
    """The grid's edges lie evenly on both sides of 0."""
    edges, middle = grid.residual_edges, len(grid.residual_edges) // 2
    _, cells, rows = np.array(grid.cells).T
    shares = np.bincount(cells.astype(int), rows, len(edges) - 1) / rows.sum()
    cuts = [
        Cut("size", edges[middle + steps], float(1 - shares[middle - steps : middle + steps].sum()))
        for steps in (1, 3, 6)
    ]
    cuts.append(Cut("above", edges[middle + 1], float(shares[middle + 1 :].sum())))
    cuts.append(Cut("below", edges[middle - 1], float(shares[: middle - 1].sum())))
    return cuts
