"""PageRank by power iteration in SQL: one join and one sum for each pass over the edges."""

import math

from sqlglot import exp

from indb.methods.links.graph import DESTINATION, ID, NEIGHBOR, SOURCE, WEIGHT, Graph, both_ways, joined
from indb.sqlgen import expr as q

TOLERANCE = 1e-7
"""The errors of all the ranks add up to less than this."""
WHOLE = 2.0**52
"""Ranks are whole numbers that add up to this, so their sums are exact, and the same in any order and on any threads."""
PAGERANK = q.column("pagerank")
_RANK, _SHARE, _OUT, _CHANGE = map(q.column, ("rank", "share", "out", "change"))


def pagerank(graph: Graph, damping: float, is_directed: bool) -> exp.Select:
    """Select each ID with its PAGERANK. A node that links to nothing shares its rank among all, as in igraph."""
    engine, work, size = graph.engine, graph.engine.work, graph.node_count
    links: q.Source = both_ways(graph.edges, SOURCE, DESTINATION)
    out = q.add(q.column("out_weight"), q.column("in_weight"))
    if is_directed:
        links = q.select([q.named(SOURCE, ID.name), q.named(DESTINATION, NEIGHBOR.name), WEIGHT], graph.edges)
        out = q.column("out_weight")
    first = [ID, q.named(out, _OUT.name), q.named(WHOLE // size, _RANK.name), q.named(WHOLE, _CHANGE.name)]
    ranks = work.create(q.select(first, graph.nodes))
    # Each pass shrinks the error at least by the factor `damping`.
    for number in range(math.ceil(math.log(TOLERANCE / 2) / math.log(damping))):
        stranded = q.sum_of(q.when(q.eq(_OUT, 0), _RANK, 0.0))
        [(change, unlinked)] = engine.rows(q.select([q.sum_of(_CHANGE), stranded], ranks))
        if change / WHOLE * damping / (1 - damping) < TOLERANCE:
            break
        engine.progress(f"PageRank, pass {number + 1}")
        for_all = round(((1 - damping) * WHOLE + damping * unlinked) / size)
        earlier, ranks = ranks, work.create(_next_ranks(ranks, links, damping, float(for_all)))
        work.discard(earlier)
    [(total,)] = engine.rows(q.select([q.sum_of(_RANK)], ranks))
    return q.select([ID, q.named(q.div(_RANK, float(total)), PAGERANK.name)], ranks)


def _next_ranks(ranks: exp.Table, links: q.Source, damping: float, for_all: float) -> exp.Select:
    own = q.column(ID.name, "t")
    shares = q.select(
        [ID, q.named(q.div(q.mul(_RANK, damping), _OUT), _SHARE.name)], ranks, where=q.gt(_OUT, 0)
    )
    passed = q.sum_of(q.cast(q.floor(q.add(q.mul(_SHARE, WEIGHT), 0.5)), "DOUBLE"))
    columns = [q.named(NEIGHBOR, ID.name), q.named(passed, "passed")]
    received = q.select(columns, links, joins=[joined(shares, "shares", own)], group_by=[NEIGHBOR])
    rank = q.add(q.coalesce(q.column("passed"), 0.0), for_all)
    figures = [q.named(rank, _RANK.name), q.named(q.call("ABS", q.sub(rank, _RANK)), _CHANGE.name)]
    return q.select([own, _OUT, *figures], ranks, joins=[joined(received, "received", own, "LEFT")])
