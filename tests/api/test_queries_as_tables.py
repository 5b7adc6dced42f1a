"""`query=` in place of a table."""

import json

import pytest

import indb
from indb import DatabaseError, UsageError
from tests.lab import run_cli

JOINED = """
-- Late means over a quarter of an hour; a ) here ends nothing.
SELECT f.id, f.hour, c.size, f.delay > 15 AS late FROM flights f JOIN carriers c ON c.code = f.code ; -- the end
"""


def flights(lab):
    lab.table("carriers", "SELECT i AS code, ['small', 'large'][i % 2 + 1] AS size FROM range(6) r(i)")
    lab.table(
        "flights",
        "SELECT i AS id, i % 6 AS code, (u(i, 1) * 24)::INT AS hour, hour + 9 * (i % 2) + 4 * u(i, 2) AS delay "
        "FROM range(300) r(i)",
    )
    return lab


@pytest.fixture(params=["lab", "postgres", "spark"])
def anywhere(request):
    return flights(request.getfixturevalue(request.param))


def test_a_query_gives_the_model_of_its_rows_and_is_recorded(anywhere):
    db = anywhere.db
    anywhere.view("joined", JOINED.partition(" ; ")[0])
    expected = db.fit("joined", target="late", max_depth=2, where="hour > 2")
    model = db.fit(query=JOINED, target="late", max_depth=2, where="hour > 2")
    assert (model.predictor, model.metrics) == (expected.predictor, pytest.approx(expected.metrics))
    assert (model.name, db.model(model).options["query"]) == ("query_cart", JOINED)
    assert db.predict(model, query=JOINED).rows == 300


@pytest.mark.sweep
def test_every_command_that_reads_a_table_takes_a_query(lab, tmp_path):
    db, before = flights(lab).db, lab.state()
    model = db.fit(query=JOINED, target="late", name="m")
    assert db.rank(query=JOINED, target="late").columns[0].column == "hour"
    assert db.validate(query=JOINED, target="late", folds=2).table == "the query"
    assert db.compare(query=JOINED, target="late", algorithms="cart,bayes", folds=2).table == "the query"
    assert db.evaluate(model, query=JOINED).metrics["auc"] > 0.9
    assert "flatter" in db.report(model, query=JOINED, out=tmp_path / "m.html").warnings[0]
    assert lab.state() == before
    assert len(lab.rows(db.export(model))) == 300
    assert len(lab.rows(db.export(model, query="SELECT 3 AS hour, 'small' AS size"))) == 1
    assert (
        db.predict(model, query="PIVOT (SELECT 3 AS n, 'hour' AS k, 'small' AS size) ON k USING max(n)").rows
        == 1
    )
    with pytest.raises(UsageError, match="view of the query"):
        db.predict(model, query=JOINED, view=True, into="v")
    with pytest.raises(UsageError, match="one of them"):
        db.fit("flights", query=JOINED)


def test_a_query_is_run_once(lab):
    calls = []
    with indb.connect(flights(lab).connection, show_sql=calls.append) as db:
        db.fit(query=JOINED, target="late")
    assert sum("JOIN carriers" in statement for statement in calls) == 1


@pytest.mark.parametrize(
    "query",
    [
        "",
        "DROP TABLE flights",
        "SELECT 1; DROP TABLE flights",
        "SELECT 1) t, (SELECT 2",
        "SELECT 'a",
        "SELECT * INTO copy FROM flights",
        "WITH gone AS (DELETE FROM flights RETURNING *) SELECT * FROM gone",
        "SELECT nextval('numbers'), * FROM flights",
    ],
)
def test_anything_but_one_select_is_refused(lab, query):
    before = flights(lab).state()
    with pytest.raises(UsageError, match="--query"):
        lab.db.fit(query=query)
    assert lab.state() == before and lab.value("SELECT count(*) FROM flights") == 300


def test_a_query_cannot_write_through_a_macro(lab):
    flights(lab).rows("CREATE SEQUENCE numbers; CREATE MACRO number() AS nextval('numbers')")
    with pytest.raises(DatabaseError, match="read-only"):
        lab.db.rank(query="SELECT number(), * FROM flights")
    with pytest.raises(DatabaseError, match='Did you mean "flights"'):
        lab.db.rank(query="SELECT * FROM flihgts")


def test_a_query_changes_neither_rows_nor_settings_on_postgres(postgres):
    flights(postgres).server.execute(
        "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM carriers RETURNING 1'"
    )
    before = postgres.state()
    with pytest.raises(DatabaseError, match="may only read"):
        postgres.db.rank(query="SELECT wipe(), * FROM flights")
    with pytest.raises(DatabaseError, match="a name of its own"):
        postgres.db.rank(query="SELECT * FROM flights, carriers")
    postgres.db.rank(
        query="SELECT set_config('TimeZone', 'Asia/Tokyo', false), * FROM flights WHERE id % 2 = 0",
        target="code",
    )
    assert postgres.state() == before and postgres.fetch("SELECT count(*) FROM carriers") == [(6,)]


@pytest.mark.sweep
def test_a_query_of_a_file_needs_no_database_yet(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "".join(f"{i % 7},{i % 5}\n" for i in range(70)))
    done = run_cli("fit", "--query", "SELECT a, b, a + b > 5 AS y FROM 'x.csv'", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["source"] == "the query", done.stderr
