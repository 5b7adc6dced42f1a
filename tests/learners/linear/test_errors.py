"""Standard errors where rows are weighted, resampled or not independent."""

import numpy as np
import pytest

from indb.learners.linear import sandwich
from tests.learners.linear.fitted import column_arrays, estimates

ROWS = """SELECT i AS id, i // 5 AS g, u(g, 1) + u(i, 2) / 4 AS a, 'c' || g % 2 AS c, 0.1 + 9 * u(i, 3) ** 3 AS w,
    floor({} * (a + 2 * u(g, 4) + u(i, 5)) / 4.25)::INTEGER AS y FROM range(600) r(i)"""
# indb would otherwise find the groups by itself, and these tests compare the errors with and without them.
PLAIN = {"features": "a,c", "penalty": 0, "no_entities": True}


def errors(lab):
    query = """SELECT std_error FROM indb.coefficients WHERE version = (SELECT max(version) FROM indb.models)
        AND term <> 'c=c0' ORDER BY class, term"""
    return np.array(lab.column(query), dtype=float)


@pytest.mark.parametrize(
    "options", [{"weight": "w"}, {"group_by": "g"}, {"weight": "w", "group_by": "g"}], ids=str
)
@pytest.mark.parametrize("algorithm", ["linear", "logistic", "poisson"])
def test_errors_are_the_sandwich_formulas(lab, algorithm, options):
    lab.table("t", ROWS.format(2 if algorithm == "logistic" else 40))
    lab.fit(algorithm, **PLAIN, **options, **({"positive": 1} if algorithm == "logistic" else {}))
    x, y = column_arrays(lab, f"a, c = 'c1', 1, {options.get('weight', 1)}, {options.get('group_by', 'id')}")
    x, weight, cluster = x[:, :3], x[:, 3], x[:, 4].astype(int)
    score = x @ [estimates(lab)[term] for term in ("a", "c=c1", "intercept")]
    if algorithm == "linear":
        mean, curvature = score, 1
    elif algorithm == "poisson":
        mean = curvature = np.exp(score)
    else:
        mean = 1 / (1 + np.exp(-score))
        curvature = mean * (1 - mean)
    bread = np.linalg.inv(x.T * (weight * curvature) @ x)
    sums = np.array([np.bincount(cluster, column * weight * (y - mean)) for column in x.T])
    correction = sums.shape[1] / (sums.shape[1] - 1) * 599 / 597
    assert errors(lab) == pytest.approx(
        np.sqrt(np.diag(bread @ sums @ sums.T @ bread) * correction), rel=1e-5
    )


@pytest.mark.parametrize(
    "options", [{"resample": "over"}, {"resample": "under"}, {"priors": "0=0.5"}], ids=str
)
@pytest.mark.parametrize("y", ["(z > 1.6)::INTEGER", "(z > 1.3)::INTEGER + (z > 1.6)::INTEGER"])
def test_balancing_adds_no_certainty(lab, options, y):
    rows = "SELECT u(i, 1) AS a, 'c' || i % 2 AS c, a / 3 + 1.6 * u(i, 2) AS z FROM range(1500) r(i)"
    lab.table("t", f"SELECT a, c, {y} AS y FROM ({rows})")
    lab.fit("logistic", **PLAIN)
    plain = errors(lab)
    lab.fit("logistic", **PLAIN, **options)
    assert np.all((errors(lab) > 0.9 * plain) & (errors(lab) < 2 * plain))


@pytest.mark.parametrize("batch_values", [10**6, 1_600], ids=["each", "pooled"])
@pytest.mark.parametrize(("algorithm", "classes"), [("linear", 40), ("logistic", 2), ("logistic", 3)])
def test_copies_add_no_certainty(lab, monkeypatch, algorithm, classes, batch_values):
    monkeypatch.setattr(sandwich, "BATCH_VALUES", batch_values)
    lab.table("t", ROWS.format(classes))
    lab.fit(algorithm, **PLAIN)
    plain = errors(lab)
    lab.table("t", "SELECT t.* FROM t, range(6)")
    lab.fit(algorithm, **PLAIN, group_by="id")
    assert errors(lab) == pytest.approx(plain, rel=0.25)


def test_too_few_groups_give_no_errors(lab):
    lab.table("t", f"SELECT a, if(g = 7, 'lone', c) AS c, g, g % 6 AS few, y FROM ({ROWS.format(40)})")
    assert "no standard errors" in " ".join(lab.fit("linear", **PLAIN, group_by="few").notes)
    assert set(estimates(lab, "p_value").values()) == {None}
    lab.fit("linear", **PLAIN, group_by="g")
    found = estimates(lab, "std_error")
    assert found["c=lone"] is None
    assert found["c=c1"] > 0
    assert estimates(lab, "note")["c=lone"] == "too few groups"


def test_a_logged_target_has_the_errors_of_its_logarithm(lab):
    lab.table("t", f"SELECT a, c, w, 1 + y AS y, ln(1 + y) AS z FROM ({ROWS.format(40)})")
    lab.fit("linear", **PLAIN, weight="w", log="y")
    logged = errors(lab)
    lab.fit("linear", **PLAIN, weight="w", target="z", replace=True)
    assert logged == pytest.approx(errors(lab))


@pytest.mark.parametrize(("most", "is_said"), [(4, False), (400, True)])
def test_overdispersed_counts_are_said(lab, most, is_said):
    lab.table("t", ROWS.format(most))
    lines = lab.fit("poisson", **PLAIN).predictor.describe(brief=True)[-1].lines
    assert any("too small" in line for line in lines) == is_said


def test_errors_allow_for_entities_that_a_split_by_time_parts(lab):
    lab.table("t", f"SELECT g + 1000 AS customer_id, id % 5 AS step, a, c, y FROM ({ROWS.format(40)})")
    lab.fit("linear", features="a,c", group_by="customer_id")
    clustered = errors(lab)
    assert lab.fit("linear", features="a,c", time_by="step").predictor.clusters == 120
    assert errors(lab) == pytest.approx(clustered)
