"""Which rows count as a test: those that --where kept from training, and those that a threshold was chosen on."""

import numpy as np
import pytest

from indb.data.rows.conditions import exclude_each_other
from indb.engines.user_sql import one_condition
from indb.sqlgen.kinds import column_of_type

ROWS = """SELECT i AS id, DATE '2024-01-01' + (i % 100)::INTEGER AS day, i % 3 = 0 AS is_test,
    ['north', 'south'][1 + i % 2] AS region, u(i, 1) AS x, (u(i, 2) < x)::INTEGER AS y FROM range(900) r(i)"""
EXCLUSIVE = [
    ("NOT is_test", "is_test AND x > 0.1"),
    ("day < '2024-03-01'", "day >= DATE '2024-03-05'"),
    ("day BETWEEN '2024-01-01' AND '2024-01-31'", "(x > 0 AND day > '2024-01-31')"),
    ("region = 'north'", "region = 'south'"),
    ("id % 5 <> 0", "id % 5 = 0"),
    ("id <= 90", "id > 100"),
]
NOT_EXCLUSIVE = [
    ("id <= 100", "id >= 100"),
    ("id < 100", "id >= 100 OR x > 0.5"),
    ("id < 100", "x > 100"),
    ("region = 'north'", "region = 'NORTH'"),
    ("is_test = 'true'", "is_test = 'yes'"),
    ("random() < 0.5", "random() >= 0.5"),
    ("day < current_date", "day >= current_date"),
    ("day < 'today'", "day >= 'today'"),
    ("id IN (SELECT 1)", "NOT id IN (SELECT 1)"),
]


def test_conditions_are_told_apart_by_their_text(lab):
    lab.table("t", ROWS)
    columns = {name: column_of_type(name, each) for name, each in lab.types("t").items()}
    for pair in EXCLUSIVE + NOT_EXCLUSIVE:
        first, second = (one_condition(each, "duckdb") for each in pair)
        answers = {
            exclude_each_other(first, second, columns.get),
            exclude_each_other(second, first, columns.get),
        }
        assert answers == {pair in EXCLUSIVE}, pair
    for first, second in EXCLUSIVE:
        assert lab.value(f"SELECT count(*) FROM t WHERE ({first}) AND ({second})") == 0


def test_rows_that_the_fit_left_out_get_no_warning(lab):
    lab.fit("logistic", rows=ROWS, features="x", where="NOT is_test")
    assert lab.db.evaluate("m", "t", where="is_test").warning is None
    assert "cannot tell" in lab.db.evaluate("m", "t", where="id % 3 = 0").warning
    lab.rows("UPDATE t SET is_test = true")
    assert "not a test" in lab.db.evaluate("m", "t", where="is_test").warning


@pytest.mark.sweep
def test_a_chosen_threshold_is_measured_without_optimism(lab):
    """The scores are noise, so any threshold's true precision is the class's rate, which is a half."""
    found = []
    for seed in range(6):
        rows = f"SELECT u(i, {10 + seed}) AS x, (u(i, {seed}) < 0.5)::INTEGER AS y FROM range(300) r(i)"
        lab.fit("logistic", rows=rows, holdout=0.5, replace=True)
        model = lab.db.decide("m", threshold="cost", costs="1=1,0=1")
        stored = lab.value("SELECT avg((actual = predicted)::INTEGER) FROM indb.holdout_m")
        found.append((model.metrics["accuracy"], stored))
    measured, on_the_same_rows = np.mean(found, axis=0)
    assert measured == pytest.approx(0.5, abs=0.03) and measured < on_the_same_rows - 0.02
    assert "Coefficients" not in str(model) and "Quality on" in str(model)
    assert "Coefficients" in str(lab.db.model("m"))
