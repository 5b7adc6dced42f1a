"""What a model remembers of its training file, so that a file to score is read in the same way.

An option decides first, then what the new file clearly shows, and only then the training file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from indb.core.errors import DataError, listed
from indb.core.options import comma_separated, parse
from indb.core.sections import counted
from indb.data.loading.options import SourceOptions
from indb.data.profiling.target_choice import USUAL_NAMES
from indb.data.spellings import plain_name
from indb.engines.reading import ColumnReading, Reading
from indb.sqlgen.kinds import Column


def _folded(names: Sequence[str]) -> set[str]:
    return {plain_name(name).casefold() for name in names}


@dataclass(frozen=True)
class TrainingFile:
    """The training file's columns and how it was read. It is empty when a file is not read for a stored model."""

    columns: Sequence[Column] = ()
    """The columns that the model reads."""
    reading: Reading = field(default_factory=Reading)
    target: str | None = None
    """The target, if the fit was given --target."""

    @classmethod
    def of(cls, columns: Sequence[Column], options: Mapping[str, Any], reading: Reading | None) -> Self:
        """`options` are those of the fit. They stand in for `reading`, which a model of format 1 lacks."""
        given = parse(SourceOptions, options)
        reading = reading or Reading(
            encoding=given.encoding,
            separator=given.separator,
            quoting=given.quoting,
            sheet=given.sheet,
            null=given.nulls,
            decimal=given.decimal,
            date_order=given.date_order,
            names=comma_separated(given.names),
        )
        return cls(columns, reading, options.get("target"))

    @cached_property
    def _column_readings(self) -> dict[str, ColumnReading]:
        return {name.casefold(): column for name, column in self.reading.columns.items()}

    def column(self, name: str) -> ColumnReading:
        return self._column_readings.get(name.casefold(), ColumnReading())

    @cached_property
    def _header_names(self) -> set[str]:
        return _folded([*(column.name for column in self.columns), *self.reading.header])

    @property
    def is_headerless(self) -> bool:
        return bool(self.reading.names) and not self.reading.header

    def header_among(self, rows: Sequence[Sequence[str]]) -> int | None:
        """Return the index of the row with the most of the model's column names, if it has at least half of them."""
        if not self.columns:
            return None
        if self.is_headerless:  # a name may also be one of the values
            first = _folded(rows[0]) if rows else set()
            has_number = any(cell.lstrip("-")[:1].isdecimal() for cell in first)
            return 0 if self._header_names <= first and not has_number else None
        counts = [len(self._header_names & _folded(row)) for row in rows]
        return counts.index(max(counts)) if 2 * max(counts, default=0) >= len(self.columns) else None

    def renamed(self, names: list[str]) -> list[str]:
        """Rename a header's columns as --names did in training, unless it has the new names already."""
        old, new = self.reading.header, self.reading.names
        if len(_folded(names) & _folded(old)) < len(_folded(names) & _folded(new)):
            return names
        changes = {before.casefold(): after for before, after in zip(old, new, strict=False)}
        return [changes.get(name.casefold(), name) for name in names]

    def names_by_index(self, label: str, width: int) -> list[str]:
        """Name the columns of a file without a header as in training. It may lack only a target that came last."""
        names = self.reading.names
        by_key = {name.casefold(): name for name in names}
        likely = [(self.target or "").casefold(), *USUAL_NAMES]
        target = next((by_key[key] for key in likely if key in by_key), names[-1])
        if width == len(names) or (width == len(names) - 1 and target == names[-1]):
            return names[:width]
        found = f"{label} has {counted(width, 'column')} and no header"
        cause = f"{found}, but the training file had {len(names)}: {listed(names)}."
        raise DataError(cause, "Say which these are with --names.")
