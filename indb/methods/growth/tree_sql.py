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

WEIGHT_STEPS = 1_000_000
"""The logarithms of shares are multiplied by this and rounded, so that whole numbers find the heaviest leaf."""


def used_features(trees: Sequence[Tree]) -> list[int]:
    return sorted({node.feature for tree in trees for node in tree if node.children})


class TreeSql:
    """Writes trees as SQL. It reads each feature once, in a step of its own, as a number or a category's code."""

    def __init__(self, steps: ScoringSteps, features: Sequence[Feature], used: Sequence[int]) -> None:
        self.dialect, self.features = steps.dialect, features
        values = [
            each.code(self.dialect) if each.is_category else each.number(self.dialect)
            for each in (features[index] for index in used)
        ]
        self.inputs = dict(zip(used, steps.add(values), strict=True))

    def has_code(self, feature: int, codes: Sequence[int]) -> q.Expr:
        value = self.inputs[feature]
        if len(codes) == 1:
            return q.eq(value, codes[0])
        return self.dialect.flag(value, np.isin(np.arange(self.features[feature].other_code + 1), codes))

    def takes(self, node: Node, branch: int) -> q.Expr:
        """Return the condition that a row takes a branch, or is SHARED. A missing number takes no numbered branch."""
        value = self.inputs[node.feature]
        if node.routes:
            codes = [code for code, way in enumerate(node.routes) if way == branch]
            return self.has_code(node.feature, codes)
        if branch == SHARED:
            return q.is_null(value)
        cuts = node.thresholds
        bounds = [q.gt(value, cuts[branch - 1])] if branch > 0 else []
        bounds += [q.le(value, cuts[branch])] if branch < len(cuts) else []
        return q.all_of(bounds or [q.not_null(value)])

    def descend(
        self, tree: Tree | Mapping[int, Node], at_leaf: Callable[[int], q.Value], index: int = 0
    ) -> q.Value:
        """Return the value at the leaf that a row reaches, as nested CASE expressions."""
        node = tree[index]
        if not node.children:
            return at_leaf(index)
        below = [self.descend(tree, at_leaf, child) for child in node.children]
        others = (
            (self.takes(node, branch), each) for branch, each in enumerate(below) if branch != node.missing
        )
        return q.case(others, below[node.missing])

    def blend(self, tree: Tree, output: int) -> q.Value | None:
        """Return an output of a tree that shares rows: the weighted mean of the leaves that a row reaches. None means 0."""
        return self._mean(tree, 0, lambda index: tree[index].value[output] or None, lambda _: True)

    def blended_contributions(self, tree: Tree, output: q.Expr) -> dict[int, q.Expr]:
        """Return what `split_contributions` does, for a tree that shares rows among branches."""
        below = [{node.feature} if node.children else set() for node in tree]
        for index, _ in reversed(list(walk(tree))):
            below[index].update(*(below[child] for child in tree[index].children))

        def contribution(feature: int) -> q.Expr:
            sums = _path_changes(tree, feature)

            def change(index: int) -> q.Expr | None:
                return q.switch(output, enumerate(sums[index].tolist())) if sums[index].any() else None

            return q.total([self._mean(tree, 0, change, lambda index: feature in below[index]) or 0.0])

        return {feature: contribution(feature) for feature in used_features([tree])}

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

    def heaviest_leaf(self, tree: Tree) -> q.Expr:
        """Return the index of the leaf that gets most of a shared row. In a tie, the first wins."""

        def rank(index: int) -> q.Value:
            node = tree[index]
            if not node.children:
                return index
            shared = self.takes(node, SHARED)
            costs = np.round(-np.log(np.maximum(node.shares, 1e-30)) * WEIGHT_STEPS).astype(int) * len(tree)
            ranks = []
            for branch, (child, cost) in enumerate(zip(node.children, costs, strict=True)):
                penalty = q.when(shared, q.cast(int(cost), "BIGINT"), 0)
                ranks.append(q.when(self._enters(node, branch), q.add(penalty, rank(child)), 2**62))
            return q.least(*ranks)

        return q.cast(q.mod(rank(0), len(tree)), "INTEGER")

    def _enters(self, node: Node, branch: int) -> q.Expr:
        if node.routes:
            return self.dialect.flag(self.inputs[node.feature], np.isin(node.routes, [branch, SHARED]))
        return q.coalesce(self.takes(node, branch), True)


def _path_changes(tree: Tree, feature: int) -> Floats:
    """Return, in the shape (nodes, outputs), how far a feature's splits changed the value on the path to each node."""
    values = np.array([node.value for node in tree])
    sums = np.zeros_like(values)
    for index, _ in walk(tree):
        node = tree[index]
        changes = values[node.children] - values[index]
        sums[node.children] = sums[index] + changes * (node.feature == feature)
    return sums


def split_contributions(dialect: Dialect, tree: Tree, leaf: q.Expr, output: q.Expr) -> dict[int, q.Expr]:
    """Return each feature's contribution: how far its splits changed an output on the path to a row's leaf."""
    outputs = len(tree[0].value)
    index = leaf if outputs == 1 else q.add(q.mul(leaf, outputs), output)
    return {
        each: dialect.lookup(index, _path_changes(tree, each).reshape(-1).tolist())
        for each in used_features([tree])
    }
