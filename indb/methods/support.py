"""Supports, which are shares of the baskets or entities, and the counts that they stand for."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from indb.core.sections import Verbatim


def count_for(support: float, total: int) -> int:
    return max(1, math.ceil(support * total * (1 - 1e-12)))


def support_within(count: int, total: int) -> float:
    """Return the highest support of two digits that this count reaches."""
    return float(Context(2, ROUND_FLOOR).divide(count, total))


def support_for(count: int, total: int) -> float:
    """Return a support of two digits that asks for this count, or for slightly more."""
    below = support_within(count, total)
    return (
        below if count_for(below, total) == count else float(Context(2, ROUND_CEILING).divide(count, total))
    )


def lowest_count(total: int) -> int:
    """Return the lowest count that is searched by default. Rarer patterns often arise by chance."""
    return max(2, round(math.sqrt(total) / 10))


def share_text(share: float) -> str:
    """Format a support as it would be typed."""
    return f"{share:.12f}".rstrip("0").rstrip(".")


def share_cell(share: float) -> Verbatim:
    return Verbatim(f"{share:.1%}" if share >= 0.01 else f"{100 * share:.2g}%")
