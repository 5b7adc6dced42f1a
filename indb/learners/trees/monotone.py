"""Making a finished binary tree obey monotone constraints."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Flags, Integers
from indb.data.columns.feature import Feature
from indb.methods.growth.tree import Tree
from indb.methods.growth.tree_sql import used_features
from indb.methods.monotone import isotonic, ordered_pairs


def make_monotone(tree: Tree, features: Sequence[Feature], signs: Integers) -> None:
    """Adjust the tree's values. Every split already slopes the right way, but the leaves further down may not."""
    leaves = [index for index, node in enumerate(tree) if not node.children]
    reached = {each: _codes_reaching(tree, each, features[each])[leaves] for each in used_features([tree])}
    pairs = ordered_pairs(reached, signs, [each.is_category for each in features])
    values, weights = np.array([(tree[index].value[-1], tree[index].weight) for index in leaves]).T
    pooled = isotonic(values, weights, pairs)
    settled = dict(zip(leaves, pooled.tolist(), strict=True))
    for index, node in reversed(list(enumerate(tree))):
        if node.children:
            sizes = [tree[child].weight + 1e-9 for child in node.children]
            settled[index] = float(np.average([settled[child] for child in node.children], weights=sizes))
        node.value = [1 - settled[index], settled[index]][-len(node.value) :]


def _codes_reaching(tree: Tree, feature_index: int, feature: Feature) -> Flags:
    """Return which codes of a feature reach each node. A number's codes are the intervals between the tree's thresholds."""
    edges = sorted({edge for node in tree if node.feature == feature_index for edge in node.thresholds})
    n_codes = feature.other_code + 1 if feature.is_category else len(edges) + 2
    reached = np.ones((len(tree), n_codes), dtype=bool)
    for index, node in enumerate(tree):
        reached[node.children] = reached[index]
        if node.feature == feature_index:
            present = np.searchsorted(node.thresholds, [*edges, np.inf])
            branches = np.array(node.routes or [node.missing, *present])
            reached[node.children] &= branches == np.arange(len(node.children))[:, None]
    return reached
