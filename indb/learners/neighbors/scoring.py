"""Finding a row's nearest cases in SQL, their vote, and their names."""

from collections.abc import Callable, Sequence

import numpy as np

from indb.core.arrays import Integers
from indb.data.columns.target import Target
from indb.learners.neighbors.cases import Cases
from indb.learners.neighbors.metric import GridPoints, GridRow
from indb.learners.neighbors.options import Weighting
from indb.learners.neighbors.validation import MIN_SQUARED_DISTANCE, POWERS, RANK_FACTOR
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import CopiedValues

REASON_COLUMNS = {"": "VARCHAR", "_value": "VARCHAR", "_effect": "DOUBLE", "_distance": "DOUBLE"}


def _number(rank: q.Expr) -> q.Expr:
    """Extract the case's number, from 1, from a rank, which packs it with the distance (see RANK_FACTOR)."""
    return q.mod(rank, RANK_FACTOR)


def _squared_distance(rank: q.Expr) -> q.Expr:
    return q.div(q.cast(q.sub(rank, _number(rank)), "DOUBLE"), float(RANK_FACTOR))


class NearestCases:
    """The SQL that finds a row's nearest cases. Call `vote` and then `reason_columns`, with or without reasons. They
    must ask for the same constant lists in the same order, because an engine may keep those in a table."""

    _votes: q.Expr
    _total: q.Expr
    _voters: int

    def __init__(
        self,
        steps: ScoringSteps,
        row: GridRow,
        points: GridPoints,
        cell_lists: Sequence[Sequence[int]],
        count: int,
    ) -> None:
        if steps.dialect.lists is None:
            raise steps.dialect.refusal("nearest neighbours need functions of lists")
        self._steps, self._lists, self._row, self._points = steps, steps.dialect.lists, row, points
        lists, self._count = self._lists, min(count, len(cell_lists[0] if cell_lists else points))
        rank = self._ranking(len(points))
        among = self._up_to(len(cell_lists) or len(points))
        if cell_lists:
            # On an engine that repeats a constant list at each use, the pivots get their own short lists.
            pivot_rank = rank if lists.REBUILDS_CONSTANTS else self._ranking(len(cell_lists))
            pivot = lists.element(lists.smallest(among, pivot_rank, 1), q.literal(1))
            [cell] = steps.add([q.cast(_number(pivot), "INTEGER")], name="cell")
            among = lists.inner_list(self._copied((np.array(cell_lists) + 1).tolist(), "INTEGER[]"), cell)
        [self._ranks] = steps.add([lists.smallest(among, rank, self._count)], name="nearest")

    def _up_to(self, count: int) -> q.Expr:
        return self._lists.constant(list(range(1, count + 1)))

    def _held(self, listed: q.Expr) -> q.Expr:
        """Return the list in a form that a loop can read quickly."""
        return self._steps.constant(listed) if self._lists.REBUILDS_CONSTANTS else listed

    def _copied(self, values: CopiedValues, element: str) -> q.Expr:
        return self._held(self._steps.dialect.copied_list(values, element))

    def _of_each(self, listed: q.Expr, ranks: q.Expr) -> q.Expr:
        return self._lists.mapped(ranks, lambda rank: self._lists.element(listed, _number(rank)))

    def _first(self, count: int) -> q.Expr:
        """Return the ranks of the `count` nearest cases."""
        if count >= self._count:
            return self._ranks
        return self._lists.smallest(self._ranks, lambda rank: rank, count)

    def _columns(self, table: Integers, element: str) -> Callable[[q.Expr], list[q.Expr]]:
        """Return a function from a case's number to its values in a table of the shape (cases, columns)."""
        lists = self._lists
        if lists.REBUILDS_CONSTANTS and table.size:  # each list that is held costs a join, so they share one
            joined, starts = self._copied(table.T.ravel().tolist(), element), range(0, table.size, len(table))
            return lambda case: [lists.element(joined, q.add(case, start)) for start in starts]
        columns = [self._copied(column, element) for column in table.T.tolist()]
        return lambda case: [lists.element(column, case) for column in columns]

    def _inner_products(self, table: Integers) -> Callable[[q.Expr], q.Expr]:
        """Return a function from a case's number to the dot product of its table row and the scored row's numbers."""
        lists, own = self._lists, self._row.numbers
        if function := lists.INNER_PRODUCT:
            [row] = self._steps.add([lists.of(own)], name="point")
            cases = self._copied(table.tolist(), "DOUBLE[]")
            return lambda case: q.call(function, row, lists.element(cases, case))
        columns = self._columns(table, "DOUBLE")
        return lambda case: q.total(map(q.mul, own, columns(case)))

    def _ranking(self, count: int) -> Callable[[q.Expr], q.Expr]:
        """Return a function from a case's number to its rank, for the first `count` cases."""
        row, points = self._row, self._points
        coordinates, costs = points.coordinates[:count], points.mismatches.tolist()
        table = np.column_stack([(coordinates**2).sum(axis=1), -2 * coordinates]).astype(np.int64)
        product, codes = self._inner_products(table), self._columns(self._points.codes[:count], "INTEGER")

        def rank(case: q.Expr) -> q.Expr:
            differences = (q.cast(each, "INTEGER") for each in map(q.ne, row.codes, codes(case)))
            parts = [product(case), row.squared_length, *map(q.mul, differences, map(float, costs))]
            return q.add(q.mul(q.cast(q.total(parts), "BIGINT"), RANK_FACTOR), case)

        return rank

    def vote(self, cases: Cases, classes: int, voters: int, weighting: Weighting) -> list[q.Expr]:
        """Return each class's share of the votes, or the weighted mean of the target."""
        steps, lists = self._steps, self._lists
        weights = self._copied(cases.weights, "DOUBLE") if cases.weights else None
        outcomes = self._copied(cases.outcomes, "DOUBLE")

        def vote(rank: q.Expr) -> q.Expr:
            squared = q.greatest(_squared_distance(rank), MIN_SQUARED_DISTANCE)
            size = q.call("POWER", squared, POWERS[weighting]) if POWERS[weighting] else q.cast(1.0, "DOUBLE")
            return size if weights is None else q.mul(size, lists.element(weights, _number(rank)))

        ranks = self._first(voters)
        votes, found = steps.add([lists.mapped(ranks, vote), self._of_each(outcomes, ranks)], name="votes")
        [total] = steps.add([lists.total(votes)], name="all_votes")
        self._votes, self._total, self._voters = votes, total, voters

        def share(index: int) -> q.Expr:
            def part(i: q.Expr) -> q.Expr:
                own, outcome = lists.element(votes, i), lists.element(found, i)
                return q.when(q.eq(outcome, index), own, 0.0) if classes else q.mul(own, outcome)

            return q.div(lists.total(lists.mapped(self._up_to(voters), part)), total)

        return [share(index) for index in range(classes or 1)]

    def reason_columns(self, cases: Cases, target: Target, unit: float) -> dict[str, q.Expr]:
        """Return the columns of each reason: a case's key, its outcome, its share of the vote and its distance."""
        steps, lists, columns = self._steps, self._lists, {}
        by_case = cases.names(), cases.outcome_texts(target)
        texts = [steps.dialect.copied_list(each, "VARCHAR") for each in by_case]
        if not steps.reasons:
            return {}
        [nearest] = steps.add([self._first(steps.reasons)], name="named")
        names, values = steps.add((self._of_each(self._held(each), nearest) for each in texts), name="named")
        for index in range(1, steps.reasons + 1):
            i = q.literal(index)
            share = q.div(lists.element(self._votes, i), self._total) if index <= self._voters else 0.0
            distance = q.div(q.call("POWER", _squared_distance(lists.element(nearest, i)), 0.5), unit)
            parts = (lists.element(names, i), lists.element(values, i), share, distance)
            for (suffix, kind), part in zip(REASON_COLUMNS.items(), parts, strict=True):
                value = part if index <= self._count else q.literal(None)
                columns[f"reason_{index}{suffix}"] = q.cast(value, kind)
        return columns
