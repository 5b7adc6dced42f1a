"""A folder and a line in the table of algorithms give a learner every command."""

import json
from pathlib import Path

import pytest

import indb.learners
from indb import IndbError
from indb.learners.algorithms import ALGORITHMS, BOTH, Algorithm


@pytest.fixture
def toys(lab, monkeypatch):
    folder = str(Path(__file__).parent / "learners")
    monkeypatch.setattr(indb.learners, "__path__", [*indb.learners.__path__, folder])
    for algorithm in (
        Algorithm("stump", "toys", "predictor.Stump", "fitting.fit_stump", BOTH),
        Algorithm("average", "toys", "predictor.Average", "fitting.fit_average", BOTH),
        Algorithm("distance", "toys", "predictor.Distance", command="import"),
    ):
        monkeypatch.setitem(ALGORITHMS, algorithm.name, algorithm)
    lab.table("t", "SELECT u(i, 1) x, u(i, 2) z, u(i, 1) + u(i, 3) / 5 > 0.7 y FROM range(240) r(i)")
    return lab


def predictions(lab, model, column):
    return lab.column(f"SELECT {column} FROM indb.predict_{model}('t') ORDER BY x")


def imported(lab, tmp_path, document, name):
    (tmp_path / "m.json").write_text(json.dumps(document), encoding="utf-8")
    return lab.db.import_model(tmp_path / "m.json", name=name)


def exported(lab, model):
    return json.loads(lab.db.export(model, format="json", include_rows=True))


def report(lab, tmp_path, model):
    lab.db.report(model, out=str(tmp_path / "m.html"))
    return (tmp_path / "m.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("target", "metric", "least"), [("y", "auc", 0.9), ("x", "r2", -0.1)])
def test_a_new_learner_has_every_command(toys, tmp_path, target, metric, least):
    db = toys.db
    model = db.fit("t", target=target, algorithm="stump", cut=0.6, name="m")
    assert model.metrics[metric] > least and "Cut at 0.6" in model._repr_html_()
    assert db.validate("t", target=target, algorithm="stump", folds=2).metrics[metric] > least
    compared = db.compare("t", target=target, algorithms=["stump", "cart"], folds=2)
    assert "stump" in compared._repr_html_() and not compared.failed
    assert db.predict("m", "t").rows == db.evaluate("m", "t").evaluation.rows == 240
    assert ["Cut at 0.6"] in [section.lines for section in db.show("m").sections()]
    for option in ("rules", "splits"):
        with pytest.raises(IndbError, match="no rules or splits"):
            db.show("m", **{option: True})
    imported(toys, tmp_path, exported(toys, "m"), "again")
    by_sql = toys.column(f"SELECT prediction FROM {toys.native(db.export('m'))} ORDER BY x")
    assert by_sql == predictions(toys, "again", "prediction") and len(set(by_sql)) == 2
    assert "Cut at 0.6" in report(toys, tmp_path, "m")


@pytest.mark.sweep
def test_a_predictor_can_be_made_of_others(toys, tmp_path):
    db, names = toys.db, ["cart", "svm", "stump"]
    model = db.fit("t", algorithm="average", averaged=names, name="m")
    assert db.model("m") == model
    for name in names:
        db.fit("t", algorithm=name, name=name)
    alone = [predictions(toys, name, "probability_true") for name in names]
    document = exported(toys, "m")
    nested = document["predictor"] | {"parts": [{"algorithm": "average", "predictor": document["predictor"]}]}
    imported(toys, tmp_path, document | {"predictor": nested}, "nested")
    for name in ("m", "nested"):
        means = [sum(each) / 3 for each in zip(*alone, strict=True)]
        assert predictions(toys, name, "probability_true") == pytest.approx(means)
        with pytest.raises(IndbError, match="copies of training rows"):
            db.export(name)


def test_the_parts_of_an_imported_model_are_checked(toys, tmp_path):
    toys.db.fit("t", algorithm="average", averaged=["stump"], name="m")
    for damage in (
        lambda part: part.update(algorithm="unknown"),
        lambda part: part.pop("predictor"),
        lambda part: part["predictor"].update(cut="text"),
        lambda part: part["predictor"]["rule"].update(weights=[1, 2, 3]),
        lambda part: part["predictor"]["features"][0].update(type="no type"),
    ):
        document = exported(toys, "m")
        damage(document["predictor"]["parts"][0])
        with pytest.raises(IndbError, match="is refused"):
            imported(toys, tmp_path, document, "damaged")


def test_a_predictor_needs_no_target(toys, tmp_path):
    db = toys.db
    db.fit("t", algorithm="stump", name="m", holdout=0)
    document = exported(toys, "m")
    predictor = {"target": None, "features": document["predictor"]["features"], "centre": 2}
    assert (
        imported(toys, tmp_path, document | {"algorithm": "distance", "predictor": predictor}, "d").target
        is None
    )
    assert [(each.task, each.target) for each in db.models()] == [
        ("unsupervised", None),
        ("classification", "y"),
    ]
    assert db.show("d").document()["target"] is None and "distance" in repr(db.model("d"))
    assert db.predict("d", "t").columns == ["x", "z", "y", "prediction"]
    distances = toys.column("SELECT 2 - x FROM t ORDER BY x")
    assert toys.column(f"SELECT prediction FROM {toys.native(db.export('d'))} ORDER BY x") == distances
    imported(toys, tmp_path, exported(toys, "d"), "again")
    assert predictions(toys, "again", "prediction") == distances
    for page in (report(toys, tmp_path, "d"), db.model("d")._repr_html_()):
        assert "Distance from 2" in page
    for measure in (lambda: db.evaluate("d", "t"), lambda: db.compare("t", models=["d", "again"])):
        with pytest.raises(IndbError, match="d has no target"):
            measure()
