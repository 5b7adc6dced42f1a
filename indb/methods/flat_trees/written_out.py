"""Flat trees written out as CASE expressions, which run fastest but are slow to plan."""

import math
from collections.abc import Sequence
from functools import cached_property

from indb.core.arrays import Floats
from indb.data.columns.feature import MISSING, Feature
from indb.methods.flat_trees.leaves import ReachedLeaves
from indb.methods.flat_trees.trees import LEAF, NO_SUBSET, FlatTrees
from indb.methods.growth.tree import Node
from indb.methods.growth.tree_sql import TreeSql
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q


class _LazyNodes(dict[int, Node]):
    """The nodes in the form that `TreeSql` takes. Each is made when it is asked for."""

    def __init__(self, trees: FlatTrees) -> None:
        self._arrays, self._subsets = trees.nodes, trees.subsets

    def __missing__(self, index: int) -> Node:
        arrays = self._arrays
        feature, left = arrays.feature.item(index), arrays.left.item(index)
        node = Node(0, 0, [], feature=feature, children=[] if feature == LEAF else [left, left + 1])
        if (subset := arrays.subset_index.item(index)) != NO_SUBSET:
            node.routes = list(map(int, self._subsets[subset]))
            node.missing = node.routes[MISSING]
        elif node.children:
            threshold = arrays.threshold.item(index)
            node.thresholds = [threshold] if math.isfinite(threshold) else []
            node.missing = 0 if arrays.missing_left[index] else 1
        return node


class WrittenOutLeaves(ReachedLeaves):
    """Finds each tree's leaf by an expression of its own, and so needs no lists in the dialect."""

    def __init__(self, steps: ScoringSteps, trees: FlatTrees, features: Sequence[Feature]) -> None:
        self._steps, self._trees, self._nodes = steps, trees, _LazyNodes(trees)
        self._sql = TreeSql(steps, features, trees.used_features)
        self._symmetric_splits = None if steps.dialect.repeats_lookup_index else trees.symmetric_splits

    def sum_values(self, sums: Sequence[tuple[Sequence[int], int]]) -> list[q.Expr]:
        values = self._trees.node_values()
        if self._trees.n_outputs > 1 or self._steps.with_effects:  # several sums share the leaves' columns
            return [self._sum(chosen, values[:, [output]], q.literal(0)) for chosen, output in sums]
        return [q.total(self._leaf_value(tree, values) for tree in chosen) for chosen, _ in sums]

    def _leaf_value(self, tree: int, values: Floats) -> q.Value:
        if self._symmetric_splits is None:
            return self._sql.descend(self._nodes, values.item, self._trees.roots[tree])
        leaf, nodes = self._number_leaves(tree)
        return self._steps.dialect.lookup(leaf, values[nodes, 0].tolist())

    def sum_table(self, table: Floats, column: q.Expr) -> q.Expr:
        return self._sum(range(len(self._trees.roots)), table, column)

    def sum_table_by_round(self, table: Floats, trees_per_round: int, position: q.Expr) -> q.Expr:
        trees = range(len(self._trees.roots))
        sums = (self._sum(trees[first::trees_per_round], table, position) for first in range(trees_per_round))
        return q.switch(position, enumerate(sums))

    def _sum(self, trees: Sequence[int], table: Floats, column: q.Expr) -> q.Expr:
        terms = []
        for leaf, nodes in (self._leaf_columns[tree] for tree in trees):
            index = leaf if table.shape[1] == 1 else q.add(q.mul(leaf, table.shape[1]), column)
            if table[nodes].any():
                terms.append(self._steps.dialect.lookup(index, table[nodes].reshape(-1).tolist()))
        return q.total(terms)

    @cached_property
    def _leaf_columns(self) -> list[tuple[q.Expr, list[int]]]:
        """For each tree, a column that holds the number of the row's leaf, and the node of each number."""
        leaves, nodes = zip(*map(self._number_leaves, range(len(self._trees.roots))), strict=True)
        return list(zip(self._steps.add(leaves), nodes, strict=True))

    def _number_leaves(self, tree: int) -> tuple[q.Expr, list[int]]:
        """Number a tree's leaves from 0. Return the SQL for the number of the row's leaf, and the node of each."""
        root, nodes = self._trees.roots[tree], list[int]()
        if self._symmetric_splits is not None:  # each level gives one bit of the number
            splits = [self._nodes[node] for node in reversed(self._symmetric_splits[tree])]
            bits = []
            for bit, split in enumerate(splits):
                other = 1 - split.missing
                bits.append(q.when(self._sql.takes(split, other), other << bit, split.missing << bit))
            first_leaf = root + (1 << len(splits)) - 1
            nodes += range(first_leaf, first_leaf + (1 << len(splits)))
            return q.cast(q.total(bits or [0]), "INTEGER"), nodes

        def number(node: int) -> int:
            nodes.append(node)
            return len(nodes) - 1

        return q.cast(self._sql.descend(self._nodes, number, root), "INTEGER"), nodes
