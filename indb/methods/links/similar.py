"""Each node's most similar nodes, by Jaccard's measure: the neighbours that two share, over those that either has."""

from sqlglot import exp

from indb.core.errors import DataError
from indb.methods.links.graph import ID, NEIGHBOR, NEIGHBORS, Graph, both_ways, joined
from indb.sqlgen import expr as q

MAX_WORK, MAX_WORK_FOR_A_PAIR = 100_000_000, 50
"""The join may have MAX_WORK rows, or this many for each linked pair if that is more."""
ROWS_IN_A_PART = 10_000_000
"""The nodes are taken a part at a time, so that only this many rows are grouped and sorted at once."""


def hub_size(graph: Graph) -> int | None:
    """Return the fewest neighbours of a node that is too costly to count as a shared neighbour, if any is."""
    budget = max(MAX_WORK, MAX_WORK_FOR_A_PAIR * graph.pair_count)
    tally = q.select([NEIGHBORS, q.count()], graph.nodes, group_by=[NEIGHBORS], order_by=[NEIGHBORS])
    counted_nodes = 0
    for neighbors, nodes in graph.engine.rows(tally):
        if (budget := budget - nodes * neighbors**2) < 0:
            if counted_nodes < graph.node_count / 2:
                cause = (
                    f"--similar would take too long, since most nodes have {neighbors:,} neighbours or more."
                )
                raise DataError(cause, "Keep only the stronger edges with --where, or drop --similar.")
            return int(neighbors)
        counted_nodes += nodes
    return None


def similar_nodes(graph: Graph, count: int, hub: int | None) -> exp.Select:
    """Select up to `count` rows for each node. Nodes with `hub` neighbours or more do not count as anyone's neighbour."""
    engine, work = graph.engine, graph.engine.work
    engine.progress("Finding similar nodes")
    own, other, size, shared = q.column(ID.name, "t"), q.column("other"), q.column("size"), q.column("shared")
    usual = q.select([ID, NEIGHBORS], graph.nodes, where=q.lt(NEIGHBORS, hub) if hub else None)
    links = work.create(
        q.select([own, NEIGHBOR], both_ways(graph.pairs), joins=[joined(usual, "u", NEIGHBOR)])
    )
    sizes = work.create(q.select([ID, q.named(q.count(), size.name)], links, group_by=[ID]))
    [(rows,)] = engine.rows(q.select([q.sum_of(q.mul(NEIGHBORS, NEIGHBORS))], usual))
    parts = 1 + int(rows or 0) // ROWS_IN_A_PART

    def best_of(part: int) -> exp.Table:
        same = q.eq(q.column(NEIGHBOR.name, "t"), q.column(NEIGHBOR.name, "b"))
        theirs = q.column(ID.name, "b")
        columns = [own, q.named(theirs, other.name), q.named(q.count(), shared.name)]
        where = q.all_of([q.eq(q.mod(own, parts), part), q.ne(own, theirs)])
        met = q.select(columns, links, joins=[q.join(links, "b", same)], where=where, group_by=[own, theirs])
        either = q.sub(q.add(q.column(size.name, "a"), q.column(size.name, "b")), shared)
        jaccard = q.div(q.cast(shared, "DOUBLE"), either)
        place = q.over(q.call("ROW_NUMBER"), [own], [q.descending(jaccard), q.descending(shared), other])
        figures = [
            own,
            other,
            q.named(q.cast(place, "INTEGER"), "place"),
            shared,
            q.named(jaccard, "jaccard"),
        ]
        ranked = q.select(figures, met, joins=[joined(sizes, "a", own), joined(sizes, "b", other)])
        return work.create(q.select([q.star()], ranked, where=q.le(q.column("place"), count)))

    best = q.union_all([q.select([q.star()], best_of(part)) for part in range(parts)])
    names = [q.named(graph.name(alias), name) for alias, name in (("a", "node"), ("b", "similar_node"))]
    columns = [*names, q.column("place"), q.named(shared, "shared_neighbors"), q.column("jaccard")]
    return q.select(columns, best, joins=[joined(graph.nodes, "a", own), joined(graph.nodes, "b", other)])
