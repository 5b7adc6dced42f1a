"""Forests and boosting."""

import numpy as np
import pytest

import indb
from indb.engines.postgres.lists import PostgresLists
from indb.learners.ensembles import boost
from indb.methods.flat_trees import forms
from tests.learners.linear.fitted import predictions

SCORE = "sin(6 * u(i, 1)) + 2 * u(i, 2) * u(i, 3) + (i % 5 = 1)::INTEGER + u(i, 4)"
ROWS = """SELECT i AS id, u(i, 1) AS a, if(i % 9 = 0, NULL, u(i, 2)) AS b, u(i, 3) AS c, 'k' || i % 5 AS k,
    u(i, 6) AS noise, {} AS y FROM range({}) r(i)"""
TARGETS = {"two": f"{SCORE} > 1.2", "many": f"floor({SCORE})::INTEGER", "number": SCORE}
each_ensemble = pytest.mark.parametrize("algorithm", ["forest", "boost"])


@each_ensemble
def test_an_ensemble_beats_one_tree(lab, algorithm):
    lab.table("t", ROWS.format(SCORE, 1_500))
    model = lab.fit(algorithm, trees=40, holdout=0.5)
    assert model.metrics["r2"] > lab.fit("cart", holdout=0.5).metrics["r2"] + 0.02
    ranked = list(model.ranked_importance())
    assert (ranked[0], ranked[-1]) == ("a", "noise")


@each_ensemble
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_walking_lists_scores_like_case_expressions(request, engine, monkeypatch, algorithm, target):
    lab = request.getfixturevalue(engine)
    lab.table("t", ROWS.format(target, 300))
    lab.fit(algorithm, trees=20, max_depth=4)
    value, found = "prediction" if target == SCORE else "probability", []
    monkeypatch.setattr(PostgresLists, "MAX_EXPRESSIONS", 0)
    for splits, features in ((10**6, 0), (0, 0), (0, 100)):
        monkeypatch.setattr(forms, "ALWAYS_WRITTEN_OUT", splits)
        monkeypatch.setattr(forms, "MAX_LOOKUP_FEATURES", features)
        lab.db.predict("m", "t", into="scored", replace=True, reasons=1)
        found.append(np.array(lab.rows(f"SELECT {value}, reason_1_effect FROM scored ORDER BY id")))
    assert found[0] == pytest.approx(found[1], abs=1e-9) and found[0] == pytest.approx(found[2], abs=1e-9)


def test_trees_are_written_out_only_for_enough_rows(lab):
    lab.table("t", ROWS.format(TARGETS["two"], 300))
    lab.table("many", ROWS.format(TARGETS["two"], 20_000))
    lab.fit("forest", trees=20, max_depth=4)
    for table, loops in (("t", True), ("many", False)):
        statements = []
        indb.connect(lab.connection, show_sql=statements.append).predict("m", table, into=f"scored_{table}")
        assert any("LIST_SUM" in each for each in statements) == loops


@pytest.mark.sweep
def test_five_hundred_trees_grow_in_few_statements_and_score_in_sql(lab):
    lab.table("t", ROWS.format(TARGETS["two"], 300))
    statements = []
    model = indb.connect(lab.connection, show_sql=statements.append).fit(
        "t", name="m", algorithm="forest", sql_only=True, trees=500, holdout=0
    )
    assert model.predictor.size().startswith("500 trees") and len(statements) < 500
    assert predictions(lab, "prediction = y").mean() > 0.97


def test_a_round_of_boosting_takes_newtons_step(lab):
    lab.table("t", "SELECT i AS id, i % 2 AS x, i % 10 IN (0, 2, 4, 6, 1) AS y FROM range(100) r(i)")
    lab.fit("boost", trees=1, learning_rate=1, l2=2.5, no_early_stopping=True)
    # From odds of 1, each side's residuals add up to ±15, and its hessians to 12.5.
    assert predictions(lab, "probability_true")[:2] == pytest.approx(1 / (1 + np.exp([-1, 1])), abs=1e-5)


def test_boosting_stops_early_on_noise(lab):
    lab.table("t", ROWS.format("u(i, 9) < 0.5", 600))
    predictor = lab.fit("boost").predictor
    assert len(predictor.trees.roots) * predictor.settings["learning_rate"] < 1.5


def test_sampling_each_round_keeps_probabilities_true(lab, monkeypatch):
    monkeypatch.setattr(boost, "ROWS_IN_A_ROUND", 1_000)
    monkeypatch.setattr(boost, "MIN_CLASS_ROWS", 0)
    lab.table("t", ROWS.format(f"{SCORE} > 2", 6_000))
    assert lab.fit("boost", trees=25, holdout=0.3).metrics["auc"] > 0.93
    assert predictions(lab, "probability_true").mean() == pytest.approx(
        lab.value("SELECT avg(y::INTEGER) FROM t"), abs=0.015
    )


def test_a_forests_trees_get_bounded_samples(lab):
    lab.table("t", ROWS.format(TARGETS["two"], 4_000))
    model = lab.fit("forest", trees=20, sample_rows=200, holdout=0.25)
    assert "about 200 rows" in model.notes[0] and model.metrics["auc"] > 0.9
    assert model.predictor.trees.n_splits < 20 * 100


@pytest.mark.sweep
@each_ensemble
def test_no_default_jumps_with_the_rows(lab, algorithm):
    """A forest's R² once fell by 0.11 here, and boosting's rose by 0.26."""
    query = "SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, exp(3 * a) / (b + 0.02) AS y FROM range({}) r(i)"
    lab.table("new", query.format("200000, 205000"))
    found = []
    for rows in (99_990, 100_010):
        lab.table("t", query.format(rows))
        model = lab.fit(algorithm, trees=10 if algorithm == "forest" else 40)
        found.append((model.predictor.settings, lab.db.evaluate("m", "new").metrics["r2"]))
    assert found[0][0] == pytest.approx(found[1][0], rel=0.01)
    assert found[0][1] == pytest.approx(found[1][1], abs=0.005) and found[0][1] > 0.97


def test_a_boosted_leaf_with_too_few_rows_takes_its_parents_step(lab):
    lab.table("t", "SELECT i AS id, (i < 5)::INTEGER AS x, 100e0 * x AS y FROM range(100) r(i)")
    options = {"trees": 1, "learning_rate": 1, "l2": 0, "no_early_stopping": True, "task": "regression"}
    for least, expected in ((5, 100), (6, 5)):
        lab.fit("boost", min_leaf=least, **options)
        assert predictions(lab)[[0, -1]] == pytest.approx([expected, 0], abs=0.01)


def test_a_boosted_trees_leaves_score_all_classes(lab):
    lab.table(
        "t",
        "SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, 'c' || floor(4 * a) || floor(3 * b) AS y FROM range(900) r(i)",
    )
    model = lab.fit("boost", trees=30, holdout=0.3)
    assert model.predictor.size().startswith("30 trees") and model.metrics["accuracy"] > 0.9
