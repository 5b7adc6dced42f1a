"""Finding every route from the main table to a related one, and which way each link points."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from indb.core.errors import DataError
from indb.derived.related.definition import Hop, Route
from indb.derived.related.links import NEARLY_UNIQUE, End, Link, LinkedTables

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


@dataclass(frozen=True)
class RouteFinder:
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
