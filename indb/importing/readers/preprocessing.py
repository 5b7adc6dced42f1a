"""Following columns through scikit-learn's fitted scalers, imputers and encoders, by their attributes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indb.core.arrays import Array
from indb.importing.foreign import Coding, Input, Step, in_single_precision, unsupported

_SMALL_TYPES = ("FLOAT", "TINYINT", "SMALLINT", "UTINYINT", "USMALLINT")
"""The types that numpy combines into 4-byte floats, if one of them is FLOAT."""


@dataclass(frozen=True)
class Matrix:
    """The numbers that one step hands to the next."""

    inputs: list[Input]
    is_sparse: bool = False

    @property
    def is_single_precision(self) -> bool:
        types = {"DOUBLE" if each.coding else each.column.type for each in self.inputs}
        return "FLOAT" in types and types <= set(_SMALL_TYPES)


def sklearn_name(step: object) -> str:
    """Return the name of a class of scikit-learn. Any other gets its module too, since a subclass may do anything."""
    kind = type(step)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else f"{kind.__module__}.{kind.__name__}"


def transformed(step: Any, matrix: Matrix) -> Matrix:
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return matrix
    name = sklearn_name(step)
    if name == "FunctionTransformer" and step.func is None:
        return matrix
    if name not in _STEPS:
        raise unsupported(f"the step {name}", f"It takes {', '.join(_STEPS)}. Do the rest in a view.")
    return _STEPS[name](step, matrix)


def _pipeline(pipeline: Any, matrix: Matrix) -> Matrix:
    for _, step in pipeline.steps:
        matrix = transformed(step, matrix)
    return matrix


def _by_columns(transformer: Any, matrix: Matrix) -> Matrix:
    if transformer.transformer_weights:
        raise unsupported("a ColumnTransformer with transformer_weights")
    inputs = []
    for name, step, _ in transformer.transformers_:
        chosen = [matrix.inputs[index] for index in transformer._transformer_to_input_indices[name]]
        if chosen and not (isinstance(step, str) and step == "drop"):
            inputs += transformed(step, Matrix(chosen, matrix.is_sparse)).inputs
    return Matrix(inputs, transformer.sparse_output_)


def _then(matrix: Matrix, step_of_input: Callable[[int], Step]) -> Matrix:
    """Add a step to each input, in the precision in which scikit-learn would take it."""
    first = (in_single_precision,) if matrix.is_single_precision else ()
    inputs = [
        replace(each, steps=(*each.steps, *first, step_of_input(index)))
        for index, each in enumerate(matrix.inputs)
    ]
    return replace(matrix, inputs=inputs)


def _centred_and_scaled(matrix: Matrix, centres: Array | None, scales: Array | None) -> Matrix:
    def step_of_input(index: int) -> Step:
        def step(values: Array) -> Array:
            if centres is not None:
                values = values - values.dtype.type(centres[index])
            if scales is None:
                return values
            if matrix.is_sparse:
                return np.asarray(values * (1 / scales[index]), values.dtype)
            return np.asarray(values / values.dtype.type(scales[index]))

        return step

    return _then(matrix, step_of_input)


def _standard_scaler(scaler: Any, matrix: Matrix) -> Matrix:
    return _centred_and_scaled(matrix, scaler.mean_ if scaler.with_mean else None, scaler.scale_)


def _robust_scaler(scaler: Any, matrix: Matrix) -> Matrix:
    return _centred_and_scaled(matrix, scaler.center_, scaler.scale_)


def _max_abs_scaler(scaler: Any, matrix: Matrix) -> Matrix:
    if getattr(scaler, "clip", False):
        raise unsupported("a MaxAbsScaler with clip=True")
    return _centred_and_scaled(matrix, None, scaler.scale_)


def _min_max_scaler(scaler: Any, matrix: Matrix) -> Matrix:
    if scaler.clip:
        raise unsupported("a MinMaxScaler with clip=True")

    def step_of_input(index: int) -> Step:
        scale, offset = scaler.scale_[index], scaler.min_[index]
        return lambda values: ((values * scale).astype(values.dtype) + offset).astype(values.dtype)

    return _then(matrix, step_of_input)


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _imputer(imputer: Any, matrix: Matrix) -> Matrix:
    if not _is_missing(imputer.missing_values):
        raise unsupported(f"a SimpleImputer with missing_values={imputer.missing_values!r}")

    def filled(each: Input, fill: Any) -> Input:
        if each.is_untouched:
            return each if each.fill is not None else replace(each, fill=fill)
        return replace(each, steps=(*each.steps, lambda values: np.where(np.isnan(values), fill, values)))

    def marked(each: Input) -> Input:
        if each.coding:
            return replace(each, steps=(*each.steps, lambda values: np.isnan(values).astype(float)))
        return Input(each.column, marks_missing=True)

    # A column that was always missing has no statistic, and is dropped.
    pairs = zip(matrix.inputs, imputer.statistics_.tolist(), strict=True)
    inputs = [filled(each, fill) for each, fill in pairs if not _is_missing(fill)]
    inputs += (
        [marked(matrix.inputs[index]) for index in imputer.indicator_.features_]
        if imputer.add_indicator
        else []
    )
    return replace(matrix, inputs=inputs)


def _groups(encoder: Any, index: int) -> dict[Any, int]:
    """Number a column's categories as an encoder does. The infrequent ones share the last number."""
    categories = encoder.categories_[index].tolist()
    listings: Sequence[Any] | None = getattr(encoder, "infrequent_categories_", None)
    infrequent = [] if listings is None or listings[index] is None else listings[index].tolist()
    is_rare = dict.fromkeys(map(_hashable, infrequent))
    frequent = [each for each in map(_hashable, categories) if each not in is_rare]
    return {each: number for number, each in enumerate(frequent)} | dict.fromkeys(is_rare, len(frequent))


def _hashable(category: Any) -> Any:
    """Return the category, with the one object np.nan for every NaN, so that a dict can find it."""
    return np.nan if category is not None and _is_missing(category) else category


def _encoded(given: Input, numbers: dict[Any, float], unseen: float, name: str) -> Input:
    if not given.is_untouched:
        raise unsupported(f'a {name} of "{given.column.name}" that follows a scaler or another encoder')
    # An imputer of NaN lets None through, which the encoder then knows as a category.
    stand_in = None if None in numbers else np.nan if given.fill is None else given.fill
    levels = {level: number for level, number in numbers.items() if not _is_missing(level)}
    return Input(given.column, coding=Coding(levels, numbers.get(stand_in, unseen), unseen))


def _one_hot_encoder(encoder: Any, matrix: Matrix) -> Matrix:
    inputs, infrequent = [], getattr(encoder, "infrequent_categories_", None)
    for index, given in enumerate(matrix.inputs):
        groups, dropped = _groups(encoder, index), encoder.drop_idx_
        last = max(groups.values())
        pools_unseen = encoder.handle_unknown in ("infrequent_if_exist", "warn")
        unseen = last if pools_unseen and infrequent and infrequent[index] is not None else None
        dropped_group = None if dropped is None or dropped[index] is None else dropped[index]
        if dropped_group is not None:
            dropped_group = groups[_hashable(encoder.categories_[index].tolist()[dropped_group])]
        for group in range(last + 1):
            if group != dropped_group:
                numbers = {level: float(own == group) for level, own in groups.items()}
                inputs.append(_encoded(given, numbers, float(group == unseen), "OneHotEncoder"))
    return Matrix(inputs, encoder.sparse_output)


def ordinal_encoder(encoder: Any, matrix: Matrix) -> Matrix:
    if encoder.max_categories is not None or encoder.min_frequency is not None:
        raise unsupported("an OrdinalEncoder with max_categories or min_frequency")
    unseen = float(encoder.unknown_value) if encoder.handle_unknown == "use_encoded_value" else np.nan
    inputs = []
    for index, given in enumerate(matrix.inputs):
        numbers = {level: float(number) for level, number in _groups(encoder, index).items()}
        numbers |= {np.nan: float(encoder.encoded_missing_value)} if np.nan in numbers else {}
        inputs.append(_encoded(given, numbers, unseen, "OrdinalEncoder"))
    return Matrix(inputs)


_STEPS: dict[str, Callable[[Any, Matrix], Matrix]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _by_columns,
    "StandardScaler": _standard_scaler,
    "MinMaxScaler": _min_max_scaler,
    "MaxAbsScaler": _max_abs_scaler,
    "RobustScaler": _robust_scaler,
    "SimpleImputer": _imputer,
    "OneHotEncoder": _one_hot_encoder,
    "OrdinalEncoder": ordinal_encoder,
}
