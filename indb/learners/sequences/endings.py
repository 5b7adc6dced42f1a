"""Rules that end in an item that tends to come last, such as a customer's leaving.

Such an item follows every other one more often than in shuffled order, even one that makes it less likely.
So its rules are also compared with the entities, and with the steps, that lack the rule's first item.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from indb.learners.sequences.events import ENTITY, ITEM, STEP, Events
from indb.learners.sequences.transitions import Pair
from indb.sqlgen import expr as q

LATE_POSITION = 0.7
"""An item is late if, on average, it lies this far through a history. In a random order it would lie at 0.5."""
_CASE, _START, _END = map(q.column, ("case_id", "first_step", "last_step"))


class Comparison(NamedTuple):
    """Of `given` cases with the first item, `both` have the second. Of the `others`, `others_with` have it."""

    both: int
    given: int
    others_with: int
    others: int


def late_items(events: Events) -> set[int]:
    position = q.div(q.cast(q.sub(STEP, _START), "DOUBLE"), q.sub(_END, _START))
    columns = [ITEM, q.named(q.div(q.sum_of(position), q.count()), "mean")]
    means = q.select(columns, _in_histories(events), where=q.lt(_START, _END), group_by=[ITEM])
    late = q.select([ITEM], means, where=q.ge(q.column("mean"), LATE_POSITION - 1e-9))
    return {item for (item,) in events.engine.rows(late)}


def by_entities(events: Events, pairs: Collection[Pair]) -> dict[Pair, Comparison]:
    """Compare the entities that have each pair's first item with the others, by whether they have its second."""
    owned = q.select([q.named(ENTITY, _CASE.name), ITEM], events.table, group_by=[ENTITY, ITEM])
    return _compared(events, pairs, owned, owned, events.entity_count)


def by_steps(events: Events, pairs: Collection[Pair]) -> dict[Pair, Comparison]:
    """Compare the steps that have each pair's first item with the others, by whether the next step has its second."""
    rows = _in_histories(events)
    before = q.select([q.named(STEP, _CASE.name), ITEM], rows, where=q.lt(STEP, _END))
    after = q.select([q.named(q.sub(STEP, 1), _CASE.name), ITEM], rows, where=q.gt(STEP, _START))
    return _compared(
        events, pairs, before, after, events.engine.work.size(events.steps) - events.entity_count
    )


def _in_histories(events: Events) -> exp.Select:
    """Select the events, each with the first and the last step of its entity."""
    ends = [q.named(q.min_of(STEP), _START.name), q.named(q.max_of(STEP), _END.name)]
    histories = q.select([q.named(ENTITY, "owner"), *ends], events.steps, group_by=[ENTITY])
    joins = [q.join(histories, "histories", q.eq(ENTITY, q.column("owner")))]
    return q.select([ITEM, STEP, _START, _END], events.table, joins=joins)


def _compared(
    events: Events, pairs: Collection[Pair], firsts: exp.Select, seconds: exp.Select, cases: int
) -> dict[Pair, Comparison]:
    engine, work = events.engine, events.engine.work
    tables, sizes = [], list[dict[int, int]]()
    for rows, items in zip((firsts, seconds), np.array(list(pairs), np.int32).T, strict=True):
        wanted = q.join(work.upload({"wanted": np.unique(items)}), "w", q.eq(ITEM, q.column("wanted")))
        tables.append(work.create(q.select([_CASE, ITEM], rows, joins=[wanted])))
        tally = engine.rows(q.select([ITEM, q.count()], tables[-1], group_by=[ITEM]))
        sizes.append(dict(tally))
    keys = [q.column(ITEM.name, alias) for alias in "tb"]
    joins = [q.join(tables[1], "b", q.eq(*(q.column(_CASE.name, alias) for alias in "tb")))]
    columns = [*map(q.named, keys, ("one", "other")), q.count()]
    found = engine.rows(q.select(columns, tables[0], joins=joins, group_by=keys))
    shared, compared = {(first, second): count for first, second, count in found}, {}
    for first, second in pairs:
        both, given = shared.get((first, second), 0), sizes[0].get(first, 0)
        compared[first, second] = Comparison(both, given, sizes[1].get(second, 0) - both, cases - given)
    return compared
