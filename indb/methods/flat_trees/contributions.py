"""Each feature's contribution to flat trees: how far its splits changed the expected value along a row's paths.

This is Saabas's method. The contributions add up to the leaves' values less the roots', but are not Shapley values.
"""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.methods.flat_trees.leaves import ReachedLeaves
from indb.methods.flat_trees.packing import long_list
from indb.methods.flat_trees.trees import FlatTrees
from indb.methods.flat_trees.walking import walk_to_leaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists

MAX_TABLE_CELLS = 1_000_000
"""A table with a number for every node, feature and output is quickest to read, up to this size."""


class PathChanges:
    """The change in the expected value from each node's parent to the node.

    A split's expected value is the mean of its leaves' values, weighted by their cover.
    """

    def __init__(self, trees: FlatTrees) -> None:
        nodes, values = trees.nodes, trees.node_values()
        self._is_leaf, cover = nodes.is_leaf, nodes.cover.copy()
        self.levels = trees.levels()
        self.parents = np.arange(len(cover))
        """Shape (nodes,). A root is its own parent."""
        for parents in (level[~self._is_leaf[level]] for level in reversed(self.levels)):
            left, right = nodes.left[parents], nodes.left[parents] + 1
            self.parents[left] = self.parents[right] = parents
            cover[parents] = cover[left] + cover[right]
            left_share = (cover[left] / cover[parents])[:, None]
            values[parents] = left_share * values[left] + (1 - left_share) * values[right]
        self.root_values: Floats = values[trees.roots]
        """Shape (trees, outputs): each tree's expected value."""
        self.changes: Floats = values - values[self.parents]
        """Shape (nodes, outputs)."""
        self.parent_features = nodes.feature[self.parents]
        """Shape (nodes,): the feature whose split made the change."""

    def leaf_table(self, feature: int) -> Floats:
        """Return, in the shape (nodes, outputs), the sum of a feature's changes on the path to each leaf."""
        sums = self.changes * (self.parent_features == feature)[:, None]
        for level in self.levels[1:]:
            sums[level] += sums[self.parents[level]]
        sums = np.where(self._is_leaf[:, None], sums, 0)
        decimals = 7 - int(np.log10(max(np.abs(sums).max(), 1e-200)))  # rounding shortens the SQL
        return np.asarray(sums.round(decimals))


def path_contributions(
    steps: ScoringSteps, trees: FlatTrees, features: Sequence[Feature], leaves: ReachedLeaves, output: q.Expr
) -> dict[int, q.Expr]:
    """Return each used feature's contribution to an output, summed over all the trees."""
    paths, lists, used = PathChanges(trees), steps.dialect.lists, trees.used_features
    if lists is None or paths.changes.size * len(used) <= MAX_TABLE_CELLS:
        return {feature: leaves.sum_table(paths.leaf_table(feature), output) for feature in used}
    return _sum_along_paths(steps, paths, used, walk_to_leaves(steps, trees, features, lists), output, lists)


def _sum_along_paths(
    steps: ScoringSteps, paths: PathChanges, used: Sequence[int], leaves: q.Expr, output: q.Expr, lists: Lists
) -> dict[int, q.Expr]:
    """List the nodes from each leaf up to its root, and add up their changes by feature."""
    parents, levels = long_list(steps, lists, (paths.parents + 1).tolist()), [leaves]
    for _ in paths.levels[2:]:
        above = lists.mapped(levels[-1], lambda node: lists.element(parents, node))
        levels += steps.add([above], name="path")
    # One number holds a feature and a change: the nearest whole number is the feature, and the rest is the change.
    unit, n_outputs = 4 * float(np.abs(paths.changes).max()) or 1.0, paths.changes.shape[1]
    entries = (paths.parent_features[:, None] + paths.changes / unit).round(9)
    table = long_list(steps, lists, entries.reshape(-1).tolist())
    offset = q.sub(output, n_outputs - 1) if n_outputs > 1 else q.literal(0)
    read = lists.mapped(
        q.concat(*levels), lambda node: lists.element(table, q.add(q.mul(node, n_outputs), offset))
    )
    [path] = steps.add([read], name="path")

    def contribution(feature: int) -> q.Expr:
        def own_change(entry: q.Expr) -> q.Expr:
            return q.when(q.between(entry, feature - 0.5, feature + 0.5), q.sub(entry, float(feature)), 0.0)

        return q.mul(lists.total(lists.mapped(path, own_change)), unit)

    return {feature: contribution(feature) for feature in used}
