"""Hierarchical shrinkage, which pulls each node's estimate toward its parent's."""

import numpy as np

from indb.core.arrays import Floats
from indb.methods.counting.statistics import ROWS, TINY
from indb.methods.growth.grown import Grown


def shrunk_means(grown: Grown, stats: Floats, shrinkage: float) -> Floats:
    """Return each node's estimate. Each step away from the parent's is damped, more so if few rows show it.

    A step is as uncertain as the smaller side of its split. A node without rows takes its parent's estimate.
    """
    means = grown.statistics.means(stats)
    values = means.copy()
    for level in grown.levels[1:]:
        parent = grown.parent[level]
        rows, above = stats[ROWS, level], values[:, parent]
        # The effective size of the step: the number of rows at which an even split would be as certain as this one.
        evidence = 4 * rows * np.maximum(1 - rows / np.maximum(stats[ROWS, parent], TINY), 0)
        damping = evidence / np.maximum(evidence + shrinkage, TINY)
        own = above + (means[:, level] - means[:, parent]) * damping
        if grown.statistics.classes:  # a full step after a damped one can overshoot
            own = np.maximum(own, above * shrinkage / np.maximum(4 * rows + shrinkage, TINY))
            own /= np.maximum(own.sum(axis=0), TINY)
        values[:, level] = own
    return values if shrinkage else np.where(stats[ROWS] > 0, means, values)
