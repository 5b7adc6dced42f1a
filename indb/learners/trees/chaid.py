"""CHAID's splits: merge the values that do not differ significantly, then split on the most significant column.

The histograms of many nodes and features are merged at once, in arrays shaped (sum, segment, group).
"""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.learners.trees.significance import log_bonferroni, log_p_chi_square, log_p_f_test
from indb.methods.counting.histograms import Histograms
from indb.methods.counting.segments import grouped_sums
from indb.methods.counting.splits import Splits
from indb.methods.counting.statistics import CLASS_WEIGHTS, ROWS, SQUARES, TINY, Statistics
from indb.methods.growth.criteria import SQUARED
from indb.methods.growth.splits import best_per_node, make_splits

MAX_GROUPS = 66
"""A column with more values than this at a node starts with its rarest levels, or its neighbouring bins, merged."""
SIZE_CLASSES = (3, 6, 12, 24, MAX_GROUPS)
NUMBERS_AT_ONCE = 1_000_000


def log_p_value(statistics: Statistics, groups: Floats) -> Floats:
    """Test whether the groups along the last axis are alike. Weights are scaled to add up to the effective rows."""
    whole = groups.sum(axis=-1)
    weights, total = statistics.weights(groups), np.maximum(statistics.weights(whole), TINY)
    count = (groups[ROWS] > 0).sum(axis=-1)
    rows = statistics.effective_rows(whole)
    parent = statistics.means(whole)[..., None]
    gaps = (statistics.means(groups) - parent) ** 2 * weights
    if not statistics.classes:
        explained = gaps[0].sum(axis=-1)
        explained = np.where(explained > 1e-20 * whole[SQUARES], explained, 0)
        return log_p_f_test(explained, statistics.squared_error(groups).sum(axis=-1), count, rows)
    statistic = (gaps / np.maximum(parent, 1e-30)).sum(axis=(0, -1)) * rows / total
    return log_p_chi_square(statistic, (count - 1) * ((whole[CLASS_WEIGHTS] > 0).sum(axis=0) - 1))


@dataclass(frozen=True)
class ChaidFinder:
    alpha: float
    min_leaf: int
    bonferroni: bool
    whole_nodes: bool = False

    def __call__(self, histograms: Histograms) -> Splits | None:
        segments, statistics = histograms.segments, histograms.statistics
        ordered = ~histograms.layout.is_unordered[histograms.feature]
        floating = ordered & histograms.has_missing
        first_group = self._first_groups(histograms, ordered)
        sizes = np.maximum.reduceat(first_group, segments.starts) + 1
        scores, gains = np.zeros(len(segments)), np.zeros(len(segments))
        branch = np.zeros(len(histograms.keys), dtype=np.int64)
        for width, chosen in self._batches(sizes, statistics.size):
            members, taken = segments.members(chosen)
            slot = taken.spread(np.arange(len(chosen))) * width + first_group[members]
            sums = grouped_sums(histograms.stats[:, members], slot, len(chosen) * width)
            groups = sums.reshape(-1, len(chosen), width)
            joined = self._merge(statistics, groups, ordered[chosen], floating[chosen])
            alive = groups[ROWS] > 0
            counts = alive.sum(axis=1)
            # Intervals are numbered in order, and a NULL that stayed alone comes after them.
            alone = (floating[chosen] & alive[:, 0])[:, None]
            number = (np.cumsum(alive, axis=1) - 1 - alone) % counts[:, None]
            branch[members] = np.take_along_axis(number, joined, axis=1).reshape(-1)[slot]

            log_p = log_p_value(statistics, groups)
            if self.bonferroni:
                arguments = (sizes[chosen], counts, ordered[chosen], floating[chosen])
                log_p += list(map(log_bonferroni, *(each.tolist() for each in arguments)))
            scores[chosen] = np.where((counts > 1) & (log_p <= np.log(self.alpha)), -log_p, 0)
            parents = np.repeat(statistics.means(histograms.totals[:, chosen]), width, axis=1)
            terms = SQUARED.part(statistics, groups.reshape(len(groups), -1), parents)
            gains[chosen] = terms.reshape(-1, width).sum(axis=1)
        return make_splits(histograms, best_per_node(histograms, scores), branch, scores, gains)

    @staticmethod
    def _first_groups(histograms: Histograms, ordered: Flags) -> Integers:
        group = histograms.segments.ranks()
        for segment in np.flatnonzero(histograms.segments.sizes > MAX_GROUPS).tolist():
            start, size = histograms.segments.starts[segment], histograms.segments.sizes[segment]
            own = slice(start, start + size)
            if ordered[segment]:
                group[own] = -(-group[own] * (MAX_GROUPS - 1) // (size - 1))
            else:
                rank_by_size = np.argsort(np.argsort(-histograms.stats[ROWS, own], kind="stable"))
                group[own] = np.minimum(rank_by_size, MAX_GROUPS - 1)
        return group

    @staticmethod
    def _batches(sizes: Integers, sums: int) -> list[tuple[int, Integers]]:
        batches = []
        for index, width in enumerate(SIZE_CLASSES):
            alike = np.flatnonzero((sizes > 1) & (np.searchsorted(SIZE_CLASSES, sizes) == index))
            step = max(1, NUMBERS_AT_ONCE // (width * width * sums))
            batches += [(width, alike[start : start + step]) for start in range(0, len(alike), step)]
        return batches

    def _merge(self, statistics: Statistics, groups: Floats, ordered: Flags, floating: Flags) -> Integers:
        """Merge groups in place, leaving the absorbed ones empty. Return the group that each has joined."""
        _, count, width = groups.shape
        joined = np.tile(np.arange(width), (count, 1))
        alike = np.full((count, width, width), np.nan)  # filled as pairs come up
        is_later = np.triu(np.ones((width, width), dtype=bool), 1)
        active: Integers = np.arange(count)
        while len(active):
            rows = groups[ROWS, active]
            alive = rows > 0
            rank = np.cumsum(alive, axis=1)
            may_join = (rank[:, None] - rank[:, :, None] == 1) | ~ordered[active, None, None]
            may_join[floating[active], 0] = True
            may_join &= alive[:, None] & alive[:, :, None] & is_later
            segment, one, other = np.nonzero(may_join & np.isnan(alike[active]))
            segment = active[segment]
            pairs = np.stack([groups[:, segment, one], groups[:, segment, other]], axis=-1)
            alike[segment, one, other] = np.round(log_p_value(statistics, pairs), 9)
            log_p = np.where(may_join, alike[active], -np.inf)

            # Once every pair differs, a group that is too small still joins the one most like it.
            settled = log_p.max(axis=(1, 2)) <= np.log(self.alpha)
            small = (alive & (rows < self.min_leaf))[settled]
            log_p[settled] = np.where(small[:, None] | small[:, :, None], log_p[settled], -np.inf)
            flat = log_p.reshape(len(active), -1)
            goes_on = np.isfinite(flat.max(axis=1))
            pair = flat.argmax(axis=1)[goes_on]
            active, keeper, absorbed = active[goes_on], pair // width, pair % width
            swap = floating[active] & (keeper == 0)  # the interval absorbs NULL, and keeps its position
            keeper, absorbed = np.where(swap, absorbed, keeper), np.where(swap, keeper, absorbed)
            groups[:, active, keeper] += groups[:, active, absorbed]
            groups[:, active, absorbed] = 0
            joined[active] = np.where(joined[active] == absorbed[:, None], keeper[:, None], joined[active])
            alike[active, keeper] = alike[active, :, keeper] = np.nan
        return joined
