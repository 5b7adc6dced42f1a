"""Masks, and walks down uneven trees, reach the same leaves as following the splits does."""

import numpy as np
import pandas as pd
import pytest

from indb.data.columns.feature import Feature
from indb.data.encoding import LARGEST
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.methods.flat_trees import packing
from indb.methods.flat_trees.building import FlatTreesBuilder
from indb.methods.flat_trees.forms import find_leaves
from indb.methods.flat_trees.gridded import bin_codes
from indb.methods.flat_trees.leaves import ListedLeaves
from indb.methods.flat_trees.masked import MaskedLeaves, masks_are_quicker
from indb.methods.flat_trees.trees import LEAF
from indb.methods.flat_trees.walking import walk_to_leaves
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

LEVELS = ["a", "b", "c"]
FEATURES = [
    Feature("x", "DOUBLE", "real", "number"),
    Feature("z", "DOUBLE", "real", "number"),
    Feature("k", "VARCHAR", "text", "category", levels=LEVELS, level_rows=[5, 5, 5]),
]


def random_trees(leaf_counts):
    """Return trees of random shapes and splits."""
    random, builder = np.random.default_rng(0), FlatTreesBuilder()
    for count in leaf_counts:
        builder.start_tree()
        sizes = [count]
        for size in sizes:  # the list grows by each node's children
            feature = random.integers(3)
            if size == 1:
                builder.add_leaf([random.normal()], 1)
                continue
            if feature == 2:
                builder.add_category_split(2, [0, 1, *random.integers(2, size=3).tolist()])
            else:
                builder.add_number_split(int(feature), float(random.integers(4)), bool(random.integers(2)))
            left = int(random.integers(1, size))
            sizes += [left, size - left]
    return builder.finish()


def followed(trees, row):
    nodes, values, total = trees.nodes, trees.node_values(), 0.0
    for node in trees.roots:
        while (feature := nodes.feature[node]) != LEAF:
            if feature == 2:
                is_right = trees.subsets[nodes.subset_index[node]][row[2]] == "1"
            else:
                is_right = (
                    not nodes.missing_left[node]
                    if np.isnan(row[feature])
                    else row[feature] > nodes.threshold[node]
                )
            node = nodes.left[node] + is_right
        total += values[node, 0]
    return total


def assert_follows_the_splits(lab, steps, trees, leaves):
    numbers = [np.nan, -1, 0, 1, 2, 3, 4]
    rows = [(x, z, code) for x in numbers for z in numbers for code in range(5)]
    frame = pd.DataFrame(
        [(x, z, [None, *LEVELS, "new"][code]) for x, z, code in rows], columns=["x", "z", "k"]
    )
    lab.db.load(frame.reset_index(), "t")
    every_tree = range(len(trees.roots))
    sums = [*leaves.sum_values([(every_tree, 0)]), leaves.sum_table(trees.node_values(), q.literal(0))]
    found = lab.rows(steps.dialect.render(q.select(sums, steps.query, order_by=[q.column("index")])))
    assert np.allclose(found, [[followed(trees, row)] * 2 for row in rows], rtol=0, atol=1e-12)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    "leaf_counts",
    [[64, 64, 63], [32, 32, 31, 31, 2], [1, 64, 1], [60, 3, 1, 9, 40, 15], [64, 64, 1]],
    ids=str,
)
@pytest.mark.parametrize("has_rows", [None, lambda count: True], ids=["lists", "joins"])
def test_masks_reach_the_leaves_that_the_splits_do(lab, leaf_counts, has_rows):
    steps, trees = ScoringSteps(q.table("t"), DuckDBDialect(), has_rows=has_rows), random_trees(leaf_counts)
    assert_follows_the_splits(lab, steps, trees, MaskedLeaves(steps, trees, FEATURES))


def test_a_walk_reaches_the_deepest_leaves_of_a_large_forest(lab, monkeypatch):
    monkeypatch.setattr(packing, "MIN_NODES_TO_COPY", 100)
    steps = ScoringSteps(q.table("t"), DuckDBDialect(), has_rows=lambda count: True)
    trees, lists = random_trees([1, 300, 2, *[9] * 300, 200]), steps.dialect.lists
    leaves = ListedLeaves(steps, trees, lists, walk_to_leaves(steps, trees, FEATURES, lists))
    assert_follows_the_splits(lab, steps, trees, leaves)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    "edges",
    [[], [0.0], np.exp(np.linspace(-5, 9, 700)), [-1, -1e-35, 0, 1e-35, 2, 3, 4], [-LARGEST, 1, 1e300]],
    ids=["none", "one", "many", "crowded", "huge"],
)
def test_a_grid_bins_as_a_search_does(lab, edges):
    edges = np.array(edges, dtype=float)
    near = [edges, np.nextafter(edges, -LARGEST), np.nextafter(edges, LARGEST)]
    numbers = np.concatenate([*near, [np.nan, np.inf, -np.inf, LARGEST, -LARGEST, 0]])
    lab.db.load(pd.DataFrame({"x": numbers}).reset_index(), "t")
    steps = ScoringSteps(q.table("t"), DuckDBDialect())
    codes = bin_codes(steps, {0: q.column("x")}, {0: edges}).values()
    found = lab.column(steps.dialect.render(q.select(codes, steps.query, order_by=[q.column("index")])))
    assert found == np.where(np.isfinite(numbers), np.searchsorted(edges, numbers) + 1, 0).tolist()


def test_masks_are_chosen_for_many_rows_and_small_trees():
    def form(trees, has_rows):
        return type(find_leaves(ScoringSteps(q.table("t"), DuckDBDialect()), trees, FEATURES, has_rows))

    assert form(random_trees([31] * 20), True) is MaskedLeaves
    assert form(random_trees([31] * 20), False) is not MaskedLeaves
    assert not masks_are_quicker(random_trees([31] * 20 + [65]))
