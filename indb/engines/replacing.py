"""Replacing a table or view by swapping names, so that what users attached to it survives and a failure loses nothing."""

import secrets
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from sqlglot import exp

from indb.core.errors import DatabaseError, DataError, listed
from indb.engines.relation import Relation, parts_of, table_of
from indb.engines.tables import Tables
from indb.sqlgen import expr as q

SWAP_PREFIX = "indb_passing_"
"""The prefix of a table's name during a swap. Spark would hide a folder whose name began with an underscore."""
ELSEWHERE = "Write to another name."


def unused_name_beside(table: exp.Table) -> exp.Table:
    """Return an unused name in the same schema as the table."""
    return table_of([*parts_of(table)[:-1], f"{SWAP_PREFIX}{secrets.token_hex(6)}"])


class SwappedTables(Tables):
    def replace(self, existing: Relation, query: exp.Query, kind: str = "TABLE") -> None:
        with self._staged(existing.table, query, kind) as successor:
            attached = self._attachments(existing, successor) if existing.form == "table" else []
            if not attached:
                self._swap(existing, successor, kind)
                return
            has, remedy = f"{existing.label} has {listed(attached)}", f"{ELSEWHERE} Or drop it first."
            if kind == "VIEW":
                raise DataError(f"{has}, which a view cannot keep.", remedy)
            new_columns = self._session.columns(successor)
            if differing := self.mismatched_columns(successor, new_columns, existing.columns):
                raise DataError(f"{has}, and the new rows differ from it in: {listed(differing)}.", remedy)
            try:
                self._refill(existing.table, successor)
            except DatabaseError as error:
                cause = f"{has}, and does not take the new rows. {error.cause}"
                raise DatabaseError(cause, remedy) from error

    def _swap(self, existing: Relation, successor: exp.Table, kind: str) -> None:
        """Give the successor the table's name. A failure is undone by hand, as indb may have no transaction of its own."""
        table, old_kind, aside = existing.table, existing.form.upper(), unused_name_beside(existing.table)
        columns = self._session.columns(successor)
        readers = [] if columns == existing.columns else self.views_on(table)
        working = [view for view in readers if not self._read_error(view)]
        self._copy_comments(existing, successor, kind)
        self._session.before_change()
        with ExitStack() as undo:
            self.rename(table, aside.name, old_kind)
            undo.callback(self.rename, aside, table.name, old_kind)
            self.rename(successor, table.name, kind)
            undo.callback(self.rename, table, successor.name, kind)
            if kind == "VIEW" and self._read_error(table):
                cause = f"The new view would read itself, because its source reads {existing.label}."
                raise DataError(cause, ELSEWHERE)
            for view in working:
                if fault := self._read_error(view):
                    cause = f"The view {view.name} reads {existing.label}, and would stop working. {fault}"
                    raise DataError(cause, f"{ELSEWHERE} Or change that view first.")
            undo.pop_all()
        self.drop(aside, old_kind)

    @contextmanager
    def _staged(self, table: exp.Table, query: exp.Query, kind: str = "TABLE") -> Iterator[exp.Table]:
        """Store the query under a temporary name in the table's schema. It is dropped at the end unless it was renamed."""
        successor = unused_name_beside(table)
        try:
            self.create(successor, query, kind)
            yield successor
        finally:
            with suppress(DatabaseError):  # in an aborted transaction, the rollback drops it
                self.drop(successor, kind)

    @abstractmethod
    def _attachments(self, existing: Relation, successor: exp.Table) -> list[str]:
        """List what a table has that its successor cannot be given, such as "an index"."""

    def _refill(self, table: exp.Table, successor: exp.Table) -> None:
        """Exchange a table's rows for those of another with the same column names."""
        self._session.rows(exp.Delete(this=table))
        names = [q.name(column.name) for column in self._session.columns(successor)]
        rows = q.select([q.star()], successor)
        self._session.rows(exp.Insert(this=exp.Schema(this=table, expressions=names), expression=rows))

    def _copy_comments(self, existing: Relation, successor: exp.Table, kind: str) -> None:
        """Copy the comment to the successor. Subclasses also copy column comments and table properties."""
        if existing.comment:
            self.comment(successor, existing.comment, kind)

    def _read_error(self, view: exp.Table) -> str:
        """Return why a view cannot be read, or an empty string if it can."""
        try:
            self._session.columns(view)
        except DatabaseError as error:
            return error.cause
        return ""
