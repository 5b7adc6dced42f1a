"""Histograms: sums by node, feature and code. Trees are grown from these alone, without seeing any row."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.bins import Bins, code_count
from indb.data.columns.feature import MISSING, Feature
from indb.methods.counting.segments import Segments
from indb.methods.counting.statistics import ROWS, Statistics


class CodeLayout:
    """The codes of all features, laid end to end in one row. A histogram cell's key is its node times `width`, plus its
    index in that row."""

    def __init__(self, features: Sequence[Feature], bins: Sequence[Bins | None]) -> None:
        self.features, self.bins = list(features), list(bins)
        self.code_counts = np.array([code_count(*pair) for pair in zip(features, bins, strict=True)])
        self.offsets = np.cumsum(self.code_counts) - self.code_counts
        self.width = int(self.code_counts.sum())
        self.feature_at = np.repeat(np.arange(len(features)), self.code_counts)
        self.code_at = np.arange(self.width) - self.offsets[self.feature_at]
        self.is_category = np.array([feature.is_category for feature in features])
        self.is_unordered = np.array([feature.is_category and not feature.ordered for feature in features])
        self.lists_values = np.array([each is not None and each.values is not None for each in bins])
        self.edges = np.full(self.width, np.nan)
        """The upper edge of each code of a number, in the row of all codes."""
        for offset, each in zip(self.offsets, bins, strict=True):
            if each is not None:
                self.edges[offset + 1 : offset + 1 + len(each.edges)] = each.edges


class Histograms:
    """A histogram for each node and feature, in a sparse form.

    A cell is one code of one histogram. Only the cells that hold rows are kept, sorted by key, so each histogram is
    a segment of them.
    """

    def __init__(self, layout: CodeLayout, statistics: Statistics, keys: Integers, stats: Floats) -> None:
        """`keys` has the shape (cells,), and `stats` the shape (sums, cells)."""
        self.layout, self.statistics, self.keys, self.stats = layout, statistics, keys, stats
        node = keys // layout.width
        index = keys - node * layout.width
        self.codes: Integers = layout.code_at.take(index)
        self.segments = Segments.of(keys - self.codes)
        self.node: Integers = node[self.segments.starts]
        """The node of each segment."""
        self.feature: Integers = layout.feature_at[index[self.segments.starts]]
        """The feature of each segment."""
        self.totals: Floats = self.segments.sum(stats)
        """The sums of each segment."""
        self.has_missing: Flags = self.codes[self.segments.starts] == MISSING
        """For each segment: whether its first cell holds missing values."""

    def only(self, chosen: Flags) -> "Histograms":
        """Return the histograms of the chosen segments."""
        return self.where(self.segments.spread(chosen))

    def where(self, kept: Flags) -> "Histograms":
        return Histograms(self.layout, self.statistics, self.keys[kept], self.stats.compress(kept, axis=1))

    def with_largest_siblings(
        self, parents: "Histograms", parent_of: dict[int, int], largest_child: dict[int, int]
    ) -> "Histograms":
        """Add the histograms of each parent's largest child, which are the parent's less those of its siblings."""
        width = self.layout.width

        def moved(histograms: Histograms, largest: list[int]) -> tuple[Integers, Floats]:
            child = np.array(largest, dtype=np.int64)
            kept = histograms.segments.spread(child >= 0)
            keys = histograms.keys + histograms.segments.spread((child - histograms.node) * width)
            return keys[kept], histograms.stats.compress(kept, axis=1)

        keys, stats = moved(parents, [largest_child.get(node, -1) for node in parents.node.tolist()])
        if (np.diff(keys) < 0).any():
            order = np.argsort(keys, kind="stable")
            keys, stats = keys[order], stats.take(order, axis=1)
        siblings = [largest_child.get(parent_of[node], -1) for node in self.node.tolist()]
        counted_keys, counted = moved(self, siblings)
        cells = np.searchsorted(keys, counted_keys)
        for row, values in zip(stats, counted, strict=True):
            row -= np.bincount(cells, values, len(keys))
        if self.statistics.classes:
            np.maximum(stats, 0, out=stats)
        kept = stats[ROWS] > 1e-7
        all_keys = np.concatenate([self.keys, keys[kept]])
        order = np.argsort(all_keys, kind="stable")
        all_stats = np.concatenate([self.stats, stats.compress(kept, axis=1)], axis=1)
        return Histograms(self.layout, self.statistics, all_keys[order], all_stats.take(order, axis=1))
