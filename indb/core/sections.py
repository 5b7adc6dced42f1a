"""Plain text and tables that describe a result. The terminal and the report each draw them."""

import io
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar, TextIO

from msgspec import Struct

from indb.core.errors import UsageError, suggestion
from indb.core.frames import ColumnLists, columns_of, decimals_as_floats, frame_library

WIDTH_WHEN_PIPED = 10_000
_BIDIRECTIONAL = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in [*range(0x20), *range(0x7F, 0xA0), *_BIDIRECTIONAL]}

Cell = str | int | float | bool | None


class Verbatim(str):
    """A number that is shown as written, and aligned as a number."""


class Section(Struct):
    title: str = ""
    lines: list[str] = []
    header: list[str] = []
    rows: list[list[Cell]] = []
    preformatted: bool = False
    """The lines hold a drawing or code, and must not be wrapped."""


def cell_text(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, int):
        return f"{cell:,}"
    return figure(cell) if isinstance(cell, float) else cell


def figure(value: float) -> str:
    """Format a measured value to about four significant digits."""
    size = abs(value)
    if 1000 <= size < 1e15:
        return f"{value:,.0f}"
    if size == 0 or 0.01 <= size < 10:
        return f"{value:.3f}"
    return f"{value:.4g}"


def aligned(values: Sequence[float | None]) -> list[Cell]:
    """Format a column of numbers with the same decimals: as many as give the largest about four digits."""
    largest = max((abs(each) for each in values if each), default=1.0)
    if not 1e-4 <= largest < 1e15:
        return [None if each is None else Verbatim(figure(each)) for each in values]
    decimals = max(3 - math.floor(math.log10(largest)), 0)
    return [None if each is None else Verbatim(f"{each:z,.{decimals}f}") for each in values]


def percent(share: float) -> str:
    """Format a share as a percentage. A small one gets a second decimal, and is never shown as 0."""
    return "<0.01%" if 0 < share < 0.00005 else f"{share:.2%}" if 0 < share < 0.00995 else f"{share:.1%}"


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def printable(text: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.translate(_ESCAPES).encode(encoding, "backslashreplace").decode(encoding)


def print_sections(sections: list[Section], file: TextIO) -> None:
    """Print sections to a terminal or a file. Names and values are always text, never markup or escape codes."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(file=file, width=None if file.isatty() else WIDTH_WHEN_PIPED, force_jupyter=False)
    for index, section in enumerate(sections):
        if index:
            console.print()
        if section.title:
            console.print(Text(printable(section.title), style="bold"))
        if section.lines:
            console.print(Text("\n".join(map(printable, section.lines))), soft_wrap=section.preformatted)
        if section.header:
            table = Table(box=None, pad_edge=False, header_style="dim")
            for column, heading in enumerate(section.header):
                side: Any = "left" if any(type(row[column]) is str for row in section.rows) else "right"
                table.add_column(Text(printable(heading)), justify=side, overflow="fold")
            for row in section.rows:
                table.add_row(*(Text(printable(cell_text(cell))) for cell in row))
            console.print(table)


def _values(cells: list[Cell]) -> list[Any]:
    """Convert a printed column's cells to values of one type."""
    with suppress(ValueError):
        cells = [
            (float(each.replace(",", "")) if each else None) if type(each) is Verbatim else each
            for each in cells
        ]
    has_text = any(isinstance(each, str) for each in cells)
    return [str(cell_text(each)) if has_text and each is not None else each for each in cells]


class Result:
    """What a command returns. It prints as on the command line, and a notebook shows it as HTML."""

    __slots__ = ()
    to_html: ClassVar[Callable[["Result"], str] | None] = None
    """The report layer supplies this."""

    def sections(self) -> list[Section]:
        raise NotImplementedError

    def main_table(self) -> ColumnLists:
        return self.to_dict("")

    def to_dict(self, title: str | None = None) -> ColumnLists:
        """Return the result's main table as a list of values for each column. To get another table that it prints, give
        the start of that table's title.

        >>> db.sql("SELECT 1 AS a, 'x' AS b").to_dict()
        {'a': [1], 'b': ['x']}
        """
        if title is None:
            return self.main_table()
        tables = [each for each in self.sections() if each.header]
        for table in (each for each in tables if each.title.casefold().startswith(title.casefold())):
            return {name: _values(cells) for name, cells in columns_of(table.header, table.rows).items()}
        cause = f'This result has no table "{title}".' if title else "This result has no table."
        remedy = suggestion(title, [each.title for each in tables], "tables") if tables else "Print it."
        raise UsageError(cause, remedy)

    def to_pandas(self, title: str | None = None) -> Any:
        """Return the table as a pandas frame. Decimals become floats, since pandas could hold them only as objects.

        >>> quality = db.show("risk").to_pandas("Quality")
        """
        columns = {name: decimals_as_floats(values) for name, values in self.to_dict(title).items()}
        return frame_library("pandas").DataFrame(columns)

    def to_polars(self, title: str | None = None) -> Any:
        """Return the table as a polars frame.

        >>> importance = db.model("risk").to_polars()
        """
        return frame_library("polars").DataFrame(self.to_dict(title), strict=False)

    def to_arrow(self, title: str | None = None) -> Any:
        """Return the table as an Arrow table.

        >>> db.sql("SELECT * FROM loans LIMIT 5").to_arrow().num_rows
        5
        """
        return frame_library("pyarrow").table(self.to_dict(title))

    def __str__(self) -> str:
        print_sections(self.sections(), text := io.StringIO())
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return Result.to_html(self) if Result.to_html else None


class Displayed(Result, Struct):
    """A result that is a struct, whose fields are the keys of its --json."""
