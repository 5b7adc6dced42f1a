"""Splitting rows into holdouts and folds: stratified by class, by whole groups, or in order of time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from indb.core.errors import DataError
from indb.data.columns.target import Target
from indb.data.columns.values import finite_value
from indb.data.rows.rows import SIZE, VALUE, Rows, tallies
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, NUMERIC, TEMPORAL, Column

RANKED_UP_TO = 20_000
"""A class up to this size is split exactly, by ranking its random draws. Chance splits a larger one closely enough."""
TIME_SAMPLE = 100_000


@dataclass(frozen=True)
class TrainTestSplit:
    training: Rows
    test: Rows


def with_group_and_time(rows: Rows, group: Column | None, time: Column | None) -> Rows:
    """Apply --group-by and --time-by, so that every split respects them. Rows that lack the time are left out."""
    dialect = rows.dialect
    if time:
        if time.kind not in NUMERIC + TEMPORAL:
            cause = f'--time-by needs dates, times or numbers, but "{time.name}" is {time.type}.'
            raise DataError(cause, time_casting_advice(time))
        moment = finite_value(dialect, time.name, time.kind)
        rows = replace(rows.where(q.not_null(moment)), time=moment, unit_time=moment)
        if rows.count == 0:
            raise DataError(f"Every row has no value in {time.name}.", "Choose another --time-by.")
    if group is None:
        return rows

    def unit(row_id: q.Expr) -> q.Expr:
        """Name the row's group. A row without a group is a group of its own."""
        named = q.concat(q.literal("group "), q.cast(q.column(group.name), "VARCHAR"))
        return q.coalesce(named, q.concat(q.literal("row "), q.cast(row_id, "VARCHAR")))

    if rows.time is not None:
        row_id, last = q.column(f"{HELPER_PREFIX}timed_row_id"), q.column(f"{HELPER_PREFIX}last")
        latest = q.over(q.max_of(rows.time), [unit(rows.row_id)])
        added = [q.named(rows.row_id, row_id.name), q.named(latest, last.name)]
        table = rows.engine.work.create(rows.select([q.star(), *added]))
        rows = replace(rows, table=table, row_id=row_id, condition=None, unit_time=last)
    return replace(rows, unit=unit(rows.row_id), are_units_mixed=True)


def time_casting_advice(column: Column) -> str:
    """Return the remedy for a column that should hold times, but has another type."""
    cast = f'CAST("{column.name}" AS TIMESTAMP)'
    how = f" For ISO text, use {cast}, or TIMESTAMPTZ if it has offsets." if column.kind == "text" else ""
    return f"Cast it, for example in a view.{how}"


def partition_index(rows: Rows, strata: Target | None, shares: Sequence[float], purpose: str) -> q.Expr:
    """Return the index of the partition that each row falls in. The shares add up to 1, and count units, not rows.

    Partitions are random, and stratified by the classes of `strata`. If the rows have a time, the partitions follow each
    other instead, and a unit belongs where its last row does.
    """
    bounds = list(accumulate(shares))[:-1]
    if rows.unit_time is not None:
        starts = _time_cuts(replace(rows, time=rows.unit_time), bounds)
        return q.total(q.cast(q.ge(rows.unit_time, start), "INTEGER") for start in starts)
    draw = rows.draw(purpose, rows.unit)
    stratum, classes = q.literal(0), 1
    if strata and strata.classes and not rows.are_units_mixed:
        stratum, classes = strata.value(rows.dialect), strata.classes
    cuts = [[bound] * classes for bound in bounds]
    for index, *exact in _exact_cuts(rows, stratum, draw, bounds):
        for per_class, cut in zip(cuts, exact, strict=True):
            per_class[index] = 1.0 if cut is None else cut
    passed = [
        q.ge(draw, per_class[0] if len(set(per_class)) == 1 else rows.dialect.lookup(stratum, per_class))
        for per_class in cuts
    ]
    return q.total(q.cast(condition, "INTEGER") for condition in passed)


def check_splittable(rows: Rows) -> None:
    if rows.holds_counts:
        raise DataError(
            "This is a table of counts: holding out one of its rows would hide all such cases from the model.",
            "Name that column with --count in place of --weight.",
        )


def hold_out(rows: Rows, strata: Target | None, share: float, purpose: str) -> TrainTestSplit:
    """Hold out a share of the rows for testing: the latest if they have a time, else random ones."""
    check_splittable(rows)
    if rows.time is None:
        part = partition_index(rows, strata, [1 - share, share], purpose)
        test = rows.where(q.eq(part, 1))
        split = TrainTestSplit(rows.where(q.eq(part, 0), rows.count - test.count), test)
    else:
        split = split_at_time(rows, _time_cuts(rows, [1 - share])[0])
    if split.training.count == 0 or split.test.count == 0:
        cause = f"Holding out {share:.3g} of {rows.count:,} rows leaves none on one side."
        raise DataError(cause, _remedy(rows) or "Choose another share, or --holdout 0.")
    return split


def folds(rows: Rows, strata: Target | None, count: int, purpose: str) -> list[TrainTestSplit]:
    """Return cross-validation folds. Each trains on the other rows or, if the rows have a time, on the earlier ones.

    There are fewer than `count` where the rows have too few groups or times to fill them.
    """
    check_splittable(rows)
    if rows.time is None:
        splits = list(_each_value(rows, partition_index(rows, strata, [1 / count] * count, purpose)))
    else:
        cuts = sorted(set(_time_cuts(rows, [i / (count + 1) for i in range(1, count + 1)])))
        splits = [split_at_time(rows, start, end) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    splits = [each for each in splits if each.training.count and each.test.count]
    if not splits:
        raise DataError("The rows cannot be divided into folds.", _remedy(rows) or "Use more rows.")
    return splits


def leave_one_out(rows: Rows) -> Iterator[TrainTestSplit]:
    """Yield one split for each row, or for each group, with only that one as the test."""
    return _each_value(rows, rows.draw("units", rows.unit))


def _each_value(rows: Rows, part: q.Expr) -> Iterator[TrainTestSplit]:
    for value, size in sorted(rows.engine.rows(rows.tallies(part))):
        training = rows.where(q.ne(part, value), rows.count - size)
        yield TrainTestSplit(training, rows.where(q.eq(part, value), size))


def poisson_bounds(mean: float, max_count: int) -> list[float]:
    """Return the cumulative Poisson probabilities that turn a uniform draw into a row's count in a bootstrap sample.

    The count is the number of bounds that the draw reaches. Unlike an exact bootstrap, it needs no pass over other rows.
    """
    return list(accumulate(math.exp(-mean) * mean**k / math.factorial(k) for k in range(max_count)))


def times_drawn(draw: q.Expr, bounds: Sequence[float]) -> q.Expr:
    """Count the `poisson_bounds` that the draw reaches. The draw must reach the first of them."""
    return q.case(((q.lt(draw, bound), times) for times, bound in enumerate(bounds) if times), len(bounds))


def unit_count(rows: Rows) -> int:
    check_splittable(rows)
    if not rows.is_grouped:
        return rows.count
    return int(rows.engine.rows(rows.select([q.count_distinct(rows.unit)]))[0][0])


def _remedy(rows: Rows) -> str | None:
    if not rows.are_units_mixed:
        return None if rows.time is None else "--time-by needs a column with more different values."
    if rows.time is None:
        return "--group-by needs a column with more groups."
    return (
        "With --group-by and --time-by, some groups must end before the latest rows begin; drop one of them."
    )


def _exact_cuts(rows: Rows, stratum: q.Expr, draw: q.Expr, bounds: Sequence[float]) -> list[tuple[int, ...]]:
    """Return, for each small class, its index and the random draws that cut it exactly at these cumulative shares."""
    group, value = q.column("stratum"), q.column("draw")
    drawn = rows.select([q.named(stratum, "stratum"), q.named(draw, "draw")])
    if rows.is_grouped:
        drawn = q.select([group, value], drawn, group_by=[group, value])
    sizes = rows.engine.rows(tallies(drawn, group))
    small = [index for index, size in sizes if size <= RANKED_UP_TO]
    if not small:
        return []
    rank = q.over(q.call("ROW_NUMBER"), [group], [value])
    # Taking the midpoint of each rank puts a class's only row in the larger partition.
    position = q.div(q.sub(rank, 0.5), q.over(q.count(), [group]))
    ranked = q.select([group, value, q.named(position, "position")], drawn, where=q.one_of(group, small))
    firsts = [q.min_of(q.when(q.gt(q.column("position"), bound), value)) for bound in bounds]
    return rows.engine.rows(q.select([group, *firsts], ranked, group_by=[group]))


def _time_cuts(rows: Rows, bounds: Sequence[float]) -> list[float]:
    """Return the times that cut the rows at these cumulative shares. Rows of one time stay together."""
    assert rows.time is not None
    times = rows.sample(TIME_SAMPLE, "times").tallies(rows.time)
    middle = q.sub(q.over(q.sum_of(SIZE), order_by=[VALUE]), q.mul(SIZE, 0.5))
    ranked = q.select([VALUE, q.named(q.div(middle, q.over(q.sum_of(SIZE))), "position")], times)
    firsts = [q.min_of(q.when(q.gt(q.column("position"), bound), VALUE)) for bound in bounds]
    [cuts] = rows.engine.rows(q.select([q.coalesce(first, q.max_of(VALUE)) for first in firsts], ranked))
    return list(cuts)


def split_at_time(rows: Rows, start: float, end: float | None = None) -> TrainTestSplit:
    """Train on the rows before `start`, and test from there to `end`. A group that lasts into the test is not trained on."""
    assert rows.time is not None and rows.unit_time is not None
    tested = q.all_of([q.ge(rows.time, start), None if end is None else q.lt(rows.time, end)])
    return TrainTestSplit(rows.where(q.lt(rows.unit_time, start)), rows.where(tested))


def share_ending_early(rows: Rows, share: float = 0.7) -> float:
    """Return the share of the rows whose unit has ended by the time that `share` of all rows have occurred."""
    assert rows.unit_time is not None
    return rows.where(q.lt(rows.unit_time, _time_cuts(rows, [share])[0])).count / rows.count
