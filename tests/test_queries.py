"""The worked queries in sql/queries, on the demo's database."""

import pytest

from tests.lab import ROOT, Lab

EXPECTED = {
    "riskiest_loans": lambda rows, model: (
        len(rows) == 20 and all(row[3].endswith("defaulted = 1") for row in rows)
    ),
    "expected_loss": lambda rows, model: (
        sum(row[1] for row in rows) == model.trained_rows + model.estimate.rows
    ),
    "lift_by_tenth": lambda rows, model: len(rows) == 10 and rows[0][3] > 4 * rows[-1][3],
    "errors_by_segment": lambda rows, model: (
        sum(row[1] * row[2] for row in rows)
        == pytest.approx((1 - model.metrics["accuracy"]) * model.estimate.rows)
    ),
    "compare_versions": lambda rows, model: (
        [(row[4], row[7]) for row in rows] == [(model.metrics["auc"], next(iter(model.ranked_importance())))]
    ),
}


def test_each_query_gives_what_it_says():
    with Lab() as lab:
        model = lab.db.demo().model
        found = {path.stem: lab.rows(path.read_text()) for path in (ROOT / "sql/queries").glob("*.sql")}
    assert found.keys() == EXPECTED.keys()
    for name, rows in found.items():
        assert EXPECTED[name](rows, model), name
