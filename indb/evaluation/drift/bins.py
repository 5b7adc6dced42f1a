"""The bins in which a column is compared with training, made from what its model stored."""

import math
import sys
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.columns.distribution import Distribution
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import shown_levels
from indb.data.columns.spread import GROUPS
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Kind

ALL_LEVELS_UP_TO = 20
MIN_LEVEL_SHARE = 0.01
"""Beyond ALL_LEVELS_UP_TO levels, those rarer than this share are grouped, because each bin adds some PSI by chance."""
SHARED_BIN_SHARE = 0.02
MAX_POOLING_ROWS = 10
"""A fit pools the levels that have fewer rows than this."""
MAX_KEPT_LEVELS = 1_000
"""A fit also pools all but this many of the commonest levels."""
FLOAT = "FLOAT"


@dataclass(frozen=True)
class StabilityBins:
    """The bins of one column's PSI. SQL counts rows by code, and each code belongs to a bin. Code 0 is NULL."""

    feature: Feature
    labels: list[str]
    shares: Floats | None
    """Each bin's share of the training rows. It is None if the model stored no distribution."""
    edges: Floats | None
    """The thresholds between a numeric column's codes. It is None for a category."""
    bin_of_code: Integers
    unseen_bins: list[int]
    """The bins of levels that the model does not know, or of numbers outside the training range."""
    slack: Floats | None = None
    """For each bin, how far its share may be off, apart from sampling error."""
    implausible_labels: dict[int, str] = field(default_factory=dict)
    """For a column that moves with time: the labels of the outer codes, whose values time cannot explain."""

    def with_plausible_range(self, earliest: float, latest: float, is_time: bool = True) -> "StabilityBins":
        """Return the same bins, with separate codes for the values outside this range."""
        assert self.edges is not None
        early, late = (threshold_text(each, self.feature.kind) for each in (earliest, latest))
        low, high = ("early, before", "late, after") if is_time else ("low, below", "high, above")
        # The new edges must lie outside the old ones, also if this is the training range.
        first = math.nextafter(earliest, -math.inf) if earliest < self.edges[0] else self.edges[0] - 0.5
        first = first if earliest else min(first, -0.5)  # PostgreSQL refuses a number next to 0
        last = latest if latest > self.edges[-1] else self.edges[-1] + 0.5
        codes = self.bin_of_code
        return replace(
            self,
            edges=np.array([first, *self.edges, last]),
            bin_of_code=np.array([*codes[:2], *codes[1:], codes[-1]]),
            implausible_labels={1: f"implausibly {low} {early}", -1: f"implausibly {high} {late}"},
        )

    def with_codes_at(self, further: Floats) -> "StabilityBins":
        """Return the same bins, with their codes divided at these further edges."""
        assert self.edges is not None
        edges = np.union1d(self.edges, further[np.isfinite(further)])
        old_codes = np.searchsorted(self.edges, np.append(edges, np.inf)) + 1
        return replace(self, edges=edges, bin_of_code=self.bin_of_code[np.append(MISSING, old_codes)])

    def code(self, dialect: Dialect) -> q.Expr:
        feature, edges = self.feature.as_input(), self.edges
        return (
            feature.code(dialect) if edges is None else dialect.bin_code(feature.raw_number(dialect), edges)
        )

    def binned(self, counts: Floats) -> Floats:
        """Add up counts by code into counts by bin."""
        return np.bincount(self.bin_of_code, counts, len(self.labels)).astype(float)


def stability_bins(
    feature: Feature, type_now: str | None = None, rows_per_entity: float = 1.0
) -> StabilityBins:
    """Make the bins for a feature. `type_now` is the column's type in the table to check."""
    if feature.is_category:
        return _level_bins(feature, rows_per_entity)
    if feature.distribution:
        return _number_bins(feature, feature.distribution, type_now)
    return StabilityBins(feature, ["NULL", "any value"], None, np.array([0.0]), np.array([0, 1, 1]), [])


def _level_bins(feature: Feature, rows_per_entity: float) -> StabilityBins:
    sizes, names = np.array(feature.level_rows, dtype=float), shown_levels(feature.levels)
    row_share = (1 - feature.missing_share) / max(sizes.sum() + feature.pooled_rows, 1)
    # A level with barely enough rows to be kept might as easily have been pooled. So, as in the Good-Turing estimate, its rows
    # count toward the expected share of unknown levels.
    min_rows = _min_kept_rows(feature)
    is_lucky, is_near = sizes <= min_rows, sizes < 2 * min_rows
    shares = np.where(is_lucky, 0, sizes) * row_share
    is_own = ~is_near & ((shares >= MIN_LEVEL_SHARE) | (len(sizes) <= ALL_LEVELS_UP_TO))
    members = [[index] for index in np.flatnonzero(is_own).tolist()]
    labels = [names[index] for [index] in members]
    shared = np.flatnonzero(~is_own)
    numbers = np.floor((np.cumsum(shares[shared]) - shares[shared]) / SHARED_BIN_SHARE)
    for number in np.unique(numbers):
        members.append(shared[numbers == number].tolist())
        named = [names[index] for index in members[-1] if not is_lucky[index]]
        span = " to ".join(dict.fromkeys(named[:1] + named[-1:]))
        labels.append(f"rare levels ({span})" if named else "rare levels")
    bin_of_level = np.zeros(len(sizes), dtype=np.int64)
    for bin_number, indexes in enumerate(members, 1):
        bin_of_level[indexes] = bin_number
    unseen = len(labels) + 1
    bins = np.array([MISSING, *bin_of_level, unseen])
    unseen_share = (feature.pooled_rows + sizes[is_lucky].sum()) * row_share
    training = np.bincount(bins, [feature.missing_share, *shares, unseen_share]).astype(float)
    # That estimate is off by about `step` rows for each level that might have fallen on the other side. Where
    # entities repeat, it also misses the levels that were kept only thanks to one entity.
    step = min_rows + math.ceil(rows_per_entity) - 1
    is_close, doubtful_shares = sizes < 2 * step, np.where(sizes <= step, shares, 0)
    close_levels = np.bincount(bins, [0, *is_close, is_close.sum()])
    slack = 1.5 * step * np.sqrt(close_levels) * row_share
    slack += np.bincount(bins, [0, *doubtful_shares, doubtful_shares.sum()])
    return StabilityBins(feature, ["NULL", *labels, "unseen levels"], training, None, bins, [unseen], slack)


def _min_kept_rows(feature: Feature) -> int:
    """Return the number of rows that a level needed in training to escape pooling."""
    if not feature.pooled_rows or not feature.level_rows:
        return 1
    smallest = min(feature.level_rows)
    return smallest if len(feature.levels) >= MAX_KEPT_LEVELS else min(smallest, MAX_POOLING_ROWS)


def _number_bins(feature: Feature, known: Distribution, type_now: str | None) -> StabilityBins:
    # The first bin holds its lower end too.
    ends = [known.low - (feature.kind == "integer"), *known.edges, known.high]
    inner = [range_text(above, up_to, feature.kind) for above, up_to in pairwise(ends)]
    low, high = (threshold_text(end, feature.kind) for end in (known.low, known.high))
    labels = ["NULL", f"out of range, below {low}", *inner, f"out of range, above {high}"]
    present = np.array([known.below_share, *known.shares, known.above_share])
    present[1] -= known.below_share
    present[-2] -= known.above_share
    shares = np.array([feature.missing_share, *np.maximum(present, 0) * (1 - feature.missing_share)])
    tops = np.array([-known.low, *known.edges, known.high])
    if type_now and feature.kind == "real" and (type_now == FLOAT) != (feature.type == FLOAT):
        tops = _for_other_precision(tops, was_float=feature.type == FLOAT)
    below = max(math.nextafter(-tops[0], -math.inf), -sys.float_info.max) if known.low else -1e-300
    tops = np.maximum.accumulate([below, *tops[1:]])
    edges = np.unique(tops)
    bins = np.array([MISSING, *np.searchsorted(tops, np.append(edges, np.inf)) + 1])
    # In a large table, the shares outside the range are known only to within one run of the column's spread.
    slack = np.zeros(len(labels))
    slack[[1, 2, -2, -1]] = 1 / GROUPS
    return StabilityBins(feature, labels, shares, edges, bins, [1, len(labels) - 1], slack)


def _for_other_precision(tops: Floats, was_float: bool) -> Floats:
    """Adjust the bins' upper limits, so that a value keeps its bin when its column changes between 4 and 8 bytes."""
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = tops.astype(np.float32)
        if was_float:
            lower = np.where(nearest > tops, np.nextafter(nearest, np.float32(-np.inf)), nearest)
            moved = (lower.astype(float) + np.nextafter(lower, np.float32(np.inf))) / 2
        else:
            moved = np.maximum(tops, nearest)
    return np.where(np.isfinite(moved) & (tops != 0), moved, tops)


def range_text(above: float, up_to: float, kind: Kind) -> str:
    if math.isinf(above) or math.isinf(up_to):
        return (
            f"up to {threshold_text(up_to, kind)}"
            if math.isinf(above)
            else f"above {threshold_text(above, kind)}"
        )
    if kind == "integer":
        above, up_to = math.floor(above) + 1.0, float(math.floor(up_to))
    return " to ".join(dict.fromkeys(threshold_text(each, kind) for each in (above, up_to)))
