"""Several files become one table, or one each if their columns differ."""

import pytest

from indb.core.errors import DataError
from tests.lab import run_cli

ORDERS = "SELECT i AS order_id, i % 3 AS customer_id, 2.5 * i AS amount FROM range(10) r(i)"
CUSTOMERS = "SELECT i AS customer_id, 'n' || i AS name FROM range(3) r(i)"


def write(lab, folder, **queries):
    """Write a file for each query. In its name, the last _ stands for a dot, and __ for a slash."""
    paths = [folder / ".".join(name.replace("__", "/").rsplit("_", 1)) for name in queries]
    for path, query in zip(paths, queries.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        lab.rows(f"COPY ({query}) TO '{path}'")
    return paths


def sizes(loaded):
    return {each.table: (each.rows, len(each.columns)) for each in loaded.tables}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_with_different_columns_become_a_table_each(lab, tmp_path, suffix):
    files = {"orders_2024": ORDERS, "orders_2025": ORDERS, "customers": CUSTOMERS}
    paths = write(lab, tmp_path, **{f"{name}_{suffix}": query for name, query in files.items()})
    for given in (tmp_path / f"*.{suffix}", paths):
        assert sizes(lab.db.load(given, replace=True)) == {"orders": (20, 3), "customers": (3, 2)}
    assert lab.value("SELECT sum(amount) FROM orders JOIN customers USING (customer_id)") == 225


def test_a_folder_for_each_table(lab, tmp_path):
    write(lab, tmp_path, orders__a_parquet=ORDERS, orders__b_parquet=ORDERS, customers__a_parquet=CUSTOMERS)
    assert sizes(lab.db.load(tmp_path)) == {"orders": (20, 3), "customers": (3, 2)}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("orders_2024_parquet", "orders_2025_parquet"),
        (
            "part-0-3f2b8c1e-aaaa-4bcd-8e0f-0123456789ab_parquet",
            "part-1-be2b8c1e-12fa-4acd-9e0f-f123456789ac_parquet",
        ),
    ],
)
def test_parts_stay_one_table_although_a_column_was_added(lab, tmp_path, first, second):
    wider = f"SELECT *, 1 AS a, 2 AS b, 3 AS c, 4 AS d FROM ({ORDERS})"
    loaded = lab.db.load(write(lab, tmp_path / "orders", **{first: ORDERS, second: wider}))
    assert (loaded.rows, loaded.nulls["a"]) == (20, 10)
    assert loaded.notes == [
        "Stacked files with different columns. These are NULL where a file lacks them: a, b, c, d."
    ]


def test_tables_that_share_most_columns_are_stacked_only_on_request(lab, tmp_path):
    refunds = f"SELECT *, 1 AS refund_id FROM ({ORDERS}) LIMIT 4"
    paths = write(lab, tmp_path, orders_parquet=ORDERS, refunds_parquet=refunds)
    assert sizes(lab.db.load(paths)) == {"orders": (10, 3), "refunds": (4, 4)}
    stacked = lab.db.load(paths, table="both")
    assert stacked.rows == 14 and "lacks them: refund_id." in stacked.notes[0]


def test_files_with_and_without_a_time_zone_are_not_stacked(lab, tmp_path):
    zoned, local = (f"SELECT {kind} '2024-01-01 10:00' AS t" for kind in ("TIMESTAMPTZ", "TIMESTAMP"))
    with pytest.raises(DataError, match=r'"t" has a time zone in .*a2.parquet, but none in .*a1.parquet'):
        lab.db.load(write(lab, tmp_path, a1_parquet=local, a2_parquet=zoned))


def test_nothing_is_loaded_if_one_table_exists(lab, tmp_path):
    paths = write(lab, tmp_path, customers_csv=CUSTOMERS, orders_csv=ORDERS)
    lab.table("orders", "SELECT 1")
    with pytest.raises(DataError, match="orders exists already"):
        lab.db.load(paths)
    assert lab.state()[1] == ["orders"]


def test_a_fit_refuses_a_glob_of_different_tables(lab, tmp_path):
    write(lab, tmp_path, customers_parquet=CUSTOMERS, orders_parquet=ORDERS)
    with pytest.raises(DataError, match=r"different tables: customers, orders\..*indb load"):
        lab.db.fit(str(tmp_path / "*.parquet"), target="amount")


@pytest.mark.sweep
def test_the_command_takes_what_a_shell_makes_of_a_glob(lab, tmp_path):
    write(lab, tmp_path, customers_parquet=CUSTOMERS, orders_parquet=ORDERS)
    done = run_cli("load", "customers.parquet", "orders.parquet", cwd=tmp_path)
    assert "loaded into 2 tables" in done.stdout, done.stderr
