"""Monotone constraints hold for every row that could be scored, though the data break them."""

import numpy as np
import pytest
from sklearn.isotonic import isotonic_regression

from indb import UsageError
from indb.methods.monotone import isotonic

SIGNAL = (
    "(2 * a + sin(14 * a) - 2 * b + cos(11 * b) + 3 * (z - 0.5) * (a - b) + g / 3 + cos(3 * g) + 2 * u(i, 9))"
)
ROWS = """SELECT CASE WHEN i % 11 > 0 THEN a END AS a, b, CASE WHEN i % 7 > 0 THEN z END AS z, 'g' || g AS g, {} AS y
    FROM (SELECT i, u(i, 1) AS a, u(i, 2) AS b, u(i, 3) AS z, i % 4 AS g FROM range(2500) r(i))"""
GRID = """SELECT a / 50 AS a, b / 30 AS b, z::DOUBLE AS z, 'g' || g AS g
    FROM range(-1, 53) p(a), range(-1, 32) q(b), (VALUES (0.05), (0.3), (0.6), (0.95), (NULL)) r(z), range(4) s(g)"""


def slopes(lab, algorithm, score, **options):
    """The least rise along each constrained column, in its own direction, and the range of the scores."""
    lab.db.fit("t", target="y", algorithm=algorithm, name="m", holdout=0, ordinal="g=g0,g1,g2,g3", **options)
    grid = np.reshape(
        lab.column(f"SELECT {score} FROM indb.predict_m('grid') ORDER BY a, b, z, g"), (54, 33, 5, 4)
    )
    return [(sign * np.diff(grid, axis=axis)).min() for axis, sign in ((0, 1), (1, -1), (3, 1))], np.ptp(grid)


@pytest.mark.parametrize(
    ("algorithm", "positive", "options"),
    [
        ("cart", None, {}),
        ("cart", "high", {"prune": "none", "min_leaf": 5}),
        ("boost", None, {"trees": 25}),
        ("boost", "high", {"trees": 25}),
        ("gam", None, {}),
        ("gam", "high", {}),
        ("gam", "more", {}),
        pytest.param("auto", "high", {}, marks=pytest.mark.sweep),
        ("scorecard", "high", {}),
        ("scorecard", "more", {}),
    ],
)
def test_the_constraints_hold_on_a_dense_grid(lab, algorithm, positive, options):
    target = f"CASE WHEN {SIGNAL} > 1.5 THEN '{positive}' ELSE 'low' END" if positive else SIGNAL
    lab.table("t", ROWS.format(target))
    lab.table("grid", GRID)
    score, options = f"probability_{positive}" if positive else "prediction", options | {"positive": positive}
    assert max(slopes(lab, algorithm, score, **options)[0]) < -0.01
    least, span = slopes(lab, algorithm, score, monotone="a=up,B=down,g=up", **options)
    assert min(least) >= 0 and span > 0.8


def test_pooling_a_chain_is_isotonic_regression():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=60) + np.arange(60) / 20, random.uniform(0.5, 5, 60)
    pairs = np.array([np.arange(59), np.arange(1, 60)])
    assert isotonic(values, weights, pairs) == pytest.approx(
        isotonic_regression(values, sample_weight=weights)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": "a"}, "Write it as"),
        ({"monotone": {"a": "sideways"}}, "Write it as"),
        ({"monotone": "a=up,a=down"}, "both up and down"),
        ({"monotone": "aa=up"}, "not a column"),
        ({"monotone": "g=up"}, "--ordinal g="),
        ({"monotone": "a=up", "target": "g"}, "two classes"),
        ({"monotone": "a=up", "algorithm": "forest"}, "does not apply to forest"),
        ({"monotone": "a=up", "algorithm": "auto", "learners": "gam,mlp"}, "does not apply to mlp"),
        ({"monotone": "aa=up", "algorithm": "auto"}, "not a column"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(lab, options, message):
    lab.table("t", ROWS.format(SIGNAL) + " LIMIT 60")
    with pytest.raises(UsageError, match=message):
        lab.db.fit("t", **{"target": "y", "holdout": 0} | options)
