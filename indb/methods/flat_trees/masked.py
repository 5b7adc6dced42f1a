"""Finding the leaves of small trees without branching, by bit masks. This is QuickScorer (Lucchese et al., 2015).

A tree has a bit for each leaf, from left to right. A split whose test would send a row right clears the bits of its
left side, whether or not the row comes there. The lowest bit that remains is the row's leaf. What all the splits on one
feature clear depends only on that feature's code, so it is one lookup, which several trees share in a wide word.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import Feature
from indb.methods.flat_trees.packing import WORD_BITS, PackedSplits
from indb.methods.flat_trees.trees import LEAF, FlatTrees
from indb.methods.flat_trees.written_out import WrittenOutLeaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

MAX_LEAVES = WORD_BITS + 1
"""The last leaf's bit is never cleared, so the last one in a word can do without it."""
ALL_BITS = (1 << WORD_BITS) - 1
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
        up_to_lowest = q.call("xor", bits, q.sub(bits, 1))
        return q.cast(self._steps.dialect.bit_count(up_to_lowest), "BIGINT"), leaves

    @cached_property
    def _bits(self) -> list[tuple[q.Expr, list[int]]]:
        """For each tree, a column whose low bits are those that remain, and the leaf for each bit."""
        steps, words, wide = self._steps, _words(self._trees), []
        assert steps.dialect.wide_integer
        codes = dict(zip(self._splits.n_codes, steps.add(self._codes()), strict=True))
        places: list[
            tuple[int, int, list[int]]
        ] = []  # each tree's word, its lowest bit there, and its leaves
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
        for low, high in zip(masks_of_word[::2], [*masks_of_word[1::2], {}], strict=False):
            lookups = [
                self._wide_lookup(codes[each], low.get(each), high.get(each)) for each in sorted(low | high)
            ]
            wide.append(reduce(q.bit_and, lookups or [q.literal(ALL_BITS << WORD_BITS | ALL_BITS)]))
        halves = (
            half
            for each in steps.add(wide)
            for half in (q.bit_and(each, ALL_BITS), _shifted(each, WORD_BITS))
        )
        narrow = steps.add(q.cast(half, "BIGINT") for half in halves)
        bits = steps.add(_shifted(narrow[word], start) for word, start, _ in places)
        return [(each, leaves) for each, (_, _, leaves) in zip(bits, places, strict=True)]

    def _codes(self) -> Iterator[q.Expr]:
        """Yield each feature's code plus 1, which is its position in a list."""
        dialect, edges = self._steps.dialect, self._splits.edges
        for feature, value in self._sql.inputs.items():
            code = dialect.bin_code_by_case(value, edges[feature]) if feature in edges else value
            yield q.add(q.cast(code, "BIGINT"), 1)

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

    def _wide_lookup(self, position: q.Expr, low: Integers | None, high: Integers | None) -> q.Expr:
        dialect = self._steps.dialect
        assert dialect.lists and dialect.wide_integer
        lows, highs = np.broadcast_arrays(*(ALL_BITS if each is None else each for each in (low, high)))
        values = [
            upper << WORD_BITS | lower for lower, upper in zip(lows.tolist(), highs.tolist(), strict=True)
        ]
        return dialect.lists.element(dialect.constant_list(values, dialect.wide_integer), position)


def _shifted(word: q.Expr, bits: int) -> q.Expr:
    return exp.BitwiseRightShift(this=word, expression=q.literal(bits)) if bits else word
