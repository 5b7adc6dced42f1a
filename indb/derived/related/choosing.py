"""Choosing a few columns among many that resemble each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats

MAX_CHOSEN = 50
MAX_CHOSEN_WITHOUT_TARGET = 12
MAX_CORRELATION = 0.8


@dataclass(frozen=True)
class Values:
    """A column of the sample: numbers, or the codes of a category. NaN means missing."""

    numbers: Floats
    is_category: bool = False


def _ranks(numbers: Floats) -> Floats:
    """Return each number's mean rank, from -1 to 1, and 0 where it is missing."""
    ranks, is_known = np.zeros(len(numbers)), ~np.isnan(numbers)
    _, inverse, counts = np.unique(numbers[is_known], return_inverse=True, return_counts=True)
    ranks[is_known] = ((2 * np.cumsum(counts) - counts) / max(counts.sum(), 1) - 1)[inverse]
    return ranks


def helpful_columns(
    candidates: Sequence[Values], known: Sequence[Values], target: Values, weights: Floats, copies: float
) -> list[int]:
    y = _ranks(target.numbers)
    scores = [abs(r @ y) / (math.sqrt(r @ r) + 1e-9) for r in (_ranks(each.numbers) for each in candidates)]
    return sorted(np.argsort(scores)[::-1][:MAX_CHOSEN].tolist())


def varied_columns(candidates: Sequence[Values]) -> list[int]:
    """Return the indexes of columns that vary, and that do not repeat an earlier one."""
    chosen: dict[int, Floats] = {}
    for index, each in enumerate(candidates):
        ranks = _ranks(each.numbers)
        if len(chosen) < MAX_CHOSEN_WITHOUT_TARGET and (length := np.linalg.norm(ranks)):
            if all(abs(other @ ranks) < MAX_CORRELATION * length for other in chosen.values()):
                chosen[index] = ranks / length
    return list(chosen)
