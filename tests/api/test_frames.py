"""Frames as tables, and results as frames."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import indb
from indb import DataError, UsageError

ROWS = (
    "SELECT i AS id, u(i, 1) AS a, ['red', 'blue', NULL][1 + i % 3] AS \"my colour\", DATE '2025-01-01' + i::INT AS day, "
    "['no', 'yes'][1 + (a + (i % 3 = 0)::INT / 3 + u(i, 2) / 4 > 0.8)::INT] AS y FROM range(200) r(i)"
)
KINDS = {
    "pandas": lambda lab: lab.connection.table("t").to_arrow_table().to_pandas(),
    "polars": lambda lab: lab.connection.table("t").pl(),
    "lazy polars": lambda lab: lab.connection.table("t").pl().lazy(),
    "arrow": lambda lab: lab.connection.table("t").to_arrow_table(),
    "relation": lambda lab: lab.connection.table("t"),
    "relation of another database": lambda lab: duckdb.connect().from_arrow(
        lab.connection.table("t").to_arrow_table()
    ),
}


@pytest.fixture
def lab(lab):
    lab.table("t", ROWS)
    return lab


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_gives_the_model_and_the_predictions_of_its_table(lab, kind):
    frame, expected, before = KINDS[kind](lab), lab.db.fit("t", target="y"), lab.state()
    model = lab.db.fit(frame, target="y")
    assert (model.name, model.predictor, lab.state()) == ("frame_cart", expected.predictor, before)
    scored = model.predict(frame)
    assert type(scored) is (pl.DataFrame if "polars" in kind else type(frame))
    rows = duckdb.connect().from_arrow(pa.table(scored)).select("prediction, probability_yes").fetchall()
    assert rows == lab.rows("SELECT prediction, probability_yes FROM indb.predict_t_cart('t') ORDER BY id")


@pytest.mark.parametrize("engine", ["postgres", "spark"])
def test_a_frame_is_sent_to_a_server(lab, engine, request):
    db, frame = request.getfixturevalue(engine).db, KINDS["pandas"](lab)
    model = db.fit(frame, target="y", max_depth=2)
    stored = db.predict(model, frame, keep="id").to_pandas().sort_values("id")
    assert stored["probability_yes"].tolist() == pytest.approx(
        model.predict(frame)["probability_yes"].tolist()
    )


@pytest.mark.parametrize("algorithm", ["svm", "forest"])
def test_predictions_keep_the_order_and_the_index(lab, algorithm):
    model, frame = lab.db.fit("t", target="y", algorithm=algorithm), KINDS["pandas"](lab)
    shuffled = frame.sample(3_000, replace=True, random_state=0)
    expected = model.predict(frame).loc[shuffled.index]
    pd.testing.assert_frame_equal(model.predict(shuffled), expected)
    assert list(model.predict(frame[:0])) == list(expected)


def test_model_predict_checks_its_inputs(lab):
    model, frame = lab.db.fit("t", target="y"), KINDS["pandas"](lab)
    assert "reason_1" in model.predict(frame, reasons=1)
    with pytest.raises(DataError, match='lacks "a"'):
        model.predict(frame.drop(columns="a"))
    with pytest.raises(DataError, match="unlike those in training"):
        model.predict(frame.assign(a=np.nan))
    with pytest.warns(UserWarning, match="missing"):
        model.predict(frame.assign(a=np.nan), allow_unusable=True)
    with pytest.raises(UsageError, match=r"db\.predict"):
        model.predict("t")
    with pytest.raises(DataError, match="cannot be read"):
        lab.db.fit(pd.DataFrame({"a": [1j]}))


@pytest.mark.sweep
def test_results_convert_and_print(lab, tmp_path):
    db = lab.db
    model = db.fit("t", target="y", name="<m>")
    results = {
        "importance": model,
        "gain": db.rank("t", target="y"),
        "auc": db.evaluate(model, "t"),
        "accuracy": db.validate("t", target="y", folds=2),
        "name": db.compare("t", target="y", algorithms="cart,bayes", folds=2),
        "role": db.show(model, importance=True),
        "psi": db.monitor(model, "t"),
        "probability_yes": db.predict(model, "t"),
        "is_live": db.models(),
        "day": db.sql("FROM t"),
    }
    for column, result in results.items():
        assert column in result.to_pandas() and column in result.to_polars() and result.to_arrow()[column]
    for result in [*results.values(), db.promote(model), db.report(model, out=tmp_path / "m.html")]:
        assert "Section(" not in repr(result) and "<m>" not in result._repr_html_() and str(result).strip()
    assert results["auc"].to_dict()["auc"] == [results["auc"].metrics["auc"]]
    assert db.sql("SELECT 1.5 AS a").to_pandas()["a"].dtype == float
    assert str(db.sql("SELECT 1 AS a, 'x' AS b")) == "a  b\n1  x"
    assert results["role"].to_dict("columns of")["importance"][0] == max(model.ranked_importance().values())
    with pytest.raises(UsageError, match="no table"):
        model.to_pandas("nothing")


def test_a_frame_needs_no_database_file_yet(lab, tmp_path):
    with indb.connect(tmp_path / "new.duckdb") as db:
        assert db.fit(KINDS["polars"](lab), target="y").trained_rows == 140


def test_a_frame_is_loaded(lab):
    assert lab.db.load(KINDS["polars"](lab), table="copy").nulls["my colour"] == 66
    assert lab.rows("FROM copy") == lab.rows("FROM t")
