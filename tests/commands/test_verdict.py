"""Baselines are rules learned from the training rows, and a model that does not beat them says so first."""

import numpy as np
import pytest
from sklearn import metrics

NOISE = "SELECT i AS id, u(i, 1) AS x, {} AS y FROM range({}) r(i)"


def lines(result):
    return [line for section in result.sections() for line in section.lines]


@pytest.mark.sweep
@pytest.mark.parametrize("rows", [120, 1000])
@pytest.mark.parametrize("target", ["u(i, {}) < 0.3", "u(i, {})", "'c' || floor(3 * u(i, {}))"])
def test_a_useless_model_says_so_first(lab, target, rows):
    """Noise passes a 95% interval about one time in thirty, so one table in five may."""
    options, told = {"target": "y", "max_depth": 3, "prune": "none"}, []
    for draw in range(2, 7):
        lab.table("t", NOISE.format(target.format(draw), rows))
        model = lab.db.fit("t", **options)
        told.append("no better than the baseline" in lines(model)[0])
        assert model.document()["warnings"][:1] == lines(model)[: told[-1]]
        assert lines(model)[-1].startswith("Next") != told[-1]
    assert sum(told) >= 4
    assert "no better than" in lines(lab.db.validate("t", folds=5, **options))[0]


@pytest.mark.parametrize("target", ["u(i, 2) < 0.3 * x", "x + 3 * u(i, 2)"])
def test_a_weak_but_real_model_does_not(lab, target):
    lab.table("t", NOISE.format(target, 3000))
    model = lab.db.fit("t", target="y", max_depth=2, prune="none")
    assert model.warnings == [] and lines(model)[-1].startswith("Next")


def test_the_mean_is_that_of_the_training_rows(lab):
    lab.table("t", NOISE.format("i / 100 + u(i, 2)", 1000))
    model = lab.db.fit("t", target="y", name="m", time_by="id", algorithm="linear")
    [(mean,)], tested = (
        lab.rows("SELECT avg(y) FROM t WHERE id < 700"),
        lab.column("SELECT y FROM t WHERE id >= 700"),
    )
    guess = np.full(300, mean)
    assert model.estimate.baseline == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(tested, guess),
            "rmse": metrics.root_mean_squared_error(tested, guess),
            "r2": metrics.r2_score(tested, guess),
            "bias": np.mean(tested) - mean,
        }
    )


def test_the_majority_is_that_of_the_training_rows(lab):
    lab.table("t", NOISE.format("i % 10 < CASE WHEN i < 700 THEN 2 ELSE 9 END", 1000))
    baseline = lab.db.fit("t", target="y", name="m", time_by="id", algorithm="bayes").estimate.baseline
    assert baseline["accuracy"] == pytest.approx(0.1)
    assert baseline["log_loss"] == pytest.approx(-0.9 * np.log(0.2) - 0.1 * np.log(0.8))


def test_under_costs_the_cheapest_rule_has_its_own_row(lab):
    lab.table("t", NOISE.format("(i % 5 = 0)::INTEGER", 1000))
    model = lab.db.fit("t", target="y", costs="1=10", algorithm="logistic")
    [table] = [section for section in model.sections() if "cost per row" in section.header]
    rows = {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}
    assert [rows["baseline"][name] for name in ("recall", "cost per row")] == ["0.000", "2.000"]
    assert [rows["always predict 1"][name] for name in ("recall", "cost per row")] == ["1.000", "0.800"]


def test_a_model_that_ranks_well_but_saves_nothing_is_told_to_check_its_costs(lab):
    lab.table("t", "SELECT u(i, 1) AS x, (u(i, 2) < 0.2 + 0.6 * x)::INTEGER AS y FROM range(2000) r(i)")
    verdict, advice = lab.db.fit("t", target="y", costs="1=50", algorithm="logistic").warnings
    assert "ranks rows better than guessing" in verdict and "not clearly cheaper" in verdict
    assert "indb decide" in advice and "algorithm" not in advice


def test_intervals_stay_within_what_the_measure_can_be(lab):
    lab.table("t", "SELECT i % 2 AS y, CASE WHEN i = 1 THEN 0 ELSE y END AS p FROM range(200) r(i)")
    intervals = lab.db.evaluate(table="t", actual="y", probability="p", costs="1=50").evaluation.intervals
    assert intervals["cost"][0] == intervals["brier"][0] == 0
    assert intervals["auc"][1] == 1


def test_the_interval_of_r2_is_as_wide_as_resampling_finds(lab):
    lab.table("t", "SELECT u(i, 1) AS guess, guess + 4 * u(i, 2) - 2 AS y FROM range(2000) r(i)")
    low, high = lab.db.evaluate(table="t", actual="y", predicted="guess").evaluation.intervals["r2"]
    pairs, random = np.array(lab.rows("SELECT y, guess FROM t")), np.random.default_rng(0)
    draws = [metrics.r2_score(*pairs[random.integers(0, 2000, 2000)].T) for _ in range(500)]
    assert high - low == pytest.approx(2 * 1.96 * np.std(draws), rel=0.1)


def test_calibration_goes_by_tenths_of_the_rows(lab):
    lab.table("t", NOISE.format("u(i, 2) < 0.06 * x", 5000))
    lab.db.fit("t", target="y", algorithm="logistic")
    assert lab.rows("SELECT tenth, row_count FROM indb.calibration ORDER BY mean_probability") == [
        (tenth, 150) for tenth in range(1, 11)
    ]


def test_evaluate_compare_and_the_report_say_so_too(lab, tmp_path):
    lab.table("t", NOISE.format("u(i, 2) < 0.3", 1000))
    lab.table("later", NOISE.format("u(i, 4) < 0.3", 1000).replace("u(i, 1)", "u(i, 5)"))
    lab.db.fit("t", name="m", target="y", algorithm="logistic")
    for result in (lab.db.evaluate("m", "later"), lab.db.compare("later", models="m")):
        assert "no better than the baseline" in lines(result)[0] == result.warnings[0]
    lab.db.report("m", table="later", out=tmp_path / "m.html")
    assert "m@1 is no better than the baseline" in (tmp_path / "m.html").read_text(encoding="utf-8")
