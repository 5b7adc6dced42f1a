"""Finding leaves by walking down the trees in a short SQL loop, which is quick to plan however large they are."""

from collections.abc import Sequence

import numpy as np

from indb.core.errors import DataError
from indb.data.columns.feature import Feature
from indb.methods.flat_trees.packing import WORD_BITS, PackedSplits, bit_field, long_list
from indb.methods.flat_trees.trees import FlatTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists


def walk_to_leaves(
    steps: ScoringSteps, trees: FlatTrees, features: Sequence[Feature], lists: Lists
) -> q.Expr:
    """Return a column that lists each tree's leaf, as the node's index plus 1.

    Each node is packed into one word. From the high bits down, it holds the left child, the feature, and the node's
    start and shift in the `Routing`. Each field is as wide as the model needs. A leaf's word holds only the leaf.
    """
    nodes, used, splits = trees.nodes, trees.used_features, PackedSplits(trees, features)
    routing, n_nodes = splits.routing, len(trees.feature)
    [codes] = steps.add([lists.of(splits.codes(steps))])
    start_bit = 1
    feature_bit = start_bit + len(routing.branches).bit_length()
    child_bit = feature_bit + len(used).bit_length()
    if child_bit + n_nodes.bit_length() > WORD_BITS:
        cause = f"These trees are too large to score: they have {n_nodes:,} nodes on {len(used):,} columns."
        raise DataError(cause, "Lower --trees or --max-depth.")
    code_index = np.searchsorted(used, nodes.feature) + 1
    split_bits = code_index << feature_bit | routing.start << start_bit | -routing.shift
    leaf_words = np.arange(1, n_nodes + 1) << child_bit
    words = np.where(nodes.is_leaf, leaf_words, nodes.left + 1 << child_bit | split_bits)
    word_of_node = long_list(steps, lists, words.tolist())

    def next_node(word: q.Expr) -> q.Expr:
        return bit_field(word, child_bit, WORD_BITS)

    def step(word: q.Expr) -> q.Expr:
        code = lists.element(codes, bit_field(word, feature_bit, child_bit))
        shifted = q.bit_and(q.sub(code, bit_field(word, 0, start_bit)), routing.span - 1)
        route = q.add(bit_field(word, start_bit, feature_bit), shifted)
        goes_right = steps.dialect.flag(route, routing.branches == 1)
        child = lists.element(word_of_node, q.add(next_node(word), q.cast(goes_right, "BIGINT")))
        return q.when(q.eq(bit_field(word, 0, child_bit), 0), word, child)

    roots = lists.constant(words[trees.roots].tolist())
    return steps.add([lists.fixed_points(roots, step, len(trees.levels()) - 1, next_node)])[0]
