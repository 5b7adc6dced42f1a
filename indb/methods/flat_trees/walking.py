"""Finding leaves by walking down the trees in a short SQL loop, which is quick to plan however large they are."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from indb.core.errors import DataError
from indb.data.columns.feature import Feature
from indb.methods.flat_trees.packing import WORD_BITS, PackedSplits, bit_field, node_list, shifted_right
from indb.methods.flat_trees.trees import FlatTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists

USUAL_SHARE = 0.85
"""The share of the training rows that have reached a leaf by the usual depth."""
MIN_LEVELS_SKIPPED = 4
"""A second loop is worth planning if it lets most rows skip this many levels."""


def walk_to_leaves(
    steps: ScoringSteps, trees: FlatTrees, features: Sequence[Feature], lists: Lists
) -> q.Expr:
    """Return a column that lists each tree's leaf, as the node's index plus 1.

    Each node is packed into one word. From the high bits down, a split's word holds the place of the row's code, its
    start in the `Routing`, and the place of its left child. Each field is as wide as the model needs. A leaf's word is
    only its index plus 1, and so is less than that of any split.
    """
    nodes, used, splits = trees.nodes, trees.used_features, PackedSplits(trees, features)
    routing, n_nodes = splits.routing, len(trees.feature)
    # Each code is listed again with the routing's shift, so that it is shifted once and not at every step.
    plain = steps.add(splits.codes(steps))
    [codes] = steps.add(
        [lists.of([*plain, *(q.bit_and(q.sub(code, 1), routing.span - 1) for code in plain)])]
    )
    start_bit = n_nodes.bit_length()
    code_bit = start_bit + len(routing.branches).bit_length()
    if code_bit + (2 * len(used)).bit_length() > WORD_BITS:
        cause = f"These trees are too large to score: they have {n_nodes:,} nodes on {len(used):,} columns."
        raise DataError(cause, "Lower --trees or --max-depth.")
    code_place = np.searchsorted(used, nodes.feature) + 1 - routing.shift * len(used)
    # The k-th split's children have the places 2k and 2k + 1, so the lowest bit is the branch. That spares an addition.
    split_words = code_place << code_bit | routing.start << start_bit | 2 * np.cumsum(~nodes.is_leaf)
    words = np.where(nodes.is_leaf, np.arange(1, n_nodes + 1), split_words)
    children = node_list(steps, lists, np.append(0, np.delete(words, trees.roots)))

    def unless_leaf(word: q.Expr, further: q.Expr) -> q.Expr:
        return q.when(q.lt(word, 1 << start_bit), word, further)

    def step(word: q.Expr) -> q.Expr:
        code = lists.element(codes, shifted_right(word, code_bit))
        route = q.add(bit_field(word, start_bit, code_bit), code)
        goes_right = q.cast(steps.dialect.flag(route, routing.branches == 1), "BIGINT")
        child = exp.BitwiseOr(this=bit_field(word, 0, start_bit), expression=goes_right)
        return unless_leaf(word, lists.element(children, child))

    roots, depth = lists.constant(words[trees.roots].tolist()), len(trees.levels()) - 1
    usual_depth = _usual_depth(trees) if steps.dialect.works_in_vectors else depth
    if depth - usual_depth < MIN_LEVELS_SKIPPED:
        return steps.add([lists.fixed_points(roots, step, depth, lambda word: word)])[0]

    def last_steps(word: q.Expr) -> q.Expr:
        turns = lists.constant(list(range(depth - usual_depth)))
        return unless_leaf(word, lists.reduced(turns, word, lambda node, _: step(node)))

    [reached] = steps.add([lists.fixed_points(roots, step, usual_depth, lambda word: word)])
    return steps.add([lists.mapped(reached, last_steps)])[0]


def _usual_depth(trees: FlatTrees) -> int:
    """Return the depth by which most rows have reached a leaf. A loop takes all its turns, also for those rows."""
    arrived = np.cumsum([trees.nodes.cover[level].sum() for level in trees.levels()])
    return max(1, int(np.searchsorted(arrived, USUAL_SHARE * arrived[-1])))
