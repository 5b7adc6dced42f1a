"""A small synthetic shop with every shape of link, and its aggregates worked out row by row in Python."""

import math
import random
import statistics
from datetime import date, datetime, time, timedelta

from indb.derived.related.definition import Aggregate, Scale
from indb.derived.related.graph import link_graph
from indb.derived.related.options import RelatedOptions
from indb.derived.related.sql import add_aggregates
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

START, DAY = datetime(2024, 1, 1), 86_400.0
WINDOWS = (None, DAY, 3 * DAY)
COLUMNS = {
    "loans": "id INTEGER, customer_id INTEGER, at {as_of}",
    "customers": "customer_id INTEGER, region_id VARCHAR, amount DOUBLE, kind VARCHAR",
    "regions": "region_id VARCHAR, amount DOUBLE, kind VARCHAR",
    "outages": "region_id VARCHAR, at {known}, amount DOUBLE, kind VARCHAR",
    "tags": "customer_id INTEGER, amount DOUBLE, kind VARCHAR",
    "orders": "order_id INTEGER, customer_id BIGINT, at {known}, amount DOUBLE, kind VARCHAR",
    "lines": "order_id INTEGER, product_id INTEGER, amount DOUBLE, kind VARCHAR",
    "products": "product_id INTEGER, amount DOUBLE, kind VARCHAR",
    "refunds": "order_id INTEGER, at {known}, amount DOUBLE, kind VARCHAR",
}
LINKS = [
    ("loans", "customer_id", "customers"),
    ("customers", "region_id", "regions"),
    ("outages", "region_id", "regions"),
    ("tags", "customer_id", "customers"),
    ("orders", "customer_id", "customers"),
    ("lines", "order_id", "orders"),
    ("lines", "product_id", "products"),
    ("refunds", "order_id", "orders"),
]
OPTIONS = {
    "join": [f"{child}.{key}={parent}.{key}" for child, key, parent in LINKS],
    "known_at": ["outages.at", "orders.at", "refunds.at"],
    "as_of": "at",
}
PATHS = {
    "customers": [("customer_id", "customers")],
    "regions": [("customer_id", "customers"), ("region_id", "regions")],
    "outages": [("customer_id", "customers"), ("region_id", "outages")],
    "tags": [("customer_id", "tags")],
    "orders": [("customer_id", "orders")],
    "lines": [("customer_id", "orders"), ("order_id", "lines")],
    "products": [("customer_id", "orders"), ("order_id", "lines"), ("product_id", "products")],
    "refunds": [("customer_id", "orders"), ("order_id", "refunds")],
}
"""The joins from a loan to each table, as the key to follow and the table that it leads to."""


def shop(seed, as_of="TIMESTAMP", known="TIMESTAMP"):
    """Return the rows of each table. Times lie on a coarse grid, so that many are equal, and anything may be NULL."""
    draw = random.Random(seed)

    def sometimes(value):
        return None if draw.random() < 0.08 else value

    def moment(type_name):
        value = START + timedelta(hours=6 * draw.randrange(32))
        return sometimes(value.date() if type_name == "DATE" else value)

    def key(count):
        return sometimes(draw.randrange(count))

    def row(**keys):
        amount = draw.choice([*[round(draw.gauss(20, 30), 3)] * 20, 0.0, math.nan, math.inf])
        return keys | {"amount": sometimes(amount), "kind": sometimes(draw.choice(["a", "A", "O'Brien"]))}

    return {
        "loans": [{"id": i, "customer_id": key(7), "at": moment(as_of)} for i in range(30)],
        "customers": [row(customer_id=i, region_id=f"r{i % 4}" if i else None) for i in range(6)],
        "regions": [row(region_id=f"r{i}") for i in range(3)],
        "outages": [row(region_id=f"r{draw.randrange(4)}", at=moment(known)) for _ in range(20)],
        "tags": [row(customer_id=key(5)) for _ in range(15)],
        "orders": [row(order_id=i, customer_id=key(6), at=moment(known)) for i in range(50)],
        "lines": [row(order_id=key(55), product_id=key(6)) for _ in range(120)],
        "products": [row(product_id=i) for i in range(5)],
        "refunds": [row(order_id=key(50), at=moment(known)) for _ in range(60)],
    }


def load(lab, tables, as_of="TIMESTAMP", known="TIMESTAMP"):
    for name, rows in tables.items():
        types = dict(each.split() for each in COLUMNS[name].format(as_of=as_of, known=known).split(", "))
        values = ", ".join(f"({', '.join(_literal(row[column]) for column in types)})" for row in rows)
        casts = ", ".join(f'col{i}::{kind} AS "{column}"' for i, (column, kind) in enumerate(types.items()))
        lab.table(name, f"SELECT {casts} FROM (VALUES {values})")


def _literal(value):
    return q.literal(None if value is None else str(value)).sql()


def graph_of(lab, table="loans", **options):
    with lab.db._command() as engine:
        return link_graph(engine, engine.tables.relation(table), RelatedOptions(**options))


def every_aggregate(graph):
    """Return each function that applies to each route, with each window."""
    found, scale = [], Scale(0.0, 2)
    for reach in graph.reaches:
        route = reach.route
        is_timed = any("at" in graph.tables[hop.table].types for hop in route.hops)
        for window in WINDOWS if is_timed else [None]:
            found += [Aggregate(route, "count", window=window)]
            found += [
                Aggregate(route, each, "amount", window=window, scale=scale) for each in ("sum", "mean")
            ]
            found += [
                Aggregate(route, each, "kind", "a", window, is_category=True) for each in ("count", "share")
            ]
        found += [Aggregate(route, each, "amount", scale=scale) for each in ("min", "max", "spread")]
        if is_timed or reach.is_single:
            found += [
                Aggregate(route, "value", "amount"),
                Aggregate(route, "value", "kind", is_category=True),
            ]
        if is_timed:
            found += [Aggregate(route, each, unit=DAY) for each in ("since_first", "since_last")]
    return found


def computed(lab, graph, aggregates, table="loans", add=add_aggregates):
    """Return the aggregates of each main row as indb's SQL computes them, in the order of `id`."""
    with lab.db._command() as engine:
        steps = ScoringSteps(engine.tables.relation(table).table, engine.dialect)
        values = add(steps, aggregates, graph.tables, graph.as_of)
        return engine.rows(q.select(values, steps.query, order_by=[q.column("id")]))


def related_rows(tables, loan, table):
    """Return a loan's rows in a table, each with the times of the rows that lead to it."""
    found = [(loan, [])]
    for key, name in PATHS[table]:
        found = [
            (row, [*times, *([row["at"]] if "at" in row else [])])
            for before, times in found
            for row in tables[name]
            if row[key] is not None and row[key] == before[key]
        ]
    return found


def _midnight(day):
    return datetime.combine(day, time())


def _seconds_before(as_of, times):
    """Return how long before the loan a row became known, or None if it was not known by then."""
    if as_of is None or None in times:
        return None
    known = max(times)
    if type(known) is date:
        as_of, known = _midnight(as_of), _midnight(known)
    elif type(as_of) is date:
        as_of = _midnight(as_of)
    return (as_of - known).total_seconds() if known < as_of else None


def expected(tables, loan, aggregate):
    aged = [
        (_seconds_before(loan["at"], times) if times else 0.0, row)
        for row, times in related_rows(tables, loan, aggregate.route.table)
    ]
    aged = [(age, row) for age, row in aged if age is not None and age <= (aggregate.window or math.inf)]
    ages = [age for age, _ in aged]
    if aggregate.function == "value":
        aged = [(age, row) for age, row in aged if age == min(ages)]
    values = [row.get(aggregate.column) for _, row in aged]
    values = [each for each in values if isinstance(each, str) or (each is not None and math.isfinite(each))]
    match aggregate.function:
        case "count":
            return values.count(aggregate.level) if aggregate.level else len(aged)
        case "share":
            return values.count(aggregate.level) / len(aged) if aged else None
        case "sum":
            return math.fsum(values)
        case "mean":
            return statistics.fmean(values) if values else None
        case "spread":
            return statistics.stdev(values) if len(values) > 1 else None
        case "min":
            return min(values, default=None)
        case "max" | "value":
            return max(values, default=None)
        case "since_first":
            return max(ages) / DAY if ages else None
        case "since_last":
            return min(ages) / DAY if ages else None
