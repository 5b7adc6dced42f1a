"""What ten times the rows, columns, classes or levels cost: python -m tests.benchmarks.scaling [NAME ...]

A name is an algorithm or a dimension; without any of a kind, all of that kind run. The larger table of each
pair but the first is at the limit in docs/reference/limits.md. Times are the processor's, for a whole default fit.
"""

import os
import shutil
import sys
from pathlib import Path

import duckdb
import numpy as np

from indb.learners.algorithms import ALGORITHMS, algorithms_of
from tests.benchmarks.harness import run_indb, scratch_folder

GOAL = 12
SMALLER = {
    "rows": {"rows": 20_000},
    "columns": {"rows": 300, "columns": 500},
    "classes": {"rows": 5_000, "classes": 50},
    "levels": {"rows": 20_000, "levels": 100},
}


def write_table(path, rows, columns=10, classes=2, levels=4):
    """Every tenth column is a category. The first five depend on the class, and `amount` on two of them."""
    random, label = np.random.default_rng(0), np.arange(rows) % classes
    numbers = random.normal(size=(columns, rows))
    numbers[:5] += random.normal(size=(5, classes))[:, label]
    amount = np.round(20 * np.exp((numbers[1] + numbers[2] + random.normal(size=rows)) / 4))
    numbers[::10] = np.floor(levels * (numbers[::10] / 4 % 1))
    arrays = {f"c{at}": each.round(3) for at, each in enumerate(numbers)} | {"class": label, "amount": amount}
    texts = ", ".join(f"'v' || {name} AS {name}" for name in [*list(arrays)[:columns:10], "class"])
    with duckdb.connect(path) as connection:
        connection.register("arrays", arrays)
        connection.execute(f"CREATE TABLE t AS SELECT * REPLACE ({texts}) FROM arrays").fetchall()
    return path


def fit_seconds(path, algorithm):
    task = algorithm.tasks[0]
    target, other = ("class", "amount") if task == "classification" else ("amount", "class")
    options = ["--algorithm", algorithm.name, "--target", target, "--exclude", other, "--task", task]
    copy, before = shutil.copy(path, path.with_name("copy.duckdb")), sum(os.times()[2:4])
    run_indb(copy, "fit", "--table", "t", *options)
    return sum(os.times()[2:4]) - before


def chosen(names):
    return [name for name in names if name in sys.argv[1:]] or list(names)


if __name__ == "__main__":
    for dimension in chosen(SMALLER):
        with scratch_folder() as folder:
            shape = SMALLER[dimension]
            sizes = shape[dimension], 10 * shape[dimension]
            paths = [
                write_table(Path(folder) / f"t{size}.duckdb", **shape | {dimension: size}) for size in sizes
            ]
            print(f"{dimension:10}{sizes[0]:10,}{sizes[1]:10,}")
            for algorithm in map(ALGORITHMS.get, chosen(algorithms_of("fit"))):
                if dimension != "classes" or "classification" in algorithm.tasks:
                    small, large = (fit_seconds(path, algorithm) for path in paths)
                    mark = "  over the goal" if large > GOAL * small else ""
                    print(
                        f"  {algorithm.name:8}{small:8.1f} s{large:8.1f} s{large / small:7.1f}x{mark}",
                        flush=True,
                    )
