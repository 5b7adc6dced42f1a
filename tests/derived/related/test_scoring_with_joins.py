"""Every way of scoring reads the related tables as they are at that moment, or those that the user names."""

import json

import duckdb
import pytest
from msgspec import structs

import indb
from indb import DatabaseError, DataError, UsageError
from indb.derived.related.describing import MAIN, readable_sql
from indb.derived.related.sql import add_aggregates
from indb.engines.dialects import EXPORT_DIALECTS, JOINING_DIALECTS
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from tests.derived.related.shop import (
    RELATED,
    every_aggregate,
    fit_shop,
    make_shop,
    predicted,
    predictions,
)
from tests.lab import Lab

DOUBLED = "SELECT * REPLACE (2 * total AS total) FROM orders"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "m.json"
    with Lab() as lab:
        make_shop(lab)
        fit_shop(lab)
        path.write_text(lab.db.export("m", format="json"), encoding="utf-8")
    return path


@pytest.fixture
def shop(lab, fitted):
    make_shop(lab)
    lab.db.import_model(fitted)
    return lab


def frames(lab, convert=lambda rows: rows.df()):
    return {name: convert(lab.connection.table(name)) for name in ("offers", *RELATED)}


def test_every_way_of_scoring_follows_the_related_tables(shop):
    before, query = predicted(shop), shop.db.export("m")
    shop.db.predict("m", "offers", into="viewed", view=True)
    shop.table("doubled", DOUBLED)
    shop.db.predict("m", "offers", into="pointed", view=True, related="orders=doubled")
    expected = predicted(shop, related="orders=doubled")
    assert expected != pytest.approx(before, abs=0.5)
    for source in ("pointed", shop.native(shop.db.export("m", related={"orders": "doubled"}))):
        assert predictions(shop, source) == pytest.approx(expected)

    shop.rows("UPDATE orders SET total = 2 * total")
    assert predicted(shop) == pytest.approx(expected)
    for source in ("viewed", shop.native(query), "indb.predict_m('offers')"):
        assert predictions(shop, source) == pytest.approx(expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_model_takes_its_related_tables_as_frames(shop, library):
    related = frames(shop, lambda rows: rows.df() if library == "pandas" else rows.pl())
    offers, model = related.pop("offers"), shop.db.model("m")
    by_id = dict(zip(offers["id"], model.predict(offers, related=related)["prediction"], strict=True))
    assert [by_id[each] for each in sorted(by_id)] == pytest.approx(predicted(shop))
    assert predicted(shop, related=related) == pytest.approx(predicted(shop))
    with pytest.raises(UsageError, match=r"also reads .*orders.*no database"):
        model.predict(offers, related={"buyers": related["buyers"]})
    with pytest.raises(UsageError, match="A view cannot read a frame"):
        shop.db.predict("m", "offers", view=True, related=related)


def test_a_file_can_stand_for_a_related_table(shop, tmp_path):
    shop.rows(f"COPY orders TO '{tmp_path / 'orders.csv'}'")
    expected = predicted(shop)
    shop.rows("DROP TABLE orders")
    assert predicted(shop, related=f"orders={tmp_path / 'orders.csv'}") == pytest.approx(expected)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            "DROP TABLE orders",
            r'related table "orders", which is not in this database.*--related orders=TABLE',
        ),
        ("ALTER TABLE orders RENAME total TO sum", 'orders lacks "total"'),
        ("ALTER TABLE orders ALTER total TYPE VARCHAR", '"total" is VARCHAR in orders, but was DOUBLE'),
        ("ALTER TABLE orders ALTER placed_at TYPE DATE", "rows from the future could count"),
        ("ALTER TABLE offers ALTER sent_on TYPE TIMESTAMPTZ", "rows from the future could count"),
    ],
)
def test_a_missing_or_changed_table_is_named(shop, change, words):
    shop.rows(change)
    for command in (shop.db.predict, shop.db.evaluate, shop.db.monitor):
        with pytest.raises(DataError, match=words):
            command("m", "offers")


def test_a_wrong_replacement_is_refused(shop):
    for related, words in [
        ("order=items", 'no related table "order".*orders'),
        ("orders", "Write it as in"),
        (["orders=a", "orders=b"], "twice"),
        ({"orders": 3}, "of type int"),
    ]:
        with pytest.raises(UsageError, match=words):
            shop.db.predict("m", "offers", related=related)
    with pytest.raises(DataError, match='no table or view "absent"'):
        shop.db.predict("m", "offers", related="orders=absent")


def test_scoring_says_what_share_of_the_rows_found_a_match(shop):
    earlier = "EXISTS (FROM orders WHERE orders.buyer = offers.buyer AND placed_at < sent_on)"
    share = shop.value(f"SELECT avg(({earlier})::INTEGER) FROM offers")
    for command in (shop.db.predict, shop.db.evaluate, shop.db.monitor):
        assert f"{share:.1%} in orders ({share:.1%} in training)" in " ".join(command("m", "offers").notes)

    shop.rows("DELETE FROM orders WHERE buyer % 3 > 0")
    warned = shop.db.predict("m", "offers", replace=True)
    assert "orders" in [each.column for each in warned.input_warnings]
    assert "of the rows found a match in orders" in " ".join(shop.db.monitor("m", "offers").warnings)

    shop.rows("UPDATE orders SET buyer = buyer + 1000")
    with pytest.raises(DataError, match="Only 0% of the rows found a match in orders"):
        predicted(shop)
    assert None not in predicted(shop, allow_unusable=True)


def test_the_measuring_commands_take_other_related_tables(shop, tmp_path):
    shop.table("doubled", DOUBLED)
    usual = shop.db.evaluate("m", "offers").metrics["rmse"]
    worse = shop.db.evaluate("m", "offers", related="orders=doubled").metrics["rmse"]
    assert usual < 1 and worse > 3
    [compared] = shop.db.compare("offers", models="m", related="orders=doubled").results
    assert compared.evaluation.metrics["rmse"] == pytest.approx(worse)
    assert not shop.db.monitor("m", "offers", fail_above=0.25).failed
    moved = shop.db.monitor("m", "offers", related="orders=doubled", fail_above=0.25)
    assert moved.failed and "mean of orders.total" in " ".join(moved.warnings)


def test_longer_histories_are_no_drift(lab):
    make_shop(lab)
    count = "(SELECT count(*) FROM orders WHERE orders.buyer = offers.buyer AND placed_at < sent_on)"
    lab.table("offers", f"SELECT * REPLACE ({count} AS y) FROM offers")
    fit_shop(lab, where="sent_on < '2023-06-01'")
    lab.table("later", "SELECT * EXCLUDE (y) FROM offers WHERE sent_on > '2023-09-01'")
    verdicts = {each.feature: each.verdict for each in lab.db.monitor("m", "later").drift}
    assert verdicts["count of orders"] == "time"
    assert lab.db.predict("m", "later").input_warnings == []


@pytest.mark.sweep
def test_the_report_shows_the_names_and_outlasts_a_related_table(shop, tmp_path):
    shop.db.report("m", out=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "mean of orders.total" in page and "AVG(orders.total)" in page and "not at hand" not in page
    shop.rows("DROP TABLE orders")
    shop.db.report("m", out=tmp_path / "r.html", replace=True)
    assert "not at hand" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_an_import_finds_the_related_tables_or_says_which_are_absent(lab, shop, fitted):
    expected = predicted(shop)
    lab.rows("ALTER TABLE orders RENAME TO purchases")
    assert lab.db.import_model(fitted, name="early").absent_tables == ["orders"]
    assert lab.db.import_model(fitted, name="moved", related="orders=purchases").absent_tables == []
    assert predictions(lab, "indb.predict_moved('offers')") == pytest.approx(expected)
    lab.table("orders", "FROM purchases")
    assert predictions(lab, "indb.predict_early('offers')") == pytest.approx(expected)


@pytest.mark.parametrize("damage", [{"parts": []}, {"types": {"buyer": "INT); DROP TABLE t; --"}}])
def test_an_import_checks_the_related_tables_too(lab, fitted, tmp_path, damage):
    model = json.loads(fitted.read_text(encoding="utf-8"))
    table = model["predictor"]["derivations"][-1]["tables"][0]
    table |= {key: table[key] | value if key == "types" else value for key, value in damage.items()}
    (tmp_path / "m.json").write_text(json.dumps(model), encoding="utf-8")
    with pytest.raises(DataError, match="is refused"):
        lab.db.import_model(tmp_path / "m.json")


def test_a_renamed_or_attached_file_still_scores(fitted, tmp_path):
    with Lab(tmp_path / "old.duckdb") as lab:
        make_shop(lab)
        lab.db.import_model(fitted)
        expected = predicted(lab)
        lab.db.predict("m", "offers", into="viewed", view=True)
    path = (tmp_path / "old.duckdb").rename(tmp_path / "new.duckdb")
    with indb.connect(path) as db:
        assert db.evaluate("m", "offers").metrics["r2"] > 0.8
    with duckdb.connect() as other:
        other.execute(f"ATTACH '{path}' AS shop; CREATE TABLE orders AS FROM shop.orders LIMIT 0")
        # A view finds its tables beside itself, but a macro finds them in the current database.
        for source, current in (("shop.viewed", "memory"), ("indb.predict_m('offers')", "shop")):
            other.execute(f"USE {current}")
            found = other.execute(f"SELECT prediction FROM {source} ORDER BY id").fetchall()
            assert [each for (each,) in found] == pytest.approx(expected), source


def test_the_sql_that_is_shown_gives_the_values_that_are_scored(shop):
    derivation, aggregates = shop.db.model("m").predictor.derivations[-1], every_aggregate()
    tables = {each.name: structs.replace(each, types=shop.types(each.name)) for each in derivation.tables}
    as_of = derivation.as_of_column
    steps = ScoringSteps(q.table("offers"), DuckDBDialect())
    values = add_aggregates(steps, aggregates, tables, as_of)
    scored = shop.rows(steps.dialect.render(q.select(values, steps.query, order_by=[q.column("id")])))
    for aggregate, expected in zip(aggregates, zip(*scored, strict=True), strict=True):
        query = " ".join(readable_sql(aggregate, tables, as_of))
        shown = shop.column(f"SELECT ({query})::DOUBLE FROM offers AS {MAIN} ORDER BY id")
        assert shown == pytest.approx(list(expected), abs=1e-3), query


def test_show_and_the_catalog_list_each_aggregate(shop):
    listed = dict(shop.rows("SELECT feature, query FROM indb.related_columns WHERE model = 'm'"))
    assert list(listed) == shop.db.model("m").predictor.derivations[-1].names
    assert f"-- mean of orders.total\n{listed['mean of orders.total']}" in str(shop.db.show("m"))
    shop.db.predict("m", "offers", into="explained", reasons=1)
    assert "mean of orders.total" in shop.column("SELECT DISTINCT reason_1 FROM explained")


@pytest.mark.all_cases
@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_reasons_that_quote_a_related_value_leave_the_output_replaceable(request, fitted, engine):
    lab = request.getfixturevalue(engine)
    make_shop(lab)
    lab.db.import_model(fitted)
    lab.db.predict("m", "offers", into="scored", reasons=1)
    assert "gold" in lab.column("SELECT reason_1_value FROM scored WHERE reason_1 = 'buyers.tier'")
    assert len(predicted(lab)) == 300


def test_the_other_dialects_refuse_with_the_cause(shop):
    for dialect in set(EXPORT_DIALECTS) - set(JOINING_DIALECTS):
        with pytest.raises(DatabaseError, match=f"for {dialect}: it joins the related tables"):
            shop.db.export("m", dialect=dialect)


@pytest.mark.parametrize("engine", ["postgres", "spark"])
def test_a_model_from_duckdb_scores_alike_on_a_server(request, shop, fitted, engine):
    server, expected = request.getfixturevalue(engine), pytest.approx(predicted(shop))
    assert len(server.db.import_model(fitted).absent_tables) == len(RELATED)
    make_shop(server)
    if engine == "spark":  # whose plain timestamps have a zone
        with pytest.raises(DataError, match="was TIMESTAMP in training"):
            predicted(server)
        server.server.sql("ALTER TABLE orders RENAME TO zoned")
        time = "TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, unix_seconds(placed_at)) AS placed_at"
        server.server.sql(f"CREATE TABLE orders AS SELECT * EXCEPT (placed_at), {time} FROM zoned")
    assert predicted(server) == expected
    for source in (
        server.scored_by_function("m", "offers"),
        server.native(shop.db.export("m", dialect=engine)),
    ):
        assert predictions(server, source) == expected
    assert fit_shop(server, holdout=0.3).metrics["r2"] > 0.8
