"""What the ensembles ask of their rows. Only arrays pass either way, and both pools give the same answers.

A pool's row has a code for each feature, the target, a weight, a `part` that is 1 in the validation set, and a `draw`:
a random whole number below PRIME, from which every sample is worked out alike in SQL and in memory.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from indb.core.arrays import Flags, Floats, Integers
from indb.methods.counting.counter import Counter
from indb.methods.counting.histograms import DenseHistograms, Histograms, Layout
from indb.methods.counting.statistics import Statistics

PRIME = 2**31 - 1
SCORE_LIMIT = 30.0
MIN_HESSIAN = 1e-9
MIN_PROBABILITY = 1e-15

Question = tuple[int, Flags]
"""One level of a symmetric tree: a feature, and whether each of its codes goes right."""


@dataclass(frozen=True)
class Bootstrap:
    """Tree t's own number for a row is (draw * factors[t] + offsets[t]) % PRIME."""

    factors: Integers
    offsets: Integers
    bounds: Integers
    """A row is in the sample once for each of these that its number reaches. With clusters, its cluster's does."""
    thinning: int = PRIME
    """With clusters, only rows whose own number is below this are kept."""
    validated_below: int = 0
    """If not 0, the validation set is left out, and those of its rows whose draw is below this follow every tree."""


class SampleCounter(Counter[Histograms], Protocol):
    def validation_error(self, values: Floats) -> float:
        """The squared error of endlessly many such trees, whose nodes have values of the shape (outputs, nodes).

        The mean product of two different trees' errors on a row estimates it without bias.
        """


class Scores(Protocol):
    """Boosting's running scores: one for a number or two classes, else one for each class.

    A gradient is the actual value less the fitted one, times the row's weight.
    """

    def counter(self, start: int, size: int, directions: Floats) -> Counter[DenseHistograms]:
        """Of the training rows whose (draw - start) % PRIME is below `size`.

        Its sums are ROWS, the mean hessian, and the gradient along each of the `directions`, whose shape is
        (directions, outputs). In its totals, the squares of those gradients per unit of weight follow.
        """

    def leaf_sums(self, questions: Sequence[Question]) -> Floats:
        """Send all rows down a tree. Shape (1 + 2 * outputs, leaves): training rows, hessians and gradients."""

    def advance(self, steps: Floats) -> float:
        """Add the steps of those leaves, of the shape (outputs, leaves). Returns the validation set's loss."""


class Pool(Protocol):
    layout: Layout
    statistics: Statistics
    threads: int
    """How many of its counters may work at once."""

    def totals(self) -> Floats:
        """Shape (sums with squares, 1)."""

    def sample(self, bootstrap: Bootstrap) -> AbstractContextManager[SampleCounter]: ...

    def scores(self, base: Floats, validates: bool) -> AbstractContextManager[Scores]:
        """Starting from `base`. Unless it `validates`, the validation set trains like the other rows."""
