"""Choosing the form of SQL for flat trees: written out, masked, walked, or looked up. All reach the same leaves."""

from collections.abc import Sequence

from indb.data.columns.feature import Feature
from indb.methods.flat_trees.leaves import ListedLeaves, ReachedLeaves
from indb.methods.flat_trees.masked import MaskedLeaves, masks_are_quicker
from indb.methods.flat_trees.symmetric import look_up_leaves
from indb.methods.flat_trees.trees import FlatTrees
from indb.methods.flat_trees.walking import walk_to_leaves
from indb.methods.flat_trees.written_out import WrittenOutLeaves
from indb.model.steps import ScoringSteps
from indb.sqlgen.lists import Lists

LARGE_TABLE = 100_000
"""A model that was trained on at least this many rows is expected to score many rows too."""
ALWAYS_WRITTEN_OUT = 100
"""Up to this many expressions take no time worth saving to plan."""
LOOKUP_SPEEDUP = 8
"""About how many times quicker it is to look up symmetric trees than to walk them."""
MAX_LOOKUP_FEATURES = 150
"""Looking up reads a list for every feature, so with more features it is quicker to walk."""


def is_worth_writing_out(
    steps: ScoringSteps, lists: Lists, expressions: int, expects_many_rows: bool, loop_speedup: float = 1
) -> bool:
    """Return whether enough rows will be scored to repay planning this many expressions instead of a loop.

    A query that is stored for later cannot count its rows, and goes by `expects_many_rows`. For each expression, the
    loop in question is `loop_speedup` times as quick as walking a forest.
    """
    has_rows = steps.has_rows or (lambda _: expects_many_rows)
    rows = round(expressions * lists.ROWS_PER_EXPRESSION * loop_speedup)
    return expressions <= lists.MAX_EXPRESSIONS and has_rows(rows)


def find_leaves(
    steps: ScoringSteps, trees: FlatTrees, features: Sequence[Feature], expects_many_rows: bool
) -> ReachedLeaves:
    """Find each row's leaves in the form that should be quickest for these trees, this engine and these rows."""
    lists, symmetric_splits = steps.dialect.lists, trees.symmetric_splits
    expressions = trees.n_splits if symmetric_splits is None else sum(map(len, symmetric_splits))
    expressions += (trees.n_outputs - 1) * len(trees.roots) * 3
    can_look_up = symmetric_splits is not None and len(trees.used_features) <= MAX_LOOKUP_FEATURES
    if (
        lists is None
        or expressions <= ALWAYS_WRITTEN_OUT
        or not trees.n_splits
        or is_worth_writing_out(
            steps, lists, expressions, expects_many_rows, LOOKUP_SPEEDUP if can_look_up else 1
        )
    ):
        can_mask = (
            steps.dialect.wide_integer and symmetric_splits is None and expressions > ALWAYS_WRITTEN_OUT
        )
        form = MaskedLeaves if can_mask and masks_are_quicker(trees) else WrittenOutLeaves
        return form(steps, trees, features)
    list_leaves = look_up_leaves if can_look_up else walk_to_leaves
    return ListedLeaves(steps, trees, lists, list_leaves(steps, trees, features, lists))
