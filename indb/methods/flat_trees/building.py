"""Building flat trees one node at a time."""

from collections.abc import Sequence

from indb.methods.flat_trees.trees import LEAF, FlatTrees
from indb.methods.growth.tree import Tree


class FlatTreesBuilder:
    """Takes the nodes of one tree after another, level by level and from left to right."""

    def __init__(self) -> None:
        self._roots: list[int] = []
        self._feature: list[int] = []
        self._threshold: list[float | None] = []
        self._missing_left: list[bool] = []
        self._categorical: set[int] = set()
        self._subset_index: list[int] = []
        self._subsets: dict[str, int] = {}
        self._cover: list[float] = []
        self._value_index: list[int] = []
        self._values: dict[tuple[float, ...], int] = {}

    def start_tree(self) -> None:
        self._roots.append(len(self._feature))

    def add_number_split(self, feature: int, threshold: float | None, missing_left: bool) -> None:
        self._feature.append(feature)
        self._threshold.append(threshold)
        self._missing_left.append(missing_left)

    def add_category_split(self, feature: int, branch_of_code: Sequence[int]) -> None:
        self._feature.append(feature)
        self._categorical.add(feature)
        self._add_subset("".join(map(str, branch_of_code)))

    def _add_subset(self, subset: str) -> None:
        self._subset_index.append(self._subsets.setdefault(subset, len(self._subsets)))

    def add_leaf(self, value: Sequence[float], cover: float) -> None:
        self._feature.append(LEAF)
        self._cover.append(cover)
        self._value_index.append(self._values.setdefault(tuple(value), len(self._values)))

    def finish(self) -> FlatTrees:
        return FlatTrees(
            roots=self._roots,
            feature=self._feature,
            categorical_features=sorted(self._categorical),
            threshold=self._threshold,
            missing_left=self._missing_left,
            subset_index=self._subset_index,
            subsets=list(self._subsets),
            cover=self._cover,
            value_index=self._value_index,
            values=[list(value) for value in self._values],
        )


def flatten_tree(tree: Tree) -> tuple[FlatTrees, list[int]]:
    """Return a single binary tree as flat trees, and each flat node's index in the original."""
    builder, order = FlatTreesBuilder(), [0]
    builder.start_tree()
    for index in order:  # the list grows by each node's children
        node = tree[index]
        if node.routes:
            builder.add_category_split(node.feature, node.routes)
        elif node.children:
            builder.add_number_split(node.feature, min(node.thresholds, default=None), node.missing == 0)
        else:
            builder.add_leaf(node.value, node.weight)
        order += node.children
    return builder.finish(), order
