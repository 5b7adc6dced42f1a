"""Binning the numbers of many rows by grids, inside a scoring query. That is several times as quick as a search."""

from collections.abc import Mapping

import numpy as np

from indb.core.arrays import Floats
from indb.data.encoding import LARGEST
from indb.engines.grid import BinGrid, grid_for
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect


def bin_codes(
    steps: ScoringSteps, numbers: Mapping[int, q.Expr], edges: Mapping[int, Floats]
) -> dict[int, q.Expr]:
    """Return what `bin_code` does for each feature that has edges. The dialect's casts must round, as DuckDB's do."""
    grids = {feature: grid for feature in edges if (grid := grid_for(edges[feature]))}
    starts = _first_codes(steps, numbers, grids) if grids else {}
    return {
        feature: _code(steps.dialect, numbers[feature], grids[feature], starts[feature])
        if feature in grids
        else steps.dialect.bin_code(numbers[feature], edges[feature])
        for feature in edges
    }


def _first_codes(
    steps: ScoringSteps, numbers: Mapping[int, q.Expr], grids: Mapping[int, BinGrid]
) -> dict[int, q.Expr]:
    """Return a column for each number, with the first code in its cell. That is 0 for a missing number."""
    tables, lists = [np.append(0, grid.first_edge + 1) for grid in grids.values()], steps.dialect.lists
    assert lists
    # A constant list this long would be rebuilt for each vector of rows. A copied one costs a join, so all share one.
    entries = np.concatenate(tables)
    element = "UTINYINT" if entries.max() < 2**8 else "INTEGER"
    table = steps.constant(steps.dialect.copied_list(entries.tolist(), element))
    codes = (
        lists.element(table, q.add(grid.cell(numbers[feature]), 1 + place * len(tables[0])))
        for place, (feature, grid) in enumerate(grids.items())
    )
    return dict(zip(grids, steps.add(q.cast(code, "BIGINT") for code in codes), strict=True))


def _code(dialect: Dialect, number: q.Expr, grid: BinGrid, first_code: q.Expr) -> q.Expr:
    """Add to the cell's first code the number of its edges that lie below the number."""
    edges, lists = [*grid.edges.tolist(), *[LARGEST] * grid.crowding], dialect.lists
    assert lists
    # For a missing number this reads before the start of the list, which gives NULL.
    in_cell = (lists.element(lists.constant(edges[step:]), first_code) for step in range(grid.crowding))
    return q.coalesce(q.total([first_code, *(q.cast(q.gt(number, edge), "BIGINT") for edge in in_cell)]), 0)
