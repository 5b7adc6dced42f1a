"""Summarising the usual rows as small groups, and the SQL for a row's distance from them.

That approximates the distance to the nearest neighbours, without keeping a copy of any row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.data.encoding import Category, Encoding, term_value
from indb.data.encoding_batches import EncodedBatch
from indb.methods.clustering import kmeans
from indb.methods.clustering.mixture import first_greatest
from indb.methods.clustering.sampling import evenly_thinned
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.weighted_sums import WeightedSums

MAX_GROUPS = 64
MAX_GROUPS_TIMES_TERMS = 8_000
"""Each pair of a group and an encoded term is a constant in the scoring SQL."""
ROWS_PER_GROUP = 15
MIN_GROUP_ROWS = 5
COARSE_GROUPS = 8
SAMPLE_ROWS = 8_000
POWER = 4
"""Squared distances are averaged with the exponent -POWER, so that the nearest groups count most."""
MIN_VARIANCE = 1e-3
RARE_RATIO = 10
"""A level adds to the distance if it is this many times rarer than a typical row's level."""


class Groups(Struct):
    """Small k-means clusters of the usual rows. Each list has an item for each group."""

    centres: list[list[float]]
    shares: list[float]
    variances: list[float]
    """The mean squared distance of the group's rows from its centre."""
    unseen_share: float
    """The share of the rows that a level is taken to have if training never saw it."""

    def check(self, encoding: Encoding) -> None:
        if {len(self.shares), len(self.variances)} != {len(self.centres)}:
            raise ValueError("the groups do not match their centres")
        if encoding.products or set(map(len, self.centres)) != {encoding.width}:
            raise ValueError("the centres do not match the encoding")
        if min(self.unseen_share, *self.shares, *self.variances) <= 0:
            raise ValueError("a share or a variance is not positive")


def find_groups(
    sample: EncodedBatch, encoding: Encoding, table_rows: int, odd_share: float, random: np.random.Generator
) -> Groups:
    """Find the groups without the `odd_share` of the rows that lie farthest out, so that outliers get no group."""
    rows = _usual_rows(evenly_thinned(sample, SAMPLE_ROWS, random), odd_share, random)
    affordable = max(MAX_GROUPS_TIMES_TERMS // encoding.width, COARSE_GROUPS)
    points = kmeans.Points(rows)
    count = min(MAX_GROUPS, affordable, len(rows) // ROWS_PER_GROUP or 1)
    found = kmeans.lloyd(points, kmeans.seeds(points, count, random), 1e-3)
    sizes = np.bincount(found.labels, minlength=len(found.centres))
    centres = np.round(found.centres[sizes >= min(MIN_GROUP_ROWS, sizes.max())], 6)
    distances = points.squared_distances(centres)
    memberships = points.memberships(distances.argmin(axis=0), len(centres))
    weights = np.maximum(memberships.sum(axis=1), 1e-9)
    variances = memberships @ distances.min(axis=0) / weights + MIN_VARIANCE
    return Groups(centres.tolist(), (weights / weights.sum()).tolist(), variances.tolist(), 0.5 / table_rows)


def _usual_rows(rows: EncodedBatch, odd_share: float, random: np.random.Generator) -> EncodedBatch:
    """Drop the rows that are farthest from a few large clusters."""
    points = kmeans.Points(rows)
    coarse = kmeans.best_of(points, min(COARSE_GROUPS, math.ceil(len(rows) / 100)), 2, random)
    shares = np.bincount(coarse.labels, rows.weight, len(coarse.centres)) / rows.weight.sum()
    distances = points.squared_distances(coarse.centres[shares > odd_share]).min(axis=0)
    limit = np.quantile(distances, 1 - odd_share, weights=rows.weight, method="inverted_cdf")
    return rows.take(distances <= limit)


@dataclass(frozen=True)
class GroupedRow:
    """A row's distance from the groups, as SQL."""

    encoded: EncodedRow
    groups: Groups
    squared_distances: list[q.Expr]
    """For each group, the row's mean squared distance from that group's rows."""

    @classmethod
    def of(
        cls, steps: ScoringSteps, groups: Groups, encoding: Encoding, features: Sequence[Feature]
    ) -> "GroupedRow":
        row, centres = EncodedRow.of(steps, encoding, features, reused=True), np.array(groups.centres)
        numbers = [term_value(term, row.columns) for term in encoding.dense_terms[1:]]
        codes = [row.columns[category.column] for category in encoding.categories]
        rarities = (_rarity(row, category, groups.unseen_share) for category in encoding.categories)
        squared_length = q.total([*(q.mul(each, each) for each in numbers), float(len(codes)), *rarities])
        [length] = steps.add([q.cast(squared_length, "DOUBLE")], name="length")
        weights = np.vstack([np.ones(len(centres)), -2 * centres[:, 1 : 1 + len(numbers)].T])
        biases = (centres[:, 1:] ** 2).sum(axis=1) + groups.variances
        tables = [-2 * shares.T for shares in _level_shares(row, centres)]
        sums = WeightedSums([length, *numbers], weights, biases, codes, tables)
        distances = steps.dialect.weighted_sums(sums, steps.add)
        return cls(row, groups, steps.add((q.cast(each, "DOUBLE") for each in distances), name="distance"))

    def distance(self) -> q.Expr:
        pairs = zip(self.groups.shares, self.squared_distances, strict=True)
        nearness = q.total(
            q.mul(share, q.call("POWER", q.greatest(each, MIN_VARIANCE), float(-POWER)))
            for share, each in pairs
        )
        return q.call("POWER", nearness, -0.5 / POWER)

    def gaps(self, steps: ScoringSteps) -> dict[str, q.Expr]:
        """Return each column's part of the squared distance from the nearest centre."""
        row = self.encoded
        nearest, _ = first_greatest(steps, [q.sub(0.0, each) for each in self.squared_distances])
        gaps = column_gaps(row, np.array(self.groups.centres), nearest)
        for category in row.encoding.categories:
            name = row.features[category.feature].name
            gaps[name] = q.add(gaps[name], _rarity(row, category, self.groups.unseen_share))
        return gaps


def column_gaps(row: EncodedRow, centres: Floats, nearest: q.Expr) -> dict[str, q.Expr]:
    """Return each column's part of the squared distance from the centre whose index is `nearest`."""
    encoding, lookup = row.encoding, row.dialect.lookup
    parts: list[list[q.Expr]] = [[] for _ in row.features]
    for term, values in zip(encoding.dense_terms[1:], centres.T[1:].tolist(), strict=False):
        gap = q.sub(term_value(term, row.columns), lookup(nearest, values))
        parts[term[0].feature].append(q.mul(gap, gap))
    for category, shares in zip(encoding.categories, _level_shares(row, centres), strict=True):
        gaps = np.maximum(1 - 2 * shares + (shares**2).sum(axis=1, keepdims=True), 0)
        index = q.add(q.mul(nearest, shares.shape[1]), row.columns[category.column])
        parts[category.feature].append(lookup(index, gaps.ravel().tolist()))
    return {feature.name: q.total(each) for feature, each in zip(row.features, parts, strict=True)}


def _level_shares(row: EncodedRow, centres: Floats) -> list[Floats]:
    """For each category, return the centres' shares of its codes, in the shape (centres, codes)."""
    tables = []
    for category, span in zip(row.encoding.categories, row.encoding.spans(), strict=True):
        tables.append(np.zeros((len(centres), row.features[category.feature].other_code + 1)))
        tables[-1][:, category.codes] = centres[:, span]
    return tables


def _rarity(row: EncodedRow, category: Category, unseen_share: float) -> q.Expr:
    """Return what a rare level adds to a squared distance: as much as an equally rare value of a normal would."""
    shares = np.full(row.features[category.feature].other_code + 1, unseen_share)
    shares[category.codes] = np.maximum(category.shares, unseen_share)
    typical = np.square(category.shares).sum()
    rarities = 2 * np.log(np.maximum(typical / RARE_RATIO / shares, 1))
    return row.dialect.lookup(row.columns[category.column], rarities.tolist())
