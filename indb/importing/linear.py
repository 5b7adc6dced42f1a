"""Restating another library's linear model as weights on indb's encoding of a table's own columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.rounding import round_significant
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.spread import chunks
from indb.data.encoding import Category, Encoding, Number
from indb.data.rows.rows import Rows
from indb.importing.features import seen_by_code
from indb.importing.foreign import Input, Weights, in_single_precision
from indb.sqlgen import expr as q

RARELY_MISSING = 1e-9
"""The missing share of a column that has no missing value in the table, but has a term for one."""
LARGEST_MEASURED = 1e100


def restate_weights(
    weights: Weights, inputs: Sequence[Input], features: Sequence[Feature], sample: Rows
) -> tuple[Encoding, Floats]:
    """Return an encoding, and the weights on it in the shape (margins, terms)."""
    numbers, categories, intercepts = [], [], weights.intercepts.copy()
    slopes, flags, levels = list[Floats](), list[Floats](), list[Floats]()
    moments = _moments(features, sample)
    for index, feature in enumerate(features):
        own = [position for position, each in enumerate(inputs) if each.column.name == feature.name]
        coefficients, own_inputs = weights.coefficients[:, own], [inputs[position] for position in own]
        if feature.is_category:
            category, by_code = _category(index, feature, coefficients, own_inputs)
            categories.append(category)
            levels += list(by_code.T)
            continue
        number, (at_centre, slope, if_missing) = _number(
            index, feature, *moments[index], coefficients, own_inputs
        )
        numbers.append(number)
        intercepts += at_centre
        slopes.append(slope)
        flags += [if_missing] if number.missing_share else []
    return Encoding(numbers, categories), np.array([intercepts, *slopes, *flags, *levels]).T


def _moments(features: Sequence[Feature], rows: Rows) -> dict[int, tuple[float, float]]:
    """Return each number's mean and standard deviation."""
    found: dict[int, tuple[float, float]] = {}
    for chunk in chunks([index for index, each in enumerate(features) if not each.is_category]):
        raw = (features[index].number(rows.dialect) for index in chunk)
        values = [q.when(q.between(each, -LARGEST_MEASURED, LARGEST_MEASURED), each) for each in raw]
        [row] = rows.engine.rows(
            rows.select(q.call(name, each) for each in values for name in ("AVG", "STDDEV_POP"))
        )
        # Rounding hides the last bits of a parallel sum.
        figures = [round_significant(each or 0.0, 9) for each in row]
        found |= dict(zip(chunk, zip(figures[::2], figures[1::2], strict=True), strict=True))
    return found


def _number(
    index: int, feature: Feature, mean: float, deviation: float, coefficients: Floats, inputs: Sequence[Input]
) -> tuple[Number, tuple[Floats, Floats, Floats]]:
    """Return a number's encoding, and each margin's value at its centre, its slope, and its change where it is NULL."""
    fills = [float(each.fill) for each in inputs if each.fill is not None]
    # An imputed value that is a usual one serves as the mean, which spares the model a term that it did not have.
    centre = fills[0] if fills and abs(fills[0] - mean) <= deviation else mean
    scale = max(deviation, abs(centre) * 1e-3) or 1.0
    points = np.array([centre, centre + scale, np.nan])
    seen = np.array([_in_double_precision(each).seen(points) for each in inputs])
    seen[:, 2] = np.where(np.isnan(seen[:, 2]), seen[:, 0], seen[:, 2])  # its library would refuse the row
    at_centre, above, if_missing = (coefficients @ seen).T
    has_flag = not np.array_equal(seen[:, 2], seen[:, 0])
    missing_share = max(feature.missing_share, RARELY_MISSING) if has_flag else 0.0
    number = Number(index, centre, scale, centre, deviation, missing_share)
    return number, (at_centre, above - at_centre, if_missing - at_centre)


def _in_double_precision(given: Input) -> Input:
    return replace(given, steps=tuple(step for step in given.steps if step is not in_single_precision))


def _category(
    index: int, feature: Feature, coefficients: Floats, inputs: Sequence[Input]
) -> tuple[Category, Floats]:
    """Return a category's encoding, and each margin's weight for each of its codes."""
    present = (1 - feature.missing_share) / max(sum(feature.level_rows) + feature.pooled_rows, 1)
    shares = np.array(
        [feature.missing_share, *(rows * present for rows in [*feature.level_rows, feature.pooled_rows])]
    )
    by_code = coefficients @ np.array([seen_by_code(each, feature) for each in inputs])
    # A code that the library would refuse is left out, and so gets the mean weight.
    is_defined = ~np.isnan(by_code).any(axis=0)
    codes = [code for code in [*range(1, feature.other_code + 1), MISSING] if is_defined[code]]
    return Category(index, codes, (shares[codes] / (shares[codes].sum() or 1)).tolist()), by_code[:, codes]
