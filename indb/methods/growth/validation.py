"""Holding rows back for validation within a fit. Like the holdout, it keeps groups together and respects time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from indb.data.rows.rows import Rows
from indb.data.rows.splitting import partition_index
from indb.data.training import Training
from indb.sqlgen import expr as q

MIN_ROWS_TO_VALIDATE = 30
HALVES = (0.5, 0.5)


def are_dependent(rows: Rows) -> bool:
    """Return whether rows share a group or a time, so that formulas for independent rows would trust them too far."""
    return rows.is_grouped or rows.time is not None


def validation_part(training: Training, rows: Rows, shares: Sequence[float], purpose: str) -> q.Expr:
    """Return the number of each row's part. With a time, part 0 is the earliest. If there are too few groups or times for
    these shares, the rows are divided into halves."""
    if not are_dependent(rows):
        return q.cast(partition_index(rows, training.target, shares, purpose), "INTEGER")
    attempts = [(rows, shares), (rows, HALVES)]
    if rows.is_grouped and rows.time is not None:
        attempts.append((replace(rows, time=None, unit_time=None), HALVES))
    for divided, sizes in attempts:
        part, name = q.cast(partition_index(divided, training.target, sizes, purpose), "INTEGER"), "part"
        parts = q.select([q.column(name)], rows.select([q.named(part, name)]), group_by=[q.column(name)])
        filled = {number for (number,) in rows.engine.rows(parts)}
        if len(filled) > 1 and 0 in filled:
            return part
    training.notes.append(f"The training rows have one group or time, so random rows judged the {purpose}.")
    draw = rows.draw(purpose)
    return q.total(q.cast(q.ge(draw, bound), "INTEGER") for bound in accumulate(shares[:-1]))
