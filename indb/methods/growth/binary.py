"""Finding binary splits: a threshold on an ordered feature, or a subset of a category's levels."""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.methods.counting.histograms import Histograms
from indb.methods.counting.splits import Splits
from indb.methods.counting.statistics import MANY_LEVELS, ROWS, SQUARES, TINY, Statistics
from indb.methods.growth.criteria import DEVIATION, SQUARED, Criterion
from indb.methods.growth.splits import best_per_node, feature_scores, make_splits

EVERY_SUBSET_UP_TO = 8


@dataclass(frozen=True)
class BinaryFinder:
    criterion: Criterion
    min_leaf: float
    signs: Integers | None = None
    """For each feature: 1 or -1 if its splits must raise or lower the mean (of the last class), else 0."""

    @property
    def whole_nodes(self) -> bool:
        return self.criterion.by_ratio

    def __call__(self, histograms: Histograms) -> Splits | None:
        gain, branch = self.best_of_each(histograms)
        fair_gain = self._subtract_chance_gain(histograms, gain)
        scores = feature_scores(histograms, self.criterion, fair_gain, branch)
        return make_splits(histograms, best_per_node(histograms, scores), branch, scores, gain)

    def best_of_each(self, histograms: Histograms) -> tuple[Floats, Integers]:
        """Return each segment's best gain (-1 if no split is allowed), and each cell's branch under that split."""
        segments, statistics = histograms.segments, histograms.statistics
        unordered = histograms.layout.is_unordered[histograms.feature]
        order = self._level_order(histograms, np.flatnonzero(unordered & (segments.sizes > 2)))
        needed = slice(None if statistics.classes or self.criterion is DEVIATION else SQUARES)
        stats = histograms.stats[needed] if order is None else histograms.stats[needed].take(order, axis=1)
        parent = segments.spread(histograms.totals[needed])
        left = segments.running_sum(stats, histograms.totals[needed])
        gains = self.gains(statistics, left, parent)
        signs = None if self.signs is None else segments.spread(self.signs[histograms.feature])
        if signs is not None:
            gains[_breaks_constraint(statistics, left, parent, signs)] = -1

        # Missing values have the first code, so they have gone left so far. Now try them on the right.
        goes_right = np.zeros(len(gains), dtype=bool)
        members, taken = segments.members(np.flatnonzero(histograms.has_missing & ~unordered))
        if len(members):
            without = left.take(members, axis=1) - taken.spread(stats[:, members[taken.starts]])
            own_parent = parent.take(members, axis=1)
            others = self.gains(statistics, without, own_parent)
            if signs is not None:
                # Splitting off the missing values is never constrained.
                signs[members[taken.starts + taken.sizes - 1]] = 0
                others[_breaks_constraint(statistics, without, own_parent, signs[members])] = -1
            gains[members[taken.starts]] = -1  # this mirrors the last cut in `others`
            goes_right[members] = others > gains[members] * (1 + 1e-9)
            gains[members] = np.maximum(gains[members], others)

        best = segments.first_best(gains)
        branch = (np.arange(len(gains)) > segments.spread(best)).astype(np.int64)
        branch[segments.starts[goes_right[best]]] = 1
        if order is not None:
            branch[order] = branch.copy()
        weight, means = statistics.weights(histograms.totals), statistics.means(histograms.totals)
        rounding = 1e-20 * weight * (means * means).sum(axis=0)
        if statistics.classes and self.criterion is not SQUARED:
            rounding = 1e-13 * weight
        elif self.criterion is DEVIATION:
            rounding = 1e-13 * weight * np.abs(means[0])
        gain = gains[best]
        return np.where((gain > 0) & (gain <= rounding), 0, gain), branch

    def gains(self, statistics: Statistics, left: Floats, parent: Floats) -> Floats:
        min_rows = max(self.min_leaf - 1e-6, 1e-6)
        allowed = (left[ROWS] >= min_rows) & (parent[ROWS] - left[ROWS] >= min_rows)
        return np.where(allowed, self.criterion.binary_gain(statistics, left, parent), -1)

    def _subtract_chance_gain(self, histograms: Histograms, gain: Floats) -> Floats:
        sizes = histograms.segments.sizes
        is_unordered = histograms.layout.is_unordered[histograms.feature]
        many = np.flatnonzero(is_unordered & (sizes > MANY_LEVELS) & (gain > 0))
        if len(many) == 0:
            return gain
        fair = gain.copy()
        by_chance = self.criterion.chance_gain(histograms.statistics, histograms.totals[:, many])
        fair[many] -= (sizes[many] - 1) * by_chance
        return np.where(gain > 0, np.maximum(fair, 0), gain)

    def _level_order(self, histograms: Histograms, chosen: Integers) -> Integers | None:
        """Return an order of the cells in which a good subset of each chosen segment's levels comes first.

        Sorting by the mean finds the best subset for a number or two classes. With more classes, every
        subset of a few levels is tried, and many levels are sorted along their first principal component.
        """
        if len(chosen) == 0:
            return None
        members, segments = histograms.segments.members(chosen)
        statistics, stats = histograms.statistics, histograms.stats.take(members, axis=1)
        if statistics.classes <= 2:
            position = statistics.means(stats)[-1]
        else:
            position = np.zeros(len(members))
            for size in np.unique(np.minimum(segments.sizes, EVERY_SUBSET_UP_TO + 1)).tolist():
                few = size <= EVERY_SUBSET_UP_TO
                alike = np.flatnonzero(segments.sizes == size if few else segments.sizes >= size)
                own, parts = segments.members(alike)
                if few:
                    by_level = stats[:, own].reshape(len(stats), -1, size)
                    position[own] = self._best_subsets(statistics, by_level)
                else:
                    overall = statistics.means(parts.sum(stats[:, own]))
                    gaps = statistics.means(stats[:, own]) - parts.spread(overall)
                    weights = statistics.weights(stats[:, own])
                    along = gaps[:, parts.first_best((gaps * gaps).sum(axis=0) * weights)]
                    for _ in range(8):  # power iteration for the first principal component
                        position[own] = (gaps * parts.spread(along)).sum(axis=0)
                        along = parts.sum(gaps * weights * position[own])
                        along /= np.maximum(np.abs(along).max(axis=0), TINY)
        order = np.arange(len(histograms.keys))
        order[members] = members[segments.sorted_within(position)]
        return order

    def _best_subsets(self, statistics: Statistics, stats: Floats) -> Floats:
        """Try every subset of levels, given sums shaped (sum, segment, level). Return 0 for the levels in the best, else
        1."""
        sums, count, size = stats.shape
        subsets = (np.arange(1, 2 ** (size - 1))[None] >> np.arange(size)[:, None]) & 1
        chosen = []
        step = max(1, 500_000 // (sums * subsets.shape[1]))
        for part in (stats[:, start : start + step] for start in range(0, count, step)):
            parent = np.repeat(part.sum(axis=2), subsets.shape[1], axis=1)
            left = (part @ subsets).reshape(sums, -1)
            gains = self.gains(statistics, left, parent).reshape(-1, subsets.shape[1])
            chosen.append((gains >= gains.max(axis=1, keepdims=True) * (1 - 1e-9)).argmax(axis=1))
        return np.asarray(1.0 - subsets.T[np.concatenate(chosen)].reshape(-1))


def _breaks_constraint(statistics: Statistics, left: Floats, parent: Floats, signs: Integers) -> Flags:
    return np.asarray(signs * (statistics.means(parent)[-1] - statistics.means(left)[-1]) < 0)
