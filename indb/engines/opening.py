"""Choosing the engine for an address, and the dialect for a name."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from indb.engines.base import Engine, Observer
from indb.engines.dialect import Dialect
from indb.engines.duckdb.dialect import DuckDBDialect
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.duckdb.files import IN_MEMORY, default_path, open_file
from indb.errors import UsageError

Address = str | os.PathLike[str] | duckdb.DuckDBPyConnection | None


@dataclass
class Connector:
    address: Address = None
    read_only: bool = False
    threads: int | None = None
    memory_limit: str | None = None
    observer: Observer = field(default_factory=Observer)
    schema: str | None = None
    created: Path | None = None
    """The file that `open` made, if it made one."""

    def open(self, create: bool) -> Engine:
        if isinstance(self.address, duckdb.DuckDBPyConnection):
            if self.threads is not None or self.memory_limit is not None:
                raise UsageError(
                    "indb does not change the limits of an open connection.", "Set them on the connection."
                )
            return DuckDBEngine(self.address, self.observer, owned=False)
        path = os.fspath(self.address or os.environ.get("INDB_DB") or default_path())
        is_new = path != IN_MEMORY and not Path(path).exists()
        connection = open_file(
            path,
            create=create,
            read_only=self.read_only,
            threads=self.threads,
            memory_limit=self.memory_limit,
        )
        self.created = Path(path) if is_new else None
        return DuckDBEngine(connection, self.observer, owned=True)


def dialect_named(name: str) -> Dialect:
    if name != "duckdb":
        raise UsageError(f'There is no dialect "{name}".', "Use --dialect duckdb.")
    return DuckDBDialect()
