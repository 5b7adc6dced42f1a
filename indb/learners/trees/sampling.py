"""Growing on a sample of a large table, and counting its other rows afterwards."""

from indb.core.arrays import Floats
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.trees.descent import at_leaves
from indb.methods.counting.sql_counter import totals_by
from indb.methods.growth.grown import Grown
from indb.methods.growth.options import MIN_CLASS_ROWS
from indb.sqlgen import expr as q

ROWS_FOR_EACH_LEAF = 2_048
MIN_SAMPLE = 500_000
MAX_SAMPLE = 1_000_000
WORTH_SAMPLING = 1.5


def enough_rows(depth: int) -> int:
    """Return the sample size for a tree of this depth. More than a few thousand rows for each leaf gain almost nothing."""
    return min(max(MIN_SAMPLE, ROWS_FOR_EACH_LEAF << depth), MAX_SAMPLE)


def growth_sample(training: Training, enough: int, asked: int | None) -> tuple[Rows, Rows | None]:
    """Return the rows that choose the splits, and the rest, if any.

    Unless a size is asked for, a table with well over `enough` rows is sampled. A rare class raises the
    sample until it has enough of that class, or all of it.
    """
    rows, size = training.rows, asked
    if size is None:
        size = enough
        if WORTH_SAMPLING * size < rows.count and training.target.classes:
            size = max(size, int(MIN_CLASS_ROWS / training.rarest_share))
        if WORTH_SAMPLING * size >= rows.count:
            return rows, None
    if not 0 < size < rows.count:
        return rows, None
    drawn = q.lt(rows.draw("growth"), size / rows.count)
    return rows.where(drawn, size), rows.where(q.negated(drawn), rows.count - size)


def node_totals(training: Training, rows: Rows, grown: Grown) -> Floats:
    """Return the sums, with squares, of the rows that reach each node."""
    training.engine.progress("Counting the other rows")
    with at_leaves(training, rows, grown) as found:
        columns = [found.leaf, *(q.named(value, name) for name, value in found.summed.items())]
        placed = q.select(columns, found.steps.query)
        totals = totals_by(training.engine, placed, found.leaf, len(grown), grown.statistics)
        return grown.over_subtrees(totals)
