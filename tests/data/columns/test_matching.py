"""What is surely the same value is scored alike, and nothing else is."""

from datetime import UTC, datetime, timedelta

import pytest

from indb import DataError
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.engines.postgres.dialect import PostgresDialect
from tests.sqlgen.destinations import scored_in

GROWN = {"task": "regression", "prune": "none", "min_leaf": 1}


@pytest.fixture(params=["lab", "postgres"])
def anywhere(request):
    return request.getfixturevalue(request.param)


def fit_levels(lab, levels, **options):
    """Each level predicts its place, from 1. The first is the commonest, so a new value is predicted as 1."""
    index = f"CASE WHEN i % 2 = 0 THEN 1 ELSE 1 + i // 2 % {len(levels)} END"
    lab.table("t", f"SELECT {levels}[k] AS c, k AS y FROM (SELECT {index} AS k FROM range(600) r(i))")
    return lab.fit(**GROWN, **options)


def scored_everywhere(lab, values):
    """By predict, once the stored function and an export are seen to agree."""
    lab.table("s", f"SELECT i AS id, {values}[i + 1] AS c FROM range({len(values)}) r(i)")
    lab.db.predict("m", "s", into="o", replace=True, allow_unusable=True)
    sources = ["o", lab.scored_by_function("m", "s"), lab.native(lab.db.export("m", table="s"))]
    first, *others = (lab.column(f"SELECT prediction FROM {source} ORDER BY id") for source in sources)
    assert others == [first, first]
    return [round(each) for each in first]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (
            ["x", "north", "New York", "Öl"],
            {"NORTH": 2, " north  ": 2, "new york": 3, "ÖL": 4, "öl": 4, "nort": 1},
        ),
        (["x", "Yes", "yes", "No"], {"Yes": 2, "yes": 3, "YES": 1, "yes ": 3, "NO": 4}),
        (["x", "a", "a "], {"a": 2, "a ": 3, " a": 1, "A": 1}),
        (["0", "1", "01702", "2.50"], {"1.0": 2, " 1": 2, "1702": 3, "1702.0": 3, "2.5": 4, "1703": 1}),
        (["0", "7", "007"], {"7": 2, "007": 3, "07": 1, "007 ": 3}),
        (["0", "01", "12345678901234567"], {"12345678901234568": 1, "12345678901234567 ": 3}),
        (["0", "01", "02"], {1: 2, 2: 3, 3: 1}),
        (["0", "01", "02"], {1.0: 2, 2.0: 3, 2.5: 1}),
    ],
)
def test_another_spelling_matches_where_it_can_mean_only_one_level(anywhere, levels, expected):
    fit_levels(anywhere, levels, categorical="c")
    assert scored_everywhere(anywhere, list(expected)) == list(expected.values())


def test_words_do_not_arrive_as_numbers(lab):
    fit_levels(lab, ["north", "south", "1"])
    lab.table("s", "SELECT 1 AS c")
    with pytest.raises(DataError, match='"c" is INTEGER'):
        lab.db.predict("m", "s")


def test_a_spelling_that_training_pooled_stays_pooled(lab):
    level = "CASE WHEN i < 5 THEN 'K1' ELSE 'k' || i % 70 END"
    lab.table(
        "t", f"SELECT {level} AS c, CASE WHEN c IN ('k1', 'k2') THEN 9 ELSE 1 END AS y FROM range(1400) r(i)"
    )
    lab.fit(**GROWN)
    assert scored_everywhere(lab, ["k1", "K1", "K2"]) == [9, 1, 9]


@pytest.mark.parametrize("algorithm", ["cart", "linear"])
def test_null_codes_of_a_training_file_hold_for_a_table(anywhere, tmp_path, algorithm):
    rows = [
        (
            -200 if n % 5 == 0 else n % 7,
            "void" if n % 3 == 0 else "ab"[n % 2],
            "9999-12-31" if n % 11 == 0 else f"2024-01-{1 + n % 13:02}",
        )
        for n in range(600)
    ]
    lines = [f"{x},{c},{d},{(20 if x < 0 else x) + 5 * len(c) + int(d[-2:])}" for x, c, d in rows]
    (path := tmp_path / "t.csv").write_text("\n".join(["x,c,d,y", *lines]))
    anywhere.db.fit(path, target="y", name="m", algorithm=algorithm, null=["-200", "void", "9999-12-31"])
    coded = "(1, -200, 'void', DATE '9999-12-31', 50), (2, NULL, NULL, NULL, 50), (3, 1, 'a', DATE '2024-01-02', -200)"
    anywhere.table("s", f"FROM (VALUES {coded}) v(id, x, c, d, y)")
    anywhere.db.predict("m", "s", into="o")
    exported = anywhere.native(anywhere.db.export("m", table="s"))
    for source in ("o", anywhere.scored_by_function("m", "s"), exported):
        with_codes, with_nulls, _ = anywhere.column(f"SELECT prediction FROM {source} ORDER BY id")
        assert with_codes == with_nulls > 50
    assert anywhere.db.evaluate("m", "s").skipped_rows == {"a code for missing in y": 1}


@pytest.mark.parametrize(
    "value",
    [
        "DATE '2020-01-01' + i % 4",
        "TIMESTAMP '2020-01-01 10:00:00.123457' + to_hours(i % 4)",
        "TIMESTAMPTZ '2020-01-01 00:00:00.25+00' + to_hours(i % 4)",
        "['2020-01-01', 'infinity', '1600-02-29', '-infinity'][1 + i % 4]::DATE",
    ],
)
def test_dates_as_categories_and_classes_do_not_depend_on_the_session(lab, value):
    lab.rows("SET TimeZone = 'Asia/Kolkata'")
    lab.table("t", f"SELECT {value} AS c, c AS y FROM (SELECT range::INTEGER AS i FROM range(400))")
    assert lab.db.fit("t", target="y", name="m", categorical="c").metrics["accuracy"] == 1
    lab.rows("SET TimeZone = 'America/Lima'")
    assert lab.value("SELECT bool_and(prediction = y) FROM indb.predict_m('t')")
    assert lab.db.evaluate("m", "t").metrics["accuracy"] == 1


TEXTS = {
    "2024-02-29": datetime(2024, 2, 29),
    " 1900-03-01 ": datetime(1900, 3, 1),
    "2000-02": datetime(2000, 2, 1),
    "2100-12-31 23:59": datetime(2100, 12, 31, 23, 59),
    "1969-01-05T01:02:03.75Z": datetime(1969, 1, 5, 1, 2, 3),
    "2024-06-01T12:00:00+05:30": datetime(2024, 6, 1, 6, 30),
    "2024-06-01 12:00:00-03": datetime(2024, 6, 1, 15),
    "2024-06-01T12:00-0130": datetime(2024, 6, 1, 13, 30),
    "2024-13-01": None,
    "01/02/2024": None,
    "": None,
}


def test_iso_text_is_read_as_the_moment_that_it_spells(anywhere):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    written = [(start + timedelta(hours=7 * n)).isoformat() for n in range(60)]
    anywhere.table("t", f"SELECT {written}[i + 1] AS c, 7 * i AS y FROM range(60) r(i)")
    model = anywhere.db.fit("t", target="y", name="m", algorithm="linear", holdout=0)
    assert model.document()["features"] == {"c": "date or time"}
    dialect = PostgresDialect() if hasattr(anywhere, "server") else DuckDBDialect()
    value = model.predictor.features[0].number(dialect)
    anywhere.table("s", f"SELECT i AS id, {list(TEXTS)}[i + 1] AS c FROM range({len(TEXTS)}) r(i)")
    found = [row[0] for row in anywhere.db.sql(f"SELECT {dialect.render(value)} FROM s ORDER BY id").rows]
    assert found == [each and each.replace(tzinfo=UTC).timestamp() for each in TEXTS.values()]


def test_a_later_day_in_text_continues_the_trend(lab, tmp_path):
    day = "CASE WHEN i = 7 THEN 'soon' ELSE (DATE '2024-01-01' + (i % 50)::INTEGER)::VARCHAR END"
    lab.table("t", f"SELECT {day} AS c, 3 * (i % 50) AS y FROM range(500) r(i)")
    model = lab.db.fit("t", target="y", name="m", algorithm="linear", holdout=0)
    assert 'In c, 1 value is not a date and counts as missing: "soon".' in model.notes
    assert scored_everywhere(lab, ["2024-01-11", "2024-02-21"]) == [30, 153]
    (path := tmp_path / "new.csv").write_text("id,c\n1,2024-02-21\n")
    lab.db.predict("m", path, into="from_file")
    assert round(lab.value("SELECT prediction FROM from_file")) == 153


@pytest.mark.parametrize("dialect", ["sqlite", "mysql"])
@pytest.mark.sweep
def test_other_engines_read_values_alike(lab, dialect):
    moment = "(TIMESTAMP '2024-01-01' + to_hours(7 * i))::VARCHAR"
    lab.table(
        "t",
        f"""SELECT ['a', 'Yes', 'yes'][1 + i % 3] AS c, ['01', '020'][1 + i % 2] AS code, {moment} AS seen,
            DATE '2024-01-01' + (i % 5)::INTEGER AS day, i % 3 + 3 * (i % 2) + i / 50 + i % 5 AS y FROM range(300) r(i)""",
    )
    lab.db.fit("t", target="y", name="m", algorithm="linear", categorical="day")
    lab.table(
        "s",
        f"""SELECT i AS id, [' A', 'YES', 'yes ', 'Yes'][1 + i % 4] AS c, ['1', '20.0', '3'][1 + i % 3] AS code,
            {list(TEXTS)}[i + 1] AS seen, DATE '2024-01-01' + i::INTEGER AS day FROM range({len(TEXTS)}) r(i)""",
    )
    lab.db.predict("m", "s", into="o")
    found = scored_in(dialect, lab, "s", lab.db.export("m", dialect=dialect, table="s"))
    expected = dict(lab.rows("SELECT id, prediction FROM o"))
    assert {row["id"]: row["prediction"] for row in found} == pytest.approx(expected, abs=1e-8)
