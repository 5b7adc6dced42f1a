"""Each aggregate as a short query that a person can read, for `show` and the report.

The queries run on DuckDB and PostgreSQL, and the tests compare their values with the scorer's. The scorer does not use
them, because they would read a busy key's rows again for each main row.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.generators.duckdb import DuckDBGenerator

from indb.core.sections import Section
from indb.data.columns.edges import DAY
from indb.data.columns.moments import MOMENTS
from indb.derived.related.definition import Aggregate, Hop, RelatedTable, Route
from indb.derived.related.route_rows import has_level, in_lower_case
from indb.derived.related.times import MAX_ZONE_OFFSET, zones_differ
from indb.engines.relation import table_of
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column, is_zoned

MAIN = "this"
"""The alias of the row that is being scored."""
_INTERVAL_UNITS = {DAY: "DAY", 3_600: "HOUR", 60: "MINUTE", 1: "SECOND"}
_FUNCTIONS = {"mean": "AVG", "min": "MIN", "max": "MAX", "spread": "STDDEV_SAMP"}


def sql_section(queries: Mapping[str, Sequence[str]]) -> Section:
    """Return a section with the lines of each column's query, under the column's name."""
    lines = [f'-- The row that is being scored is called "{MAIN}".']
    for name, query in queries.items():
        lines += ["", f"-- {name}", *query]
    return Section("Columns from related tables", lines, preformatted=True)


def readable_sql(aggregate: Aggregate, tables: Mapping[str, RelatedTable], as_of: Column | None) -> list[str]:
    """Return the lines of a query that gives the aggregate for the row `MAIN`."""
    query = _RouteQuery(aggregate.route, tables, as_of).select(aggregate).transform(_unquoted)
    source = " ".join(_text(each) for each in [query.args["from_"], *(query.args.get("joins") or [])])
    where = query.args["where"].this
    first, *others = where.flatten(unnest=False) if isinstance(where, exp.And) else [where]
    ending = " ".join(_text(query.args[key]) for key in ("order", "limit") if query.args.get(key))
    lines = [f"SELECT {_text(query.expressions[0])} {source}", f"WHERE {_text(first)}"]
    return [*lines, *(f"  AND {_text(each)}" for each in others), *filter(None, [ending])]


def _text(node: q.Expr) -> str:
    return node.sql("postgres").strip()


def _unquoted(node: q.Expr) -> q.Expr:
    is_plain = isinstance(node, exp.Identifier) and re.fullmatch("[a-z][a-z0-9_]*", node.name)
    if is_plain and node.name not in DuckDBGenerator.RESERVED_KEYWORDS:
        return exp.Identifier(this=node.name, quoted=False)
    return node


def _interval(seconds: float) -> q.Expr:
    unit = next((each for each in _INTERVAL_UNITS if seconds % each == 0), 1)
    return exp.Interval(this=q.literal(f"{seconds / unit:g}"), unit=exp.Var(this=_INTERVAL_UNITS[unit]))


def _number(value: float) -> q.Expr:
    return q.literal(int(value) if value == int(value) else value)


def _delay(column: Column, delay: float) -> q.Expr:
    """Return what to add to a time. A date stays a date if whole days are added as a number."""
    return (
        _interval(delay)
        if column.kind == "timestamp"
        else _number(delay / DAY if column.kind == "date" else delay)
    )


def _in_utc(column: Column, value: q.Expr) -> q.Expr:
    return (
        exp.Paren(this=exp.AtTimeZone(this=value, zone=q.literal("UTC"))) if is_zoned(column.type) else value
    )


def _are_days(times: Sequence[Column]) -> bool:
    return all(each.kind == "date" for each in times)


@dataclass(frozen=True)
class _RouteQuery:
    route: Route
    tables: Mapping[str, RelatedTable]
    as_of: Column | None

    def select(self, aggregate: Aggregate) -> exp.Select:
        first, *others = hops = self.route.hops
        joins = [
            exp.Join(this=self._table(hop), on=self._link(hop, self._column(before.table, hop.previous)))
            for before, hop in zip(hops, others, strict=False)
        ]
        conditions = [self._link(first, self._start_key()), *self._time_conditions(aggregate.window)]
        if aggregate.function == "count" and aggregate.level is not None:
            conditions.append(self._has_level(aggregate))
        order = []
        if self._times and aggregate.function in ("value", "age", "key"):
            order = [q.descending(self._time()), q.descending(self._input(aggregate))]
        query = q.select(
            [self._value(aggregate)],
            joins=joins,
            where=q.all_of(conditions),
            order_by=order,
            limit=1 if order else None,
        )
        return q.revised(query, from_=exp.From(this=self._table(first)))

    def _value(self, aggregate: Aggregate) -> q.Expr:
        match aggregate.function:
            case "count":
                return q.count()
            case "share":
                return q.call("AVG", q.when(self._has_level(aggregate), 1, 0))
            case "sum":
                return q.coalesce(q.sum_of(self._number(aggregate)), 0)
            case "mean" | "min" | "max" | "spread":
                return q.call(_FUNCTIONS[aggregate.function], self._number(aggregate))
            case "since_first" | "since_last":
                extreme = q.min_of if aggregate.function == "since_first" else q.max_of
                return self._time_since(extreme(self._time()), [*self._times.values()], aggregate.unit)
            case "age":
                column = self._input_column(aggregate)
                time = _in_utc(column, self._input(aggregate))
                return q.when(
                    q.lt(time, self._cutoff([column])), self._time_since(time, [column], aggregate.unit)
                )
            case "value" | "key":
                return self._input(aggregate)

    def _alias(self, table: str) -> str:
        """Return the table's own name, or a longer one if that would not tell it from the other tables."""
        name = self.tables[table].parts[-1]
        is_shared = name == MAIN or sum(each.parts[-1] == name for each in self.tables.values()) > 1
        return "_".join(["related", *self.tables[table].parts]) if is_shared else name

    def _table(self, hop: Hop) -> q.Expr:
        table, alias = self.tables[hop.table], self._alias(hop.table)
        source = table_of(table.short_parts)
        return source if alias == table.parts[-1] else q.aliased(source, alias)

    def _column(self, table: str, name: str) -> q.Expr:
        return q.column(name, self._alias(table))

    def _input_column(self, aggregate: Aggregate) -> Column:
        assert aggregate.column is not None
        return self.tables[self.route.table].column(aggregate.column)

    def _input(self, aggregate: Aggregate) -> q.Expr:
        return self._column(self.route.table, self._input_column(aggregate).name)

    def _number(self, aggregate: Aggregate) -> q.Expr:
        is_boolean = self._input_column(aggregate).kind == "boolean"
        return q.cast(self._input(aggregate), "INTEGER") if is_boolean else self._input(aggregate)

    def _has_level(self, aggregate: Aggregate) -> q.Expr:
        value, is_text = self._input(aggregate), self._input_column(aggregate).kind == "text"
        if aggregate.ignores_case:
            is_plain = self._input_column(aggregate).type == "VARCHAR"
            return has_level(
                aggregate, q.call("LOWER", q.call("TRIM", value)) if is_plain else in_lower_case(value)
            )
        return has_level(aggregate, value if is_text else q.cast(value, "TEXT"))

    def _link(self, hop: Hop, previous: q.Expr) -> q.Expr:
        keys = [self._column(hop.table, hop.column), previous]
        return q.eq(*(q.cast(each, "TEXT") if hop.as_text else each for each in keys))

    def _start_key(self) -> q.Expr:
        start, name = self.route.start, self.route.hops[0].previous
        if start is None:
            return q.column(name, MAIN)
        return exp.Subquery(
            this=_RouteQuery(start, self.tables, self.as_of).select(Aggregate(start, "key", name))
        )

    @property
    def _times(self) -> dict[str, Column]:
        """The --known-at column of each table on the route that has one."""
        tables = (self.tables[hop.table] for hop in self.route.hops)
        return {each.name: each.time_column for each in tables if each.known_at}

    def _row_times(self) -> list[q.Expr]:
        """Return when each part of a row became known. Among timestamps, a day stands for its end."""
        are_days, times = _are_days([*self._times.values()]), []
        for table, column in self._times.items():
            stored = self.tables[table].column(column.name)
            time = _in_utc(stored, self._column(table, column.name))
            if self.tables[table].holds_days:
                time = q.cast(
                    q.add(time, _interval(MAX_ZONE_OFFSET)) if is_zoned(stored.type) else time, "DATE"
                )
            if delay := self.tables[table].delay:
                time = q.add(time, _delay(column, delay))
            times.append(q.add(time, _interval(DAY)) if column.kind == "date" and not are_days else time)
        return times

    def _time(self) -> q.Expr:
        return q.greatest(*self._row_times())

    def _cutoff(self, times: Sequence[Column]) -> q.Expr:
        assert self.as_of is not None
        cutoff = _in_utc(self.as_of, q.column(self.as_of.name, MAIN))
        if zones_differ(self.as_of, times):
            return self._floored(q.sub(cutoff, _interval(MAX_ZONE_OFFSET)), times)
        return cutoff if self.as_of.kind == "date" else self._floored(cutoff, times)

    def _floored(self, cutoff: q.Expr, times: Sequence[Column]) -> q.Expr:
        return q.cast(cutoff, "DATE") if _are_days(times) else cutoff

    def _time_conditions(self, window: float | None) -> list[q.Expr]:
        if not (times := [*self._times.values()]):
            return []
        cutoff = self._cutoff(times)
        conditions: list[q.Expr] = [exp.LT(this=each, expression=cutoff) for each in self._row_times()]
        if window is not None:
            length = _interval(window) if times[0].kind in MOMENTS else _number(window)
            conditions.append(exp.GTE(this=self._time(), expression=q.sub(cutoff, length)))
        return conditions

    def _time_since(self, time: q.Expr, times: Sequence[Column], unit: float) -> q.Expr:
        cutoff = self._cutoff(times)
        if times[0].kind not in MOMENTS or (_are_days(times) and unit == DAY):
            return q.sub(cutoff, time)
        seconds = exp.Extract(this=exp.Var(this="EPOCH"), expression=q.sub(q.cast(cutoff, "TIMESTAMP"), time))
        return exp.Div(this=seconds, expression=_number(unit), typed=True)
