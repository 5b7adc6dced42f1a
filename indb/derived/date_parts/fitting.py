"""Choosing which parts of each date to add."""

from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.data.columns.tails import tails
from indb.data.profiling.selection import Candidate
from indb.data.training import BaseTraining, Training
from indb.derived.date_parts.calendar import CYCLE_SECONDS, LEVELS, PARTS_OF, DatePart, DateParts, part_index
from indb.derived.date_parts.seasons import helpful_parts
from indb.derived.step import DeriveInput, FittedDerivation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import column_of_type

MIN_CYCLES = 3
MIN_ROWS_PER_LEVEL = 20
RARE_RATIO = 10
"""A weekday or an hour is rare if it has this many times fewer rows than an even spread would give it."""


def fit_date_parts(given: DeriveInput) -> list[FittedDerivation]:
    """With a target, add the parts that help to predict it. For outliers, add those that have rare values."""
    training, fitted = given.training, []
    features = {each.name for each in training.features}
    candidates = {each.column.name for each in given.selection.candidates}
    for column in given.columns:
        if column.name in candidates - features:  # profiling found it constant
            continue
        date = given.input_feature(column)
        if isinstance(training, Training):
            parts = [
                part for part in helpful_parts(training, date) if _adds_information(training, date, part)
            ]
            why = "which helped on validation rows"
        else:
            parts = [part for part in PARTS_OF[date.kind] if _has_rare_values(training, date, part)]
            why = "in which some values are rare"
        if named := {name: part for part in parts if (name := f"{part}({date.name})") not in features}:
            derivation = DateParts(kind="date_parts", inputs=[date], names=[*named], parts=[*named.values()])
            fitted.append(FittedDerivation(derivation, [_candidate(*each) for each in named.items()], why))
    return fitted


def _candidate(name: str, part: DatePart) -> Candidate:
    column = column_of_type(name, "INTEGER" if part == "hour" else "VARCHAR")
    return Candidate(column, categorical=True, order=tuple(map(level_text, LEVELS[part])), cyclic=True)


def _adds_information(training: Training, date: Feature, part: DatePart) -> bool:
    """Whether the part varies, and the table has no category that says the same."""
    sample, keys = training.sample, [q.column("own"), q.column("other")]
    index = part_index(part, date.number(sample.dialect))
    [(level_count,)] = sample.engine.rows(sample.select([q.count_distinct(index)]))
    for other in training.features:
        if other.is_category and len(other.levels) == level_count:
            codes = [q.named(index, "own"), q.named(other.code(sample.dialect), "other")]
            pairs = sample.engine.rows(q.select(keys, sample.select(codes), group_by=keys))
            if len(pairs) == len({theirs for _, theirs in pairs}):
                return False
    return bool(level_count > 1)


def _has_rare_values(training: BaseTraining, date: Feature, part: DatePart) -> bool:
    """Whether some weekday or hour is rare. The rows must span a few cycles, or a weekday would be rare only
    because it had not come round yet."""
    rows, level_count = training.rows, len(LEVELS[part])
    if part not in CYCLE_SECONDS or rows.count < MIN_ROWS_PER_LEVEL * level_count:
        return False
    if 4 * tails(training.spreads[date.name]).mad < MIN_CYCLES * CYCLE_SECONDS[part]:
        return False
    tallies = rows.engine.rows(rows.tallies(part_index(part, date.number(rows.dialect))))
    sizes = [size for index, size in tallies if index is not None]
    smallest = min(sizes) if len(sizes) == level_count else 0
    return len(sizes) > 1 and bool(smallest * RARE_RATIO * level_count < sum(sizes))
