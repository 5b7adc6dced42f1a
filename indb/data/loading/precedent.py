"""What a model's training says about a file that it is to score.

An option settles a question first, then what the file clearly shows, and then the precedent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from indb.core.errors import DataError, listed
from indb.core.options import comma_separated, parse
from indb.core.sections import counted
from indb.data.loading.options import SourceOptions
from indb.data.profiling.target_choice import USUAL_NAMES
from indb.data.spellings import plain_name
from indb.engines.reading import ColumnReading, Reading
from indb.sqlgen.kinds import Column


def _keys(names: Sequence[str]) -> set[str]:
    return {plain_name(name).casefold() for name in names}


@dataclass(frozen=True)
class Precedent:
    """Empty for a file that no model is waiting for."""

    columns: Sequence[Column] = ()
    """Those that the model will read."""
    reading: Reading = field(default_factory=Reading)
    target: str | None = None
    """If the fit named it."""

    @classmethod
    def of(
        cls, columns: Sequence[Column], options: Mapping[str, Any], reading: Reading | None
    ) -> "Precedent":
        """`options` are those of the fit, which are all that a model of format 1 has."""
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
    def _remembered(self) -> dict[str, ColumnReading]:
        return {name.casefold(): column for name, column in self.reading.columns.items()}

    def column(self, name: str) -> ColumnReading:
        return self._remembered.get(name.casefold(), ColumnReading())

    @cached_property
    def _header_names(self) -> set[str]:
        return _keys([*(column.name for column in self.columns), *self.reading.header])

    @property
    def is_headerless(self) -> bool:
        return bool(self.reading.names) and not self.reading.header

    def header_among(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The place of the first row with the most of the model's column names, if it has half of them."""
        if not self.columns:
            return None
        if self.is_headerless:  # a name may also be one of the values
            first = _keys(rows[0]) if rows else set()
            has_number = any(cell.lstrip("-")[:1].isdecimal() for cell in first)
            return 0 if self._header_names <= first and not has_number else None
        counts = [len(self._header_names & _keys(row)) for row in rows]
        return counts.index(max(counts)) if 2 * max(counts, default=0) >= len(self.columns) else None

    def renamed(self, names: list[str]) -> list[str]:
        """A header's names as --names changed them in training, unless it has the new ones already."""
        old, new = self.reading.header, self.reading.names
        if len(_keys(names) & _keys(old)) < len(_keys(names) & _keys(new)):
            return names
        changes = {before.casefold(): after for before, after in zip(old, new, strict=False)}
        return [changes.get(name.casefold(), name) for name in names]

    def names_by_index(self, label: str, width: int) -> list[str]:
        """The names of a file without a header. Of the training file's columns it may lack only a final target."""
        names = self.reading.names
        by_key = {name.casefold(): name for name in names}
        likely = [(self.target or "").casefold(), *USUAL_NAMES]
        target = next((by_key[key] for key in likely if key in by_key), names[-1])
        if width == len(names) or (width == len(names) - 1 and target == names[-1]):
            return names[:width]
        raise DataError(
            f"{label} has {counted(width, 'column')} and no header, but the training file had {len(names)}: "
            f"{listed(names)}.",
            "Say which these are with --names.",
        )
