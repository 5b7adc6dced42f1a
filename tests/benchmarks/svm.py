"""Support vector machines against scikit-learn and LightGBM: python -m tests.benchmarks.svm [linear|rbf|adult ...]"""

import tempfile
from pathlib import Path

import duckdb

from tests.benchmarks.harness import ROWS, TEST_ROWS, fit, report, run_indb, run_parts, run_peer, working_copy
from tests.lab import SHARED

SVM = ("--algorithm", "svm", "--holdout", "0")


def scoring_rate(path, table, rows):
    print(f"    scores {rows / run_indb(path, 'predict', 'm', '--table', table).seconds:,.0f} rows a second")


def linear():
    with working_copy(ROWS) as path:
        peer = run_peer("sklearn_peer", "linear-svm", path)
        report("export + LinearSVC", peer)
        report(
            "linear SVM, --memory-limit 500MB",
            fit(path, *SVM, "--kernel", "linear", "--memory-limit", "500MB"),
            peer,
        )
        scoring_rate(path, "t", ROWS)


def rbf():
    with working_copy(ROWS) as path:
        peer = run_peer("lightgbm_peer", "boost", path)
        report("export + LightGBM's boosting", peer)
        report("RBF SVM", fit(path, *SVM), peer)
        scoring_rate(path, "test", TEST_ROWS)


def adult():
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect(path := Path(folder) / "adult.duckdb") as connection:
            for table, remainder in (("t", "> 0"), ("test", "= 0")):
                connection.execute(
                    f"""CREATE TABLE {table} AS SELECT * EXCLUDE (income, file_row_number), (income LIKE '>%')::INTEGER AS y
                    FROM read_parquet(?, file_row_number = true) WHERE file_row_number % 5 {remainder}""",
                    [str(SHARED / "data/adult.parquet")],
                ).fetchall()
        peer, own = run_peer("sklearn_peer", "rbf-svm", path), fit(path, *SVM)
        report("adult, SVC", peer)
        report("adult, RBF SVM", own, peer)
        print(f"    accuracy {own.output['accuracy']:.4f}, against {peer.output['accuracy']:.4f}")


if __name__ == "__main__":
    run_parts(linear, rbf, adult)
