"""Counting patterns in SQL, by joining lists of where their parts occur, as in Zaki's SPADE.

One work table lists every occurrence of each single step. Another lists where each pattern ends in each entity.
Without limits on time only the first end matters, since whatever follows a later one follows that too.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np
from sqlglot import exp

from indb.learners.sequences.events import ENTITY, ITEM, STEP, TIME, Events
from indb.learners.sequences.patterns import Pattern, parts
from indb.sqlgen import expr as q

SLACK = 1 + 1e-9
"""A tolerance, so that a wait that is exactly on a limit is within it, however the times were rounded."""
_ID, _START, _PERIOD, _PREVIOUS = map(q.column, ("id", "start", "period", "previous"))

Wanted = Literal["together", "any", "first"]
"""The matches of a second part that are needed: those at the same step, any one that is later, or the first later one."""


@dataclass(frozen=True)
class TimeLimits:
    gap: float | None
    span: float | None

    @property
    def reach(self) -> float | None:
        """The longest that the wait for the next step can be."""
        return min((each * SLACK for each in (self.gap, self.span) if each), default=None)


def median_of(value: q.Expr) -> q.Expr:
    order = exp.Order(expressions=[exp.Ordered(this=value)])
    return exp.WithinGroup(this=exp.PercentileCont(this=q.literal(0.5)), expression=order)


def _a(column: exp.Column) -> q.Expr:
    return q.column(column.name, "a")


def _b(column: exp.Column) -> q.Expr:
    return q.column(column.name, "b")


class PatternCounter:
    """Counts the entities that have each pattern. It makes the lists that it needs, and keeps them for longer patterns."""

    def __init__(self, events: Events, limits: TimeLimits) -> None:
        self._engine, self._work, self._limits = events.engine, events.engine.work, limits
        self._id_limit = events.item_count + 1
        self._ids: dict[Pattern, int] = {}
        self._new_ids = count(self._id_limit)
        self._occurrences = self._work.create(
            q.select([q.named(ITEM, _ID.name), ENTITY, STEP, TIME], events.table)
        )
        self._ends = self._work.create(
            q.select([q.star()], self._ends_among(self._occurrences, TIME), limit=0)
        )
        self._has_occurrences: set[Pattern] = set()
        self._has_ends: set[Pattern] = set()
        self.item_steps: dict[int, int] = {}
        """For each item that `singles` found, how many steps have it."""
        self._rows: dict[Pattern, int] = {}
        """The most rows that each counted pattern's list can have."""
        self._joined_rows: dict[int, float] = {}
        """For each item, about how many rows it adds to a join for each row of the other list."""

    def singles(self, min_count: int, limit: int) -> dict[Pattern, int]:
        """Count the items, and return the `limit` commonest of those that reach `min_count`."""
        keys = [_ID, ENTITY, _PERIOD]
        size = q.cast(q.column("size"), "DOUBLE")
        sizes = q.select(
            [*keys, q.named(q.count(), "size")], self._in_periods(self._occurrences), group_by=keys
        )
        figures = [q.count_distinct(ENTITY), q.sum_of(size), q.sum_of(q.mul(size, size))]
        found: dict[Pattern, int] = {}
        for item, entities, rows, squares in self._commonest(sizes, figures, min_count, limit):
            found[((item,),)], self.item_steps[item] = entities, int(rows)
            self._rows[((item,),)] = rows if self._limits.reach else entities
            # Without limits, all occurrences are joined only for the few patterns that are extended.
            self._joined_rows[item] = 2 * squares / rows if self._limits.reach else 1 + rows / entities / 10
        return found

    def pairs(self, singles: Collection[Pattern], min_count: int, limit: int) -> dict[Pattern, int]:
        """Count all patterns of two of these items. Most pairs never occur, so they are not listed beforehand."""
        self._list_ends(singles)
        pair = q.add(q.mul(q.cast(_a(_ID), "BIGINT"), self._id_limit), _b(_ID))
        right, found = self._lists_of(self._occurrences, singles), dict[Pattern, int]()
        together = self._matches(right, right, pair, "together", q.lt(_a(_ID), _b(_ID)))
        later = self._matches(self._lists_of(self._ends, singles), right, pair, "any")
        for rows, is_one_step in ((together, True), (later, False)):
            for number, entities, size in self._commonest(rows, self._figures(is_one_step), min_count, limit):
                first, second = divmod(number, self._id_limit)
                pattern = ((first, second),) if is_one_step else ((first,), (second,))
                found[pattern], self._rows[pattern] = entities, size
        return found

    def count(self, patterns: Sequence[Pattern], min_count: int = 1) -> dict[Pattern, int]:
        """Count patterns of two or more items, and return those that reach `min_count`."""
        found = {}
        for is_one_step in (True, False):
            if batch := [each for each in patterns if (len(each) == 1) == is_one_step]:
                rows = self._matches_of(batch, range(len(batch)), "together" if is_one_step else "any")
                with self._work.grouping_by_numbers(len(batch)):
                    for index, entities, size in self._commonest(rows, self._figures(is_one_step), min_count):
                        found[batch[index]], self._rows[batch[index]] = entities, size
        return found

    def median_waits(self, patterns: Sequence[Pattern]) -> list[float]:
        """Return each pattern's median wait for its last step, where it first occurs in each entity."""
        rows = self._matches_of(patterns, range(len(patterns)), "first")
        wait = q.named(q.sub(q.min_of(TIME), q.min_of(_PREVIOUS)), "wait")
        waits = q.select([_ID, wait], rows, group_by=[_ID, ENTITY])
        with self._work.joins_as_written():
            found = self._engine.rows(q.select([_ID, median_of(q.column("wait"))], waits, group_by=[_ID]))
        return [float(each) for _, each in sorted(found)]

    def work(self, pattern: Pattern) -> float:
        """Estimate how many rows are joined to count a pattern, once its first part has been counted."""
        return self._rows[parts(pattern)[0]] * self._joined_rows[pattern[-1][-1]]

    def _figures(self, is_one_step: bool) -> list[q.Expr]:
        can_repeat = is_one_step or self._limits.reach
        return [q.count_distinct(ENTITY) if can_repeat else q.count(), q.count()]

    def _commonest(
        self, rows: exp.Select, figures: list[q.Expr], min_count: int, limit: int | None = None
    ) -> Iterable[tuple[int, ...]]:
        """Group the rows, and return each id with its figures. The first figure is its number of entities."""
        named = [q.named(each, f"figure{index}") for index, each in enumerate(figures)]
        grouped, entities = q.select([_ID, *named], rows, group_by=[_ID]), q.column("figure0")
        order = [q.descending(entities), _ID] if limit else []
        query = q.select([q.star()], grouped, where=q.ge(entities, min_count), order_by=order, limit=limit)
        with self._work.joins_as_written():
            return zip(*(each.tolist() for each in self._engine.arrays(query)), strict=True)

    def _id(self, pattern: Pattern) -> int:
        if len(pattern) == len(pattern[0]) == 1:
            return pattern[0][0]
        if pattern not in self._ids:
            self._ids[pattern] = next(self._new_ids)
        return self._ids[pattern]

    def _upload(self, **columns: Iterable[int]) -> exp.Table:
        return self._work.upload({name: np.fromiter(each, np.int32) for name, each in columns.items()})

    def _lists_of(self, table: exp.Table, patterns: Iterable[Pattern]) -> exp.Select:
        wanted = self._upload(wanted=map(self._id, set(patterns)))
        return q.select([q.star("t")], table, joins=[q.join(wanted, "w", q.eq(_ID, q.column("wanted")))])

    def _in_periods(self, rows: q.Source, ahead: int = 0) -> exp.Select:
        """Add the period of each row. Periods are as long as the longest wait, so a step need only meet its own and the next."""
        reach = self._limits.reach
        period = q.add(q.floor(q.div(TIME, reach)), ahead) if reach else 0
        return q.select([q.star(), q.named(period, _PERIOD.name)], rows)

    def _matches_of(self, patterns: Sequence[Pattern], ids: Iterable[int], wanted: Wanted) -> exp.Select:
        """Select the matches of these patterns, under these ids."""
        firsts, seconds = zip(*map(parts, patterns), strict=True)
        (self._list_occurrences if wanted == "together" else self._list_ends)(firsts)
        self._list_occurrences(seconds)
        chosen = self._upload(new=ids, first=map(self._id, firsts), second=map(self._id, seconds))
        lists = self._occurrences if wanted == "together" else self._ends
        left = q.select([q.star()], lists, joins=[q.join(chosen, "chosen", q.eq(_ID, q.column("first")))])
        right = self._lists_of(self._occurrences, seconds)
        return self._matches(left, right, q.column("new"), wanted, q.eq(_b(_ID), q.column("second")))

    def _matches(
        self, left: q.Source, right: q.Source, new_id: q.Expr, wanted: Wanted, pairing: q.Expr | None = None
    ) -> exp.Select:
        """Join lists of first parts (a) to lists of second parts (b). With limits on time, every match is selected."""
        limits = self._limits
        columns = [q.named(new_id, _ID.name), _a(ENTITY), _b(STEP), _b(TIME)]
        if wanted == "together":
            together = q.join(right, "b", q.all_of([pairing, q.eq(_a(STEP), _b(STEP))]))
            return q.select(columns, left, alias="a", joins=[together])
        conditions = [pairing, q.eq(_a(ENTITY), _b(ENTITY)), q.lt(_a(STEP), _b(STEP))]
        if limits.reach:
            left = q.union_all([self._in_periods(left, ahead) for ahead in (0, 1)])
            right = self._in_periods(right)
            conditions.append(q.eq(_a(_PERIOD), _b(_PERIOD)))
            since = ((TIME, limits.gap), (_START, limits.span))
            conditions += [q.le(q.sub(_b(TIME), _a(each)), most * SLACK) for each, most in since if most]
        elif wanted == "any":  # if any occurrence is later, the last is
            last = [q.named(q.max_of(each), each.name) for each in (STEP, TIME)]
            right = q.select([_ID, ENTITY, *last], right, group_by=[_ID, ENTITY])
        else:
            before = q.coalesce(q.over(q.call("LAG", STEP), [_ID, ENTITY], [STEP]), 0)
            right = q.select([q.star(), q.named(before, "before")], right)
            conditions.append(q.ge(_a(STEP), q.column("before")))
        columns += [_a(_START), q.named(_a(TIME), _PREVIOUS.name)]
        return q.select(columns, left, alias="a", joins=[q.join(right, "b", q.all_of(conditions))])

    def _ends_among(self, matches: q.Source, start: q.Expr) -> exp.Select:
        """Select the ends that matter. Each gets its latest start, which leaves the most of the span."""
        ends = [q.named(q.min_of(each), each.name) for each in (STEP, TIME)]
        columns = [_ID, ENTITY, *ends, q.named(q.max_of(start), _START.name)]
        return q.select(columns, matches, group_by=[_ID, ENTITY, *([STEP] if self._limits.reach else [])])

    def _list_occurrences(self, steps: Iterable[Pattern]) -> None:
        if wanted := {each for each in steps if len(each[0]) > 1} - self._has_occurrences:
            self._list_occurrences(parts(each)[0] for each in wanted)
            missing = list(wanted - self._has_occurrences)
            rows = self._matches_of(missing, map(self._id, missing), "together")
            self._occurrences = self._append(self._occurrences, rows)
            self._has_occurrences |= wanted

    def _list_ends(self, patterns: Iterable[Pattern]) -> None:
        wanted = set(patterns) - self._has_ends
        if steps := {each[:1] for each in wanted} - self._has_ends:
            self._list_occurrences(steps)
            self._ends = self._append(
                self._ends, self._ends_among(self._lists_of(self._occurrences, steps), TIME)
            )
            self._has_ends |= steps
        if wanted := wanted - steps:
            self._list_ends(each[:-1] for each in wanted)
            missing = list(wanted - self._has_ends)
            matches = self._matches_of(missing, map(self._id, missing), "first")
            firsts = q.select([_ID, ENTITY, STEP, TIME, _START], matches)
            self._ends = self._append(
                self._ends, self._ends_among(matches, _START) if self._limits.reach else firsts
            )
            self._has_ends |= wanted

    def _append(self, table: exp.Table, rows: exp.Select) -> exp.Table:
        with self._work.joins_as_written():
            return self._work.append(table, rows)
