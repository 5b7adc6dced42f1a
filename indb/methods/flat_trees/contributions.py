"""Each feature's contribution to flat trees, as SQL. Both kinds add up to the leaves' values less the roots'.

Symmetric trees can give Shapley values. Any trees can give the changes of the expected value along a row's paths,
which is Saabas's method.

Saabas's method tends to favour the features that are split on last.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import Feature
from indb.methods.flat_trees.leaves import ReachedLeaves
from indb.methods.flat_trees.packing import long_list
from indb.methods.flat_trees.shapley import shapley_table
from indb.methods.flat_trees.trees import FlatTrees
from indb.methods.flat_trees.walking import walk_to_leaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists

MAX_TABLE_CELLS = 1_000_000
"""A table with a number for every node, feature and output is quickest to read, up to this size."""
DIGITS = 9
"""Contributions are rounded to shorten the SQL, but so little that those of thousands of trees still add up."""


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
        return _rounded(np.where(self._is_leaf[:, None], sums, 0))

    def entries(self, steps: ScoringSteps, leaves: q.Expr, lists: Lists) -> tuple[q.Expr, Integers, Floats]:
        """Return the list of a row's entries, counted from 1, and every entry's feature and change. An entry is a node."""
        parents, levels = long_list(steps, lists, (self.parents + 1).tolist()), [leaves]
        for _ in self.levels[2:]:
            above = lists.mapped(levels[-1], lambda node: lists.element(parents, node))
            levels += steps.add([above], name="path")
        return q.concat(*levels), self.parent_features, self.changes


class ShapleyValues:
    """The Shapley values at each leaf of symmetric trees. It has the same methods as `PathChanges`."""

    def __init__(self, trees: FlatTrees) -> None:
        self._features, self._values = shapley_table(trees)

    def leaf_table(self, feature: int) -> Floats:
        return _rounded(np.einsum("ns,nso->no", self._features == feature, self._values))

    def entries(self, steps: ScoringSteps, leaves: q.Expr, lists: Lists) -> tuple[q.Expr, Integers, Floats]:
        """An entry is one slot of one node. All the nodes' first slots come first."""
        nodes, slots, outputs = self._values.shape
        own = (lists.mapped(leaves, partial(q.add, slot * nodes)) for slot in range(slots))
        return q.concat(*own), self._features.T.ravel(), self._values.swapaxes(0, 1).reshape(-1, outputs)


def _rounded(table: Floats) -> Floats:
    return np.asarray(table.round(DIGITS - int(np.log10(max(np.abs(table).max(), 1e-200)))))


def contributions_of(
    steps: ScoringSteps,
    trees: FlatTrees,
    features: Sequence[Feature],
    leaves: ReachedLeaves,
    output: q.Expr,
    method: PathChanges | ShapleyValues,
) -> dict[int, q.Expr]:
    """Return each used feature's contribution to an output, summed over all the trees."""
    lists, used = steps.dialect.lists, trees.used_features
    if lists is None or len(trees.feature) * trees.n_outputs * len(used) <= MAX_TABLE_CELLS:
        return {feature: leaves.sum_table(method.leaf_table(feature), output) for feature in used}
    # List a row's few entries of each tree, and add them up by feature.
    own, owners, amounts = method.entries(steps, walk_to_leaves(steps, trees, features, lists), lists)
    # One number holds a feature and an amount: the nearest whole number is the feature, and the rest is the amount.
    unit, n_outputs = 4 * float(np.abs(amounts).max()) or 1.0, trees.n_outputs
    table = long_list(steps, lists, (owners[:, None] + amounts / unit).round(DIGITS + 1).ravel().tolist())
    offset = q.sub(output, n_outputs - 1) if n_outputs > 1 else q.literal(0)
    read = lists.mapped(own, lambda entry: lists.element(table, q.add(q.mul(entry, n_outputs), offset)))
    [path] = steps.add([read], name="path")

    def contribution(feature: int) -> q.Expr:
        def own_amount(entry: q.Expr) -> q.Expr:
            return q.when(q.between(entry, feature - 0.5, feature + 0.5), q.sub(entry, float(feature)), 0.0)

        return q.mul(lists.total(lists.mapped(path, own_amount)), unit)

    return {feature: contribution(feature) for feature in used}
