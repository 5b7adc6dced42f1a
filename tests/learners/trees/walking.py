"""Following rows down a fitted tree in plain Python."""

import math

import pytest

from indb.methods.counting.splits import SHARED

AWKWARD = """SELECT i AS id, CASE WHEN i % 7 = 0 THEN NULL WHEN i % 61 = 0 THEN 'nan'::DOUBLE WHEN i % 67 = 0
        THEN '-inf'::DOUBLE ELSE u(i, 1) END AS a, floor(40 * u(i, 2))::INTEGER AS b, u(i, 6) AS d,
    CASE WHEN i % 11 > 0 THEN 'c' || floor(6 * u(i, 3) ** 3)::INTEGER END AS c, 0.5 + u(i, 5) AS w,
    (sin(9 * u(i, 1)) + sin(7 * u(i, 2)) + u(i, 3) + sin(8 * u(i, 6)) + 2 * u(i, 4) > 1.5)::INTEGER AS y
    FROM range({}) r(i)"""


def _branch(node, feature, value):
    if feature.is_category:
        known = value in feature.levels
        return node.routes[0 if value is None else feature.levels.index(value) + 1 if known else -1]
    if value is None or not math.isfinite(value):
        return node.missing
    return sum(value > threshold for threshold in node.thresholds)


def assert_nodes_hold_every_row(lab, model):
    """Check the row count and weight of each node. The model must be fitted on its whole table, with the weights `w`."""
    tree, features = model.predictor.tree, model.predictor.features
    rows, weights = [0.0] * len(tree), [0.0] * len(tree)
    for *values, weight in lab.rows(
        f"SELECT {', '.join(each.name for each in features)}, w / avg(w) OVER () FROM {model.source}"
    ):
        waiting = [(0, 1.0)]
        for index, share in waiting:
            node = tree[index]
            rows[index] += share
            weights[index] += share * weight
            if node.children:
                branch = _branch(node, features[node.feature], values[node.feature])
                ways = enumerate(node.shares) if branch == SHARED else [(branch, 1.0)]
                waiting += [(node.children[way], share * part) for way, part in ways]
    assert [node.rows for node in tree] == pytest.approx(rows)
    assert [node.weight for node in tree] == pytest.approx(weights)
