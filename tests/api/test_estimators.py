"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from indb import IndbClassifier, IndbRegressor


@pytest.mark.parametrize("estimator", [IndbClassifier, IndbRegressor])
@pytest.mark.sweep
def test_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator(), on_skip=None, on_fail=None)
    assert len(results) > 50
    assert {each["check_name"] for each in results if each["status"] != "passed"} <= {
        "check_sample_weight_equivalence_on_dense_data",  # a weight is importance, not a count of rows
        "check_array_api_input",  # scikit-learn skips it, unless SCIPY_ARRAY_API is set
    }


@pytest.mark.sweep
@pytest.mark.parametrize("library", [pd, pl])
def test_a_search_on_a_frame_with_text_and_gaps(library):
    size = np.random.default_rng(0).random(200)
    colour = ["red", "blue", None, "blue"] * 50
    X = library.DataFrame({"y": size, "colour": colour})
    y = np.where((size > 0.4) & (np.array(colour) == "blue"), "Yes", "no")
    search = GridSearchCV(IndbClassifier(prune="none", positive="Yes"), {"max_depth": [1, 3]}, cv=2).fit(X, y)
    assert search.best_params_ == {"max_depth": 3} and search.score(X, y) > 0.97
    assert search.best_estimator_.feature_importances_.sum() == pytest.approx(1)
    assert (search.classes_[search.predict_proba(X).argmax(axis=1)] == search.predict(X)).all()


def test_weighted_least_squares_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    X, weights = np.column_stack([np.arange(80), random.random(80)]), random.random(80)
    y = X @ [0.1, 2] + random.normal(size=80)
    expected = LinearRegression().fit(X, y, weights).predict(X)
    assert IndbRegressor("linear", penalty=0).fit(X, y, weights).predict(X) == pytest.approx(expected)
    with pytest.raises(ValueError, match='no option "depth"'):
        IndbRegressor(depth=2).fit(X, y)
