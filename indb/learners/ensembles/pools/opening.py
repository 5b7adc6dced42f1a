"""Binning an ensemble's rows, and choosing where they are counted."""

import numpy as np

from indb.core.arrays import Floats
from indb.data.bins import Bins
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.ensembles.pools.batch_pool import fetch_pool
from indb.learners.ensembles.pools.pool import PRIME, Pool
from indb.learners.ensembles.pools.sql_pool import SqlPool
from indb.methods.counting.preparation import sql_counter
from indb.methods.counting.sql_counter import SqlCounter
from indb.methods.counting.statistics import Statistics
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr

MAX_BATCH_BYTES = 400_000_000


def batch_rows(training: Training, outputs: int) -> int:
    """Return how many rows fit in one batch, with their codes and with a score and gradients for each output."""
    code_bytes = 1 if all(feature.other_code < 256 for feature in training.features) else 2
    return MAX_BATCH_BYTES // (code_bytes * len(training.features) + 40 + 32 * outputs)


def coded_rows(
    training: Training,
    rows: Rows,
    statistics: Statistics,
    max_bins: int,
    part: Expr | None,
    cluster: Expr | None = None,
) -> SqlCounter:
    """Bin the rows into a work table that has the columns of a pool."""
    draws = {"draw": rows.draw("ensemble"), "cluster": cluster}
    extras = {
        name: q.cast(q.floor(q.mul(each, float(PRIME))), "INTEGER") for name, each in draws.items() if each
    }
    extras["part"] = training.engine.dialect.code(part or q.literal(0), 1)
    # An ensemble splits only at bin edges, so that one list of them serves all its trees.
    bins = [each and Bins(each.edges) for each in training.bins(max_bins)]
    return sql_counter(training, rows, bins, statistics, extras)


def open_pool(
    training: Training,
    rows: Rows,
    statistics: Statistics,
    max_bins: int,
    *,
    part: Expr | None,
    cluster: Expr | None = None,
    outputs: int = 0,
    sql_only: bool,
) -> Pool:
    """Bin the rows into a pool. `cluster` is a draw shared by rows that are sampled together. A forest has 0 `outputs`."""
    coded = coded_rows(training, rows, statistics, max_bins, part, cluster)
    if not sql_only and rows.count <= batch_rows(training, outputs):
        return fetch_pool(coded, has_clusters=cluster is not None, by_rows=outputs == 0)
    if not sql_only:
        training.notes.append(
            "The rows are too many for one batch, so the database counted them, which takes longer."
        )
    return SqlPool(coded, has_clusters=cluster is not None)


def base_scores(pool: Pool, outputs: int) -> Floats:
    """Return the scores that boosting starts from: the mean, the log odds, or the logarithm of each class's rate."""
    means = pool.statistics.means(pool.totals())[-outputs:, 0]
    if not pool.statistics.classes:
        return means
    means = np.clip(means, 1e-6, 1 - 1e-6)
    return np.log(means if outputs > 1 else means / (1 - means))
