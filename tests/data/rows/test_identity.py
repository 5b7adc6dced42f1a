"""A row is known by its key or its content, and its copies go with it."""

import pytest

import indb
from indb import DataError, UsageError
from indb.data.rows import identity
from tests.lab import Lab

MEASURES = "u(i, 1) AS a, u(i, 2) AS b, u(i, 3) AS c, u(i, 4) < 0.5 AS y"
MEMORISING = {"target": "y", "name": "m", "prune": "none", "min_leaf": 1}
COUNTS = """SELECT 'g' || i % 8 AS g, i // 8 = 1 AS y, CASE WHEN y THEN 10 + 20 * (i % 8) ELSE 160 - 20 * (i % 8) END AS n
    FROM range(16) r(i)"""


def held_out(lab, table, **options):
    lab.db.fit(table, target="y", name="m", key=options.pop("key", None), algorithm="bayes", **options)
    return sorted(lab.column("SELECT #1 FROM indb.holdout_m"))


def test_the_key_decides_the_holdout_in_any_order_and_with_any_columns(lab):
    lab.table("t", f"SELECT {MEASURES}, 7 * i AS loan_id FROM range(500) r(i)")
    lab.table("shuffled", "SELECT * REPLACE (a + 1 AS a) FROM t ORDER BY b")
    lab.view("v", "SELECT * FROM t")
    expected = held_out(lab, "t")
    assert len(expected) == 150
    assert held_out(lab, "shuffled") == held_out(lab, "v", exclude="a") == expected
    assert held_out(lab, "t", seed=1) != expected


@pytest.mark.sweep
@pytest.mark.parametrize(
    "columns", [MEASURES, "i % 3 AS a, i % 5 AS b, i % 2 AS c, u(i, 4) < i % 3 / 3 AS y"]
)
def test_without_a_key_the_order_changes_nothing(lab, columns):
    lab.table("t", f"SELECT {columns} FROM range(500) r(i)")
    lab.table("shuffled", "FROM t ORDER BY b, y")
    first, second = (lab.db.fit(table, **MEMORISING) for table in ("t", "shuffled"))
    assert (first.predictor, first.metrics) == (second.predictor, second.metrics)


@pytest.mark.parametrize("column", ["'k' || i % 12", "u(i, 2)"], ids=["few values", "all different"])
def test_without_a_key_the_targets_unit_changes_nothing(lab, column):
    figures = []
    for unit in (1, 1e3, 1e-50):
        lab.table(
            "t",
            f"SELECT {column} AS x, (i % 12 * 5 % 7 + u(i, 1) + u(i, 2)) * {unit} AS y FROM range(600) r(i)",
        )
        figures.append(lab.db.fit("t", target="y", max_depth=1, prune="none").metrics["r2"])
    assert figures == pytest.approx([figures[0]] * 3)


@pytest.mark.sweep
def test_a_checkpoint_in_mid_fit_moves_no_row(tmp_path):
    with Lab(tmp_path / "a.duckdb") as lab:
        lab.table("t", f"SELECT {MEASURES} FROM range(250000) r(i)")
        lab.rows("CHECKPOINT")
        lab.rows("DELETE FROM t WHERE a > 0.005")
        before, other, seen = lab.db.fit("t", **MEMORISING), lab.connection.cursor(), []

        def midway(statement):
            if "UPDATE" in statement and not seen:
                seen.append(other.execute("CHECKPOINT").fetchall())

        after = indb.connect(lab.connection, show_sql=midway).fit("t", **MEMORISING)
        assert seen and lab.value("SELECT max(rowid) FROM t") < 2000
        assert after.metrics == before.metrics


@pytest.mark.sweep
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT {MEASURES} FROM range(600) r(i), range(3)",
        f"SELECT i AS loan_id, {MEASURES} FROM range(600) r(i), range(5) s(j) WHERE j <= i % 5",
        f"SELECT {MEASURES}, 5 * i + j AS line FROM range(600) r(i), range(5) s(j) WHERE j = 0 OR i % 3 = 0",
        "SELECT {}, u(i, 9) < 0.5 AS y FROM range(600) r(i), range(4)".format(
            ", ".join(f"'v' || floor(9 * u(i, {k})) AS c{k}" for k in range(6))
        ),
    ],
)
def test_copies_stay_on_one_side_of_every_estimate(lab, query):
    lab.table("t", query)
    model = lab.db.fit("t", **MEMORISING)
    validated = lab.db.validate("t", target="y", prune="none", min_leaf=1, folds=3)
    for result in (model, validated):
        assert result.metrics["auc"] < 0.62
        assert "on one side of every split" in " ".join(result.notes)


def test_copies_do_not_narrow_an_interval(lab):
    lab.table("t", f"SELECT {MEASURES} FROM range(600) r(i)")
    lab.table("copied", "SELECT t.* FROM t, range(9)")
    single, copied = (
        lab.db.fit(each, algorithm="logistic").estimate.intervals["accuracy"] for each in ("t", "copied")
    )
    assert copied[1] - copied[0] == pytest.approx(single[1] - single[0], rel=0.05)


def test_rows_that_share_the_named_key_stay_together(lab):
    lab.table("t", f"SELECT i AS loan, j, {MEASURES} FROM range(300) r(i), range(3) s(j)")
    keys = held_out(lab, "t", key="loan")
    assert len(keys) == 3 * len(set(keys)) == 270


@pytest.mark.parametrize("dataset", [("titanic", "survived"), ("vote", "Class"), ("mammography", "class")])
def test_rows_that_are_alike_by_chance_are_not_taken_for_copies(lab, dataset):
    lab.public_table("t", dataset[0])
    assert "one side" not in " ".join(lab.db.fit("t", target=dataset[1], algorithm="bayes").notes)


def test_counts_given_as_weights_get_no_estimate(lab):
    lab.table("t", COUNTS)
    model = lab.db.fit("t", target="y", weight="n")
    assert model.estimate is None and "--count" in model.notes[-1]
    for method in ("kfold", "holdout", "loo", "bootstrap"):
        with pytest.raises(DataError, match="--count"):
            lab.db.validate("t", target="y", weight="n", method=method)


@pytest.mark.parametrize("option", ["weight", "key", "group_by", "time_by", "by"])
def test_the_count_can_have_no_other_job(lab, option):
    lab.table("t", COUNTS)
    with pytest.raises(UsageError, match="cannot be the count"):
        lab.db.fit("t", target="y", count="n", **{option: "n"})


def test_counted_rows_are_measured_one_by_one(lab):
    lab.table("t", f"{COUNTS} UNION ALL VALUES ('g0', true, 0), ('g0', true, NULL)")
    assert lab.db.fit("t", target="y", name="m", count="n", holdout=0).trained_rows == 1360
    assert lab.db.evaluate("m", "t", count="n").evaluation.rows == 1360


@pytest.mark.parametrize(
    ("value", "message"), [("1.5", "whole"), ("-1", "holds -1"), ("1e9", "add up"), ("'a'", "numbers")]
)
def test_impossible_counts_are_refused(lab, value, message):
    lab.table("t", f"SELECT * REPLACE ({value} AS n) FROM ({COUNTS})")
    with pytest.raises(DataError, match=message):
        lab.db.fit("t", target="y", count="n")


@pytest.mark.parametrize(
    ("value", "are_distinct"),
    [("i", True), ("if(i < 200, 0, i)", False), ("i // 2", False), ("2013", False), ("i % 2", False)],
)
def test_a_large_tables_repeats_are_seen_in_a_sample_of_its_hashes(lab, monkeypatch, value, are_distinct):
    monkeypatch.setattr(identity, "COUNTED_VALUES", 500)
    answers, judge = [], identity._are_all_distinct
    monkeypatch.setattr(identity, "_are_all_distinct", lambda *given: answers.append(judge(*given)) or True)
    lab.fit("cart", rows=f"SELECT {value} AS id, u(i, 1) AS x, i % 2 AS y FROM range(5000) r(i)", max_depth=1)
    assert answers[0] == are_distinct
