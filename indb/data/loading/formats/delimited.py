"""Reading CSV, TSV and similar files. DuckDB reads a regular file; any other goes through Python's reader first."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from indb.core.errors import DataError, UsageError
from indb.data.loading import streams
from indb.data.loading.cells import CellGrid, Cells, Lines, Record, csv_reader
from indb.data.loading.formats.layout import HEAD_ROWS, TableLayout, find_layout
from indb.data.loading.options import SourceOptions
from indb.data.loading.training_file import TrainingFile
from indb.engines.reading import Quoting, Reading
from indb.sqlgen import expr as q

HEAD_CHARACTERS = 1_000_000
SCREENED_FROM_BYTES = 8_000_000
SEPARATORS = "\t;|, "
"""The separators, most likely first: a comma may be a decimal mark, and a space may be part of any text."""
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')
_QUOTING: dict[Quoting, dict[str, Any]] = {
    "double": {},
    "backslash": {"escapechar": "\\", "doublequote": False},
    "single": {"quotechar": "'"},
    "none": {"quoting": csv.QUOTE_NONE},
}


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quoting: Quoting = "double"
    padded: bool = False
    """Spaces may follow a closing quote."""

    def records(self, path: Path, lines: Iterable[str], skip: int) -> Iterator[Record]:
        lines = itertools.islice(lines, skip, None)
        if self.separator == " ":
            lines = (f"{line.strip()}\n" for line in lines)
        if self.padded:
            padding = re.compile(f'" +(?={re.escape(self.separator)}|\r?$)')
            lines = (padding.sub('"', line) for line in lines)
        settings = {"delimiter": self.separator, "skipinitialspace": True, **_QUOTING[self.quoting]}
        reader, line = csv.reader(lines, strict=True, **settings), skip + 1
        try:
            for row in reader:
                yield line, row
                line = skip + reader.line_num + 1
        except csv.Error as error:
            cause = f"{path}: the quotes in line {line} do not pair up ({error})."
            raise DataError(cause, "Correct it, or add --quoting backslash or --quoting none.") from error


@dataclass(frozen=True)
class DelimitedFile:
    path: Path
    encoding: str | None
    dialect: _Dialect
    skip: int
    layout: TableLayout
    has_quotes: bool
    has_padded_quotes: bool

    def grid(self) -> CellGrid:
        def rows(notes: list[str]) -> Iterator[Record]:
            lines = streams.lines(self.path, self.encoding)
            return self.layout.rows(self.dialect.records(self.path, lines, self.skip), notes)

        # Semicolons suggest a country that writes a decimal comma.
        decimal = None if self.dialect.separator == ";" else "."
        quoting = None if self.dialect.quoting == "double" else self.dialect.quoting
        reading = Reading(separator=self.dialect.separator, quoting=quoting)
        return CellGrid(self.path, self.layout.names, rows, decimal=decimal, reading=reading)

    def suits_duckdb(self) -> bool:
        separator, layout = self.dialect.separator, self.layout
        above = [row for line, row in layout.head.records if line < layout.first_line]
        return (
            streams.duckdb_can_open(self.path, self.encoding)
            and self.dialect == _Dialect(separator)
            and separator != " "
            and not self.has_padded_quotes
            and len(layout.names) == layout.head.width > 1
            # DuckDB and Python may count the lines above the data differently, unless they are plain.
            and len(above) == layout.first_line - 1
        )


def direct_cells(files: Sequence[DelimitedFile], folder: Path) -> Cells | None:
    """Let DuckDB read the files directly. Return None unless they all start regularly and have the same layout."""
    first = files[0]
    layouts = {(file.dialect, tuple(file.layout.names), file.layout.first_line) for file in files}
    if len(layouts) > 1 or not all(file.suits_duckdb() for file in files):
        return None
    layout, paths = first.layout, [file.path for file in files]
    source = csv_reader(paths, len(layout.names), delim=first.dialect.separator, skip=layout.first_line - 1)
    grids = [file.grid() for file in files]
    return Cells(grids, source, list(layout.notes), layout.irregular(), _lines(files, folder))


def _lines(files: Sequence[DelimitedFile], folder: Path) -> Lines | None:
    layout, separator, paths = files[0].layout, files[0].dialect.separator, [file.path for file in files]
    is_large = sum(path.stat().st_size for path in paths) >= SCREENED_FROM_BYTES
    if not is_large or separator not in SEPARATORS or any('"' in name for name in layout.header):
        return None

    def cells_of(lines: Sequence[str]) -> q.Source:
        path = folder / "unusual.csv"
        # At the very start of a file, DuckDB would drop a byte order mark.
        path.write_bytes("".join(f"{line}\n" for line in ["skipped", *lines]).encode())
        return csv_reader([path], len(layout.names), delim=separator, skip=1)

    source = csv_reader(paths, 1, delim="\x01", quote="", escape="", skip=layout.first_line - 1)
    has_quotes = any(file.has_quotes for file in files)
    return Lines(source, separator, has_quotes, layout.irregular_start(separator), cells_of)


def examine(path: Path, options: SourceOptions, training: TrainingFile) -> DelimitedFile:
    csv.field_size_limit(max(csv.field_size_limit(), streams.MAX_LINE_LENGTH))
    skip = max(0, (options.header or 0) - 1)
    head, size = [], 0
    for line in itertools.islice(streams.lines(path, options.encoding), skip, skip + HEAD_ROWS):
        head.append(line)
        if (size := size + len(line)) > HEAD_CHARACTERS and len(head) >= 10:
            break
    if head and "\0" in head[0]:
        raise streams.not_text(path, options.encoding)
    separators = SEPARATORS
    if head and (hint := SEPARATOR_LINE.fullmatch(head[0])):
        separators, skip, head = hint[1], skip + 1, head[1:]
    if options.separator:
        separators = checked_separator(options.separator)
    dialect = _detect_dialect(path, head, separators, options)
    trained = training.reading
    if trained.separator or trained.quoting:
        separator = dialect.separator
        if trained.separator and len(separators) > 1:
            separator = checked_separator(trained.separator)
        earlier = _Dialect(separator, options.quoting or trained.quoting or "double")
        dialect = max(earlier, dialect, key=lambda each: _score(path, head, each, training))
    records = dialect.records(path, streams.lines(path, options.encoding), skip)
    layout = find_layout(path, list(itertools.islice(records, len(head))), options, training)
    padded = any(f'{dialect.separator} "' in line for line in head)
    has_quotes = any('"' in line for line in head[1:])
    return DelimitedFile(path, options.encoding, dialect, skip, layout, has_quotes, padded)


def checked_separator(text: str) -> str:
    separator = SEPARATOR_NAMES.get(text, text)
    if len(separator) != 1 or separator in "\"'\\\r\n\0":
        raise UsageError(f"--separator cannot be {text!r}.", "Give one character, tab or space.")
    return separator


def _rows(path: Path, head: list[str], dialect: _Dialect) -> Iterator[list[str]]:
    with suppress(DataError):  # the lines before a fault still count, and the head may end inside a quote
        for _, row in dialect.records(path, head, 0):
            yield row


def _regular_rows(rows: Iterable[list[str]]) -> int:
    """Count the rows that have the most common number of cells. Rows of one cell do not count."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _score(path: Path, head: list[str], dialect: _Dialect, training: TrainingFile) -> tuple[bool, int, int]:
    """Rank a dialect against the training file: (it finds the header, rows of the expected width, rows of the commonest
    width)."""
    rows = list(_rows(path, head, dialect))
    header = training.header_among(rows)
    width = len(training.reading.names if header is None else rows[header])
    # Without a header, the target may be absent.
    fitting = sum(len(row) == width or (header is None and len(row) == width - 1 > 1) for row in rows)
    return header is not None, fitting, _regular_rows(rows)


def _detect_dialect(path: Path, head: list[str], separators: str, options: SourceOptions) -> _Dialect:
    """Choose the dialect under which the most lines have the same number of cells, and more than one."""
    text = "".join(head)

    def dialects(separator: str) -> list[_Dialect]:
        if options.quoting or '"' not in text:
            return [_Dialect(separator, options.quoting or "double")]
        found = [_Dialect(separator), _Dialect(separator, padded=True)]
        found += [_Dialect(separator, "backslash")] if '\\"' in text else []
        return found + ([_Dialect(separator, "none")] if separator == "\t" else [])

    present = [separator for separator in separators if separator in text]
    candidates = (each for separator in present if separator != " " for each in dialects(separator))
    scores = {each: _regular_rows(_rows(path, head, each)) for each in candidates}
    may_be_spaces = separators == " " or (" " in present and ".csv" not in path.name.lower())
    if may_be_spaces and 2 * max(scores.values(), default=0) < len(head):
        scores |= {each: _regular_rows(_rows(path, head, each)) for each in dialects(" ")}
    fallback = _Dialect(separators if len(separators) == 1 else ",", options.quoting or "double")
    return max(scores, key=scores.__getitem__) if any(scores.values()) else fallback
