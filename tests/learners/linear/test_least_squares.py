"""Least squares against statsmodels' answers, numpy and scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from indb import DataError, UsageError
from indb.learners.linear import design, sql_passes
from tests.learners.linear.fitted import assert_matches_reference, column_arrays, estimates, predictions

MIXED = """SELECT i AS id, u(i, 1) AS a, CASE WHEN i % 7 > 0 THEN 50 * u(i, 2) END AS b, 'c' || i % 3 AS c,
    CASE WHEN i % 11 > 0 THEN 'd' || i % 4 END AS d, 1 + i % 5 AS w,
    3 * u(i, 1) + u(i, 2) + i % 3 + u(i, 3) AS y FROM range(300) r(i)"""


def test_abalone_matches_statsmodels(lab):
    lab.public_table("t", "abalone")
    model = lab.fit("linear", target="Rings")
    answer = assert_matches_reference(lab, "ols_abalone")
    assert model.predictor.statistics == pytest.approx(
        {
            "R²": answer["r2"],
            "residual standard error": answer["residual_std_error"],
            "residual degrees of freedom": answer["df_residual"],
        }
    )
    assert lab.rows("SELECT term, level, estimate FROM indb.coefficients WHERE note IS NOT NULL") == [
        ("Sex=F", "F", 0)
    ]
    assert lab.value("SELECT p_value FROM indb.coefficients WHERE term = 'Sex=M'") == pytest.approx(
        0.4887, abs=1e-4
    )


def test_only_sums_leave_the_database(lab, monkeypatch):
    lab.table("t", MIXED)
    monkeypatch.setattr("indb.engines.duckdb.work.DuckDBWork.batches", None)
    assert lab.fit("linear", exclude="w").predictor.statistics["R²"] > 0.9


def test_every_way_of_summing_gives_the_same_fit(lab, monkeypatch):
    lab.table("t", MIXED)
    found = []
    for groups, limits in ((20_000, (48, 12)), (1, (48, 12)), (1, (0, 0))):
        monkeypatch.setattr(sql_passes, "MAX_JOINT_GROUPS", groups)
        monkeypatch.setattr(design, "SQL_LIMITS_ONE_PASS", limits)
        lab.fit("linear", weight="w", interactions=True)
        found.append([*estimates(lab).values(), *filter(None, estimates(lab, "std_error").values())])
    assert found[1] == pytest.approx(found[0], rel=1e-7)
    assert found[2] == pytest.approx(found[0], rel=1e-7)


def test_the_coefficients_reproduce_the_predictions(lab):
    lab.table("t", MIXED)
    lab.fit("linear", features="a,b,c", penalty=2)
    b = estimates(lab)
    mean = lab.value("SELECT missing_as FROM indb.coefficients WHERE term = 'b'")
    expected = [
        b["intercept"]
        + b["a"] * a
        + (b["b"] * mean + b["b is NULL"] if x is None else b["b"] * x)
        + b[f"c={c}"]
        for a, x, c in lab.rows("SELECT a, b, c FROM t ORDER BY id")
    ]
    assert predictions(lab) == pytest.approx(expected)


def test_weights_act_as_repeated_rows_that_add_up_to_the_same_number(lab):
    lab.table("t", MIXED)
    lab.fit("linear", weight="w", penalty=5)
    weighted = estimates(lab)
    lab.table("t", f"SELECT * EXCLUDE (id, w, k) FROM ({MIXED}) JOIN range(5) r(k) ON k < w")
    lab.fit("linear", penalty=5 * 3)  # the mean weight
    assert estimates(lab) == pytest.approx(weighted)


def test_ridge_matches_scikit_learn_and_has_no_standard_errors(lab):
    lab.table(
        "t", "SELECT i AS id, u(i, 1) AS a, 9 * u(i, 2) AS b, u(i, 1) + u(i, 3) AS y FROM range(60) r(i)"
    )
    lab.fit("linear", penalty=10)
    x, y = column_arrays(lab, "a, b")
    x = StandardScaler().fit_transform(x)
    assert predictions(lab) == pytest.approx(Ridge(alpha=10).fit(x, y).predict(x))
    assert lab.value("SELECT count(std_error) + count(p_value) FROM indb.coefficients") == 0


def test_an_ill_conditioned_design(lab):
    lab.table(
        "t",
        """SELECT i AS id, 1e9 + u(i, 1) AS a, u(i, 1) + 1e-5 * u(i, 2) AS b, 1e-9 * u(i, 3) AS c,
            2 * (a - 1e9) - 3 * b + 4e9 * c + 1e-7 * u(i, 4) AS y FROM range(500) r(i)""",
    )
    lab.fit("linear")
    x, y = column_arrays(lab, "a - 1e9, b, 1e9 * c, 1")
    expected = np.linalg.lstsq(x, y)[0][:3] * [1, 1, 1e9]
    assert [estimates(lab)[name] for name in "abc"] == pytest.approx(expected, rel=1e-7)


def test_repeated_columns_get_no_estimate(lab):
    lab.table("t", f"SELECT id, a, c, a AS twin, upper(c) AS loud, w, 2 * a - w AS mix, y FROM ({MIXED})")
    lab.fit("linear", features="a,c,w")
    alone, errors = estimates(lab), estimates(lab, "std_error")
    assert "twin, mix, loud=C1, loud=C2" in lab.fit("linear").notes[0]
    assert estimates(lab)["twin"] is None
    assert {name: estimates(lab)[name] for name in alone} == pytest.approx(alone)
    assert {name: estimates(lab, "std_error")[name] for name in errors} == pytest.approx(errors)


@pytest.mark.sweep
def test_more_columns_than_rows(lab):
    columns = ", ".join(f"u(i, {k}) AS x{k}" for k in range(60))
    lab.table("t", f"SELECT i AS id, {columns}, 5 * x0 AS y FROM range(30) r(i)")
    model = lab.fit("linear")
    assert "ridge penalty of 1" in model.notes[0]
    assert next(iter(model.ranked_importance())) == "x0"
    lab.fit("linear", penalty=0)
    assert predictions(lab) == pytest.approx(lab.column("SELECT y FROM t ORDER BY id"), abs=1e-8)
    assert sum(value is not None for value in estimates(lab).values()) == 30
    assert set(estimates(lab, "std_error").values()) == {None}


def test_powers_and_interactions_come_back_in_own_units(lab):
    lab.table(
        "t",
        """SELECT 100 + 10 * u(i, 1) AS a, u(i, 2) AS b, i % 3 = 0 AS c,
            5 - 2 * a + 0.5 * a * a + 3 * a * b + if(c, 7 * b, 0) AS y FROM range(200) r(i)""",
    )
    lab.fit("linear", degree=2, interactions=True)
    found = {term: value for term, value in estimates(lab).items() if abs(value) > 1e-6}
    assert found == pytest.approx({"intercept": 5, "a": -2, "a^2": 0.5, "a * b": 3, "b * c=true": 7})


def test_a_date_counts_days(lab):
    lab.table("t", "SELECT DATE '2020-01-01' + i::INTEGER AS opened, 2.5 * i AS y FROM range(50) r(i)")
    lab.fit("linear")
    assert estimates(lab)["days(opened)"] == pytest.approx(2.5)


def test_logarithms_give_predictions_in_the_targets_units(lab):
    lab.table(
        "t",
        "SELECT i AS id, 1 + 9 * u(i, 1) AS x, 3 * x * x * exp(2 * u(i, 2) - 1) AS y FROM range(4000) r(i)",
    )
    lab.fit("linear", log="x,y")
    assert estimates(lab)["log(x)"] == pytest.approx(2, abs=0.05)
    assert np.mean(predictions(lab)) == pytest.approx(lab.value("SELECT avg(y) FROM t"), rel=0.03)
    lab.table("t", "SELECT i AS id, [0, -1, NULL][i + 1] AS x FROM range(3) r(i)")
    assert len(set(predictions(lab))) == 1


def test_what_has_no_logarithm_is_named(lab):
    lab.table("t", "SELECT i % 9 AS x, 'c' || i % 2 AS c, u(i, 1) AS y FROM range(50) r(i)")
    with pytest.raises(DataError, match='"x" holds 0'):
        lab.fit("linear", log="x")
    with pytest.raises(UsageError, match='cannot take "c"'):
        lab.fit("linear", log="c")


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("seed", range(3))
def test_a_value_without_a_logarithm_is_named_wherever_it_falls(lab, column, seed):
    rows = "SELECT i AS id, 1 + u(i, 1) AS x, 1 + u(i, 2) AS y FROM range(100) r(i)"
    lab.table("t", f"SELECT * REPLACE (if(id = 7, -3, {column}) AS {column}) FROM ({rows})")
    with pytest.raises(DataError, match=f'"{column}" holds -3'):
        lab.fit("linear", log=column, holdout=0.8, seed=seed)


def test_an_unseen_level_gets_the_average_effect(lab):
    lab.table(
        "t",
        "SELECT i AS id, ['a', 'b', 'b', 'b'][1 + i % 4] AS c, if(c = 'a', 0, 8) AS y FROM range(40) r(i)",
    )
    lab.fit("linear")
    lab.table("t", "SELECT 1 AS id, 'new' AS c")
    assert predictions(lab) == pytest.approx(6)
