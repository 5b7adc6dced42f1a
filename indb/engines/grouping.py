"""Four ways to write `WorkTables.group_by_each`, which builds all the columns' histograms in one query."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.lists import Lists

GROUP = q.column("group")


@dataclass(frozen=True)
class CodedColumn:
    name: str
    codes: int
    """The number of codes. The column's values run from 0 to one less than this."""
    condition: q.Expr | None = None
    """The condition for a row to be grouped by this column. None means every row."""


def _read_by(values: Iterable[q.Expr | None]) -> list[q.Expr]:
    names = (column.name for value in values if value is not None for column in value.find_all(exp.Column))
    return [q.column(name) for name in dict.fromkeys(names)]


@dataclass(frozen=True)
class GroupByEach:
    table: exp.Table
    columns: Sequence[CodedColumn]
    key: q.Expr
    measures: Sequence[q.Expr]
    where: q.Expr | None

    def _cells(self, key: q.Expr) -> list[tuple[CodedColumn, q.Expr]]:
        """Pair each column with the expression for a row's cell in it."""
        *offsets, width = accumulate((column.codes for column in self.columns), initial=0)
        start = q.mul(q.cast(key, "BIGINT"), width)
        return [
            (column, q.add(q.add(start, offset), q.column(column.name)))
            for column, offset in zip(self.columns, offsets, strict=True)
        ]

    def _aggregate(
        self, cell: q.Expr, rows: q.Source, groups: Sequence[q.Expr], where: q.Expr | None
    ) -> exp.Select:
        figures = (q.named(measure, f"measure{index}") for index, measure in enumerate(self.measures))
        return q.select([q.named(cell, "cell"), *figures], rows, where=where, group_by=groups)

    def keyed_rows(self) -> exp.Select:
        """Select the rows and columns that the grouping reads, with the key as GROUP."""
        inputs = _read_by([*self.measures, *(column.condition for column in self.columns)])
        codes = (q.column(column.name) for column in self.columns)
        return q.select([q.named(self.key, GROUP.name), *inputs, *codes], self.table, where=self.where)

    def by_union(self) -> exp.Query:
        """Write a union with one GROUP BY for each column."""

        def branch(column: CodedColumn, cell: q.Expr) -> exp.Select:
            where = (self.where or column.condition) and q.all_of([self.where, column.condition])
            return self._aggregate(cell, self.table, [q.column(column.name), self.key], where)

        return q.union_all([branch(*each) for each in self._cells(self.key)])

    def _codes(self) -> list[q.Expr]:
        """Return each column's code, which is NULL for the rows that are not grouped by that column."""
        return [
            q.column(each.name) if each.condition is None else q.when(each.condition, q.column(each.name))
            for each in self.columns
        ]

    def by_exploding(self, lists: Lists, hint: exp.Hint) -> exp.Query:
        """Write one GROUP BY over a row for each row and column, for Spark. The hint applies to `keyed_rows`."""
        *offsets, width = accumulate((column.codes for column in self.columns), initial=0)
        start, index, code, cell = map(q.column, ("start", "index", "code", "cell"))
        exploded = q.call("posexplode", lists.of(self._codes()))
        spread = exp.Aliases(this=exploded, expressions=[q.name(index.name), q.name(code.name)])
        inputs = _read_by(self.measures)
        keyed = q.revised(replace(self, key=q.mul(self.key, width)).keyed_rows(), hint=hint)
        long = q.select([q.named(GROUP, start.name), spread, *inputs], keyed)
        number = q.add(q.add(start, q.call("get", lists.constant(offsets), index)), code)
        cells = q.select([q.named(number, cell.name), *inputs], long, where=q.not_null(code))
        return self._aggregate(cell, cells, [cell], None)

    def by_crossing(self, lists: Lists, branches: int) -> exp.Query:
        """Write a GROUP BY like `by_exploding`, but repeat the rows by a cross join, which copies nothing on DuckDB.

        The columns are dealt out to the branches of a union, which can run side by side.
        """
        *offsets, width = accumulate((column.codes for column in self.columns), initial=0)
        hands = [slice(first, None, branches) for first in range(min(branches, len(self.columns)))]
        return q.union_all(
            [
                replace(self, columns=self.columns[hand])._crossed(lists, offsets[hand], width)
                for hand in hands
            ]
        )

    def _crossed(self, lists: Lists, offsets: list[int], width: int) -> exp.Select:
        start, codes, index, offset, cell = map(q.column, ("start", "codes", "index", "offset", "cell"))
        listed = self._codes()
        inputs = _read_by(self.measures)
        own = {start.name: q.mul(q.cast(self.key, "BIGINT"), width), codes.name: lists.of(listed)}
        rows = q.select([*map(q.named, own.values(), own), *inputs], self.table, where=self.where)
        indexes = q.select(
            q.named(q.call(lists.UNNEST, lists.constant(numbers)), column.name)
            for column, numbers in ((index, list(range(1, len(listed) + 1))), (offset, offsets))
        )
        number = q.add(q.add(start, offset), lists.element(codes, index))
        long = q.select([q.named(number, cell.name), *inputs], rows, joins=[q.join(indexes, "indexes")])
        is_partial = any(each.condition is not None for each in self.columns)
        return self._aggregate(cell, long, [cell], q.not_null(cell) if is_partial else None)

    def by_sets(self, max_columns: int) -> exp.Query:
        """Write a union of scans, each with GROUPING SETS for up to `max_columns` columns that share a condition."""
        scans: list[list[tuple[CodedColumn, q.Expr]]] = []
        for column, cell in self._cells(GROUP):
            has_room = bool(scans) and len(scans[-1]) < max_columns
            if not has_room or scans[-1][0][0].condition is not column.condition:
                scans.append([])
            scans[-1].append((column, cell))

        def scan(own: Sequence[CodedColumn], cells: Sequence[q.Expr]) -> exp.Select:
            sets = [exp.Tuple(expressions=[GROUP, q.column(column.name)]) for column in own]
            rows = replace(self, columns=own, where=q.all_of([self.where, own[0].condition])).keyed_rows()
            # Outside its own set a column is NULL, and so is its cell.
            return self._aggregate(q.coalesce(*cells), rows, [exp.GroupingSets(expressions=sets)], None)

        return q.union_all([scan(*zip(*each, strict=True)) for each in scans])
