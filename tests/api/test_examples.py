"""The examples in docs/python.md and docs/sql.md."""

import pytest

from tests.lab import shared
from tests.test_docs import blocks


@pytest.mark.sweep
def test_the_python_examples_run(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source, rows in [("flights", "nycflights13", 4_000), ("ames", "ames", 600)]:
        sample = f"FROM read_parquet(?) USING SAMPLE {rows} ROWS (reservoir, 1)"
        lab.rows(f"COPY ({sample}) TO '{name}.parquet'", str(shared(f"data/{source}.parquet")))
    found = {}
    for _, example in blocks("docs/python.md", "python"):
        exec(example, found)
    assert found["late"].metrics["auc"] > 0.55 and found["prices"].metrics["r2"] > 0.7
    assert found["search"].best_score_ > 0.9


def test_the_example_of_create_model_runs(lab):
    lab.db.demo()
    result = lab.db.sql(blocks("docs/sql.md", "sql")[0][1])
    assert result.rows[0][0] > 0 and result.dropped == ["risk@1"]
