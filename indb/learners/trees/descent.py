"""Sending raw rows down a grown tree in one query, to the leaves where the scorer would take them.

The top of the tree is the scorer's own CASE. But a vectorised engine evaluates nearly every node of a CASE, and a CASE
cannot share a row among branches. So below the top, each level is a join to a small table of splits.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from indb.core.arrays import Array
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.methods.counting.preparation import summed_columns
from indb.methods.counting.splits import SHARED
from indb.methods.growth.grown import Grown
from indb.methods.growth.tree import finished_tree
from indb.methods.growth.tree_sql import TreeSql
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

SPLITS_IN_THE_TOP = 24
"""A join costs about as much as this many branches of a CASE."""


@dataclass(frozen=True)
class AtLeaves:
    """A query of rows, with the leaf that each one reaches."""

    steps: ScoringSteps
    sql: TreeSql
    leaf: q.Expr
    summed: dict[str, q.Expr]
    """The columns that the statistics are sums of."""


class _Arrival(NamedTuple):
    """The rows with a key, and a node that they are at. The key is the node, or -1 - n for the rows shared at node n."""

    key: int
    node: int
    portion: float = 1.0


@contextmanager
def at_leaves(training: Training, rows: Rows, grown: Grown) -> Iterator[AtLeaves]:
    """Yield a query that works only inside the block. A shared row appears once for each leaf that it reaches."""
    engine, is_split = training.engine, grown.is_split
    used = sorted({grown.splits[node].feature for node in grown.in_order(0, is_split) if is_split[node]})
    values = summed_columns(training, rows, grown.statistics)
    carried = [q.named(value, HELPER_PREFIX + name) for name, value in values.items()]
    summed: dict[str, q.Expr] = {name: q.column(HELPER_PREFIX + name) for name in values}
    inputs = [q.column(training.features[index].sql_name) for index in used]
    steps = ScoringSteps(rows.select([*inputs, *carried]), rows.dialect)
    sql = TreeSql(steps, training.features, used)

    in_top = is_split & (np.arange(len(grown)) < _end_of_top(grown, rows.dialect.works_in_vectors))
    order = grown.in_order(0, in_top)
    top = finished_tree(grown, 0, in_top, grown.stats, grown.statistics.means(grown.stats), observed=False)
    key = q.cast(sql.descend(top, order.__getitem__), "INTEGER")
    arrivals = [_Arrival(node, node) for node in order if not in_top[node]]
    joins: list[exp.Join] = []
    portions: list[q.Expr] = []
    with engine.scratch(), engine.work.joins_as_written():
        while any(each.key < 0 or is_split[each.node] for each in arrivals):
            alias = f"level{len(joins)}"
            columns, next_key = _level(grown, sql, arrivals, alias)
            joins.append(q.join(engine.work.upload(columns), alias, q.eq(key, q.column("key", alias))))
            if any(each.key < 0 for each in arrivals):
                portions.append(q.column("portion", alias))
            key, arrivals = next_key, list(_arrivals_below(grown, arrivals))
        if portions:
            leaf, summed["share"] = steps.add([key, reduce(q.mul, portions)], joins)
        else:
            [leaf] = steps.add([key], joins)
        yield AtLeaves(steps, sql, leaf, summed)


def _end_of_top(grown: Grown, in_vectors: bool) -> int:
    """Return the first node that is left to the joins."""
    if grown.statistics.share is not None:
        return 0
    if not in_vectors:
        return len(grown)
    is_split = grown.is_split
    crowded = (level.start for level in grown.levels if is_split[level].sum() > SPLITS_IN_THE_TOP)
    return next(crowded, len(grown))


def _arrivals_below(grown: Grown, arrivals: Sequence[_Arrival]) -> Iterator[_Arrival]:
    for node in dict.fromkeys(each.node for each in arrivals):
        children = grown.children(node)
        yield from (_Arrival(each, each) for each in children or [node])
        if children and grown.splits[node].missing == SHARED:
            yield from map(partial(_Arrival, -1 - node), children, grown.splits[node].shares)


def _level(
    grown: Grown, sql: TreeSql, arrivals: Sequence[_Arrival], alias: str
) -> tuple[dict[str, Array], q.Expr]:
    """Return a level's table to join, and a row's next key: `first` plus its branch, or plus `otherwise` if it has none."""
    splits = {each.node: grown.splits[each.node] for each in arrivals if each.node in grown.splits}
    max_thresholds = max((len(split.thresholds) for split in splits.values()), default=0)
    thresholds = np.full((max_thresholds, len(arrivals)), np.finfo(float).max)
    routes: dict[int, list[int]] = {split.feature: [] for split in splits.values()}
    plans = []
    for position, (key, node, _) in enumerate(arrivals):
        if split := splits.get(node):
            first = int(grown.first_child[node])
            otherwise = -1 - node - first if split.missing == SHARED else split.missing
            plans.append((key, split.feature, len(routes[split.feature]), first, otherwise))
            thresholds[: len(split.thresholds), position] = split.thresholds
            routes[split.feature] += split.routes
        else:
            plans.append((key, -1, 0, node, 0))
    names = ("key", "feature", "start", "first", "otherwise")
    columns: dict[str, Array] = dict(zip(names, np.array(plans, dtype=np.int32).T.copy(), strict=True))
    columns["portion"] = np.array([each.portion for each in arrivals])
    columns |= {f"threshold{position}": values for position, values in enumerate(thresholds)}
    own = partial(q.column, table=alias)

    def branch(feature: int) -> q.Expr:
        value = sql.inputs[feature]
        if not sql.features[feature].is_category:
            positions = range(max_thresholds)
            below = [(q.le(value, own(f"threshold{position}")), position) for position in positions]
            return q.case([*below, (q.not_null(value), max_thresholds)], own("otherwise"))
        index, listed = q.add(own("start"), value), np.array(routes[feature])
        taken = sql.dialect.small_lookup(index, np.maximum(listed, 0))
        if SHARED not in listed:
            return taken
        return q.when(sql.dialect.flag(index, listed == SHARED), own("otherwise"), taken)

    offset = q.switch(own("feature"), ((each, branch(each)) for each in routes), 0)
    return columns, q.add(own("first"), offset)
