"""Whole numbers that are named like codes are categories. The data is synthetic."""

import pytest

from indb.core.errors import DataError, UsageError
from indb.data.rows.naming import name_hint

STORES = """SELECT (i % 6 + 1)::{} AS store_id, u(i, 1) AS x, [5, 0, 9, 1, 7, 2][i % 6 + 1] + 2 * x AS y
    FROM range(300) r(i)"""


def role(model, column="store_id"):
    return model.document()["features"][column]


@pytest.mark.parametrize("type_name", ["INTEGER", "DOUBLE", "VARCHAR"])
def test_each_store_gets_its_own_effect(lab, type_name):
    model = lab.fit("linear", rows=STORES.format(type_name), features="store_id,x")
    assert lab.value("SELECT max(abs(prediction - y)) FROM indb.predict_m('t')") < 1e-6
    assert ("Taken for the codes of a category: store_id." in str(model)) == (type_name != "VARCHAR")


@pytest.mark.parametrize("options", [{"numeric": "store_id"}, {"log": "x,store_id"}], ids=str)
def test_the_user_can_have_it_as_a_number(lab, options):
    assert role(lab.fit("linear", rows=STORES.format("INTEGER"), **options)) == "number"


def test_a_monotone_code_is_a_number(lab):
    assert role(lab.fit("cart", rows=STORES.format("INTEGER"), monotone="store_id=up")) == "number"


def test_numeric_refuses_what_cannot_be_a_number(lab):
    lab.table("t", f"SELECT *, chr(65 + store_id) AS letter FROM ({STORES.format('INTEGER')})")
    with pytest.raises(DataError, match='"letter" does not hold numbers'):
        lab.fit(numeric="letter")
    with pytest.raises(UsageError, match="both a number and a category"):
        lab.fit(numeric="store_id", categorical="store_id")


def test_the_key_of_a_link_is_a_category_under_any_name_if_it_is_used(lab):
    lab.table("t", f"SELECT * RENAME (store_id AS sold_by) FROM ({STORES.format('INTEGER')})")
    lab.table("stores", "SELECT i AS number, i % 2 AS is_large FROM range(1, 7) r(i)")
    options = {"join": "stores.number=t.sold_by", "features": "sold_by,x"}
    assert role(lab.fit("linear", **options), "sold_by") == "category"
    assert role(lab.fit("linear", **options, numeric="sold_by"), "sold_by") == "number"


def test_which_names_say_code():
    codes = [
        "constructor_id",
        "StoreID",
        "zip_code",
        "zipcode",
        "home_zip",
        "branch_no",
        "region",
        "plan_key",
    ]
    amounts = [
        "lines_of_code",
        "week_id",
        "campaign",
        "class",
        "paid",
        "num_stores",
        "sales_store",
        "visits_per_id",
    ]
    assert [name for name in codes + amounts if name_hint(name).says_code] == codes


def test_an_imported_model_reads_a_code_as_it_was_trained_to(lab):
    from sklearn.linear_model import LinearRegression

    lab.table("t", STORES.format("INTEGER"))
    frame = lab.db.sql("FROM t").to_pandas()
    fitted = LinearRegression().fit(frame[["store_id", "x"]], frame["y"])
    model = lab.db.import_model(fitted, table="t", target="y", name="m")
    assert list(model.predict(frame)["prediction"]) == pytest.approx(fitted.predict(frame[["store_id", "x"]]))
