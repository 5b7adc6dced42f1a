"""One model for each group, against a fit to each group alone and scikit-learn's measures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from indb import DataError, UsageError
from indb.data import encoding_batches
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.learners.linear import group_pooling
from indb.learners.linear.grouped import GroupedLinear
from indb.learners.trees.grouped import GroupedTrees
from indb.training import pooling
from tests.invariants.test_properties import VALUES, columns, tables

SIGNAL = "((3 - 2 * (i % 4)) * (u(i, 1) - 0.5) + (i % 3 = i % 4)::INTEGER + u(i, 2) / 2)"
ROWS = """SELECT i AS id, CASE WHEN i < 10 THEN 'small' WHEN i >= 20 THEN 'g' || i % 4 END AS g,
    (1 + i % 4) * u(i, 1) AS x, CASE WHEN i % 7 > 0 THEN u(i, 3) END AS z, 'c' || i % 3 AS c, 1 + u(i, 5) AS days, {} AS y
    FROM range(1200) r(i)"""
CLASSES, COUNTS = f"{SIGNAL} + u(i, 4) > 1", f"floor(exp({SIGNAL} + 1))"
BY_GROUP = {"by": "g", "exclude": "days"}


@pytest.fixture
def enough_rows(monkeypatch):
    """Groups of 100 rows count as large, and so do not lean on the model of all rows."""
    monkeypatch.setattr(pooling, "MAX_ROWS", 50)
    monkeypatch.setattr(group_pooling, "MAX_ROWS_PER_TERM", 5)


def scores(lab, name, column, where="true"):
    return np.array(
        lab.column(f"SELECT {column} FROM {lab.scored_by_function(name, 't')} WHERE {where} ORDER BY id")
    )


@pytest.mark.parametrize(
    ("algorithm", "target", "options", "tolerance"),
    [
        ("linear", SIGNAL, {}, 1e-8),
        ("linear", SIGNAL, {"penalty": 20, "features": "x,c"}, 1e-8),
        ("linear", f"exp({SIGNAL} / 9)", {"log": "y"}, 1e-8),
        ("linear", SIGNAL, {"l1": 1, "penalty": 3}, 1e-8),
        ("poisson", COUNTS, {"exposure": "days", "exclude": None}, 1e-5),
        ("logistic", CLASSES, {"penalty": 0, "features": "x,z"}, 1e-5),
        ("logistic", CLASSES, {"features": "x,c"}, 1e-5),
        ("logistic", f"floor({SIGNAL} + 2 * u(i, 4))::INTEGER % 2 > 0", {"weight": "days"}, 0.002),
        ("cart", SIGNAL, {"prune": "none", "max_depth": 4}, 1e-9),
        ("cart", CLASSES, {"cp": 0.02}, 1e-9),
        ("c45", CLASSES, {"prune": "pessimistic", "features": "days,c", "exclude": None}, 1e-9),
        ("cart", CLASSES, {"prune": "pessimistic"}, 1e-9),
        ("bayes", CLASSES, {}, 1e-9),
    ],
)
@pytest.mark.usefixtures("enough_rows")
def test_each_group_gets_the_model_of_its_own_rows(lab, monkeypatch, algorithm, target, options, tolerance):
    monkeypatch.setattr(encoding_batches, "HELD_VALUES", 5_000)
    monkeypatch.setattr(encoding_batches, "MAX_BATCH_ROWS", 500)
    lab.table("t", ROWS.format(target))
    model = lab.fit(algorithm, **BY_GROUP | options)
    assert lab.db.model("m") == model and model.predictor.by.levels == ["g0", "g1", "g2", "g3"]
    column, alone = "probability_true" if model.target.classes else "prediction", dict(options)
    alone["exclude"] = "g" if options.keys() & {"exclude", "weight"} else "g,days"
    for where, scored in (("g = 'g3'", "g = 'g3'"), (None, "g IS NULL OR g = 'small'")):
        lab.fit(algorithm, name="alone", where=where, **alone)
        assert scores(lab, "m", column, scored) == pytest.approx(
            scores(lab, "alone", column, scored), abs=tolerance
        )
        ours = "SELECT term, estimate, std_error, p_value FROM indb.group_coefficients WHERE group_value IS NOT DISTINCT FROM ?"
        theirs = "SELECT term, estimate, std_error, p_value FROM indb.coefficients WHERE version = ?"
        found = lab.rows(ours, where and "g3")
        for own, other in zip(found, lab.rows(theirs, 1 if where else 2), strict=True):
            if own[0] != "z is NULL":  # it is measured from the mean of all rows
                figures, expected = np.array([own[1:], other[1:]], dtype=float)
                assert own[0] == other[0]
                assert figures == pytest.approx(expected, rel=1e-4, abs=3 * tolerance, nan_ok=True)
    assert not scores(lab, "m", "has_own_model", scored).any()


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
@pytest.mark.parametrize(("algorithm", "target"), [("linear", SIGNAL), ("cart", CLASSES)])
def test_each_group_is_measured(request, engine, algorithm, target):
    lab = request.getfixturevalue(engine)
    lab.table("t", ROWS.format(target))
    model = lab.fit(algorithm, **BY_GROUP, holdout=0.3, **({"max_depth": 3} if algorithm == "cart" else {}))
    found = dict(lab.rows("SELECT metric, value FROM indb.group_metrics WHERE group_value = 'g0'"))
    score = "probability_true" if model.target.classes else "predicted"
    held = f"SELECT actual, predicted, {score} FROM indb.holdout_m h JOIN t ON h.id = t.id WHERE g = 'g0'"
    actual, predicted, chances = zip(*lab.rows(held), strict=True)
    if model.target.classes:
        assert found == pytest.approx(
            {"auc": roc_auc_score(actual, chances), "accuracy": accuracy_score(actual, predicted)}
        )
    else:
        assert found["r2"] == pytest.approx(r2_score(actual, predicted))
    assert model.metrics.get("auc", model.metrics.get("r2")) > 0.85
    assert sum(each.rows for each in model.estimate.groups) == model.estimate.rows


@pytest.mark.parametrize(
    ("algorithm", "form", "value"),
    [
        ("linear", GroupedLinear, "k"),
        ("linear", GroupedLinear, "k / 8"),
        ("cart", GroupedTrees, "k * k * 7"),
        ("cart", GroupedTrees, "'s' || k"),
        ("chaid", GroupedTrees, "DATE '2024-01-01' + k::INTEGER"),
    ],
)
def test_many_groups_take_no_more_statements(lab, monkeypatch, algorithm, form, value):
    statements, dialect = [], DuckDBDialect
    monkeypatch.setattr(
        dialect, "render", lambda *given, render=dialect.render: statements.append(1) or render(*given)
    )
    numbered = "SELECT i AS id, i % 200 AS k, 'c' || i // 200 % 2 AS c FROM range(8000) r(i)"
    lab.table(
        "t",
        f"SELECT id, {value} AS g, c, 0 AS days, k * (c = 'c1')::INTEGER + u(id, 1) / 9 AS y FROM ({numbered})",
    )
    assert isinstance(
        lab.fit(algorithm, **BY_GROUP, **({"max_depth": 2} if form is GroupedTrees else {})).predictor,
        form,
    )
    assert len(statements) < 200 and scores(lab, "m", "abs(prediction - y)").max() < 0.2


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("algorithm", "target"),
    [
        ("linear", SIGNAL),
        ("cart", SIGNAL),
        ("logistic", f"floor({SIGNAL} + 9)::INTEGER % 3"),
        ("c45", CLASSES),
        ("boost", CLASSES),
    ],
)
def test_every_command_takes_it(lab, tmp_path, algorithm, target):
    db = lab.db
    lab.table("t", ROWS.format(target))
    model = lab.fit(algorithm, **BY_GROUP, holdout=0.3, **({"trees": 5} if algorithm == "boost" else {}))
    lab.table("fresh", "SELECT * REPLACE ('new' AS g) FROM t")
    assert "unseen" in [each.problem for each in db.predict("m", "fresh").input_warnings]
    assert len(db.evaluate("m", "t").evaluation.groups) == 6 and db.evaluate("m", "t").warning
    assert any(each.title.startswith("g = g2: ") for each in db.show("m").sections())
    db.report("m", out=tmp_path / "m.html")
    assert "Quality by group" in (tmp_path / "m.html").read_text(encoding="utf-8")
    db.monitor("m", "t")
    (tmp_path / "m.json").write_text(db.export("m", format="json"))
    db.import_model(tmp_path / "m.json", name="again")
    expected = scores(lab, "m", "prediction")
    assert list(lab.column(f"SELECT prediction FROM {lab.native(db.export('again'))} ORDER BY id")) == list(
        expected
    )
    assert db.export("m", dialect="snowflake")
    if model.target.classes == 2:
        assert db.decide("m", threshold=0.2)
    if not model.target.classes:
        effects = " + ".join(f"coalesce(reason_{rank}_effect, 0)" for rank in range(1, 5))
        for side in ("high", "low"):
            db.predict("m", "t", into=side, reasons=4, reasons_for=side, interval=0.8)
            expected = expected - lab.column(f"SELECT {effects} FROM {side} ORDER BY id")
        assert np.ptp(expected) < 1e-9


@pytest.mark.sweep
def test_tuning_validating_and_constraints_apply_to_the_groups(lab):
    lab.table("t", ROWS.format(SIGNAL))
    assert lab.db.validate("t", target="y", algorithm="linear", by="g", folds=2).metrics["r2"] > 0.85
    assert lab.fit("linear", **BY_GROUP, tune=True).trials
    lab.fit("cart", **BY_GROUP, monotone="x=up", features="x")
    rises = "SELECT prediction - lag(prediction) OVER (PARTITION BY g ORDER BY x) AS rise FROM indb.predict_m('t')"
    assert lab.rows(f"SELECT min(rise) >= 0, max(rise) > 0 FROM ({rises})") == [(True, True)]


def test_what_cannot_be_done_is_said(lab):
    lab.table("t", ROWS.format(CLASSES))
    assert "0 values of g got a model" in lab.fit("cart", **BY_GROUP, min_group_rows=400).notes[0]
    with pytest.raises(UsageError, match="needs --by"):
        lab.fit("cart", exclude="days", min_group_rows=5)
    with pytest.raises(UsageError, match="both"):
        lab.fit("cart", by="y", exclude="days")
    lab.table("t", f"SELECT * REPLACE (id % 60 AS g) FROM ({ROWS.format(CLASSES)})")
    with pytest.raises(DataError, match="at most 50"):
        lab.fit("bayes", **BY_GROUP, min_group_rows=10)


@pytest.mark.sweep
def test_the_rules_of_all_trees_cover_each_row_once(lab):
    lab.table("t", ROWS.format(SIGNAL))
    lab.fit("cart", **BY_GROUP, max_depth=2)
    rules = lab.db.show("m", rules=True).document()["rules"]
    assert rules[0].rule.startswith("IF g = g0 AND ") and rules[-1].rule.startswith("IF g is any other AND ")
    fired = " + ".join(f"CASE WHEN {rule.predicate} THEN {rule.node} ELSE 0 END" for rule in rules)
    assert list(scores(lab, "m", fired)) == list(scores(lab, "m", "node"))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        ("cart", "regression"),
        ("c45", "classification"),
        ("linear", "regression"),
        ("logistic", "classification"),
    ],
)
def test_any_table(lab, algorithm, task):
    fitted = []

    @settings(max_examples=settings().max_examples // 2, suppress_health_check=list(HealthCheck))
    @given(tables(task == "classification"), columns(list(VALUES), 7), st.sampled_from([0, 0.3]))
    def check(query, group, holdout):
        lab.table("t", query.replace("SELECT ", f"SELECT {group} AS g, 0 AS days, ", 1))
        try:
            model = lab.fit(algorithm, **BY_GROUP, task=task, holdout=holdout, min_group_rows=2, replace=True)
            lab.db.predict("m", "t", into="scored", replace=True, reasons=1)
        except DataError as error:
            assert error.remedy
            return
        fitted.append(query)
        assert lab.db.model("m") == model and model.sections(brief=False)
        assert lab.value(
            f"SELECT bool_and(coalesce(isfinite({'probability' if model.target.classes else 'prediction'}), false)) FROM scored"
        )

    check()
    assert len(fitted) >= 2


@pytest.mark.parametrize("engine", ["lab", "postgres"])
@pytest.mark.usefixtures("enough_rows")
def test_groups_that_hold_copies_of_rows_keep_their_own(request, engine):
    lab = request.getfixturevalue(engine)
    lab.table("t", ROWS.format(CLASSES) + " WHERE i % 4 < 2 AND i < 400")
    lab.fit("svm", **BY_GROUP, c=1, gamma=0.2)
    lab.fit("svm", name="alone", exclude="g,days", where="g = 'g1'", c=1, gamma=0.2)
    ours, alone = (scores(lab, name, "probability_true", "g = 'g1'") for name in ("m", "alone"))
    assert ours == pytest.approx(alone, abs=1e-6)
    with pytest.raises(UsageError, match="copies of training rows"):
        lab.db.export("m")


@pytest.mark.sweep
@pytest.mark.parametrize("algorithm", ["knn", "bayes"])
def test_groups_that_are_fitted_apart_keep_their_keys_and_parts_of_dates(lab, tmp_path, algorithm):
    day = "DATE '2024-01-01' + (i // 2)::INTEGER"
    lab.table(
        "t", f"SELECT i AS id, 'g' || i % 2 AS g, {day} AS day, isodow(day) > 5 AS y FROM range(700) r(i)"
    )
    model = lab.db.fit("t", name="m", target="y", by="g", algorithm=algorithm, holdout=0)
    assert "weekday(day)" in [each.name for each in model.predictor.features]
    (tmp_path / "m.json").write_text(lab.db.export("m", format="json", include_rows=True))
    lab.db.import_model(tmp_path / "m.json", name="copy")
    assert lab.value("SELECT bool_and(prediction = y) FROM indb.predict_copy('t')")


def test_a_small_groups_intercept_is_the_best_linear_unbiased_predictor(lab):
    """For equal groups, the textbook estimate keeps the share tau² / (tau² + sigma² / n) of a group's deviation."""
    random, groups, size = np.random.default_rng(0), 150, 30
    y = random.normal(0, 0.2, (groups, 1)) + random.normal(size=(groups, size))
    frame = pd.DataFrame(
        {"g": np.repeat(np.arange(groups), size), "x": np.tile([-1.0, 1.0], y.size // 2), "y": y.ravel()}
    )
    model = lab.db.fit(frame, target="y", algorithm="linear", by="g", holdout=0)
    predicted = model.predict(frame).prediction.to_numpy().reshape(y.shape).mean(axis=1)
    kept = 1 - y.var(axis=1, ddof=1).mean() / size / y.mean(axis=1).var()
    assert np.median((predicted - y.mean()) / (y.mean(axis=1) - y.mean())) == pytest.approx(kept, abs=0.02)
    alone = lab.db.fit(frame, target="y", algorithm="linear", by="g", holdout=0, penalty=0)
    assert alone.predict(frame).prediction.to_numpy().reshape(y.shape).mean(axis=1) == pytest.approx(
        y.mean(axis=1)
    )


def test_a_blended_scorecards_points_stand_for_its_probability(lab):
    lab.table("t", ROWS.format("u(i, 1) + u(i, 4) > 1"))
    assert lab.fit("scorecard", **BY_GROUP).predictor.leaning_groups()
    chances, points = scores(lab, "m", "probability_true"), scores(lab, "m", "points")
    assert np.corrcoef(np.log(chances / (1 - chances)), points)[0, 1] == pytest.approx(-1, abs=1e-9)


def test_held_out_rows_that_all_have_slips_are_still_measured(lab):
    target = "[NULL, 0][1 + floor(2 * u(i, 0))::INTEGER]::DOUBLE"
    first = "[NULL, '0', '-0.0', '1.7e308'][1 + floor(4 * u(i, 0))::INTEGER]::DOUBLE"
    second = "[NULL, 0][1 + floor(2 * u(i, 2))::INTEGER]::DOUBLE"
    columns = f'{target} AS g, 0 AS days, {first} AS "select", {second} AS "a b", {target} AS y'
    lab.table("t", f"SELECT {columns} FROM range(12) r(i)")
    model = lab.fit("linear", **BY_GROUP, task="regression", holdout=0.3, min_group_rows=2)
    assert model.estimate.rows > 0 and model.metrics["mae"] == pytest.approx(0, abs=1e-9)
