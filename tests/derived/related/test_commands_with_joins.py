"""The commands that learn take --join, from Python, SQL and the command line."""

import shlex

import pytest

from indb import DataError
from tests.derived.related.bank import HISTORY, added_names, make_bank
from tests.lab import Lab, run_cli

LATENESS = "mean of payments.days_late in the last 30 days"
DECLARED = """
CREATE TABLE clients (client INTEGER PRIMARY KEY, age INTEGER);
CREATE TABLE "Card Payments" (client INTEGER REFERENCES clients, born_on DATE, paid_on DATE, amount INTEGER);
CREATE TABLE unused (client INTEGER REFERENCES clients);
CREATE TABLE cases (client INTEGER REFERENCES clients, opened_on DATE, size INTEGER, y INTEGER);
INSERT INTO clients SELECT i, 20 + i * 7 % 50 FROM generate_series(0, 99) r(i);
INSERT INTO "Card Payments" SELECT i % 100, DATE '1990-01-01', DATE '2023-01-01' + (i / 9)::INTEGER, i % 100 % 7
    FROM generate_series(0, 899) r(i);
INSERT INTO cases SELECT i % 100, DATE '2023-06-01' + i::INTEGER, i % 11, (i % 100 % 7 > 3)::INTEGER
    FROM generate_series(0, 299) r(i)
"""


@pytest.fixture
def bank(lab):
    make_bank(lab)
    return lab


def test_the_test_rows_are_the_latest_unless_another_split_is_chosen(bank):
    model = bank.fit("logistic", "loans", holdout=None, **HISTORY)
    assert model.periods.column == "made_on" and model.metrics["auc"] > 0.85
    later = bank.value("SELECT count(*) FROM loans WHERE made_on >= '2023-12-01'")
    assert (
        bank.fit("logistic", "loans", holdout=None, test_from="2023-12-01", **HISTORY).estimate.rows == later
    )
    assert bank.fit("logistic", "loans", holdout=None, group_by="customer_id", **HISTORY).periods is None


@pytest.mark.sweep
@pytest.mark.parametrize("options", [{"folds": 2}, {"method": "bootstrap", "repeats": 2}])
def test_validate_uses_the_related_tables(bank, options):
    done = bank.db.validate("loans", target="y", algorithm="logistic", **HISTORY, **options)
    assert done.metrics["auc"] > 0.8
    assert any("later by made_on" in note for note in done.notes) == ("folds" in options)


@pytest.mark.sweep
def test_compare_uses_the_related_tables(bank):
    done = bank.db.compare("loans", target="y", algorithms="logistic,cart", folds=2, **HISTORY)
    assert min(each.evaluation.metrics["auc"] for each in done.results) > 0.75


def test_rank_names_the_aggregates(bank):
    ranked = bank.db.rank("loans", target="y", **HISTORY)
    assert ranked.columns[0].column == LATENESS and "100.0% in payments" in " ".join(ranked.notes)


@pytest.mark.parametrize("command", ["cluster", "outliers"])
def test_a_model_without_a_target_carries_its_joins(bank, command):
    model = getattr(bank.db, command)("loans", name="m", exclude="y", **HISTORY)
    assert added_names(model) and bank.db.predict("m", "loans").rows == 800


def test_decide_keeps_the_joins_and_a_scorecard_names_them(bank):
    assert LATENESS in str(bank.fit("scorecard", "loans", holdout=0.3, **HISTORY))
    before = bank.column("SELECT probability_1 FROM indb.predict_m('loans') ORDER BY id")
    bank.db.decide("m", threshold=0.2)
    after = bank.rows("SELECT probability_1, prediction FROM indb.predict_m('loans') ORDER BY id")
    assert after == [(each, int(each >= 0.2)) for each in before]


@pytest.mark.parametrize("key", ["loans.customer_id", "l.customer_id", "customer_id"])
def test_create_model_joins_to_its_query(bank, key):
    bank.db.sql(f"""
        CREATE MODEL m OPTIONS (
            target = 'y', join = ['payments.customer_id={key}'], known_at = 'payments.paid_on', as_of = 'made_on'
        ) AS SELECT * FROM loans l WHERE id > 10""")
    assert LATENESS in added_names(bank.db.model("m"))


def test_a_frame_is_joined_by_its_bare_columns(bank):
    frame, options = bank.connection.table("loans").df(), {"target": "y", "holdout": 0, **HISTORY}
    with pytest.raises(DataError, match="Write a column of the frame by itself"):
        bank.db.fit(frame, **options)
    assert added_names(bank.db.fit(frame, **options | {"join": "payments.customer_id=customer_id"}))


def suggested(model):
    return next((shlex.split(line) for line in str(model).splitlines() if line.startswith("indb fit")), None)


@pytest.mark.sweep
def test_declared_foreign_keys_give_a_command_that_runs(tmp_path):
    with Lab(tmp_path / "mining.duckdb") as lab:
        lab.connection.execute(DECLARED)
        command = suggested(lab.fit("cart", "cases"))
    done = run_cli(*command[1:], cwd=tmp_path)
    assert done.returncode == 0 and "Card Payments.amount" in done.stdout, done.stderr
    assert suggested(done.stdout) is None


@pytest.mark.all_cases
@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_the_suggested_command_names_the_links_that_hold_rows(request, engine):
    lab = request.getfixturevalue(engine)
    lab.db.sql(DECLARED)
    assert suggested(lab.fit("cart", "cases", max_depth=2)) == shlex.split(
        "indb fit --table cases --algorithm cart --name m --target y --holdout 0 --max-depth 2 "
        """--join cases.client=clients.client --join '"Card Payments".client=clients.client' """
        """--as-of opened_on --known-at '"Card Payments".paid_on'"""
    )
    lab.view("viewed", "SELECT * FROM cases")
    assert suggested(lab.fit("cart", "viewed")) is None
