"""The matrix that a text's linear models are fitted to."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.sparse import csr_array

from indb.core.arrays import Array, Integers


@dataclass(frozen=True)
class Design:
    """The columns of the terms, followed by those of the table's other columns.

    It is kept in parts, because the terms take most of a fit's memory, and every use can share one copy of them.
    """

    presence: csr_array
    """1 where a row has a term."""
    scales: Array
    """Shape (rows, 1): what each row of `presence` is multiplied by."""
    others: csr_array

    @classmethod
    def of(cls, presence: csr_array, word_counts: Integers, others: csr_array | None = None) -> Self:
        """Divide each row's terms by the square root of its number of distinct words."""
        ones = csr_array(
            (np.ones(presence.nnz, np.float32), presence.indices, presence.indptr), presence.shape
        )
        scales = (1 / np.sqrt(word_counts)).astype(np.float32)[:, None]
        return cls(ones, scales, _no_columns(len(scales)) if others is None else others)

    @property
    def term_count(self) -> int:
        return self.presence.shape[1]

    def without_terms(self) -> Self:
        return replace(self, presence=_no_columns(len(self.scales)))

    def term_sums(self, coefficients: Array) -> Array:
        """Multiply the terms alone by their coefficients, which have the shape (terms, models)."""
        return np.asarray(self.scales * (self.presence @ coefficients))

    def times(self, coefficients: Array) -> Array:
        of_terms, of_others = np.split(coefficients, [self.term_count])
        return np.asarray(self.term_sums(of_terms) + self.others @ of_others)

    def transposed_times(self, by_row: Array) -> Array:
        return np.vstack([self.presence.T @ (self.scales * by_row), self.others.T @ by_row])

    def squared(self) -> Self:
        """Return the design with each entry squared."""
        return replace(self, scales=self.scales**2, others=self.others.power(2))


def _no_columns(row_count: int) -> csr_array:
    return cast(csr_array, csr_array((row_count, 0), dtype=np.float32))
