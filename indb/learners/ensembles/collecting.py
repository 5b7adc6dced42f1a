"""Collecting an ensemble's grown trees into their stored form, by whole arrays, since a forest has so many nodes."""

import math

import numpy as np
from msgspec import structs

from indb.core.arrays import Array, Floats, Integers
from indb.data.columns.feature import MISSING
from indb.learners.ensembles.pools.pool import LevelSplit
from indb.methods.counting.histograms import CodeLayout
from indb.methods.counting.splits import Splits
from indb.methods.counting.statistics import TINY
from indb.methods.flat_trees.building import FlatTreesBuilder
from indb.methods.flat_trees.trees import LEAF, FlatTrees
from indb.methods.growth.grown import Grown

VALUE_DIGITS = 5
"""Leaf values are rounded far below their own error, which makes the model several times smaller."""
TREE_COVER = 1000
"""A leaf's cover is stored as a whole number of at least 1, in thousandths of its tree's training weight."""
SYMMETRIC_COVER = 100_000
"""A symmetric tree has many empty leaves, whose cover of 1 must count for nothing beside the others'."""


def _as_digits(branches: Array) -> str:
    return (branches + ord("0")).astype(np.uint8).tobytes().decode()


class TreeCollector(FlatTreesBuilder):
    """A builder that takes whole grown trees, and adds up the gain of each feature in them."""

    def __init__(self, layout: CodeLayout) -> None:
        super().__init__()
        self._layout, self._gains = layout, np.zeros(len(layout.features))
        self._categorical = set(np.flatnonzero(layout.is_category).tolist())
        self._leaf_values: list[Floats] = []

    def add(self, grown: Grown, values: Floats, weights: Floats) -> None:
        """Add trees. `values` has the shape (outputs, nodes), and `weights` (nodes,). Only the leaves' are read."""
        is_leaf, order = ~grown.is_split, np.argsort(grown.tree, kind="stable")
        feature, leaves = np.full(len(grown), LEAF), order[is_leaf[order]]
        if grown.level_splits:
            splits = Splits.joined(grown.level_splits)
            feature[splits.node] = splits.feature
            self._gains += np.bincount(splits.feature, splits.gain, len(self._gains))
            self._add_splits(splits, np.argsort(grown.tree[splits.node], kind="stable"))
        self._roots += (len(self._feature) + np.flatnonzero(order < grown.levels[0].stop)).tolist()
        self._feature += feature[order].tolist()
        tree_weights = np.bincount(grown.tree, weights * is_leaf)[grown.tree]
        self._add_leaves(
            values[:, leaves], TREE_COVER * weights[leaves] / np.maximum(tree_weights[leaves], TINY)
        )

    def add_symmetric(self, splits: list[LevelSplit], values: Floats, weights: Floats) -> None:
        """Add one symmetric tree. `values` has the shape (outputs, leaves), and `weights` (leaves,)."""
        self.start_tree()
        for level, (feature, goes_right, cut, gain) in enumerate(splits):
            n_nodes = 1 << level
            self._feature += [feature] * n_nodes
            self._gains[feature] += gain
            if feature in self._categorical:
                self._add_subset(_as_digits(goes_right))
                self._subset_index += self._subset_index[-1:] * (n_nodes - 1)
            else:
                edge = float(self._layout.edges[self._layout.offsets[feature] + cut])
                self._threshold += [None if math.isnan(edge) else edge] * n_nodes
                self._missing_left += [not goes_right[MISSING]] * n_nodes
        self._feature += [LEAF] * len(weights)
        self._add_leaves(values, SYMMETRIC_COVER * weights / max(weights.sum(), TINY))

    def _add_leaves(self, values: Floats, cover: Floats) -> None:
        self._cover += np.maximum(cover, 1).round().astype(np.int64).tolist()
        self._leaf_values.append(values.T)

    def _add_splits(self, splits: Splits, order: Integers) -> None:
        layout = self._layout
        on_category = layout.is_category[splits.feature[order]]
        numbers, categories = order[~on_category], order[on_category]
        cuts = splits.cuts[splits.families.starts[numbers]]
        thresholds = layout.edges[layout.offsets[splits.feature[numbers]] + cuts]  # NaN where there is no cut
        self._threshold += np.where(np.isnan(thresholds), np.array(None), thresholds).tolist()
        self._missing_left += (splits.missing[numbers] == 0).tolist()
        digits = _as_digits(splits.routes)
        bounds = [0, *np.cumsum(splits.route_counts).tolist()]
        for split in categories.tolist():
            self._add_subset(digits[bounds[split] : bounds[split + 1]])

    def gain_shares(self) -> dict[str, float]:
        shares = self._gains / max(self._gains.sum(), TINY)
        return {each.name: share for each, share in zip(self._layout.features, shares.tolist(), strict=True)}

    def finish(self) -> FlatTrees:
        values = np.vstack(self._leaf_values)
        values = np.round(values, VALUE_DIGITS - int(np.log10(max(np.abs(values).max(), 1e-200)))) + 0.0
        row_bytes = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel()
        distinct: dict[bytes, int] = {}
        value_index = [distinct.setdefault(row, len(distinct)) for row in row_bytes.tolist()]
        rows = np.frombuffer(b"".join(distinct)).reshape(len(distinct), -1).tolist()
        return structs.replace(super().finish(), value_index=value_index, values=rows)
