"""Creating the catalog's tables, and checking that they are indb's."""

from functools import cache

import sqlglot
from sqlglot import exp

from indb import expr as q
from indb.catalog.model import FORMAT
from indb.engines.base import Engine
from indb.errors import DatabaseError
from indb.resources import SQL_FOLDER

FORMAT_TABLE = "catalog_format"


@cache
def definitions() -> dict[str, list[exp.ColumnDef]]:
    """The columns of each table."""
    text = "\n".join(
        path.read_text(encoding="utf-8") for path in sorted((SQL_FOLDER / "catalog").glob("*.sql"))
    )
    schemas = [statement.this for statement in sqlglot.parse(text, dialect="duckdb") if statement]
    return {
        schema.this.name: [
            exp.ColumnDef(this=q.name(column.name), kind=column.kind) for column in schema.expressions
        ]
        for schema in schemas
    }


def per_version_tables() -> list[str]:
    return [name for name, columns in definitions().items() if columns[0].name == "model"]


def exists(engine: Engine) -> bool:
    """Whether there is a catalog. One that this release cannot use is an error."""
    table = engine.catalog_table(FORMAT_TABLE)
    if engine.find(table) is None:
        return False
    [(version,)] = engine.rows(q.select([q.max_of(q.column("version"))], table))
    if version > FORMAT:
        raise DatabaseError(
            f"The catalog has format {version}, from a newer release of indb; this one reads up to {FORMAT}.",
            "Upgrade indb.",
        )
    return True


def create(engine: Engine) -> None:
    if exists(engine):
        return
    marker = engine.catalog_table(FORMAT_TABLE)
    engine.rows(
        exp.Create(
            this=exp.Table(db=marker.args["db"], catalog=marker.args.get("catalog")),
            kind="SCHEMA",
            exists=True,
        )
    )
    for name, columns in definitions().items():
        engine.rows(
            exp.Create(this=exp.Schema(this=engine.catalog_table(name), expressions=columns), kind="TABLE")
        )
    engine.insert(marker, [[FORMAT]])
