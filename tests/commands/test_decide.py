"""Other decision rules for a stored model, and costs that are columns."""

import pytest

from indb import DataError, UsageError

ROWS = """SELECT i AS id, i % 10 AS x, CASE WHEN i % 17 > 0 THEN 100.0 * (1 + i % 7) END AS amount,
    (u(i, 1) < x / 20)::INTEGER AS y FROM range({}) r(i)"""
LOGISTIC = {"algorithm": "logistic", "features": "x", "key": "id"}


@pytest.mark.parametrize("rows", [150, 2000])
@pytest.mark.parametrize("rule", [{"threshold": 0.2}, {"costs": "1=4"}, {"threshold": 0.3, "costs": {1: 4}}])
def test_it_gives_what_a_fit_with_that_rule_gives(lab, rule, rows):
    expected = lab.fit(rows=ROWS.format(rows), holdout=None, **LOGISTIC, **rule)
    lab.fit(rows=ROWS.format(rows), holdout=None, **LOGISTIC)
    model = lab.db.decide("m", **rule)
    assert model.version == 3 and model.estimate.confusion == expected.estimate.confusion
    assert model.metrics["f1"] == pytest.approx(expected.metrics["f1"])
    assert model.estimate.intervals["auc"] == pytest.approx(expected.estimate.intervals["auc"])
    assert lab.rows("FROM indb.holdout_m ORDER BY id") == lab.rows('FROM indb."holdout_m@1" ORDER BY id')
    assert lab.rows("FROM indb.predict_m('t')") == lab.rows("FROM indb.\"predict_m@1\"('t')")


def test_a_goal_is_met_on_the_held_out_rows(lab):
    lab.fit(rows=ROWS.format(2000), holdout=None, **LOGISTIC)
    model = lab.db.decide("m", threshold="recall=0.8")
    assert 0.7 < model.metrics["recall"] < 0.95 and "is cross-validated" in model.notes[-1]
    lab.fit(rows=ROWS.format(2000), **LOGISTIC)
    with pytest.raises(DataError, match="no held-out rows"):
        lab.db.decide("m", threshold="f1")
    assert lab.db.decide("m", threshold=0.1).estimate is None


@pytest.mark.parametrize("engine", ["lab", "postgres"])
@pytest.mark.parametrize("command", ["fit", "decide"])
def test_a_cost_may_be_a_column(request, engine, command):
    lab, costs = request.getfixturevalue(engine), "1=0.5*amount,0=60"
    if command == "fit":
        model = lab.fit(rows=ROWS.format(2000), holdout=None, costs=costs, **LOGISTIC)
    else:
        model = lab.db.decide(lab.fit(rows=ROWS.format(2000), holdout=None, **LOGISTIC), costs=costs)
    mean = model.predictor.rule.cost_columns[0].mean
    assert mean == pytest.approx(400, abs=15)
    lab.db.predict("m", "t", into="scored")
    cheaper = f"probability_1 * 0.5 * coalesce(amount, {mean}) > probability_0 * 60"
    assert lab.rows(f"SELECT DISTINCT prediction, {cheaper} FROM scored ORDER BY 1") == [
        (0, False),
        (1, True),
    ]
    agree = "SELECT bool_and(predicted = prediction) FROM indb.holdout_m JOIN scored USING (id)"
    assert lab.value(agree)


def test_bad_rules_are_refused(lab):
    lab.fit(rows=ROWS.format(2000), holdout=None, **LOGISTIC)
    for options, error, words in [
        ({}, UsageError, "--threshold, --costs"),
        ({"costs": "1=amuont"}, UsageError, "a column of the table"),
        ({"costs": "1=y"}, DataError, "is the target"),
        ({"costs": "1=amount", "threshold": "cost"}, UsageError, "its own cutoff"),
        ({"threshold": 2}, UsageError, "a probability"),
    ]:
        with pytest.raises(error, match=words):
            lab.db.decide("m", **options)
    assert len(lab.db.models()) == 1


def test_it_says_when_the_model_changes_too_and_whose_figures_a_refit_has(lab):
    rows = "SELECT u(i, 1) AS x, (u(i, 2) < x)::INTEGER AS y FROM range(400) r(i)"
    lab.fit("logistic", rows=rows, holdout=0.3, refit=True)
    lab.fit("bayes")
    changed, same = (str(lab.db.decide("m@1", threshold=each)) for each in (0.3, 0.4))
    assert "it is that of m@1 (logistic), not that of m@2 (bayes)" in changed
    assert "model has changed" not in same and "the figures are that model's" in same
