"""The SQL for the rows that a route leads to. Each has the KEY of its main rows and, if there is one, its TIME."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from sqlglot import exp

from indb.data.columns.matching import folded_forms
from indb.derived.related.definition import Aggregate, Hop, RelatedTable, Route
from indb.derived.related.times import cutoff_time, read_time, row_time
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import TEMPORAL, Column

KEY, TIME, CUTOFF = q.column("key"), q.column("time"), q.column("cutoff")
_LINK = "link"
"""The column that the next hop joins on."""

Reshape = Callable[[exp.Select], exp.Select]


def compared_key(hop: Hop, key: q.Expr) -> q.Expr:
    return q.cast(key, "VARCHAR") if hop.as_text else key


def in_lower_case(value: q.Expr) -> q.Expr:
    return q.call("LOWER", q.call("TRIM", q.cast(value, "VARCHAR")))


def has_level(aggregate: Aggregate, value: q.Expr) -> q.Expr:
    """Compare a value with the aggregate's level. If that ignores case, the value must be `in_lower_case`."""
    assert aggregate.level is not None
    forms = sorted(folded_forms(aggregate.level), key=str) if aggregate.ignores_case else [aggregate.level]
    return q.one_of(value, forms) if forms[1:] else q.eq(value, q.literal(forms[0]))


def is_among(value: q.Expr, query: exp.Select) -> q.Expr:
    return exp.In(this=value, query=exp.Subquery(this=query))


@dataclass(frozen=True)
class RouteRows:
    route: Route
    tables: Mapping[str, RelatedTable]
    as_of: Column | None
    dialect: Dialect

    @property
    def table(self) -> RelatedTable:
        return self.tables[self.route.table]

    @property
    def time_columns(self) -> list[Column]:
        """The --known-at columns along the route. A row is known once the last of them has passed."""
        tables = (self.tables[hop.table] for hop in self.route.hops)
        return [each.time_column for each in tables if each.known_at]

    def up_to_last_time(self) -> "RouteRows":
        """Return the route without the tables at its end that only inherit their time."""
        hops = self.route.hops
        last = max((i for i, hop in enumerate(hops) if self.tables[hop.table].known_at), default=0)
        return replace(self, route=Route(hops[: last + 1], self.route.start))

    def cutoff(self, alias: str = "t") -> q.Expr:
        """Return the main row's time, as it is compared with TIME."""
        assert self.as_of is not None
        return cutoff_time(self.dialect, self.as_of, self.time_columns, alias)

    def number(self, name: str) -> q.Expr:
        """Read a column of the route's last table as a double, which is NULL in place of NaN and infinity."""
        column = self.table.column(name)
        if column.kind in TEMPORAL:
            return read_time(self.dialect, column, "t")
        return self.dialect.finite(q.cast(q.column(name, "t"), "DOUBLE"))

    def text(self, name: str) -> q.Expr:
        return self.dialect.text(q.column(name, "t"))

    def folded(self, name: str) -> q.Expr:
        return self.dialect.text(in_lower_case(q.column(name, "t")))

    def select(
        self, values: Mapping[str, q.Expr], keys: exp.Select, reshape: Reshape | None = None
    ) -> exp.Select:
        """Return a query of KEY, TIME and these `values`, for the rows whose key is among `keys`.

        The values read the last table as `t`. `reshape` may filter the rows or add columns as soon as their TIME
        is settled, which is before any tables that inherit it have multiplied them.
        """
        hops, last_timed = self.route.hops, self.up_to_last_time().route.table
        rows = None
        for hop, following in zip(hops, [*hops[1:], None], strict=True):
            read = (
                {_LINK: compared_key(following, q.column(following.previous, "t"))} if following else values
            )
            rows = self._first_rows(hop, read, keys) if rows is None else self._joined(rows, hop, read)
            if reshape and hop.table == last_timed:
                rows = reshape(rows)
        assert rows is not None
        return rows

    def _time(self, table: RelatedTable) -> q.Expr | None:
        if table.known_at is None:
            return None
        return row_time(self.dialect, table, self.time_columns, "t")

    def _first_rows(self, hop: Hop, read: Mapping[str, q.Expr], keys: exp.Select) -> exp.Select:
        table, key = self.tables[hop.table], compared_key(hop, q.column(hop.column, "t"))
        time = self._time(table)
        columns = {KEY.name: key, **({TIME.name: time} if time else {}), **read}
        return q.select(map(q.named, columns.values(), columns), table.source, where=is_among(key, keys))

    def _joined(self, rows: exp.Select, hop: Hop, read: Mapping[str, q.Expr]) -> exp.Select:
        table = self.tables[hop.table]
        columns: dict[str, q.Expr] = {
            name: q.column(name, "earlier") for name in rows.named_selects if name != _LINK
        }
        if time := self._time(table):
            if earlier := columns.get(TIME.name):  # unlike GREATEST, this is NULL if either time is
                time = q.case([(q.gt(earlier, time), earlier), (q.le(earlier, time), time)])
            columns[TIME.name] = time
        columns |= read
        matches = q.eq(compared_key(hop, q.column(hop.column, "t")), q.column(_LINK, "earlier"))
        join = q.join(table.source, "t", matches)
        return q.select(map(q.named, columns.values(), columns), rows, alias="earlier", joins=[join])
