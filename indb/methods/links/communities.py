"""Communities: found on a bounded batch of the graph, and spread from there to the other nodes in SQL."""

from dataclasses import dataclass

from sqlglot import exp

from indb.methods.links.components import components
from indb.methods.links.graph import (
    HIGH,
    ID,
    LABEL,
    LOW,
    NEIGHBOR,
    NEIGHBORS,
    WEIGHT,
    Graph,
    both_ways,
    joined,
)
from indb.sqlgen import expr as q

BATCH_PAIRS = 1_000_000
SPREADING_PASSES = 3
_OWN = q.column(ID.name, "t")


@dataclass(frozen=True)
class Communities:
    labels: exp.Table
    """Each ID, with the id of a node as the LABEL of its community."""
    modularity: float
    """That of the whole graph, without directions or self-loops."""
    is_chance: bool
    batch_nodes: int | None
    """How many nodes the batch had, if it was not the whole graph."""


def find_communities(graph: Graph, seed: int, resolution: float | None) -> Communities:
    from indb.methods.links.leiden import partition  # scipy is slow to import

    engine, work = graph.engine, graph.engine.work
    if not graph.pair_count:
        return Communities(
            work.create(q.select([ID, q.named(ID, LABEL.name)], graph.nodes)), 0.0, False, None
        )
    engine.progress("Finding communities")
    is_whole = graph.pair_count <= BATCH_PAIRS
    batch = q.select([LOW, HIGH, WEIGHT], graph.pairs) if is_whole else _core(graph)
    low, high, weights = engine.arrays(batch)
    found = partition(low, high, weights, seed, engine.threads, resolution, is_whole)
    labels = work.upload({ID.name: found.nodes.astype("int32"), LABEL.name: found.labels.astype("int32")})
    labels = _completed(graph, labels if is_whole else _spread(graph, labels))
    return Communities(
        labels, _modularity(graph, labels), found.is_chance, None if is_whole else len(found.nodes)
    )


def _core(graph: Graph) -> exp.Select:
    """Select the pairs among the nodes with the most neighbours, taking as many of those as fit in the batch."""
    place = q.over(q.call("ROW_NUMBER"), order_by=[q.descending(NEIGHBORS), ID])
    places = graph.engine.work.create(q.select([ID, q.named(place, "place")], graph.nodes))
    joins = [joined(places, "a", LOW), joined(places, "b", HIGH)]
    order = [q.greatest(q.column("place", "a"), q.column("place", "b")), LOW, HIGH]
    return q.select([LOW, HIGH, WEIGHT], graph.pairs, joins=joins, order_by=order, limit=BATCH_PAIRS)


def _unlabelled(rows: q.Source, labels: q.Source, end: q.Expr = _OWN) -> exp.Select:
    joins = [joined(labels, "known", end, "LEFT")]
    return q.select([q.star("t")], rows, joins=joins, where=q.is_null(q.column(LABEL.name, "known")))


def _spread(graph: Graph, labels: exp.Table) -> exp.Table:
    """Give each further node the community to which most of its weight is linked, a few links out from the batch."""
    work, size = graph.engine.work, 0
    for _ in range(SPREADING_PASSES):
        earlier, size = size, work.size(labels)
        if size in (earlier, graph.node_count):
            break
        links, joins = _unlabelled(both_ways(graph.pairs), labels), [joined(labels, "near", NEIGHBOR)]
        total = q.named(q.sum_of(WEIGHT), WEIGHT.name)
        votes = q.select([_OWN, LABEL, total], links, joins=joins, group_by=[_OWN, LABEL])
        place = q.over(q.call("ROW_NUMBER"), [ID], [q.descending(WEIGHT), LABEL])
        ranked = q.select([ID, LABEL, q.named(place, "place")], votes)
        winners = q.select([ID, LABEL], ranked, where=q.eq(q.column("place"), 1))
        labels = work.create(q.union_all([q.select([ID, LABEL], labels), winners]))
    return labels


def _completed(graph: Graph, labels: exp.Table) -> exp.Table:
    """Make a community of each connected group of the nodes that have none yet."""
    work = graph.engine.work
    if work.size(labels) == graph.node_count:
        return labels
    pairs = work.create(_unlabelled(_unlabelled(graph.pairs, labels, LOW), labels, HIGH))
    rest = components(graph.engine, _unlabelled(graph.nodes, labels), pairs)
    return work.create(q.union_all([q.select([ID, LABEL], labels), rest]))


def _modularity(graph: Graph, labels: exp.Table) -> float:
    """Return the share of the weight that is inside communities, less the share that their degrees alone would give."""
    engine, joins = graph.engine, [joined(labels, "a", LOW), joined(labels, "b", HIGH)]
    is_inside = q.eq(q.column(LABEL.name, "a"), q.column(LABEL.name, "b"))
    sums = [q.sum_of(q.when(is_inside, WEIGHT, 0.0)), q.sum_of(WEIGHT)]
    [(inside, total)] = engine.rows(q.select(sums, graph.pairs, joins=joins))
    share = q.named(q.div(q.sum_of(q.column("strength")), 2.0 * total), "share")
    shares = q.select([share], graph.nodes, joins=[joined(labels, "a", _OWN)], group_by=[LABEL])
    squared = q.when(q.gt(q.column("share"), 1e-100), q.mul(q.column("share"), q.column("share")), 0.0)
    [(expected,)] = engine.rows(q.select([q.sum_of(squared)], shares))
    return round(float(inside / total - expected), 9)
