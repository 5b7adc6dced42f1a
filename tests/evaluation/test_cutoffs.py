"""Cutoffs, deciles and costs, against arithmetic on the rows themselves."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from indb import DataError, UsageError

ROWS = """SELECT i AS id, u(i, 1) AS x, round(50 + 900 * u(i, 2) ** 2) AS amount, 1 + i % 3 AS w,
    if(u(i, 3) < u(i, 1) ** 4, 'bad', 'good') AS y FROM range({}) r(i)"""
LOGISTIC = {"algorithm": "logistic", "features": "x", "key": "id"}


def held_out(lab):
    query = "SELECT actual = 'bad', predicted = 'bad', probability_bad, amount, w FROM indb.holdout_m JOIN t USING (id)"
    bad, flagged, *numbers = np.array(lab.rows(query), dtype=float).T
    return bad == 1, flagged == 1, *numbers


def check(table, bad, by_rule, score, missed, mistaken, weight):
    assert len(table) > 3 and [each.cutoff for each in table].count(None) <= 1
    for each in table:
        flagged = by_rule if each.cutoff is None else score >= each.cutoff
        costs = (bad & ~flagged) * missed + (~bad & flagged) * mistaken
        among = [
            (flagged, weight),
            (bad, weight * flagged),
            (bad, weight * ~flagged),
            (flagged, weight * bad),
            (costs, weight),
        ]
        expected = [np.average(value, weights=by) if by.any() else None for value, by in among]
        found = [each.flagged_share, each.rate_flagged, each.rate_not_flagged, each.recall, each.cost]
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"algorithm": "cart", "max_depth": 3, "cp": 0}])
def test_each_cutoff_has_the_figures_of_the_number_shown(lab, options):
    lab.fit(rows=ROWS.format(2000), holdout=None, costs="bad=5", **LOGISTIC | options)
    bad, flagged, score, _, w = held_out(lab)
    weight = w if "weight" in options else np.ones_like(w)
    table = lab.db.show("m", cutoffs=True).data["cutoffs"]
    check(table, bad, flagged, score, 5, 1, weight)
    assert all(len(repr(each.cutoff)) <= 6 for each in table)
    other = lab.db.show("m", cutoffs=True, costs=["bad=2", "good=3"]).data["cutoffs"]
    check(other, bad, flagged, score, 2, 3, weight)


def test_a_cost_may_be_a_column(lab):
    model = lab.fit(rows=ROWS.format(2000), holdout=None, costs=["bad=0.6*amount", "good=40"], **LOGISTIC)
    bad, flagged, score, amount, _ = held_out(lab)
    check(
        lab.db.show("m", cutoffs=True).data["cutoffs"],
        bad,
        flagged,
        score,
        0.6 * amount,
        40,
        np.ones(len(bad)),
    )
    costs, estimate = (bad & ~flagged) * 0.6 * amount + (~bad & flagged) * 40, model.estimate
    margin = 1.96 * costs.std(ddof=1) / np.sqrt(len(costs))
    assert estimate.intervals["cost"] == pytest.approx(
        (costs.mean() - margin, costs.mean() + margin), rel=1e-4
    )
    assert estimate.baseline["cost"] == pytest.approx((bad * 0.6 * amount).mean())
    assert (estimate.cheapest_label, estimate.cheapest["cost"]) == ("bad", pytest.approx(40 * (~bad).mean()))


@pytest.mark.sweep
def test_any_command_that_measures_takes_a_column_as_a_cost(lab):
    lab.fit(rows=ROWS.format(300), holdout=None, **LOGISTIC)
    lab.table("later", ROWS.format("300, 700"))
    lab.db.predict("m", "later", into="scored")
    expected = lab.value("SELECT avg(if(prediction = y, 0, if(y = 'bad', amount, w))) FROM scored")
    costs = ["bad=amount", "good=w"]
    for found in (
        lab.db.evaluate("m", "later", costs=costs),
        lab.db.evaluate(table="scored", actual="y", costs=costs),
    ):
        assert found.metrics["cost"] == pytest.approx(expected)
    assert lab.db.compare("later", "m", costs=costs).results[0].value == pytest.approx(expected)
    options = {"target": "y", "features": "x", "costs": costs}
    assert lab.db.validate("t", method="bootstrap", repeats=2, max_depth=1, **options).metrics["cost"] > 0
    assert lab.db.compare("t", algorithms="bayes", folds=2, **options).results[0].value > 0
    with pytest.raises(UsageError, match="indb evaluate"):
        lab.db.show("m", cutoffs=True, costs=costs)


def test_deciles_are_tenths_of_the_rows(lab):
    lab.fit(rows=ROWS.format(2000), holdout=None, **LOGISTIC)
    lab.table("later", ROWS.format("2000, 2600"))
    bad, score = np.array(lab.rows("SELECT y = 'bad', probability_bad FROM indb.predict_m('later')")).T
    order, deciles = np.argsort(-score).reshape(10, -1), lab.db.evaluate("m", "later", cutoffs=True).deciles
    assert [each.actual for each in deciles] == pytest.approx(bad[order].mean(axis=1))
    assert [each.lowest for each in deciles] == pytest.approx(score[order].min(axis=1))
    assert [each.recall for each in deciles] == pytest.approx(bad[order].sum(axis=1).cumsum() / bad.sum())

    lab.db.fit("t", name="n", target="amount", features="x", algorithm="linear")
    rows = np.array(lab.rows("SELECT predicted, actual FROM indb.holdout_n ORDER BY predicted DESC"))
    found = [(each.predicted, each.actual) for each in lab.db.show("n", cutoffs=True).data["deciles"]]
    assert np.array(found) == pytest.approx(rows.reshape(10, -1, 2).mean(axis=1))


def test_a_score_without_a_cutoff_is_ranked(lab):
    lab.table("t", f"SELECT *, round(850 - 500 * x) AS points FROM ({ROWS.format(500)})")
    good, points = np.array(lab.rows("SELECT y = 'good', points FROM t")).T
    found = lab.db.evaluate(table="t", actual="y", probability="points", positive="good")
    assert set(found.metrics) == {"auc", "gini", "average_precision", "ks", "lift"}
    expected = roc_auc_score(good, points), average_precision_score(good, points)
    assert (found.metrics["auc"], found.metrics["average_precision"]) == pytest.approx(expected)
    check(found.cutoffs, good == 1, None, points, 1, 1, np.ones(500))
    assert "score from" in found._repr_html_() and lab.value("SELECT count(*) FROM indb.confusion") == 0
    backward = lab.db.evaluate(table="t", actual="y", probability="points", positive="bad")
    assert any("another class" in note for note in backward.notes)


def test_without_held_out_rows_it_says_what_to_use(lab):
    lab.fit(rows=ROWS.format(100), **LOGISTIC)
    with pytest.raises(DataError, match="indb evaluate m@1 --cutoffs"):
        lab.db.show("m", cutoffs=True)
