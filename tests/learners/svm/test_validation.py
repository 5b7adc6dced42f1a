"""Rare classes, the rows that calibration holds back, and the bounds on a solver's work."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from indb.data import encoding_batches
from indb.learners.svm import exact
from indb.methods.kernels import smo
from tests.learners.linear.fitted import column_arrays, predictions

NORMAL = "sqrt(-2 * ln(1 - u(i, {0}))) * cos(2 * pi() * u(i, {0} + 10))"
NOISE = "SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, i % 2 AS y FROM range(100) r(i)"
each_solver = pytest.mark.parametrize("options", [{}, {"landmarks": 150}], ids=["exact", "nystrom"])


@pytest.mark.sweep
@each_solver
@pytest.mark.parametrize("other", ["0", "2 * (u(i, 21) < 0.5)::INTEGER"], ids=["two", "three"])
def test_a_rare_class_is_ranked_as_well_as_by_libsvm_at_its_best(lab, options, other):
    columns = ", ".join(f"{NORMAL.format(k)} + {1.2 * (k < 3)} * (y = 1)::INTEGER AS x{k}" for k in range(5))
    rows = f"SELECT i AS id, if(u(i, 20) < 0.03, 1, {other}) AS y, {columns} FROM range({{}}) r(i)"
    lab.table("t", rows.format(2_000))
    lab.fit("svm", **options)
    x, y = column_arrays(lab, "x0, x1, x2, x3, x4")
    rate = (y == 1).mean()
    peers = [SVC(class_weight=weights).fit(x, y == 1) for weights in (None, "balanced")]
    lab.table("t", rows.format("2000, 5000"))
    x, y = column_arrays(lab, "x0, x1, x2, x3, x4")
    found = predictions(lab, "probability_1")
    assert roc_auc_score(y == 1, found) > max(
        roc_auc_score(y == 1, each.decision_function(x)) for each in peers
    )
    assert found.mean() == pytest.approx(rate, rel=0.2)


def test_a_rare_class_that_is_found_is_not_balanced(lab):
    lab.table(
        "t",
        "SELECT u(i, 1) + 2 * y AS a, u(i, 2) AS b, y FROM (SELECT i, (i % 30 = 0)::INTEGER AS y FROM range(600) r(i))",
    )
    assert not any("balanc" in note for note in lab.fit("svm").notes)


@pytest.mark.parametrize(
    ("options", "held_values"), [({}, 10**6), ({"landmarks": 300}, 10**6), ({"landmarks": 300}, 5_000)]
)
@pytest.mark.parametrize("split", ["group_by", "time_by"])
def test_what_holds_only_within_a_group_or_a_period_gives_no_confidence(
    lab, monkeypatch, split, options, held_values
):
    monkeypatch.setattr(encoding_batches, "HELD_VALUES", held_values)
    columns = ", ".join(f"u(g, {k}) + u(i, {k}) / 99 AS x{k}" for k in range(6))
    lab.table("t", f"SELECT i AS id, i // 6 AS g, {columns}, u(g, 9) > 0.5 AS y FROM range(900) r(i)")
    lab.fit("svm", c=100, gamma=0.5, exclude="g", no_entities=True, **options)
    assert predictions(lab, "probability").mean() > 0.9
    lab.fit("svm", c=100, gamma=0.5, **{split: "g"}, **options)
    assert predictions(lab, "probability").mean() < 0.7


def test_one_time_for_all_rows_leaves_nothing_to_calibrate_on(lab):
    lab.table("t", f"SELECT *, 1 AS day FROM ({NOISE})")
    assert "not calibrated" in " ".join(lab.fit("svm", time_by="day").notes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "squared-hinge"},
        {"kernel": "poly", "degree": 10},
        {"kernel": "sigmoid", "loss": "squared-hinge"},
        {"task": "regression", "epsilon": 0},
    ],
    ids=str,
)
def test_the_exact_solvers_work_is_bounded(lab, monkeypatch, options):
    solvers = []
    monkeypatch.setattr(exact, "SHARED_STEPS", 1_000)
    monkeypatch.setattr(exact, "Smo", lambda most: solvers.append(smo.Smo(most)) or solvers[-1])
    lab.table("t", NOISE)
    assert "stopped before it converged" in " ".join(lab.fit("svm", c=1e12, **options).notes)
    assert 0 < sum(each.steps for each in solvers) <= 2.25 * (1_000 + 100 * exact.STEPS_PER_ROW)
    assert np.isfinite(predictions(lab)).all()


def test_the_smoothed_hinge_has_one_budget_for_all_its_widths(lab):
    lab.table("t", NOISE)
    model = lab.fit("svm", c=1e12, loss="hinge", landmarks=40, max_iterations=20)
    assert "stopped before it converged" in " ".join(model.notes)
    assert int(model.predictor.effort.split()[0].replace(",", "")) < 6 * 300
