"""Freeze models with date parts, and their predictions: python freeze_format2.py format2.json.xz

It was run with commit e10095f, which stores format 2. The table is synthetic.
"""

import json
import lzma
import sys

import duckdb

import indb

TABLE = """SELECT TIMESTAMP '2021-01-01' + to_minutes(i * 1777) AS made, i * 37 % 101 AS x, ['n', 's'][1 + i // 3 % 2] AS region,
    3 * (isodow(made) > 5)::INTEGER + 2 * (hour(made) < 6)::INTEGER + x / 50 AS y FROM range(600) r(i)"""
MODELS = {
    "tree": {"algorithm": "cart", "max_depth": 3},
    "blend": {"algorithm": "auto", "learners": "cart,linear"},
    "trees_by_region": {"algorithm": "cart", "max_depth": 3, "by": "region"},
    "lines_by_region": {"algorithm": "linear", "by": "region"},
    "separate_by_region": {"algorithm": "m5", "by": "region"},
}

if __name__ == "__main__":
    connection = duckdb.connect()
    connection.execute(f"CREATE TABLE t AS {TABLE}").fetchall()
    db, frozen = indb.connect(connection), {}
    for name, options in MODELS.items():
        db.fit("t", target="y", name=name, **options)
        db.predict(name, "t", into=name, reasons=1, interval=0.8)
        query = (
            f"SELECT prediction, prediction_high, reason_1, reason_1_value FROM {name} ORDER BY made LIMIT 40"
        )
        frozen[name] = {"model": db.export(name, format="json"), "rows": connection.execute(query).fetchall()}
    with lzma.open(sys.argv[1], "wt") as file:
        json.dump(frozen, file)
