"""On PostgreSQL, with an index on each link, scoring one row reads only that row's related rows."""

from tests.derived.related.bank import HISTORY, RECENT_LATENESS, added_names, make_bank

READ = (
    "SELECT relname, seq_scan, seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables "
    "WHERE relname IN ('customers', 'payments', 'fees')"
)
LAST_AMOUNT = (
    "(SELECT arg_max(amount, (paid_on, amount)) FROM payments p WHERE p.customer_id = l.customer_id "
    "AND paid_on < made_on)"
)


def test_scoring_one_row_reads_only_its_own_related_rows(postgres):
    make_bank(postgres, f"{RECENT_LATENESS} + {LAST_AMOUNT} / 100 + 5 * u(customer_id, 11)")
    postgres.table("fees", "SELECT payment_id, u(customer_id, 11) AS fee FROM payments, range(2)")
    options = HISTORY | {"join": [*HISTORY["join"], "fees.payment_id=payments.payment_id"]}
    names = added_names(postgres.fit("linear", "loans", **options))
    assert "latest payments.amount" in names and any("fees.fee" in name for name in names)

    server = postgres.server
    others = "FROM generate_series(10000, 110000) i"
    server.execute(f"INSERT INTO payments (payment_id, customer_id) SELECT i, 200 + i / 20 {others}")
    server.execute(f"INSERT INTO fees (payment_id) SELECT i {others}")
    server.execute(f"INSERT INTO customers (customer_id) SELECT i {others}")
    for index in ("payments (customer_id)", "fees (payment_id)", "customers (customer_id)", "loans (id)"):
        server.execute(f"CREATE INDEX ON {index}")
    server.execute("ANALYZE")

    def assert_reads_little(score):
        with server.transaction():
            before = {name: counts for name, *counts in server.execute(READ)}
            score()
            after = {name: counts for name, *counts in server.execute(READ)}
        # A customer has 40 payments and 80 fees, which a few parts of the query each read.
        for name, (scans, rows) in after.items():
            assert scans == before[name][0] and rows - before[name][1] < 1000, name
        assert after["payments"][1] > before["payments"][1]

    assert_reads_little(lambda: server.execute("SELECT p.* FROM loans r, indb.predict_m(r) p WHERE id = 5"))
    assert_reads_little(lambda: postgres.db.predict("m", "loans", where="id = 5", into="scored"))
