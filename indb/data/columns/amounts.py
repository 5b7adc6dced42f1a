"""Choosing the scale that best separates a column's groups of values: linear, logarithmic, or a `Bend` in the tails only."""

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.spread import Spread, quantile
from indb.data.columns.tails import MAX_VALUE, Bend, Tails

MIN_DISTINCT = 30
MIN_RATIO, MAX_RATIO = 4.0, 1e6
"""A logarithm is tried only if large values are this many times the small ones. Below that, it would change little."""
MIN_GAIN = 0.1
"""The log likelihood per row that a bend must gain over a straight scale."""
QUANTILES = np.linspace(0.01, 0.99, 197)
MAX_GROUPS = 4
ITERATIONS = 10


def bend_for_groups(spread: Spread, tails: Tails) -> Bend | None:
    """Choose the bend under which a few normal groups of equal width fit clearly best, as in Box and Cox's method.

    A skewed amount gets a logarithm, which keeps groups of small values apart. A column of distant groups stays
    straight, since a bend would squeeze them together.
    """
    is_counted = spread.lows != 0  # many zeros would form a tight group on any scale
    if is_counted.sum() < MIN_DISTINCT:
        return None
    lows = np.clip(spread.lows[is_counted], -MAX_VALUE, MAX_VALUE)
    values = np.quantile(lows, QUANTILES, weights=spread.counts[is_counted], method="inverted_cdf")
    if not 0 < values[-1] - values[0] < MAX_RATIO * tails.mad:
        return tails.bend
    bends = [tails.bend]
    small, large = np.quantile(values, [0.05, 0.95]).tolist()
    if values[0] > 0 and MIN_RATIO * small < large < MAX_RATIO * small:
        unit = quantile(spread.middles[is_counted], spread.counts[is_counted], 0.05) / 2
        bends.append(Bend(0.0, 0.0, unit))
    straight = _log_likelihood((values - tails.median) / tails.mad)
    gains = [_bent_log_likelihood(values, bend, tails) - straight for bend in bends]
    return bends[int(np.argmax(gains))] if max(gains) > MIN_GAIN else None


def _bent_log_likelihood(values: Floats, bend: Bend, tails: Tails) -> float:
    """Return the log likelihood of the original values under a bend, including the bend's Jacobian."""
    inside = np.clip(values, bend.low, bend.high)
    beyond = (values - inside) / bend.unit
    bent = (inside - tails.median + bend.unit * np.arcsinh(beyond)) / tails.mad
    return _log_likelihood(bent) - float(np.log(np.hypot(1, beyond)).mean())


def _log_likelihood(values: Floats) -> float:
    """Return the mean log likelihood, up to a constant, of the best split into a few normal groups of equal width."""
    best = -np.inf
    for groups in range(1, MAX_GROUPS + 1):
        centres = np.linspace(values[0], values[-1], groups)
        for _ in range(ITERATIONS):
            labels = np.unique(np.abs(values[:, None] - centres).argmin(axis=1), return_inverse=True)[1]
            centres = np.bincount(labels, values) / np.bincount(labels)
        variance = np.mean((values - centres[labels]) ** 2) + 1e-9 * values.var()
        shares = np.bincount(labels) / len(values)
        best = max(best, float(shares @ np.log(shares) - np.log(variance) / 2))
    return best
