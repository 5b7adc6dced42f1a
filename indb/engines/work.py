"""Work tables: the intermediate results of one command, and the bulk operations on them."""

import itertools
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from sqlglot import exp

from indb.core.arrays import Array, Floats
from indb.core.errors import DatabaseError
from indb.engines.grid import GRID_FROM_ROWS
from indb.engines.grouping import CodedColumn, GroupByEach
from indb.engines.relation import Relation
from indb.engines.statements import Statements
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column

COLUMN_INDEX, COUNT = q.column("column_index"), q.column("count")

JoinedTable = tuple[q.Source, q.Expr]
"""A small table, and the condition that joins it."""
KeyedValues = Mapping[str, Array]
"""A small lookup table, as arrays of finite numbers by column name. The first column holds distinct integer keys."""


class WorkTables(ABC):
    columns_named_anyway = 0
    """Up to this many columns, a statement should mention them all, needed or not, so that the engine reuses its
    compiled code."""

    def __init__(self, session: Statements) -> None:
        self._session, self._render = session, session.dialect.render
        prefix = f"{HELPER_PREFIX}{secrets.token_hex(4)}_"
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._tracked: dict[str, exp.Table] = {}

    def _track(self, table: exp.Table) -> exp.Table:
        self._tracked[table.name] = table
        return table

    def holds(self, source: q.Source) -> bool:
        """Whether this is one of the work tables."""
        return isinstance(source, exp.Table) and self._tracked.get(source.name) is source

    @contextmanager
    def dropping_new_tables(self) -> Iterator[None]:
        earlier = set(self._tracked)
        try:
            yield
        finally:
            for name, table in reversed(self._tracked.copy().items()):
                if name not in earlier:
                    self.discard(table)

    def discard(self, table: exp.Table) -> None:
        self._tracked.pop(table.name, None)
        with suppress(DatabaseError):  # it then disappears with the failed transaction or the lost session
            self._drop(table)

    @abstractmethod
    def _drop(self, table: exp.Table) -> None: ...

    @abstractmethod
    def create(self, query: exp.Query) -> exp.Table:
        """Keep a query's rows until the enclosing `scratch` ends."""

    def next_pass(self, table: exp.Table, query: exp.Query) -> exp.Table:
        """Replace a work table by a query that reads it, as each pass of an iteration does."""
        made = self.create(query)
        self.discard(table)
        return made

    def size(self, table: exp.Table) -> int:
        """Count the rows of a work table that has just been created."""
        [(count,)] = self._session.rows(q.select([q.count()], table))
        return int(count)

    @abstractmethod
    def upload(self, columns: Mapping[str, Array]) -> exp.Table:
        """Make a small work table from arrays of numbers. NaN arrives as NULL."""

    @abstractmethod
    def update(
        self, table: exp.Table, values: Mapping[str, q.Expr], using: JoinedTable | None = None
    ) -> exp.Table:
        """Set columns of a work table, and return the table that now holds its rows.

        With `using`, only rows that the condition matches to a row of that small table change. The two
        tables share no column name.
        """

    def update_by_key(
        self, table: exp.Table, values: Mapping[str, q.Expr], key: str, plan: KeyedValues
    ) -> exp.Table:
        """Update the rows whose `key` is in the first column of `plan`. The new values may read its other columns."""
        with self.small_table(plan, table) as small:
            return self.update(table, values, (small, q.eq(q.column(key), q.column(next(iter(plan))))))

    @abstractmethod
    def batches(self, table: exp.Table, columns: Sequence[str], size: int) -> Iterator[list[Array]]:
        """Yield all rows of a work table, at most `size` at a time, as one array for each column."""

    def snapshot(self, relation: Relation, columns: Sequence[Column], where: q.Expr | None) -> exp.Table:
        """Return a table of these rows, with at least these columns, that does not change during the command."""
        return self.create(relation.select((q.column(column.name) for column in columns), where))

    @contextmanager
    def small_table(self, columns: Mapping[str, Array], joined_to: exp.Table) -> Iterator[q.Source]:
        """Turn arrays of finite numbers into a source, for one statement that joins them to a work table."""
        if self._joins_faster_uploaded(joined_to):
            yield (table := self.upload(columns))
            self.discard(table)
        else:
            as_list = self._session.dialect.constant_list
            yield q.select(q.named(q.call("unnest", as_list(columns[key].tolist())), key) for key in columns)

    def _joins_faster_uploaded(self, joined_to: exp.Table) -> bool:
        return False

    def expect_size(self, values: int) -> None:
        """Tell the engine that the rest of this scope works on a table of about this many values."""
        return

    def joins_as_written(self) -> AbstractContextManager[None]:
        """Keep joins in their written order, for statements that join many small tables to a large one."""
        return nullcontext()

    def grouping_by_numbers(self, count: int) -> AbstractContextManager[None]:
        """Tell the engine that the block's statements group large tables by whole numbers below `count`."""
        return nullcontext()

    def append(self, table: exp.Table, query: exp.Query) -> exp.Table:
        """Add rows to a work table, and return the table that now holds them."""
        self._session.rows(exp.Insert(this=table, expression=query))
        return table

    def binned_table(self, query: exp.Select, edges: Mapping[str, Floats], rows: int) -> exp.Table:
        """Store a query of about `rows` rows, with each column named in `edges` replaced by its bin code."""
        return self._binned(query, edges) if rows < GRID_FROM_ROWS else self._binned_large(query, edges)

    def _binned(self, query: exp.Select, edges: Mapping[str, Floats]) -> exp.Table:
        dialect = self._session.dialect
        codes = {
            name: q.named(dialect.code(dialect.bin_code(q.column(name), each), len(each) + 1), name)
            for name, each in edges.items()
        }
        return self.create(q.select((codes.get(name, q.column(name)) for name in query.named_selects), query))

    def _binned_large(self, query: exp.Select, edges: Mapping[str, Floats]) -> exp.Table:
        return self._binned(query, edges)

    def group_by_each(
        self,
        table: exp.Table,
        columns: Sequence[CodedColumn],
        key: q.Expr,
        measures: Sequence[q.Expr],
        where: q.Expr | None,
        rows: int,
    ) -> list[Array]:
        """Group about `rows` rows of a work table by `key` and by each column in turn. The key is from 0, and never NULL.

        Returns arrays of shape (groups,): the cell, then each measure. With all the columns' codes numbered end to end, a
        cell is key * (total number of codes) + (the code's number).
        """
        return self._run_grouping(GroupByEach(table, columns, key, measures, where), rows)

    @abstractmethod
    def _run_grouping(self, grouping: GroupByEach, rows: int) -> list[Array]: ...

    def stacked(self, source: q.Source, values: Sequence[q.Expr]) -> exp.Select:
        """Unpivot these values into a query of `column_index`, from 0, and `value`.

        The values share a type. An expression over the result is planned once, not once for each column.
        """
        indexes = self._session.dialect.constant_list(list(range(len(values))))
        lists = {"column_index": indexes, "value": exp.Array(expressions=list(values))}
        return q.select((q.named(q.call("unnest", each), name) for name, each in lists.items()), source)

    def _counts_faster_stacked(self, source: q.Source) -> bool:
        return False

    def value_counts(self, source: q.Source, values: Sequence[q.Expr]) -> exp.Query:
        """Count each non-NULL value of these expressions of one type, as a query of COLUMN_INDEX, `value` and COUNT."""
        value, count = q.column("value"), q.named(q.count(), COUNT.name)
        if self._counts_faster_stacked(source):
            keys, rows = [COLUMN_INDEX, value], self.stacked(source, values)
            return q.select([*keys, count], rows, where=q.not_null(value), group_by=keys)

        def branch(index: int, expression: q.Expr) -> exp.Select:
            rows = q.select([q.named(expression, value.name)], source)
            columns = [q.named(index, COLUMN_INDEX.name), value, q.named(q.count(value), COUNT.name)]
            # NULL is dropped after grouping, because a filter on the value would compute it a second time.
            return q.select([q.star()], q.select(columns, rows, group_by=[value]), where=q.gt(COUNT, 0))

        return q.union_all([branch(*each) for each in enumerate(values)])
