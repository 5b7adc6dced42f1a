import json
import math
import re
from statistics import fmean, stdev

import pytest
from scipy import stats

import indb
from indb import DataError, UsageError
from tests.lab import Lab, run_cli

ROWS = """SELECT i // 10 AS shop, i AS day, u(i, 1) AS x, u(i, 1) + 0.5 * u(i, 2) AS v,
    (u(i, 1) + 0.5 * u(i, 2) > 0.9)::INTEGER AS y FROM range({}) r(i)"""
QUICK = {"features": "x", "max_depth": 2, "prune": "none"}


def validated(lab, rows=300, **options):
    lab.table("t", ROWS.format(rows))
    return lab.db.validate("t", **(QUICK | options))


def test_k_fold_tests_every_row_once_with_a_corrected_interval(lab):
    found = validated(lab, folds=4)
    evaluation, areas = found.evaluation, [fold["auc"] for fold in found.evaluation.folds]
    assert (evaluation.rows, len(areas)) == (300, 4)
    assert (found.metrics["auc"], evaluation.spread["auc"]) == pytest.approx((fmean(areas), stdev(areas)))
    low, _ = stats.t.interval(0.95, 3, fmean(areas), stdev(areas) * math.sqrt(1 / 4 + 1 / 3))
    assert evaluation.intervals["auc"][0] == pytest.approx(low, abs=1e-4)
    stored = "SELECT value FROM indb.fold_metrics WHERE run = ? AND subject = 'cart' AND metric = 'auc' ORDER BY fold"
    assert lab.column(stored, found.run) == pytest.approx(areas)
    assert lab.db.models() == []
    assert validated(lab, folds=2, repeats=2).evaluation.rows == 600


def test_the_first_holdout_is_that_of_fit(lab):
    found = validated(lab, method="holdout", repeats=3, target="v")
    assert found.evaluation.rows == 270
    assert len({fold["rmse"] for fold in found.evaluation.folds}) == 3
    assert found.evaluation.folds[0] == pytest.approx(lab.db.fit("t", target="v", **QUICK).metrics)


def test_a_split_chooses_on_its_validation_rows(lab):
    found = validated(lab, 1000, method="split", threshold="recall=0.95")
    assert (found.validation.rows, found.evaluation.rows) == pytest.approx((200, 200), abs=1)
    assert found.validation.metrics["recall"] >= 0.95


def test_leave_one_out_gives_no_auc(lab):
    # With a row left out, its own class is the minority, so a model of the majority is always wrong.
    lab.table("t", "SELECT u(i, 1) AS x, i % 2 AS y FROM range(12) r(i)")
    found = lab.db.validate("t", method="loo", max_depth=0)
    assert (found.evaluation.rows, found.metrics["accuracy"], found.evaluation.curves) == (12, 0, [])
    assert not {"auc", "average_precision", "ks"} & set(found.metrics)


def test_leaving_one_out_of_a_mean(lab):
    found = validated(lab, 10, method="loo", target="v", max_depth=0)
    assert found.metrics["rmse"] == pytest.approx(lab.value("SELECT stddev_pop(v) * 10 / 9 FROM t"))


def test_groups_and_times(lab):
    stages = []
    lab.db = indb.connect(lab.connection, progress=stages.append)
    assert validated(lab, 40, method="loo", group_by="shop").evaluation.rows == 40
    assert "cart, fit 4 of 4: Profiling the columns" in stages
    # The class flips with each era, which a model of earlier rows cannot know.
    lab.table("t", "SELECT i AS day, i // 100 + 0.5 * (i % 2) AS era, i // 100 % 2 AS y FROM range(400) r(i)")
    options = {"features": "era", "folds": 3, "prune": "none"}
    assert lab.db.validate("t", **options).metrics["accuracy"] == 1
    forward = lab.db.validate("t", time_by="day", **options)
    assert (forward.evaluation.rows, forward.metrics["accuracy"]) == (300, 0)


def test_a_hopeless_request_is_refused_before_any_fit(lab):
    with pytest.raises(DataError, match=r"1,000,000 fits .* at least 4 days.*--method kfold"):
        validated(lab, 1_000_000, method="loo")
    with pytest.raises(DataError, match="fewer --repeats"):
        validated(lab, method="bootstrap", repeats=10**6)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "loo", "folds": 3}, UsageError, "--folds does not apply"),
        ({"method": "bootstrap", "time_by": "day"}, UsageError, "--time-by does not apply"),
        ({"method": "holdout", "time_by": "day", "repeats": 2}, UsageError, "would be the same"),
        ({"method": "split", "holdout": 0.5}, UsageError, "less than 0.5"),
        ({"method": "magic"}, UsageError, "Choose from"),
        ({"folds": 31, "group_by": "shop"}, DataError, "there are 30"),
    ],
)
def test_wrong_calls(lab, options, error, message):
    with pytest.raises(error, match=message):
        validated(lab, **options)


@pytest.mark.sweep
def test_the_command(tmp_path):
    with Lab(tmp_path / "shops.duckdb") as lab:
        lab.table("t", ROWS.format(200))
    options = "--table t --features x --folds 2 --costs 1=5 --costs 0=2 --json"
    document = json.loads(run_cli("validate", *options.split(), cwd=tmp_path).stdout)
    [[_, false_alarms], [misses, _]] = document["evaluation"]["confusion"]
    assert document["metrics"]["cost"] == pytest.approx((5 * misses + 2 * false_alarms) / 200)


def test_a_slow_algorithm_is_refused_sooner(lab):
    lab.table("t", "SELECT u(i, 1) AS x, i % 2 AS y FROM range(4000) r(i)")
    with pytest.raises(DataError, match="--method kfold"):
        lab.db.validate("t", method="loo", algorithm="boost")


@pytest.mark.sweep
def test_folds_leave_no_work_tables_behind_them(lab):
    lab.table("t", ROWS.format(30000))
    alive, counts = set(), []

    def watch(statement):
        if name := re.match(r"(CREATE TEMPORARY|DROP) TABLE (?:IF EXISTS )?(\S+)", statement):
            (alive.discard if name[1] == "DROP" else alive.add)(name[2])
            counts.append(len(alive))

    db = indb.connect(lab.connection, show_sql=watch)
    peaks = []
    for folds in (3, 8):
        counts.clear()
        db.validate("t", folds=folds, **QUICK)
        peaks.append(max(counts))
    assert peaks[0] == peaks[1] > 1 and not alive
