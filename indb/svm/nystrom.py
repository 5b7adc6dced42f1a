"""The Nyström map: a kernel machine whose vectors are a fixed sample of landmark rows.

The solver works on the kernel values themselves, under the penalty b' K b. That is the same problem as on
the usual whitened features, without a matrix product for every row.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from indb.engines.dialect import Floats
from indb.features.encoding_batches import Batch
from indb.svm.kernels import Kernel

JITTER = 1e-6
"""Keeps the coefficients of nearly equal landmarks from growing large and cancelling."""


@dataclass(frozen=True)
class NystromMap:
    kernel: Kernel
    landmarks: Batch

    @classmethod
    def drawn(cls, kernel: Kernel, sample: Batch, count: int, random: np.random.Generator) -> "NystromMap":
        drawn = sample.take(random.permutation(len(sample))[: 4 * count])
        _, first = np.unique(np.column_stack([drawn.dense.T, drawn.slots]), axis=0, return_index=True)
        return cls(kernel, drawn.take(np.sort(first)[:count]))

    def penalty(self) -> Floats:
        """With a first row and column of zeros, for the intercept."""
        matrix = self.kernel.between(self.landmarks, self.landmarks)
        if self.kernel.name == "sigmoid" or self.kernel.coef0 < 0:  # these have negative eigenvalues
            sizes, axes = np.linalg.eigh(matrix)
            matrix = (axes * np.abs(sizes)) @ axes.T
        return np.pad(matrix + JITTER * np.diag(np.diag(matrix)), (1, 0))

    def applied(self, rows: Batch) -> Iterator[Batch]:
        for piece in rows.pieces(2 * max(len(self.landmarks), len(rows.dense))):
            values = np.empty((1 + len(self.landmarks), len(piece)))
            values[0] = 1
            self.kernel.between(self.landmarks, piece, out=values[1:])
            yield Batch(values, piece.slots[:, :0], 0, piece.extras)
