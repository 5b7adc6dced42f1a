"""Blemishes that should hardly change a graph's figures. The graphs are synthetic."""

import pytest

from tests.commands.test_links import GROUPS, by_node, groups, linked

PLANTED = {frozenset(range(first, 200, 4)) for first in range(4)}
BLEMISHES = {
    "rows without a node or a weight": "FROM g UNION ALL VALUES (NULL, NULL, NULL), (1, NULL, 1), (1, 2, 0), (1, 2, NULL)",
    "a join repeats the rows": "SELECT g.* FROM g, range(3)",
    "other units": "SELECT a, b, w * 1e-9 AS w FROM g",
    "four-byte floats and identifiers": "SELECT a, b, w::FLOAT AS w, uuid() AS id FROM g",
}


@pytest.mark.parametrize("blemish", BLEMISHES)
@pytest.mark.sweep
def test_a_blemish_changes_no_rank_or_community(lab, blemish):
    linked(lab, GROUPS, weight="w")
    clean = by_node(lab, "pagerank")
    result = linked(lab, f"WITH g AS ({GROUPS}) {BLEMISHES[blemish]}", weight="w")
    assert by_node(lab, "pagerank") == pytest.approx(clean, abs=1e-7)
    assert groups(lab, "community") == PLANTED and not result.warnings


@pytest.mark.sweep
@pytest.mark.parametrize("slip", ["999999", "1e12"])
def test_a_slip_in_a_weight_leaves_the_communities(lab, slip):
    result = linked(lab, f"{GROUPS} UNION ALL SELECT 0, 4, {slip}", weight="w")
    assert groups(lab, "community") == PLANTED and not result.warnings


@pytest.mark.parametrize(("nodes", "edges", "skew"), [(100, 400, 1), (500, 700, 1), (300, 3000, 3)])
def test_random_edges_give_a_warning_first(lab, nodes, edges, skew):
    ends = ", ".join(f"floor({nodes} * u(i, {k}) ** {skew}) AS {name}" for k, name in enumerate("ab"))
    assert str(linked(lab, f"SELECT {ends} FROM range({edges}) r(i)")).startswith(
        "The communities may be due to chance"
    )


@pytest.mark.sweep
def test_threads_and_the_order_of_rows_change_nothing(lab):
    rows = "SELECT floor(300 * u(i, 1)) AS a, floor(300 * u(i, 2) ** 2) AS b FROM range(150000) r(i) WHERE b % 7 = a % 7"
    linked(lab, rows)
    first = lab.rows("FROM t_nodes ORDER BY node")
    lab.threads(4)
    linked(lab, f"FROM ({rows}) ORDER BY hash(a, b)")
    assert lab.rows("FROM t_nodes ORDER BY node") == first


def test_a_random_tree_gives_a_warning_first(lab):
    tree = "SELECT i AS a, floor(i * u(i, 1))::BIGINT AS b FROM range(1, 1000) r(i)"
    assert str(linked(lab, tree)).startswith("The communities may be due to chance")
