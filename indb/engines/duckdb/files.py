"""Opening a database file."""

import time
from pathlib import Path

import duckdb

from indb.engines.duckdb.failures import first_line
from indb.errors import DatabaseError, UsageError, suggestion

IN_MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 3.0
OLDEST_READER = "v1.5.0"


def default_path() -> str:
    found = list(Path().glob("*.duckdb"))
    return str(found[0]) if len(found) == 1 else "mining.duckdb"


def open_file(
    path: str, *, create: bool, read_only: bool, threads: int | None, memory_limit: str | None
) -> duckdb.DuckDBPyConnection:
    is_new = path != IN_MEMORY and not Path(path).exists()
    if is_new and not create:
        nearby = sorted(file.name for file in Path(path).parent.glob("*.duckdb"))
        remedy = (
            f"{suggestion(Path(path).name, nearby, 'databases there')} Choose one with --db."
            if nearby
            else "Name one with --db, or start with `indb load FILE` or `indb demo`."
        )
        raise DatabaseError(f"There is no database at {path}.", remedy)

    config = _limits(threads, memory_limit)
    if is_new:
        # The version is recorded in the file. It is left out of the working connection, because all
        # connections of one process to one file must have the same settings.
        _connect(path, False, {"storage_compatibility_version": OLDEST_READER}).close()
    return _connect(path, read_only and not is_new and path != IN_MEMORY, config)


def _limits(threads: int | None, memory_limit: str | None) -> dict[str, str]:
    config = {"threads": str(threads)} if threads is not None else {}
    if memory_limit is not None:
        config["memory_limit"] = memory_limit
    if config:
        try:
            duckdb.connect(config=dict(config)).close()
        except duckdb.Error as error:
            raise UsageError(first_line(error), "Write them as in --threads 4 --memory-limit 2GB.") from error
    return config


def _connect(path: str, read_only: bool, config: dict[str, str]) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return duckdb.connect(path, read_only=read_only, config=dict(config))
        except duckdb.Error as error:
            if "Could not set lock" not in str(error):
                raise DatabaseError(first_line(error), "Check the path that --db names.") from error
            if time.monotonic() > deadline:
                cause = first_line(error).partition(" See also")[0]
                raise DatabaseError(cause, "Close that program or wait for it, then try again.") from error
            time.sleep(0.1)
