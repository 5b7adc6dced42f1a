"""A scorecard's catalog rows are all that it takes to score by hand."""

import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from indb.learners.scorecard import fitting

LOANS = """SELECT i AS id, CASE WHEN i % 9 > 0 THEN u(i, 1) END AS debt, u(i, 2) AS age, u(i, 3) AS noise,
    CASE WHEN i % 13 > 0 THEN 'r' || i % 6 END AS region,
    u(i, 4) < 1 / (1 + exp(4 - 4 * u(i, 1) - 9 * (u(i, 2) - 0.5) ** 2 - (i % 6 < 2)::INTEGER)) AS bad FROM range(3000) r(i)"""


def by_hand(lab, table, column):
    """Shape (rows, characteristics), from the catalog's predicates. The first is the base."""
    parts = {}
    for feature, predicate, value in lab.rows(
        f"SELECT feature, predicate, coalesce({column}, 0) FROM indb.scorecards"
    ):
        parts.setdefault(feature, []).append(f"CASE WHEN {predicate} THEN {value}::DOUBLE ELSE 0 END")
    return np.array(lab.rows(f"SELECT {', '.join(map(' + '.join, parts.values()))} FROM {table} ORDER BY id"))


@pytest.mark.parametrize(("score", "odds", "pdo"), [(None, None, None), (10, 1, 0.5)])
def test_the_points_reproduce_the_probabilities(lab, score, odds, pdo):
    lab.fit("scorecard", rows=LOANS, target="bad", base_score=score, base_odds=odds, pdo=pdo)
    lab.table(
        "fresh",
        "FROM t UNION ALL VALUES (-1, 'nan'::DOUBLE, NULL, 9, 'new', true), (-2, 1e9, -1e9, 0, NULL, true)",
    )
    points, chances = np.array(
        lab.rows("SELECT points, probability_true FROM indb.predict_m('fresh') ORDER BY id")
    ).T
    assert by_hand(lab, "fresh", "points").sum(axis=1) == pytest.approx(points, abs=1e-9)
    against = (odds or 50) * 2 ** ((points - (score or 600)) / (pdo or 20))
    assert chances == pytest.approx(1 / (1 + against), abs=1e-12)
    assert len(set(points)) > 30 and (pdo or not (points % 1).any())


@pytest.mark.parametrize("held", [True, False])
def test_it_is_a_logistic_regression_on_the_weights_of_evidence(lab, monkeypatch, held):
    if not held:
        monkeypatch.setattr(fitting, "HELD_VALUES", 0)
        monkeypatch.setattr(fitting, "MAX_BATCH_ROWS", 1_000)
    lab.fit("scorecard", rows=LOANS, target="bad")
    events, others = lab.rows("SELECT count_if(bad), count_if(NOT bad) FROM t")[0]
    for predicate, rows, rate, woe in lab.rows(
        "SELECT predicate, row_count, event_rate, woe FROM indb.scorecards"
    )[1:]:
        [(bad, good)] = lab.rows(f"SELECT count_if(bad), count_if(NOT bad) FROM t WHERE {predicate}")
        assert (rows, rate) == (bad + good, pytest.approx(bad / rows))
        assert woe == pytest.approx(math.log((good / others + 0.5 / events) / ((bad + 0.5) / events)))
    theirs = LogisticRegression(C=1 / fitting.PENALTY, tol=1e-10, max_iter=1000)
    theirs.fit(by_hand(lab, "t", "woe")[:, 1:], lab.column("SELECT NOT bad FROM t ORDER BY id"))
    ours = dict(lab.rows("SELECT feature, coefficient FROM indb.scorecards WHERE feature IS NOT NULL"))
    assert list(ours.values()) == pytest.approx(theirs.coef_[0], abs=1e-4)


def test_the_bins_follow_the_signal_and_the_report_has_the_card(lab, tmp_path):
    model = lab.fit("scorecard", rows=LOANS, target="bad", max_bins=4)
    bins = dict(lab.rows("SELECT feature, list(bin) FROM indb.scorecards GROUP BY ALL"))
    assert (
        bins["region"][0] in ("region in (r0, r1)",)
        and len(bins["debt"]) == 5
        and "debt is NULL" in bins["debt"]
    )
    assert model.predictor.importance()["noise"] < 0.05
    lab.db.report("m", out=tmp_path / "m.html")
    assert "region in (r0, r1)" in (tmp_path / "m.html").read_text(encoding="utf-8")


def test_rank_gives_the_information_value(lab):
    lab.table("t", LOANS)
    shares = np.array(lab.rows("SELECT count_if(bad), count_if(NOT bad) FROM t GROUP BY region"), dtype=float)
    bad, good = (shares / shares.sum(axis=0)).T
    found = {each.column: each.information_value for each in lab.db.rank("t", target="bad").columns}
    assert found["region"] == pytest.approx((good - bad) @ np.log(good / bad))
    assert found["debt"] > 0.5 and found["noise"] < 0.05
    assert {each.information_value for each in lab.db.rank("t", target="region").columns} == {None}


def test_a_tiny_bin_stays_near_zero_and_a_card_is_tidy(lab):
    columns = "if(i < 4, NULL, round(u(i, 1), 2) - 0.3) AS x, 'the branch in town ' || i % 40 AS branch"
    bad = "i >= 4 AND u(i, 2) < 0.1 + 0.4 * u(i, 1) + 0.2 * (i % 2)"
    lab.table("t", f"SELECT {columns}, {bad} AS y FROM range(3000) r(i)")
    model = lab.db.fit("t", target="y", algorithm="scorecard", holdout=0, categorical="branch")
    points = dict(lab.rows("SELECT bin, points FROM indb.scorecards WHERE feature = 'x'"))
    assert 0 <= points.pop("x is NULL") < max(points.values()) / 3
    assert max(map(len, points)) < 25
    lines = [row[0] for row in model.predictor.describe(brief=False)[0].rows]
    assert max(map(len, lines)) <= 60 and " ".join(lines).count("town") == 40
