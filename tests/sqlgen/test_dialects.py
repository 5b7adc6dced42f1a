"""An exported query gives the scores that indb gives, or the export is refused."""

import re

import pytest
import sqlglot
from sqlglot import exp

from indb import DatabaseError, UsageError
from indb.engines.dialects import EXPORT_DIALECTS, TESTED_DIALECTS, dialect_named
from indb.sqlgen import expr as q
from tests.engines.models import fit_quickly
from tests.sqlgen.destinations import DESTINATIONS, DIALECTS, assert_scores_alike, in_sqlite, scored_in
from tests.sqlgen.tables import FEATURES, ROWS

CHECKED = DIALECTS[1:]


@pytest.mark.parametrize("dialect", DESTINATIONS)
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("svm", {"kernel": "sigmoid", "where": "id < 30"}),
        ("svm", {"kernel": "poly", "where": "id < 30", "target": "amount", "task": "regression"}),
        ("logistic", {"costs": "true=3", "log": "a", "categorical": "b"}),
        ("bayes", {"target": "c", "features": "a,b,amount,flag"}),
        ("boost", {"target": "amount", "task": "regression", "categorical": "b"}),
    ],
)
def test_other_kernels_and_options_score_alike(lab, dialect, algorithm, options):
    lab.table("t", ROWS)
    fit_quickly(lab.db, algorithm, **({"features": FEATURES} | options))
    assert_scores_alike(lab, dialect)


def fit_whole_tree(lab, values, algorithm="cart", **options):
    """Neighbouring values have other classes, so that to misread one changes its prediction."""
    lab.table("t", f"SELECT i AS id, {values} AS x, i % 2 AS y FROM range(240) r(i)")
    lab.fit(algorithm, features="x", prune="none", **options)


@pytest.mark.parametrize("dialect", DESTINATIONS)
@pytest.mark.parametrize(
    "values",
    [
        "TIMESTAMP '1969-12-31 23:59:59.5' + to_milliseconds(i % 6 * 250)",
        "TIMESTAMPTZ '2021-03-28 00:59:59.5+00' + to_milliseconds(i % 6 * 250)",
        "TIME '12:00:00' + to_milliseconds(i % 6 * 250)",
        "[' 1.5', '2', '2.5e0 ', '+3', '.4e1', '5.'][1 + i % 6]",
        "(0.1 * (i % 6))::FLOAT",
    ],
    ids=["timestamp", "zoned", "time", "numeral", "float"],
)
def test_each_type_of_column_is_read_alike(lab, dialect, values):
    fit_whole_tree(lab, values)
    if values.startswith("TIME ") and dialect in ("trino", "clickhouse"):
        with pytest.raises(DatabaseError, match=f"{dialect}: it needs the microseconds of a time"):
            lab.db.export("m", dialect=dialect)
    else:
        assert_scores_alike(lab, dialect)


@pytest.mark.parametrize("dialect", DESTINATIONS)
def test_text_that_is_no_number_is_missing(lab, dialect):
    lab.table("t", "SELECT i AS id, (i / 8)::VARCHAR AS x, i + u(i, 1) AS y FROM range(200) r(i)")
    lab.db.fit("t", name="m", target="y", algorithm="linear", features="x", holdout=0)
    odd = "['3', '', ' ', '12abc', '-', '1,5', '0x10', '4' || chr(10), NULL, '1e-999', '1e999', '-2e308', '99e307']"
    lab.table("odd", f"SELECT i AS id, {odd}[i + 1] AS x FROM range(13) r(i)")
    assert_scores_alike(lab, dialect, "odd")


@pytest.mark.parametrize("dialect", DESTINATIONS)
def test_text_with_a_large_exponent_is_still_a_number(lab, dialect):
    lab.table("t", "SELECT (i % 3)::VARCHAR || '.5' AS x, (i % 3 = 2)::INTEGER AS y FROM range(90) r(i)")
    lab.db.fit("t", name="m", target="y", features="x", holdout=0)
    large = "['1e99', '12345e200', '9.9E+307', '1.7e308', '1e-299', '1e309', repeat('9', 90)]"
    lab.table("odd", f"SELECT i AS id, {large}[i + 1] AS x FROM range(7) r(i)")
    assert_scores_alike(lab, dialect, "odd")
    assert lab.column("SELECT prediction FROM expected ORDER BY id") == [1, 1, 1, 1, 0, 0, 1]


@pytest.mark.parametrize("dialect", DESTINATIONS)
@pytest.mark.parametrize(
    ("values", "options", "odd"),
    [
        ("['Red', 'Öl', '007', '1.5'][1 + i % 4]", {}, "[' red', 'RED ', 'öl', '7', '1.50', 'Ol', '', NULL]"),
        (
            "DATE '1969-12-30' + (i % 4)::INTEGER",
            {"categorical": "x"},
            "[DATE '1970-01-01', DATE '1969-12-31', NULL]",
        ),
        (
            "strftime(TIMESTAMP '2020-02-28' + to_hours(7 * i), '%Y-%m-%dT%H:%M:%S+02:00')",
            {},
            "['2020-03-01', ' 2020-02-29 10:30Z', '2020-04-01T00:00:07.5-0330', '2020-03', '', 'x', NULL]",
        ),
        ("if(i % 10 = 0, -200, i)", {"null": "-200"}, "[-200, 3, 200, NULL]"),
    ],
    ids=["respelled", "dates as levels", "dates as text", "null codes"],
)
def test_values_are_read_as_training_read_them(lab, tmp_path, dialect, values, options, odd):
    lab.table("t", f"SELECT {values} AS x, i / 50 + i % 4 AS y FROM range(200) r(i)")
    source = "t"
    if "null" in options:
        source = tmp_path / "t.csv"
        lab.rows(f"COPY t TO '{source}'")
    lab.db.fit(source, name="m", target="y", algorithm="linear", features="x", holdout=0, **options)
    lab.table("odd", f"SELECT i AS id, {odd}[i + 1] AS x FROM range(8) r(i)")
    assert_scores_alike(lab, dialect, "odd")


@pytest.mark.parametrize("dialect", DESTINATIONS)
def test_an_input_named_like_an_output_is_kept_apart(lab, dialect):
    lab.table("t", f"SELECT *, id + 7 AS prediction, id AS t FROM ({ROWS})")
    fit_quickly(lab.db, "cart")
    rows = scored_in(dialect, lab, "t", assert_scores_alike(lab, dialect))
    assert all(row["input_prediction"] == row["id"] + 7 for row in rows)


def case_depth(node):
    return isinstance(node, exp.Case) + max(map(case_depth, node.iter_expressions()), default=0)


def test_a_very_deep_case_takes_several_steps_in_tsql(lab):
    lab.table("t", "SELECT i AS x FROM range(36) r(i)")
    value = q.literal(35)
    for level in reversed(range(35)):
        value = q.when(q.gt(q.column("x"), level), value, level)
    query = dialect_named("tsql", []).render(q.select([q.column("x"), q.named(value, "y")], q.table("t")))
    assert case_depth(sqlglot.parse_one(query, dialect="tsql")) == 10
    assert [row["y"] - row["x"] for row in scored_in("tsql", lab, "t", query)] == [0] * 36


@pytest.mark.sweep
def test_tsql_gets_no_deep_case_and_no_condition_as_a_value(lab):
    # Each split can only peel off the highest value that is left, so the tree is a chain.
    columns = "i AS id, if(i % 50 = 0, NULL, i % 16) AS a, i % 3 = 0 AS flag, i % 2 = 0 AS y"
    lab.table("t", f"SELECT {columns}, 1.5 ** (i % 16) AS w FROM range(640) r(i)")
    lab.db.fit("t", name="m", algorithm="c45", features="a,flag", weight="w", prune="none", holdout=0)
    assert case_depth(sqlglot.parse_one(lab.db.export("m", dialect="snowflake"), "snowflake")) > 10
    query = assert_scores_alike(lab, "tsql")
    tree = sqlglot.parse_one(query, dialect="tsql")
    assert case_depth(tree) <= 10 and not re.search("TRUE|FALSE", query)
    for condition in tree.find_all(exp.Predicate):
        while isinstance(condition.parent, exp.Paren | exp.Connector | exp.Not):
            condition = condition.parent
        assert isinstance(condition.parent, exp.If) and condition.arg_key == "this"


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("bigquery", r"WHEN 'O\'Brien'"),
        ("snowflake", 'COLLATE(CAST("t"."c" AS VARCHAR), \'\')'),
        ("redshift", "WHEN 'a |'"),
        ("redshift", "(('a' || CHR(92)) || 'b|')"),
        ("tsql", "WHEN N'a |'"),
        ("tsql", "WHEN N'是😀|'"),
    ],
)
def test_levels_are_compared_exactly_where_duckdb_cannot_show_it(lab, dialect, expected):
    lab.table("t", ROWS)
    fit_quickly(lab.db, "bayes")
    query = lab.db.export("m", dialect=dialect)
    assert expected in query


@pytest.mark.parametrize("dialect", CHECKED)
@pytest.mark.parametrize(
    "value",
    [q.call("epoch", 1), q.bit_and(1, 2), q.cast(1, "UUID"), exp.TimeToUnix(this=q.column("x"))],
    ids=["function", "operator", "type", "node"],
)
def test_what_was_not_checked_is_refused(dialect, value):
    with pytest.raises(DatabaseError, match=f"cannot be written for {dialect}: it needs"):
        dialect_named(dialect, []).render(q.select([value]))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_time_of_day_with_a_zone_is_refused(lab, dialect):
    fit_whole_tree(lab, "TIMETZ '12:00:00+02' + to_hours(i % 2)")
    with pytest.raises(DatabaseError, match="zone"):
        lab.db.export("m", dialect=dialect)


@pytest.mark.parametrize("dialect", CHECKED)
def test_times_as_categories_are_refused(lab, dialect):
    fit_whole_tree(lab, "TIME '12:00:00' + to_hours(i % 2)", categorical="x")
    with pytest.raises(DatabaseError, match='the levels of "x" depend on how a TIME is written'):
        lab.db.export("m", dialect=dialect)


@pytest.mark.sweep
def test_a_query_beyond_the_engines_limits_is_refused(lab):
    lab.table("t", ROWS)
    fit_quickly(
        lab.db, "forest", features=FEATURES, target="amount", task="regression", trees=200, max_depth=30
    )
    with pytest.raises(DatabaseError, match="cannot be written for clickhouse: the query has") as refusal:
        lab.db.export("m", dialect="clickhouse")
    assert "smaller model" in refusal.value.remedy


def test_names_fit_the_engine(lab):
    lab.table(
        "t",
        "SELECT i % 3 AS x, i AS \"a.b\", ['1.5', '1,5', repeat('z', 400)][1 + x] AS y FROM range(90) r(i)",
    )
    lab.db.fit("t", name="m", features="x", holdout=0)
    with pytest.raises(DatabaseError, match=r'cannot have the name "a\.b"'):
        lab.db.export("m", dialect="bigquery")
    names = sqlglot.parse_one(
        lab.db.export("m", dialect="bigquery", keep="x"), dialect="bigquery"
    ).named_selects
    assert names[3:5] == ["probability_1_5", "probability_1_5_2"] and len(names[5]) <= 300


def test_sqlite_does_not_read_an_absent_column_as_text(lab):
    fit_whole_tree(lab, "i % 6")
    lab.table("other", "SELECT 1 AS id")
    query = lab.db.export("m", dialect="sqlite", keep="id").replace('"t" AS "t"', '"other" AS "t"')
    with pytest.raises(Exception, match=r"no such column: t\.x"):
        in_sqlite(lab, "other", query)


def test_only_checked_dialects_are_offered(lab):
    fit_whole_tree(lab, "i % 6")
    for dialect in EXPORT_DIALECTS:
        assert ("not executed" in lab.db.export("m", dialect=dialect)) == (dialect not in TESTED_DIALECTS)
    with pytest.raises(UsageError, match='does not write the dialect "oracle"'):
        lab.db.export("m", dialect="oracle")
    with pytest.raises(UsageError, match='Did you mean "postgres"'):
        lab.db.export("m", dialect="postgers")
