"""Boosting's effects are the Shapley values that brute force gives. All the rows are synthetic."""

import itertools
import math
from functools import cache

import numpy as np
import pytest

from indb.methods.flat_trees import contributions
from indb.methods.flat_trees.trees import LEAF, NO_SUBSET

ROWS = """SELECT i AS id, CASE WHEN u(i, 5) > 0.15 THEN u(i, 1) END AS a, u(i, 2) AS b,
    CASE WHEN u(i, 6) > 0.1 THEN 'c' || floor(3 * u(i, 3)) END AS c, u(i, 7) AS d,
    3 * u(i, 1) * u(i, 2) + u(i, 7) * (u(i, 3) < 0.33)::INTEGER + u(i, 4) / 2 AS signal FROM range(0, 600) r(i)"""
TARGETS = {
    "number": "signal",
    "two": "CASE WHEN signal > 1.3 THEN 'yes' ELSE 'no' END",
    "three": "CASE WHEN signal > 1.5 THEN 'high' WHEN signal > 0.8 THEN 'mid' ELSE 'low' END",
}
NAMES = "abcd"


def worth(predictor, row, known):
    """Return the trees' expected output if only some columns are known, by walking every tree."""
    trees, nodes = predictor.trees, predictor.trees.nodes

    def cover(node):
        return (
            nodes.cover[node] if nodes.feature[node] == LEAF else sum(map(cover, nodes.left[node] + [0, 1]))
        )

    def expected(node):
        if nodes.feature[node] == LEAF:
            return np.array(trees.values[nodes.value_index[node]])
        feature, left = predictor.features[nodes.feature[node]], nodes.left[node]
        if feature.name not in known:
            return sum(cover(child) * expected(child) for child in (left, left + 1)) / cover(node)
        value = row[feature.name]
        if nodes.subset_index[node] != NO_SUBSET:
            code = 0 if value is None else feature.levels.index(value) + 1
            return expected(left + int(trees.subsets[nodes.subset_index[node]][code]))
        goes_left = nodes.missing_left[node] if value is None else value <= nodes.threshold[node]
        return expected(left + (not goes_left))

    return sum(map(expected, trees.roots)) + predictor.base


def brute_force(predictor, row):
    """Return the base, and each column's mean gain over all the orders in which the columns can become known."""
    value = cache(lambda known: worth(predictor, row, known))
    gains = dict.fromkeys(NAMES, 0.0)
    for order in itertools.permutations(NAMES):
        for count, name in enumerate(order):
            gains[name] += value(frozenset(order[: count + 1])) - value(frozenset(order[:count]))
    return np.array([value(frozenset()), *(gain / math.factorial(len(NAMES)) for gain in gains.values())])


@pytest.mark.parametrize(
    ("engine", "target"), [*(("lab", name) for name in TARGETS), ("postgres", "three"), ("spark", "three")]
)
def test_every_form_of_the_sql_gives_the_shapley_values(request, engine, target, monkeypatch):
    lab = request.getfixturevalue(engine)
    rows = f"SELECT id, a, b, c, d, {TARGETS[target]} AS y FROM ({ROWS}) s"
    model = lab.fit("boost", rows=rows, trees=6, max_depth=5, no_early_stopping=True)
    trees = model.predictor.trees
    split_features = [trees.nodes.feature[each].tolist() for each in trees.symmetric_splits]
    assert any(2 < len(set(each)) < len(each) for each in split_features)  # a column is asked for twice
    label, output = {"number": (None, 0), "two": ("yes", 0), "three": ("mid", 2)}[target]
    cases = lab.rows("SELECT a, b, c, d FROM t WHERE id < 12 ORDER BY id")
    assert None in itertools.chain(*cases)
    expected = [brute_force(model.predictor, dict(zip(NAMES, row, strict=True)))[:, output] for row in cases]
    columns = ", ".join(f"effect_{name}" for name in ("base", *NAMES))
    for max_cells in (contributions.MAX_TABLE_CELLS, 0):
        monkeypatch.setattr(contributions, "MAX_TABLE_CELLS", max_cells)
        lab.db.predict(
            "m", "t", into="scored", replace=True, where="id < 12", explain=True, reasons_for=label
        )
        found = lab.rows(f"SELECT {columns} FROM scored ORDER BY id")
        assert np.array(found) == pytest.approx(np.array(expected), abs=1e-7)


def test_the_base_is_the_mean_score_of_the_training_rows(lab):
    rows = f"SELECT id, a, b, c, d, signal AS y FROM ({ROWS}) s"
    lab.fit("boost", rows=rows, trees=40, max_depth=8, no_early_stopping=True)
    lab.db.predict("m", "t", into="scored", explain=True)
    [(base, mean)] = lab.rows("SELECT avg(effect_base), avg(prediction) FROM scored")
    assert base == pytest.approx(mean, abs=1e-3)
