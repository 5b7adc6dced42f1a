"""Reasons and tables of coefficients where columns overlap or are seldom NULL. The data is synthetic."""

import pytest

RISK = "-6 * income + 3 * stated + 8 * debt - 2.5"
INCOMES = """SELECT u(i, 1) AS income, income + 0.3 * (u(i, 2) - 0.5) AS stated, u(i, 3) AS debt, {} AS y
    FROM range(4000) r(i)"""
TARGETS = {"logistic": f"(u(i, 4) < 1 / (1 + exp(-({RISK}))))::INT", "linear": f"{RISK} + u(i, 4)"}


@pytest.mark.parametrize("algorithm", TARGETS)
def test_a_column_that_its_overlapping_columns_outweigh_is_no_reason(lab, algorithm):
    model = lab.fit(algorithm, rows=INCOMES.format(TARGETS[algorithm]))
    assert "overlap and partly cancel, so one's sign alone can mislead: income, stated." in str(model)
    lab.table("new", "FROM (VALUES (0.9, 0.9, 1.0), (0.1, 0.1, 1.0)) v(income, stated, debt)")
    toward = 1 if algorithm == "logistic" else "high"
    lab.db.predict("m", "new", into="p", reasons=2, reasons_for=toward, explain=True, allow_unusable=True)
    found = lab.rows("SELECT reason_1, reason_2, effect_stated > 0 FROM p ORDER BY income DESC")
    assert found == [("debt", None, True), ("debt", "income", False)]


def test_columns_that_agree_or_are_independent_do_not_count(lab):
    model = lab.fit("linear", rows=INCOMES.format("income + stated - debt + u(i, 4)"))
    assert model.predictor.overlapping_columns() == []


def test_a_term_for_a_few_null_rows_comes_after_the_slopes(lab):
    columns = ", ".join(f"if(i // 2 = {k}, NULL, 1000 * u(i, {k})) AS x{k}" for k in range(11))
    y = " + ".join(f"{k + 5} * u(i, {k})" for k in range(11))
    rows = f"SELECT {columns}, i % 3 || 'a' AS kind, {y} AS y FROM range(2000) r(i)"
    model = lab.fit("linear", rows=rows, penalty=1)
    [table, *_] = model.predictor.describe(brief=False)
    assert {row[0] for row in table.rows[:11]} == {f"x{k}" for k in range(11)}
    assert "(10 of 25;" in str(model) and model.predictor.size() == "25 coefficients"
