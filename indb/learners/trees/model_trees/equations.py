"""Fitting, simplifying, pruning and smoothing M5's equations, from each node's sums of cross-products."""

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.learners.trees.model_trees.predictor import Term
from indb.methods.counting.statistics import TINY
from indb.methods.growth.grown import Grown

RIDGE = 1e-6
PENALTY = 2


def fit_and_prune(
    grown: Grown, terms: list[Term], products: Floats, sizes: Floats, prunes: bool
) -> tuple[Floats, Flags]:
    """Return each node's equation, and which splits to keep. An equation uses the columns that are tested below its node,
    and replaces the subtree if it is no worse. `sizes` has each node's number of independent rows."""
    equations = np.zeros((len(grown), len(terms) + 1))
    tested = np.zeros((len(grown), len(terms)), dtype=bool)
    owners = np.array([term.feature for term in terms])
    errors, parameters, kept = np.zeros(len(grown)), np.zeros(len(grown)), grown.is_split
    for node in reversed(range(len(grown))):
        children, rows = grown.children(node), sizes[node]
        if children:
            tested[node] = tested[children].any(axis=0) | (owners == grown.splits[node].feature)
        equations[node], errors[node] = _simplest_equation(products[node], np.flatnonzero(tested[node]), rows)
        parameters[node] = 1 + np.count_nonzero(equations[node, 1:])
        if children:
            below, theirs = errors[children].sum(), parameters[children].sum() + 1
            as_leaf = _pessimistic(errors[node], rows, parameters[node])
            if prunes and (rows <= 2 or as_leaf <= _pessimistic(below, rows, theirs)):
                kept[node] = False
            else:
                errors[node], parameters[node] = below, theirs
    return equations, kept


def _pessimistic(squared_error: float, rows: float, parameters: float) -> float:
    """Return the training error, raised to allow for the number of parameters that were fitted."""
    factor = (rows + PENALTY * parameters) / (rows - parameters) if rows > parameters else 10
    return float(squared_error**0.5 * factor)


def _simplest_equation(products: Floats, allowed: Integers, rows: float) -> tuple[Floats, float]:
    """Fit by least squares, and drop terms while the estimated error falls. Return the equation and its squared error."""
    means = products[0] / max(products[0, 0], TINY)
    centred = products - np.outer(products[0], means)
    use = allowed + 1 if rows > 2 else allowed[:0]
    use = use[np.diagonal(centred)[use] > 1e-9 * np.diagonal(products)[use]]
    spread = np.sqrt(np.diagonal(centred)[use])
    inverse = np.linalg.inv(centred[np.ix_(use, use)] / np.outer(spread, spread) + RIDGE * np.eye(len(use)))
    slopes = inverse @ (centred[use, -1] / spread)
    floor = 1e-12 * max(centred[-1, -1], 0)
    error = max(centred[-1, -1] - slopes @ (centred[use, -1] / spread), floor)
    live = np.ones(len(use), dtype=bool)
    while count := int(live.sum()):
        costs = np.where(live, slopes**2 / np.maximum(np.diagonal(inverse), TINY), np.inf)
        weakest = int(costs.argmin())
        without_it = _pessimistic(error + costs[weakest], rows, count)
        if rows > count + 1 and without_it > _pessimistic(error, rows, count + 1):
            break
        error += costs[weakest]
        column = inverse[:, weakest] / inverse[weakest, weakest]
        slopes, inverse = slopes - column * slopes[weakest], inverse - np.outer(column, inverse[weakest])
        live[weakest] = False
    equation = np.zeros(len(products) - 1)
    equation[use[live]] = slopes[live] / spread[live]
    equation[0] = means[-1] - equation[1:] @ means[1:-1]
    return equation, float(error)


def smoothed(grown: Grown, node: int, equations: Floats, rows: Floats, strength: float) -> Floats:
    """Return a leaf's equation, blended with each ancestor's on the way up."""
    blend = equations[node]
    while node:
        parent = grown.parent[node]
        blend = (rows[node] * blend + strength * equations[parent]) / (rows[node] + strength)
        node = parent
    return np.asarray(blend)
