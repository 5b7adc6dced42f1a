"""Finding the leaves of symmetric trees without walking them, by one list lookup for each feature.

In a symmetric tree, each level gives one bit of the leaf's number, and one feature's code decides that bit. So the
leaf numbers of several trees, side by side in a word, are a sum with one term for each feature.
"""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from indb.data.columns.feature import Feature
from indb.methods.flat_trees.packing import WORD_BITS, PackedSplits, bit_field, long_list
from indb.methods.flat_trees.trees import FlatTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists


def look_up_leaves(
    steps: ScoringSteps, trees: FlatTrees, features: Sequence[Feature], lists: Lists
) -> q.Expr:
    """Return a column that lists each tree's leaf, as the node's index plus 1. The trees must be symmetric."""
    level_nodes, splits = trees.symmetric_splits, PackedSplits(trees, features)
    assert level_nodes is not None
    depths, routing = np.array([len(each) for each in level_nodes]), splits.routing
    leaf_bits = int(depths.max())
    word_of_tree, slot_of_tree = np.divmod(np.arange(len(depths)), (WORD_BITS - 1) // leaf_bits)
    n_words = int(word_of_tree[-1]) + 1
    node, tree, bit = np.array(
        [(node, tree, bit) for tree, nodes in enumerate(level_nodes) for bit, node in enumerate(nodes[::-1])]
    ).T

    tables = []  # for each feature: the bits that it sets, by code and word
    for feature, n_codes in splits.n_codes.items():
        is_own = trees.nodes.feature[node] == feature
        start, shift = routing.start[node[is_own], None], routing.shift[node[is_own], None]
        goes_right = routing.branches[start + (np.arange(n_codes) + shift) % routing.span]
        bit_in_word = slot_of_tree[tree[is_own]] * leaf_bits + bit[is_own]
        table = np.zeros((n_words, n_codes), dtype=np.int64)
        np.add.at(table, word_of_tree[tree[is_own]], goes_right << bit_in_word[:, None])
        tables.append(long_list(steps, lists, table.T.ravel().tolist()))
    starts = steps.add(q.mul(code, n_words) for code in splits.codes(steps))

    def word(number: q.Expr) -> q.Expr:
        return q.total(
            lists.element(table, q.add(start, number)) for table, start in zip(tables, starts, strict=True)
        )

    [words] = steps.add([lists.mapped(lists.constant(list(range(1, n_words + 1))), word)])
    # One number for each tree holds its first leaf, its word, and its lowest bit in that word.
    first_leaves = np.array(trees.roots) + (1 << depths)
    packed = first_leaves << 24 | (word_of_tree + 1) << 8 | slot_of_tree * leaf_bits
    addresses = lists.constant(packed.tolist())

    def leaf(address: q.Expr) -> q.Expr:
        own_word = lists.element(words, bit_field(address, 8, 24))
        shifted = exp.BitwiseRightShift(this=own_word, expression=q.cast(bit_field(address, 0, 8), "INTEGER"))
        return q.add(bit_field(address, 24, WORD_BITS), q.bit_and(shifted, (1 << leaf_bits) - 1))

    return steps.add([lists.mapped(addresses, leaf)])[0]
