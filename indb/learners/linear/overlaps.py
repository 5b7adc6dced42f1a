"""Finding numbers that overlap (are collinear), and whose coefficients partly cancel each other.

Alone, one such coefficient can point the wrong way, as when a second measure of income seems to raise a risk that
income lowers. The sum of their effects is well determined, so the reasons for a prediction are checked against it.
"""

import numpy as np

from indb.core.arrays import Floats
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch

MIN_CORRELATION = 0.7
MAX_NUMBERS = 200
"""Only the numbers with the largest weights are compared, because the work grows with the square of their count."""


def number_products(encoding: Encoding, batch: EncodedBatch, weights: Floats) -> Floats:
    """Return the sums of products that `overlapping_features` needs, from rows in memory."""
    terms = batch.dense[_compared_terms(encoding, weights)]
    return np.asarray((terms * batch.weight) @ terms.T)


def products_in_gram(encoding: Encoding, gram: Floats, weights: Floats) -> Floats:
    """Return the same sums from the Gram matrix of all terms."""
    terms = _compared_terms(encoding, weights)
    return np.asarray(gram[np.ix_(terms, terms)])


def _compared_terms(encoding: Encoding, weights: Floats) -> list[int]:
    """Return the index of the constant term, and those of the numbers."""
    sizes = np.abs(weights[:, 1 : 1 + len(encoding.numbers)]).max(axis=0)
    return [0, *sorted((1 + np.argsort(-sizes, kind="stable")[:MAX_NUMBERS]).tolist())]


def overlapping_features(encoding: Encoding, products: Floats, weights: Floats) -> list[list[int]]:
    """Return the sets of features that strong correlations connect, and in which two work against each other."""
    terms = _compared_terms(encoding, weights)[1:]
    covariances = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
    deviations = np.sqrt(np.maximum(np.diag(covariances), 0))
    overlap = np.abs(covariances) > MIN_CORRELATION * np.outer(deviations, deviations)
    signs = np.sign(weights[:, terms])
    cancel = overlap & np.any([np.outer(each, each) * covariances < 0 for each in signs], axis=0)
    groups = np.arange(len(terms))
    for linked in overlap:
        groups[np.isin(groups, groups[linked])] = groups[linked].min(initial=len(terms))
    return [
        [encoding.numbers[terms[index] - 1].feature for index in np.flatnonzero(groups == group)]
        for group in np.unique(groups[cancel.any(axis=0)])
    ]
