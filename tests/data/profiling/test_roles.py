"""The roles that columns get, as an analyst would give them."""

import pytest

from indb import DataError, UsageError


def rows_with(columns, n_rows=600):
    return f"SELECT {columns}, u(i, 1) AS x, (u(i, 1) > u(i, 2))::INTEGER AS y FROM range({n_rows}) r(i)"


@pytest.mark.parametrize(
    ("column", "is_key"),
    [
        ("CASE WHEN i % 30 > 0 THEN 91 * i END AS order_id", True),
        ("91 * (i - (i % 40 = 1)::INTEGER) AS customerID", True),
        ("CASE WHEN i % 30 > 0 THEN i - (i % 40 = 1)::INTEGER END AS line", True),
        ('i * 7 % 4001 AS "Unnamed: 0"', True),
        ("100000 + 13 * i AS invoice_no", True),
        ("1500 + i AS season", False),
        ("i AS week", False),
        ("i AS age_in_days", False),
        ("(850 * u(i, 3))::INTEGER AS score", False),
        ("(1e6 * u(i, 3))::INTEGER AS income", False),
        ("i % 9 AS store_id", False),
    ],
)
def test_keys_are_told_from_measures(lab, column, is_key):
    assert len(lab.fit("bayes", rows=rows_with(column), target=None).predictor.features) == (
        1 if is_key else 2
    )


def test_a_measure_that_seldom_repeats_in_a_sample_is_no_key(lab):
    assert (
        lab.fit("bayes", rows=rows_with("(3e5 * u(i, 3))::INTEGER AS income", 250_000), target=None).left_out
        == []
    )


@pytest.mark.parametrize(
    ("target", "options", "task"),
    [
        ("(4 * (u(i, 1) + u(i, 2) + u(i, 3)))::INTEGER AS visits", {}, "regression"),
        ("least(floor(-2.5 * ln(1 - u(i, 1))), 15) AS claims", {}, "regression"),
        ("(4 * (u(i, 1) + u(i, 2) + u(i, 3)))::INTEGER AS visits", {"positive": 6}, "classification"),
        ("(4 * (u(i, 1) + u(i, 2) + u(i, 3)))::INTEGER AS class", {}, "classification"),
        ("i % 10 AS digit", {}, "classification"),
        ("(3 * u(i, 1))::INTEGER AS stars", {}, "classification"),
    ],
)
def test_a_count_is_a_quantity_and_a_guess_of_classes_is_said(lab, target, options, task):
    lab.table("t", f"SELECT u(i, 1) AS x, {target} FROM range(900) r(i)")
    model = lab.db.fit("t", holdout=0, max_depth=2, **options)
    assert model.target.task == task
    assert any("--task regression" in note for note in model.notes) == (task == "classification")


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [("1", "0", 1), ("1e0", "-1e0", 1), ("true", "false", True), ("'YES'", "'no'", "YES"), ("'Y'", "'N'", "Y"),
     ("'1'", "'0'", "1"), ("'good'", "'bad'", "bad"), ("1", "2", 2)],
)  # fmt: skip
def test_the_positive_class_is_the_yes_else_the_rarest(lab, common, rare, positive):
    lab.table("t", f"SELECT u(i, 1) AS x, if(x < 0.7, {common}, {rare}) AS y FROM range(100) r(i)")
    assert lab.db.fit("t", holdout=0).document()["positive"] == positive


def test_an_enum_has_an_order_only_if_asked(lab):
    size = "['s', 'm', 'l', 'xl'][1 + i % 4]::ENUM('s', 'm', 'l', 'xl')"
    lab.table("t", f"SELECT {size} AS size, 'a' AS word, i % 2 AS y FROM range(400) r(i)")
    assert lab.db.fit("t", max_depth=1).metrics["accuracy"] == 1
    [feature] = lab.db.fit("t", ordinal="size").predictor.features
    assert feature.ordered and feature.levels == ["s", "m", "l", "xl"]
    with pytest.raises(UsageError, match='"word" is not an ENUM'):
        lab.db.fit("t", ordinal="word")


@pytest.mark.parametrize("seed", range(4))
def test_an_order_must_list_the_levels_of_test_rows_too(lab, seed):
    grade = "CASE WHEN i = 5 THEN 'odd' ELSE ['low', 'high'][1 + i % 2] END AS grade"
    with pytest.raises(DataError, match='holds "odd", which --ordinal does not list'):
        lab.fit("bayes", rows=rows_with(grade), target=None, ordinal="grade=low,high", holdout=0.8, seed=seed)


def test_long_levels_and_labels_are_shortened_for_display_only(lab):
    lab.table(
        "t", "SELECT repeat('c', 10000) || i % 2 AS c, repeat('y', 10000) || i % 2 AS y FROM range(300) r(i)"
    )
    model = lab.db.fit("t", name="m")
    shown = repr(model.sections(brief=False))
    assert "c" * 101 not in shown and "y" * 101 not in shown
    assert lab.value("SELECT bool_and(prediction = y) FROM indb.predict_m('t')")
    with pytest.raises(DataError) as refusal:
        lab.db.fit("t", positive="z")
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize("rows", [600, 60_000])
def test_levels_that_a_collation_joins_stay_apart(lab, rows):
    lab.rows("SET default_collation = 'nocase'")
    model = lab.fit(
        "bayes",
        rows=rows_with("['a', 'A', 'b'][1 + i % 3] AS grade, ['q', 'Q'][1 + i % 2] AS line", rows),
        target=None,
    )
    grade, line, _ = model.predictor.features
    assert (grade.levels, line.levels) == (["A", "a", "b"], ["Q", "q"])
    assert grade.level_rows == [rows / 3] * 3
