"""What every search for splits shares: comparing features, and building splits from the branch of each cell."""

from bisect import bisect_right
from typing import Protocol

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.columns.edges import midpoint
from indb.data.columns.feature import MISSING
from indb.methods.counting.histograms import CodeLayout, Histograms
from indb.methods.counting.segments import Segments, grouped_sums
from indb.methods.counting.splits import NO_CUT, SHARED, Splits
from indb.methods.counting.statistics import TINY
from indb.methods.growth.criteria import Criterion, information


class Finder(Protocol):
    @property
    def whole_nodes(self) -> bool:
        """Whether it must see all of a node's features at once."""

    def __call__(self, histograms: Histograms) -> Splits | None:
        """Return the best split of each node that has one, sorted by node."""


def split_information(histograms: Histograms, branch: Integers) -> Floats:
    """Return the entropy of the branches' sizes, for each segment. SHARED rows count as a branch."""
    segments = histograms.segments
    groups = Segments.sized(np.maximum.reduceat(branch, segments.starts) + 2)
    branches = segments.spread(groups.starts) + branch + 1
    bin_weights = histograms.statistics.weights(histograms.stats)
    weights = np.bincount(branches, bin_weights, groups.length)
    return groups.sum(information(weights / groups.spread(histograms.statistics.weights(histograms.totals))))


def feature_scores(
    histograms: Histograms,
    criterion: Criterion,
    gain: Floats,
    branch: Integers,
    averaged: Flags | None = None,
) -> Floats:
    """Return the score by which each segment competes. A gain of -1 marks a segment that has no allowed split.

    `averaged` limits which segments count toward the average gain.
    """
    if not criterion.by_ratio:
        return gain
    nodes = Segments.of(histograms.node)
    allowed = gain >= 0
    rate = gain / histograms.statistics.weights(histograms.totals)
    counts = allowed if averaged is None else allowed & averaged
    average = nodes.sum(np.where(counts, rate, 0)) / np.maximum(nodes.sum(counts.astype(float)), 1)
    good = allowed & (rate >= nodes.spread(average) - 1e-3)  # C4.5 has this tolerance too
    return np.where(good, rate / np.maximum(split_information(histograms, branch), TINY), -1)


def best_per_node(histograms: Histograms, scores: Floats) -> Integers:
    """Return the winning segment of each node that has a positive score."""
    winners = Segments.of(histograms.node).first_best(scores)
    return winners[scores[winners] > 0]


def make_splits(
    histograms: Histograms,
    winners: Integers,
    branch: Integers,
    scores: Floats,
    gains: Floats,
    *,
    min_branches: Integers | None = None,
    share_missing: bool = False,
    observed: bool = False,
) -> Splits | None:
    """Build the splits of the winning segments. `branch` has an entry for each cell, and rises with the code of an
    ordered feature. The other arrays have one for each segment.

    A code that the node never saw goes to the heaviest branch, unless `min_branches` gives every level a branch. With
    `observed`, a threshold is a value of the data rather than a midpoint.
    """
    if len(winners) == 0:
        return None
    members, segments = histograms.segments.members(winners)
    codes, branch, stats = histograms.codes[members], branch[members], histograms.stats.take(members, axis=1)
    counts = np.maximum.reduceat(branch, segments.starts) + 1
    full = np.zeros(len(winners), dtype=np.int64) if min_branches is None else min_branches[winners]
    families = Segments.sized(np.maximum(counts, full))
    child = np.where(branch == SHARED, families.length, segments.spread(families.starts) + branch)
    children = grouped_sums(stats, child, families.length + 1)[:, :-1]
    weights = histograms.statistics.weights(children)
    shares = weights / families.spread(families.sum(weights))
    heaviest = families.first_best(weights) - families.starts
    has_missing = histograms.has_missing[winners]
    missing = np.where(has_missing, branch[segments.starts], heaviest)
    if share_missing:
        children += shares * families.spread(stats[:, segments.starts] * has_missing)
        missing[:] = SHARED

    layout, feature = histograms.layout, histograms.feature[winners]
    by_level = layout.is_unordered[feature] | ((full > 0) & layout.is_category[feature])
    # For each child that another interval follows: its own last code, and the first of the next.
    low, high = np.zeros((2, families.length), dtype=np.int64)
    is_gap = (branch[1:] != branch[:-1]) & (codes[:-1] != MISSING) & (segments.ranks()[1:] > 0)
    gaps = np.flatnonzero(is_gap & ~segments.spread(by_level | (full > 0))[1:])
    low[child[gaps]], high[child[gaps]] = codes[gaps], codes[gaps + 1]
    every_bin = np.flatnonzero(families.ranks() < families.spread(np.where(by_level, 0, full - 1)))
    low[every_bin] = families.ranks()[every_bin] + 1
    high[every_bin] = low[every_bin] + 1
    cuts, thresholds = _cuts(layout, families.spread(feature), low, high, observed)

    route_counts = layout.code_counts[feature] * layout.is_category[feature]
    lists, unseen = Segments.sized(route_counts), np.full(len(winners), SHARED) if share_missing else heaviest
    code = lists.ranks()
    routes = np.where(code <= lists.spread(full), code - 1, lists.spread(unseen))
    listed = segments.spread(by_level)
    routes[(segments.spread(lists.starts) + codes)[listed]] = branch[listed]
    for index in np.flatnonzero((route_counts > 0) & ~by_level).tolist():  # an ordered category
        own, start = cuts[families.starts[index] :][: families.sizes[index]], lists.starts[index]
        levels = np.arange(1, route_counts[index] - 1)
        routes[start + levels] = np.searchsorted(own[own != NO_CUT], levels)
    routes[code == MISSING] = missing[route_counts > 0]
    return Splits(
        histograms.node[winners], feature, scores[winners], gains[winners], missing, families.sizes, route_counts,
        children, shares, cuts, thresholds, routes,
    )  # fmt: skip


def _cuts(
    layout: CodeLayout, feature: Integers, low: Integers, high: Integers, observed: bool
) -> tuple[Integers, Floats]:
    """Return a cut in the middle of each gap between two codes, and its threshold. A `low` of 0 gives no cut."""
    cuts = np.where(low > 0, (low + high - 1) // 2, NO_CUT)
    thresholds = layout.edges[layout.offsets[feature] + cuts]
    for index in np.flatnonzero((low > 0) & layout.lists_values[feature]).tolist():
        bins, first, last = layout.bins[feature[index]], int(low[index]), int(high[index]) - 1
        assert bins is not None and bins.values is not None
        kind = layout.features[feature[index]].kind
        threshold = midpoint(float(bins.values[first - 1]), float(bins.values[last]), kind)
        cuts[index] = bisect_right(bins.values, threshold, first, last)
        thresholds[index] = bins.values[cuts[index] - 1] if observed else threshold
    return cuts, thresholds
