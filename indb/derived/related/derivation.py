"""What a model stores of its related tables, and how it computes its columns from them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self

from msgspec import Struct, structs

from indb.core.sections import Section
from indb.derived.related.definition import Aggregate, RelatedTable, Route
from indb.derived.related.describing import readable_sql, sql_section
from indb.derived.related.sql import add_aggregates, add_matches
from indb.model.derivation import Derivation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column


class Match(Struct):
    """How many of the training rows found a row along a route, in time."""

    route: Route
    label: str
    """The route in words, such as "payments" or "results by driver_id"."""
    share: float


class RelatedColumns(Derivation, kw_only=True):
    """Aggregates of related tables. The `inputs` are the main table's keys and its --as-of column."""

    tables: list[RelatedTable]
    """Every table that the SQL reads, with the columns that it reads from each."""
    aggregates: list[Aggregate]
    """The definition of each of the `names`."""
    as_of: str | None = None
    matches: list[Match] = []
    """The training rows' matches, for each route that an aggregate uses."""

    # Counts and sums grow as histories lengthen, which is no fault of the input. It would also cost a second pass.
    is_checked: ClassVar[bool] = False

    def __post_init__(self) -> None:
        own = {each.name for each in self.inputs}
        types = {each.name: each.types for each in self.tables}
        main, related = columns_read(self.aggregates, self.tables)
        is_timed = any(each.known_at for each in self.tables)
        if (
            len(self.aggregates) != len(self.names)
            or not own.issuperset(main)
            or any(not types.get(table, {}).keys() >= set(names) for table, names in related.items())
            or ((is_timed or self.as_of) and self.as_of not in own)
        ):
            raise ValueError("an aggregate of a related table is malformed")

    @property
    def as_of_column(self) -> Column | None:
        return next((each.trained_column for each in self.inputs if each.name == self.as_of), None)

    @property
    def _by_name(self) -> dict[str, RelatedTable]:
        return {each.name: each for each in self.tables}

    def values(self, steps: ScoringSteps, indexes: Sequence[int]) -> list[q.Expr]:
        return add_aggregates(
            steps, [self.aggregates[index] for index in indexes], self._by_name, self.as_of_column
        )

    def leak_name(self, index: int) -> str:
        aggregate = self.aggregates[index]
        return ".".join(filter(None, [aggregate.route.table, aggregate.column]))

    def finds_match(self, steps: ScoringSteps, routes: Sequence[Route]) -> list[q.Expr]:
        return add_matches(steps, routes, self._by_name, self.as_of_column)

    def reason_value(self, steps: ScoringSteps, index: int, chosen: q.Expr) -> q.Expr:
        value, aggregate = super().reason_value(steps, index, chosen), self.aggregates[index]
        is_text = aggregate.function == "value" and aggregate.is_category
        return steps.dialect.uncollated(value) if is_text else value

    def grows_with_time(self, index: int) -> bool:
        aggregate, timed = self.aggregates[index], {each.name for each in self.tables if each.known_at}
        has_history = any(hop.table in timed for hop in aggregate.route.hops)
        return aggregate.function == "age" or (has_history and aggregate.is_cumulative)

    def describe(self, brief: bool) -> list[Section]:
        return [] if brief else [sql_section(dict(zip(self.names, self._queries(), strict=True)))]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rows: list[list[object]] = [
            [name, each.route.table, each.function, each.column, each.level, each.window, "\n".join(lines)]
            for name, each, lines in zip(self.names, self.aggregates, self._queries(), strict=True)
        ]
        return {"related_columns": rows}

    def _queries(self) -> list[list[str]]:
        return [readable_sql(each, self._by_name, self.as_of_column) for each in self.aggregates]

    def single_row_parts(self) -> list[str]:
        # One related row can reach many main rows, so the counts of training rows cannot show that a value is safe.
        return ["values from related tables"]

    def reading(self, sources: Mapping[str, q.Source]) -> Self:
        """Return a copy that reads these sources in place of the tables so named, and the others as stored."""
        return structs.replace(self, tables=[each.read_from(sources.get(each.name)) for each in self.tables])


def columns_read(
    aggregates: Iterable[Aggregate], tables: Iterable[RelatedTable]
) -> tuple[list[str], dict[str, list[str]]]:
    """Return the main table's keys that these aggregates start from, and the columns they read from each table."""
    known_at = {each.name: each.known_at for each in tables}
    read: dict[str | None, dict[str | None, None]] = {None: {}}
    for aggregate in aggregates:
        before = None
        for hop in aggregate.route.all_hops():
            read[before][hop.previous] = None
            read.setdefault(hop.table, {}).update({hop.column: None, known_at.get(hop.table): None})
            before = hop.table
        read[before][aggregate.column] = None
    related = {table: [*filter(None, names)] for table, names in read.items() if table}
    return [*filter(None, read[None])], related
