"""What a model stores of its related tables, and how it computes its columns from them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self

from msgspec import Struct, structs
from sqlglot import exp

from indb.core.sections import Section
from indb.derived.related.definition import Aggregate, RelatedTable, Route
from indb.derived.related.describing import readable_sql, sql_section
from indb.derived.related.route_rows import KEY, RouteRows
from indb.derived.related.sql import add_aggregates, add_keys, add_matches
from indb.model.derivation import Ageing, AgeingKind, Derivation, Sharing
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column

_AGEING: dict[str, AgeingKind] = {
    "count": "total", "sum": "total", "max": "highest", "min": "lowest", "mean": "average", "share": "average",
    "spread": "spread", "age": "age", "since_first": "age", "since_last": "recency",
}  # fmt: skip


class TimeFaults(Struct):
    """The shares of a key's rows that have no time, and that repeat the time of another. They are means over keys."""

    keys: int
    missing: float
    repeated: float
    silence: float | None = None
    """For nearly all main rows, the table had a new row within this long before their --as-of."""


class Match(Struct):
    """How many of the training rows found a row along a route, in time."""

    route: Route
    label: str
    """The route in words, such as "payments" or "results by driver_id"."""
    share: float
    is_single: bool = False
    """Whether no training row could have more than one row along the route."""
    times: TimeFaults | None = None
    """For a route of one link to a table that has a time."""


class RelatedColumns(Derivation, kw_only=True):
    """Aggregates of related tables. The `inputs` are the main table's keys and its --as-of column."""

    tables: list[RelatedTable]
    """Every table that the SQL reads, with the columns that it reads from each."""
    aggregates: list[Aggregate]
    """The definition of each of the `names`."""
    as_of: str | None = None
    matches: list[Match] = []
    """The training rows' matches, for each route that an aggregate uses."""

    # The SQL reads the main rows several times, so `check_related` checks these columns, on a stored sample.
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
        aggregate = self.aggregates[index]
        return aggregate.function == "age" or (self.is_timed(aggregate.route) and aggregate.is_cumulative)

    def ageing(self, index: int) -> Ageing | None:
        aggregate, as_of = self.aggregates[index], self.as_of_column
        kind = _AGEING.get(aggregate.function)
        if aggregate.window is not None:
            kind = "window" if kind == "total" else None
        is_timed = kind == "age" or self.is_timed(aggregate.route)
        return Ageing(kind, as_of, aggregate.unit) if kind and as_of and is_timed else None

    def sharing(self, index: int) -> Sharing | None:
        aggregate, as_of = self.aggregates[index], self.as_of_column
        has_history = aggregate.function in ("sum", "mean", "share", "spread", "min", "max")
        if not (as_of and self.is_timed(aggregate.route) and (aggregate.window or has_history)):
            return None
        return Sharing(aggregate.route.all_hops()[0].previous, as_of, aggregate.window)

    def history_lengths(self, steps: ScoringSteps, indexes: Sequence[int]) -> dict[str, q.Expr]:
        routes = {self.names[index]: self.aggregates[index].route for index in indexes}
        if not (timed := list(dict.fromkeys(filter(self.is_timed, routes.values())))):
            return {}
        firsts = [Aggregate(route, "since_first") for route in timed]
        lengths = dict(
            zip(timed, add_aggregates(steps, firsts, self._by_name, self.as_of_column), strict=True)
        )
        return {name: lengths[route] for name, route in routes.items() if route in lengths}

    def is_timed(self, route: Route) -> bool:
        return any(self._by_name[hop.table].known_at for hop in route.hops)

    def repeated_keys(self, main: q.Source, dialect: Dialect, route: Route) -> exp.Select:
        """Return a query of the keys of these main rows that have several rows along a route."""
        steps = ScoringSteps(main, dialect)
        [key] = add_keys(steps, [route], self._by_name, self.as_of_column)
        rows = RouteRows(route, self._by_name, self.as_of_column, dialect).select(
            {}, q.select([key], steps.query)
        )
        sizes = q.select([KEY, q.named(q.count(), "size")], rows, group_by=[KEY])
        return q.select([KEY], sizes, where=q.gt(q.column("size"), 1))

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
