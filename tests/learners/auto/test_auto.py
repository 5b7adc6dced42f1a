"""The race, its blend and its leaderboard."""

import numpy as np
import pytest
from sklearn import metrics

from indb import UsageError
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.statements import Observer
from indb.training.learning import Recipe
from indb.training.racing import entrants, race
from indb.training.racing.blending import Truth, blend_weights
from indb.training.racing.leaderboard import measure_each

ROWS = "SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, u(i, 3) AS c, {} AS y FROM range(600) r(i)"
STRAIGHT = "3 * a - 2 * b + c + u(i, 4)"
MIXED = "3 * a - 2 * b + 2 * (c > 0.7)::INTEGER * (a > 0.3)::INTEGER + u(i, 4)"
FEW_LEARNERS = "linear,logistic,cart"


def column(lab, name, value):
    return np.array(lab.column(f"SELECT {value} FROM {lab.scored_by_function(name, 't')} ORDER BY id"))


def test_a_plain_winner_stands_alone(lab):
    model = lab.fit("auto", rows=ROWS.format(STRAIGHT), learners=FEW_LEARNERS, holdout=None)
    assert model.predictor.names == ["linear"] and "people can read" in model._repr_html_()
    assert lab.rows("SELECT weight, row_count, outcome FROM indb.leaderboards WHERE learner = 'cart'") == [
        (0, 105, "fell behind")
    ]


@pytest.mark.sweep
@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_the_usual_race_blends_models_of_all_training_rows(request, engine):
    lab = request.getfixturevalue(engine)
    model = lab.fit("auto", rows=ROWS.format(f"{MIXED} > 1.5"), holdout=None)
    predictor, board = (
        model.predictor,
        lab.rows("SELECT learner, brier FROM indb.leaderboards ORDER BY place"),
    )
    assert {"logistic", "gam", "boost", "forest", "mlp"} < dict(board).keys()
    assert board[0][0] == "blend" and board[0][1] < board[1][1] and lab.db.model("m") == model
    assert "The best readable model, --algorithm" in model._repr_html_() and lab.db.export("m")
    expected = 0
    for name, weight in zip(predictor.names, predictor.weights, strict=True):
        algorithm, *setting = name.split()
        options = {setting[0][2:].replace("-", "_"): setting[1]} if setting else {}
        lab.db.fit("t", target="y", algorithm=algorithm, name="part", **options)
        expected += weight * column(lab, "part", "probability_true")
    assert column(lab, "m", "probability_true") == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("target", "score"), [(MIXED, "prediction"), (f"{MIXED} > 1.5", "probability_true")])
def test_the_effects_of_a_blend_add_up(lab, target, score):
    model, left = lab.fit("auto", rows=ROWS.format(target), learners=FEW_LEARNERS, holdout=None), 0
    assert len(model.predictor.parts) > 1
    for side, sign in ((True, 1), (False, -1)) if model.target.classes else (("high", 1), ("low", 1)):
        lab.db.predict("m", "t", into="scored", replace=True, reasons=3, reasons_for=side)
        effects = " + ".join(f"coalesce(reason_{rank}_effect, 0)" for rank in (1, 2, 3))
        left += sign * np.array(lab.column(f"SELECT {effects} FROM scored ORDER BY id"))
    assert np.ptp(column(lab, "m", score) - left) < 1e-6 < np.ptp(left)


@pytest.mark.sweep
def test_the_holdout_takes_no_part(lab):
    first = lab.fit("auto", rows=ROWS.format(MIXED), learners=FEW_LEARNERS, holdout=None)
    lab.table(
        "changed",
        "SELECT * REPLACE (CASE WHEN id IN (SELECT id FROM indb.holdout_m) THEN 9 * b ELSE y END AS y) FROM t",
    )
    second = lab.db.fit("changed", target="y", algorithm="auto", learners="linear,cart", name="m")
    assert second.predictor.leaderboard == first.predictor.leaderboard and second.metrics["r2"] < 0


@pytest.mark.sweep
def test_each_fold_chooses_its_features_without_its_validation_rows(lab, monkeypatch):
    prepared_rows, prepared = [], Recipe.prepared
    monkeypatch.setattr(
        Recipe, "prepared", lambda self, rows: prepared_rows.append(rows.count) or prepared(self, rows)
    )
    noise = ", ".join(f"u(i, {k}) AS x{k}" for k in range(1, 61))
    lab.table("t", f"SELECT i AS id, {noise}, u(i, 62) > 0.5 AS y FROM range(80) r(i)")
    model = lab.db.fit(
        "t", target="y", algorithm="auto", learners="logistic,bayes", top_features=6, holdout=0
    )
    assert prepared_rows == pytest.approx([60, 60, 60, 80], abs=1)
    # On noise, features that were chosen with all the rows would give an AUC well above chance.
    assert max(each.metrics["auc"] for each in model.predictor.leaderboard) < 0.65


@pytest.mark.sweep
def test_groups_race_with_a_model_for_each(lab):
    lab.table(
        "t",
        "SELECT i AS id, i % 2 AS g, u(i, 1) AS a, (i % 2 - 0.5) * a + u(i, 2) / 9 AS y FROM range(400) r(i)",
    )
    model = lab.db.fit("t", target="y", algorithm="auto", learners="linear,cart", by="g")
    assert model.metrics["r2"] > 0.95 and model.predictor.model(1).leaderboard[0].metrics["r2"] > 0.95


@pytest.mark.sweep
def test_a_budget_cuts_the_race_short(lab, monkeypatch):
    hurried = lab.fit("auto", rows=ROWS.format(MIXED), holdout=None, time_limit=1e-6)
    assert hurried.predictor.names == ["linear"] and "Time ran out" in " ".join(hurried.notes)
    unhurried = lab.fit(
        "auto", rows=ROWS.format(STRAIGHT), learners=FEW_LEARNERS, holdout=None, time_limit=1e6
    )
    assert {each.rows for each in unhurried.predictor.leaderboard if not each.outcome} == {420}
    monkeypatch.setattr(entrants, "MAX_WORK", 6)
    model = lab.fit("auto", rows=ROWS.format(MIXED), holdout=None)
    outcomes = {each.name: each.outcome for each in model.predictor.leaderboard}
    assert (outcomes["gam"], outcomes["boost"]) == ("", "no budget left")


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("options", "races"),
    [({"holdout": None}, 6), ({"holdout": 0.3}, 1), ({"holdout": 0, "threshold": "f1"}, 6)],
)
def test_all_races_of_a_fit_share_its_time_limit(lab, monkeypatch, options, races):
    limits = []
    monkeypatch.setattr(race, "Budget", lambda limit: limits.append(limit) or entrants.Budget(limit))
    rows = f"{ROWS.format('a > u(i, 4)')} LIMIT 60"
    lab.fit("auto", rows=rows, learners="bayes", time_limit=600, **options)
    assert limits == [600 / races] * races


@pytest.mark.sweep
@pytest.mark.parametrize(("options", "races"), [({}, False), ({"top_features": 3}, True)])
def test_a_network_races_only_with_as_many_rows_as_columns(lab, monkeypatch, options, races):
    monkeypatch.setattr(entrants, "MAX_WORK", 1)
    columns = ", ".join(f"u(i, {k}) AS x{k}" for k in range(1, 42))
    model = lab.fit("auto", rows=f"SELECT {columns}, x1 > 0.5 AS y FROM range(40) r(i)", holdout=0, **options)
    assert ("mlp" in [each.name for each in model.predictor.leaderboard]) == races


@pytest.mark.parametrize(
    ("learners", "message"), [("auto", "itself"), ("bayes", "does regression"), ("boots", "boost")]
)
def test_learners_that_cannot_race_are_refused(lab, learners, message):
    with pytest.raises(UsageError, match=message):
        lab.fit("auto", rows=ROWS.format(STRAIGHT), learners=learners, holdout=None)


def test_independent_errors_are_averaged_and_a_bad_entrant_is_not():
    random = np.random.default_rng(0)
    actual = random.normal(size=(5000, 1))
    predictions = actual + random.normal(size=(4, 5000, 1)) * np.array([1, 2, 30, 0])[:, None, None]
    predictions[3] = predictions[0]
    assert list(blend_weights(predictions, Truth(actual, np.ones(5000)))) == [0.8, 0.2, 0, 0]


def test_the_figures_agree_with_scikit_learn(lab):
    random = np.random.default_rng(0)
    chances, weights = random.uniform(size=300).round(1) * 0.98, random.uniform(1, 3, 300)
    y = (random.uniform(size=300) < chances).astype(int)
    predicted, engine = (
        np.column_stack([1 - chances, chances]),
        DuckDBEngine(lab.connection, Observer(), owned=False),
    )
    [_, numbers] = measure_each(
        engine, [weights[:9, None], chances[:, None]], Truth(y[:, None] * 1.0, weights)
    )
    assert numbers == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(y, chances, sample_weight=weights),
            "r2": metrics.r2_score(y, chances, sample_weight=weights),
        }
    )
    [classes, _] = measure_each(engine, [predicted, predicted[:50, ::-1]], Truth(np.eye(2)[y], weights))
    assert classes == pytest.approx(
        {
            "brier": metrics.brier_score_loss(y, chances, sample_weight=weights),
            "accuracy": metrics.accuracy_score(y, chances > 0.5, sample_weight=weights),
            "auc": metrics.roc_auc_score(y, chances, sample_weight=weights),
        }
    )
