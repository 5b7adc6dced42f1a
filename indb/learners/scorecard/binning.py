"""Joining a column's fine bins, or its levels, into the few that tell the classes apart.

An array called `counts` has the shape (2, codes): the weight of the other rows, and of the events.
"""

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import MISSING, Feature
from indb.learners.scorecard.fine_bins import FineBins
from indb.learners.scorecard.options import ScorecardOptions
from indb.methods.monotone import isotonic

FIRST_CUT, FURTHER_CUT = 3.0, 6.0
"""The likelihood-ratio statistic that a cut must reach. A cut is the best of many, so chance alone gives about 4."""
NO_BIN = -1
TRUSTED_ROWS, TRUSTED_SHARE = 30, 0.1
"""A bin with fewer rows than both of these keeps only a part of its weight of evidence."""


def weights_of_evidence(counts: Floats, totals: Floats) -> Floats:
    """Return ln(share of the other rows / share of the events) for each bin, shrunk toward 0 for a small bin.

    Half a row of the rarer class, and as great a share of the other, are added to each bin. That alone would leave four
    rows of one class looking like the best bin, so a tiny bin is also shrunk in step with its size.
    """
    shares = counts / np.maximum(totals, 1e-9)[:, None] + 0.5 / max(totals.min(), 0.5)
    trust = np.minimum(counts.sum(axis=0) / min(TRUSTED_ROWS, TRUSTED_SHARE * totals.sum()), 1)
    return np.asarray(trust * np.log(shares[0] / shares[1]))


def join_bins(
    feature: Feature, counts: Floats, fine: FineBins | None, options: ScorecardOptions, sign: int
) -> Integers:
    """Return each code's bin, from 0, or NO_BIN. With a `sign`, the event rate must rise or fall from bin to bin."""
    totals, is_seen = counts.sum(axis=1), counts.sum(axis=0) > 0
    apart = len(fine.special_codes) if fine else int(feature.ordered)
    ordered = np.arange(1, counts.shape[1] - apart)
    codes, handicap = ordered[is_seen[ordered]], 0.0
    if feature.is_category and not feature.ordered:
        evidence = weights_of_evidence(counts[:, codes], totals)
        codes = codes[np.argsort(evidence.round(9), kind="stable")]
        handicap = 0.8  # sorting levels by their rates inflates the statistic by almost this much for each
    bins = np.full(counts.shape[1], NO_BIN)
    if len(codes):
        is_fixed = fine is not None and fine.are_fixed
        starts = (
            range(len(codes)) if is_fixed else _bin_starts(counts[:, codes], totals, options, handicap, sign)
        )
        bins[codes] = np.searchsorted(starts, np.arange(len(codes)), side="right") - 1
        if not handicap:
            bins[ordered] = np.maximum.accumulate(np.maximum(bins[ordered], 0))
    # Special codes, or pooled levels outside an order, and NULL.
    for code in (*range(len(ordered) + 1, counts.shape[1]), MISSING):
        if is_seen[code] and bins[code] == NO_BIN:
            bins[code] = bins.max() + 1
    return bins


def _bin_starts(
    counts: Floats, totals: Floats, options: ScorecardOptions, handicap: float, sign: int
) -> list[int]:
    """Return the first index of each bin. The best cut is made first, for as long as one is significant."""
    sizes, indexes = counts.sum(axis=0), np.arange(counts.shape[1])
    may_cut = np.ones(len(indexes) - 1, dtype=bool)
    if sign:
        pooled = isotonic(sign * counts[1] / sizes, sizes, np.array([indexes[:-1], indexes[1:]]))
        may_cut = np.diff(pooled) > 1e-12
    before = np.pad(np.cumsum(counts, axis=1), [(0, 0), (1, 0)])
    bounds, cuts = np.array([0, len(indexes)]), indexes[1:]
    while len(bounds) <= options.max_bins and len(cuts):
        side = np.searchsorted(bounds, cuts, side="right")
        low, high = bounds[side - 1], bounds[side]
        left, right = before[:, cuts] - before[:, low], before[:, high] - before[:, cuts]
        gains = _deviance(left + right) - _deviance(left) - _deviance(right) - handicap * (high - low - 2)
        shares = ((each / np.maximum(totals, 1e-9)[:, None]).mean(axis=0) for each in (left, right))
        smaller = np.minimum(*shares)
        gains[~may_cut | (cuts == low) | (smaller < options.min_bin_share)] = -np.inf
        if gains.max() < (FIRST_CUT if len(bounds) == 2 else FURTHER_CUT):
            break
        bounds = np.union1d(bounds, [cuts[np.argmax(gains >= gains.max() * (1 - 1e-9))]])
    return [int(start) for start in bounds[:-1]]


def _deviance(counts: Floats) -> Floats:
    shares = counts / np.maximum(counts.sum(axis=0), 1e-300)
    return np.asarray(-2 * (counts * np.log(np.maximum(shares, 1e-300))).sum(axis=0))
