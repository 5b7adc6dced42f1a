"""A finished single tree, in the form in which it is stored."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from msgspec import Struct

from indb.core.arrays import Flags, Floats
from indb.data.columns.feature import Feature
from indb.methods.counting.splits import SHARED
from indb.methods.counting.statistics import ROWS
from indb.methods.growth.grown import Grown

MAX_DEPTH = 60


class Node(Struct, omit_defaults=True, gc=False):
    rows: float
    weight: float
    value: list[float]
    """The node's prediction: each class's probability, or the number."""
    observed: list[float] = []
    """The class shares or the mean of the node's own training rows, before any shrinkage."""
    feature: int = -1
    gain: float = 0.0
    children: list[int] = []
    thresholds: list[float] = []
    """For a number: branch k takes values above thresholds[k - 1] and up to thresholds[k]."""
    routes: list[int] = []
    """For a category: the branch of each code."""
    missing: int = 0
    """The branch of missing values, or SHARED."""
    shares: list[float] = []
    """If `missing` is SHARED, the share of such a row that each branch gets."""


Tree = list[Node]
"""The nodes of a tree. The root comes first, and every node before its children. Users see a node's index plus 1."""


def finished_tree(
    grown: Grown, root: int, kept: Flags, stats: Floats, values: Floats, observed: bool = True
) -> Tree:
    return finished_trees(grown, [root], kept, stats, values, observed)[0]


def finished_trees(
    grown: Grown, roots: Sequence[int], kept: Flags, stats: Floats, values: Floats, observed: bool = True
) -> list[Tree]:
    orders = [grown.in_order(root, kept) for root in roots]
    new_index = {node: index for each in orders for index, node in enumerate(each)}
    order = list(new_index)
    statistics, own = grown.statistics, stats[:, order]
    predicted = values[:, order].T
    predicted = np.clip(predicted, 0, 1) if statistics.classes else predicted + statistics.offset
    figures = zip(own[ROWS].tolist(), statistics.weights(own).tolist(), predicted.tolist(), strict=True)
    tree = [Node(*each) for each in figures]
    if observed:
        for node, means in zip(tree, (statistics.means(own).T + statistics.offset).tolist(), strict=True):
            node.observed = means
    for node, index in zip(tree, order, strict=True):
        if kept[index]:
            split = grown.splits[index]
            node.feature, node.gain, node.missing = split.feature, split.gain, split.missing
            node.thresholds, node.routes, node.shares = split.thresholds, split.routes, split.shares
            node.children = [new_index[child] for child in grown.children(index)]
    return [tree[start:end] for start, end in pairwise([0, *accumulate(map(len, orders))])]


def walk(tree: Tree) -> Iterator[tuple[int, list[tuple[Node, int]]]]:
    """Yield each node's index, depth first, with the splits and branches that lead to it."""
    stack: list[tuple[int, list[tuple[Node, int]]]] = [(0, [])]
    while stack:
        index, path = stack.pop()
        yield index, path
        node = tree[index]
        branches = list(enumerate(node.children))
        stack += [(child, [*path, (node, branch)]) for branch, child in reversed(branches)]


def leaf_count(tree: Tree) -> int:
    return sum(not node.children for node in tree)


def gain_shares(trees: Sequence[Tree], features: Sequence[Feature]) -> dict[str, float]:
    gains = [0.0] * len(features)
    for node in (node for tree in trees for node in tree if node.children):
        gains[node.feature] += node.gain
    total = sum(gains)
    by_feature = zip(features, gains, strict=True)
    return {feature.name: gain / total if total else 0.0 for feature, gain in by_feature}


def check_tree(tree: Tree, features: Sequence[Feature], values: int) -> None:
    """Raise ValueError if the tree is malformed. A stored model may come from anywhere."""
    depths = {0: 0}
    for index, node in enumerate(tree):
        sound = index in depths and len(node.value) == values and len(node.observed) in (0, values)
        if sound and node.children:
            has_feature = 0 <= node.feature < len(features)
            sound = depths[index] < MAX_DEPTH and has_feature and _is_sound_split(node, features)
            sound &= all(index < child < len(tree) and child not in depths for child in node.children)
            depths.update(dict.fromkeys(node.children, depths[index] + 1))
        if not sound:
            raise ValueError(f"node {index + 1} of a tree is malformed")
    if not tree:
        raise ValueError("a tree has no nodes")


def _is_sound_split(node: Node, features: Sequence[Feature]) -> bool:
    feature, branches = features[node.feature], len(set(node.children))
    if branches != len(node.children) or not SHARED <= node.missing < branches:
        return False
    if len(node.shares) != (branches if node.missing == SHARED else 0):
        return False
    if feature.is_category:
        has_every_code = len(node.routes) == feature.other_code + 1
        return has_every_code and SHARED <= min(node.routes) <= max(node.routes) < branches
    return 1 <= branches - len(node.thresholds) <= 2 and all(a < b for a, b in pairwise(node.thresholds))
