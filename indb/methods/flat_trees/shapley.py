"""Exact Shapley values of symmetric trees, as a table with an entry for each leaf.

The game is that of TreeSHAP: a set of features is worth the tree's expected value when only they are known. At a split
on any other feature, a row goes both ways, in the ratio of the branches' covers. In most trees that worth depends on
splits away from the row's path. In a symmetric tree, the leaf tells the outcome of every split, so it fixes the
Shapley values too.
"""

import math
from functools import cache

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.methods.flat_trees.trees import FlatTrees

UNKNOWN = 2
"""The state of a level whose feature is not known. The others are 0 for left, and 1 for right."""


def shapley_table(trees: FlatTrees) -> tuple[Integers, Floats]:
    """Return the features of each node's tree, in the shape (nodes, slots), and their Shapley values at each leaf, in
    the shape (nodes, slots, outputs). Splits and spare slots have the value 0."""
    levels, nodes, values = trees.symmetric_splits, trees.nodes, trees.node_values()
    assert levels is not None
    slots = max(1, *map(len, levels))
    features = np.zeros((len(values), slots), dtype=np.int64)
    table = np.zeros((len(values), slots, trees.n_outputs))
    for root, splits in zip(trees.roots, levels, strict=True):
        if not splits:
            continue
        leaves = slice(root + (1 << len(splits)) - 1, root + (2 << len(splits)) - 1)
        players, player_of_level = np.unique(nodes.feature[splits], return_inverse=True)
        features[leaves, : len(players)] = players
        states, weights = _states(player_of_level), _shapley_weights(len(players))
        for output, expected in enumerate(_expected_values(values[leaves], nodes.cover[leaves])):
            table[leaves, : len(players), output] = (weights @ expected[states]).T
    return features, table


def _expected_values(values: Floats, cover: Floats) -> Floats:
    """Return one tree's expected value for every state of its levels, in the shape (outputs, 3 ** depth).

    A state is a number with a digit in base 3 for each level, and the root's digit comes first.
    """
    expected = values.T[:, :, None]  # (outputs, nodes of a level, states of the levels below)
    while len(cover) > 1:
        left, right = expected[:, ::2], expected[:, 1::2]
        left_share = (cover[::2] / (cover[::2] + cover[1::2]))[:, None]
        expected = np.concatenate([left, right, left_share * left + (1 - left_share) * right], axis=2)
        cover = cover[::2] + cover[1::2]
    return expected[:, 0]


def _bits(count: int) -> Integers:
    """Return the binary digits of all numbers that have this many, in the shape (numbers, digits), lowest digit last."""
    return np.arange(1 << count)[:, None] >> np.arange(count)[::-1] & 1


def _states(player_of_level: Integers) -> Integers:
    """Return the state of the levels for each set of known players and each leaf, in the shape (sets, leaves)."""
    depth = len(player_of_level)
    is_known = _bits(int(player_of_level.max()) + 1)[:, player_of_level]
    known_digits = (_bits(depth) - UNKNOWN) * 3.0 ** np.arange(depth)[::-1]
    return np.asarray(3**depth - 1 + is_known @ known_digits.T).astype(np.int64)


@cache
def _shapley_weights(players: int) -> Floats:
    """Return the weight of each set's worth in each player's Shapley value, in the shape (players, sets)."""
    is_member = _bits(players).T
    by_others = np.array([1 / (players * math.comb(players - 1, others)) for others in range(players)])
    return np.asarray(by_others[is_member.sum(axis=0) - is_member] * (2 * is_member - 1))
