"""Submitting, waiting for and cancelling jobs."""

import signal
import subprocess

import pytest

import indb
from indb.api.keywords import REQUESTS, options_of
from tests.api.service.team import QUICK, wait_until
from tests.api.service.upheaval import upheaval
from tests.lab import run_cli, started_cli
from tests.servers import address, program

SLOW = {"query": "SELECT t.* FROM t, pg_sleep(60)", "name": "slow"}
SLEEPERS = (
    "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
)
FROM_PSQL = """
CALL indb.run('fit', '{"table": "t", "target": "y", "name": "risk", "holdout": 0.3}');
CALL indb.run('fit', '{"table": "t", "target": "y", "name": "risk", "holdout": 0.3,
    "algorithm": "logistic", "where": "t.b > 0.1"}');
CALL indb.run('promote', '{"model": "risk@1", "note": "approved"}');
CALL indb.run('predict', '{"model": "risk", "table": "t", "into": "scores"}');
SELECT count(*) FROM scores JOIN t USING (id), indb.predict_risk(t) p WHERE p.probability_yes = scores.probability_yes;
SELECT count(*) FROM indb.metrics WHERE model = 'risk' AND metric = 'auc' AND class IS NULL AND value > 0.7;
SELECT count(*) FROM indb.holdout_risk;
"""


def test_a_member_fits_promotes_scores_and_reads_metrics_from_psql_alone(team):
    with team.serving():
        command = [program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", team.lab.url(team.names["ann"])]
        done = subprocess.run(command, input=FROM_PSQL, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["1", "2", "3", "4", "120", "2", "36"], done.stderr
    assert "risk@1: cart predicting y" in done.stderr
    with indb.connect(team.lab.url(team.names["ann"])) as db:
        history = db.show("risk", history=True).data["history"]
        assert [(each.done_by, each.note) for each in history] == [
            (team.names["ann"], note) for note in (None, None, "approved", None)
        ]
        direct = db.fit("t", target="y", name="direct", holdout=0.3, algorithm="logistic", where="t.b > 0.1")
        assert (direct.metrics, direct.source) == (pytest.approx(db.model("risk@2").metrics), "t")
        assert db.model("risk@2").options["where"] == "t.b > 0.1"


def test_other_commands_are_jobs_too(team):
    with team.serving():
        assert team.ann.run("fit", table="t", algorithm="bayes", holdout=0.3)["name"] == "t_bayes"
        assert team.ann.run("decide", model="t_bayes", threshold=0.3)["version"] == 2
        assert (
            team.ann.run("evaluate", model="t_bayes", query="SELECT * FROM t", where="id < 60")["evaluation"][
                "rows"
            ]
            == 60
        )
        team.ann.run("predict", model="t_bayes", table="t", into="live", view=True)
        assert team.bob.value("SELECT count(*) FROM live") == 120
        with pytest.raises(team.Error, match="summary has the figures"):
            team.ann.run("monitor", model="t_bayes", table="t", where="a > 0.7", fail_above=0.25)
        assert team.bob.value("SELECT count(*) FROM indb.drift") > 0
        assert team.bob.run("drop", model="t_bayes@1") == ["t_bayes@1"]
        assert [each["version"] for each in team.bob.run("models")] == [2]
        assert team.ann.run("cluster", table="t", algorithm="som", grid="3x4")["size"] == "3 × 4 units"


def test_sequences_and_links_are_jobs(team):
    rows = "SELECT id, id % 10 AS who, id % 7 AS other, y FROM t"
    with team.serving():
        found = team.ann.run("sequences", query=rows, entity="who", order_by="id", item="y", max_gap=10)
        assert found["algorithm"] == "gsp"
        assert team.bob.value("SELECT row_count FROM indb.sequences WHERE pattern = 'yes'") == 10
        for replace in (False, True):
            found = team.ann.run(
                "links", query=rows, source="who", destination="other", similar=2, replace=replace
            )
        assert found["nodes"] == 10
        assert team.bob.value("SELECT sum(pagerank) FROM query_nodes") == pytest.approx(1)
        with pytest.raises(team.Error, match="for files"):
            team.ann.run("links", table="t", source="a", destination="b", picture="x.svg")


def test_run_raises_the_error_of_its_job_with_the_remedy(team):
    with team.serving():
        for command, options, words in [
            ("fit", {"table": "t", "target": "yy"}, 'no column "yy". Did you mean "y"'),
            ("fit", {"table": "t", "taget": "y"}, 'Did you mean "target"'),
            ("fit", {"table": ["t"]}, "cannot be of type list"),
            ("fit", {}, "--table or --query"),
            ("predict", {"table": "t"}, 'needs "model"'),
            ("fti", {}, 'Did you mean "fit"'),
            ("sql", {"query": "SELECT 1"}, "cannot run"),
            ("__init__", {}, "cannot run"),
            ("load", {"file": "x.csv"}, "for files"),
            ("report", {"models": "m"}, "for files"),
            ("predict", {"model": "m", "table": "t", "out": "x.csv"}, "for files"),
            ("fit", {"table": "t", "db": "x.duckdb"}, "for files"),
            ("fit", {"table": "docs/examples/buys_computer.csv"}, "cannot read a file"),
        ]:
            with pytest.raises(team.Error, match=words):
                team.ann.run(command, **options)
    wait_until(lambda: not team.workers())
    with pytest.raises(team.Error, match="No worker is running"):
        team.ann.run("models")
    assert team.ann.rows("SELECT DISTINCT state FROM indb.jobs") == [("failed",)]


@pytest.mark.postgres
def test_no_option_for_a_file_is_open_to_jobs():
    pytest.importorskip("psycopg")  # only the postgres extra brings it, and jobs need that
    from indb.api.service.job import FILE_OPTIONS, commands

    for command in set(commands(indb.Database)) & REQUESTS.keys():
        about_files = {
            each.name for each in options_of(command) if " file" in each.description.replace("profile", "")
        }
        assert about_files <= FILE_OPTIONS, command


def test_the_queue_has_limits(team):
    with team.serving():
        pass
    with pytest.raises(team.Error, match="JSON object"):
        team.ann.rows("SELECT indb.submit('fit', '[]')")
    with pytest.raises(team.Error, match="at most 100000 bytes"):
        team.ann.submit("fit", query="x" * 100_000)
    team.ann.rows("SELECT indb.submit('models') FROM generate_series(1, 1000)")
    with pytest.raises(team.Error, match="queue is full"):
        team.bob.submit("models")


def test_only_its_submitter_cancels_a_job_which_then_stores_nothing(team):
    with team.serving():
        running, waiting = team.ann.submit("fit", **SLOW), team.ann.submit("fit", **QUICK)
        wait_until(lambda: team.bob.job(running, "progress") == "Reading the rows")
        with pytest.raises(team.Error, match="belongs to"):
            team.bob.rows("SELECT indb.cancel(%s)", running)
        assert team.ann.rows("SELECT indb.cancel(%s), indb.cancel(%s)", waiting, running) == [(True, True)]
        assert team.ann.run("models") == []
        wait_until(lambda: not team.admin.value(SLEEPERS))
        assert [team.ann.job(each) for each in (running, waiting)] == ["cancelled"] * 2
        assert team.ann.value("SELECT indb.cancel(%s)", running) is False


def test_sigterm_puts_the_job_back_and_kills_fail_it_in_the_end(team):
    with started_cli("serve", "--db", team.worker_url) as worker:
        wait_until(team.workers)
        job = team.ann.submit("fit", **SLOW)
        wait_until(lambda: team.admin.value(SLEEPERS))
        worker.send_signal(signal.SIGTERM)
        output, log = worker.communicate(timeout=30)
    assert (worker.returncode, team.ann.job(job), team.ann.job(job, "attempts")) == (0, "queued", 0), log
    assert "Stopped" in output and "secret" not in log
    with team.serving():
        for attempt in (1, 2, 3):
            wait_until(lambda n=attempt: team.ann.job(job, "attempts") == n)
            team.admin.rows("SELECT pg_terminate_backend(backend_pid) FROM indb.jobs")
        wait_until(lambda: team.ann.job(job) == "failed")
    assert "cut short 3 times" in team.ann.job(job, "error")


def test_serve_needs_a_server(tmp_path):
    done = run_cli("serve", cwd=tmp_path)
    assert done.returncode == 2 and "PostgreSQL" in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.postgres
def test_no_job_is_lost_or_doubled_by_killed_workers_and_a_restart():
    address("postgres")  # whoever supplies that server supplies PostgreSQL's programs
    happened = upheaval(jobs=16, clients=4, workers=2, jobs_between_kills=5)
    assert happened["kills"] and happened["restarts"] and happened["done"] >= 13


def test_a_job_adjusts_a_scorecard_recalibrates_it_and_explains_it(team):
    recent = "SELECT id, a + 1e-3 AS a, b, y FROM t"
    with team.serving():
        card = {"algorithm": "scorecard", "bin_edges": {"a": [0.4, 0.6]}, "reason_text": {"a": "Too high"}}
        assert team.ann.run("fit", **QUICK | card, refit=True)["trained_rows"] == 120
        decided = team.ann.run(
            "decide", model="m", query=recent, where="id > 9", recalibrate=True, threshold="points=490"
        )
        assert (decided["estimate"]["rows"], decided["rule"]["points"]) == (110, 490)
        team.ann.run("predict", model="m", table="t", into="scores", explain=True, reasons=1)
    gap = "abs(effect_base + effect_a + effect_b) - abs(ln(probability_yes / probability_no))"
    assert team.bob.value(f"SELECT max(abs({gap})) FROM scores") < 1e-9
    worded = "SELECT count(*) FROM scores WHERE reason_1_text = 'Too high'"
    against = "SELECT count(*) FROM scores WHERE reason_1 = 'a' AND prediction = 'yes'"
    assert team.bob.value(worded) == team.bob.value(against) > 20


def test_a_job_fits_a_monotone_gam_whose_curves_the_team_reads(team):
    with team.serving():
        team.ann.run("fit", **QUICK | {"algorithm": "gam"}, monotone={"b": "up"}, pairs=0)
    query = "SELECT effect FROM indb.gam_curves WHERE feature = 'b' AND bin_number > 0 ORDER BY bin_number"
    effects = [effect for (effect,) in team.bob.rows(query)]
    assert len(effects) > 5 and effects == sorted(effects)


def test_the_rows_of_a_recalibration_stay_private_if_their_table_is(team):
    team.ann.rows("CREATE TABLE own AS SELECT id, a + 1e-3 AS a, b, y FROM t")
    with indb.connect(team.lab.url(team.names["ann"])) as db:
        db.fit("t", name="m", target="y", algorithm="logistic", holdout=0.3)
        db.decide("m", table="own", recalibrate=True)
    assert team.bob.value('SELECT count(*) FROM indb."holdout_m@1"') == 36
    assert team.ann.value('SELECT count(*) FROM indb."holdout_m@2"') == 120
    with pytest.raises(team.Error):
        team.bob.rows('TABLE indb."holdout_m@2"')
    with indb.connect(team.lab.url(team.names["bob"])) as db:
        assert not db.model("m@2").estimate.curves
