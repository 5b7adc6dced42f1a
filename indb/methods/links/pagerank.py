"""PageRank in SQL, with one join and one sum for each pass over the edges.

Each pass starts from the mix of the last few results whose changes cancel best. That is Anderson's acceleration of the
power method, and it often takes half the passes.
"""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats
from indb.engines.base import Engine
from indb.methods.links.graph import DESTINATION, ID, NEIGHBOR, SOURCE, WEIGHT, Graph, both_ways, joined
from indb.sqlgen import expr as q

TOLERANCE = 1e-7
"""The errors of all the ranks add up to less than this."""
WHOLE = 2.0**50
"""Ranks are whole numbers that add up to this, so their sums are exact, and the same in any order and on any threads."""
MIXED_PASSES = 4
PAGERANK = q.column("pagerank")
_OUT, _SHARE, _OWN = q.column("out"), q.column("share"), q.column(ID.name, "t")
_RANKS = [q.column(f"rank{age}") for age in range(MIXED_PASSES)]
_CHANGES = [q.column(f"change{age}") for age in range(MIXED_PASSES)]
"""The results of the last passes, and how far each moved the ranks. The latest comes first."""


def pagerank(graph: Graph, damping: float, is_directed: bool) -> exp.Select:
    """Select each ID with its PAGERANK. A node that links to nothing shares its rank among all, as in igraph."""
    engine, work, size = graph.engine, graph.engine.work, graph.node_count
    links: q.Source = both_ways(graph.edges, SOURCE, DESTINATION)
    out = q.add(q.column("out_weight"), q.column("in_weight"))
    if is_directed:
        links = q.select([q.named(SOURCE, ID.name), q.named(DESTINATION, NEIGHBOR.name), WEIGHT], graph.edges)
        out = q.column("out_weight")
    even = [q.named(WHOLE // size, each.name) for each in (*_RANKS, *_CHANGES)]
    ranks = work.create(q.select([ID, q.named(out, _OUT.name), *even], graph.nodes))
    # A pass without mixing shrinks the error at least by the factor `damping`, so this many are sure to be enough.
    enough, mix = math.ceil(math.log(TOLERANCE / 2) / math.log(damping)), [1.0]
    for number in range(1, 2 * enough + 1):
        engine.progress(f"PageRank, pass {number}")
        ranks = work.next_pass(ranks, _next_ranks(graph, ranks, links, mix, damping))
        change, products = _measure_changes(engine, ranks, min(number, MIXED_PASSES))
        if change * damping / (1 - damping) < TOLERANCE * WHOLE:
            break
        mix = _best_mix(products) if number < enough else [1.0]
    [(total,)] = engine.rows(q.select([q.sum_of(_RANKS[0])], ranks))
    return q.select([ID, q.named(q.div(_RANKS[0], float(total)), PAGERANK.name)], ranks)


def _rounded(value: q.Expr) -> q.Expr:
    return q.cast(q.floor(q.add(value, 0.5)), "DOUBLE")


def _next_ranks(
    graph: Graph, ranks: exp.Table, links: q.Source, mix: Sequence[float], damping: float
) -> exp.Select:
    start = _rounded(q.total(map(q.mul, _RANKS, mix)))
    [(unlinked,)] = graph.engine.rows(q.select([q.sum_of(q.when(q.eq(_OUT, 0), start, 0.0))], ranks))
    for_all = float(round(((1 - damping) * WHOLE + damping * unlinked) / graph.node_count))
    share = q.named(q.div(q.mul(start, damping), _OUT), _SHARE.name)
    joins = [joined(q.select([ID, share], ranks, where=q.gt(_OUT, 0)), "shares", _OWN)]
    columns = [q.named(NEIGHBOR, ID.name), q.named(q.sum_of(_rounded(q.mul(_SHARE, WEIGHT))), "passed")]
    received = q.select(columns, links, joins=joins, group_by=[NEIGHBOR])
    rank = q.add(q.coalesce(q.column("passed"), 0.0), for_all)
    values = [rank, *_RANKS[:-1], q.sub(rank, start), *_CHANGES[:-1]]
    aged = (q.named(value, each.name) for value, each in zip(values, (*_RANKS, *_CHANGES), strict=True))
    return q.select([_OWN, _OUT, *aged], ranks, joins=[joined(received, "received", _OWN, "LEFT")])


def _measure_changes(engine: Engine, ranks: exp.Table, count: int) -> tuple[float, Floats]:
    """Return the total size of the last change, and the inner products of the last `count` changes."""
    products = [q.sum_of(q.mul(*pair)) for pair in combinations_with_replacement(_CHANGES[:count], 2)]
    [(change, *sums)] = engine.rows(q.select([q.sum_of(q.call("ABS", _CHANGES[0])), *products], ranks))
    upper = np.zeros((count, count))
    upper[np.triu_indices(count)] = sums
    return change, upper + np.triu(upper, 1).T


def _best_mix(products: Floats) -> list[float]:
    """Return the weights, adding up to 1, that make the mixed change smallest."""
    # The ridge bounds the weights where the changes are nearly alike.
    weights = np.linalg.solve(products + 1e-4 * np.diag(products.diagonal()), np.ones(len(products)))
    # The products vary in their last bits with the database's threads, which rounding hides.
    older = np.round(weights[1:] / weights.sum() * 1024) / 1024
    return [1 - float(older.sum()), *older.tolist()]
