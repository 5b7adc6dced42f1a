"""SQL that takes a model's copies of rows from a guarded table, since every role can read a stored function or view."""

from sqlglot import exp

from indb.engines.postgres.dialect import PostgresDialect
from indb.sqlgen import expr as q
from indb.sqlgen.kernel_sums import AddStep, KernelSums
from indb.sqlgen.lists import CopiedValues

OUTPUT, ITEMS = "output", "items"
Vectors = tuple[tuple[float, ...], ...]


class VectorsInTable(PostgresDialect):
    """A dialect that reads a model's copies of rows from a table, and collects the rows that this table must hold.

    Each kernel sum has a number and a row for each vector, and each list has a number and one row. The numbers follow the
    order of first use, which is the same in every query of a model.
    """

    def __init__(self, table: exp.Table, dialect: PostgresDialect) -> None:
        super().__init__(dialect.encoding, dialect.enum_type)
        self._source = q.aliased(table, "vectors")
        self._numbers: dict[str | tuple[int, Vectors], int] = {}
        self._vector_columns: list[str] = []

    def _is_number_of(self, content: str | tuple[int, Vectors]) -> q.Expr:
        return q.eq(q.column(OUTPUT, "vectors"), self._numbers.setdefault(content, len(self._numbers)))

    def kernel_sums(self, sums: KernelSums, add_step: AddStep) -> list[q.Expr]:
        self._vector_columns = max(self._vector_columns, sums.columns(), key=len)
        contents = ((index, tuple(map(tuple, rows))) for index, rows in enumerate(sums.by_output()))
        return [sums.summed_over(self._source, self._is_number_of(each)) for each in contents]

    def copied_list(self, values: CopiedValues, element: str) -> q.Expr:
        """Read a list from the table. It is stored as text, as a stored array is unpacked again for each element read."""
        where = self._is_number_of(super().copied_list(values, element).this.name)
        query = q.select([q.cast(q.column(ITEMS, "vectors"), f"{element}[]")], where=where)
        return exp.Subquery(this=q.revised(query, from_=exp.From(this=self._source)))

    @property
    def columns(self) -> list[exp.ColumnDef]:
        """The columns that the table needs for the SQL written so far."""
        kinds = dict.fromkeys([OUTPUT, *self._vector_columns], "DOUBLE") | {ITEMS: "VARCHAR"}
        return [exp.ColumnDef(this=q.name(name), kind=q.data_type(kind)) for name, kind in kinds.items()]

    @property
    def rows(self) -> list[list[object]]:
        rows, width = list[list[object]](), len(self._vector_columns)
        for content, number in self._numbers.items():
            if isinstance(content, str):
                rows.append([number, *[None] * width, content])
            else:
                rows += [[number, *vector, *[None] * (width - len(vector) + 1)] for vector in content[1]]
        return rows
