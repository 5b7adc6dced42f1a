"""The SQL of the aggregates equals a brute-force answer on every engine, and sees nothing from the future."""

import copy
import statistics
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indb.derived.related.definition import Aggregate, Scale
from indb.derived.related.describing import readable_sql
from indb.derived.related.sql import add_matches
from tests.derived.related.brute_force import (
    DAY,
    OPTIONS,
    PATHS,
    START,
    computed,
    every_aggregate,
    expected,
    graph_of,
    load,
    shop,
)
from tests.lab import Lab

TYPES = [("TIMESTAMP", "TIMESTAMP"), ("TIMESTAMP", "DATE"), ("DATE", "TIMESTAMP"), ("DATE", "DATE")]
BERLIN_MONTHS = "make_timestamptz(2024, 1 + i, 1, 0, 0, 0, 'Europe/Berlin')"
PAYMENTS = {"join": ["payments.k=loans.k"], "known_at": ["payments.t"], "as_of": "t"}


def assert_equal_to_brute_force(lab, seed, as_of, known):
    tables = shop(seed, as_of, known)
    load(lab, tables, as_of, known)
    graph = graph_of(lab, **OPTIONS)
    assert {each.route.table for each in graph.reaches} == set(PATHS)
    aggregates = every_aggregate(graph)
    for loan, values in zip(tables["loans"], computed(lab, graph, aggregates), strict=True):
        for aggregate, value in zip(aggregates, values, strict=True):
            assert value == pytest.approx(expected(tables, loan, aggregate), abs=1e-6), (loan, aggregate)
    routes = [each.route for each in graph.reaches]
    for loan, found in zip(tables["loans"], computed(lab, graph, routes, add=add_matches), strict=True):
        assert list(map(bool, found)) == [
            expected(tables, loan, Aggregate(each, "count")) > 0 for each in routes
        ]


@pytest.mark.parametrize(("as_of", "known"), TYPES)
def test_duckdb_equals_brute_force(lab, as_of, known):
    assert_equal_to_brute_force(lab, TYPES.index((as_of, known)), as_of, known)


@pytest.mark.parametrize(("as_of", "known"), TYPES[:2])
def test_postgres_equals_brute_force(postgres, as_of, known):
    assert_equal_to_brute_force(postgres, 5, as_of, known)


def test_spark_equals_brute_force(spark):
    """Spark's timestamps have a zone, so a date beside one would get a margin that the brute force does not know."""
    assert_equal_to_brute_force(spark, 6, "TIMESTAMP", "TIMESTAMP")


def with_another_future(tables, other, moment):
    """Replace all that is not known before a moment by the same part of another shop, which adds, changes and
    deletes rows. The lines of an order are as late as the order."""

    def is_past(row):
        return row["at"] is not None and row["at"] < moment

    changed = copy.deepcopy(tables)
    kept_orders = {row["order_id"] for row in tables["orders"] if is_past(row)}
    for name in ("outages", "orders", "refunds"):
        later = [row for row in other[name] if not is_past(row)]
        if name == "orders":
            later = [row for row in later if row["order_id"] not in kept_orders]
        changed[name] = [*filter(is_past, tables[name]), *later]
    changed["lines"] = [row for row in tables["lines"] if row["order_id"] in kept_orders]
    changed["lines"] += [row for row in other["lines"] if row["order_id"] not in kept_orders]
    return changed


@pytest.mark.sweep
def test_rows_at_or_after_a_main_rows_time_change_none_of_its_features():
    with Lab() as lab:
        load(lab, shop(0))
        graph = graph_of(lab, **OPTIONS)
        aggregates = [each for each in every_aggregate(graph) if len(PATHS[each.route.table]) < 3]

        @given(seed=st.integers(0, 10**6), hours=st.integers(8, 28).map(lambda steps: 6 * steps))
        def check(seed, hours):
            tables, moment = shop(seed), START + timedelta(hours=hours)
            tables["loans"][0]["at"] = moment
            results = []
            for each in (tables, with_another_future(tables, shop(seed + 1), moment)):
                load(lab, each)
                results.append(computed(lab, graph, aggregates))
            for loan, before, after in zip(tables["loans"], *results, strict=True):
                if loan["at"] is None or loan["at"] <= moment:
                    assert before == after

        check()


def counted(lab, as_of, *known):
    """Return how many payments with these times count for a loan made at `as_of`. Times are written in SQL."""
    lab.table("loans", f"SELECT 1 AS id, 1 AS k, {as_of} AS t")
    lab.table("payments", f"SELECT 1 AS k, unnest([{', '.join(known)}]) AS t")
    graph = graph_of(lab, **PAYMENTS)
    return computed(lab, graph, [Aggregate(graph.reaches[0].route, "count")])[0][0]


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("as_of", "last_counted", "first_ignored"),
    [
        ("TIMESTAMP '2024-03-02 12:00'", "TIMESTAMP '2024-03-02 11:59:59.999999'", "'2024-03-02 12:00'"),
        ("TIMESTAMP '2024-03-02 23:59'", "DATE '2024-03-01'", "'2024-03-02'"),
        ("DATE '2024-03-02'", "TIMESTAMP '2024-03-01 23:59:59'", "'2024-03-02 00:00'"),
        ("DATE '1960-03-02'", "DATE '1960-03-01'", "'1960-03-02'"),
        (
            "TIMESTAMPTZ '2024-03-02 12:00:00+02'",
            "TIMESTAMPTZ '2024-03-02 04:59:00-05'",
            "'2024-03-02 05:00:00-05'",
        ),
        # A time without a zone may be from any zone.
        ("TIMESTAMP '2024-03-02 14:00'", "TIMESTAMPTZ '2024-03-01 23:59:00+00'", "'2024-03-02 00:00:00+00'"),
        ("TIMESTAMPTZ '2024-03-02 14:00:00+00'", "TIMESTAMP '2024-03-01 23:59'", "'2024-03-02 00:00'"),
        ("2024", "2023", "2024"),
    ],
)
def test_a_row_counts_only_strictly_before(lab, as_of, last_counted, first_ignored):
    lab.rows("SET TimeZone = 'Pacific/Auckland'")
    assert counted(lab, as_of, last_counted, first_ignored, "NULL") == 1


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("type_name", "zone", "expected"),
    [("TIMESTAMP", "", 8), ("TIMESTAMPTZ", " Europe/Berlin", 7), ("TIMESTAMPTZ", " America/Denver", 8)],
)
def test_timestamps_that_are_all_midnights_are_days(lab, type_name, zone, expected):
    """Summer time starts within these days. With a zone, the margin may cost the day before as well."""
    days = [f"{type_name} '2024-03-{day:02} 00:00:00{zone}'" for day in range(4, 16)]
    assert counted(lab, f"{type_name} '2024-03-12 10:00:00{zone}'", *days) == expected
    graph = graph_of(lab, **PAYMENTS)
    shown = readable_sql(Aggregate(graph.reaches[0].route, "count"), graph.tables, graph.as_of)
    assert lab.value(f"SELECT ({' '.join(shown)}) FROM loans AS this") == expected
    assert "only once its day is over" in graph.notes[0]
    assert counted(lab, f"{type_name} '2024-03-12 00:00:00{zone}'", *days) == 8
    assert graph_of(lab, **PAYMENTS).notes == []


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("times", "within", "after"),
    [
        ("make_date(2024, 1 + i, 1)", "DATE '2024-05-31'", "DATE '2024-06-01'"),
        (
            "make_date(2024, 1 + i, 1)::TIMESTAMP",
            "TIMESTAMP '2024-05-31 23:00'",
            "TIMESTAMP '2024-06-01 01:00'",
        ),
        ("make_date(2024, 1 + i, 1)::TIMESTAMP", "DATE '2024-05-31'", "DATE '2024-06-02'"),
        (BERLIN_MONTHS, "TIMESTAMPTZ '2024-05-31 00:00:00+02'", "TIMESTAMPTZ '2024-06-02 00:00:00+02'"),
        (BERLIN_MONTHS, "DATE '2024-05-31'", "DATE '2024-06-01'"),
        ("make_date(2020 + i, 1, 1)", "DATE '2024-12-31'", "DATE '2025-01-02'"),
        ("DATE '2024-01-01' + 7 * i::INTEGER", "DATE '2024-02-04'", "DATE '2024-02-05'"),
        ("1704067200 + 86400 * i", "1704067199 + 86400 * 5", "1704067200 + 86400 * 5"),
        ("45000 + i", "45004.9", "45005.1"),
    ],
)
def test_a_row_stamped_with_the_start_of_its_period_counts_once_that_is_over(lab, times, within, after):
    lab.table("loans", f"SELECT 1 AS id, 1 AS k, {within} AS t UNION ALL SELECT 2, 1, {after}")
    lab.table("payments", f"SELECT 1 AS k, {times} AS t FROM range(9) r(i)")
    graph = graph_of(lab, **PAYMENTS)
    count = Aggregate(graph.reaches[0].route, "count")
    shown = " ".join(readable_sql(count, graph.tables, graph.as_of))
    assert (
        computed(lab, graph, [count])
        == lab.rows(f"SELECT ({shown}) FROM loans this ORDER BY id")
        == [(4,), (5,)]
    )
    assert "is over" in graph.notes[0]


def test_a_few_stray_days_do_not_hide_that_the_others_are_months(lab):
    months = [f"DATE '2023-0{month}-01'" for month in range(1, 6)] * 10
    assert counted(lab, "DATE '2023-03-20'", *months, "DATE '2023-04-17'") == 20


def test_times_that_are_said_to_be_exact_count_at_once(lab):
    assert counted(lab, "DATE '2023-03-20'", *(f"DATE '2023-0{month}-01'" for month in range(1, 6))) == 2
    assert "--exact-times payments" in graph_of(lab, **PAYMENTS).notes[0]
    graph = graph_of(lab, **PAYMENTS, exact_times=["payments"])
    assert computed(lab, graph, [Aggregate(graph.reaches[0].route, "count")]) == [(3,)]


def test_months_beside_months_need_no_delay(lab):
    assert counted(lab, "DATE '2023-03-01'", *(f"DATE '2023-0{month}-01'" for month in range(1, 6))) == 2


def test_many_midnights_among_timestamps_are_days_unless_a_schedule_explains_them(lab):
    as_of, start = "TIMESTAMP '2024-03-02 10:00'", "TIMESTAMP '2024-03-01'"
    every_six_hours = [f"{start} + INTERVAL {6 * step} HOUR" for step in range(100)]
    assert counted(lab, as_of, *every_six_hours) == 6
    scattered = [f"{start} + INTERVAL {7 * step + 1} MINUTE" for step in range(100)]
    assert counted(lab, as_of, *scattered, *["TIMESTAMP '2024-03-02'"] * 20) == 100


def test_an_endless_time_is_no_time(lab):
    assert counted(lab, "DATE '2024-03-02'", "DATE '2024-01-01'", "'infinity'", "'-infinity'") == 1


def test_a_day_that_a_timestamp_inherits_stands_for_its_end(lab):
    lab.table(
        "loans",
        "SELECT i AS id, 1 AS k, TIMESTAMP '2024-03-01 20:00' + i * INTERVAL 8 HOUR AS t FROM range(2) r(i)",
    )
    lab.table("orders", "SELECT i AS order_id, 1 AS k, DATE '2024-03-01' AS t FROM range(2) r(i)")
    lab.table("refunds", "SELECT 0 AS order_id, TIMESTAMP '2024-03-01 09:00' AS t FROM range(2)")
    join = ["orders.k=loans.k", "refunds.order_id=orders.order_id"]
    graph = graph_of(lab, join=join, known_at=["orders.t", "refunds.t"], as_of="t")
    assert computed(lab, graph, [Aggregate(graph.reaches[1].route, "count")]) == [(0,), (2,)]


def test_a_huge_early_value_leaves_a_later_window_exact(lab):
    lab.table("loans", "SELECT 1 AS id, 1 AS k, DATE '2024-03-10' AS t")
    rows = "(DATE '2020-01-01', 1e300), ('2024-03-08', 0.1), ('2024-03-09', 0.2)"
    lab.table("payments", f"SELECT 1 AS k, * FROM (VALUES {rows}) v(t, amount)")
    graph = graph_of(lab, **PAYMENTS)
    total = Aggregate(graph.reaches[0].route, "sum", "amount", window=7 * DAY)
    assert computed(lab, graph, [total]) == [(pytest.approx(0.3, abs=1e-10),)]


def test_the_spread_of_values_near_a_billion_is_right(lab):
    amounts = [1e9 + each for each in (0.5, 1.25, -0.75, 2.0)]
    lab.table("loans", "SELECT 1 AS id, 1 AS k, 9 AS t")
    lab.table("payments", f"SELECT 1 AS k, 1 AS t, unnest({amounts}::DOUBLE[]) AS amount")
    graph = graph_of(lab, **PAYMENTS)
    aggregates = [
        Aggregate(graph.reaches[0].route, each, "amount", scale=Scale(1e9, 1)) for each in ("spread", "mean")
    ]
    [(spread, mean)] = computed(lab, graph, aggregates)
    assert (spread, mean) == (pytest.approx(statistics.stdev(amounts)), statistics.fmean(amounts))
