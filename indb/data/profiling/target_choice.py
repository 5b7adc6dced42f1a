"""Choosing the target column, the task and the classes."""

import math
import re
from itertools import pairwise

from indb.core.errors import DataError, listed
from indb.data.columns.levels import level_from_text
from indb.data.columns.target import MAX_CLASSES, MAX_TARGET, Target, TaskName, usual_positive
from indb.data.columns.values import level_value, listed_value, number_value
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column, Level

USUAL_NAMES = ("target", "label", "class", "y")
MAX_GUESSED_CLASSES = 20
MIN_VALUES_OF_A_COUNT = 8
_CLASS_NAME = re.compile(r"(?i)(class|label|type|category|group|cluster|segment|code|(\b|_)id)\W*$")


def target_notes(target: Target, task: TaskName | None) -> list[str]:
    """Say when a numeric target was guessed to be classes, because it could be a quantity too."""
    if task is None and target.classes > 2 and target.kind in NUMERIC:
        return [f"If {target.name} is a count or a rating, and not a code, add --task regression."]
    return []


def guess_target(engine: Engine, relation: Relation) -> Column:
    usual = (relation.find(name) for name in USUAL_NAMES)
    column = next(filter(None, usual), relation.columns[-1])

    def suitable(columns: list[Column]) -> list[str]:
        counts = [q.count_distinct(level_value(engine.dialect, each.name, each.kind)) for each in columns]
        first_rows = q.select([q.star()], relation.table, limit=None if len(columns) == 1 else 20_000)
        [found] = engine.rows(q.select(counts, first_rows))
        return [each.name for each, n in zip(columns, found, strict=True) if 2 <= n <= MAX_GUESSED_CLASSES]

    if suitable([column]):
        return column
    candidates = suitable(list(relation.columns[-200:]))
    raise DataError(
        f'No target was named, and "{column.name}" does not have 2 to {MAX_GUESSED_CLASSES} distinct values.',
        f"Name one with --target. Candidates: {listed(candidates or (each.name for each in relation.columns))}.",
    )


def describe_target(
    rows: Rows, column: Column, task: TaskName | None, positive: Level | None, wants_classes: bool = False
) -> Target:
    """Settle the task and list the classes. All the `rows` must have a target value."""
    if column.kind == "other":
        cause = f'"{column.name}" is of type {column.type}.'
        raise DataError(cause, "Choose a number or a label as --target.")
    is_number = column.kind in (*NUMERIC, "numeral")
    if task == "regression" and not is_number:
        cause = f'Regression needs a number, but "{column.name}" is {column.type}.'
        raise DataError(cause, "Choose another --target, or classify it.")
    counts = {} if task == "regression" else level_counts(rows, column, MAX_CLASSES)
    if task is None:
        are_whole = all(not isinstance(label, float) or label.is_integer() for label in counts)
        is_measure = is_number and (len(counts) > MAX_GUESSED_CLASSES or not are_whole)
        is_count = is_number and not wants_classes and positive is None and _is_count(column.name, counts)
        task = "regression" if is_measure or is_count else "classification"
    if task == "regression":
        if positive is not None:
            cause = "A regression has no positive class."
            raise DataError(cause, "Drop --positive, or add --task classification.")
        _check_size(rows, column)
        return Target(column.name, column.type, column.kind, task)
    if len(counts) > MAX_CLASSES:
        raise DataError(
            f'"{column.name}" has more than {MAX_CLASSES} classes.',
            "Choose another --target, group its values, or use --task regression for a number.",
        )
    labels = sorted(counts)
    is_decimal = column.kind == "real" and column.type not in ("FLOAT", "DOUBLE")
    if is_decimal and max(abs(float(each)) for each in labels) >= 1e15:
        cause = f'"{column.name}" has decimals with too many digits to serve as classes.'
        raise DataError(cause, "Cast it to text, for example in a view.")
    rarest = min(reversed(range(len(labels))), key=lambda index: counts[labels[index]])
    usual = usual_positive(labels)
    target = Target(column.name, column.type, column.kind, task, labels, rarest if usual is None else usual)
    if positive is not None:
        target.positive = target.index_of(positive)
    return target


def _is_count(name: str, counts: dict[Level, int]) -> bool:
    """Whether whole numbers lie close together, rise to one peak and thin out, as codes of classes seldom do."""
    values = sorted(each for each in counts if not isinstance(each, str))
    if len(values) < MIN_VALUES_OF_A_COUNT or _CLASS_NAME.search(name):
        return False
    # The square root gives every count about the same noise.
    heights = [math.sqrt(counts[value]) for value in values]
    climb = sum(max(after - before, 0) for before, after in pairwise([0, *heights]))
    is_dense = values[len(values) // 2] - values[0] < len(values)
    return is_dense and climb <= 1.2 * max(heights) + 1 and heights[-1] <= max(heights) / 3


def level_counts(rows: Rows, column: Column, max_levels: int) -> dict[Level, int]:
    """Count the rows of each value except NULL. At most `max_levels` + 1 values are returned."""
    counts = rows.tallies(listed_value(rows.dialect, column))
    query = q.select([q.cast(VALUE, "VARCHAR"), SIZE], counts, where=q.not_null(VALUE), limit=max_levels + 1)
    return {level_from_text(text, column.kind): count for text, count in rows.engine.rows(query)}


def _check_size(rows: Rows, column: Column) -> None:
    size = q.call("ABS", number_value(rows.dialect, column.name, column.kind))
    [(largest,)] = rows.engine.rows(rows.select([q.max_of(size)]))
    if largest > MAX_TARGET:
        cause = f'"{column.name}" holds {largest:g}, which is too large to square.'
        raise DataError(cause, "Rescale it, or leave such rows out with --where.")
