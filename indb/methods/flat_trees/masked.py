"""Finding the leaves of small trees without branching, by bit masks. This is QuickScorer (Lucchese et al., 2015).

A tree has a bit for each leaf, from left to right. A split whose test would send a row right clears the bits of its
left side, whether or not the row comes there. The lowest bit that remains is the row's leaf. What all the splits on one
feature clear depends only on that feature's code, so it is one lookup, which several trees share in a wide word.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import Feature
from indb.methods.flat_trees.gridded import bin_codes
from indb.methods.flat_trees.packing import WORD_BITS, PackedSplits, shifted_right
from indb.methods.flat_trees.trees import LEAF, FlatTrees
from indb.methods.flat_trees.written_out import WrittenOutLeaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

MAX_LEAVES = WORD_BITS + 1
"""The last leaf's bit is never cleared, so the last one in a word can do without it."""
ALL_BITS = (1 << WORD_BITS) - 1
MIN_ROWS_TO_JOIN = 500_000
"""Joining tables of masks takes a third of the time of reading them from lists, but seconds longer to plan."""
MAX_SHARED_CODES = 512
"""Features share a joined table of masks while their codes have up to this many combinations."""
# About how many nanoseconds each part takes for a row, in DuckDB. Only their ratios matter.
SPLIT_COST, LOOKUP_COST, TREE_COST, CODE_COST = 1.9, 5.5, 12, 40


def _words(trees: FlatTrees) -> list[list[range]]:
    """Fill words with whole trees, in order. Each tree is given as the range of its nodes."""
    words: list[list[range]] = []
    free = 0
    for nodes in map(range, trees.roots, [*trees.roots[1:], len(trees.feature)]):
        leaves = (len(nodes) + 1) // 2
        if leaves > free:
            words.append([])
            free = MAX_LEAVES
        words[-1].append(nodes)
        free -= leaves
    return words


def _pairs(words: list[list[range]]) -> Iterator[list[list[range]]]:
    return (words[start : start + 2] for start in range(0, len(words), 2))


def masks_are_quicker(trees: FlatTrees) -> bool:
    """Return whether the trees are small enough, and share enough features, to beat CASE expressions."""
    if np.diff([*trees.roots, len(trees.feature)]).max() >= 2 * MAX_LEAVES:
        return False
    spans = ((pair[0][0].start, pair[-1][-1].stop) for pair in _pairs(_words(trees)))
    lookups = sum(len(set(trees.feature[start:stop]) - {LEAF}) for start, stop in spans)
    cost = LOOKUP_COST * lookups + TREE_COST * len(trees.roots) + CODE_COST * len(trees.used_features)
    return cost < SPLIT_COST * trees.n_splits


class MaskedLeaves(WrittenOutLeaves):
    """Numbers each tree's leaves by masks instead of CASE. The dialect must have a `wide_integer`."""

    def __init__(self, steps: ScoringSteps, trees: FlatTrees, features: Sequence[Feature]) -> None:
        super().__init__(steps, trees, features)
        self._splits = PackedSplits(trees, features)

    def _leaf_value(self, tree: int, values: Floats) -> q.Value:
        (position, leaves), lists = self._position(tree), self._steps.dialect.lists
        assert lists
        return lists.element(lists.constant(values[leaves, 0].tolist()), position)

    def _number_leaves(self, tree: int) -> tuple[q.Expr, list[int]]:
        position, leaves = self._position(tree)
        return q.sub(position, 1), leaves

    def _position(self, tree: int) -> tuple[q.Expr, list[int]]:
        """Return the position of the tree's lowest remaining bit, from 1, and the leaf at each position."""
        bits, leaves = self._bits[tree]
        less_one = exp.BitwiseNot(this=exp.Paren(this=exp.Neg(this=bits)))  # four times as quick as bits - 1
        up_to_lowest = q.call("xor", bits, less_one)
        return q.cast(self._steps.dialect.bit_count(up_to_lowest), "BIGINT"), leaves

    @cached_property
    def _bits(self) -> list[tuple[q.Expr, list[int]]]:
        """For each tree, a column whose low bits are those that remain, and the leaf for each bit."""
        steps, words = self._steps, _words(self._trees)
        # Each tree's word, its lowest bit there, and its leaves.
        places: list[tuple[int, int, list[int]]] = []
        masks_of_word: list[dict[int, Integers]] = []
        for number, trees in enumerate(words):
            masks, leaves = dict[int, Integers](), list[int]()
            for nodes in trees:
                start = len(leaves)
                self._clear_bits(nodes.start, masks, leaves)
                # Where the last leaf has no bit, none remains, and the count of bits is that of a whole word.
                padding = leaves[-1:] * start if len(leaves) == MAX_LEAVES else []
                places.append((number, start, leaves[start:] + padding))
            masks_of_word.append(masks)
        halves = (
            half
            for each in self._remaining_bits(masks_of_word)
            for half in (q.bit_and(each, ALL_BITS), shifted_right(each, WORD_BITS))
        )
        narrow = steps.add(q.cast(half, "BIGINT") for half in halves)
        bits = steps.add(shifted_right(narrow[word], start) for word, start, _ in places)
        return [(each, leaves) for each, (_, _, leaves) in zip(bits, places, strict=True)]

    def _codes(self, groups: Sequence[Sequence[int]]) -> list[q.Expr]:
        """Return a column for each group of features, which numbers the combination of their codes."""
        inputs, n_codes = self._sql.inputs, self._splits.n_codes
        codes = inputs | bin_codes(self._steps, inputs, self._splits.edges)

        def combined(group: Sequence[int]) -> q.Expr:
            code = codes[group[0]]
            for feature in group[1:]:
                code = q.add(q.mul(code, n_codes[feature]), codes[feature])
            return q.cast(code, "BIGINT")

        return self._steps.add(map(combined, groups))

    def _clear_bits(self, node: int, masks: dict[int, Integers], leaves: list[int]) -> None:
        """List the leaves below a node, and clear the bits that its splits clear, for each code of each feature."""
        feature, left = self._trees.feature[node], self._trees.nodes.left.item(node)
        if feature == LEAF:
            leaves.append(node)
            return
        first = len(leaves)
        self._clear_bits(left, masks, leaves)
        routing, codes = self._splits.routing, np.arange(self._splits.n_codes[feature])
        goes_right = routing.branches[routing.start[node] + (codes + routing.shift[node]) % routing.span] == 1
        masks.setdefault(feature, np.full(len(codes), ALL_BITS))[goes_right] &= ~(
            (1 << len(leaves)) - (1 << first)
        )
        self._clear_bits(left + 1, masks, leaves)

    def _remaining_bits(self, words: Sequence[Mapping[int, Integers]]) -> list[q.Expr]:
        """Return a column for each two words, side by side. A word is given as the masks of its features, by code."""
        steps, dialect, n_codes = self._steps, self._steps.dialect, self._splits.n_codes
        assert dialect.lists and dialect.wide_integer
        is_joined = steps.has_rows is not None and steps.has_rows(MIN_ROWS_TO_JOIN)
        groups = _groups(n_codes) if is_joined else [[feature] for feature in n_codes]
        pairs = list(zip(words[::2], [*words[1::2], {}], strict=False))
        masks_of_pair: list[list[q.Expr]] = [[] for _ in pairs]
        joins = []
        for group, code in zip(groups, self._codes(groups), strict=True):
            sizes, alias, columns = {each: n_codes[each] for each in group}, f"masks{group[0]}", []
            for number, (low, high) in enumerate(pairs):
                if not any(feature in low or feature in high for feature in group):
                    continue
                values = _side_by_side(_combined_masks(low, sizes), _combined_masks(high, sizes))
                listed = dialect.constant_list(values, dialect.wide_integer)
                if is_joined:
                    columns.append(q.named(q.call("unnest", listed), f"word{number}"))
                    masks_of_pair[number].append(q.column(f"word{number}", alias))
                else:
                    masks_of_pair[number].append(dialect.lists.element(listed, q.add(code, 1)))
            if is_joined:
                joins.append(_join(alias, code, math.prod(sizes.values()), columns))
        untested = [q.literal(ALL_BITS << WORD_BITS | ALL_BITS)]
        return steps.add((reduce(q.bit_and, masks or untested) for masks in masks_of_pair), joins)


def _groups(n_codes: Mapping[int, int]) -> list[list[int]]:
    """Group the features that have few codes. Each group takes one join and one AND, however many features it has."""
    groups: list[list[int]] = []
    for feature in sorted(n_codes, key=lambda each: -n_codes[each]):
        for group in groups:
            if math.prod(n_codes[each] for each in [*group, feature]) <= MAX_SHARED_CODES:
                group.append(feature)
                break
        else:
            groups.append([feature])
    return groups


def _combined_masks(word: Mapping[int, Integers], n_codes: Mapping[int, int]) -> Integers:
    """Return a word's mask for each combination of some features' codes. A feature that it does not test clears nothing."""
    masks = [word.get(feature, np.full(count, ALL_BITS)) for feature, count in n_codes.items()]
    return reduce(np.bitwise_and.outer, masks).reshape(-1)


def _join(alias: str, code: q.Expr, count: int, columns: Sequence[q.Expr]) -> exp.Join:
    """Join the table that has a row of masks for each of `count` codes.

    DuckDB takes a table of unnested lists for one row, and so builds the join on it and not on the scored rows.
    """
    # The remainder changes no code. It tells DuckDB that they are small, so that it joins without hashing or copying.
    every_code = exp.Mod(this=q.call("unnest", q.call("range", count)), expression=q.literal(count))
    return q.join(
        q.select([q.named(every_code, "code"), *columns]), alias, q.eq(code, q.column("code", alias))
    )


def _side_by_side(low: Integers, high: Integers) -> list[int]:
    return [upper << WORD_BITS | lower for lower, upper in zip(low.tolist(), high.tolist(), strict=True)]
