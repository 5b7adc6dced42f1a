"""Tuning and thresholds, which must be chosen from the training rows alone."""

import json

import pytest

from indb import DataError, UsageError

RARE = "SELECT u(i, 1) AS x, u(i, 2) AS z, (u(i, 3) < 0.5 * u(i, 1) ** 4)::INTEGER AS y FROM range(4000) r(i)"


@pytest.mark.sweep
@pytest.mark.parametrize(
    "options",
    [
        {"method": "kfold", "folds": 3, "top_features": 5},
        {"method": "holdout", "repeats": 1, "holdout": 0.5, "top_features": 5, "tune": True},
        {"method": "kfold", "folds": 2, "resample": "over", "top_features": 20, "prune": "none"},
    ],
)
def test_noise_stays_noise(lab, options):
    noise = ", ".join(f"floor(4 * u(i, {k})) AS x{k}" for k in range(200))
    lab.table("t", f"SELECT {noise}, u(i, 999) < 0.3 AS y FROM range(300) r(i)")
    # Naive Bayes on columns that were chosen from all these rows would score about 0.7.
    algorithm = "cart" if "prune" in options else "bayes"
    assert lab.db.validate("t", algorithm=algorithm, **options).metrics["auc"] == pytest.approx(0.5, abs=0.1)


def test_tuning_keeps_the_best_trial_and_stores_them_all(lab):
    lab.table("t", f"{RARE} LIMIT 600")
    model = lab.db.fit("t", name="m", tune=True, max_depth=3, cp=0.001, metric="brier")
    [chosen] = [trial for trial in model.trials if trial.chosen]
    assert len(model.trials) > 2
    assert chosen.value == pytest.approx(min(trial.value for trial in model.trials))
    assert not any({"max_depth", "cp"} & set(trial.settings) for trial in model.trials)
    stored = lab.rows("SELECT settings, metric, value, chosen FROM indb.trials ORDER BY trial")
    assert [(json.loads(settings), *rest) for settings, *rest in stored] == [
        (trial.settings, "brier", pytest.approx(trial.value), trial.chosen) for trial in model.trials
    ]
    plain = lab.db.fit("t", name="plain", max_depth=3, cp=0.001, **chosen.settings)
    assert plain.predictor == model.predictor


@pytest.mark.sweep
def test_the_held_out_rows_choose_nothing(lab):
    lab.table("t", f"SELECT row_number() OVER () AS id, * FROM ({RARE} LIMIT 1000)")
    options = {"threshold": "f1", "max_depth": 3, "prune": "none"}
    before = lab.db.fit("t", name="m", **options)
    lab.rows("UPDATE t SET x = 1 - x WHERE id IN (SELECT id FROM indb.holdout_m)")
    after = lab.db.fit("t", name="m", **options)
    assert after.predictor.rule.threshold == before.predictor.rule.threshold
    assert after.metrics["auc"] < 0.5 < before.metrics["auc"]


@pytest.mark.sweep
def test_each_goal_of_a_threshold_is_about_met_on_held_out_rows(lab):
    lab.table("t", RARE)

    def fitted(**options):
        return lab.db.fit("t", algorithm="logistic", holdout=0.5, **options).metrics

    assert fitted(threshold="recall=0.8")["recall"] == pytest.approx(0.8, abs=0.08)
    assert fitted(threshold="precision=0.3")["precision"] == pytest.approx(0.3, abs=0.07)
    assert fitted(threshold="f1")["f1"] > fitted()["f1"] + 0.15
    assert fitted(threshold="cost", costs="1=10")["cost"] < 0.7 * fitted(threshold=0.5, costs="1=10")["cost"]


@pytest.mark.sweep
def test_a_forest_meets_its_recall_although_it_has_memorised_its_training_rows(lab):
    lab.table("t", RARE.replace("0.5 * u(i, 1) ** 4", "0.6 * u(i, 1) ** 2"))
    model = lab.db.fit("t", algorithm="forest", trees=20, min_leaf=1, holdout=0.5, threshold="recall=0.6")
    assert model.metrics["recall"] == pytest.approx(0.6, abs=0.09)


def test_a_threshold_falls_inside_the_gap_between_the_classes(lab):
    lab.table("t", "SELECT i % 5 AS x, i % 5 = 0 AS y FROM range(300) r(i)")
    model = lab.db.fit("t", threshold="recall=1")
    assert 0.2 < model.predictor.rule.threshold < 0.8
    assert model.metrics["accuracy"] == 1


def test_what_cannot_be_chosen_is_said(lab):
    lab.table("t", "SELECT i % 2 AS x, i % 7 = 0 AS y FROM range(700) r(i)")
    with pytest.raises(DataError, match=r"No threshold reaches precision 0\.9 .* the most is 0\.1"):
        lab.db.fit("t", threshold="precision=0.9", prune="none")
    with pytest.raises(UsageError, match="RMSE does not measure classification"):
        lab.db.fit("t", tune=True, metric="rmse")
    with pytest.raises(UsageError, match="Add --tune"):
        lab.db.fit("t", metric="auc")


@pytest.mark.sweep
def test_mammography(lab):
    lab.public_table("t", "mammography")
    # Every one of the 260 positives is held out once. A 30% holdout has too few to measure recall closely.
    recall = lab.db.validate("t", folds=4, threshold="recall=0.8").metrics["recall"]
    assert recall == pytest.approx(0.8, abs=0.06)
    plain = lab.db.validate("t", folds=4).evaluation
    [[_, false_alarms], [misses, _]] = plain.confusion
    costly = lab.db.validate("t", folds=4, costs={plain.positive: 10})
    assert costly.metrics["cost"] < 0.9 * (false_alarms + 10 * misses) / plain.rows
