"""What chance can explain. Every test of `monitor` is Fisher's exact test of two shares."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from indb.core.arrays import Floats
from indb.methods.fisher import fisher_log_p

FALSE_ALARM_RATE = 0.05
"""The most often that a run raises any alarm when nothing has changed."""
FAMILY_RATE = FALSE_ALARM_RATE / 2
"""The columns and the score get one half, and the quality the other. Bonferroni's correction then divides
each half among its tests."""


@dataclass(frozen=True)
class Sample:
    """How many of some rows have a property. The arrays broadcast against those of another sample."""

    hits: ArrayLike
    rows: ArrayLike
    design_effect: float = 1.0
    """How many rows tell as much as one independent row does."""
    slack: ArrayLike = 1.0
    """How far the count of hits is in doubt. It is at least one row, so that no single row raises an alarm."""

    def opposite(self) -> "Sample":
        return Sample(np.subtract(self.rows, self.hits), self.rows, self.design_effect, self.slack)

    def cells(self, sign: int) -> tuple[Floats, Floats]:
        """The independent rows with and without the property, with the slack added or taken away."""
        hits = np.clip(np.add(self.hits, np.multiply(sign, self.slack)), 0, self.rows)
        return hits / self.design_effect, np.subtract(self.rows, hits) / self.design_effect


def rise_p_value(before: Sample, now: Sample) -> Floats:
    """Return an upper bound on the chance of so large a rise between two samples of one population."""
    log_p = np.vectorize(fisher_log_p, otypes=[float])(*now.cells(-1), *before.cells(1))
    return np.asarray(np.exp(log_p))


def fall_p_value(before: Sample, now: Sample) -> Floats:
    return rise_p_value(before.opposite(), now.opposite())


def change_p_value(before: Sample, now: Sample) -> float:
    """One p-value for a rise or a fall in any of the shares, by Bonferroni's correction."""
    p_values = np.minimum(rise_p_value(before, now), fall_p_value(before, now))
    return min(2 * p_values.size * float(p_values.min()), 1.0)
