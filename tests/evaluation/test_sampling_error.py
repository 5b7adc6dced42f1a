"""Intervals on rows that belong to entities, and for a class of a few rows. All rows are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

FIT = {"name": "m", "target": "y", "algorithm": "logistic", "features": "x", "time_by": "season"}


def seasons(seed, drivers=40, count=100, kept=1.0):
    """Each driver has a row in each season. x shows most of a driver's skill, in the share of the rows that is `kept`."""
    random, size = np.random.default_rng(seed), drivers * count
    skill, hidden = np.tile(random.normal(size=(2, drivers)), count)
    x = skill + 0.4 * random.normal(size=size)
    y = (random.logistic(size=size) < 2.2 * x + 0.7 * hidden - 3).astype(int)
    x = np.where(random.random(size) < kept, x, random.permutation(x))
    return pd.DataFrame(
        {"driver_id": np.arange(size) % drivers, "season": np.arange(size) // drivers, "x": x, "y": y}
    )


def width(evaluation, name):
    low, high = evaluation.intervals[name]
    return high - low


def test_fit_and_evaluate_agree_and_monitor_sees_a_fall(lab):
    rows = seasons(0)
    model = lab.db.fit(rows, **FIT, test_from="70")
    again = lab.db.evaluate(model, rows[rows.season >= 70]).evaluation
    assert again.design_effects["auc"] > 2
    for name, interval in model.estimate.intervals.items():
        assert again.intervals[name] == pytest.approx(interval)
    assert lab.db.monitor(model, seasons(1, count=30)).falls == []
    assert "auc" in {each.metric for each in lab.db.monitor(model, seasons(1, count=30, kept=0.4)).falls}
    assert lab.db.decide("m", threshold=0.3).estimate.intervals["auc"] == pytest.approx(
        again.intervals["auc"]
    )


@pytest.mark.sweep
def test_the_error_of_an_auc_is_that_of_the_jackknife_over_entities(lab):
    model, rows = lab.db.fit(seasons(0), **FIT), seasons(2, drivers=150, count=20)
    others = (rows[rows.driver_id != each] for each in range(150))
    error = np.sqrt(149 * np.var([roc_auc_score(each.y, each.x) for each in others]))
    found = lab.db.evaluate(model, rows).evaluation
    assert width(found, "auc") == pytest.approx(2 * 1.96 * error, rel=0.1)


@pytest.mark.sweep
@pytest.mark.parametrize(("algorithm", "target"), [("logistic", "y"), ("linear", "y + z")])
def test_repeating_each_entitys_row_leaves_the_intervals_as_they_were(lab, algorithm, target):
    once = f"""SELECT id AS customer_id, x, {target} AS y FROM (SELECT i AS id, u(i, 1) AS x, u(i, 3) AS z,
        (u(i, 2) < x)::INTEGER AS y FROM range(600) r(i))"""
    lab.table("once", once)
    model = lab.fit(algorithm, rows="SELECT once.* FROM once, range(6)", features="x", holdout=None)
    single, repeated = (lab.db.evaluate(model, each).evaluation for each in ("once", "t"))
    for name, interval in single.intervals.items():
        assert repeated.intervals[name] == pytest.approx(interval, abs=1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize("classes", [2, 3])
def test_the_interval_of_an_auc_covers_the_truth_when_a_class_has_three_rows(lab, classes):
    """Each class's score is normal, and higher for its own rows, so that its AUC is known."""
    random, labels = np.random.default_rng(0), np.repeat(range(classes), [*[400] * (classes - 1), 3])
    truth, covered = stats.norm.cdf(1.8 / np.sqrt(2)), 0
    for _ in range(25):
        scores = {f"probability_{each}": random.normal(1.8 * (labels == each)) for each in range(classes)}
        rows = pd.DataFrame({"y": labels, "prediction": labels, **scores})
        low, high = lab.db.evaluate(table=rows, actual="y").evaluation.intervals["auc"]
        covered += low <= truth <= high
    assert covered >= 23


@pytest.mark.sweep
def test_folds_that_agree_on_three_rows_claim_no_certainty(lab):
    lab.table(
        "t", "SELECT CASE WHEN i < 3 THEN 2 ELSE i % 2 END AS y, y + u(i, 1) / 9 AS x FROM range(150) r(i)"
    )
    found = lab.db.validate("t", target="y", algorithm="bayes", folds=3).evaluation
    assert found.metrics["auc"] > 0.99 and found.intervals["auc"][0] < 0.9
