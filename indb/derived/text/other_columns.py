"""The table's other columns as a sparse additive design, so that words are credited only with what those do not say."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature

KNOTS = 8
"""A number's effect is a broken line through this many of its quantiles."""


def additive_design(features: Sequence[Feature], values: Sequence[Floats], row_count: int) -> csr_array:
    """Return a column of ones, a column for each level, and one for each knot. `values` holds numbers or levels' codes."""
    columns, entries, width = [np.zeros(row_count, np.int32)], [np.ones(row_count, np.float32)], 1
    for feature, value in zip(features, values, strict=True):
        is_present = np.isfinite(value)
        if feature.is_category:
            positions, size = value, feature.other_code + 1
        elif is_present.any():
            knots = np.unique(np.quantile(value[is_present], np.linspace(0.01, 0.99, KNOTS), method="lower"))
            positions = np.where(is_present, np.interp(value, knots, np.arange(len(knots))), len(knots))
            size = len(knots) + 1
        else:
            continue
        below, fraction = np.divmod(positions, 1)
        columns += [(width + each).astype(np.int32) for each in (below, np.ceil(positions))]
        entries += [each.astype(np.float32) for each in (1 - fraction, fraction)]
        width += size
    rows = np.tile(np.arange(row_count, dtype=np.int32), len(columns))
    return csr_array((np.concatenate(entries), (rows, np.concatenate(columns))), shape=(row_count, width))
