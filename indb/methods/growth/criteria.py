"""Split criteria, which measure how much a split gains. Each is a sum, over the children, of a child's distance from its
parent. That form avoids subtracting two large impurities."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import UsageError
from indb.data.columns.target import Target
from indb.methods.counting.statistics import CLASS_WEIGHTS, TINY, Statistics

Distance = Callable[[Floats, Floats], Floats]
"""A function from a child's means and its parent's to the gain for each unit of the child's weight."""


def _squared(child: Floats, parent: Floats) -> Floats:
    gap = child - parent
    return np.asarray(np.einsum("kn,kn->n", gap, gap))


def _information(child: Floats, parent: Floats) -> Floats:
    ratios = np.maximum(child, TINY) / np.maximum(parent, TINY)
    # The natural logarithm is twice as quick as the binary one.
    return np.asarray(np.einsum("k...,k...->...", child, np.log(ratios, out=ratios)) / np.log(2))


def _errors_saved(child: Floats, parent: Floats) -> Floats:
    return np.asarray(child.max(axis=0) - np.take_along_axis(child, parent.argmax(axis=0)[None], axis=0)[0])


def _chi_square(child: Floats, parent: Floats) -> Floats:
    return np.asarray(((child - parent) ** 2 / np.maximum(parent, 1e-30)).sum(axis=0))


@dataclass(frozen=True)
class Criterion:
    distance: Distance
    by_ratio: bool = False
    """Whether features compete by the gain ratio, among those of at least average gain."""

    def part(self, statistics: Statistics, child: Floats, parent_means: Floats) -> Floats:
        """Return one child's term in the gain."""
        return statistics.weights(child) * self.distance(statistics.means(child), parent_means)

    def binary_gain(self, statistics: Statistics, left: Floats, parent: Floats) -> Floats:
        if self.distance is _squared:  # the right child's term follows from the left's
            classes = slice(0, 1) if statistics.classes == 2 else slice(None)
            weight, whole = np.maximum(statistics.weights(left), TINY), statistics.weights(parent)
            left_means = statistics.sums(left)[classes] / weight
            distance = _squared(left_means, statistics.sums(parent)[classes] / whole)
            factor = whole / np.maximum(whole - weight, whole * 1e-15)
            return distance * weight * factor * (2 if statistics.classes == 2 else 1)
        means = statistics.means(parent)
        return self.part(statistics, left, means) + self.part(statistics, np.maximum(parent - left, 0), means)

    def impurity(self, statistics: Statistics, stats: Floats) -> Floats:
        """Return the impurity, which is the gain of a perfect split."""
        if self.distance is _squared:
            return statistics.squared_error(stats)
        means = statistics.means(stats)
        pure = np.eye(statistics.classes)[:, :, None]
        weighted_classes = enumerate(stats[CLASS_WEIGHTS])
        parts = (weight * self.distance(pure[k] + 0 * means, means) for k, weight in weighted_classes)
        return np.asarray(sum(parts))

    def chance_gain(self, statistics: Statistics, stats: Floats) -> Floats:
        """Return about what the best binary split of a meaningless category gains, for each level that it has."""
        row_weight = statistics.weights(stats) / statistics.effective_rows(stats)
        if self.distance is _squared and not statistics.classes:
            return np.asarray(statistics.squared_error(stats) / statistics.effective_rows(stats))
        if self.distance in (_squared, _errors_saved):
            shares = statistics.means(stats)
            return np.asarray(2 * (shares * (1 - shares)).max(axis=0) * row_weight)
        return np.asarray(row_weight / np.log(4) if self.distance is _information else row_weight)


class Deviation(Criterion):
    """M5's reduction in standard deviation. It needs sums of squares."""

    def impurity(self, statistics: Statistics, stats: Floats) -> Floats:
        return np.asarray(np.sqrt(statistics.squared_error(stats) * np.maximum(statistics.weights(stats), 0)))

    def binary_gain(self, statistics: Statistics, left: Floats, parent: Floats) -> Floats:
        whole, right = self.impurity(statistics, parent), self.impurity(statistics, parent - left)
        gain = whole - self.impurity(statistics, left) - right
        return np.asarray(np.maximum(gain, 0))

    def chance_gain(self, statistics: Statistics, stats: Floats) -> Floats:
        return np.asarray(self.impurity(statistics, stats) / statistics.effective_rows(stats) / 2)


DEVIATION = Deviation(_squared)
SQUARED = Criterion(_squared)
ENTROPY = Criterion(_information)
ERROR = Criterion(_errors_saved)
CHI_SQUARE = Criterion(_chi_square)

CRITERIA = {
    "gini": SQUARED,
    "entropy": ENTROPY,
    "gain-ratio": Criterion(_information, by_ratio=True),
    "error": ERROR,
    "chi-square": CHI_SQUARE,
    "variance": SQUARED,
}


def criterion_for(name: str | None, target: Target, for_classes: str) -> Criterion:
    if name is not None and (name == "variance") == bool(target.labels):
        raise UsageError(f"--criterion {name} does not apply to {target.task}.", "Drop it.")
    return CRITERIA[name or (for_classes if target.labels else "variance")]


def information(shares: Floats) -> Floats:
    """Return each share's term in an entropy, in bits."""
    return np.asarray(-shares * np.log2(np.maximum(shares, TINY)))
