"""Finding the table among a sheet's titles, notes, repeated headers and totals."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from indb.core.errors import DataError, listed
from indb.core.sections import counted
from indb.data.loading.cells import Record, cell, check_width, empty_file
from indb.data.loading.options import SourceOptions
from indb.data.loading.training_file import TrainingFile
from indb.data.loading.values.tally import either, literally, matches
from indb.data.spellings import NO_NUMBER, TOTAL, UNIT, quoted, untyped
from indb.sqlgen import expr as q

HEAD_ROWS = 200
"""How many of the first rows are examined to find the layout."""
EXAMPLES = 5
CELLS_CHECKED = 50
"""The SQL test for irregular rows reads only this many cells of a row. If all are empty, the row counts as irregular."""

_NUMERIC_TEXT = re.compile(r"[\W\d]*\d[\W\d]*(?:[eET][\W\d]+Z?)?")
_UNIT_LABEL = re.compile(rf"\(.*\)|\[.*\]|{UNIT}")
_TOTAL = re.compile(TOTAL)


def _is_numeric(text: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return _NUMERIC_TEXT.fullmatch(text) is not None


def _is_word(text: str) -> bool:
    return bool(text) and not _is_numeric(text) and text.lower() not in NO_NUMBER


def _filled(row: Sequence[str]) -> list[str]:
    return [text.strip() for text in row if text.strip()]


def _describe_line(record: Record) -> str:
    return f"line {record[0]} ({quoted(', '.join(_filled(record[1])))})"


class _FirstRows:
    """The first rows of a file that are not empty, with their cells trimmed."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = [(line, [text.strip() for text in row]) for line, row in records if _filled(row)]
        lengths = Counter(len(row) for _, row in self.records)
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        self.rows = [row for _, row in self.records if len(row) == self.width]
        self.usually_filled = statistics.median_high(len(_filled(row)) for row in self.rows)
        self.numeric = [
            index
            for index, column in enumerate(zip(*self.rows[:50], strict=True))
            if sum(map(_is_numeric, column)) >= max(1, sum(map(_is_word, column)))
        ]
        self.first = next((each for each in self.records if not self.is_title(each[1])), self.records[0])

    def recurs(self, row: list[str], index: int) -> bool:
        return any(other[index] == row[index] and other != row for other in self.rows)

    def n_labels(self, row: list[str]) -> int:
        """Count the numeric columns in which this row has a word that no other row has, as a header would."""
        indexes = (index for index in self.numeric if index < len(row))
        return sum(_is_word(row[index]) and not self.recurs(row, index) for index in indexes)

    def is_title(self, row: list[str]) -> bool:
        filled = _filled(row)
        is_lone = len(filled) == 1 and self.usually_filled > 1 and (len(row) > 2 or bool(row[0]))
        return len(row) < self.width - 1 or (is_lone and not _is_numeric(filled[0]))

    def header(self, is_likely: bool) -> Record | None:
        """Find the header row, if any. Unless a header `is_likely`, only a row of words above numbers counts as one."""
        candidates: list[Record] = []
        for record, following in zip(self.records, [*self.records[1:], None], strict=True):
            row = record[1]
            if self.is_title(row):
                continue
            after_gap = following[1] if following and following[0] > record[0] + 1 else []
            if self.n_labels(after_gap) > self.n_labels(row):
                candidates.clear()  # the rows above the empty line only describe the export
            elif self.n_labels(row):
                candidates.append(record)
            elif len(_filled(row)) >= 0.75 * self.usually_filled:
                break
        if candidates:
            # A table written with its index leaves the first name empty.
            return max(candidates, key=lambda record: len(_filled(record[1][1:])))
        return self.first if is_likely and self._could_be_names(self.first[1]) else None

    def _could_be_names(self, row: list[str]) -> bool:
        if not self.numeric:
            indexes = range(min(len(row), self.width))
            return 2 * sum(self.recurs(row, index) for index in indexes) < len(indexes)
        figures = [text for text in row if _is_numeric(text)]
        if len(figures) < 2 or not all(text.isdecimal() and len(text) <= 4 for text in figures):
            return False
        numbers = list(map(int, figures))
        are_years = 1900 <= numbers[0] < numbers[-1] <= 2100 and numbers == sorted(set(numbers))
        return are_years or (len(numbers) > 2 and numbers == list(range(len(row))))

    def are_units(self, row: list[str]) -> bool:
        filled = _filled(row)
        if any(map(_is_numeric, filled)) or not self.n_labels(row):
            return False
        return self.n_labels(row) > 1 or all(map(_UNIT_LABEL.fullmatch, filter(_is_word, filled)))


@dataclass
class TableLayout:
    path: Path
    names: list[str]
    header: list[str]
    """The header's cells as the file has them, trimmed."""
    first_line: int
    notes: list[str]
    head: _FirstRows
    ragged: str | None

    def rows(self, records: Iterable[Record], notes: list[str]) -> Iterator[Record]:
        """Yield the data rows, and append a note to `notes` for whatever is left out."""
        notes += self.notes
        unusual = _RowFilter(self)
        width, first_name = len(self.names), self.header[0].casefold() if self.header else None
        for record in records:
            line, row = record
            if line < self.first_line:
                continue
            if len(row) == width > 1 and row[1].strip() and not unusual.held:
                start = row[0].strip()
                if start and start.casefold() != first_name and not _TOTAL.fullmatch(start):
                    yield record
                    continue
            yield from unusual.take(record)
        yield from unusual.release(at_end=True)
        notes += unusual.summary()

    def irregular(self) -> q.Expr:
        """Return a SQL condition that holds for every row of the right length that `rows` might leave out."""
        checked = range(min(len(self.names), CELLS_CHECKED))
        first, *others = (q.call("nullif", q.call("trim", cell(index)), q.literal("")) for index in checked)
        starts_with_digit = q.call("regexp_matches", q.coalesce(first, q.literal("")), q.literal("^-?[0-9]"))
        repeats = [
            q.eq(q.call("lower", value), q.literal(name.lower()))
            for value, name in zip([first, *others], self.header, strict=False)
            if name
        ]
        is_lone = q.all_of([q.is_null(q.coalesce(*others)), q.negated(starts_with_digit)])
        is_total = matches(q.coalesce(first, *others), TOTAL)
        # For speed, the first two cells settle nearly every row.
        is_plain = q.all_of([q.ge(cell(1), q.literal("!")), q.negated(matches(cell(0), self._notable_start))])
        is_header = q.all_of(repeats[:2]) if repeats else None
        return q.when(is_plain, False, q.any_of([is_lone, is_total, is_header]))

    def irregular_start(self, separator: str) -> str:
        """Return a pattern that finds the start of every line of a CSV file for which `irregular` may hold."""
        end = literally(separator)
        no_number = either(['"(?:[^"0-9]|"")(?:[^"]|"")*"', f'[^"0-9{separator}][^"{separator}]*'])
        blank = rf'(?:{end}|$|""|"?[\x00- ])'
        return f'^(?:"?{self._notable_start}"?{end}|{no_number}{end}{blank})'

    @property
    def _notable_start(self) -> str:
        """A pattern of the first cells that are blank, announce a total or repeat the header."""
        name = literally(self.header[0]) if self.header else ""
        return either([TOTAL, rf"\s*(?i:{name})?\s*"])


@dataclass
class _RowFilter:
    """Leaves out titles, totals and the like. A possible title (one filled cell) or total is held until the next row is seen."""

    layout: TableLayout
    held: list[Record] = field(default_factory=list)
    examples: dict[str, list[str]] = field(default_factory=dict)
    """The first few rows of each kind that was left out."""
    counts: Counter[str] = field(default_factory=Counter)
    last_empty_line: int = 0
    has_total_as_value: bool = False

    def take(self, record: Record) -> Iterator[Record]:
        line, row = record
        filled = _filled(row)
        if not filled:
            self.last_empty_line = line
            self.counts["empty row"] += len(row) > 1
        elif list(map(str.casefold, filled)) == list(map(str.casefold, _filled(self.layout.header))):
            yield from self.release(at_end=True, before_header=True)
            self._leave_out("repeated header", f"line {line}")
        elif self._is_lone(row) or _TOTAL.fullmatch(filled[0]):
            if len(self.held) > HEAD_ROWS:
                yield from self.release(at_end=False)
            self.held.append(record)
        else:
            yield from self.release(at_end=False)
            yield from self._fit_to_width(record)

    def release(self, at_end: bool, before_header: bool = False) -> Iterator[Record]:
        held, self.held = self.held, []
        width = len(self.layout.names)
        for record in held:
            line, row = record
            if self._is_lone(row):
                follows_gap = width > 2 and self.last_empty_line == line - 1
                stands_apart = before_header or len(row) < width or follows_gap
                if 0 in self.layout.head.numeric or row[0].startswith("#") or (at_end and stands_apart):
                    self._leave_out("title or note", _describe_line(record))
                    continue
            elif at_end and not self.has_total_as_value and self._is_total(row):
                self._leave_out("row of totals", _describe_line(record))
                continue
            else:
                self.has_total_as_value = True
            yield from self._fit_to_width(record)

    def summary(self) -> Iterator[str]:
        plurals = {"title or note": "titles or notes", "row of totals": "rows of totals"}
        for kind, count in (+self.counts).items():
            where = f": {', '.join(self.examples[kind])}" if kind in self.examples else ""
            end = "…" if where and count > EXAMPLES else "."
            yield f"Left out {counted(count, kind, plurals.get(kind, ''))}{where}{end}"

    def _leave_out(self, kind: str, where: str) -> None:
        self.counts[kind] += 1
        self.examples[kind] = [*self.examples.get(kind, []), where][:EXAMPLES]

    def _is_lone(self, row: list[str]) -> bool:
        return len(self.layout.names) > 1 and _is_word(row[0].strip()) and not _filled(row[1:])

    def _is_total(self, row: list[str]) -> bool:
        """Whether a row that starts with "Total" holds totals. It is also a company's name, so the other cells decide."""
        head, filled = self.layout.head, _filled(row)
        if any(map(_is_word, filled[1:])):
            return False
        if len(filled) < len(_filled(self.layout.header)) or head.n_labels([text.strip() for text in row]):
            return True
        others = [other for other in head.rows if _filled(other) not in (filled, _filled(self.layout.header))]
        return any(
            0 < 0.99 * sum(_magnitude(other[index]) for other in others) <= _magnitude(row[index])
            for index in head.numeric
            if index < len(row)
        )

    def _fit_to_width(self, record: Record) -> Iterator[Record]:
        layout, (line, row) = self.layout, record
        width = len(layout.names)
        named = max((index + 1 for index, name in enumerate(layout.names) if name), default=width)
        is_long = bool(_filled(row[width:]))
        if not is_long and (len(row) >= named or layout.ragged == "pad"):
            yield line, row[:width] + [""] * (width - len(row))
        elif layout.ragged == "skip":
            self._leave_out("ragged row", f"line {line}")
        else:
            way = "leave such rows out with --ragged skip" if is_long else "add --ragged pad or --ragged skip"
            cause = f"{layout.path}: {_describe_line(record)} has {counted(len(row), 'cell')}, not {width}."
            raise DataError(cause, f"Correct it, check --separator and --quoting, or {way}.")


def _magnitude(text: str) -> float:
    """Return a number's rough magnitude, whatever its signs and separators."""
    whole = re.sub(r"[.,](\d{1,2}|\d{4,})\D*$", "", untyped(text))
    return float(re.sub(r"[^0-9]", "", whole)[:300] or 0)


def find_layout(
    path: Path, records: Sequence[Record], options: SourceOptions, training: TrainingFile
) -> TableLayout:
    """Find the header and the first line of data. `records` are the first rows, from the line that --header names."""
    if not any(_filled(row) for _, row in records):
        raise empty_file(path, f" from line {options.header}" if options.header else "")
    check_width(path, max(len(row) for _, row in records))
    head, notes = _FirstRows(records), []
    if options.header is None:
        is_likely = bool(options.names) or not training.is_headerless
        known = training.header_among([row for _, row in head.records])
        header = head.header(is_likely) if known is None else head.records[known]
        start = header or head.first
    else:
        start = head.records[0]
        header = start if options.header else None
    if above := [_describe_line(record) for record in head.records if record[0] < start[0]]:
        notes.append(f"Left out what is above the table: {listed(above)}.")
    if header is None:
        if options.header is None and not (options.names or training.reading.names):
            notes.append(
                f"Line {start[0]} is data, so the columns are numbered. Name them with --names; "
                f"if it does hold the names, add --header {start[0]}."
            )
        return TableLayout(path, [""] * head.width, [], start[0], notes, head, options.ragged)

    names = header[1]
    if options.header is None and any(_is_numeric(names[i]) for i in head.numeric if i < len(names)):
        notes.append(
            f"Took line {header[0]} as the names, though it holds numbers. If it is data, add --header 0."
        )
    last, below = header, [record for record in head.records if record[0] > header[0]]
    if below and options.header is None and head.are_units(below[0][1]):
        last = below.pop(0)
        notes.append(
            f"Left out the units below the header: {_describe_line(last)}. If these are the names, add --header {last[0]}."
        )
    if len(names) == head.width - 1 and all(len(row) == head.width and row[-1] for _, row in below[:5]):
        names = ["", *names]  # R gives no name to its column of row names
    elif len(names) < head.width and not any(_filled(row[len(names) :]) for row in head.rows):
        names = names + [""] * (head.width - len(names))
    return TableLayout(path, names, header[1], last[0] + 1, notes, head, options.ragged)
