"""Discretising a number: joining its fine bins into the intervals that the classes justify."""

import numpy as np

from indb.core.arrays import Floats


def _bits(counts: Floats) -> Floats:
    """Return the entropy of each row of class counts, times the row's total."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)
    return np.asarray(-(counts * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1))


def interval_starts(counts: Floats) -> list[int]:
    """Return the first bin of each interval, given counts of shape (bins, classes).

    This is Fayyad and Irani's MDL method: cut where entropy falls most, while the bits saved exceed the bits
    that it takes to describe the cut.
    """
    starts, waiting = [0], [(0, len(counts))]
    while waiting:
        low, high = waiting.pop()
        filled = low + np.flatnonzero(counts[low:high].any(axis=1))
        if len(filled) < 2:
            continue
        left = np.cumsum(counts[filled], axis=0)
        whole, left = left[-1], left[:-1]
        right = np.maximum(whole - left, 0)
        saved = _bits(whole) - _bits(left) - _bits(right)
        best = int(np.argmax(saved >= saved.max() - 1e-10 * whole.sum()))  # a near-tie goes to the lowest cut
        class_counts = (whole, left[best], right[best])
        tables = [np.count_nonzero(each) * _bits(each) / max(each.sum(), 1e-300) for each in class_counts]
        classes = int(np.count_nonzero(whole))
        cost = np.log2(len(saved)) + np.log2(3.0**classes - 2) - tables[0] + tables[1] + tables[2]
        if saved[best] > max(cost, 0):
            cut = int(filled[best]) + 1
            starts.append(cut)
            waiting += [(low, cut), (cut, high)]
    return sorted(starts)
