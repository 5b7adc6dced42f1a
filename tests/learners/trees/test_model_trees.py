"""M5: trees with equations at their leaves."""

import numpy as np
import pytest

from tests.learners.linear.fitted import column_arrays, predictions

BENT = """SELECT i AS id, 4 + 3 * u(i, 1) AS x, u(i, 2) AS noise, i % 2 = 0 AS flag,
    if(flag, 50 + 10 * x, 130 - 9 * x) + u(i, 3) / 10 AS y FROM range(1000) r(i)"""


def test_two_lines_take_two_leaves(lab):
    lab.table("t", BENT)
    model = lab.fit("m5", smoothing=0, holdout=0.3)
    assert model.metrics["rmse"] < 0.035
    assert len(model.predictor.tree) <= 7
    assert lab.fit("cart", holdout=0.3).metrics["rmse"] > 2 * model.metrics["rmse"]


def test_smoothing_draws_a_leaf_toward_its_ancestors(lab):
    lab.table(
        "t",
        "SELECT i AS id, i % 20 AS x, 2 * x + if(x < 10, 0, 30) + u(i, 1) / 10 AS y FROM range(1000) r(i)",
    )

    def predicted(smoothing):
        lab.fit("m5", smoothing=smoothing, max_depth=1, task="regression")
        return predictions(lab)

    # Quinlan's rule: a leaf of n rows moves k / (n + k) of the way to its parent's equation.
    inputs, target = column_arrays(lab, "1, x")
    parent = inputs @ np.linalg.lstsq(inputs, target)[0]
    leaf = predicted(0)
    assert np.abs(parent - leaf).max() > 10
    for smoothing in (15, 100):
        expected = leaf + smoothing / (500 + smoothing) * (parent - leaf)
        assert predicted(smoothing) == pytest.approx(expected, abs=0.05)


def test_a_far_outlier_is_not_extrapolated(lab):
    lab.table("t", BENT)
    lab.fit("m5")
    lab.table("fresh", "SELECT 58.9 AS x, 0.5 AS noise, true AS flag")
    assert lab.value("SELECT prediction FROM indb.predict_m('fresh')") == pytest.approx(120, abs=15)
