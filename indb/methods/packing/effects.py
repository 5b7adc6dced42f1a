"""Each column's effect in packed trees: how far its splits moved the estimates along a row's paths."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.methods.packing.leaves import Leaves
from indb.methods.packing.packed import LEAF, PackedTrees
from indb.methods.packing.walking import long_list, walked_leaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.lists import Lists

MAX_LISTED = 1_000_000
"""A number for every node, column and class is quickest to read, up to so many of them."""


def _rounded(values: Floats) -> Floats:
    return np.round(values, 7 - int(np.log10(max(np.abs(values).max(), 1e-200))))


class Moves:
    """A split's estimate is the mean of its leaves', by their training weights."""

    def __init__(self, trees: PackedTrees) -> None:
        self._feature, left = np.array(trees.feature), np.array(trees.left)
        self.levels = trees.levels()
        weights, values = (
            left.astype(float),
            np.array(trees.estimates).take(trees.detail, axis=0, mode="clip"),
        )
        self.parents = np.arange(len(left))
        """Shape (nodes,). A root is its own parent."""
        for parents in (level[self._feature[level] != LEAF] for level in reversed(self.levels)):
            first, second = left[parents], left[parents] + 1
            self.parents[first] = self.parents[second] = parents
            weights[parents] = weights[first] + weights[second]
            share = (weights[first] / weights[parents])[:, None]
            values[parents] = share * values[first] + (1 - share) * values[second]
        self.root_values: Floats = values[trees.roots]
        """Shape (trees, outputs): the mean estimate of each tree."""
        self.steps: Floats = values - values[self.parents]
        """Shape (nodes, outputs): the move into each node."""
        self.causes = self._feature[self.parents]
        """Shape (nodes,): the feature that made it."""

    def of(self, feature: int) -> Floats:
        """Shape (nodes, outputs): at each leaf, the sum of the moves that a feature made on the way."""
        moves = self.steps * (self.causes == feature)[:, None]
        for level in self.levels[1:]:
            moves[level] += moves[self.parents[level]]
        return _rounded(np.where((self._feature == LEAF)[:, None], moves, 0))


def summed_moves(
    steps: ScoringSteps, trees: PackedTrees, features: Sequence[Feature], leaves: Leaves, output: Expr
) -> dict[int, Expr]:
    """By feature, over all the trees."""
    moves, lists = Moves(trees), steps.dialect.lists
    if lists is None or moves.steps.size * len(trees.used) <= MAX_LISTED:
        return {at: leaves.total(range(len(trees.roots)), moves.of(at), output) for at in trees.used}
    return _along_paths(steps, moves, trees.used, walked_leaves(steps, trees, features, lists), output, lists)


def _along_paths(
    steps: ScoringSteps, moves: Moves, used: Sequence[int], leaves: Expr, output: Expr, lists: Lists
) -> dict[int, Expr]:
    """List the nodes from each leaf up to its root, and add up each feature's share of their moves."""
    parents, levels = long_list(steps, lists, (moves.parents + 1).tolist()), [leaves]
    for _ in moves.levels[2:]:
        levels += steps.add(
            [lists.mapped(levels[-1], lambda node: lists.element(parents, node))], name="path"
        )
    # One number holds both: its nearest whole number is the feature, and the rest is the move.
    unit, outputs = 4 * float(np.abs(moves.steps).max()) or 1.0, moves.steps.shape[1]
    table = long_list(
        steps, lists, (moves.causes[:, None] + moves.steps / unit).round(9).reshape(-1).tolist()
    )
    before = q.sub(output, outputs - 1) if outputs > 1 else q.literal(0)
    read = lists.mapped(
        q.concat(*levels), lambda node: lists.element(table, q.add(q.mul(node, outputs), before))
    )
    [path] = steps.add([read], name="path")

    def total(feature: int) -> Expr:
        def own(move: Expr) -> Expr:
            return q.when(q.between(move, feature - 0.5, feature + 0.5), q.sub(move, float(feature)), 0.0)

        return q.mul(lists.total(lists.mapped(path, own)), unit)

    return {feature: total(feature) for feature in used}
