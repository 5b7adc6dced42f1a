"""k-means against scikit-learn's: python -m tests.benchmarks.clusters [mixed|blobs ...] [ROWS]

Both tables are synthetic. `mixed` is the benchmark table, which has no true groups; `blobs` has sixteen numbers
in eight groups that overlap.
"""

import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tests.benchmarks.harness import (
    MACROS,
    ROWS,
    report,
    run_indb,
    run_parts,
    run_peer,
    scratch_folder,
    working_copy,
)

CLUSTERS = 8


def compared(name, path):
    peer = run_peer("kmeans_peer", path, CLUSTERS)
    report(f"{name}, export + KMeans", peer)
    options = ("--table", "t", "--exclude", "y", "--clusters", CLUSTERS, "--name", "m")
    for limit in ((), ("--memory-limit", "200MB")):
        report(" ".join([f"{name}, indb", *limit]), run_indb(path, "cluster", *options, *limit), peer)
    with duckdb.connect(path, read_only=True) as connection:
        [(inertia,)] = connection.execute("SELECT sum(distance ** 2) FROM indb.predict_m('t')").fetchall()
    print(f"    inertia {inertia / peer.output['inertia']:.4f}x the peer's")


def mixed():
    with working_copy(rows) as path:
        compared("mixed", path)


@contextmanager
def blobs_file(rows):
    numbers = ", ".join(f"1.5 * bell(y - {CLUSTERS}::BIGINT, {k}) + bell(i, {k}) AS x{k}" for k in range(16))
    with scratch_folder() as folder:
        with duckdb.connect(path := Path(folder) / "blobs.duckdb") as connection:
            groups = f"SELECT i, pick({CLUSTERS}, flat(i, 16)) AS y FROM range({rows}) r(i)"
            connection.execute(f"{MACROS} CREATE TABLE t AS SELECT {numbers}, y FROM ({groups})").fetchall()
        yield path


def blobs():
    with blobs_file(rows) as path:
        compared("blobs", path)


if __name__ == "__main__":
    rows = int(sys.argv.pop()) if sys.argv[-1].isdigit() else ROWS
    run_parts(mixed, blobs)
