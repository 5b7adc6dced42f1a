"""The catalog's tables: those that sql/catalog declares, and those that a database has."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from sqlglot import exp

from indb.catalog.format import FORMAT
from indb.core.errors import DatabaseError
from indb.core.resources import SQL_FOLDER
from indb.engines.base import Engine
from indb.sqlgen import expr as q

FORMAT_TABLE = "catalog_format"
PENDING_TABLE = "to_restrict"
"""The table that lists the work which a migration has left to the owners of tables."""
COPIES_TABLE = "support_vectors"
"""A template that is never made itself. Each version that holds copies of rows gets a table like it."""
GROWN_TABLES = ("runs", "promotions")
"""The tables that gained columns within the current format, so that even a catalog of that format may lack some."""


@cache
def definitions() -> dict[str, list[exp.ColumnDef]]:
    """Return the declared columns of each table, from all the files in sql/catalog."""
    paths = sorted((SQL_FOLDER / "catalog").glob("*.sql"))
    return {name: columns for path in paths for name, columns in _declared_in(path).items()}


def _declared_in(path: Path) -> dict[str, list[exp.ColumnDef]]:
    """Read a file's tables, whose columns have only a name and a type. A full parser would slow every command."""
    text = re.sub("--.*", "", path.read_text(encoding="utf-8"))
    return {
        table: [
            exp.ColumnDef(this=q.name(name), kind=q.data_type(kind))
            for name, kind in map(str.split, columns.split(","))
        ]
        for table, columns in re.findall(r"CREATE TABLE (\w+) \((.*?)\);", text, re.DOTALL)
    }


def shared_tables() -> dict[str, list[exp.ColumnDef]]:
    """Return the tables that hold the rows of all models together."""
    return {name: each for name, each in definitions().items() if name not in (FORMAT_TABLE, COPIES_TABLE)}


@cache
def common_tables() -> set[str]:
    """Return the tables that do not belong to one learner or command."""
    files = ("models.sql", "evaluation.sql")
    return {name for file in files for name in _declared_in(SQL_FOLDER / "catalog" / file)}


def text_columns(*names: str) -> list[exp.ColumnDef]:
    return [exp.ColumnDef(this=q.name(name), kind=q.data_type("VARCHAR")) for name in names]


def per_version_tables() -> list[str]:
    return [name for name, columns in definitions().items() if columns[0].name == "model"]


@cache
def row_tables() -> dict[str, list[str]]:
    """Return the tables that describe models and runs, with their columns. Row security guards their rows."""
    names = [name for name in per_version_tables() if name not in ("definitions", "runs")]
    return {name: [column.name for column in definitions()[name]] for name in names}


@dataclass(frozen=True)
class CatalogState:
    """The format and the tables that a database's catalog has now."""

    format: int | None
    """None where there is no catalog yet."""
    tables: list[str]

    def may_lack_columns(self, table: str) -> bool:
        """Return whether a table may lack columns that a later release added at its end."""
        return self.format != FORMAT or PENDING_TABLE in self.tables or table in GROWN_TABLES


def inspect(engine: Engine) -> CatalogState:
    """Return the state of the catalog. Raise an error if this release cannot use the schema as a catalog."""
    tables = engine.store.whole_tables()
    version = _format(engine) if FORMAT_TABLE in tables else None
    known = (_is_as_declared(engine, name) for name in ("models", "definitions") if name in tables)
    if version is None and any(known):
        version = 1  # the format number is lost; migrating again is harmless
    if version is None and engine.store.objects():
        cause = f'The schema "{engine.catalog_schema}" holds tables that indb did not make.'
        raise DatabaseError(cause, "Name another schema for the catalog with --schema.")
    if version is not None and version > FORMAT:
        raise DatabaseError(
            f"The catalog has format {version}, from a newer release of indb; this one reads up to {FORMAT}.",
            "Upgrade indb.",
        )
    return CatalogState(version, tables)


def _format(engine: Engine) -> int | None:
    table = engine.store.table(FORMAT_TABLE)
    if not any((column.name, column.kind) == ("version", "integer") for column in engine.columns(table)):
        return None
    [(version,)] = engine.rows(q.select([q.max_of(q.column("version"))], table))
    return None if version is None else max(int(version), 1)


def _is_as_declared(engine: Engine, name: str) -> bool:
    held = [column.name for column in engine.columns(engine.store.table(name))]
    return held == [column.name for column in definitions()[name]]


def missing_columns(engine: Engine, table: str) -> list[exp.ColumnDef]:
    """Return the declared columns that an existing table lacks."""
    return definitions()[table][len(engine.columns(engine.store.table(table))) :]


def read(
    engine: Engine, found: CatalogState, table: str, columns: Iterable[str], where: q.Expr | None = None
) -> list[tuple[Any, ...]]:
    """Return some columns of a catalog table. A missing table has no rows, and a missing column is NULL."""
    if table not in found.tables:
        return []
    source, names = engine.store.table(table), list(columns)
    held = [each.name for each in engine.columns(source)] if found.may_lack_columns(table) else names
    values = [q.column(name) if name in held else q.named(exp.Null(), name) for name in names]
    return engine.rows(q.select(values, source, where=where))


def add_rows(engine: Engine, found: CatalogState, table: str, rows: Sequence[Sequence[object]]) -> None:
    """Insert rows into a catalog table. If its owner has yet to add new columns, their values are left out."""
    target = engine.store.table(table)
    if rows and found.may_lack_columns(table):
        width = len(engine.columns(target))
        rows = [row[:width] for row in rows]
    engine.store.insert(target, rows)
