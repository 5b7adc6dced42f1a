import json
import lzma

import duckdb
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import indb
from indb import DataError, UsageError
from tests.lab import ROOT, Lab, run_cli

ROWS = """SELECT i AS id, DATE '2024-01-01' + (i % 91)::INTEGER AS day, if(u(i, 5) > 0.1, u(i, 1), NULL) AS x,
    floor(5 * u(i, 2))::INTEGER AS n, if(u(i, 6) > 0.05, 'c' || floor(4 * u(i, 3) ** 2)::INTEGER, NULL) AS c,
    (u(i, 1) + u(i, 3) + u(i, 4) > 1.8)::INTEGER AS y FROM range({}) r(i)"""
IN_MARCH = """SELECT * REPLACE (if(month(day) = 3, x + 0.4, x) AS x, if(month(day) = 3 AND id % 5 = 0, 'new', c) AS c)
    FROM ({})"""


@pytest.fixture
def fitted(lab):
    lab.table("t", ROWS.format(3000))
    lab.table("later", IN_MARCH.format(ROWS.format("3000, 6000")))
    lab.db.fit("t", name="m", target="y", algorithm="logistic")
    return lab


def psi(before, now, edges=None):
    """From the raw values, in which None is missing."""

    def bin_of(value):
        if value is None or edges is None:
            return value
        return (value >= edges[0]) + sum(value > edge for edge in edges[1:])

    before, now = list(map(bin_of, before)), list(map(bin_of, now))
    shares = [[max(side.count(each) / len(side), 1e-4) for each in {*before, *now}] for side in (before, now)]
    return float(np.subtract(*shares) @ np.log(np.divide(*shares)))


def test_the_index_equals_an_independent_computation(fitted):
    found = fitted.db.monitor("m", "later", period="day")
    stored = fitted.rows("SELECT period, feature, psi FROM indb.drift WHERE run = ?", found.run)
    assert len(stored) == 3 * 5
    for period, feature, index in stored:
        in_period, edges = f"strftime(day, '%Y-%m') = '{period}'", found.bins[feature]["edges"]
        if feature == "(score)":
            before = fitted.column("SELECT probability_1 FROM indb.holdout_m")
            now = fitted.column(f"SELECT probability_1 FROM indb.predict_m('later') WHERE {in_period}")
        else:
            value = "epoch(day)" if feature == "day" else feature
            before = fitted.column(f"SELECT {value} FROM t WHERE id NOT IN (SELECT id FROM indb.holdout_m)")
            now = fitted.column(f"SELECT {value} FROM later WHERE {in_period}")
        assert index == pytest.approx(psi(before, now, edges), rel=1e-3, abs=1e-5), (period, feature)


def test_it_names_what_drifted_with_the_null_and_unseen_shares(fitted):
    fitted.rows("UPDATE later SET x = ['nan', 'inf', '-inf', NULL][1 + id % 4]::DOUBLE WHERE x IS NULL")
    found = fitted.db.monitor("m", "later", period="day", fail_above=0.25)
    fitted.rows("UPDATE later SET x = NULL WHERE NOT isfinite(x)")
    drifted = {(each.period, each.feature): each for each in found.drift if each.verdict == "drifted"}
    assert set(drifted) == {("2024-03", name) for name in ("x", "c", "(score)")}
    nulls, beyond, new = fitted.rows(
        """SELECT avg((x IS NULL)::INTEGER), avg(ifnull(x > ?, false)::INTEGER), avg(ifnull(c = 'new', false)::INTEGER)
        FROM later WHERE month(day) = 3""",
        found.bins["x"]["edges"][-1],
    )[0]
    x, c = drifted["2024-03", "x"], drifted["2024-03", "c"]
    assert (x.null_share, x.unseen_share, c.unseen_share) == pytest.approx((nulls, beyond, new))
    assert x.largest_change.startswith("out of range, above 1")
    assert c.largest_change == f"unseen levels: 0.0% → {new:.1%}"
    assert found.failed and "the PSI is above 0.25 for the score, x, c" in found.sections()[0].lines[1]
    assert not fitted.db.monitor("m", "later", period="day", fail_above=0.25, where="month(day) < 3").failed
    assert {each.feature for each in fitted.db.monitor("m", "later", exclude="X,c").drift} == {
        "(score)",
        "day",
        "n",
    }


def test_quality_is_by_period_where_the_target_is_known(fitted):
    fitted.rows("UPDATE later SET y = NULL WHERE month(day) = 3 OR id % 7 = 0")
    found = fitted.db.monitor("m", "later", period="day")
    assert [each.period for each in found.quality] == ["2024-01", "2024-02"]
    query = "SELECT y, probability_1 FROM indb.predict_m('later') WHERE month(day) = 2 AND y IS NOT NULL"
    y, score = np.array(fitted.rows(query)).T
    stored = dict(fitted.rows("SELECT metric, value FROM indb.period_metrics WHERE period = '2024-02'"))
    expected = roc_auc_score(y, score), y.mean(), score.mean()
    assert (stored["auc"], stored["actual_mean"], stored["predicted_mean"]) == pytest.approx(expected)
    assert "not a test" in fitted.db.monitor("m", "t").warnings[0]
    fitted.table("open", "SELECT * EXCLUDE (y) FROM later")
    assert fitted.db.monitor("m", "open").quality == []


def test_a_few_rows_raise_no_alarm(fitted):
    fitted.table("few", ROWS.format("3000, 3500"))
    found = fitted.db.monitor("m", "few", period="day", every="week", fail_above=0.1)
    assert max(each.psi for each in found.drift if each.feature == "x") > 0.25
    assert not found.failed


@pytest.mark.parametrize(
    ("value", "every", "labels"),
    [
        ("day::VARCHAR", "quarter", ["2024-Q1"]),
        ("if(id % 2 = 0, NULL, day)::TIMESTAMP", "year", ["2024", "NULL"]),
        ("if(id % 2 = 0, DATE '9999-12-31', day)", None, ["2024-01", "2024-02", "2024-03", "9999-12"]),
        ("strftime(day, '%b-%Y')", None, ["Jan-2024", "Feb-2024", "Mar-2024"]),
        ("8 + month(day)", None, ["9", "10", "11"]),
    ],
)
def test_periods_come_in_order_and_hold_every_row(fitted, value, every, labels):
    fitted.table("dated", f"SELECT *, {value} AS p FROM later")
    found = [
        each for each in fitted.db.monitor("m", "dated", period="p", every=every).drift if each.feature == "n"
    ]
    assert ([each.period for each in found], sum(each.row_count for each in found)) == (labels, 3000)


def test_a_large_table_is_counted_whole_and_scored_in_part(fitted):
    fitted.table("large", f"FROM ({ROWS.format('3000, 100000')}) WHERE month(day) < 3 OR id % 100 = 0")
    found = fitted.db.monitor("m", "large", period="day", scored_rows=4000)
    sizes = fitted.column("SELECT count(*) FROM large GROUP BY month(day) ORDER BY month(day)")
    counted, scored = (
        [each.row_count for each in found.drift if each.feature == name] for name in ("x", "(score)")
    )
    assert counted == sizes and scored[2] == sizes[2] and sum(scored) == pytest.approx(4000, rel=0.05)
    assert {each.verdict for each in found.drift} == {"stable", "time"}


@pytest.mark.sweep
def test_resampling_and_other_kinds_of_model_show_no_false_drift(lab):
    rows = "SELECT u(i, 1) AS x, u(i, 2) AS z, u(i, 1) > 0.95 AS y FROM range({}) r(i)"
    lab.table("t", rows.format(3000))
    lab.table("later", rows.format("3000, 5000"))
    lab.table("moved", "SELECT x + 2 AS x, z FROM later")
    models = [
        lab.db.fit("t", name="even", target="y", resample="under"),
        lab.db.fit("t", name="number", target="z", algorithm="linear", holdout=0),
        lab.db.cluster("t", name="groups", exclude="y", clusters=3),
    ]
    for model in models:
        found = lab.db.monitor(model, "later")
        assert (found.drift[0].feature, {each.verdict for each in found.drift}) == ("(score)", {"stable"})
    moved = {each.feature: each.verdict for each in lab.db.monitor("groups", "moved").drift}
    assert moved == {"(score)": "drifted", "x": "drifted", "z": "stable"}
    assert lab.db.monitor(lab.db.fit("t", name="flat", target="y", max_depth=0), "moved").drift[0].psi == 0


@pytest.mark.sweep
def test_a_score_that_differs_only_by_overfitting_raises_no_alarm(lab):
    rows = """SELECT u(i, 1) + (i >= 3000)::INTEGER AS x, u(i, 2) AS z, u(i, 3) AS w, i // 1000 AS batch,
        u(i, 1) + 2 * u(i, 4) > 1.5 AS y FROM range({}) r(i)"""
    lab.table("t", rows.format(1000))
    lab.table("later", rows.format("1000, 4000"))
    lab.db.fit("t", name="close", target="y", algorithm="forest", trees=20, min_leaf=1, holdout=0)
    found = lab.db.monitor("close", "later", period="batch", fail_above=0.1)
    scores = [each for each in found.drift if each.feature == "(score)"]
    assert [each.verdict for each in scores[:2]] == ["no holdout"] * 2 and scores[2].verdict == "drifted"
    assert any("No rows were held out" in note for note in found.notes)


def test_wrong_requests_are_explained(fitted):
    fitted.table("lacking", "SELECT * EXCLUDE (x) FROM later")
    for table, options, error, message in (
        ("lacking", {}, DataError, 'lacks "x"'),
        ("later", {"period": "id"}, DataError, "more than 400"),
        ("later", {"period": "c", "every": "week"}, UsageError, "applies to dates"),
        ("later", {"every": "week"}, UsageError, "needs --period"),
        ("later", {"exclude": "xx"}, DataError, 'no column "xx"'),
    ):
        with pytest.raises(error, match=message):
            fitted.db.monitor("m", table, **options)


@pytest.mark.sweep
def test_the_exit_code_fails_a_pipeline_even_where_nothing_can_be_stored(tmp_path):
    with Lab(tmp_path / "bank.duckdb") as lab:
        lab.table("t", ROWS.format(1000))
        lab.db.fit("t", name="m", target="y", max_depth=2)
        lab.rows(f"COPY ({IN_MARCH.format(ROWS.format('1000, 2000'))}) TO '{tmp_path}/later.csv'")
    arguments = ["monitor", "m", "--table", "later.csv", "--period", "day", "--fail-above", "0.25", "--json"]
    with duckdb.connect(str(tmp_path / "bank.duckdb"), read_only=True):  # a reader keeps writers out
        done = run_cli(*arguments, cwd=tmp_path)
    found = json.loads(done.stdout)
    assert (done.returncode, found["failed"], found["run"]) == (3, True, None)


def test_a_model_of_format_1_gets_what_it_stored_and_is_told_the_rest(tmp_path):
    path = tmp_path / "old.duckdb"
    path.write_bytes(lzma.decompress((ROOT / "tests/catalog/released/format1.duckdb.xz").read_bytes()))
    with indb.connect(path, read_only=True) as db:
        model = next(
            each for each in map(db.model, (entry.name for entry in db.models())) if each.target.classes == 2
        )
        found = db.monitor(model, model.source)
        cutoffs = db.show(model, cutoffs=True).data["cutoffs"]
    known = {each.feature for each in found.drift if each.psi is not None}
    assert known == {each.name for each in model.predictor.features if each.is_category} != set()
    assert "earlier release" in found.warnings[0] and found.quality
    assert len(cutoffs) > 1 and all(0 <= each.cost <= 1 for each in cutoffs)


@pytest.mark.parametrize("server", ["postgres", "spark"])
def test_a_server_finds_what_duckdb_does(fitted, request, server, tmp_path):
    other = request.getfixturevalue(server)
    fitted.db.fit("t", name="m", target="y", max_depth=3, cp=0, costs="1=3*n")
    (tmp_path / "m.json").write_text(fitted.db.export("m", format="json"), encoding="utf-8")
    other.db.import_model(tmp_path / "m.json")
    other.table("later", IN_MARCH.format(ROWS.format("3000, 6000")))
    own, theirs = (each.db.monitor("m", "later", period="day") for each in (fitted, other))
    assert [(each.period, each.feature, each.psi) for each in theirs.drift] == [
        (each.period, each.feature, pytest.approx(each.psi)) for each in own.drift
    ]
    assert [each.metrics for each in theirs.quality] == [pytest.approx(each.metrics) for each in own.quality]
    assert other.value("SELECT count(*) FROM indb.drift") == len(own.drift)
    own, theirs = (each.db.evaluate("m", "later", cutoffs=True).cutoffs for each in (fitted, other))
    assert [each.cost for each in theirs] == pytest.approx([each.cost for each in own])
    other.db.report("m", table="later", out=tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert "for 200 rows of later" in page and "AUC by period" in page
