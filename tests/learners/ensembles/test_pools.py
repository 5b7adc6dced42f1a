"""An ensemble is the same whether its rows are counted in the database or in a batch, and however the work is cut up."""

import os
import subprocess
import sys

import numpy as np
import pytest

import indb
from indb.learners.ensembles import boost, forest
from indb.learners.ensembles.pools import batch_scores, opening
from indb.methods.growth import planner
from tests.lab import ROOT

ROWS = """SELECT i AS id, i // 12 AS day, u(i, 1) AS a, CASE WHEN i % 7 > 0 THEN u(i, 2) END AS b, i % 4 AS n,
    CASE WHEN i % 11 > 0 THEN 'k' || i % 15 END AS k, 0.5 + u(i, 5) AS w,
    sin(6 * a) + 2 * u(i, 2) + (i % 15 < 4)::INTEGER + u(i, 4) + u(day, 6) AS s, {} AS y FROM range(600) r(i)"""
TARGETS = {"two": "s > 2.2", "five": "least(floor(s + 0.5), 4)::INTEGER", "number": "s"}
each_ensemble = pytest.mark.parametrize("algorithm", ["forest", "boost"])


def small_ensemble(lab, algorithm, **options):
    options = {"features": "a,b,n,k", "trees": 6, "max_depth": 4, **options}
    return lab.fit(algorithm, **options).predictor


def assert_same_trees(one, other):
    def structure(trees):
        return (
            trees.roots,
            trees.feature,
            trees.threshold,
            trees.missing_left,
            trees.subset_index,
            trees.subsets,
        )

    def values(trees):
        return trees.node_values()

    assert one.trees.n_splits > 20 and one.settings == other.settings
    assert structure(one.trees) == structure(other.trees)
    assert values(one.trees) == pytest.approx(values(other.trees), abs=2e-5)


@each_ensemble
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize(
    "options", [{}, {"weight": "w", "sample_rows": 400}, {"group_by": "day"}, {"time_by": "day"}], ids=str
)
def test_sql_and_the_batch_give_the_same_trees(lab, algorithm, target, options):
    lab.table("t", ROWS.format(target))
    assert_same_trees(
        small_ensemble(lab, algorithm, **options), small_ensemble(lab, algorithm, sql_only=True, **options)
    )


@each_ensemble
def test_postgres_counts_them_alike(postgres, algorithm):
    postgres.table("t", ROWS.format(TARGETS["five"]))
    assert_same_trees(
        *(small_ensemble(postgres, algorithm, group_by="day", sql_only=each) for each in (False, True))
    )


@each_ensemble
def test_spark_counts_them_alike(spark, algorithm):
    spark.table("t", ROWS.format(TARGETS["two"]))
    assert_same_trees(
        *(small_ensemble(spark, algorithm, trees=4, max_depth=3, sql_only=each) for each in (False, True))
    )


@pytest.mark.sweep
@each_ensemble
@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (forest, "ROWS_AT_ONCE", 500),
        (forest, "THREADS_FROM_ROWS", 10),
        (planner, "NUMBERS_IN_CACHE", 300),
        (batch_scores, "THREADS_FROM_VALUES", 10),
        (batch_scores, "BLOCK_VALUES", 100),
        (opening, "MAX_BATCH_BYTES", 1_000),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_no_threshold_for_speed_changes_the_trees(lab, monkeypatch, algorithm, module, name, value):
    lab.table("t", ROWS.format(TARGETS["five"]))
    expected = small_ensemble(lab, algorithm, sample_rows=0)
    monkeypatch.setattr(module, name, value)
    assert_same_trees(small_ensemble(lab, algorithm, sample_rows=0), expected)


@pytest.mark.sweep
def test_dividing_a_level_among_queries_changes_no_forest(lab, monkeypatch):
    lab.table("t", ROWS.format(TARGETS["five"]))
    monkeypatch.setattr(planner, "NUMBERS_PER_QUERY", 2_000)
    assert_same_trees(small_ensemble(lab, "forest", sql_only=True), small_ensemble(lab, "forest"))


def test_without_a_second_run_the_leaves_keep_the_values_of_the_first(lab, monkeypatch):
    lab.table("t", ROWS.format(TARGETS["number"]))
    twice = small_ensemble(lab, "boost").trees
    monkeypatch.setattr(boost, "SPARE_SHARE", 1.0)
    once = small_ensemble(lab, "boost").trees
    assert (once.feature, once.threshold) == (twice.feature, twice.threshold)
    values = [each.node_values().ravel() for each in (once, twice)]
    assert 0.9 < np.corrcoef(values)[0, 1] < 0.9999


@each_ensemble
def test_with_sql_only_no_row_is_fetched(lab, algorithm):
    lab.table("t", ROWS.format(TARGETS["two"]))
    for sql_only in (False, True):
        statements = []
        lab.db = indb.connect(lab.connection, show_sql=statements.append)
        small_ensemble(lab, algorithm, group_by="day", sql_only=sql_only)
        queries = [each for each in statements if each.startswith("SELECT") and '"code0"' in each]
        assert all("GROUP BY" in each for each in queries) == sql_only


@pytest.mark.sweep
def test_only_ensembles_import_numba_and_they_work_without_its_cache(tmp_path):
    script = """
import sys, indb
db = indb.connect(":memory:")
db.sql("CREATE TABLE t AS SELECT i % 9 AS x, i % 9 > 5 AS y FROM range(300) r(i)")
db.fit("t")
assert "numba" not in sys.modules
from numba.core import caching
caching.CacheImpl._locator_classes = []  # as when no folder can be written
print(db.fit("t", algorithm="boost").metrics["accuracy"])
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout == "1.0\n", done.stderr
