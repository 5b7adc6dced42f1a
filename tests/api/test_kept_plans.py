"""A model keeps its scoring statements between calls. Whichever way a frame takes, the answer is that of a table."""

import copy
import datetime
import multiprocessing
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import indb
from indb.data.loading import frame_values
from indb.engines.duckdb.session import DuckDBSession

LEVELS = ["it's", 'a "b" \\', "退款", "x'); DROP TABLE t; --", "", "1"]


def synthetic_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "double": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count) * 1e-7),
            "single": rng.normal(size=count).astype("float32"),
            "whole": pd.array(np.where(rng.random(count) < 0.1, None, rng.integers(0, 50, count)), "Int16"),
            "text": pd.array(rng.choice([*LEVELS, None], count), "string"),
            "objects": pd.Series(rng.choice(["a", "b", None], count), dtype=object),
            "category": pd.Categorical(rng.choice(["low", "high", None], count)),
            "numbered": pd.Categorical(rng.integers(1, 4, count)),
            "flag": rng.random(count) < 0.5,
            "moment": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**13, count), "us"),
            "day": [
                datetime.date(2024, 1, 1) + datetime.timedelta(int(each))
                for each in rng.integers(0, 99, count)
            ],
            "money": [Decimal(int(each)) / 100 for each in rng.integers(100, 999, count)],
        }
    )
    frame.loc[3, "moment"] = pd.NaT
    return frame, frame["single"] + frame["text"].isin(["it's"]) + rng.normal(size=count)


@pytest.fixture(scope="module")
def fitted():
    rows, target = synthetic_rows(600)
    with indb.connect(":memory:") as db:
        model = db.fit(rows.assign(y=target), target="y", algorithm="linear", features=list(rows))
        db.predict(model, rows.assign(position=range(len(rows))), into="scored", keep=["position"])
        expected = [each for (each,) in db.sql("SELECT prediction FROM scored ORDER BY position").rows]
    assert {each.column.name for each in model.predictor.inputs()} == set(rows)
    return model, rows, np.array(expected)


@pytest.mark.parametrize("library", [lambda rows: rows, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("max_cells", [0, frame_values.MAX_CELLS])
@pytest.mark.parametrize("count", [1, 5, 600])
def test_a_frame_gets_the_predictions_of_its_table(fitted, library, max_cells, count, monkeypatch):
    model, rows, expected = fitted
    monkeypatch.setattr(frame_values, "MAX_CELLS", max_cells)
    assert np.array(model.predict(library(rows[:count]))["prediction"]).tolist() == expected[:count].tolist()


def test_later_rows_are_scored_without_planning(fitted, monkeypatch):
    model, rows, expected = fitted
    model.predict(rows[10:11])
    sent, fetch = [], DuckDBSession.fetch
    monkeypatch.setattr(DuckDBSession, "fetch", lambda *call: sent.append(call[1].text) or fetch(*call))
    later = rows[10:11].assign(single=rows["single"][10:11] + 1)
    assert model.predict(later)["prediction"].item() > expected[10]
    assert [each.split()[0] for each in sent] == ["EXECUTE", "EXECUTE"]


def test_a_kept_plan_follows_the_options_the_types_and_the_order_of_columns(fitted):
    model, rows, expected = fitted
    for frame in (
        rows[:4],
        rows[:4].iloc[:, ::-1],
        rows[:4].astype({"whole": float}),
        rows[:4].rename(columns=str.upper),
    ):
        assert model.predict(frame)["prediction"].tolist() == expected[:4].tolist()
        assert "reason_1" in model.predict(frame, reasons=1)
    with pytest.raises(indb.IndbError, match='"single" is VARCHAR'):
        model.predict(rows[:4].astype({"single": str}))


@pytest.mark.parametrize("blank", [None, np.nan, np.inf])
def test_a_lone_row_may_have_a_blank_of_any_type(fitted, blank):
    model, rows, _ = fitted
    row = rows[:1].assign(double=blank, text=None if blank is None else np.nan)
    typed = rows[:1].assign(double=np.nan, text=pd.array([None], "string"))
    assert model.predict(row).equals(model.predict(typed))


@pytest.mark.parametrize("max_cells", [0, frame_values.MAX_CELLS])
def test_every_call_checks_its_own_rows_throughout_the_frame(fitted, max_cells, monkeypatch):
    model, rows = fitted[0], synthetic_rows(4000, seed=1)[0]
    monkeypatch.setattr(frame_values, "MAX_CELLS", max_cells)
    with warnings.catch_warnings(action="error"):
        model.predict(rows)
    for spoiled in rows.index >= 3000, rows.index % 4 == 1:
        with pytest.warns(UserWarning, match=r"In single, 2\d% of the values are missing"):
            model.predict(rows.assign(single=rows["single"].mask(spoiled)))


def test_threads_get_their_own_rows(fitted):
    model, rows, expected = fitted
    frames = [rows[start : start + 2] for start in range(10, 90, 2)]
    with ThreadPoolExecutor(4) as pool:
        found = pd.concat(pool.map(model.predict, frames))
    assert found["prediction"].tolist() == expected[10:90].tolist()


def test_a_model_that_has_scored_can_be_copied_and_pickled(fitted):
    model, rows, expected = fitted
    model.predict(rows[:4])
    for other in copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert other.predict(rows[:4])["prediction"].tolist() == expected[:4].tolist()


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_scores_with_its_parents_model(fitted):
    model, rows, expected = fitted
    model.predict(rows)
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    worker = context.Process(
        target=lambda: answers.put(model.predict(rows)["prediction"].tolist()), daemon=True
    )
    worker.start()
    assert answers.get(timeout=120) == expected.tolist()
