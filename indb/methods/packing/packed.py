"""Many two-way trees in a few flat lists, which stay compact at hundreds of thousands of nodes."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import Feature
from indb.methods.counting.histograms import Layout
from indb.methods.counting.segments import Segments
from indb.methods.counting.splits import NO_CUT, Routing, Splits
from indb.methods.counting.statistics import TINY
from indb.methods.growth.grown import Grown
from indb.methods.growth.tree import MAX_DEPTH, Tree

LEAF = -1
DIGITS = 5
LARGE_TABLE = 100_000
"""A model of so many rows is expected to score many."""


class PackedTrees(Struct):
    """The trees follow one another. A right child comes directly after the left one."""

    edges: list[list[float]]
    """For each feature. A value's code is 1 plus the number of edges below it."""
    subsets: list[str] = []
    """For splits on categories: the branch of each code, as 0 or 1."""
    estimates: list[list[float]] = []
    """The distinct values of the leaves."""
    roots: list[int] = []
    feature: list[int] = []
    """For each node, like the lists below; LEAF for a leaf."""
    left: list[int] = []
    """The left child; for a leaf, its training weight in thousandths of its tree's, at least 1."""
    detail: list[int] = []
    """A place in `estimates` for a leaf, or in `subsets` for a category. For a number, twice the last code
    that goes left, plus 1 if missing values go right."""

    @property
    def splits(self) -> int:
        return (len(self.feature) - len(self.roots)) // 2

    @property
    def used(self) -> list[int]:
        """The features that some split reads."""
        return sorted(set(self.feature) - {LEAF})

    def routing(self, features: Sequence[Feature]) -> Routing:
        """With a start and a shift for each node, which mean nothing for a leaf."""
        feature, detail = np.array([self.feature, self.detail], dtype=np.int64)
        routes = np.frombuffer("".join(self.subsets).encode(), dtype=np.uint8).astype(np.int64) - ord("0")
        starts = np.cumsum([0, *map(len, self.subsets)]).take(detail, mode="clip")
        starts[~np.array([each.is_category for each in features])[feature]] = -1
        codes = max(max(len(self.edges[at]) + 2, features[at].other_code + 1) for at in self.used)
        return Routing.of(detail // 2, detail % 2, routes, starts, codes)

    def levels(self) -> list[Integers]:
        """The nodes at each depth."""
        feature, left = np.array(self.feature), np.array(self.left)
        levels = [np.array(self.roots)]
        while len(parents := levels[-1][feature[levels[-1]] != LEAF]) and len(levels) <= MAX_DEPTH:
            levels.append(np.stack([left[parents], left[parents] + 1], axis=1).reshape(-1))
        return levels

    def questions(self) -> list[list[int]] | None:
        """For each tree, the first node of each level of splits; None unless every tree is symmetric and packed by levels."""
        feature, left, detail = np.array([self.feature, self.left, self.detail])
        trees = Segments(np.array(self.roots), len(feature))
        if (trees.sizes < 1).any() or (trees.sizes & (trees.sizes + 1)).any():
            return None
        index, root, is_leaf = trees.ranks(), trees.spread(trees.starts), feature == LEAF
        first = root + (1 << np.log2(index + 1).astype(np.int64)) - 1
        is_alike = (feature == feature[first]) & (
            is_leaf | ((detail == detail[first]) & (left == root + 2 * index + 1))
        )
        if not is_alike.all():
            return None
        depths = (size.bit_length() - 1 for size in trees.sizes.tolist())
        return [
            [start + (1 << at) - 1 for at in range(depth)]
            for start, depth in zip(self.roots, depths, strict=True)
        ]

    def check(self, features: Sequence[Feature], outputs: int) -> None:
        """A stored model may come from anywhere, so it is checked before SQL is built from it."""
        try:
            nodes = len(self.feature)
            feature, left, detail = np.array([self.feature, self.left, self.detail], dtype=np.int64)
            is_split = feature != LEAF
            children = np.concatenate([self.roots, left[is_split], left[is_split] + 1])
            sound = (
                np.array_equal(np.sort(children), np.arange(nodes))
                and min(feature.min() + 1, detail.min()) >= 0
            )
            sound = sound and sum(map(len, self.levels())) == nodes and left[~is_split].min() > 0
            sound = (
                sound
                and detail[~is_split].max() < len(self.estimates)
                and set(map(len, self.estimates)) == {outputs}
            )
            for at in np.unique(feature[is_split]).tolist():
                used = np.unique(detail[feature == at]).tolist()
                if features[at].is_category:
                    codes = features[at].other_code + 1
                    sound = sound and all(
                        len(self.subsets[each]) == codes and not self.subsets[each].strip("01")
                        for each in used
                    )
                else:
                    sound = (
                        sound
                        and 2 <= used[0] <= used[-1] < 2 * len(self.edges[at]) + 4
                        and (np.diff(self.edges[at]) > 0).all()
                    )
        except (IndexError, OverflowError, ValueError):
            sound = False
        if not sound or len(self.edges) != len(features):
            raise ValueError("the trees are malformed")


def packed_tree(tree: Tree, width: int) -> tuple[PackedTrees, list[int]]:
    """The splits of a two-way tree on `width` features, and each packed node's place in that tree."""
    thresholds: list[set[float]] = [set() for _ in range(width)]
    for node in tree:
        thresholds[node.feature].update(node.thresholds)
    packed, order = PackedTrees([sorted(each) for each in thresholds], roots=[0]), [0]
    for index in order:  # it grows by each node's children
        node, detail = tree[index], 0
        if node.routes:
            detail = len(packed.subsets)
            packed.subsets.append("".join(map(str, node.routes)))
        elif node.children:
            cut = bisect_left(packed.edges[node.feature], min(node.thresholds, default=math.inf)) + 1
            detail = 2 * cut + node.missing
        packed.feature.append(node.feature if node.children else LEAF)
        packed.left.append(len(order))
        packed.detail.append(detail)
        order += node.children
    return packed, order


class Packer:
    """Collects grown trees, and the gain of each feature in them."""

    def __init__(self, layout: Layout) -> None:
        self._trees = PackedTrees([[] if bins is None else bins.edges.tolist() for bins in layout.bins])
        self._gains, self._layout = np.zeros(len(layout.features)), layout
        self._subsets: dict[str, int] = {}
        self._values: list[Floats] = []

    def add(self, grown: Grown, values: Floats, weights: Floats) -> None:
        """`values` has the shape (outputs, nodes), and `weights` the shape (nodes,). Only the leaves' are read."""
        trees, is_leaf, order = self._trees, ~grown.is_split, np.argsort(grown.tree, kind="stable")
        index = np.empty(len(grown), dtype=np.int64)
        index[order] = len(trees.feature) + np.arange(len(grown))
        tree_weights = np.bincount(grown.tree, weights * is_leaf)[grown.tree]
        thousandths = np.maximum(1000 * weights / np.maximum(tree_weights, TINY), 1).round().astype(np.int64)
        feature, detail = np.full(len(grown), LEAF), np.zeros(len(grown), dtype=np.int64)
        if grown.level_splits:
            splits = Splits.joined(grown.level_splits)
            feature[splits.node], detail[splits.node] = splits.feature, self._details(splits)
            self._gains += np.bincount(splits.feature, splits.gain, len(self._gains))
        trees.roots += index[grown.levels[0]].tolist()
        trees.feature += feature[order].tolist()
        trees.left += np.where(is_leaf, thousandths, index[grown.first_child])[order].tolist()
        trees.detail += detail[order].tolist()
        self._values.append(values[:, order[is_leaf[order]]].T)

    def _details(self, splits: Splits) -> Integers:
        cuts = splits.cuts[splits.families.starts]
        details = (
            2 * np.where(cuts == NO_CUT, self._layout.code_counts[splits.feature] - 1, cuts) + splits.missing
        )
        digits, known = (splits.routes + ord("0")).astype(np.uint8).tobytes().decode(), self._subsets
        is_routed = splits.route_counts > 0
        bounds = pairwise([0, *np.cumsum(splits.route_counts[is_routed]).tolist()])
        details[is_routed] = [known.setdefault(digits[start:stop], len(known)) for start, stop in bounds]
        return np.asarray(details)

    def finished(self) -> tuple[PackedTrees, dict[str, float]]:
        """The trees, and each feature's share of the gain."""
        trees, values = self._trees, np.vstack(self._values)
        # Rounding is far below the estimates' own error, and makes the model several times smaller.
        values = np.round(values, DIGITS - int(np.log10(max(np.abs(values).max(), 1e-200)))) + 0.0
        indexes: dict[bytes, int] = {}
        whole_rows = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel()
        feature, detail = np.array([trees.feature, trees.detail])
        detail[feature == LEAF] = [indexes.setdefault(row, len(indexes)) for row in whole_rows.tolist()]
        # Sorted, so that the model does not depend on which trees grew together.
        subsets, ranks = np.unique(np.array(list(self._subsets), dtype=str), return_inverse=True)
        is_routed = np.isin(
            feature, [at for at, each in enumerate(self._layout.features) if each.is_category]
        )
        detail[is_routed] = ranks[detail[is_routed]]
        trees.detail, trees.subsets = detail.tolist(), subsets.tolist()
        trees.estimates = np.frombuffer(b"".join(indexes)).reshape(len(indexes), -1).tolist()
        used = set(trees.feature)
        trees.edges = [edges if at in used else [] for at, edges in enumerate(trees.edges)]
        shares = self._gains / max(self._gains.sum(), TINY)
        return trees, {
            each.name: share for each, share in zip(self._layout.features, shares.tolist(), strict=True)
        }
