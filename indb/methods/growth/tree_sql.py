"""Trees as SQL expressions."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.methods.counting.splits import SHARED
from indb.methods.growth.tree import Node, Tree, walk
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr

WEIGHT_STEPS = 1_000_000
"""How finely the logarithms of shares are compared, in finding the heaviest leaf."""


def used_features(trees: Sequence[Tree]) -> list[int]:
    return sorted({node.feature for tree in trees for node in tree if node.children})


class TreeSql:
    """Reads each feature once, in a step of its own: a number with NULL where missing, or a category's code."""

    def __init__(self, steps: ScoringSteps, features: Sequence[Feature], used: Sequence[int]) -> None:
        self.dialect, self.features = steps.dialect, features
        values = [
            features[at].code(self.dialect) if features[at].is_category else features[at].number(self.dialect)
            for at in used
        ]
        self.inputs = dict(zip(used, steps.add(values), strict=True))

    def has_code(self, feature: int, codes: Sequence[int]) -> Expr:
        value = self.inputs[feature]
        if len(codes) == 1:
            return q.eq(value, codes[0])
        return self.dialect.flag(value, np.isin(np.arange(self.features[feature].other_code + 1), codes))

    def takes(self, node: Node, branch: int) -> Expr:
        """Whether a row takes a branch, or SHARED. For a number, a missing value takes no numbered branch."""
        value = self.inputs[node.feature]
        if node.routes:
            return self.has_code(
                node.feature, [code for code, way in enumerate(node.routes) if way == branch]
            )
        if branch == SHARED:
            return q.is_null(value)
        cuts = node.thresholds
        bounds = [q.gt(value, cuts[branch - 1])] if branch > 0 else []
        bounds += [q.le(value, cuts[branch])] if branch < len(cuts) else []
        return q.all_of(bounds or [q.not_null(value)])

    def descend(
        self, tree: Tree | Mapping[int, Node], at_leaf: Callable[[int], q.Value], index: int = 0
    ) -> q.Value:
        """The value at the leaf that a row reaches."""
        node = tree[index]
        if not node.children:
            return at_leaf(index)
        below = [self.descend(tree, at_leaf, child) for child in node.children]
        others = (
            (self.takes(node, branch), each) for branch, each in enumerate(below) if branch != node.missing
        )
        return q.case(others, below[node.missing])

    def blend(self, tree: Tree, output: int) -> q.Value | None:
        """One output of a tree that shares rows: the mean over the leaves that a row reaches. None for 0."""
        return self._mean(tree, 0, lambda index: tree[index].value[output] or None, lambda _: True)

    def blended_effects(self, tree: Tree, output: Expr) -> dict[int, Expr]:
        """As `split_effects`, for such a tree."""
        below = [{node.feature} if node.children else set() for node in tree]
        for index, _ in reversed(list(walk(tree))):
            below[index].update(*(below[child] for child in tree[index].children))

        def effect(feature: int) -> Expr:
            moves = _moves(tree, feature)

            def move(index: int) -> Expr | None:
                return q.switch(output, enumerate(moves[index].tolist())) if moves[index].any() else None

            return q.total([self._mean(tree, 0, move, lambda index: feature in below[index]) or 0.0])

        return {feature: effect(feature) for feature in used_features([tree])}

    def _mean(
        self,
        tree: Tree,
        index: int,
        value_at: Callable[[int], q.Value | None],
        goes_on: Callable[[int], bool],
    ) -> q.Value | None:
        node = tree[index]
        if not node.children or not goes_on(index):
            return value_at(index)
        below = {
            branch: self._mean(tree, child, value_at, goes_on) for branch, child in enumerate(node.children)
        }
        shared = self.takes(node, SHARED)
        # Each subtree appears once, and is evaluated only for the rows that enter it.
        terms = [
            q.when(self._enters(node, branch), q.mul(q.when(shared, node.shares[branch], 1.0), value), 0.0)
            for branch, value in below.items()
            if value is not None
        ]
        return q.total(terms) if terms else None

    def heaviest_leaf(self, tree: Tree) -> Expr:
        """The place of the leaf that gets most of a shared row; the first of them in a tie."""

        def rank(index: int) -> q.Value:
            node = tree[index]
            if not node.children:
                return index
            shared = self.takes(node, SHARED)
            costs = np.round(-np.log(np.maximum(node.shares, 1e-30)) * WEIGHT_STEPS).astype(int) * len(tree)
            return q.least(
                *(
                    q.when(
                        self._enters(node, branch),
                        q.add(q.when(shared, q.cast(int(cost), "BIGINT"), 0), rank(child)),
                        2**62,
                    )
                    for branch, (child, cost) in enumerate(zip(node.children, costs, strict=True))
                )
            )

        return q.cast(q.mod(rank(0), len(tree)), "INTEGER")

    def _enters(self, node: Node, branch: int) -> Expr:
        if node.routes:
            return self.dialect.flag(self.inputs[node.feature], np.isin(node.routes, [branch, SHARED]))
        return q.coalesce(self.takes(node, branch), True)


def _moves(tree: Tree, feature: int) -> Floats:
    """Shape (nodes, outputs): how far the splits on a feature moved the value on the way to each node."""
    values = np.array([node.value for node in tree])
    moves = np.zeros_like(values)
    for index, _ in walk(tree):
        node = tree[index]
        moves[node.children] = moves[index] + (values[node.children] - values[index]) * (
            node.feature == feature
        )
    return moves


def split_effects(dialect: Dialect, tree: Tree, leaf: Expr, output: Expr) -> dict[int, Expr]:
    """For each feature, how far the splits on it moved an output on the way to a row's leaf."""
    outputs = len(tree[0].value)
    index = leaf if outputs == 1 else q.add(q.mul(leaf, outputs), output)
    return {at: dialect.lookup(index, _moves(tree, at).reshape(-1).tolist()) for at in used_features([tree])}
