"""The figures of a model's own test that its later quality is compared with.

They are shares of rows, or means of capped errors, so no single large error can move them far.
"""

import math
from collections.abc import Iterable
from statistics import fmean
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
"""An error is far out if it is this many times the test's largest, not counting the OUTERMOST_ROWS."""
RANGE_MARGINS = (0.25, 4)
"""The target's range is widened by these multiples of each end's distance from the median. A long tail
passes the first margin now and then, but seldom the second."""
MAX_TARGET_ROWS = 50_000
MIN_SHARED_ROWS = 20
ROUNDING = 1e-4
"""Errors that differ by less than this share of the target's spread count as equal."""

Side = Literal["size", "above", "below"]


class Band(Struct):
    """The test rows whose probability of a class was at least `low` and below `high`."""

    label: Level
    low: float | None
    high: float | None
    rows: float
    actual: float
    """The share of these rows that were of the class."""
    predicted: float
    """The mean probability of these rows."""


class Tail(Struct, frozen=True):
    """The share of the rows in which an error (actual minus predicted) or the target was beyond a limit."""

    side: Side
    """Which rows count: those whose absolute value is above the limit, or whose value is above or below it."""
    limit: float
    share: float


class Losses(Struct):
    """The mean error and the mean squared errors, with each error's size capped at `limit`."""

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
    cuts: list[Tail]
    ranges: list[tuple[Tail, Tail]]
    """For each of the RANGE_MARGINS, the tails below and above the widened range."""


class QualityReference(Struct, omit_defaults=True):
    rows: int
    metrics: Figures
    class_rows: list[float] = []
    bands: list[Band] = []
    error_cuts: list[Tail] = []
    losses: Losses | None = None
    target: TargetShares | None = None
    rows_per_entity: float | None = None
    """The number of test rows in a test row's entity, averaged over the rows. None if it was not measured."""
    design_effects: dict[str, float] = {}
    """The design effect in each test of quality, if a day's rows are alike or a classifier's rows have entities."""
    promised_auc: float | None = None
    """The AUC that the test rows would have had if their probabilities were exactly right."""

    def shareable(self) -> "QualityReference | None":
        """Return what other roles may see. The edge between two bands is one row's score, so such bands are dropped."""
        whole = [each for each in self.bands if each.low is None and each.high is None]
        return structs.replace(self, bands=whole) if self.rows >= MIN_SHARED_ROWS else None


def quality_reference(estimate: Evaluation) -> QualityReference:
    """Make a reference from an estimate alone. Its grid of residuals gives coarser tails than `with_errors`."""
    reference = QualityReference(estimate.rows, estimate.metrics, [sum(row) for row in estimate.confusion])
    for curve in estimate.curves:
        reference.bands += _bands(curve, is_halved=len(estimate.labels) == 2)
    if estimate.curves and all(each.score_sums for each in estimate.curves):
        groups = (np.diff([each.flagged, each.score_sums], prepend=0) for each in estimate.curves)
        reference.promised_auc = mean_promised_auc(groups)
    if estimate.residuals:
        reference.error_cuts = _grid_tails(estimate.residuals)
    return reference


def mean_promised_auc(classes: Iterable[Floats]) -> float | None:
    """Return the AUC that probabilities promise, which is lower the more alike they are.

    Each class has the rows and the summed probability of groups of rows, from the highest probability down.
    """
    found = []
    for rows, cases in classes:
        others = rows - cases
        if (pairs := cases.sum() * others.sum()) > 0:
            found.append(float(others @ (np.cumsum(cases) - cases / 2) / pairs))
    return round(fmean(found), 6) if found else None


def _bands(curve: Curve, is_halved: bool) -> list[Band]:
    """Return a band of all rows, and with `is_halved` one for each half of the expected cases. The halves reveal
    probabilities that are right on average, but overconfident or underconfident."""
    if not curve.score_sums:
        return []
    sums = np.column_stack([curve.flagged, curve.true_positives, curve.score_sums])

    def band(low: float | None, high: float | None, own: Floats) -> Band:
        rows, actual, predicted = own.tolist()
        return Band(curve.label, low, high, rows, actual / rows, predicted / rows)

    bands, middle = [band(None, None, sums[-1])], int(np.searchsorted(sums[:, 2], sums[-1, 2] / 2))
    if is_halved and middle < len(sums) - 1:
        # The rows at the threshold must stay above it when their probability is rounded differently.
        cut = curve.thresholds[middle] * (1 - 1e-6)
        bands += [band(cut, None, sums[middle]), band(None, cut, sums[-1] - sums[middle])]
    return bands


def with_errors(
    reference: QualityReference, scored: ScoredRows, estimate: Evaluation, training: Rows
) -> QualityReference:
    """Add the distribution of a regression's errors in its test rows, and of its target in its training rows."""
    engine = scored.engine
    errors, sizes, actuals = spreads(engine, scored.source, [ERROR, q.call("ABS", ERROR), TARGET], 0)
    sample = training.sample(MAX_TARGET_ROWS, "target")
    named_target = q.named(scored.target.value(engine.dialect), ACTUAL.name)
    [values] = spreads(engine, sample.select([named_target]), [TARGET], 0)
    rounding = ROUNDING * (estimate.baseline.get("mae") or 0.0)
    far = _tail(sizes, "size", FAR_ERROR_FACTOR * _trimmed_range(sizes)[1], rounding)
    cuts = [_tail(sizes, "size", _quantile(sizes, each), rounding) for each in SIZE_QUANTILES]
    cuts += [far, *(_tail(errors, side, _quantile(errors, 0.5), rounding) for side in ("above", "below"))]
    return structs.replace(
        reference,
        error_cuts=list(dict.fromkeys(cuts)),
        losses=_capped_losses(errors, actuals, far.limit) if far.limit else None,
        target=_target_shares(values, rounding),
    )


def _capped_losses(errors: Spread, actuals: Spread, limit: float) -> Losses:
    mean = float(np.average(np.clip(actuals.middles, *_trimmed_range(actuals)), weights=actuals.counts))
    capped, misses = (np.clip(each, -limit, limit) for each in (errors.middles, actuals.middles - mean))
    bias, squared = (float(np.average(each, weights=errors.counts)) for each in (capped, capped**2))
    return Losses(limit, mean, bias, squared, float(np.average(misses**2, weights=actuals.counts)))


def _target_shares(values: Spread, rounding: float) -> TargetShares:
    median, (low, high) = _quantile(values, 0.5), _trimmed_range(values)
    cuts = [_tail(values, "above", _quantile(values, each), rounding) for each in TARGET_QUANTILES]
    cuts += [_tail(values, "below", _quantile(values, 1 - each), rounding) for each in TARGET_QUANTILES]
    below = [_tail(values, "below", low - margin * (median - low), rounding) for margin in RANGE_MARGINS]
    above = [_tail(values, "above", high + margin * (high - median), rounding) for margin in RANGE_MARGINS]
    ranges = list(zip(below, above, strict=True))
    return TargetShares(values.present, list(dict.fromkeys(cuts)), ranges)


def _quantile(spread: Spread, share: float) -> float:
    """Return a quantile that is never the value of one of the outermost rows."""
    return float(np.clip(_value_at_rank(spread, share * spread.present), *_trimmed_range(spread)))


def _trimmed_range(spread: Spread) -> tuple[float, float]:
    """Return the range without the outermost rows, which may be typing errors."""
    left_out = min(OUTERMOST_ROWS, (spread.present - 1) // 2)
    return _value_at_rank(spread, left_out + 1), _value_at_rank(spread, spread.present - left_out)


def _value_at_rank(spread: Spread, rank: float) -> float:
    """Return the value at a rank. The last run may end in a typing error, so its lowest value is used."""
    run = int(np.searchsorted(np.cumsum(spread.counts), rank))
    return float((spread.lows if run == len(spread.counts) - 1 else spread.highs)[run])


def _tail(spread: Spread, side: Side, value: float, rounding: float) -> Tail:
    """Return the tail beyond a value. The limit is moved out by `rounding` and to three digits, to disclose no row."""
    sign = -1 if side == "below" else 1
    value = sign * value + rounding
    step = 10.0 ** max(math.floor(math.log10(abs(value))) - 2, -300) if value else 1.0
    limit = sign * round_significant(math.ceil(value / step) * step, 3)
    return Tail(side, limit, _share(spread, spread.lows < limit if side == "below" else spread.highs > limit))


def _share(spread: Spread, is_counted: Flags) -> float:
    return float(spread.counts[is_counted].sum() / spread.present)


def _grid_tails(grid: Residuals) -> list[Tail]:
    """Read the errors' tails from a grid of residuals, whose edges are symmetric about 0."""
    edges, middle = grid.residual_edges, len(grid.residual_edges) // 2
    _, cells, rows = np.array(grid.cells).T
    shares = np.bincount(cells.astype(int), rows, len(edges) - 1) / rows.sum()
    cuts = [
        Tail("size", edges[middle + steps], float(1 - shares[middle - steps : middle + steps].sum()))
        for steps in (1, 3, 6)
    ]
    cuts.append(Tail("above", edges[middle + 1], float(shares[middle + 1 :].sum())))
    cuts.append(Tail("below", edges[middle - 1], float(shares[: middle - 1].sum())))
    return cuts
