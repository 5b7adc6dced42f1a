"""Naive Bayes against the textbook and scikit-learn."""

import numpy as np
import pytest
from sklearn.naive_bayes import CategoricalNB

from indb.methods.intervals import interval_starts
from tests.learners.linear.fitted import column_arrays, predictions


def test_the_textbook_customer_buys_a_computer(lab):
    # Han and Kamber, Data Mining: Concepts and Techniques. One letter for each of the 14 customers.
    columns = {
        "age": "yymooomyyoymmo",
        "income": "hhhmlllmlmmmhm",
        "student": "nnnnyyynyyynyn",
        "credit": "fefffeefffeefe",
        "y": "nnyyynynyyyyyn",
    }
    letters = ", ".join(f"'{text}'[i] AS {name}" for name, text in columns.items())
    lab.table("t", f"SELECT {letters} FROM range(1, 15) r(i)")
    lab.fit("bayes", smoothing=0)
    young = "SELECT probability FROM indb.likelihoods WHERE feature = 'age' AND value = 'y' ORDER BY class"
    assert lab.column(young) == pytest.approx([3 / 5, 2 / 9])
    lab.table("t", "SELECT 1 AS id, 'y' AS age, 'm' AS income, 'y' AS student, 'f' AS credit")
    yes, no = 9 / 14 * 2 / 9 * 4 / 9 * 6 / 9 * 6 / 9, 5 / 14 * 3 / 5 * 2 / 5 * 1 / 5 * 2 / 5
    assert predictions(lab, "probability_y") == pytest.approx(yes / (yes + no))


def test_categories_match_scikit_learn(lab):
    lab.table(
        "t",
        """SELECT i AS id, floor(4 * u(i, 1))::INTEGER AS a, i % 3 AS b, 1 + i % 4 AS w,
            floor((a + b + 3 * u(i, 2)) / 3)::INTEGER AS y FROM range(200) r(i)""",
    )
    lab.fit("bayes", categorical="a,b", weight="w", smoothing=0.5)
    x, y = column_arrays(lab, "a, b, w")
    expected = CategoricalNB(alpha=0.5).fit(x[:, :2], y, x[:, 2] / x[:, 2].mean()).predict_proba(x[:, :2])
    assert predictions(lab, "probability_0, probability_1, probability_2") == pytest.approx(expected)


def test_null_and_unseen_values_are_skipped(lab):
    lab.table(
        "t",
        """SELECT i % 4 = 0 AS y, if(i % 8 = 0, NULL, u(i, 1) + y::INTEGER) AS x,
            if(i % 8 = 0, NULL, 'c' || i % 2) AS c FROM range(200) r(i)""",
    )
    lab.fit("bayes")
    lab.table("t", "SELECT i AS id, NULL::DOUBLE AS x, [NULL, 'new'][i] AS c FROM range(1, 3) r(i)")
    assert predictions(lab, "probability_true") == pytest.approx([0.25, 0.25])


def test_a_number_is_cut_where_the_classes_change(lab):
    lab.table("t", "SELECT i % 30 AS x, u(i, 1) AS noise, x BETWEEN 10 AND 19 AS y FROM range(600) r(i)")
    assert [feature.name for feature in lab.fit("bayes").predictor.needs()] == ["x"]
    values = lab.column("SELECT DISTINCT value FROM indb.likelihoods WHERE feature = 'x' ORDER BY 1")
    assert values == ["(9.5, 19.5]", "<= 9.5", "> 19.5"]
    lab.db.predict("m", "t", into="scored", reasons=1)
    assert lab.rows("SELECT DISTINCT reason_1, reason_1_effect > 0 FROM scored") == [("x", True)]


def test_a_cut_must_pay_for_itself():
    assert interval_starts(np.array([[3.0, 2], [2, 3]])) == [0]
    assert interval_starts(np.array([[300.0, 200], [0, 0], [200, 300]])) == [0, 1]


def test_no_useful_column_gives_the_priors(lab):
    lab.table("t", "SELECT i AS id, u(i, 1) AS x, i % 4 = 0 AS y FROM range(200) r(i)")
    assert lab.fit("bayes").sections()
    assert predictions(lab, "probability_true") == pytest.approx([0.25] * 200)


def test_overwhelming_evidence_stays_finite(lab):
    columns = ", ".join(f"'c' || i % 2 AS c{k}" for k in range(15))
    lab.table("t", f"SELECT i AS id, {columns}, i % 2 AS y FROM range(20) r(i)")
    lab.fit("bayes", smoothing=0)
    assert predictions(lab, "probability_1") == pytest.approx([0, 1] * 10)
