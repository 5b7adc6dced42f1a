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
    """DuckDB and PostgreSQL ignore the case of A to Z only: `Öl` and `öl` are two names."""
    return name.translate(_ASCII_LOWER)


def parts_of(table: exp.Table) -> list[str]:
    return [part.name for part in table.parts]


def table_of(parts: Sequence[str]) -> exp.Table:
    """A name with any number of parts, because schemas can be nested."""
    if len(parts) <= 3:
        return q.table(*reversed(parts))
    catalog, schema, *rest = map(q.name, parts)
    return exp.Table(this=exp.Dot.build(rest), db=schema, catalog=catalog)


def name_readings(name: str | exp.Table) -> list[list[str]]:
    """The ways to read a name, each as its parts: as it stands, so that `my.table` works, then as SQL."""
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
    """What messages call it."""
    identity: str
    """The same for every spelling of its name."""
    columns: tuple[Column, ...]
    comment: str = ""
    notes: tuple[str, ...] = ()
    """What reading a file changed or left out."""
    reading: Reading | None = None
    fold_case: Callable[[str], str] = fold_ascii_case
    """As `Tables.fold_case`."""
    original: exp.Table | None = None
    """The table or view of which `table` is a copy."""
    meets: str | None = None
    """A --where condition by which its rows were chosen already."""

    @property
    def is_stored(self) -> bool:
        """Otherwise `table` is a work table."""
        return self.form in ("table", "view")

    def select(self, columns: Iterable[exp.Expr], where: exp.Expr | None) -> exp.Select:
        """Under the table's own name, which the user's condition may use."""
        return q.select(columns, self.table, alias=self.table.name, where=where)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(self.fold_case(column.name), []).append(column)
        return found

    def find(self, name: str) -> Column | None:
        """The column of that name; letter case matters only where it tells two columns apart."""
        matches = self._by_folded_name.get(self.fold_case(name), [])
        return next((column for column in matches if column.name == name), matches[0] if matches else None)

    def column(self, name: str) -> Column:
        found = self.find(name)
        if found is None:
            names = [column.name for column in self.columns]
            raise DataError(f'{self.label} has no column "{name}".', suggestion(name, names, "columns"))
        return found
