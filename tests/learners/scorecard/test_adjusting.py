"""What a credit team adjusts on a scorecard: bins, special codes, wording, and cutoffs in points. The rows are synthetic."""

import json
import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from indb import UsageError
from tests.lab import run_cli

LOANS = """SELECT i AS id, floor(18 + 60 * u(i, 1)) AS age,
    CASE WHEN i % 10 = 0 THEN 999 WHEN i % 10 = 1 THEN 0 WHEN i % 10 > 2 THEN 2000 * u(i, 2) - 500 END AS balance,
    'r' || i % 3 AS region,
    CASE WHEN u(i, 4) < 1 / (1 + exp(3 * u(i, 1) - CASE i % 10 WHEN 0 THEN 2 WHEN 1 THEN -1.5 ELSE 1 - 2 * u(i, 2) END))
        THEN 1 ELSE 0 END AS y FROM range(0, 3000) r(i)"""
ENGINES = ["lab", "postgres", "spark"]


def card(lab, feature):
    query = f"SELECT predicate, points, row_count, woe FROM indb.scorecards WHERE feature = '{feature}'"
    return lab.rows(query)


def bins(model, feature):
    rows = model.predictor.describe(brief=False)[0].rows
    return [row[0] for row in rows if feature in row[0]]


@pytest.mark.parametrize("engine", ENGINES)
def test_own_edges_special_codes_wording_and_cutoff_reach_the_scores(request, engine):
    lab = request.getfixturevalue(engine)
    text = "Too young, it's said = <b>"
    model = lab.fit(
        "scorecard", rows=LOANS, bin_edges={"age": [25, 40, 41]}, special_codes=["balance=999,0"],
        reason_text=[f"AGE={text}"], threshold="points=520",
    )  # fmt: skip
    assert bins(model, "age") == ["age <= 25", "25 < age <= 40", "40 < age <= 41", "age > 41"]
    assert bins(model, "balance")[-3:] == [
        "balance = 0 (special)",
        "balance = 999 (special)",
        "balance is NULL",
    ]
    lab.db.predict("m", "t", into="scored", reasons=2, reasons_for=1)
    stored = lab.rows("SELECT predicate, points, row_count, woe FROM indb.scorecards")
    flags = ", ".join(f"{predicate} AS in_bin{index}" for index, (predicate, *_) in enumerate(stored))
    found = np.array(
        lab.rows(f"SELECT * FROM {lab.native(f'SELECT y, points, {flags} FROM scored')}"), dtype=float
    )
    is_event, earned, members = found[:, 0] == 1, found[:, 1], found[:, 2:]
    assert (members @ [points for _, points, *_ in stored] == earned).all()
    for member, (_, _, count, evidence) in zip(members.T, stored, strict=True):
        if count is not None:  # all but the points of every row
            odds = member[~is_event].mean() / member[is_event].mean()
            assert member.sum() == count and evidence == pytest.approx(math.log(odds), abs=0.15)
    assert lab.value("SELECT count(*) FROM scored WHERE (points < 520) <> (prediction = 1)") == 0
    worded = dict(lab.rows("SELECT DISTINCT reason_1, reason_1_text FROM scored"))
    assert (worded["age"], worded["balance"], worded[None]) == (text, "balance", None)


def test_what_could_not_be_used_is_said(lab):
    lab.table("t", f"SELECT *, 1 AS same FROM ({LOANS})")
    model = lab.fit("scorecard", bin_edges=["age=5,30,200", "same=1"], special_codes="age=-1")
    assert bins(model, "age") == ["age <= 30", "age > 30"]
    said = " ".join(model.notes)
    assert (
        "without training rows: 5" in said and "200" in said and "earn 0: -1" in said and "names same" in said
    )
    lab.table("new", "SELECT * REPLACE (-1 AS age) FROM t UNION ALL SELECT * REPLACE (NULL AS age) FROM t")
    assert (
        lab.value(
            "SELECT max(n) FROM (SELECT count(DISTINCT points) n FROM indb.predict_m('new') GROUP BY id)"
        )
        == 1
    )


def test_a_monotone_column_keeps_its_special_codes_apart(lab):
    lab.fit(
        "scorecard",
        rows=LOANS,
        monotone="balance=down",
        special_codes="balance=999,0",
        bin_edges="balance=-300,-290,500,1200",
    )
    *usual, zero, code, _ = (points for _, points, *_ in card(lab, "balance"))
    assert usual == sorted(usual) and len(usual) == 5 and code < usual[0] and zero > usual[2]


@pytest.mark.parametrize(("fitted", "scored"), [("FLOAT", "DOUBLE"), ("DOUBLE", "FLOAT")])
def test_a_fractional_special_code_is_found_in_floats_of_the_other_width(lab, fitted, scored):
    rows = f"SELECT if(i % 5 = 0, -9.9, u(i, 1))::{fitted} AS x, u(i, 2) < if(i % 5 = 0, 0.8, x / 4) AS y FROM range(1000) r(i)"
    model = lab.fit("scorecard", rows=rows, special_codes="x=-9.9")
    lab.table("new", f"SELECT (-9.9)::{scored} AS x")
    assert lab.value("SELECT probability_true FROM indb.predict_m('new')") == pytest.approx(0.8, abs=0.06)
    assert "x = -9.9 (special)" in str(model)


def test_numbers_match_a_column_of_4_byte_floats(lab):
    lab.table(
        "t", f"SELECT id, (CASE WHEN balance = 999 THEN -9.9 ELSE age / 10 END)::FLOAT AS x, y FROM ({LOANS})"
    )
    lab.fit("scorecard", bin_edges="x=3.2", special_codes="x=-9.9")
    counts = lab.rows("SELECT count_if(x > 0 AND x < 3.25), count_if(x > 3.25), count_if(x < 0) FROM t")
    assert [tuple(each[2] for each in card(lab, "x"))] == counts


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bin_edges": "age"}, "cannot be"),
        ({"bin_edges": "age=1,x"}, "numbers"),
        ({"bin_edges": {"age": [1, float("nan")]}}, "numbers"),
        ({"bin_edges": ["age=1", "age=2"]}, "twice"),
        ({"bin_edges": "agee=1"}, "not a column"),
        ({"special_codes": "region=1"}, "read as a category"),
        ({"reason_text": {"age": 3}}, "line of text"),
        ({"reason_text": "y=Bad"}, "not a column"),
        ({"threshold": "points=many"}, "cannot be"),
        ({"threshold": "points=500", "algorithm": "logistic"}, "Only a scorecard"),
    ],
)
def test_a_wrong_adjustment_is_refused(lab, options, cause):
    with pytest.raises(UsageError, match=cause):
        lab.fit(rows=f"{LOANS} LIMIT 200", **{"algorithm": "scorecard"} | options)


@pytest.mark.parametrize(
    "options", [{}, {"resample": "under", "positive": 0}, {"pdo": 2, "priors": "1=0.02"}]
)
def test_the_cutoffs_in_points_flag_the_same_rows_and_outlast_a_recalibration(lab, options):
    positive = lab.fit("scorecard", rows=LOANS, holdout=0.3, **options).predictor.task.positive
    table = [each for each in lab.db.evaluate("m", "t", cutoffs=True).cutoffs if each.cutoff]
    lab.db.predict("m", "t", into="scored")
    for each in table:
        is_same = f"(points < {each.points} - 1e-9) = (probability_{positive} >= {each.cutoff})"
        assert lab.value(f"SELECT bool_and({is_same}) FROM scored")
    assert len(table) > 10 and "points=POINTS" in str(lab.db.show("m", cutoffs=True))
    cutoff = lab.value("SELECT round(quantile_disc(points, 0.4), 1) FROM scored")
    assert f"below {cutoff:g} points" in str(lab.db.decide("m", threshold=f"points={cutoff}"))
    lab.db.decide("m", priors="1=0.1")
    for version in ('"predict_m@2"', '"predict_m@3"'):
        is_same = f"(points < {cutoff} - 1e-9) = (prediction = {positive})"
        assert lab.value(f"SELECT bool_and({is_same}) FROM indb.{version}('t')")


def test_gini_stands_beside_the_auc(lab):
    model = lab.fit("scorecard", rows=LOANS, holdout=0.3)
    actual, scores = np.array(lab.rows("SELECT actual, probability_1 FROM indb.holdout_m")).T
    assert model.metrics["gini"] == pytest.approx(2 * roc_auc_score(actual, scores) - 1)
    assert model.estimate.intervals["gini"] == pytest.approx(
        2 * np.array(model.estimate.intervals["auc"]) - 1
    )
    assert "AUC Gini" in " ".join(str(model).split())


def test_the_wording_of_a_reason_is_not_used_in_a_rows_favour(lab):
    lab.fit("scorecard", rows=LOANS, reason_text="age=Too young", threshold=0.3)
    lab.db.predict("m", "t", into="scored", reasons=1)
    worded = lab.rows(
        "SELECT DISTINCT prediction, reason_1_text FROM scored WHERE reason_1 = 'age' ORDER BY 1"
    )
    assert worded == [(0, "age"), (1, "Too young")]


def test_create_model_takes_the_adjustments(lab):
    lab.table("t", LOANS)
    lab.db.sql("""CREATE MODEL m OPTIONS (target = y, algorithm = scorecard, bin_edges = {'age': [30, 50]}, refit = true,
        special_codes = ['balance=0'], reason_text = {'age': 'Young'}, threshold = 'points=500') AS SELECT * FROM t""")
    model = lab.db.model("m")
    assert bins(model, "age") == ["age <= 30", "30 < age <= 50", "age > 50"] and model.trained_rows == 3000
    assert model.predictor.texts == {"age": "Young"} and model.predictor.rule.points == 500


@pytest.mark.sweep
def test_the_command_line_takes_the_adjustments(lab, tmp_path):
    lab.rows(f"COPY ({LOANS}) TO '{tmp_path / 't.csv'}'")
    done = run_cli(
        "fit", "--table", "t.csv", "--target", "y", "--algorithm", "scorecard", "--bin-edges", "age=30,50", "--bin-edges",
        "balance=-100,700", "--special-codes", "balance=0,999", "--reason-text", "age=Young, or new", "--refit", "--json",
        cwd=tmp_path,
    )  # fmt: skip
    found = json.loads(done.stdout)
    assert found["trained_rows"] == 3000 and found["size"].startswith(("9 bins of 2", "11 bins of 3"))
