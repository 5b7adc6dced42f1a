"""k-means on a batch: k-means++ seeds, then Lloyd's iterations. Centres have the shape (clusters, terms)."""

from typing import NamedTuple

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.core.rounding import round_significant
from indb.data.encoding_batches import EncodedBatch

MAX_ITERATIONS = 300
DENSE_UP_TO_LEVELS_PER_CATEGORY = 8
SAME_POINT = 1e-12
"""A squared distance below this share of the row's squared length is rounding error, and counts as 0."""
MIN_CLUSTER_ROWS, MIN_CLUSTER_SHARE = 5, 0.02


class KmeansSolution(NamedTuple):
    centres: Floats
    labels: Integers
    """Each row's cluster."""
    inertia: float
    """The weighted sum of the squared distances to the nearest centre."""


class Points:
    """Encoded rows, prepared for computing their distances from centres."""

    def __init__(self, batch: EncodedBatch) -> None:
        if 0 < batch.levels <= DENSE_UP_TO_LEVELS_PER_CATEGORY * batch.slots.shape[1]:
            batch = EncodedBatch(batch.matrix(), batch.slots[:, :0], 0, batch.extras)
        self.batch, self.weight = batch, batch.weight
        self.squared_lengths: Floats = (batch.dense**2).sum(axis=0) + batch.slots.shape[1]

    def __len__(self) -> int:
        return len(self.batch)

    def vectors(self, rows: Integers) -> Floats:
        """Return some rows as dense vectors, in the shape (rows, terms)."""
        return self.batch.take(rows).matrix().T

    def squared_distances(self, centres: Floats) -> Floats:
        """Return each row's squared distance from each centre, in the shape (centres, rows)."""
        distances = self.batch.scores(-2 * centres)
        distances += (centres**2).sum(axis=1)[:, None]
        distances += self.squared_lengths
        distances *= distances > SAME_POINT * self.squared_lengths
        return distances

    def memberships(self, labels: Integers, clusters: int) -> Floats:
        """Return a (clusters, rows) matrix that has each row's weight in its own cluster, and 0 elsewhere."""
        return np.asarray((labels == np.arange(clusters)[:, None]) * self.weight)


def seeds(points: Points, clusters: int, random: np.random.Generator) -> Floats:
    """Choose starting centres by greedy k-means++. There are fewer than asked for if there are fewer distinct rows."""
    chosen = _draw_indexes(points.weight, 1, random)
    nearest = points.squared_distances(points.vectors(chosen))[0]
    while len(chosen) < clusters and nearest.any():
        candidates = _draw_indexes(points.weight * nearest, 2 + int(np.log(clusters)), random)
        after = np.minimum(points.squared_distances(points.vectors(candidates)), nearest)
        best = np.argmin(after @ points.weight)
        chosen, nearest = np.append(chosen, candidates[best]), after[best]
    return points.vectors(chosen)


def _draw_indexes(sizes: Floats, count: int, random: np.random.Generator) -> Integers:
    ends = np.cumsum(sizes)
    return np.asarray(np.searchsorted(ends, (1 - random.random(count)) * ends[-1]))


def lloyd(points: Points, centres: Floats, tolerance: float = 0.0) -> KmeansSolution:
    """Move the centres to their rows' means, until the inertia falls by no more than the share `tolerance`."""
    solution = None
    for _ in range(MAX_ITERATIONS):
        distances = points.squared_distances(centres)
        labels, nearest = distances.argmin(axis=0), distances.min(axis=0)
        before, solution = solution, KmeansSolution(centres, labels, float(nearest @ points.weight))
        if before and before.inertia - solution.inertia <= tolerance * solution.inertia:
            break
        totals = points.batch.totals(points.memberships(labels, len(centres)))
        if len(empty := np.flatnonzero(totals[:, 0] == 0)):
            totals[empty] = points.vectors(np.argsort(-nearest, kind="stable")[: len(empty)])
        centres = totals / totals[:, :1]  # the first term is the constant 1
    assert solution is not None
    return solution


def has_tiny_cluster(labels: Integers, clusters: int, weight: Floats) -> bool:
    """Whether some cluster is only a few odd rows: too few both by their count and by their share of the weight."""
    rows = np.bincount(labels, minlength=clusters)
    shares = np.bincount(labels, weight / weight.sum(), clusters)
    return bool(((rows < MIN_CLUSTER_ROWS) & (shares < MIN_CLUSTER_SHARE)).any())


def best_of(points: Points, clusters: int, restarts: int, random: np.random.Generator) -> KmeansSolution:
    tries = (lloyd(points, seeds(points, clusters, random), 1e-4) for _ in range(restarts))
    return min(tries, key=lambda each: round_significant(each.inertia, 10))
