"""A synthetic shop, with a parent, children and grandchildren, and an aggregate of each kind."""

from indb.derived.related.definition import Aggregate, Hop, Route

LINKS = {
    "join": ["offers.buyer=buyers.buyer", "orders.buyer=buyers.buyer", "items.order_id=orders.order_id"],
    "known_at": ["orders.placed_at"],
    "as_of": "sent_on",
}
RELATED = ("buyers", "orders", "items")


def make_shop(lab):
    """Make 60 buyers, their orders and items, and offers whose `y` depends on all three. Ten buyers never order."""
    lab.table(
        "buyers",
        "SELECT i AS buyer, ['gold', 'Gold', 'plain'][1 + i % 3] AS tier, u(i, 1) < 0.5 AS is_member, "
        "DATE '2020-01-01' + (900 * u(i, 2))::INTEGER AS joined_on FROM range(60) r(i)",
    )
    lab.table(
        "orders",
        "SELECT i AS order_id, i % 50 AS buyer, round(100 * u(i, 3), 2) AS total, u(i, 4) < 0.3 AS is_gift, "
        "TIMESTAMP '2023-01-01' + INTERVAL (floor(8000 * u(i, 5))::INTEGER) HOUR AS placed_at, "
        "['web', 'shop'][1 + (u(i, 6) < 0.4)::INTEGER] AS channel FROM range(600) r(i)",
    )
    lab.table("items", "SELECT i % 600 AS order_id, floor(9 * u(i, 7)) AS pieces FROM range(1000) r(i)")
    before = "FROM orders WHERE orders.buyer = o.buyer AND placed_at < sent_on"
    lab.table(
        "offers",
        f"SELECT o.*, (SELECT coalesce(avg(total), 50) {before}) / 10 + 2 * (tier = 'gold')::INTEGER + u(id, 8) "
        f"+ (SELECT coalesce(avg(pieces), 4) FROM items WHERE order_id IN (SELECT order_id {before})) AS y "
        "FROM (SELECT i AS id, i % 60 AS buyer, DATE '2023-03-01' + (270 * u(i, 9))::INTEGER AS sent_on, "
        "u(i, 10) AS discount FROM range(300) r(i)) o JOIN buyers USING (buyer)",
    )


def fit_shop(lab, algorithm="linear", **options):
    return lab.fit(algorithm, "offers", key="id", **LINKS | options)


def every_aggregate():
    buyers, orders = (Route((Hop("buyer", table, "buyer"),)) for table in ("buyers", "orders"))
    items = Route((*orders.hops, Hop("order_id", "items", "order_id")))
    month, day = 30 * 86_400.0, 86_400.0
    return [
        *(Aggregate(orders, each, "total") for each in ("sum", "mean", "min", "max", "spread", "value")),
        *(Aggregate(orders, each, "total", window=month) for each in ("sum", "mean", "spread")),
        *(Aggregate(orders, each, "channel", "web", is_category=True) for each in ("count", "share")),
        *(Aggregate(orders, each, unit=day) for each in ("since_first", "since_last")),
        Aggregate(orders, "count", window=month),
        Aggregate(orders, "mean", "is_gift"),
        Aggregate(orders, "share", "is_gift", "true", is_category=True),
        Aggregate(items, "count"),
        Aggregate(items, "mean", "pieces", window=month),
        Aggregate(buyers, "value", "is_member"),
        Aggregate(buyers, "age", "joined_on", unit=day),
    ]


def predictions(lab, source):
    return lab.column(f"SELECT prediction FROM {source} ORDER BY id")


def predicted(lab, table="offers", model="m", **options):
    lab.db.predict(model, table, into="scored", replace=True, **options)
    return predictions(lab, "scored")
