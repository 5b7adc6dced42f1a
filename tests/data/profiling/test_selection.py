"""The target, the rows and the limits."""

import pytest

from indb import DataError, UsageError

ROWS = "SELECT u(i, 1) AS amount, 'r' || i % 3 AS region, {} FROM range(120) r(i)"


@pytest.mark.parametrize(
    ("columns", "target", "task"),
    [
        ("i % 2 AS Label, i % 3 AS last", "Label", "classification"),
        ("i % 20 AS last", "last", "classification"),
        ("i % 4 / 2 AS y", "y", "regression"),
    ],
)
def test_the_target_and_task_are_chosen_and_said(lab, columns, target, task):
    lab.table("t", ROWS.format(columns))
    assert f"predicting {target} ({task}" in lab.db.fit("t", holdout=0).sections()[0].lines[0]


def test_a_mistake_gets_its_near_misses(lab):
    lab.table("loans", ROWS.format("u(i, 2) AS last"))
    with pytest.raises(DataError, match=r"--target\. Candidates: region"):
        lab.db.fit("loans")
    for table, options, meant in [
        ("laons", {}, "loans"),
        ("loans", {"target": "regoin"}, "region"),
        ("loans", {"target": "region", "where": "amuont > 0"}, "amount"),
    ]:
        with pytest.raises(DataError, match=f'Did you mean "{meant}"'):
            lab.db.fit(table, **options)
    assert lab.db.models() == []


def test_where_chooses_the_rows(lab):
    lab.table("t", ROWS.format("i % 2 AS y"))
    assert (
        lab.db.fit("t", where="region IN (SELECT 'r1') OR region = 'a;b' -- note", holdout=0).trained_rows
        == 40
    )


@pytest.mark.parametrize(
    "where",
    [
        "true; DROP TABLE t",
        "true) UNION SELECT 1, 2, 3 --",
        "true ORDER BY 1",
        "DELETE FROM t",
        "",
        "(" * 500,
        "true */ false",
        "SELECT true",
        "1 = 1 LIMIT 1",
    ],
)
def test_where_takes_one_expression_and_nothing_more(lab, where):
    lab.table("t", ROWS.format("i % 2 AS y"))
    with pytest.raises(UsageError, match="not one SQL condition"):
        lab.db.fit("t", where=where)
    assert lab.value("SELECT count(*) FROM t") == 120


@pytest.mark.parametrize("algorithm", ["cart", "logistic"])
@pytest.mark.sweep
def test_two_thousand_columns_work(lab, algorithm):
    columns = ", ".join(f"(hash(i, {k}) >> 20) % 3 AS x{k}" for k in range(1999))
    lab.table("t", f"SELECT {columns}, i % 2 AS last, last = 1 AS y FROM range(60) r(i)")
    assert len(lab.db.fit("t", name="m", algorithm=algorithm, holdout=0).predictor.features) == 2000
    assert lab.value("SELECT bool_and(prediction = y AND isfinite(probability)) FROM indb.predict_m('t')")


def test_what_is_beyond_the_limits_is_refused(lab):
    lab.table("wide", f"SELECT {', '.join(f'i AS x{k}' for k in range(5001))}, i AS y FROM range(2) r(i)")
    with pytest.raises(DataError, match="the limit is 5,000"):
        lab.db.fit("wide")
    lab.table("t", "SELECT i % 7 AS x, 'k' || i AS y FROM range(100000) r(i)")
    with pytest.raises(DataError, match="more than 500 classes"):
        lab.db.fit("t", target="y")
    for options in ({"max_depth": 61}, {"algorithm": "forest", "trees": 5001}):
        with pytest.raises(UsageError, match="can be at most"):
            lab.db.fit("t", **options)


@pytest.mark.sweep
def test_a_refit_keeps_the_positive_class(lab):
    for stayed in (60, 40):
        lab.table("t", f"SELECT u(i, 1) AS x, if(i < {stayed}, 'stayed', 'left') AS y FROM range(100) r(i)")
        assert lab.db.fit("t", name="m", holdout=0).document()["positive"] == "left"
    assert lab.db.fit("t", name="other", holdout=0).document()["positive"] == "stayed"


def test_a_count_is_classified_where_only_that_is_possible(lab):
    lab.table(
        "t",
        "SELECT u(i, 1) AS x, round(5 * (u(i, 1) + u(i, 2) + u(i, 3)))::INTEGER AS n FROM range(900) r(i)",
    )
    assert lab.db.fit("t", target="n", holdout=0).target.task == "regression"
    assert lab.db.fit("t", target="n", holdout=0, algorithm="bayes").target.task == "classification"


def test_one_padded_value_leaves_text_a_number(lab):
    lab.table(
        "t", "SELECT if(i = 0, '03', (i % 50 / 4)::VARCHAR) AS x, i % 50 > 20 AS y FROM range(200) r(i)"
    )
    assert lab.db.fit("t", holdout=0).document()["features"] == {"x": "number"}
