"""A file's cells as text, where DuckDB can query them. Every format but Parquet arrives in this form."""

import csv
import datetime
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from glob import escape
from pathlib import Path

from sqlglot import exp

from indb.core.errors import DataError, listed
from indb.data.spellings import TYPED_POINT
from indb.engines.base import Engine
from indb.engines.reading import Reading
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MAX_COLUMNS = 10_000
ROWS_SEARCHED = 200_000

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


@dataclass
class CellGrid:
    """One file as a grid of text: its column names, what it declares about them, and a reader of its rows."""

    path: Path
    names: list[str]
    """The column names. A column without one has an empty text."""
    rows: Callable[[list[str]], Iterable[Record]]
    """Reads the rows, each as long as `names`. It appends a note to the given list for whatever it leaves out."""
    declared: list[Column] = field(default_factory=list)
    """The column types, if the format declares them. Such a format also has its own way to write a missing value."""
    decimal: str | None = "."
    """The decimal mark to assume if the numbers do not show which it is."""
    reading: Reading = field(default_factory=Reading)
    """The CSV dialect or the sheet that was read."""
    percent_indexes: frozenset[int] = frozenset()
    """The columns that a workbook displays as percentages."""
    has_typed_numbers: bool = False


@dataclass(frozen=True)
class Lines:
    """The lines of CSV files, not yet split into cells."""

    source: q.Source
    """The lines below the header, in the column LINE."""
    separator: str
    has_quotes: bool
    irregular_start: str
    """A pattern that finds the start of every line for which `Cells.irregular` may hold."""
    cells_of: Callable[[Sequence[str]], q.Source]
    """Splits some of the lines, into a source that is valid until the next call."""


@dataclass
class Cells:
    grids: Sequence[CellGrid]
    source: q.Source
    """The rows, with the text columns `cell(0)`, `cell(1)` and so on."""
    notes: list[str] = field(default_factory=list)
    irregular: q.Expr | None = None
    """True for a row that may be a title or a total. The survey then fails, and Python reads the file instead."""
    lines: Lines | None = None
    """The same rows as lines, if the files are large enough to be worth screening."""

    @property
    def grid(self) -> CellGrid:
        """The first file's grid, whose columns stand for those of all the files."""
        return self.grids[0]

    def line_of(self, column_index: int, value: str) -> str:
        """Return " (line 12)" for a message about a value, or an empty text if it is not near the top."""
        for grid in self.grids:
            index = _column_order(self.grid, grid)[column_index]
            for line, row in itertools.islice(grid.rows([]), ROWS_SEARCHED // len(self.grids)):
                if row[index].strip() == value:
                    return f" (line {line}{f' of {grid.path}' if len(self.grids) > 1 else ''})"
        return ""


def cell(index: int) -> exp.Column:
    return q.column(f"c{index}")


LINE = cell(0)


def typed_text(value: object) -> str:
    """Write a value of a known type as the text of a cell. A duration is written in seconds."""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 1e18
        return str(int(value)) if is_whole else repr(value).replace(".", TYPED_POINT)
    return typed_text(value.total_seconds()) if isinstance(value, datetime.timedelta) else str(value)


def texts(values: Sequence[str]) -> q.Expr:
    return exp.Array(expressions=[q.literal(value) for value in values])


def reader(function: str, paths: Sequence[Path], settings: Mapping[str, q.Expr | str | int]) -> exp.Table:
    """Build a call of a DuckDB table function, such as read_csv, that reads exactly these files."""
    named = [
        q.eq(q.column(name), value if isinstance(value, q.Expr) else q.literal(value))
        for name, value in {"hive_partitioning": False, **settings}.items()
    ]
    return exp.Table(this=q.call(function, file_list(paths), *named))


def file_list(paths: Sequence[Path]) -> q.Expr:
    return texts([escape(str(path.absolute())) for path in paths])


def csv_reader(paths: Sequence[Path], width: int, **settings: str | int) -> exp.Table:
    text = q.literal("VARCHAR")
    columns = [exp.PropertyEQ(this=cell(index).this, expression=text) for index in range(width)]
    fixed: dict[str, str | int] = {"auto_detect": False, "header": False, "quote": '"', "escape": '"'}
    return reader("read_csv", paths, {**fixed, "columns": exp.Struct(expressions=columns), **settings})


def query_columns(engine: Engine, source: q.Source) -> tuple[Column, ...]:
    """Return the columns of a query, without reading its rows."""
    with engine.scratch():
        return engine.columns(engine.work.create(q.select([q.star()], source, limit=0)))


def empty_file(label: object, where: str = "") -> DataError:
    return DataError(f"{label} is empty{where}.", "Choose a file with rows.")


def malformed(problem: str) -> DataError:
    return DataError(problem, "Correct it, or name the file's real --format.")


def check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        cause = f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}."
        raise DataError(cause, "Save it with fewer columns.")


def _column_order(first: CellGrid, other: CellGrid) -> list[int]:
    """Return the index in `other` of each column of `first`."""
    wanted, found = ([name.casefold() for name in grid.names] for grid in (first, other))
    if wanted == found:
        return list(range(len(wanted)))
    if sorted(wanted) != sorted(found) or len(set(wanted)) < len(wanted):
        differing = listed(sorted(set(wanted) ^ set(found))) or "their number or order"
        cause = f"The columns of {other.path} and {first.path} differ: {differing}."
        raise DataError(cause, "Load each file by itself, as a table of its own.")
    return [found.index(name) for name in wanted]


def spool_cells(grids: Sequence[CellGrid], folder: Path) -> Cells:
    """Copy the rows of all the grids into one regular CSV file in a temporary folder, for DuckDB to read."""
    first, path, notes, longest = grids[0], folder / "cells.csv", [], 0
    check_width(first.path, len(first.names))
    with path.open("w", encoding="utf-8", newline="") as spool:
        writer = csv.writer(spool)
        for grid in grids:
            order, own = _column_order(first, grid), list[str]()
            rows = (row for _, row in grid.rows(own))
            if order != sorted(order):
                rows = ([row[index] for index in order] for row in rows)
            longest = max(longest, max(map(writer.writerow, rows), default=0))
            notes += [f"{grid.path}: {note}" if len(grids) > 1 else note for note in own]
    # Left to guess the line ending, DuckDB would go by one inside the first row's quotes.
    max_line_size = max(2_000_000, 4 * longest)
    source = csv_reader([path], len(first.names), delim=",", new_line=r"\r\n", max_line_size=max_line_size)
    return Cells(grids, source, notes)
