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
"""With fewer, the fit absorbs the clusters' errors, and the estimate is far too small."""


@dataclass(frozen=True)
class Sandwich:
    root: Floats
    """root.T @ root is the covariance."""
    clusters: int
    """0 where the rows are independent."""
    scarce: Flags
    """Shape (terms,): those that too few clusters have."""


def sandwich(encoded: EncodedRows, loss: Loss, weights: Floats, bread: Floats) -> Sandwich | None:
    """None for plain rows, which need none. bread.T @ bread is the inverse hessian at the weights."""
    rows, clusters, scarce = encoded.rows, 0, np.zeros(weights.shape[1], dtype=bool)
    if rows.is_grouped:
        encoded = replace(encoded, extras={**encoded.extras, "cluster": rows.draw("clusters", rows.unit)})
    elif rows.weight is None:
        return None
    passes = BatchPasses(encoded, loss, rows.count, rows.engine.progress)
    if rows.is_grouped:
        gradients, sizes = _by_cluster(passes, weights, _cluster_starts(rows, BATCH_VALUES // weights.size))
        clusters = int(np.count_nonzero(sizes[:, 0]))
        scarce = (sizes > 0).sum(axis=0) < MIN_CLUSTERS_OF_A_TERM
        meat = gradients.T @ gradients * clusters / max(clusters - 1, 1) * (rows.count - 1) / rows.count
    else:
        meat = _by_row(passes, weights)
    meat *= rows.count / max(rows.count - len(bread) / max(len(weights) - 1, 1), 1)
    eigenvalues, eigenvectors = np.linalg.eigh(bread @ meat @ bread.T)
    return Sandwich((eigenvectors * np.sqrt(eigenvalues.clip(min=0))).T @ bread, clusters, scarce)


def _by_row(passes: BatchPasses, weights: Floats) -> Floats:
    """The sum of the outer products of the rows' gradients."""
    meat = np.zeros(weights.shape * 2)
    for batch, found in passes.derivatives(weights):
        row_gradients = found.gradient * batch.weight
        for first, second in combinations_with_replacement(range(len(weights)), 2):
            factors = row_gradients[first] * row_gradients[second]
            meat[first, :, second] += batch.gram(factors.clip(min=0)) - batch.gram(-factors.clip(max=0))
            meat[second, :, first] = meat[first, :, second]
    return meat.reshape(weights.size, -1)


def _cluster_starts(rows: Rows, most: int) -> Floats:
    """Each unit's draw. Too many are pooled by ranges of draws, which are as independent as the units."""
    draw = q.column("draw")
    drawn = rows.select([q.named(rows.draw("clusters", rows.unit), draw.name)])
    [draws] = rows.engine.arrays(q.select([draw], drawn, group_by=[draw], limit=most + 1))
    return np.sort(draws).astype(np.float64) if len(draws) <= most else np.arange(most) / most


def _by_cluster(passes: BatchPasses, weights: Floats, starts: Floats) -> tuple[Floats, Floats]:
    """The gradients, (clusters, outputs * terms), and the terms' sums of squares, (clusters, terms)."""
    gradients, sizes = np.zeros((len(starts), *weights.shape)), np.zeros((len(starts), weights.shape[1]))
    for batch, found in passes.derivatives(weights):
        cluster = np.searchsorted(starts, batch.extras["cluster"], side="right") - 1
        members = scipy.sparse.csr_array(
            (np.ones(len(batch)), (cluster, np.arange(len(batch)))), (len(starts), len(batch))
        )
        sizes += batch.totals(members, squared=True)
        for output, row_gradients in enumerate(found.gradient * batch.weight):
            gradients[:, output] += batch.totals(scipy.sparse.csr_array(members * row_gradients))
    return gradients.reshape(len(starts), -1), sizes
