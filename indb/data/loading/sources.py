"""Opening a source: a table, a file, a query or a frame."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from indb.core.errors import DataError, UsageError, listed
from indb.core.options import flag
from indb.core.sources import DataSource, File, Frame, Query, Table
from indb.data.loading.files import find_files, is_file_name
from indb.data.loading.frames import open_frame
from indb.data.loading.options import SourceOptions
from indb.engines.base import Engine
from indb.engines.reading import Reading
from indb.engines.relation import Relation
from indb.sqlgen.kinds import Column

LOADED = "Loaded by indb from a file, read as "


def source_named(engine: Engine, name: str) -> Table | File:
    """Decide whether a name means a table or a file. A table comes first, so `sales.csv` may name one."""
    return File(name) if is_file_name(name) and engine.tables.find(name) is None else Table(name)


def open_source(
    engine: Engine,
    source: DataSource,
    options: SourceOptions,
    expected: Sequence[Column] = (),
    trained_with: Mapping[str, Any] | None = None,
    reading: Reading | None = None,
) -> Relation:
    """Make a source's rows available to SQL.

    The last three arguments let a file be read as a model's training file was: `expected` are the columns that the
    model reads, `trained_with` the options of its fit, and `reading` how its training file was read.
    """
    match source:
        case File():
            from indb.data.loading.file_tables import separate_tables  # the readers are slow to import
            from indb.data.loading.reading import file_rows
            from indb.data.loading.training_file import TrainingFile

            path, local = engine.access.file_path(source), engine.files.local
            training = TrainingFile.of(expected, trained_with or {}, reading)
            found = find_files(path)
            if not expected and (tables := separate_tables(local, found, options)):
                cause = f"The files of {path} hold different tables: {listed(tables)}."
                remedy = (
                    "Name one, or use indb load, and link them with --join or stack them with its --table."
                )
                raise DataError(cause, remedy)
            with file_rows(local, path, found, options, training) as rows:
                table = engine.files.from_local(local.work.create(rows.query))
            identity, notes = os.path.realpath(os.path.expanduser(path)), tuple(rows.notes())
            relation = Relation(table, "file", path, identity, engine.columns(table), notes=notes)
            return _with_reading(relation, rows.reading)
        case Table():
            relation = engine.access.open_table(source)
        case Query():
            relation = engine.access.open_query(source)
        case Frame():
            relation = open_frame(engine, source)
    for option in options.given():
        cause = f"{flag(option)} applies to files, and {relation.label} is a {relation.form}."
        raise UsageError(cause, "Drop it.")
    if relation.comment.startswith(LOADED):
        with suppress(msgspec.DecodeError):  # anybody may edit a comment
            loaded = msgspec.json.decode(relation.comment.removeprefix(LOADED), type=Reading)
            return _with_reading(relation, loaded)
    return relation


def loaded_comment(reading: Reading) -> str:
    """Return the comment for a loaded table, from which a later fit learns how its file was read."""
    return LOADED + msgspec.json.encode(reading).decode()


def _with_reading(relation: Relation, reading: Reading) -> Relation:
    nominal = {name for name, column in reading.columns.items() if column.is_nominal}
    # A file's categories were loaded as text, so one that is now a number was changed on purpose.
    # A frame's categories were loaded with their own types.
    columns = (
        replace(each, is_nominal=True)
        if each.name in nominal and (each.kind == "text" or not reading.format)
        else each
        for each in relation.columns
    )
    return replace(relation, columns=tuple(columns), reading=reading)
