"""Imported XGBoost models against XGBoost's own predictions."""

import re

import numpy as np
import pytest
import xgboost

from indb import DataError
from indb.importing.readers.xgboost import LINKS
from tests.importing.libraries import (
    NUMBERS,
    TRAINING,
    assert_same,
    assert_same_as_estimator,
    awkward_rows,
    imported,
    with_categories,
)

SMALL = {"n_estimators": 8, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}
GIVEN = with_categories(TRAINING)
GRADES = sorted(set(TRAINING.grade))


def saved(model, path):
    model.save_model(path)
    return path


def thresholds(model):
    pairs = re.findall(r"\[([\w ]+)<([^\]]+)\]", "".join(model.get_booster().get_dump()))
    found = sorted({(name, float(at)) for name, at in pairs if name in NUMBERS})
    assert len(found) > 10
    return found


@pytest.mark.parametrize(
    ("suffix", "settings"),
    [
        ("json", {}),
        ("ubj", {"max_cat_to_onehot": 1}),
        ("ubj", {"max_cat_to_onehot": 20, "base_score": 0.2}),
        ("json", {"booster": "dart", "rate_drop": 0.5}),
        ("json", {"num_parallel_tree": 3, "subsample": 0.6, "grow_policy": "lossguide"}),
    ],
    ids=str,
)
def test_a_file_predicts_the_same_at_thresholds_and_odd_values(lab, tmp_path, suffix, settings):
    model = xgboost.XGBClassifier(**SMALL | settings).fit(GIVEN, TRAINING.y)
    imported(lab, saved(model, tmp_path / f"model.{suffix}"), "y")
    rows = awkward_rows(thresholds(model))
    assert_same_as_estimator(lab, model, rows, with_categories(rows))


@pytest.mark.parametrize(
    "settings", [{"missing": 0}, {"missing": -999}, {"tree_method": "exact", "gamma": 4}], ids=str
)
@pytest.mark.sweep
def test_other_missing_values_and_pruned_trees(lab, settings):
    model = xgboost.XGBClassifier(n_estimators=8, n_jobs=1, **settings).fit(TRAINING[NUMBERS], TRAINING.y)
    imported(lab, model, "y")
    rows = awkward_rows(thresholds(model))
    assert_same_as_estimator(lab, model, rows, rows[NUMBERS])


@pytest.mark.parametrize("objective", LINKS)
def test_every_objective(lab, objective):
    link, rows = LINKS[objective], awkward_rows()
    if link in ("identity", "log"):
        alpha = {"quantile_alpha": 0.3} if "quantile" in objective else {}
        model = xgboost.XGBRegressor(objective=objective, **SMALL, **alpha).fit(GIVEN, TRAINING.claims)
        imported(lab, model, "claims")
        assert_same(lab, rows, model.predict(with_categories(rows)))
    else:
        target, classes = ("y", [0, 1]) if link == "logit" else ("grade", GRADES)
        model = xgboost.XGBClassifier(objective=objective, **SMALL).fit(
            GIVEN, TRAINING[target].map(classes.index)
        )
        imported(lab, model, target)
        assert_same(lab, rows, model.predict_proba(with_categories(rows)), classes)


@pytest.mark.sweep
def test_many_classes_after_early_stopping(lab, tmp_path):
    codes, settings = (
        TRAINING.grade.map(GRADES.index),
        {"n_estimators": 60, "num_parallel_tree": 2, "subsample": 0.8},
    )
    model = xgboost.XGBClassifier(**SMALL | settings, learning_rate=0.9, early_stopping_rounds=3)
    model.fit(GIVEN[:400], codes[:400], eval_set=[(GIVEN[400:], codes[400:])], verbose=False)
    booster, path = model.get_booster(), saved(model, tmp_path / "model.ubj")
    for source in (model, path):
        assert "which early stopping chose" in " ".join(imported(lab, source, "grade").notes)
        assert_same(lab, TRAINING, model.predict_proba(GIVEN), GRADES)
    with_all_rounds = booster.predict(xgboost.DMatrix(GIVEN, enable_categorical=True))
    for source, options in ((booster, {}), (path, {"rounds": booster.num_boosted_rounds()})):
        imported(lab, source, "grade", **options)
        assert_same(lab, TRAINING, with_all_rounds, GRADES)


@pytest.mark.sweep
def test_a_column_of_codes(lab):
    columns, rows = ["x", "branch"], awkward_rows()
    model = xgboost.XGBClassifier(**SMALL, feature_types=["q", "c"]).fit(
        TRAINING[columns].to_numpy(), TRAINING.y
    )
    imported(lab, model, "y", features=columns)
    assert_same_as_estimator(lab, model, rows, rows[columns].to_numpy())


@pytest.mark.sweep
def test_levels_that_xgboost_cuts_off_must_be_given(lab):
    rows = TRAINING.assign(colour=np.where(TRAINING.flag, "éé", np.where(TRAINING.single > 0, "ab", "是")))
    given = rows[["x", "colour"]].astype({"colour": "category"})
    model = xgboost.XGBClassifier(**SMALL).fit(given, rows.y)
    with pytest.raises(DataError, match="not all ASCII"):
        imported(lab, model, "y", rows)
    imported(lab, model, "y", rows, levels="colour=ab,éé,是")
    assert_same_as_estimator(lab, model, rows, given)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"objective": "binary:hinge"}, "binary:hinge"),
        ({"objective": "binary:logitraw"}, "binary:logitraw"),
        ({"booster": "gblinear"}, "gblinear"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}, "several targets"),
        (
            {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
            "multi_output_tree",
        ),
    ],
)
def test_what_is_not_verified_is_refused_by_name(lab, settings, named):
    booster = xgboost.train(settings | {"nthread": 1}, xgboost.DMatrix(TRAINING[NUMBERS], TRAINING.y), 2)
    with pytest.raises(DataError, match=f"cannot import .*{named}"):
        imported(lab, booster, "y")
