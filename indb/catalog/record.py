"""The record that each run and promotion leaves: who did it, with which release of indb, and why."""

from functools import cache
from typing import Annotated, NamedTuple

from indb.catalog import schema
from indb.core.errors import DatabaseError
from indb.core.options import Help
from indb.engines.base import Engine

NoteOption = Annotated[str | None, Help("A note to keep in the model's history.")]


class Signature(NamedTuple):
    """The three columns that indb.runs and indb.promotions have in common."""

    done_by: str | None
    indb_version: str | None
    note: str | None


@cache
def indb_version() -> str | None:
    """Return the installed release, or None if indb runs from a folder without being installed."""
    from importlib import metadata

    try:
        return metadata.version("indb")
    except metadata.PackageNotFoundError:
        return None


def signature(engine: Engine, table: str, note: str | None) -> Signature:
    """Return the signature for a new row of `table`. Refuse a note that the table could not keep."""
    # A terminal may pass bytes that are no text, which no engine stores.
    note = (note or "").encode(errors="replace").decode().strip() or None
    if note and schema.missing_columns(engine, table):
        raise DatabaseError(
            f"The catalog's table {table} has no column for a note yet, and only its owner can add one.",
            "Ask that role to run any command that stores something, or leave out --note.",
        )
    return Signature(engine.user_name(), indb_version(), note)
