"""Writing each aggregate in terms of totals, which are sums and extremes that can be built up piece by piece.

Numbers are added as whole multiples of a tiny unit. Such sums are exact, so they are the same in any order and on any
number of threads, and subtracting one running total from another loses nothing.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from indb.derived.related.definition import Aggregate, Scale
from indb.derived.related.route_rows import CUTOFF, TIME, RouteRows, has_level
from indb.sqlgen import expr as q

SUM_DIGITS, MAX_SUM_UNITS = 11, 9e18
"""A sum keeps this many digits of a column's usual size. A value beyond this many units is capped, to fit a BIGINT."""
SPREAD_DIGITS, MAX_SPREAD_UNITS = 9, 1e15
"""The same for a spread, whose squares must add up within 38 digits."""

Combine = Callable[[q.Expr], q.Expr]


@dataclass(frozen=True)
class Total:
    name: str
    of_rows: q.Expr
    """The SQL aggregate that computes it from rows."""
    combine: Combine
    """The SQL aggregate that computes it from the totals of parts."""


@dataclass
class Totals:
    """Collects the totals that a route's aggregates need. Each is computed once, however many aggregates use it."""

    rows: RouteRows
    values: dict[str, q.Expr] = field(default_factory=dict)
    """The columns to read from the route's last table."""
    totals: dict[Hashable, Total] = field(default_factory=dict)
    windowed: dict[tuple[Hashable, float | None], str] = field(default_factory=dict)
    """The column that holds a total for a window, or for all earlier rows."""
    _value_names: dict[Hashable, str] = field(default_factory=dict)

    def expression(self, aggregate: Aggregate) -> q.Expr:
        """Return the aggregate as an expression of the `windowed` columns and CUTOFF."""
        window = aggregate.window
        match aggregate.function:
            case "count":
                return self._count(aggregate)
            case "share":
                return _ratio(q.coalesce(self._count(aggregate), 0.0), self._row_count(window))
            case "sum" | "mean":
                return self._sum_or_mean(aggregate)
            case "spread":
                return self._spread(aggregate)
            case "since_first" | "since_last":
                time = self._time(q.min_of if aggregate.function == "since_first" else q.max_of)
                return q.div(q.sub(CUTOFF, time), aggregate.unit)
            case _:  # an extreme, or the value of a parent, which is the greatest if its key has several rows
                extreme, value = q.min_of if aggregate.function == "min" else q.max_of, self.value(aggregate)
                return self._total((extreme, value.name), extreme(value), None, extreme)

    def last_time(self) -> q.Expr:
        return self._time(q.max_of)

    def value(self, aggregate: Aggregate) -> q.Expr:
        """Return the column of the route's rows that holds the aggregate's input."""
        assert aggregate.column is not None
        name = self._value_names.setdefault(
            (aggregate.column, aggregate.is_category, aggregate.ignores_case),
            f"input{len(self._value_names)}",
        )
        if name not in self.values:
            text = self.rows.folded if aggregate.ignores_case else self.rows.text
            read = text if aggregate.is_category else self.rows.number
            self.values[name] = read(aggregate.column)
        return q.column(name)

    def _total(
        self, what: Hashable, of_rows: q.Expr, window: float | None, combine: Combine = q.sum_of
    ) -> q.Expr:
        self.totals.setdefault(what, Total(f"part{len(self.totals)}", of_rows, combine))
        return q.column(self.windowed.setdefault((what, window), f"total{len(self.windowed)}"))

    def _time(self, extreme: Combine) -> q.Expr:
        return self._total((extreme, TIME.name), extreme(TIME), None, extreme)

    def _counted(self, what: Hashable, value: q.Expr | None, window: float | None) -> q.Expr:
        # A double holds any count exactly, and adds up faster than the wide integer that SUM would choose.
        return self._total(("count", what), q.cast(q.count(value), "DOUBLE"), window)

    def _row_count(self, window: float | None) -> q.Expr:
        return self._counted(None, None, window)

    def _count(self, aggregate: Aggregate) -> q.Expr:
        if aggregate.level is None:
            return self._row_count(aggregate.window)
        value = self.value(aggregate)
        counted = q.when(has_level(aggregate, value), 1)
        return self._counted((value.name, aggregate.level), counted, aggregate.window)

    def _sum_or_mean(self, aggregate: Aggregate) -> q.Expr:
        value, scale, window = self.value(aggregate), aggregate.scale, aggregate.window
        units, per_one = _in_units(value, scale, SUM_DIGITS, MAX_SUM_UNITS)
        total = q.div(
            q.cast(self._total(("sum", value.name, scale), q.sum_of(units), window), "DOUBLE"), per_one
        )
        if aggregate.function == "sum" and not scale.centre:
            return total
        count = self._counted(value.name, value, window)
        if aggregate.function == "sum":
            return q.add(total, q.mul(count, scale.centre))
        return q.add(_ratio(total, count), scale.centre) if scale.centre else _ratio(total, count)

    def _spread(self, aggregate: Aggregate) -> q.Expr:
        """Return the sample standard deviation. The squares are moved to the whole number just below the mean
        while they are still exact, so that nothing large is left to cancel."""
        value, scale, window = self.value(aggregate), aggregate.scale, aggregate.window
        units, per_one = _in_units(value, scale, SPREAD_DIGITS, MAX_SPREAD_UNITS)
        count = self._counted(value.name, value, window)
        total = self._total(("coarse sum", value.name, scale), q.sum_of(units), window)
        squares = self._total(("squares", value.name, scale), q.sum_of(q.mul(units, units)), window)
        mean = _wide(q.floor(_ratio(q.cast(total, "DOUBLE"), count)))
        rest = q.sub(total, q.mul(mean, _wide(count)))
        around_mean = q.cast(q.sub(squares, q.mul(mean, q.add(total, rest))), "DOUBLE")
        deviations = q.sub(around_mean, q.div(q.call("POWER", q.cast(rest, "DOUBLE"), 2), count))
        variance = q.div(q.greatest(deviations, 0.0), q.sub(count, 1))
        return q.when(q.gt(count, 1), q.div(q.call("SQRT", variance), per_one))


def _ratio(total: q.Expr, count: q.Expr) -> q.Expr:
    return q.when(q.gt(count, 0), q.div(total, count))


def _wide(whole: q.Expr) -> q.Expr:
    return q.cast(q.cast(whole, "BIGINT"), "HUGEINT")


def _in_units(value: q.Expr, scale: Scale, digits: int, max_units: float) -> tuple[q.Expr, float]:
    """Return the value's distance from the centre as a whole number of units, and the number of units in 1."""
    per_one = 10.0 ** (digits - scale.digits)
    limit = max_units / per_one
    distance = q.sub(value, scale.centre) if scale.centre else value
    capped = q.least(q.greatest(distance, -limit), limit)
    return q.when(q.not_null(value), _wide(q.floor(q.add(q.mul(capped, per_one), 0.5)))), per_one
