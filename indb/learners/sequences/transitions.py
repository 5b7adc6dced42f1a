"""Counting how often one item is the very next step after another.

In long histories nearly every entity has every short pattern, in shuffled order too. Counts of entities then cannot
show that the order matters, but counts of steps can. They are also cheap enough to take for rare items.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sqlglot import exp

from indb.learners.sequences.counting import TimeLimits, median_of
from indb.learners.sequences.events import ENTITY, ITEM, STEP, TIME, Events
from indb.learners.sequences.patterns import Pattern, size_of
from indb.sqlgen import expr as q

MIN_REPEATS, SATURATED_CONFIDENCE = 2, 0.5
"""A pair is saturated if its first item occurs this often for each entity that has it, and this share have the pair."""
_FIRST, _SECOND, _WAIT, _STEPS = map(q.column, ("first", "second", "wait", "steps"))

Pair = tuple[int, int]


class NextSteps:
    """The pairs of items in consecutive steps, among the items that at least `min_count` steps have."""

    def __init__(self, events: Events, limits: TimeLimits, min_count: int) -> None:
        self._engine, self._limits, self._min_count = events.engine, limits, min_count
        tally = q.select([ITEM, q.named(q.count(), _STEPS.name)], events.table, group_by=[ITEM])
        self._items = self._engine.work.create(q.select([q.star()], tally, where=q.ge(_STEPS, min_count)))

    def confident(self, events: Events, confidence: float, limit: int) -> dict[Pair, tuple[int, int]]:
        """Return the commonest pairs that reach the confidence, each with its count and that of its first item."""
        both = q.column("both")
        columns = [_FIRST, _SECOND, q.named(q.count(), both.name)]
        tally = q.select(columns, self._pairs(events, self._items), group_by=[_FIRST, _SECOND])
        query = q.select(
            [_FIRST, _SECOND, both, _STEPS],
            tally,
            joins=[q.join(self._items, "items", q.eq(_FIRST, ITEM))],
            where=q.all_of(
                [q.ge(both, self._min_count), q.ge(q.mul(both, 1 + 1e-12), q.mul(_STEPS, confidence))]
            ),
            order_by=[q.descending(both), _FIRST, _SECOND],
            limit=limit,
        )
        return {pair: (count, steps) for pair, (count, steps) in self._by_pair(query).items()}

    def counts(self, events: Events, pairs: Collection[Pair]) -> dict[Pair, int]:
        return {pair: count for pair, (count,) in self._figures(events, pairs, [q.count()]).items()}

    def entities_and_waits(self, events: Events, pairs: Collection[Pair]) -> dict[Pair, tuple[int, float]]:
        """Return the number of entities that have each pair, and its median wait."""
        found = self._figures(events, pairs, [q.count_distinct(ENTITY), median_of(_WAIT)])
        return {pair: (entities, float(wait)) for pair, (entities, wait) in found.items()}

    def _figures(
        self, events: Events, pairs: Collection[Pair], figures: list[q.Expr]
    ) -> dict[Pair, list[Any]]:
        if not pairs:
            return {}
        work, (ones, others) = self._engine.work, np.array(list(pairs), np.int32).T
        chosen = work.upload({"one": ones, "other": others})
        is_chosen = q.all_of([q.eq(_FIRST, q.column("one")), q.eq(_SECOND, q.column("other"))])
        rows = self._pairs(events, work.upload({ITEM.name: np.union1d(ones, others)}))
        joins = [q.join(chosen, "chosen", is_chosen)]
        return self._by_pair(
            q.select([_FIRST, _SECOND, *figures], rows, joins=joins, group_by=[_FIRST, _SECOND])
        )

    def _by_pair(self, query: exp.Select) -> dict[Pair, list[Any]]:
        with self._engine.work.joins_as_written():
            return {(first, second): figures for first, second, *figures in self._engine.rows(query)}

    def _pairs(self, events: Events, items: exp.Table) -> exp.Select:
        """Select each time that one of these items comes right after another."""

        def both(column: exp.Column) -> tuple[q.Expr, q.Expr]:
            return q.column(column.name, "t"), q.column(column.name, "b")

        rows = q.select([q.star("t")], events.table, joins=[q.join(items, "b", q.eq(*both(ITEM)))])
        (step, next_step), (time, next_time), reach = both(STEP), both(TIME), self._limits.reach
        is_next, wait = (
            q.all_of([q.eq(q.add(step, 1), next_step), q.eq(*both(ENTITY))]),
            q.sub(next_time, time),
        )
        values = (*both(ITEM), both(ENTITY)[0], wait)
        columns = map(q.named, values, (_FIRST.name, _SECOND.name, ENTITY.name, _WAIT.name))
        return q.select(
            columns, rows, joins=[q.join(rows, "b", is_next)], where=q.le(wait, reach) if reach else None
        )


def next_step_work(events: Events) -> float:
    """Return the most rows that joining each step to the next can give."""
    size = q.cast(q.count(), "DOUBLE")
    squares = q.select([q.named(q.mul(size, size), "square")], events.table, group_by=[STEP])
    [(work,)] = events.engine.rows(q.select([q.sum_of(q.column("square"))], squares))
    return float(work)


def saturated_pairs(counts: Mapping[Pattern, int], occurrences: Mapping[int, int]) -> list[Pattern]:
    """Return the pairs for which a count of entities is too blunt a test."""
    return [
        each
        for each, count in counts.items()
        if len(each) == size_of(each) == 2
        and occurrences[each[0][0]] >= MIN_REPEATS * counts[each[:1]]
        and count >= SATURATED_CONFIDENCE * counts[each[:1]]
    ]
