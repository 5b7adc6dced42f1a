"""Counting patterns in SQL, by joining lists of where their parts occur, as in Zaki's SPADE.

One work table lists every occurrence of each single step. Another lists where each pattern ends in each entity.
Without limits on time only the first end matters, since whatever follows a later one follows that too.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from sqlglot import exp

from indb.learners.sequences.events import ENTITY, ITEM, STEP, TIME, Events
from indb.learners.sequences.patterns import Pattern, parts
from indb.sqlgen import expr as q

SLACK = 1 + 1e-9
"""A tolerance, so that a wait that is exactly on a limit is within it, however the times were rounded."""
_ID, _NEW, _START, _PERIOD = map(q.column, ("id", "new", "start", "period"))


@dataclass(frozen=True)
class TimeLimits:
    gap: float | None
    span: float | None

    @property
    def reach(self) -> float | None:
        """The longest that the wait for the next step can be."""
        return min((each * SLACK for each in (self.gap, self.span) if each), default=None)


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
        self._ends = self._work.create(q.select([q.star()], self._first_ends(self._occurrences), limit=0))
        self._has_occurrences: set[Pattern] = set()
        self._has_ends: set[Pattern] = set()
        self._rows: dict[Pattern, int] = {}
        """The most rows that each counted pattern's list can have."""
        self._joined_rows: dict[int, float] = {}
        """For each item, about how many rows it adds to a join for each row of the other list."""

    def singles(self, min_count: int, limit: int) -> dict[Pattern, int]:
        """Count the items, and return the `limit` commonest of those that reach `min_count`."""
        keys = [_ID, ENTITY, *([_PERIOD] if self._limits.reach else [])]
        size = q.cast(q.column("size"), "DOUBLE")
        sizes = q.select(
            [*keys, q.named(q.count(), "size")], self._in_periods(self._occurrences), group_by=keys
        )
        figures = [q.count_distinct(ENTITY), q.sum_of(size), q.sum_of(q.mul(size, size))]
        found = {}
        for item, entities, rows, squares in self._commonest(sizes, _ID, figures, min_count, limit):
            found[((item,),)], self._rows[((item,),)] = entities, int(rows)
            # Without limits, all occurrences are joined only for the few patterns that are extended.
            self._joined_rows[item] = 2 * squares / rows if self._limits.reach else 1 + rows / entities / 10
        return found

    def pairs(self, singles: Collection[Pattern], min_count: int, limit: int) -> dict[Pattern, int]:
        """Count all patterns of two of these items. Most pairs never occur, so they are not listed beforehand."""
        self._list_ends(singles)
        pair = q.add(q.mul(q.cast(_a(_ID), "BIGINT"), self._id_limit), _b(_ID))
        found = {}
        for is_one_step in (True, False):
            rows = self._matches(singles, singles, pair, is_one_step, only_last=True)
            for number, entities, size in self._commonest(
                rows, _NEW, self._figures(is_one_step), min_count, limit
            ):
                first, second = divmod(number, self._id_limit)
                pattern = ((first, second),) if is_one_step else ((first,), (second,))
                found[pattern], self._rows[pattern] = entities, size
        return found

    def count(self, patterns: Sequence[Pattern], min_count: int = 1) -> dict[Pattern, int]:
        """Count patterns of two or more items, and return those that reach `min_count`."""
        found = {}
        for is_one_step in (True, False):
            if wanted := [each for each in patterns if (len(each) == 1) == is_one_step]:
                rows = self._matches_of(wanted, range(len(wanted)), only_last=True)
                for index, entities, size in self._commonest(
                    rows, _NEW, self._figures(is_one_step), min_count
                ):
                    found[wanted[index]], self._rows[wanted[index]] = entities, size
        return found

    def median_waits(self, patterns: Sequence[Pattern]) -> list[float]:
        """Return each pattern's median wait for its last step, where it first occurs in each entity."""
        rows = self._matches_of(patterns, range(len(patterns)))
        wait = q.named(q.sub(q.min_of(TIME), q.min_of(q.column("previous"))), "wait")
        waits = q.select([_NEW, wait], rows, group_by=[_NEW, ENTITY])
        order = exp.Order(expressions=[exp.Ordered(this=q.column("wait"))])
        median = exp.WithinGroup(this=exp.PercentileCont(this=q.literal(0.5)), expression=order)
        with self._work.joins_as_written():
            found = self._engine.rows(q.select([_NEW, median], waits, group_by=[_NEW]))
        return [float(each) for _, each in sorted(found)]

    def work(self, first: Pattern, item: int) -> float:
        """Estimate how many rows are joined to count a pattern whose first part and last item are these."""
        return self._rows[first] * self._joined_rows[item]

    def _figures(self, is_one_step: bool) -> list[q.Expr]:
        can_repeat = is_one_step or self._limits.reach
        return [q.count_distinct(ENTITY) if can_repeat else q.count(), q.count()]

    def _commonest(
        self, rows: exp.Select, key: q.Expr, figures: list[q.Expr], min_count: int, limit: int | None = None
    ) -> Iterable[tuple[int, ...]]:
        """Group the rows, and return each key with its figures. The first figure is its number of entities."""
        named = [q.named(each, f"figure{index}") for index, each in enumerate(figures)]
        grouped, entities = q.select([key, *named], rows, group_by=[key]), q.column("figure0")
        order = [q.descending(entities), key] if limit else []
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
        wanted = self._upload(wanted=set(map(self._id, patterns)))
        return q.select([q.star("t")], table, joins=[q.join(wanted, "w", q.eq(_ID, q.column("wanted")))])

    def _in_periods(self, rows: q.Source) -> q.Source:
        """Add the period of each row. Periods are as long as the longest wait, so a step need only meet its own and the next."""
        reach = self._limits.reach
        period = q.floor(q.div(TIME, reach or 1))
        return q.select([q.star(), q.named(period, _PERIOD.name)], rows) if reach else rows

    def _matches_of(
        self, patterns: Sequence[Pattern], numbers: Iterable[int], only_last: bool = False
    ) -> exp.Select:
        """Select the matches of patterns, each under its number. Either all have one step, or none."""
        firsts, seconds = zip(*map(parts, patterns), strict=True)
        is_one_step = len(patterns[0]) == 1
        (self._list_occurrences if is_one_step else self._list_ends)(firsts)
        self._list_occurrences(seconds)
        chosen = self._upload(new=numbers, first=map(self._id, firsts), second=map(self._id, seconds))
        return self._matches(chosen, set(seconds), _NEW, is_one_step, only_last)

    def _matches(
        self,
        firsts: exp.Table | Collection[Pattern],
        seconds: Collection[Pattern],
        number: q.Expr,
        is_one_step: bool,
        only_last: bool,
    ) -> exp.Select:
        """Select a row for each place where a second part (b) goes with a first part (a), at the same step or later.

        `firsts` is a table of the pairs of parts to join, or else the first parts to join with every second one.
        `only_last` says that one match in each entity is enough, so the last occurrence may stand for all.
        """
        limits, joins = self._limits, []
        left: q.Source = self._occurrences if is_one_step else self._ends
        right: q.Source = self._lists_of(self._occurrences, seconds)
        if isinstance(firsts, exp.Table):
            joins.append(q.join(firsts, "chosen", q.eq(_a(_ID), q.column("first"))))
            conditions = [q.eq(_b(_ID), q.column("second"))]
        else:
            assert isinstance(left, exp.Table)
            left, conditions = self._lists_of(left, firsts), [q.lt(_a(_ID), _b(_ID))] if is_one_step else []
        if is_one_step:
            conditions.append(q.eq(_a(STEP), _b(STEP)))
        else:
            conditions += [q.eq(_a(ENTITY), _b(ENTITY)), q.lt(_a(STEP), _b(STEP))]
        if limits.reach and not is_one_step:
            left, right = self._in_periods(left), self._in_periods(right)
            joins.append(q.join(self._upload(shift=[0, 1]), "shifts"))
            conditions.append(q.eq(q.add(_a(_PERIOD), q.column("shift")), _b(_PERIOD)))
            since = ((TIME, limits.gap), (_START, limits.span))
            conditions += [q.le(q.sub(_b(TIME), _a(each)), most * SLACK) for each, most in since if most]
        elif only_last and not is_one_step:
            last = [q.named(q.max_of(each), each.name) for each in (STEP, TIME)]
            right = q.select([_ID, ENTITY, *last], right, group_by=[_ID, ENTITY])
        columns = [q.named(number, _NEW.name), _a(ENTITY), _b(STEP), _b(TIME)]
        columns += [] if is_one_step else [_a(_START), q.named(_a(TIME), "previous")]
        return q.select(columns, left, alias="a", joins=[*joins, q.join(right, "b", q.all_of(conditions))])

    def _first_ends(self, rows: q.Source, key: q.Expr = _ID, start: q.Expr = TIME) -> exp.Select:
        """Select the ends that matter among a pattern's matches. Each gets its latest start, which suits a span best."""
        ends = [q.named(q.min_of(each), each.name) for each in (STEP, TIME)]
        columns = [q.named(key, _ID.name), ENTITY, *ends, q.named(q.max_of(start), _START.name)]
        return q.select(columns, rows, group_by=[key, ENTITY, *([STEP] if self._limits.reach else [])])

    def _list_occurrences(self, steps: Iterable[Pattern]) -> None:
        wanted = {each for each in steps if len(each[0]) > 1} - self._has_occurrences
        if wanted:
            self._list_occurrences(parts(each)[0] for each in wanted)
            missing = list(wanted - self._has_occurrences)
            rows = self._matches_of(missing, map(self._id, missing))
            self._occurrences = self._append(self._occurrences, rows)
            self._has_occurrences |= wanted

    def _list_ends(self, patterns: Iterable[Pattern]) -> None:
        wanted = set(patterns) - self._has_ends
        if steps := {each[:1] for each in wanted} - self._has_ends:
            self._list_occurrences(steps)
            self._ends = self._append(self._ends, self._first_ends(self._lists_of(self._occurrences, steps)))
            self._has_ends |= steps
        if wanted := wanted - steps:
            self._list_ends(each[:-1] for each in wanted)
            missing = list(wanted - self._has_ends)
            rows = self._first_ends(self._matches_of(missing, map(self._id, missing)), _NEW, _START)
            self._ends = self._append(self._ends, rows)
            self._has_ends |= wanted

    def _append(self, table: exp.Table, rows: exp.Select) -> exp.Table:
        with self._work.joins_as_written():
            return self._work.append(table, rows)
