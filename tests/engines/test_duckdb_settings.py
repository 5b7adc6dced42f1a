"""A user's DuckDB settings change no result and are left as they were. Addresses of extensions are refused."""

import threading

import duckdb
import pytest

import indb
from indb.engines.duckdb import files
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.statements import Observer

UNUSUAL = {
    "default_order": "desc",
    "default_null_order": "nulls_first",
    "default_collation": "nocase",
    "integer_division": "true",
    "ieee_floating_point_ops": "false",
    "TimeZone": "Pacific/Auckland",
    "Calendar": "japanese",
    "preserve_insertion_order": "false",
    "preserve_identifier_case": "false",
    "disabled_optimizers": "top_n",
    "checkpoint_threshold": "100MB",
}
ROWS = """CREATE TABLE t AS SELECT i AS id, i * 37 % 101 AS x, CASE WHEN i % 9 > 0 THEN cos(i) END AS "Z",
    ['a', 'A', 'b'][1 + i % 3] AS c, TIMESTAMPTZ '2024-01-01 00:00:00+00' + INTERVAL (i * 7) HOUR AS seen,
    x + 40 * (i % 3) + 30 * sin(i * 7) AS amount, (amount > 90)::INTEGER AS y FROM range(400) r(i)"""


def settings_of(connection):
    return dict(connection.execute("SELECT name, value FROM duckdb_settings()").fetchall())


def connection_with(settings):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(ROWS)
    for name, value in settings.items():
        connection.execute(f"SET {name} = '{value}'")
    return connection


def outcome(settings, algorithm, target):
    connection = connection_with(settings)
    db, before = indb.connect(connection), settings_of(connection)
    model = db.fit("t", name="m", target=target, features="x,Z,c,seen", algorithm=algorithm)
    figures = db.evaluate("m", "t").metrics
    scores = connection.execute("SELECT id, COLUMNS('^(prediction|probability)$') FROM indb.predict_m('t')")
    scores = sorted(scores.fetchall())
    assert settings_of(connection) == before
    return model.metrics, figures, scores


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("algorithm", "target"),
    [
        ("cart", "y"),
        ("linear", "amount"),
        *(pytest.param(name, "y", marks=pytest.mark.sweep) for name in ("knn", "boost", "svm", "bayes")),
    ],
)
def test_settings_change_no_result(algorithm, target):
    assert outcome(UNUSUAL, algorithm, target) == outcome({}, algorithm, target)


def test_the_users_own_sql_keeps_the_users_settings():
    db = indb.connect(connection_with(UNUSUAL))
    assert db.sql("SELECT 7 / 2, 'a' = 'A'").rows == [(3, True)]
    assert db.fit("t", target="y", features="x", where="c = 'a'", holdout=0).trained_rows == 267
    db.sql("SET default_order = 'asc'")
    assert db.sql("SELECT id FROM t ORDER BY id LIMIT 1").rows == [(0,)]


@pytest.mark.sweep
@pytest.mark.parametrize("settings", [{}, {"lock_configuration": "true"}])
def test_a_name_is_fitted_twice_within_the_users_transaction(settings):
    connection = connection_with(settings)
    connection.execute("BEGIN")
    for _ in range(2):
        model = indb.connect(connection).fit("t", name="m", target="y", features="x", holdout=0)
    connection.execute("COMMIT")
    assert model.version == 2


def test_overlapping_commands_leave_the_shared_settings_as_they_were():
    connection = duckdb.connect()
    before, is_inside = settings_of(connection), threading.Event()
    first, second = (DuckDBEngine(connection.cursor(), Observer(), owned=False) for _ in range(2))
    may_end = threading.Event()

    def later_command():
        with second.scratch():
            is_inside.set()
            with second.settings.without_optimizers("top_n"):
                may_end.wait()

    thread = threading.Thread(target=later_command)
    with first.scratch(), first.work.joins_as_written():
        thread.start()
        is_inside.wait()
    may_end.set()
    thread.join()
    assert settings_of(connection) == before


@pytest.mark.parametrize(
    "address", ["md:bank?token=secret", "ducklake:x", ":memory:named", "ducklake:postgres:a host=b"]
)
def test_an_extensions_address_is_refused_before_any_connection(monkeypatch, tmp_path, address):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(duckdb, "connect", lambda *_, **__: pytest.fail("a connection was tried"))
    monkeypatch.setattr("indb.engines.opening.driver", lambda *_: pytest.fail("a driver was loaded"))
    with pytest.raises(indb.UsageError, match="pass an open connection") as refusal:
        indb.connect(address).sql("SELECT 1")
    assert "secret" not in str(refusal.value) and not list(tmp_path.iterdir())


def test_a_lock_is_recognised_in_the_words_of_windows(monkeypatch, tmp_path):
    def locked(*_, **__):
        raise duckdb.IOException(
            'Cannot open file "a": (in any language)\n\nFile is already open in \nC:\\bi.exe (PID 7)'
        )

    (tmp_path / "a.duckdb").touch()
    monkeypatch.setattr(duckdb, "connect", locked)
    monkeypatch.setattr(files, "LOCK_WAIT_SECONDS", 0)
    with pytest.raises(indb.DatabaseError, match=r"is locked by C:\\bi.exe \(PID 7\)"):
        indb.connect(tmp_path / "a.duckdb").sql("SELECT 1")
