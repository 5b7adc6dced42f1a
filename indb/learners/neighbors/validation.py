"""Choosing k and the weighting, by predicting cases from the others. Like the holdout, it honours groups and time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
from msgspec import Struct

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.learners.neighbors.index import pieces
from indb.learners.neighbors.metric import Points
from indb.learners.neighbors.options import Weighting
from indb.methods.folds import FOLDS

LADDER = (1, 2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 56, 80, 110, 150)
MAX_QUERIES = 5_000
MAX_VOTES = 300_000
RECALL_QUERIES = 200
NUMBERS = 2**16
"""A case's rank is its squared distance times this, plus its number, so that the first of equals comes first."""
MIN_SQUARED_DISTANCE = 0.25
"""In cells of the grid. An equal case outweighs the others thousands of times, but not without bound."""
POWERS: dict[Weighting, float] = {"uniform": 0.0, "distance": -0.5, "squared": -1.0}
"""Of the squared distance."""
BARRED = 2.0**46


class Trial(Struct):
    neighbors: int
    weighting: Weighting
    error: float
    """The squared error of the probabilities or the number, over that of a constant."""


class Neighbors(NamedTuple):
    """Of some queries, nearest first; each has the shape (queries, k)."""

    indexes: Integers
    distances: Floats
    """Squared; BARRED for a case that may not vote."""


class Validation:
    def __init__(self, columns: Mapping[str, Array], weights: Sequence[float], classes: int) -> None:
        """`columns` are the cases' `y` and their `fold_columns`."""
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
        """Shape (queries, cases). A case does not vote on itself, its copies or its group."""
        units = self.columns["draw"]
        return np.asarray((units[queries, None] != units[cases]) & self._is_reference[cases])

    def outcome_vectors(self, cases: Integers) -> Array:
        """Shape (cases, classes or 1), with a total variance of 1."""
        y = self._y[cases, None]
        return ((y == np.arange(self._classes) if self._classes else y) / self._deviation).astype(np.float32)

    def _nearest(self, points: Points, queries: Integers, among: Integers, count: int) -> Neighbors:
        distances = np.where(self.may_vote(queries, among), points.between(queries, among), BARRED)
        ranks = distances.astype(np.int64) * NUMBERS + among
        ranks = np.sort(np.partition(ranks, count - 1, axis=1)[:, :count], axis=1)
        return Neighbors(ranks % NUMBERS, (ranks // NUMBERS).astype(float))

    def search(
        self, points: Points, cells: Integers, lists: Integers, count: int
    ) -> tuple[Integers, Neighbors]:
        """Some queries and their neighbours, found as scoring finds them."""
        queries = self.queries[::-1][: min(MAX_QUERIES, MAX_VOTES // (self._classes or 1))]
        indexes, distances = np.zeros((len(queries), count), dtype=np.int64), np.zeros((len(queries), count))
        for cell, among in enumerate(lists):
            for piece in pieces(np.flatnonzero(cells[queries] == cell), len(among)):
                indexes[piece], distances[piece] = self._nearest(points, queries[piece], among, count)
        return queries, Neighbors(indexes, distances)

    def recall(self, points: Points, queries: Integers, found: Neighbors, count: int) -> float:
        """The share of the nearest cases that the index found."""
        every, few = np.arange(len(points)), queries[:RECALL_QUERIES]
        exact = [
            self._nearest(points, piece, every, count).distances for piece in pieces(few, 3 * len(every))
        ]
        return round(float((found.distances[: len(few), :count] <= np.vstack(exact)[:, -1:]).mean()), 4)

    def trials(
        self, queries: Integers, found: Neighbors, ladder: Sequence[int], weighting: Weighting | None
    ) -> list[Trial]:
        actual, width, trials = self.outcome_vectors(queries), self._classes or 1, []
        counts = self.weights[queries] * (found.distances[:, 0] < BARRED)
        starts, y = width * np.arange(len(queries))[:, None], self._y[found.indexes]
        for name in [weighting] if weighting else get_args(Weighting):
            votes = (
                self.weights[found.indexes]
                * np.maximum(found.distances, MIN_SQUARED_DISTANCE) ** POWERS[name]
            )
            votes[found.distances == BARRED] = 0
            slots, amounts = (starts + y, votes) if self._classes else (starts + 0 * found.indexes, votes * y)
            sums = np.zeros(actual.size)
            for before, count in zip([0, *ladder], ladder, strict=False):
                sums += np.bincount(
                    slots[:, before:count].ravel(), amounts[:, before:count].ravel(), actual.size
                )
                totals = np.maximum(votes[:, :count].sum(axis=1, keepdims=True), 1e-300) * self._deviation
                errors = ((sums.reshape(actual.shape) / totals - actual) ** 2).sum(axis=1)
                trials.append(Trial(count, name, round(float(errors @ counts / (counts.sum() or 1)), 6)))
        return trials
