"""Behind PgBouncer, whose one session on the server passes from client to client."""

import pytest

import indb
from indb import DatabaseError
from tests.engines.models import ROWS, fit_quickly
from tests.servers import pooler

STATE = """
SELECT name, setting FROM pg_settings WHERE name !~ '^plpgsql|^application_name'
UNION ALL SELECT relname::text, '' FROM pg_class WHERE starts_with(relname, '__indb')
UNION ALL SELECT name, statement FROM pg_cursors WHERE is_holdable
UNION ALL SELECT name, statement FROM pg_prepared_statements
UNION ALL SELECT locktype, '' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


def state(url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(STATE).fetchall()


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_commands_work_and_leave_nothing(postgres, tmp_path, monkeypatch, mode):
    postgres.table("t", ROWS)
    expected = {each: fit_quickly(postgres.db, each, holdout=0.3).metrics for each in ("boost", "logistic")}
    monkeypatch.setattr("indb.engines.postgres.work.MAX_NEW_TABLES", 5)
    with pooler(postgres, mode) as url:
        before = state(url)
        for algorithm, metrics in expected.items():
            with indb.connect(url) as db:
                assert fit_quickly(db, algorithm, holdout=0.3).metrics == pytest.approx(metrics)
                assert db.predict("m", "t", out=tmp_path / "p.csv", replace=True).rows == 240
                db.sql("VACUUM t")
            assert state(url) == before
    assert len(postgres.db.models()) == 4


def test_the_session_is_lent_to_nobody_while_it_holds_rows(postgres):
    postgres.table("t", ROWS)
    states = set()

    def look_then_fail(stage):
        others = "SELECT state FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        states.update(postgres.fetch(others + " AND backend_type = 'client backend'"))
        if stage.startswith("Storing"):
            raise KeyboardInterrupt

    with pooler(postgres, "transaction") as url:
        before = state(url)
        with indb.connect(url, progress=look_then_fail) as db:
            with pytest.raises(KeyboardInterrupt):
                fit_quickly(db, "cart")
            assert state(url) == before
    assert states == {("idle in transaction",)}


def test_statement_pooling_is_refused_before_any_row_is_copied(postgres):
    postgres.table("t", ROWS)
    statements = []
    with (
        pooler(postgres, "statement") as url,
        indb.connect(url, show_sql=statements.append) as db,
        pytest.raises(DatabaseError, match="transaction or session pooling"),
    ):
        fit_quickly(db, "cart")
    assert not any("CREATE" in each or "set_config" in each for each in statements)
