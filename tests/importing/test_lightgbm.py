"""Imported LightGBM models against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest

from indb import DataError, UsageError
from indb.importing.readers.lightgbm import LINKS
from tests.importing.libraries import (
    COLUMNS,
    LEVELS,
    NUMBERS,
    TRAINING,
    assert_same,
    assert_same_as_estimator,
    awkward_rows,
    imported,
    with_categories,
)

QUIET = {
    "verbose": -1,
    "num_threads": 1,
    "num_leaves": 12,
    "min_data_in_leaf": 5,
    "min_data_per_group": 5,
    "cat_smooth": 1,
}


def trained(given, target, rounds=8, categorical="auto", **settings):
    rows = lightgbm.Dataset(given, target, categorical_feature=categorical)
    return lightgbm.train({"objective": "binary"} | QUIET | settings, rows, rounds)


def saved(booster, tmp_path):
    booster.save_model(tmp_path / "model.txt")
    return tmp_path / "model.txt"


def thresholds(booster):
    splits = booster.trees_to_dataframe().query("decision_type == '<='")
    pairs = {
        (name.replace("_", " "), float(at))
        for name, at in zip(splits.split_feature, splits.threshold, strict=True)
    }
    return sorted((name, at) for name, at in pairs if name in NUMBERS and abs(at) < 1e30)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"sigmoid": 0.7, "max_cat_to_onehot": 1},
        {"boosting": "dart", "drop_rate": 0.5},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6},
        {"objective": "cross_entropy"},
    ],
    ids=str,
)
def test_a_file_predicts_the_same_at_thresholds_and_odd_values(lab, tmp_path, settings):
    booster = trained(with_categories(TRAINING), TRAINING.y, **settings)
    imported(lab, saved(booster, tmp_path), "y")
    rows = awkward_rows(thresholds(booster), infinite=True)
    assert_same(lab, rows, booster.predict(with_categories(rows)), [0, 1])


@pytest.mark.parametrize("objective", [name for name, link in LINKS.items() if link in ("identity", "log")])
def test_every_objective_of_a_number(lab, objective):
    booster = trained(with_categories(TRAINING), TRAINING.claims, objective=objective)
    imported(lab, booster, "claims")
    assert_same(lab, awkward_rows(), booster.predict(with_categories(awkward_rows())))


@pytest.mark.filterwarnings("ignore:.*eval_set")  # its successor cannot take labels that are text
def test_many_classes_after_early_stopping(lab, tmp_path):
    given, rows = with_categories(TRAINING), awkward_rows()
    model = lightgbm.LGBMClassifier(n_estimators=60, learning_rate=0.6, n_jobs=1, verbose=-1, num_leaves=6)
    stop = lightgbm.early_stopping(3, verbose=False)
    model.fit(
        given[:400], TRAINING.grade[:400], eval_set=[(given[400:], TRAINING.grade[400:])], callbacks=[stop]
    )
    assert 1 < model.best_iteration_ < 50
    for source in (model, saved(model.booster_, tmp_path)):
        imported(lab, source, "grade")
        assert_same_as_estimator(lab, model, rows, with_categories(rows))


@pytest.mark.sweep
def test_rounds_after_the_best_are_left_out_of_a_booster_that_keeps_them(lab):
    given = with_categories(TRAINING)
    training = lightgbm.Dataset(given[:400], TRAINING.y[:400])
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.8} | QUIET, training, 60,
        [training.create_valid(given[400:], TRAINING.y[400:])],
        keep_training_booster=True, callbacks=[lightgbm.early_stopping(3, verbose=False)],
    )  # fmt: skip
    assert 1 < booster.best_iteration < booster.num_trees()
    imported(lab, booster, "y")
    assert_same(lab, TRAINING, booster.predict(given), [0, 1])
    imported(lab, booster, "y", rounds=1)
    assert_same(lab, TRAINING, booster.predict(given, num_iteration=1), [0, 1])
    with pytest.raises(UsageError, match="--rounds is 99"):
        imported(lab, booster, "y", rounds=99)


@pytest.mark.sweep
def test_two_classes_of_a_softmax(lab):
    booster = trained(TRAINING[NUMBERS], TRAINING.y, objective="multiclass", num_class=2)
    imported(lab, booster, "y")
    assert_same(lab, TRAINING, booster.predict(TRAINING[NUMBERS]), [0, 1])


@pytest.mark.sweep
def test_ordered_categories_are_numbers_to_lightgbm(lab):
    columns, rows = [*NUMBERS, "colour"], awkward_rows()
    booster = trained(with_categories(TRAINING, columns, ordered=True), TRAINING.y)
    imported(lab, booster, "y")
    assert_same(lab, rows, booster.predict(with_categories(rows, columns, ordered=True)), [0, 1])


@pytest.mark.sweep
def test_a_matrix_of_codes_needs_its_columns_and_levels(lab):
    def matrix(rows):
        codes = rows.colour.map({level: code for code, level in enumerate(LEVELS["colour"])})
        return rows.assign(colour=codes)[COLUMNS].to_numpy(float)

    booster, rows = trained(matrix(TRAINING), TRAINING.y, categorical=[1, 6]), awkward_rows()
    with pytest.raises(DataError, match="9 columns without names"):
        imported(lab, booster, "y")
    with pytest.raises(DataError, match=r'"colour" has none of the values'):
        imported(lab, booster, "y", features=COLUMNS)
    with pytest.raises(DataError) as refused:  # though the table has just as many
        imported(lab, booster, "y", TRAINING[[*COLUMNS, "y"]], key="id")
    assert ",".join(COLUMNS) in refused.value.remedy
    imported(lab, booster, "y", features=",".join(COLUMNS), levels={"colour": LEVELS["colour"]})
    assert_same(lab, rows, booster.predict(matrix(rows)), [0, 1])


@pytest.mark.sweep
def test_a_model_without_a_split_is_a_constant(lab):
    booster = trained(TRAINING[NUMBERS], TRAINING.y, min_data_in_leaf=500)
    imported(lab, booster, "y")
    found = lab.db.predict("m", "t", reasons=2).to_pandas().probability_1
    assert np.allclose(found, booster.predict(TRAINING[NUMBERS]), atol=1e-9)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"objective": "multiclassova", "num_class": 2}, "multiclassova"),
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
        ({"objective": "regression", "reg_sqrt": True}, "reg_sqrt"),
        ({"linear_tree": True}, "linear_tree"),
        ({"objective": lambda scores, rows: (scores - rows.get_label(), np.ones(len(scores)))}, "custom"),
    ],
)
def test_what_is_not_verified_is_refused_by_name(lab, settings, named):
    with pytest.raises(DataError, match=f"cannot import .*{named}"):
        imported(lab, trained(TRAINING[NUMBERS], TRAINING.y, 2, **settings), "y")
