"""The --time-by column stays as a feature where its trend predicts later rows better. The data is synthetic."""

import pytest

from indb.data.columns.moments import digits_seconds
from indb.sqlgen import expr as q

ROWS = """SELECT DATE '2020-01-01' + i::INTEGER AS day, u(i, 1) AS x, 5 * u(i, 1) + {} + u(i, 2) AS y
    FROM range(600) r(i)"""


def test_a_steady_trend_stays(lab):
    model = lab.fit("linear", rows=ROWS.format("i / 100"), time_by="day", holdout=None)
    assert "day" in model.document()["features"] and model.left_out == []
    assert model.metrics["rmse"] == pytest.approx(12**-0.5, rel=0.15)  # that of the noise alone
    assert "--exclude day" in " ".join(model.notes)


@pytest.mark.parametrize(
    ("trend", "options"),
    [("0", {}), ("if(i < 290, 3 + i / 30, 0)", {}), ("i / 100", {"exclude": "day"})],
    ids=["none", "one that has ended", "excluded"],
)
def test_otherwise_the_time_is_no_feature(lab, trend, options):
    model = lab.fit("linear", rows=ROWS.format(trend), time_by="day", holdout=None, **options)
    assert "day" not in model.document()["features"]


@pytest.mark.parametrize(
    "day",
    [
        "if(day = DATE '2020-01-06', DATE '1900-01-01', day)",
        "if(day = DATE '2021-07-01', DATE '2202-07-01', day)",
        "strftime(day, '%Y%m%d')::INTEGER",
        "strftime(day, '%Y%m')::INTEGER",
    ],
    ids=["placeholder", "slip", "yyyymmdd", "yyyymm"],
)
def test_the_trend_survives_how_dates_are_written(lab, day):
    lab.table("clean", ROWS.format("i / 100"))
    lab.table("t", f"SELECT * REPLACE ({day} AS day) FROM clean")
    model = lab.db.fit("t", target="y", algorithm="linear", time_by="day", name="m")
    assert model.metrics["mae"] == pytest.approx(0.25, rel=0.15)  # that of the noise alone
    lab.db.predict("m", "t", into="p")
    assert lab.value("SELECT avg(abs(prediction - y)) FROM p") == pytest.approx(0.25, rel=0.15)


def test_a_trend_goes_on_for_decades_but_not_to_a_placeholder(lab):
    lab.fit("linear", rows=ROWS.format("i / 100"), time_by="day", holdout=None)
    days = "[DATE '2020-01-01' + 3000, DATE '2020-01-01' + 10000, DATE '9999-12-31']"
    lab.table("later", f"SELECT unnest({days}) AS day, 0.5 AS x")
    found = lab.column("SELECT prediction FROM indb.predict_m('later') ORDER BY day")
    assert found == pytest.approx([3 + 30, 3 + 100, 3 + 4.2], rel=0.05)


def test_dates_held_as_digits_are_read_exactly(lab):
    digits = digits_seconds(q.cast(q.column("digits"), "DOUBLE")).sql("duckdb")
    days = "SELECT DATE '1899-12-01' + 13 * i::INTEGER AS day FROM range(6000) r(i)"
    lab.table("t", f"SELECT day, strftime(day, '%Y%m%d')::INTEGER AS digits FROM ({days})")
    assert lab.value(f"SELECT count_if({digits} = epoch(day)) FROM t") == 6000


def test_timestamps_held_as_digits_are_read_exactly_and_other_numbers_are_not(lab):
    digits = digits_seconds(q.cast(q.column("digits"), "DOUBLE"), "timestamp").sql("duckdb")
    moments = "SELECT TIMESTAMP '1899-12-01' + to_seconds(1000003 * i) AS moment FROM range(6000) r(i)"
    lab.table("t", f"SELECT moment, strftime(moment, '%Y%m%d%H%M%S')::BIGINT AS digits FROM ({moments})")
    assert lab.value(f"SELECT count_if({digits} = epoch(moment)) FROM t") == 6000
    lab.table("t", "SELECT unnest([1701011200, 1701011200000, 20240131256000, 7]) AS digits")
    assert lab.value(f"SELECT count({digits}) FROM t") == 0
