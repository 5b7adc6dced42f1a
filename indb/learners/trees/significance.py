"""Logarithms of p-values, which stay finite where the p-values themselves would round to 0."""

import math
from functools import cache

import numpy as np
from scipy import special

from indb.core.arrays import Array, Floats

SMALLEST = 1e-280


def log_p_chi_square(statistic: Floats, freedom: Array) -> Floats:
    a, x = np.maximum(freedom, 1) / 2, statistic / 2
    p = special.gammaincc(a, x)
    log_p = np.log(np.maximum(p, SMALLEST))
    far = p < SMALLEST
    a, x = a[far], x[far]
    # The first step of the upper incomplete gamma function's continued fraction.
    log_p[far] = a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a)
    return np.asarray(log_p)


def log_p_f_test(explained: Floats, residual: Floats, groups: Array, rows: Floats) -> Floats:
    """Test a one-way analysis of variance, given the sums of squares between and within the groups."""
    a, b = np.maximum(rows - groups, 1e-3) / 2, np.maximum(groups - 1, 1) / 2 + 0 * rows
    total = explained + residual
    x = np.where(total > 0, np.clip(residual / np.maximum(total, 1e-300), 1e-15, 1), 1)
    p = special.betainc(a, b, x)
    log_p = np.log(np.maximum(p, SMALLEST))
    far = p < SMALLEST
    a, b, x = a[far], b[far], x[far]
    # The incomplete beta function's series, whose terms here fall almost geometrically.
    tail = np.log(np.maximum(1 - x * (a + b) / (a + 1), 1e-300))
    log_p[far] = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b) - tail
    return np.asarray(log_p)


@cache
def _partitions(values: int, groups: int) -> int:
    """Return the number of ways to divide values into groups: a Stirling number of the second kind."""
    signed = (
        (-1) ** taken * math.comb(groups, taken) * (groups - taken) ** values for taken in range(groups)
    )
    return int(sum(signed) // math.factorial(groups))


@cache
def log_bonferroni(values: int, groups: int, ordered: bool, floating: bool) -> float:
    """Return the logarithm of Kass's count of the ways to merge values into groups. A floating NULL may join any."""
    if groups < 2:
        return 0.0
    if not ordered:
        return math.log(_partitions(values, groups))
    if floating:
        return math.log(math.comb(values - 2, groups - 2) + groups * math.comb(values - 2, groups - 1))
    return math.log(math.comb(values - 1, groups - 1))
