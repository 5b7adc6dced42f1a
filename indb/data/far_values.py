"""Deciding which values far from all others are slips, meaning typing errors. In doubt, a value is taken to be real."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from indb.core.errors import listed
from indb.data.columns.feature import Feature
from indb.data.columns.spread import chunks
from indb.data.columns.tails import MAX_VALUE, Fence, Tails, may_be_code
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.data.training import BaseTraining
from indb.sqlgen import expr as q

MAX_SLIP_VALUES = 3
"""One side may have this many distinct slips. More are a real group, except for a handful in a light-tailed column."""
MAX_HANDFUL, MAX_HANDFUL_SHARE = 10, 0.005
HANDFUL_MARGIN = 4.0
"""More than MAX_SLIP_VALUES far values are slips only if they lie this many times as far out as the fence."""
MAX_REPEATS = 2
"""A far value in more rows than this is real, such as a list price, unless it is a code."""
CODE_FENCES = 10_000.0
"""A repeated value is a code if it is all nines, or this many times as far out as the fence."""
MIN_GAP = 16.0
"""Beyond real far values, a slip is at least this many times as far out as they are."""
MAX_CHANCE = 0.01
"""Other columns explain far values if chance would make their rows so alike less often than this."""


class Covariate(NamedTuple):
    """Another column, whose values may show that the rows with far values are a real group."""

    value: q.Expr
    is_number: bool


class Slips(NamedTuple):
    """A column's fences on the sides that have slips, and the farthest slip of each side."""

    low: Fence | None
    high: Fence | None
    examples: list[float]

    def is_slip(self, value: q.Expr) -> q.Expr:
        sides = [q.lt(value, self.low.limit)] if self.low else []
        sides += [q.gt(value, self.high.limit)] if self.high else []
        return q.coalesce(q.any_of(sides), q.literal(False))


def find_slips(
    rows: Rows, value: q.Expr, found: Tails, covariates: Sequence[Covariate], margin: float = 1.0
) -> Slips:
    """Find the slips among the values beyond the fences. Except for codes, they must be `margin` times as far out."""
    is_far = q.negated(q.between(value, found.low_fence.limit, found.high_fence.limit))
    tallies = rows.where(is_far, rows.count).tallies(value)
    fences: list[Fence | None] = [None, None]
    examples = []
    handful = min(MAX_HANDFUL, int(MAX_HANDFUL_SHARE * rows.count)) if found.are_light else 0
    max_values = max(MAX_SLIP_VALUES, handful)
    for side, (sign, fence) in enumerate(((-1, found.low_fence), (1, found.high_fence))):
        on_side = (q.gt if sign > 0 else q.lt)(VALUE, found.median)
        order = [q.mul(VALUE, float(-sign))]
        query = q.select([VALUE, SIZE], tallies, where=on_side, order_by=order, limit=max_values + 1)
        farthest = rows.engine.rows(query)
        for count in range(min(len(farthest), max_values), 0, -1):
            reach = abs(fence.limit - found.median)
            if farthest[count:] and reach:
                # The stored fence moves by whole doublings, so that it does not disclose the farthest real value.
                needed = MIN_GAP * min(abs(farthest[count][0] - found.median), MAX_VALUE)
                reach = 2 ** (math.ceil(math.log2(needed) - math.log2(reach)) + math.log2(reach))
            times = margin if count <= MAX_SLIP_VALUES else max(margin, HANDFUL_MARGIN)
            if all(_looks_like_slip(far, size, found.median, reach, times) for far, size in farthest[:count]):
                moved = Fence(found.median + sign * reach, fence.stand_in)
                is_suspect = (q.gt if sign > 0 else q.lt)(value, moved.limit)
                if not _is_explained(rows, is_suspect, covariates):
                    fences[side] = moved
                    examples.append(float(farthest[0][0]))
                    break
    return Slips(fences[0], fences[1], examples)


def feature_slips(training: BaseTraining, feature: Feature, found: Tails) -> Slips:
    """Find a feature's slips. Far values are real if the target, or without a target another feature, explains them."""
    dialect, target = training.dialect, training.target
    if target:
        covariates = [Covariate(target.value(dialect), not target.classes)]
    else:
        covariates = [
            Covariate(each.code(dialect) if each.is_category else each.number(dialect), not each.is_category)
            for each in training.features
            if each is not feature
        ]
    return find_slips(training.rows, feature.number(dialect), found, covariates)


def note_fences(training: BaseTraining, features: Sequence[Feature]) -> None:
    undo = " --keep-extremes takes them as they are." if training.target else ""
    note = (
        f"A few values of {listed(each.name for each in features)} are far from all others, as typing slips "
        f"are, so they count as the column's usual highs and lows.{undo}"
    )
    if note not in training.notes:
        training.notes.append(note)


def _looks_like_slip(value: float, repeats: int, median: float, reach: float, margin: float) -> bool:
    distance = abs(value - median)
    if may_be_code(value):
        return distance > reach
    return distance > reach * (margin if repeats <= MAX_REPEATS else CODE_FENCES)


def _is_explained(rows: Rows, is_suspect: q.Expr, covariates: Sequence[Covariate]) -> bool:
    """Whether the suspect rows share a narrow range or two levels of another column, or lie at one end of it."""

    def share(condition: q.Expr) -> q.Expr:
        return q.div(q.sum_of(q.when(condition, 1.0, 0.0)), float(rows.count))

    chances = []
    for chunk in chunks(covariates):
        kinds = (q.min_of, q.max_of, q.count, q.count_distinct)
        figures = [figure(each.value) for each in chunk for figure in kinds]
        [found] = rows.engine.rows(rows.where(is_suspect, rows.count).select(figures))
        # Each test is (condition, factor, power). Its probability by chance is factor * (share of rows that meet it) ** power.
        tests = []
        for index, each in enumerate(chunk):
            low, high, count, distinct = found[index * len(kinds) : (index + 1) * len(kinds)]
            if count > distinct == 2:
                is_either = q.any_of([q.eq(each.value, q.literal(level)) for level in (low, high)])
                tests.append((is_either, math.comb(count, 2), count - 2))
            if count > 1:
                tests.append((q.between(each.value, q.literal(low), q.literal(high)), count, count - 1))
            if count and each.is_number:
                tests += [(q.ge(each.value, low), 2, count), (q.le(each.value, high), 2, count)]
        if tests:
            [shares] = rows.engine.rows(rows.select(share(test) for test, _, _ in tests))
            by_share = zip(shares, tests, strict=True)
            chances += [factor * float(s) ** power for s, (_, factor, power) in by_share]
    return min(chances, default=1.0) * max(len(covariates), 1) < MAX_CHANCE
