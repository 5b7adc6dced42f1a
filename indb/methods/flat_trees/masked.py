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
from indb.data.encoding import LARGEST
from indb.methods.flat_trees.packing import WORD_BITS, PackedSplits
from indb.methods.flat_trees.trees import LEAF, FlatTrees
from indb.methods.flat_trees.written_out import WrittenOutLeaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import halving_steps

MAX_LEAVES = WORD_BITS + 1
"""The last leaf's bit is never cleared, so the last one in a word can do without it."""
ALL_BITS = (1 << WORD_BITS) - 1
MIN_ROWS_TO_JOIN = 500_000
"""Joining tables of masks takes a third of the time of reading them from lists, but seconds longer to plan."""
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
        pairs = zip(masks_of_word[::2], [*masks_of_word[1::2], {}], strict=False)
        wide = [
            {each: _side_by_side(low.get(each), high.get(each)) for each in sorted(low | high)}
            for low, high in pairs
        ]
        halves = (
            half
            for each in self._remaining_bits(wide)
            for half in (q.bit_and(each, ALL_BITS), _shifted(each, WORD_BITS))
        )
        narrow = steps.add(q.cast(half, "BIGINT") for half in halves)
        bits = steps.add(_shifted(narrow[word], start) for word, start, _ in places)
        return [(each, leaves) for each, (_, _, leaves) in zip(bits, places, strict=True)]

    def _codes(self) -> dict[int, q.Expr]:
        """Return each feature's code. Numbers are binned by binary search, with a step of the query for each halving.

        That is several times as quick as nested CASE expressions, whose inner branches get only a few rows at a time.
        """
        steps, inputs, edges = self._steps, self._sql.inputs, self._splits.edges
        below: dict[int, q.Expr] = dict.fromkeys(edges, q.cast(0, "BIGINT"))
        for step in halving_steps(max([1, *map(len, edges.values())])):
            searched = [feature for feature in edges if step <= len(edges[feature])]
            moved = []
            for feature in searched:
                padded = [*edges[feature].tolist(), *[LARGEST] * len(edges[feature])]
                edge = steps.dialect.lookup(q.add(below[feature], step - 1), padded)
                moved.append(
                    q.add(below[feature], q.mul(q.cast(q.gt(inputs[feature], edge), "BIGINT"), step))
                )
            below |= dict(zip(searched, steps.add(moved), strict=True))
        codes = (
            q.when(q.is_null(steps.dialect.finite(value)), 0, q.add(below[feature], 1))
            if feature in edges
            else value
            for feature, value in inputs.items()
        )
        return dict(zip(inputs, steps.add(q.cast(each, "BIGINT") for each in codes), strict=True))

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

    def _remaining_bits(self, wide_words: Sequence[dict[int, list[int]]]) -> list[q.Expr]:
        """Return a column for each wide word. Each is given as the masks of its features, one for each code."""
        steps, dialect, codes = self._steps, self._steps.dialect, self._codes()
        assert dialect.lists and dialect.wide_integer
        is_joined = steps.has_rows is not None and steps.has_rows(MIN_ROWS_TO_JOIN)
        tables: dict[int, list[q.Expr]] = {}
        words = []
        for number, word in enumerate(wide_words):
            masks: list[q.Expr] = []
            for feature, values in word.items():
                listed = dialect.constant_list(values, dialect.wide_integer)
                if is_joined:
                    tables.setdefault(feature, []).append(q.named(q.call("unnest", listed), f"word{number}"))
                    masks.append(q.column(f"word{number}", f"masks{feature}"))
                else:
                    masks.append(dialect.lists.element(listed, q.add(codes[feature], 1)))
            words.append(reduce(q.bit_and, masks or [q.literal(ALL_BITS << WORD_BITS | ALL_BITS)]))
        return steps.add(words, [self._join(each, codes[each], columns) for each, columns in tables.items()])

    def _join(self, feature: int, code: q.Expr, columns: Sequence[q.Expr]) -> exp.Join:
        """Join the table that has a row of masks for each of a feature's codes.

        DuckDB takes a table of unnested lists for one row, and so builds the join on it and not on the scored rows.
        """
        count, alias = self._splits.n_codes[feature], f"masks{feature}"
        # The remainder changes no code. It tells DuckDB that they are small, so that it joins without hashing or copying.
        every_code = exp.Mod(this=q.call("unnest", q.call("range", count)), expression=q.literal(count))
        return q.join(
            q.select([q.named(every_code, "code"), *columns]), alias, q.eq(code, q.column("code", alias))
        )


def _side_by_side(low: Integers | None, high: Integers | None) -> list[int]:
    """Put a feature's masks for two words into wide ones. A word that does not test the feature keeps all its bits."""
    lows, highs = np.broadcast_arrays(*(ALL_BITS if each is None else each for each in (low, high)))
    return [upper << WORD_BITS | lower for lower, upper in zip(lows.tolist(), highs.tolist(), strict=True)]


def _shifted(word: q.Expr, bits: int) -> q.Expr:
    return exp.BitwiseRightShift(this=word, expression=q.literal(bits)) if bits else word
