"""Storing a file as a table."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct

from indb import expr as q
from indb.engines.base import Engine
from indb.errors import DataError
from indb.loading.files import read_file, table_name_for
from indb.loading.sources import SourceOptions
from indb.options import Options, parse, refuse_unknown
from indb.sections import Section, counted


class LoadOptions(Options, frozen=True, kw_only=True):
    table: Annotated[str | None, Meta(description="The table to make; by default the file's name.")] = None
    replace: Annotated[bool, Meta(description="Replace a table of that name.")] = False


class Loaded(Struct):
    table: str
    rows: int
    columns: dict[str, str]

    def sections(self) -> list[Section]:
        return [
            Section(lines=[f"Loaded {counted(self.rows, 'row')} into {self.table}."]),
            Section(header=["column", "type"], rows=[list(column) for column in self.columns.items()]),
        ]


def load(engine: Engine, path: str, given: Mapping[str, Any]) -> Loaded:
    refuse_unknown(given, [LoadOptions, SourceOptions])
    options = parse(LoadOptions, given)
    name = options.table or table_name_for(path)
    destination = engine.new_table(name)
    existing = engine.find(destination)
    if existing and not options.replace:
        raise DataError(f"{existing.label} exists already.", "Choose another --table, or add --replace.")
    source = read_file(engine, path)
    with engine.transaction():
        if existing:
            engine.drop(destination, existing.form.upper())
        engine.create(destination, q.select([q.star()], source.table))
    [(rows,)] = engine.rows(q.select([q.count()], destination))
    return Loaded(name, rows, {column.name: column.type for column in source.columns})
