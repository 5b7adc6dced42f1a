"""Exporting models, and importing files that may come from anywhere."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from indb import IndbError
from indb.learners.algorithms import algorithms_of
from tests.engines.models import ROWS, fit_quickly
from tests.lab import Lab

ATTACK = "x'\"); DROP TABLE t; --"


@pytest.mark.parametrize("algorithm", algorithms_of("fit"))
def test_an_imported_model_is_the_same(lab, tmp_path, algorithm):
    lab.table("t", ROWS)
    model = fit_quickly(lab.db, algorithm)
    (tmp_path / "m.json").write_text(lab.db.export("m", format="json", include_rows=True), encoding="utf-8")
    with Lab() as other:
        assert other.db.import_model(tmp_path / "m.json").model == "m@1"
        assert other.db.model("m") == model


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b'{"format": 1}', b"\x80\x04pickle", b"[" * 100_000, b'{"format": 9, "algorithm": "cart"}'],
    ids=range(6),
)
def test_a_file_that_is_no_model_is_refused(lab, tmp_path, content):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(IndbError, match=r"m\.json"):
        lab.db.import_model(tmp_path / "m.json")
    assert lab.db.models() == []


def indexes(value, path=()):
    """Every place in a document, but only the first two of each list."""
    children = (
        value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else []
    )
    return [found for key, child in children for found in [(*path, key), *indexes(child, (*path, key))]]


@pytest.mark.parametrize("algorithm", ["cart", "c45", "m5", "boost", "svm", "logistic", "bayes"])
@pytest.mark.sweep
def test_a_tampered_model_is_refused_or_harmless(lab, tmp_path, algorithm):
    lab.table("t", ROWS)
    fit_quickly(lab.db, algorithm)
    text = lab.db.export("m", format="json", include_rows=True)
    odd = [ATTACK, f"INTEGER{ATTACK}", -1, 0, 10**6, 2**70, 1e308, None, [], {}, [[]], True]

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(indexes(json.loads(text)["predictor"])), st.sampled_from(odd))
    def tamper(index, value):
        document = json.loads(text)
        part = document["predictor"]
        for key in index[:-1]:
            part = part[key]
        part[index[-1]] = value
        (tmp_path / "m.json").write_text(json.dumps(document))
        try:
            lab.db.import_model(tmp_path / "m.json", name="foreign", replace=True)
            lab.db.show("foreign")
            lab.db.predict("foreign", "t", replace=True)
        except IndbError as error:
            assert error.remedy
        assert lab.value("SELECT count(*) FROM t") == 240

    tamper()
