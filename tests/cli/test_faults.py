"""Real processes under faults. INDB_TEST_KILLS sets how many moments of each command are tried."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import duckdb
import pytest

import indb
from tests.lab import Lab, run_cli, started_cli

ROWS = 30_000
KILLS = int(os.environ.get("INDB_TEST_KILLS", "6"))
COMMANDS = {
    "load": "load rows.csv --table loaded --replace",
    "fit": "fit --table t --name m --max-depth 3",
    "predict": "predict m --table t --replace",
}
# Root may write anywhere, unless it gives up that capability.
WITHOUT_OVERRIDE = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with Lab(folder / "bank.duckdb") as lab:
        lab.table(
            "t",
            f"SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, a + b * u(i, 3) > 0.8 AS y FROM range({ROWS}) r(i)",
        )
        lab.rows("COPY t TO ?", str(folder / "rows.csv"))
        lab.db.load(folder / "rows.csv", "loaded")
        lab.db.predict(lab.db.fit("t", name="m", max_depth=3), "t")
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "work")


def whole_versions(folder):
    """Checks that everything is complete, and returns how many versions there are."""
    with duckdb.connect(folder / "bank.duckdb") as connection:

        def column(query):
            return [value for (value,) in connection.execute(query).fetchall()]

        assert sorted(column("SHOW TABLES")) == ["loaded", "m_predictions", "t"]
        for table in ("t", "loaded", "m_predictions", "indb.predict_m('t')"):
            assert column(f"SELECT sum(id) FROM {table}") == [ROWS * (ROWS - 1) // 2]
        versions = column("SELECT version FROM indb.models ORDER BY 1")
        for table in ("definitions", "nodes", "rules", "features", "metrics"):
            assert column(f"SELECT DISTINCT version FROM indb.{table} ORDER BY 1") == versions
        assert len(column("SELECT 1 FROM duckdb_tables() WHERE table_name LIKE 'holdout%'")) == len(versions)
        models = [indb.connect(connection).model(f"m@{version}") for version in versions]
        assert all(model.predictor == models[0].predictor for model in models)
        return len(versions)


def assert_refused(done, words):
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and words in line, line


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
@pytest.mark.sweep
def test_a_killed_command_leaves_nothing_half_written(folder, command):
    arguments, chance = [*command.split(), "--show-sql"], random.Random(command)
    statements = run_cli(*arguments, cwd=folder).stderr.splitlines()
    writing = next(index for index, line in reversed(list(enumerate(statements))) if line.startswith("BEGIN"))
    commit = statements.index("COMMIT;", writing)
    for turn in range(KILLS):
        first, last = [(1, len(statements)), (writing, commit), (commit + 1, commit + 1)][turn % 3]
        with started_cli(*arguments, cwd=folder) as process:
            for _ in range(chance.randint(first, last)):
                process.stderr.readline()
            time.sleep(chance.expovariate(200))
            process.kill()
        assert whole_versions(folder) >= 1


def test_ctrl_c_stops_a_long_statement_and_changes_nothing(folder):
    endless = "id < (SELECT sum(hash(i)) FROM range(1000000000000000) r(i))"
    with started_cli(
        "fit", "--table", "t", "--name", "m", "--where", endless, "--show-sql", cwd=folder
    ) as process:
        while not process.stderr.readline().startswith("CREATE TEMP"):
            pass
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].splitlines()[-1] == "Interrupted."
    assert (process.returncode, whole_versions(folder)) == (130, 1)


@pytest.mark.parametrize(
    "command",
    [*COMMANDS.values(), "drop m", "evaluate m --table t", "sql CREATE/**/SCHEMA/**/s"],
    ids=lambda c: c.split()[0],
)
def test_ctrl_c_is_too_late_once_the_commit_has_begun(folder, command):
    with started_cli(*command.split(), "--show-sql", cwd=folder) as process:
        has_written = False
        for line in process.stderr:
            has_written = has_written or line.startswith(("INSERT", "DELETE", "CREATE TABLE", "CREATE/"))
            if has_written and line.startswith("COMMIT"):
                break
        while process.poll() is None:
            process.send_signal(signal.SIGINT)
            time.sleep(0.002)
        assert process.returncode == 0 and "Interrupted" not in process.stderr.read()


@pytest.mark.sweep
@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_ctrl_c_cancels_the_users_sql(request, folder, engine):
    is_server = engine == "postgres"
    db = request.getfixturevalue(engine).url() if is_server else str(folder / "bank.duckdb")
    endless = "1 AS x FROM pg_sleep(600)" if is_server else "sum(hash(i)) FROM range(1000000000000000) r(i)"
    with started_cli("sql", f"CREATE TABLE slow AS SELECT {endless}", "--db", db, "--show-sql") as process:
        while not process.stderr.readline().startswith("CREATE"):
            pass
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    with indb.connect(db) as after, pytest.raises(indb.DatabaseError, match="does not exist"):
        after.sql("SELECT * FROM slow")


def files_up_to(size):
    """Writes beyond it fail, as they do on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_full_disk_loses_nothing(folder, command):
    assert_refused(run_cli(*command.split(), cwd=folder, preexec_fn=files_up_to(20_000)), "no room")
    assert whole_versions(folder) == 1


def test_a_full_spill_folder_loses_nothing(folder):
    with duckdb.connect(folder / "bank.duckdb") as connection:
        connection.execute(
            "CREATE SCHEMA big; CREATE VIEW big.v AS SELECT hash(i) AS a, i % 2 AS y FROM range(9000000) r(i)"
        ).fetchall()
    done = run_cli(
        "fit",
        "--table",
        "big.v",
        "--memory-limit",
        "60MB",
        "--threads",
        "1",
        cwd=folder,
        preexec_fn=files_up_to(1_000_000),
    )
    assert_refused(done, "no room")
    assert whole_versions(folder) == 1


@pytest.mark.sweep
def test_a_read_only_file_can_be_read(folder):
    if WITHOUT_OVERRIDE and (
        not shutil.which("setpriv") or subprocess.run([*WITHOUT_OVERRIDE, "true"]).returncode
    ):
        pytest.skip("root may write to any file")
    (folder / "bank.duckdb").chmod(0o444)

    def run(command):
        return subprocess.run(
            [*WITHOUT_OVERRIDE, sys.executable, "-m", "indb", *command.split()],
            cwd=folder,
            capture_output=True,
            text=True,
        )

    assert_refused(run(COMMANDS["fit"]), "read-only")
    assert "m@1" in run("show m").stdout


def test_a_locked_file_names_its_holder(folder):
    with duckdb.connect(folder / "bank.duckdb"):
        assert_refused(run_cli(*COMMANDS["fit"].split(), cwd=folder), f"(PID {os.getpid()})")


@pytest.mark.sweep
def test_two_fits_at_once_each_finish_or_say_why_not(folder):
    arguments = [*COMMANDS["fit"].split(), "--json"]
    with started_cli(*arguments, cwd=folder) as first, started_cli(*arguments, cwd=folder) as second:
        results = [json.loads(process.communicate()[0]) for process in (first, second)]
    stored = {result["version"] for result in results if "locked by" not in result.get("error", "")}
    assert stored in ({2}, {2, 3}) and whole_versions(folder) == 1 + len(stored)


@pytest.mark.parametrize("name", ["notes.duckdb", "rows.csv"])
def test_a_file_that_is_no_database_is_left_as_it_is(folder, name):
    shutil.copy(folder / "rows.csv", folder / "notes.duckdb")
    before = (folder / name).read_bytes()
    assert_refused(run_cli("load", "rows.csv", "--db", name, cwd=folder), "not a DuckDB database")
    assert (folder / name).read_bytes() == before
