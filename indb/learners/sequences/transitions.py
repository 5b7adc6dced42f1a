"""Rules of the very next step, counted at each occurrence.

In long histories nearly every entity has every short pattern, in shuffled order too. Counts of entities then cannot
show that the order matters, but counts of steps can.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from indb.learners.sequences.counting import TimeLimits, median_of
from indb.learners.sequences.events import ENTITY, ITEM, STEP, TIME, Events
from indb.learners.sequences.patterns import Pattern, size_of
from indb.sqlgen import expr as q

MIN_REPEATS, SATURATED_CONFIDENCE = 2, 0.5
"""A pair is saturated if its first item occurs this often for each entity that has it, and this share have the pair."""


class Transition(NamedTuple):
    """The figures of a rule that is counted by steps."""

    both: int
    given: int
    """How many steps have the first item, an entity's last step included. `both` of them go on to the second item."""
    lift: float
    support: float


@dataclass(frozen=True)
class StepCounts:
    steps: dict[int, int]
    """For each first item, how many steps have it."""
    pairs: dict[Pattern, tuple[int, float]]
    """For each pair, how often its second item comes in the next step, and the median wait."""


def occurrences(events: Events, counts: Mapping[Pattern, int]) -> dict[int, int]:
    """Count the steps that have each frequent item."""
    return _item_counts(events, {each[0][0] for each in counts if size_of(each) == 1})


def saturated_pairs(counts: Mapping[Pattern, int], steps: Mapping[int, int]) -> list[Pattern]:
    return [
        each
        for each, count in counts.items()
        if len(each) == size_of(each) == 2
        and steps[each[0][0]] >= MIN_REPEATS * counts[each[:1]]
        and count >= SATURATED_CONFIDENCE * counts[each[:1]]
    ]


def count_steps(events: Events, limits: TimeLimits, pairs: Collection[Pattern]) -> StepCounts:
    engine, first, second = events.engine, q.column("first"), q.column("second")
    firsts, seconds = np.array(list(pairs), np.int32).reshape(-1, 2).T
    chosen = engine.work.upload({first.name: firsts, second.name: seconds})
    is_next = q.all_of(
        [
            q.eq(q.add(q.column(STEP.name, "t"), 1), q.column(STEP.name, "b")),
            q.eq(q.column(ENTITY.name, "t"), q.column(ENTITY.name, "b")),
        ]
    )
    wait = q.sub(q.column(TIME.name, "b"), q.column(TIME.name, "t"))
    is_chosen = q.all_of([q.eq(q.column(ITEM.name, "t"), first), q.eq(q.column(ITEM.name, "b"), second)])
    query = q.select(
        [first, second, q.count(), median_of(wait)],
        events.table,
        joins=[q.join(events.table, "b", is_next), q.join(chosen, "chosen", is_chosen)],
        where=q.le(wait, limits.reach) if limits.reach else None,
        group_by=[first, second],
    )
    with engine.work.joins_as_written():
        rows = engine.rows(query)
    found: dict[Pattern, tuple[int, float]] = {
        ((a,), (b,)): (count, float(wait)) for a, b, count, wait in rows
    }
    return StepCounts(_item_counts(events, set(firsts.tolist())), found)


def _item_counts(events: Events, items: set[int]) -> dict[int, int]:
    chosen = events.engine.work.upload({"wanted": np.fromiter(items, np.int32)})
    joins = [q.join(chosen, "chosen", q.eq(ITEM, q.column("wanted")))]
    return dict(events.engine.rows(q.select([ITEM, q.count()], events.table, joins=joins, group_by=[ITEM])))
