"""Operations on arrays that are cut into consecutive segments, all segments at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from indb.core.arrays import Array, Floats, Integers

TIE = 1e-9
"""Scores within this relative distance are tied, so that rounding never decides. The first one wins."""


@dataclass(frozen=True)
class Segments:
    """A division of an array into consecutive segments. The array's elements are the segments' members."""

    starts: Integers
    length: int

    @classmethod
    def of(cls, labels: Array) -> "Segments":
        """Return a segment for each run of equal labels."""
        changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
        return cls(np.concatenate([[0], changes]) if len(labels) else changes, len(labels))

    @classmethod
    def sized(cls, sizes: Integers) -> "Segments":
        return cls(np.cumsum(sizes) - sizes, int(sizes.sum()))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> Integers:
        return np.diff(self.starts, append=self.length)

    def spread(self, values: Array) -> Array:
        """Repeat each segment's value for all its members."""
        return np.repeat(values, self.sizes, axis=-1)

    def ranks(self) -> Integers:
        """Return each member's index within its segment."""
        return np.arange(self.length) - self.spread(self.starts)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, axis=-1)

    def running_sum(self, values: Floats, totals: Floats) -> Floats:
        # Each segment's total is subtracted at its end, so that large sums do not cost the next segment precision.
        running = values.copy()
        running[:, self.starts[1:]] -= totals[:, :-1]
        np.cumsum(running, axis=1, out=running)
        drift = running[:, self.starts] - values[:, self.starts]
        return running - self.spread(drift) if drift.any() else running

    def first_best(self, scores: Floats) -> Integers:
        """Return the member with the highest score in each segment."""
        best = np.maximum.reduceat(scores, self.starts)
        near = np.flatnonzero(scores >= self.spread(best - TIE * np.abs(best)))
        return near[np.searchsorted(near, self.starts)]

    def sorted_within(self, values: Floats) -> Integers:
        """Return the members, sorted within each segment. Values are rounded, so that equal ones keep their order."""
        digits, exponent = np.frexp(values)
        return np.lexsort((np.ldexp(np.round(digits, 9), exponent), self.spread(np.arange(len(self)))))

    def members(self, chosen: Integers) -> tuple[Integers, "Segments"]:
        """Return the members of the chosen segments, and the segments that those members form."""
        taken = Segments.sized(self.sizes[chosen])
        return np.arange(taken.length) + taken.spread(self.starts[chosen] - taken.starts), taken


def grouped_sums(values: Floats, group: Integers, groups: int) -> Floats:
    """Return the sums of each row of values by group. The groups need not be consecutive."""
    return np.array([np.bincount(group, row, groups) for row in values], dtype=np.float64)
