"""The sandwich estimate of the weights' covariance, for rows that are weighted, resampled or in groups.

The inverse hessian takes every unit of weight for an independent observation. The sandwich measures how much
the gradient really varies from one row, or one cluster of rows, to the next.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import scipy

from indb.core.arrays import Flags, Floats
from indb.data.encoding_batches import BATCH_VALUES, EncodedRows
from indb.data.rows.rows import Rows
from indb.methods.linear.batch_passes import BatchPasses
from indb.methods.linear.families import Loss
from indb.sqlgen import expr as q

MIN_CLUSTERS = 20
MIN_CLUSTERS_OF_A_TERM = 5
"""If a term occurs in fewer clusters, the fit absorbs their errors, and its standard error is far too small."""


@dataclass(frozen=True)
class Sandwich:
    root: Floats
    """A root of the weights' covariance, which is root.T @ root."""
    clusters: int
    """The number of clusters, or 0 if the rows are independent."""
    scarce: Flags
    """For each term, whether too few clusters have it."""


def sandwich(encoded: EncodedRows, loss: Loss, weights: Floats, bread: Floats) -> Sandwich | None:
    """Return the sandwich estimate, or None if the rows need none. bread.T @ bread is the inverse hessian."""
    rows, clusters, scarce = encoded.rows, 0, np.zeros(weights.shape[1], dtype=bool)
    if rows.cluster is not None:
        encoded = replace(encoded, extras={**encoded.extras, "cluster": rows.draw("clusters", rows.cluster)})
    elif rows.weight is None:
        return None
    passes = BatchPasses(encoded, loss, rows.count, rows.engine.progress)
    if rows.cluster is not None:
        starts = _cluster_starts(rows, BATCH_VALUES // weights.size)
        gradients, sizes = _sum_by_cluster(passes, weights, starts)
        clusters = int(np.count_nonzero(sizes[:, 0]))
        scarce = (sizes > 0).sum(axis=0) < MIN_CLUSTERS_OF_A_TERM
        meat = gradients.T @ gradients * clusters / max(clusters - 1, 1) * (rows.count - 1) / rows.count
    else:
        meat = _sum_by_row(passes, weights)
    meat *= rows.count / max(rows.count - len(bread) / max(len(weights) - 1, 1), 1)
    eigenvalues, eigenvectors = np.linalg.eigh(bread @ meat @ bread.T)
    return Sandwich((eigenvectors * np.sqrt(eigenvalues.clip(min=0))).T @ bread, clusters, scarce)


def _sum_by_row(passes: BatchPasses, weights: Floats) -> Floats:
    """Return the sum of the outer products of the rows' gradients."""
    meat = np.zeros(weights.shape * 2)
    for batch, found in passes.derivatives(weights):
        row_gradients = found.gradient * batch.weight
        for first, second in combinations_with_replacement(range(len(weights)), 2):
            factors = row_gradients[first] * row_gradients[second]
            meat[first, :, second] += batch.gram(factors.clip(min=0)) - batch.gram(-factors.clip(max=0))
            meat[second, :, first] = meat[first, :, second]
    return meat.reshape(weights.size, -1)


def _cluster_starts(rows: Rows, limit: int) -> Floats:
    """Return the random draw that identifies each cluster. Too many are pooled into ranges, which stay independent."""
    draw = q.column("draw")
    drawn = rows.select([q.named(rows.draw("clusters", rows.cluster), draw.name)])
    [draws] = rows.engine.arrays(q.select([draw], drawn, group_by=[draw], limit=limit + 1))
    return np.sort(draws).astype(np.float64) if len(draws) <= limit else np.arange(limit) / limit


def _sum_by_cluster(passes: BatchPasses, weights: Floats, starts: Floats) -> tuple[Floats, Floats]:
    """Return each cluster's gradient, (clusters, outputs * terms), and its terms' sums of squares, (clusters, terms)."""
    gradients, sizes = np.zeros((len(starts), *weights.shape)), np.zeros((len(starts), weights.shape[1]))
    for batch, found in passes.derivatives(weights):
        cluster = np.searchsorted(starts, batch.extras["cluster"], side="right") - 1
        cells = cluster, np.arange(len(batch))
        members = scipy.sparse.csr_array((np.ones(len(batch)), cells), (len(starts), len(batch)))
        sizes += batch.totals(members, squared=True)
        for output, row_gradients in enumerate(found.gradient * batch.weight):
            gradients[:, output] += batch.totals(scipy.sparse.csr_array(members * row_gradients))
    return gradients.reshape(len(starts), -1), sizes
