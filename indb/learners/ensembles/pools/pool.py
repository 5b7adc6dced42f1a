"""The interface through which the ensembles see their rows. Only arrays pass, and both pools give the same answers.

A pool's row has a code for each feature, the target, a weight, a `part` that is 1 in the validation set, and a `draw`: a
random whole number below PRIME, from which every sample is worked out alike in SQL and in memory.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from indb.core.arrays import Flags, Floats, Integers
from indb.methods.counting.counter import RowCounter
from indb.methods.counting.histograms import CodeLayout
from indb.methods.counting.statistics import Statistics

if TYPE_CHECKING:  # scoring reads this file's limits, and must not import numba
    from indb.learners.ensembles.pools.cuts import CutSearch

PRIME = 2**31 - 1
SCORE_LIMIT = 30.0
MIN_HESSIAN = 1e-9
MIN_PROBABILITY = 1e-15


class LevelSplit(NamedTuple):
    """The split that all the nodes in one level of a symmetric tree share."""

    feature: int
    goes_right: Flags
    """Whether each of the feature's codes goes right."""
    cut: int
    """For a number, the last code that goes left."""
    gain: float


@dataclass(frozen=True)
class Bootstrap:
    """Describes the bootstrap samples of some trees. Tree t gives a row the number (draw * factors[t] + offsets[t]) %
    PRIME."""

    factors: Integers
    offsets: Integers
    bounds: Integers
    """A row is in the sample once for each of these that its number reaches. With clusters, its cluster's number counts."""
    thinning: int = PRIME
    """With clusters, only rows whose own number is below this are kept."""
    validated_below: int = 0
    """If not 0, validation rows are not sampled. Those whose draw is below this go down every tree instead."""


class SampleCounter(RowCounter, Protocol):
    def validation_error(self, values: Floats) -> float:
        """Estimate the squared error of a forest of infinitely many such trees. `values` has the shape (outputs, nodes).

        The mean product of two different trees' errors on a row estimates it without bias.
        """


class GradientSample(Protocol):
    """The rows that one symmetric tree grows on, each at a node of its newest level."""

    hessian: float
    """The sum of the rows' hessians."""
    squares: float
    """The sum of their squared gradients, each per unit of weight."""

    def find_cuts(self, features: Integers, search: "CutSearch") -> None:
        """Count these features' histograms, and write the best cut of each into `search`."""

    def descend(self, split: LevelSplit) -> None:
        """Take every row down one level."""


class BoostingScores(Protocol):
    """Boosting's running scores: one for a number or two classes, else one for each class.

    A gradient is the actual value less the fitted one, times the row's weight.
    """

    def sample(self, start: int, size: int, directions: Floats) -> GradientSample:
        """Return the training rows whose (draw - start) % PRIME is below `size`.

        Each has its mean hessian, and its gradient along each of the `directions`, whose shape is (directions, outputs).
        """

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        """Send all rows down a tree. Return the training rows, hessians and gradients, shaped (1 + 2 * outputs, leaves)."""

    def advance(self, steps: Floats) -> float:
        """Add that tree's steps, of the shape (outputs, leaves), to the scores. Return the validation set's loss."""


class Pool(Protocol):
    layout: CodeLayout
    statistics: Statistics
    threads: int
    """How many of its counters may work at once."""

    def totals(self) -> Floats:
        """Return the sums of all rows, in the shape (sums with squares, 1)."""

    def sample(self, bootstrap: Bootstrap) -> AbstractContextManager[SampleCounter]: ...

    def scores(self, base: Floats, validates: bool) -> AbstractContextManager[BoostingScores]:
        """Start scores from `base`. Unless `validates` is set, the validation set trains like the other rows."""
