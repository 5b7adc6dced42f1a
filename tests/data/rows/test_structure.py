"""Keys, identifiers and entities are told from the innocent columns that look like them. The data is synthetic."""

import pytest

from indb.commands.fit import FitRequest
from indb.core.sources import Table
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.statements import Observer
from indb.training.recipes import make_recipe

# In the queries, e numbers the entity or level of row i.
SMALL, LARGE = "floor(900 * u(i, 7))::INTEGER", "floor(150 * u(i, 7))::INTEGER"
PANEL = "i // 12"
OWN_EFFECT, FIXED, NOISE = "u(i, 2) < u(e, 3)", "u(e, 3) < 0.3", "u(i, 2) < 0.3"
CODE = "'C' || lpad(e::VARCHAR, 5, '0')"
NAME = "translate(e::VARCHAR, '0123456789', 'abcdefghij') || ' und Sohn'"


def selected(lab, columns, entity="i", target=NOISE, rows=3000, **options):
    numbered = f"SELECT i, {entity} AS e FROM range({rows}) r(i)"
    lab.table("t", f"SELECT u(i, 1) AS x, {columns}, {target} AS y FROM ({numbered})")
    engine = DuckDBEngine(lab.connection, Observer(), owned=False)
    with engine.scratch():
        return make_recipe(engine, Table("t"), FitRequest.of({"target": "y", **options})).selection


@pytest.mark.parametrize(
    "column",
    [
        "7 * i + 3 AS customerid",
        "(1e9 * u(i, 4))::BIGINT AS custNo",
        "(5 * i + 4 * u(i, 4) - 0.5)::INTEGER AS c",
        "(1e9 + 8e9 * u(i, 4))::BIGINT AS c",
        "9007199254740993000 + i AS c",
        "(i + 1)::DOUBLE AS c",
        "(100000 + i)::VARCHAR AS c",
        "md5(i::VARCHAR)::UUID AS c",
        f"{CODE} AS c",
    ],
)
def test_a_unique_identifier_is_the_key(lab, column):
    selection = selected(lab, column)
    assert [each.column.name for each in selection.candidates] == ["x"]
    assert selection.key.name == column.rpartition(" ")[2] and not selection.rows.is_grouped


@pytest.mark.parametrize(
    ("columns", "entity", "target"),
    [
        ("e AS customerid", SMALL, OWN_EFFECT),
        ("13 * e AS custNo", LARGE, OWN_EFFECT),
        ("'Firm ' || e AS client", LARGE, OWN_EFFECT),
        ("md5(e::VARCHAR) AS c", LARGE, OWN_EFFECT),
        ("md5(e::VARCHAR)::UUID AS c", SMALL, NOISE),
        (f"{CODE} AS c", SMALL, OWN_EFFECT),
        (f"{CODE} AS c", LARGE, FIXED),
        (f"{CODE} AS c, DATE '2024-01-01' + (30 * (i % 12))::INTEGER AS day", PANEL, OWN_EFFECT),
        ("e AS c, u(e, 4) AS income", SMALL, OWN_EFFECT),
        ("e AS c", SMALL, FIXED),
        ("e AS c", "i // 4", NOISE),
        ("500000 + e AS c", SMALL, OWN_EFFECT),
        ("e AS product_id, u(e, 4) AS price", LARGE, FIXED),
    ],
)
def test_a_repeated_identifier_is_the_entity(lab, columns, entity, target):
    selection = selected(lab, columns, entity, target)
    name = selection.structure.entity.column.name
    assert list(selection.structure.identifiers) == [name] == [selection.relation.columns[1].name]
    assert name not in [each.column.name for each in selection.candidates] and selection.rows.is_grouped
    assert sum(f"same {name}" in note and "--no-entities" in note for note in selection.notes) == 1


@pytest.mark.parametrize(
    ("columns", "entity", "target"),
    [
        ("'B' || lpad(e::VARCHAR, 4, '0') AS branch", LARGE, OWN_EFFECT),
        ("e AS branch_id, u(e, 4) AS staff", LARGE, OWN_EFFECT),
        ("'0' || 1000 + e AS postcode", LARGE, OWN_EFFECT),
        ("'0' || 1000 + e AS postcode", SMALL, NOISE),
        (f"{NAME} AS produkt, u(e, 4) AS preis", "floor(pow(900, u(i, 7)))::INTEGER", OWN_EFFECT),
        (f"{NAME} AS filiale, 1990 + i % 30 AS jahr", "i // 30", OWN_EFFECT),
        (f"{CODE} AS product_code, u(e, 4) AS price", LARGE, OWN_EFFECT),
        (f"{CODE} AS store, i % 12 AS week", PANEL, OWN_EFFECT),
        (f"{CODE} AS c", LARGE, OWN_EFFECT),
        ("chr(65 + e % 26) || chr(65 + e // 26) || 'X' AS c, u(e, 4) AS latitude", LARGE, OWN_EFFECT),
        ("md5(e::VARCHAR) AS c", "i % 55", OWN_EFFECT),
        ("20000 + 7 * i AS income", "i", NOISE),
        ("20000 + 7 * i AS c", "i", "u(i, 2) < i / 3000"),
        ("exp(9 + 3 * u(i, 4))::INTEGER AS c", "i", NOISE),
        ("1800 + e AS c, u(e, 4) AS inflation", LARGE, OWN_EFFECT),
        ("300 + e AS c", SMALL, NOISE),
        ("e AS c, 2 * e AS doubled", SMALL, "e > 400"),
        ("e AS paid, e % 97 AS valid", SMALL, "u(i, 2) < e / 900"),
        ("if(i % 9 = 0, -200, u(i, 4)) AS a, if(i % 9 = 0, -200, u(i, 5)) AS b", "i", "i % 9 = 0"),
    ],
)
def test_categories_and_measures_that_look_alike_stay(lab, columns, entity, target):
    selection = selected(lab, columns, entity, target)
    assert (selection.left_out, selection.structure.entity) == ([], None)


@pytest.mark.parametrize(
    ("columns", "entity"),
    [
        (f"u(e, 4) AS a, {NAME} AS firma", "i // 5"),
        (f"{NAME} AS postcode", SMALL),
        (f"u(e, 4) AS a, {NAME} AS school", PANEL),
        (f"u(e, 4) AS a, 2000 + i % 20 AS jahr, {NAME} AS firma", "i // 20"),
        ("u(e, 4) AS a, e * e AS nummer", "i // 5"),
    ],
)
def test_small_groups_with_alike_targets_are_entities_under_any_name(lab, columns, entity):
    selection = selected(lab, columns, entity, "u(e, 3) + u(i, 2) / 2")
    marker = selection.structure.entity.column.name
    assert marker == columns.rpartition(" ")[2] or (marker == "a" and "nummer" in columns)
    assert selection.rows.is_grouped and selection.left_out == []


@pytest.mark.parametrize(
    ("column", "target", "stays"),
    [
        ("1 + e AS dose", "u(i, 2) + e / 3000", True),
        ("1 + e AS dose", "u(i, 2)", False),
        ("1 + e AS case_id", "u(i, 2) + e / 3000", False),
        ("1 + i AS dose", "u(i, 2) + i / 3000", False),
        ("1 + e AS line", "e / 7", False),
    ],
    ids=["followed", "not followed", "named as a key", "in the table's order", "sorted by the target"],
)
def test_a_shuffled_range_stays_only_if_the_target_follows_it(lab, column, target, stays):
    assert (selected(lab, column, "i * 1237 % 3000", target).left_out == []) == stays


def test_a_join_without_its_identifier_is_seen_in_the_parents_columns(lab):
    selection = selected(lab, "u(e, 4) AS amount, u(e, 5) AS rate", SMALL, FIXED)
    assert selection.structure.entity.column.name == "amount" and selection.left_out == []


def test_a_large_table_is_judged_by_a_sample_of_values(lab):
    columns = "i AS line, md5(e::VARCHAR) AS c, 'P' || 10000 + i % 997 AS d"
    selection = selected(lab, columns, "i // 2", "u(i, 2) < u(i % 997, 3)", rows=60_000)
    assert (
        list(selection.structure.identifiers) == ["line", "c"] and selection.structure.entity.rows_each == 2
    )


def test_each_guess_can_be_undone(lab):
    table = ("e AS customer_id", LARGE, OWN_EFFECT)
    as_category = selected(lab, *table, categorical="customer_id")
    assert as_category.left_out == [] and not as_category.rows.is_grouped
    assert not selected(lab, *table, no_entities=True).rows.is_grouped
    assert selected(lab, *table, features="x").rows.is_grouped


def test_the_design_effect_is_the_rows_of_an_entity_if_they_share_their_target(lab):
    assert selected(lab, "e AS loan_id", "i // 5", FIXED).rows.design_effect == pytest.approx(5)
    assert selected(lab, "e AS loan_id", "i // 5", NOISE).rows.design_effect < 1.3


def test_a_placeholder_is_no_entity(lab):
    lab.table(
        "t",
        "SELECT if(i % 3 = 0, 0, 1 + i // 6) AS customer_id, i AS id, u(i, 1) AS x, u(i, 2) < x AS y FROM range(1800) r(i)",
    )
    lab.db.fit("t", target="y", name="m", algorithm="bayes")
    held = "SELECT avg((id IN (SELECT id FROM indb.holdout_m))::INTEGER) FROM t GROUP BY customer_id ORDER BY customer_id"
    unknown, *known = lab.column(held)
    assert unknown == pytest.approx(0.3, abs=0.06) and set(known) == {0, 1}


@pytest.mark.parametrize("target", [FIXED, OWN_EFFECT])
def test_a_panel_can_be_tested_on_its_latest_months(lab, target):
    selection = selected(lab, "e AS account_id, i % 12 AS month", PANEL, target, time_by="month")
    assert not selection.rows.is_grouped and "--group-by account_id" in selection.notes[-1]


@pytest.mark.sweep
def test_a_few_equal_rows_in_a_large_table_are_split_at_random(lab):
    lab.table("t", "SELECT if(i % 200 > 0, u(i, 1), NULL) AS x, u(i, 2) < 0.3 AS y FROM range(120000) r(i)")
    [feature] = lab.db.fit("t", target="y", algorithm="logistic", name="m").predictor.features
    # Only the rows without x share their probability with many others.
    without_x = "SELECT actual, count(*) FROM indb.holdout_m GROUP BY actual, probability_true ORDER BY 2 DESC LIMIT 2"
    assert feature.missing_share == pytest.approx(0.005, rel=0.2)
    assert dict(lab.rows(without_x)) == pytest.approx({False: 126, True: 54}, rel=0.3)


def test_rank_counts_entities_and_not_their_rows(lab):
    loans = (
        "SELECT i AS loan_id, 'r' || floor(4 * u(i, 1)) AS region, u(i, 2) < 0.4 AS y FROM range(200) r(i)"
    )
    lab.table("loans", loans)
    lab.table("joined", "SELECT loans.* FROM loans, range(9)")
    [single], [joined] = (lab.db.rank(table, target="y").columns for table in ("loans", "joined"))
    assert joined.p_value == pytest.approx(single.p_value, rel=1e-3)


def test_a_number_computed_from_the_target_marks_no_entities(lab):
    others = ", ".join(f"u(i, {k}) AS z{k}" for k in range(10, 16))
    columns = f"1000 * (1 + e % 30) AS amount, amount * (1 + sqrt(2 + e // 30) / 70) AS instalment, {others}"
    assert selected(lab, columns, SMALL, "sqrt(2 + e // 30)").structure.entity is None
