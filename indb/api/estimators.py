"""scikit-learn estimators. They train and score in a DuckDB in memory, by the same code as the commands."""

# mypy: disable-error-code="import-untyped, misc"

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import duckdb
import numpy as np
from msgspec import structs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from indb.commands.fit import FitRequest, fit
from indb.core.arrays import Array, Floats
from indb.core.errors import IndbError
from indb.core.names import unique_names
from indb.core.sources import Frame
from indb.data.loading.frames import is_frame, register_frame
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.statements import Observer
from indb.model.task import probability_columns

_SET_BY_FIT = ("target", "task", "weight")


@contextmanager
def _as_value_errors() -> Iterator[None]:
    """Raise indb's errors as ValueError, which scikit-learn's tools expect for bad data and bad parameters."""
    try:
        yield
    except IndbError as error:
        raise ValueError(str(error)) from error


class _Estimator(BaseEstimator):
    _task: str

    def __init__(self, algorithm: str = "cart", **options: Any) -> None:
        self.algorithm, self._options = algorithm, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"algorithm": self.algorithm, **self._options}

    def set_params(self, **params: Any) -> Self:
        self.algorithm = params.pop("algorithm", self.algorithm)
        self._options = self._options | params
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validated(self, X: Any, is_training: bool) -> Any:
        """Check X as scikit-learn does. A frame keeps its types, and other input becomes an array of numbers."""
        if is_frame(X):
            return validate_data(self, X, reset=is_training, skip_check_array=True)
        min_rows = 2 if is_training else 1
        checks = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "ensure_min_samples": min_rows}
        return validate_data(self, X, reset=is_training, **checks)

    def _fit(self, X: Any, y: Array, sample_weight: Any) -> Self:
        if taken := [name for name in _SET_BY_FIT if name in self._options]:
            raise ValueError(f"An estimator has no parameter {taken[0]}: the arguments of fit stand for it.")
        with duckdb.connect() as connection, _as_value_errors():
            X = self._validated(X, is_training=True)
            rows, categories = register_frame(connection, "x", X)
            self._names: list[str] = rows.named_selects
            target, weight = unique_names(["y", "weight"], self._names)
            given = {target: y}
            options: dict[str, Any] = {"holdout": 0}
            if sample_weight is not None:
                given[weight], options["weight"] = _weights(sample_weight), weight
            check_consistent_length(range(X.shape[0]), *given.values())
            connection.register("y", {name: np.ascontiguousarray(each) for name, each in given.items()})
            table = connection.sql(f"FROM ({rows.sql('duckdb')}) POSITIONAL JOIN y")
            options |= {"target": target, "task": self._task, "name": "estimator", **self.get_params()}
            request = structs.replace(FitRequest.of(options), is_stored=False)
            if not request.data.features:
                # In scikit-learn the caller chooses the columns, so none is left out for looking like a key.
                reserved = _reserved_columns(request)
                features = [name for name in self._names if name.casefold() not in reserved]
                request = structs.replace(request, data=structs.replace(request.data, features=features))
            engine = DuckDBEngine(connection, Observer(), owned=True)
            with engine.scratch():
                self.model_ = fit(engine, Frame(table, categories), request)
        return self

    def _scores(self, X: Any) -> dict[str, Any]:
        check_is_fitted(self, "model_")
        X = self._validated(X, is_training=False)
        # Tools such as partial dependence alter columns on purpose, so odd inputs are scored without a warning.
        with _as_value_errors():
            return self.model_.frame_scorer.arrays(X, self._names)

    @property
    def feature_importances_(self) -> Floats:
        """Shape (columns,). A date's share includes those of its weekday, month and hour."""
        check_is_fitted(self, "model_")
        derived, importance = self.model_.predictor.derived, self.model_.predictor.importance()
        return np.array([derived.total_importance(name, importance) for name in self._names])


def _reserved_columns(request: FitRequest) -> set[str]:
    """Return the lower-case names of the columns that the options use for something other than a feature."""
    data, split = request.data, request.split
    named = [data.key, data.count, split.group_by, request.time_by, request.groups.by]
    reserved = [name for settings in request.settings.values() for name in settings.reserved_columns()]
    return {name.casefold() for name in (*named, *reserved) if name}


def _target(y: Any, dtype: Any) -> Array:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    return np.asarray(column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True))


def _weights(sample_weight: Any) -> Array:
    weights: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1 or not weights.any():
        raise ValueError("sample_weight must have one number for each row, and not every weight may be zero.")
    return weights


class IndbClassifier(ClassifierMixin, _Estimator):
    """A classifier whose parameters are the keywords of `Database.fit`. After `fit`, `model_` is the indb model.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> indb.IndbClassifier("cart", max_depth=3).fit(X, y).predict(X[:2]).tolist()
    [0, 0]
    """

    _task = "classification"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _target(y, None)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return self._fit(X, y.astype(str).astype(object) if y.dtype.kind in "OSU" else y, sample_weight)

    def _class_indexes(self) -> list[int]:
        """Return the index in `classes_` of each of the model's classes. The model lacks a class that had no weight."""
        labels = self.classes_.astype(str) if self.classes_.dtype.kind in "OSU" else self.classes_
        return [labels.tolist().index(label) for label in self.model_.target.labels]

    def predict(self, X: Any) -> Array:
        """Predict classes by the model's decision rule, which follows `threshold` and `costs`."""
        chosen = self._scores(X)["prediction"].tolist()
        indexes = dict(zip(self.model_.target.labels, self._class_indexes(), strict=True))
        return np.asarray(self.classes_[[indexes[label] for label in chosen]])

    def predict_proba(self, X: Any) -> Floats:
        """Return the class probabilities, with shape (rows, classes)."""
        scores = self._scores(X)
        found = np.zeros((len(scores["prediction"]), len(self.classes_)))
        for index, name in zip(self._class_indexes(), probability_columns(self.model_.target), strict=True):
            found[:, index] = scores[name]
        return found


class IndbRegressor(RegressorMixin, _Estimator):
    """A regressor whose parameters are the keywords of `Database.fit`. After `fit`, `model_` is the indb model.

    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(indb.IndbRegressor("linear").fit(X, y).score(X, y), 1)
    0.5
    """

    _task = "regression"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, _target(y, np.float64), sample_weight)

    def predict(self, X: Any) -> Floats:
        return np.asarray(self._scores(X)["prediction"], dtype=np.float64)
