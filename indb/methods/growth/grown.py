"""Trees that have been grown but not yet pruned, with nodes numbered level by level across all trees."""

from functools import cached_property

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.methods.counting.segments import Segments
from indb.methods.counting.splits import Split, Splits
from indb.methods.counting.statistics import TINY, Statistics


class Grown:
    def __init__(self, statistics: Statistics, roots: Floats) -> None:
        """Start the trees. `roots` has a column for each: its rows' sums (see `Statistics`), including the sum of squares."""
        self.statistics = statistics
        self.roots = roots
        self.stats = roots[: statistics.size]
        self.validation = np.zeros((len(roots), 0))
        """The sums of the validation rows that reach each node, as they were last counted."""
        self.tree: Integers = np.arange(roots.shape[1])
        self.parent: Integers = np.arange(roots.shape[1])
        """Each node's parent. A root is its own parent."""
        self.levels = [slice(0, roots.shape[1])]
        self.first_child: Integers = np.zeros(roots.shape[1], dtype=np.int64)
        """Each node's first child; 0 for a leaf."""
        self.level_splits: list[Splits] = []

    def __len__(self) -> int:
        return len(self.parent)

    def add_level(self, splits: Splits) -> Integers:
        """Add the children of splits that are sorted by node, and return each split's first child."""
        start, parents = len(self), splits.families.spread(splits.node)
        firsts = start + splits.families.starts
        self.first_child[splits.node] = firsts
        self.first_child = np.concatenate([self.first_child, np.zeros_like(parents)])
        self.parent = np.concatenate([self.parent, parents])
        self.tree = np.concatenate([self.tree, self.tree[parents]])
        self.stats = np.concatenate([self.stats, splits.children], axis=1)
        self.levels.append(slice(start, len(self)))
        self.level_splits.append(splits)
        return firsts

    @cached_property
    def splits(self) -> dict[int, Split]:
        """The split of each node that has one. Read it only after growth has ended."""
        return {split.node: split for level in self.level_splits for split in level}

    def children(self, node: int) -> range:
        first = int(self.first_child[node])
        return range(first, first + self.splits[node].branches if first else 0)

    def families(self, level: slice) -> tuple[Integers, Segments]:
        """Return the parents of a level's nodes, and the segments of the level that are each parent's children."""
        segments = Segments.of(self.parent[level])
        return self.parent[level][segments.starts], segments

    def over_children(self, values: Floats) -> Floats:
        """Return, for each node, the sum of its children's values. Nodes run along the last axis."""
        sums = np.zeros_like(values)
        below_roots = slice(self.levels[0].stop, len(self))
        parents, segments = self.families(below_roots)
        if len(parents):
            sums[..., parents] = segments.sum(values[..., below_roots])
        return sums

    def over_subtrees(self, values: Floats) -> Floats:
        """Return, for each node, the sum of its own and all its descendants' values."""
        sums = values.copy()
        for level in reversed(self.levels[1:]):
            parents, segments = self.families(level)
            sums[..., parents] += segments.sum(sums[..., level])
        return sums

    def in_order(self, root: int, kept: Flags) -> list[int]:
        """Return the nodes of a tree level by level, going only below the splits that are kept."""
        order, level = [root], [root]
        while level:
            level = [child for node in level if kept[node] for child in self.children(node)]
            order += level
        return order

    @property
    def variance(self) -> float:
        """The variance of the target at the first root."""
        weight = max(self.statistics.weights(self.roots)[0], TINY)
        return float(self.statistics.squared_error(self.roots)[0] / weight)

    @property
    def is_split(self) -> Flags:
        return self.first_child > 0
