"""Flat trees: every form of SQL follows the stored fields, and malformed trees are refused."""

import pytest
from msgspec import structs

from indb import DataError
from indb.data.columns.feature import Feature
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.methods.flat_trees import walking
from indb.methods.flat_trees.building import FlatTreesBuilder
from indb.methods.flat_trees.contributions import PathChanges
from indb.methods.flat_trees.leaves import ListedLeaves
from indb.methods.flat_trees.symmetric import look_up_leaves
from indb.methods.flat_trees.trees import LEAF, FlatTrees
from indb.methods.flat_trees.written_out import WrittenOutLeaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

FEATURES = [
    Feature("x", "DOUBLE", "real", "number"),
    Feature("k", "VARCHAR", "text", "category", levels=["a", "b"], level_rows=[5, 5]),
]


def symmetric_trees():
    """The first tree adds 10 if x > 0.5, and 1 if k is "b". The second adds 100 if x is missing."""
    builder = FlatTreesBuilder()
    builder.start_tree()
    builder.add_number_split(0, 0.5, missing_left=True)
    for _ in range(2):
        builder.add_category_split(1, [0, 0, 1, 0])
    for value, cover in ((0.0, 1), (1.0, 1), (10.0, 2), (11.0, 4)):
        builder.add_leaf([value], cover)
    builder.start_tree()
    builder.add_number_split(0, None, missing_left=False)
    builder.add_leaf([0.0], 0.75)
    builder.add_leaf([100.0], 0.25)
    return builder.finish()


def stumps(count):
    """Trees that split at x <= 0.5. The last one's leaves are 1 and 2, and all the others' are 0."""
    return FlatTrees(
        roots=list(range(0, 3 * count, 3)),
        feature=[0, LEAF, LEAF] * count,
        categorical_features=[],
        threshold=[0.5] * count,
        missing_left=[True] * count,
        subset_index=[],
        subsets=[],
        cover=[1, 1] * count,
        value_index=[0, 0] * (count - 1) + [1, 2],
        values=[[0.0], [1.0], [2.0]],
    )


def sums(lab, trees, chosen, list_leaves):
    steps = ScoringSteps(q.table("t"), DuckDBDialect())
    lists = steps.dialect.lists
    if list_leaves:
        leaves = ListedLeaves(steps, trees, lists, list_leaves(steps, trees, FEATURES, lists))
    else:
        leaves = WrittenOutLeaves(steps, trees, FEATURES)
    total = leaves.sum_values([(chosen, 0)])
    return lab.column(steps.dialect.render(q.select(total, steps.query, order_by=[q.column("id")])))


@pytest.mark.parametrize("list_leaves", [None, walking.walk_to_leaves, look_up_leaves])
def test_every_form_follows_thresholds_missing_values_and_subsets(lab, list_leaves):
    rows = "(1, 0.5, 'a'), (2, 0.51, 'b'), (3, NULL, 'b'), (4, 9, 'new'), (5, -9, NULL)"
    lab.table("t", f"SELECT id, x::DOUBLE AS x, k FROM (VALUES {rows}) v(id, x, k)")
    trees = symmetric_trees()
    trees.check(FEATURES, 1)
    assert sums(lab, trees, [0, 1], list_leaves) == [0, 11, 101, 10, 0]


def test_expected_values_are_weighted_by_cover():
    assert PathChanges(symmetric_trees()).root_values[:, 0] == pytest.approx([(1 + 20 + 44) / 8, 25])


@pytest.mark.parametrize(
    "change",
    [
        {"roots": []},
        {"roots": [0, 5]},
        {"roots": [0, 70]},
        {"feature": [LEAF, 0, 1, 1, LEAF, LEAF, LEAF, 0, LEAF, LEAF]},
        {"feature": [2, 1, 1, LEAF, LEAF, LEAF, LEAF, 0, LEAF, LEAF]},
        {"feature": [-2, 1, 1, LEAF, LEAF, LEAF, LEAF, 0, LEAF, LEAF]},
        {"categorical_features": [0]},
        {"threshold": [0.5]},
        {"missing_left": [True, True]},
        {"subset_index": [0, 1]},
        {"subset_index": [0, -1]},
        {"subsets": ["001"]},
        {"subsets": ["0'10"]},
        {"cover": [1, 1, 1, 1, 1, 0]},
        {"value_index": [0, 1, 2, 3, 0, 5]},
        {"values": [[0.0, 1.0]] * 5},
    ],
    ids=str,
)
def test_malformed_trees_are_refused(change):
    with pytest.raises(ValueError, match="malformed"):
        structs.replace(symmetric_trees(), **change).check(FEATURES, 1)


def last_stumps_values(lab, count):
    lab.table("t", "SELECT i AS id, i::DOUBLE AS x FROM range(2) r(i)")
    return sums(lab, stumps(count), [count - 1], walking.walk_to_leaves)


@pytest.mark.sweep
def test_nodes_beyond_22_bits_are_reached(lab):
    assert last_stumps_values(lab, 2**22 // 3 + 10) == [1, 2]


def test_trees_that_do_not_fit_a_word_are_refused(lab, monkeypatch):
    # 6,000 nodes take 13 bits, the two codes of one feature 2, and eight branches 4.
    monkeypatch.setattr(walking, "WORD_BITS", 19)
    assert last_stumps_values(lab, 2_000) == [1, 2]
    monkeypatch.setattr(walking, "WORD_BITS", 18)
    with pytest.raises(DataError, match="too large to score"):
        last_stumps_values(lab, 2_000)
