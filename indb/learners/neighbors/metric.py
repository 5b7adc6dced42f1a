"""The distance between rows, in numpy and in SQL.

Rows are placed on a fine grid. Squared distances are then whole numbers that a double holds exactly, so training
and every engine find the same neighbours.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct

from indb.core.arrays import Array, Floats, Integers
from indb.data.columns.feature import Feature
from indb.data.encoding import Encoding, term_value
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

GRID = 2**15
"""The number of grid cells in one standard deviation of all the columns together."""
MAX_DEVIATIONS = 100.0
"""A coordinate is clipped to this many deviations, so that a squared distance stays under 2**46."""
ONE_HOT_LEVELS = 300


@dataclass(frozen=True)
class GridPoints:
    coordinates: Floats  # (points, terms that count)
    codes: Integers  # (points, categories that count)
    mismatches: Integers  # (categories that count,)

    def __len__(self) -> int:
        return len(self.coordinates)

    @cached_property
    def _factors(self) -> tuple[Floats, Floats, Integers]:
        """Return two matrices, (points, columns), whose product is the squared distance. It omits the categories with
        too many levels for one-hot columns, whose indexes are returned third."""
        lengths, ones = (self.coordinates**2).sum(axis=1, keepdims=True), np.ones((len(self), 1))
        sizes = self.codes.max(axis=0) + 1
        order = np.argsort(sizes, kind="stable")
        is_spelled = np.cumsum(sizes[order]) <= ONE_HOT_LEVELS
        hot = {i: self.codes[:, [i]] == np.arange(sizes[i]) for i in order[is_spelled]}
        left = [lengths, ones, -2 * self.coordinates, *(self.mismatches[i] * ~hot[i] for i in hot)]
        right = [ones, lengths, self.coordinates, *hot.values()]
        return np.hstack(left), np.hstack(right), order[~is_spelled]

    def between(self, these: Array | slice, those: Array | slice) -> Floats:
        """Return the squared distances between two sets of points, given by index, in the shape (these, those)."""
        left, right, wide = self._factors
        distances = left[these] @ right[those].T
        for index in wide:
            differs = self.codes[these, index, None] != self.codes[those, index]
            distances += differs * float(self.mismatches[index])
        return distances


class Metric(Struct):
    """The distance. A dense term's coordinate is round(factor * (value - centre) / deviation); a factor of 0 omits it."""

    is_learned: bool
    centres: list[float]
    deviations: list[float]
    factors: list[float]
    mismatches: list[int]
    """For each category, what two different levels add to the squared distance."""
    unit: float
    """The number of grid cells in a distance of 1."""

    @classmethod
    def weighted(cls, is_learned: bool, centres: Floats, deviations: Floats, weights: Floats) -> "Metric":
        """Make a metric whose `weights` multiply the squared differences: the dense terms' first, then the categories'."""
        weights = weights / weights[weights > 0].mean()
        unit, terms = math.floor(GRID / math.sqrt(weights.sum())), len(centres)
        factors = np.round(unit * np.sqrt(weights[:terms]), 2).tolist()
        mismatches = np.round(2 * unit**2 * weights[terms:]).astype(np.int64).tolist()
        return cls(is_learned, centres.tolist(), deviations.tolist(), factors, mismatches, float(unit))

    def check(self, encoding: Encoding) -> None:
        lengths = {len(self.centres), len(self.deviations), len(self.factors)}
        if lengths != {len(encoding.dense_terms) - 1} or len(self.mismatches) != len(encoding.categories):
            raise ValueError("the metric does not match the encoding")
        has_negative_weight = min([0, *self.factors, *self.mismatches]) < 0
        if encoding.products or min([self.unit, *self.deviations]) <= 0 or has_negative_weight:
            raise ValueError("a scale of the metric is not positive")
        if not 0 < sum(each * each for each in self.factors) + sum(self.mismatches) / 2 <= 1.01 * GRID**2:
            raise ValueError("the metric does not fit its grid")

    def points(self, dense: Floats, codes: Integers) -> GridPoints:
        scaled = np.clip((dense - self.centres) / self.deviations, -MAX_DEVIATIONS, MAX_DEVIATIONS)
        coordinates = np.floor(scaled * self.factors + 0.5)[:, np.flatnonzero(self.factors)]
        counted = np.flatnonzero(self.mismatches)
        return GridPoints(coordinates, codes[:, counted], np.array(self.mismatches, dtype=np.int64)[counted])

    def row(self, steps: ScoringSteps, encoding: Encoding, features: Sequence[Feature]) -> "GridRow":
        columns, coordinates = EncodedRow.of(steps, encoding, features, reused=True).columns, []
        terms = zip(encoding.dense_terms[1:], self.centres, self.deviations, self.factors, strict=True)
        for term, centre, deviation, factor in terms:
            standard = q.div(q.sub(term_value(term, columns), centre), deviation)
            scaled = q.least(q.greatest(standard, -MAX_DEVIATIONS), MAX_DEVIATIONS)
            coordinates += [q.cast(q.floor(q.add(q.mul(scaled, factor), 0.5)), "DOUBLE")] if factor else []
        coordinates = steps.add(coordinates, name="coordinates")
        length = q.total(q.mul(each, each) for each in coordinates)
        one, length = steps.add((q.cast(each, "DOUBLE") for each in (1.0, length)), name="length")
        codes = zip(encoding.categories, self.mismatches, strict=True)
        return GridRow([one, *coordinates], length, [columns[each.column] for each, cost in codes if cost])


@dataclass(frozen=True)
class GridRow:
    """The SQL for a row's point on the grid. `numbers` is a 1 followed by the coordinates."""

    numbers: list[q.Expr]
    squared_length: q.Expr
    codes: list[q.Expr]
