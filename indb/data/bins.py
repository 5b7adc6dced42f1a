"""Numbers cut into bins, and the work table of codes that trees and counts are taken from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats, Integers
from indb.data.columns.edges import midpoint, midpoints, short_between
from indb.data.columns.feature import Feature
from indb.data.columns.spread import Spread
from indb.data.rows.rows import Rows
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import TEMPORAL, Kind

MAX_BINS = 255
"""With the code for missing values, a bin's code fits one byte."""


@dataclass(frozen=True)
class Bins:
    """Code k, from 1, holds the values above edges[k - 2] and up to edges[k - 1]."""

    edges: Floats
    values: Floats | None = None
    """Each bin's only value, where every training value has its own bin."""

    def threshold(self, code: int, kind: Kind) -> float:
        """Where the bin of this code ends. Between two listed values, it is a round one near the middle."""
        if self.values is None:
            return float(self.edges[code - 1])
        low, high = self.values[code - 1 : code + 1].tolist()
        quarter = high / 4 - low / 4
        return (
            midpoint(low, high, kind)
            if kind in TEMPORAL
            else short_between(low + quarter, high - quarter, kind)
        )


def make_bins(spread: Spread, kind: Kind, most: int | None = None, observed: bool = False) -> Bins:
    """A bin for each value where the spread lists them all, else bins of about equal size.

    `most` caps their number in both cases. With `observed`, edges are values of the data, not round ones.
    """
    lows, highs = spread.lows, spread.highs
    if len(lows) == spread.distinct and (most is None or spread.distinct <= most):
        return Bins(midpoints(lows), lows)
    ends = _bin_ends(spread.counts, most or MAX_BINS)
    if observed:
        return Bins(highs[ends])
    # An edge may wander into the runs beside it to find a round value, but never past a common value.
    edges = {short_between(float(lows[end]), float(highs[end + 1]), kind) for end in ends}
    return Bins(np.array(sorted(edges)))


def _bin_ends(counts: Integers, most: int) -> list[int]:
    """The last run of every bin but the last. A run as large as a bin is a bin, and the rest share out
    the bins that remain."""
    heavy = np.zeros(len(counts), dtype=bool)
    while True:
        size = counts[~heavy].sum() / max(most - 2 * heavy.sum(), 1)
        grown = heavy | (counts >= size)
        if grown.sum() == heavy.sum() or 2 * grown.sum() >= most:
            break
        heavy = grown
    filled = np.cumsum(np.where(heavy, 0, counts)) / max(size, 1) + 1e-9
    closes = (np.diff(np.floor(filled), prepend=0) > 0) | heavy | np.append(heavy[1:], False)
    return [int(end) for end in np.flatnonzero(closes[:-1])[: most - 1]]


def code_column(index: int) -> str:
    return f"code{index}"


def code_count(feature: Feature, bins: Bins | None) -> int:
    """How many codes the feature has, the one for missing values included."""
    return feature.other_code + 1 if bins is None else len(bins.edges) + 2


def coded_table(
    rows: Rows, features: Sequence[Feature], bins: Sequence[Bins | None], extras: Mapping[str, Expr]
) -> exp.Table:
    """A work table with each feature's code, in `code_column`s, and the extra columns."""
    columns = [q.named(value, name) for name, value in extras.items()]
    edges = {}
    for index, (feature, its_bins) in enumerate(zip(features, bins, strict=True)):
        if its_bins is None:
            value = rows.engine.dialect.code(feature.code(rows.dialect), feature.other_code)
        else:
            value = feature.raw_number(rows.dialect)
            edges[code_column(index)] = its_bins.edges
        columns.append(q.named(value, code_column(index)))
    return rows.engine.work.binned_table(rows.select(columns), edges, rows.count)
