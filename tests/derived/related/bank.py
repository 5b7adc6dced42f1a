"""A synthetic bank, in which a loan defaults when its customer paid late in the month before it was made."""

HISTORY = {
    "join": ["loans.customer_id=customers.customer_id", "payments.customer_id=customers.customer_id"],
    "known_at": ["payments.paid_on"],
    "as_of": "made_on",
}
RECENT_LATENESS = (
    "(SELECT coalesce(avg(days_late), 0) FROM payments p WHERE p.customer_id = l.customer_id "
    "AND p.paid_on < l.made_on AND p.paid_on >= l.made_on - 30)"
)


def make_bank(lab, target=f"({RECENT_LATENESS} + 3 * u(id, 9) > 6.5)::INTEGER", loans=800):
    """Make 200 customers, their payments over 400 days, and loans whose `y` is an expression of the loan `l`."""
    lab.table(
        "customers",
        "SELECT i AS customer_id, round(20 + 50 * u(i, 1)) AS age, ['north', 'south'][1 + i % 2] AS region "
        "FROM range(200) r(i)",
    )
    lab.table(
        "payments",
        "SELECT i AS payment_id, i % 200 AS customer_id, DATE '2023-01-01' + (400 * u(i, 2))::INTEGER AS paid_on, "
        "round(10 * u(i, 3), 1) AS days_late, round(500 * u(i, 4), 2) AS amount, "
        "['card', 'cash', 'transfer'][1 + floor(3 * u(i, 5))::INTEGER] AS method FROM range(8000) r(i)",
    )
    own = (
        "SELECT i AS id, floor(200 * u(i, 6))::INTEGER AS customer_id, round(9000 * u(i, 7)) AS principal, "
        f"DATE '2023-04-01' + (300 * u(i, 8))::INTEGER AS made_on FROM range({loans}) r(i)"
    )
    lab.table("loans", f"SELECT *, {target} AS y FROM ({own}) l")


def added_names(model):
    """Return the names of the columns that a model computes from related tables."""
    return [name for each in model.predictor.derivations if each.kind == "related" for name in each.names]
