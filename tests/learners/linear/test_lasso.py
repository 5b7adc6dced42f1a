"""The lasso and the elastic net against scikit-learn, and against the conditions for an optimum."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.preprocessing import StandardScaler

from indb import UsageError
from indb.data import encoding_batches
from tests.learners.linear.fitted import column_arrays, estimates, predictions

NAMES = [f"x{k}" for k in range(8)]
SIGNAL = "(3 * x0 - 2 * x1 + (c = 'c1')::INTEGER + 2 * u(id, 20))"


def table(lab, target, rows=300):
    numbers = ", ".join(f"u(i, {k}) + u(i, 30) / 2 AS x{k}" for k in range(8))
    lab.table(
        "t",
        f"SELECT *, {target} AS y FROM (SELECT i AS id, {numbers}, 'c' || i % 3 AS c FROM range({rows}) r(i))",
    )
    x, y = column_arrays(lab, ", ".join([*NAMES, "c = 'c0'", "c = 'c1'", "c = 'c2'"]))
    x[:, :8] = StandardScaler().fit_transform(x[:, :8])
    return x, y


@pytest.mark.parametrize(("share", "penalty", "rows"), [(1, 15, 300), (0.4, 15, 300), (1, 0.1, 9)])
def test_least_squares_matches_scikit_learn(lab, share, penalty, rows):
    x, y = table(lab, f"50 * {SIGNAL}", rows)
    model = lab.fit("linear", l1=share, penalty=penalty, exclude="id")
    theirs = ElasticNet(alpha=penalty / rows, l1_ratio=share, tol=1e-13, max_iter=100_000)
    theirs.fit(x, y / y.std())
    assert predictions(lab) == pytest.approx(y.std() * theirs.predict(x), abs=1e-6)
    weights = model.predictor.weights[0][1:9]
    assert weights == pytest.approx(y.std() * theirs.coef_[:8], abs=1e-6)
    assert [each == 0 for each in weights] == list(theirs.coef_[:8] == 0)


@pytest.mark.parametrize(("share", "cuts"), [(1, [2]), (0.5, [1.5, 2.7])])
def test_logistic_matches_scikit_learn(lab, share, cuts):
    x, y = table(lab, " + ".join(f"({SIGNAL} > {cut})::INTEGER" for cut in cuts))
    lab.fit("logistic", l1=share, penalty=4)
    theirs = LogisticRegression(C=1 / 4, l1_ratio=share, solver="saga", tol=1e-10, max_iter=20_000).fit(x, y)
    assert predictions(lab, "probability_1") == pytest.approx(theirs.predict_proba(x)[:, 1], abs=1e-5)


def test_poisson_reaches_its_optimum(lab):
    x, y = table(lab, f"floor(exp({SIGNAL} / 2))")
    predictor = lab.fit("poisson", l1=1, penalty=40).predictor
    weights, x = (
        np.array(predictor.weights[0]),
        x[:, [*range(8), *(7 + code for code in predictor.encoding.categories[0].codes)]],
    )
    pull, used = x.T @ (y - np.exp(weights[0] + x @ weights[1:])), weights[1:] != 0
    assert pull[used] == pytest.approx(40 * np.sign(weights[1:][used]), abs=1e-4)
    assert 0 < used.sum() < 8 and np.abs(pull).max() < 40.001


@pytest.mark.parametrize(("algorithm", "held"), [("linear", True), ("logistic", True), ("logistic", False)])
def test_the_default_penalty_finds_the_real_terms(lab, monkeypatch, algorithm, held):
    if not held:
        monkeypatch.setattr(encoding_batches, "HELD_VALUES", 5_000)
    table(lab, SIGNAL if algorithm == "linear" else f"{SIGNAL} > 2", 1000)
    model = lab.fit(algorithm, l1=1)
    found = estimates(lab)
    assert found["x0"] > 2 and found["x1"] < -1
    others = np.abs([found[name] for name in NAMES[2:]])
    assert others.min() == 0 and others.max() < found["x0"] / 10
    assert lab.db.model("m").predictor.penalty == model.predictor.penalty > 0


@pytest.mark.parametrize("options", [{"l1": 0.5}, {"l1": 1, "penalty": 15}, {"penalty": 15}], ids=str)
def test_no_penalty_depends_on_the_units_of_the_target(lab, options):
    found = []
    for unit in (1, 10_000):
        table(lab, f"{unit} * {SIGNAL}")
        found.append(np.array(lab.fit("linear", exclude="id", **options).predictor.weights[0]) / unit)
    assert found[1] == pytest.approx(found[0], abs=1e-8) and found[0][1] > 0.7


def test_a_share_of_no_penalty_is_refused(lab):
    table(lab, SIGNAL)
    with pytest.raises(UsageError, match="share of the penalty"):
        lab.fit("linear", l1=1, penalty=0)


def test_levels_that_are_dropped_read_as_zero(lab):
    table(lab, "5 * (c = 'c0')::INTEGER + u(id, 20)")
    lab.fit("linear", l1=1, penalty=8.4, features="c")
    assert [estimates(lab)[f"c=c{k}"] for k in range(3)] == [pytest.approx(4.7, abs=0.1), 0, 0]
