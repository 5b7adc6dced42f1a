"""Tables and their names, as every engine describes them."""

import string
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import sqlglot
from sqlglot import exp

from indb.core.errors import DataError, suggestion
from indb.engines.reading import Reading
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

CATALOG_SCHEMA = "indb"

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def fold_ascii_case(name: str) -> str:
    """Lower the case of A to Z only, as DuckDB and PostgreSQL do: to them, `Öl` and `öl` are two names."""
    return name.translate(_ASCII_LOWER)


def parts_of(table: exp.Table) -> list[str]:
    return [part.name for part in table.parts]


def table_of(parts: Sequence[str]) -> exp.Table:
    """Build a table name from any number of parts, because schemas can be nested."""
    if len(parts) <= 3:
        return q.table(*reversed(parts))
    catalog, schema, *rest = map(q.name, parts)
    return exp.Table(this=exp.Dot.build(rest), db=schema, catalog=catalog)


def name_readings(name: str | exp.Table) -> list[list[str]]:
    """List the ways to split a name into parts: first unsplit, so that a table called `my.table` is found, then as SQL."""
    if isinstance(name, exp.Table):
        return [parts_of(name)]
    with suppress(sqlglot.errors.SqlglotError):
        table = sqlglot.parse_one(name, into=exp.Table, dialect="duckdb")
        if not table.alias and all(isinstance(part, exp.Identifier) for part in table.parts):
            return [[name], parts_of(table)]
    return [[name], name.split(".")]


@dataclass(frozen=True)
class Relation:
    table: exp.Table
    form: Literal["table", "view", "file", "query", "frame"]
    label: str
    """The name that messages use for it."""
    identity: str
    """A name that is the same however the user spelled it."""
    columns: tuple[Column, ...]
    comment: str = ""
    notes: tuple[str, ...] = ()
    """Notes on what reading a file changed or left out."""
    reading: Reading | None = None
    fold_case: Callable[[str], str] = fold_ascii_case
    """The engine's rule for ignoring letter case in names: `Tables.fold_case`."""
    original: exp.Table | None = None
    """The table or view of which `table` is a copy."""
    meets: str | None = None
    """A --where condition that has already been applied to these rows."""

    @property
    def is_stored(self) -> bool:
        """Whether it is a table or view of the database. Otherwise `table` is a work table."""
        return self.form in ("table", "view")

    def select(self, columns: Iterable[exp.Expr], where: exp.Expr | None) -> exp.Select:
        """Select from the table, with its own name as the alias, because the user's condition may use that name."""
        return q.select(columns, self.table, alias=self.table.name, where=where)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(self.fold_case(column.name), []).append(column)
        return found

    def has_offsets(self, column: Column) -> bool:
        """Whether the column was read from a file's times with offsets from UTC."""
        found = self.reading.columns.get(column.name) if self.reading else None
        return found is not None and found.has_offsets

    def find(self, name: str) -> Column | None:
        """Return the column of this name, if any. Letter case matters only where it tells two columns apart."""
        matches = self._by_folded_name.get(self.fold_case(name), [])
        return next((column for column in matches if column.name == name), matches[0] if matches else None)

    def column(self, name: str) -> Column:
        found = self.find(name)
        if found is None:
            names = [column.name for column in self.columns]
            raise DataError(f'{self.label} has no column "{name}".', suggestion(name, names, "columns"))
        return found
