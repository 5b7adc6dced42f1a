"""Testing whether clusters are separate groups, or only slices of one cloud of rows.

The reference has no clusters: its numbers form one hump in every direction, however skewed or correlated they
are, and its categories are independent of the other columns. Half of the rows are clustered, and show where the
reference looks most wrong. That one place is then tested on the other half, which the search has not seen.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from indb.core.arrays import Flags, Floats, Integers
from indb.core.rounding import round_significant
from indb.data.encoding import Encoding
from indb.data.encoding_batches import Batch
from indb.learners.clusters.evidence import MAX_DISAGREEMENT, with_nulls_filled
from indb.methods.clustering.sampling import presence

ERROR_RATE = 0.05
"""At most this share of the tables without clusters is said to have some."""
PAIR_ERROR_RATE = 0.1
"""For two neighbouring clusters, in a table that is known to have some."""
MIN_PLAIN_GAP = 4.5
"""In standard deviations. Two slices of one hump are less far apart: 2.7 if it is normal, and 3.5 if it is flat."""
TEST_ROWS = 8_000
SMALL_TABLE_ROWS, MAX_SPLITS = 500, 5
MAX_FEW_VALUES = 10
MIN_SPIKE_SHARE, MIN_SPIKE_RATIO = 0.05, 5
"""A spike, such as the zeros of an amount, has this share of the rows, and so many times as many as the next value."""
MIN_SMOOTHED_SHARE = 0.005
"""A smaller spike is no attribute, but from this share on it would still make a valley beside it."""
NEIGHBOURS = 3
MAX_AXES = 8
BINS = 48
WINDOW_HANDICAPS = {2: 1.2, 4: 0.8, 6: 0.4, 9: 0.1, 12: 0.0}
"""By a window's width in bins, what is taken off its z. Narrow windows are many, so chance makes deeper valleys there."""
MIN_VALLEY_Z = 1.0
"""A half that shows no deeper valley has found nothing, and its counts would only dilute the other half's."""
MIN_LEVEL_SHARE = 0.02
MIN_CORRELATION = 0.25
"""A weaker link between a level and the other columns makes no groups, however sure it is."""

Divide = Callable[[Batch], Integers]
"""Clusters some rows afresh, and gives each one's cluster."""


class _Attribute(NamedTuple):
    """A column's level in each row: of a category, or whether a number has its commonest value."""

    feature: int
    levels: Integers


class _Projection(NamedTuple):
    """Rows as positions along a direction. With a `normal`, only those on the near side of a plane count."""

    direction: Floats
    normal: Floats | None = None
    offset: float = 0.0

    def positions(self, numbers: Floats) -> Floats:
        counted = numbers if self.normal is None else numbers[:, self.normal @ numbers <= self.offset]
        return self.direction @ counted


class _Valley(NamedTuple):
    """Three windows of one width along a direction. The middle one holds fewer rows than either of the others."""

    z: float
    projection: _Projection
    starts: Floats
    width: float


class _Link(NamedTuple):
    """A level that is commoner in some clusters, also when rows are assigned without regard to its column."""

    correlation: float
    attribute: _Attribute
    level: int
    is_typical: Flags
    """For each cluster."""


def are_separate(p_value: float | None) -> bool:
    return p_value is not None and p_value <= ERROR_RATE


def separation_p_value(rows: Batch, encoding: Encoding, divide: Divide, random: np.random.Generator) -> float:
    """The chance of so much evidence for separate groups in rows that have none. Each row counts once."""
    numbers, attributes = _smoothed_numbers(rows, encoding, random)
    filled = with_nulls_filled(rows, encoding, random)
    attributes += [
        _Attribute(each.feature, slots)
        for each, slots in zip(encoding.categories, filled.slots.T, strict=True)
        if len(np.unique(slots)) > 1
    ]
    if len(rows) < 2:
        return 1.0
    # The verdict on a small table would depend much on the one split, so it gets several.
    splits = MAX_SPLITS if len(rows) <= SMALL_TABLE_ROWS and len(numbers) else 1
    valley_counts, link_p_values = np.zeros(2), list[float]()
    for split in range(splits):
        first, second = np.array_split(random.permutation(len(rows)), 2)
        for search, test in ((first, second), (second, first)):
            labels = np.unique(divide(rows.take(search)), return_inverse=True)[1]
            if len(numbers):
                valley_counts += _valley_counts(numbers[:, search], labels, numbers[:, test])
            if attributes and split == 0:
                link_p_values.append(_link_p_value(filled, encoding, attributes, labels, search, test))
    p_values = [_valley_p_value(*valley_counts / splits)] if len(numbers) else []
    p_values += [_bonferroni(link_p_values)] if attributes else []
    return round_significant(_bonferroni(p_values), 3)


def supported_count(
    rows: Batch, encoding: Encoding, divisions: Mapping[int, Divide], random: np.random.Generator
) -> int:
    """The number of clusters of the first division in which every cluster is separate from its nearest neighbour.

    If there is none, it is that of the division that comes closest.
    """
    p_values = {}
    for count, divide in divisions.items():
        pairs = _neighbour_p_values(rows, encoding, divide(rows), random)
        p_values[count] = next((each for each in pairs if each > PAIR_ERROR_RATE), 0.0)
        if not p_values[count]:
            break
    return min(p_values, key=lambda count: (p_values[count], count))


def _neighbour_p_values(
    rows: Batch, encoding: Encoding, labels: Integers, random: np.random.Generator
) -> Iterator[float]:
    """The test on the rows of each cluster and its nearest neighbour alone, unless they are far apart."""
    labels = np.unique(labels, return_inverse=True)[1]
    totals = rows.totals(np.eye(labels.max() + 1)[:, labels])
    centres = totals / totals[:, :1]
    gaps = ((centres[:, None] - centres) ** 2).sum(axis=2)
    np.fill_diagonal(gaps, np.inf)
    pairs = {(min(own, other), max(own, other)) for own, other in enumerate(gaps.argmin(axis=1).tolist())}
    for pair in sorted(pairs, key=lambda each: (gaps[each], each)):
        both = rows.with_extras(cluster=labels).take(np.isin(labels, pair))
        numbers, _ = _smoothed_numbers(both, encoding, random)
        if not _are_far_apart(numbers, both.extras["cluster"] == pair[0]):
            yield separation_p_value(both, encoding, lambda some: some.extras["cluster"], random)


def _are_far_apart(numbers: Floats, is_first: Flags) -> bool:
    """Whether two clusters plainly differ. Small ones have too few rows to show a valley, however wide it is."""
    if is_first.all():
        return False
    first, second = numbers[:, is_first], numbers[:, ~is_first]
    gap = first.mean(axis=1) - second.mean(axis=1)
    deviation = math.sqrt(((gap @ first).var() + (gap @ second).var()) / 2)
    return bool(gap @ gap > MIN_PLAIN_GAP * deviation)


def _bonferroni(p_values: list[float]) -> float:
    return min(len(p_values) * min(p_values), 1.0) if p_values else 1.0


def _smoothed_numbers(
    rows: Batch, encoding: Encoding, random: np.random.Generator
) -> tuple[Floats, list[_Attribute]]:
    """The numbers, of shape (numbers, rows), without the peaks that rounding, NULLs and spikes would make.

    What a number says by a spike or by having only two values becomes an attribute.
    """
    smoothed, attributes = np.zeros((len(encoding.numbers), len(rows))), []
    for number, values, present, out in zip(
        encoding.numbers, rows.dense[1:], presence(encoding, rows), smoothed, strict=False
    ):
        distinct, counts = np.unique(values[present], return_counts=True)
        if len(distinct) < 2:
            continue
        has_few = len(distinct) <= MAX_FEW_VALUES
        is_spike, is_commonest = _are_spikes(counts, MIN_SMOOTHED_SHARE), values == distinct[counts.argmax()]
        has_spike = not has_few and _are_spikes(counts, MIN_SPIKE_SHARE).any()
        if len(distinct) == 2 or (has_spike and not _follows_a_count(is_commonest, rows, encoding)):
            attributes.append(_Attribute(number.feature, is_commonest.astype(np.int64)))
        known = present if has_few else present & ~np.isin(values, distinct[is_spike])
        out[known] = (_normal_scores if has_few else _unrounded)(values[known], random)
        # Copies of known values would magnify their chance bumps, so the others are drawn from a smooth hump.
        out[~known] = random.normal(np.median(out[known]), out[known].std(), np.count_nonzero(~known))
    return smoothed, attributes


def _are_spikes(counts: Integers, min_share: float) -> Flags:
    """For the counts of a number's values, in the order of the values."""
    neighbours = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    return np.asarray(counts >= np.maximum(min_share * counts.sum(), MIN_SPIKE_RATIO * neighbours))


def _follows_a_count(in_spike: Flags, rows: Batch, encoding: Encoding) -> bool:
    """Whether a spike only repeats an ordinary value of another number, as a total is 0 where the visits are."""
    for values, present in zip(rows.dense[1:], presence(encoding, rows), strict=False):
        if not (in_spike & present).any():
            continue
        shared = np.quantile(values[in_spike & present], 0.5, method="lower")
        disagreements = np.count_nonzero((values[present] == shared) != in_spike[present])
        if disagreements <= MAX_DISAGREEMENT * np.count_nonzero(in_spike):
            distinct, counts = np.unique(values[present], return_counts=True)
            if len(distinct) > 2 and not _are_spikes(counts, 0.0)[distinct == shared].any():
                return True
    return False


def _normal_scores(values: Floats, random: np.random.Generator) -> Floats:
    """A normal column in the same order, with ties broken at random. A rating that is often 1 or 5 is no cluster."""
    ranks = np.lexsort((random.random(len(values)), values)).argsort()
    return np.sort(random.normal(size=len(values)))[ranks]


def _unrounded(values: Floats, random: np.random.Generator) -> Floats:
    """Each value spread evenly up to halfway to the next smaller and the next larger one."""
    distinct, index = np.unique(values, return_inverse=True)
    padded = np.pad(distinct, 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.asarray(edges[index] + random.random(len(values)) * np.diff(edges)[index])


def _valley_counts(searched: Floats, labels: Integers, tested: Floats) -> tuple[int, int]:
    """The tested rows in the deepest valley of the searched rows, and in the lower of the peaks beside it."""
    valleys = (
        each for projection in _projections(searched, labels) for each in _valleys(projection, searched)
    )
    valley = max(valleys, key=lambda each: each.z, default=None)
    if valley is None or valley.z < MIN_VALLEY_Z:
        return 0, 0
    offsets = valley.projection.positions(tested) - valley.starts[:, None]
    left, middle, right = ((offsets >= 0) & (offsets < valley.width)).sum(axis=1).tolist()
    return middle, min(left, right)


def _valley_p_value(in_valley: float, in_peak: float) -> float:
    """A binomial test. With one hump, a window expects at least as many rows as the lower of two on either side."""
    return float(scipy.special.betainc(in_peak, in_valley + 1, 0.5)) if in_peak else 1.0


def _projections(numbers: Floats, labels: Integers) -> Iterator[_Projection]:
    """Between each cluster and its neighbours: the line through their means, the column in which they differ
    most, and Fisher's discriminant. Where the columns are few, each of them is tried too."""
    if len(numbers) <= MAX_AXES:
        yield from map(_Projection, np.eye(len(numbers)))
    members = [numbers[:, labels == cluster] for cluster in range(labels.max() + 1)]
    means = np.array([each.mean(axis=1) for each in members])
    nearest = np.argsort(((means[:, None] - means) ** 2).sum(axis=2), axis=1, kind="stable")[
        :, 1 : 1 + NEIGHBOURS
    ]
    pairs = {
        (min(own, other), max(own, other)) for own, others in enumerate(nearest.tolist()) for other in others
    }
    for own, other in sorted(pairs):
        gap = means[own] - means[other]
        yield _Projection(gap)
        yield _Projection(gap * (np.abs(gap) == np.abs(gap).max()))
        if len(means) > 2 and len(numbers) > 1 and gap.any():
            yield _without_third_cluster(means, own, other)
        residuals = np.hstack([members[each] - means[each, :, None] for each in (own, other)])
        if 1 < len(numbers) < residuals.shape[1]:
            scatter = residuals @ residuals.T
            # The fewer rows there are for each number, the less their correlations are trusted.
            ridge = scatter.diagonal().mean() * len(numbers) / residuals.shape[1] or 1.0
            yield _Projection(np.linalg.solve(scatter + ridge * np.eye(len(numbers)), gap))


def _without_third_cluster(means: Floats, own: int, other: int) -> _Projection:
    """The line through two clusters, without the nearest third one, whose rows would fill the valley between them.

    A plane parallel to the line cuts those rows off. What it leaves of one hump is still one hump.
    """
    gap, middle = means[own] - means[other], (means[own] + means[other]) / 2
    offsets = np.delete(means, [own, other], axis=0) - middle
    to_third = offsets[(offsets**2).sum(axis=1).argmin()]
    normal = to_third - gap * (to_third @ gap) / (gap @ gap)
    return _Projection(gap, normal, float(normal @ (middle + normal / 2)))


def _valleys(projection: _Projection, numbers: Floats) -> Iterator[_Valley]:
    """The deepest valley along a direction, for each width of the windows."""
    positions = projection.positions(numbers)
    if len(positions) < 2:
        return
    low, high = np.quantile(positions, [0.002, 0.998]).tolist()
    if high - low <= 1e-9 * abs(high):
        return
    counts, edges = np.histogram(positions, BINS, (low, high))
    for bins, handicap in WINDOW_HANDICAPS.items():
        windows = np.convolve(counts, np.ones(bins), mode="valid")
        left_peaks = np.maximum.accumulate(windows)[: -2 * bins]
        right_peaks = np.maximum.accumulate(windows[::-1])[::-1][2 * bins :]
        peaks, middles = np.minimum(left_peaks, right_peaks), windows[bins:-bins]
        z = (peaks - middles) / np.sqrt(peaks + middles + 1)
        # A wide gap has many empty windows, and the central one is the likeliest to stay empty.
        deepest = np.flatnonzero(z == z.max())
        middle = bins + deepest[len(deepest) // 2]
        left, right = windows[: middle - bins + 1].argmax(), middle + bins + windows[middle + bins :].argmax()
        yield _Valley(
            float(z.max()) - handicap, projection, edges[[left, middle, right]], bins * (high - low) / BINS
        )


def _link_p_value(
    rows: Batch,
    encoding: Encoding,
    attributes: list[_Attribute],
    labels: Integers,
    search: Integers,
    test: Integers,
) -> float:
    """Fisher's exact test of a level against the clusters that the other columns put its rows in."""
    searched, clusters = rows.take(search), labels.max() + 1
    totals = searched.totals(np.eye(clusters)[:, labels])
    centres, owners = (
        totals / totals[:, :1],
        np.array([term[0].feature if term else -1 for term in encoding.terms]),
    )

    def assigned(some: Batch, without: int) -> Integers:
        others = centres * (owners != without)
        return np.asarray((some.scores(others) - (others**2).sum(axis=1)[:, None] / 2).argmax(axis=0))

    links = (
        _strongest_link(each, each.levels[search], assigned(searched, each.feature), clusters)
        for each in attributes
    )
    link = max(links, key=lambda each: each.correlation)
    has_level = link.attribute.levels[test] == link.level
    is_typical = link.is_typical[assigned(rows.take(test), link.attribute.feature)]
    both, with_level, typical = (int(each.sum()) for each in (has_level & is_typical, has_level, is_typical))
    if not link.correlation or _correlation(both, with_level, typical, len(test)) < MIN_CORRELATION:
        return 1.0
    tail = range(both, min(with_level, typical) + 1)
    logs = (
        _log_choose(with_level, each) + _log_choose(len(test) - with_level, typical - each) for each in tail
    )
    return sum(math.exp(each - _log_choose(len(test), typical)) for each in logs)


def _strongest_link(attribute: _Attribute, levels: Integers, labels: Integers, clusters: int) -> _Link:
    table = np.zeros((levels.max() + 1, clusters))
    np.add.at(table, (levels, labels), 1)
    with_level, sizes, rows = table.sum(axis=1), table.sum(axis=0), len(levels)
    is_typical = table * rows > np.outer(with_level, sizes)
    correlations = _correlation((table * is_typical).sum(axis=1), with_level, is_typical @ sizes, rows)
    correlations[np.minimum(with_level, rows - with_level) < MIN_LEVEL_SHARE * rows] = 0
    level = int(correlations.argmax())
    return _Link(float(correlations[level]), attribute, level, is_typical[level])


def _correlation(both: Floats | int, first: Floats | int, second: Floats | int, rows: int) -> Floats:
    """The phi coefficient of two conditions, from how many rows meet both, the first and the second."""
    variances = 1.0 * first * (rows - first) * second * (rows - second)
    return np.asarray((both * rows - first * second) / np.sqrt(np.maximum(variances, 1)))


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
