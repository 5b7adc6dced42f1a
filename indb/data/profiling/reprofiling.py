"""Profiling features again: for a part of the training rows, or to take flags as categories."""

from collections.abc import Iterable
from dataclasses import replace

from indb.core.errors import DataError
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.data.profiling.profile import SAMPLE_ROWS, profile
from indb.data.profiling.selection import Candidate
from indb.data.rows.rows import Rows
from indb.data.training import BaseTraining, Training
from indb.sqlgen.kinds import Column


def reprofile_subset(training: Training, rows: Rows, reserved: Iterable[str] = ()) -> Training:
    """Profile a subset of the training rows, so that it gets its own levels and bins. Call it inside a `scratch`.

    The `reserved` columns stay readable too.
    """
    sample = rows.sample(SAMPLE_ROWS, "profile").materialized([*training.columns(), *reserved])
    rows = sample if rows.count <= SAMPLE_ROWS else rows
    profiled = profile(rows, sample, list(map(_candidate, training.features)))
    if not (features := profiled.features):
        raise DataError("These rows have no column that varies.", "Use more rows.")
    return replace(training, rows=rows, sample=sample, features=features, spreads=profiled.spreads, notes=[])


def with_flags_as_categories(training: BaseTraining) -> BaseTraining:
    """Make each number that has two values a category, as a boolean is.

    Measured in standard deviations, a rare flag would lie far out, and would outweigh every other column.
    """
    numbers = (each for each in training.features if each.role == "number")
    flags = [each for each in numbers if training.spreads[each.name].distinct <= 2]
    candidates = [replace(_candidate(each), categorical=True) for each in flags]
    categories = profile(training.rows, training.sample, candidates).features if flags else []
    by_name = {each.name: each for each in (*training.features, *categories)}
    return replace(training, features=list(by_name.values()))


def _candidate(feature: Feature) -> Candidate:
    order = tuple(map(level_text, feature.levels)) if feature.ordered or feature.cyclic else ()
    column = Column(feature.name, feature.type, feature.kind)
    candidate = Candidate(column, True, feature.is_category, order, tuple(feature.null_codes), feature.cyclic)
    candidate = replace(candidate, log_odds_of=feature.log_odds_of, allowed_notes=frozenset(feature.levels))
    return candidate.derived_as(feature.name) if feature.is_derived else candidate
