"""Features for other rows than those that were profiled: parts of dates, and a part of the training rows."""

from collections.abc import Iterable
from dataclasses import replace

from indb.core.errors import DataError
from indb.data.columns.date_parts import LEVELS, DatePart, part_index
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.data.profiling.profile import SAMPLE_ROWS, profile
from indb.data.profiling.selection import Candidate
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.sqlgen.kinds import Column, column_of_type


def part_feature(rows: Rows, source: Feature, part: DatePart) -> Feature | None:
    """None if the rows have fewer than two of its levels."""
    sizes = dict(rows.engine.rows(rows.tallies(part_index(part, source.number(rows.dialect)))))
    indexes = sorted(sizes.keys() - {None})
    if len(indexes) < 2:
        return None
    column = column_of_type(f"{part}({source.name})", "INTEGER" if part == "hour" else "VARCHAR")
    return Feature(
        column.name,
        column.type,
        column.kind,
        "category",
        missing_share=sizes.get(None, 0) / sum(sizes.values()),
        levels=[LEVELS[part][index] for index in indexes],
        level_rows=[sizes[index] for index in indexes],
        part=part,
        source=source,
    )


def narrowed(training: Training, rows: Rows, reserved: Iterable[str] = ()) -> Training:
    """For some of the training rows, with their own levels and bins. Call it inside a `scratch`.

    `reserved` columns stay readable too.
    """
    sample = rows.sample(SAMPLE_ROWS, "profile").stored([*training.columns(), *reserved])
    rows = sample if rows.count <= SAMPLE_ROWS else rows
    profiled = profile(rows, sample, [_candidate(each) for each in training.features if not each.part])
    parts = (part_feature(rows, each.origin, each.part) for each in training.features if each.part)
    if not (features := [*profiled.features, *filter(None, parts)]):
        raise DataError("These rows have no column that varies.", "Use more rows.")
    return replace(training, rows=rows, sample=sample, features=features, spreads=profiled.spreads, notes=[])


def _candidate(feature: Feature) -> Candidate:
    order = tuple(map(level_text, feature.levels)) if feature.ordered else ()
    column = Column(feature.name, feature.type, feature.kind)
    return Candidate(column, True, feature.is_category, order, tuple(feature.null_codes))
