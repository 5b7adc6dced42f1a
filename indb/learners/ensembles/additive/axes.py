"""The bins along one side of a term, and the windows of neighbouring bins that learn together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from indb.core.arrays import Array, Floats, Integers
from indb.data.bins import bin_ends
from indb.data.columns.feature import Feature

MIN_BIN_ROWS = 3
WIDTH_RATIO = 3
"""Each size of window is this many times as wide as the next. It slides by this part of its width."""
CURVE_SMOOTHNESS, PAIR_SMOOTHNESS = 1.75, 1.25
"""The prior weight of a size of window is its share of the axis to this power, so narrow ones need more evidence."""
LEVEL_PRIOR = 0.5
"""The prior weight of a bin without an order, which is a window by itself."""


@dataclass(frozen=True)
class Axis:
    """Bin 0 is for missing values. A category's last bin is for pooled levels, and for those first seen at scoring."""

    bin_of_code: Integers
    bin_of_row: Array
    ordered: slice
    """The bins that have an order."""
    windows: Integers
    """Shape (windows, 2): each one's first bin, and the bin after its last."""
    priors: Floats

    @cached_property
    def size(self) -> int:
        return int(self.bin_of_code.max()) + 1


def no_axis(rows: int) -> Axis:
    """Return the second axis of a curve, which has one bin."""
    return Axis(np.zeros(1, np.int64), np.zeros(rows, np.uint16), slice(0), np.array([[0, 1]]), np.ones(1))


def curve_axis(feature: Feature, codes: Array, code_count: int) -> Axis:
    """Give each level a bin. A number's bins are joined until each has a few rows."""
    if feature.is_category:
        return _axis(feature, np.arange(code_count), codes, CURVE_SMOOTHNESS)
    counts = np.bincount(codes, minlength=code_count)[1:]
    ends, filled, left = [], 0, int(counts.sum())
    for code, count in enumerate(counts.tolist()):
        filled, left = filled + count, left - count
        if min(filled, left) >= MIN_BIN_ROWS:
            ends.append(code)
            filled = 0
    return _axis(feature, _joined(ends, len(counts)), codes, CURVE_SMOOTHNESS)


def pair_axis(feature: Feature, curve: Axis, max_bins: int) -> Axis:
    """Join a curve's bins into fewer. The codes of this axis are the curve's bins."""
    counts = np.bincount(curve.bin_of_row, minlength=curve.size)
    own = counts[1 : curve.size - feature.is_category]
    if len(own) <= max_bins:
        bin_of_code = np.arange(curve.size)
    elif feature.is_category and not feature.ordered:
        bin_of_code = np.append(0, np.full(curve.size - 1, max_bins + 1))
        bin_of_code[1 + np.sort(np.argsort(-own, kind="stable")[:max_bins])] = np.arange(1, max_bins + 1)
    else:
        bin_of_code = _joined(bin_ends(own, max_bins), len(own))
        if feature.is_category:
            bin_of_code = np.append(bin_of_code, bin_of_code[-1] + 1)
    return _axis(feature, bin_of_code, curve.bin_of_row, PAIR_SMOOTHNESS)


def _joined(ends: list[int], count: int) -> Integers:
    """Return the bin of the missing code and of `count` ordered ones, where a bin closes after each of the `ends`."""
    return np.append(0, 1 + np.searchsorted(ends, np.arange(count)))


def _axis(feature: Feature, bin_of_code: Integers, codes: Array, smoothness: float) -> Axis:
    bin_of_row, size = bin_of_code.astype(np.uint16)[codes], int(bin_of_code.max()) + 1
    has_order = feature.ordered or not feature.is_category
    ordered = slice(1, size - feature.is_category if has_order else 1)
    alone = np.flatnonzero(np.bincount(bin_of_row, minlength=size))
    alone = alone[(alone < ordered.start) | (alone >= ordered.stop)]
    windows, priors = [np.column_stack([alone, alone + 1])], [np.full(len(alone), LEVEL_PRIOR)]
    count = width = ordered.stop - ordered.start
    while width:
        # Windows slide past both ends, so that every bin is in equally many. The widest are the sides of all cuts.
        stride = 1 if width == count else max(width // WIDTH_RATIO, 1)
        starts = np.arange(stride - width, count, stride)
        windows.append(ordered.start + np.column_stack([starts, starts + width]).clip(0, count))
        priors.append(np.full(len(starts), stride / width * (width / count) ** smoothness))
        width = 0 if width == 1 else max(round(width / WIDTH_RATIO), 1)
    return Axis(bin_of_code, bin_of_row, ordered, np.vstack(windows), np.concatenate(priors))
