"""The nu machines against LIBSVM."""

import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import NuSVC, NuSVR

from indb import DataError, UsageError
from indb.learners.svm import fitting
from indb.methods.kernels import cache, smo
from tests.learners.linear.fitted import predictions
from tests.learners.svm.test_optimum import NUMBER, THREE, TWO, decisions, each_kernel, svm, table


@each_kernel
def test_decision_values_match_nu_svc(lab, kernel):
    x, y, weight = table(lab, TWO, weighted=True)
    expected = NuSVC(nu=0.8, tol=1e-9, **kernel).fit(x, y, weight.copy()).decision_function(x)
    assert decisions(lab, nu=0.8, weight="w", **kernel) == pytest.approx(expected, abs=2e-4)


@each_kernel
def test_regression_matches_nu_svr(lab, kernel):
    x, y, _ = table(lab, NUMBER)
    svm(lab, nu=0.4, c=2, **kernel)
    expected = NuSVR(nu=0.4, C=2, tol=1e-8, **kernel).fit(x, (y - y.mean()) / y.std()).predict(x)
    assert predictions(lab) == pytest.approx(y.mean() + y.std() * expected, abs=1e-4)


def test_many_classes_match_one_machine_for_each(lab):
    x, y, _ = table(lab, THREE)
    svm(lab, nu=0.45, gamma=2)
    expected = OneVsRestClassifier(NuSVC(nu=0.45, gamma=2, tol=1e-9)).fit(x, y).decision_function(x)
    assert predictions(lab, "decision_0, decision_1, decision_2") == pytest.approx(expected, abs=2e-4)


def test_small_blocks_and_shrinking_reach_the_same_optimum(lab, monkeypatch):
    x, y, _ = table(lab, TWO, 450)
    monkeypatch.setattr(smo, "BLOCK", 32)
    monkeypatch.setattr(cache, "CACHE_VALUES", 0)
    monkeypatch.setattr(cache, "ROWS_AT_ONCE", 20)
    expected = NuSVC(nu=0.55, gamma=0.5, tol=1e-9).fit(x, y).decision_function(x)
    assert decisions(lab, nu=0.55, gamma=0.5) == pytest.approx(expected, abs=2e-4)


def test_nu_bounds_the_margin_errors_and_the_support_vectors(lab):
    _, y, _ = table(lab, TWO)
    found = decisions(lab, nu=0.55)
    [(c, count, objective)] = lab.rows("SELECT c, support_vectors, objective FROM indb.machines")
    assert np.mean((2 * y - 1) * found < 1 - 1e-4) <= 0.55 <= count / 200
    assert decisions(lab, c=c) == pytest.approx(found, abs=1e-4)
    assert lab.value("SELECT objective FROM indb.machines WHERE version = 2") == pytest.approx(
        objective, rel=1e-5
    )


def test_a_regression_finds_its_epsilon(lab):
    _, y, _ = table(lab, NUMBER)
    epsilon = svm(lab, nu=0.3).predictor.epsilon
    errors = np.abs(predictions(lab) - y)
    assert np.mean(errors > epsilon + 1e-4) <= 0.3 <= np.mean(errors > epsilon - 1e-4) < 0.45


def test_what_cannot_be_solved_is_refused(lab, monkeypatch):
    table(lab, "(i % 10 = 0)::INTEGER")
    with pytest.raises(DataError, match=r"smallest class, 1.*Use --nu 0\.2 or less"):
        svm(lab, nu=0.5)
    with pytest.raises(DataError, match="no margin"):
        svm(lab, nu=0.05, kernel="linear")
    for clash in ({"c": 3}, {"epsilon": 0.1}, {"solver": "nystrom"}, {"loss": "squared-hinge"}):
        with pytest.raises(UsageError, match="--nu"):
            svm(lab, nu=0.1, **clash)
    monkeypatch.setattr(fitting, "MAX_EXACT_ROWS", 100)
    with pytest.raises(DataError, match="--nu needs the exact solver"):
        svm(lab, nu=0.1)
