"""The record of who did what with a model, and why."""

import getpass
import json
from importlib.metadata import version

import pytest

import indb
from indb import DatabaseError, DataError, UsageError
from indb.catalog import schema
from indb.cli.program import program
from tests.lab import Lab

ROWS = "SELECT i AS id, i % 10 AS x, x < 3 AS y FROM range(300) r(i)"
ADDED = {
    "runs": ["done_by", "indb_version", "note", "subject", "description"],
    "promotions": ["done_by", "indb_version", "note"],
}


def events(db, name, *fields):
    return [
        tuple(getattr(each, field) for field in fields)
        for each in db.show(name, history=True).data["history"]
    ]


@pytest.mark.parametrize("anywhere", ["lab", "postgres"], indirect=True)
def test_the_history_outlasts_the_versions_and_the_name(anywhere):
    db = anywhere.db
    anywhere.table("t", ROWS)
    assert "note" not in anywhere.fit("bayes", note="O'Brien's <first>").options
    db.promote("m@1", note="approved")
    db.decide("m", threshold=0.3, note="fewer misses")
    db.drop("m@2", note="not needed")
    db.predict("m", "t", into="scores")
    db.promote("m", latest=True)
    assert events(db, "M", "command", "model", "description", "note", "is_dropped") == [
        ("fit", "m@1", "bayes from t; went live", "O'Brien's <first>", False),
        ("promote", "m@1", "pinned", "approved", False),
        ("decide", "m@2", "m@1 with another decision rule; a challenger", "fewer misses", True),
        ("drop", "m@2", "", "not needed", True),
        ("predict", "m@1", "t into scores", None, False),
        ("promote", "m@1", "unpinned", None, False),
    ]
    fields = "at", "command", "model", "description", "note", "done_by", "indb_version"
    before = events(db, "m", *fields)
    [(user, release)] = {each[-2:] for each in before}
    assert user and release == version("indb")
    db.drop("m", note="retired")
    assert events(db, "m", *fields)[:-1] == before
    assert set(events(db, "m", "is_dropped")) == {(True,)}
    assert "retired" in str(db.show("m", history=True))


def test_a_number_that_is_used_again_is_told_from_the_dropped_one(lab):
    lab.fit(rows=ROWS)
    lab.db.drop("m")
    lab.db.sql("CREATE MODEL m OPTIONS (target = 'y', note = 'again') AS FROM t")
    lab.db.cluster("t", name="groups", clusters=2, note="segments")
    assert events(lab.db, "m", "model", "is_dropped", "note", "done_by") == [
        ("m@1", True, None, getpass.getuser()),
        ("m", True, None, getpass.getuser()),
        ("m@1", False, "again", getpass.getuser()),
    ]
    assert events(lab.db, "groups", "note") == [("segments",)]
    with pytest.raises(DataError, match="no model"):
        lab.db.show("never", history=True)
    with pytest.raises(UsageError, match="note"):
        lab.db.drop("m", note=3)


def test_notes_are_text_on_the_command_line_and_in_the_report(tmp_path):
    from typer.testing import CliRunner

    path, note = tmp_path / "bank.duckdb", "<script>x</script>\x1b[31m\udcff"
    with Lab(path) as lab:
        lab.fit(rows=ROWS)
        (tmp_path / "m.json").write_text(str(lab.db.export("m", format="json")))
        lab.db.import_model(tmp_path / "m.json", note=note)

    def run(*words):
        done = CliRunner().invoke(program(), [*map(str, words), "--db", str(path)])
        assert done.exit_code == 0, done.output
        return done.stdout

    run("drop", "m@1", "--note", "superseded")
    shown = run("show", "m", "--history")
    assert "m@1 (dropped)" in shown and r"<script>x</script>\x1b[31m?" in shown
    assert json.loads(run("show", "m", "--history", "--json"))["history"][-1]["note"] == "superseded"
    run("report", "m", "--out", tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text()
    assert "superseded" in page and "m@1 (dropped)" in page and "<script>" not in page


def test_a_catalog_without_the_columns_is_read_as_it_is_and_gains_them(anywhere, monkeypatch):
    db = anywhere.db
    anywhere.table("t", ROWS)
    with monkeypatch.context() as earlier:
        declared = schema.definitions()
        narrow = {name: declared[name][: -len(added)] for name, added in ADDED.items()}
        earlier.setattr(schema, "definitions", lambda: declared | narrow)
        anywhere.fit("bayes")
        db.promote("m@1")
    assert events(db, "m", "command", "done_by") == [("fit", None), ("promote", None)]
    assert "not recorded" in str(db.show("m", history=True))
    db.predict("m", "t", into="scores")
    db.promote("m@1", note="confirmed")
    *_, predicted, promoted = events(db, "m", "done_by", "note")
    assert predicted[0] and promoted == (predicted[0], "confirmed")


def test_a_note_is_refused_until_the_owner_has_added_its_column(postgres):
    postgres.table("t", ROWS)
    postgres.fit("bayes")
    teammate = postgres.role("teammate")
    for table, columns in ADDED.items():
        postgres.server.execute(f"ALTER TABLE indb.{table} " + ", ".join(f"DROP {each}" for each in columns))
    postgres.server.execute(
        f"GRANT ALL ON SCHEMA indb TO {teammate}; GRANT ALL ON ALL TABLES IN SCHEMA indb, public TO {teammate}"
    )
    with indb.connect(postgres.url(teammate)) as db:
        with pytest.raises(DatabaseError, match="only its owner"):
            db.fit("t", name="other", target="y", note="why")
        db.fit("t", name="other", target="y")
        postgres.db.promote("m@1")
        db.fit("t", name="other", target="y", note="why")
        assert events(db, "other", "done_by", "note") == [(None, None), (teammate, "why")]
