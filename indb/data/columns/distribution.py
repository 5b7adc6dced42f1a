"""A summary of a number's distribution in training, in a few figures that disclose no row."""

import math
import sys

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.core.rounding import round_significant
from indb.data.columns.edges import DAY, short_between
from indb.data.columns.spread import Spread
from indb.sqlgen.kinds import TEMPORAL, Kind

BINS = 10
MIN_BIN_ROWS = 5
MIN_BIN_SHARE = 0.001
"""The smallest share of the rows in a bin. A large table's `Spread` is no finer than this."""
TAIL_ROWS = 20
"""The spacing of this many outermost values is used to estimate how far a tail reaches."""
OTHER_SCALE = 10
"""A value this many times smaller or larger than the typical one is tiny or huge."""


class Distribution(Struct, frozen=True):
    """The distribution of the values that are not missing. Dates and times count seconds."""

    low: float
    high: float
    """`low` and `high` are the training range. It is rounded outward, and a few stray values do not widen it."""
    edges: list[float]
    shares: list[float]
    """The share of each bin, which holds the values above the edge before it and up to its own."""
    typical: float
    """About the median size of the values other than 0."""
    tiny_share: float
    huge_share: float
    """`tiny_share` and `huge_share` are shares of the values other than 0. OTHER_SCALE says what is tiny or huge."""
    below_share: float = 0.0
    above_share: float = 0.0
    """The shares of stray values outside the range. They also count in the outer bins' `shares`."""
    is_serial: bool = False
    """Whether the values are serial numbers: whole, and repeated far less often than a measure would be."""
    is_range_robust: bool = False
    """False if single rows set the range, as in format 2, or in a column of very few values."""
    has_lone_value: bool = False
    """Whether only one row has a value, or all rows but one have the same. A mean then gives that value away."""

    def __post_init__(self) -> None:
        shares = [*self.shares, self.tiny_share, self.huge_share, self.below_share, self.above_share]
        if len(self.shares) != len(self.edges) + 1 or not all(0 <= share <= 1 for share in shares):
            raise ValueError("a column's shares do not match its bins")
        if self.edges != sorted(self.edges) or self.low > self.high or self.typical < 0:
            raise ValueError("a column's bins are out of order")

    def shareable(self) -> "Distribution | None":
        """Return the summary if a role that cannot read the training rows may see it."""
        return self if self.is_range_robust else None


def clamped(value: float) -> float:
    return min(max(value, -sys.float_info.max), sys.float_info.max)


def distribution(spread: Spread, kind: Kind) -> Distribution:
    lows, highs, up_to = spread.lows, spread.highs, np.cumsum(spread.counts)
    ends = _bin_ends(spread)
    edges = [_edge_between(float(highs[end]), float(lows[end + 1]), kind) for end in ends]
    shares = np.diff([0, *up_to[ends], spread.present]) / spread.present
    low, high = _range(spread, kind)
    low, high = min([low, *edges]), max([high, *edges])
    below, above = (
        round(float(spread.counts[is_outside].sum() / spread.present), 6)
        for is_outside in (lows < low, highs > high)
    )
    is_serial = kind == "integer" and _is_serial(spread, high - low)
    has_lone_value = spread.distinct <= 2 and bool((spread.counts == 1).any())
    figures = (*_typical_size(spread), below, above, is_serial, spread.present >= TAIL_ROWS, has_lone_value)
    return Distribution(low, high, edges, shares.round(6).tolist(), *figures)


def _bin_ends(spread: Spread) -> list[int]:
    """Return the index of each bin's last run, except for the last bin.

    A value that fills a bin has it to itself, and the other values share about ten more. So an amount that is mostly 0
    still has bins for the rest.
    """
    counts, rows, up_to = spread.counts, spread.present, np.cumsum(spread.counts)[:-1]
    others = int(counts[counts < rows / BINS].sum())
    size, start, ends = max(others / BINS, MIN_BIN_ROWS, MIN_BIN_SHARE * rows), 0, []
    # Rounding alone sets 0.1 + 0.2 apart from 0.3, so no edge goes between such values.
    are_apart = ~np.isclose(spread.highs[:-1] / 2, spread.lows[1:] / 2, rtol=1e-14, atol=0)
    may_end = are_apart & (rows - up_to >= MIN_BIN_ROWS)
    needed = np.where(counts[1:] >= size, MIN_BIN_ROWS, size)
    while (is_due := may_end & (up_to - start >= needed)).any():
        ends.append(int(is_due.argmax()))
        start = up_to[ends[-1]]
    return ends


def _edge_between(low: float, high: float, kind: Kind) -> float:
    """Return a round value between two neighbours. For real numbers it keeps clear of both, so that they stay on their
    own sides even as 4-byte floats. Only 0 is exact in every type."""
    if kind in TEMPORAL or kind == "integer" or low <= 0 < high:
        return short_between(low, high, kind)
    margin = high / 4 - low / 4
    return short_between(low + margin, high - margin, kind) if low + margin < high - margin else low


def _range(spread: Spread, kind: Kind) -> tuple[float, float]:
    """Estimate the range without the outermost few values, which may be typing slips."""
    low = -_tail_end(-spread.highs, spread.counts)
    high = _tail_end(spread.lows[::-1], spread.counts[::-1])
    return _round_outward(min(low, high), max(low, high), kind)


def _tail_end(values: Floats, counts: Integers) -> float:
    """Estimate where the upper tail of these descending values ends. It does not cross 0 or 1 unless a value does."""
    up_to = np.cumsum(counts)
    outer_rows = min(MIN_BIN_ROWS, math.ceil(up_to[-1] / 4))
    outer_index = int(np.searchsorted(up_to, outer_rows))
    inner_rows = min(up_to[outer_index] * TAIL_ROWS / MIN_BIN_ROWS, math.ceil(up_to[-1] / 2))
    # A value that many rows hold is a limit, and no tail goes past it.
    is_limit = counts[outer_index] >= max(TAIL_ROWS, 3 * MIN_BIN_SHARE * up_to[-1])
    inner_index = outer_index if is_limit else max(int(np.searchsorted(up_to, inner_rows)), outer_index)
    outer, inner = float(values[outer_index]), float(values[inner_index])
    end = clamped(outer + 1.5 * (outer - inner))
    return min([end, *(limit for limit in (0.0, 1.0) if values[0] <= limit)])


def _round_outward(low: float, high: float, kind: Kind) -> tuple[float, float]:
    """Round a range outward, to a step of a hundredth to a tenth of its width, and at least a day or an hour."""
    unit = (3600 if kind == "time" else DAY) if kind in TEMPORAL else 1
    width = clamped(high - low) or abs(high) or 1
    is_whole = kind in TEMPORAL or kind == "integer"
    power = max(math.floor(math.log10(width) - math.log10(unit * 10)), 0 if is_whole else -300)
    step = unit * 10.0**power
    # For real numbers, the bound is kept slightly off the value, so that the value stays inside even as a 4-byte float.
    below, above = (
        rounded(value / step + (0 if is_whole or value in (0, 1) else sign * 0.01))
        for rounded, value, sign in ((math.floor, low, -1), (math.ceil, high, 1))
    )
    rounded_low, rounded_high = (clamped(round_significant(each * step, 15)) for each in (below, above))
    return min(rounded_low, low), max(rounded_high, high)


def _is_serial(spread: Spread, width: float) -> bool:
    repeats, repeats_by_chance = spread.present - spread.distinct, spread.present**2 / (2 * (width + 1))
    return repeats_by_chance >= 20 and repeats <= min(repeats_by_chance / 5, spread.present / 10)


def _typical_size(spread: Spread) -> tuple[float, float, float]:
    sizes = np.maximum(np.abs(spread.lows), np.abs(spread.highs))
    order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
    sizes, counts = sizes[order], spread.counts[order]
    if counts.sum() < MIN_BIN_ROWS:
        return 0.0, 0.0, 0.0
    typical = clamped(round_significant(sizes[np.searchsorted(np.cumsum(counts), counts.sum() / 2)], 1))
    tiny, huge = sizes < typical / OTHER_SCALE, sizes > typical * OTHER_SCALE
    tiny_share, huge_share = (round(float(counts[each].sum() / counts.sum()), 6) for each in (tiny, huge))
    return typical, tiny_share, huge_share
