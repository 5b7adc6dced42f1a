"""Reading the files of SAS, SPSS and Stata, through pyreadstat."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from indb.core.errors import DataError, UsageError, listed
from indb.data.loading import streams
from indb.data.loading.cells import CellGrid, Record, check_width, empty_file, typed_text
from indb.data.loading.formats.statistical_dates import Conversion, conversions, lossless
from indb.data.loading.options import SourceOptions
from indb.data.loading.training_file import TrainingFile
from indb.data.spellings import untyped
from indb.engines.reading import Format
from indb.sqlgen.kinds import NUMERIC, Column, column_of_type

CELLS_PER_BATCH = 5_000_000
_PROGRAMS = {"sas": "SAS", "spss": "SPSS", "stata": "Stata"}

ColumnBatch = dict[str, list[Any]]
Labels = Mapping[object, str]


class _StatisticalFile:
    def __init__(self, path: Path, kind: Format, encoding: str | None, folder: Path) -> None:
        self._path, self._program, self._encoding = path, _PROGRAMS[kind], encoding
        try:
            import pyreadstat
        except ImportError:
            cause = f"{path} is a file of {self._program}, and reading it needs pyreadstat."
            raise UsageError(cause, "In indb's folder, run: pip install '.[stats]'") from None
        self._kind = kind
        self._library: Any = pyreadstat
        self._plain = streams.unpacked(path, folder)
        start = streams.first_bytes(self._plain, 13)
        self._reader = {
            "sas": "read_xport" if start == b"HEADER RECORD" else "read_sas7bdat",
            "spss": "read_sav" if start.startswith(b"$FL") else "read_por",
            "stata": "read_dta",
        }[kind]
        self.metadata = self._read(self._reader, self._plain, metadataonly=True)[1]
        self.names: list[str] = self.metadata.column_names
        self._batch_rows = CELLS_PER_BATCH // max(1, len(self.names))
        rows = self.metadata.number_rows or 0  # some formats do not say
        is_small = rows <= self._batch_rows if rows > 0 else self._plain.stat().st_size < CELLS_PER_BATCH
        self._batch = cache(self._read_batch) if is_small else self._read_batch

    def _read(self, reader: str, path: Path, **settings: object) -> Any:
        if self._encoding and reader != "read_por":
            settings["encoding"] = self._encoding
        library = self._library
        try:
            return getattr(library, reader)(str(path), output_format="dict", **settings)
        except (library.ReadstatError, library.PyreadstatError, ValueError, OverflowError) as error:
            is_encoding = isinstance(error, UnicodeError) or re.search("encoding|character", str(error))
            remedy = "Check that it is complete, or name its real --format."
            cause = f"{self._path} cannot be read as a file of {self._program}: {error}."
            raise DataError(cause, streams.NAME_THE_ENCODING if is_encoding else remedy) from error

    def _read_batch(self, offset: int) -> ColumnBatch:
        # The library's own conversion knows few formats, and cuts durations and timestamps to a time of day.
        settings = {"row_offset": offset, "row_limit": self._batch_rows, "disable_datetime_conversion": True}
        columns = self._read(self._reader, self._plain, **settings)[0]
        return {name: self._values(name, columns[name]) for name in self.names}

    def _values(self, name: str, values: Any) -> list[Any]:
        """Return a column's values, with None for a missing value."""
        found = [None if isinstance(each, float) and math.isnan(each) else each for each in values]
        if self.metadata.readstat_variable_types[name] == "float":  # 4 bytes, in which 5.1 is 5.0999999
            found = [float(str(np.float32(each))) if _has_fraction(each) else each for each in found]
        return found

    def conversions(self, name: str) -> list[Conversion]:
        """Return the ways in which the column could be read as a date or a time."""
        if self.metadata.readstat_variable_types[name] == "string":
            return []
        return conversions(self._kind, self.metadata.original_variable_types.get(name) or "")

    def batches(self) -> Iterator[ColumnBatch]:
        for offset in itertools.count(0, self._batch_rows):
            yield (batch := self._batch(offset))
            if len(batch[self.names[0]]) < self._batch_rows:
                return

    def labels(self) -> dict[str, Labels]:
        """Return the value labels by column. SAS keeps them in a catalog beside the file."""
        catalogs = (self._path.with_suffix(".sas7bcat"), self._path.with_name("formats.sas7bcat"))
        catalog = next((each for each in catalogs if each.is_file()), None)
        if self._reader != "read_sas7bdat" or catalog is None:
            return dict(self.metadata.variable_value_labels)
        formats = self._read("read_sas7bcat", catalog)[1].value_labels
        used = {name: form.rstrip("0123456789.") for name, form in self.metadata.variable_to_label.items()}
        return {name: formats[form] for name, form in used.items() if form in formats}


def _has_fraction(value: object) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _label_texts(labels: Labels) -> dict[object, str]:
    """Return the text for each code. Codes that share a label get the code in brackets, so that they stay apart."""
    uses = Counter(label.strip() for label in labels.values())
    return {
        code: label if uses[label.strip()] == 1 else f"{label} ({untyped(typed_text(code))})"
        for code, label in labels.items()
        if label.strip()
    }


def _scan_dates_and_codes(
    file: _StatisticalFile, labels: Mapping[str, Labels]
) -> tuple[dict[str, list[Conversion]], dict[str, set[object]]]:
    """Scan the file. Return the lossless conversions of each column of dates or times, and enough distinct values
    of each labelled column to tell whether most have a label.
    """
    dates = {name: ways for name in file.names if (ways := file.conversions(name))}
    values: dict[str, set[object]] = {name: set() for name in labels}
    for batch in file.batches() if dates or labels else ():
        dates = {name: lossless(ways, batch[name]) for name, ways in dates.items()}
        for name, seen in values.items():
            if len(seen) <= 2 * len(labels[name]):
                seen.update(each for each in batch[name] if each not in (None, ""))
    return dates, values


def statistical_grid(
    path: Path, kind: Format, options: SourceOptions, training: TrainingFile, folder: Path
) -> CellGrid:
    """Read a file. Labels replace the codes if most of a column's values have one, or if they did so in training."""
    file = _StatisticalFile(path, kind, options.encoding, folder)
    if not file.names:
        raise empty_file(path)
    check_width(path, len(file.names))
    labels = {name: _label_texts(each) for name, each in file.labels().items()}
    dates, values = _scan_dates_and_codes(file, labels)
    trained = {column.name.casefold(): column for column in training.columns}

    def is_labelled(name: str) -> bool:
        if column := trained.get(name.casefold()):
            codes = {untyped(typed_text(code)) for code in labels[name]}
            return column.kind == "text" and codes.isdisjoint(
                {*column.known_levels} - {*labels[name].values()}
            )
        return 2 * len(values[name] & labels[name].keys()) > len(values[name])

    applied = {name: labels[name] for name in labels if is_labelled(name)}
    unlabelled = [name for name in labels if name not in applied and values[name] & labels[name].keys()]
    nulls = set(options.nulls)
    # Durations that were seconds in training stay so, even if this file's are all under a day.
    numbers = {name for name, column in trained.items() if column.kind in NUMERIC}
    converted = {
        name: ways[0]
        for name, ways in dates.items()
        if ways and name not in applied and not (ways[0].type == "TIME" and name.casefold() in numbers)
    }

    def writer(name: str) -> Callable[[Any], str]:
        if conversion := converted.get(name):
            return lambda value: "" if value is None else str(conversion.value(value))
        # A code that --null names stays a code, so that it is found.
        own_labels = applied.get(name, {}).items()
        texts = {code: text for code, text in own_labels if untyped(typed_text(code)) not in nulls}
        return lambda value: "" if value is None else texts.get(value) or typed_text(value)

    def rows(notes: list[str]) -> Iterator[Record]:
        if applied:
            notes.append(f"{listed(applied)}: codes replaced by their value labels.")
        if unlabelled:
            notes.append(
                f"{listed(unlabelled)}: value labels not used, since most values have none. "
                "If a labelled code means missing, name it with --null."
            )
        if unfit := [name for name, ways in dates.items() if not ways]:
            notes.append(
                f"{listed(unfit)}: kept as numbers, since some values are no date or time of day. "
                "A duration is in seconds."
            )
        writers = {name: writer(name) for name in file.names}
        batches = (
            zip(*(map(writers[name], batch[name]) for name in file.names), strict=True)
            for batch in file.batches()
        )
        yield from enumerate(map(list, itertools.chain.from_iterable(batches)), 1)

    def declared(name: str) -> Column:
        if name in applied or file.metadata.readstat_variable_types[name] == "string":
            return Column(name, "VARCHAR", "text", is_nominal=name in applied)
        # These programs hold every number as a float. A column of "integers" is still read as decimals if it has any.
        return column_of_type(name, converted[name].type if name in converted else "BIGINT")

    return CellGrid(path, file.names, rows, [declared(name) for name in file.names], has_typed_numbers=True)
