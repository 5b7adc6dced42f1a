"""Blemishes that should hardly change sequential rules. The tables are synthetic: only a case follows a phone."""

import pytest

from tests.learners.sequences.test_sequences import NOISE, PLANTED, mined

BLEMISHES = {
    "a join repeats the rows": "SELECT p.* FROM p, range(3) ORDER BY u(who, 9)",
    "a slip and a row of NULLs": """FROM p UNION ALL VALUES (1, DATE '9999-12-31', 'item 1'), (NULL, NULL, NULL),
        (2, DATE 'infinity', 'case'), (2, DATE '2025-01-01', ' ')""",
    "a later period": "SELECT * REPLACE (day + 1000 AS day) FROM p",
    "timestamps and identifiers": "SELECT md5(who::TEXT)::UUID AS who, day::TIMESTAMP AS day, what, uuid() AS id FROM p",
}


def figures(model):
    return [(each.rule, each.confidence, each.typical_wait) for each in model.predictor.measured()]


@pytest.mark.parametrize("blemish", BLEMISHES)
def test_a_blemish_changes_no_rule(lab, blemish):
    model = mined(lab, f"WITH p AS ({PLANTED}) {BLEMISHES[blemish]}", max_span="30d")
    assert figures(model) == [("after phone comes case", 0.8, 3 * 86_400)]


@pytest.mark.sweep
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_the_unit_of_time_changes_only_the_wait(lab, unit):
    rows = f"SELECT * REPLACE ((day - DATE '2025-01-01') * {unit:e} AS day) FROM ({PLANTED})"
    [(rule, confidence, wait)] = figures(mined(lab, rows, max_gap=4 * unit))
    assert (rule, confidence, wait) == ("after phone comes case", 0.8, pytest.approx(3 * unit))


@pytest.mark.parametrize(
    "rows",
    [
        "SELECT floor(500 * u(i, 3) ** 3) AS who, u(i, 1) AS day, floor(12 * u(i, 2) ** 2) AS what FROM range(6000) r(i)",
        "SELECT i // 8 AS who, u(i, 1) AS day, floor(4 * u(i, 2)) + 4 * (who % 3) AS what FROM range(4000) r(i)",
        NOISE,
    ],
    ids=["some are far busier", "each has its tastes", "even"],
)
def test_events_in_random_order_give_no_rule_and_it_says_so_first(lab, rows):
    model = mined(lab, rows)
    assert not figures(model) and str(model).startswith("No rule is beyond chance")


@pytest.mark.sweep
def test_threads_and_the_order_of_rows_change_nothing(lab):
    first = mined(lab, PLANTED, significance=1, max_size=2)
    lab.threads(4)
    second = mined(lab, f"FROM ({PLANTED}) ORDER BY hash(day, what)", significance=1, max_size=2)
    assert first.predictor == second.predictor
