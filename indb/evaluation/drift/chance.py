"""The p-values of `monitor`. Each of its tests compares two proportions by Fisher's exact test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from indb.core.arrays import Floats
from indb.methods.fisher import fisher_log_p

FALSE_ALARM_RATE = 0.05
"""When nothing has changed, at most this share of the runs raises any alarm."""
FAMILY_RATE = FALSE_ALARM_RATE / 2
"""The false alarm rate of each family of tests: one family for the columns and the score, and one for quality.
Bonferroni's correction then divides it among the family's tests."""


@dataclass(frozen=True)
class Proportion:
    """A count of `hits` among `rows`. The arrays broadcast against those of the proportion it is compared with."""

    hits: ArrayLike
    rows: ArrayLike
    design_effect: float = 1.0
    """This many rows carry as much information as one independent row."""
    slack: ArrayLike = 1.0
    """By how many rows `hits` may be off. It is at least one, so that no single row raises an alarm."""

    def opposite(self) -> "Proportion":
        return Proportion(np.subtract(self.rows, self.hits), self.rows, self.design_effect, self.slack)

    def cells(self, sign: int) -> tuple[Floats, Floats]:
        """Return the effective numbers of hits and misses, with the slack added (sign 1) or taken away (sign -1)."""
        hits = np.clip(np.add(self.hits, np.multiply(sign, self.slack)), 0, self.rows)
        return hits / self.design_effect, np.subtract(self.rows, hits) / self.design_effect


def rise_p_value(before: Proportion, now: Proportion) -> Floats:
    """Return an upper bound on the chance of so large a rise between two samples of one population."""
    log_p = np.vectorize(fisher_log_p, otypes=[float])(*now.cells(-1), *before.cells(1))
    return np.asarray(np.exp(log_p))


def fall_p_value(before: Proportion, now: Proportion) -> Floats:
    return rise_p_value(before.opposite(), now.opposite())


def change_p_value(before: Proportion, now: Proportion) -> float:
    """Return one p-value for a rise or a fall in any of the proportions, with Bonferroni's correction."""
    p_values = np.minimum(rise_p_value(before, now), fall_p_value(before, now))
    return min(2 * p_values.size * float(p_values.min()), 1.0)
