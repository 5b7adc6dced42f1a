"""The .632+ bootstrap and the jackknife."""

import pytest

from indb.training.optimism import point_632_plus

NOISE = "SELECT u(i, 1) AS x, u(i, 2) AS z, i % 2 AS y FROM range(200) r(i)"
MEMORISING = {"prune": "none", "shrinkage": 0, "max_depth": 60}


def test_the_632_plus_rule():
    # Efron and Tibshirani's example: a rule that memorises noise. The plain .632 rule would give 0.316.
    assert point_632_plus("fpr", 0.0, 0.5, 0.5) == pytest.approx(0.5)
    assert point_632_plus("accuracy", 1.0, 0.5, 0.5) == pytest.approx(0.5)
    assert point_632_plus("accuracy", 0.8, 0.82, 0.5) == pytest.approx(0.368 * 0.8 + 0.632 * 0.82)
    weight = 0.632 / (1 - 0.368 * 0.25)
    assert point_632_plus("mae", 1.0, 2.0, 5.0) == pytest.approx((1 - weight) * 1 + weight * 2)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "options", [{"method": "bootstrap", "repeats": 4}, {"method": "jackknife", "folds": 4}]
)
def test_memorised_noise_is_seen_through(lab, options):
    lab.table("t", NOISE)
    found = lab.db.validate("t", **options, **MEMORISING)
    assert found.components["apparent"]["accuracy"] == 1
    assert found.metrics["accuracy"] == pytest.approx(0.55, abs=0.13)
    low, high = found.evaluation.intervals["accuracy"]
    assert low < found.metrics["accuracy"] < high


def test_the_no_information_figures_pair_every_prediction_with_every_value(lab):
    lab.table(
        "t", "SELECT u(i, 1) AS x, u(i, 1) + u(i, 2) AS v, u(i, 1) + u(i, 2) > 1.3 AS y FROM range(120) r(i)"
    )
    pairs = "FROM t a, indb.predict_m('t') b"
    for target, name, sql in (
        ("v", "mae", "abs(a.v - b.prediction)"),
        ("y", "accuracy", "(a.y = b.prediction)::INT"),
    ):
        options = {"target": target, "features": "x", "max_depth": 2, "prune": "none"}
        lab.db.fit("t", name="m", holdout=0, replace=True, **options)
        found = lab.db.validate("t", method="bootstrap", repeats=2, **options)
        assert found.components["no information"][name] == pytest.approx(
            lab.value(f"SELECT avg({sql}) {pairs}")
        )
    assert found.components["no information"]["auc"] == pytest.approx(0.5)
    assert found.evaluation.rows == pytest.approx(2 * 0.368 * 120, rel=0.25)
