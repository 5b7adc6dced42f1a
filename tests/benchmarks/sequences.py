"""`sequences` against SPMF on two public tables: python -m tests.benchmarks.sequences SPMF.JAR

It needs Java. SPMF's time leaves out writing its input. Every pattern and count must be the same.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import duckdb

from tests.benchmarks.harness import run_indb, scratch_folder
from tests.lab import SHARED

TABLES = [("sepsis", "event_no", 0.2), ("groceries", "time", 0.25)]
LINES = """
SELECT string_agg(items, ' -1 ' ORDER BY moment) || ' -1 -2' FROM (
    SELECT customer, {order} AS moment, string_agg(number::TEXT, ' ' ORDER BY number) AS items
    FROM (SELECT DISTINCT *, dense_rank() OVER (ORDER BY item) AS number FROM events) GROUP BY ALL
) GROUP BY customer
"""


def timed(function, *arguments, **keywords):
    """Return the seconds on the clock, and those of the processors, that a function's processes take."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    function(*arguments, **keywords)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, sum(after[:2]) - sum(before[:2])


def read_patterns(path, names):
    for line in path.read_text().splitlines():
        steps, count = line.split("#SUP:")
        steps = (sorted(map(int, step.split())) for step in steps.split("-1")[:-1])
        yield " > ".join(" + ".join(names[item - 1] for item in step) for step in steps), int(count)


def compare(jar, folder, table, order, support):
    path, lines, found = str(folder / f"{table}.duckdb"), folder / "lines.txt", folder / "found.txt"
    with duckdb.connect(path) as connection:
        source = str(SHARED / f"data/sequences/{table}.parquet")
        connection.execute("CREATE TABLE events AS FROM read_parquet(?)", [source]).fetchall()
        lines.write_text(
            "".join(f"{line}\n" for (line,) in connection.execute(LINES.format(order=order)).fetchall())
        )
        names = [
            name for (name,) in connection.execute("SELECT DISTINCT item FROM events ORDER BY 1").fetchall()
        ]
    options = ["--entity", "customer", "--order-by", order, "--item", "item", "--support", support]
    seconds, busy = timed(run_indb, path, "sequences", "--table", "events", *options)
    with duckdb.connect(path, read_only=True) as connection:
        ours = dict(connection.execute("SELECT pattern, row_count FROM indb.sequences").fetchall())
    print(f"{table}: indb {seconds:.2f} s ({busy:.2f} s of processors), {len(ours):,} patterns", flush=True)
    for algorithm in ("PrefixSpan", "CM-SPADE"):
        command = ["java", "-jar", jar, "run", algorithm, lines, found, str(support)]
        theirs, busy = timed(subprocess.run, command, check=True, capture_output=True)
        is_same = dict(read_patterns(found, names)) == ours
        print(
            f"  {algorithm} {theirs:.2f} s ({busy:.2f}): indb is {theirs / seconds:.2f}x as fast; the same: {is_same}"
        )
        yield is_same


if __name__ == "__main__":
    with scratch_folder() as scratch:
        sys.exit(not all(same for each in TABLES for same in compare(sys.argv[1], Path(scratch), *each)))
