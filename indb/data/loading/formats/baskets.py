"""Reading files that have one basket on each line, as a column of lists."""

import csv
import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from indb.core.errors import DataError
from indb.core.names import unique_names
from indb.data.loading import basket_shape, streams
from indb.data.loading.cells import CellGrid, Record, cell, empty_file, spool_cells
from indb.data.loading.formats.delimited import HEAD_CHARACTERS, SEPARATOR_LINE, checked_separator
from indb.data.loading.options import SourceOptions
from indb.data.spellings import MISSING, quoted
from indb.sqlgen import expr as q

ITEMS = "items"
MAX_TITLE_LINES = 10
_BETWEEN_ITEMS = "\x1f"


@dataclass(frozen=True)
class BasketFile:
    path: Path
    options: SourceOptions
    separator: str
    first_line: int
    leading: list[str]
    """The names of the columns before the items."""
    notes: list[str]
    holds_baskets: bool
    """Whether the file clearly holds baskets, and is not a regular table with a header."""

    def grid(self) -> CellGrid:
        width = len(self.leading)

        def rows(notes: list[str]) -> Iterator[Record]:
            notes += self.notes
            lines = streams.lines(self.path, self.options.encoding)
            for line, row in _records(self.path, lines, self.separator, self.options):
                if line >= self.first_line:
                    items = _BETWEEN_ITEMS.join(filter(None, row[width:]))
                    yield line, [*(row + [""] * width)[:width], items]

        return CellGrid(self.path, unique_names([*self.leading, ITEMS]), rows)


def basket_rows(files: Sequence[BasketFile], folder: Path) -> tuple[exp.Select, list[str]]:
    """Return a query of the baskets, and notes on the lines that were left out."""
    cells = spool_cells([file.grid() for file in files], folder)
    *leading, items = cells.grid.names
    lists = q.call("string_split", cell(len(leading)), q.literal(_BETWEEN_ITEMS))
    columns = [q.named(cell(index), name) for index, name in enumerate(leading)]
    return q.select([*columns, q.named(lists, items)], cells.source), cells.notes


def _records(path: Path, lines: Iterable[str], separator: str, options: SourceOptions) -> Iterator[Record]:
    """Yield the lines that are not empty, with their cells trimmed and missing values made empty."""
    missing = {*MISSING, *options.nulls}
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for row in reader:
            if any("\n" in text for text in row):
                raise csv.Error("an item runs on into the next line")
            cells = ["" if text in missing else text for text in map(_clean_item, row)]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"{path}: the quotes in line {line} do not pair up ({error})."
        raise DataError(cause, "Correct it.") from error


def _clean_item(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").strip().strip("\0"))


def _first_lines(path: Path, options: SourceOptions) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(streams.lines(path, options.encoding), basket_shape.SAMPLE_ROWS):
        lines.append(line)
        if (size := size + len(line)) > HEAD_CHARACTERS // 4:
            break
    return lines


def _detect_separator(head: Sequence[str], options: SourceOptions) -> str:
    """Choose the separator that is in the most lines. A space may be part of an item, so it is the last resort."""
    if options.separator:
        return checked_separator(options.separator)
    lines = {each: sum(each in line.strip(" \r\n") for line in head) for each in basket_shape.SEPARATORS}
    best = max(basket_shape.SEPARATORS.replace(" ", ""), key=lines.__getitem__)
    return " " if lines[" "] > 20 * lines[best] else best


def _count_title_lines(records: Sequence[Record], options: SourceOptions) -> int:
    """Count the titles and header at the top of the file.

    A line of items that no other basket holds may still be a basket, so it takes a further sign to leave it out.
    """
    if options.header is not None or not records:
        return sum(line <= (options.header or 0) for line, _ in records)
    seen = Counter(text for _, row in records for text in set(row))
    numbers = sum(count for text, count in seen.items() if text.isdecimal())
    are_numbers = numbers > 0.9 * (seen.total() - seen[""])
    longest, rare = max(len(row) for _, row in records), sum(count == 1 for count in seen.values())
    above = 0
    for index, ((line, row), (next_line, _)) in enumerate(itertools.pairwise(records[:MAX_TITLE_LINES])):
        filled = [text for text in row if text]
        counts_up = len(filled) > 2 and filled == [str(number) for number in range(len(filled))]
        if index == 0 and counts_up and len({len(row) for _, row in records}) == 1:
            return 1  # the names that pandas gives
        if any(seen[text] > 1 for text in filled):
            break
        ends_numbered = basket_shape.are_numbered(filled[-2:]) and filled[-2].endswith(str(len(filled) - 1))
        is_header = ends_numbered and filled[0][-1] == "1"
        is_header |= any(map(basket_shape.names_items, filled))
        # If nearly all other items recur, a long line of items that occur only once is a header, not a basket.
        others_recur = len(records) >= 30 and rare - len(filled) <= 0.01 * seen.total()
        is_header |= others_recur and len(filled) >= max(2, longest)
        is_title = filled[0].startswith("#") or (len(filled) == 1 and next_line > line + 1)
        if is_header or is_title or (are_numbers and not any(map(str.isdecimal, filled))):
            above = index + 1
    return above


def examine(path: Path, options: SourceOptions) -> BasketFile:
    head = _first_lines(path, options)
    separator = _detect_separator(head, options)
    if head and (hint := SEPARATOR_LINE.fullmatch(head[0])):
        separator, head[0] = hint[1], "\n"
    records = list(_records(path, head, separator, options))
    above = _count_title_lines(records, options)
    if len(records) == above:
        raise empty_file(path)
    rows = [row for _, row in records[above:]]
    is_ragged = max(Counter(map(len, rows)).values()) <= 0.9 * len(rows)
    header = records[above - 1][1] if above else []
    names_columns = len(header) == len(rows[0]) and all(header[1:])
    is_padded = not names_columns and sum(not row[-1] for row in rows) >= 0.1 * len(rows)
    # Rule out an ordinary table here, before the slower test of its values.
    if not (options.format or is_ragged or is_padded):
        return BasketFile(path, options, separator, 1, [], [], holds_baskets=False)

    width = basket_shape.leading_columns(rows)
    baskets = [row[width:] for row in rows]
    is_clear = basket_shape.are_baskets(baskets, may_repeat=is_ragged and separator != " ")
    is_clear &= not (separator == " " and basket_shape.may_be_prose(baskets))
    # A regular table keeps its columns if its first line may be a header: one whose cells occur nowhere else.
    is_clear &= is_ragged or not (all(baskets[0]) and {*baskets[0]}.isdisjoint(itertools.chain(*rows[1:])))
    is_clear &= not basket_shape.are_ordered(header)
    leading = [header[index] if any(header[index + 1 :]) else "" for index in range(width)]
    leading = [name or f"column{index + 1}" for index, name in enumerate(leading)]
    notes = [
        f"Left out line {line} ({quoted(', '.join(filter(None, row)))}) as a title or header. "
        "If it is a basket, add --header 0."
        for line, row in records[: above if options.header is None else 0]
    ]
    return BasketFile(path, options, separator, records[above][0], leading, notes, is_clear)


def holds_baskets(path: Path, options: SourceOptions) -> bool:
    try:
        return examine(path, options).holds_baskets
    except DataError:  # the reader of tables will say what is wrong
        return False
