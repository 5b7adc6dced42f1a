"""Limiting DuckDB's memory for a while, where the user has not."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from indb.core.errors import DatabaseError
from indb.engines.duckdb.session import DuckDBSession

_LIMIT = "SELECT current_setting('memory_limit')"
_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}


@contextmanager
def limited_memory(session: DuckDBSession, extra_bytes: int) -> Iterator[None]:
    """Let DuckDB take this much more than it holds now. Beyond that, it spills to its temporary folder."""
    with duckdb.connect() as fresh:
        [(default,)] = fresh.execute(_LIMIT).fetchall()
    [(current, folder, held)] = session.run(
        f"{_LIMIT}, current_setting('temp_directory'), sum(memory_usage_bytes) FROM duckdb_memory() "
        "WHERE tag <> 'BASE_TABLE'"  # blocks of the database file, which it can drop and read again
    )
    size, unit = default.split()
    limit = int(held) + extra_bytes
    if current != default or not folder or limit >= float(size) * _UNITS[unit]:
        yield
        return
    try:
        with suppress(DatabaseError):  # the configuration may be locked
            session.run("SET memory_limit = ?", [f"{limit} bytes"])
        yield
    finally:
        with suppress(DatabaseError):
            session.run("RESET memory_limit")
