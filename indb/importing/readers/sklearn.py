"""Reading scikit-learn's fitted trees, forests, boosting and linear models, by their attributes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from indb.importing.foreign import (
    NO_CHILD,
    AveragedTrees,
    BoostedTrees,
    ForeignModel,
    ForeignTree,
    Input,
    Link,
    Weights,
    codes_in_bits,
    in_single_precision,
    unsupported,
)
from indb.importing.readers.preprocessing import Matrix, ordinal_encoder, sklearn_name

Parts = tuple[str, list[Input], AveragedTrees | BoostedTrees | Weights]
"""The algorithm, the inputs and the estimator of a `ForeignModel`."""

_LINKS: dict[str, Link] = {
    "IdentityLink": "identity", "LogLink": "log", "LogitLink": "logit", "MultinomialLogit": "softmax",
}  # fmt: skip
_LEAST_SQUARES = (
    "LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LassoLars",
    "HuberRegressor", "QuantileRegressor", "BayesianRidge", "SGDRegressor", "LinearSVR",
)  # fmt: skip


def read(estimator: Any, inputs: Sequence[Input]) -> ForeignModel:
    name = sklearn_name(estimator)
    algorithm, inputs, parts = _READERS[name](estimator, list(inputs))
    classes = estimator.classes_.tolist() if hasattr(estimator, "classes_") else None
    return ForeignModel(algorithm, f"scikit-learn {name}", inputs, parts, len(classes or []), classes)


def check_supported(estimator: object) -> None:
    if (name := sklearn_name(estimator)) not in _READERS:
        raise unsupported(f"a {name}")


def _as_single_precision(inputs: Sequence[Input]) -> list[Input]:
    return [replace(each, steps=(*each.steps, in_single_precision)) for each in inputs]


def _tree(fitted: Any, scale: float = 1.0) -> ForeignTree:
    tree = fitted.tree_
    if tree.n_outputs != 1:
        raise unsupported("a model with several targets")
    left, right, cover = tree.children_left, tree.children_right, tree.weighted_n_node_samples
    impurity = tree.impurity * cover
    return ForeignTree(
        left=left,
        right=right,
        input_index=tree.feature,
        threshold=tree.threshold,
        missing_left=tree.missing_go_to_left.astype(bool),
        values=tree.value[:, 0, :] * scale,
        cover=cover,
        gain=impurity - impurity[left] - impurity[right],
    )


def _single_tree(tree: Any, inputs: list[Input]) -> Parts:
    return "sklearn_tree", _as_single_precision(inputs), AveragedTrees([_tree(tree)])


def _forest(forest: Any, inputs: list[Input]) -> Parts:
    return "sklearn_forest", _as_single_precision(inputs), AveragedTrees(list(map(_tree, forest.estimators_)))


def _link(boost: Any) -> Link:
    if not isinstance(boost.loss, str) or (name := type(boost._loss.link).__name__) not in _LINKS:
        raise unsupported(f"a {sklearn_name(boost)} with loss={boost.loss!r}")
    return _LINKS[name]


def _boosting(boost: Any, inputs: list[Input]) -> Parts:
    if boost.init not in (None, "zero"):
        raise unsupported(f"a {sklearn_name(boost)} with its own init")
    trees = [_tree(each, boost.learning_rate) for each in boost.estimators_.ravel()]
    [base] = boost._raw_predict_init(np.zeros((1, len(inputs)), dtype=np.float32)).tolist()
    return "sklearn_boost", _as_single_precision(inputs), BoostedTrees(trees, base, _link(boost))


def _histogram_tree(tree: Any) -> ForeignTree:
    nodes = tree.nodes
    is_leaf = nodes["is_leaf"] > 0
    return ForeignTree(
        left=np.where(is_leaf, NO_CHILD, nodes["left"].astype(int)),
        right=nodes["right"].astype(int),
        input_index=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"] > 0,
        values=nodes["value"][:, None],
        cover=nodes["count"].astype(float),
        gain=nodes["gain"],
        left_codes={
            node: codes_in_bits(tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
            for node in np.flatnonzero((nodes["is_categorical"] > 0) & ~is_leaf).tolist()
        },
    )


def _histogram_boosting(boost: Any, inputs: list[Input]) -> Parts:
    if boost._preprocessor is not None:  # it codes the categories, and moves them to the front
        encoder, pairs = (
            boost._preprocessor.named_transformers_["encoder"],
            zip(inputs, boost.is_categorical_, strict=True),
        )
        categories, numbers = list[Input](), list[Input]()
        for each, is_category in pairs:
            (categories if is_category else numbers).append(each)
        inputs = ordinal_encoder(encoder, Matrix(categories)).inputs + numbers
    trees = [_histogram_tree(tree) for of_round in boost._predictors for tree in of_round]
    return (
        "sklearn_boost",
        inputs,
        BoostedTrees(trees, boost._baseline_prediction.ravel().tolist(), _link(boost)),
    )


def _weights(model: Any, inputs: list[Input], link: Link) -> Parts:
    dense = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    coefficients = np.atleast_2d(dense).astype(float)
    if len(coefficients) > 1 and link != "softmax":
        raise unsupported("a model with several targets")
    intercepts = np.broadcast_to(model.intercept_, len(coefficients)).astype(float)
    return "sklearn_linear", inputs, Weights(coefficients, intercepts, link)


def _least_squares(model: Any, inputs: list[Input]) -> Parts:
    return _weights(model, inputs, "identity")


def _generalised_linear(model: Any, inputs: list[Input]) -> Parts:
    return _weights(model, inputs, _LINKS[type(model._base_loss.link).__name__])


def _logistic(model: Any, inputs: list[Input]) -> Parts:
    name, has_two = sklearn_name(model), len(model.classes_) == 2
    if name == "SGDClassifier" and model.loss != "log_loss":
        raise unsupported(f"an SGDClassifier with loss={model.loss!r}", 'It takes loss="log_loss".')
    strategy = getattr(model, "multi_class", None)
    if not has_two and (name == "SGDClassifier" or model.solver == "liblinear" or strategy == "ovr"):
        raise unsupported(f"a {name} that fits each of many classes against the rest")
    if has_two and strategy == "multinomial":
        raise unsupported(f'a {name} of two classes with multi_class="multinomial"')
    return _weights(model, inputs, "logit" if has_two else "softmax")


def _both_tasks(*families: str) -> list[str]:
    return [family + task for family in families for task in ("Classifier", "Regressor")]


_READERS: dict[str, Callable[[Any, list[Input]], Parts]] = {
    **dict.fromkeys(_both_tasks("DecisionTree", "ExtraTree"), _single_tree),
    **dict.fromkeys(_both_tasks("RandomForest", "ExtraTrees"), _forest),
    **dict.fromkeys(_both_tasks("GradientBoosting"), _boosting),
    **dict.fromkeys(_both_tasks("HistGradientBoosting"), _histogram_boosting),
    **dict.fromkeys(("LogisticRegression", "LogisticRegressionCV", "SGDClassifier"), _logistic),
    **dict.fromkeys(("PoissonRegressor", "GammaRegressor", "TweedieRegressor"), _generalised_linear),
    **dict.fromkeys(_LEAST_SQUARES, _least_squares),
}
