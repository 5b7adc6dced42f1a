"""The likelihoods of a column that already estimates a class's log odds, such as the score of a text.

A few coarse intervals would throw away its ranking of the rows, and the raw counts of fine ones are too noisy. So it
keeps its fine bins, and a logistic curve through their counts takes the place of those counts.
"""

import numpy as np

from indb.core.arrays import Floats
from indb.learners.bayes.predictor import ValueCounts

NEWTON_STEPS = 25


def fitted_counts(counts: Floats, edges: Floats, class_index: int) -> ValueCounts:
    """Return the weights that the curve expects. `counts` has the shape (bins, classes)."""
    centres = np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]])
    sizes, class_sizes = counts.sum(axis=1), counts.sum(axis=0)
    probabilities = _logistic_curve(centres, counts[:, class_index], sizes)
    # With more classes, each has a score of its own. If a score also spoke against the other classes, the same words
    # would count several times.
    fitted = np.outer(sizes * (1 - probabilities) if len(class_sizes) == 2 else sizes, class_sizes)
    fitted[:, class_index] = sizes * probabilities
    fitted *= class_sizes / np.maximum(fitted.sum(axis=0), 1e-300)
    return ValueCounts(fitted.tolist(), edges.tolist(), is_fitted=True)


def _logistic_curve(values: Floats, hits: Floats, sizes: Floats) -> Floats:
    """Return the fitted share of hits at each value. As in Platt's method, no row counts as certain."""
    hit_count, miss_count = hits.sum(), (sizes - hits).sum()
    targets = hits * (hit_count + 1) / (hit_count + 2) + (sizes - hits) / (miss_count + 2)
    design, coefficients = np.column_stack([np.ones(len(values)), values - values.mean()]), np.zeros(2)
    for _ in range(NEWTON_STEPS):
        shares = np.exp(-np.logaddexp(0, -design @ coefficients))
        hessian = design.T * (sizes * shares * (1 - shares)) @ design
        coefficients += np.linalg.lstsq(hessian, design.T @ (targets - sizes * shares))[0]
    return np.asarray(np.exp(-np.logaddexp(0, -design @ coefficients)))
