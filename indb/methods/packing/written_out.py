"""Packed trees written out as expressions, which run fastest but are slow to plan."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import MISSING, Feature
from indb.methods.growth.tree import Node
from indb.methods.growth.tree_sql import TreeSql
from indb.methods.packing.leaves import Leaves
from indb.methods.packing.packed import LEAF, PackedTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr


class _Unpacked(dict[int, Node]):
    """The nodes in the form of a single tree's, each made when it is first asked for."""

    def __init__(self, trees: PackedTrees, features: Sequence[Feature]) -> None:
        self._trees, self._features = trees, features

    def __missing__(self, index: int) -> Node:
        trees = self._trees
        feature, left, detail = trees.feature[index], trees.left[index], trees.detail[index]
        node = Node(0, 0, [], feature=feature, children=[] if feature == LEAF else [left, left + 1])
        if node.children and self._features[feature].is_category:
            node.routes = list(map(int, trees.subsets[detail]))
            node.missing = node.routes[MISSING]
        elif node.children:
            cut, node.missing = divmod(detail, 2)
            node.thresholds = trees.edges[feature][cut - 1 : cut]
        return node


class WrittenOut(Leaves):
    def __init__(self, steps: ScoringSteps, trees: PackedTrees, features: Sequence[Feature]) -> None:
        self._steps, self._trees, self._nodes = steps, trees, _Unpacked(trees, features)
        self._sql = TreeSql(steps, features, trees.used)
        self._questions = None if steps.dialect.repeats_lookup_index else trees.questions()
        self._shared = steps.with_reasons

    def estimates(self, sums: Sequence[tuple[Sequence[int], int]]) -> list[Expr]:
        trees = self._trees
        values = np.array(trees.estimates).take(trees.detail, axis=0, mode="clip")
        if values.shape[1] > 1 or self._shared:
            return [self.total(chosen, values[:, [output]], q.literal(0)) for chosen, output in sums]

        def value(tree: int) -> q.Value:
            if self._questions is None:
                return self._sql.descend(self._nodes, values.item, trees.roots[tree])
            leaf, nodes = self._numbered_leaf(tree)
            return self._steps.dialect.lookup(leaf, values[nodes, 0].tolist())

        return [q.total(map(value, chosen)) for chosen, _ in sums]

    def total(self, trees: Sequence[int], values: Floats, column: Expr) -> Expr:
        terms = []
        for leaf, nodes in (self._leaf_columns[tree] for tree in trees):
            index = leaf if values.shape[1] == 1 else q.add(q.mul(leaf, values.shape[1]), column)
            if values[nodes].any():
                terms.append(self._steps.dialect.lookup(index, values[nodes].reshape(-1).tolist()))
        return q.total(terms)

    def total_by_turns(self, turns: int, values: Floats, turn: Expr) -> Expr:
        count = len(self._trees.roots)
        return q.switch(
            turn, ((first, self.total(range(first, count, turns), values, turn)) for first in range(turns))
        )

    @cached_property
    def _leaf_columns(self) -> list[tuple[Expr, list[int]]]:
        """For each tree, a column that numbers the leaf, and the node of each number."""
        leaves, nodes = zip(*map(self._numbered_leaf, range(len(self._trees.roots))), strict=True)
        return list(zip(self._steps.add(leaves), nodes, strict=True))

    def _numbered_leaf(self, tree: int) -> tuple[Expr, list[int]]:
        """A number for the leaf, and the node of each number. In a symmetric tree, each level gives one bit of it."""
        root, nodes = self._trees.roots[tree], list[int]()
        if self._questions is not None:
            count = 1 << len(self._questions[tree])
            splits = enumerate(self._nodes[node] for node in reversed(self._questions[tree]))
            bits = [
                q.when(
                    self._sql.takes(split, 1 - split.missing),
                    (1 - split.missing) << index,
                    split.missing << index,
                )
                for index, split in splits
            ]
            return q.cast(q.total(bits or [0]), "INTEGER"), list(
                range(root + count - 1, root + 2 * count - 1)
            )

        def number(node: int) -> int:
            nodes.append(node)
            return len(nodes) - 1

        return q.cast(self._sql.descend(self._nodes, number, root), "INTEGER"), nodes
