"""Effects add up to the score, and a reason never points the other way."""

import numpy as np
import pytest

from indb import UsageError
from indb.engines.dialects import dialect_named
from indb.methods.flat_trees import contributions
from indb.model.scorer import ExtraColumns, scored
from indb.sqlgen import expr as q

ROWS = """SELECT i AS id, CASE WHEN u(i, 5) > 0.15 THEN round(u(i, 1), 3) END AS a, round(u(i, 2), 3) AS b,
    CASE WHEN u(i, 6) > 0.1 THEN 'c' || floor(3 * u(i, 3))::INTEGER END AS c,
    2 * u(i, 1) + b - (u(i, 3) < 1 / 3)::INTEGER + u(i, 4) AS signal FROM range(600) r(i)"""
LOG_ODDS = "ln(probability_true / probability_false)"
SCORES = [
    *((name, "signal > 1.7", "probability_true", {}) for name in ("cart", "c45", "chaid", "forest")),
    *((name, "signal > 1.7", LOG_ODDS, {}) for name in ("boost", "logistic", "bayes")),
    *((name, "signal", "prediction", {}) for name in ("cart", "forest", "boost", "linear")),
    ("poisson", "floor(3 * (signal + 1))", "ln(prediction)", {"task": "regression", "features": "a,c"}),
    ("svm", "signal > 1.7", "decision", {"kernel": "linear"}),
    ("logistic", "signal > 1.7", LOG_ODDS, {"degree": 2}),
]
SUM = "coalesce(reason_1_effect, 0) + coalesce(reason_2_effect, 0) + coalesce(reason_3_effect, 0)"
FEW_TREES = {"forest": {"trees": 12}, "boost": {"trees": 12}}


def rows_with(target):
    return f"SELECT * EXCLUDE (signal), {target} AS y FROM ({ROWS})"


def column(lab, value, **options):
    lab.db.predict("m", "t", into="scored", replace=True, reasons=3, **options)
    return np.array(lab.column(f"SELECT {value} FROM scored ORDER BY id"))


@pytest.mark.parametrize(("algorithm", "target", "score", "options"), SCORES)
def test_all_the_effects_and_the_base_add_up_to_the_score(lab, algorithm, target, score, options):
    model = lab.fit(algorithm, rows=rows_with(target), **FEW_TREES.get(algorithm, {}), **options)
    up, down = (True, False) if model.target.classes else ("high", "low")
    raised, lowered = column(lab, SUM, reasons_for=up), column(lab, SUM, reasons_for=down)
    lowered = -lowered if model.target.classes else lowered
    assert raised.min() >= 0 >= lowered.max() and raised.max() > 0.1
    scores = column(lab, score)
    bases = scores - raised - lowered
    assert np.ptp(bases) < 1e-5
    if algorithm != "bayes":  # its base is the prior
        assert bases[0] == pytest.approx(scores.mean(), abs=0.1 * scores.std())


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_a_large_ensemble_sums_the_same_effects_along_its_paths(request, engine, monkeypatch):
    lab = request.getfixturevalue(engine)
    lab.fit(
        "forest",
        rows=rows_with("'k' || floor(least(greatest(signal, 0), 2))::INTEGER"),
        trees=12,
        max_depth=5,
    )
    listed = column(lab, SUM)
    monkeypatch.setattr(contributions, "MAX_TABLE_CELLS", 0)
    assert column(lab, SUM) == pytest.approx(listed, abs=1e-6)


def test_a_reason_pushed_toward_the_prediction_and_shows_the_rows_value(lab):
    lab.fit("logistic", rows=rows_with("signal > 2.2"), threshold=0.1)
    lab.db.predict("m", "t", into="scored", reasons=3)
    for rank in (1, 2, 3):
        name = f"reason_{rank}"
        value = f"CASE {name} WHEN 'a' THEN a::VARCHAR WHEN 'b' THEN b::VARCHAR WHEN 'c' THEN c END"
        assert lab.value(f"SELECT bool_and({name}_value IS NOT DISTINCT FROM {value}) FROM scored")
        by_b = f"FROM scored WHERE {name} = 'b' AND abs(b - 0.5) > 0.05"
        assert lab.value(f"SELECT bool_and({name}_effect > 0 AND (b > 0.5) = prediction) {by_b}")
    assert lab.value(
        "SELECT bool_and(reason_1_effect >= reason_2_effect) AND bool_or(reason_3 IS NULL) FROM scored"
    )


def test_views_and_exports_give_the_same_reasons(lab):
    lab.fit("cart", rows=rows_with("signal"))
    names = "id, reason_1, reason_1_value, reason_1_effect, reason_2"
    lab.db.predict("m", "t", into="scored", reasons=2)
    lab.db.predict("m", "t", into="viewed", reasons=2, view=True)
    expected = lab.rows(f"SELECT {names} FROM scored ORDER BY id")
    for source in ("viewed", lab.native(lab.db.export("m", reasons=2))):
        assert lab.rows(f"SELECT {names} FROM {source} ORDER BY id") == expected
    with pytest.raises(UsageError, match="high or low"):
        lab.db.predict("m", "t", reasons=1, reasons_for="yes")
    with pytest.raises(UsageError, match="needs --reasons"):
        lab.db.predict("m", "t", reasons_for="high")


def test_every_way_of_scoring_gives_the_same_effects_whatever_the_columns_are_called(lab):
    rows = f"""SELECT id, a AS base, b AS "Order Date", c AS effect_c, c, u(id, 9) AS noise, y
        FROM ({rows_with("signal > 1.7")})"""
    model = lab.fit("cart", rows=rows, max_depth=2, positive=True)
    made = lab.db.predict("m", "t", into="scored", explain=True)
    assert "A row's effect columns add up to the probability of class true." in made.notes
    assert made.renamed == {"effect_c": "input_effect_c"}
    names = 'effect_base, effect_base_2, "effect_Order Date", effect_effect_c, effect_c, effect_noise'
    expected = np.array(lab.rows(f"SELECT {names} FROM scored ORDER BY id"))
    assert expected.sum(axis=1) == pytest.approx(
        lab.column("SELECT probability_true FROM scored ORDER BY id")
    )
    assert expected[:, 1].any() and not expected[:, -1].any()
    lab.db.predict("m", "t", into="viewed", explain=True, view=True)
    assert "The scoring function has the columns of --explain." in lab.db.promote("m@1", explain=True).notes
    lab.table("t", "SELECT * FROM t ORDER BY id")
    frame = model.predict(lab.connection.table("t").df(), explain=True)
    assert frame.filter(like="effect_").to_numpy() == pytest.approx(expected)
    for source in ("viewed", lab.native(lab.db.export("m", explain=True)), lab.scored_by_function("m", "t")):
        assert np.array(lab.rows(f"SELECT {names} FROM {source} ORDER BY id")) == pytest.approx(expected)


@pytest.mark.sweep
def test_a_query_of_very_many_steps_can_be_written(lab):
    numbers = ", ".join(f"u(i, {k}) AS x{k}" for k in range(25))
    lab.table("t", f"SELECT {numbers}, x0 + u(i, 30) AS y FROM range(200) r(i)")
    model = lab.db.fit("t", target="y", algorithm="linear")
    extras, dialect = ExtraColumns(reasons=20, interval=0.9), dialect_named("postgres", [])
    query, _ = scored(model.predictor, q.table("t"), dialect, extras)
    for _ in range(100):
        query = q.select([q.star()], query)
    assert dialect.render(query).count("SELECT") > 140


def test_a_filter_on_a_reason_does_not_merge_the_steps_of_stored_sql(lab):
    lab.fit("logistic", rows=rows_with("signal > 1.7"))
    lab.db.predict("m", "t", into="scored", reasons=2)
    lab.db.predict("m", "t", into="viewed", reasons=2, view=True)
    lab.db.promote("m", reasons=2)
    counts = "SELECT reason_2, count(*), count(reason_1) FROM {} WHERE reason_1 = 'a' GROUP BY 1 ORDER BY 1"
    for source in ("viewed", lab.native(lab.db.export("m", reasons=2)), lab.scored_by_function("m", "t")):
        assert lab.rows(counts.format(source)) == lab.rows(counts.format("scored")) != []
        plain, filtered = (
            len(lab.rows(f"EXPLAIN (FORMAT json) SELECT * FROM {source} {where}")[0][1])
            for where in ("", "WHERE reason_2 = 'a'")
        )
        assert filtered < 1.5 * plain
    assert lab.types("viewed") == lab.types("scored")


def test_a_number_past_its_limit_is_refused_in_plain_words(lab):
    for reasons, words in [
        (31, "can be at most 20"),
        (-1, "must be at least 0"),
        ("x", "Give a whole number"),
    ]:
        with pytest.raises(UsageError, match=f"--reasons .*{words}"):
            lab.db.predict("m", "t", reasons=reasons)
