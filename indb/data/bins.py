"""Cutting numbers into bins, and making the work table of bin codes that trees and counts are computed from."""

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
from indb.sqlgen.kinds import TEMPORAL, Kind

MAX_BINS = 255
"""With one more code for missing values, every code fits in a byte."""


@dataclass(frozen=True)
class Bins:
    """The bins of a number. Codes start at 1, and code k holds the values above edges[k - 2] and up to edges[k - 1]."""

    edges: Floats
    values: Floats | None = None
    """The one value in each bin, if every training value has a bin of its own."""

    def threshold(self, code: int, kind: Kind) -> float:
        """Return the upper end of a bin. Between two listed values, it is a round number near the middle."""
        if self.values is None:
            return float(self.edges[code - 1])
        low, high = self.values[code - 1 : code + 1].tolist()
        quarter = high / 4 - low / 4
        if kind in TEMPORAL:
            return midpoint(low, high, kind)
        return short_between(low + quarter, high - quarter, kind)


def make_bins(spread: Spread, kind: Kind, max_bins: int | None = None, observed: bool = False) -> Bins:
    """Give each value a bin if the spread lists them all, or else make bins of about equal size.

    With `observed`, the edges are values of the data instead of round numbers.
    """
    lows, highs = spread.lows, spread.highs
    if len(lows) == spread.distinct and (max_bins is None or spread.distinct <= max_bins):
        return Bins(midpoints(lows), lows)
    ends = bin_ends(spread.counts, max_bins or MAX_BINS)
    if observed:
        return Bins(highs[ends])
    # To find a round value, an edge may move into the range of the run on either side, but never past a common value.
    edges = {short_between(float(lows[end]), float(highs[end + 1]), kind) for end in ends}
    return Bins(np.array(sorted(edges)))


def bin_ends(counts: Integers, max_bins: int) -> list[int]:
    """Return the index of each bin's last run, except for the last bin. A run that would fill a bin gets its own."""
    heavy = np.zeros(len(counts), dtype=bool)
    while True:
        size = counts[~heavy].sum() / max(max_bins - 2 * heavy.sum(), 1)
        grown = heavy | (counts >= size)
        if grown.sum() == heavy.sum() or 2 * grown.sum() >= max_bins:
            break
        heavy = grown
    filled = np.cumsum(np.where(heavy, 0, counts)) / max(size, 1) + 1e-9
    closes = (np.diff(np.floor(filled), prepend=0) > 0) | heavy | np.append(heavy[1:], False)
    return [int(end) for end in np.flatnonzero(closes[:-1])[: max_bins - 1]]


def code_column(index: int) -> str:
    return f"code{index}"


def code_count(feature: Feature, bins: Bins | None) -> int:
    """Return the number of the feature's codes, including the one for missing values."""
    return feature.other_code + 1 if bins is None else len(bins.edges) + 2


def coded_table(
    rows: Rows, features: Sequence[Feature], bins: Sequence[Bins | None], extras: Mapping[str, q.Expr]
) -> exp.Table:
    """Create a work table with each feature's code in its `code_column`, and the extra columns."""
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
