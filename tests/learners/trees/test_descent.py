"""The rows that did not choose the splits are counted where the tree takes them."""

import pytest

import indb
from indb.learners.trees import descent
from tests.learners.linear.fitted import predictions
from tests.learners.trees.walking import AWKWARD, assert_nodes_hold_every_row


@pytest.mark.parametrize("top", [0, 2, 10_000], ids=["joins", "both", "one CASE"])
@pytest.mark.parametrize("algorithm", ["cart", "c45", "chaid", "id3"])
def test_a_sample_chooses_the_splits_but_all_rows_make_the_estimates(lab, monkeypatch, algorithm, top):
    monkeypatch.setattr(descent, "SPLITS_IN_THE_TOP", top)
    lab.table("t", AWKWARD.format(2_000))
    model = lab.fit(algorithm, max_depth=7, sample_rows=700, prune="none", weight="w")
    assert "chose the splits" in model.notes[0]
    assert_nodes_hold_every_row(lab, model)


@pytest.mark.sweep
def test_the_lower_levels_of_a_wide_tree_are_joins_in_the_same_query(lab):
    lab.table("t", AWKWARD.format(6_000))
    statements = []
    lab.db = indb.connect(lab.connection, show_sql=statements.append)
    assert_nodes_hold_every_row(lab, lab.fit("cart", sample_rows=4_000, prune="none", weight="w"))
    assert sum('"level1"' in statement for statement in statements) == 1


@pytest.mark.sweep
def test_the_deepest_tree_can_be_followed(lab):
    lab.table("t", "SELECT i AS id, i % 100 AS a, 1e0 AS w, (i % 100) % 2 AS y FROM range(6000) r(i)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(descent, "SPLITS_IN_THE_TOP", 0)
        model = lab.fit("cart", max_depth=60, sample_rows=3_000, prune="none", weight="w")
    assert lab.value("SELECT max(depth) FROM indb.nodes") > 40
    assert_nodes_hold_every_row(lab, model)


def test_a_model_tree_gets_the_same_equations_either_way(lab, monkeypatch):
    lab.table("t", AWKWARD.format(1_500))
    found = []
    for top in (0, 10_000):
        monkeypatch.setattr(descent, "SPLITS_IN_THE_TOP", top)
        lab.fit("m5", target="w", max_depth=5, prune="none")
        found.append(predictions(lab))
    assert found[0] == pytest.approx(found[1])
