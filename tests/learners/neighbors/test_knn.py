"""k nearest neighbours against scikit-learn; its index, its cases and its reasons."""

import json

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import indb
from indb import DatabaseError, DataError, UsageError

ROWS = """SELECT 7 * i AS id, u(i, 1) AS a, if(i % 9 = 0, NULL, 50 * u(i, 2)) AS b, u(i, 3) AS noise,
    if(i % 7 = 0, NULL, 'c' || i % 3) AS c, {} AS y FROM range({}) r(i)"""
NUMBER = "sin(4 * u(i, 1)) + u(i, 2) + (i % 3) / 3 + u(i, 4) / 2"
THREE = f"({NUMBER} > 1.3)::INTEGER + ({NUMBER} > 1.9)::INTEGER"
WEIGHTS = {"uniform": "uniform", "distance": "distance", "squared": lambda distances: distances**-2.0}


def make_tables(lab, target, n_rows):
    lab.table("t", ROWS.format(target, n_rows))
    lab.table("fresh", ROWS.format(target, f"{n_rows}, {n_rows + 200}"))


def encoded(lab, table):
    """Standard deviations with the mean for NULL, its flag, and one-hot levels."""
    numbers = (
        f"coalesce(({x} - (SELECT avg({x}) FROM t)) / (SELECT stddev_pop({x}) FROM t), 0)"
        for x in ("a", "b", "noise")
    )
    levels = (f"c IS NOT DISTINCT FROM {level}" for level in ("NULL", "'c0'", "'c1'", "'c2'"))
    rows = np.array(
        lab.rows(f"SELECT {', '.join([*numbers, 'b IS NULL', *levels])}, y FROM {table} ORDER BY id"), float
    )
    return rows[:, :-1], rows[:, -1]


def scored(lab, columns, table="fresh", **options):
    lab.db.predict("m", table, into="scored", replace=True, **options)
    return np.array(lab.rows(f"SELECT {columns} FROM scored ORDER BY id"))


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("target", [THREE, NUMBER], ids=["classes", "number"])
def test_it_matches_scikit_learn(lab, target, weighting):
    make_tables(lab, target, 300)
    lab.fit("knn", neighbors=5, weighting=weighting, distance="standard")
    kind = KNeighborsClassifier if target == THREE else KNeighborsRegressor
    peer, (x, _) = kind(5, weights=WEIGHTS[weighting]).fit(*encoded(lab, "t")), encoded(lab, "fresh")
    expected = peer.predict_proba(x) if target == THREE else peer.predict(x)[:, None]
    found = scored(lab, "probability_0, probability_1, probability_2" if target == THREE else "prediction")
    # The grid could swap two cases that are all but equally near.
    distances, _ = peer.kneighbors(x, 6)
    is_clear = distances[:, 5] - distances[:, 4] > 5e-4
    assert is_clear.mean() > 0.95
    assert found[is_clear] == pytest.approx(expected[is_clear], abs=1e-3)


def test_k_is_the_best_by_leave_one_out(lab):
    make_tables(lab, NUMBER, 60)
    model = lab.fit("knn", distance="standard")
    x, y = encoded(lab, "t")
    errors = {(each.neighbors, each.weighting): each.error for each in model.predictor.trials}
    for count, weighting in ((1, "uniform"), (7, "distance")):
        predicted = cross_val_predict(KNeighborsRegressor(count, weights=weighting), x, y, cv=LeaveOneOut())
        assert errors[count, weighting] == pytest.approx(((predicted - y) ** 2).mean() / y.var(), rel=1e-3)
    chosen = lab.rows("SELECT neighbors, weighting FROM indb.neighbor_trials WHERE is_chosen")
    assert chosen == [min(errors, key=errors.get)] == [(model.predictor.neighbors, model.predictor.weighting)]


def test_reasons_name_the_nearest_cases_by_key(lab):
    make_tables(lab, THREE, 300)
    lab.fit("knn", neighbors=2, weighting="uniform", distance="standard")
    x, y = encoded(lab, "t")
    distances, indexes = KNeighborsClassifier(3).fit(x, y).kneighbors(encoded(lab, "fresh")[0])
    is_clear = np.diff(distances).min(axis=1) > 5e-4
    columns = ", ".join(
        f"reason_{at}::INTEGER, reason_{at}_value::INTEGER, reason_{at}_distance" for at in (1, 2, 3)
    )
    found = scored(lab, columns, reasons=3).reshape(-1, 3, 3)[is_clear]
    assert found[:, :2, 0].tolist() == (7 * indexes[is_clear, :2]).tolist()
    assert found[:, :2, 1].tolist() == y[indexes[is_clear, :2]].tolist()
    assert found[:, :, 2] == pytest.approx(distances[is_clear], abs=5e-4)
    assert lab.rows("SELECT DISTINCT reason_1_effect, reason_2_effect, reason_3_effect FROM scored") == [
        (0.5, 0.5, 0)
    ]


KEYED = """SELECT ['a"b', 'c\\', '{x, y}', '是''', 'NULL', ' '][1 + i % 6] || i AS customer, u(i, 1) AS a, u(i, 2) AS b,
    'c' || i % 3 AS c, i AS id, if(u(i, 1) + u(i, 3) > 1, 'y"es', 'n,o') AS y FROM range(240) r(i)"""


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_any_key_names_its_case_through_the_index_on_every_engine(request, engine):
    lab = request.getfixturevalue(engine)
    lab.table("t", KEYED)
    assert lab.fit("knn", key="customer", exclude="id", searched=100, neighbors=3).predictor.cell_lists
    lab.db.predict("m", "t", into="scored", reasons=2, view=True)
    rows = lab.rows(
        "SELECT customer, y, reason_1, reason_1_value, reason_1_distance, reason_2_distance FROM scored"
    )
    assert len(rows) == 240 and all(row[:2] == row[2:4] and row[4] == 0 < row[5] for row in rows)


def test_without_a_key_cases_go_by_their_number(lab):
    lab.table(
        "t", "SELECT u(i, 1) AS a, DATE '2020-01-01' + i::INTEGER AS day, i % 2 AS y FROM range(3) r(i)"
    )
    lab.fit("knn", features="a,day")
    lab.db.predict("m", "t", into="scored", reasons=4)
    rows = lab.rows(
        "SELECT a, day, y, features, actual, reason_4 FROM scored JOIN indb.support_vectors_m ON reason_1 = 'case ' || vector"
    )
    assert len(rows) == 3
    for a, day, y, features, actual, beyond in rows:
        assert (json.loads(features), actual, beyond) == ({"a": a, "day": str(day)}, str(y), None)


@pytest.mark.sweep
def test_the_index_finds_nearly_what_a_full_search_does(lab):
    found = []
    for searched in (200, 3000):
        make_tables(lab, NUMBER, 3000)
        model = lab.fit("knn", searched=searched, neighbors=5, weighting="uniform")
        found.append(scored(lab, "prediction"))
        assert model.predictor.recall is None if searched == 3000 else model.predictor.recall > 0.97
    assert np.isclose(*found).mean() > 0.95


@pytest.mark.sweep
def test_the_learned_distance_ignores_noise(lab):
    noise = ", ".join(f"u(i, {10 + at}) AS n{at}" for at in range(12))
    lab.table(
        "t", f"SELECT u(i, 1) AS a, 'c' || i % 4 AS c, {noise}, sin(9 * a) + i % 2 AS y FROM range(800) r(i)"
    )
    standard, learned = (
        lab.fit("knn", holdout=0.3, distance=distance) for distance in ("standard", "learned")
    )
    assert learned.metrics["r2"] > 0.95 > 0.6 > standard.metrics["r2"]
    importance = learned.predictor.importance()
    assert importance["a"] + importance["c"] > 0.7


@pytest.mark.sweep
def test_a_bounded_sample_favours_a_rare_class_and_keeps_its_rate(lab):
    make_tables(lab, "u(i, 4) < 0.06 * u(i, 1) ** 2", 20_000)
    model = lab.fit("knn", cases=900)
    assert lab.value("SELECT count(*) FROM indb.support_vectors_m") == 900
    assert lab.value("SELECT count(*) FROM indb.support_vectors_m WHERE actual = 'true'") > 80
    rate = lab.value("SELECT avg(y::INTEGER) FROM t")
    assert scored(lab, "probability_true").mean() == pytest.approx(rate, rel=0.3)
    assert "900 of the 20,000" in " ".join(model.predictor.describe(True)[0].lines)


@pytest.mark.parametrize("split", [{"group_by": "g"}, {"time_by": "g"}], ids=str)
def test_validation_honours_groups_and_time(lab, split):
    """Rows of a group are alike, and the groups say nothing about each other."""
    lab.table("t", "SELECT i // 5 AS g, u(g, 1) + u(i, 2) / 1e4 AS a, u(g, 3) AS y FROM range(500) r(i)")
    row_by_row, apart = (lab.fit("knn", features="a", no_entities=True, **each) for each in ({}, split))
    assert row_by_row.predictor.neighbors < 8 < apart.predictor.neighbors


def test_its_cases_leave_only_when_asked_for(lab, tmp_path):
    make_tables(lab, THREE, 50)
    lab.fit("knn")
    assert lab.value("SELECT definition FROM indb.definitions") is None
    with pytest.raises(UsageError, match="copies of training rows"):
        lab.db.export("m")
    with pytest.raises(DatabaseError, match="cannot be written for mysql: nearest neighbours"):
        lab.db.export("m", dialect="mysql", include_rows=True)
    (tmp_path / "m.json").write_text(lab.db.export("m", format="json", include_rows=True))
    lab.db.import_model(tmp_path / "m.json", name="copy")
    assert lab.rows("FROM indb.predict_copy('fresh')") == lab.rows("FROM indb.predict_m('fresh')")


def test_postgres_keeps_the_cases_out_of_what_everyone_can_read(postgres):
    postgres.table("t", KEYED)
    postgres.fit("knn", key="customer", exclude="id", searched=100)
    postgres.db.predict("m", "t", into="scored", reasons=1, view=True)
    stored = "SELECT prosrc || pg_get_viewdef('scored') FROM pg_proc WHERE starts_with(proname, 'predict_m')"
    texts, lists = postgres.fetch(stored), postgres.fetch('SELECT items FROM indb."kernel_m@1"')
    assert texts and len(lists) > 8 and not any(each[:40] in text for (each,) in lists for (text,) in texts)
    colleague = postgres.role("colleague")
    postgres.server.execute(
        f"GRANT USAGE ON SCHEMA indb TO {colleague}; GRANT SELECT ON ALL TABLES IN SCHEMA indb TO {colleague}"
    )
    postgres.server.execute(
        f"CREATE TABLE own AS SELECT * FROM t LIMIT 1; GRANT SELECT ON own TO {colleague}"
    )
    with indb.connect(postgres.url(colleague)) as db:
        for source in ("own r, indb.predict_m(r)", "indb.support_vectors_m"):
            with pytest.raises(DatabaseError, match="holds rows of t"):
                db.sql(f"SELECT * FROM {source}")


def test_too_many_neighbours_are_refused(lab):
    make_tables(lab, THREE, 20)
    with pytest.raises(DataError, match="only 20 cases"):
        lab.fit("knn", neighbors=21)
    with pytest.raises(UsageError, match="Raise --searched"):
        lab.fit("knn", neighbors=300, searched=200)
