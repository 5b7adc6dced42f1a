"""Values are read alike whatever the session's time zone or the column's collation."""

from datetime import UTC, datetime

import pytest

from indb.engines.dialects import dialect_named
from indb.sqlgen import expr as q

# The second does not exist on Berlin's clocks, and the third is before the Gregorian calendar.
MOMENTS = ["2020-06-01 12:00:00.25", "2021-03-28 02:30:00", "1500-01-01 00:00:00"]
ZONES = ["UTC", "Europe/Berlin", "America/St_Johns"]


def assert_seconds_ignore_the_zone(name, set_zone, fetch):
    dialect, columns, expected = dialect_named(name, []), [], []
    for text in MOMENTS:
        for type_name, written in [
            ("TIMESTAMP", text),
            ("TIMESTAMPTZ", f"{text}+02:00"),
            ("DATE", text[:10]),
        ]:
            columns.append(dialect.seconds(q.cast(q.literal(written), type_name), "timestamp"))
            moment = datetime.fromisoformat(written)
            expected.append(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    for zone in ZONES:
        set_zone(zone)
        assert list(fetch(dialect.render(q.select(columns)))[0]) == expected


def test_duckdbs_seconds_ignore_the_time_zone(lab):
    assert_seconds_ignore_the_zone("duckdb", lambda zone: lab.rows(f"SET TimeZone = '{zone}'"), lab.rows)


@pytest.mark.parametrize("zone", ZONES)
def test_a_time_of_day_is_read_off_its_own_clock(lab, zone):
    lab.rows(f"SET TimeZone = '{zone}'")
    dialect = dialect_named("duckdb", [])
    seconds = dialect.seconds(q.cast(q.literal("12:00:00+02"), "TIMETZ"), "time")
    assert lab.value(dialect.render(q.select([seconds]))) == 12 * 3600


def test_sparks_seconds_ignore_the_time_zone(spark):
    assert_seconds_ignore_the_zone(
        "spark",
        lambda zone: spark.server.conf.set("spark.sql.session.timeZone", zone),
        lambda query: spark.server.sql(query).collect(),
    )


@pytest.mark.parametrize("levels", [3, 12])
def test_spark_keeps_apart_levels_that_a_collation_joins(spark, levels):
    names = ["a", "A", "a ", *"bBcCdDeEf"][:levels]
    value = f"element_at(array({', '.join(map(repr, names))}), CAST(id % {levels} AS INT) + 1)"
    spark.server.sql(
        f"CREATE TABLE t USING parquet AS SELECT {value} COLLATE UTF8_LCASE_RTRIM AS g, "
        f"if(id % {levels} = 0, 'p', 'P') COLLATE UTF8_LCASE AS y FROM range(0, 240, 1, 1)"
    )
    model = spark.db.fit("t", name="m", target="y", prune="none", holdout=0)
    assert sorted(model.predictor.features[0].levels) == sorted(names)
    assert spark.db.evaluate("m", "t").metrics["accuracy"] == 1 and model.target.labels == ["P", "p"]
