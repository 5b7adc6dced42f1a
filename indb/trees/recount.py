"""Sending further rows down a tree that was grown on a sample."""

import numpy as np

from indb import expr as q
from indb.engines.dialect import Floats
from indb.engines.relation import HELPER_PREFIX
from indb.expr import Expr
from indb.features.rows import Rows
from indb.features.training import Training
from indb.scoring.steps import MOST_GATHERED, Steps
from indb.trees.cells import Layout
from indb.trees.grown import Grown
from indb.trees.preparation import tallied_columns, work_table
from indb.trees.tree import finished_tree
from indb.trees.tree_sql import TreeSql, is_worth_gathering, used_features
from indb.trees.work import totals_by

ROWS_FOR_EACH_LEAF = 2_048
LEAST_SAMPLE = 500_000
LARGEST_SAMPLE = 1_000_000
WORTH_SAMPLING = 1.5
LEAST_CLASS_ROWS = 50_000


def enough_rows(depth: int) -> int:
    """A shallow tree has few leaves, and gains almost nothing from more than a few thousand rows for each."""
    return min(max(LEAST_SAMPLE, ROWS_FOR_EACH_LEAF << depth), LARGEST_SAMPLE)


def growth_sample(training: Training, enough: int, asked: int | None) -> tuple[Rows, Rows | None]:
    """The rows that choose the splits, and the rest, if any.

    Unless a size is asked for, a table with well over `enough` rows is sampled. A rare class raises the
    sample until it has enough of that class, or all of it.
    """
    rows, size = training.rows, asked
    if size is None:
        size = enough
        if WORTH_SAMPLING * size < rows.count and training.target.is_classes:
            label = q.column("y")
            labelled = training.sample.select([q.named(training.target.value(training.dialect), label.name)])
            counts = [
                count for (count,) in training.engine.rows(q.select([q.count()], labelled, group_by=[label]))
            ]
            rarest = (
                min(counts) / sum(counts) if len(counts) == len(training.target.labels) else 1 / rows.count
            )
            size = max(size, int(LEAST_CLASS_ROWS / rarest))
        if WORTH_SAMPLING * size >= rows.count:
            return rows, None
    if not 0 < size < rows.count:
        return rows, None
    drawn = q.lt(rows.draw("growth", rows.unit), size / rows.count)
    return rows.where(drawn, size), rows.where(q.negated(drawn), rows.count - size)


def at_leaves(training: Training, rows: Rows, grown: Grown) -> tuple[Steps, TreeSql, Expr, dict[str, Expr]]:
    """The rows' raw columns with the node that the scorer takes each to, and the columns for the tally."""
    tally = grown.tally
    order = grown.in_order(0, grown.is_split)
    tree = finished_tree(grown, 0, grown.is_split, grown.stats, tally.means(grown.stats), observed=False)
    used = used_features([tree])
    carried = {
        name: q.named(value, HELPER_PREFIX + name)
        for name, value in tallied_columns(training, rows, tally).items()
    }
    steps = Steps(
        rows.select([*(q.column(training.features[at].name) for at in used), *carried.values()]),
        training.dialect,
        loose_rows=rows.count,
    )
    sql = TreeSql(steps, training.features, used)
    [leaf] = steps.add([sql.leaf(tree, order.__getitem__)])
    return steps, sql, leaf, {name: q.column(column.alias) for name, column in carried.items()}


def node_totals(training: Training, rows: Rows, grown: Grown, layout: Layout) -> Floats:
    """The sums, with squares, of the rows that reach each node."""
    training.engine.progress("Counting the other rows")
    if grown.tally.share is not None:  # the scorer's SQL names one leaf, but these rows may reach several
        used = {split.feature for split in grown.splits.values()}
        work = work_table(training, rows, layout.bins, grown.tally, only=used)
        work.send_down([0], grown.splits, grown.first_child)
        return grown.over_subtrees(work.totals(len(grown)))

    def at_each_leaf(part: Rows) -> Floats:
        steps, _, leaf, columns = at_leaves(training, part, grown)
        placed = q.select([leaf, *(q.named(value, name) for name, value in columns.items())], steps.query)
        return totals_by(training.engine, placed, leaf, len(grown), grown.tally)

    gathers = training.dialect.works_in_vectors and is_worth_gathering(grown)
    parts = rows.in_parts(MOST_GATHERED) if gathers else [rows]
    return grown.over_subtrees(np.sum([at_each_leaf(part) for part in parts], axis=0))
