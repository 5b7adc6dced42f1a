"""CREATE MODEL, DROP MODEL and scripts."""

import json

import pytest

from indb import DatabaseError, DataError, UsageError
from tests.lab import run_cli

ROWS = (
    "SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, ['no', 'yes'][1 + (a > 0.6)::INT] AS y FROM range(200) r(i)"
)


@pytest.fixture(params=["lab", "postgres", "spark"])
def anywhere(request):
    lab = request.getfixturevalue(request.param)
    lab.table("t", ROWS)
    return lab


def versions(lab):
    return [each.reference for each in lab.db.models()]


def test_create_model_is_fit_on_a_query(anywhere):
    options = {"target": "y", "max_depth": 2, "where": "b > 0.1", "exclude": ["id", "b"], "holdout": 0.25}
    expected = anywhere.db.fit(query="SELECT * FROM t", name="risk", costs={"yes": 3}, **options)
    [model] = anywhere.db.sql(
        "/* ; */ create model risk OPTIONS (TARGET = y, max_depth = 2, where = 'b > 0.1', "
        "exclude = ['id', 'b'], holdout = 0.25, costs = {'yes': 3}) AS SELECT * FROM t;"
    ).models
    assert (model.reference, model.predictor, model.options) == (
        "risk@2",
        expected.predictor,
        expected.options,
    )
    assert anywhere.db.sql("DROP MODEL risk@1").dropped == ["risk@1"]
    anywhere.db.sql("DROP MODEL risk; DROP MODEL IF EXISTS risk")
    assert versions(anywhere) == []


def test_replacing_skipping_and_dropping_every_version(lab):
    lab.table("t", ROWS)
    lab.db.sql('CREATE MODEL "my model" AS FROM t; CREATE MODEL IF NOT EXISTS "my model" AS FROM nowhere')
    other_target = (
        "MODEL \"my model\" OPTIONS (target = 'a', seed = -1, tune = false) AS (SELECT a, b FROM t)"
    )
    with pytest.raises(DataError, match="predicts y"):
        lab.db.sql(f"CREATE {other_target}")
    lab.db.sql(f"CREATE OR REPLACE {other_target}")
    assert lab.db.sql("SELECT 'DROP MODEL x; ' AS model").rows == [("DROP MODEL x; ",)]
    assert lab.db.sql('DROP MODEL "my model"').dropped == ["my model@1", "my model@2"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("CREATE MODEL", "no name"),
        ("CREATE MODEL AS SELECT 1", "no name"),
        ("CREATE MODEL m", "AS and a query"),
        ("CREATE MODEL m AS", "AS and a query"),
        ("CREATE MODEL m OPTIONS (", "name = value"),
        ("CREATE MODEL m OPTIONS (target) AS FROM t", "name = value"),
        ("CREATE MODEL m OPTIONS (target = ) AS FROM t", "not a constant"),
        ("CREATE MODEL m OPTIONS (target = 'y' AS FROM t", "not a constant"),
        ("CREATE MODEL m OPTIONS (seed = (SELECT 1)) AS FROM t", "not a constant"),
        ("CREATE MODEL m OPTIONS (seed = 1, seed = 2) AS FROM t", "twice"),
        ("CREATE MODEL m OPTIONS (table = 't') AS FROM t", "cannot hold table"),
        ("CREATE MODEL m OPTIONS (self = 1) AS FROM t", "no option"),
        ("CREATE MODEL m OPTIONS (taget = 'y') AS FROM t", 'Did you mean "target"'),
        ("CREATE MODEL m AS DELETE FROM t", "not one SELECT"),
        ("DROP MODEL a, b", "one model"),
        ("SELECT 1;\nSELECT 2;\nCREATE MODEL m OPTIONS (target = 'y) AS FROM t", "line 3"),
    ],
)
def test_a_wrong_statement_is_explained(lab, statement, words):
    with pytest.raises(UsageError, match=words):
        lab.db.sql(statement)


@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_a_script_stops_at_its_first_error_and_undoes_its_open_transaction(engine, request, tmp_path):
    lab, script = request.getfixturevalue(engine), tmp_path / "s.sql"
    lab.table("t", ROWS)
    before = lab.state()
    script.write_text(
        "BEGIN; CREATE MODEL kept AS SELECT * FROM t; COMMIT;\nBEGIN;\nCREATE MODEL undone AS SELECT * FROM t;\n"
        "-- a comment\n\nSELECT\nnothing FROM t;\nDROP MODEL kept"
    )
    with pytest.raises(DatabaseError, match=r"Line 6 of .*s\.sql: .*nothing.*rolled back"):
        lab.db.sql(file=script)
    script.write_text("BEGIN; DROP MODEL kept")
    with pytest.raises(UsageError, match="Add COMMIT"):
        lab.db.sql(file=script)
    assert versions(lab) == ["kept@1"] and lab.state() == before


def test_function_bodies_keep_their_semicolons_on_postgres(postgres, tmp_path):
    (script := tmp_path / "s.sql").write_text(
        "CREATE FUNCTION one() RETURNS int LANGUAGE plpgsql AS $x$ BEGIN RETURN 1; END $x$;"
        "CREATE FUNCTION two() RETURNS int BEGIN ATOMIC SELECT 0; SELECT CASE WHEN true THEN 2 END; END;"
        "DO $$ BEGIN PERFORM 1; END $$; SET TimeZone = 'Asia/Tokyo';"
        "SELECT one() + two(), current_setting('TimeZone'), E'\\';'"
    )
    assert postgres.db.sql(file=script).rows == [(3, "Asia/Tokyo", "';")]


@pytest.mark.sweep
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_from_the_command_line(tmp_path, encoding):
    (tmp_path / "s.sql").write_text(
        "-- Größe\r\nCREATE TABLE t AS SELECT i % 7 AS a, a > 3 AS y FROM range(70) r(i);\r\n"
        "CREATE MODEL m AS SELECT * FROM t;\r\nSELECT count(*) AS n FROM indb.predict_m('t') WHERE prediction;",
        encoding=encoding,
    )
    done = json.loads(run_cli("sql", "--file", "s.sql", "--json", cwd=tmp_path).stdout)
    assert (done["rows"], done["models"][0]["name"]) == ([[30]], "m")
