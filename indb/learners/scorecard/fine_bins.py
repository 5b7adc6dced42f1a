"""The fine bins in which a scorecard counts a number's rows, given the user's own edges and special codes.

The user's edges overrule --max-bins and --min-bin-share. With --monotone, neighbouring bins that break the order get
equal points, while special codes stand outside the order.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from indb.core.arrays import Integers
from indb.core.errors import UsageError
from indb.core.options import flag
from indb.data.bins import Bins
from indb.data.training import Training
from indb.learners.scorecard.options import ScorecardOptions

MAX_FINE_BINS = 64
BELOW_ZERO = -1e-300
"""Stands for the number just below 0, which is too small for some engines to read."""


@dataclass(frozen=True)
class FineBins:
    """A number's fine bins. Their codes are MISSING, then the intervals that end at the edges, then the special codes."""

    edges: list[float]
    special_codes: list[float] = field(default_factory=list)
    are_fixed: bool = False
    """Whether the edges are the user's own, and so are all kept."""

    def counted(self) -> Bins:
        """Return the bins to count in. Each special code is an interval that holds no other number."""
        below = [math.nextafter(each, -math.inf) if each else BELOW_ZERO for each in self.special_codes]
        return Bins(np.unique([*self.edges, *below, *self.special_codes]))

    def codes(self) -> Integers:
        """Return the code of the fine bin that each code of `counted` belongs to."""
        ends = np.append(self.counted().edges, math.inf)
        special = len(self.edges) + 2 + np.searchsorted(self.special_codes, ends)
        usual = 1 + np.searchsorted(self.edges, ends)
        return np.append(0, np.where(np.isin(ends, self.special_codes), special, usual))


def fine_bins(training: Training, options: ScorecardOptions) -> list[FineBins | None]:
    """Return the fine bins of each feature, or None for a category."""
    edges, codes = (_by_feature(training, options, name) for name in ("bin_edges", "special_codes"))
    count = round(min(max(math.sqrt(training.rows.count), 16, options.max_bins), MAX_FINE_BINS))
    found: list[FineBins | None] = []
    for index, (feature, bins) in enumerate(zip(training.features, training.bins(count), strict=True)):
        if bins is None:
            found.append(None)
            continue
        usual = [bins.threshold(code, feature.kind) for code in range(1, len(bins.edges) + 1)]
        found.append(FineBins(edges.get(index, usual), codes.get(index, []), index in edges))
    return found


def _by_feature(training: Training, options: ScorecardOptions, option: str) -> dict[int, list[float]]:
    found = {}
    for asked, numbers in options.numbers(option).items():
        name, index = training.named_feature(asked, option)
        if index is None:
            training.notes.append(f"{flag(option)} names {name}, which was left out.")
            continue
        feature = training.features[index]
        if feature.role != "number":
            cause = f'{flag(option)} is for numbers, but "{name}" is read as a {feature.role}.'
            raise UsageError(cause, "Drop it, or make the column a number in a view.")
        if feature.type in ("FLOAT", "REAL"):  # the column's 0.1 is not the 8-byte 0.1
            limit = np.finfo(np.float32).max
            numbers = np.unique(np.clip(numbers, -float(limit), float(limit)).astype(np.float32)).tolist()
        found[index] = numbers
    return found
