"""The stored form of many binary trees: a few flat lists, which stay compact at hundreds of thousands of nodes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from indb.core.arrays import Flags, Floats, Integers
from indb.data.columns.feature import Feature
from indb.methods.counting.segments import Segments
from indb.methods.growth.tree import MAX_DEPTH

LEAF = -1
NO_SUBSET = -1


class NodeArrays(NamedTuple):
    """The lists of `FlatTrees`, spread out to one entry for each node. An entry that does not apply is a filler."""

    feature: Integers
    left: Integers
    """The index of the left child. The right child comes directly after it."""
    threshold: Floats
    """Infinite where all numbers go left."""
    missing_left: Flags
    subset_index: Integers
    """NO_SUBSET unless the node splits on a category."""
    cover: Floats
    value_index: Integers

    @property
    def is_leaf(self) -> Flags:
        return np.asarray(self.feature == LEAF)


class FlatTrees(Struct, frozen=True, kw_only=True, dict=True):
    """Binary trees, one after another. Each lists its nodes level by level, from left to right.

    That order implies the children, so they are not stored: those of a tree's k-th split, counted from 0, are its
    nodes 2k + 1 and 2k + 2. A list about one kind of node has entries only for the nodes of that kind.
    """

    roots: list[int]
    """For each tree, the index of its first node."""
    feature: list[int]
    """For each node, the index of the feature that it splits on, or LEAF."""
    categorical_features: list[int]
    """The features that are split by subsets of their codes. All others are split by thresholds."""
    threshold: list[float | None]
    """For each split on a number, the greatest value that goes left. None if only missing values go right."""
    missing_left: list[bool]
    """For each split on a number, whether missing values go left."""
    subset_index: list[int]
    """For each split on a category, its index in `subsets`."""
    subsets: list[str]
    """The distinct subsets. Each has a digit for every code of its feature: 0 for left, and 1 for right."""
    cover: list[int | float]
    """For each leaf, the weight of the training rows that reached it. Only the ratios within a tree matter."""
    value_index: list[int]
    """For each leaf, its index in `values`."""
    values: list[list[float]]
    """The distinct values of the leaves. Each has a number for every output."""

    @property
    def n_leaves(self) -> int:
        return len(self.cover)

    @property
    def n_splits(self) -> int:
        return len(self.feature) - self.n_leaves

    @property
    def n_outputs(self) -> int:
        return len(self.values[0])

    @cached_property
    def used_features(self) -> list[int]:
        return sorted(set(self.feature) - {LEAF})

    @cached_property
    def nodes(self) -> NodeArrays:
        feature = np.fromiter(self.feature, np.int64, len(self.feature))
        is_leaf, on_category = feature == LEAF, np.isin(feature, self.categorical_features)
        on_number = ~is_leaf & ~on_category
        tree = Segments(np.array(self.roots), len(feature)).owners()

        def spread(values: Sequence[float | None], applies: Flags, filler: float) -> np.ndarray:
            array = np.full(len(feature), filler)
            array[applies] = np.fromiter(values, array.dtype, len(values)).reshape(np.count_nonzero(applies))
            return array

        threshold = spread(self.threshold, on_number, np.inf)  # None becomes NaN
        return NodeArrays(
            feature,
            left=np.where(is_leaf, 0, 2 * np.cumsum(~is_leaf) - 1 + tree),
            threshold=np.where(np.isnan(threshold), np.inf, threshold),
            missing_left=spread(self.missing_left, on_number, True),
            subset_index=spread(self.subset_index, on_category, NO_SUBSET),
            cover=spread(self.cover, is_leaf, 0.0),
            value_index=spread(self.value_index, is_leaf, 0),
        )

    def node_values(self) -> Floats:
        """Return each leaf's values, in the shape (nodes, outputs). A split's row holds zeros."""
        values = np.array(self.values, dtype=float)[self.nodes.value_index]
        return np.where(self.nodes.is_leaf[:, None], values, 0.0)

    def levels(self) -> list[Integers]:
        """Return the nodes at each depth, across all trees."""
        is_split, left = ~self.nodes.is_leaf, self.nodes.left
        levels = [np.array(self.roots)]
        while len(parents := levels[-1][is_split[levels[-1]]]) and len(levels) <= MAX_DEPTH:
            levels.append(np.stack([left[parents], left[parents] + 1], axis=1).reshape(-1))
        return levels

    @cached_property
    def symmetric_splits(self) -> list[list[int]] | None:
        """For each tree, the first node of each level of splits. None unless all the trees are symmetric, which
        means that all nodes of a level have the same split."""
        nodes, trees = self.nodes, Segments(np.array(self.roots), len(self.feature))
        if (trees.sizes & (trees.sizes + 1)).any():
            return None
        first_of_level = trees.spread(trees.starts) + (1 << np.log2(trees.ranks() + 1).astype(np.int64)) - 1
        split_fields = (nodes.feature, nodes.threshold, nodes.missing_left, nodes.subset_index)
        if any((field != field[first_of_level]).any() for field in split_fields):
            return None
        depths = (size.bit_length() - 1 for size in trees.sizes.tolist())
        by_tree = zip(self.roots, depths, strict=True)
        return [[root + (1 << level) - 1 for level in range(depth)] for root, depth in by_tree]

    def check(self, features: Sequence[Feature], n_outputs: int) -> None:
        """Raise ValueError if the trees are malformed. A stored model may come from anywhere."""
        try:
            is_sound = (
                self._has_sound_shape()
                and self._has_sound_splits(features)
                and self._has_sound_leaves(n_outputs)
            )
        except (IndexError, OverflowError, ValueError):  # a list has the wrong length, or a wild index
            is_sound = False
        if not is_sound:
            raise ValueError("the trees are malformed")

    def _has_sound_shape(self) -> bool:
        if self.roots[0] != 0 or self.roots != sorted(set(self.roots)) or self.roots[-1] >= len(self.feature):
            return False
        trees = Segments(np.array(self.roots), len(self.feature))
        splits = trees.sum((~self.nodes.is_leaf).astype(np.int64))
        return np.array_equal(trees.sizes, 2 * splits + 1) and sum(map(len, self.levels())) == trees.length

    def _has_sound_splits(self, features: Sequence[Feature]) -> bool:
        nodes = self.nodes
        on_category = np.isin(nodes.feature, self.categorical_features)
        on_number = ~nodes.is_leaf & ~on_category
        n_codes = np.array([each.other_code + 1 for each in features])
        subset_lengths = np.array([len(subset) for subset in self.subsets])
        return bool(
            all(
                index >= 0 and features[index].is_category == (index in self.categorical_features)
                for index in self.used_features
            )
            and not (on_number & nodes.missing_left & np.isinf(nodes.threshold)).any()
            and min(self.subset_index, default=0) >= 0
            and np.array_equal(subset_lengths[self.subset_index], n_codes[nodes.feature[on_category]])
            and not "".join(self.subsets).strip("01")
        )

    def _has_sound_leaves(self, n_outputs: int) -> bool:
        value_index = self.nodes.value_index
        return bool(
            self.nodes.cover[self.nodes.is_leaf].min() > 0
            and 0 <= value_index.min() <= value_index.max() < len(self.values)
            and set(map(len, self.values)) == {n_outputs}
        )
