"""The tails of a numeric column: where a long one starts, and which values lie far from all others."""

import re
import sys
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.data.columns.spread import Spread, quantile

MAX_VALUE = sys.float_info.max / 1e4
"""Values are clipped to this size, so that the distances and multiples below stay finite."""
STRAIGHT_MADS = 4.5
"""A scale is straight within this many MADs of the median, which is 3 standard deviations of a normal column."""
BEND_MADS = 2.0
MAX_FAR_SHARE = 0.01
MAX_CODE_SHARE = 0.05
"""A placeholder such as 999 still counts as far if it makes up at most this share of the values other than the median."""
MAX_LIGHT_TAIL_MADS = 10.0
"""A light tail has its 99th percentile within this many MADs. An exponential column has it at 8."""
MIN_FENCE_RATIO, MAX_FENCE_RATIO = 4.0, 100.0
MIN_EDGE_MADS = 3.0
STAND_IN_QUANTILE = 0.99


class Bend(Struct):
    """A curve that leaves values from `low` to `high` as they are, and grows like a logarithm beyond them.

    Beyond an end it is end + unit * asinh((value - end) / unit), so it keeps the order and has no kink.
    """

    low: float
    high: float
    unit: float

    def undo(self, values: Floats) -> Floats:
        inside = np.clip(values, self.low, self.high)
        with np.errstate(over="ignore"):
            return np.clip(inside + self.unit * np.sinh((values - inside) / self.unit), -MAX_VALUE, MAX_VALUE)


class Fence(Struct):
    """A value beyond `limit` is far from all others, as a typing slip is. It is read as `stand_in`."""

    limit: float
    stand_in: float


@dataclass(frozen=True)
class Tails:
    median: float
    mad: float
    """The median absolute deviation of the values that differ from the median, so that a column which is
    mostly zero has one too."""
    low_fence: Fence
    high_fence: Fence
    is_mostly_median: bool

    @property
    def are_light(self) -> bool:
        """Whether the column has light tails. A skewed or mostly zero column, such as insurance claims, does not."""
        reach = max(self.high_fence.stand_in - self.median, self.median - self.low_fence.stand_in)
        return not self.is_mostly_median and reach <= MAX_LIGHT_TAIL_MADS * self.mad

    @property
    def bend(self) -> Bend:
        reach = STRAIGHT_MADS * self.mad
        return Bend(self.median - reach, self.median + reach, BEND_MADS * self.mad)


def tails(spread: Spread, far_share: float = MAX_FAR_SHARE) -> Tails:
    lows, middles, highs = np.clip([spread.lows, spread.middles, spread.highs], -MAX_VALUE, MAX_VALUE)
    counts = spread.counts.astype(float)
    median = quantile(middles, counts, 0.5)
    differs = middles != median
    mad = quantile(np.abs(middles[differs] - median), counts[differs], 0.5) if differs.any() else 1.0
    # At most this many rows count as far: `far_share` of all rows, and a tenth of those that differ from the median.
    max_far = min(max(1.0, far_share * counts.sum()), counts[differs].sum() / 10)
    varied = counts[differs].sum()
    low_codes, high_codes = (
        counts[end] if _is_surely_code(middles[end]) and counts[end] <= MAX_CODE_SHARE * varied else 0.0
        for end in (0, -1)
    )
    low = _fence(-lows[::-1], -middles[::-1], counts[::-1], -median, mad, max_far + low_codes)
    high = _fence(highs, middles, counts, median, mad, max_far + high_codes)
    low = Fence(0.0 - low.limit, 0.0 - low.stand_in)
    return Tails(median, mad, low, high, bool(varied < counts.sum() / 2))


def _is_surely_code(value: float) -> bool:
    """Whether a value is a placeholder such as 999 even if many rows have it. 99 and 99.99 are too often prices."""
    return bool(re.fullmatch(r"-?999+", f"{value:.15g}"))


def may_be_code(value: float) -> bool:
    """Whether a value is all nines. This looser test is for values already beyond a fence, where 99 is suspect too."""
    return bool(re.fullmatch(r"-?99+(\.9+)?", f"{value:.15g}"))


def _fence(
    highs: Floats, middles: Floats, counts: Floats, median: float, mad: float, max_far: float
) -> Fence:
    """Return the upper fence of ascending runs of values.

    It lies at a multiple of the farthest ordinary value. A long tail has wide gaps by nature, so the multiple grows
    with the length of the tail.
    """
    distances, beyond = highs - median, counts.sum() - np.cumsum(counts)
    in_tail = (distances > 0) & (beyond + counts > max_far)
    tail_start = quantile(distances[in_tail], counts[in_tail], 0.9) if in_tail.any() else mad
    edges = np.maximum(distances, MIN_EDGE_MADS * mad)
    with np.errstate(over="ignore"):
        limits = edges * np.clip(edges / max(tail_start, mad), MIN_FENCE_RATIO, MAX_FENCE_RATIO)
    # A model stores its fences, and a rounded one does not disclose the value of the farthest ordinary row.
    limits = np.exp2(np.round(np.log2(limits) - np.log2(mad)) + np.log2(mad))
    ends_ordinary = (beyond <= max_far) & (np.append(distances[1:], np.inf) > limits)
    ordinary = slice(int(np.argmax(ends_ordinary)) + 1)
    stand_in = quantile(middles[ordinary], counts[ordinary], STAND_IN_QUANTILE)
    return Fence(median + float(limits[ordinary][-1]), stand_in)
