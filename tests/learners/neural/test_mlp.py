"""Fitted networks: what they learn, what they store, and their SQL."""

import numpy as np
import pytest

from indb import UsageError
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.learners.neural import examples
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

ROWS = """SELECT i AS id, u(i, 1) AS a, if(i % 9 = 0, NULL, exp(6 * u(i, 2))) AS b, 'c' || i % 20 AS c, u(i, 4) AS noise,
    {} AS y FROM range({}) r(i)"""
CROSS = "(u(i, 1) > 0.5) <> (i % 2 = 0)"
THREE = "(u(i, 1) > 0.5)::INTEGER + (i % 2)"
NUMBER = "100 + 10 * sin(6 * u(i, 1)) * (1 + i % 2) + u(i, 2)"


def test_it_learns_an_interaction_and_finds_the_columns_that_matter(lab):
    model = lab.fit("mlp", rows=ROWS.format(CROSS, 1000), holdout=0.3)
    importance = model.predictor.importance()
    assert model.metrics["accuracy"] > 0.9
    assert min(importance["a"], importance["c"]) > 0.3 > 0.03 > max(importance["b"], importance["noise"])


@pytest.mark.parametrize(
    ("activation", "function"),
    [("relu", lambda z: np.maximum(z, 0)), ("tanh", np.tanh), ("sigmoid", lambda z: 1 / (1 + np.exp(-z)))],
)
def test_the_sql_computes_the_network_in_the_catalog(lab, activation, function):
    model = lab.fit(
        "mlp", rows=ROWS.format(NUMBER, 300), hidden="5,3,2", activation=activation, no_early_stopping=True
    )
    numbers = {model.predictor.features[each.feature].name: each for each in model.predictor.encoding.numbers}

    def input_sql(kind, feature, level):
        if kind == "number":
            number, bend = numbers[feature], numbers[feature].bend
            inside = f"least(greatest({feature}, {bend.low}), {bend.high})"
            bent = f"{inside} + {bend.unit} * asinh(({feature} - {inside}) / {bend.unit})"
            return f"coalesce(({bent} - {number.centre}) / {number.scale}, 0)"
        return f"({feature} IS NULL)::INTEGER" if kind == "missing" else f"({feature} = '{level}')::INTEGER"

    inputs = lab.rows(
        "SELECT input_kind, feature, level FROM indb.mlp_weights WHERE layer = 1 AND unit = 1 AND input > 0 ORDER BY input"
    )
    values = np.array(lab.rows(f"SELECT {', '.join(input_sql(*each) for each in inputs)} FROM t ORDER BY id"))
    for layer, units in enumerate([5, 3, 2, 1], 1):
        weights = lab.column(
            "SELECT weight FROM indb.mlp_weights WHERE layer = ? ORDER BY input, unit", layer
        )
        biases, *matrix = np.reshape(weights, (-1, units))
        values = (values if layer == 1 else function(values)) @ matrix + biases
    assert lab.column("SELECT prediction FROM indb.predict_m('t') ORDER BY id") == pytest.approx(values[:, 0])
    assert values.std() > 1


@pytest.mark.parametrize(
    ("target", "toward", "score"),
    [
        (CROSS, "false", "ln(probability_false / probability_true)"),
        (THREE, 2, "ln(probability_2) - ln(probability_0 * probability_1 * probability_2) / 3"),
        (NUMBER, None, "prediction"),
    ],
    ids=["two classes", "three", "number"],
)
def test_the_effects_and_a_base_add_up_to_the_score(lab, target, toward, score):
    model = lab.fit("mlp", rows=ROWS.format(target, 300), hidden="6,4", epochs=30, no_early_stopping=True)
    predictor, dialect = model.predictor, DuckDBDialect()
    steps = ScoringSteps(q.table("t"), dialect, reasons=1)
    index = 0 if toward is None else predictor.target.index_of(toward)
    effects = predictor.final_scores(steps).explanation.contributions(q.literal(index))
    totals = lab.column(
        dialect.render(q.select([q.total(effects.values())], steps.query, order_by=[q.column("id")]))
    )
    scores = lab.column(f"SELECT {score} FROM indb.predict_m('t') ORDER BY id")
    assert np.std(scores) > 0.1 and np.ptp(np.subtract(scores, totals)) < 1e-6
    lab.db.predict("m", "t", into="scored", reasons=1)
    assert lab.value("SELECT mode(reason_1) FROM scored") in ("a", "c")


def test_early_stopping_keeps_it_from_learning_noise(lab):
    spreads = []
    for options in ({}, {"no_early_stopping": True, "weight_decay": 0}):
        model = lab.fit("mlp", rows=ROWS.format("u(i, 9) < 0.5", 300), **options)
        spreads.append(lab.value("SELECT stddev(probability_true) FROM indb.predict_m('t')"))
        assert (model.predictor.epochs > 100) == bool(options)
    assert spreads[0] < 0.1 and spreads[1] > 0.4
    [(best, least)] = lab.rows(
        "SELECT min(validation_loss) FILTER (is_best), min(validation_loss) FROM indb.mlp_history"
    )
    assert best == pytest.approx(least, rel=1e-3)


def test_weight_decay_shrinks_the_weights(lab):
    for decay in (0, 5):
        lab.fit("mlp", rows=ROWS.format(NUMBER, 300), weight_decay=decay, no_early_stopping=True, epochs=30)
    plain, decayed = lab.column(
        "SELECT sum(weight ** 2) FROM indb.mlp_weights WHERE layer = 2 GROUP BY version ORDER BY version"
    )
    assert decayed < plain / 4


def test_the_seed_fixes_the_model_whatever_the_rows_order(lab):
    first = lab.fit("mlp", rows=ROWS.format(THREE, 200), epochs=10).predictor
    lab.table("t", "FROM t ORDER BY noise")
    same, other = (
        lab.db.fit("t", target="y", algorithm="mlp", holdout=0, epochs=10, seed=seed).predictor
        for seed in (0, 1)
    )
    assert same.layers == first.layers != other.layers


@pytest.mark.sweep
def test_parts_of_a_sorted_table_and_sparse_levels_train_as_well(lab, monkeypatch):
    monkeypatch.setattr(examples, "PART_VALUES", 3_000)
    monkeypatch.setattr(examples, "SPARSE_FROM_LEVELS", 5)
    lab.table("t", f"FROM ({ROWS.format(NUMBER, 2000)}) ORDER BY y")
    assert lab.db.fit("t", target="y", algorithm="mlp", epochs=20).metrics["r2"] > 0.95


@pytest.mark.parametrize("hidden", ["", "a", "0", "8,,4", "8,-1", "2000", ",".join("2" * 9), "1.5"])
def test_bad_layers_are_refused(lab, hidden):
    with pytest.raises(UsageError, match="--hidden cannot be"):
        lab.fit("mlp", rows=ROWS.format(CROSS, 50), hidden=hidden)


@pytest.mark.parametrize(("hidden", "units"), [(3, [3, 1]), ([4, 2], [4, 2, 1]), ("4, 2", [4, 2, 1])])
def test_layers_can_be_given_in_several_ways(lab, hidden, units):
    assert [
        len(each.biases)
        for each in lab.fit("mlp", rows=ROWS.format(CROSS, 50), hidden=hidden, epochs=1).predictor.layers
    ] == units
