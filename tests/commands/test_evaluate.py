import duckdb
import pytest

import indb
from indb import DataError, UsageError
from tests.lab import Lab, run_cli

ROWS = """SELECT i AS id, u(i, 1) AS x, 'c' || i % 3 AS c,
    CASE WHEN u(i, 1) + 0.5 * u(i, 2) > 1 THEN 'bad' ELSE 'good' END AS y FROM range({}) r(i)"""


@pytest.fixture
def fitted(lab):
    lab.table("t", ROWS.format(600))
    lab.table("later", ROWS.format("600, 1000"))
    lab.db.fit("t", name="m", max_depth=3, cp=0)
    return lab


def test_new_rows_are_a_test_and_the_figures_are_stored(fitted):
    found = fitted.db.evaluate("m", "later")
    accuracy = fitted.value("SELECT avg((prediction = y)::INTEGER) FROM indb.predict_m('later')")
    assert (found.warning, found.holdout, found.evaluation.positive) == (None, None, "bad")
    assert found.metrics["accuracy"] == pytest.approx(accuracy)
    stored = "SELECT model, method, value FROM indb.metrics WHERE run = ? AND metric = 'accuracy'"
    assert fitted.rows(stored, found.run) == [("m", "table", pytest.approx(accuracy))]
    assert "Quality on 400 rows" in found._repr_html_()


def test_training_rows_are_never_presented_as_a_test(fitted, tmp_path):
    fitted.view("v", "SELECT y, c, x FROM t")
    fitted.table("mixed", "FROM t WHERE id % 2 = 0 UNION ALL FROM later")
    fitted.db.predict("m", "t", into="scored")
    fitted.rows(f"COPY t TO '{tmp_path}/copy.csv'")
    for table in ("t", "v", "mixed", "scored", tmp_path / "copy.csv"):
        found = fitted.db.evaluate("m", table)
        assert found.sections()[0].lines[0].endswith("they are not a test.")
        assert (found.holdout, found.evaluation.method) == (fitted.db.model("m").estimate, "training rows")
    assert "not a test" in fitted.db.evaluate(table="scored", actual="y").warning
    assert "training table" in fitted.db.evaluate("m", "t", where="id < 3").warning


def test_rows_that_agree_by_chance_are_not_taken_for_training_rows(lab):
    coarse = (
        "SELECT floor(30 * u(i, 1)) AS a, floor(30 * u(i, 2)) AS b, u(i, 3) < 0.3 AS y FROM range({}) r(i)"
    )
    lab.table("t", coarse.format(400))
    lab.db.fit("t", name="m", max_depth=1, holdout=0)
    for rows in (100, 1000, 20_000):
        lab.table("later", coarse.format(f"400, {400 + rows}"))
        assert lab.db.evaluate("m", "later").warning is None


@pytest.mark.sweep
def test_a_read_only_database_still_gives_its_figures(tmp_path):
    path = tmp_path / "bank.duckdb"
    with Lab(path) as lab:
        lab.table("t", ROWS.format(300))
        lab.db.fit("t", name="m")
        expected = lab.db.evaluate("m", "t").metrics
    with indb.connect(path, read_only=True) as db:
        found = db.evaluate("m", "t")
        assert (found.metrics, found.run) == (pytest.approx(expected), None)
        assert "not stored" in db.validate("t", folds=2, max_depth=1).notes[-1]
    with duckdb.connect(str(path), read_only=True):  # a reader keeps writers out
        result = run_cli("evaluate", "m", "--table", "t", cwd=tmp_path)
    assert (result.returncode, "AUC" in result.stdout, "not stored" in result.stdout) == (0, True, True)


def test_the_positive_class_threshold_and_costs_can_be_changed(fitted):
    plain, other = fitted.db.evaluate("m", "later"), fitted.db.evaluate("m", "later", positive="good")
    assert other.metrics["recall"] == pytest.approx(plain.metrics["tnr"])
    assert other.evaluation.confusion == plain.evaluation.confusion
    eager = fitted.db.evaluate("m", "later", threshold=0.05, costs="bad=10")
    [[_, misses], [false_alarms, _]] = eager.evaluation.confusion
    assert eager.metrics["recall"] > plain.metrics["recall"]
    assert eager.metrics["cost"] == pytest.approx((10 * misses + false_alarms) / 400)


def test_unseen_classes_missing_targets_and_other_spellings(fitted):
    changed = "CASE WHEN id < 610 THEN NULL WHEN id < 630 THEN 'ugly' ELSE y END"
    fitted.table("odd", f'SELECT x AS "X", c, {changed} AS "Y", id % 2 AS w FROM later')
    found = fitted.db.evaluate("m", "odd", weight="w", where="c <> 'nothing'")
    assert found.skipped_rows == {"no value in y": 10, "no weight in w": 195}
    assert found.evaluation.labels == ["bad", "good", "ugly"]
    assert sum(found.evaluation.confusion[2]) == 10
    fitted.table("lacking", "SELECT c, y FROM later")
    with pytest.raises(DataError, match='lacks "x"'):
        fitted.db.evaluate("m", "lacking")


def test_a_table_of_predictions_measures_like_its_model(fitted):
    fitted.db.predict("m", "later", into="scored")
    found = fitted.db.evaluate(table="scored", actual="y")
    assert (found.model, found.warning) == (None, None)
    assert found.metrics == pytest.approx(fitted.db.evaluate("m", "later").metrics)
    assert fitted.column("SELECT DISTINCT subject FROM indb.metrics WHERE run = ?", found.run) == [
        "prediction"
    ]
    with pytest.raises(DataError, match="whichever class was predicted"):
        fitted.db.evaluate(table="scored", actual="y", probability="probability")


def test_any_columns_can_be_measured(lab):
    lab.table(
        "t",
        """SELECT (i > 1)::INTEGER AS y, (i > 2)::DOUBLE AS guess, i / 10 AS p, 600 + i AS points, i AS count,
            CASE WHEN i > 1 THEN 'good' ELSE 'bad' END AS word, CASE WHEN i < 9 THEN i + 0.5 END AS estimate
            FROM range(10) r(i)""",
    )

    def measured(**options):
        return lab.db.evaluate(table="t", **options)

    assert measured(actual="y", predicted="guess").metrics["accuracy"] == 0.9
    # The score is that of class 1, although 0 is rarer.
    assert measured(actual="y", probability="p").metrics["auc"] == 1
    points = measured(actual="word", probability="points", positive="good", threshold=602)
    assert (points.metrics["auc"], points.metrics["accuracy"], "log_loss" in points.metrics) == (1, 1, False)
    numbers = measured(actual="count", predicted="estimate")
    assert (numbers.metrics["mae"], numbers.skipped_rows) == (0.5, {"no prediction": 1})
    for options, error, message in (
        ({}, UsageError, "Name a model"),
        ({"actual": "word", "probability": "p"}, UsageError, "which class"),
        ({"actual": "y", "predicted": "p"}, DataError, "holds fractions"),
        ({"actual": "word", "predicted": "y"}, DataError, "Cast one"),
        ({"actual": "y"}, DataError, 'no column "prediction"'),
    ):
        with pytest.raises(error, match=message):
            measured(**options)


@pytest.mark.parametrize("algorithm", ["logistic", "scorecard", "bayes", "svm", "mlp", "boost"])
def test_measuring_the_other_class_changes_no_prediction(lab, algorithm):
    rows = "SELECT u(i, 1) AS x, (u(i, 1) + 0.5 * u(i, 2) > 0.9)::INTEGER AS y FROM range(240) r(i)"
    lab.fit(algorithm, rows=rows)
    own, other = (lab.db.evaluate("m", "t", positive=label).metrics for label in (1, 0))
    assert own["auc"] > 0.8 and own["recall"] != other["recall"]
    assert (other["auc"], other["accuracy"]) == pytest.approx((own["auc"], own["accuracy"]))


def test_the_intervals_of_own_predictions_allow_for_entities(lab):
    lab.table(
        "once",
        "SELECT i + 1000 AS customer_id, u(i, 1) AS p, (u(i, 2) < p)::INTEGER AS y FROM range(150) r(i)",
    )
    lab.table("often", "SELECT customer_id, p * (1 - k / 1e6) AS p, y FROM once, range(20) r(k)")
    lab.table("unnamed", "SELECT customer_id / 7 AS g, p, y FROM often")

    def interval(table, **options):
        return lab.db.evaluate(table=table, actual="y", probability="p", **options).evaluation.intervals[
            "auc"
        ]

    assert interval("often") == pytest.approx(interval("once"), abs=0.01)
    assert interval("unnamed", group_by="g") == pytest.approx(interval("once"), abs=0.01)
