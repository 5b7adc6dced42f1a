"""The same models and the same predictions on every engine."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from indb.engines.opening import Connector
from indb.learners.algorithms import ALGORITHMS, algorithms_of
from indb.learners.trees.predictor import TreePredictor
from indb.sqlgen import expr as q
from tests.engines.models import ROWS, assert_exact_bins, fit_quickly, scores
from tests.learners.trees.walking import AWKWARD, assert_nodes_hold_every_row

# These draw samples or folds, by a hash that is each engine's own. So their models are equally good, not equal.
DRAW_ROWS = {"forest", "boost", "gam", "ripper", "genetic", "auto"}


@pytest.fixture(params=["postgres", "spark"])
def server(request, lab):
    other = request.getfixturevalue(request.param)
    for each in (lab, other):
        each.table("t", ROWS)
    return other


def splits(model):
    return [(n.feature, n.thresholds, n.routes, n.missing, round(n.rows, 6)) for n in model.predictor.tree]


def carry(source, destination, path):
    path.write_text(source.db.export("m", format="json", include_rows=True), encoding="utf-8")
    destination.db.import_model(path, name="carried", replace=True)


@pytest.mark.parametrize("algorithm", algorithms_of("fit"))
def test_an_algorithm_trains_and_scores_alike(lab, server, tmp_path, algorithm):
    options = {"prune": "none"} if "prune" in ALGORITHMS[algorithm].options.__struct_fields__ else {}
    ours, theirs = (fit_quickly(each.db, algorithm, **options) for each in (lab, server))
    server.db.predict("m", "t", into="scored")
    column = "probability_yes" if ours.target.classes else "prediction"
    our_scores = np.array(lab.column(f"SELECT {column} FROM indb.predict_m('t') ORDER BY id"))
    their_scores = np.array(server.column(f"SELECT {column} FROM scored ORDER BY id"))
    if algorithm in DRAW_ROWS:
        is_yes = lab.column("SELECT y = 'yes' FROM t ORDER BY id")
        our_auc, their_auc = (roc_auc_score(is_yes, each) for each in (our_scores, their_scores))
        assert min(our_auc, their_auc) > 0.78 and their_auc == pytest.approx(our_auc, abs=0.1)
    else:
        assert their_scores == pytest.approx(our_scores, abs=1e-3 if algorithm == "knn" else 1e-6)
    if isinstance(ours.predictor, TreePredictor):
        assert splits(theirs) == splits(ours)

    carry(server, lab, tmp_path / "m.json")
    found = scores(theirs, server.rows, "scored")
    assert found == pytest.approx(scores(theirs, lab.rows, "indb.predict_carried('t')"), abs=1e-9)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("c45", {}), ("forest", {"trees": 60, "max_depth": 30}), ("svm", {"kernel": "poly"})],
)
def test_a_model_from_duckdb_scores_alike_imported_or_as_sql(
    request, lab, server, tmp_path, algorithm, options
):
    model = fit_quickly(lab.db, algorithm, **options)
    expected = pytest.approx(scores(model, lab.rows, "indb.predict_m('t')"), abs=1e-9)
    carry(lab, server, tmp_path / "m.json")
    assert scores(model, server.rows, server.scored_by_function("carried", "t")) == expected
    query = lab.db.export("m", dialect=request.node.callspec.params["server"], include_rows=True)
    assert scores(model, server.rows, server.native(query)) == expected


@pytest.mark.parametrize("algorithm", ["cart", "c45"])
def test_the_rows_outside_the_sample_are_counted_at_their_nodes(server, algorithm):
    server.table("awkward", AWKWARD.format(600))
    options = {"max_depth": 3, "sample_rows": 250, "prune": "none", "weight": "w", "holdout": 0}
    model = server.db.fit("awkward", target="y", algorithm=algorithm, **options)
    assert len(model.predictor.tree) > 7
    assert_nodes_hold_every_row(server, model)


def test_every_command_works(lab, server, tmp_path):
    db = server.db
    model = fit_quickly(db, "cart", holdout=0.3)
    assert model.estimate.rows == 72 and model.metrics["auc"] > 0.7
    carry(server, lab, tmp_path / "m.json")
    assert db.evaluate("m", "t").metrics == pytest.approx(lab.db.evaluate("carried", "t").metrics)
    ranks = [
        [(c.column, round(c.gain, 9)) for c in each.rank("t", exclude="amount").columns]
        for each in (db, lab.db)
    ]
    assert ranks[0] == ranks[1]
    assert db.validate("t", algorithm="bayes", exclude="amount", folds=2).metrics["auc"] > 0.7
    assert len(db.show("m", rules=True).data["rules"]) == server.value("SELECT count(*) FROM indb.rules")
    db.report("m", out=tmp_path / "m.html")
    assert "<svg" in (tmp_path / "m.html").read_text(encoding="utf-8")

    assert db.predict("m", "t", out=tmp_path / "scored.csv", reasons=1).rows == 240
    assert db.load(tmp_path / "scored.csv", "reloaded").rows == 240
    server.table("later", "SELECT * REPLACE (id + 1000 AS id) FROM t")
    for table, how in (("t", "replace"), ("t", "replace"), ("later", "append")):
        db.predict("m", table, keep="id", **{how: True})
    assert server.rows("SELECT count(*), min(model_version) FROM m_predictions") == [(480, 1)]
    assert db.drop("m") == ["m@1"] and db.models() == []
    assert server.tables() == ["later", "m_predictions", "reloaded", "t"]


def test_bins_are_exact(server):
    for edges in (np.exp(np.linspace(-9, 9, 254)), np.array([0, 1, 1.0001, 1.0002, 7]), np.array([0.5])):
        for rows in (10, 10**6):
            assert_exact_bins(server.server, edges, rows)


def test_an_update_by_key_changes_the_planned_rows_alone(lab, server):
    """The keys have gaps, lie on both sides of 0, and are once too far apart for Spark to look them up."""
    index, node = q.column("place"), q.column("node")
    for connection in (lab.connection, server.server):
        engine, nodes = Connector(connection).open(create=False), np.arange(-6, 7)
        with engine.scratch():
            start = engine.work.upload({"place": np.arange(len(nodes)), "node": nodes})
            table = engine.work.create(q.select([index, node], start))
            for keys in ([3, -4, 1], [0], [2, 5, -1], [6, -5_000], [4, -2], [-3, 8, 7]):
                plan = {"parent": np.array(keys), "step": np.arange(1, len(keys) + 1)}
                table = engine.work.update_by_key(
                    table, {"node": q.add(node, q.column("step"))}, "node", plan
                )
                nodes = nodes + (nodes[:, None] == keys) @ plan["step"]
                assert engine.arrays(q.select([node], table, order_by=[index]))[0].tolist() == nodes.tolist()


def test_the_commonest_levels_are_kept_alike_and_a_tie_goes_to_the_least(lab, server):
    rows = """SELECT i % 1100 AS store, 's' || i % 1100 AS name, i % 3 = 0 AS is_open, i % 2 AS y
        FROM (SELECT i FROM range(11000) r(i) UNION ALL SELECT 1099)"""
    for each in (lab, server):
        each.table("stores", rows)
        model = each.db.fit("stores", algorithm="oner", categorical="store,name", holdout=0)
        store, name, is_open = model.predictor.features
        assert store.levels == [*range(999), 1099] and store.pooled_rows == 1000
        assert name.levels == sorted(f"s{number}" for number in range(1100))[:1000]
        assert (is_open.levels, is_open.level_rows) == ([False, True], [7334, 3667])


def test_columns_of_text_are_read_and_inputs_are_checked_alike(lab, server):
    rows = """SELECT (i % 97 / 2)::VARCHAR AS size, ['a', 'b', 'c'][1 + i % 3] AS kind, 1e0 + i % 41 AS rate,
        'n' || i AS serial, 1e0 * (i % 97 + i % 41 + i % 3) AS y FROM range(300) r(i)"""
    for each in (lab, server):
        each.table("texts", rows)
        each.table(
            "odd", f"SELECT * REPLACE (NULL::VARCHAR AS size, 'z' AS kind, rate * 1000 AS rate) FROM ({rows})"
        )
        model = each.db.fit("texts", target="y", name="m", algorithm="linear", holdout=0)
        assert [feature.role for feature in model.predictor.features] == ["number", "category", "number"]
        warnings = each.db.predict("m", "odd", allow_unusable=True).input_warnings
        assert sorted((warning.column, warning.problem, warning.share) for warning in warnings) == [
            ("kind", "unseen", 1),
            ("rate", "much larger", 1),
            ("rate", "out of range", 1),
            ("size", "missing", 1),
        ]
