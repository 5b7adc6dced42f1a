"""The options that say how to read a file, where the file itself does not show it."""

from typing import Annotated, Literal

from indb.core.options import Help, Options
from indb.engines.reading import DateOrder, Format, Quoting


class SourceOptions(Options, frozen=True, kw_only=True):
    format: Annotated[Format | None, Help("The file's format, if its name does not tell.")] = None
    sheet: Annotated[str | None, Help("The workbook's sheet, by name or number.")] = None
    encoding: Annotated[str | None, Help("The file's encoding, if not UTF-8, as cp1252.")] = None
    separator: Annotated[str | None, Help("Between cells: one character, tab or space.")] = None
    quoting: Annotated[Quoting | None, Help("How the file quotes its cells.")] = None
    header: Annotated[int, Help("The line with the column names; 0 for none.", ge=0)] | None = None
    names: Annotated[list[str], Help("Names for the file's columns, with commas between.")] = []
    ragged: Annotated[
        Literal["pad", "skip"] | None,
        Help("Fill rows that lack cells with NULL, or skip rows of the wrong length."),
    ] = None
    null: Annotated[list[str | float] | float, Help("A spelling of missing. May be repeated.")] = []
    decimal: Annotated[Literal[".", ","] | None, Help("The file's decimal mark.")] = None
    date_order: Annotated[DateOrder | None, Help("How to read a date like 03/04/2025.")] = None
    text: Annotated[
        list[str], Help("Keep these columns of the file as text, and fit them as categories.")
    ] = []

    @property
    def nulls(self) -> list[str]:
        given = self.null if isinstance(self.null, list) else [self.null]
        return [null.strip() if isinstance(null, str) else str(null).removesuffix(".0") for null in given]

    def given(self) -> set[str]:
        return {name for name in self.__struct_fields__ if getattr(self, name) not in (None, [])}
