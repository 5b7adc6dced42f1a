"""Every command, through Python, the program and SQL: python -m tests.benchmarks.commands [PART ...]

The parts are small (2,000 rows) and large (500,000). The tables are synthetic orders, with ids, dates, decimals,
flags, many-levelled categories and a short text, and their customers' calls. There is no peer: the aim is to find the command
that is out of line with the others.
"""

import subprocess
import sys
import time
from pathlib import Path

import duckdb

import indb
from tests.benchmarks.harness import MACROS, run_parts, scratch_folder

TABLES = """
CREATE TABLE orders AS
SELECT
    i AS order_id, 'C' || (100000 + pick({rows} // 4, flat(i, 0))) AS customer_id,
    TIMESTAMP '2024-01-01' + to_seconds(pick(60000000, flat(i, 1))) AS ordered_at,
    round(exp(3 + bell(i, 2)), 2)::DECIMAL(12, 2) AS amount, 1 + pick(6, flat(i, 3) ** 2) AS items,
    if(flat(i, 4) > 0.2, round(40 + 12 * bell(i, 5)), NULL) AS age, round(exp(bell(i, 6)), 3) AS parcel_kg,
    flat(i, 7) > 0.7 AS is_gift, ['web', 'app', 'phone'][1 + pick(3, flat(i, 8))] AS channel,
    'town ' || pick(300, flat(i, 9) ** 2) AS town, 'product ' || pick(40, flat(i, 10) ** 2) AS product,
    concat_ws(' ', 'please', ['leave', 'ring', 'knock', 'wait'][1 + pick(4, flat(i, 11))], 'at the',
        'word' || pick(500, flat(i, 12)), 'word' || pick(500, flat(i, 13)), 'word' || pick(500, flat(i, 14))) AS remark,
    (flat(i, 15) < 1 / (1 + exp(1.5 - bell(i, 2) - (flat(i, 7) > 0.7)::INTEGER + flat(i, 8))))::INTEGER AS returned
FROM range({rows}) AS numbers(i);
CREATE TABLE calls AS
SELECT 'C' || (100000 + pick({rows} // 4, flat(i, 20))) AS customer_id, round(exp(bell(i, 21)), 1) AS minutes,
    TIMESTAMP '2024-01-01' + to_seconds(pick(60000000, flat(i, 22))) AS called_at
FROM range(2 * {rows}) AS numbers(i);
COPY orders TO '{folder}/orders.csv';
"""
ORDERS = {"table": "orders"}
PLAIN = ORDERS | {"target": "returned", "exclude": "remark"}
CALLS = {"join": "calls.customer_id=orders.customer_id", "as_of": "ordered_at", "known_at": "calls.called_at"}
SCORING = ORDERS | {"replace": True}
NUMBERS = ORDERS | {"features": "amount,age,parcel_kg,items"}


def work(folder):
    """List each piece of work: its label, its command, the command's argument and its options."""
    return [
        ("load", "load", f"{folder}/orders.csv", {"table": "loaded", "replace": True}),
        ("rank", "rank", None, PLAIN),
        ("fit cart", "fit", None, PLAIN | {"name": "tree"}),
        ("fit boost", "fit", None, PLAIN | {"algorithm": "boost", "name": "boost"}),
        ("fit scorecard", "fit", None, PLAIN | {"algorithm": "scorecard", "name": "card"}),
        ("fit gam", "fit", None, PLAIN | {"algorithm": "gam"}),
        ("fit --protected", "fit", None, PLAIN | {"algorithm": "logistic", "protected": "age"}),
        ("fit with text", "fit", None, ORDERS | {"target": "returned", "algorithm": "logistic"}),
        ("fit --join", "fit", None, PLAIN | CALLS | {"algorithm": "boost", "name": "joined"}),
        ("validate", "validate", None, PLAIN | {"algorithm": "logistic", "folds": 3}),
        ("show", "show", "tree", {}),
        ("predict", "predict", "boost", SCORING),
        ("predict with --join", "predict", "joined", SCORING),
        ("predict --reasons", "predict", "boost", SCORING | {"reasons": 3}),
        ("predict --explain", "predict", "boost", SCORING | {"explain": True}),
        ("evaluate", "evaluate", "card", ORDERS),
        ("evaluate --by", "evaluate", "card", ORDERS | {"by": "channel"}),
        ("monitor", "monitor", "card", ORDERS),
        ("decide", "decide", "card", {"threshold": "f1"}),
        ("promote", "promote", "card@1", {}),
        ("export", "export", "boost", {}),
        ("report", "report", "boost", {"out": f"{folder}/report.html", "replace": True}),
        ("models", "models", None, {}),
        ("cluster", "cluster", None, NUMBERS),
        ("cluster som", "cluster", None, NUMBERS | {"algorithm": "som"}),
        ("outliers", "outliers", None, NUMBERS),
        ("associate", "associate", None, ORDERS | {"basket": "customer_id", "item": "product"}),
        ("sequences", "sequences", None, ORDERS | {"entity": "customer_id", "order_by": "ordered_at", "item": "product"}),
        ("links", "links", None, ORDERS | {"source": "customer_id", "destination": "town", "replace": True}),
        ("CREATE MODEL", "sql", "CREATE MODEL plain OPTIONS (target = 'returned') AS FROM orders", {}),
        ("the stored function", "sql", "SELECT avg(probability) FROM indb.predict_boost('orders')", {}),
    ]  # fmt: skip


def seconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def in_python(path, command, argument, options):
    with indb.connect(path) as db:
        return seconds(getattr(db, command), *filter(None, [argument]), **options)


def in_the_program(path, command, argument, options):
    words = [sys.executable, "-m", "indb", command, *filter(None, [argument]), "--db", path]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return seconds(subprocess.run, words, stdout=subprocess.DEVNULL, check=True)


def survey(rows, ways):
    with scratch_folder() as folder:
        path = Path(folder) / "orders.duckdb"
        with duckdb.connect(path) as connection:
            connection.execute(MACROS + TABLES.format(rows=rows, folder=folder)).fetchall()
        print(f"{f'{rows:,} rows':24}", *(f"{way.__name__:>16}" for way in ways))
        for label, *request in work(folder):
            print(f"{label:24}", *(f"{way(path, *request):14.2f} s" for way in ways), flush=True)


def small():
    survey(2_000, [in_the_program, in_python])


def large():
    survey(500_000, [in_the_program])


if __name__ == "__main__":
    run_parts(small, large)
