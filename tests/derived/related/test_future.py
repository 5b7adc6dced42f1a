"""A fit learns nothing from the future, nor from its own target by way of a link."""

import pytest

from indb.core.errors import DataError
from indb.derived.related.hidden_dates import hidden_dates
from tests.derived.related.bank import HISTORY, added_names, make_bank
from tests.derived.related.brute_force import graph_of

NOISE = "(u(id, 9) < 0.4)::INTEGER"
CUSTOMERS = {"join": HISTORY["join"][:1], "as_of": "made_on"}


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("as_of", "remedy"), [("made_on", r"--known-at payments.paid_on\."), (None, "--known-at.*--as-of")]
)
def test_a_child_with_dates_needs_its_time_settled(lab, as_of, remedy):
    make_bank(lab, NOISE, loans=50)
    options = {"join": HISTORY["join"], "as_of": as_of}
    with pytest.raises(DataError, match=f"payments has dates.*{remedy}.*--always-known payments"):
        graph_of(lab, **options)
    assert len(graph_of(lab, **options, always_known=["payments"]).reaches) == 2


def test_dates_held_as_text_or_numbers_need_settling_too(lab):
    make_bank(lab, NOISE, loans=50)
    formats = ("%Y-%m-%d", "%m/%d/%Y", "%-d.%-m.%Y %H:%M", "%d-%b-%y", "%B %-d, %Y", "%Y/%m", "%Y%m%d")
    written = [f"strftime(paid_on, '{each}')" for each in formats]
    numbers = [f"strftime(paid_on, '{each}')::DOUBLE" for each in ("%Y%m%d", "%Y%m")] + ["epoch_ms(paid_on)"]
    numbers.append("paid_on - DATE '1899-12-30'")
    dates = ", ".join(f"{each} AS date{index}" for index, each in enumerate([*written, *numbers]))
    others = "200000 + payment_id * 37 AS price, 1700000000 + payment_id AS phone, '1.2.' || payment_id % 30 AS version"
    lab.table("payments", f"SELECT customer_id, amount, method, {others}, {dates} FROM payments")
    with pytest.raises(DataError, match=r"payments has dates \(date0, .*Cast those dates"):
        graph_of(lab, join=HISTORY["join"], as_of="made_on")
    with lab.db._command() as engine:
        payments = engine.tables.relation("payments")
        found = hidden_dates(engine, payments.table, payments.columns)
    assert [each.name for each in found] == [f"date{index}" for index in range(11)]


def test_a_child_with_a_column_named_like_as_of_needs_settling(lab):
    lab.table("loans", "SELECT i AS id, i % 9 AS week FROM range(30) r(i)")
    lab.table("calls", "SELECT i % 30 AS id, i % 12 AS week FROM range(90) r(i)")
    with pytest.raises(DataError, match=r"prediction\. Say when.*--known-at calls.week"):
        graph_of(lab, join=["calls.id=loans.id"], as_of="week")


def test_a_year_and_a_month_in_two_columns_need_settling(lab):
    make_bank(lab, NOISE, loans=50)
    lab.table("payments", "SELECT customer_id, year(paid_on) AS year, month(paid_on) AS month FROM payments")
    with pytest.raises(DataError, match=r"payments has dates \(year.*month\)"):
        graph_of(lab, join=HISTORY["join"], as_of="made_on")


def test_a_column_named_like_a_time_needs_settling_however_it_is_written(lab):
    make_bank(lab, NOISE, loans=50)
    lab.table("payments", "SELECT customer_id, 'day ' || dayofyear(paid_on) AS paid_at FROM payments")
    with pytest.raises(DataError, match=r"payments has dates \(paid_at\)"):
        graph_of(lab, join=HISTORY["join"], as_of="made_on")


def test_the_remedy_does_not_suggest_a_birthday(lab):
    make_bank(lab, NOISE, loans=50)
    lab.rows("ALTER TABLE payments RENAME paid_on TO birth_date")
    with pytest.raises(DataError, match=r"--known-at payments\.COLUMN.*--always-known payments"):
        graph_of(lab, join=HISTORY["join"], as_of="made_on")


def test_the_remedy_names_the_date_that_comes_last(lab):
    make_bank(lab, NOISE, loans=50)
    lab.table("payments", "SELECT paid_on - 3 AS due_on, * FROM payments")
    with pytest.raises(DataError, match=r"--known-at payments\.paid_on"):
        graph_of(lab, join=HISTORY["join"], as_of="made_on")


@pytest.mark.all_cases
@pytest.mark.parametrize(("as_of", "known"), [("%Y%m%d", "%Y%m"), ("%Y", "%Y%m")])
def test_numeric_times_in_different_units_are_refused(lab, as_of, known):
    make_bank(lab, NOISE, loans=50)
    lab.table("loans", f"SELECT * REPLACE (strftime(made_on, '{as_of}')::INTEGER AS made_on) FROM loans")
    lab.table(
        "payments", f"SELECT * REPLACE (strftime(paid_on, '{known}')::INTEGER AS paid_on) FROM payments"
    )
    with pytest.raises(DataError, match="different units"):
        graph_of(lab, **HISTORY)


def test_snapshots_that_only_repeat_a_customers_outcome_are_tested_on_other_customers(lab):
    lab.table("orders", "SELECT i % 300 AS customer_id, 0 AS month, u(i, 1) AS amount FROM range(900) r(i)")
    rows = "SELECT i AS customer_id, k AS month, u(i, 2) AS x, (u(i, 3) < 0.5)::INT AS y FROM range(300) r(i), range(1, 9) s(k)"
    options = {"join": ["orders.customer_id=t.customer_id"], "known_at": ["orders.month"], "as_of": "month"}
    model = lab.fit(rows=rows, holdout=None, **options)
    assert model.metrics["auc"] < 0.65 and model.periods is None
    assert "not chosen by month" in " ".join(model.notes) and "later by" not in " ".join(model.notes)
    assert lab.fit(rows=rows, holdout=None, time_by="month", **options).periods.column == "month"


def test_commands_that_keep_no_model_also_name_a_leak_and_the_share_of_matches(lab):
    make_bank(lab, NOISE, loans=200)
    lab.view("closed", "SELECT id, y AS outcome FROM loans")
    options = {"target": "y", "join": ["closed.id=loans.id"]}
    for result in (
        lab.db.validate("loans", method="holdout", repeats=1, **options),
        lab.db.compare("loans", algorithms=["cart"], folds=2, **options),
        lab.db.rank("loans", **options),
    ):
        assert "Likely leak: closed.outcome" in str(result) and "100.0% in closed" in " ".join(result.notes)


def test_a_parents_dates_pass_only_while_all_are_past(lab):
    make_bank(lab, NOISE, loans=50)
    lab.rows("ALTER TABLE customers ADD closed_on DATE DEFAULT '2023-01-01'")
    assert graph_of(lab, **CUSTOMERS).notes == []
    lab.rows(
        "UPDATE customers SET closed_on = '2025-01-01' WHERE customer_id = (FROM loans SELECT min(customer_id))"
    )
    with pytest.raises(DataError, match=r"customers has dates \(closed_on\)"):
        graph_of(lab, **CUSTOMERS)


def test_a_grandchild_inherits_a_time_unless_its_own_dates_are_later(lab):
    make_bank(lab, NOISE, loans=50)
    options = HISTORY | {"join": [*HISTORY["join"], "fees.payment_id=payments.payment_id"]}
    lab.table("fees", "SELECT payment_id, paid_on AS charged_on FROM payments, range(2)")
    assert graph_of(lab, **options).notes == []
    lab.rows("UPDATE fees SET charged_on = charged_on + 60")
    with pytest.raises(DataError, match=r"fees has dates \(charged_on\)"):
        graph_of(lab, **options)


def test_a_child_without_any_time_is_pointed_out(lab):
    make_bank(lab, NOISE, loans=50)
    lab.rows("ALTER TABLE payments DROP paid_on")
    [note] = graph_of(lab, join=HISTORY["join"], as_of="made_on").notes
    assert note.startswith("All rows of payments count")


def test_rows_written_at_or_after_the_outcome_teach_nothing(lab):
    make_bank(lab, NOISE)
    lab.table(
        "letters",
        "SELECT id, made_on + days::INTEGER AS sent_on, y AS tone FROM loans, range(3) r(days) WHERE y = 1",
    )
    model = lab.fit(
        table="loans", join=["letters.id=loans.id"], known_at=["letters.sent_on"], as_of="made_on"
    )
    assert added_names(model) == []
    assert "0.0% in letters" in " ".join(model.notes)


def test_a_fit_is_the_same_whatever_happens_after_its_last_row(lab):
    make_bank(lab)
    lab.rows("DELETE FROM loans WHERE made_on > '2023-10-01'")
    before = lab.fit(table="loans", **HISTORY).predictor
    lab.rows("UPDATE payments SET days_late = 1e6, method = 'new' WHERE paid_on >= '2023-10-01'")
    assert added_names(after := lab.fit(table="loans", **HISTORY))
    assert after.predictor == before


def test_the_holdout_is_the_latest_period(lab):
    make_bank(lab)
    model = lab.fit(table="loans", holdout=None, **HISTORY)
    last_trained = lab.value("SELECT made_on FROM loans ORDER BY 1 LIMIT 1 OFFSET ?", model.trained_rows - 1)
    assert model.periods.column == "made_on"
    assert (
        model.estimate.rows == lab.value("SELECT count(*) FROM loans WHERE made_on > ?", last_trained) > 200
    )


@pytest.mark.all_cases
@pytest.mark.parametrize(
    "times", [{"known_at": ["again.made_on"], "as_of": "made_on"}, {"always_known": ["again"]}]
)
def test_a_view_of_the_main_table_does_not_bring_the_target(lab, times):
    make_bank(lab, "(u(customer_id, 9) < 0.4)::INTEGER")
    lab.view("again", "SELECT customer_id, made_on, y FROM loans")
    model = lab.fit(table="loans", join=["again.customer_id=loans.customer_id"], **times)
    assert not any("again.y" in name for name in added_names(model))
    assert "Did not use again.y" in " ".join(model.notes)


def test_no_route_returns_to_the_main_table(lab):
    make_bank(lab, NOISE, loans=400)
    lab.table("notes", "SELECT id, customer_id FROM loans, range(2)")
    join = [*CUSTOMERS["join"], "notes.customer_id=customers.customer_id", "notes.id=loans.id"]
    hops = [hop for each in graph_of(lab, join=join).reaches for hop in each.route.all_hops()]
    assert {hop.table for hop in hops} == {"customers", "notes"}


def test_a_column_named_like_the_target_is_used_if_its_table_has_its_own_time(lab):
    make_bank(lab)
    lab.rows("ALTER TABLE payments RENAME days_late TO y")
    assert any("payments.y" in name for name in added_names(lab.fit(table="loans", **HISTORY)))


def test_a_timeless_parent_that_gives_the_target_away_is_named_and_can_be_excluded(lab):
    make_bank(lab, "(u(customer_id, 9) < 0.4)::INTEGER")
    status = "if(u(customer_id, 9) < 0.4, 'written off', 'good')"
    lab.table("customers", f"SELECT *, {status} AS status FROM customers")
    model = lab.fit(table="loans", **CUSTOMERS)
    assert model.likely_leaks == ["customers.status"]
    assert "--exclude customers.status" in model.warnings[0]
    model = lab.fit(table="loans", exclude=["principal,customers.status"], features=["made_on"], **CUSTOMERS)
    assert model.likely_leaks == [] and "customers.status" not in added_names(model)


def test_a_table_whose_mere_rows_give_the_target_away_is_named_and_can_be_excluded(lab):
    make_bank(lab, NOISE)
    lab.table("write_offs", "SELECT id FROM loans WHERE y = 1")
    join = ["write_offs.id=loans.id"]
    assert lab.fit(table="loans", join=join).likely_leaks == ["write_offs"]
    assert added_names(lab.fit(table="loans", join=join, exclude=["write_offs"])) == []


def test_numbered_seasons_need_settling_and_the_refusal_names_every_table(lab):
    lab.table("loans", "SELECT i AS id, 1990 + i % 9 AS ballot FROM range(30) r(i)")
    columns = {"games": "season", "awards": "yearID", "pay": "pay_per_year", "kin": "birth_year"}
    for table, column in columns.items():
        lab.table(table, f'SELECT i % 30 AS id, 1985 + i % 20 AS "{column}" FROM range(90) r(i)')
    options = {"join": [f"{table}.id=loans.id" for table in columns], "as_of": "ballot"}
    with pytest.raises(DataError, match=r"--known-at games.season --known-at awards.yearID\. "):
        graph_of(lab, **options)
