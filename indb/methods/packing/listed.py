"""Packed trees as constant lists and a short loop, which are quick to plan however large the trees are."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats
from indb.data.columns.feature import MISSING, Feature
from indb.methods.packing.leaves import Leaves
from indb.methods.packing.packed import LEAF, PackedTrees
from indb.methods.packing.walking import WORD_BITS, bit_field, feature_codes, long_list, walked_leaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.lists import Lists


class Listed(Leaves):
    """Has a list with each tree's leaf, counted from 1 among all the nodes."""

    _leaves: Expr

    def __init__(self, steps: ScoringSteps, trees: PackedTrees, lists: Lists) -> None:
        self._lists, self._steps, self._trees = lists, steps, trees
        self._table = partial(long_list, steps, lists)

    def estimates(self, sums: Sequence[tuple[Sequence[int], int]]) -> list[Expr]:
        lists, trees = self._lists, self._trees
        values = np.array(trees.estimates)
        if values.shape[1] == 1:
            by_node = np.where(
                np.array(trees.feature) == LEAF, values[:, 0].take(trees.detail, mode="clip"), 0
            )
            table = self._table(by_node.tolist())
            return [self._sum(self._leaves, chosen, partial(lists.element, table)) for chosen, _ in sums]
        indexes = self._table([detail + 1 for detail in trees.detail])
        [found] = self._steps.add([lists.mapped(self._leaves, partial(lists.element, indexes))])
        return [
            self._sum(found, chosen, partial(lists.element, self._table(values[:, at].tolist())))
            for chosen, at in sums
        ]

    def total(self, trees: Sequence[int], values: Floats, column: Expr) -> Expr:
        lists, width = self._lists, values.shape[1]
        table = self._table(values.reshape(-1).tolist())
        before = q.sub(column, width - 1) if width > 1 else q.literal(0)
        return self._sum(
            self._leaves, trees, lambda leaf: lists.element(table, q.add(q.mul(leaf, width), before))
        )

    def total_by_turns(self, turns: int, values: Floats, turn: Expr) -> Expr:
        lists = self._lists
        table, firsts = (
            self._table(values[:, 0].tolist()),
            list(range(1, len(self._trees.roots) + 1, turns)),
        )
        found = lists.mapped(
            lists.constant(firsts), lambda first: lists.element(self._leaves, q.add(first, turn))
        )
        return lists.total(lists.mapped(found, partial(lists.element, table)))

    def _sum(self, for_each_tree: Expr, trees: Sequence[int], value: Callable[[Expr], Expr]) -> Expr:
        lists = self._lists
        if len(trees) == len(self._trees.roots):
            return lists.total(lists.mapped(for_each_tree, value))
        indexes = lists.constant([tree + 1 for tree in trees])
        return lists.total(lists.mapped(indexes, lambda index: value(lists.element(for_each_tree, index))))


class Walked(Listed):
    def __init__(
        self, steps: ScoringSteps, trees: PackedTrees, features: Sequence[Feature], lists: Lists
    ) -> None:
        super().__init__(steps, trees, lists)
        self._leaves = walked_leaves(steps, trees, features, lists)


class Summed(Listed):
    """In a symmetric tree, each feature's code alone sets some bits of the leaf's number.

    So the numbers of several trees, side by side in a word, are a sum of one list element for each feature.
    """

    def __init__(
        self,
        steps: ScoringSteps,
        trees: PackedTrees,
        features: Sequence[Feature],
        lists: Lists,
        questions: list[list[int]],
    ) -> None:
        super().__init__(steps, trees, lists)
        bits, routing = max(map(len, questions)), trees.routing(features)
        per_word = (WORD_BITS - 1) // bits
        count = -(-len(questions) // per_word)
        asked = [
            (node, tree, place)
            for tree, nodes in enumerate(questions)
            for place, node in enumerate(nodes[::-1])
        ]
        node, tree, place = np.array(asked).T
        feature, cut = np.array(trees.feature)[node], np.array(trees.detail)[node] // 2
        edges, tables = {}, []
        for at in trees.used:
            own, codes = np.flatnonzero(feature == at), np.arange(features[at].other_code + 1)
            if not features[at].is_category:  # only the edges that the trees use are searched
                cuts = np.unique(cut[own][cut[own] <= len(trees.edges[at])])
                edges[at], codes = (
                    np.array(trees.edges[at])[cuts - 1],
                    np.array([MISSING, *cuts, len(trees.edges[at]) + 1]),
                )
            index = routing.start[node[own], None] + (codes + routing.shift[node[own], None]) % routing.span
            table = np.zeros((count, len(codes)), dtype=np.int64)
            shifts = tree[own] % per_word * bits + place[own]
            np.add.at(table, tree[own] // per_word, routing.branches[index] << shifts[:, None])
            tables.append(self._table(table.T.ravel().tolist()))
        starts = steps.add(q.mul(code, count) for code in feature_codes(steps, features, trees.used, edges))

        def word(place: Expr) -> Expr:
            return q.total(
                lists.element(table, q.add(start, place)) for table, start in zip(tables, starts, strict=True)
            )

        [words] = steps.add([lists.mapped(lists.constant(list(range(1, count + 1))), word)])
        # For each tree, in one number: its first leaf, its word, and its place in that word.
        first_leaves = np.array(trees.roots) + (1 << np.array([len(each) for each in questions]))
        word_of, slot = np.divmod(np.arange(len(questions)), per_word)
        indexes = lists.constant((first_leaves << 24 | (word_of + 1) << 8 | slot * bits).tolist())

        def leaf(tree: Expr) -> Expr:
            own = lists.element(words, bit_field(tree, 8, 24))
            shifted = exp.BitwiseRightShift(this=own, expression=q.cast(bit_field(tree, 0, 8), "INTEGER"))
            return q.add(bit_field(tree, 24, WORD_BITS), q.bit_and(shifted, (1 << bits) - 1))

        [self._leaves] = steps.add([lists.mapped(indexes, leaf)])
