"""Outliers: each detector against an independent answer, and what a user gets from all of them."""

import json

import numpy as np
import pytest
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import IsolationForest
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from indb import DataError, UsageError
from tests.lab import run_cli
from tests.sqlgen.test_dialects import assert_scores_alike

BELL = "(u(i, {0}) + u(i, {0} + 20) + u(i, {0} + 40) - 1.5)"
USUAL = f"""SELECT i AS id, {BELL.format(1)} + 4 * (i % 2) AS a, 30 * {BELL.format(2)} AS b, {BELL.format(3)} + b / 60 AS d,
    'c' || i % 3 AS c, 1 + i % 4 AS w FROM range({{}}) r(i)"""
# One row in a hundred is odd, in a or in b by turns.
PLANTED = f"""SELECT * EXCLUDE (w) REPLACE (a + 14 * (id % 200 = 1)::INTEGER AS a, b - 150 * (id % 200 = 100)::INTEGER AS b),
    if(id % 13 = 0, NULL, u(id, 9)) AS e FROM ({USUAL})"""
ALGORITHMS = ["blend", "isolation", "svm", "mixture"]
each_algorithm = pytest.mark.parametrize(
    "options",
    [{}, {"algorithm": "svm"}, {"landmarks": 100}, {"algorithm": "mixture"}],
    ids=["blend", "svm", "landmarks", "mixture"],
)


def scored(lab, column, **options):
    lab.db.predict("m", "t", into="scored", replace=True, **options)
    return np.array(lab.column(f"SELECT {column} FROM scored ORDER BY id"))


def encoded(lab, weighted=False):
    rows = np.array(lab.rows("SELECT a, b, d, c = 'c0', c = 'c1', c = 'c2', w FROM t ORDER BY id"), float)
    weight = rows[:, -1] / rows[:, -1].mean() if weighted else None
    rows[:, :3] = StandardScaler().fit(rows[:, :3], sample_weight=weight).transform(rows[:, :3])
    return rows[:, :-1], weight


@pytest.mark.parametrize(("options", "weighted"), [({}, False), ({"nu": 0.05, "gamma": 0.6}, True)])
def test_decision_values_match_libsvm(lab, options, weighted):
    lab.table("t", USUAL.format(450))
    x, weight = encoded(lab, weighted)
    model = lab.db.outliers(
        "t", name="m", algorithm="svm", features="a,b,c,d", weight="w" if weighted else None, **options
    )
    peer = OneClassSVM(**({"gamma": 1 / x.var(axis=0).sum(), "tol": 1e-8} | options)).fit(
        x, sample_weight=weight
    )
    assert scored(lab, "decision") == pytest.approx(peer.decision_function(x), abs=1e-4)
    assert scored(lab, "score") == pytest.approx(1 - peer.score_samples(x) / peer.offset_, abs=1e-4)
    assert model.predictor.converged
    assert lab.rows("SELECT support_vectors, intercept FROM indb.machines") == [
        (len(peer.support_), pytest.approx(peer.intercept_[0], abs=1e-4))
    ]


def test_identical_rows_count_as_often_as_they_occur(lab):
    lab.table(
        "t", f"SELECT * REPLACE (round(a) AS a, round(b / 30) AS b, round(d) AS d) FROM ({USUAL.format(300)})"
    )
    x, _ = encoded(lab)
    lab.db.outliers("t", name="m", features="a,b,c,d", gamma=0.3)
    expected = OneClassSVM(gamma=0.3, tol=1e-8).fit(x).decision_function(x)
    assert scored(lab, "decision") == pytest.approx(expected, abs=1e-4)


@pytest.mark.sweep
def test_a_large_table_gets_landmarks_and_nearly_the_same_scores(lab):
    lab.table("t", USUAL.format(5200))
    x, _ = encoded(lab)
    assert (
        lab.db.outliers("t", name="m", algorithm="svm", features="a,b,c,d").predictor.size()
        == "600 landmarks"
    )
    peer = OneClassSVM(gamma=1 / x.var(axis=0).sum()).fit(x)
    assert scored(lab, "score") == pytest.approx(1 - peer.score_samples(x) / peer.offset_, abs=0.005)


def test_one_gaussian_gives_mahalanobis_distance(lab):
    lab.table("t", USUAL.format(1000))
    lab.db.outliers("t", name="m", features="a,b,d", algorithm="mixture", components=1, covariance="full")
    x = encoded(lab)[0][:, :3]
    assert scored(lab, "score") == pytest.approx(EmpiricalCovariance().fit(x).mahalanobis(x) ** 0.5, rel=1e-3)


@pytest.mark.sweep
def test_the_forest_scores_like_scikit_learns(lab):
    lab.table("t", USUAL.format(600))
    lab.db.outliers("t", name="m", features="a,b,d", algorithm="isolation")
    x = encoded(lab)[0][:, :3]
    found, expected = (
        scored(lab, "score"),
        -IsolationForest(n_estimators=300, random_state=0).fit(x).score_samples(x),
    )
    assert np.corrcoef(found, expected)[0, 1] > 0.95 and np.abs(found - expected).mean() < 0.02


@pytest.mark.sweep
def test_the_forest_blames_the_column_that_sets_a_row_apart(lab):
    lab.table("t", PLANTED.format(1000))
    lab.db.outliers("t", name="m", algorithm="isolation")
    scored(lab, "score", reasons=5)
    assert lab.rows(
        "SELECT DISTINCT id % 200, reason_1 FROM scored WHERE id % 200 IN (1, 100) ORDER BY 1"
    ) == [
        (1, "a"),
        (100, "b"),
    ]
    effects = " + ".join(f"coalesce(reason_{at}_effect, 0)" for at in range(1, 6))
    assert lab.value(f"SELECT max(abs({effects} - score)) FROM scored") < 1e-9


def test_the_blends_distance_is_a_power_mean_over_groups_of_several_rows(lab):
    lab.table("t", USUAL.format(300))
    predictor = lab.db.outliers("t", name="m", features="a,b,c,d").predictor
    groups, x = predictor.groups, encoded(lab)[0]
    squares = ((x[:, None] - np.array(groups.centres)[:, 1:]) ** 2).sum(axis=2)
    expected = ((squares + groups.variances) ** -4.0 @ groups.shares) ** -0.125
    assert scored(lab, "distance_score") == pytest.approx(
        expected, rel=1e-4
    )  # the robust scale bends one value
    assert squares.min() > 1e-4 and not predictor.holds_rows()


@pytest.mark.parametrize("algorithm", ["blend", "mixture"])
def test_a_rare_level_and_a_clump_of_equal_rows_are_flagged(lab, algorithm):
    changes = (
        "if(id = 7, 'rare', c) AS c, if(id < 6, 12, a) AS a, if(id < 6, 0, b) AS b, if(id < 6, 0, d) AS d"
    )
    lab.table("t", f"SELECT * EXCLUDE (w) REPLACE ({changes}) FROM ({USUAL.format(1000)})")
    lab.db.outliers("t", name="m", algorithm=algorithm)
    assert scored(lab, "prediction", reasons=1)[[0, 1, 2, 3, 4, 5, 7]].all()
    assert lab.value("SELECT reason_1 FROM scored WHERE id = 7") == "c"


@pytest.mark.sweep
def test_a_timestamp_counts_only_by_its_rare_hours_unless_it_is_named(lab):
    at = "TIMESTAMP '2024-01-01' + to_days((id % 70)::INTEGER) + to_hours(if(id = 3, 3, 9 + id // 70 % 8))"
    lab.table("t", f"SELECT id, b, {at} AS paid FROM ({USUAL.format(1120)})")
    model = lab.db.outliers("t", name="m")
    assert [each.name for each in model.predictor.features] == ["b", "hour(paid)"]
    assert scored(lab, "prediction", reasons=1)[3]
    assert lab.rows("SELECT reason_1, reason_1_value FROM scored WHERE id = 3") == [("hour(paid)", "3")]
    named = lab.db.outliers("t", name="m", features="b,paid")
    assert [each.name for each in named.predictor.features] == ["b", "paid"]


@each_algorithm
def test_planted_rows_are_flagged_with_their_reasons(lab, options):
    lab.table("t", PLANTED.format(1000))
    model = lab.db.outliers("t", name="m", **options)
    assert [each.name for each in model.left_out] == ["id"] and lab.db.model("m") == model
    scores = scored(lab, "score", reasons=5)
    assert lab.types("scored")["prediction"] == "BOOLEAN"
    flagged = lab.rows(
        "SELECT id % 200, reason_1, count(*) FROM scored WHERE prediction GROUP BY ALL ORDER BY 1"
    )
    assert flagged == [(1, "a", 5), (100, "b", 5)]
    assert model.predictor.findings.first_reasons == {"a": 5, "b": 5}
    effects = " + ".join(f"coalesce(reason_{at}_effect, 0)" for at in range(1, 6))
    assert lab.value(f"SELECT max(abs({effects} - score)) FROM scored WHERE score > 0") < 1e-9
    assert lab.column("SELECT score FROM indb.predict_m('t') ORDER BY id") == pytest.approx(scores)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("engine", ["postgres", "spark"])
def test_a_server_flags_the_same_rows(request, engine, algorithm):
    server = request.getfixturevalue(engine)
    server.table("t", PLANTED.format(400))
    server.db.outliers("t", name="m", algorithm=algorithm)
    server.db.predict("m", "t", into="scored", reasons=1, view=True)
    flagged = server.rows("SELECT id, reason_1 FROM scored WHERE prediction ORDER BY id")
    planted = [(1, "a"), (100, "b"), (201, "a"), (300, "b")]
    # The forest alone also flags rows that are a little extreme in several columns.
    assert len(set(flagged) & set(planted)) >= (2 if algorithm == "isolation" else 4) and len(flagged) == 4


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_share_sets_the_cutoff(lab, algorithm):
    lab.table("t", USUAL.format(600))
    lab.db.outliers("t", name="m", exclude="w", algorithm=algorithm, share=0.07)
    assert scored(lab, "prediction").sum() == 42
    for share, cutoff, count in lab.rows("SELECT share, cutoff, row_count FROM indb.outlier_cutoffs"):
        assert lab.value("SELECT count(*) FROM scored WHERE score > ?", cutoff) == count == round(600 * share)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_equal_scores_and_odd_values(lab, algorithm):
    lab.table(
        "t",
        "SELECT i AS id, if(i % 10 = 0, 'rare', 'usual') AS c, 5e0 * (i % 10 = 0)::INTEGER AS x FROM range(200) r(i)",
    )
    model = lab.db.outliers("t", name="m", algorithm=algorithm)
    assert "Many rows have the same score" in " ".join(model.notes)
    lab.table("t", "FROM (VALUES (1, 'new', 1e300), (2, NULL, 'nan'), (3, 'usual', 0)) v(id, c, x)")
    scores = scored(lab, "score", reasons=1)
    assert np.isfinite(scores).all() and scores[0] > scores[2]
    # A forest scores a new extreme like the rare training rows, which are too many to flag.
    assert scored(lab, "prediction")[[0, 2]].tolist() == [algorithm != "isolation", False]


def test_bad_requests_get_a_clear_message(lab):
    lab.table("t", USUAL.format(5))
    with pytest.raises(DataError, match="too few rows"):
        lab.db.outliers("t")
    with pytest.raises(UsageError, match="--nu does not apply to --algorithm mixture"):
        lab.db.outliers("t", algorithm="mixture", nu=0.1)
    with pytest.raises(UsageError, match=r"--share can be at most 0\.5"):
        lab.db.outliers("t", share=5)
    lab.table("t", "SELECT i AS id, 1 AS one FROM range(50) r(i)")
    with pytest.raises(DataError, match="the same in every row"):
        lab.db.outliers("t")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_other_commands_take_the_model(lab, tmp_path, algorithm):
    lab.table("t", PLANTED.format(200))
    lab.db.outliers("t", name="m", algorithm=algorithm)
    if algorithm == "svm":
        with pytest.raises(UsageError, match="copies of training rows"):
            lab.db.export("m")
    (tmp_path / "m.json").write_text(lab.db.export("m", format="json", include_rows=True))
    lab.db.import_model(tmp_path / "m.json", name="copy")
    assert lab.rows("FROM indb.predict_copy('t')") == lab.rows("FROM indb.predict_m('t')")
    lab.db.report("m", out=tmp_path / "m.html")
    assert "What makes them odd" in (tmp_path / "m.html").read_text(encoding="utf-8")
    lab.db.monitor("m", "t")
    assert lab.value("SELECT psi FROM indb.drift WHERE feature = '(score)'") < 0.01


@pytest.mark.sweep
def test_the_command_line(lab, tmp_path):
    lab.rows(f"COPY ({PLANTED.format(200)}) TO '{tmp_path / 'payments.csv'}'")
    done = run_cli("outliers", "--table", "payments.csv", "--share", "0.02", "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["task"] == "outliers"


@pytest.mark.parametrize("dialect", ["sqlite", "tsql"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_export_scores_alike(lab, algorithm, dialect):
    lab.table("t", PLANTED.format(30))
    lab.db.outliers("t", name="m", algorithm=algorithm, share=0.1)
    assert_scores_alike(lab, dialect)
