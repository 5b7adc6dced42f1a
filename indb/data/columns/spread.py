"""How the values of numeric columns are spread, summarised in SQL."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.engines.base import Engine
from indb.engines.work import COLUMN_INDEX, COUNT
from indb.sqlgen import expr as q

GROUPS = 1024
COLUMNS_PER_QUERY = 100

T = TypeVar("T")


def chunks(columns: Sequence[T]) -> list[Sequence[T]]:
    """Split columns into lists that are short enough for one query to read."""
    return [columns[start : start + COLUMNS_PER_QUERY] for start in range(0, len(columns), COLUMNS_PER_QUERY)]


@dataclass(frozen=True)
class Spread:
    """A histogram of a number, as ascending runs of neighbouring values. A common value is a run by itself."""

    lows: Floats
    highs: Floats
    counts: Integers
    distinct: int

    @property
    def present(self) -> int:
        return int(self.counts.sum())

    @property
    def middles(self) -> Floats:
        return np.where(self.lows == self.highs, self.lows, self.lows / 2 + self.highs / 2)


def quantile(values: Floats, counts: Floats | Integers, share: float) -> float:
    """Return a quantile that is safe to store: the mean of the row at that share and the row before it.

    So it is not the value of a single row. Unlike rounding, this gives the same result in any unit.
    """
    order = np.argsort(values)
    up_to = np.cumsum(counts[order])
    rank = min(max(math.ceil(share * up_to[-1]), 2), up_to[-1])
    before, here = values[order[np.searchsorted(up_to, [rank - 1, rank])]].tolist()
    return float(here if before == here else before / 2 + here / 2)


def spreads(
    engine: Engine, source: q.Source, values: Sequence[q.Expr], list_up_to: int | None
) -> list[Spread]:
    """Measure the spread of each expression. With at most `list_up_to` distinct values, each is a run by itself.

    With None, every value is a run by itself, which is several times quicker, but fetches them all.
    """
    found = []
    for chunk in chunks(values):
        query = _runs_query(engine.work.value_counts(source, chunk), list_up_to)
        indexes, lows, highs, counts, distinct = engine.arrays(query)
        order = np.lexsort((lows, indexes))
        for runs in np.split(order, np.searchsorted(indexes[order], range(1, len(chunk)))):
            sizes = counts[runs].astype(np.int64)
            found.append(Spread(lows[runs], highs[runs], sizes, int(distinct[runs].sum())))
    return found


def _runs_query(tallies: q.Source, list_up_to: int | None) -> q.Expr:
    index, value, count = COLUMN_INDEX, q.column("value"), COUNT
    if list_up_to is None:
        return q.select([index, value, q.named(value, "high"), count, q.named(1, "n_values")], tallies)
    rows = q.sum_of(q.cast(count, "DOUBLE"))  # a sum of integers would be a far slower, wider number
    up_to, total, distinct = q.column("up_to"), q.column("total"), q.column("distinct")
    # Windows that share their order are worked out together.
    frames = [(rows, "CURRENT ROW"), (rows, "UNBOUNDED FOLLOWING"), (q.count(), "UNBOUNDED FOLLOWING")]
    windows = [q.over(figure, [index], [value], ends) for figure, ends in frames]
    named = map(q.named, windows, (up_to.name, total.name, distinct.name))
    ranked = q.select([index, value, count, *named], tallies)
    step = q.when(q.le(distinct, list_up_to), 0.5, q.div(total, GROUPS))
    # Number the runs by quantile. A value whose rows span two or more quantiles becomes a run by itself.
    run = q.add(q.floor(q.div(q.sub(up_to, count), step)), q.floor(q.div(up_to, step)))
    runs = q.select([index, value, count, q.named(run, "run")], ranked)
    figures = [q.min_of(value), q.max_of(value), q.cast(q.sum_of(count), "BIGINT"), q.count()]
    return q.select([index, *figures], runs, group_by=[index, q.column("run")])
