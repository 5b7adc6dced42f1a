"""The work table: a code for each feature, the target, and the node that each row has reached.

Several trees grow at once by giving each its own copy of the rows. A row that is held back from a tree, to
judge its pruning, has node -1 - n: it follows the splits, but is not counted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from indb import expr as q
from indb.engines.base import Engine
from indb.engines.dialect import Flags, Floats
from indb.expr import Expr
from indb.features.bins import code_column
from indb.trees.cells import Cells, Layout
from indb.trees.routing import move_rows
from indb.trees.splits import Split
from indb.trees.tally import Tally

NODE = q.column("node")


class WorkTable:
    def __init__(self, engine: Engine, table: exp.Table, layout: Layout, tally: Tally, rows: int) -> None:
        self.engine, self.table, self.layout, self.tally = engine, table, layout, tally
        self.rows = rows
        """About how many it has."""

    def cells(self, first_node: int, wanted: Flags) -> Cells:
        """One query for the wanted pairs of node and feature, in a matrix that starts at `first_node`."""
        layout, tally = self.layout, self.tally
        nodes = np.flatnonzero(wanted.any(axis=1))
        features = np.flatnonzero(wanted.any(axis=0))
        low, high = first_node + int(nodes[0]), first_node + int(nodes[-1])
        wanted = wanted[nodes[0] : nodes[-1] + 1]
        columns = [
            (code_column(feature), self._among(low, wanted[:, feature])) for feature in features.tolist()
        ]
        where = q.between(NODE, low, high)
        place, code, node, *sums = self.engine.group_by_each(
            self.table, columns, [NODE.name, *tally.keys], tally.measures(), where, self.rows
        )
        keys = (node.astype(np.int64) - low) * layout.width + layout.offsets[features][place] + code
        space = (high - low + 1) * layout.width
        if space < 8 * len(keys):  # marking beats sorting
            present = np.zeros(space, dtype=bool)
            present[keys] = True
            distinct, group = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
        else:
            distinct, group = np.unique(keys, return_inverse=True)
        return Cells(layout, tally, distinct + low * layout.width, tally.collect(group, len(distinct), sums))

    def _among(self, low: int, flags: Flags) -> Expr | None:
        if flags.all():
            return None
        # Masking keeps the index in range for the rows of other nodes too.
        padded = np.zeros(1 << len(flags).bit_length(), dtype=bool)
        padded[: len(flags)] = flags
        return self.engine.dialect.flag(q.bit_and(q.sub(NODE, low), len(padded) - 1), padded)

    def totals(self, nodes: int, held: bool = False, where: Expr | None = None) -> Floats:
        """The sums, with squares, of the rows that are now at each of the first nodes."""
        tally = replace(self.tally, squares=True)
        keys = [NODE, *map(q.column, tally.keys)]
        figures = [q.named(measure, f"measure{place}") for place, measure in enumerate(tally.measures())]
        side = q.lt(NODE, 0) if held else q.ge(NODE, 0)
        node, *sums = self.engine.arrays(
            q.select([*keys, *figures], self.table, where=q.all_of([side, where]), group_by=keys)
        )
        return tally.collect(-1 - node.astype(np.int64) if held else node.astype(np.int64), nodes, sums)

    def move(self, splits: Sequence[Split], first_children: Sequence[int], trained: bool, held: bool) -> None:
        """Send the trained rows, the held rows or both from each split's node to its children."""
        sides = [side for side, moves in ((1, trained), (-1, held)) if moves]
        if sides:
            self.table = move_rows(self.engine, self.table, self.layout, splits, first_children, sides)

    def keep(self, condition: Expr, rows: int) -> None:
        earlier = self.table
        self.table = self.engine.work_table(q.select([q.star()], earlier, where=condition))
        self.engine.discard(earlier)
        self.rows = rows
