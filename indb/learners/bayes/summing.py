"""Summing out a network's missing values, in SQL."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, groupby, product

import numpy as np

from indb.core.arrays import Floats
from indb.learners.bayes.elimination import Bucket, buckets
from indb.methods.flat_trees.packing import long_list
from indb.methods.linear.links import bounded_exp
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists

MAX_WRITTEN_COLUMNS = 900
MIN_LIKELIHOOD = 1e-300


@dataclass(frozen=True)
class LinkedColumns:
    """The columns of a network that have a parent or a child. The mappings are keyed by column."""

    classes: int
    parents: Mapping[int, Sequence[int]]
    logs: Mapping[int, Floats]
    """Each column's log probabilities, of the shape (classes, *parents' codes, its own codes)."""
    codes: Sequence[q.Expr]
    """The SQL for each column's code, which is 0 where the value is missing."""
    sizes: Sequence[int]

    def cell(self, column: int, codes: Mapping[int, q.Expr] | None = None) -> q.Expr:
        """Return the row's index in one class's part of the column's table. `codes` override the row's own."""
        family, shape = [*self.parents[column], column], self.logs[column].shape[1:]
        given = ((codes or {}).get(each, self.codes[each]) for each in family)
        return q.total(_times(code, math.prod(shape[i + 1 :])) for i, code in enumerate(given))

    def widths(self) -> dict[int, q.Expr]:
        """Return, for each parent, how many values the row sums over. That is 1 if the value is known, and also if no
        descendant is known, since the sum is then the same for every class."""
        below: dict[int, set[int]] = {}
        for column in sorted(self.parents, reverse=True):
            for parent in self.parents[column]:
                below.setdefault(parent, set()).update([column], below.get(column, ()))
        widths = {}
        for parent, descendants in below.items():
            is_any_known = q.gt(q.total(self.codes[each] for each in sorted(descendants)), 0)
            width = q.when(q.eq(self.codes[parent], 0), q.when(is_any_known, self.sizes[parent], 1), 1)
            widths[parent] = q.cast(width, "INTEGER")
        return widths

    def by_depth(self) -> list[list[Bucket]]:
        found = sorted(buckets(self.parents, self.sizes), key=lambda each: each.depth)
        return [list(level) for _, level in groupby(found, lambda each: each.depth)]


def _times(value: q.Expr, factor: int) -> q.Expr:
    return value if factor == 1 else q.mul(value, factor)


def sum_out_missing(steps: ScoringSteps, linked: LinkedColumns) -> tuple[q.Expr, list[q.Expr]]:
    """Return whether a row has anything to sum out, and if so, each class's log likelihood of its known values."""
    widths, lists = linked.widths(), steps.dialect.lists
    widths = dict(zip(widths, steps.add(widths.values(), name="width"), strict=True))
    [needs_sums] = steps.add([q.gt(q.total(widths.values()), len(widths))], name="needs_sums")
    if lists:
        return needs_sums, _sum_in_lists(steps, lists, linked, widths, needs_sums)
    return needs_sums, _sum_in_columns(steps, linked)


def _sum_in_lists(
    steps: ScoringSteps, lists: Lists, linked: LinkedColumns, widths: Mapping[int, q.Expr], needs_sums: q.Expr
) -> list[q.Expr]:
    """Sum out with list functions, where a message is a list of logarithms. A variable ranges over all its values only
    if the row lacks it, so the work grows with what is missing."""
    classes, levels = linked.classes, linked.by_depth()
    starts = (q.when(q.gt(width, 1), 1, linked.codes[each]) for each, width in widths.items())
    first_codes = dict(zip(widths, steps.add(starts, name="first_code"), strict=True))
    tables = {column: long_list(steps, lists, logs.ravel().tolist()) for column, logs in linked.logs.items()}
    sent: dict[int, q.Expr] = {}

    def strides(scope: Sequence[int]) -> list[q.Expr]:
        """Return a message's stride for each variable, and then its length. The class changes fastest."""
        return list(accumulate((widths[each] for each in scope), q.mul, initial=q.literal(classes)))

    def message(bucket: Bucket) -> q.Expr:
        *own, length = strides(bucket.scope)

        def parts(index: q.Expr, value: q.Expr) -> tuple[list[q.Expr], list[q.Expr]]:
            """Return the logarithms from tables and from earlier messages, for the variable's value (from 0)."""
            label, offsets = q.mod(index, classes), {bucket.variable: value}
            for each, stride in zip(bucket.scope, own, strict=True):
                offsets[each] = q.mod(q.cast(q.floor(q.div(index, stride)), "INTEGER"), widths[each])
            codes = {each: q.add(first_codes[each], offset) for each, offset in offsets.items()}
            logs, earlier = [], []
            for column in bucket.families:
                cell = q.total([1, q.mul(label, linked.logs[column][0].size), linked.cell(column, codes)])
                logs.append(lists.element(tables[column], cell))
            for incoming in bucket.messages:
                shifts = map(q.mul, (offsets[i] for i in incoming.scope), strides(incoming.scope))
                earlier.append(lists.element(sent[incoming.variable], q.total([1, label, *shifts])))
            return logs, earlier

        def term(index: q.Expr, value: q.Expr) -> q.Expr:
            logs, earlier = parts(index, value)
            return q.total([*logs, *earlier])

        def summed(index: q.Expr) -> q.Expr:
            shift = q.total(parts(index, q.literal(0))[1])  # keeps the exponentials in range
            size = q.literal(linked.sizes[bucket.variable])
            terms = lists.tabulated(
                size, "value", lambda value: bounded_exp(q.sub(term(index, value), shift))
            )
            return q.add(shift, q.call("LN", lists.total(terms)))

        known = lists.tabulated(length, "entry", lambda index: term(index, q.literal(0)))
        is_missing = q.gt(widths[bucket.variable], 1)
        return q.case([(is_missing, lists.tabulated(length, "entry", summed)), (needs_sums, known)])

    for level in levels:
        messages = steps.add(map(message, level), name="message")
        sent.update(zip((each.variable for each in level), messages, strict=True))
    last = [sent[each.variable] for level in levels for each in level if not each.scope]
    return [q.total(lists.element(each, q.literal(label + 1)) for each in last) for label in range(classes)]


def _sum_in_columns(steps: ScoringSteps, linked: LinkedColumns) -> list[q.Expr]:
    """Sum out on an engine without lists, with a column for each cell of a message."""
    levels, dialect = linked.by_depth(), steps.dialect
    chances = {column: np.exp(logs) for column, logs in linked.logs.items()}
    variables = {each.variable for level in levels for each in level}
    sent: dict[tuple[int, ...], q.Expr] = {}
    """The messages' cells, keyed by variable, class and the codes of the scope."""

    def cells(bucket: Bucket) -> list[tuple[int, ...]]:
        codes = (range(1, linked.sizes[each] + 1) for each in bucket.scope)
        return list(product([bucket.variable], range(linked.classes), *codes))

    def term(bucket: Bucket, label: int, codes: Mapping[int, int]) -> q.Expr:
        factors = [sent[each.variable, label, *(codes[i] for i in each.scope)] for each in bucket.messages]
        for each in bucket.families:
            by_code = chances[each][label, *(codes[i] for i in linked.parents[each])].tolist()
            if each in variables:
                factors.append(q.literal(by_code[codes[each]]))
            else:
                factors.append(dialect.lookup(linked.codes[each], by_code))
        is_possible = q.one_of(linked.codes[bucket.variable], [0, codes[bucket.variable]])
        return q.when(is_possible, reduce(q.mul, factors), 0.0)

    def total(bucket: Bucket, cell: Sequence[int]) -> q.Expr:
        codes = dict(zip(bucket.scope, cell[2:], strict=True))
        values = range(1, linked.sizes[bucket.variable] + 1)
        return q.total(term(bucket, cell[1], codes | {bucket.variable: value}) for value in values)

    if (count := sum(len(cells(each)) for level in levels for each in level)) > MAX_WRITTEN_COLUMNS:
        raise dialect.refusal(
            f"missing values would take {count:,} columns, and the limit is {MAX_WRITTEN_COLUMNS}"
        )
    for level in levels:
        totals = {cell: total(each, cell) for each in level for cell in cells(each)}
        sent.update(zip(totals, steps.add(totals.values(), name="message"), strict=True))
    last = [each.variable for level in levels for each in level if not each.scope]
    return [
        q.total(q.call("LN", q.greatest(sent[each, label], MIN_LIKELIHOOD)) for each in last)
        for label in range(linked.classes)
    ]
