"""Single trees against one LightGBM tree: python -m tests.benchmarks.trees [PART ...]

The parts are main, large (200M rows, which take 32 GB of disk) and shapes (wide, many classes, deep).
"""

import statistics
from pathlib import Path

import duckdb

from tests.benchmarks.harness import (
    MACROS,
    ROWS,
    fit,
    report,
    run_indb,
    run_parts,
    run_peer,
    run_python,
    scratch_folder,
    working_copy,
)

DEPTH_8 = ("--max-depth", "8", "--holdout", "0")
PLAIN_SCAN = """
import duckdb, json, sys, time
connection, started = duckdb.connect(sys.argv[1], read_only=True), time.perf_counter()
connection.execute("SELECT bit_xor(hash(COLUMNS(*))) FROM t").fetchall()
print(json.dumps({"seconds": time.perf_counter() - started}))
"""
SHAPE = "SELECT {}, floor({} * (flat(i, 0) + flat(i, 1) * flat(i, 2) + flat(i, 63)) / 3)::INTEGER AS y FROM range({}) r(i)"


def middle(measure):
    runs = [measure() for _ in range(3)]
    return next(run for run in runs if run.seconds == statistics.median(each.seconds for each in runs))


def main():
    with working_copy(ROWS) as path:
        peer = middle(lambda: run_peer("lightgbm_peer", "tree", path))
        report("export + LightGBM tree", peer)
        cart = middle(lambda: fit(path, *DEPTH_8))
        report("cart, depth 8", cart, peer)
        tenth = middle(lambda: run_peer("lightgbm_peer", "tree", path, "sampled"))
        report("the peer on a tenth (against cart)", tenth, cart)
        report("cart, depth 8, --sample-rows 0", fit(path, *DEPTH_8, "--sample-rows", "0"), peer)
        report("cart, defaults (against depth 8)", fit(path), cart)
        for algorithm in ("c45", "chaid"):
            report(
                f"{algorithm}, depth 8 (against cart)", fit(path, *DEPTH_8, "--algorithm", algorithm), cart
            )
        print(f"one plain scan of the table: {run_python('-c', PLAIN_SCAN, path).output['seconds']:.2f} s")


def large():
    with working_copy(40 * ROWS) as path:
        for name, options in {"depth 8": DEPTH_8, "defaults": (), "boost": ("--algorithm", "boost")}.items():
            report(f"200M rows in 2GB, {name}", fit(path, *options, "--memory-limit", "2GB"))


def shapes():
    cases = [
        ("20 columns", 20, 2, 8),
        ("300 columns", 300, 2, 8),
        ("50 classes", 20, 50, 8),
        ("depth 20", 20, 2, 20),
    ]
    base = None
    for name, width, classes, depth in cases:
        with scratch_folder() as folder:
            columns = ", ".join(
                f"round(flat(i + {k // 60} * 1000000, {k % 60}), 5) AS x{k}" for k in range(width)
            )
            with duckdb.connect(path := Path(folder) / "shape.duckdb") as connection:
                connection.execute(
                    f"{MACROS} CREATE TABLE t AS {SHAPE.format(columns, classes, 1_000_000)}"
                ).fetchall()
            measured = run_indb(
                path,
                "fit",
                "--table",
                "t",
                "--target",
                "y",
                "--task",
                "classification",
                "--max-depth",
                depth,
                "--holdout",
                "0",
            )
            report(f"1M rows, {name}", measured, base)
            base = base or measured


if __name__ == "__main__":
    run_parts(main, large, shapes)
