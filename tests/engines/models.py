"""One small table and a quick model of each algorithm, for comparing engines."""

import numpy as np

from indb.engines.opening import Connector
from indb.learners.algorithms import ALGORITHMS
from indb.sqlgen import expr as q

ROWS = """SELECT i AS id, round(u(i, 1), 3) AS a, if(i % 9 = 0, NULL, floor(20 * u(i, 2))) AS b,
    if(i % 11 = 0, NULL, ['O''Brien', 'b', 'B', '是', 'a\\b'][1 + i % 5]) AS c,
    DATE '2020-01-01' + (300 * u(i, 3))::INTEGER AS day,
    floor(10 * u(i, 1) + 5 * u(i, 2) + 4 * (i % 5 = 1)::INTEGER + 4 * u(i, 3) + 3 * u(i, 4)) AS amount,
    if(amount > 11, 'yes', 'no') AS y FROM range(240) r(i)"""
QUICK = {"trees": 3, "max_depth": 3, "hidden": "5,3", "searched": 100}


def fit_quickly(db, algorithm, **options):
    own = ALGORITHMS[algorithm]
    quick = {name: value for name, value in QUICK.items() if name in own.options.__struct_fields__}
    target = "y" if "classification" in own.tasks else "amount"
    fixed = {"name": "m", "target": target, "features": "a,b,c,day", "holdout": 0, "replace": True}
    return db.fit("t", algorithm=algorithm, **(fixed | quick | options))


def scores(model, fetch, source):
    """Return one flat list of each row's prediction, followed by its probability if it has one."""
    columns = "prediction, probability_yes" if model.target.classes else "prediction"
    return [value for row in fetch(f"SELECT {columns} FROM {source} ORDER BY id") for value in row]


def assert_exact_bins(connection, edges, rows):
    """Check the bins of values on and beside each edge, with the SQL that indb uses for a table of `rows` rows."""
    beside = [np.nextafter(edges, side) for side in (np.inf, -np.inf)]
    values = np.concatenate([edges, *beside, [1e308, -1e308, np.inf, -np.inf, np.nan]])
    engine, columns = Connector(connection).open(create=False), [q.column("place"), q.column("x")]
    with engine.scratch():
        table = engine.work.upload({"place": np.arange(len(values)), "x": values})
        binned = engine.work.binned_table(q.select(columns, table), {"x": edges}, rows)
        _, codes = engine.arrays(q.select(columns, binned, order_by=columns[:1]))
    assert codes.tolist() == np.where(np.isfinite(values), 1 + np.searchsorted(edges, values), 0).tolist()
