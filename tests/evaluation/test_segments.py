"""The figures of each segment, against fairlearn, and the tests that call out differences. All data is synthetic."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from sklearn import metrics

from indb import DataError, UsageError
from indb.evaluation.intervals import wilson
from indb.evaluation.segments.measuring import ratio_interval


def scored_frame(seed, rows=1500, levels="abcd", shares=None, shift=0.0, base=-1.0):
    """Return a calibrated score and its outcome. `shift` raises the risk of level a."""
    random = np.random.default_rng(seed)
    group = random.choice(list(levels), rows, p=shares)
    score = 1 / (1 + np.exp(-(base + 1.5 * random.normal(size=rows) + shift * (group == "a"))))
    frame = pd.DataFrame({"g": group, "p": score.round(3), "age": random.integers(18, 80, rows)})
    return frame.assign(y=(random.random(rows) < score).astype(int), w=random.uniform(0.2, 3, rows))


def by(lab, frame, column="g", **options):
    options = {"actual": "y", "probability": "p"} | options
    return lab.db.evaluate(table=frame, by=column, **options).evaluation.segments


def called_out(breakdowns):
    return {(each.label, name) for one in breakdowns for each in one.segments for name in each.beyond_chance}


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_figures_equal_fairlearns(lab, weight):
    frame = scored_frame(1, shift=1.0)
    [found] = by(lab, frame, weight=weight)
    flagged, weights = (frame.p >= 0.5).astype(int), frame[weight] if weight else np.ones(len(frame))

    def expected(predicted, **functions):
        return fair.MetricFrame(
            metrics=functions,
            y_true=frame.y,
            y_pred=predicted,
            sensitive_features=frame.g,
            sample_params={name: {"sample_weight": weights} for name in functions},
        ).by_group

    table = expected(
        flagged,
        accuracy=metrics.accuracy_score,
        precision=metrics.precision_score,
        recall=fair.true_positive_rate,
        fpr=fair.false_positive_rate,
        fnr=fair.false_negative_rate,
        flagged_share=fair.selection_rate,
        favourable_share=partial(fair.selection_rate, pos_label=0),
    ).join(expected(frame.p, auc=metrics.roc_auc_score, mean_probability=fair.mean_prediction))
    table["calibration_gap"] = expected(frame.y, rate=fair.mean_prediction).rate - table.mean_probability
    for segment in found.segments:
        assert segment.rows == (frame.g == segment.label).sum()
        assert {name: segment.metrics[name] for name in table} == pytest.approx(
            dict(table.loc[segment.label])
        )
        assert all(low <= segment.metrics[name] <= high for name, (low, high) in segment.intervals.items())
    for name, decisions in (("favourable_ratio", 1 - flagged), ("flagged_ratio", flagged)):
        ratio = fair.demographic_parity_ratio(
            frame.y, decisions, sensitive_features=frame.g, sample_weight=weights
        )
        assert min(each.metrics[name] for each in found.segments) == pytest.approx(ratio)
    [opposite] = by(lab, frame, weight=weight, favourable=1)
    assert [each.metrics["favourable_ratio"] for each in opposite.segments] == [
        each.metrics["flagged_ratio"] for each in found.segments
    ]


def test_a_segments_intervals_are_those_of_its_rows_alone(lab):
    frame = scored_frame(2)
    own = by(lab, frame)[0].segments[0].intervals
    alone = lab.db.evaluate(table=frame, actual="y", probability="p", where="g = 'a'").evaluation.intervals
    for name in ("accuracy", "precision", "recall", "fpr", "auc"):
        assert own[name] == pytest.approx(alone[name])


def test_the_interval_of_a_ratio_covers_it():
    random, covered = np.random.default_rng(0), 0
    for part, whole in zip(
        random.binomial(60, 0.3, 2000) / 60, random.binomial(200, 0.6, 2000) / 200, strict=True
    ):
        low, high = ratio_interval(part, whole, wilson(part, 60), wilson(whole, 200))
        covered += low <= 0.5 <= high
    assert 0.935 < covered / 2000 < 0.965


@pytest.mark.parametrize("unit", [1, 1e60])
def test_a_regression_is_measured_in_any_unit(lab, unit):
    frame, random = scored_frame(3), np.random.default_rng(3)
    frame["guess"] = frame.p * unit
    noise = random.normal(size=len(frame)) * np.where(frame.g == "b", 2, 1)
    frame["y"] = frame.guess + unit * (noise + (frame.g == "a"))
    [found] = by(lab, frame, probability=None, predicted="guess")
    functions = {"mae": metrics.mean_absolute_error, "rmse": metrics.root_mean_squared_error}
    table = fair.MetricFrame(
        metrics=functions, y_true=frame.y, y_pred=frame.guess, sensitive_features=frame.g
    )
    for segment in found.segments:
        assert {name: segment.metrics[name] for name in functions} == pytest.approx(
            dict(table.by_group.loc[segment.label])
        )
    # The bias of a raises its MAE too.
    assert called_out([found]) == {("a", "bias"), ("a", "mae"), ("b", "mae")}
    with pytest.raises(UsageError, match="is a number"):
        by(lab, frame, probability=None, predicted="guess", favourable=1)


def test_real_differences_are_called_out_in_the_segment_that_has_them(lab):
    frame = scored_frame(4, rows=6000)
    riskier = scored_frame(4, rows=6000, shift=0.8)
    assert {("a", "favourable_ratio"), ("a", "fpr")} <= called_out(by(lab, riskier))
    assert called_out(by(lab, frame.assign(y=riskier.y))) >= {("a", "calibration_gap")}
    shuffled = np.where(frame.g == "b", np.roll(frame.p, 1), frame.p)
    assert {("b", "auc"), ("b", "fnr")} <= called_out(by(lab, frame.assign(p=shuffled)))
    assert called_out(by(lab, frame)) == set()


def _repeated(seed):
    """Give each customer eight rows with nearly the same score, and the same outcome."""
    frame = scored_frame(seed, rows=400).assign(customer_id=np.arange(400) * 7 + 1000)
    frame = frame.loc[frame.index.repeat(8)].reset_index(drop=True)
    return frame.assign(p=(frame.p * np.random.default_rng(seed).uniform(0.97, 1, len(frame))))


def _skewed_errors(seed):
    frame = scored_frame(seed, shares=[0.03, 0.07, 0.2, 0.7])
    return frame.assign(y=frame.p * np.random.default_rng(seed).lognormal(0, 1.2, len(frame)))


WITHOUT_DIFFERENCES = {
    "two columns": (scored_frame, {"column": ["g", "age"]}),
    "many small segments": (partial(scored_frame, levels=[f"branch {n}" for n in range(40)]), {}),
    "a rare class": (
        partial(scored_frame, rows=3000, shares=[0.02, 0.08, 0.2, 0.7], base=-4.0),
        {"threshold": 0.1},
    ),
    "uneven weights": (lambda seed: scored_frame(seed).eval("w = w ** 4"), {"weight": "w"}),
    "repeated customers": (_repeated, {}),
    "skewed errors": (_skewed_errors, {"probability": None, "predicted": "p"}),
}


@pytest.mark.sweep
@pytest.mark.parametrize("case", WITHOUT_DIFFERENCES)
def test_chance_differences_are_not_called_out(lab, case):
    make, options = WITHOUT_DIFFERENCES[case]
    # If 1 run in 20 raised an alarm, more than 3 in 20 would have a chance of 1.6%.
    assert sum(bool(called_out(by(lab, make(seed), **options))) for seed in range(20)) <= 3


def test_the_rows_of_one_customer_count_as_one(lab):
    frame = _repeated(5)
    repeated = lab.db.evaluate(table=frame, actual="y", probability="p", by="g")
    assert "same customer_id" in str(repeated)
    [once] = by(lab, frame.iloc[::8])
    for many, one in zip(repeated.evaluation.segments[0].segments, once.segments, strict=True):
        for name in ("observed_rate", "flagged_share", "auc"):
            assert many.intervals[name] == pytest.approx(one.intervals[name], abs=0.02)


def test_a_tiny_segment_is_not_the_best_treated(lab):
    frame = scored_frame(6)
    frame.loc[:1, ["g", "p"]] = "tiny", 0.01
    [found] = by(lab, frame)
    assert not found.segments[-1].is_best_treated and found.segments[-1].metrics["favourable_ratio"] > 1
    assert called_out([found]) == set()


def test_every_kind_of_column_gives_segments_that_add_up(lab):
    lab.table(
        "t",
        """SELECT (u(i, 1) < 0.3)::INT AS y, u(i, 2) AS p, i % 100 AS whole, i % 100 || '' AS numeral,
            CASE WHEN i % 50 = 0 THEN 'nan'::FLOAT WHEN i = 1 THEN 1e30 ELSE u(i, 3)::FLOAT END AS real,
            DATE '2020-01-01' + i::INT AS day, i % 2 = 0 AS flag, i % 3 AS few, NULL::INT AS empty,
            CASE WHEN i % 50 > 0 THEN 0 ELSE i END AS sparse, 'level ' || i % 250 AS many, [i] AS list,
            ['O''Brien', 'NULL', '', 'Yes', 'yes', NULL][i % 6 + 1] AS "a""b" FROM range(1000) r(i)""",
    )
    names = ["whole", "numeral", "real", "day", "flag", "few", "empty", "sparse", "many", 'a"b']
    result = lab.db.evaluate(table="t", actual="y", probability="p", by=names)
    found = {
        one.column: {each.label: each.rows for each in one.segments} for one in result.evaluation.segments
    }
    assert all(sum(sizes.values()) == 1000 for sizes in found.values())
    assert list(found["whole"].values()) == list(found["numeral"].values()) == [200] * 5
    assert list(found["whole"])[:2] == ["up to 19", "20 to 39"]
    assert len(found["real"]) == 6 and found["real"][None] == 20 and len(found["day"]) == 5
    assert (list(found["flag"]), list(found["few"]), found["empty"]) == (
        ["false", "true"],
        ["0", "1", "2"],
        {None: 1000},
    )
    assert len(found["sparse"]) > 1 and found["many"]["(other levels)"] == 200
    assert set(found['a"b']) == {"O'Brien", "NULL", "", "Yes", "yes", None}
    assert "nothing to compare" in str(result)
    assert len(result.to_dict()["segment"]) == sum(map(len, found.values()))
    with pytest.raises(DataError, match="cannot be divided"):
        by(lab, "t", "list")
    with pytest.raises(UsageError, match="both the count"):
        by(lab, "t", "few", count="few")
    with pytest.raises(UsageError, match="needs --by"):
        by(lab, "t", None, favourable=1)


def test_scores_without_a_cutoff_have_no_decisions(lab):
    frame = scored_frame(7)
    [found] = by(lab, frame.assign(p=frame.p * 800))
    assert set(found.segments[0].metrics) == {"observed_rate", "auc"}
