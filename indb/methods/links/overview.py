"""The table of nodes with all their figures, and the few of its rows that the summary and the picture show."""

from dataclasses import dataclass

from msgspec import Struct
from sqlglot import exp

from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.methods.links.graph import HIGH, ID, LABEL, LOW, NEIGHBORS, NODE, Graph, joined
from indb.methods.links.numbering import numbered_groups
from indb.methods.links.pagerank import PAGERANK
from indb.sqlgen import expr as q

CENTRAL_NODES, LARGEST_COMMUNITIES, NAMED_MEMBERS = 10, 12, 3
DRAWN_MEMBERS, DRAWN_LINKS = 60, 2_000
_COMMUNITY, _BY_SIZE, _PLACE = map(q.column, ("community", "community_place", "place"))
_OWN = q.column(ID.name, "t")


class CentralNode(Struct):
    node: str
    pagerank: float
    in_degree: int
    out_degree: int
    community: int


class Community(Struct):
    community: int
    nodes: int
    central_nodes: list[str]


@dataclass(frozen=True)
class Sketch:
    """The most central nodes of the largest communities, and a sample of the links among them."""

    communities: list[Community]
    members: list[dict[int, float]]
    """For each community, the PageRank of each id, from the highest down."""
    links: list[tuple[int, int]]


def node_table(
    graph: Graph,
    ranks: q.Source,
    component_labels: q.Source,
    community_labels: q.Source,
    earlier: Relation | None,
) -> exp.Table:
    """Join all the figures of each node. `earlier` is the output that this one will replace."""
    work, columns, joins = graph.engine.work, [q.star("t"), PAGERANK], [joined(ranks, "ranks", _OWN)]
    for name, labels in (("component", component_labels), ("community", community_labels)):
        numbers = numbered_groups(graph, labels, name, earlier)
        joins += [
            joined(labels, f"{name}_labels", _OWN),
            joined(numbers, f"{name}_numbers", q.column(LABEL.name, f"{name}_labels")),
        ]
        columns += map(q.column, (name, f"{name}_size", f"{name}_place"))
    return work.create(q.select(columns, graph.nodes, joins=joins))


def output_columns(is_weighted: bool) -> list[q.Expr]:
    """List the columns of the table that the user gets, apart from the node itself."""
    degrees = [q.column("in_degree"), q.column("out_degree")]
    weights = ["in_weight", "out_weight"] if is_weighted else []
    groups = ["component", "component_size", "community", "community_size"]
    return [
        PAGERANK,
        *map(q.column, groups),
        *degrees,
        q.named(q.add(*degrees), "degree"),
        NEIGHBORS,
        *map(q.column, weights),
    ]


def central_nodes(engine: Engine, nodes: exp.Table) -> list[CentralNode]:
    columns = [engine.dialect.text(NODE), *map(q.column, CentralNode.__struct_fields__[1:])]
    query = q.select(columns, nodes, order_by=[q.descending(PAGERANK), ID], limit=CENTRAL_NODES)
    return [CentralNode(*row) for row in engine.rows(query)]


def sketch(graph: Graph, nodes: exp.Table) -> Sketch:
    engine = graph.engine
    place = q.named(q.over(q.call("ROW_NUMBER"), [_COMMUNITY], [q.descending(PAGERANK), ID]), _PLACE.name)
    is_group = q.any_of([q.gt(q.column("community_size"), 1), q.eq(_BY_SIZE, 1)])
    ranked = q.select(
        [q.star(), place], nodes, where=q.all_of([q.le(_BY_SIZE, LARGEST_COMMUNITIES), is_group])
    )
    drawn = engine.work.create(q.select([q.star()], ranked, where=q.le(_PLACE, DRAWN_MEMBERS)))
    columns = [_COMMUNITY, q.column("community_size"), ID, engine.dialect.text(NODE), PAGERANK]
    communities, members = list[Community](), list[dict[int, float]]()
    for number, size, node_id, name, rank in engine.rows(
        q.select(columns, drawn, order_by=[_BY_SIZE, _PLACE])
    ):
        if not communities or number != communities[-1].community:
            communities.append(Community(number, size, []))
            members.append({})
        members[-1][node_id] = rank
        if len(members[-1]) <= NAMED_MEMBERS:
            communities[-1].central_nodes.append(name)
    at_random = engine.dialect.uniform(q.add(q.mul(q.cast(LOW, "BIGINT"), graph.node_count), HIGH), 0)
    joins = [joined(drawn, "a", LOW), joined(drawn, "b", HIGH)]
    links = engine.rows(
        q.select([LOW, HIGH], graph.pairs, joins=joins, order_by=[at_random], limit=DRAWN_LINKS)
    )
    return Sketch(communities, members, links)
