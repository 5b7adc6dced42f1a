"""Walking packed trees in a short SQL loop, which is quick to plan however large the trees are."""

from collections.abc import Mapping, Sequence

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.data.columns.feature import Feature
from indb.methods.packing.packed import LEAF, PackedTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.lists import Lists, Numbers

WORD_BITS = 63


def is_worth_writing_out(
    steps: ScoringSteps, lists: Lists, expressions: int, large_tables: bool, saving: float = 1
) -> bool:
    """Whether enough rows will be scored to repay planning so many expressions. `large_tables` is the guess.

    The loop in question costs a row `saving` times less, for each expression, than walking a forest does.
    """
    has_rows = steps.has_rows or (lambda _: large_tables)
    rows = round(expressions * lists.ROWS_PER_EXPRESSION * saving)
    return expressions <= lists.MAX_EXPRESSIONS and has_rows(rows)


def bit_field(word: Expr, low: int, high: int) -> Expr:
    shifted = exp.Paren(this=exp.BitwiseRightShift(this=word, expression=q.literal(low))) if low else word
    return q.bit_and(shifted, (1 << high - low) - 1)


def long_list(steps: ScoringSteps, lists: Lists, values: Numbers) -> Expr:
    """A constant to read inside a loop."""
    constant = lists.constant(values)
    return steps.constant(constant) if lists.REBUILDS_CONSTANTS else constant


def feature_codes(
    steps: ScoringSteps, features: Sequence[Feature], used: Sequence[int], edges: Mapping[int, Floats]
) -> list[Expr]:
    dialect = steps.dialect
    values = steps.add(
        features[at].code(dialect) if features[at].is_category else features[at].raw_number(dialect)
        for at in used
    )
    return [
        q.cast(value if features[at].is_category else dialect.bin_code(value, edges[at]), "BIGINT")
        for at, value in zip(used, values, strict=True)
    ]


def walked_leaves(steps: ScoringSteps, trees: PackedTrees, features: Sequence[Feature], lists: Lists) -> Expr:
    """A column that lists each tree's leaf, counted from 1 among all the nodes.

    A node is one word, which holds its left child, its feature, and its start and shift in a `Routing`.
    Each field is as wide as the model needs. A leaf leads to itself.
    """
    used, routing = trees.used, trees.routing(features)
    edges = {at: np.array(trees.edges[at]) for at in used}
    [codes] = steps.add([lists.of(feature_codes(steps, features, used, edges))])
    feature, left = np.array([trees.feature, trees.left], dtype=np.int64)
    is_leaf = feature == LEAF
    start_bit = 1
    feature_bit = start_bit + len(routing.branches).bit_length()
    child_bit = feature_bit + len(used).bit_length()
    if child_bit + len(left).bit_length() > WORD_BITS:
        raise DataError(
            f"These trees are too large to score: they have {len(left):,} nodes on {len(used):,} columns.",
            "Lower --trees or --max-depth.",
        )
    questions = (
        (np.searchsorted(used, feature) + 1) << feature_bit | routing.start << start_bit | -routing.shift
    )
    words = (np.where(is_leaf, np.arange(len(left)), left) + 1) << child_bit | ~is_leaf * questions
    nodes = long_list(steps, lists, words.tolist())

    def next_node(word: Expr) -> Expr:
        return bit_field(word, child_bit, WORD_BITS)

    def step(word: Expr) -> Expr:
        code = lists.element(codes, bit_field(word, feature_bit, child_bit))
        shifted = q.bit_and(q.sub(code, bit_field(word, 0, start_bit)), routing.span - 1)
        right = steps.dialect.flag(
            q.add(bit_field(word, start_bit, feature_bit), shifted), routing.branches == 1
        )
        child = lists.element(nodes, q.add(next_node(word), q.cast(right, "BIGINT")))
        return q.when(q.eq(bit_field(word, 0, child_bit), 0), word, child)

    roots = lists.constant(words[trees.roots].tolist())
    return steps.add([lists.settled(roots, step, len(trees.levels()) - 1, next_node)])[0]
