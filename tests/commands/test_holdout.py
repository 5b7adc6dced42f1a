"""Which rows `fit` tests on, and what it says of them."""

import pytest

from indb import DataError
from indb.training.resampling import MAX_HELD_OUT, default_holdout

VISITS = """SELECT i AS id, CASE WHEN i % 50 > 0 THEN 'c' || i // 8 END AS customer,
    CASE WHEN i <> 7 THEN DATE '2024-01-01' + (i // 10 + i % 8)::INTEGER END AS day,
    u(i // 8, 1) AS x, u(i // 8, 2) < 0.4 AS y FROM range(1000) r(i)"""
HELD = "id IN (SELECT h.id FROM indb.holdout_m h)"
RARE = "SELECT u(i, 1) AS x, (u(i, 3) < 0.3 * u(i, 1) ** 4)::INTEGER AS y FROM range(4000) r(i)"


def text(model):
    return "\n".join(line for section in model.sections() for line in section.lines)


def test_the_default_holdout_is_a_stratified_three_tenths(lab):
    lab.table(
        "t", "SELECT u(i, 1) AS x, CASE WHEN i < 20 THEN 'rare' ELSE 'usual' END AS y FROM range(1000) r(i)"
    )
    model = lab.db.fit("t", name="m")
    assert (model.trained_rows, model.estimate.method, model.estimate.positive) == (700, "holdout", "rare")
    assert lab.column("SELECT count(*) FROM indb.holdout_m GROUP BY actual ORDER BY actual") == [6, 294]
    assert 0.98 * MAX_HELD_OUT < default_holdout(50_000_000) * 50_000_000 < MAX_HELD_OUT


@pytest.mark.sweep
def test_a_small_table_is_cross_validated_and_holdout_0_estimates_nothing(lab):
    lab.table("t", f"{RARE} LIMIT 150")
    model = lab.db.fit("t", prune="none")
    assert (model.trained_rows, model.estimate.rows, len(model.estimate.folds)) == (150, 150, 5)
    assert lab.db.fit("t", holdout=0).metrics == {}


def test_the_stored_figures_are_those_of_the_stored_rows(lab):
    lab.table("t", RARE)
    model = lab.db.fit("t", name="m", max_depth=3)
    accuracy = lab.value("SELECT avg((actual = predicted)::INTEGER) FROM indb.holdout_m")
    [(value, low, high)] = lab.rows("SELECT value, low, high FROM indb.metrics WHERE metric = 'accuracy'")
    assert low < value == pytest.approx(accuracy) == model.metrics["accuracy"]
    assert value < high
    for threshold, hits in lab.rows("SELECT threshold, true_positives FROM indb.curves"):
        assert hits == lab.value(
            "SELECT count(*) FROM indb.holdout_m WHERE actual = 1 AND probability_1 >= ?", threshold
        )
    for table in ("confusion", "calibration"):
        assert lab.value(f"SELECT sum(row_count) FROM indb.{table}") == 1200


def test_a_group_stays_on_one_side(lab):
    lab.table("t", VISITS)
    memorising = {"name": "m", "key": "id", "features": "x", "prune": "none"}
    assert lab.db.fit("t", no_entities=True, **memorising).metrics["auc"] > 0.95
    assert lab.db.fit("t", group_by="customer", **memorising).metrics["auc"] < 0.7
    sides = f"SELECT count(DISTINCT {HELD}) FROM t GROUP BY customer ORDER BY customer NULLS FIRST"
    assert lab.column(sides) == [2] + [1] * 125  # rows without a customer are no group
    assert lab.value(f"SELECT count(*) FROM t WHERE {HELD}") == pytest.approx(300, abs=50)


def test_the_latest_rows_are_the_test(lab):
    lab.table("t", VISITS)
    model = lab.db.fit("t", name="m", time_by="day")
    assert lab.value(f"SELECT max(day) FILTER (NOT {HELD}) < min(day) FILTER ({HELD}) FROM t")
    assert model.estimate.rows == pytest.approx(300, abs=10)
    assert model.skipped_rows == {"no value in day": 1}
    assert "day (the time)" in text(model)
    assert "day" in lab.db.fit("t", time_by="day", features="x,day").document()["features"]


def test_a_group_that_reaches_into_the_latest_rows_is_not_trained_on(lab):
    lab.table("t", VISITS)
    model = lab.db.fit("t", name="m", time_by="day", group_by="customer")
    tested = f"coalesce(customer IN (SELECT customer FROM t WHERE {HELD} AND customer IS NOT NULL), {HELD})"
    assert model.trained_rows == lab.value(f"SELECT count(day) FROM t WHERE NOT {tested}") < 690


def test_rows_that_cannot_be_divided_are_refused(lab):
    lab.table("t", f"SELECT 1 AS one, * FROM ({VISITS})")
    for options, message in (
        ({"group_by": "one"}, "more groups"),
        ({"time_by": "one"}, "more different values"),
        ({"time_by": "customer"}, "needs dates, times or numbers"),
        ({"group_by": "custommer"}, 'Did you mean "customer"'),
        ({"holdout": 0.0001}, "leaves none on one side"),
    ):
        with pytest.raises(DataError, match=message):
            lab.db.fit("t", **options)


@pytest.mark.sweep
def test_a_class_that_is_never_predicted_is_pointed_out(lab):
    lab.table("t", RARE)
    assert "never predicts 1, the class of" in text(lab.db.fit("t"))
    assert "would give recall" in text(lab.db.model("t_cart"))
    assert "never predicts" not in text(lab.db.fit("t", threshold=0.9))


def test_only_training_rows_are_resampled(lab):
    lab.table("t", RARE)
    plain, under = (lab.db.fit("t", max_depth=2, **options) for options in ({}, {"resample": "under"}))
    assert list(map(sum, under.estimate.confusion)) == list(map(sum, plain.estimate.confusion))
    assert under.predictor.tree[0].observed == pytest.approx([0.5, 0.5], abs=0.07)
    half = lab.db.fit("t", max_depth=2, resample="over", resample_ratio=0.5)
    assert half.predictor.tree[0].observed == pytest.approx([2 / 3, 1 / 3], abs=0.02)


def test_priors_rescale_the_probabilities_and_the_test_rows(lab):
    lab.table(
        "t",
        "SELECT i % 10 < 8 AS x, CASE WHEN i % 10 < 8 THEN i % 10 < 5 ELSE false END AS y FROM range(1000) r(i)",
    )
    model = lab.db.fit("t", name="m", priors={True: 0.1}, shrinkage=0)
    # Every positive has x, and 3 in 5 of the others: 0.1 / (0.1 + 0.9 * 0.6).
    assert lab.value("SELECT max(probability_true) FROM indb.predict_m('t')") == pytest.approx(
        0.156, abs=0.015
    )
    assert sum(model.estimate.confusion[1]) == pytest.approx(0.1 * 300)
    assert lab.db.model("m") == model


def test_a_large_tables_held_out_rows_are_scored_as_predict_scores_them(lab):
    rows = "SELECT i AS id, u(i, 1) AS x, 1 + i % 3 AS w, u(i, 2) < u(i, 1) AS y FROM range(30000) r(i)"
    lab.table("t", rows)
    model = lab.db.fit("t", name="m", weight="w", max_depth=4)
    lab.db.predict("m", "t")
    [(held, alike, accuracy)] = lab.rows(
        """SELECT count(*), count(*) FILTER (h.probability_true = p.probability_true AND h.actual = p.y),
            sum(p.w) FILTER (p.prediction = p.y) / sum(p.w)
        FROM indb.holdout_m h JOIN m_predictions p USING (id)"""
    )
    assert held == alike == model.estimate.rows == pytest.approx(9000, rel=0.03)
    assert model.metrics["accuracy"] == pytest.approx(accuracy)
