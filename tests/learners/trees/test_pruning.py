"""Default pruning keeps a weak signal, drops noise, and is not misled by weights, groups or time."""

import numpy as np
import pytest

import indb
from indb import UsageError
from indb.methods.growth.tree import leaf_count
from tests.lab import shared
from tests.learners.linear.fitted import predictions

COLUMNS = ", ".join(f"u(i, {k}) AS x{k}" for k in range(1, 6))
# Each day has its own luck, and weather that tells the days apart but says nothing of the next one.
DAYS = """SELECT i // 40 AS day, u(day, 1) AS wind, u(day, 2) AS pressure, u(day, 3) AS dew, u(i, 4) AS x,
    3 * u(day, 5) + 0.5 * u(i, 6) + 2 * (x > 0.5)::INTEGER AS delay, {} AS y FROM range(6000) r(i)"""


def leaves(model):
    return leaf_count(model.predictor.tree)


@pytest.mark.sweep
@pytest.mark.parametrize("algorithm", ["cart", "c45", "chaid"])
def test_a_weak_signal_for_a_rare_class_is_ranked(lab, algorithm):
    # The rates are 1.2% and 4.8%, so the best AUC is 0.655.
    lab.table("t", f"SELECT {COLUMNS}, u(i, 9) < if(x1 > 0.5, 0.048, 0.012) AS y FROM range(16000) r(i)")
    model = lab.fit(algorithm, holdout=0.6)
    assert model.metrics["auc"] > 0.62 and leaves(model) < 30


@pytest.mark.sweep
def test_a_loan_book_with_few_bad_loans_is_ranked(lab):
    loans = shared("data/lending_club_2018.parquet")
    known = "COLUMNS(lambda c: c NOT LIKE 'paid_%' AND c NOT IN ('balance', 'loan_status'))"
    lab.table("t", f"SELECT {known}, loan_status NOT IN ('Current', 'Fully Paid') AS y FROM '{loans}'")
    assert np.mean([lab.db.fit("t", seed=seed).metrics["auc"] for seed in range(3)]) >= 0.62


@pytest.mark.sweep
def test_a_weak_signal_in_a_number_is_kept(lab):
    # The step explains 0.5% of the variance.
    lab.table("t", f"SELECT {COLUMNS}, u(i, 9) + if(x1 > 0.5, 0.04, 0) AS y FROM range(6000) r(i)")
    model = lab.fit("cart")
    assert 2 <= leaves(model) < 10 and model.predictor.tree[0].feature == 0


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["u(i, 9) < 0.5", "u(i, 9) < 0.03", "u(i, 9)"])
def test_noise_gives_a_tiny_tree(lab, target):
    lab.table("t", f"SELECT {COLUMNS}, {target} AS y FROM range(2000) r(i)")
    assert leaves(lab.fit("cart")) <= 3


def test_shrunk_probabilities_stay_between_0_and_1(lab):
    lab.table("t", f"SELECT {COLUMNS}, x1 > 0.5 OR x2 > 0.99 AS y FROM range(1000) r(i)")
    values = np.array([node.value for node in lab.fit("cart", prune="none", shrinkage=50).predictor.tree])
    assert values.min() > 0 and values.sum(axis=1) == pytest.approx(1)


def test_uneven_weights_do_not_make_noise_significant(lab):
    lab.table("t", f"SELECT {COLUMNS}, exp(9 * u(i, 8)) AS w, u(i, 9) < 0.5 AS y FROM range(3000) r(i)")
    assert leaves(lab.fit("chaid", weight="w")) <= 6
    assert leaves(lab.fit("c45", weight="w", prune="pessimistic")) <= 6


@pytest.mark.sweep
@pytest.mark.parametrize("division", ["time_by", "group_by"])
@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "cart"},
        {"algorithm": "cart", "sample_rows": 3000},
        {"algorithm": "cart", "prune": "reduced-error"},
        {"algorithm": "c45"},
        {"algorithm": "chaid"},
        {"algorithm": "m5"},
        {"algorithm": "forest", "trees": 30},
        {"algorithm": "boost", "trees": 40},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_the_luck_of_a_day_is_not_learned(lab, options, division):
    classifies = options["algorithm"] == "c45"
    lab.table("t", DAYS.format("delay > 2.75" if classifies else "delay"))
    model = lab.fit(**options, **{division: "day"}, exclude="delay")
    later = DAYS.format("delay").replace("range(6000)", "range(6000, 30000)")
    lab.table("later", later)
    if classifies:  # x alone gives 0.14, and the days' luck about 0.25
        error = "avg((probability_true - (y > 2.75)::INTEGER) ** 2)"
        assert lab.value(f"SELECT {error} FROM indb.predict_m('later')") < 0.17
    else:  # x alone gives 0.77, and the days' luck 1.1 to 1.5
        assert lab.value("SELECT avg((prediction - y) ** 2) FROM indb.predict_m('later')") < 0.98
    if options["algorithm"] in ("cart", "c45", "chaid", "m5"):
        assert model.predictor.tree[0].rows == pytest.approx(6000)


@pytest.mark.parametrize("division", ["time_by", "group_by"])
@pytest.mark.parametrize("algorithm", ["cart", "m5", "forest", "boost"])
@pytest.mark.parametrize("periods", [1, 2])
def test_very_few_groups_or_times_still_give_a_model(lab, algorithm, division, periods):
    lab.table("t", f"SELECT i AS id, i % {periods} AS day, u(i, 1) AS x, x * 10 AS y FROM range(300) r(i)")
    lab.fit(algorithm, **{division: "day"}, **({"trees": 25} if algorithm in ("forest", "boost") else {}))
    assert np.abs(predictions(lab, "prediction - y")).mean() < 0.4


@pytest.mark.sweep
@pytest.mark.parametrize("algorithm", ["cart", "chaid", "m5", "forest", "boost"])
def test_the_targets_unit_changes_nothing(lab, algorithm):
    found = []
    for unit in (1.0, 2.0**200, 2.0**-200):
        y = f"(u(i % 12, 1) * 3 + sin(6 * x) + u(i, 3)) * {unit!r}"
        lab.table("t", f"SELECT i AS id, 'k' || i % 12 AS c, u(i, 2) AS x, {y} AS y FROM range(600) r(i)")
        lab.fit(algorithm, **({"trees": 5} if algorithm in ("forest", "boost") else {}))
        found.append(predictions(lab) / unit)
    assert found[0].std() > 0.3
    assert found[1] == pytest.approx(found[0], abs=0.002) and found[2] == pytest.approx(found[0], abs=0.002)


def test_a_pruner_that_one_contender_lacks_spares_the_others(lab):
    lab.table("t", "SELECT u(i, 1) AS x, x + u(i, 2) AS y FROM range(200) r(i)")
    compared = lab.db.compare("t", target="y", algorithms=["cart", "m5"], prune="reduced-error", folds=2)
    assert compared.best == "cart" and compared.failed == {
        "m5": "--prune reduced-error does not apply to m5."
    }
    with pytest.raises(UsageError, match="does not apply to m5"):
        lab.fit("m5", prune="cost-complexity")


@pytest.mark.parametrize("algorithm", ["cart", "m5", "forest"])
def test_postgres_validates_by_time_too(postgres, algorithm):
    postgres.table("t", DAYS.format("delay").replace("6000", "1600"))
    options = {"trees": 10} if algorithm == "forest" else {}
    model = postgres.fit(algorithm, time_by="day", exclude="delay", max_depth=4, **options)
    assert next(iter(model.ranked_importance())) == "x" and model.likely_leaks == []


def test_growth_stops_in_noise_but_not_in_a_deep_signal(lab):
    def levels_grown(table):
        stages = []
        db = indb.connect(lab.connection, progress=stages.append)
        model = db.fit(table, target="y", holdout=0)
        return sum(stage.startswith("Growing the tree") for stage in stages), model

    lab.table("noise", f"SELECT {COLUMNS}, u(i, 9) < if(x1 > 0.5, 0.7, 0.3) AS y FROM range(3000) r(i)")
    # Each split can peel off only the outermost of these 16 stripes.
    lab.table("stripes", "SELECT i % 16 AS x, i % 2 = 0 AS y FROM range(800) r(i)")
    levels, model = levels_grown("noise")
    assert levels == 8 and leaves(model) == 2
    levels, model = levels_grown("stripes")
    assert levels == 15 and leaves(model) == 16


@pytest.mark.sweep
def test_a_tree_that_the_default_depth_cuts_short_says_so(lab):
    lab.table("t", "SELECT u(i, 1) AS x, floor(100 * x)::INTEGER % 2 AS y FROM range(8000) r(i)")
    assert "still improving at its depth limit of 30" in str(lab.fit("cart"))
    assert "depth limit" not in str(lab.fit("cart", max_depth=3))
    assert "depth limit" not in str(lab.fit("cart", rows="SELECT x, (x > 0.4)::INTEGER AS y FROM t"))
