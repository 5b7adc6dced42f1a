"""Empirical Bayes: how far to believe each group's own estimate, given how much the groups truly differ."""

import numpy as np

from indb.core.arrays import Floats

OUTLYING_VARIANCES = 3.0
"""A squared deviation beyond this many variances hints that the group is not like the others."""
OUTLYING_SHARE = 0.2
"""The share of an outlying group's excess that counts as real, as under a Student's t prior with 4 degrees of freedom."""
PRIOR_DEGREES = 5
"""Each group's variance is pulled toward that of all groups, as if by this many more rows."""


def widened(variance: Floats, deviations: Floats, noise: Floats) -> Floats:
    """Return the variance of the true deviations, raised for each outlying group so that it is shrunk less."""
    excess = deviations**2 - OUTLYING_VARIANCES * (variance + noise)
    return np.asarray(variance + OUTLYING_SHARE * np.maximum(excess, 0))


def credibility(deviations: Floats, noise: Floats) -> Floats:
    """Return the share of each observed deviation that is likely to be real. Groups lie along the first axis.

    `noise` is each deviation's variance by chance. The true variance is found by the method of moments.
    """
    variance = np.maximum((deviations**2 / noise - 1).sum(axis=0) / (1 / noise).sum(axis=0), 0)
    variance = widened(variance, deviations, noise)
    return np.asarray(variance / (variance + noise))


def moderated_variances(squares: Floats, degrees: Floats) -> Floats:
    """Return each group's variance, from its sum of squares, pulled toward the variance of all groups."""
    overall = squares.sum() / max(degrees.sum(), 1.0)
    return np.asarray((squares + PRIOR_DEGREES * overall) / (degrees + PRIOR_DEGREES))
