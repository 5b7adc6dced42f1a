"""Solving with a matrix of cross-products in which some columns may repeat others."""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats


@dataclass(frozen=True)
class Inverse:
    root: Floats
    """A matrix (rank, columns) such that root.T @ root is the inverse on the kept columns, and zero elsewhere."""
    kept: Flags
    inflation: float
    """The largest variance inflation factor, which is about the condition number."""

    def times(self, vector: Floats) -> Floats:
        return self.root.T @ (self.root @ vector)


def invert(matrix: Floats, wanted: Flags, rows: int) -> Inverse:
    """Invert on the wanted columns, dropping any that earlier ones explain to within the rounding of sums over `rows`."""
    noise = max(3e-14, 2e-17 * rows)
    indexes = np.flatnonzero(wanted & (np.diag(matrix) > 0))
    sizes = np.sqrt(np.diag(matrix)[indexes])
    correlations = matrix[np.ix_(indexes, indexes)] / sizes / sizes[:, None]
    root, independent = _cholesky(correlations, noise) or _gram_schmidt(correlations, noise)
    whole, kept = np.zeros((len(root), len(matrix))), np.zeros(len(matrix), dtype=bool)
    whole[:, indexes], kept[indexes] = root / sizes, independent
    return Inverse(whole, kept, float((root**2).sum(axis=0).max(initial=1)))


def _cholesky(correlations: Floats, noise: float) -> tuple[Floats, Flags] | None:
    if not len(correlations):
        return None
    try:
        root = _triangular_inverse(np.asarray(np.linalg.cholesky(correlations)))
    except np.linalg.LinAlgError:
        return None
    return (root, np.ones(len(correlations), dtype=bool)) if (root**2).sum(axis=1).max() * noise < 1 else None


def _triangular_inverse(lower: Floats) -> Floats:
    """Invert a lower triangle by halves. SciPy can do this, but its own pool of threads competes with numpy's."""
    if len(lower) <= 32:
        # An upper triangle needs no pivoting, so its zeros stay exact.
        return np.asarray(np.linalg.inv(lower.T).T)
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    top = inverse[:half, :half] = _triangular_inverse(lower[:half, :half])
    bottom = inverse[half:, half:] = _triangular_inverse(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse


def _gram_schmidt(correlations: Floats, noise: float) -> tuple[Floats, Flags]:
    """Factor column by column, skipping any whose remainder is within the rounding noise."""
    root, kept, rank = np.zeros_like(correlations), np.zeros(len(correlations), dtype=bool), 0
    for index, column in enumerate(correlations):
        earlier = root[:rank, :index]
        shared = earlier @ column[:index]
        remainder, combination = 1 - shared @ shared, np.append(-shared @ earlier, 1)
        if remainder > noise * (combination @ combination):
            root[rank, : index + 1], kept[index] = combination / np.sqrt(remainder), True
            rank += 1
    return root[:rank], kept
