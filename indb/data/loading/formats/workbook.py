"""Reading a sheet of an Excel or OpenDocument workbook."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from indb.core.errors import DataError, listed, suggestion
from indb.data.loading import streams
from indb.data.loading.cells import CellGrid, Record, empty_file, typed_text
from indb.data.loading.formats.layout import HEAD_ROWS, find_layout
from indb.data.loading.formats.percent_cells import percent_columns
from indb.data.loading.options import SourceOptions
from indb.data.loading.training_file import TrainingFile
from indb.engines.reading import Reading


def sheet_grid(path: Path, options: SourceOptions, training: TrainingFile, folder: Path) -> CellGrid:
    """Read one sheet. A compressed workbook is unpacked into the temporary `folder`."""
    plain = streams.unpacked(path, folder)
    try:
        with plain.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, others = _choose_sheet(path, book, options.sheet, training.reading)
    except (CalamineError, OSError) as error:
        cause = f"{path} cannot be read as a workbook: {error}."
        raise DataError(cause, "Save it again without a password, or name its real --format.") from error

    def records() -> Iterator[Record]:
        if sheet.start is None:
            return
        rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True, empty_as_none=False)
        for line, row in enumerate(rows, 1):
            if line >= (options.header or 0):
                yield line, [each.value if isinstance(each, CellError) else typed_text(each) for each in row]

    layout = find_layout(path, list(itertools.islice(records(), HEAD_ROWS)), options, training)
    if others:
        layout.notes.insert(0, f'Read the sheet "{sheet.name}". --sheet chooses another: {listed(others)}.')
    left = sheet.start[1] if sheet.start else 0
    percents = frozenset(index - left for index in percent_columns(plain, sheet.name, layout.first_line))
    reading = Reading(sheet=sheet.name, sheet_was_named=options.sheet is not None)
    grid = CellGrid(path, layout.names, lambda notes: layout.rows(records(), notes), reading=reading)
    grid.percent_indexes, grid.has_typed_numbers = percents, True
    return grid


def _choose_sheet(
    path: Path, book: CalamineWorkbook, wanted: str | None, trained: Reading
) -> tuple[CalamineSheet, list[str]]:
    """Return the sheet to read, and the names of the other sheets with data.

    It is the `wanted` sheet, or else the one used in training, or else the first visible one that is not tiny.
    """
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    sheet_named = partial(book.get_sheet_by_name, load_merged_cells=False)
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.casefold(): name for name in names}
    if wanted is not None:
        if wanted.casefold() not in known:
            raise DataError(f'{path} has no sheet "{wanted}".', suggestion(wanted, names, "sheets"))
        return sheet_named(known[wanted.casefold()]), []
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    sizes = {each.name: each.height * each.width for each in map(sheet_named, visible or names) if each.start}
    if not sizes:
        raise empty_file(path)
    chosen = known.get((trained.sheet or "").casefold(), "")
    if chosen not in sizes:
        if trained.sheet_was_named and len(sizes) > 1:
            cause = f'The model learned from the sheet "{trained.sheet}", which {path} lacks.'
            raise DataError(cause, f"Choose one with --sheet: {listed(sizes)}.")
        # A first sheet that is far smaller than another is a cover or a read-me.
        chosen = next(name for name, size in sizes.items() if 4 * size >= max(sizes.values()))
    return sheet_named(chosen), [name for name in sizes if name != chosen]
