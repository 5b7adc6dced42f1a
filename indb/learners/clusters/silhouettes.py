"""Choosing how many clusters k-means makes, by the silhouette of a sample."""

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.data.encoding_batches import EncodedBatch
from indb.methods.clustering import kmeans
from indb.methods.clustering.sampling import evenly_thinned, thinned

ALWAYS_TRIED = 10
MAX_TRIED = 25
"""The most clusters to try. Past ALWAYS_TRIED, the search goes on only while the best silhouette reaches MIN_DISTINCT
and is among the last PATIENCE tried."""
PATIENCE = 3
MIN_DISTINCT = 0.25
"""Kaufman and Rousseeuw read a lower silhouette as no substantial structure."""
NEARLY_BEST = 0.9
"""A silhouette is nearly the best if it reaches this share of the best."""
TRIAL_ROWS = 4_000
TRIAL_RESTARTS = 4
JUDGED_ROWS = 1_500


class KmeansTrial(Struct):
    clusters: int
    explained_share: float
    silhouette: float


class Silhouettes:
    """The distances between some sampled rows, from which the silhouette of any centres is computed."""

    def __init__(self, sample: EncodedBatch, random: np.random.Generator) -> None:
        self._points = points = kmeans.Points(evenly_thinned(sample, JUDGED_ROWS, random))
        self._distances = np.sqrt(points.squared_distances(points.vectors(np.arange(len(points)))))

    def of(self, centres: Floats) -> float:
        """Return the mean over the rows of (b - a) / max(a, b), where a is a row's mean distance to the others in its
        cluster, and b that to the nearest other cluster. A row that is alone has 0."""
        points, rows = self._points, np.arange(len(self._points))
        labels: Integers = np.unique(points.squared_distances(centres).argmin(axis=0), return_inverse=True)[1]
        if not labels.any():
            return 0.0
        memberships = points.memberships(labels, labels.max() + 1)
        sums, sizes = memberships @ self._distances, memberships.sum(axis=1)
        has_others = np.bincount(labels)[labels] > 1
        within = sums[labels, rows] / np.maximum(sizes[labels] - points.weight, 1e-100)
        sums[labels, rows] = np.inf
        between = (sums / sizes[:, None]).min(axis=0)
        widths = has_others * (between - within) / np.maximum(np.maximum(within, between), 1e-100)
        return round(float(np.average(widths, weights=points.weight)), 9)


def ranked_centres(
    sample: EncodedBatch, silhouettes: Silhouettes, random: np.random.Generator
) -> tuple[list[Floats], list[KmeansTrial]]:
    """Try several numbers of clusters. Return the centres of each, the best silhouette first, and the trials. A trial
    that gives a few odd rows their own cluster is dropped."""
    points = kmeans.Points(thinned(sample, TRIAL_ROWS, random))
    best = whole = kmeans.best_of(points, 1, 1, random)
    trials, centres, best_width = [], {}, -np.inf
    for count in range(2, MAX_TRIED + 1):
        solution = kmeans.best_of(points, count, TRIAL_RESTARTS, random)
        if len(solution.centres) < count:
            break
        if not kmeans.has_tiny_cluster(solution.labels, count, points.weight):
            width = silhouettes.of(solution.centres)
            trials.append(KmeansTrial(count, round(1 - solution.inertia / whole.inertia, 9), width))
            centres[count] = solution.centres
            if width > best_width:
                best, best_width = solution, width
        if count >= ALWAYS_TRIED and (best_width < MIN_DISTINCT or count >= len(best.centres) + PATIENCE):
            break
    ranked = sorted(trials, key=lambda each: -each.silhouette)
    return [centres[each.clusters] for each in ranked] or [whole.centres], trials


def nearly_best_counts(trials: list[KmeansTrial]) -> list[int]:
    """Return the numbers of clusters above the best one that have nearly its silhouette, the largest first.

    Irrelevant columns add to every distance, so the silhouette alone would merge groups that are plainly separate.
    """
    best = max(trials, key=lambda each: each.silhouette)
    near = (each.clusters for each in trials if each.silhouette >= NEARLY_BEST * best.silhouette)
    return sorted((count for count in near if count > best.clusters), reverse=True)
