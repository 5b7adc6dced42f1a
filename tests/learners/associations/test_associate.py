"""Itemsets and rules against the textbook and against brute force, on every engine."""

import math
import random
import re
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indb import DataError, UsageError
from indb.commands import associate
from indb.learners.associations import frequent
from tests.lab import ROOT, Lab, run_cli

NINE = ["125", "24", "23", "124", "13", "23", "13", "1235", "123"]
THIRTEEN = {
    "1": 6,
    "2": 7,
    "3": 6,
    "4": 2,
    "5": 2,
    "12": 4,
    "13": 4,
    "23": 4,
    "15": 2,
    "24": 2,
    "25": 2,
    "123": 2,
    "125": 2,
}
AWKWARD = ["O'Brien", 'a "b"', "NULL", "", "x, y", "back\\slash", "line\nbreak", "{是}", "A", "a"]
LINES = {"basket": "basket", "item": "item", "name": "m"}


def lines(lab, baskets):
    def quoted(item):
        return "'" + item.replace("'", "''") + "'" if isinstance(item, str) else item

    values = ", ".join(
        f"({number}, {quoted(item)})" for number, basket in enumerate(baskets) for item in basket
    )
    lab.table("t", f"FROM (VALUES {values}) v(basket, item)")


def catalog(lab):
    return getattr(lab, "schema", "indb")


def latest(lab, table, columns):
    version = lab.db.model("m").version
    return lab.db.sql(
        f"SELECT {columns} FROM {catalog(lab)}.{table} WHERE model = 'm' AND version = {version}"
    ).rows


def itemsets(lab):
    return {frozenset(items): count for items, count in latest(lab, "itemsets", "items, row_count")}


def rules(lab):
    found = latest(lab, "associations", "antecedent, consequent, support, confidence, lift")
    return {(frozenset(left), frozenset(right)): tuple(figures) for left, right, *figures in found}


def subsets(items, longest=99):
    return [
        frozenset(each) for size in range(min(len(items), longest) + 1) for each in combinations(items, size)
    ]


def counted(baskets, least):
    counts = Counter(each for basket in baskets for each in subsets({str(item) for item in basket}))
    return {items: count for items, count in counts.items() if items and count >= least}


def sparse_baskets(count):
    chance = random.Random(1)
    patterns = [chance.sample(range(400), 4) for _ in range(40)]
    return [
        chance.choice(patterns)[: chance.randint(1, 4)] + chance.sample(range(400), 2) for _ in range(count)
    ]


@pytest.fixture(params=["duckdb", "postgres", "spark"])
def any_engine(request):
    return request.getfixturevalue("lab" if request.param == "duckdb" else request.param)


def test_the_nine_baskets(any_engine):
    lab = any_engine
    lines(lab, NINE)
    lab.db.associate("t", support=2 / 9, confidence=0.7, redundant=True, **LINES)
    assert itemsets(lab) == {frozenset(items): count for items, count in THIRTEEN.items()}
    found = {
        ("".join(sorted(left)), "".join(sorted(right))): each for (left, right), each in rules(lab).items()
    }
    assert found.keys() == {("15", "2"), ("25", "1"), ("5", "12"), ("5", "1"), ("5", "2"), ("4", "2")}
    assert found["5", "12"] == pytest.approx((2 / 9, 1, 9 / 4))


def test_lists_and_columns_on_every_engine(any_engine):
    lab, baskets = any_engine, sparse_baskets(600)
    values = ", ".join(f"({', '.join(map(str, (each * 2)[:6]))})" for each in baskets)
    lab.table("t", f"FROM (VALUES {values}) v(a, b, c, d, e, f)")
    made = "array({})" if "Spark" in type(lab).__name__ else "ARRAY[{}]"
    lab.db.associate(
        query=f"SELECT {made.format('a, b, c, d, e, f, NULL')} AS items FROM t", name="m", support=0.005
    )
    assert itemsets(lab) == counted(baskets, 3) and max(map(len, itemsets(lab))) == 4

    texts = "[" + ", ".join("'" + each.replace("'", "''") + "'" for each in AWKWARD) + "]"
    lab.table("t", f"SELECT i // 2 AS basket, {texts}[1 + i % 10] AS item FROM range(200) r(i)")
    lab.db.associate("t", **LINES)
    assert itemsets(lab) == counted([AWKWARD[at : at + 2] for at in range(0, 10, 2)] * 20, 1)

    lab.table(
        "t",
        "SELECT i AS id, 'c' || i % 2 AS c, if(i % 4 > 0, i % 2, NULL) AS n, i + 0.5e0 AS x FROM range(200) r(i)",
    )
    model = lab.db.associate("t", name="m", support=0.25, bins=2)
    found = itemsets(lab)
    assert [column.name for column in model.left_out] == ["id"]
    assert (
        found[frozenset(["c = c1", "n = 1"])],
        found[frozenset(["n = 0"])],
        found[frozenset(["x <= 100"])],
    ) == (100, 50, 100)
    assert lab.db.drop("m", all=True) and lab.db.sql(
        f"SELECT count(*) FROM {catalog(lab)}.itemsets"
    ).rows == [(0,)]


@pytest.mark.sweep
@given(
    st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=6), min_size=2, max_size=12),
    st.sampled_from([1, 30]),
    st.sampled_from([0.01, 0.15, 0.25]),
    st.sampled_from([0, 0.5, 0.8]),
)
def test_against_brute_force(some, copies, support, confidence):
    baskets = (some + [[0, 1]] * (len(some) // 2)) * copies
    size, counts = len(baskets), counted(baskets, math.ceil(support * len(baskets) - 1e-9))

    def sureness(left, right):
        return counts[left | right] / counts.get(left, size)

    every = {
        (left, items - left): (
            count / size,
            sureness(left, items - left),
            sureness(left, items - left) * size / counts[items - left],
        )
        for items, count in counts.items()
        for left in subsets(items)[1:-1]
        if sureness(left, items - left) >= confidence
    }
    telling = {
        (left, right)
        for left, right in every
        if len(right) == 1
        and all(sureness(left, right) >= 1.1 * sureness(fewer, right) - 1e-12 for fewer in subsets(left)[:-1])
    }
    with Lab() as lab:
        lines(lab, baskets)
        lab.db.associate("t", support=support, confidence=confidence, redundant=True, **LINES)
        assert itemsets(lab) == counts
        assert rules(lab) == {rule: pytest.approx(figures) for rule, figures in every.items()}
        lab.db.associate("t", support=support, confidence=confidence, significance=1, **LINES)
        assert rules(lab).keys() == telling


@pytest.mark.sweep
def test_a_chosen_support_gives_readable_rules_and_can_be_given_again(lab):
    baskets = sparse_baskets(3000)
    lines(lab, baskets)
    chosen = lab.db.associate("t", **LINES).predictor
    assert 50 <= len(rules(lab)) <= 100
    assert itemsets(lab) == counted(baskets, chosen.support * 3000 - 1e-9)
    assert lab.db.associate("t", support=chosen.support, **LINES).predictor == chosen


def test_the_confidence_falls_where_no_rule_is_so_sure(lab):
    lines(lab, [[number % 6, 10 + number % 6 + number // 6 % 3] for number in range(360)])
    assert lab.db.associate("t", **LINES).predictor.confidence == 0.5
    lines(lab, [[number % 6, 10 + (number + number // 6 % 3) % 6] for number in range(360)])
    assert "0.25, since 0.5 gave hardly a rule" in " ".join(lab.db.associate("t", **LINES).notes)


@pytest.mark.parametrize("bound", ["itemsets", "rules", "work"])
def test_a_request_that_would_explode_is_refused_with_a_support_that_works(lab, monkeypatch, bound):
    lab.table("t", "SELECT b AS basket, i AS item FROM range(200) r(b), range(30) s(i) WHERE u(b, i) < 0.6")
    options = {
        "max_itemsets": 2000,
        "redundant": bound == "rules",
        "max_size": 2 if bound == "rules" else None,
        **LINES,
    }
    if bound == "rules":
        options["max_itemsets"] = 500
    if bound == "work":
        monkeypatch.setattr(frequent, "MAX_WORK", 0)
        monkeypatch.setattr(frequent, "MAX_WORK_FOR_A_BASKET", 50)
    with pytest.raises(UsageError, match="would work") as refusal:
        lab.db.associate("t", support=0.005, **options)
    assert lab.db.models() == []
    lab.db.associate("t", support=refusal.value.remedy.split()[1], **options)
    assert any(len(items) > 1 for items in itemsets(lab))


def test_memory_is_limited_for_the_command_unless_the_user_has_a_limit(lab, monkeypatch):
    def limit():
        return lab.value("SELECT current_setting('memory_limit')")

    def noting(*arguments):
        during.append(limit())
        return mine(*arguments)

    during, mine, default = [], associate.mine, limit()
    monkeypatch.setattr(associate, "mine", noting)
    monkeypatch.setattr(associate, "MAX_MEMORY_BYTES", 200 * 2**20)
    lines(lab, NINE)
    lab.db.associate("t", **LINES)
    assert limit() == default
    lab.rows("SET memory_limit = '300MiB'")
    lab.db.associate("t", **LINES)
    assert re.fullmatch(r"20\d\.\d MiB", during[0]) and during[1] == limit() == "300.0 MiB"


def test_flags_are_items_where_they_are_true(lab):
    flags = ", ".join(f"contains(b, '{item}') AS i{item}" for item in "1234")
    lab.table("t", f"SELECT {flags}, contains(b, '5')::INTEGER AS i5 FROM unnest({NINE}) v(b)")
    lab.db.associate("t", name="m", support=0.2, consequent="i2", significance=1)
    assert itemsets(lab) == {
        frozenset(f"i{each}" for each in items): count for items, count in THIRTEEN.items()
    }
    assert rules(lab).keys() == {(frozenset([left]), frozenset(["i2"])) for left in ("i4", "i5")}


def test_a_basket_may_take_several_columns_and_rows_without_one_are_skipped(lab):
    lab.table(
        "t", "SELECT i % 2 AS shop, if(i < 24, i // 8, NULL) AS day, i // 2 % 4 AS item FROM range(30) r(i)"
    )
    model = lab.db.associate("t", basket="shop,day", item="item", name="m", max_size=2)
    assert (model.predictor.baskets, model.skipped_rows) == (6, {"no value in shop or day": 6})
    assert itemsets(lab) == dict.fromkeys(subsets("0123", 2)[1:], 6)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("1 AS basket, i AS item", LINES, "only one basket"),
        ("i AS basket, i AS item", LINES, "the commonest is in 1"),
        ("i AS basket, NULL::TEXT AS item", LINES, "hold no item"),
        ("i AS basket, i % 4 AS item", LINES | {"support": 0.5}, "at most 0.25"),
        ("i AS basket, i % 4 AS item", LINES | {"consequent": "9"}, "no frequent item"),
        ("i AS basket, i % 4 AS item", {"item": "item"}, "--basket"),
        ("i AS basket, i % 4 AS item", {"basket": "basket"}, "needs --item"),
        ("i % 2 AS basket, i // 2 AS item", LINES | {"max_itemsets": 100}, "in every basket"),
        ("i AS id, 1 AS one", {}, "no column to learn from"),
    ],
)
def test_what_is_wrong_is_said(lab, rows, options, message):
    lab.table("t", f"SELECT {rows} FROM range(40) r(i)")
    with pytest.raises((DataError, UsageError), match=message):
        lab.db.associate("t", **options)


def test_the_rules_are_a_model_that_scores_no_rows(lab, tmp_path):
    lines(lab, [[f"<{item}>" for item in basket] for basket in NINE])
    model = lab.db.associate("t", significance=1, **LINES)
    assert lab.db.model("m") == model and model.to_dict()["rule"][0] == "IF <1> AND <2> THEN <5>"
    assert len(lab.db.show("m", rules=True).data["rules"]) == len(rules(lab))
    lab.db.report("m", out=tmp_path / "m.html")
    assert "&lt;5&gt;" in (tmp_path / "m.html").read_text(encoding="utf-8")
    (tmp_path / "m.json").write_text(lab.db.export("m", format="json"), encoding="utf-8")
    before = rules(lab)
    lab.db.import_model(tmp_path / "m.json")
    assert lab.db.model("m").version == 2 and rules(lab) == before
    lab.db.promote("m@1")
    for command in (lab.db.predict, lab.db.monitor, lab.db.evaluate):
        with pytest.raises((DataError, UsageError), match=r"score no rows|no target"):
            command("m", "t")


def test_the_command_reads_a_file(tmp_path):
    rows = (f"{number},{item}\n" for number, basket in enumerate(NINE * 20) for item in basket)
    (tmp_path / "sales.csv").write_text("order,product\n" + "".join(rows))
    done = run_cli(
        "associate", "--table", "sales.csv", "--basket", "order", "--item", "product", cwd=tmp_path
    )
    assert "sales_associations@1" in done.stdout and "100.0%" in done.stdout and "Next" not in done.stdout


def test_the_manuals_example(lab):
    page = (ROOT / "docs/algorithms/associations.md").read_text(encoding="utf-8")
    goods = "['coffee', 'filters', 'tea', 'honey'][1 + i % 4]"
    lab.table("order_lines", f"SELECT i // 2 AS customer_id, {goods} AS product FROM range(41) r(i)")
    flags = re.findall(r"--([a-z-]+) (\S+)", re.search(r"```sh\n(.*)", page)[1])
    lab.db.associate(**{name.replace("-", "_"): value for name, value in flags})
    also_bought, suggestions = map(lab.rows, re.findall(r"```sql\n(.*?)```", page, re.DOTALL))
    assert also_bought == [("filters", 10 / 11, pytest.approx(21 / 11))]
    assert suggestions == [(20, "filters", 10 / 11)]
