"""Masks reach the same leaves as following the splits does."""

import numpy as np
import pandas as pd
import pytest

from indb.data.columns.feature import Feature
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.methods.flat_trees.building import FlatTreesBuilder
from indb.methods.flat_trees.forms import find_leaves
from indb.methods.flat_trees.masked import MaskedLeaves, masks_are_quicker
from indb.methods.flat_trees.trees import LEAF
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


@pytest.mark.all_cases
@pytest.mark.parametrize(
    "leaf_counts",
    [[64, 64, 63], [32, 32, 31, 31, 2], [1, 64, 1], [60, 3, 1, 9, 40, 15], [64, 64, 1]],
    ids=str,
)
@pytest.mark.parametrize("has_rows", [None, lambda count: True], ids=["lists", "joins"])
def test_masks_reach_the_leaves_that_the_splits_do(lab, leaf_counts, has_rows):
    numbers, trees = [np.nan, -1, 0, 1, 2, 3, 4], random_trees(leaf_counts)
    rows = [(x, z, code) for x in numbers for z in numbers for code in range(5)]
    frame = pd.DataFrame(
        [(x, z, [None, *LEVELS, "new"][code]) for x, z, code in rows], columns=["x", "z", "k"]
    )
    lab.db.load(frame.reset_index(), "t")
    steps = ScoringSteps(q.table("t"), DuckDBDialect(), has_rows=has_rows)
    leaves, every_tree = MaskedLeaves(steps, trees, FEATURES), range(len(leaf_counts))
    sums = [*leaves.sum_values([(every_tree, 0)]), leaves.sum_table(trees.node_values(), q.literal(0))]
    found = lab.rows(steps.dialect.render(q.select(sums, steps.query, order_by=[q.column("index")])))
    assert np.allclose(found, [[followed(trees, row)] * 2 for row in rows], rtol=0, atol=1e-12)


def test_masks_are_chosen_for_many_rows_and_small_trees():
    def form(trees, has_rows):
        return type(find_leaves(ScoringSteps(q.table("t"), DuckDBDialect()), trees, FEATURES, has_rows))

    assert form(random_trees([31] * 20), True) is MaskedLeaves
    assert form(random_trees([31] * 20), False) is not MaskedLeaves
    assert not masks_are_quicker(random_trees([31] * 20 + [65]))
