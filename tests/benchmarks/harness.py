"""The benchmark table, and whole processes timed against each other.

Run a benchmark from the repository's root, on an idle machine: python -m tests.benchmarks.NAME
The tables are kept in INDB_BENCH_DIR, by default a folder in the system's temporary directory.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

FOLDER = Path(os.environ.get("INDB_BENCH_DIR", Path(tempfile.gettempdir()) / "indb-bench"))
ROWS = 5_000_000
TEST_ROWS = 200_000
# A process inherits the peak memory of the one that starts it, so a small one starts each.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call([sys.executable, *sys.argv[1:]])
print([time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024])
sys.exit(status)
"""
MACROS = """
SET enable_progress_bar = false;
CREATE TEMP MACRO flat(i, k) AS (0.5e0 + (hash(64 * i + k) >> 11)) / 2 ** 53;
CREATE TEMP MACRO bell(i, k) AS cos(2 * pi() * flat(i, k + 32)) * sqrt(-2 * ln(flat(i, k)));
CREATE TEMP MACRO pick(n, draw) AS floor(n * draw)::INTEGER;
"""


def table_file(rows):
    """A database with the training table `t`, and the table `test` of further rows."""
    path = FOLDER / f"table_{rows}.duckdb"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        query = Path(__file__).with_name("table.sql").read_text()
        unfinished = path.with_suffix(f".{os.getpid()}")
        with duckdb.connect(str(unfinished)) as connection:
            connection.execute(MACROS).fetchall()
            for name, first, last in (("t", 0, rows), ("test", rows, rows + TEST_ROWS)):
                connection.execute(
                    f"CREATE TABLE {name} AS {query}", {"first": first, "last": last}
                ).fetchall()
        unfinished.rename(path)
    return path


def scratch_folder():
    """Beside the kept tables, where there is room for large files."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=FOLDER)


@contextmanager
def working_copy(rows):
    with scratch_folder() as folder:
        yield Path(shutil.copy(table_file(rows), Path(folder) / "bench.duckdb"))


@dataclass
class Measured:
    seconds: float
    peak_mb: int
    output: dict

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.peak_mb:6,} MB"


def run_python(*arguments):
    """Time a process that prints one JSON document."""
    compileall.compile_dir(Path(__file__).parents[2] / "indb", quiet=1)  # as installing it would
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    output, _, costs = done.stdout.strip().rpartition("\n")
    if done.returncode:
        sys.exit(f"{arguments} failed: {output}")
    return Measured(*json.loads(costs), json.loads(output))


def run_indb(path, *arguments):
    return run_python("-m", "indb", *arguments, "--db", path, "--json")


def fit(path, *options):
    """Time `indb fit` on the training table, then add the model's figures on the test table to the output."""
    measured = run_indb(path, "fit", "--table", "t", "--name", "m", *options)
    metrics = run_indb(path, "evaluate", "m", "--table", "test").output["metrics"]
    measured.output |= {name: metrics[name] for name in ("auc", "accuracy") if name in metrics}
    return measured


def run_peer(module, *arguments):
    """A peer reports its own time and memory up to the trained model, so that testing it is not counted."""
    output = run_python("-m", f"tests.benchmarks.{module}", *arguments).output
    return Measured(output["seconds"], output["peak_mb"], output)


def report(name, measured, peer=None):
    line = f"{name:34}{measured}"
    if "auc" in measured.output:
        line += f"  AUC {measured.output['auc']:.4f}"
    if peer:
        line += f"  {peer.seconds / measured.seconds:.2f}x as fast, {measured.peak_mb / peer.peak_mb:.2f}x the memory"
    print(line, flush=True)


def run_parts(*parts):
    """Run the functions that the command line names, or all of them."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
