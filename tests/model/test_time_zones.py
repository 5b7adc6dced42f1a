"""An instant and a clock time cannot stand for each other: nothing says in which zone the clock was read."""

import pandas as pd
import pytest

from indb.core.errors import DatabaseError, DataError

INSTANTS = "TIMESTAMPTZ '2024-01-01 00:00:00+00' + to_hours(i::INTEGER * 7)"
ZONED, PLAIN = "TIMESTAMPTZ", "TIMESTAMP"


def fit_on_hours(lab, type_name):
    """Fit a model that needs only the hour, in a session whose clocks are nine hours from UTC."""
    lab.rows("SET TimeZone = 'Asia/Tokyo'")
    rows = f"SELECT ({INSTANTS})::{type_name} AS seen, i * 7 % 24 < 9 AS y FROM range(600) r(i)"
    lab.table("t", rows)
    return lab.db.fit("t", target="y", name="m", algorithm="cart", holdout=0)


@pytest.mark.all_cases
@pytest.mark.parametrize(("trained", "given"), [(ZONED, PLAIN), (PLAIN, ZONED)])
def test_gaining_or_losing_the_zone_is_refused(lab, trained, given):
    model = fit_on_hours(lab, trained)
    assert lab.value("SELECT bool_and(prediction = y) FROM indb.predict_m('t')")
    lab.table("recast", f"SELECT seen::{given} AS seen, y FROM t")
    for command in (lab.db.predict, lab.db.evaluate, lab.db.monitor):
        with pytest.raises(DataError, match=r'"seen" is TIMESTAMP.*in training.*AT TIME ZONE'):
            command("m", "recast")
    with pytest.raises(DatabaseError, match='The model needs "seen" as TIMESTAMP'):
        lab.db.sql("FROM indb.predict_m('recast')")
    times = pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo" if given == ZONED else None)
    with pytest.raises(DataError, match="AT TIME ZONE"):
        model.predict(pd.DataFrame({"seen": times}))


def test_a_file_holds_instants_only_if_it_gives_offsets(lab, tmp_path):
    fit_on_hours(lab, ZONED)
    path = tmp_path / "new.csv"
    path.write_text("seen,y\n2024-02-01 12:00:00+09,true\n2024-02-01 03:00:00-09,false\n")
    assert lab.db.evaluate("m", path).metrics["accuracy"] == 1
    path.write_text("seen,y\n2024-02-01 12:00:00,true\n2024-02-01 03:00:00-09,false\n")
    with pytest.raises(DataError, match="offset"):
        lab.db.evaluate("m", path)


@pytest.mark.parametrize(("trained", "given"), [(ZONED, PLAIN), (PLAIN, ZONED)])
def test_postgresqls_function_refuses_the_other_type(postgres, trained, given):
    seen = f"(TIMESTAMP '2024-01-01' + i * INTERVAL '1 hour')::{trained}"
    postgres.server.execute(
        f"CREATE TABLE t AS SELECT {seen} AS seen, i > 99 AS y FROM generate_series(1, 200) i"
    )
    postgres.server.execute(f"CREATE TABLE recast AS SELECT seen::{given} FROM t")
    postgres.db.fit("t", target="y", name="m", algorithm="cart", features="seen", holdout=0)
    assert postgres.fetch("SELECT bool_and(prediction = y) FROM t, indb.predict_m(t)") == [(True,)]
    with pytest.raises(DatabaseError, match='The model needs "seen" as TIMESTAMP'):
        postgres.db.sql("SELECT prediction FROM recast, indb.predict_m(recast)")
