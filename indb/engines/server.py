"""Code shared by the engines that run in another process: PostgreSQL and Spark."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
from sqlglot import exp

from indb.core.arrays import Array
from indb.engines.base import Files
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.statements import Statements
from indb.engines.work import JoinedTable, WorkTables
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column


def sql_type(values: Array) -> str:
    """Return a SQL type that every engine has, and that holds an array's numbers."""
    if values.dtype.kind in "iu":
        return "INTEGER" if np.can_cast(values.dtype, np.int32) else "BIGINT"
    return "BOOLEAN" if values.dtype.kind == "b" else "DOUBLE"


def updated_rows(
    table: exp.Table, columns: Sequence[Column], values: Mapping[str, q.Expr], using: JoinedTable | None
) -> exp.Select:
    """Select the rows as `WorkTables.update` should leave them. On a server, rewriting a table is quicker than UPDATE."""

    def column(old: Column) -> q.Expr:
        kept = q.column(old.name)
        if old.name not in values:
            return kept
        value = q.when(using[1], values[old.name], kept) if using else values[old.name]
        return q.named(q.cast(value, old.type), old.name)

    joins = [q.join(using[0], "small", using[1], "LEFT")] if using else []
    return q.select(map(column, columns), table, alias=table.name, joins=joins)


class ServerFiles(Files):
    """Moves rows between a server and the local DuckDB through a temporary file."""

    def __init__(self, session: Statements, work: WorkTables) -> None:
        self._session, self._work, self._render = session, work, session.dialect.render
        self.opened: DuckDBEngine | None = None

    @property
    def local(self) -> DuckDBEngine:
        if self.opened is None:
            command = self._session.scopes[0]
            spill = command.enter_context(tempfile.TemporaryDirectory(prefix="indb-"))
            connection = command.enter_context(duckdb.connect(config={"temp_directory": spill}))
            self.opened = DuckDBEngine(connection, self._session.observer, owned=True)
            command.callback(setattr, self, "opened", None)
        return self.opened

    def interrupt(self) -> None:
        if local := self.opened:
            local.interrupt()

    @contextmanager
    def _file(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="indb-") as folder:
            yield Path(folder) / "rows"

    @contextmanager
    def _write_file(
        self, table: exp.Table, value: Callable[[Column], q.Expr], options: str
    ) -> Iterator[Path]:
        """Write a local table's rows to a temporary file, by COPY with these options."""
        local = self.local
        query = local.dialect.render(q.select(map(value, local.columns(table)), table))
        with self._file() as file:
            local.run(f"COPY ({query}) TO ? ({options})", [str(file)])
            yield file

    def _read(self, function: str, file: Path, *options: q.Expr) -> exp.Query:
        """Load a file into a local work table, and return a query of that, which outlives the file."""
        reader = exp.Table(this=q.call(function, q.literal(str(file)), *options))
        return q.select([q.star()], self.local.work.create(q.select([q.star()], reader)))
