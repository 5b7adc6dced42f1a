"""A pool's rows in memory."""

from dataclasses import dataclass

from indb.core.arrays import Array, Floats, Integers


@dataclass(frozen=True)
class PoolBatch:
    """Binned rows, with the validation set last. Each part is sorted by draw, so the table's order changes no sum."""

    codes: Array
    """Shape (features, rows). The other arrays have the shape (rows,)."""
    y: Floats
    weights: Floats
    draws: Integers
    clusters: Integers
    parts: Array
    training_rows: int
