"""Logistic and Poisson regression against statsmodels' answers, closed forms and scikit-learn."""

import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.preprocessing import StandardScaler

from indb import DataError
from indb.data import encoding_batches
from indb.learners.linear import design, fitting
from indb.methods.linear import batch_passes
from tests.learners.linear.fitted import assert_matches_reference, column_arrays, estimates, predictions

CLASSES = """SELECT i AS id, u(i, 1) AS a, 40 * u(i, 2) AS b, 'c' || i % 3 AS c, 1 + i % 4 AS w,
    floor({} * (u(i, 1) + u(i, 2) + 2 * u(i, 3) + (i % 3) / 2) / 5)::INTEGER AS y FROM range(400) r(i)"""
ONE_HOT = "a, b, c = 'c0', c = 'c1', c = 'c2', w"


@pytest.fixture(params=["held", "sql", "batches"])
def route(request, monkeypatch):
    """The three ways that a table of some size and width is read."""
    if request.param != "held":
        monkeypatch.setattr(encoding_batches, "HELD_VALUES", 1_000)
    if request.param == "batches":
        monkeypatch.setattr(design, "SQL_LIMITS_MANY_PASSES", (0, 0))


def encoded(lab):
    x, y = column_arrays(lab, ONE_HOT)
    x[:, :2] = StandardScaler().fit(x[:, :2], sample_weight=x[:, -1]).transform(x[:, :2])
    return x[:, :-1], y, x[:, -1] / x[:, -1].mean()


def test_mammography_matches_statsmodels(lab, route):
    lab.public_table("t", "mammography")
    model = lab.fit("logistic", target="class", penalty=0)
    answer = assert_matches_reference(lab, "logistic_mammography")
    assert model.predictor.statistics["deviance"] == pytest.approx(-2 * answer["log_likelihood"])
    assert estimates(lab, "ratio")["attr1"] == pytest.approx(math.exp(0.276831))
    assert estimates(lab, "p_value")["attr6"] == pytest.approx(2.1185e-4, rel=1e-3)


def test_bike_hour_matches_statsmodels(lab, route):
    lab.public_table("t", "bike_hour")
    model = lab.fit("poisson", target="cnt", features="temp,hum,windspeed,workingday")
    answer = assert_matches_reference(lab, "poisson_bike_hour")
    assert model.predictor.statistics["deviance"] == pytest.approx(answer["deviance"])


@pytest.mark.parametrize("classes", [2, 4])
def test_the_default_penalty_matches_scikit_learn(lab, route, classes):
    lab.table("t", CLASSES.format(classes))
    lab.fit("logistic", weight="w", batch_size=150)
    x, y, weight = encoded(lab)
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(x, y, weight).predict_proba(x)
    found = predictions(lab, ", ".join(f"probability_{label}" for label in range(classes)))
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_start_on_thinned_rows_reaches_the_same_optimum(lab, monkeypatch, classes):
    lab.table("t", CLASSES.format(classes))
    lab.fit("logistic", weight="w")
    expected = estimates(lab)
    monkeypatch.setattr(fitting, "ROUGH_FROM_ROWS", 1)
    monkeypatch.setattr(fitting, "MIN_THINNED_ROWS", 10)
    lab.fit("logistic", weight="w")
    assert estimates(lab) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("algorithm", "classes"), [("logistic", 2), ("logistic", 4), ("linear", 4)])
def test_conjugate_gradients_reach_the_same_optimum(lab, monkeypatch, algorithm, classes):
    lab.table("t", CLASSES.format(classes))
    lab.fit(algorithm, penalty=1)
    expected = estimates(lab)
    monkeypatch.setattr(design, "SQL_LIMITS_ONE_PASS", (0, 0))
    monkeypatch.setattr(batch_passes, "MAX_HESSIAN_VALUES", 0)
    monkeypatch.setattr(batch_passes, "MAX_COUPLED_WEIGHTS", 0)
    lab.fit(algorithm, penalty=1)
    assert estimates(lab) == pytest.approx(expected, abs=1e-6)


def test_many_classes_have_the_odds_ratios_of_their_table(lab):
    counts = (
        "VALUES ('a', 'p', 10), ('a', 'q', 20), ('a', 'r', 5), ('b', 'p', 8), ('b', 'q', 4), ('b', 'r', 12)"
    )
    lab.table("t", f"SELECT c, y FROM ({counts}) v(c, y, n) JOIN range(20) r(i) ON i < n")
    lab.fit("logistic", penalty=0)
    found = lab.rows("SELECT ratio, std_error FROM indb.coefficients WHERE term = 'c=b' ORDER BY class")
    errors = [math.sqrt(1 / 10 + 1 / 8 + 1 / a + 1 / b) for a, b in ((20, 4), (5, 12))]
    assert np.array(found) == pytest.approx(np.array([[0.25, 3], errors]).T)


def test_separable_classes_converge_by_default_and_are_named_without_a_penalty(lab):
    lab.table("t", "SELECT i AS id, u(i, 1) AS x, u(i, 1) > 0.5 AS y FROM range(200) r(i)")
    assert not any("solver" in note or "separated" in note for note in lab.fit("logistic").notes)
    assert "separated" in lab.fit("logistic", penalty=0).notes[0]
    assert set(estimates(lab, "p_value").values()) == {None}
    assert predictions(lab, "prediction = y").all()


@pytest.mark.parametrize("algorithm", ["logistic", "poisson"])
@pytest.mark.parametrize("level", ["a", "z"])
def test_one_separated_level_leaves_the_other_errors_valid(lab, algorithm, level):
    rows = f"SELECT a, if(id < 30, '{level}', c) AS c, if(id < 30, 0, y) AS y FROM ({CLASSES.format(2)})"
    lab.table("t", rows)
    lab.fit(algorithm, penalty=0, where=f"c <> '{level}'")
    expected = estimates(lab, "std_error")["a"]
    assert "separated" in lab.fit(algorithm, penalty=0).notes[0]
    errors = estimates(lab, "std_error")
    assert errors["a"] == pytest.approx(expected, rel=1e-5)
    assert errors["c=z" if level == "z" else "c=c1"] is None
    assert (errors["intercept"] is None) == (level == "a")


def test_a_duplicated_column(lab, route):
    lab.table("t", f"SELECT a, b, a AS twin, y FROM ({CLASSES.format(2)})")
    lab.fit("logistic", penalty=0, exclude="twin")
    expected = estimates(lab, "std_error")
    lab.fit("logistic", penalty=0)
    assert estimates(lab, "std_error") == pytest.approx(expected | {"twin": None})


def test_stopping_early_is_said(lab):
    lab.table("t", CLASSES.format(2))
    assert "stopped before it converged" in lab.fit("logistic", max_iterations=1).notes[0]


def test_reasons_speak_for_the_predicted_class(lab):
    lab.table("t", "SELECT u(i, 1) AS x, u(i, 2) AS noise, floor(3 * x)::INTEGER AS y FROM range(300) r(i)")
    for where in ("y <> 1", "true"):
        lab.fit("logistic", where=where)
        lab.db.predict("m", "t", into="scored", reasons=1, replace=True)
        assert lab.rows(
            "SELECT DISTINCT reason_1, reason_1_effect > 0 FROM scored WHERE prediction <> 1 AND y <> 1"
        ) == [("x", True)]


def test_exposure_scales_the_count(lab, route):
    lab.table("t", CLASSES.format(9))
    lab.fit("poisson", features="a,b", exposure="W")
    x, y = column_arrays(lab, "a, b, w")
    x, exposure = x[:, :2], x[:, 2]
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, y / exposure, exposure)
    assert predictions(lab) == pytest.approx(peer.predict(x) * exposure)
    assert predictions(lab, "rate") == pytest.approx(peer.predict(x))
    assert lab.fit("poisson", exposure="w", holdout=0.3).estimate.rows == 120


@pytest.mark.parametrize(("algorithm", "options"), [("linear", {"log": "y"}), ("poisson", {})])
def test_a_prediction_through_exp_stays_near_the_training_range(lab, algorithm, options):
    lab.table("t", "SELECT i % 50 / 49 AS x, 100 * exp(2 * x) AS y FROM range(200) r(i)")
    predictor = lab.fit(algorithm, **options).predictor
    lab.table("t", "SELECT i AS id, [-9, 0.5, 1.02, 9][i + 1]::DOUBLE AS x FROM range(4) r(i)")
    lowest, *within, highest = predictions(lab)
    assert within == pytest.approx([100 * math.e, 100 * math.exp(2.04)])
    assert 1.06 < 100 / lowest <= 1.1 and 1.06 < highest / (100 * math.exp(2)) <= 1.1
    assert "held between" in predictor.describe(brief=True)[-1].lines[-1]


def test_one_brief_exposure_does_not_lift_the_limit_on_rates(lab):
    lab.table(
        "t",
        """SELECT u(i, 1) AS x, if(i = 0, 1e-4, 1) AS years, if(i = 0, 1, floor(5 * x + u(i, 2))) AS y
            FROM range(200) r(i)""",
    )
    lab.fit("poisson", exposure="years")
    lab.table("t", "SELECT 1 AS id, 5e0 AS x, 10e0 AS years")
    assert 50 < predictions(lab) < 80


@pytest.mark.parametrize("seed", range(4))
def test_a_negative_count_is_named_wherever_it_falls(lab, seed):
    lab.table("t", "SELECT u(i, 1) AS x, if(i = 7, -3, i % 5) AS y FROM range(100) r(i)")
    with pytest.raises(DataError, match='"y" holds -3'):
        lab.fit("poisson", holdout=0.8, seed=seed)


def test_unusable_counts_and_exposures_are_named(lab):
    lab.table("t", "SELECT u(i, 1) AS x, i % 10 AS days, 'a' AS word, 0 AS y FROM range(100) r(i)")
    for exposure, message in (
        ("days", "zero or negative in 10 of"),
        ("word", "is VARCHAR"),
        (None, "0 in every"),
    ):
        with pytest.raises(DataError, match=message):
            lab.fit("poisson", exposure=exposure)


def test_a_few_far_rows_do_not_decide_the_importance(lab):
    rows = """SELECT u(i, 1) AS a, pow(u(i, 2) + 0.0002, -1.2) AS amount,
        (u(i, 3) < 1 / (1 + exp(2 - 4 * a - amount / 100)))::INTEGER AS y FROM range(3000) r(i)"""
    stated = lab.fit("logistic", rows=rows, keep_extremes=True).ranked_importance()["amount"]
    lab.db.predict("m", "t", into="o", explain=True)
    true = lab.value("SELECT sum(abs(effect_amount)) / sum(abs(effect_amount) + abs(effect_a)) FROM o")
    assert stated == pytest.approx(true, abs=0.1)
