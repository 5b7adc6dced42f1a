"""Connected components in SQL, by contracting the graph.

In each round every node joins its lowest neighbour, if that is below it, and each tree so formed becomes one node.
Two rounds at least halve the nodes, and each pass up the trees doubles its stride. So a long chain takes few passes.
"""

from sqlglot import exp

from indb.engines.base import Engine
from indb.methods.links.graph import HIGH, ID, LABEL, LOW, joined
from indb.sqlgen import expr as q


def components(engine: Engine, nodes: q.Source, pairs: q.Source) -> exp.Select:
    """Select each ID of `nodes`, with the lowest one of its component as its LABEL."""
    work, rounds, contracted = engine.work, list[exp.Table](), None
    while True:
        engine.progress(f"Components, round {len(rounds) + 1}")
        lowest = work.create(
            q.select([q.named(HIGH, ID.name), q.named(q.min_of(LOW), LABEL.name)], pairs, group_by=[HIGH])
        )
        if not work.size(lowest):
            break
        rounds.append(_roots(engine, lowest))
        fewer = _contracted(pairs, rounds[-1])
        pairs = contracted = work.next_pass(contracted, fewer) if contracted else work.create(fewer)
    # The later rounds are the smaller ones, so it is quickest to work back from the last.
    labels = lowest
    for roots in reversed(rounds):
        labels = work.create(q.union_all([q.select([ID, LABEL], labels), _relabelled(roots, labels)]))
    return _relabelled(q.select([ID, q.named(ID, LABEL.name)], nodes), labels)


def _relabelled(rows: q.Source, labels: exp.Table, *others: q.Expr) -> exp.Select:
    """Replace each LABEL that has a label of its own."""
    own = q.column(LABEL.name, "t")
    label = q.named(q.coalesce(q.column(LABEL.name, "above"), own), LABEL.name)
    return q.select(
        [q.column(ID.name, "t"), label, *others], rows, joins=[joined(labels, "above", own, "LEFT")]
    )


def _roots(engine: Engine, parents: exp.Table) -> exp.Table:
    """Replace each node's parent by its grandparent, until all have reached a root."""
    has_moved = q.named(q.not_null(q.column(LABEL.name, "above")), "has_moved")
    while True:
        parents = engine.work.next_pass(parents, _relabelled(parents, parents, has_moved))
        [(moved,)] = engine.rows(q.select([q.count()], parents, where=q.column("has_moved")))
        if not moved:
            return parents


def _contracted(pairs: q.Source, roots: exp.Table) -> exp.Select:
    """Select the pairs of different trees that are linked. Removing the repeats would cost more than it saves."""
    joins = [joined(roots, alias, end, "LEFT") for alias, end in (("a", LOW), ("b", HIGH))]
    one, other = q.coalesce(q.column(LABEL.name, "a"), LOW), q.coalesce(q.column(LABEL.name, "b"), HIGH)
    ends = [q.named(q.least(one, other), LOW.name), q.named(q.greatest(one, other), HIGH.name)]
    return q.select(ends, pairs, joins=joins, where=q.ne(one, other))
