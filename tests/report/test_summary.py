"""The opening of the report, which is for a manager."""

import html
import re

import numpy as np
import pytest

from indb.commands.shared.inputs import open_inputs
from indb.commands.shared.measuring import readable_rows
from indb.core.sources import Table
from indb.data.loading.options import SourceOptions
from indb.evaluation.summaries.dependence import dependence

ROWS = """SELECT i AS id, DATE '2024-01-01' + (i % 91)::INTEGER AS day, round(90000 * u(i, 1)) AS amount,
    if(i % 9 = 0, NULL, ['<b>', '$x$', 'c'][1 + i % 3]) AS c,
    if(u(i, 2) < u(i, 1) ** 3 * (1 + i % 3) / 3, 'bad', 'good') AS y FROM range({}) r(i)"""


def text_of(lab, tmp_path, models="m", **options):
    lab.db.report(models, out=tmp_path / "report.html", replace=True, **options)
    page = re.sub("(?s)<head>.*</head>", "", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "<b>:" not in page and "<b></td>" not in page
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_it_opens_with_the_conclusion_and_the_facts_and_then_the_tables(lab, tmp_path):
    lab.table("t", ROWS.format(3000))
    split = {"time_by": "day", "test_from": "2024-03-01", "where": "id > 5"}
    lab.db.fit(
        "t", name="m", target="y", algorithm="logistic", costs=["bad=0.5*amount", "good=9000"], **split
    )
    flagged, caught = lab.rows(
        """SELECT avg((predicted = 'bad')::INTEGER), avg((predicted = 'bad')::INTEGER) FILTER (actual = 'bad')
        FROM indb.holdout_m"""
    )[0]
    text = text_of(lab, tmp_path)
    in_order = [
        "m@1 is good at picking out rows with y = bad.",
        f"flags {flagged:.1%} of the rows. That catches {caught:.0%} of the cases",
        f"Fitted {lab.value('SELECT created_at FROM indb.models'):%Y-%m-%d}",
        "of t, where id > 5",
        "trained on 2024-01-01 to 2024-02-29, and tested on 2024-03-01 to 2024-03-31",
        "Decision rule By the costs",
        "A missed case costs 0.5 × amount; a false alarm costs 9,000.",
        "Deciles, on",
        "Cutoffs, on",
        "How the prediction moves",
        "Technical detail",
    ]
    indexes = [text.index(each) for each in in_order]
    assert indexes == sorted(indexes)
    slope = lab.value("SELECT estimate FROM indb.coefficients WHERE term = 'amount'")
    assert f"{np.exp(10_000 * slope):.4g} +10,000" in text


def test_a_useless_model_is_not_recommended_and_a_lost_table_is_no_error(lab, tmp_path):
    lab.table("t", "SELECT u(i, 1) AS x, u(i, 2) < 0.3 AS y FROM range(600) r(i)")
    lab.db.fit("t", name="m", algorithm="logistic")
    lab.rows("DROP TABLE t")
    text = text_of(lab, tmp_path)
    assert "Do not rely on m@1 yet" in text[:100] and "its training table is not at hand" in text


def test_partial_dependence_is_the_mean_score_with_one_column_changed(lab):
    lab.table("t", ROWS.format(180))
    model = lab.db.fit("t", name="m", target="y", algorithm="logistic", interactions=True, holdout=0)
    with lab.db._command() as engine:
        relation, needs = open_inputs(engine, [model], Table("t"), SourceOptions())
        found = dependence(model.predictor, readable_rows(engine, relation, needs, [], None, None))
    points = {each.feature.name: each.points for each in found}
    assert [each.value for each in points["c"]] == ["$x$", "<b>", "c", None]
    for name, kind in (("c", "VARCHAR"), ("amount", "DOUBLE")):
        for point in points[name][::3]:
            lab.rows(
                f"CREATE OR REPLACE TABLE changed AS SELECT * REPLACE (?::{kind} AS {name}) FROM t",
                point.value,
            )
            expected = lab.value("SELECT avg(probability_bad) FROM indb.predict_m('changed')")
            assert point.prediction == pytest.approx(expected)


@pytest.mark.sweep
def test_stored_drift_checks_are_drawn_with_the_newest_figures_for_each_period(lab, tmp_path):
    lab.table("t", ROWS.format(2000))
    lab.table("later", ROWS.format("2000, 5000"))
    lab.db.fit("t", name="m", target="y", max_depth=2, exclude="day")
    assert "Drift since training" not in text_of(lab, tmp_path)
    first = lab.db.monitor("m", "later", period="day")
    assert "Its latest check (2024-03) found no drift" in text_of(lab, tmp_path)
    lab.rows("UPDATE later SET amount = amount / 100")
    second = lab.db.monitor("m", "later", period="day", where="month(day) = 3")
    text = text_of(lab, tmp_path)
    indexes = [f"{each.psi:.3f}" for each in first.drift + second.drift if each.feature == "amount"]
    assert f"amount {indexes[0]} {indexes[1]} {indexes[3]}" in text
    assert "The data has changed: its latest check (2024-03) found drift in the score, amount" in text
    assert "AUC by period" in text and "include training rows" not in text
    lab.db.monitor("m", "t", period="day")
    assert "These rows may include training rows" in text_of(lab, tmp_path)


def test_a_long_table_of_coefficients_is_sorted_and_folded(lab, tmp_path):
    lab.table("t", "SELECT 'c' || i % 40 AS c, u(i, 1) AS x, 9 * x + u(i, 2) AS y FROM range(800) r(i)")
    lab.db.fit("t", name="m", target="y", algorithm="linear")
    assert re.search(r"the most important first term [a-z ]+ note x ", text_of(lab, tmp_path))
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count('<tr class="folded">') == 42 - 15


def test_a_model_without_a_target_has_a_report_too(lab, tmp_path):
    lab.table("t", ROWS.format(300))
    lab.db.cluster("t", name="m", features="amount,c", clusters=2)
    lab.db.monitor("m", "t")
    text = text_of(lab, tmp_path)
    assert "m@1 has no target" in text and "Nothing has drifted" in text


@pytest.mark.sweep
def test_a_weekday_is_varied_through_its_date(lab, tmp_path):
    lab.table(
        "t",
        """SELECT DATE '2023-01-01' + (700 * u(i, 1))::INTEGER AS day, u(i, 2) AS x,
        x + 10 * (dayofweek(day) = 0)::INTEGER AS y FROM range(1500) r(i)""",
    )
    lab.db.fit("t", name="m", target="y", algorithm="linear")
    means = dict(re.findall(r"(Mon|Sun) ([\d.]+)", text_of(lab, tmp_path).partition("Technical")[0]))
    assert float(means["Sun"]) - float(means["Mon"]) == pytest.approx(10, abs=0.1)
    assert {each.feature for each in lab.db.monitor("m", "t").drift} == {"(score)", "day", "x"}
