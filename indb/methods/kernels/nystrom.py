"""The Nyström map: a kernel machine whose vectors are a fixed sample of landmark rows.

The solver works on the kernel values themselves, under the penalty b' K b. That is the same problem as on
the usual whitened features, without a matrix product for every row.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.encoding_batches import EncodedBatch
from indb.methods.kernels.kernel import Kernel

POOL = 20_000
ROUNDS = 30
JITTER = 1e-6
"""This ridge keeps the coefficients of nearly equal landmarks from growing large and cancelling."""


@dataclass(frozen=True)
class NystromMap:
    kernel: Kernel
    landmarks: EncodedBatch

    @classmethod
    def drawn(
        cls, kernel: Kernel, sample: EncodedBatch, count: int, classifies: bool, random: np.random.Generator
    ) -> "NystromMap":
        """Draw the landmarks. As in k-means++, each round favours the rows that are far from those so far. A uniform
        sample would leave sparse regions, and a rare class, with almost none."""

        def favour(rows: EncodedBatch) -> Floats:
            return np.asarray(np.bincount(rows.y)[rows.y] ** -0.5 if classifies else np.ones(len(rows)))

        pool = sample.take(_draw(favour(sample), max(POOL, 4 * count), random))
        _, first = np.unique(np.column_stack([pool.dense.T, pool.slots]), axis=0, return_index=True)
        pool = pool.take(np.sort(first))
        nearness, is_free = np.zeros(len(pool)), np.ones(len(pool), dtype=bool)
        for turn in np.array_split(np.arange(min(count, len(pool))), min(ROUNDS, count, len(pool))):
            free = np.flatnonzero(is_free)
            chosen = free[_draw((favour(pool) * (1 - nearness))[free], len(turn), random)]
            is_free[chosen] = False
            near = Kernel("rbf", kernel.gamma).between(pool.take(chosen), pool)
            nearness = np.maximum(nearness, near.max(axis=0))
        return cls(kernel, pool.take(~is_free))

    def penalty(self) -> Floats:
        """Return the landmarks' kernel matrix, with a first row and column of zeros for the intercept."""
        matrix = self.kernel.between(self.landmarks, self.landmarks)
        if self.kernel.name == "sigmoid" or self.kernel.coef0 < 0:  # these have negative eigenvalues
            eigenvalues, eigenvectors = np.linalg.eigh(matrix)
            matrix = (eigenvectors * np.abs(eigenvalues)) @ eigenvectors.T
        return np.pad(matrix + JITTER * np.diag(np.diag(matrix)), (1, 0))

    def applied(self, rows: EncodedBatch) -> Iterator[EncodedBatch]:
        """Yield the rows with 1 + landmarks terms: the constant, and the kernel value for each landmark."""
        for piece in rows.pieces(2 * max(len(self.landmarks), len(rows.dense))):
            values = np.empty((1 + len(self.landmarks), len(piece)))
            values[0] = 1
            self.kernel.between(self.landmarks, piece, out=values[1:])
            yield EncodedBatch(values, piece.slots[:, :0], 0, piece.extras)


def _draw(chances: Floats, count: int, random: np.random.Generator) -> Integers:
    """Draw indexes without replacement, in proportion to the chances."""
    return np.argsort(-chances / random.exponential(size=len(chances)), kind="stable")[:count]
