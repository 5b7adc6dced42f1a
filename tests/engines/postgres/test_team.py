"""A team on one PostgreSQL server."""

import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import indb
from indb import DatabaseError
from tests.engines.models import ROWS, fit_quickly
from tests.lab import run_cli, started_cli

WORK_TABLES = r"SELECT count(*) FROM pg_class WHERE relname LIKE '\_\_indb\_%'"
SLEEPING = (
    "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
)


def on_server(lab, query):
    return lab.server.execute(query).fetchall()[0][0]


def wait_for(lab, query, value):
    deadline = time.monotonic() + 60
    while on_server(lab, query) != value:
        assert time.monotonic() < deadline, query
        time.sleep(0.05)


@pytest.fixture
def team(postgres):
    """The role `analyst` has a schema and may read the table, and nothing more."""
    postgres.table("t", ROWS)
    postgres.analyst = postgres.role("analyst")
    postgres.server.execute(
        f"CREATE SCHEMA indb AUTHORIZATION {postgres.analyst}; GRANT SELECT ON t TO {postgres.analyst}"
    )
    return postgres


def test_concurrent_fits_get_distinct_versions(postgres):
    postgres.table("t", ROWS)

    def fit(_):
        with indb.connect(postgres.url()) as db:
            return fit_quickly(db, "bayes").version

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(fit, range(4))) == [1, 2, 3, 4]
    assert on_server(postgres, "SELECT count(DISTINCT version) FROM indb.definitions") == 4


def test_a_fit_reads_one_snapshot_while_others_write(postgres):
    postgres.table("t", ROWS)
    expected = fit_quickly(postgres.db, "cart", holdout=0.3)

    def write(stage):
        if stage.startswith("Profiling"):
            postgres.server.execute(
                "SET lock_timeout = '5s'; UPDATE t SET a = 1 - a; DELETE FROM t WHERE id < 50"
            )

    with indb.connect(postgres.url(), progress=write) as db:
        model = fit_quickly(db, "cart", holdout=0.3)
    assert (model.predictor, model.metrics) == (expected.predictor, pytest.approx(expected.metrics))
    assert on_server(postgres, "SELECT count(*) FROM t") == 190


def test_a_save_that_fails_at_its_last_step_leaves_nothing(postgres):
    postgres.table("t", ROWS)
    fit_quickly(postgres.db, "cart", holdout=0.3)
    before = postgres.rows("FROM indb.nodes"), on_server(postgres, "SELECT count(*) FROM pg_class")

    def stop(statement):
        if "FUNCTION" in statement:
            raise KeyboardInterrupt

    with indb.connect(postgres.url(), show_sql=stop) as db, pytest.raises(KeyboardInterrupt):
        fit_quickly(db, "cart", holdout=0.3)
    assert (postgres.rows("FROM indb.nodes"), on_server(postgres, "SELECT count(*) FROM pg_class")) == before
    assert len(postgres.db.models()) == 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_the_server_stops_with_the_client(postgres, ending):
    postgres.table("t", ROWS)
    where = "id < 239 OR pg_sleep(id) IS NULL"
    with started_cli("fit", "--table", "t", "--where", where, "--db", postgres.url()) as client:
        wait_for(postgres, SLEEPING, 1)
        client.send_signal(ending)
        assert client.wait(60) == (130 if ending == signal.SIGINT else -9)
        assert "Traceback" not in client.stderr.read()
    wait_for(postgres, SLEEPING, 0)
    wait_for(postgres, WORK_TABLES, 0)


@pytest.mark.parametrize("parallel_from", [10, 10**6], ids=["unlogged", "temporary"])
def test_work_tables_are_private_and_go_with_their_session(team, monkeypatch, parallel_from):
    monkeypatch.setattr("indb.engines.postgres.work.PARALLEL_FROM_ROWS", parallel_from)
    stranger, tried = team.role("stranger"), []
    team.server.execute(f"GRANT USAGE ON SCHEMA indb TO {stranger}")
    team.server.execute(f"ALTER DEFAULT PRIVILEGES FOR ROLE {team.analyst} GRANT SELECT ON TABLES TO PUBLIC")

    def look_then_disconnect(stage):
        if stage.endswith("level 2"):
            with indb.connect(team.url(stranger)) as other:
                for (name,) in other.sql(WORK_TABLES.replace("count(*)", "oid::regclass::text")).rows:
                    with pytest.raises(DatabaseError):
                        other.sql(f"SELECT * FROM {name}")
                    tried.append(name)
            team.server.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [team.analyst]
            )

    with (
        indb.connect(team.url(team.analyst), progress=look_then_disconnect) as db,
        pytest.raises(DatabaseError),
    ):
        fit_quickly(db, "cart")
    assert tried
    wait_for(team, WORK_TABLES, 0)


@pytest.mark.parametrize("algorithm", ["c45", "boost"])
def test_unlogged_work_tables_give_the_same_model(postgres, monkeypatch, algorithm):
    postgres.table("t", ROWS)
    expected = fit_quickly(postgres.db, algorithm, holdout=0.3).metrics
    monkeypatch.setattr("indb.engines.postgres.work.PARALLEL_FROM_ROWS", 10)
    monkeypatch.setattr("indb.engines.postgres.work.MAX_NEW_TABLES", 5)
    assert fit_quickly(postgres.db, algorithm, holdout=0.3).metrics == pytest.approx(expected)
    assert any("UNLOGGED" in statement for statement in postgres.statements)
    assert on_server(postgres, WORK_TABLES) == 0


def test_copies_of_rows_are_no_more_readable_than_their_source(team):
    colleague = team.role("colleague")
    with indb.connect(team.url(team.analyst)) as db:
        fit_quickly(db, "cart", name="tree")
        fit_quickly(db, "svm", holdout=0.3)
    team.db.predict("m", "t", into="live", view=True)
    team.server.execute(
        f"GRANT USAGE ON SCHEMA indb TO {colleague}; GRANT SELECT ON ALL TABLES IN SCHEMA indb TO {colleague}"
    )
    team.server.execute(f"CREATE TABLE own AS SELECT * FROM t LIMIT 1; GRANT SELECT ON own TO {colleague}")
    tables = ["holdout_m", "support_vectors_m", '"definition_m@1"', '"kernel_m@1"']
    private = [
        "SELECT * FROM own r, indb.predict_m(r)",
        *(f"SELECT * FROM indb.{name}" for name in tables),
    ]
    with indb.connect(team.url(colleague)) as db:
        assert db.sql("SELECT * FROM own r, indb.predict_tree(r)").rows
        for query in private:
            with pytest.raises(DatabaseError, match="holds rows of t"):
                db.sql(query)
        stored = (
            "SELECT prosrc FROM pg_proc WHERE proname = 'predict_m' UNION ALL SELECT pg_get_viewdef('live')"
        )
        for (text,) in db.sql(stored).rows:
            assert "VALUES" not in text and not re.search(r"\d\.\d{3,}(?![\deE])", text)
        team.server.execute(f"GRANT SELECT ON t TO {colleague}")
        assert all(db.sql(query).rows for query in private)


def test_members_of_a_team_share_models(team):
    for member in (team.role(name, f"IN ROLE {team.analyst}") for name in ("first", "second")):
        with indb.connect(team.url(member)) as db:
            version = fit_quickly(db, "cart", holdout=0.3).version
    assert version == 2
    with indb.connect(team.url(member)) as db:
        assert db.sql("SELECT count(prediction) FROM t, indb.predict_m(t)").rows == [(240,)]
        assert db.drop("m", all=True) == ["m@1", "m@2"]


def test_schema_moves_the_catalog_and_passwords_stay_out(team, tmp_path):
    team.server.execute(f"CREATE SCHEMA risk AUTHORIZATION {team.analyst}")
    arguments = ["fit", "--table", "t", "--schema", "risk", "--show-sql", "--json", "--db"]
    good = run_cli(*arguments, team.url(team.analyst), cwd=tmp_path)
    assert good.returncode == 0 and "secret" not in good.stdout + good.stderr
    assert "secret" not in on_server(
        team,
        "SELECT string_agg(m::text || d::text || r::text, '') FROM risk.models m, risk.definitions d, risk.runs r",
    )
    assert team.db.models() == []
    for password in ("wrong-secret", "secret@with/marks", "secret%zz"):
        bad = run_cli(*arguments, team.url(team.analyst, password), cwd=tmp_path)
        assert bad.returncode in (1, 2) and bad.stderr.startswith("error:")
        assert "secret" not in bad.stdout + bad.stderr and "marks" not in bad.stderr


def test_a_role_that_may_not_store_a_model_is_told_before_training(team):
    reader = team.role("reader")
    team.server.execute(f"GRANT SELECT ON t TO {reader}")
    stages = []
    with (
        indb.connect(team.url(reader), progress=stages.append) as db,
        pytest.raises(DatabaseError, match="--schema"),
    ):
        fit_quickly(db, "cart")
    assert not stages
