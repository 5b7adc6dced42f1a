"""Both solvers against LIBSVM's answers, scikit-learn and each other."""

import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from indb.data import encoding_batches
from indb.methods.kernels import cache, smo
from tests.lab import reference
from tests.learners.linear.fitted import column_arrays, estimates, predictions

ROWS = """SELECT i AS id, u(i, 1) AS a, 30 * u(i, 2) AS b, 'c' || i % 3 AS c, 1 + i % 4 AS w, {} AS y
    FROM range({}) r(i)"""
NUMBER = "sin(4 * u(i, 1)) + u(i, 2) + (i % 3) / 3 + u(i, 3)"
TWO = f"({NUMBER} > 1.9)::INTEGER"
THREE = f"({NUMBER} > 1.5)::INTEGER + ({NUMBER} > 2.1)::INTEGER"
KERNELS = [
    {"kernel": "rbf", "gamma": 0.7},
    {"kernel": "linear"},
    {"kernel": "poly", "gamma": 0.3, "degree": 3, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.3},
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel["kernel"])


def table(lab, target, rows=200, scaler=StandardScaler, weighted=False):
    """Makes table `t`, and returns its encoded rows, its target and its weights."""
    lab.table("t", ROWS.format(target, rows))
    x, y = column_arrays(lab, "a, b, c = 'c0', c = 'c1', c = 'c2', w")
    if scaler:
        x[:, :2] = (
            scaler().fit(x[:, :2], **({"sample_weight": x[:, -1]} if weighted else {})).transform(x[:, :2])
        )
    return x[:, :-1], y, x[:, -1] / x[:, -1].mean()


def svm(lab, **options):
    model = lab.fit("svm", features="a,b,c", **options)
    assert model.predictor.converged
    return model


def decisions(lab, **options):
    svm(lab, positive=1, **options)
    return predictions(lab, "decision")


@pytest.mark.sweep
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_sonar_matches_libsvm(lab, kernel):
    answer = reference("svc_sonar")["kernels"][kernel]
    lab.public_table("t", "sonar")
    lab.fit("svm", target="Class", kernel=kernel, loss="hinge", **answer["parameters"])
    [(objective, intercept, count)] = lab.rows(
        "SELECT objective, intercept, support_vectors FROM indb.machines"
    )
    assert objective == pytest.approx(answer["dual_objective"], rel=1e-7)
    assert intercept == pytest.approx(answer["intercept"], abs=1e-4)
    assert count == answer["support_vectors"]
    by_class = lab.rows("SELECT actual, count(*) FROM indb.support_vectors_m GROUP BY actual")
    assert dict(by_class) == answer["support_vectors_by_class"]


@each_kernel
def test_decision_values_match_svc(lab, kernel):
    x, y, weight = table(lab, TWO, weighted=True)
    expected = SVC(C=2, tol=1e-7, **kernel).fit(x, y, weight.copy()).decision_function(x)
    assert decisions(lab, c=2, weight="w", loss="hinge", **kernel) == pytest.approx(expected, abs=1e-4)


@each_kernel
def test_regression_matches_svr(lab, kernel):
    x, y, _ = table(lab, NUMBER)
    svm(lab, epsilon=0.2, loss="hinge", **kernel)
    expected = SVR(epsilon=0.2, tol=1e-7, **kernel).fit(x, (y - y.mean()) / y.std()).predict(x)
    assert predictions(lab) == pytest.approx(y.mean() + y.std() * expected, abs=1e-4)


def test_many_classes_match_one_svc_for_each(lab):
    x, y, _ = table(lab, THREE)
    svm(lab, gamma=0.5)
    expected = OneVsRestClassifier(SVC(gamma=0.5, tol=1e-7)).fit(x, y).decision_function(x)
    assert predictions(lab, "decision_0, decision_1, decision_2") == pytest.approx(expected, abs=1e-4)


def test_class_weights_match_svc(lab):
    x, y, _ = table(lab, TWO)
    expected = SVC(gamma=0.5, class_weight={0: 1, 1: 4}, tol=1e-7).fit(x, y).decision_function(x)
    assert decisions(lab, gamma=0.5, class_weight="0=1,1=4") == pytest.approx(expected, abs=1e-4)
    assert predictions(lab, "probability_1").mean() == pytest.approx(y.mean(), abs=0.03)


@pytest.mark.parametrize(("scale", "scaler"), [("minmax", MinMaxScaler), ("none", None)])
@pytest.mark.parametrize("kernel", [{"kernel": "rbf"}, {"kernel": "poly", "degree": 2}], ids=["rbf", "poly"])
def test_other_scales(lab, scale, scaler, kernel):
    x, y, _ = table(lab, TWO, 100, scaler)
    expected = SVC(gamma=0.02, tol=1e-8, **kernel).fit(x, y).decision_function(x)
    assert decisions(lab, gamma=0.02, scale=scale, **kernel) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("target", "columns"), [(TWO, "decision"), (THREE, "decision_0, decision_1, decision_2")]
)
def test_the_batch_solver_matches_linear_svc(lab, target, columns):
    x, y, weight = table(lab, target, weighted=True)
    svm(lab, kernel="linear", weight="w", positive=1)
    # A large constant all but removes liblinear's penalty on the intercept.
    peer = LinearSVC(dual=False, tol=1e-12, intercept_scaling=300).fit(x, y, weight)
    assert predictions(lab, columns) == pytest.approx(peer.decision_function(x), abs=1e-4)


def test_the_batch_solver_matches_linear_svr(lab):
    x, y, _ = table(lab, NUMBER)
    svm(lab, kernel="linear")
    peer = LinearSVR(
        epsilon=0.1, loss="squared_epsilon_insensitive", dual=False, tol=1e-12, intercept_scaling=300
    )
    expected = peer.fit(x, (y - y.mean()) / y.std()).predict(x)
    assert predictions(lab) == pytest.approx(y.mean() + y.std() * expected, abs=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared-hinge"])
@pytest.mark.parametrize("target", [TWO, NUMBER], ids=["classes", "number"])
@pytest.mark.parametrize("kernel", [{"kernel": "linear"}, {"kernel": "rbf"}], ids=["linear", "rbf"])
def test_primal_and_dual_objectives_meet(lab, loss, target, kernel):
    """With every row as a landmark, the Nyström map is the kernel itself."""
    table(lab, target, 80)
    solvers = ("exact", "batch" if kernel["kernel"] == "linear" else "nystrom")
    [dual], [primal] = (svm(lab, loss=loss, solver=solver, **kernel).predictor.machines for solver in solvers)
    assert primal.objective == pytest.approx(dual.objective, rel=1e-5)


@pytest.mark.sweep
@pytest.mark.parametrize("loss", ["hinge", "squared-hinge"])
def test_batch_size_and_row_order_do_not_change_the_optimum(lab, monkeypatch, loss):
    table(lab, TWO, 600)
    options = {"kernel": "linear", "solver": "batch", "loss": loss}
    [held] = svm(lab, **options).predictor.machines
    expected = estimates(lab)
    monkeypatch.setattr(encoding_batches, "HELD_VALUES", 600)
    lab.table("t", "FROM t ORDER BY y, a")
    for size in (250, 5_000):
        [streamed] = svm(lab, batch_size=size, **options).predictor.machines
        assert streamed.objective == pytest.approx(held.objective, rel=2e-6)
        assert estimates(lab) == pytest.approx(expected, abs=1e-6 if loss == "squared-hinge" else 1e-2)


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"landmarks": 20}], ids=str)
def test_row_order_changes_nothing_on_a_small_table(lab, options):
    table(lab, TWO)
    expected = svm(lab, **options).predictor
    lab.table("t", "FROM t ORDER BY b")
    assert svm(lab, batch_size=64, **options).predictor == expected


def test_small_blocks_shrinking_and_a_small_cache_reach_the_same_optimum(lab, monkeypatch):
    x, y, _ = table(lab, TWO, 450)
    monkeypatch.setattr(smo, "BLOCK", 32)
    monkeypatch.setattr(cache, "CACHE_VALUES", 0)
    monkeypatch.setattr(cache, "ROWS_AT_ONCE", 20)
    expected = SVC(gamma=0.5, tol=1e-7).fit(x, y).decision_function(x)
    assert decisions(lab, gamma=0.5) == pytest.approx(expected, abs=1e-4)


def test_many_levels_and_missing_values_match_their_one_hot_form(lab):
    lab.table(
        "t",
        f"""SELECT i AS id, if(i % 9 = 0, NULL, u(i, 1)) AS a, 'b' || i % 63 AS b,
            if(i % 5 = 0, NULL, 'c' || i % 3) AS c, {TWO} AS y FROM range(252) r(i)""",
    )
    x, y = column_arrays(lab, "a, a IS NULL, id % 63, if(c IS NULL, 3, id % 3)")
    a = np.nan_to_num((x[:, 0] - np.nanmean(x[:, 0])) / np.nanstd(x[:, 0]))
    x = np.column_stack([a, x[:, 1], np.eye(63)[x[:, 2].astype(int)], np.eye(4)[x[:, 3].astype(int)]])
    expected = SVC(gamma=1 / x.var(axis=0).sum(), tol=1e-7).fit(x, y).decision_function(x)
    assert decisions(lab) == pytest.approx(expected, abs=1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize("kernel", [{"kernel": "linear"}, {"gamma": 0.05}], ids=["linear", "rbf"])
def test_the_support_vectors_alone_give_the_same_machine(lab, kernel):
    table(lab, TWO)
    options = {"scale": "none", "loss": "hinge", "positive": 1, **kernel}
    svm(lab, **options)
    expected = predictions(lab, "decision")
    lab.table(
        "kept",
        """SELECT (features ->> 'a')::DOUBLE AS a, (features ->> 'b')::DOUBLE AS b, features ->> 'c' AS c,
            actual::INTEGER AS y FROM indb.support_vectors_m""",
    )
    assert lab.db.fit("kept", algorithm="svm", name="m", holdout=0, **options).trained_rows < lab.value(
        "SELECT count(*) FROM t"
    )
    assert predictions(lab, "decision") == pytest.approx(expected, abs=1e-4)


def test_the_share_of_support_vectors_bounds_the_leave_one_out_error(lab):
    x, y, _ = table(lab, TWO, 60)
    svm(lab, gamma=0.5, c=5)
    others = ~np.eye(60, dtype=bool)
    wrong = [SVC(gamma=0.5, C=5).fit(x[rest], y[rest]).predict(x[~rest]) != y[~rest] for rest in others]
    bound = lab.value("SELECT leave_one_out_bound FROM indb.machines")
    assert bound == lab.value("SELECT sum(row_count) / 60 FROM indb.support_vectors_m")
    assert 0 < np.mean(wrong) <= bound < 1


def test_the_margin_and_weights_of_two_points(lab):
    lab.table("t", "FROM (VALUES (0e0, 0e0, 0), (3, 4, 1), (-1, -2, 0), (9, 9, 1)) v(a, b, y)")
    lab.fit("svm", kernel="linear", loss="hinge", scale="none", c=100)
    assert lab.rows("SELECT support_vectors, round(margin, 5) FROM indb.machines") == [(2, 5)]
    assert estimates(lab) == pytest.approx({"intercept": -1, "a": 6 / 25, "b": 8 / 25}, abs=1e-5)
