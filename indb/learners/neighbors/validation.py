"""Choosing k and the weighting, by predicting cases from the others. Like the holdout, it honours groups and time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
from msgspec import Struct

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.learners.neighbors.index import pieces
from indb.learners.neighbors.metric import GridPoints
from indb.learners.neighbors.options import Weighting
from indb.methods.folds import FOLDS

K_VALUES = (1, 2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 56, 80, 110, 150)
MAX_QUERIES = 5_000
MAX_VOTES = 300_000
RECALL_QUERIES = 200
RANK_FACTOR = 2**16
"""A case's rank is its squared distance times this, plus its number, so that ties go to the earlier case."""
MIN_SQUARED_DISTANCE = 0.25
"""A floor, in grid cells, so that an identical case outweighs the others thousands of times but not infinitely."""
POWERS: dict[Weighting, float] = {"uniform": 0.0, "distance": -0.5, "squared": -1.0}
"""Each weighting's vote, as a power of the squared distance."""
BARRED = 2.0**46


class NeighborTrial(Struct):
    neighbors: int
    weighting: Weighting
    error: float
    """The squared error of the probabilities or the number, relative to that of a constant."""


class Neighbors(NamedTuple):
    """The neighbours of some queries, nearest first. Both arrays have the shape (queries, k)."""

    indexes: Integers
    distances: Floats
    """The squared distances; BARRED for a case that may not vote."""


class Validation:
    def __init__(self, columns: Mapping[str, Array], weights: Sequence[float], classes: int) -> None:
        """Set up validation among the cases. `columns` holds their `y` and their `fold_columns`."""
        self.columns, self._classes, y = columns, classes, columns["y"]
        self.weights = np.array(weights or np.ones(len(y)))
        self.queries = self.references = np.arange(len(y))
        if "time" in columns:
            start = np.quantile(columns["time"], 1 - 1 / FOLDS, method="higher")
            self.queries = np.flatnonzero(columns["time"] >= start)
            self.references = np.flatnonzero(columns["unit_time"] < start)
        self._is_reference = np.isin(np.arange(len(y)), self.references)
        self.is_possible = bool(len(self.references) and np.ptp(columns["draw"]) and np.ptp(y))
        if classes:
            self._y, rates = y, np.bincount(y, self.weights) / self.weights.sum()
            self._deviation = float(np.sqrt(max(1 - rates @ rates, 1e-12)))
        else:
            self._y = (y - np.average(y, weights=self.weights)) / (np.ptp(y) or 1.0)
            self._deviation = float(np.sqrt(np.average(self._y**2, weights=self.weights))) or 1.0

    def may_vote(self, queries: Integers, cases: Integers) -> Flags:
        """Return which cases may vote on each query, (queries, cases). None votes on itself, its copies or its group."""
        units = self.columns["draw"]
        return np.asarray((units[queries, None] != units[cases]) & self._is_reference[cases])

    def outcome_vectors(self, cases: Integers) -> Array:
        """Return the outcomes as vectors, (cases, classes or 1), scaled to a total variance of 1."""
        y = self._y[cases, None]
        return ((y == np.arange(self._classes) if self._classes else y) / self._deviation).astype(np.float32)

    def _nearest(self, points: GridPoints, queries: Integers, among: Integers, count: int) -> Neighbors:
        distances = np.where(self.may_vote(queries, among), points.between(queries, among), BARRED)
        ranks = distances.astype(np.int64) * RANK_FACTOR + among
        ranks = np.sort(np.partition(ranks, count - 1, axis=1)[:, :count], axis=1)
        return Neighbors(ranks % RANK_FACTOR, (ranks // RANK_FACTOR).astype(float))

    def search(
        self, points: GridPoints, cells: Integers, lists: Integers, count: int
    ) -> tuple[Integers, Neighbors]:
        """Return a sample of queries and their neighbours, found through the index as scoring finds them."""
        queries = self.queries[::-1][: min(MAX_QUERIES, MAX_VOTES // (self._classes or 1))]
        indexes, distances = np.zeros((len(queries), count), dtype=np.int64), np.zeros((len(queries), count))
        for cell, among in enumerate(lists):
            for piece in pieces(np.flatnonzero(cells[queries] == cell), len(among)):
                indexes[piece], distances[piece] = self._nearest(points, queries[piece], among, count)
        return queries, Neighbors(indexes, distances)

    def recall(self, points: GridPoints, queries: Integers, found: Neighbors, count: int) -> float:
        """Return the share of the true nearest cases that the index found."""
        every, few = np.arange(len(points)), queries[:RECALL_QUERIES]
        parts = pieces(few, 3 * len(every))
        exact = [self._nearest(points, part, every, count).distances for part in parts]
        return round(float((found.distances[: len(few), :count] <= np.vstack(exact)[:, -1:]).mean()), 4)

    def trials(
        self, queries: Integers, found: Neighbors, k_values: Sequence[int], weighting: Weighting | None
    ) -> list[NeighborTrial]:
        actual, width, trials = self.outcome_vectors(queries), self._classes or 1, []
        counts = self.weights[queries] * (found.distances[:, 0] < BARRED)
        starts, y = width * np.arange(len(queries))[:, None], self._y[found.indexes]
        for name in [weighting] if weighting else get_args(Weighting):
            nearness = np.maximum(found.distances, MIN_SQUARED_DISTANCE) ** POWERS[name]
            votes = self.weights[found.indexes] * nearness
            votes[found.distances == BARRED] = 0
            slots, amounts = (starts + y, votes) if self._classes else (starts + 0 * found.indexes, votes * y)
            sums = np.zeros(actual.size)
            for before, count in zip([0, *k_values], k_values, strict=False):
                added = slice(before, count)
                sums += np.bincount(slots[:, added].ravel(), amounts[:, added].ravel(), actual.size)
                totals = np.maximum(votes[:, :count].sum(axis=1, keepdims=True), 1e-300) * self._deviation
                errors = ((sums.reshape(actual.shape) / totals - actual) ** 2).sum(axis=1)
                mean_error = float(errors @ counts / (counts.sum() or 1))
                trials.append(NeighborTrial(count, name, round(mean_error, 6)))
        return trials
