"""`decide` brings a classifier's probabilities to new class rates or to recent outcomes. The rows are synthetic."""

import numpy as np
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from indb import DataError, UsageError


def loans(first, count, intercept=-2.0, slope=1.0):
    log_odds = f"{intercept} + {slope} * (4 * (u(i, 1) - 0.5) + 2 * (u(i, 2) - 0.5))"
    return f"""SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b,
        CASE WHEN u(i, 3) < 1 / (1 + exp(-({log_odds}))) THEN 'bad' ELSE 'good' END AS y
        FROM range({first}, {first + count}) r(i)"""


def probabilities(lab, model, table="t", label="bad"):
    lab.db.predict(model, table, into="scored", replace=True)
    return np.array(lab.column(f"SELECT probability_{label} FROM scored ORDER BY id"))


@pytest.mark.parametrize("options", [{}, {"resample": "under"}, {"priors": "bad=0.5"}])
def test_new_rates_give_the_model_that_a_fit_with_them_gives(lab, options):
    lab.fit("logistic", rows=loans(0, 2000), holdout=0.3, **options)
    decided = lab.db.decide("m", priors="bad=0.03")
    fitted = lab.fit("logistic", name="direct", holdout=0.3, **options | {"priors": "bad=0.03"})
    assert probabilities(lab, "m") == pytest.approx(probabilities(lab, "direct"), rel=0.02)
    for name in ("log_loss", "auc"):
        assert decided.metrics[name] == pytest.approx(fitted.metrics[name], rel=0.02)
    assert probabilities(lab, "m").mean() < 0.05
    stored = dict(lab.rows("SELECT id, probability_bad FROM indb.holdout_m"))
    assert list(stored.values()) == pytest.approx(probabilities(lab, "m")[list(stored)])


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_recent_outcomes_give_platts_scaling(request, engine):
    lab = request.getfixturevalue(engine)
    lab.fit("logistic", rows=loans(0, 2000), holdout=0.3, threshold=0.3)
    lab.table("recent", loans(10_000, 8000, intercept=-1, slope=0.5))
    before = logit(probabilities(lab, "m", "recent"))[:, None]
    is_bad = np.array(lab.column("SELECT y FROM recent ORDER BY id")) == "bad"
    model = lab.db.decide("m", table="recent", recalibrate=True)
    expected = LogisticRegression(C=1e9, tol=1e-10).fit(before, is_bad).predict_proba(before)[:, 1]
    after = probabilities(lab, "m", "recent")
    assert after == pytest.approx(expected, abs=0.004) and after.mean() == pytest.approx(
        is_bad.mean(), abs=1e-4
    )
    assert model.predictor.rule.threshold == 0.3 and "8,000 rows that it was recalibrated on" in str(model)
    lab.db.predict("m", "recent", into="scored", replace=True, explain=True)
    assert lab.column("SELECT effect_base + effect_a + effect_b FROM scored ORDER BY id") == pytest.approx(
        logit(after)
    )
    lab.db.decide("m", priors="bad=0.1")
    shift = logit(0.1) - logit(is_bad.mean())
    assert logit(probabilities(lab, "m", "recent")) == pytest.approx(logit(after) + shift)


def test_monitor_then_compares_with_the_recalibrated_model(lab):
    lab.fit("logistic", rows=loans(0, 3000), holdout=0.3)
    for name, first in (("recent", 10_000), ("later", 20_000)):
        lab.table(name, loans(first, 4000, intercept=-0.7))
    assert lab.db.monitor("m", "later", fail_above=0.1).exit_code
    model = lab.db.decide("m", table="recent", recalibrate=True, threshold="recall=0.8")
    assert model.metrics["recall"] == pytest.approx(0.8, abs=0.01)
    assert not lab.db.monitor("m", "later", fail_above=0.1).exit_code
    assert lab.db.decide("m", threshold=0.4).predictor.rule.power == model.predictor.rule.power != 1


@pytest.mark.parametrize("algorithm", ["cart", "bayes"])
def test_three_classes_and_leaves_that_are_certain(lab, algorithm):
    def rows(first, cut):
        label = f"CASE WHEN a + u(id, 4) / 2 < {cut} THEN 'low' WHEN b + u(id, 5) / 2 < 0.7 THEN 'mid' ELSE 'top' END"
        return f"SELECT id, a, b, {label} AS y FROM ({loans(first, 2000)})"

    lab.fit(algorithm, rows=rows(0, 0.5))
    lab.table("recent", f"{rows(5000, 0.7)} UNION ALL SELECT -1, 0, 0, 'unheard of'")
    before = lab.db.evaluate("m", "recent", where="id > 0").metrics["log_loss"]
    model = lab.db.decide("m", table="recent", recalibrate=True)
    assert model.metrics["log_loss"] < before and "Skipped 1 row with a class" in str(model)
    for label in ("low", "mid", "top"):
        rate = lab.value(f"SELECT avg((y = '{label}')::INTEGER) FROM recent")
        assert probabilities(lab, "m", "recent", label).mean() == pytest.approx(rate, abs=0.002)


def test_a_model_without_a_holdout_can_be_shifted_and_monitored(lab):
    lab.fit("logistic", rows=loans(0, 500))
    assert lab.db.decide("m", priors="bad=0.6").estimate is None
    lab.table("later", f"SELECT id, a, b FROM ({loans(1000, 500)})")
    assert not lab.db.monitor("m", "later", fail_above=0.1).exit_code


def test_what_cannot_recalibrate_is_refused(lab):
    lab.table("t", loans(0, 1500))
    lab.fit("logistic", where="id < 1000")
    lab.table("few", loans(5000, 20))
    for error, cause, options in (
        (UsageError, "needs rows", {"recalibrate": True}),
        (UsageError, "Choose one", {"recalibrate": True, "table": "few", "priors": "bad=0.1"}),
        (UsageError, "--where", {"threshold": 0.1, "where": "id > 0"}),
        (UsageError, "add up to 1", {"priors": "bad=1.5"}),
        (DataError, "was trained on rows", {"recalibrate": True, "table": "t"}),
        (DataError, "at least 10 rows", {"recalibrate": True, "table": "few"}),
    ):
        with pytest.raises(error, match=cause):
            lab.db.decide("m", **options)
    assert lab.db.decide("m", table="t", where="id >= 1000", recalibrate=True).version == 2


def test_the_summary_says_what_changed_and_what_did_not(lab):
    lab.fit("scorecard", rows=loans(0, 1000), holdout=0.3, threshold="points=540")
    release = " ".join(lab.db.decide("m", priors="bad=0.03").release)
    assert "cutoff is still 540 points" in release and "tests differ: bad is 3.0%" in release
    release = " ".join(lab.db.decide("m", threshold="points=550").release)
    assert "rule has changed" in release and "tests differ" not in release
    described = lab.column("SELECT description FROM indb.runs WHERE command = 'decide' ORDER BY version")
    assert described == [
        "m@1 with probabilities for other class rates; went live",
        "m@2 with another decision rule; went live",
    ]


@pytest.mark.parametrize("option", ["weight", "count"])
def test_a_sample_that_stands_for_more_rows_is_recalibrated_to_the_whole(lab, option):
    def sampled(first, intercept):
        rows = loans(first, 10_000, intercept)
        return f"SELECT *, if(y = 'bad', 1, 5) AS w FROM ({rows}) WHERE y = 'bad' OR id % 5 = 0"

    lab.fit("logistic", rows=sampled(0, -2), **{option: "w"})
    lab.table("recent", sampled(20_000, -3))
    assert "as in training" in str(lab.db.decide("m", table="recent", recalibrate=True))
    weights, is_bad = np.array(lab.rows("SELECT w, y = 'bad' FROM recent ORDER BY id"), dtype=float).T
    mean = np.average(probabilities(lab, "m", "recent"), weights=weights)
    assert mean == pytest.approx(np.average(is_bad, weights=weights), abs=1e-3) and mean < 0.12


def test_a_refitted_model_is_recalibrated_only_on_rows_that_came_later(lab):
    lab.fit("logistic", rows=loans(0, 3000), holdout=0.3, refit=True)
    with pytest.raises(DataError, match="was trained on rows"):
        lab.db.decide("m", table="t", where="id >= 2900", recalibrate=True)
    lab.db.sql(f"INSERT INTO t {loans(3000, 300)}")
    assert "no test of its own" not in str(
        lab.db.decide("m", table="t", where="id >= 3000", recalibrate=True)
    )


def test_a_threshold_is_chosen_again_for_its_goal(lab):
    lab.fit("logistic", rows=loans(0, 3000), holdout=0.4, threshold="recall=0.8")
    assert lab.db.decide("m", priors="bad=0.03").metrics["recall"] == pytest.approx(0.8, abs=0.02)
    lab.table("recent", loans(10_000, 2000, intercept=0))
    assert lab.db.decide("m", table="recent", recalibrate=True).metrics["recall"] == pytest.approx(
        0.8, abs=0.02
    )
