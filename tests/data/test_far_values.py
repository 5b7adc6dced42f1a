"""Which far values are taken for typing slips, on synthetic tables whose truth is known."""

import pytest

USUAL = "100 + 30 * u(i, 1) + u(i, 2)"


def mean_prediction(lab, where, column="prediction"):
    lab.db.predict("m", "t", where=where, into="scored")
    return lab.value(f"SELECT avg({column}) FROM scored")


@pytest.mark.parametrize(
    ("far", "rows", "plan", "left_out"),
    [
        ("2000 + 100 * u(i, 3)", 9, "'basic'", 0),
        ("5000", 9, "'basic'", 0),
        ("5000 + i", 3, "'enterprise'", 0),
        ("99999", 5, "'enterprise'", 0),
        ("300", 1, "'basic'", 0),
        ("50000", 1, "'basic'", 1),
        ("999999", 9, "'basic'", 9),
        ("if(i = 0, 999999, 2000 + 100 * u(i, 3))", 9, "'basic'", 1),
    ],
    ids=[
        "varied",
        "list price",
        "explained",
        "explained nines",
        "in doubt",
        "lone",
        "code",
        "beyond a group",
    ],
)
def test_only_sure_slips_in_the_target_are_left_out(lab, far, rows, plan, left_out):
    columns = (
        f"if(i < {rows}, {plan}, if(i % 2, 'basic', 'plus')) AS plan, if(i < {rows}, {far}, {USUAL}) AS y"
    )
    lab.table("t", f"SELECT u(i, 1) AS x, {columns} FROM range(1000) r(i)")
    assert lab.db.fit("t", target="y", holdout=0).trained_rows == 1000 - left_out


@pytest.mark.parametrize("amount", ["5000 + 300 * u(i, 2)", "5000", "5000 + i % 3"])
def test_a_few_large_amounts_keep_their_class(lab, amount):
    columns = f"if(i < 9, {amount}, 50 + 20 * u(i, 1)) AS amount, (i < 9 OR u(i, 3) < 0.01)::INT AS y"
    lab.table("t", f"SELECT {columns} FROM range(1000) r(i)")
    lab.db.fit("t", target="y", algorithm="logistic", name="m", holdout=0)
    assert mean_prediction(lab, "amount > 1000", "probability_1") > 0.9


def table_with_a_slip(lab, column, rows=150):
    lab.table("t", f"SELECT i AS id, u(i, 1) AS x, 5 * u(i, 1) + u(i, 2) AS y FROM range({rows}) r(i)")
    lab.table("t", f"SELECT * REPLACE (if(id = 7, 999999, {column}) AS {column}) FROM t")


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_slip_among_the_test_rows_leaves_the_estimate_alone(lab, column):
    table_with_a_slip(lab, column)
    found = lab.db.validate("t", target="y", algorithm="linear", penalty=0.01, folds=2)
    assert found.metrics["rmse"] == pytest.approx(12**-0.5, rel=0.15)
    assert found.evaluation.rows == 149
    assert f"{column} (999999)" in " ".join(found.notes)


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_penalty_of_0_keeps_a_slip_and_names_it(lab, column):
    table_with_a_slip(lab, column)
    model = lab.db.fit("t", target="y", algorithm="linear", penalty=0, holdout=0)
    assert model.trained_rows == 150
    assert f"lies in {column} (999999)" in model.warnings[0]


@pytest.mark.parametrize(
    ("weight", "warns"), [("if(i % 100 = 0, 999999, 1)", True), ("exp(4 * u(i, 4))", False)]
)
def test_weights_that_leave_a_few_rows_are_said_first(lab, weight, warns):
    lab.table("t", f"SELECT u(i, 1) AS x, {USUAL} AS y, {weight} AS w FROM range(500) r(i)")
    model = lab.db.fit("t", target="y", weight="w", algorithm="linear", holdout=0)
    assert str(model).startswith("The weights are so uneven that 500 rows count as about 5,") == warns


@pytest.mark.parametrize(
    ("y", "plan", "left_out", "warns"),
    [
        (f"({USUAL}) * if(i % 300 = 150, 100, 1)", "'basic'", 5, False),
        (f"if(i < 30, 99999, {USUAL})", "'basic'", 30, False),
        (f"({USUAL}) * if(i < 30, 100, 1)", "'basic'", 0, True),
        (f"if(i < 30, 99999, {USUAL})", "if(i < 30, 'enterprise', 'basic')", 0, True),
        (f"({USUAL}) * if(i < 6, 100, 1)", "if(i < 3, 'agency', if(i < 6, 'trade', 'basic'))", 0, True),
        (f"if(i % 5 = 0, {USUAL}, 0) * if(i < 25, 1000, 1)", "'basic'", 0, True),
        ("least(999, 100 / u(i, 3) ** 0.7)", "'basic'", 0, False),
    ],
    ids=["handful", "frequent code", "many", "explained code", "two segments", "mostly zero", "capped"],
)
def test_far_targets_are_left_out_or_named_first(lab, y, plan, left_out, warns):
    lab.table("t", f"SELECT u(i, 1) AS x, {plan} AS plan, {y} AS y FROM range(1500) r(i)")
    model = lab.db.fit("t", target="y", holdout=0, max_depth=2)
    assert model.trained_rows == 1500 - left_out
    assert str(model).startswith("A few far values carry most of the variance of y (") == warns
    assert "plan" not in model.likely_leaks


def test_a_handful_of_slips_in_a_feature_leave_its_slope_alone(lab):
    columns = "(1 + u(i, 1)) * if(i % 300 = 150, 1000, 1) AS x, 10 * u(i, 1) + u(i, 2) AS y"
    lab.table("t", f"SELECT {columns} FROM range(1500) r(i)")
    lab.db.fit("t", target="y", algorithm="linear", penalty=0.001, name="m", holdout=0)
    assert mean_prediction(lab, "x < 1.1") == pytest.approx(1, abs=0.2)
