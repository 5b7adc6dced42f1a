from dataclasses import replace

import pytest

from indb import UsageError
from indb.commands import compare
from indb.learners.algorithms import ALGORITHMS

# A square's diagonal halves, which a tree can find and a straight line cannot.
CHECKERED = """SELECT u(i, 1) AS a, u(i, 2) AS b, u(i, 3) - 0.5 AS v,
    ((u(i, 1) > 0.4) <> (u(i, 2) > 0.6)) <> (u(i, 3) < 0.1) AS y FROM range({}) r(i)"""


def test_algorithms_meet_the_same_folds(lab):
    lab.table("t", CHECKERED.format(600))
    found = lab.db.compare("t", algorithms="logistic,cart", exclude="v", max_depth=3, cp=0)
    tree, line = found.results
    assert (tree.name, line.tied_with_best) == ("cart", False)
    assert found.verdict == "cart has the best AUC, by more than chance would explain."
    alone = lab.db.validate("t", folds=5, exclude="v", max_depth=3, cp=0).evaluation
    assert (tree.value, tree.interval) == (alone.metrics["auc"], alone.intervals["auc"])
    assert min(tree.fit_seconds, tree.scoring_seconds, tree.stored_bytes) > 0
    assert 0.02 < tree.loss_when_missing < 0.15
    assert [row[0] for row in found.sections()[1].rows] == ["cart", "logistic", "baseline"]
    assert lab.rows("SELECT subject, place, tied_with_best FROM indb.comparisons ORDER BY place") == [
        ("cart", 1, True),
        ("logistic", 2, False),
    ]


@pytest.mark.sweep
def test_leaders_that_cannot_be_told_apart(lab):
    lab.table("t", CHECKERED.format(300))
    found = lab.db.compare("t", target="v", features="a,b", algorithms="linear,cart,poisson", folds=3)
    assert "cannot tell it apart" in found.verdict
    assert "not clearly better than the baseline" in found.verdict
    assert (found.metric, list(found.failed)) == ("rmse", ["poisson"])


def test_a_large_table_gets_one_holdout(lab, monkeypatch):
    monkeypatch.setattr(compare, "MAX_ROWS_FOR_FOLDS", 500)
    lab.table("t", CHECKERED.format(1000))
    found = lab.db.compare("t", algorithms=["logistic", "cart"], exclude="v", metric="accuracy")
    assert [(each.name, each.evaluation.rows, each.tied_with_best) for each in found.results] == [
        ("cart", 300, False),
        ("logistic", 300, False),
    ]


@pytest.mark.sweep
def test_stored_models_on_one_table(lab):
    lab.table("t", CHECKERED.format(600))
    lab.table("later", CHECKERED.format("600, 1600"))
    models = [lab.db.fit("t", name="m", exclude="v", max_depth=depth, cp=0) for depth in (1, 3, 3)]
    found = lab.db.compare("later", models=models, costs="true=2")
    assert [(each.name, each.tied_with_best) for each in found.results] == [
        ("m@2", False),
        ("m@3", True),
        ("m@1", False),
    ]
    assert found.results[0].value == pytest.approx(
        lab.db.evaluate("m", "later", costs="true=2").metrics["cost"]
    )
    assert "not a test" in lab.db.compare("t", models="m@1,m@2").sections()[0].lines[0]

    lab.db.fit("t", name="other", target="v", max_depth=1, holdout=0)
    for options, message in (
        ({"models": "m,other"}, "models of one target"),
        ({"models": "m", "folds": 3}, "--folds does not apply"),
        ({"algorithms": "logistic", "max_depth": 3}, "--max-depth does not apply"),
        ({"algorithms": "tree"}, "no algorithm"),
    ):
        with pytest.raises(UsageError, match=message):
            lab.db.compare("t", **options)


@pytest.mark.sweep
def test_only_the_practical_algorithms_are_taken_unless_all_are_asked_for(lab, monkeypatch):
    for name, algorithm in reversed(list(ALGORITHMS.items())):  # so that undoing it keeps their order
        monkeypatch.delitem(ALGORITHMS, name)
        if name in ("cart", "bayes", "linear"):
            monkeypatch.setitem(ALGORITHMS, name, replace(algorithm, practical=name != "bayes"))
    lab.table("t", CHECKERED.format(100))
    found = lab.db.compare("t", exclude="v", folds=2)
    assert [each.name for each in found.results] == ["cart"]
    assert "--algorithms all would also try bayes." in found.notes
    for asked, expected in (("all", {"cart", "bayes"}), ("bayes", {"bayes"})):
        assert {
            each.name for each in lab.db.compare("t", exclude="v", folds=2, algorithms=asked).results
        } == expected


def test_few_times_make_fewer_folds_and_it_says_so(lab):
    lab.table("t", "SELECT i % 4 AS step, u(i, 1) AS x, x + u(i, 2) AS y FROM range(200) r(i)")
    compared = lab.db.compare("t", target="y", algorithms="linear", time_by="step")
    assert len(compared.results[0].paired) == 3 and "only 3 folds, not 5" in str(compared)
