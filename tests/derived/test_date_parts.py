"""The weekday, month and hour of dates."""

import json
import lzma
from pathlib import Path

import pytest
from sqlglot import exp

from indb.derived.date_parts.calendar import LEVELS, part_index
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.learners.algorithms import ALGORITHMS, algorithms_of
from indb.sqlgen import expr as q
from indb.training.learning import Recipe
from tests.derived import freeze_format2

MOMENTS = """SELECT i AS id, u(i, 2) AS x, TIMESTAMP '2021-01-01' + to_minutes(floor(1.5e6 * u(i, 1))::BIGINT) AS t
    FROM range(1200) r(i)"""
SEASONAL = (
    "3 * (isodow(t) > 5)::INTEGER + 3 * (month(t) IN (6, 7, 12))::INTEGER + 3 * (hour(t) % 6 = 0)::INTEGER"
)


def rows_with(signal, column="t"):
    return f"SELECT id, x, {column} AS t, {signal} AS y FROM ({MOMENTS})"


def parts(model):
    return [each.name for each in model.predictor.features if each.is_derived]


def test_the_arithmetic_agrees_with_the_calendar(lab):
    lab.table(
        "t", "SELECT TIMESTAMP '0001-01-01' + to_seconds(i * 5_211_391) AS t FROM range(-9000, 50000) r(i)"
    )
    dialect = DuckDBDialect()
    for part, theirs in {"weekday": "isodow(t) - 1", "month": "month(t) - 1", "hour": "hour(t)"}.items():
        ours = dialect.render(part_index(part, dialect.seconds(q.column("t"), "timestamp")))
        assert lab.rows(f"SELECT bool_and({ours} = {theirs}), count(DISTINCT {ours}) FROM t") == [
            (True, len(LEVELS[part]))
        ]


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_parts_that_help_are_scored_from_the_raw_column(request, engine):
    lab = request.getfixturevalue(engine)
    model = lab.fit("linear", rows=rows_with(f"{SEASONAL} + x + u(id, 3)"), holdout=None)
    assert parts(model) == ["weekday(t)", "month(t)", "hour(t)"] and model.metrics["r2"] > 0.97
    lab.table(
        "fresh", "SELECT 0.5e0 AS x, unnest([TIMESTAMP '2030-06-01 01:00', '2030-05-31 01:00', NULL]) AS t"
    )
    lab.db.predict("m", "fresh", into="scored", reasons=2, allow_unusable=True)
    none, friday, saturday = lab.rows(
        "SELECT prediction, reason_1, reason_1_value, reason_2, reason_2_value FROM scored ORDER BY t NULLS FIRST"
    )
    assert (friday[0], saturday[0], none[0]) == pytest.approx((1, 7, 3.1), abs=0.4)
    assert {saturday[1:3], saturday[3:]} == {("weekday(t)", "Sat"), ("month(t)", "Jun")}


@pytest.mark.parametrize(
    ("signal", "column", "options", "expected"),
    [
        ("x + u(id, 3)", "t", {}, []),
        ("epoch(t) / 1e7 + u(id, 3)", "t", {}, []),
        ("u(epoch(t)::BIGINT // 86400, 4) + x", "t", {}, []),
        (SEASONAL, "t", {"no_date_parts": True}, []),
        (SEASONAL, "t", {"algorithm": "cart", "monotone": "t=up"}, []),
        (SEASONAL, "t", {"time_by": "t"}, ["weekday(t)", "month(t)", "hour(t)"]),
        (SEASONAL, "t::DATE::VARCHAR", {}, ["weekday(t)", "month(t)"]),
        (SEASONAL, "t::TIME", {}, ["hour(t)"]),
        (SEASONAL, "dayname(t) AS day, t::DATE", {}, ["month(t)"]),
    ],
)
def test_only_parts_that_help_are_added(lab, signal, column, options, expected):
    options = {"algorithm": "linear", "holdout": None, "task": "regression"} | options
    assert parts(lab.fit(rows=rows_with(signal, column), **options)) == expected


def shifted(days, shift_day, more="0"):
    """Return rows whose level jumps by 4 on one day."""
    return f"""SELECT i AS id, DATE '2022-01-01' + (i % {days})::INTEGER AS t,
        4 * (i % {days} >= {shift_day})::INTEGER + {more} + 2 * u(i, 1) AS y FROM range(2000) r(i)"""


@pytest.mark.parametrize(
    ("days", "shift_day"), [(550, 250), (300, 100), (450, 380), (700, 365), (730, 365), (1100, 500), (14, 7)]
)
def test_a_shift_of_level_is_no_season(lab, days, shift_day):
    assert parts(lab.fit("linear", rows=shifted(days, shift_day))) == []


@pytest.mark.sweep
def test_gam_keeps_the_new_level_in_every_later_month(lab):
    lab.fit("gam", rows=shifted(550, 250))
    lab.table("later", "SELECT make_date(2024, month, 15) AS t FROM range(1, 13) r(month)")
    predictions = lab.column("SELECT prediction FROM indb.predict_m('later') ORDER BY t")
    assert predictions == pytest.approx([5] * 12, abs=0.1)


def test_a_mistyped_year_hides_no_season(lab):
    rows = f"{shifted(730, 250, '2 * (month(t) = 6)::INTEGER')} UNION ALL SELECT -1, DATE '2922-01-01', 1"
    assert parts(lab.fit("linear", rows=rows)) == ["month(t)"]


@pytest.mark.parametrize("algorithm", algorithms_of("fit"))
def test_every_algorithm_takes_them(lab, algorithm):
    task, own = ALGORITHMS[algorithm].tasks[0], ALGORITHMS[algorithm].options.__struct_fields__
    quick = {name: value for name, value in {"trees": 15, "learners": "cart"}.items() if name in own}
    model = lab.fit(
        algorithm,
        rows=rows_with("(isodow(t) > 5)::INTEGER", "t::DATE"),
        holdout=None,
        task=task,
        exclude="x",
        **quick,
    )
    assert "weekday(t)" in parts(model) and model.metrics.get("auc", model.metrics.get("r2")) > 0.95


@pytest.mark.sweep
def test_every_command_takes_them(lab, tmp_path):
    db, model = lab.db, lab.fit("cart", rows=rows_with(f"{SEASONAL} + x"), holdout=None, max_depth=3)
    assert db.model("m") == model and "weekday(t) in (Sat, Sun)" in lab.column(
        "SELECT condition FROM indb.nodes"
    )
    for node, predicate in lab.rows("SELECT node, predicate FROM indb.rules"):
        assert lab.value(f"SELECT bool_and((node = {node}) = ({predicate})) FROM indb.predict_m('t')")
    assert db.evaluate("m", "t").evaluation.rows == 1200
    db.predict("m", "t", into="scored", interval=0.9)
    db.report("m", out=tmp_path / "m.html", table="t")
    db.monitor("m", "t")
    assert not db.compare("t", target="y", algorithms="linear", folds=2).failed
    (tmp_path / "m.json").write_text(db.export("m", format="json"))
    assert db.import_model(tmp_path / "m.json", name="again").needs == ["t"]
    assert "weekday" in json.dumps(db.show("again").document()["features"])
    assert "FLOOR" in db.export("m", dialect="bigquery")


@pytest.mark.parametrize("name", freeze_format2.MODELS)
def test_a_model_of_format_2_predicts_as_it_did(lab, tmp_path, name):
    frozen = json.loads(lzma.decompress(Path(__file__).with_name("format2.json.xz").read_bytes()))[name]
    (tmp_path / "m.json").write_text(frozen["model"], encoding="utf-8")
    lab.table("t", freeze_format2.TABLE)
    lab.db.import_model(tmp_path / "m.json", name="m")
    assert parts(lab.db.model("m")) == ["weekday(made)", "hour(made)"]
    lab.db.predict("m", "t", into="scored", reasons=1, interval=0.8)
    rows = lab.rows(
        "SELECT prediction, prediction_high, reason_1, reason_1_value FROM scored ORDER BY made LIMIT 40"
    )
    assert rows == [(*map(pytest.approx, row[:2]), *row[2:]) for row in frozen["rows"]]


def test_a_large_table_is_not_copied_for_its_parts(lab, monkeypatch):
    def fit_and_note_the_rows(recipe, training, settings):
        tables.extend(each.name for each in training.rows.table.find_all(exp.Table))
        return fit_predictor(recipe, training, settings)

    tables, fit_predictor = [], Recipe.predictor
    monkeypatch.setattr(Recipe, "predictor", fit_and_note_the_rows)
    rows = "SELECT DATE '2020-01-01' + (i % 900)::INTEGER AS t, i AS id, isodow(t) > 5 AS y FROM range(60000) r(i)"
    model = lab.fit("cart", rows=rows, max_depth=1)
    assert parts(model) == ["weekday(t)"] and tables == ["t"]
    assert lab.value("SELECT bool_and(prediction = y) FROM indb.predict_m('t')")
