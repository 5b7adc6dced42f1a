"""Summing out a network's missing values, in SQL."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, product

import numpy as np

from indb.core.arrays import Floats
from indb.learners.bayes.elimination import Bucket, buckets
from indb.methods.linear.links import bounded_exp
from indb.methods.packing.walking import long_list
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.lists import Lists

MAX_WRITTEN_COLUMNS = 900
MIN_LIKELIHOOD = 1e-300


@dataclass(frozen=True)
class Linked:
    """The columns that have a parent or a child. Each mapping goes by column."""

    classes: int
    parents: Mapping[int, Sequence[int]]
    logs: Mapping[int, Floats]
    """Shape (classes, *parents' codes, its own codes)."""
    codes: Sequence[Expr]
    """0 where the value is missing."""
    sizes: Sequence[int]

    def cell(self, column: int, codes: Mapping[int, Expr] | None = None) -> Expr:
        """The row's place in a class's part of the column's table. `codes` stand in for the row's own."""
        family, shape = [*self.parents[column], column], self.logs[column].shape[1:]
        given = ((codes or {}).get(each, self.codes[each]) for each in family)
        return q.total(_times(code, math.prod(shape[at + 1 :])) for at, code in enumerate(given))

    def widths(self) -> dict[int, Expr]:
        """For each parent, how many values the row sums over. It is 1 if the value is known, and also if no
        descendant is, since then the sum is the same for every class."""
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


def _times(value: Expr, factor: int) -> Expr:
    return value if factor == 1 else q.mul(value, factor)


def summed_out(steps: ScoringSteps, linked: Linked) -> tuple[Expr, list[Expr]]:
    """Whether a row has anything to sum out, and if so, each class's log likelihood of its known values."""
    widths, lists = linked.widths(), steps.dialect.lists
    widths = dict(zip(widths, steps.add(widths.values(), name="width"), strict=True))
    [needs_sums] = steps.add([q.gt(q.total(widths.values()), len(widths))], name="needs_sums")
    return needs_sums, _in_lists(steps, lists, linked, widths, needs_sums) if lists else _written_out(
        steps, linked
    )


def _in_lists(
    steps: ScoringSteps, lists: Lists, linked: Linked, widths: Mapping[int, Expr], needs_sums: Expr
) -> list[Expr]:
    """A message is a list of logarithms. A variable takes all its values in it only if the row lacks it, so the
    work follows what is missing."""
    classes, levels = linked.classes, linked.by_depth()
    starts = (q.when(q.gt(width, 1), 1, linked.codes[each]) for each, width in widths.items())
    firsts = dict(zip(widths, steps.add(starts, name="first_code"), strict=True))
    tables = {column: long_list(steps, lists, logs.ravel().tolist()) for column, logs in linked.logs.items()}
    sent: dict[int, Expr] = {}

    def strides(scope: Sequence[int]) -> list[Expr]:
        """The class changes fastest. The last is the message's length."""
        return [
            reduce(q.mul, (widths[each] for each in scope[:at]), q.literal(classes))
            for at in range(len(scope) + 1)
        ]

    def message(bucket: Bucket) -> Expr:
        *own, length = strides(bucket.scope)

        def parts(index: Expr, value: Expr) -> tuple[list[Expr], list[Expr]]:
            """The logarithms from tables and from messages, for the variable's value from 0."""
            label, offsets = q.mod(index, classes), {bucket.variable: value}
            for each, stride in zip(bucket.scope, own, strict=True):
                offsets[each] = q.mod(q.cast(q.floor(q.div(index, stride)), "INTEGER"), widths[each])
            codes = {each: q.add(firsts[each], offset) for each, offset in offsets.items()}
            logs = [
                lists.element(
                    tables[each],
                    q.total([1, q.mul(label, linked.logs[each][0].size), linked.cell(each, codes)]),
                )
                for each in bucket.families
            ]
            earlier = [
                lists.element(
                    sent[each.variable],
                    q.total([1, label, *map(q.mul, (offsets[at] for at in each.scope), strides(each.scope))]),
                )
                for each in bucket.messages
            ]
            return logs, earlier

        def term(index: Expr, value: Expr) -> Expr:
            logs, earlier = parts(index, value)
            return q.total([*logs, *earlier])

        def summed(index: Expr) -> Expr:
            shift = q.total(parts(index, q.literal(0))[1])  # keeps the exponentials in range
            terms = lists.tabulated(
                q.literal(linked.sizes[bucket.variable]),
                "value",
                lambda value: bounded_exp(q.sub(term(index, value), shift)),
            )
            return q.add(shift, q.call("LN", lists.total(terms)))

        known = lists.tabulated(length, "place", lambda index: term(index, q.literal(0)))
        is_missing = q.gt(widths[bucket.variable], 1)
        return q.case([(is_missing, lists.tabulated(length, "place", summed)), (needs_sums, known)])

    for level in levels:
        sent.update(
            zip(
                (each.variable for each in level), steps.add(map(message, level), name="message"), strict=True
            )
        )
    last = [sent[each.variable] for level in levels for each in level if not each.scope]
    return [q.total(lists.element(each, q.literal(label + 1)) for each in last) for label in range(classes)]


def _written_out(steps: ScoringSteps, linked: Linked) -> list[Expr]:
    """For an engine without lists. Each cell of a message is a column."""
    levels, dialect = linked.by_depth(), steps.dialect
    chances = {column: np.exp(logs) for column, logs in linked.logs.items()}
    variables = {each.variable for level in levels for each in level}
    sent: dict[tuple[int, ...], Expr] = {}
    """By variable, class and the codes of the scope."""

    def cells(bucket: Bucket) -> list[tuple[int, ...]]:
        codes = (range(1, linked.sizes[each] + 1) for each in bucket.scope)
        return list(product([bucket.variable], range(linked.classes), *codes))

    def term(bucket: Bucket, label: int, codes: Mapping[int, int]) -> Expr:
        factors = [sent[each.variable, label, *(codes[at] for at in each.scope)] for each in bucket.messages]
        for each in bucket.families:
            by_code = chances[each][label, *(codes[at] for at in linked.parents[each])].tolist()
            factors.append(
                q.literal(by_code[codes[each]])
                if each in variables
                else dialect.lookup(linked.codes[each], by_code)
            )
        is_possible = q.one_of(linked.codes[bucket.variable], [0, codes[bucket.variable]])
        return q.when(is_possible, reduce(q.mul, factors), 0.0)

    def total(bucket: Bucket, cell: Sequence[int]) -> Expr:
        codes, values = (
            dict(zip(bucket.scope, cell[2:], strict=True)),
            range(1, linked.sizes[bucket.variable] + 1),
        )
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
