"""Reading a data file of any format as a query on the local DuckDB, with notes on what was changed."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from msgspec import structs
from sqlglot import exp

from indb.core.errors import DatabaseError, DataError, UsageError, listed, suggestion
from indb.core.names import unique_names
from indb.core.options import comma_separated, flag
from indb.core.sections import counted
from indb.data.loading import streams
from indb.data.loading.cells import Cells, empty_file, spool_cells
from indb.data.loading.files import FoundFiles, format_of
from indb.data.loading.formats import baskets, delimited
from indb.data.loading.options import SourceOptions
from indb.data.loading.training_file import TrainingFile
from indb.data.loading.values import wide
from indb.data.loading.values.conventions import Conventions
from indb.data.loading.values.conversion import Converted, Converter
from indb.data.loading.values.survey import null_pattern, survey
from indb.data.spellings import plain_name
from indb.engines.base import Engine
from indb.engines.duckdb.failures import UnreadableInput
from indb.engines.reading import ColumnReading, Format, Reading
from indb.sqlgen import expr as q

_READ_AS_BASKETS = "Read each line as a basket of items. For columns, add --format csv."
_CELL_OPTIONS = {"null", "decimal", "date_order", "text", "names"}
_OPTIONS_OF: dict[Format, set[str]] = {
    "csv": {*_CELL_OPTIONS, "encoding", "separator", "quoting", "header", "ragged"},
    "excel": {*_CELL_OPTIONS, "sheet", "header"},
    "libsvm": {"null", "names", "encoding"},
    "parquet": {"null"},
    "baskets": {"null", "encoding", "separator", "header", "ragged"},
    **{each: {*_CELL_OPTIONS, "encoding"} for each in ("json", "arff", "sas", "spss", "stata")},
}


@dataclass(frozen=True)
class FileRows:
    query: exp.Select
    remarks: list[str] = field(default_factory=list)
    """Notes on the rows and columns that were left out or renamed."""
    conversions: dict[str, list[str]] = field(default_factory=dict)
    """The conversions that were made, in words, by column."""
    reading: Reading = field(default_factory=Reading)

    def notes(self) -> list[str]:
        columns: dict[str, list[str]] = {}
        for name, conversions in self.conversions.items():
            for conversion in conversions:
                columns.setdefault(conversion, []).append(name)
        return self.remarks + [f"{listed(names)}: {conversion}." for conversion, names in columns.items()]


@contextmanager
def file_rows(
    engine: Engine, name: str, found: FoundFiles, options: SourceOptions, training: TrainingFile | None = None
) -> Iterator[FileRows]:
    """Read files as one table, called `name` in messages. The query may use temporary files, so it is valid only
    inside the block."""
    training = training or TrainingFile()
    given, options = options.given(), _with_training_options(options, training.reading, found.paths)
    kind = options.format or format_of(found.paths, options.encoding)
    may_be_baskets = kind == "csv" and not training.columns and given <= _OPTIONS_OF["baskets"]
    if may_be_baskets and options.ragged != "skip" and baskets.holds_baskets(found.paths[0], options):
        kind = "baskets"
    for option in given - _OPTIONS_OF[kind] - {"format"}:
        raise UsageError(f"{flag(option)} does not apply to {name}, which is read as {kind}.", "Drop it.")
    engine.progress(f"Reading {name}")
    try:
        with tempfile.TemporaryDirectory(prefix="indb-") as folder:
            if kind == "parquet":
                from indb.data.loading.formats.parquet import compare_files, parquet_rows

                plain = found if found.base else FoundFiles([streams.unpacked(found.paths[0], Path(folder))])
                query = parquet_rows(engine, plain, options.nulls, training.columns)
                rows = FileRows(query, [f"Read {listed(options.nulls)} as NULL."] if options.nulls else [])
                rows.remarks.extend(compare_files(engine, plain.paths))
            elif kind == "baskets":
                files = [baskets.examine(path, options) for path in found.paths]
                rows = FileRows(*baskets.basket_rows(files, Path(folder)))
                if not options.format:
                    rows.remarks.insert(0, _READ_AS_BASKETS)
            else:
                rows = _read_text_cells(engine, name, found.paths, kind, options, training, Path(folder))
            if found.skipped:
                skipped = listed(found.skipped)
                rows.remarks.append(f"Left out what is under a name that starts with _: {skipped}.")
            reading = structs.replace(
                rows.reading,
                format=kind,
                encoding=options.encoding,
                null=options.nulls,
                date_order=options.date_order,
                pads_rows=options.ragged == "pad",
            )
            yield replace(rows, reading=reading)
    except UnreadableInput as error:
        cause = f"{name} cannot be read as {kind}: {error.problem}"
        raise DataError(cause, "Correct it, or name its real --format.") from error
    except OSError as error:
        cause = f"The temporary copy of {name} cannot be written: {error.strerror}."
        raise DatabaseError(cause, "Free some space, or set TMPDIR to a folder that has it.") from error


def _with_training_options(options: SourceOptions, trained: Reading, paths: list[Path]) -> SourceOptions:
    encoding = options.encoding
    if trained.encoding and not encoding and not all(map(streams.is_utf8, paths)):
        encoding = trained.encoding
    return structs.replace(
        options,
        encoding=encoding,
        # A code that meant missing in training must not be scored as a measurement.
        null=list(dict.fromkeys([*options.nulls, *trained.null])),
        ragged=options.ragged or ("pad" if trained.pads_rows else None),
    )


def _read_text_cells(
    engine: Engine,
    name: str,
    paths: list[Path],
    kind: Format,
    options: SourceOptions,
    training: TrainingFile,
    folder: Path,
) -> FileRows:
    def convert(cells: Cells) -> FileRows:
        step = wide.columns_at_once(paths, len(cells.grid.names))
        return _convert_cells(engine, name, cells, options, training, step)

    if kind == "json":
        from indb.data.loading.formats.jsonlines import json_cells

        return convert(json_cells(engine, paths, options.encoding, folder))
    if kind == "csv":
        files = [delimited.examine(path, options, training) for path in paths]
        # DuckDB's direct read may fail, which would abort a transaction that the caller has open.
        if not engine.in_transaction() and (cells := delimited.direct_cells(files, folder)):
            with suppress(UnreadableInput):
                return convert(cells)
        grids = [file.grid() for file in files]
    elif kind == "excel":
        from indb.data.loading.formats.workbook import sheet_grid

        grids = [sheet_grid(path, options, training, folder) for path in paths]
    elif kind in ("sas", "spss", "stata"):
        from indb.data.loading.formats.statistical import statistical_grid

        grids = [statistical_grid(path, kind, options, training, folder) for path in paths]
    elif kind == "arff":
        from indb.data.loading.formats.arff import arff_grid

        grids = [arff_grid(path, options.encoding) for path in paths]
    else:
        from indb.data.loading.formats.libsvm import libsvm_grids

        known = [*training.reading.header, *(column.name for column in training.columns)]
        grids = libsvm_grids(paths, options.encoding, known)
    return convert(spool_cells(grids, folder))


def _convert_cells(
    engine: Engine, label: str, cells: Cells, options: SourceOptions, training: TrainingFile, step: int
) -> FileRows:
    written = _given_names(label, cells.grid.names, options, training)
    names = _clean_names(written)
    indexes = {name.casefold(): index for index, name in enumerate(names)}
    expected = training.columns
    wanted = dict(enumerate(cells.grid.declared))
    wanted |= {indexes[each.name.casefold()]: each for each in expected if each.name.casefold() in indexes}
    verbatim = _column_indexes(label, names, options.text)
    for index, name in enumerate(names):
        if training.column(name).is_verbatim and (index not in wanted or wanted[index].kind == "text"):
            verbatim.add(index)
    as_text = verbatim | {index for index, column in wanted.items() if column.kind == "text"}
    nulls = options.nulls
    tallies = survey(engine, cells, nulls, as_text, step)
    conventions = Conventions(cells.grid, names, tallies, options, training)
    columns: dict[str, Converted] = {}
    for index, name in enumerate(names):
        converter = Converter(label, name, index, tallies[index], cells, nulls, conventions)
        if index in verbatim:
            columns[name] = converter.verbatim()
        elif written[index] or tallies[index].present or index in wanted:
            columns[name] = converter.convert(wanted.get(index))
    if not columns:
        raise empty_file(label)

    remarks = list(cells.notes)
    if empty := len(names) - len(columns):
        remarks.append(f"Left out {counted(empty, 'column')} with no name and no value.")
    renames = zip(map(plain_name, written), names, strict=True)
    remarks += [f'A second column "{old}" is called "{new}".' for old, new in renames if old and old != new]
    met = {spelling for tally in tallies for spelling in tally.spellings}
    remarks += [
        f'No value is "{null}", which --null names.'
        for null in nulls
        if null and not expected and not any(re.fullmatch(null_pattern([null]), spelling) for spelling in met)
    ]
    values = [q.named(each.value, name) for name, each in columns.items()]
    query = wide.in_parts(engine, values, cells.source, step)
    has_header = any(cells.grid.names)
    reading = structs.replace(
        cells.grid.reading,
        decimal=conventions.decimal,
        names=names if options.names or not has_header else [],
        header=_clean_names(cells.grid.names) if options.names and has_header else [],
        columns={name: each.reading for name, each in columns.items() if each.reading != ColumnReading()},
    )
    conversions = {name: each.conversions for name, each in columns.items() if each.conversions}
    return FileRows(query, remarks, conversions, reading)


def _column_indexes(label: str, names: list[str], given: list[str]) -> set[int]:
    indexes, named = {name.casefold(): index for index, name in enumerate(names)}, set()
    divided = ([each] if each.casefold() in indexes else each.split(",") for each in given)
    for name in chain.from_iterable(divided):
        if name.strip().casefold() not in indexes:
            raise DataError(f'{label} has no column "{name}".', suggestion(name, names, "columns"))
        named.add(indexes[name.strip().casefold()])
    return named


def _clean_names(names: list[str]) -> list[str]:
    return unique_names(plain_name(name) or f"column{index + 1}" for index, name in enumerate(names))


def _given_names(label: str, header: list[str], options: SourceOptions, training: TrainingFile) -> list[str]:
    """Return the column names from --names, the header or training. A column without one has an empty text."""
    if options.names:
        chosen = comma_separated(options.names) if len(options.names) < len(header) else options.names
        if len(chosen) != len(header):
            cause = f"{label} has {counted(len(header), 'column')}, but --names gives {len(chosen)}."
            raise DataError(cause, "Name each once.")
        return chosen
    if not training.reading.names:
        return header
    if any(header):
        return training.renamed(_clean_names(header))
    return training.names_by_index(label, len(header))
