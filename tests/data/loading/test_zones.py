"""Times with offsets keep their zone, and models that were trained on them in UTC go on predicting."""

import pytest

from indb.core.errors import DataError

TIMES = (
    "SELECT i AS id, TIMESTAMP '2024-01-01' + to_hours(7 * i) AS t, hour(t) + i / 9 AS y FROM range(300) r(i)"
)
WITH_OFFSETS = "SELECT * REPLACE (strftime(t + to_hours(2), '%Y-%m-%d %H:%M:%S+02:00') AS t) FROM t"
ARFF = "@relation r\n@attribute t date 'yyyy-MM-dd HH:mm zzz'\n@data\n'1970-01-01 03:00 PST'\n"


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("name", "content", "hours"),
    [("d.csv", "t\n1970-01-01 03:00:00+02:00\n1970-01-01T03:00:00Z\n", [1, 3]), ("d.arff", ARFF, [11])],
    ids=["csv", "arff"],
)
def test_times_with_offsets_are_instants(lab, save, name, content, hours):
    lab.rows("SET TimeZone = 'America/New_York'")
    assert lab.db.load(save(content, name), "t").columns == {"t": "TIMESTAMP WITH TIME ZONE"}
    assert lab.column("SELECT epoch(t) / 3600 FROM t") == hours


def test_a_column_in_which_only_some_times_have_an_offset_is_refused(lab, save):
    with pytest.raises(DataError, match=r"times with a zone.*and without one"):
        lab.db.load(save("t\n2024-01-01 03:00:00+02:00\n2024-01-01 04:00:00\n"))


def test_a_model_of_plain_utc_times_scores_the_file_and_its_loaded_table_as_before(lab, tmp_path):
    lab.rows("SET TimeZone = 'America/New_York'")
    lab.fit("linear", rows=TIMES)
    expected, path = (
        lab.column("SELECT prediction FROM indb.predict_m('t') ORDER BY id"),
        tmp_path / "new.csv",
    )
    lab.rows(f"COPY ({WITH_OFFSETS}) TO '{path}'")
    lab.db.load(path, "loaded")
    for source in (path, "loaded"):
        lab.db.predict("m", source, into="o", keep="id", replace=True)
        assert lab.column("SELECT prediction FROM o ORDER BY id") == pytest.approx(expected)
    lab.table("other", "FROM loaded")
    with pytest.raises(DataError, match="was TIMESTAMP in training"):
        lab.db.predict("m", "other")


@pytest.mark.sweep
def test_local_events_after_a_loaded_as_of_time_do_not_count(lab, tmp_path):
    lab.table("t", f"SELECT id, t, u(id, 1) AS x, (u(id, 2) < 0.5)::INTEGER AS y FROM ({TIMES})")
    # In California, half an hour after the prediction, the clock shows an earlier time than in UTC.
    late = "SELECT id, t - to_minutes(450) AS seen FROM t WHERE y = 1"
    lab.table("events", f"{late} UNION ALL SELECT id, t - to_days(5) FROM t")
    lab.rows(f"COPY ({WITH_OFFSETS}) TO '{tmp_path}/main.csv'")
    lab.db.load(tmp_path / "main.csv", "cases")
    links = {"as_of": "t", "known_at": ["events.seen"], "holdout": 0.3}
    assert lab.fit("cart", "cases", join=["events.id=cases.id"], **links).metrics["auc"] < 0.7
    lab.fit("cart", join=["events.id=t.id"], **links)
    with pytest.raises(DataError, match="rows from the future could count"):
        lab.db.predict("m", tmp_path / "main.csv")
