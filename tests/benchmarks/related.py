"""Learning from related tables: whole processes against featuretools and LightGBM, and a very large child table.

python -m tests.benchmarks.related [speed] [scale]

`speed` needs the public tasks and the peer's script in the folder `shared` beside the repository, and in
INDB_PEER_PYTHON a Python that has featuretools. `scale` makes synthetic tables, and takes several minutes.
All times are processor time, over all threads.
"""

import json
import os
import subprocess
import sys
from dataclasses import replace
from statistics import geometric_mean

import duckdb

from tests.benchmarks.harness import MACROS, Measured, report, run_indb, run_parts, run_python, scratch_folder
from tests.lab import SHARED

PEER_DEPTHS = {
    "f1_podium": 2,
    "journey_coupon": 3,
    "lahman_fame": 2,
    "retail_repeat": 3,
    "flights_late": None,
}
"""How deep featuretools must go to reach every table. It does not finish flights_late."""
MAIN_ROWS, CUSTOMERS = 1_000_000, 200_000
CHILD_ROWS = (10_000_000, 100_000_000)
TASK = """
import json, sys
from pathlib import Path
import duckdb, indb

folder = Path(sys.argv[1])
task = json.loads((folder / "task.json").read_text())
main, target, links = task["table"], task["target"], task["links"]
connection = duckdb.connect()
for path in folder.glob("*.parquet"):
    connection.execute(f"CREATE TABLE {'everything' if path.stem == main else path.stem} AS FROM '{path}'")
for name, condition in ((main, "NOT is_test"), ("unseen", "is_test")):
    connection.execute(f"CREATE TABLE {name} AS SELECT * EXCLUDE is_test FROM everything WHERE {condition}")
db = indb.connect(connection)
db.fit(
    main, target=target, key=task["key"], name="m", algorithm="boost", holdout=0, as_of=task["time"],
    join=[f"{each['table']}.{each['column']}={each['references']}" for each in links],
    known_at=sorted({f"{each['table']}.{each['time']}" for each in links if each["time"]}),
)
print(json.dumps({"auc": db.evaluate("m", "unseen").metrics["auc"]}))
"""


def timed(run, *arguments):
    """Return what a function returns, with the processor time of the processes that it ran in place of the elapsed time."""
    before = sum(os.times()[2:4])
    measured = run(*arguments)
    return replace(measured, seconds=sum(os.times()[2:4]) - before)


def run_featuretools(folder, depth):
    """LightGBM gets one thread, because its threads use processor time while they wait for each other."""
    command = [os.environ["INDB_PEER_PYTHON"], SHARED / "bench/related_peer.py", folder, str(depth)]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    return Measured(0, 0, json.loads(done.stdout))


def speed():
    """Each process reads a task's files, learns from the earlier rows, and measures itself on the later ones."""
    if "INDB_PEER_PYTHON" not in os.environ:
        sys.exit("Set INDB_PEER_PYTHON to a Python that has featuretools and LightGBM.")
    run_python("-c", TASK, SHARED / "data/related/lahman_fame")  # compiles the kernels
    ratios, seconds = [], []
    for name, depth in PEER_DEPTHS.items():
        folder = SHARED / "data/related" / name
        report(name, ours := timed(run_python, "-c", TASK, folder))
        if depth is None:
            print(f"  {ours.seconds / max(seconds):.2f}x the time of the slowest other task")
            continue
        peer = timed(run_featuretools, folder, depth)
        theirs, score = peer.seconds, peer.output["score"]
        ratios.append(theirs / ours.seconds)
        seconds.append(ours.seconds)
        print(f"  featuretools {theirs:.2f} s, AUC {score:.4f}: {ratios[-1]:.1f}x as fast", flush=True)
    print(f"geometric mean: {geometric_mean(seconds):.2f} s, {geometric_mean(ratios):.1f}x as fast")


def make_busy_tables(path, child_rows):
    """Make loans and payments. The busiest customer has 13% of each, and the ten busiest have 19%."""
    customer, start = f"pick({CUSTOMERS}, flat(i, {{}}) ** 6)", "TIMESTAMP '2022-01-01'"
    with duckdb.connect(str(path)) as connection:
        connection.execute(MACROS).fetchall()
        connection.execute(
            f"""
            CREATE TABLE payments AS
            SELECT {customer.format(0)} AS customer_id, {start} + to_seconds(pick(6e7, flat(i, 1))) AS paid_at,
                round(100 * flat(i, 2), 2) AS amount, pick(10, flat(i, 3)) + pick(20, flat(customer_id, 4)) AS days_late,
                ['card', 'cash', 'transfer'][1 + pick(3, flat(i, 5))] AS method
            FROM range({child_rows}) r(i);
            CREATE TABLE loans AS
            SELECT i AS loan_id, {customer.format(6)} AS customer_id, round(9000 * flat(i, 7)) AS principal,
                {start} + to_seconds(pick(6e7, flat(i, 8))) AS made_at,
                (flat(customer_id, 4) + principal / 9000 + flat(i, 9) > 1.8)::INTEGER AS defaulted
            FROM range({MAIN_ROWS}) r(i)
            """
        ).fetchall()


def scale():
    limit, totals = ("--memory-limit", "2GB"), []
    links = ("--join", "payments.customer_id=loans.customer_id", "--known-at", "payments.paid_at")
    for child_rows in CHILD_ROWS:
        with scratch_folder() as folder:
            make_busy_tables(path := f"{folder}/busy.duckdb", child_rows)
            options = ("--target", "defaulted", "--algorithm", "boost", "--as-of", "made_at", *links, *limit)
            fitted = timed(run_indb, path, "fit", "--table", "loans", "--name", "m", *options)
            fitted.output["auc"] = fitted.output["estimate"]["metrics"]["auc"]
            report(f"fit, {child_rows:,} payments", fitted)
            scored = timed(run_indb, path, "predict", "m", "--table", "loans", *limit)
            report(f"predict, {child_rows:,} payments", scored)
            totals.append(fitted.seconds + scored.seconds)
    print(f"ten times the payments cost {totals[1] / totals[0]:.1f}x as much")


if __name__ == "__main__":
    run_parts(speed, scale)
