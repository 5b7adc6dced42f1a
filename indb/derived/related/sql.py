"""The SQL that computes aggregates of related rows. Training and every form of scoring use it, on every engine.

Joining each main row to all the earlier rows of its key would explode where a key is busy. Instead:

1. The *bounds* of a key are the cutoffs of its main rows, and the starts of their windows.
2. Each related row goes to the first bound after its time, and the rows of each bound are totalled.
3. Running totals along the bounds give the totals of all the rows before each one.
4. A window's total is the difference between those of its two bounds.

So the work grows with the number of related rows plus that of main rows, and never with their product.
"""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from indb.derived.related.definition import Aggregate, RelatedTable, Route
from indb.derived.related.route_rows import CUTOFF, KEY, TIME, RouteRows, compared_key
from indb.derived.related.times import cutoff_time
from indb.derived.related.totals import Totals
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column

BOUND, SLOT = q.column("bound"), q.column("slot")
"""A main row's bounds are numbered by SLOT: 0 is its cutoff, and the others are the starts of the windows."""
OF_ONE_ROW = ("value", "age", "key")

Tables = Mapping[str, RelatedTable]


def add_aggregates(
    steps: ScoringSteps, aggregates: Sequence[Aggregate], tables: Tables, as_of: Column | None
) -> list[q.Expr]:
    """Add the aggregates to the main rows in `steps`, and return the columns that hold them."""
    routes = list(dict.fromkeys(each.route for each in aggregates))
    keys = add_keys(steps, routes, tables, as_of)
    joins = []
    values: dict[Aggregate, q.Expr] = {}
    for index, (route, key) in enumerate(zip(routes, keys, strict=True)):
        rows, alias = RouteRows(route, tables, as_of, steps.dialect), f"related{index}"
        own = [each for each in aggregates if each.route == route]
        matches = [q.eq(q.column(KEY.name, alias), key)]
        if rows.time_columns:
            query = _before_each_cutoff(rows, own, steps.query, key)
            matches.append(q.eq(q.column(CUTOFF.name, alias), rows.cutoff()))
        else:
            query = _for_each_key(rows, own, q.select([key], steps.query))
        joins.append(q.join(query, alias, q.all_of(matches), "LEFT"))
        values |= {each: _finished(rows, each, q.column(_name(i), alias)) for i, each in enumerate(own)}
    return steps.add((values[each] for each in aggregates), joins, "related")


def add_matches(
    steps: ScoringSteps, routes: Sequence[Route], tables: Tables, as_of: Column | None
) -> list[q.Expr]:
    """Add whether each main row finds any row along each route. Only a key's first time matters, so nothing is sorted."""
    joins, found = [], []
    for index, (route, key) in enumerate(zip(routes, add_keys(steps, routes, tables, as_of), strict=True)):
        rows, alias = RouteRows(route, tables, as_of, steps.dialect), f"related{index}"
        times = [q.named(q.min_of(TIME), TIME.name)] if rows.time_columns else []
        firsts = q.select([KEY, *times], rows.select({}, q.select([key], steps.query)), group_by=[KEY])
        joins.append(q.join(firsts, alias, q.eq(q.column(KEY.name, alias), key), "LEFT"))
        found.append(
            q.lt(q.column(TIME.name, alias), rows.cutoff())
            if times
            else q.not_null(q.column(KEY.name, alias))
        )
    return steps.add(found, joins, "related")


def add_keys(
    steps: ScoringSteps, routes: Sequence[Route], tables: Tables, as_of: Column | None
) -> list[q.Expr]:
    """Return the key that each route starts from, as an expression of `steps.query` under the alias `t`.

    If it is a column of a parent, a step is added that looks it up.
    """
    lookups = {
        route: Aggregate(route.start, "key", route.hops[0].previous, is_category=True)
        for route in routes
        if route.start
    }
    wanted = list(dict.fromkeys(lookups.values()))
    found = dict(zip(wanted, add_aggregates(steps, wanted, tables, as_of), strict=True)) if wanted else {}
    names = (found[lookups[route]].name if route.start else route.hops[0].previous for route in routes)
    return [
        compared_key(route.hops[0], q.column(name, "t")) for route, name in zip(routes, names, strict=True)
    ]


def _name(index: int) -> str:
    return f"value{index}"


def _finished(rows: RouteRows, aggregate: Aggregate, value: q.Expr) -> q.Expr:
    """Finish an aggregate once it is joined to its main row, which may have found no related rows."""
    if aggregate.function == "count":
        return q.cast(q.coalesce(value, 0.0), "BIGINT")
    if aggregate.function == "sum":
        return q.coalesce(value, 0.0)
    if aggregate.column and aggregate.function == "key":
        type_name = rows.table.types[aggregate.column]
        return value if type_name.startswith("ENUM") else q.cast(value, type_name)
    if aggregate.column and rows.as_of and aggregate.function == "age":
        cutoff = cutoff_time(rows.dialect, rows.as_of, [rows.table.column(aggregate.column)], "t")
        return q.when(q.lt(value, cutoff), q.div(q.sub(cutoff, value), aggregate.unit))
    return value


def _for_each_key(rows: RouteRows, aggregates: Sequence[Aggregate], keys: exp.Select) -> exp.Select:
    """Return a query of KEY and the aggregates, for a route whose rows have no time."""
    totals = Totals(rows)
    values = [q.named(totals.expression(each), _name(i)) for i, each in enumerate(aggregates)]
    columns = (q.named(totals.totals[what].of_rows, name) for (what, _), name in totals.windowed.items())
    grouped = q.select([KEY, *columns], rows.select(totals.values, keys), group_by=[KEY])
    return q.select([KEY, *values], grouped)


def _before_each_cutoff(
    rows: RouteRows, aggregates: Sequence[Aggregate], main: exp.Select, key: q.Expr
) -> exp.Select:
    """Return a query of KEY, CUTOFF and the aggregates of the rows before that cutoff."""
    cutoffs, totalled = q.table(f"{HELPER_PREFIX}cutoffs"), q.table(f"{HELPER_PREFIX}totals")
    pairs = q.select([q.named(key, KEY.name), q.named(rows.cutoff(), CUTOFF.name)], main)
    are_known = q.all_of([q.not_null(KEY), q.not_null(CUTOFF)])
    named = {cutoffs.name: q.select([KEY, CUTOFF], pairs, where=are_known, group_by=[KEY, CUTOFF])}

    totals, latest = Totals(rows), Totals(rows)
    values = [
        q.column(latest.value(each).name, "latest")
        if each.function in OF_ONE_ROW
        else totals.expression(each)
        for each in aggregates
    ]
    joins = [_latest_values(latest, totalled, totals.last_time())] if latest.values else []
    named[totalled.name] = _window_totals(totals, cutoffs)
    columns = [KEY, CUTOFF, *(q.named(value, _name(i)) for i, value in enumerate(values))]
    steps = [exp.CTE(this=query, alias=exp.TableAlias(this=q.name(name))) for name, query in named.items()]
    return q.revised(q.select(columns, totalled, joins=joins), with_=exp.With(expressions=steps))


def _window_totals(totals: Totals, cutoffs: exp.Table) -> exp.Select:
    """Return a query of KEY, CUTOFF and the `windowed` totals."""
    windows = list(dict.fromkeys([None, *(window for _, window in totals.windowed)]))
    bounds, parts = _bounds(cutoffs, windows), list(totals.totals.values())
    assigned = totals.rows.select(
        totals.values, q.select([KEY], cutoffs), lambda rows: _with_next_bound(rows, bounds)
    )
    blank = q.literal(None)
    of_rows = [KEY, BOUND, q.named(blank, CUTOFF.name), q.named(blank, SLOT.name)]
    of_rows += [q.named(each.of_rows, each.name) for each in parts]
    stacked = q.union_all(
        [
            q.select(of_rows, assigned, group_by=[KEY, BOUND]),
            q.select([KEY, BOUND, CUTOFF, SLOT, *(blank for _ in parts)], bounds),
        ]
    )
    # NULLs come first, so that a bound's own totals precede it.
    order = [BOUND, exp.Ordered(this=SLOT, nulls_first=True)]
    sums = (
        q.named(q.over(each.combine(q.column(each.name)), [KEY], order, "CURRENT ROW"), each.name)
        for each in parts
    )
    running = q.select([KEY, CUTOFF, SLOT, *sums], stacked)

    def windowed(total: q.Expr, window: float | None) -> q.Expr:
        if window is None:
            return q.max_of(q.switch(SLOT, [(0, total)]))
        return q.sum_of(q.switch(SLOT, [(0, total), (windows.index(window), exp.Neg(this=total))]))

    columns = (
        q.named(windowed(q.column(totals.totals[what].name), window), name)
        for (what, window), name in totals.windowed.items()
    )
    return q.select([KEY, CUTOFF, *columns], running, where=q.not_null(SLOT), group_by=[KEY, CUTOFF])


def _bounds(cutoffs: exp.Table, windows: Sequence[float | None]) -> exp.Select:
    length = q.column("length")
    slots = q.union_all(
        [
            q.select([q.named(i, SLOT.name), q.named(each or 0.0, length.name)])
            for i, each in enumerate(windows)
        ]
    )
    columns = [KEY, CUTOFF, SLOT, q.named(q.sub(CUTOFF, length), BOUND.name)]
    return q.select(columns, cutoffs, joins=[q.join(slots, "slots")])


def _with_next_bound(rows: exp.Select, bounds: exp.Select) -> exp.Select:
    """Add the first BOUND of its key that is strictly after each row's TIME, and drop the rows that have none."""
    names, blank, is_bound = rows.named_selects, q.literal(None), q.column("is_bound")
    columns = [*map(q.column, names)]
    of_bounds = ({KEY.name: KEY, TIME.name: BOUND}.get(name, blank) for name in names)
    stacked = q.union_all(
        [
            q.select([*columns, q.named(0, is_bound.name)], rows, where=q.not_null(TIME)),
            q.select([*of_bounds, 1], bounds),
        ]
    )
    # Going back in time, a row comes before a bound of the same instant, and so does not see it.
    order = [q.descending(TIME), is_bound]
    following = q.over(q.min_of(q.when(q.eq(is_bound, 1), TIME)), [KEY], order, "CURRENT ROW")
    ranked = q.select([q.star(), q.named(following, BOUND.name)], stacked)
    return q.select([*columns, BOUND], ranked, where=q.all_of([q.eq(is_bound, 0), q.not_null(BOUND)]))


def _latest_values(latest: Totals, totalled: exp.Table, last_time: q.Expr) -> exp.Join:
    """Join each cutoff to the values of the latest row before it. Among rows of one instant, the greatest wins."""
    last_key, last = q.column("last_key"), q.column("last_time")
    instants = q.select(
        [q.named(KEY, last_key.name), q.named(last_time, last.name)], totalled, group_by=[KEY, last_time]
    )

    def at_those_instants(rows: exp.Select) -> exp.Select:
        join = q.join(instants, "instants", q.all_of([q.eq(KEY, last_key), q.eq(TIME, last)]))
        return q.select(map(q.column, rows.named_selects), rows, joins=[join])

    rows = latest.rows.select(latest.values, q.select([KEY], totalled), at_those_instants)
    values = (q.named(q.max_of(q.column(name)), name) for name in latest.values)
    columns = [q.named(KEY, last_key.name), q.named(TIME, last.name), *values]
    matches = q.all_of([q.eq(KEY, last_key), q.eq(last_time, last)])
    return q.join(q.select(columns, rows, group_by=[KEY, TIME]), "latest", matches, "LEFT")
