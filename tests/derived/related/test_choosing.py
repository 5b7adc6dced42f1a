"""Choosing the aggregates that help, their windows and their names."""

import numpy as np
import pytest

from indb.derived.related import fitting
from indb.derived.related.choosing import Outcomes, Values, helpful_columns
from tests.derived.related.bank import HISTORY, RECENT_LATENESS, added_names, make_bank
from tests.lab import Lab

BEST = "mean of payments.days_late in the last 30 days"


def auc_by_hand(lab):
    """Return the holdout's AUC for a model that is given the true aggregate."""
    rows = f"SELECT y, made_on, {RECENT_LATENESS} AS x FROM loans l"
    model = lab.fit("logistic", rows=rows, name="by_hand", time_by="made_on", holdout=None)
    return model.estimate.metrics["auc"]


def test_the_true_aggregate_is_found_and_named_as_a_person_would(lab):
    make_bank(lab)
    model = lab.fit("logistic", "loans", holdout=None, **HISTORY)
    importance = model.predictor.importance()
    assert max(importance, key=importance.get) == BEST
    assert model.estimate.metrics["auc"] > auc_by_hand(lab) - 0.02
    assert not any("payment_id" in name or "customer_id" in name for name in added_names(model))


@pytest.mark.parametrize("algorithm", ["linear", "boost"])
def test_a_number_is_predicted_from_related_rows(lab, algorithm):
    make_bank(lab, f"1e9 + {RECENT_LATENESS}")
    assert lab.fit(algorithm, "loans", holdout=None, **HISTORY).estimate.metrics["r2"] > 0.95


def test_each_of_several_classes_gets_its_column(lab):
    age = "(SELECT age FROM customers c WHERE c.customer_id = l.customer_id)"
    make_bank(lab, f"CASE WHEN {age} > 60 THEN 'old' WHEN {RECENT_LATENESS} > 5 THEN 'late' ELSE 'good' END")
    assert {BEST, "customers.age"} <= set(added_names(lab.fit(table="loans", **HISTORY)))


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("time", "words"),
    [
        ("TIMESTAMP '2024-01-01' + to_minutes(2 * ({} - DATE '2023-01-01'))", "in the last hour"),
        ("{} - DATE '2023-01-01'", "within 30 of made_on"),
    ],
)
def test_windows_follow_the_pace_of_the_rows(lab, time, words):
    make_bank(lab)
    for table, column in (("loans", "made_on"), ("payments", "paid_on")):
        lab.table(table, f"SELECT * REPLACE ({time.format(column)} AS {column}) FROM {table}")
    assert f"mean of payments.days_late {words}" in added_names(lab.fit(table="loans", **HISTORY))


def test_noise_seldom_gets_a_column_chosen():
    random, kept = np.random.default_rng(1), 0
    for _ in range(20):
        units = np.repeat(np.arange(100), 5)
        columns = [Values(random.normal(size=100)[units]) for _ in range(40)]
        target = Values((random.random(100) < 0.3)[units].astype(float), is_category=True)
        kept += bool(helpful_columns(columns, [], Outcomes(target, np.ones(500), units)))
    assert kept <= 3


def test_every_fold_chooses_again_from_its_own_training_rows(lab, monkeypatch):
    make_bank(lab)
    sizes = []

    def watched(candidates, known, outcomes):
        sizes.append(len(outcomes.weights))
        return helpful_columns(candidates, known, outcomes)

    monkeypatch.setattr(fitting, "helpful_columns", watched)
    lab.db.validate("loans", target="y", folds=3, **HISTORY)
    assert sizes == pytest.approx([200, 400, 600, 800], abs=10)  # the last is only for the summary


def test_the_targets_of_test_rows_change_no_choice(lab):
    make_bank(lab)
    options = HISTORY | {"holdout": None, "test_from": "2023-11-01"}
    before = lab.fit(table="loans", **options).predictor.derivations
    lab.rows("UPDATE loans SET y = (customer_id % 2) WHERE made_on >= '2023-11-01'")
    assert lab.fit(table="loans", **options).predictor.derivations == before != []


@pytest.mark.sweep
def test_threads_and_the_order_of_rows_change_nothing():
    found = []
    for threads, order in ((1, "payment_id"), (2, "hash(payment_id)")):
        with Lab(threads=threads) as lab:
            make_bank(lab)
            lab.table("payments", f"FROM payments ORDER BY {order}")
            found.append(lab.fit(table="loans", key="id", **HISTORY).predictor)
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE payments SET days_late = 1e30 WHERE payment_id = 7",
        "ALTER TABLE payments ALTER days_late TYPE DOUBLE USING days_late * 1e-12",
        "INSERT INTO payments (payment_id) VALUES (NULL)",
    ],
)
def test_a_slip_another_unit_or_an_empty_row_changes_little(lab, change):
    make_bank(lab)
    lab.rows(change)
    model = lab.fit("logistic", "loans", holdout=None, **HISTORY)
    assert BEST in added_names(model) and model.estimate.metrics["auc"] > auc_by_hand(lab) - 0.03


def test_identifiers_of_a_related_table_are_never_aggregated(lab):
    make_bank(lab)
    added = "md5(payment_id::VARCHAR) AS token, payment_id + 5000 AS receipt, md5(customer_id::VARCHAR) AS account"
    lab.table("payments", f"SELECT *, {added} FROM payments")
    names = " ".join(added_names(lab.db.cluster("loans", clusters=2, **HISTORY)))
    assert "days_late" in names and not any(word in names for word in ("token", "receipt", "account"))


def test_clusters_and_outliers_are_found_from_related_rows_alone(lab):
    lab.table("t", "SELECT i AS id FROM range(200) r(i)")
    amount = "if(id = 7, 900, if(id % 2 = 0, 10, 50)) + u(i, 1)"
    lab.table("visits", f"SELECT i % 200 AS id, {amount} AS amount FROM range(1000) r(i)")
    join = ["visits.id=t.id"]
    lab.db.outliers("t", name="odd", join=join)
    assert lab.value("SELECT arg_max(id, score) FROM indb.predict_odd('t')") == 7
    lab.db.cluster("t", name="kinds", clusters=2, join=join)
    assert (
        lab.value("SELECT count(DISTINCT (prediction, id % 2)) FROM indb.predict_kinds('t') WHERE id <> 7")
        == 2
    )


def test_rank_puts_the_true_aggregate_first(lab):
    make_bank(lab)
    assert lab.db.rank("loans", target="y", **HISTORY).columns[0].column == BEST


def test_a_rare_class_is_learned_from_a_small_sample_and_the_match_share_stays_true(lab, monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 400)
    lab.table("visits", "SELECT i AS id FROM range(20000) r(i), range(2) WHERE u(i, 1) < 0.1")
    rows = "SELECT i AS id, u(i, 3) AS x, (u(i, 2) < if(u(i, 1) < 0.1, 0.02, 0.002))::INT AS y FROM range(20000) r(i)"
    [derivation] = lab.fit(rows=rows, join=["visits.id=t.id"]).predictor.derivations
    assert derivation.names == ["count of visits"]
    assert derivation.matches[0].share == pytest.approx(0.1, abs=0.04)


def test_a_total_that_only_tells_the_time_is_not_chosen(lab):
    lab.table("readings", "SELECT 1 AS site, i AS at, i / 100 + u(i, 1) AS level FROM range(1000) r(i)")
    rows = "SELECT 1 AS site, 100 + 2 * i AS at, i / 50 + u(i, 2) AS y FROM range(400) r(i)"
    names = added_names(
        lab.fit(rows=rows, join=["readings.site=t.site"], known_at=["readings.at"], as_of="at")
    )
    assert any(name.startswith("mean of readings.level") for name in names)
    assert not {"count of readings", "sum of readings.level", "time since the first row of readings"} & set(
        names
    )


def test_years_are_not_added_up(lab):
    lab.table(
        "seasons", "SELECT i AS id, 1990 + k AS year FROM range(300) r(i), range(9) s(k) WHERE k <= i % 9"
    )
    names = added_names(
        lab.fit(rows="SELECT i AS id, i % 9 + u(i, 1) AS y FROM range(300) r(i)", join=["seasons.id=t.id"])
    )
    assert "count of seasons" in names and "sum of seasons.year" not in names


@pytest.mark.sweep
def test_boosting_is_not_rewarded_for_recognising_a_customer(lab):
    """Each customer's four snapshots share an outcome, which is mostly chance. Its amounts would give it away."""
    amounts = ", ".join(f"u(i, 1) + 0.3 * u(i, {k}) AS amount{k}" for k in range(2, 6))
    lab.table("orders", f"SELECT i AS customer_id, 0 AS month, {amounts} FROM range(2000) r(i), range(2)")
    snapshots = "SELECT i AS customer_id, k AS month, (u(i, 9) < u(i, 1))::INT AS y FROM range({}) r(i), range(1, 5) s(k)"
    lab.table("new", snapshots.format("1000, 2000"))
    options = {"join": ["orders.customer_id=t.customer_id"], "known_at": ["orders.month"], "as_of": "month"}

    def loss(**more):
        lab.fit("boost", rows=snapshots.format(1000), **options, **more)
        return lab.db.evaluate("m", "new").metrics["log_loss"]

    assert loss() < min(0.55, loss(time_by="month") - 0.03)


def test_a_code_that_is_named_like_a_key_is_a_category_and_a_date_that_is_left_is_named(lab):
    lab.table(
        "calls",
        "SELECT i AS call_id, i % 300 AS id, floor(7 * u(i, 1))::INT AS status_id, "
        "DATE '2024-01-01' AS due FROM range(3000) r(i)",
    )
    rows = "SELECT id, count(*) FILTER (status_id = 3) + u(id, 2) AS y FROM calls GROUP BY id"
    model = lab.fit(rows=rows, join=["calls.id=t.id"], always_known=["calls"])
    assert "count of calls where status_id is 3" in added_names(model)
    assert not any("call_id" in name or "calls.status_id" in name for name in added_names(model))
    assert "Did not aggregate the dates in calls.due" in " ".join(model.notes)
