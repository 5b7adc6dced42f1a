"""Opening a database file."""

import os
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

import duckdb

from indb.core.errors import DatabaseError, UsageError, suggestion
from indb.engines.duckdb.failures import explanation
from indb.engines.statements import WRITE_LIMITS, first_line

IN_MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 3.0
OLDEST_READER = "v1.5.0"
_NOT_A_DATABASE = "not a valid DuckDB database"
_LOCKED = re.compile("Could not set lock|File is already open in|being used by another process")
"""Matches the message for a locked file: DuckDB's on Unix, DuckDB's on Windows, and that of Windows itself."""
_HOLDER = re.compile(r"(?:held|already open) in\s+(.*?\(PID \d+\))")


class NoDatabase(DatabaseError):
    """The file does not exist."""


def default_path() -> str:
    found = list(Path().glob("*.duckdb"))
    return str(found[0]) if len(found) == 1 else "mining.duckdb"


def open_file(
    path: str, create: bool, read_only: bool, threads: int | None, memory_limit: str | None
) -> duckdb.DuckDBPyConnection:
    config = _limits(threads, memory_limit)
    if path == IN_MEMORY:
        return duckdb.connect(config=dict(config))
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        if create and not os.path.lexists(path):
            _create(Path(path))
        _check(Path(path), read_only)
        try:
            # Given a relative path, DuckDB would take a prefix such as md: for an extension's name.
            return duckdb.connect(os.path.abspath(path), read_only=read_only, config=dict(config))
        except duckdb.Error as error:
            if not _LOCKED.search(str(error)):
                raise _refusal(path, error) from error
            if time.monotonic() > deadline:
                holder = _HOLDER.search(str(error))
                cause = f"{path} is locked by {holder[1] if holder else 'another program'}."
                raise DatabaseError(cause, "Close that program or wait for it, then try again.") from error
            time.sleep(0.1)


def remove_if_unused(path: Path) -> None:
    """Delete a file that a failed command made, unless another command has begun to use it."""
    with suppress(duckdb.Error, OSError), duckdb.connect(os.path.abspath(path)) as connection:
        used = "SELECT 1 FROM duckdb_tables() UNION ALL SELECT 1 FROM duckdb_views() WHERE NOT internal"
        if not connection.execute(used).fetchall():
            path.unlink()


def _limits(threads: int | None, memory_limit: str | None) -> dict[str, str]:
    config = {"threads": str(threads)} if threads is not None else {}
    if memory_limit is not None:
        config["memory_limit"] = memory_limit
    if config:
        try:
            duckdb.connect(config=dict(config)).close()
        except duckdb.Error as error:
            raise UsageError(first_line(error), WRITE_LIMITS) from error
    return config


def _create(path: Path) -> None:
    """Create an empty database. It gets its name only when complete, and never replaces a file that appeared meanwhile."""
    if not os.path.isdir(path.parent):
        raise DatabaseError(f"There is no folder {path.parent}.", "Check the path that --db names.")
    partial = path.absolute().with_name(f".indb-{secrets.token_hex(4)}.partial")
    try:
        # The version is recorded in the file. It is left out of the working connection, because all
        # connections of one process to one file must have the same settings.
        duckdb.connect(partial, config={"storage_compatibility_version": OLDEST_READER}).close()
        try:
            path.hardlink_to(partial)
        except OSError:  # it exists by now, or the file system has no links
            if not os.path.lexists(path):
                partial.rename(path)
    except (duckdb.Error, OSError) as error:
        problem = first_line(error).rpartition(": ")[2]
        cause = f"{path} cannot be created: {problem}"
        raise DatabaseError(cause, "Choose another folder with --db.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _check(path: Path, read_only: bool) -> None:
    if not os.path.exists(path):
        nearby = sorted(file.name for file in path.parent.glob("*.duckdb"))
        if nearby:
            remedy = f"{suggestion(path.name, nearby, 'databases there')} Choose one with --db."
        else:
            remedy = "Name one with --db, or start with `indb load FILE` or `indb demo`."
        raise NoDatabase(f"There is no database at {path}.", remedy)
    if not os.access(path, os.R_OK):
        raise DatabaseError(f"{path} may not be read.", "Check its permissions.")
    if not path.is_file() or (path.suffix != ".duckdb" and _is_another_format(path)):
        raise _not_a_database(path)
    # DuckDB keeps its log beside the file.
    if not read_only and not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)):
        cause = f"{path} or its folder is read-only, and this command writes."
        raise DatabaseError(cause, "Allow writing, or work on a copy that --db names.")


def _is_another_format(path: Path) -> bool:
    """Whether the file is not a database. DuckDB would open a CSV file as an in-memory database, and lose what is stored.

    DuckDB does the check, because closing the file in Python would release any lock that this process holds on it.
    """
    try:
        duckdb.connect(f"duckdb:{path.absolute()}", read_only=True).close()
    except duckdb.Error as error:
        return _NOT_A_DATABASE in str(error)
    return False


def _not_a_database(path: Path | str) -> DatabaseError:
    cause = f"{path} is not a DuckDB database."
    return DatabaseError(cause, "Name a database with --db, and a data file with --table.")


def _refusal(path: str, error: duckdb.Error) -> DatabaseError:
    if _NOT_A_DATABASE in str(error):
        return _not_a_database(path)
    if isinstance(error, duckdb.ConnectionException | duckdb.ResourceInUseException):
        cause = f"This program has {path} open already, with other settings."
        return DatabaseError(cause, "Give indb.connect that connection.")
    if isinstance(error, duckdb.OutOfMemoryException):
        return explanation(error)
    cause = f"{path} cannot be opened. {first_line(error)}"
    return DatabaseError(cause, "If it is damaged, restore it from a backup.")
