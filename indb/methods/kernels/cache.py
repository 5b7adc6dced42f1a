"""A bounded cache of the kernel matrix's rows."""

import numpy as np
from scipy.linalg.blas import daxpy

from indb.core.arrays import Floats, Integers
from indb.data.encoding_batches import EncodedBatch
from indb.methods.kernels.kernel import Kernel

CACHE_VALUES = 24_000_000
ROWS_AT_ONCE = 256


class KernelCache:
    """Holds the most recently used rows of the kernel matrix."""

    def __init__(self, kernel: Kernel, rows: EncodedBatch, values: int | None = None) -> None:
        self.kernel, self.rows = kernel, rows
        self._values = CACHE_VALUES if values is None else values
        size = min(len(rows), max(ROWS_AT_ONCE, self._values // len(rows)))
        self._store = np.empty((size, len(rows)))
        self._owners = np.full(size, -1)
        self._last_use = np.zeros(size, dtype=np.int64)
        self._slots = np.full(len(rows), -1)

    @property
    def holds_all(self) -> bool:
        return len(self._store) == len(self.rows)

    def narrowed(self, indexes: Integers) -> "KernelCache":
        """Return a cache for a subset of the rows, with half the memory."""
        return KernelCache(self.kernel, self.rows.take(indexes), self._values // 2)

    def block(self, indexes: Integers) -> Floats:
        """Return the kernel matrix of a subset of the rows."""
        part = self.rows.take(indexes)
        return self.kernel.between(part, part)

    def times(self, amounts: Floats) -> Floats:
        """Multiply the kernel matrix by a vector of the shape (rows,) that is mostly zero."""
        total = np.zeros(len(self.rows))
        if self.kernel.name == "linear":
            weights = self.rows.totals(amounts[None])
            weights[0, 0] = 0
            return np.asarray(self.rows.scores(weights)[0])
        wanted = np.flatnonzero(amounts)
        wanted = wanted[np.argsort(self._slots[wanted] < 0, kind="stable")]  # cached rows first
        for start in range(0, len(wanted), ROWS_AT_ONCE):
            indexes = wanted[start : start + ROWS_AT_ONCE]
            for slot, amount in zip(self._load(indexes).tolist(), amounts[indexes].tolist(), strict=True):
                total = daxpy(self._store[slot], total, a=amount)
        return total

    def _load(self, indexes: Integers) -> Integers:
        now, slots = self._last_use.max() + 1, self._slots[indexes]
        self._last_use[slots[slots >= 0]] = now
        absent = indexes[slots < 0]
        if len(absent):
            freed = np.argsort(self._last_use, kind="stable")[: len(absent)]
            self._slots[self._owners[freed][self._owners[freed] >= 0]] = -1
            self._owners[freed], self._slots[absent], self._last_use[freed] = absent, freed, now
            self._store[freed] = self.kernel.between(self.rows.take(absent), self.rows)
        return self._slots[indexes]
