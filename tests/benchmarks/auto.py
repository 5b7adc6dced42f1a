"""auto against CatBoost at its defaults: python -m tests.benchmarks.auto FOLDER [TABLE ...]

It needs the package catboost. The folder is that of the accuracy benchmark. Both tools train on the same four fifths
of each table, in one process each, timed up to the trained model.
"""

import csv
import json
import sys
import time
from pathlib import Path

import duckdb

from tests.benchmarks.harness import run_python

TRAINING_ROWS = """CREATE TABLE t AS SELECT * EXCLUDE (file_row_number) FROM read_parquet(?, file_row_number = true)
    WHERE file_row_number % 5 > 0"""


def fit_auto(connection, target, task):
    import indb

    indb.connect(connection).fit("t", target=target, task=task, algorithm="auto", holdout=0)


def fit_catboost(connection, target, task):
    import catboost

    frame = connection.sql("FROM t").df()
    y, categories = frame.pop(target), list(frame.select_dtypes(exclude="number"))
    frame[categories] = frame[categories].astype(object).fillna("").astype(str)
    learner = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    learner(verbose=False, allow_writing_files=False).fit(
        frame.astype({name: float for name in frame if name not in categories}), y, cat_features=categories
    )


def time_one(tool, path, target, task):
    with duckdb.connect() as connection:
        connection.execute(TRAINING_ROWS, [path]).fetchall()
        started = time.perf_counter()
        (fit_auto if tool == "auto" else fit_catboost)(connection, target, task)
        print(json.dumps({"seconds": time.perf_counter() - started, "cpu": time.process_time()}))


def public_tables(peer=None):
    """The target and task of each table, or of those for which a peer has scores."""
    rows = csv.DictReader(Path(__file__).with_name("peer_scores.csv").read_text().splitlines())
    return {
        row["table"]: (row["target"], "regression" if row["metric"] == "r2" else "classification")
        for row in rows
        if peer is None or row[peer]
    }


def compare(folder, only):
    tables = public_tables()
    totals = {"auto": 0.0, "catboost": 0.0}
    for name in only or tables:
        found = {
            tool: run_python(
                "-m", "tests.benchmarks.auto", "--one", tool, folder / f"{name}.parquet", *tables[name]
            ).output
            for tool in totals
        }
        totals = {tool: total + found[tool]["seconds"] for tool, total in totals.items()}
        shown = (f"{tool} {each['seconds']:6.1f} s ({each['cpu']:5.1f} CPU)" for tool, each in found.items())
        print(f"{name:20}", *shown, sep="  ", flush=True)
    print(
        f"auto takes {totals['auto']:.0f} s, {totals['auto'] / totals['catboost']:.2f} times as long as CatBoost (at most 2)"
    )


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        time_one(*sys.argv[2:])
    else:
        compare(Path(sys.argv[1]), sys.argv[2:])
