"""Operations on arrays that are cut into consecutive segments, all segments at once."""

import numpy as np

from indb.core.arrays import Array, Floats, Integers

TIE = 1e-9
"""Scores within this relative distance are tied, so that rounding never decides. The first one wins."""


class Segments:
    """A division of an array into consecutive segments. The array's elements are the segments' members."""

    def __init__(self, starts: Integers, length: int) -> None:
        self.starts, self.length = starts, length
        self.sizes: Integers = np.concatenate([starts[1:], [length]])[: len(starts)] - starts
        self._owners: Integers | None = None

    @classmethod
    def of(cls, labels: Array) -> "Segments":
        """Return a segment for each run of equal labels."""
        is_first = np.ones(len(labels), dtype=bool)
        np.not_equal(labels[1:], labels[:-1], out=is_first[1:])
        return cls(is_first.nonzero()[0], len(labels))

    @classmethod
    def sized(cls, sizes: Integers) -> "Segments":
        return cls(sizes.cumsum() - sizes, int(sizes.sum()))

    def __len__(self) -> int:
        return len(self.starts)

    def owners(self) -> Integers:
        """Return each member's segment."""
        if self._owners is None:
            self._owners = np.arange(len(self.starts)).repeat(self.sizes)
        return self._owners

    def spread(self, values: Array) -> Array:
        """Repeat each segment's value for all its members."""
        # With short segments this is quicker than `repeat`, and it lets other threads run.
        return values.take(self.owners(), axis=-1, mode="clip")

    def ranks(self) -> Integers:
        """Return each member's index within its segment."""
        return np.arange(self.length) - self.spread(self.starts)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, axis=-1)

    def running_sum(self, values: Floats, totals: Floats) -> Floats:
        # Each segment's total is subtracted at its end, so that large sums do not cost the next segment precision.
        running, firsts = values.copy(), values.take(self.starts, axis=1)
        lowered = firsts[:, 1:] - totals[:, :-1]
        for row, own in zip(running, lowered, strict=True):
            row[self.starts[1:]] = own
        running.cumsum(axis=1, out=running)
        drift = running.take(self.starts, axis=1) - firsts
        for index in np.flatnonzero(drift.any(axis=1)).tolist():  # sums of whole numbers are exact
            running[index] -= self.spread(drift[index])
        return running

    def first_best(self, scores: Floats) -> Integers:
        """Return the member with the highest score in each segment."""
        best = np.maximum.reduceat(scores, self.starts)
        near = (scores >= self.spread(best - TIE * np.abs(best))).nonzero()[0]
        return near if len(near) == len(self) else near[Segments.of(self.owners()[near]).starts]

    def sorted_within(self, values: Floats) -> Integers:
        """Return the members, sorted within each segment. Values are rounded, so that equal ones keep their order."""
        digits, exponent = np.frexp(values)
        # Complex numbers sort by their real part first, and one such sort is quicker than two plain ones.
        keys = np.empty(self.length, dtype=complex)
        keys.real, keys.imag = self.owners(), np.ldexp(digits.round(9), exponent)
        return keys.argsort(kind="stable")

    def members(self, chosen: Integers) -> tuple[Integers, "Segments"]:
        """Return the members of the chosen segments, and the segments that those members form."""
        taken = Segments.sized(self.sizes[chosen])
        return np.arange(taken.length) + taken.spread(self.starts[chosen] - taken.starts), taken


def grouped_sums(values: Floats, group: Integers, groups: int) -> Floats:
    """Return the sums of each row of values by group. The groups need not be consecutive."""
    return np.array([np.bincount(group, row, groups) for row in values], dtype=np.float64)
