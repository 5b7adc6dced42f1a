"""Awkward values in the features."""

import math

import pytest

from indb import DataError


@pytest.mark.parametrize(
    "value",
    [
        "(k / 10)::FLOAT",
        "(k / 10)::DECIMAL(9, 2)",
        "9007199254740993 + k * 1024",
        "DATE '2020-02-25' + k::INTEGER",
        "TIMESTAMP '2020-01-01 23:59:59.5' + to_milliseconds(k * 250)",
    ],
)
def test_training_and_scoring_agree_on_every_type(subject, value):
    target = subject.target("k >= 3")
    subject.lab.table(
        "t", f"SELECT {value} AS x, {target} AS y FROM (SELECT i % 6 AS k FROM range(240) r(i))"
    )
    subject.fit()
    subject.predict()
    assert subject.share_right() == 1


def test_null_features_keep_their_rows(subject):
    subject.lab.table(
        "t",
        f"""SELECT CASE WHEN i % 10 > 0 THEN u(i, 1) END AS x, CASE WHEN i % 7 > 0 THEN 'c' || i % 3 END AS c,
            {subject.target("u(i, 1) > 0.5")} AS y FROM range(400) r(i)""",
    )
    assert subject.fit().trained_rows == 400
    subject.predict()
    assert subject.lab.value("SELECT count(prediction) FROM scored") == 400
    assert subject.share_right("x IS NOT NULL") > 0.9


@pytest.mark.also_on_spark("logistic-classification")
def test_nan_and_infinity_are_missing_in_training(subject):
    scores = []
    for odd in ("NULL", "['nan', 'inf', '-inf'][1 + i % 3]::DOUBLE"):
        x = f"CASE WHEN i % 10 > 0 THEN u(i, 1) ELSE {odd} END"
        subject.lab.table(
            "t", f"SELECT i AS id, {x} AS x, {subject.target('u(i, 1) > 0.5')} AS y FROM range(300) r(i)"
        )
        subject.fit()
        subject.predict()
        scores.append(subject.lab.column(f"SELECT {subject.score} FROM scored ORDER BY id"))
    assert scores[0] == pytest.approx(scores[1], abs=1e-9)


@pytest.mark.also_on_spark("cart-classification")
def test_values_never_seen_in_training_get_a_prediction(subject):
    target = subject.target("u(i, 1) > 0.6 OR i % 3 = 0")
    subject.lab.table("t", f"SELECT u(i, 1) AS x, 'c' || i % 3 AS c, {target} AS y FROM range(300) r(i)")
    subject.lab.table(
        "fresh",
        """SELECT x::DOUBLE AS x, c FROM (VALUES (NULL), ('nan'), ('inf'), ('-inf'), ('1e300'), ('-1e300')) a(x),
            (VALUES ('c1'), ('new'), (NULL)) b(c)""",
    )
    subject.fit()
    subject.predict("fresh")
    scores = subject.lab.column(f"SELECT {subject.score} FROM scored")
    assert all(score is not None and math.isfinite(score) for score in scores)
    assert subject.lab.value("SELECT count(prediction) FROM scored") == 18
    missing = (
        f"SELECT count(DISTINCT {subject.score}) FROM scored WHERE c = 'c1' AND (x IS NULL OR abs(x) > 1e301)"
    )
    assert subject.lab.value(missing) == 1
    if subject.classifies:
        assert subject.lab.value("SELECT max(abs(probability_yes + probability_no - 1)) FROM scored") < 1e-9


@pytest.mark.also_on_spark("cart-classification")
def test_awkward_levels_are_kept_apart(subject):
    levels = "['O''Brien', 'NULL', '', 'Yes', 'yes', '是', 'a\\b', '%s?']"
    subject.lab.table(
        "t", f"SELECT {levels}[1 + i % 8] AS c, {subject.target('i % 2 = 0')} AS y FROM range(480) r(i)"
    )
    subject.fit()
    subject.predict()
    assert subject.share_right() == 1


def test_respelled_levels_score_as_their_own(subject):
    rows = f"SELECT {{}}[1 + i % 3] AS c, {{}}[1 + i % 2] AS code, {subject.target('i % 3 = 0 OR i % 2 = 0')} AS y"
    subject.lab.table(
        "t", rows.format(["north", "South", "east"], ["01702", "05178"]) + " FROM range(480) r(i)"
    )
    subject.lab.table(
        "fresh", rows.format(["NORTH", "south ", " East"], [1702, 5178]) + " FROM range(60) r(i)"
    )
    subject.fit()
    scores = []
    for table in ("t", "fresh"):
        assert subject.predict(table).notes == []
        scores.append(subject.lab.column(f"SELECT DISTINCT {subject.score} FROM scored ORDER BY 1"))
    assert scores[0] == scores[1] and len(scores[0]) > 1


def test_an_unusable_column_is_refused(subject):
    subject.lab.table("t", f"SELECT 20 * u(i, 1) AS x, {subject.target('x > 9')} AS y FROM range(300) r(i)")
    subject.lab.table("fresh", "SELECT u(i, 1) / 5 AS x FROM range(100) r(i)")
    subject.fit()
    with pytest.raises(DataError, match="depends on x"):
        subject.predict("fresh")


@pytest.mark.also_on_spark("cart-classification")
def test_awkward_column_names_work(subject):
    subject.lab.table(
        "t",
        f"""SELECT u(i, 1) AS "default", u(i, 2) AS "Order Date", 'v' || i % 2 AS "a""b", u(i, 3) AS "x.y",
            u(i, 4) AS rowid, u(i, 5) AS node, u(i, 6) AS prediction, (4 + i % 3)::VARCHAR AS cyl, u(i, 7) AS cyl4,
            u(i, 8) AS weight, u(i, 9) AS t, {subject.target("u(i, 6) > 0.5")} AS y FROM range(400) r(i)""",
    )
    assert len(subject.fit(holdout=0.25).predictor.features) == 11
    assert subject.predict().renamed["prediction"] == "input_prediction"
    assert subject.share_right() > 0.85


@pytest.mark.sweep
def test_many_meaningless_levels_do_not_win(subject):
    rows = f"""SELECT u(i, 1) AS x, 'z' || floor(3000 * u(i, 2) ** 3)::INTEGER AS zip,
        {subject.target("u(i, 1) + u(i, 3) > 1")} AS y FROM range({{}}) r(i)"""
    subject.lab.table("t", rows.format("3000"))
    subject.lab.table("fresh", rows.format("3000, 5000"))
    model = subject.fit()
    [zip_code] = [feature for feature in model.predictor.features if feature.name == "zip"]
    assert len(zip_code.levels) < 100 and zip_code.pooled_rows > 0
    subject.predict("fresh")
    assert subject.share_right() > 0.65


def test_keys_and_free_text_are_left_out_but_measures_stay(subject):
    subject.lab.table(
        "t",
        f"""SELECT 7 * i AS customer_id, i + 1 AS line, 'note ' || md5(i::VARCHAR) AS note, 1 AS one,
            u(i, 1) AS measure, 20000 + 37 * i AS income, {subject.target("u(i, 1) > 0.5")} AS y FROM range(200) r(i)""",
    )
    model = subject.fit()
    assert [feature.name for feature in model.predictor.features] == ["measure", "income"]
    assert {column.name for column in model.left_out} == {"customer_id", "line", "note", "one"}
    assert model.likely_leaks == ["measure"]
    assert "Likely leak: measure" in " ".join(model.sections()[0].lines)


def test_a_missing_or_retyped_column_is_named(subject):
    subject.lab.table(
        "t", f"SELECT u(i, 1) AS amount, {subject.target('u(i, 1) > 0.5')} AS y FROM range(200) r(i)"
    )
    subject.lab.table("renamed", "SELECT 0.5e0 AS amounts")
    subject.lab.table("retyped", "SELECT DATE '2020-01-01' AS amount")
    subject.fit()
    with pytest.raises(DataError, match=r'lacks "amount".*Did you mean "amounts"'):
        subject.predict("renamed")
    with pytest.raises(DataError, match='"amount" is DATE'):
        subject.predict("retyped")


def test_nan_is_missing_in_a_column_that_held_whole_numbers(subject):
    subject.lab.table("t", f"SELECT i % 9 AS n, {subject.target('i % 9 > 6')} AS y FROM range(300) r(i)")
    subject.lab.table("new", "SELECT unnest([NULL, 'nan'::DOUBLE]) AS n")
    subject.fit()
    subject.predict("new")
    first, second = subject.lab.column(f"SELECT {subject.score} FROM scored")
    assert first == second
