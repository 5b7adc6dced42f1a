"""A row's weight is its importance beside the other rows."""

import pytest

from tests.learners.linear.fitted import predictions

ROWS = """SELECT i AS id, u(i, 1) AS a, 'c' || i % 3 AS c, {} AS w,
    (a + (i % 3) / 4 + u(i, 2) > 1.5)::INTEGER AS y FROM range(300) r(i)"""


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("svm", {}),
        ("svm", {"kernel": "linear"}),
        ("logistic", {}),
        ("logistic", {"resample": "over"}),
        ("bayes", {}),
        ("linear", {"penalty": 20}),
        ("poisson", {"penalty": 20}),
        ("cart", {}),
        ("chaid", {}),
    ],
    ids=str,
)
def test_the_unit_of_the_weights_changes_nothing(lab, algorithm, options):
    def scores(values, **more):
        lab.table("t", ROWS.format(values))
        lab.fit(algorithm, features="a,c", key="id", **options, **more)
        return predictions(lab, "prediction" if algorithm in ("linear", "poisson") else "probability_1")

    expected, unweighted = scores("1 + i % 4", weight="w"), scores("1")
    assert expected != pytest.approx(unweighted, abs=1e-4)
    for unit in ("1e-7", "7e9"):
        assert scores(f"{unit} * (1 + i % 4)", weight="w") == pytest.approx(expected, abs=1e-5)
    assert scores("250", weight="w") == pytest.approx(unweighted, abs=1e-12)
