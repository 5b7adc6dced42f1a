"""Fisher's exact test of a two-by-two table, for association rules, clusters and drift."""

import math


def fisher_log_p(
    both: float, first_only: float, second_only: float, neither: float, *, exact: bool = False
) -> float:
    """Return the log of the one-sided p-value that two conditions go together, or 0 if they do not seem to.

    By default it is an upper bound: the terms of the hypergeometric tail shrink ever faster, so a geometric series
    bounds their sum. That is quick, is close where the p-value is small, and takes counts that are not whole.
    With `exact`, it adds up every term.
    """
    if not both * neither > first_only * second_only:
        return 0.0
    cells = (both, first_only, second_only, neither)
    margins = (both + first_only, second_only + neither, both + second_only, first_only + neither)
    log_first_term = sum(math.lgamma(count + 1) for count in margins)
    log_first_term -= sum(math.lgamma(count + 1) for count in (*cells, sum(cells)))

    def ratio_to_next(step: int) -> float:
        return (first_only - step) * (second_only - step) / ((both + step + 1) * (neither + step + 1))

    if not exact:
        return min(0.0, log_first_term - math.log1p(-ratio_to_next(0)))
    tail = term = 1.0
    for step in range(int(min(first_only, second_only))):
        term *= ratio_to_next(step)
        tail += term
    return min(0.0, log_first_term + math.log(tail))
