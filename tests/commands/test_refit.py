"""`fit --refit` keeps the estimate of one model, and stores another that has seen all rows. The rows are synthetic."""

import pytest

ROWS = """SELECT i AS id, u(i, 1) AS a, 'k' || floor(12 * u(i, 2) * u(i, 2)) AS k, DATE '2020-01-01' + (i / 4)::INTEGER AS day,
    3 * u(i, 1) + (u(i, 3) - 0.5) * (1 + 8 * (u(i, 2) < 0.28)::INTEGER) AS y FROM range(0, 2400) r(i)"""
CLASSES = f"SELECT id, a, k, day, y > 2 AS y FROM ({ROWS}) s"


def scores(lab, name, column):
    lab.db.predict(name, "t", into=f"by_{name}")
    return lab.column(f"SELECT {column} FROM by_{name} ORDER BY id")


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_it_has_the_estimate_of_a_holdout_and_the_model_of_all_rows(request, engine):
    lab = request.getfixturevalue(engine)
    lab.table("t", "SELECT id, u(id, 1) AS a, u(id, 1) + u(id, 2) > 1.2 AS y FROM range(0, 600) r(id)")
    held = lab.fit("logistic", name="held", holdout=None)
    lab.fit("logistic", name="whole")
    model = lab.fit("logistic", holdout=None, refit=True)
    assert model.metrics == pytest.approx(held.metrics) and model.trained_rows == 600
    assert scores(lab, "m", "probability") == pytest.approx(scores(lab, "whole", "probability"))
    said = " ".join(str(lab.db.model("m")).split())
    assert "180 held-out rows, by the model before its refit" in said and "same way to 420 of them" in said
    assert "before its refit" in str(lab.db.decide("m", threshold=0.2))


def test_the_later_rows_then_count_as_training_rows(lab):
    lab.fit("cart", rows=CLASSES, holdout=None, time_by="day", refit=True)
    assert lab.db.evaluate("m", "t", where="id > 2000").is_training_table


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "cart", "tune": True, "threshold": "recall=0.8", "resample": "under"},
        pytest.param({"algorithm": "auto", "learners": "cart,logistic"}, marks=pytest.mark.sweep),
        pytest.param(
            {"algorithm": "boost", "trees": 20, "by": "k", "min_group_rows": 200}, marks=pytest.mark.sweep
        ),
    ],
)
def test_what_validation_chose_stays(lab, options):
    held = lab.fit(rows=CLASSES, name="held", holdout=None, **options)
    model = lab.fit(holdout=None, refit=True, **options)
    assert model.trials == held.trials and model.metrics == held.metrics and model.trained_rows == 2400
    assert len(model.notes) == len(held.notes) + 1
    assert lab.db.evaluate("m", "t").metrics["recall"] == pytest.approx(held.metrics["recall"], abs=0.12)
    assert not lab.db.monitor("m", "t", fail_above=0.25).exit_code


def test_intervals_cover_new_rows_as_they_did_before_the_refit(lab):
    lab.table("new", ROWS.replace("0, 2400", "5000, 9000"))
    covered, by_level = "avg((y BETWEEN prediction_low AND prediction_high)::INTEGER)", []
    for refit in (False, True):
        model = lab.fit("linear", rows=ROWS, holdout=None, refit=refit, exclude="day")
        assert "k" in [each.feature for each in model.predictor.errors.scales]
        lab.db.predict("m", "new", into="scored", interval=0.9, replace=True)
        assert lab.value(f"SELECT {covered} FROM scored") == pytest.approx(0.9, abs=0.03)
        by_level.append(lab.column(f"SELECT {covered} FROM scored GROUP BY k ORDER BY k"))
    assert by_level[1] == pytest.approx(by_level[0], abs=0.03)


def test_a_small_table_is_fitted_whole_anyway(lab):
    model = lab.fit("logistic", rows=f"{CLASSES} LIMIT 100", holdout=None, refit=True)
    assert model.estimate.method == "cross-validation" and "no need to refit" in str(model)
