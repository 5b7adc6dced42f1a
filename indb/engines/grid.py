"""Exact binning without a search.

A softsign function maps a number to a cell of a fine grid. A join or a lookup then fetches the cell's first
bin code and the few edges inside it, and the number itself is compared with those. Rounding can therefore
move a number to a neighbouring cell, but never into the wrong bin.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Array, Floats
from indb.sqlgen import expr as q

GRID_FROM_ROWS = 30_000
"""The rows at which a grid pays off. With fewer, searching the edges is quicker than setting one up."""
HALF_CELLS = 2048
MAX_EDGES_IN_CELL = 4
CELL_REACH = 0.501
"""How far a cell reaches from its centre. It covers a little more than its own width, to allow for rounding."""


@dataclass(frozen=True)
class BinGrid:
    centre: float
    scale: float
    edges: Floats  # (edges,)
    first_edge: Array  # (cells,): how many edges lie below each cell
    edge_count: Array  # (cells,): how many lie inside it

    @property
    def crowding(self) -> int:
        """The largest number of edges in one cell."""
        return int(self.edge_count.max())

    def level_index(self, number: q.Expr) -> q.Expr:
        """Return the number's position on the grid. Rounding it gives the cell, counted from 1."""
        offset = q.sub(number, self.centre)
        squeezed = q.div(offset, q.add(self.scale, q.call("abs", offset)))
        return q.add(q.mul(squeezed, float(HALF_CELLS)), HALF_CELLS + 1.0)

    def cell(self, number: q.Expr) -> q.Expr:
        """Return the number's cell, on an engine whose casts round. NULL, NaN and infinity give cell 0."""
        return q.coalesce(q.try_cast(self.level_index(number), "INTEGER"), 0)

    def cells(self, name: str) -> dict[str, Array]:
        """Return this grid's columns for the table of cells: each cell's first bin code, and the edges inside it."""
        code_type = np.min_scalar_type(len(self.edges) + 1)
        columns = {f"{name}_start": np.append(0, self.first_edge + 1).astype(code_type)}
        for step in range(self.crowding):
            inside = self.edges[np.minimum(self.first_edge + step, len(self.edges) - 1)]
            edges = np.where(step < self.edge_count, inside, np.nan)
            columns[f"{name}_edge{step}"] = np.append(np.nan, edges)
        return columns

    def code(self, number: q.Expr, name: str) -> q.Expr:
        """Return the number's bin code. The table of cells must be joined under the alias `name`."""
        start = q.column(f"{name}_start", name)
        passed = [
            (q.gt(number, q.column(f"{name}_edge{step}", name)), q.add(start, step + 1))
            for step in reversed(range(self.crowding))
        ]
        return q.case(passed, start)


def cell_columns(grids: Mapping[str, BinGrid]) -> dict[str, Array]:
    """Return the table of cells: one row for each cell, with the columns of all the grids."""
    columns: dict[str, Array] = {"cell": np.arange(2 * HALF_CELLS + 2, dtype=np.int32)}
    for name, grid in grids.items():
        columns |= grid.cells(name)
    return columns


def grid_for(edges: Floats) -> BinGrid | None:
    """Return the grid that spreads these edges best, or None if they crowd together on every grid tried."""
    if len(edges) == 0 or np.abs(edges).max() > 1e150:
        return None
    cells = np.arange(-HALF_CELLS, HALF_CELLS + 1)
    best = None
    for centre in (np.median(edges), edges[0], edges[-1]):
        offsets = edges - centre
        for scale in np.quantile(np.abs(offsets), [0.5, 0.9, 0.1]):
            scale = max(float(scale), 1e-150)
            positions = offsets / (scale + np.abs(offsets)) * HALF_CELLS
            first = np.searchsorted(positions, cells - CELL_REACH)
            counts = np.searchsorted(positions, cells + CELL_REACH) - first
            grid = BinGrid(float(centre), scale, edges, first, counts)
            if grid.crowding == 1:
                return grid
            if best is None or grid.crowding < best.crowding:
                best = grid
    return best if best and best.crowding <= MAX_EDGES_IN_CELL else None
