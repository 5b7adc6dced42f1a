"""Reading a fitted object: an estimator alone, or at the end of a pipeline."""

import json
import math
from dataclasses import replace
from typing import Any

from indb.core.errors import DataError, UsageError
from indb.importing.columns import ColumnMatcher
from indb.importing.foreign import ForeignModel, unsupported
from indb.importing.readers import sklearn
from indb.importing.readers.lightgbm import LightgbmModel
from indb.importing.readers.preprocessing import Matrix, sklearn_name, transformed
from indb.importing.readers.xgboost import XgboostModel

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")


def read_object(fitted: Any, matcher: ColumnMatcher) -> ForeignModel:
    *steps, last = _steps(fitted)
    booster, rounds = _booster(last), matcher.options.rounds
    if booster is None:
        sklearn.check_supported(last)
        _check_fitted(last)
        if rounds:
            raise UsageError("--rounds is for LightGBM and XGBoost.", "Drop it.")
    if booster and not steps:
        matrix = Matrix(matcher.inputs(booster.column_names, booster.column_count))
    else:
        first = [*steps, last][0]
        _check_fitted(first)
        names = list(map(str, first.feature_names_in_)) if hasattr(first, "feature_names_in_") else None
        matrix = Matrix(matcher.inputs(names, first.n_features_in_))
    for step in steps:
        matrix = transformed(step, matrix)
    if booster is None:
        return sklearn.read(last, matrix.inputs)
    # XGBoost takes a sparse matrix's zeros for missing values.
    drops_zeros = matrix.is_sparse and isinstance(booster, XgboostModel)
    model = booster.read(
        [replace(each, absent=(0, 0)) if drops_zeros else each for each in matrix.inputs], rounds
    )
    return (
        replace(model, classes=last.classes_.tolist())
        if model.class_count and hasattr(last, "classes_")
        else model
    )


def _steps(fitted: Any) -> list[Any]:
    """List the steps that a row goes through, opening any searches and pipelines."""
    name = sklearn_name(fitted)
    if name in _SEARCHES:
        if not hasattr(fitted, "best_estimator_"):
            raise DataError(f"The {name} has no best_estimator_.", "Fit it, with refit=True.")
        return _steps(fitted.best_estimator_)
    if name != "Pipeline":
        return [fitted]
    steps = [each for _, step in fitted.steps if step not in (None, "passthrough") for each in _steps(step)]
    if not steps:
        raise unsupported("a Pipeline without an estimator")
    return steps


def _check_fitted(estimator: object) -> None:
    if not hasattr(estimator, "n_features_in_"):
        raise DataError(f"The {sklearn_name(estimator)} is not fitted.", "Call its fit first.")


def _booster(estimator: Any) -> LightgbmModel | XgboostModel | None:
    """Return a model of LightGBM or XGBoost as its file would hold it, or None for any other."""
    library, is_bare = type(estimator).__module__.partition(".")[0], type(estimator).__name__ == "Booster"
    if library not in ("lightgbm", "xgboost") or not (is_bare or hasattr(estimator, "fit")):
        return None
    if not is_bare:
        _check_fitted(estimator)
    if library == "lightgbm":
        return LightgbmModel((estimator if is_bare else estimator.booster_).model_to_string())
    if is_bare:
        return XgboostModel(json.loads(estimator.save_raw("json")), stops_early=False)
    if callable(estimator.objective):
        raise unsupported("an XGBoost model with an objective of your own")
    missing = math.nan if estimator.missing is None else float(estimator.missing)
    return XgboostModel(json.loads(estimator.get_booster().save_raw("json")), missing)
