"""The splits that are chosen while trees grow, and the lookup table by which rows are moved to a split's children."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.methods.counting.segments import Segments

SHARED = -1
"""A value in place of a branch. It means that a row with a missing value goes down every branch, in proportion."""
NO_CUT = 0


@dataclass(slots=True)
class Split:
    """One of `Splits`, for code that follows a single tree."""

    node: int
    feature: int
    gain: float
    missing: int
    children: Floats
    shares: list[float]
    cuts: list[int]
    thresholds: list[float]
    routes: list[int]

    @property
    def branches(self) -> int:
        return int(self.children.shape[1])


class Routing(NamedTuple):
    """A lookup table for many splits: split s sends a code to `branches[start[s] + (code + shift[s]) % span]`.

    The table opens with `span` zeros and as many ones, and a threshold's start decides which codes read the ones. A shift
    of -1 wraps the missing code, 0, round to the ones. Every other split has its own stretch of the table.
    """

    branches: Integers
    start: Integers
    shift: Integers
    span: int

    @classmethod
    def of(
        cls, cuts: Integers, missing: Integers, routes: Integers, route_starts: Integers, codes: int
    ) -> "Routing":
        """Build the table. A split at a threshold has -1 in `route_starts`. No feature has more than `codes` codes."""
        span, is_routed = 1 << codes.bit_length(), route_starts >= 0
        entry = span - 1 + missing - np.where(cuts == NO_CUT, span - 1, cuts)
        branches = np.concatenate([np.repeat([0, 1], span), np.maximum(routes, 0)])
        return cls(
            branches,
            np.where(is_routed, 2 * span + route_starts, entry),
            np.where(is_routed, 0, -missing),
            span,
        )


@dataclass(frozen=True)
class Splits:
    """Many splits as arrays, because a forest has hundreds of thousands. The first seven have the shape (splits,)."""

    node: Integers
    feature: Integers
    score: Floats
    """The score by which the features compete for a node."""
    gain: Floats
    missing: Integers
    """The branch of missing values, or SHARED."""
    branches: Integers
    route_counts: Integers
    children: Floats
    """Shape (sums, children), with each split's children side by side. The next three have the shape (children,)."""
    shares: Floats
    """The share of a SHARED row that the child gets."""
    cuts: Integers
    """For an ordered feature, the last code of the child's interval; NO_CUT if no interval follows."""
    thresholds: Floats
    """For a number, that cut in the column's own units; otherwise NaN."""
    routes: Integers
    """For each split on a category in turn, the branch of each code."""

    def __len__(self) -> int:
        return len(self.node)

    @cached_property
    def families(self) -> Segments:
        return Segments.sized(self.branches)

    def __iter__(self) -> Iterator[Split]:
        bounds = (pairwise([0, *np.cumsum(sizes).tolist()]) for sizes in (self.branches, self.route_counts))
        arrays = (self.shares, self.cuts, self.thresholds, self.routes)
        shares, cuts, thresholds, routes = (each.tolist() for each in arrays)
        heads = (each.tolist() for each in (self.node, self.feature, self.gain, self.missing))
        for node, feature, gain, missing, (first, end), (start, stop) in zip(*heads, *bounds, strict=True):
            yield Split(
                node,
                feature,
                gain,
                missing,
                self.children[:, first:end],
                shares[first:end] if missing == SHARED else [],
                [cut for cut in cuts[first:end] if cut != NO_CUT],
                [value for value in thresholds[first:end] if value == value],
                routes[start:stop],
            )

    @classmethod
    def of(cls, splits: Sequence[Split]) -> "Splits":
        def padded(name: str, filler: float) -> list[float]:
            lists = ((getattr(split, name), split.branches) for split in splits)
            return [value for values, size in lists for value in [*values, *[filler] * (size - len(values))]]

        whole = [(each.node, each.feature, each.missing, each.branches, len(each.routes)) for each in splits]
        node, feature, missing, branches, route_counts = np.array(whole).T
        gain = np.array([split.gain for split in splits])
        return cls(
            node, feature, gain, gain, missing, branches, route_counts,
            np.hstack([split.children for split in splits]),
            np.array(padded("shares", 0.0)),
            np.array(padded("cuts", NO_CUT)),
            np.array(padded("thresholds", np.nan)),
            np.array([branch for split in splits for branch in split.routes], dtype=np.int64),
        )  # fmt: skip

    @classmethod
    def joined(cls, parts: Sequence["Splits"]) -> "Splits":
        if len(parts) == 1:
            return parts[0]
        names = [each.name for each in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names))

    def take(self, chosen: Integers) -> "Splits":
        children, _ = self.families.members(chosen)
        routes, _ = Segments.sized(self.route_counts).members(chosen)
        indexes = [chosen] * 7 + [children] * 4 + [routes]
        by_field = zip(fields(self), indexes, strict=True)
        return Splits(*(getattr(self, each.name)[..., index] for each, index in by_field))

    def routing(self, code_counts: Integers) -> Routing:
        starts = np.where(self.route_counts > 0, Segments.sized(self.route_counts).starts, -1)
        routes, length = [self.routes], len(self.routes)
        has_many_intervals = (self.branches > 2) & (starts < 0)
        for index in np.flatnonzero(has_many_intervals).tolist():
            cuts = self.cuts[self.families.starts[index] :][: self.branches[index]]
            codes = np.arange(1, code_counts[self.feature[index]])
            routes.append(np.append(self.missing[index], np.searchsorted(cuts[cuts != NO_CUT], codes)))
            starts[index], length = length, length + len(routes[-1])
        widest = int(code_counts[self.feature].max())
        first_cuts = self.cuts[self.families.starts]
        return Routing.of(first_cuts, self.missing, np.concatenate(routes), starts, widest)
