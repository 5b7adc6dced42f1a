"""The times that a model was trained and tested on."""

import math
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from indb.core.errors import DataError, UsageError
from indb.data.columns.edges import threshold_text
from indb.data.columns.values import finite_value
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import TrainTestSplit, check_splittable, split_at_time
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, TEMPORAL, Column

MIDNIGHT = " 00:00:00"


class TrainingPeriods(Struct):
    column: str
    training: tuple[str, str]
    test: tuple[str, str] | None
    """`training` and `test` each hold the first and the last time of those rows."""

    def __str__(self) -> str:
        tested = f", and tested on {_span_text(self.test)}" if self.test else ""
        return f"By {self.column}, it was trained on {_span_text(self.training)}{tested}."


def _span_text(span: tuple[str, str]) -> str:
    are_days = all(each.endswith(MIDNIGHT) for each in span)
    return " to ".join(dict.fromkeys(each.removesuffix(MIDNIGHT) if are_days else each for each in span))


def _span(time: Column, rows: Rows) -> tuple[str, str]:
    assert rows.time is not None
    [(first, last)] = rows.engine.rows(rows.select([q.min_of(rows.time), q.max_of(rows.time)]))
    return threshold_text(float(first), time.kind), threshold_text(float(last), time.kind)


def training_periods(time: Column, training: Rows, test: Rows | None) -> TrainingPeriods:
    return TrainingPeriods(time.name, _span(time, training), _span(time, test) if test else None)


def _parse_time(time: Column, text: str) -> float:
    with suppress(ValueError):
        if time.kind not in NUMERIC:
            moment = datetime.fromisoformat(f"1970-01-01 {text}" if time.kind == "time" else text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if math.isfinite(float(text)):
            return float(text)
    example = "2024" if time.kind in NUMERIC else "18:30" if time.kind == "time" else "2024-07-01"
    cause = f'--test-from cannot be {text!r}: "{time.name}" is {time.type}.'
    raise UsageError(cause, f"Write it as in {example}.")


def split_at_test_start(rows: Rows, time: Column, text: str) -> TrainTestSplit:
    """Split the rows at the time given to --test-from. The rows from that time on are for testing."""
    check_splittable(rows)
    split = split_at_time(rows, _parse_time(time, text))
    if not split.training.count or not split.test.count:
        side = "test" if split.training.count else "train"
        cause = f"--test-from {text} leaves no rows to {side} on."
        raise DataError(cause, f"Choose a time within {_span_text(_span(time, rows))}.")
    return split


def are_after_training(known: TrainingPeriods, time: Column, rows: Rows) -> bool:
    """Whether every row is later than the last one that was trained on."""
    if time.kind not in NUMERIC + TEMPORAL:
        return False
    try:
        last = _parse_time(time, known.training[1])
    except UsageError:  # the column has another type by now
        return False
    is_early = q.le(finite_value(rows.dialect, time.name, time.kind), last)
    return rows.where(is_early).count == 0
