"""Numbering components and communities. A model may have learned the numbers of an earlier run, so they are kept."""

from sqlglot import exp

from indb.data.rows.ids import id_text
from indb.engines.relation import Relation
from indb.methods.links.graph import ID, LABEL, NODE, Graph, joined
from indb.sqlgen import expr as q

MATCHING_ROUNDS = 5
"""A group that has found no earlier one after this many rounds gets a new number."""
_OLD, _SHARED = q.column("old"), q.column("shared")


def numbered_groups(graph: Graph, labels: q.Source, name: str, earlier: Relation | None) -> exp.Select:
    """Select each LABEL as ID, with its number as `name`, its size, and its place by size.

    A group takes the number of the `earlier` one with which it shares the most nodes, one to one. The others are
    numbered on from the highest earlier number, the largest first.
    """
    size = q.column(f"{name}_size")
    sizes = q.select([q.named(LABEL, ID.name), q.named(q.count(), size.name)], labels, group_by=[LABEL])
    own = q.column(ID.name, "t")
    order, joins = [q.descending(size), own], []
    number = place = q.over(q.call("ROW_NUMBER"), order_by=order)
    node, old = (earlier and earlier.find(each) for each in (NODE.name, name))
    if earlier and node and old and old.kind == "integer":
        engine, value = graph.engine, q.column(old.name)
        [(highest,)] = engine.rows(earlier.select([q.max_of(value)], None))
        columns = [q.named(id_text(engine.dialect, node), "key"), q.named(value, _OLD.name)]
        matches = _matches(graph, labels, earlier.select(columns, q.not_null(value)))
        joins = [joined(matches, "matches", own, "LEFT")]
        fresh = q.over(q.call("ROW_NUMBER"), [q.is_null(_OLD)], order)
        number = q.coalesce(_OLD, q.add(fresh, int(highest or 0)))
    figures = [own, q.named(q.cast(number, "INTEGER"), name), size, q.named(place, f"{name}_place")]
    return q.select(figures, sizes, joins=joins)


def _matches(graph: Graph, labels: q.Source, earlier: exp.Select) -> exp.Table:
    """Pair labels (as ID) with old numbers. In each round, those that are each other's best choice are paired."""
    engine, work = graph.engine, graph.engine.work
    [node] = (each for each in engine.columns(graph.nodes) if each.name == NODE.name)
    joins = [
        joined(labels, "labels", q.column(ID.name, "t")),
        q.join(earlier, "earlier", q.eq(id_text(engine.dialect, node), q.column("key"))),
    ]
    columns = [q.named(LABEL, ID.name), _OLD, q.named(q.count(), _SHARED.name)]
    overlaps = work.create(q.select(columns, graph.nodes, joins=joins, group_by=[LABEL, _OLD]))
    matches = work.create(q.select([ID, _OLD], overlaps, limit=0))
    for _ in range(MATCHING_ROUNDS):
        places = (
            q.over(q.call("ROW_NUMBER"), [each], [q.descending(_SHARED), _OLD, ID]) for each in (ID, _OLD)
        )
        ranked = q.select([ID, _OLD, q.named(q.greatest(*places), "place")], overlaps)
        matches = work.append(matches, q.select([ID, _OLD], ranked, where=q.eq(q.column("place"), 1)))
        sides = {"a": ID.name, "b": _OLD.name}
        taken = [
            q.join(matches, a, q.eq(q.column(key, "t"), q.column(key, a)), "LEFT") for a, key in sides.items()
        ]
        is_free = q.all_of(q.is_null(q.column(ID.name, alias)) for alias in sides)
        overlaps = work.next_pass(overlaps, q.select([q.star("t")], overlaps, joins=taken, where=is_free))
        if not work.size(overlaps):
            break
    return matches
