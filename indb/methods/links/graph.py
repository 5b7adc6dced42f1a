"""Reading a table of edges as a graph whose nodes are numbered, so that every later join is of integers."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from indb.core.errors import DataError
from indb.core.sections import counted
from indb.data.columns.values import level_value
from indb.data.rows.ids import check_exact, id_text, id_text_beside_numbers
from indb.data.rows.opening import rows_that_meet, usable_rows
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import NUMERIC, Column

ID, NODE, SOURCE, DESTINATION, WEIGHT = map(q.column, ("id", "node", "source", "destination", "weight"))
LOW, HIGH, NEIGHBOR, NEIGHBORS, LABEL = map(q.column, ("low", "high", "neighbor", "neighbors", "label"))

MIN_WEIGHT = 1e-100
"""Dividing by a smaller weight could overflow."""
HEAVY_SHARE, MAX_OVER_HEAVY = 0.01, 10
"""A pair's weight is capped at MAX_OVER_HEAVY times the weight that this share of the pairs reach."""


@dataclass(frozen=True)
class Graph:
    """A graph in work tables."""

    engine: Engine
    nodes: exp.Table
    """Each NODE with its ID, from 0 in the order of the names, its degrees, its weights and its number of NEIGHBORS.
    Its strength is the total weight of its pairs."""
    edges: exp.Table
    """Each row's SOURCE, DESTINATION and WEIGHT."""
    pairs: exp.Table
    """The graph without directions or self-loops: the LOW and the HIGH id of each linked pair, and its WEIGHT.
    That is the total weight of its edges in the heavier direction, up to a cap."""
    node_count: int
    edge_count: int
    pair_count: int
    self_loops: int
    repeats: int
    """How many edges, other than self-loops, have the source and destination of an earlier one."""
    capped_pairs: int
    has_text_nodes: bool

    def name(self, alias: str) -> q.Expr:
        """Return a row's NODE for a table of the user's, where it must compare with their own columns."""
        node = q.column(NODE.name, alias)
        return self.engine.dialect.uncollated(node) if self.has_text_nodes else node


def joined(source: q.Source, alias: str, key: q.Expr, side: str | None = None) -> exp.Join:
    """Join a table that has a row for each ID."""
    return q.join(source, alias, q.eq(key, q.column(ID.name, alias)), side)


def both_ways(links: q.Source, one: q.Expr = LOW, other: q.Expr = HIGH) -> exp.Query:
    """Select each link from both its ends, as ID, NEIGHBOR and WEIGHT."""
    sides = (
        [q.named(a, ID.name), q.named(b, NEIGHBOR.name), WEIGHT] for a, b in ((one, other), (other, one))
    )
    return q.union_all([q.select(each, links) for each in sides])


def _node_values(dialect: Dialect, ends: Sequence[Column]) -> tuple[list[q.Expr], bool]:
    """Read the two columns of nodes in one type: their own if they share it. Also return whether that is text."""
    kinds, types = {each.kind for each in ends}, {each.type for each in ends}
    if "real" in kinds and kinds <= set(NUMERIC):
        return [level_value(dialect, each.name, "real") for each in ends], False
    if kinds == {"integer"} or types == {"UUID"} or (len(types) == 1 and kinds != {"text"}):
        return [q.column(each.name) for each in ends], False
    read = id_text_beside_numbers if kinds.intersection(NUMERIC) else id_text
    return [read(dialect, each) for each in ends], True


def respelling_notes(rows: Rows, ends: Sequence[Column]) -> list[str]:
    """Say how many ids in a column of text were rewritten, to match a column of numbers."""
    numbers, text = sorted(ends, key=lambda each: each.kind not in NUMERIC)
    if numbers.kind not in NUMERIC or text.kind != "text":
        return []
    written = id_text(rows.dialect, text)
    respelled = q.when(q.ne(written, id_text_beside_numbers(rows.dialect, text)), written)
    [(count,)] = rows.engine.rows(rows.select([q.count_distinct(respelled)]))
    subject = counted(
        count, f"id in {text.name} was read as a number", f"ids in {text.name} were read as numbers"
    )
    remedy = f"To keep them apart, cast {numbers.name} to text in a --query."
    return [f"{subject} to match {numbers.name}, so that 007 is 7. {remedy}"] if count else []


def read_graph(rows: Rows, ends: Sequence[Column], weight: Column | None) -> tuple[Graph, dict[str, int]]:
    """Return the graph, and the number of rows that were skipped for each reason."""
    engine, dialect, work = rows.engine, rows.dialect, rows.engine.work
    for each in ends:
        if each.kind == "other":
            cause = f'"{each.name}" is {each.type}, which cannot name a node.'
            raise DataError(cause, "Choose another column, or unnest or cast this one in a --query.")
    check_exact(rows, ends)
    engine.progress("Numbering the nodes")
    values, is_text = _node_values(dialect, ends)
    present = {
        f"no value in {each.name}": q.not_null(value) for each, value in zip(ends, values, strict=True)
    }
    rows, skipped = rows_that_meet(rows, present)
    rows, weightless = usable_rows(rows, None, weight)
    named = [q.named(values[0], "from"), q.named(values[1], "to")]
    lines = rows.select(
        [*named, q.named(q.greatest(q.cast(rows.weight or 1, "DOUBLE"), MIN_WEIGHT), WEIGHT.name)]
    )

    listed = q.union_all([q.select([q.named(q.column(each.alias), NODE.name)], lines) for each in named])
    number = q.cast(q.sub(q.over(q.call("ROW_NUMBER"), order_by=[NODE]), 1), "INTEGER")
    names = work.create(q.select([NODE, q.named(number, ID.name)], q.select([NODE], listed, group_by=[NODE])))
    joins = [
        q.join(names, alias, q.eq(q.column(each.alias), q.column(NODE.name, alias)))
        for alias, each in zip("ab", named, strict=True)
    ]
    ids = [q.named(q.column(ID.name, "a"), SOURCE.name), q.named(q.column(ID.name, "b"), DESTINATION.name)]
    # In this order, each pass of PageRank adds up one node at a time.
    edges = work.create(q.select([*ids, WEIGHT], lines, joins=joins, order_by=[DESTINATION]))

    engine.progress("Counting the degrees")
    pairs, capped = _capped(engine, work.create(_pairs(edges)))
    with work.grouping_by_numbers(work.size(names)):
        nodes = work.create(_with_degrees(names, edges, pairs))
    work.discard(names)
    [(self_loops,)] = engine.rows(q.select([q.count()], edges, where=q.eq(SOURCE, DESTINATION)))
    [(distinct,)] = engine.rows(q.select([q.sum_of(q.column("directions"))], pairs))
    repeats = work.size(edges) - self_loops - int(distinct or 0)
    sizes = work.size(nodes), work.size(edges), work.size(pairs)
    graph = Graph(engine, nodes, edges, pairs, *sizes, self_loops, repeats, capped, is_text)
    return graph, skipped | weightless


def _pairs(edges: exp.Table) -> exp.Select:
    up, down = q.column("up"), q.column("down")
    columns = [
        q.named(q.least(SOURCE, DESTINATION), LOW.name),
        q.named(q.greatest(SOURCE, DESTINATION), HIGH.name),
        q.named(q.when(q.lt(SOURCE, DESTINATION), WEIGHT, 0.0), up.name),
        q.named(q.when(q.gt(SOURCE, DESTINATION), WEIGHT, 0.0), down.name),
    ]
    links = q.select(columns, edges, where=q.ne(SOURCE, DESTINATION))
    weight = q.named(q.greatest(q.sum_of(up), q.sum_of(down)), WEIGHT.name)
    directions = q.cast(q.when(q.gt(q.least(q.sum_of(up), q.sum_of(down)), 0), 2, 1), "SMALLINT")
    return q.select([LOW, HIGH, weight, q.named(directions, "directions")], links, group_by=[LOW, HIGH])


def _capped(engine: Engine, pairs: exp.Table) -> tuple[exp.Table, int]:
    """Cap the weights, and count the pairs that this changes. One huge weight would merge all the other communities."""
    count = 2 + int(HEAVY_SHARE * engine.work.size(pairs))
    heavy = q.select([WEIGHT], pairs, order_by=[q.descending(WEIGHT)], limit=count)
    [(least,)] = engine.rows(q.select([q.min_of(WEIGHT)], heavy))
    cap = MAX_OVER_HEAVY * float(least or 0)
    [(capped,)] = engine.rows(q.select([q.count()], pairs, where=q.gt(WEIGHT, cap)))
    return engine.work.update(pairs, {WEIGHT.name: q.least(WEIGHT, cap)}) if capped else pairs, capped


def _with_degrees(names: exp.Table, edges: exp.Table, pairs: exp.Table) -> exp.Select:
    """As in igraph, a self-loop counts both as an edge in and as an edge out."""
    tallies: list[tuple[q.Source, q.Expr, str, str]] = [
        (edges, DESTINATION, "in_degree", "in_weight"),
        (edges, SOURCE, "out_degree", "out_weight"),
        (both_ways(pairs), ID, NEIGHBORS.name, "strength"),
    ]
    columns: list[q.Expr] = [q.star("t")]
    joins = []
    for links, end, count, weight in tallies:
        figures = [q.named(end, ID.name), q.named(q.count(), count), q.named(q.sum_of(WEIGHT), weight)]
        joins.append(
            joined(q.select(figures, links, group_by=[end]), f"by_{count}", q.column(ID.name, "t"), "LEFT")
        )
        columns += [q.named(q.coalesce(q.column(name), 0), name) for name in (count, weight)]
    return q.select(columns, names, joins=joins)
