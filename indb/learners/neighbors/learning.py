"""Learning how much each column counts in the distance, by neighbourhood components analysis.

Each case takes the mean outcome of the others, weighted by exp(-squared distance). Adam moves the logarithms of the
columns' weights so as to lower the squared error of those means.
"""

import math

import numpy as np

from indb.core.arrays import Array, Floats, Integers
from indb.learners.neighbors.validation import Validation

STEPS = 70
QUERIES = 96
REFERENCES = 1_500
RATE = 0.25
FIRST_TOTAL = 6.0
"""Half the mean squared distance at the start."""
PRIOR_VARIANCE = 1.0
"""The prior variance of a weight's logarithm around their mean. It keeps a small table's weights near each other."""
NEGLIGIBLE = 0.01
"""A column that adds less than this to half the mean squared distance is left out."""


def column_variances(values: Floats, codes: Integers) -> Floats:
    """Return the variance of each dense term, and then that of each category's one-hot terms together."""
    impurities = [1 - ((np.bincount(column) / len(column)) ** 2).sum() for column in codes.T]
    return np.append(values.var(axis=0), impurities)


def learn_weights(
    values: Floats, codes: Integers, validation: Validation, random: np.random.Generator
) -> Floats:
    """Learn a weight for each term and category, from values, (cases, terms), and codes, (cases, categories)."""
    variances = column_variances(values, codes)
    logs = np.full(len(variances), math.log(FIRST_TOTAL / (variances.sum() or 1.0)))
    if len(logs) == 1 or not variances.any() or not validation.is_possible:
        return np.ones(len(logs))
    single, small = values.astype(np.float32), np.ascontiguousarray(codes.T, dtype=np.int16)
    means, squares = np.zeros((2, len(logs)))
    for step in range(1, STEPS + 1):
        queries = random.permutation(validation.queries)[:QUERIES]
        references = random.permutation(validation.references)[:REFERENCES]
        gradient = _gradient(np.exp(logs), single, small, validation, queries, references)
        gradient += 2 * (logs - logs.mean()) / PRIOR_VARIANCE / len(values)
        means, squares = 0.8 * means + 0.2 * gradient, 0.95 * squares + 0.05 * gradient**2
        direction = means / (1 - 0.8**step) / (np.sqrt(squares / (1 - 0.95**step)) + 1e-5)
        logs -= RATE * min(1.0, 2 * (1 - step / (STEPS + 1))) * direction
    weights = np.exp(logs)
    parts = weights * variances
    return np.where(parts >= min(NEGLIGIBLE, parts.max() / 10), weights, 0)


def _gradient(
    weights: Floats,
    values: Array,
    codes: Array,
    validation: Validation,
    queries: Integers,
    references: Integers,
) -> Floats:
    """Return the relative squared error's gradient by the weights' logarithms. Here the codes are (categories, cases)."""
    own, others, terms = values[queries], values[references], values.shape[1]
    dense, costs = weights[:terms].astype(np.float32), (2 * weights[terms:]).astype(np.float32)
    # Shape (queries, references). A query's own squared length is left out, since it is the same for all references.
    closeness = (2 * dense * own) @ others.T - others**2 @ dense
    for cost, column in zip(costs, codes, strict=True):
        closeness += cost * (column[queries, None] == column[references])
    allowed = validation.may_vote(queries, references)
    closeness[~allowed] = -1e30
    shares = np.exp(np.maximum(closeness - closeness.max(axis=1, keepdims=True), -25))
    shares *= validation.weights[references].astype(np.float32)
    shares /= shares.sum(axis=1, keepdims=True)
    outcomes = validation.outcome_vectors(references)
    predicted = shares @ outcomes
    counts = validation.weights[queries] * allowed.any(axis=1) / len(queries)
    errors = (predicted - validation.outcome_vectors(queries)) * counts[:, None].astype(np.float32)
    by_closeness = 2 * shares * (np.dot(errors, outcomes.T) - (errors * predicted).sum(axis=1, keepdims=True))
    by_terms = 2 * (own * (by_closeness @ others)).sum(axis=0) - by_closeness.sum(axis=0) @ others**2
    by_codes = [2 * np.vdot(by_closeness, column[queries, None] == column[references]) for column in codes]
    return np.asarray(np.append(by_terms, by_codes) * weights)
