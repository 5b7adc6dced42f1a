"""The test for separate groups in numeric columns: is there a valley in the density of rows between two peaks?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from indb.core.arrays import Floats, Integers

NEIGHBOURS = 3
MAX_AXES = 8
BINS = 48
WINDOW_HANDICAPS = {2: 1.2, 4: 0.8, 6: 0.4, 9: 0.1, 12: 0.0}
"""The penalty on a valley's z, by its width in bins. Narrow windows are many, so chance makes deeper valleys there."""
MIN_VALLEY_Z = 1.0
"""A half whose deepest valley is shallower than this is ignored, since its counts would dilute the other half's."""


class _Projection(NamedTuple):
    """A direction to project rows on. With a `normal`, only the rows on the near side of that plane count."""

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


def count_valley_rows(searched: Floats, labels: Integers, tested: Floats) -> tuple[int, int]:
    """Find the deepest valley of the `searched` rows. Count the `tested` rows in it, and in its lower peak."""
    projections = _projections(searched, labels)
    valleys = (each for projection in projections for each in _valleys(projection, searched))
    valley = max(valleys, key=lambda each: each.z, default=None)
    if valley is None or valley.z < MIN_VALLEY_Z:
        return 0, 0
    offsets = valley.projection.positions(tested) - valley.starts[:, None]
    left, middle, right = ((offsets >= 0) & (offsets < valley.width)).sum(axis=1).tolist()
    return middle, min(left, right)


def valley_p_value(in_valley: float, in_peak: float) -> float:
    """Run a binomial test. Without a valley, a window expects no fewer rows than the lower of two around it."""
    return float(scipy.special.betainc(in_peak, in_valley + 1, 0.5)) if in_peak else 1.0


def _projections(numbers: Floats, labels: Integers) -> Iterator[_Projection]:
    """Yield the directions to search. For each cluster and neighbour: the line through their means, the column in which
    they differ most, and Fisher's discriminant. If the columns are few, each of them is tried too."""
    if len(numbers) <= MAX_AXES:
        yield from map(_Projection, np.eye(len(numbers)))
    members = [numbers[:, labels == cluster] for cluster in range(labels.max() + 1)]
    means = np.array([each.mean(axis=1) for each in members])
    squared_distances = ((means[:, None] - means) ** 2).sum(axis=2)
    nearest = np.argsort(squared_distances, axis=1, kind="stable")[:, 1 : 1 + NEIGHBOURS]
    neighbours = enumerate(nearest.tolist())
    pairs = {(min(own, other), max(own, other)) for own, others in neighbours for other in others}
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
    """Project on the line through two clusters, without the nearest third, whose rows would fill the valley.

    A plane parallel to the line cuts those rows off. A unimodal density stays unimodal when it is cut so.
    """
    gap, middle = means[own] - means[other], (means[own] + means[other]) / 2
    offsets = np.delete(means, [own, other], axis=0) - middle
    to_third = offsets[(offsets**2).sum(axis=1).argmin()]
    normal = to_third - gap * (to_third @ gap) / (gap @ gap)
    return _Projection(gap, normal, float(normal @ (middle + normal / 2)))


def _valleys(projection: _Projection, numbers: Floats) -> Iterator[_Valley]:
    """Yield the deepest valley along a direction, for each width of the windows."""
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
        width = bins * (high - low) / BINS
        yield _Valley(float(z.max()) - handicap, projection, edges[[left, middle, right]], width)
