"""Finding each link's direction and the routes to related tables, and refusing bad links."""

import pytest

from indb.core.errors import DataError, UsageError
from indb.derived.related.definition import Aggregate
from tests.derived.related.bank import HISTORY, added_names, make_bank
from tests.derived.related.brute_force import OPTIONS, computed, graph_of, load, shop


def shapes(graph):
    return {each.label: (each.is_single, each.counted_table) for each in graph.reaches}


@pytest.mark.all_cases
@pytest.mark.parametrize("is_reversed", [False, True])
def test_directions_come_from_the_keys_and_not_from_the_spelling(lab, is_reversed):
    load(lab, shop(0))
    join = ["=".join(each.split("=")[::-1]) if is_reversed else each for each in OPTIONS["join"]]
    assert shapes(graph_of(lab, **OPTIONS | {"join": join})) == {
        "customers": (True, "customers"),
        "regions": (True, "regions"),
        "products": (False, "lines"),
        **{name: (False, name) for name in ("outages", "tags", "orders", "lines", "refunds")},
    }


def test_a_parent_with_a_repeated_key_is_pointed_out(lab):
    make_bank(lab, "1", loans=50)
    lab.rows("INSERT INTO customers FROM customers LIMIT 1")
    note = graph_of(lab, **HISTORY).notes[-1]
    assert note.startswith("A few values of customers.customer_id repeat")


def test_a_quoted_key_may_hold_an_equals_sign(lab):
    for name in ("loans", "notes"):
        lab.table(name, 'SELECT 1 AS "a=b"')
    assert graph_of(lab, join=['notes."a=b"=loans."a=b"']).keys[0].name == "a=b"


def test_two_links_to_one_parent_are_two_routes_with_their_own_names(lab):
    lab.table("teams", "SELECT i AS team, i * 2 AS budget FROM range(5) r(i)")
    lab.table("goals", "SELECT i % 4 AS team FROM range(10) r(i)")
    lab.table("games", "SELECT i AS id, i % 2 AS home, 3 + i % 2 AS away FROM range(4) r(i)")
    join = ["games.home=teams.team", "games.away=teams.team", "goals.team=teams.team"]
    graph = graph_of(lab, "games", join=join)
    routes = {each.label: each.route for each in graph.reaches}
    assert set(routes) == {"teams by home", "teams by away", "goals by home", "goals by away"}
    counts = [Aggregate(routes[f"goals by {side}"], "count") for side in ("home", "away")]
    assert computed(lab, graph, counts, "games") == [(3, 2), (3, 0), (3, 2), (3, 0)]


def test_a_parent_whose_key_repeats_multiplies_no_main_row(lab):
    make_bank(lab, "((SELECT age FROM customers c WHERE c.customer_id = l.customer_id) > 45)::INTEGER")
    lab.rows("INSERT INTO customers FROM customers WHERE customer_id < 3")
    model = lab.fit(table="loans", join=HISTORY["join"][:1])
    lab.db.predict("m", "loans", into="scored")
    assert model.trained_rows == 800
    assert lab.rows("SELECT count(*), avg((prediction = y)::INTEGER) FROM scored") == [(800, 1.0)]


def test_odd_names_and_keys_of_other_widths_work(lab):
    lab.table(
        "Order Lines",
        """SELECT (i % 100)::SMALLINT AS "key", i AS "time", u(i, 1) AS "a""b", 1 AS cutoff FROM range(300) r(i)""",
    )
    mean = """(SELECT avg("a""b") FROM "Order Lines" WHERE "key" = i)"""
    lab.table("t", f'SELECT i AS "bound", 1000 AS "slot", {mean} AS y FROM range(100) r(i)')
    model = lab.fit("linear", join=["Order Lines.key=t.bound"], known_at=["Order Lines.time"], as_of="slot")
    assert {'mean of Order Lines.a"b', 'sum of Order Lines.a"b'} & set(added_names(model))
    assert lab.value("SELECT max(abs(prediction - y)) FROM indb.predict_m('t')") < 0.02


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"join": ["payment.customer_id=loans.customer_id"]}, "payment.*payments"),
        ({"join": ["payments.customer=loans.customer_id"]}, 'payments has no column "customer".*customer_id'),
        ({"join": ["payments"]}, '--join cannot be "payments"'),
        ({"join": ["customers.region=loans.customer_id"]}, "different types: customers.region is VARCHAR"),
        ({"join": ["loans.id=loans.customer_id"]}, "cycle"),
        ({"join": ["loans.customer_id=customers.customer_id", "customers.age=loans.id"]}, "cycle"),
        ({"join": ["loans.id=strangers.id"]}, "matches nothing"),
        ({"join": ["payments.customer_id=customers.customer_id"]}, "No usable route leads from loans"),
        ({"join": ["loans.y=customers.customer_id"]}, '"y" is the target'),
        (HISTORY | {"known_at": ["payments.method"]}, "--known-at needs dates.*payments.method is VARCHAR"),
        (HISTORY | {"known_at": ["payments.payment_id"]}, "cannot be compared"),
        (HISTORY | {"known_at": ["loans.made_on"]}, "not one of the related tables.*join a view"),
        (HISTORY | {"as_of": None}, "--known-at needs --as-of"),
        (HISTORY | {"always_known": ["payments"]}, "both --known-at and --always-known"),
        (HISTORY | {"exclude": ["count of payments"]}, "name their table or column"),
        (HISTORY | {"exclude": ["payments.amout"]}, 'payments has no column "amout"'),
    ],
)
def test_bad_input_gets_its_cause(lab, options, message):
    make_bank(lab, "id % 2", loans=100)
    lab.table("strangers", "SELECT -1 AS id")
    with pytest.raises((DataError, UsageError), match=message):
        lab.fit(table="loans", **options)


def test_the_summary_says_what_share_found_a_match(lab):
    make_bank(lab)
    lab.rows("DELETE FROM customers WHERE customer_id >= 150")
    lab.rows("DELETE FROM payments WHERE customer_id < 100 AND paid_on < '2023-09-01'")
    paid = "EXISTS (FROM payments p WHERE p.customer_id = l.customer_id AND paid_on < made_on)"
    [(known, paying)] = lab.rows(f"SELECT avg((customer_id < 150)::INT), avg(({paid})::INT) FROM loans l")
    notes = " ".join(lab.fit(table="loans", **HISTORY).notes)
    assert f"found a match: {round(known, 4):.1%} in customers, {round(paying, 4):.1%} in payments." in notes
