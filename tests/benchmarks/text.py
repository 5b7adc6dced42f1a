"""Free text: python -m tests.benchmarks.text [public] [large] [million] [without_text]

`public` and `large` time one process that reads a Parquet file, fits `logistic` and scores the test rows, against
TF-IDF and a linear model in scikit-learn. `million` fits and scores under a memory limit. `without_text` shows what
looking for text costs a table that has none.
"""

import csv
import json
import os
import sys
import time
from pathlib import Path

import duckdb

from tests.benchmarks import harness

PUBLIC = Path(os.environ.get("INDB_TEXT_TABLES", harness.FOLDER / "text"))
"""A folder with datasets.csv, which gives each name, target and text_columns, and NAME.parquet with a column is_test."""
# Synthetic texts of 10 to 70 words, drawn from 50,000 by Zipf's law. One word in eight leans toward the row's class.
TEXTS = """
SELECT
    array_to_string(list_transform(range(10 + pick(61, flat(i, 1))), lambda k: 'w' || translate(
        CASE WHEN flat(i * 80 + k, 2) < 0.125
            THEN 100 + 2 * pick(2000, flat(i * 80 + k, 3) ** 2) + (y = (flat(i * 80 + k, 4) < 0.8))::INTEGER
            ELSE floor(50000 ** flat(i * 80 + k, 3))::INTEGER
        END::VARCHAR, '0123456789', 'etaoinshrd')), ' ') AS body,
    y::INTEGER AS y,
    i >= $rows AS is_test
FROM (SELECT i, flat(i, 0) < 0.3 AS y FROM range($rows + $test_rows) r(i))
"""


def text_file(rows, test_rows):
    path = harness.FOLDER / f"texts_{rows}_{test_rows}.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with duckdb.connect() as connection:
            connection.execute(harness.MACROS).fetchall()
            sizes = {"rows": rows, "test_rows": test_rows}
            connection.execute(f"COPY ({TEXTS}) TO '{path}'", sizes).fetchall()
    return path


def fit_and_score(path, target):
    """Do what the peer does, and print the AUC, or R² for a number."""
    import indb

    connection = duckdb.connect()
    for name, condition in (("train", "NOT is_test"), ("test", "is_test")):
        connection.read_parquet(path).filter(condition).project("* EXCLUDE is_test").to_table(name)
    [(is_number,)] = connection.execute(f"SELECT typeof(min({target})) = 'DOUBLE' FROM train").fetchall()
    db = indb.connect(connection)
    db.fit("train", target=target, name="m", algorithm="linear" if is_number else "logistic", holdout=0)
    db.predict("m", "test", into="scored")
    if is_number:
        query = f"SELECT 1 - avg((prediction - {target}) ** 2) / var_pop({target}) FROM scored"
    else:
        [(label,)] = connection.execute(f"SELECT max({target}) FROM train").fetchall()
        query = f"""SELECT (avg(place) FILTER (hit) - (count_if(hit) + 1) / 2) / count_if(NOT hit) FROM (
            SELECT {target} = '{label}' AS hit, row_number() OVER (ORDER BY probability_{label}) AS place FROM scored)"""
    print(json.dumps({"score": connection.execute(query).fetchall()[0][0]}))


def compare(name, path, target, texts, repeats):
    def quickest(*arguments):
        runs = [harness.run_python("-m", *arguments) for _ in range(repeats)]
        return min(runs, key=lambda each: each.seconds)

    ours = quickest("tests.benchmarks.text", "fit_and_score", path, target)
    peer = quickest("tests.benchmarks.text_peer", path, target, *texts)
    harness.report(f"{name}, peer: {peer.output['score']:.3f}", peer)
    harness.report(f"{name}, indb: {ours.output['score']:.3f}", ours, peer)


def public():
    with open(PUBLIC / "datasets.csv", newline="", encoding="utf-8") as file:
        for table in csv.DictReader(file):
            path = PUBLIC / f"{table['name']}.parquet"
            compare(table["name"], path, table["target"], table["text_columns"].split("|"), repeats=2)


def large():
    compare("200,000 texts", text_file(160_000, 40_000), "y", ["body"], repeats=1)


def million():
    with harness.scratch_folder() as folder:
        path, limit = Path(folder) / "texts.duckdb", ("--memory-limit", "1GB")
        with duckdb.connect(str(path)) as connection:
            query = "CREATE TABLE t AS SELECT body, y FROM read_parquet(?)"
            connection.execute(query, [str(text_file(1_000_000, 0))]).fetchall()
        options = ("--table", "t", "--target", "y", "--algorithm", "logistic", "--name", "m")
        fitted = harness.run_indb(path, "fit", *options, *limit)
        harness.report(f"fit a million: {fitted.output['metrics']['auc']:.3f}", fitted)
        harness.report("score a million", harness.run_indb(path, "predict", "m", "--table", "t", *limit))


def without_text():
    import indb

    with harness.working_copy(20_000) as path, indb.connect(str(path)) as db:
        seconds = {False: [], True: []}
        for no_words in [False, True] * 8:
            started = time.perf_counter()
            db.fit("t", name="m", target="y", algorithm="logistic", no_words=no_words, replace=True)
            seconds[no_words].append(time.perf_counter() - started)
    print(f"no text: {min(seconds[False]):.3f} s, and {min(seconds[True]):.3f} s with --no-words")


if __name__ == "__main__":
    if sys.argv[1:2] == ["fit_and_score"]:
        fit_and_score(*sys.argv[2:])
    else:
        harness.run_parts(public, large, million, without_text)
