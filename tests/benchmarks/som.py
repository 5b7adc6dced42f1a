"""The self-organising map against MiniSom's: python -m tests.benchmarks.som [segment|mixed|blobs ...] [ROWS]

`segment` compares the errors on that public table. The others time the synthetic tables of the k-means benchmark.
"""

import sys

import duckdb
import numpy as np

import indb
from tests.benchmarks import clusters
from tests.benchmarks.harness import report, run_indb, run_parts, run_peer, working_copy
from tests.benchmarks.som_peer import SIDE, errors, trained
from tests.lab import SHARED

PEER_EPOCHS, PEER_SEEDS = 10, 5


def show_errors(name, figures):
    print(f"{name:34}quantisation {figures[0]:.3f}, topographic {figures[1]:.3f}", flush=True)


def segment():
    path = SHARED / "data" / "segment.parquet"
    with indb.connect(":memory:") as db:
        found = db.cluster(path, exclude="class", algorithm="som", grid="10x10", scale="standard").predictor
    with duckdb.connect() as connection:
        columns = connection.read_parquet(str(path)).fetchnumpy()
    matrix = np.column_stack([columns[each.name] for each in found.features])
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    for name, settings in (("defaults", {}), ("sigma 3, PCA start", {"sigma": 3, "pca": True})):
        maps = [trained(matrix, PEER_EPOCHS * len(matrix), seed, **settings) for seed in range(PEER_SEEDS)]
        show_errors(f"MiniSom, {name}", np.mean([errors(each, matrix) for each in maps], axis=0))
    # MiniSom measures indb's centres too.
    judge = maps[0]
    judge.get_weights()[:] = np.array(found.centres)[:, 1:].reshape(SIDE, SIDE, -1)
    show_errors("indb", errors(judge, matrix))


def timed(name, path):
    peer = run_peer("som_peer", path)
    report(f"{name}, export + MiniSom", peer)
    show_errors("", peer.output["errors"])
    options = ("--table", "t", "--exclude", "y", "--algorithm", "som", "--scale", "standard", "--name", "m")
    report(f"{name}, indb", run_indb(path, "cluster", *options), peer)
    with indb.connect(path) as db:
        found = db.model("m").predictor
    show_errors("", (found.quantisation_error, found.topographic_error))


def mixed():
    with working_copy(rows) as path:
        timed("mixed", path)


def blobs():
    with clusters.blobs_file(rows) as path:
        timed("blobs", path)


if __name__ == "__main__":
    rows = int(sys.argv.pop()) if sys.argv[-1].isdigit() else 1_000_000
    run_parts(segment, mixed, blobs)
