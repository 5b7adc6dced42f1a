"""`predict --append` adds each key and period once, and refuses what it cannot tell. All tables are synthetic."""

import threading

import pytest

import indb
from indb import DataError, UsageError

LOANS = "SELECT i AS loan_id, u(i, 1) AS x, u(i, 2) AS z, u(i, 3) < u(i, 1) AS y FROM range({}) r(i)"
KEYLESS = "SELECT u(i, 1) AS x, u(i, 2) AS z, u(i, 3) < u(i, 1) AS y FROM range({}) r(i)"


@pytest.fixture(params=["lab", "postgres", "spark"])
def anywhere(request):
    return request.getfixturevalue(request.param)


def snapshot(month):
    """Half the accounts have the same input in every month."""
    return f"""SELECT i AS account_id, DATE '2024-0{month}-28' AS as_of,
        round(u(i, if(i % 2 = 0, 1, 10 + {month})), 1) AS x, u(i, 3) < x AS y FROM range(200) r(i)"""


def append(lab, query, **options):
    lab.table("book", query)
    return lab.db.predict("m", "book", into="p", append=True, **options).rows


@pytest.mark.parametrize("keep", [None, "account_id,as_of"])
def test_every_month_gets_every_account_once(anywhere, keep):
    anywhere.fit("logistic", rows=snapshot(1))
    both = f"{snapshot(3)} UNION ALL {snapshot(4)}"
    added = [append(anywhere, each, keep=keep) for each in (snapshot(2), snapshot(3), snapshot(3), both)]
    assert added == [200, 200, 0, 200]


def test_a_later_month_without_its_date_is_refused(lab):
    lab.fit("logistic", rows=snapshot(1))
    assert [append(lab, snapshot(2), keep="account_id") for _ in range(2)] == [200, 0]
    with pytest.raises(DataError, match=r"same account_id.*--period"):
        append(lab, snapshot(3), keep="account_id")
    assert lab.value("SELECT count(*) FROM p") == 200


def test_a_panels_entity_and_date_are_its_key(lab):
    lab.fit("logistic", rows=" UNION ALL ".join(map(snapshot, (1, 2, 3))))
    assert [append(lab, snapshot(month)) for month in (4, 5, 5)] == [200, 200, 0]


@pytest.mark.parametrize("query", [LOANS, KEYLESS], ids=["key", "no key"])
@pytest.mark.parametrize(
    "period", ["'2024-0{}'", "20240001 + 100 * {}", "if(x < 0.1, NULL, DATE '2024-0{}-01')"]
)
def test_an_unrecognised_period_is_never_skipped(lab, query, period):
    lab.fit("logistic", rows=query.format(100))
    first, second = (f"SELECT *, {period.format(month)} AS p FROM ({query.format(100)})" for month in (1, 2))
    assert [append(lab, first), append(lab, first)] == [100, 0]
    with pytest.raises(DataError, match=r"another p,.*--period"):
        append(lab, second)


def test_dates_that_differ_between_rows_must_be_named(anywhere):
    anywhere.fit("logistic", rows=LOANS.format(100))
    book = f"SELECT *, DATE '2024-0{{}}-01' + (loan_id % 28)::INTEGER AS billed FROM ({LOANS.format(100)})"
    append(anywhere, book.format(1))
    with pytest.raises(DataError, match=r"100 rows with the same loan_id but another billed.*--period"):
        append(anywhere, book.format(2))
    assert [append(anywhere, book.format(2), period="billed") for _ in range(2)] == [100, 0]


def test_possible_periods_that_disagree_are_refused(lab):
    lab.fit("logistic", rows=snapshot(1))
    book = "SELECT *, TIMESTAMP '2024-05-01 0{}:00:00' AS loaded_at FROM ({})"
    assert [append(lab, book.format(month, snapshot(month))) for month in (2, 3)] == [200, 200]
    with pytest.raises(DataError, match=r"same account_id, as_of but another loaded_at.*--period"):
        append(lab, book.format(4, snapshot(3)))
    result = lab.db.predict("m", "book", into="p", append=True, period="as_of")
    assert result.rows == 0 and "the key account_id and the period as_of" in str(result)


def test_the_key_and_period_can_be_named(lab):
    lab.fit("logistic", rows=KEYLESS.format(100))
    batch = "SELECT 'k' || i AS k, {} AS batch, u(i, 1) AS x, 0.5e0 AS z FROM range(50) r(i)"
    assert [append(lab, batch.format(each), key="k", period="batch") for each in (1, 2, 1)] == [50, 50, 0]
    with pytest.raises(UsageError, match="--keep leaves out"):
        append(lab, batch.format(3), period="batch", keep="k")
    with pytest.raises(UsageError, match="Add --append"):
        lab.db.predict("m", "book", key="k")


@pytest.mark.parametrize("query", [LOANS, KEYLESS], ids=["key", "no key"])
def test_outcomes_that_arrive_later_double_nothing(lab, query):
    lab.fit("logistic", rows=query.format(100))
    book = f"SELECT * REPLACE ({{}} AS y), {{}} AS closed_on FROM ({query})"
    assert append(lab, book.format("NULL::BOOLEAN", "NULL::DATE", 300)) == 300
    assert append(lab, book.format("y", "DATE '2024-05-01'", 300)) == 0
    assert append(lab, book.format("y", "DATE '2024-05-01'", 340)) == 40


@pytest.mark.parametrize("options", [{"exclude": "line"}, {"features": "x"}])
def test_a_key_that_was_left_out_is_still_the_key(lab, options):
    rows = "SELECT i AS line, i % 5 AS x, i % 3 = 0 AS y FROM range({}) r(i)"
    lab.fit("logistic", rows=rows.format(100), **options)
    assert [append(lab, rows.format(each)) for each in ("100", "50, 130")] == [100, 30]


def test_rows_whose_key_is_blank_are_added_once(anywhere):
    anywhere.fit("logistic", rows=LOANS.format(100))
    book = f"SELECT * REPLACE (if(loan_id % 10 > 0, loan_id, NULL) AS loan_id) FROM ({LOANS})"
    assert [append(anywhere, book.format(size)) for size in (200, 200, 250)] == [200, 0, 50]


def test_without_a_key_a_partial_match_is_refused(lab):
    lab.fit("logistic", rows=KEYLESS.format(100))
    assert [append(lab, KEYLESS.format(each)) for each in ("200", "200, 400")] == [200, 200]
    with pytest.raises(DataError, match=r"70 of the 100 rows.*--key"):
        append(lab, KEYLESS.format("330, 430"))


def test_without_a_key_applicants_without_a_history_are_all_added(lab):
    lab.fit("logistic", rows=KEYLESS.format(100))
    thin = f"{KEYLESS} UNION ALL SELECT NULL, NULL, false FROM range(20)"
    assert [append(lab, thin.format(each)) for each in ("200", "200, 400", "200, 400")] == [220, 220, 0]


@pytest.mark.parametrize("exists", [False, True])
def test_two_appends_at_once_take_turns(postgres, exists):
    postgres.fit("logistic", rows=LOANS.format(300))
    if exists:
        postgres.db.predict("m", "t", into="p", where="loan_id < 100")
    both_ready, added = threading.Barrier(2), []

    def run():
        def wait_before_the_lock(statement):
            if "pg_advisory_xact_lock" in statement.lower() and not waited:
                waited.append(both_ready.wait(60))

        waited = []
        with indb.connect(postgres.url(), show_sql=wait_before_the_lock) as db:
            added.append(db.predict("m", "t", into="p", append=True).rows)

    threads = [threading.Thread(target=run) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(added) == [0, 200 if exists else 300]
    assert postgres.rows("SELECT count(*), count(DISTINCT loan_id) FROM p") == [(300, 300)]


@pytest.mark.parametrize("query", [LOANS, KEYLESS], ids=["key", "no key"])
def test_a_reloaded_table_is_not_stored_again(lab, query):
    lab.fit("logistic", rows=query.format(100))
    book = "SELECT *, TIMESTAMP '2024-05-0{} 03:00:00' AS loaded_at FROM ({})"
    assert [append(lab, book.format(1, query.format(100))) for _ in range(2)] == [100, 0]
    with pytest.raises(DataError, match=r"100 rows .* another loaded_at.*--period"):
        append(lab, book.format(2, query.format(150)))
    assert append(lab, book.format(2, query.format(150)), period="loaded_at") == 150


NOTED = "SELECT *, {} AS note FROM (" + LOANS.format(40) + ") AS loans WHERE loan_id % 2 = {}"


@pytest.mark.parametrize("engine", ["lab", "postgres"])
@pytest.mark.parametrize(
    ("first", "second", "values"),
    [("1", "2.5e0", {1, 2.5}), ("NULL::INT", "'late'", {None, "late"}), ("1", "5000000000", {1, 5000000000})],
)
def test_a_stored_column_is_widened(request, engine, first, second, values):
    lab = request.getfixturevalue(engine)
    lab.fit("logistic", rows=LOANS.format(100))
    batches = [NOTED.format(first, 0), NOTED.format(second, 1), NOTED.format(first, 0)]
    assert [append(lab, each) for each in batches] == [20, 20, 0]
    assert {note for (note,) in lab.rows("SELECT note FROM p")} == values


def test_a_category_may_gain_a_level(lab):
    lab.fit("logistic", rows=LOANS.format(100))
    append(lab, NOTED.format("'a'::ENUM('a')", 0))
    append(lab, NOTED.format("'b'::ENUM('a', 'b')", 1))
    assert lab.rows("SELECT note, count(*) FROM p GROUP BY 1 ORDER BY 1") == [("a", 20), ("b", 20)]


@pytest.mark.parametrize("second", ["0.5e0", "'late'"])
def test_no_stored_value_is_changed_to_widen_a_column(lab, second):
    lab.fit("logistic", rows=LOANS.format(100))
    append(lab, NOTED.format(2**53 + 1, 0))
    with pytest.raises(DataError, match=r"stores note as BIGINT.*Cast the column"):
        append(lab, NOTED.format(second, 1))
    assert lab.rows("SELECT DISTINCT note FROM p") == [(2**53 + 1,)]
