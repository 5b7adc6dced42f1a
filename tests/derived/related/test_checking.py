"""Scoring notices related rows that are unlike those of training, and accepts what merely follows from time."""

import pytest

from indb import DataError
from tests.derived.related.bank import HISTORY, RECENT_LATENESS, added_names, make_bank
from tests.lab import Lab

EARLIER = "FROM payments p WHERE p.customer_id = l.customer_id AND paid_on < made_on"
IN_CASH = f"(SELECT coalesce(avg((method = 'cash')::INTEGER), 0.3) {EARLIER})"
TARGET = f"{RECENT_LATENESS} + 30 * {IN_CASH} + 4 * (customer_id % 2) + u(id, 9)"


@pytest.fixture(scope="module")
def bank():
    with Lab() as lab:
        make_bank(lab, TARGET, loans=2000)
        names = added_names(lab.fit("linear", "loans", where="made_on < '2023-06-15'", **HISTORY))
        assert {"share of payments where method is cash", "customers.region"} <= set(names)
        yield lab


def scored(lab, table="loans", allow_unusable=False, **queries):
    """Score with these queries in place of the related tables, and return the warnings and the predictions."""
    for name, query in queries.items():
        lab.table(f"other_{name}", query)
    related = {name: f"other_{name}" for name in queries}
    result = lab.db.predict(
        "m", table, into="scored", replace=True, related=related, allow_unusable=allow_unusable
    )
    return " ".join(map(str, result.input_warnings)), lab.column("SELECT prediction FROM scored ORDER BY id")


def test_a_related_column_in_another_unit_is_refused(bank):
    assert scored(bank)[0] == ""
    with pytest.raises(DataError, match=r"depends on .*mean of payments\.days_late"):
        scored(bank, payments="SELECT * REPLACE (100 * days_late AS days_late) FROM payments")


def test_a_related_table_that_is_no_longer_filled_is_noticed(bank):
    warnings, _ = scored(bank, payments="FROM payments WHERE paid_on < '2023-06-01'")
    assert "in the last 30 days" in warnings and "are missing" in warnings


def test_related_levels_match_in_other_letter_case(bank):
    payments = "SELECT * REPLACE (' ' || upper(method) AS method) FROM payments"
    customers = "SELECT * REPLACE (upper(region) AS region) FROM customers"
    assert scored(bank, payments=payments, customers=customers) == ("", pytest.approx(scored(bank)[1]))


def test_a_parent_whose_key_now_repeats_is_refused(bank):
    customers = "FROM customers UNION ALL SELECT 8, 30, 'south'"
    with pytest.raises(DataError, match="customers now has several rows for a key, such as 8"):
        scored(bank, customers=customers)
    assert "several rows" in scored(bank, customers=customers, allow_unusable=True)[0]


def test_even_one_row_without_its_time_is_refused(bank):
    bank.table("undated", "SELECT * REPLACE (if(id = 3, NULL, made_on) AS made_on) FROM loans")
    with pytest.raises(DataError, match=r"made_on is missing in 1 row,.*--allow-unusable"):
        scored(bank, "undated")
    assert scored(bank, "undated", allow_unusable=True)[0].startswith("made_on is missing in 1 row,")


def test_shares_that_draw_together_over_longer_histories_are_no_drift(bank):
    def verdict(**options):
        drift = bank.db.monitor("m", "later", **options).drift
        return next(
            each.verdict for each in drift if each.feature == "share of payments where method is cash"
        )

    bank.table("later", "SELECT * EXCLUDE (y) FROM loans WHERE made_on > '2023-11-15'")
    assert verdict() in ("stable", "time")
    bank.table(
        "more_cash", "SELECT * REPLACE (if(u(payment_id, 12) < 0.3, 'cash', method) AS method) FROM payments"
    )
    assert verdict(related="payments=more_cash") == "drifted"


def test_the_sample_is_one_of_rows_and_not_of_keys(lab):
    lab.table("regions", "SELECT i AS region_id, 7 * i % 5 AS rate FROM range(3) r(i)")
    lab.table("t", "SELECT i % 4 AS region_id, u(i, 1) + 7 * (i % 4) % 5 AS y FROM range(60000) r(i)")
    lab.fit(table="t", where="y % 0.1 < 0.002", join=["regions.region_id=t.region_id"])
    [note] = [each for each in lab.db.predict("m", "t").notes if "found a match" in each]
    assert float(note.split(": ")[1].split("%")[0]) == pytest.approx(75, abs=3)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("payments", "words"),
    [
        ("FROM payments UNION ALL FROM payments", "repeat the key and time"),
        (
            "SELECT * REPLACE (date_trunc('month', paid_on)::DATE AS paid_on) FROM payments",
            "repeat the key and time",
        ),
        (
            "SELECT * REPLACE (if(u(payment_id, 13) < 0.4, NULL, paid_on) AS paid_on) FROM payments",
            "have no time",
        ),
    ],
)
def test_a_child_that_was_loaded_twice_or_lost_its_times_is_noticed(bank, payments, words):
    assert words in scored(bank, payments=payments)[0]


def test_a_table_that_stopped_getting_rows_is_named_as_the_cause(lab):
    day = "DATE '2023-01-01' + "
    lab.table(
        "readings",
        f"SELECT i % 50 AS unit, {day} (i // 10)::INT AS taken_on, u(i, 1) AS heat FROM range(6000) r(i)",
    )
    rows = f"SELECT i % 50 AS unit, {day} (30 + i // 2)::INT AS due_on FROM range(1100) r(i)"
    lab.table(
        "checks",
        f"SELECT c.*, heat > 0.5 AS y FROM ({rows}) c ASOF JOIN readings r ON c.unit = r.unit AND due_on > taken_on",
    )
    lab.table("later", "FROM checks WHERE due_on > '2024-04-01'")
    lab.table("stale", "FROM readings WHERE taken_on <= '2023-12-31'")
    links = {"join": ["readings.unit=t.unit"], "known_at": ["readings.taken_on"], "as_of": "due_on"}
    lab.fit("cart", rows="FROM checks WHERE due_on <= '2023-12-31'", max_depth=1, **links)
    assert not lab.db.predict("m", "later", into="fresh").input_warnings
    [warning] = lab.db.predict("m", "later", into="old", related="readings=stale").input_warnings
    assert str(warning).startswith("readings has no rows after 2023-12-31") and warning.share == 1
