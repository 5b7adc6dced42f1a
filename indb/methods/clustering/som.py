"""Kohonen's batch self-organising map. It is k-means in which a centre also follows the rows of its neighbours on a grid.

Centres have the shape (units, terms), and units are listed a row of the grid at a time.
It favours a smooth map, so k-means gives closer centres.
"""

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.data.encoding_batches import EncodedBatch
from indb.methods.clustering.kmeans import Points

POWER_ITERATIONS = 50
ORDERING_EPOCHS, TUNING_EPOCHS = 30, 10
TOUCHING = 2
"""Units touch, at a side or a corner, up to this squared distance on the grid."""


class Grid(Struct, frozen=True):
    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.rows} × {self.columns}"

    @property
    def units(self) -> int:
        return self.rows * self.columns

    def positions(self) -> Integers:
        """Return each unit's row and column, from 0, in the shape (units, 2)."""
        return np.column_stack(np.divmod(np.arange(self.units), self.columns))

    def squared_distances(self) -> Integers:
        """Return the squared distance on the grid between every two units."""
        positions = self.positions()
        return np.asarray(((positions[:, None] - positions) ** 2).sum(axis=2))


def fit_map(few: Points, many: Points, grid: Grid, random: np.random.Generator) -> Floats:
    """Order the units on a few rows, with a neighbourhood that shrinks, and then tune them on many."""
    side = max(grid.rows, grid.columns)
    # The usual last radius is one unit. On a small grid that would draw every centre toward the mean of all rows.
    last_radius = min(side / 10, 1.0)
    centres = _principal_plane(few, grid, random)
    for radius in np.geomspace(side / 3, last_radius, ORDERING_EPOCHS):
        centres = _epoch(few, centres, grid, radius)
    for _ in range(TUNING_EPOCHS):
        centres = _epoch(many, centres, grid, last_radius)
    return centres


def _principal_plane(points: Points, grid: Grid, random: np.random.Generator) -> Floats:
    """Spread the grid over the first two principal components, with its longer side along the first.

    They are found by power iteration, because a covariance matrix of thousands of levels would be too large.
    """
    batch, shares = points.batch, points.weight / points.weight.sum()
    mean = batch.totals(shares[None])
    axes = start = random.normal(size=(2, batch.width))
    for _ in range(POWER_ITERATIONS):
        basis, triangle = np.linalg.qr(batch.totals((batch.scores(axes) - axes @ mean.T) * shares).T)
        axes = basis.T
    # QR's signs depend on rounding errors, which would then mirror the map.
    spreads = axes * np.copysign(np.sqrt(np.abs(triangle.diagonal())), (axes * start).sum(axis=1))[:, None]
    last = np.array([grid.rows, grid.columns]) - 1
    offsets = (2 * grid.positions() - last) / np.maximum(last, 1)
    return np.asarray(mean + offsets @ (spreads if grid.rows > grid.columns else spreads[::-1]))


def _epoch(points: Points, centres: Floats, grid: Grid, radius: float) -> Floats:
    """Move each centre to a mean of all rows, in which a row weighs more the nearer its own unit is on the grid."""
    labels = points.squared_distances(centres).argmin(axis=0)
    neighbourhood = np.exp(-grid.squared_distances() / (2 * radius**2))
    totals = neighbourhood @ points.batch.totals(points.memberships(labels, grid.units))
    weights = totals[:, :1]  # the first term is the constant 1
    # A unit stays where it is if no row is within reach. Else it would become a copy of the nearest unit with rows.
    return np.asarray(np.divide(totals, weights, out=centres.copy(), where=weights > 1e-6 * weights.max()))


def map_errors(sample: EncodedBatch, centres: Floats, grid: Grid) -> tuple[float, float]:
    """Return the quantisation error, which is the rows' mean distance from their units, and the topographic error,
    which is the share of rows whose two nearest units do not touch."""
    are_apart, sums = grid.squared_distances() > TOUCHING, np.zeros(2)
    for piece in sample.pieces(grid.units):
        squares, rows = Points(piece).squared_distances(centres), np.arange(len(piece))
        first = squares.argmin(axis=0)
        distances = np.sqrt(squares[first, rows])
        squares[first, rows] = np.inf
        sums += np.array([distances, are_apart[first, squares.argmin(axis=0)]]) @ piece.weight
    quantisation, topographic = sums / sample.weight.sum()
    return float(quantisation), float(topographic)


def neighbour_distances(centres: Floats, grid: Grid) -> Floats:
    """Return the U-matrix: each centre's mean distance from those above, below and beside it."""
    are_adjacent = grid.squared_distances() == 1
    pairs = zip(centres, are_adjacent, strict=True)
    return np.array([np.linalg.norm(centres[around] - centre, axis=1).mean() for centre, around in pairs])
