"""The program as a user meets it."""

import json
import os
import pty
import shlex
import subprocess
import sys

import duckdb
import pytest

from tests.lab import Lab, run_cli

HOSTILE = "\x1b]0;title\x07[bold red]x[/]\x9b31m"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = run_cli("demo", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


@pytest.mark.sweep
def test_the_demo_suggests_a_query_that_works_and_can_run_twice(demo):
    folder, printed = demo
    assert "synthetic" in printed
    suggested = run_cli(*shlex.split(printed.splitlines()[-1])[1:], cwd=folder)
    assert len(suggested.stdout.splitlines()) == 6
    assert run_cli("demo", cwd=folder).returncode == 0
    with duckdb.connect(folder / "mining.duckdb", read_only=True) as plain:
        assert plain.execute("SELECT avg(defaulted) FROM loans").fetchall() == [
            (pytest.approx(0.15, abs=0.02),)
        ]


def test_a_plain_fit_fits_a_screen(demo):
    lines = run_cli("fit", "--table", "loans", "--name", "risk", cwd=demo[0]).stdout.splitlines()
    assert "cart predicting defaulted (classification" in lines[0]
    assert lines[-1] == "Next: indb predict risk --table loans"
    assert len(lines) <= 40


def test_json_is_one_document_and_statements_go_to_stderr(demo):
    done = run_cli("models", "--json", "--show-sql", cwd=demo[0])
    assert json.loads(done.stdout)[0]["name"] == "loans_cart" and "SELECT" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("fit", 2, "Give --table or --query"),
        ("fit --table laons", 1, 'Did you mean "loans"'),
        ("fit --table loans --max-depth deep", 2, "--max-depth cannot be"),
        ("fit --table loans --memory-limit lots", 2, "--memory-limit 2GB"),
        ("models --db minig.duckdb", 1, 'Did you mean "mining.duckdb"'),
        ("load absent.csv --db new.duckdb", 1, "absent.csv"),
    ],
)
def test_a_mistake_gets_one_line_and_makes_no_file(demo, arguments, code, words):
    done = run_cli(*arguments.split(), cwd=demo[0])
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (code, "") and words in line
    assert [path.name for path in demo[0].iterdir()] == ["mining.duckdb"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("fit --help", 0, "--max-depth"),
        ("fit --tabel loans", 2, "No such option: --tabel"),
        ("report", 2, "Missing argument 'MODEL...'"),
        ("show loans_cart again", 2, "extra argument"),
    ],
)
def test_a_malformed_command_is_shown_its_usage(demo, arguments, code, words):
    done = run_cli(*arguments.split(), cwd=demo[0])
    printed = done.stdout + done.stderr
    assert done.returncode == code and printed.startswith("Usage: indb") and words in printed


@pytest.mark.sweep
def test_a_tree_is_fitted_without_loading_the_slow_libraries(demo):
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = run_cli("fit", "--table", "loans", "--holdout", "0", "--json", cwd=demo[0], env=timed)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "duckdb" in loaded
    assert not loaded & {"pydantic", "scipy", "matplotlib", "pandas", "jinja2"}


def test_the_demo_leaves_a_users_database_alone(tmp_path):
    with Lab(tmp_path / "bank.duckdb") as lab:
        lab.table("loans", "SELECT 1 AS precious")
    done = run_cli("demo", cwd=tmp_path)
    assert done.returncode == 1 and "your own tables" in done.stderr


@pytest.mark.sweep
def test_names_and_labels_never_act_on_a_terminal(tmp_path):
    with Lab(tmp_path / "t.duckdb") as lab:
        lab.table(
            "t",
            f"""SELECT '{HOSTILE}' || i % 2 AS "{HOSTILE}", '{HOSTILE}' || i % 2 AS y FROM range(50) r(i)""",
        )
    for arguments in (
        ["fit", "--table", "t"],
        ["sql", "FROM t LIMIT 1"],
        ["fit", "--table", "t", "--target", "x"],
        ["export", "t_cart"],
    ):
        screen, terminal = pty.openpty()
        with subprocess.Popen(
            [sys.executable, "-m", "indb", *arguments],
            cwd=tmp_path,
            stdout=terminal,
            stderr=terminal,
            env=os.environ | {"COLUMNS": "300", "TERM": "xterm"},
        ):
            os.close(terminal)
            shown = b""
            with open(screen, "rb", buffering=0) as reader, pytest.raises(OSError):  # how a terminal ends
                while True:
                    shown += reader.read(4096)
        assert rb"\x1b]0;title\x07[bold red]x[/]\x9b31m" in shown
        assert b"\x1b]" not in shown and "\x9b".encode() not in shown


def test_a_long_statement_draws_nothing_on_standard_output(demo):
    done = run_cli("sql", "SELECT current_setting('enable_progress_bar')", "--json", cwd=demo[0])
    assert json.loads(done.stdout)["rows"] == [[False]]


def test_a_label_is_given_as_text(demo):
    done = run_cli("evaluate", "loans_cart", "--table", "loans", "--positive", "0", cwd=demo[0])
    assert "(positive class: 0)" in done.stdout


def test_an_empty_query_gives_nothing(lab):
    assert [lab.db.sql(query).rows for query in ("", "-- a note", ";")] == [[], [], []]


def test_a_statement_that_changes_something_prints_done(lab):
    printed = [
        str(lab.db.sql(each)) for each in ("CREATE VIEW v AS SELECT 1", "CREATE TABLE t AS FROM range(3)")
    ]
    assert [each.strip() for each in printed] == ["Done.", "Done: 3 rows."]
    assert str(lab.db.sql('SELECT 7 AS "Count"')).split() == ["Count", "7"]
