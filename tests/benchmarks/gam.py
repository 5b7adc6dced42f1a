"""gam against InterpretML at its defaults, and against boost on the large table.

    python -m tests.benchmarks.gam FOLDER [TABLE ...]
    python -m tests.benchmarks.gam large

The first needs the package interpret-core, and the folder of the accuracy benchmark. Both tools train on the same four
fifths of each table, in one process each, timed from before their imports up to the trained model.
"""

import json
import sys
import time
from pathlib import Path

import duckdb

from tests.benchmarks.auto import TRAINING_ROWS, public_tables
from tests.benchmarks.harness import ROWS, fit, report, run_python, working_copy


def fit_gam(connection, target, task):
    import indb

    indb.connect(connection).fit("t", target=target, task=task, algorithm="gam", holdout=0)


def fit_interpret(connection, target, task):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    frame = connection.sql("FROM t").df()
    y, numbers = frame.pop(target), list(frame.select_dtypes(include="number"))
    learner = ExplainableBoostingRegressor if task == "regression" else ExplainableBoostingClassifier
    learner().fit(frame.astype({name: float if name in numbers else object for name in frame}), y)


def time_one(tool, path, target, task):
    with duckdb.connect() as connection:
        connection.execute(TRAINING_ROWS, [path]).fetchall()
        started, cpu = time.perf_counter(), time.process_time()
        (fit_gam if tool == "gam" else fit_interpret)(connection, target, task)
        print(json.dumps({"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}))


def compare(folder, only):
    tables, totals = public_tables("ebm"), {"gam": 0.0, "interpret": 0.0}
    for name in only or tables:
        arguments = folder / f"{name}.parquet", *tables[name]
        found = {tool: run_python("-m", __spec__.name, "--one", tool, *arguments).output for tool in totals}
        totals = {tool: total + found[tool]["seconds"] for tool, total in totals.items()}
        shown = (f"{tool} {each['seconds']:6.1f} s ({each['cpu']:5.1f} CPU)" for tool, each in found.items())
        print(f"{name:20}", *shown, sep="  ", flush=True)
    print(f"gam is {totals['interpret'] / totals['gam']:.1f} times as fast as InterpretML (at least 5)")


def large():
    with working_copy(ROWS) as path:
        report("indb boost", boost := fit(path, "--holdout", "0", "--algorithm", "boost"))
        report("indb gam (at least 0.5x)", fit(path, "--holdout", "0", "--algorithm", "gam"), boost)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        time_one(*sys.argv[2:])
    elif sys.argv[1] == "large":
        large()
    else:
        compare(Path(sys.argv[1]), sys.argv[2:])
