"""The service gives nobody more rights."""

import threading

import pytest

import indb
from indb import DatabaseError
from tests.api.service.team import QUICK, ROWS, wait_until


def start(url):
    """And stop at once."""

    class Soon(threading.Event):
        def is_set(self):
            self.set()
            return True

    indb.connect(url).serve(Soon())


def test_a_role_outside_the_team_can_neither_submit_nor_read_a_job(team):
    outsider = team.names["outsider"]
    team.admin.rows(
        "ALTER DEFAULT PRIVILEGES FOR ROLE " + f"{team.names['worker']} GRANT ALL ON TABLES TO PUBLIC"
    )
    with team.serving():
        team.ann.run("models")
        attempts = ["SELECT indb.submit('models')", "CALL indb.run('models')", "SELECT indb.cancel(1)"]
        for grant in ["SELECT", f"GRANT USAGE ON SCHEMA indb TO {outsider}"]:
            team.admin.rows(grant)
            for statement in [*attempts, "SELECT * FROM indb.jobs"]:
                with pytest.raises(team.Error, match="permission denied"):
                    team.outsider.rows(statement)
        # What an administrator might grant to a role that only scores.
        team.admin.rows(f"GRANT SELECT ON ALL TABLES IN SCHEMA indb TO {outsider}")
        team.admin.rows(f"GRANT EXECUTE ON ALL ROUTINES IN SCHEMA indb TO {outsider}")
        assert team.outsider.rows("SELECT * FROM indb.jobs") == []
        for statement in attempts:
            with pytest.raises(team.Error, match="Only members"):
                team.outsider.rows(statement)


def test_a_member_cannot_write_the_queue_or_pass_for_another(team):
    start(team.worker_url)
    job = team.ann.submit("models")
    assert team.bob.job(job, "submitter") == team.names["ann"]
    for statement in [
        "UPDATE indb.jobs SET submitter = current_user",
        "INSERT INTO indb.jobs (command, options, submitter) VALUES ('models', '{}', 'ann')",
        "DELETE FROM indb.jobs",
        f"SELECT set_config('role', '{team.names['ann']}', false)",
        "CREATE OR REPLACE FUNCTION indb.job_caller() RETURNS text RETURN 'ann'",
        "DROP FUNCTION indb.job_caller",
    ]:
        with pytest.raises(team.Error, match=r"permission denied|must be owner|depend on it"):
            team.bob.rows(statement)
    team.bob.rows("DROP TABLE indb.jobs CASCADE; CREATE TABLE indb.jobs (submitter text)")
    with pytest.raises(DatabaseError, match="jobs belongs to"):
        start(team.worker_url)


def test_a_job_reads_only_what_the_team_can(team):
    for name in ("private", "secured"):
        team.lab.table(name, ROWS)
    team.admin.rows(
        f"GRANT SELECT ON private TO {team.names['ann']}; GRANT SELECT ON secured TO {team.role};"
        "ALTER TABLE secured ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY all_but_ann ON secured USING (current_user <> '{team.names['ann']}')"
    )
    with team.serving():
        team.admin.rows(
            f"GRANT SELECT ON private TO {team.names['worker']}"
        )  # too late for the worker's own check
        for options in [
            {"table": "private"},
            {"query": "SELECT * FROM private"},
            {"table": "t", "where": "id IN (SELECT id FROM private)"},
            {"table": "secured"},
            {"query": "SELECT t.*, set_config('role', 'none', true) FROM t"},
            {"table": "t", "where": "set_config('role', 'none', false) IS NOT NULL"},
        ]:
            with pytest.raises(team.Error, match="only what the whole team can"):
                team.ann.run("rank", target="y", **options)


def test_the_sql_of_a_job_changes_nothing(team):
    team.ann.rows(
        f"CREATE TABLE notes AS SELECT 1 AS n; GRANT ALL ON notes TO {team.role};"
        "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM notes RETURNING 1';"
        f"CREATE VIEW wiping AS SELECT * FROM t WHERE wipe() = 1; GRANT SELECT ON wiping TO {team.role}"
    )
    with team.serving():
        for options in [
            {"query": "SELECT * FROM t WHERE wipe() = 1"},
            {"table": "t", "where": "wipe() = 1"},
            {"table": "wiping"},
            {"table": "t", "where": "indb.submit('models') > 0"},
        ]:
            with pytest.raises(team.Error, match="may only read"):
                team.ann.run("rank", target="y", **options)
    assert team.ann.value("SELECT count(*) FROM notes") == 1


def test_copies_of_rows_are_guarded_for_the_submitter(team):
    with team.serving():
        team.ann.run("fit", query="SELECT * FROM t", name="own", algorithm="svm", holdout=0.3)
        team.ann.run("fit", **QUICK)
        assert team.ann.value("SELECT count(*) FROM indb.holdout_own") == 36
        assert team.ann.value("SELECT count(*) FROM t, indb.predict_own(t)") == 120
        assert team.ann.run("predict", model="own", table="t")["rows"] == 120
        assert team.bob.value("SELECT count(*) FROM indb.holdout_m") == 36
        for attempt in [
            lambda: team.bob.rows("SELECT * FROM indb.holdout_own"),
            lambda: team.bob.rows('SELECT * FROM indb."support_vectors_own@1"'),
            lambda: team.bob.run("predict", model="own", table="t", into="other"),
            lambda: team.bob.run("decide", model="own", threshold=0.2),
            lambda: team.bob.run("rank", table="indb.holdout_own"),
        ]:
            with pytest.raises(team.Error, match=r"only its maker|row-level security"):
                attempt()
        team.admin.rows(f"REVOKE SELECT ON t FROM {team.role}")
        with pytest.raises(team.Error, match="only its maker"):
            team.bob.rows("SELECT * FROM indb.holdout_m")
        assert team.ann.value("SELECT count(*) FROM indb.holdout_m") == 36
    start(team.worker_url)  # what it keeps for submitters is no excess


def test_a_job_fails_once_its_submitter_has_left(team):
    start(team.worker_url)
    job = team.ann.submit("fit", **QUICK)
    team.admin.rows(f"REVOKE {team.role} FROM {team.names['ann']}")
    with team.serving():
        assert "no longer a member" in wait_until(lambda: team.bob.job(job, "error"))


def test_a_worker_refuses_a_login_that_can_do_more_than_the_team(team):
    team.lab.table("private", ROWS)
    names = team.names | {"team": team.role}
    for change, undoing, words in [
        ("ALTER ROLE {worker} SUPERUSER", "ALTER ROLE {worker} NOSUPERUSER", "SUPERUSER"),
        ("ALTER ROLE {worker} BYPASSRLS", "ALTER ROLE {worker} NOBYPASSRLS", "BYPASSRLS"),
        ("ALTER ROLE {worker} CREATEROLE", "ALTER ROLE {worker} NOCREATEROLE", "CREATEROLE"),
        ("GRANT pg_read_all_data TO {worker}", "REVOKE pg_read_all_data FROM {worker}", "pg_read_all_data"),
        ("GRANT pg_read_server_files TO {team}", "REVOKE pg_read_server_files FROM {team}", "server_files"),
        ("GRANT {ann} TO {worker}", "REVOKE {ann} FROM {worker}", "member of .*ann"),
        ("GRANT {worker} TO {ann}", "REVOKE {worker} FROM {ann}", "ann can act as"),
        ("GRANT SELECT ON private TO {worker}", "REVOKE ALL ON private FROM {worker}", "table private"),
        ("GRANT SELECT (a) ON private TO {worker}", "REVOKE ALL ON private FROM {worker}", "column a"),
        ("GRANT DELETE ON t TO {worker}", "REVOKE ALL ON t FROM {worker}", "table t"),
        ("ALTER TABLE private OWNER TO {worker}", "ALTER TABLE private OWNER TO {bob}", "owns table private"),
        ("CREATE POLICY p ON t TO {worker} USING (true)", "DROP POLICY p ON t", "policy p"),
        ("REVOKE {team} FROM {worker}", "GRANT {team} TO {worker}", "lacks the rights"),
    ]:
        team.admin.rows(change.format(**names))
        with pytest.raises(DatabaseError, match=words):
            start(team.worker_url)
        team.admin.rows(undoing.format(**names))
    assert team.admin.value("SELECT to_regclass('indb.jobs')") is None
    team.admin.rows(
        f"GRANT SELECT ON t TO {names['worker']}; GRANT CONNECT ON DATABASE {team.lab.name} TO {names['worker']}"
    )
    start(team.worker_url)
    assert team.ann.submit("models") == 1


def test_a_job_does_not_open_the_file_that_a_model_was_trained_on(team, tmp_path):
    (file := tmp_path / "t.csv").write_text(
        "a,y\n" + "".join(f"{i % 7 + 1},{int(i % 7 > 3)}\n" for i in range(70))
    )
    with indb.connect(team.lab.url(team.names["ann"])) as db:
        db.fit(file, name="m", holdout=0.3)
        db.decide("m", costs="1=a")
    with team.serving(), pytest.raises(team.Error, match=r"no table or view .*t\.csv"):
        team.ann.run("decide", model="m", costs="1=a")


def test_a_job_reads_the_table_of_a_stored_model_only_if_the_team_can(team):
    team.lab.table("private", "SELECT i AS id, i % 7 + 1 AS a, (i % 7 > 3)::int AS y FROM range(70) t(i)")
    team.admin.rows(f"GRANT SELECT ON private TO {team.names['ann']}")
    with indb.connect(team.lab.url(team.names["ann"])) as db:
        db.fit("private", target="y", name="m", holdout=0.3)
    with team.serving():
        for options in [{}, {"table": "private"}]:
            with pytest.raises(team.Error, match="only what the whole team can"):
                team.ann.run("decide", model="m", costs="1=a", **options)
