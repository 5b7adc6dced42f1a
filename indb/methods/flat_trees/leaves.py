"""The leaves that a row reaches in flat trees, and sums over them, as SQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.methods.flat_trees.packing import long_list, node_list
from indb.methods.flat_trees.trees import FlatTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists


class ReachedLeaves(ABC):
    """The leaf that a row reaches in each tree."""

    @abstractmethod
    def sum_values(self, sums: Sequence[tuple[Sequence[int], int]]) -> list[q.Expr]:
        """For each pair of some trees and an output, return the sum of that output of their leaves."""

    @abstractmethod
    def sum_table(self, table: Floats, column: q.Expr) -> q.Expr:
        """Return the sum over all trees of `table[leaf, column]`. The table has a row for each node."""

    @abstractmethod
    def sum_table_by_round(self, table: Floats, trees_per_round: int, position: q.Expr) -> q.Expr:
        """Return the sum of `table[leaf, 0]` over the trees that have this position in their round."""


class ListedLeaves(ReachedLeaves):
    """Sums by loops over a column that lists each tree's leaf, as the node's index plus 1."""

    def __init__(self, steps: ScoringSteps, trees: FlatTrees, lists: Lists, leaves: q.Expr) -> None:
        self._steps, self._trees, self._lists, self._leaves = steps, trees, lists, leaves

    def sum_values(self, sums: Sequence[tuple[Sequence[int], int]]) -> list[q.Expr]:
        trees = self._trees
        if trees.n_outputs == 1:
            value_of_leaf = self._node_reader(trees.node_values()[:, 0])
            return [self._sum(self._leaves, chosen, value_of_leaf) for chosen, _ in sums]
        # Leaves with several outputs share far fewer distinct values, which keeps the SQL short.
        index_of_leaf, values = self._node_reader(trees.nodes.value_index + 1), np.array(trees.values)
        [indexes] = self._steps.add([self._lists.mapped(self._leaves, index_of_leaf)])
        return [
            self._sum(indexes, chosen, self._reader(values[:, output].tolist())) for chosen, output in sums
        ]

    def sum_table(self, table: Floats, column: q.Expr) -> q.Expr:
        width, read = table.shape[1], self._reader(table.reshape(-1).tolist())
        offset = q.sub(column, width - 1) if width > 1 else q.literal(0)
        all_trees = range(len(self._trees.roots))
        return self._sum(self._leaves, all_trees, lambda leaf: read(q.add(q.mul(leaf, width), offset)))

    def sum_table_by_round(self, table: Floats, trees_per_round: int, position: q.Expr) -> q.Expr:
        lists, read = self._lists, self._reader(table[:, 0].tolist())
        round_starts = lists.constant(list(range(1, len(self._trees.roots) + 1, trees_per_round)))
        leaves = lists.mapped(round_starts, lambda start: lists.element(self._leaves, q.add(start, position)))
        return lists.total(lists.mapped(leaves, read))

    def _reader(self, values: list[float]) -> Callable[[q.Expr], q.Expr]:
        """Return a function that reads these constants by an index from 1."""
        return partial(self._lists.element, long_list(self._steps, self._lists, values))

    def _node_reader(self, values: Floats | Integers) -> Callable[[q.Expr], q.Expr]:
        return partial(self._lists.element, node_list(self._steps, self._lists, values))

    def _sum(
        self, item_of_each_tree: q.Expr, trees: Sequence[int], value: Callable[[q.Expr], q.Expr]
    ) -> q.Expr:
        lists = self._lists
        if len(trees) == len(self._trees.roots):
            return lists.total(lists.mapped(item_of_each_tree, value))
        indexes = lists.constant([tree + 1 for tree in trees])
        values = lists.mapped(indexes, lambda index: value(lists.element(item_of_each_tree, index)))
        return lists.total(values)
