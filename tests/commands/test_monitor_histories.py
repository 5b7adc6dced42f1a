"""`monitor` on aggregates that move as histories lengthen. All rows are synthetic."""

import pytest

from tests.lab import Lab

pytestmark = pytest.mark.sweep

# Customers arrive all through 600 days, and each buys at a rate of their own.
ORDERS = """SELECT * FROM (SELECT i AS order_id, i % 1500 AS customer_id,
    DATE '2023-01-01' + floor(600 * u(i, 1))::INTEGER AS placed_on, round(exp(2 + 2 * u(i, 2)), 2) AS total,
    if(u(i, 3) < 0.7, 'sale', 'return') AS kind FROM range(90000) r(i) WHERE u(i, 4) < u(i % 1500, 5) ** 2)
    WHERE placed_on >= DATE '2023-01-01' + floor(600 * u(customer_id, 6) ** 3)::INTEGER"""
SNAPSHOTS = """SELECT customer_id, day, count(*) FILTER (kind = 'sale') + sum(total) / 25 + max(total) / 5
    + min(total) / 3 + avg(total) / 3 + coalesce(stddev(total), 0) / 2 + (day - max(placed_on)) / 8
    + (day - min(placed_on)) / 10 AS y
    FROM (SELECT DATE '2023-03-01' + 30 * k::INTEGER AS day FROM range(12) r(k)) JOIN orders ON placed_on < day
    GROUP BY customer_id, day"""
SALES, TOTAL, RECENCY = (
    "count of orders where kind is sale",
    "sum of orders.total",
    "days since the last row of orders",
)


@pytest.fixture(scope="module")
def shop():
    with Lab() as lab:
        lab.table("orders", ORDERS)
        lab.table("t", SNAPSHOTS)
        related = {"join": "orders.customer_id=t.customer_id", "known_at": "orders.placed_on", "as_of": "day"}
        lab.fit("linear", "t", where="day < '2023-07-01'", **related)
        lab.table("later", "SELECT * EXCLUDE (y) FROM t WHERE day BETWEEN '2023-09-01' AND '2023-10-01'")
        yield lab


def verdicts(lab, orders):
    lab.table("changed", orders)
    return {
        each.feature: each.verdict for each in lab.db.monitor("m", "later", related="orders=changed").drift
    }


def test_no_aggregate_of_a_whole_history_drifts_by_time_alone(shop):
    found = shop.db.monitor("m", query="SELECT * EXCLUDE (y) FROM t", period="day")
    # Empty windows do become commoner, as lapsed customers pile up.
    columns = [
        each for each in found.drift if each.feature != "(score)" and "in the last" not in each.feature
    ]
    assert [each for each in columns if each.exceeds(0.1)] == []
    assert {each.feature for each in found.drift if each.verdict == "time"} >= {SALES, TOTAL, RECENCY}


@pytest.mark.parametrize(
    ("orders", "column"),
    [
        ("SELECT * REPLACE (if(kind = 'sale', 'order', kind) AS kind) FROM orders", SALES),
        ("SELECT * REPLACE (100 * total AS total) FROM orders", TOTAL),
        ("SELECT * REPLACE (total / 100 AS total) FROM orders", TOTAL),
        ("SELECT * REPLACE (-total AS total) FROM orders", TOTAL),
        ("FROM orders WHERE placed_on < '2023-07-01'", RECENCY),
    ],
)
def test_a_collapse_or_a_jump_is_drift(shop, orders, column):
    found = verdicts(shop, orders)
    assert found[column] == "drifted" and found["(score)"] != "time"
