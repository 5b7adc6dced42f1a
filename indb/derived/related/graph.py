"""Finding every route from the main table to a related one. This is done once for a command, whatever its folds."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from indb.core.errors import DataError, UsageError, listed
from indb.data.columns.edges import DAY
from indb.data.columns.moments import MOMENTS
from indb.derived.options import Links
from indb.derived.related.definition import Aggregate, Hop, RelatedTable, Route
from indb.derived.related.links import NEARLY_UNIQUE, End, Link, LinkedTables, check_time
from indb.derived.related.options import RelatedOptions
from indb.derived.related.sql import add_aggregates
from indb.derived.related.times import read_time, zones_differ
from indb.engines.base import Engine
from indb.engines.relation import Relation, parts_of
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MAX_ROUTES = 40


@dataclass(frozen=True)
class Reach:
    """A route, with what its keys say of the rows at its end."""

    route: Route
    is_single: bool
    """Whether a main row has at most one such row, as it has one parent."""
    counted_table: str
    """The last table on the route that multiplies the rows. Any after it only describe its rows."""
    by: str = ""
    """The keys that tell this route from others to the same table, if there are others."""

    @property
    def is_lookup(self) -> bool:
        """Whether it ends at a child's own parent, such as the product of an order line."""
        return self.counted_table != self.route.table

    @property
    def label(self) -> str:
        return f"{self.route.table}{self.by}"


@dataclass(frozen=True, kw_only=True)
class LinkGraph(Links):
    tables: dict[str, RelatedTable]
    """The related tables, each with all of its columns."""
    reaches: list[Reach]
    structural: frozenset[tuple[str, str]]
    """The table and name of each column that is a key or a --known-at, and so is never aggregated."""


def link_graph(engine: Engine, main: Relation, options: RelatedOptions) -> LinkGraph:
    """Open and check the tables that the options name, and find the routes to them."""
    engine.progress("Checking the links")
    opened = LinkedTables(engine, main)
    links = list({frozenset(vars(each).values()): each for each in map(opened.link, options.join)}.values())
    as_of = main.column(options.as_of) if options.as_of else None
    related = {name: each for name, each in opened.relations.items() if each is not main}
    known_at = _known_at(opened, options.known_at, as_of, related)
    always_known = {_related_name(opened.table(name).label, related) for name in options.always_known}
    for name in always_known & known_at.keys():
        raise UsageError(f"{name} has both --known-at and --always-known.", "Drop one of them.")
    opened.check_no_cycle(links)
    reaches = _RouteFinder(opened, links, known_at).reaches()
    if unreached := related.keys() - {each.route.table for each in reaches}:
        raise DataError(
            f"No usable route leads from {main.label} to {listed(sorted(unreached))}.",
            "Link each table to the main one, to a parent of it, or to the unique key of a child.",
        )
    for link in links:
        opened.check_matches(link)

    ends = [end for link in links for end in (link.left, link.right)]
    graph = LinkGraph(
        tables={name: _stored_table(engine, each, known_at.get(name)) for name, each in related.items()},
        reaches=reaches,
        as_of=as_of,
        keys=[end.column for end in ends if end.table == main.label],
        structural=frozenset([*((end.table, end.column.name) for end in ends), *known_at.items()]),
    )
    _check_times_are_settled(engine, main, graph, always_known)
    return replace(graph, notes=_time_notes(graph, always_known))


def _related_name(name: str, related: dict[str, Relation]) -> str:
    if name not in related:
        raise UsageError(
            f"{name} is not one of the related tables, which are {listed(related)}.",
            "Link it with --join. The main table's own time is given by --as-of.",
        )
    return name


def _known_at(
    opened: LinkedTables, texts: Sequence[str], as_of: Column | None, related: dict[str, Relation]
) -> dict[str, str]:
    known_at: dict[str, str] = {}
    if as_of:
        check_time(End(opened.main.label, as_of), "--as-of", as_of)
        for end in map(opened.end, texts):
            check_time(end, "--known-at", as_of)
            if known_at.setdefault(_related_name(end.table, related), end.column.name) != end.column.name:
                raise UsageError(f"{end.table} has more than one --known-at.", "Keep the later of them.")
    return known_at


def _stored_table(engine: Engine, relation: Relation, known_at: str | None) -> RelatedTable:
    table = relation.original or relation.table
    # Without the default catalog, which DuckDB names after the file, the model outlasts a renaming.
    is_at_home = table.catalog and table.catalog == engine.tables.destination("any").catalog
    parts = parts_of(table)[1 if is_at_home else 0 :]
    types = {each.name: each.type for each in relation.columns}
    stored = RelatedTable(relation.label, parts, types, known_at)
    return stored.read_from(relation.table) if relation.original else stored


@dataclass(frozen=True)
class _RouteFinder:
    """Walks outward from the main table. No route enters a table twice, so none leads back to the target."""

    opened: LinkedTables
    links: list[Link]
    known_at: dict[str, str]

    def reaches(self) -> list[Reach]:
        main = self.opened.main.label
        found: dict[Route, Reach] = {}
        waiting: list[tuple[Reach | None, Reach | None, tuple[str, ...]]] = [(None, None, (main,))]
        for reach, before, visited in waiting:
            for near, far, link in self._leaving(visited):
                hop = Hop(near.column.name, far.table, far.column.name, link.as_text)
                base = reach
                if reach and self._can_skip(reach, near, far):
                    base, entered = before, reach.route.hops[-1]
                    hop = Hop(entered.previous, far.table, far.column.name, entered.as_text or link.as_text)
                further = self._extended(base, hop, far)
                if further and further.route not in found:
                    found[further.route] = further
                    waiting.append((further, base, (*visited, far.table)))
            if len(found) > MAX_ROUTES:
                raise DataError(f"The links make more than {MAX_ROUTES} routes.", "Use fewer --join options.")
        # A child that belongs to two of the main table's parents is linked to each so as to be reached from it.
        parents = {each.route.table for each in found.values() if each.is_single}
        return _told_apart(
            [each for each in found.values() if each.is_single or each.route.table not in parents]
        )

    def _leaving(self, visited: Sequence[str]) -> Iterator[tuple[End, End, Link]]:
        for link in self.links:
            for near, far in ((link.left, link.right), (link.right, link.left)):
                if near.table == visited[-1] and far.table not in visited:
                    yield near, far, link

    def _can_skip(self, reach: Reach, near: End, far: End) -> bool:
        """Whether the far table can be joined without the near one, because the same key passes through it, as from
        loans through customers to payments. It cannot if the far table inherits the near one's time."""
        inherits = (
            near.table in self.known_at and far.table not in self.known_at and self.opened.is_unique(near)
        )
        return near.column.name == reach.route.hops[-1].column and not inherits

    def _extended(self, reach: Reach | None, hop: Hop, far: End) -> Reach | None:
        """Return a route with one more hop, or None if that would pair many rows with many."""
        is_unique = self.opened.is_unique(far)
        if reach is None or (reach.is_single and hop.previous != reach.route.hops[-1].column):
            return Reach(Route((hop,), reach.route if reach else None), is_unique, far.table)
        route = Route((*reach.route.hops, hop), reach.route.start)
        if reach.is_single:
            return Reach(route, is_unique, far.table)
        near = End(reach.route.table, self.opened.relations[reach.route.table].column(hop.previous))
        if not (is_unique or reach.is_lookup) and self.opened.distinct_share(near) >= NEARLY_UNIQUE:
            return Reach(route, False, far.table)
        is_parent = self.opened.distinct_share(far) >= NEARLY_UNIQUE
        return Reach(route, False, reach.counted_table) if is_parent else None


def _told_apart(reaches: Sequence[Reach]) -> list[Reach]:
    """Where several routes lead to one table, name each by the keys that it does not share with all the others."""

    def keys(reach: Reach) -> list[str]:
        return [name for hop in reach.route.all_hops() for name in (hop.previous, hop.column)]

    routes_to, named = Counter(each.route.table for each in reaches), []
    for reach in reaches:
        rivals = [keys(each) for each in reaches if each.route.table == reach.route.table]
        own = dict.fromkeys(name for name in keys(reach) if not all(name in rival for rival in rivals))
        by = f" by {' and '.join(own or keys(reach)[:1])}"
        named.append(replace(reach, by=by) if routes_to[reach.route.table] > 1 else reach)
    return named


def _dates(graph: LinkGraph, table: RelatedTable) -> list[Column]:
    columns = (table.column(name) for name in table.types if (table.name, name) not in graph.structural)
    return [each for each in columns if each.kind in MOMENTS]


def _check_times_are_settled(
    engine: Engine, main: Relation, graph: LinkGraph, always_known: set[str]
) -> None:
    """Refuse a table that has dates but no --known-at. A parent passes if its dates are all past, as birthdays are."""
    for reach in graph.reaches:
        table = graph.tables[reach.route.table]
        dates = [] if table.known_at or table.name in always_known else _dates(graph, table)
        if dates and reach.is_single:
            dates = _dates_in_the_future(engine, main, graph, reach.route, dates)
        if dates:
            known_at = f"--known-at {shlex.quote(f'{table.name}.{dates[0].name}')}"
            as_of = "" if graph.as_of else f", and when each row of {main.label} is predicted, with --as-of"
            raise DataError(
                f"{table.name} has dates ({listed(each.name for each in dates)}), so some of its rows may come "
                "from after the prediction.",
                f"Say when they became known, as in {known_at}{as_of}. "
                f"If all of them may be used, add --always-known {shlex.quote(table.name)}.",
            )


def _dates_in_the_future(
    engine: Engine, main: Relation, graph: LinkGraph, route: Route, dates: list[Column]
) -> list[Column]:
    """Return those of a parent's dates that fall on a later day than the --as-of of some main row."""
    if graph.as_of is None or graph.as_of.kind not in MOMENTS:
        return dates
    steps = ScoringSteps(
        q.select((q.column(each.name) for each in graph.main_columns), main.table), engine.dialect
    )
    values = add_aggregates(
        steps, [Aggregate(route, "value", each.name) for each in dates], graph.tables, graph.as_of
    )
    next_day = q.add(read_time(engine.dialect, graph.as_of, "t"), float(DAY))
    [counts] = engine.rows(
        q.select((q.count(q.when(q.ge(each, next_day), 1)) for each in values), steps.query)
    )
    return [column for column, count in zip(dates, counts, strict=True) if count]


def _time_notes(graph: LinkGraph, always_known: set[str]) -> list[str]:
    if graph.as_of is None:
        return []
    notes = [
        f"Only one of {table.name}.{table.known_at} and {graph.as_of.name} has a time zone, so to be safe, "
        "a row counts only 14 hours after its time. To use the latest rows too, give both columns one type."
        for table in graph.tables.values()
        if table.known_at and zones_differ(graph.as_of, [table.column(table.known_at)])
    ]
    timeless = {
        each.route.table: None
        for each in graph.reaches
        if not (each.is_single or each.route.table in always_known)
        and not any(graph.tables[hop.table].known_at for hop in each.route.hops)
    }
    if timeless:
        notes.append(
            f"All rows of {listed(timeless)} count, whenever they arrived. If some came after "
            f"{graph.as_of.name}, the estimate is too good: say when with --known-at."
        )
    return notes
