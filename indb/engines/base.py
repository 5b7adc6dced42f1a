"""The interface of a database engine. Each engine overrides only what it does differently."""

import getpass
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property

from sqlglot import exp

from indb.engines.access import Access
from indb.engines.statements import Statements
from indb.engines.store import Store
from indb.engines.tables import Tables
from indb.engines.work import WorkTables

MAX_MEMORY_BYTES = 1_200_000_000
"""The usual limit for `Engine.within_memory`. Python and what DuckDB does not count take the rest of 2 GB."""


class Engine(Statements):
    tables: Tables
    work: WorkTables
    store: Store
    files: "Files"

    @cached_property
    def access(self) -> Access:
        return Access(self, self.tables, self.work)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Open a scope whose work tables are dropped at its end. Every command runs in one."""
        with ExitStack() as scope:
            if not self.scopes:
                scope.enter_context(self._command())
            self.scopes.append(scope)
            scope.callback(self.scopes.pop)
            with self.work.dropping_new_tables():
                yield

    @abstractmethod
    def _command(self) -> AbstractContextManager[None]:
        """Set the session up for one command, then put it back: the connection may be the user's."""

    def within_memory(self, extra_bytes: int) -> AbstractContextManager[None]:
        """Limit the extra memory of work that could take all there is. A server keeps to its own limits instead."""
        return nullcontext()

    def user_name(self) -> str | None:
        """Return who is running the command, for the log. Without accounts in the database, it is the system's login."""
        try:
            return getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            return None

    @abstractmethod
    def interrupt(self) -> None:
        """Cancel the running statement. Called from another thread."""

    @abstractmethod
    def close(self) -> None: ...


class Files(ABC):
    """Moves rows between this engine and a DuckDB on this machine, which reads and writes all files."""

    @property
    @abstractmethod
    def local(self) -> Engine:
        """The DuckDB on this machine. Its work tables last for the command."""

    def from_local(self, table: exp.Table) -> exp.Table:
        """Copy a work table of `local` to a work table of this engine, keeping the order of its rows."""
        return table

    def to_local(self, query: exp.Query) -> exp.Query:
        """Return a query for `local` that gives the rows of this engine's query."""
        return query
