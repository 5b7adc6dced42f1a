"""Ensembles too large to write out, whose nodes are packed into words."""

import numpy as np
import pytest

from indb import DataError
from indb.data.columns.feature import Feature
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.methods.packing import listed, walking
from indb.methods.packing.packed import LEAF, PackedTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q


def stumps(count):
    """Of x <= 0.5. The last one's leaves are 1 and 2, and all the others' are 0."""
    trees = PackedTrees([[0.5]], estimates=[[0.0], [1.0], [2.0]], roots=list(range(0, 3 * count, 3)))
    trees.feature, trees.detail = [0, LEAF, LEAF] * count, [2, 0, 0] * (count - 1) + [2, 1, 2]
    trees.left = (
        np.column_stack([np.add(trees.roots, 1), np.ones((count, 2), dtype=int)]).reshape(-1).tolist()
    )
    return trees


def last_trees_estimates(lab, trees):
    lab.table("t", "SELECT i AS x FROM range(2) r(i)")
    steps = ScoringSteps(q.table("t"), DuckDBDialect())
    leaves = listed.Walked(steps, trees, [Feature("x", "BIGINT", "integer", "number")], steps.dialect.lists)
    total = leaves.estimates([([len(trees.roots) - 1], 0)])
    return lab.column(steps.dialect.render(q.select(total, steps.query, order_by=[q.column("x")])))


def test_nodes_beyond_22_bits_are_reached(lab):
    assert last_trees_estimates(lab, stumps(2**22 // 3 + 10)) == [1, 2]


def test_trees_that_do_not_fit_a_word_are_refused(lab, monkeypatch):
    # 6,000 nodes take 13 bits, one feature 1, eight branches 4, and the turn 1.
    monkeypatch.setattr(walking, "WORD_BITS", 19)
    assert last_trees_estimates(lab, stumps(2_000)) == [1, 2]
    monkeypatch.setattr(walking, "WORD_BITS", 18)
    with pytest.raises(DataError, match="too large to score"):
        last_trees_estimates(lab, stumps(2_000))
