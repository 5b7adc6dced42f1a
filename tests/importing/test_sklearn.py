"""Imported estimators and pipelines of scikit-learn against their own predictions."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble, linear_model, svm, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from indb import DataError
from indb.importing.readers.sklearn import _READERS
from tests.importing.libraries import (
    COLUMNS,
    NUMBERS,
    TRAINING,
    assert_same_as_estimator,
    awkward_rows,
    imported,
    prepared,
    with_categories,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
QUICK = {"n_estimators": 5, "max_iter": 8, "random_state": 0, "min_samples_leaf": 3, "Cs": 2, "alpha": 0.01}


def estimator_named(name):
    estimator = next(
        getattr(each, name) for each in (ensemble, linear_model, svm, tree) if hasattr(each, name)
    )()
    estimator.set_params(**{key: value for key, value in QUICK.items() if key in estimator.get_params()})
    return estimator.set_params(loss="log_loss") if name == "SGDClassifier" else estimator


def check(lab, estimator, target, rows=None, columns=COLUMNS, **options):
    estimator.fit(TRAINING[columns], TRAINING[target])
    model, rows = imported(lab, estimator, target, **options), awkward_rows() if rows is None else rows
    assert_same_as_estimator(lab, estimator, rows, rows[columns])
    return model


def own_thresholds(model):
    """Return the thresholds that indb derived, so that rows can be put on both sides of each."""
    nodes, features = model.predictor.trees.nodes, model.predictor.features
    pairs = {
        (features[index].name, at)
        for index, at in zip(nodes.feature, nodes.threshold, strict=True)
        if abs(at) < 1e30
    }
    return sorted(pair for pair in pairs if pair[0] in NUMBERS)[::3]


@pytest.mark.parametrize("name", _READERS)
def test_every_estimator_behind_the_usual_steps(lab, name):
    estimator = estimator_named(name)
    check(lab, make_pipeline(prepared(), estimator), "y" if is_classifier(estimator) else "claims")


@pytest.mark.parametrize(
    "name",
    [
        "RandomForestClassifier",
        "HistGradientBoostingClassifier",
        "GradientBoostingClassifier",
        "LogisticRegression",
    ],
)
@pytest.mark.sweep
def test_many_classes(lab, name):
    check(lab, make_pipeline(prepared(), estimator_named(name)), "grade")


@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "ExtraTreesRegressor", "HistGradientBoostingClassifier"]
)
@pytest.mark.sweep
def test_trees_alone_with_missing_values_and_on_their_thresholds(lab, name):
    estimator = estimator_named(name)
    model = check(lab, estimator, "y" if is_classifier(estimator) else "amount", columns=NUMBERS)
    rows = awkward_rows(own_thresholds(model), infinite=name.startswith("Hist"))
    assert_same_as_estimator(lab, estimator, rows, rows[NUMBERS])


@pytest.mark.parametrize("columns", [NUMBERS, ["single"]], ids=["doubles", "four_bytes"])
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler])
def test_scaled_numbers_on_thresholds_that_are_training_values(lab, scaler, columns):
    estimator = make_pipeline(scaler(), xgboost.XGBClassifier(n_estimators=6, n_jobs=1))
    rows = awkward_rows(own_thresholds(check(lab, estimator, "y", columns=columns)))
    assert_same_as_estimator(lab, estimator, rows, rows[columns])


@pytest.mark.sweep
def test_histogram_boosting_with_categories_and_early_stopping(lab):
    estimator = ensemble.HistGradientBoostingClassifier(
        early_stopping=True, n_iter_no_change=2, learning_rate=0.5, max_leaf_nodes=8, random_state=0
    ).fit(with_categories(TRAINING), TRAINING.grade)
    assert estimator.n_iter_ < 100
    imported(lab, estimator, "grade")
    assert_same_as_estimator(lab, estimator, awkward_rows(), awkward_rows()[COLUMNS])


@pytest.mark.parametrize("loss", ["absolute_error", "poisson", "gamma", "quantile"])
@pytest.mark.sweep
def test_the_losses_of_histogram_boosting(lab, loss):
    estimator = ensemble.HistGradientBoostingRegressor(loss=loss, quantile=0.3, max_iter=5)
    check(lab, estimator, "claims" if loss in ("poisson", "gamma") else "amount", columns=NUMBERS)


STEPS = {
    "indicators": lambda: prepared(
        make_pipeline(SimpleImputer(strategy="median", add_indicator=True), RobustScaler())
    ),
    "scaled_first": lambda: prepared(make_pipeline(MinMaxScaler(), SimpleImputer(add_indicator=True))),
    "constants": lambda: prepared(
        make_pipeline(SimpleImputer(strategy="constant", fill_value=-999), MaxAbsScaler()),
        make_pipeline(
            SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore", drop="first")
        ),
    ),
    "infrequent": lambda: prepared(
        categories=OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, drop="first")
    ),
    "ordinal": lambda: prepared(
        categories=OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        )
    ),
    "sparse": lambda: make_pipeline(prepared(sparse_threshold=1), StandardScaler(with_mean=False)),
}


@pytest.mark.parametrize("name", ["LogisticRegression", "RandomForestClassifier"])
@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.sweep
def test_imputers_and_encoders(lab, steps, name):
    check(lab, make_pipeline(STEPS[steps](), estimator_named(name)), "y")


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.sweep
def test_boosting_behind_a_sparse_matrix(lab, library):
    """XGBoost takes the matrix's zeros for missing values, which here are each column's least."""
    small = {"n_estimators": 12, "n_jobs": 1}
    last = (
        xgboost.XGBClassifier(**small)
        if library == "xgboost"
        else lightgbm.LGBMClassifier(**small, verbose=-1)
    )
    steps = prepared(make_pipeline(SimpleImputer(), MinMaxScaler()), sparse_threshold=1)
    check(lab, make_pipeline(steps, last), "y")
    assert steps.sparse_output_


@pytest.mark.sweep
def test_the_best_of_a_search_and_a_dropped_column_that_the_table_lacks(lab):
    steps = make_column_transformer((StandardScaler(), ["x", "money"]))
    search = GridSearchCV(make_pipeline(steps, linear_model.Ridge()), {"ridge__alpha": [1, 1000]}, cv=2)
    search.fit(TRAINING[COLUMNS], TRAINING.amount)
    imported(lab, search, "amount", TRAINING[["x", "money", "amount"]])
    assert_same_as_estimator(lab, search, TRAINING, TRAINING[COLUMNS])


def test_coefficients_are_in_the_columns_own_units(lab):
    fitted = make_pipeline(StandardScaler(), linear_model.LinearRegression()).fit(
        TRAINING[["x", "money"]], TRAINING.amount
    )
    plain = linear_model.LinearRegression().fit(TRAINING[["x", "money"]], TRAINING.amount)
    imported(lab, fitted, "amount")
    found = dict(lab.rows("SELECT term, estimate FROM indb.coefficients"))
    assert found == pytest.approx(
        {"intercept": plain.intercept_, "x": plain.coef_[0], "money": plain.coef_[1]}
    )


class Clipped(linear_model.Ridge):
    def predict(self, X):
        return np.maximum(super().predict(X), 0)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (svm.SVC(), "SVC"),
        (linear_model.RidgeClassifier(), "RidgeClassifier"),
        (linear_model.SGDClassifier(), "hinge"),
        (Clipped(), "Clipped"),
        (ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=2), "exponential"),
        (make_pipeline(PCA(), linear_model.Ridge()), "PCA"),
        (make_pipeline(MinMaxScaler(clip=True), linear_model.Ridge()), "clip=True"),
        (make_pipeline(SimpleImputer(missing_values=0), linear_model.Ridge()), "missing_values=0"),
    ],
)
def test_what_is_not_verified_is_refused_by_name(lab, estimator, named):
    with pytest.raises(DataError, match=f"cannot import .*{named}"):
        imported(lab, estimator.fit(TRAINING[["x", "count"]], TRAINING.y), "y")
