"""Packing the splits of flat trees for SQL that loops over lists. Nothing here is stored.

Each number is binned once, at the thresholds that the trees use. Every split then looks up its branch by a code.
"""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import Feature
from indb.methods.counting.splits import Routing
from indb.methods.flat_trees.trees import NO_SUBSET, FlatTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists, Numbers

WORD_BITS = 63
"""The bits of a BIGINT, without its sign."""
MIN_NODES_TO_COPY, MIN_ROWS_TO_COPY = 50_000, 30_000


class PackedSplits:
    """The splits of flat trees, as a `Routing` from the features' codes to branches, with an entry for each node."""

    def __init__(self, trees: FlatTrees, features: Sequence[Feature]) -> None:
        nodes, self._features = trees.nodes, features
        self.edges: dict[int, Floats] = {}
        self.n_codes: dict[int, int] = {}
        """For each feature that the trees use, in order, how many codes it has."""
        last_left_code = np.zeros_like(nodes.feature)
        for index in trees.used_features:
            if features[index].is_category:
                self.n_codes[index] = features[index].other_code + 1
            else:
                splits = np.flatnonzero(nodes.feature == index)
                thresholds, ranks = np.unique(nodes.threshold[splits], return_inverse=True)
                last_left_code[splits], self.edges[index] = ranks + 1, thresholds[np.isfinite(thresholds)]
                self.n_codes[index] = len(self.edges[index]) + 2
        routes = np.frombuffer("".join(trees.subsets).encode(), dtype=np.uint8).astype(np.int64) - ord("0")
        starts = np.cumsum([0, *map(len, trees.subsets)])[nodes.subset_index]
        starts[nodes.subset_index == NO_SUBSET] = -1
        missing_branch = np.where(nodes.missing_left, 0, 1)
        self.routing = Routing.of(last_left_code, missing_branch, routes, starts, max(self.n_codes.values()))

    def codes(self, steps: ScoringSteps) -> list[q.Expr]:
        """Return the SQL for the code of each feature that the trees use."""
        dialect, used = steps.dialect, [self._features[index] for index in self.n_codes]
        values = steps.add(
            each.code(dialect) if each.is_category else each.raw_number(dialect) for each in used
        )
        return [
            q.cast(dialect.bin_code(value, self.edges[index]) if index in self.edges else value, "BIGINT")
            for index, value in zip(self.n_codes, values, strict=True)
        ]


def shifted_right(word: q.Expr, bits: int) -> q.Expr:
    return exp.Paren(this=exp.BitwiseRightShift(this=word, expression=q.literal(bits))) if bits else word


def bit_field(word: q.Expr, low: int, high: int) -> q.Expr:
    """Return the number in a word's bits from `low` up to, but not including, `high`."""
    return q.bit_and(shifted_right(word, low), (1 << high - low) - 1)


def long_list(steps: ScoringSteps, lists: Lists, values: Numbers) -> q.Expr:
    """Return a constant list that a loop can read without the engine building it again and again."""
    constant = lists.constant(values)
    return steps.constant(constant) if lists.REBUILDS_CONSTANTS else constant


def node_list(steps: ScoringSteps, lists: Lists, values: Floats | Integers) -> q.Expr:
    """Return a `long_list` with an entry for each node. It may cost a join, so a query should have only a few.

    Even a `long_list` is built again for each vector of rows. A copied list is built once, and is quicker to plan.
    """
    is_long = lists.REBUILDS_CONSTANTS and len(values) >= MIN_NODES_TO_COPY
    if is_long and steps.has_rows is not None and steps.has_rows(MIN_ROWS_TO_COPY):
        element = "DOUBLE" if values.dtype.kind == "f" else "BIGINT"
        return steps.constant(steps.dialect.copied_list(values.tolist(), element))
    return long_list(steps, lists, values.tolist())
