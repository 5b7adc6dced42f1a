"""Finding, making and dropping the tables and views that outlast a command."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from indb.core.errors import DataError, suggestion
from indb.engines.relation import Relation, fold_ascii_case
from indb.engines.statements import Statements
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column, column_of_type


def impossible_name(name: str, remedy: str = "Choose another name.") -> DataError:
    return DataError(f'No table can be called "{name}".', remedy)


class ForeignKey(NamedTuple):
    """A declared link of one column. Each table is given by the parts of its full name."""

    table: tuple[str, ...]
    column: str
    parent: tuple[str, ...]
    parent_column: str


class Tables(ABC):
    def __init__(self, session: Statements) -> None:
        self._session, self._render = session, session.dialect.render

    def fold_case(self, name: str) -> str:
        """Normalise a name's letter case, so that names that the engine treats as one are equal."""
        return fold_ascii_case(name)

    @abstractmethod
    def find(self, name: str | exp.Table) -> Relation | None:
        """Return the table or view of this name, qualified or not, if there is one."""

    @abstractmethod
    def names(self) -> list[str]:
        """List the tables and views outside the catalog."""

    @abstractmethod
    def destination(self, name: str) -> exp.Table:
        """Return the full name of the table to create when the user gives this name."""

    def relation(self, name: str) -> Relation:
        found = self.find(name)
        if found is None:
            raise DataError(f'There is no table or view "{name}".', suggestion(name, self.names(), "tables"))
        return found

    def foreign_keys(self) -> list[ForeignKey]:
        """List the database's foreign keys that have one column, in a fixed order."""
        return []

    def stored_reference(self, table: exp.Table, view: exp.Table) -> exp.Table:
        """Return the name by which a stored view should refer to a table."""
        return table

    def create(self, table: exp.Table, query: exp.Query, kind: str = "TABLE") -> None:
        self._session.rows(exp.Create(this=table, kind=kind, expression=query))

    def create_whole(self, table: exp.Table, query: exp.Query, kind: str = "TABLE") -> None:
        """Create a table or view so that a failure leaves nothing half written, even without transactions."""
        self.create(table, query, kind)

    def create_empty(self, table: exp.Table, columns: Sequence[exp.ColumnDef]) -> None:
        self._session.rows(exp.Create(this=exp.Schema(this=table, expressions=list(columns)), kind="TABLE"))

    def drop(self, table: exp.Table, kind: str = "TABLE") -> None:
        self._session.rows(exp.Drop(tables=[table], kind=kind, exists=True))

    def comment(self, table: exp.Table, text: str, kind: str = "TABLE") -> None:
        self._session.rows(exp.Comment(this=table, kind=kind, expression=q.literal(text)))

    def rename(self, table: exp.Table, name: str, kind: str = "TABLE") -> None:
        self._session.rows(exp.Alter(this=table, kind=kind, actions=[exp.AlterRename(this=q.table(name))]))

    def add_columns(self, table: exp.Table, columns: Sequence[exp.ColumnDef]) -> None:
        for column in columns:
            self._session.rows(exp.Alter(this=table, kind="TABLE", actions=[column.copy()]))

    @abstractmethod
    def replace(self, existing: Relation, query: exp.Query, kind: str = "TABLE") -> None:
        """Give a table or view the rows of a query, which may read it. Call this inside a transaction. It keeps whatever
        is attached, such as indexes and grants, or else raises an error."""

    def views_on(self, *tables: exp.Table) -> list[exp.Table]:
        """List the users' views that may read these tables or functions, if the engine does not protect such views itself."""
        return []

    def mismatched_columns(
        self, source: q.Source, brought: Sequence[Column], held: Sequence[Column]
    ) -> list[str]:
        """List the columns that only one side has or, failing that, those whose new values the stored type would change."""
        new, old = ({self.fold_case(column.name): column for column in side} for side in (brought, held))
        if unmatched := sorted((new | old)[name].name for name in new.keys() ^ old.keys()):
            return unmatched
        return sorted(each.name for name, each in new.items() if not self._fits(source, each, old[name]))

    def widen(self, existing: Relation, held: Column, source: q.Source, brought: Column) -> bool:
        """Change a stored column to a type that also holds the new values. Return False if every type would change a value."""
        value: q.Expr = q.column(held.name)
        types = ["VARCHAR" if brought.kind == "text" else brought.type]
        is_empty = not self._session.rows(q.select([1], existing.table, where=q.not_null(value), limit=1))
        if {held.kind, brought.kind} <= set(NUMERIC):
            types.append("DOUBLE")
        elif not is_empty and not held.kind == brought.kind == "text":
            return False
        for wider in (column_of_type(held.name, each) for each in types):
            if self._fits(existing.table, held, wider) and self._fits(source, brought, wider):
                using = q.cast(exp.Null() if is_empty else value, wider.type)
                change = exp.AlterColumn(this=q.name(held.name), dtype=q.data_type(wider.type), using=using)
                self._session.rows(exp.Alter(this=existing.table, kind="TABLE", actions=[change]))
                return True
        return False

    def _fits(self, source: q.Source, column: Column, held: Column) -> bool:
        if column.type == held.type:
            return True
        value = q.column(column.name)
        changed = q.not_null(value)
        if column.kind == held.kind or {column.kind, held.kind} <= set(NUMERIC):
            back = self._converted(self._converted(value, held.type), column.type)
            changed = q.all_of([changed, q.negated(q.coalesce(q.eq(back, value), False))])
        return not self._session.rows(q.select([1], source, where=changed, limit=1))

    def _converted(self, value: q.Expr, type_name: str) -> q.Expr:
        """Cast the value to another type, or to NULL if that type cannot hold it."""
        return q.try_cast(value, type_name)
