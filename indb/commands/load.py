"""Storing files or a frame as tables."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Annotated, NamedTuple

from sqlglot import exp

from indb.commands.shared.outputs import is_made_by_indb, output_table
from indb.core.errors import DataError
from indb.core.options import Heading, Help, Request
from indb.core.sections import Cell, Displayed, Section, counted
from indb.core.sources import File, Frame
from indb.data.loading.file_tables import separate_tables
from indb.data.loading.files import FoundFiles, as_glob, find_all, table_name_for
from indb.data.loading.formats.baskets import ITEMS
from indb.data.loading.options import SourceOptions
from indb.data.loading.reading import FileRows, file_rows
from indb.data.loading.sources import LOADED, loaded_comment, open_source
from indb.engines.base import Engine
from indb.engines.reading import ColumnReading, Reading
from indb.engines.relation import Relation
from indb.engines.user_sql import FRAME_LABEL
from indb.sqlgen import expr as q

COLUMNS_SHOWN = 100
COLUMNS_PER_COUNT = 1_000


class LoadRequest(Request, frozen=True, kw_only=True):
    source: Annotated[SourceOptions, Heading("Reading a file")]
    table: Annotated[str | None, Help("The one table to make; by default each file's name.")] = None
    replace: Annotated[bool, Help("Replace a table of that name.")] = False


class Loaded(Displayed):
    table: str
    rows: int
    columns: dict[str, str]
    """The type of each column, by its name."""
    nulls: dict[str, int]
    conversions: dict[str, list[str]]
    """The conversions that were made, for each column that had any."""
    notes: list[str]
    """What was left out, renamed and converted, in words."""

    def sections(self) -> list[Section]:
        size = f"{counted(self.rows, 'row')} and {counted(len(self.columns), 'column')}"
        shown = list(self.columns.items())[:COLUMNS_SHOWN]
        rows: list[list[Cell]] = [[name, type_name, self.nulls[name] or None] for name, type_name in shown]
        cut = f"The first {COLUMNS_SHOWN} columns; --json lists all"
        title = cut if len(shown) < len(self.columns) else ""
        table = shlex.quote(self.table)
        holds_baskets = len(self.columns) <= 4 and self.columns.get(ITEMS, "").endswith("[]")
        command = f"associate --table {table}" if holds_baskets else f"fit --table {table} --target COLUMN"
        opening = Section(lines=[f"Loaded {size} into {self.table}.", *self.notes])
        next_step = Section(lines=[f"Next: indb {command}"])
        return [opening, Section(title, header=["column", "type", "NULLs"], rows=rows), next_step]


class LoadedTables(Displayed):
    """The result of loading files that hold different tables."""

    tables: list[Loaded]

    def sections(self) -> list[Section]:
        rows: list[list[Cell]] = [[each.table, each.rows, len(each.columns)] for each in self.tables]
        opening = f"The files have different columns, so they were loaded into {len(self.tables)} tables."
        opening += " To stack Parquet files all the same, add --table."
        notes = [f"{each.table}: {note}" for each in self.tables for note in each.notes]
        next_step = "Next: indb fit --table TABLE --target COLUMN --join OTHER.KEY=TABLE.KEY"
        listing = Section(header=["table", "rows", "columns"], rows=rows)
        return [Section(lines=[opening, *notes]), listing, Section(lines=[next_step])]


class _Input(NamedTuple):
    """The rows of one table, and what messages call them."""

    label: str
    source: FoundFiles | Frame


def load(engine: Engine, source: Sequence[File] | Frame, request: LoadRequest) -> Loaded | LoadedTables:
    engine.store.check_writable()
    inputs = _inputs(engine, source, request)
    places = {name: _destination(engine, name, request) for name in inputs}
    with ExitStack() as stack:
        opened = {
            name: stack.enter_context(_rows(engine, each, request.source)) for name, each in inputs.items()
        }
        with engine.transaction():
            tables = [
                _write(engine, name, inputs[name].label, *places[name], *opened[name]) for name in inputs
            ]
            engine.observer.finishing()
    return LoadedTables(tables) if tables[1:] else tables[0]


def _inputs(engine: Engine, source: Sequence[File] | Frame, request: LoadRequest) -> dict[str, _Input]:
    """Return the input for each table, by the table's name. With --table, all files go into that one."""
    if isinstance(source, Frame):
        whole = _Input(FRAME_LABEL, source)
    else:
        paths = [engine.access.file_path(each) for each in source]
        found = find_all(paths)
        if request.table is None and (tables := separate_tables(engine.files.local, found, request.source)):
            return {name: _Input(as_glob([*map(str, each.paths)]), each) for name, each in tables.items()}
        whole = _Input(as_glob(paths), found)
    return {table_name_for(whole.label) if request.table is None else request.table: whole}


def _destination(engine: Engine, name: str, request: LoadRequest) -> tuple[exp.Table, Relation | None]:
    destination = output_table(engine, name, "--table")
    existing = engine.tables.find(destination)
    if existing and not request.replace:
        raise DataError(f"{existing.label} exists already.", "Choose another --table, or add --replace.")
    return destination, existing


@contextmanager
def _rows(engine: Engine, given: _Input, options: SourceOptions) -> Iterator[tuple[exp.Query, FileRows]]:
    """Yield a query of the rows, and an account of how their file or frame was read."""
    if isinstance(given.source, Frame):
        relation = open_source(engine, given.source, options)
        nominal = [each.name for each in relation.columns if each.is_nominal]
        categories = {name: ColumnReading(is_nominal=True) for name in nominal}
        query = q.select([q.star()], relation.table)
        yield query, FileRows(query, reading=Reading(columns=categories))
        return
    local = engine.files.local
    with file_rows(local, given.label, given.source, options) as read:
        sent = None if local is engine else engine.files.from_local(local.work.create(read.query))
        yield q.select([q.star()], sent) if sent else read.query, read


def _write(
    engine: Engine,
    name: str,
    label: str,
    destination: exp.Table,
    existing: Relation | None,
    query: exp.Query,
    read: FileRows,
) -> Loaded:
    engine.progress(f"Writing {name}")
    if existing:
        if not engine.rows(q.select([1], query, limit=1)):
            cause = f"{label} has no rows."
            raise DataError(cause, f"Drop {existing.label} first, to leave it empty.")
        engine.tables.replace(existing, query)
    else:
        engine.tables.create_whole(destination, query)
    # If this replaces an output of `predict`, the comment that marks it as one is removed: it is now the user's own
    # table.
    comment = "" if existing is None or is_made_by_indb(existing) else existing.comment
    if not comment or comment.startswith(LOADED):
        remembered = loaded_comment(read.reading) if read.reading != Reading() else ""
        engine.tables.comment(destination, remembered)
    columns = engine.columns(destination)
    counts = [q.count(), *(q.count(q.column(column.name)) for column in columns)]
    batches = (counts[i : i + COLUMNS_PER_COUNT] for i in range(0, len(counts), COLUMNS_PER_COUNT))
    found = (engine.rows(q.select(batch, destination))[0] for batch in batches)
    rows, *present = (int(count) for row in found for count in row)
    nulls = {column.name: rows - count for column, count in zip(columns, present, strict=True)}
    types = {column.name: column.type for column in columns}
    return Loaded(name, rows, types, nulls, read.conversions, read.notes())
