"""Preparing numeric columns for the valley test, so that rounding, NULLs and spikes do not pass for clusters."""

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch
from indb.learners.clusters.evidence import MAX_DISAGREEMENT
from indb.learners.clusters.levels import Attribute
from indb.methods.clustering.sampling import presence

MAX_FEW_VALUES = 10
MIN_SPIKE_SHARE, MIN_SPIKE_RATIO = 0.05, 5
"""A spike, such as the zeros of an amount, has this share of the rows, and this many times as many as its
neighbours."""
MIN_SMOOTHED_SHARE = 0.005
"""A smaller spike is not tested as a level, but from this share on it is smoothed, or it would make a valley."""


def smoothed_numbers(
    rows: EncodedBatch, encoding: Encoding, random: np.random.Generator
) -> tuple[Floats, list[Attribute]]:
    """Return the numbers, of shape (numbers, rows), without the peaks that rounding, NULLs and spikes would make.

    A number that has a spike, or only two values, is also returned as an attribute for the test of levels.
    """
    smoothed, attributes = np.zeros((len(encoding.numbers), len(rows))), []
    flags = presence(encoding, rows)
    for number, values, present, out in zip(encoding.numbers, rows.dense[1:], flags, smoothed, strict=False):
        distinct, counts = np.unique(values[present], return_counts=True)
        if len(distinct) < 2:
            continue
        has_few = len(distinct) <= MAX_FEW_VALUES
        is_spike, is_commonest = _are_spikes(counts, MIN_SMOOTHED_SHARE), values == distinct[counts.argmax()]
        has_spike = not has_few and _are_spikes(counts, MIN_SPIKE_SHARE).any()
        if len(distinct) == 2 or (has_spike and not _repeats_another_number(is_commonest, rows, encoding)):
            attributes.append(Attribute(number.feature, is_commonest.astype(np.int64)))
        known = present if has_few else present & ~np.isin(values, distinct[is_spike])
        out[known] = (_normal_scores if has_few else _undo_rounding)(values[known], random)
        # NULLs and spikes are filled from a normal distribution, because copying other values would magnify their chance peaks.
        out[~known] = random.normal(np.median(out[known]), out[known].std(), np.count_nonzero(~known))
    return smoothed, attributes


def _are_spikes(counts: Integers, min_share: float) -> Flags:
    """Return which of a number's values are spikes, given their counts in the order of the values."""
    neighbours = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    return np.asarray(counts >= np.maximum(min_share * counts.sum(), MIN_SPIKE_RATIO * neighbours))


def _repeats_another_number(in_spike: Flags, rows: EncodedBatch, encoding: Encoding) -> bool:
    """Whether a spike only repeats an ordinary value of another number, as a total is 0 where the visits are."""
    for values, present in zip(rows.dense[1:], presence(encoding, rows), strict=False):
        if not (in_spike & present).any():
            continue
        shared = np.quantile(values[in_spike & present], 0.5, method="lower")
        disagreements = np.count_nonzero((values[present] == shared) != in_spike[present])
        if disagreements <= MAX_DISAGREEMENT * np.count_nonzero(in_spike):
            distinct, counts = np.unique(values[present], return_counts=True)
            if len(distinct) > 2 and not _are_spikes(counts, 0.0)[distinct == shared].any():
                return True
    return False


def _normal_scores(values: Floats, random: np.random.Generator) -> Floats:
    """Replace values by normal ones in the same order, with random ties. Ratings of mostly 1 and 5 are no clusters."""
    ranks = np.lexsort((random.random(len(values)), values)).argsort()
    return np.sort(random.normal(size=len(values)))[ranks]


def _undo_rounding(values: Floats, random: np.random.Generator) -> Floats:
    """Spread each value evenly, up to halfway to the next smaller and the next larger one."""
    distinct, index = np.unique(values, return_inverse=True)
    padded = np.pad(distinct, 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.asarray(edges[index] + random.random(len(values)) * np.diff(edges)[index])
