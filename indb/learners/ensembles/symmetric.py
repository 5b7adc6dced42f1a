"""Finding the one split that all the nodes of a level share, for boosting's symmetric trees.

Their statistics are ROWS, the hessian in place of WEIGHT, and one or more gradients from SUM on.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import MISSING
from indb.methods.counting.histograms import DenseHistograms
from indb.methods.counting.segments import TIE, Segments
from indb.methods.counting.splits import NO_CUT, Splits
from indb.methods.counting.statistics import ROWS, TINY, WEIGHT

HESSIAN, GRADIENTS = 0, slice(1, None)
"""The indexes of the hessian and the gradients, once ROWS is left out."""
LEVEL_PENALTY = 3
"""A level's mean gradient is damped by this many times the leaves' penalty, so that rare levels sort to the middle."""


@dataclass(frozen=True)
class SymmetricFinder:
    penalty: float
    """The L2 penalty on a leaf's step."""
    chance_gain: float
    """The average gain of a meaningless split of one node."""
    noise: Callable[[int, Integers], Floats]
    """Returns a standard normal number for each index in the row of all codes, given the level's first node."""
    signs: Integers | None = None
    """For each feature: 1 or -1 if its splits must raise or lower the score, else 0."""
    whole_nodes: bool = False

    def __call__(self, histograms: DenseHistograms) -> Splits | None:
        layout, features, stats = histograms.layout, histograms.features, histograms.stats
        segments, nodes = Segments.sized(layout.code_counts[features]), stats.shape[1]
        totals = stats[:, :, : segments.sizes[0]].sum(axis=2, keepdims=True)
        parent, codes = totals[WEIGHT:], segments.ranks()
        is_unordered = layout.is_unordered[features]
        order = self._level_order(stats[WEIGHT:], parent, segments, np.flatnonzero(is_unordered))
        left = (stats[WEIGHT:] if order is None else stats[WEIGHT:].take(order, axis=2)).copy()
        # Each feature's histogram adds up to the parent, so taking that off restarts the running sum.
        left[:, :, segments.starts[1:]] -= parent
        np.cumsum(left, axis=2, out=left)
        signs = None if self.signs is None else segments.spread(self.signs[features])
        gains = self._gains(left, parent, signs)

        # Missing values have the first code, so they have gone left so far. Now try them on the right.
        has_missing = stats[ROWS][:, segments.starts].any(axis=0)
        goes_right = np.zeros(len(gains), dtype=bool)
        members, taken = segments.members(np.flatnonzero(has_missing & ~is_unordered))
        if len(members):
            missing_cells = taken.spread(stats[WEIGHT:, :, members[taken.starts]])
            if signs is not None:
                # A split of missing values against the rest has no slope.
                signs = signs[members] * (
                    left[HESSIAN].sum(axis=0)[members] < parent[HESSIAN].sum() * (1 - TIE)
                )
            others = self._gains(left.take(members, axis=2) - missing_cells, parent, signs)
            gains[members[taken.starts]] = 0  # this mirrors the last cut in `others`
            goes_right[members] = others > gains[members] * (1 + TIE)
            gains[members] = np.maximum(gains[members], others)

        # A category's gain is reduced by what chance would give it. Noise lets close rivals win in some rounds.
        chance = segments.spread(is_unordered * np.maximum(segments.sizes - 4, 0) / 2)
        noise = self.noise(histograms.first_node, segments.spread(layout.offsets[features]) + codes)
        scores = gains + self.chance_gain * (noise * np.sqrt(nodes) - chance)
        rounding = 1e-9 * self._loss_saved(parent).sum() + 1e-12 * self.chance_gain
        rows = stats[ROWS].sum(axis=0)
        rows = rows if order is None else rows[order]
        # A cut after an empty cell repeats the one before it.
        scores[(gains <= rounding) | (rows == 0)] = -np.inf
        top = scores.max()
        if top == -np.inf:
            return None
        best = int(np.argmax(scores >= top - TIE * abs(top)))

        winner = int(np.searchsorted(segments.starts, best, side="right")) - 1
        own = slice(segments.starts[winner], segments.starts[winner] + segments.sizes[winner])
        branch = (codes[own] > codes[best]).astype(np.int64)
        branch[MISSING] |= goes_right[best]
        if order is not None:
            branch[codes[order[own]]] = branch.copy()
        right = stats[:, :, own] @ branch
        children = np.stack([totals[:, :, 0] - right, right], axis=2).reshape(len(stats), -1)
        heavier = int(2 * right[WEIGHT].sum() > parent[HESSIAN].sum() * (1 + TIE))
        feature = int(features[winner])
        # A code that no row has takes the heavier side, unless thresholds decide its side.
        is_unseen = stats[ROWS, :, own].sum(axis=0) == 0
        if not is_unordered[winner]:
            is_unseen[1 : len(branch) - layout.is_category[feature]] = False
        branch[is_unseen] = heavier
        is_cut = not layout.is_category[feature] and branch[-1]
        routes = branch if layout.is_category[feature] else branch[:0]

        def for_each_node(value: float) -> Integers:
            return np.full(nodes, value)

        cuts = np.zeros(2 * nodes, dtype=np.int64)
        cuts[::2] = codes[best] if is_cut else NO_CUT
        return Splits(
            histograms.first_node + np.arange(nodes),
            for_each_node(feature),
            np.full(nodes, top),
            np.full(nodes, gains[best] / nodes),
            for_each_node(branch[MISSING]),
            for_each_node(2),
            for_each_node(len(routes)),
            children,
            np.zeros(2 * nodes),
            cuts,
            layout.edges[layout.offsets[feature] + cuts],
            np.tile(routes, nodes),
        )

    def _loss_saved(self, sums: Floats) -> Floats:
        """Return, for each cell, twice the fall in the loss that a Newton step brings, summed over the nodes."""
        gradients, hessian = sums[GRADIENTS], sums[HESSIAN] + (self.penalty + TINY)
        if not self.penalty:  # an empty side has only rounding errors
            hessian = np.maximum(hessian, 1e-9)
        squares = gradients[0] ** 2 if len(gradients) == 1 else np.einsum("knc,knc->nc", gradients, gradients)
        squares /= hessian
        return np.asarray(squares.sum(axis=0))

    def _gains(self, left: Floats, parent: Floats, signs: Integers | None) -> Floats:
        if signs is not None:  # a node that would slope the wrong way gains nothing, as if it were not split
            low, high = (each[-1] / (each[HESSIAN] + self.penalty + 1e-9) for each in (left, parent - left))
            left = left * (signs * (high - low) >= 0)
        return self._loss_saved(left) + self._loss_saved(parent - left) - self._loss_saved(parent)

    def _level_order(
        self, sums: Floats, parent: Floats, segments: Segments, chosen: Integers
    ) -> Integers | None:
        """Return the cells, with each chosen feature's levels sorted by the gradient that the nodes leave unexplained."""
        if len(chosen) == 0:
            return None
        members, own = segments.members(chosen)
        cells = sums.take(members, axis=2)
        steps = (parent[GRADIENTS] / (parent[HESSIAN] + self.penalty + TINY))[:, :, 0]
        residuals = cells[GRADIENTS].sum(axis=1) - steps @ cells[HESSIAN]
        means = residuals / (cells[HESSIAN].sum(axis=0) + LEVEL_PENALTY * self.penalty + TINY)
        strongest = own.spread(own.sum(residuals * means).argmax(axis=0))
        order = np.arange(segments.length)
        order[members] = members[own.sorted_within(means[strongest, np.arange(own.length)])]
        return order
