"""Choosing the solver, probabilities, scoring SQL and the rows that a model holds."""

import json
import sqlite3

import numpy as np
import pytest

from indb import DataError, UsageError
from indb.data import encoding_batches
from indb.learners.svm import fitting
from tests.learners.linear.fitted import predictions

RING = """SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, 'c' || i % 3 AS c,
    ((a - 0.5) ** 2 + (b - 0.5) ** 2 + u(i, 3) / 10 < 0.19)::INTEGER AS y FROM range({}) r(i)"""


def shown(lab):
    return json.dumps([[each.lines, each.rows] for each in lab.db.show("m").sections()])


@pytest.mark.parametrize("held_values", [10**6, 3_000], ids=["held", "streamed"])
def test_a_larger_table_gets_the_nystrom_map_and_says_so(lab, monkeypatch, held_values):
    lab.table("t", RING.format(1_500))
    exact = lab.fit("svm", holdout=0.3).metrics["auc"]
    monkeypatch.setattr(fitting, "EXACT_ROWS", 500)
    monkeypatch.setattr(fitting, "LANDMARKS", 60)
    monkeypatch.setattr(encoding_batches, "HELD_VALUES", held_values)
    model = lab.fit("svm", holdout=0.3)
    assert "Nyström" in model.notes[0]
    assert (model.predictor.size(), model.predictor.loss) == ("60 landmarks", "squared-hinge")
    assert model.metrics["auc"] > exact - 0.01 > 0.9
    assert predictions(lab, "probability_1").mean() == pytest.approx(
        lab.value("SELECT avg(y) FROM t"), abs=0.04
    )
    assert lab.fit("svm", solver="exact", c=0.1).predictor.solver == "exact"


def test_a_request_too_large_for_the_exact_solver_is_refused(lab):
    lab.table("t", "SELECT i % 7 AS a, i % 2 AS y FROM range(30001) r(i)")
    with pytest.raises(DataError, match=r"at most 30,000 rows.*--solver nystrom"):
        lab.fit("svm", solver="exact")


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"landmarks": 20}], ids=str)
def test_stopping_early_is_said(lab, options):
    lab.table("t", f"SELECT a, b, a > 0.5 AS y FROM ({RING.format(200)})")
    assert "stopped before it converged" in lab.fit("svm", max_iterations=1, **options).notes[0]
    assert lab.value("SELECT converged FROM indb.machines") is False


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear", "gamma": 1},
        {"degree": 2},
        {"coef0": 1},
        {"epsilon": 0.1},
        {"solver": "batch"},
        {"solver": "exact", "landmarks": 5},
    ],
    ids=str,
)
def test_an_option_that_does_not_apply_is_refused(lab, options):
    lab.table("t", RING.format(50))
    with pytest.raises(UsageError, match="appl"):
        lab.fit("svm", **options)


def test_a_kernel_that_would_overflow_is_refused(lab):
    lab.table("t", "SELECT 1e40 * u(i, 1) AS a, i % 2 AS y FROM range(50) r(i)")
    with pytest.raises(DataError, match="overflows"):
        lab.fit("svm", kernel="poly", gamma=1, scale="none")


@pytest.mark.parametrize("options", [{}, {"landmarks": 300}], ids=str)
def test_a_machine_that_memorises_noise_is_not_confident(lab, options):
    columns = ", ".join(f"u(i, {k}) AS x{k}" for k in range(8))
    lab.table("t", f"SELECT i AS id, {columns}, (u(i, 9) > 0.5)::INTEGER AS y FROM range(300) r(i)")
    lab.fit("svm", c=100, gamma=0.5, positive=1, **options)
    assert predictions(lab, "(decision > 0) = (y = 1)").all()
    assert predictions(lab, "probability").max() < 0.75


def test_probabilities_match_the_rates_of_new_rows(lab):
    rows = (
        "SELECT i AS id, u(i, 1) AS a, (u(i, 2) < 1 / (1 + exp(4 - 6 * a)))::INTEGER AS y FROM range({}) r(i)"
    )
    lab.table("t", rows.format(4_000))
    lab.fit("svm", kernel="linear", class_weight="balanced")
    lab.table("t", rows.format("4000, 4500"))
    a, probability = predictions(lab, "a, probability_1").T
    assert probability == pytest.approx(1 / (1 + np.exp(4 - 6 * a)), abs=0.04)


def test_a_machine_that_gives_up_on_a_rare_class_is_balanced(lab):
    lab.table("t", "SELECT u(i, 1) AS a, u(i, 2) < a / 5 AS y FROM range(1000) r(i)")
    model = lab.fit("svm", holdout=0.3)
    assert "gave up on the rare class true" in model.notes[0]
    assert model.metrics["auc"] > 0.6


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("target", ["y", "y + (a > 0.7)::INTEGER", "y + a"])
def test_exported_sql_scores_alike_in_sqlite(lab, kernel, target):
    lab.table("t", f"SELECT id, a, if(id % 8 = 0, NULL, b) AS b, c, {target} AS y FROM ({RING.format(60)})")
    lab.fit("svm", kernel=kernel)
    column = "prediction" if target == "y + a" else "probability_1"
    other = sqlite3.connect(":memory:")
    other.execute("CREATE TABLE t (id, a, b, c, y)")
    other.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", lab.rows("FROM t"))
    query = lab.db.export("m", dialect="sqlite", include_rows=True).rstrip(";\n")
    found = [value for (value,) in other.execute(f"SELECT {column} FROM ({query}) ORDER BY id")]
    other.close()
    assert found == pytest.approx(predictions(lab, column), abs=1e-9)


@pytest.mark.sweep
@pytest.mark.parametrize("options", [{}, {"landmarks": 10}, {"kernel": "linear", "loss": "hinge"}], ids=str)
def test_copies_of_rows_leave_only_when_asked(lab, options):
    lab.table("t", RING.format(80))
    model = lab.fit("svm", **options)
    with pytest.raises(UsageError, match="copies of training rows"):
        lab.db.export("m")
    copies = lab.column("SELECT (features ->> 'a')::DOUBLE FROM indb.support_vectors_m")
    values = np.array(lab.column("SELECT a FROM t"))
    assert all(np.abs(values - copy).min() < 1e-12 for copy in copies)
    assert not any(f"{copy:.9f}"[:9] in shown(lab) + repr(model.document()) for copy in copies)
    lab.db.drop("m")
    assert not any(
        "vectors" in name or "@" in name
        for name in lab.column("SELECT table_name FROM information_schema.tables")
    )


def test_the_linear_machine_holds_no_rows_and_gives_reasons(lab):
    lab.table("t", f"SELECT a, b, a > 0.4 AS y FROM ({RING.format(200)})")
    lab.fit("svm", kernel="linear")
    assert "SELECT" in lab.db.export("m")
    lab.db.predict("m", "t", into="scored", reasons=1)
    assert lab.rows("SELECT DISTINCT reason_1, reason_1_effect > 0 FROM scored WHERE abs(a - 0.5) > 0.2") == [
        ("a", True)
    ]


def test_support_vectors_are_stored_in_the_columns_own_units(lab):
    lab.table(
        "t",
        """FROM (VALUES (7, 0.1e0, DATE '2020-02-29', 'O''Brien', 'x'), (7, 0.1, DATE '2020-02-29', 'O''Brien', 'x'),
            (NULL, 2.5, DATE '2021-01-01', NULL, 'z')) v(n, r, d, c, y)""",
    )
    lab.fit("svm", loss="squared-hinge")
    found = lab.rows("SELECT actual, row_count, features FROM indb.support_vectors_m ORDER BY actual")
    assert [(actual, rows, json.loads(features)) for actual, rows, features in found] == [
        ("x", 2, {"n": 7, "r": 0.1, "d": "2020-02-29", "c": "O'Brien"}),
        ("z", 1, {"n": None, "r": 2.5, "d": "2021-01-01", "c": None}),
    ]
