"""Replacing and appending keep what users attached, and names mean what the engine takes them for."""

import itertools

import duckdb
import pytest

from indb import DataError, IndbError

ROWS = "SELECT i AS id, i % 10 AS x, (x < 3)::INTEGER AS y FROM range(100) r(i)"


def test_a_table_keeps_its_constraints_indexes_and_comments(lab, tmp_path):
    path = tmp_path / "k.csv"
    lab.rows(
        "CREATE TABLE k (id INTEGER PRIMARY KEY, x SMALLINT DEFAULT 7 CHECK (x > 0)); CREATE INDEX i ON k (x)"
    )
    lab.rows("COMMENT ON TABLE k IS 'ours'; COMMENT ON COLUMN k.x IS 'units'; INSERT INTO k VALUES (1, 1)")
    described = "SELECT t.sql, t.comment, index_count, c.comment FROM duckdb_tables() t JOIN duckdb_columns() c USING (table_oid)"
    before, state = lab.rows(described), lab.state()
    path.write_text("x,id\n5,1\n6,2\n")
    lab.db.load(path, replace=True)
    for refused in ("id,x\n1,5\n1,6\n", "id,x\n1,-5\n", "id,x\n1,1.5\n", "id,x\n1,99999\n", "id,z\n1,5\n"):
        path.write_text(refused)
        with pytest.raises(IndbError, match=r"k has a constraint, .*an index"):
            lab.db.load(path, replace=True)
    assert (lab.rows("FROM k"), lab.rows(described)) == ([(1, 5), (2, 6)], before)
    assert lab.state() == state


def test_comments_survive_a_change_of_columns(lab):
    lab.fit(rows=ROWS, prune="none")
    db = lab.db
    db.predict("m", "t", into="p")
    mark = lab.value("SELECT comment FROM duckdb_tables() WHERE table_name = 'p'")
    lab.rows(f"COMMENT ON COLUMN p.id IS 'the loan'; COMMENT ON TABLE p IS '{mark}, nightly'")
    db.predict("m", "t", into="p", keep="id", replace=True)
    comments = "SELECT comment FROM duckdb_{}() WHERE table_name = 'p' AND comment IS NOT NULL"
    assert [lab.value(comments.format(each)) for each in ("tables", "columns")] == [
        f"{mark}, nightly",
        "the loan",
    ]


def test_a_loaded_table_is_no_longer_an_output(lab, tmp_path):
    lab.fit(rows=ROWS, prune="none")
    lab.db.predict("m", "t", into="p")
    (tmp_path / "p.csv").write_text("precious\n1\n2\n")
    lab.db.load(tmp_path / "p.csv", replace=True)
    with pytest.raises(DataError, match="did not make it"):
        lab.db.predict("m", "t", into="p", replace=True)


def test_views_on_an_output_go_on_working_or_it_is_refused(anywhere):
    anywhere.fit(rows=ROWS, prune="none")
    db = anywhere.db
    db.predict("m", "t", into="p")
    anywhere.view("pv", "SELECT id, x, y FROM p")
    assert db.predict("m", "pv", into="p", replace=True).rows == 100
    for change in ({"keep": "id"}, {"view": True}):
        with pytest.raises(IndbError, match=r"\bp\b"):
            db.predict("m", "pv", into="p", replace=True, **change)
    assert anywhere.value("SELECT sum(y) FROM pv") == 30
    assert not any("indb" in name for name in anywhere.state()[1])


def test_a_refusal_in_the_callers_transaction_changes_nothing(lab, tmp_path):
    lab.fit(rows=ROWS, prune="none")
    lab.db.predict("m", "t", into="p")
    lab.rows("COPY t TO ?", str(tmp_path / "gone.parquet"))
    lab.view("broken", f"FROM p JOIN '{tmp_path}/gone.parquet' USING (id)")
    (tmp_path / "gone.parquet").unlink()
    lab.view("pv", "SELECT y FROM p")
    lab.rows("BEGIN")
    with pytest.raises(DataError, match="view pv reads p"):
        lab.db.predict("m", "t", into="p", keep="id", replace=True)
    lab.db.predict("m", "t", into="q")
    lab.rows("COMMIT")
    assert lab.value("SELECT sum(y) FROM pv") == 30 and lab.state()[1] == ["broken", "p", "pv", "q", "t"]


def test_the_same_rows_are_appended_once(anywhere):
    anywhere.fit(rows=ROWS, prune="none")
    db = anywhere.db
    anywhere.table("grown", ROWS.replace("100", "130"))
    db.predict("m", "t", into="p")
    assert [db.predict("m", table, into="p", append=True).rows for table in ("t", "grown", "grown")] == [
        0,
        30,
        0,
    ]
    assert anywhere.rows("SELECT count(*), count(DISTINCT id) FROM p") == [(130, 130)]


def test_rows_that_are_equal_by_chance_are_appended(lab):
    lab.fit(rows=ROWS, prune="none")
    db = lab.db
    lab.table("monday", "SELECT i % 10 AS x FROM range(30) r(i)")
    lab.table("tuesday", "SELECT i % 10 AS x FROM range(20) r(i)")
    assert [db.predict("m", day, append=True).rows for day in ("monday", "tuesday", "tuesday")] == [30, 20, 0]
    lab.rows("DELETE FROM m_predictions")
    assert db.predict("m", "tuesday", append=True).rows == 20


SCHEMAS = ["memory.main", "memory.a", "memory.b", "memory.a.inner_", "o.main", "o.a", "o.s"]


@pytest.mark.parametrize(
    "path", ["", "a,b", "b,a", "o.s,memory.b", "o.a", "memory.a.inner_,memory.b", "o.main"]
)
def test_names_resolve_as_in_duckdb(lab, path):
    lab.rows("ATTACH ':memory:' AS o")
    for index, schema in enumerate(SCHEMAS):
        lab.rows(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        for name in ("t", f"only{index}", "ÄÖ"[index % 2], "äö"[index % 2]):
            lab.rows(f"CREATE TABLE {schema}.\"{name}\" AS SELECT '{schema}.{name}' AS origin")
    lab.rows(f"CREATE TEMP TABLE only1 AS SELECT 'temp' AS origin; SET search_path = '{path}'")
    qualifiers = [
        "",
        "main.",
        "A.",
        "b.",
        "s.",
        "o.",
        "memory.",
        "temp.",
        "inner_.",
        "a.inner_.",
        "o.a.",
        "memory.a.inner_.",
    ]
    with lab.db._command() as engine:
        for parts in itertools.product(qualifiers, ["T", "only0", "only1", "only2", "only4", "Ä", "ö"]):
            try:
                expected = lab.rows(f"FROM {''.join(parts)}")
            except duckdb.Error:
                expected = None
            found = engine.tables.find("".join(parts))
            assert (found and lab.rows(f"FROM {found.table.sql('duckdb')}")) == expected, parts


@pytest.mark.sweep
def test_only_ascii_letters_fold_in_duckdb(lab):
    lab.table("t", 'SELECT i % 2 AS "Öl", i % 5 AS "öl", i % 3 AS "Maße", i % 2 = 0 AS y FROM range(60) r(i)')
    assert [each.name for each in lab.db.fit("t", name="öl", features="öL").predictor.features] == ["öl"]
    with pytest.raises(DataError, match="no column"):
        lab.db.fit("t", features="masse")
    assert [lab.db.fit("t", name=name).reference for name in ("Öl", "ÖL")] == ["Öl@1", "Öl@2"]
    lab.db.predict("Öl", "t", into="öl")
    lab.table("Öl", "SELECT 1 AS precious")
    with pytest.raises(DataError, match="did not make it"):
        lab.db.predict("Öl", "t", into="Öl", replace=True)
