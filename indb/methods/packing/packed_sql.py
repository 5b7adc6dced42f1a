"""Choosing how packed trees are written as SQL. Every way reaches the same leaves."""

from collections.abc import Sequence

from indb.data.columns.feature import Feature
from indb.methods.packing.leaves import Leaves
from indb.methods.packing.listed import Summed, Walked
from indb.methods.packing.packed import PackedTrees
from indb.methods.packing.walking import is_worth_writing_out
from indb.methods.packing.written_out import WrittenOut
from indb.model.steps import ScoringSteps

WRITTEN_OUT_UP_TO = 100
"""So few expressions are planned at once."""
SUMMING_SAVING = 8
SUMMED_UP_TO_FEATURES = 150
"""Summing takes a list element for every feature, so with more it is quicker to walk."""


def reached_leaves(
    steps: ScoringSteps, trees: PackedTrees, features: Sequence[Feature], large_tables: bool
) -> Leaves:
    lists, questions, outputs = steps.dialect.lists, trees.questions(), len(trees.estimates[0])
    expressions = trees.splits if questions is None else sum(map(len, questions))
    expressions += (outputs - 1) * len(trees.roots) * 3
    if lists is None or expressions <= WRITTEN_OUT_UP_TO or not trees.splits:
        return WrittenOut(steps, trees, features)
    can_sum = questions is not None and len(trees.used) <= SUMMED_UP_TO_FEATURES
    if is_worth_writing_out(steps, lists, expressions, large_tables, SUMMING_SAVING if can_sum else 1):
        return WrittenOut(steps, trees, features)
    if questions is not None and can_sum:
        return Summed(steps, trees, features, lists, questions)
    return Walked(steps, trees, features, lists)
