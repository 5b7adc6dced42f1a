"""A data file as a query on the local DuckDB, with an account of what reading it changed."""

import re
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlglot import exp

from indb import expr as q
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.duckdb.failures import UnreadableInput
from indb.engines.relation import NUMERIC, Column
from indb.errors import DatabaseError, DataError, UsageError, listed, suggestion
from indb.loading import delimited
from indb.loading.cells import Cells, check_width, reader, shape, spooled
from indb.loading.conversion import Converted, Converter
from indb.loading.files import format_of, matching_files
from indb.loading.options import Format, SourceOptions
from indb.loading.survey import null_pattern, survey
from indb.loading.tally import matches
from indb.options import flag
from indb.scoring.scorer import unique_names
from indb.sections import counted

_ANY_CELLS = {"null", "decimal", "date_order", "text", "names"}
_OPTIONS_OF: dict[Format, set[str]] = {
    "csv": {*_ANY_CELLS, "encoding", "separator", "quoting", "header", "ragged"},
    "excel": {*_ANY_CELLS, "sheet", "header"},
    "json": {*_ANY_CELLS, "encoding"},
    "arff": {*_ANY_CELLS, "encoding"},
    "libsvm": {"null", "names", "encoding"},
    "parquet": {"null"},
}


@dataclass(frozen=True)
class FileRows:
    query: exp.Select
    remarks: list[str] = field(default_factory=list)
    """On the file's rows and columns: what was left out or renamed."""
    conversions: dict[str, list[str]] = field(default_factory=dict)
    """For each column that had any."""

    def notes(self) -> list[str]:
        columns: dict[str, list[str]] = {}
        for name, conversions in self.conversions.items():
            for conversion in conversions:
                columns.setdefault(conversion, []).append(name)
        return self.remarks + [f"{listed(names)}: {conversion}." for conversion, names in columns.items()]


@contextmanager
def file_rows(
    engine: DuckDBEngine, name: str, options: SourceOptions, expected: Sequence[Column] = ()
) -> Iterator[FileRows]:
    """The query is good until the block ends. `expected` are the columns that a model will read."""
    paths = matching_files(name)
    kind = options.format or format_of(paths, options.encoding)
    for option in options.given() - _OPTIONS_OF[kind] - {"format"}:
        raise UsageError(f"{flag(option)} does not apply to {name}, which is read as {kind}.", "Drop it.")
    engine.progress(f"Reading {name}")
    try:
        if kind == "parquet":
            yield _parquet(engine, paths, options)
            return
        with tempfile.TemporaryDirectory(prefix="indb-") as folder:
            yield _read(engine, name, paths, kind, options, expected, Path(folder))
    except UnreadableInput as error:
        raise DataError(
            f"{name} cannot be read as {kind}: {error.problem}", "Correct it, or name its real --format."
        ) from error
    except OSError as error:
        raise DatabaseError(
            f"The temporary copy of {name} cannot be written: {error.strerror}.",
            "Free some space, or set TMPDIR to a folder that has it.",
        ) from error


def _parquet(engine: DuckDBEngine, paths: list[Path], options: SourceOptions) -> FileRows:
    several = len(paths) > 1
    partitioned = several and all("=" in path.parent.name for path in paths)
    files = reader("read_parquet", paths, {"union_by_name": several, "hive_partitioning": partitioned})
    everything = q.select([q.star()], files)
    columns = shape(engine, files)
    check_width(paths[0], len(columns))
    if not options.nulls:
        return FileRows(everything)
    nulls = options.nulls
    values = [
        q.when(matches(q.cast(value, "VARCHAR"), null_pattern(nulls)), q.literal(None), value)
        if column.kind in (*NUMERIC, "text")
        else value
        for column in columns
        for value in [q.column(column.name)]
    ]
    named = [q.named(value, column.name) for value, column in zip(values, columns, strict=True)]
    return FileRows(q.select(named, files), [f"Read {listed(nulls)} as NULL."])


def _read(
    engine: DuckDBEngine,
    name: str,
    paths: list[Path],
    kind: Format,
    options: SourceOptions,
    expected: Sequence[Column],
    folder: Path,
) -> FileRows:
    if kind == "json":
        from indb.loading.jsonlines import json_cells

        return _typed(engine, name, json_cells(engine, paths, options.encoding, folder), options, expected)
    if kind == "csv":
        files = [delimited.examine(path, options) for path in paths]
        # A failed attempt would abort a transaction that the caller has open.
        if not engine.in_transaction() and (cells := delimited.direct_cells(files)):
            with suppress(UnreadableInput):
                return _typed(engine, name, cells, options, expected)
        grids = [file.grid() for file in files]
    elif kind == "excel":
        from indb.loading.workbook import sheet_grid

        grids = [sheet_grid(path, options) for path in paths]
    elif kind == "arff":
        from indb.loading.arff import arff_grid

        grids = [arff_grid(path, options.encoding) for path in paths]
    else:
        from indb.loading.libsvm import libsvm_grids

        grids = libsvm_grids(paths, options.encoding, expected)
    return _typed(engine, name, spooled(grids, folder), options, expected)


def _typed(
    engine: DuckDBEngine, label: str, cells: Cells, options: SourceOptions, expected: Sequence[Column]
) -> FileRows:
    written = _renamed(label, cells.names, options.names)
    names = unique_names(_plain(name) or f"column{place + 1}" for place, name in enumerate(written))
    places = {name.casefold(): place for place, name in enumerate(names)}
    wanted = dict(enumerate(cells.grids[0].declared if cells.grids else []))
    wanted |= {places[each.name.casefold()]: each for each in expected if each.name.casefold() in places}
    verbatim = set()
    for name in (
        part for each in options.text for part in ([each] if each.casefold() in places else each.split(","))
    ):
        if name.strip().casefold() not in places:
            raise DataError(f'{label} has no column "{name}".', suggestion(name, names, "columns"))
        verbatim.add(places[name.strip().casefold()])

    as_text = verbatim | {place for place, column in wanted.items() if column.kind == "text"}
    nulls = options.nulls
    tallies = survey(engine, cells, nulls, as_text)
    converter = Converter(label, cells, tallies, options)
    columns: dict[str, Converted] = {}
    for place, name in enumerate(names):
        if place in verbatim:
            columns[name] = converter.verbatim(place)
        elif written[place] or tallies[place].present or place in wanted:
            columns[name] = converter.convert(place, name, wanted.get(place))
    if not columns:
        raise DataError(f"{label} is empty.", "Choose a file with rows.")

    remarks = list(cells.notes)
    if empty := len(names) - len(columns):
        remarks.append(f"Left out {counted(empty, 'column')} with no name and no value.")
    remarks += [
        f'A second column "{old}" is called "{new}".'
        for old, new in zip(map(_plain, written), names, strict=True)
        if old and old != new
    ]
    met = {spelling for tally in tallies for spelling in tally.spellings}
    remarks += [
        f'No value is "{null}", which --null names.'
        for null in nulls
        if null and not expected and not any(re.fullmatch(null_pattern([null]), spelling) for spelling in met)
    ]
    query = q.select([q.named(each.value, name) for name, each in columns.items()], cells.source)
    return FileRows(
        query, remarks, {name: each.conversions for name, each in columns.items() if each.conversions}
    )


def _plain(name: str) -> str:
    """A name on one line, in Unicode's usual form."""
    return unicodedata.normalize("NFC", re.sub(r"\s*[\r\n\0\xa0]\s*", " ", name).strip())


def _renamed(label: str, names: list[str], given: list[str]) -> list[str]:
    if not given:
        return names
    chosen = (
        [name.strip() for text in given for name in text.split(",")] if len(given) < len(names) else given
    )
    if len(chosen) != len(names):
        raise DataError(
            f"{label} has {counted(len(names), 'column')}, but --names gives {len(chosen)}.",
            "Name each once.",
        )
    return chosen
