"""Where models are stored: the catalog's schema, with its tables and scoring functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from sqlglot import exp

from indb.engines.statements import Statements
from indb.engines.tables import Tables
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column

Scoring = Callable[[q.Source], tuple[exp.Select, Sequence[exp.Alias]]]
"""Takes a source. Returns a query of its columns and then the helper columns, and the outputs computed from those."""
Definitions = Mapping[str, Sequence[exp.ColumnDef]]
RowValues = Sequence[Sequence[object]]

READERS_TABLE = "readers"
"""The table in which an engine with roles lists who may see the rows of each version and each run."""
WHOLE_MODEL, OVERALL_METRICS = "definitions", "overall metrics"
"""Two special names in a list of shared tables: the model itself, and the rows of `metrics` that name no class."""


@dataclass(frozen=True)
class Origin:
    """The source that a model or run was learned from, which decides who may read it."""

    source: str
    """The name of a table; empty if no table of this database holds the rows."""
    like: exp.Table | None = None
    """A restricted table whose readers are copied, instead of looking up who may read the source now."""
    is_earlier: bool = False
    """Whether an earlier release stored it, in which case the current role may not be the one that made it."""
    related: tuple[str, ...] = ()
    """The related tables that were read too. A reader must be able to read every one."""


def is_version(name_column: str, name: str, *versions: int) -> q.Expr:
    return q.all_of([q.eq(q.column(name_column), q.literal(name)), q.one_of(q.column("version"), versions)])


def wrong_type(needed: Column, found: q.Expr) -> q.Expr:
    """Return a scoring function's error message for a column of the wrong type. `found` is that type's name."""
    return q.concat(q.literal(f'The model needs "{needed.name}" as {needed.type}, but it is '), found)


class Store(ABC):
    makes_tables_slowly = False
    """Whether making tables is slow. If it is, a learner's tables are made only when it first stores a model."""
    has_roles = False
    """Whether users can have different rights, so that indb must restrict what it stores."""
    shows_unlisted_versions = True
    """Whether the catalog's tables show rows of a version that `models` does not list."""

    def __init__(self, session: Statements, tables: Tables) -> None:
        self._session, self._tables, self._render = session, tables, session.dialect.render

    def check_writable(self) -> None:
        """Refuse a command that could not store its result, before it does the work."""
        return

    @abstractmethod
    def table(self, name: str) -> exp.Table:
        """Return the full name of an object in the catalog's schema."""

    @abstractmethod
    def insert(self, table: exp.Table, rows: RowValues) -> None:
        """Add many rows of plain Python values, in the table's column order."""

    @abstractmethod
    def objects(self) -> list[str]:
        """List the tables and views in the catalog's schema."""

    def whole_tables(self) -> list[str]:
        """List the catalog's objects, including at least every table that `create` has finished making."""
        return self.objects()

    def create(self, definitions: Definitions) -> None:
        """Make these tables, and the schema if it is missing."""
        self._create_schema()
        for name, columns in definitions.items():
            self._tables.create_empty(self.table(name), columns)

    def _create_schema(self) -> None:
        any_table = self.table("t")
        schema = exp.Table(db=any_table.args["db"], catalog=any_table.args.get("catalog"))
        self._session.rows(exp.Create(this=schema, kind="SCHEMA", exists=True))

    def transaction(self) -> AbstractContextManager[None]:
        """Open a transaction during which nobody else adds or drops a version of a model."""
        return self._session.transaction()

    def unlisted_versions(self, tables: Sequence[exp.Table]) -> list[tuple[str, int]]:
        """Return the name and version of each model that has rows in these tables, but that `models` does not list."""
        return []

    def has_unlisted_rows(self, table: exp.Table, name: str, version: int) -> bool:
        """Whether a table has rows of this unlisted version. Only an engine without transactions can leave such rows."""
        return False

    def delete_versions(self, table: exp.Table, name_column: str, name: str, versions: Sequence[int]) -> None:
        self._delete(table, is_version(name_column, name, *versions))

    def overwrite(self, table: exp.Table, rows: RowValues, where: q.Expr | None) -> None:
        """Replace the rows of one version, or all rows if `where` is None."""
        self._delete(table, where)
        self.insert(table, rows)

    def _delete(self, table: exp.Table, where: q.Expr | None) -> None:
        self._session.rows(exp.Delete(this=table, where=where and exp.Where(this=where)))

    def add_columns(self, table: exp.Table, columns: Sequence[exp.ColumnDef]) -> None:
        self._tables.add_columns(table, columns)

    def restrict(self, table: exp.Table, origin: Origin) -> None:
        """Let only those who may read the origin read this table, which holds its rows."""
        return

    def copy_policies(self, table: exp.Table, like: exp.Table) -> None:
        """Copy the row policies that users gave to `like` to a table that is about to be restricted."""
        return

    def is_maker(self, table: exp.Table | None, source: str) -> bool:
        """Whether the current role counts as a version's maker, which means that it owns the version's table. Without
        such a table, it must be able to read the source or, if that is gone, own the catalog's tables."""
        return True

    def has_other_users(self) -> bool:
        """Whether any other role has rights on the catalog's schema."""
        return False

    def create_readers(self) -> None:
        """Make READERS_TABLE."""
        return

    def guard_rows(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        """Put these tables, given with their columns, under the row security of `set_readers`. Return those that only
        another role can change."""
        return []

    def set_readers(
        self, subjects: Mapping[str, Sequence[str]], origin: Origin, lasts_with: exp.Table | None = None
    ) -> None:
        """Record who may see the rows of these versions or runs. Each maps to the tables where every role may see them.

        The record cannot be changed, unless `lasts_with` names a table and that table is dropped.
        """
        return

    def listed_subjects(self) -> set[str]:
        """Return the versions and runs whose readers have been set."""
        return set()

    def forget_readers(self, subject: str) -> None:
        return

    def write_vectors(self, table: exp.Table, write: Callable[[Dialect], object]) -> None:
        """Make the table that `stored_dialect` and `conceal_constants` read, if they need one. `write` builds the model's SQL."""
        return

    def accept_constants(self, vectors: exp.Table) -> None:
        """Let `conceal_constants` use a table of vectors that an earlier release made."""
        return

    def conceal_constants(
        self, query: exp.Select, vectors: exp.Table, kept: q.Expr | None = None
    ) -> exp.Select:
        """Rewrite a query so that its stored text shows no constant of a restricted model. `kept` is left as it is."""
        return query

    def stored_dialect(self, vectors: exp.Table) -> Dialect:
        """Return the dialect for stored views and functions, which must not disclose a model's copies of rows."""
        return self._session.dialect

    def views_on(self, names: Sequence[str]) -> list[str]:
        """List the users' views that read any of these tables, views and functions of the catalog."""
        return sorted({view.name for view in self._tables.views_on(*map(self.table, names))})

    def copy_readers(self, name: str, like: str) -> None:
        """Let whoever may read one of the catalog's tables read another."""
        return

    def create_scoring_function(
        self,
        names: Sequence[str],
        scored: Scoring,
        rehearsal: Scoring,
        needs: Sequence[Column],
        vectors: exp.Table,
    ) -> None:
        """Store or replace a function in the catalog's schema that scores any table with the needed
        columns, under each name, if the engine has such functions. `rehearsal` gives the same columns as `scored`,
        but reads no related table, which may be absent or closed to this role."""
        return

    def drop_scoring_function(self, name: str) -> None:
        return
