"""A pool's rows in memory."""

from dataclasses import dataclass

from indb.core.arrays import Array, Floats, Integers


@dataclass(frozen=True)
class Batch:
    """The validation set comes last. Each part is sorted by draw, so the table's own order changes no sum."""

    codes: Array
    """Shape (features, rows). The other arrays have the shape (rows,)."""
    y: Floats
    weights: Floats
    draws: Integers
    clusters: Integers
    training_rows: int
