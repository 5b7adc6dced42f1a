"""The sums that describe a group of rows.

An array called `stats` has the shape (sums, groups). Its first sum is ROWS. For classes, CLASS_WEIGHTS follow.
For a number, WEIGHT and the weighted SUM follow, and perhaps the weighted sum of SQUARES.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Array, Floats, Integers
from indb.sqlgen import expr as q

ROWS, WEIGHT, SUM, SQUARES = range(4)
CLASS_WEIGHTS = slice(1, None)
TINY = 1e-300
MANY_LEVELS = 12
"""The gain of a category with more levels than this at a node is reduced by what chance alone would give it."""


@dataclass(frozen=True)
class Statistics:
    """Says which sums describe the rows of a node, and works out means and errors from them."""

    classes: int
    """The number of classes; 0 for a number."""
    weight: q.Expr | None = None
    share: q.Expr | None = None
    """The fraction of a training row that each work row stands for, if rows are shared among branches."""
    squares: bool = False
    offset: float = 0.0
    """A constant that is subtracted from the target in the work table, so that sums of squares keep their precision."""
    design_effect: float = 1.0
    """Kish's design effect: how many unevenly weighted rows tell as much as one unweighted row."""

    @property
    def size(self) -> int:
        return 1 + (self.classes or 2 + self.squares)

    @property
    def keys(self) -> list[str]:
        return ["y"] if self.classes else []

    def measures(self) -> list[q.Expr]:
        factors = [factor for factor in (self.weight, self.share) if factor is not None]
        weight = q.mul(*factors) if len(factors) == 2 else next(iter(factors), None)
        measures = [q.count() if self.share is None else q.sum_of(self.share)]
        if self.weight is not None and weight is not None:
            measures.append(q.cast(q.sum_of(weight), "DOUBLE"))
        if not self.classes:
            y = q.column("y")
            weighted = y if weight is None else q.mul(weight, y)
            measures += [q.sum_of(weighted), *([q.sum_of(q.mul(weighted, y))] if self.squares else [])]
        return measures

    def collect(self, group: Integers, groups: int, columns: Sequence[Array]) -> Floats:
        """Return the sums of each group, from the keys and measures of a query's result."""
        stats = np.zeros((self.size, groups))
        measures = list(columns[len(self.keys) :])
        if self.weight is None:
            measures.insert(0, measures[0])
        if self.classes:
            stats[ROWS] = np.bincount(group, measures[0], groups)
            stats[CLASS_WEIGHTS].reshape(-1)[columns[0].astype(np.int64) * groups + group] = measures[1]
        else:
            stats[:, group] = measures
        return stats

    def weights(self, stats: Floats) -> Floats:
        if not self.classes:
            return np.asarray(stats[WEIGHT])
        return np.asarray(stats[ROWS] if self.weight is None else stats[CLASS_WEIGHTS].sum(axis=0))

    def effective_rows(self, stats: Floats) -> Floats:
        """Return the sample size that a test or a confidence limit may assume."""
        return np.asarray(stats[ROWS] / self.design_effect)

    def sums(self, stats: Floats) -> Floats:
        """Return each class's weight, or the number's weighted sum."""
        return stats[CLASS_WEIGHTS] if self.classes else stats[SUM : SUM + 1]

    def means(self, stats: Floats) -> Floats:
        """Return each class's share, or the number's mean less the offset."""
        weights = self.weights(stats)
        return np.asarray(self.sums(stats) / np.where(weights > TINY, weights, np.inf))

    def squared_error(self, stats: Floats) -> Floats:
        """Return the squared error around the means: for classes, the weight times the Gini index. A number needs
        `squares`."""
        squares = self.weights(stats) if self.classes else stats[SQUARES]
        return np.asarray(np.maximum(squares - (self.sums(stats) * self.means(stats)).sum(axis=0), 0))
