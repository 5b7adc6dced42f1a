"""What every algorithm promises about samples, weights, repeatability and its one scorer."""

import pytest

from indb.learners.algorithms import ALGORITHMS

MIXED = """SELECT i AS id, u(i, 1) AS x, CASE WHEN i % 9 > 0 THEN u(i, 2) END AS z, 'c' || i % 4 AS c, {} AS y
    FROM range({}) r(i)"""
SIGNAL = "u(i, 1) + 0.3 * (i % 4 = 1)::INTEGER + 0.3 * u(i, 3) > 0.75"


def mixed_table(subject, rows=500):
    subject.lab.table("t", MIXED.format(subject.target(SIGNAL), rows))


def scores(subject, source="scored"):
    return subject.lab.column(f"SELECT {subject.score} FROM {source} ORDER BY id")


@pytest.mark.also_on_spark("cart-classification")
@pytest.mark.all_cases
def test_every_way_of_scoring_gives_the_same(subject):
    mixed_table(subject)
    subject.fit(holdout=0.3)
    subject.predict()
    expected = pytest.approx(scores(subject), abs=1e-12)
    assert scores(subject, subject.lab.scored_by_function("m", "t")) == expected
    exported = subject.lab.db.export("m", include_rows=True).rstrip(";\n")
    assert scores(subject, subject.lab.native(exported)) == expected
    differing = (
        "h.predicted <> s.prediction" if subject.classifies else "abs(h.predicted - s.prediction) > 1e-9"
    )
    joined = "FROM indb.holdout_m h JOIN scored s ON h.id = s.id"
    assert subject.lab.value(f"SELECT count(*) {joined}") == pytest.approx(150, abs=1)
    assert subject.lab.value(f"SELECT count(*) {joined} WHERE {differing}") == 0
    subject.predict(view=True)
    assert scores(subject) == expected


def test_the_stored_model_is_the_one_that_was_fitted(subject):
    mixed_table(subject, 200)
    model = subject.fit()
    assert subject.lab.db.model("m") == model
    assert subject.lab.db.show("m").sections()


@pytest.mark.also_on_spark("linear-regression")
def test_identical_rows_fall_on_both_sides(subject):
    target = subject.target("i % 2 = 0")
    subject.lab.table("t", f"SELECT 'a' || i % 2 AS a, 'b' || i % 3 AS b, {target} AS y FROM range(600) r(i)")
    subject.lab.view("v", "SELECT * FROM t")
    for table in ("t", "v"):
        assert subject.fit(table, holdout=0.3).estimate.rows == 180
        sizes = subject.lab.column("SELECT count(*) FROM indb.holdout_m GROUP BY actual")
        assert sizes == pytest.approx([90, 90], abs=0 if subject.classifies else 20)


def test_a_sorted_table_is_sampled_fairly(subject):
    subject.lab.table("t", f"FROM ({MIXED.format(subject.target(SIGNAL), 900)}) ORDER BY y, x")
    metrics = subject.fit(holdout=0.3).metrics
    assert metrics["accuracy"] > 0.8 if subject.classifies else metrics["r2"] > 0.45


@pytest.mark.also_on_spark("cart-classification")
def test_row_weights_count(subject):
    target = subject.target("i % 4 >= 2")
    subject.lab.table(
        "t",
        f"SELECT 'c' || i % 2 AS c, CASE WHEN i % 4 IN (1, 2) THEN 9 ELSE 1 END AS w, {target} AS y FROM range(800) r(i)",
    )
    assert [feature.name for feature in subject.fit(weight="w").predictor.features] == ["c"]
    subject.predict()
    means = subject.lab.column(f"SELECT avg({subject.score}) FROM scored GROUP BY c ORDER BY c")
    assert means == pytest.approx([0.9, 0.1], abs=0.15)


def test_weights_are_relative(subject):
    mixed = MIXED.format(subject.target(SIGNAL), 300)
    subject.lab.table("t", f"SELECT *, 1 + id % 3 AS w, (1 + id % 3) * 1024 AS large FROM ({mixed})")
    results = []
    for weight in ("w", "large"):
        subject.fit(weight=weight, features="x,z,c")
        subject.predict()
        results.append(scores(subject))
    assert results[0] == pytest.approx(results[1], abs=1e-6)


def test_counts_act_like_the_rows_that_they_stand_for(subject):
    target = subject.target("u(i, 1) < 0.15 + 0.2 * (i % 4)")
    subject.lab.table("t", f"SELECT 'a' || i % 4 AS a, i % 3 AS b, {target} AS y FROM range(600) r(i)")
    subject.lab.table("counts", "SELECT a, b, count(*) AS n, y FROM t GROUP BY ALL")
    expanded, counted = subject.fit(holdout=0.3), subject.fit("counts", count="n", holdout=0.3)
    assert (counted.trained_rows, counted.predictor.size()) == (420, expanded.predictor.size())
    assert counted.metrics == pytest.approx(expanded.metrics, abs=1e-6)


def test_copies_of_a_row_teach_nothing_about_coin_tosses(subject):
    target = subject.target("u(i // 4, 9) < 0.5")
    columns = ", ".join(f"u(i // 4, {k}) AS x{k}" for k in range(6))
    subject.lab.table("t", f"SELECT i AS line, {columns}, {target} AS y FROM range(800) r(i)")
    model = subject.fit(holdout=0.3)
    assert model.metrics["auc"] < 0.68 if subject.classifies else model.metrics["r2"] < 0.1
    assert "(4.0 rows on average), so they stay on one side" in " ".join(model.notes)


def test_only_training_rows_are_learned_from(subject):
    mixed_table(subject)
    subject.fit(holdout=0.3)
    subject.predict()
    before = scores(subject)
    subject.lab.table(
        "changed",
        """SELECT t.id, CASE WHEN h.id IS NULL THEN x ELSE 1000 * x END AS x, z,
            CASE WHEN h.id IS NULL THEN c ELSE 'other' END AS c, y
            FROM t LEFT JOIN indb.holdout_m h ON t.id = h.id ORDER BY t.id""",
    )
    subject.fit("changed", holdout=0.3)
    subject.predict()
    assert scores(subject) == pytest.approx(before, abs=1e-6)


def test_the_thread_count_changes_nothing(subject, request):
    """DuckDB gives each thread whole groups of 122,880 rows. A server takes long, so it gets two algorithms."""
    is_large = request.config.getoption("--engine") == "duckdb" or subject.algorithm in ("c45", "logistic")
    mixed_table(subject, 260_000 if is_large else 500)
    subject.lab.table("some", "FROM t WHERE id < 500")
    quick = {
        "learners": "chaid,linear,logistic",
        "trees": 3,
        "max_depth": 5,
        "epochs": 2,
        "cases": 1_500,
        "landmarks": 20 if is_large else None,
    }
    own = ALGORITHMS[subject.algorithm].options.__struct_fields__
    results = []
    for threads in (1, 3):
        subject.lab.threads(threads)
        subject.fit(holdout=0.02, seed=5, **{name: value for name, value in quick.items() if name in own})
        subject.predict("some")
        results.append(scores(subject))
    assert results[0] == pytest.approx(results[1], abs=1e-6)


def test_the_users_tables_and_settings_are_untouched(subject):
    mixed_table(subject, 200)
    before = subject.lab.state(), subject.lab.rows("FROM t ORDER BY id")
    subject.fit(holdout=0.3)
    subject.lab.db.evaluate("m", "t")
    assert (subject.lab.state(), subject.lab.rows("FROM t ORDER BY id")) == before
