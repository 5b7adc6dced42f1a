"""What a Nyström machine does on a large table: stretching the numbers that matter, and training on a sample."""

import numpy as np
import pytest

from indb import UsageError
from indb.learners.svm import stretching

NOISE = ", ".join(f"u(i, {10 + k}) AS noise{k}" for k in range(8))
CHECKS = f"""SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, {NOISE},
    ((a < 0.5) = (b < 0.5))::INTEGER AS y FROM range(3000) r(i)"""
RARE = """SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, (u(i, 3) < 0.09 * a ** 2)::INTEGER AS y
    FROM range(20000) r(i)"""


def scales(model):
    return np.array([number.deviation / number.scale for number in model.predictor.encoding.numbers])


def fit_with_full_strength_from(lab, monkeypatch, rows, **options):
    monkeypatch.setattr(stretching, "NONE_UP_TO_ROWS", rows / 4)
    monkeypatch.setattr(stretching, "FULL_FROM_ROWS", rows)
    monkeypatch.setattr(stretching, "PILOT_LANDMARKS", 100)
    return lab.fit("svm", landmarks=40, holdout=0.3, **options)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_numbers_that_matter_only_together_are_stretched(lab, monkeypatch, task):
    lab.table("t", CHECKS)
    plain = fit_with_full_strength_from(lab, monkeypatch, 10**6, task=task)
    model = fit_with_full_strength_from(lab, monkeypatch, 2_000, task=task)
    assert scales(plain) == pytest.approx(1)
    assert scales(model)[:2].min() > 2 * scales(model)[2:].max()
    assert (scales(model) ** 2).sum() == pytest.approx(10, rel=0.02)
    measure = "auc" if task == "classification" else "r2"
    assert model.metrics[measure] > plain.metrics[measure] + 0.05


def test_stretching_sets_in_gradually_and_spares_a_given_scale(lab, monkeypatch):
    lab.table("t", CHECKS)
    barely = scales(fit_with_full_strength_from(lab, monkeypatch, 8_200))
    assert 0 < np.abs(barely - 1).max() < 0.05
    assert scales(fit_with_full_strength_from(lab, monkeypatch, 2_000, scale="robust")) == pytest.approx(1)


def test_a_sample_keeps_a_rare_class_and_its_rate(lab):
    lab.table("t", RARE)
    whole = lab.fit("svm", landmarks=20, sample_rows=0)
    model = lab.fit("svm", landmarks=20, sample_rows=3_000)
    assert model.predictor.rows == pytest.approx(3_000, rel=0.06) and whole.predictor.rows == 20_000
    assert "--sample-rows 0 uses all 20,000" in " ".join(model.notes)
    [(mean, error)] = lab.rows(
        "SELECT avg(probability_1), avg(abs(probability_1 - 0.09 * a ** 2)) FROM indb.predict_m('t')"
    )
    assert mean == pytest.approx(0.03, rel=0.1) and error < 0.01


def test_a_sample_estimates_the_objective_of_all_rows(lab):
    lab.table("t", "SELECT u(i, 1) AS a, sin(6 * a) + u(i, 2) AS y FROM range(10000) r(i)")
    whole, part = (lab.fit("svm", landmarks=20, sample_rows=rows).predictor for rows in (0, 2_500))
    assert part.machines[0].objective == pytest.approx(whole.machines[0].objective, rel=0.1)


@pytest.mark.parametrize("other", [{"kernel": "linear"}, {"solver": "exact"}, {"nu": 0.5}])
def test_a_sample_needs_the_nystrom_solver(lab, other):
    with pytest.raises(UsageError, match="--sample-rows"):
        lab.fit("svm", rows=CHECKS, sample_rows=100, **other)
