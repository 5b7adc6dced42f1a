"""Analysing a table of edges, and writing a table with the figures of each node."""

import os
from typing import Annotated

from sqlglot import exp

from indb.catalog.record import NoteOption
from indb.catalog.store import Catalog, Run
from indb.commands.shared.outputs import LINKS_MARK, InTable, output_table
from indb.commands.shared.storing import default_name
from indb.core.errors import DataError, UsageError
from indb.core.frames import ColumnLists
from indb.core.options import Heading, Help, Options, Request
from indb.core.sections import Cell, Section, aligned, counted
from indb.core.sources import DataSource
from indb.data.columns.levels import shown_levels
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.rows.ids import letter_case_notes
from indb.data.rows.opening import open_rows
from indb.engines.base import MAX_MEMORY_BYTES, Engine
from indb.engines.relation import Relation
from indb.evaluation.summaries.describe import skipped_lines
from indb.methods.links import overview
from indb.methods.links.communities import Communities, find_communities
from indb.methods.links.components import components
from indb.methods.links.graph import NODE, Graph, read_graph, respelling_notes
from indb.methods.links.overview import CentralNode, Community, Sketch
from indb.methods.links.pagerank import pagerank
from indb.methods.links.similar import hub_size, similar_nodes
from indb.report import files
from indb.sqlgen import expr as q

BY_CHANCE = "The communities may be due to chance: the same nodes, linked at random, divide about as well."
LIKE_A_TREE = "The communities may be due to chance: the links form few cycles, and any tree divides well."
MIN_CYCLES_FOR_A_NODE = 0.25
"""With fewer than this, the comparison with random links is unreliable."""


class EdgeOptions(Options, frozen=True, kw_only=True):
    source: Annotated[str | None, Help("The column with the node that an edge comes from.")] = None
    destination: Annotated[str | None, Help("The column with the node that it goes to.")] = None
    weight: Annotated[str | None, Help("The column with an edge's weight, such as an amount.")] = None
    undirected: Annotated[bool, Help("Let PageRank follow each edge both ways.")] = False
    where: Annotated[str | None, Help("Use only rows that meet this SQL condition.")] = None


class LinksRequest(Request, frozen=True, kw_only=True):
    edges: Annotated[EdgeOptions, Heading("Edges")]
    reading: Annotated[SourceOptions, Heading("Reading a file")]
    into: Annotated[str | None, Help("The table to write; by default <table>_nodes.")] = None
    similar: (
        Annotated[
            int, Help("Also write this many similar nodes for each, into <into>_similar.", ge=1, le=100)
        ]
        | None
    ) = None
    picture: Annotated[str | None, Help("Draw the communities in this .svg or .png file.")] = None
    replace: Annotated[bool, Help("Replace an earlier output.")] = False
    damping: Annotated[float, Help("How often PageRank follows an edge.", gt=0, le=0.99)] = 0.85
    resolution: (
        Annotated[
            float, Help("Above 1 for smaller communities, below 1 for larger ones.", ge=0.001, le=10_000)
        ]
        | None
    ) = None
    seed: Annotated[int, Help("The seed of the search for communities.", ge=0, lt=2**32)] = 0
    note: NoteOption = None


class Linked(InTable):
    warnings: list[str]
    source: str
    into: str
    similar_into: str | None
    picture: str | None
    nodes: int
    edges: int
    self_loops: int
    repeated_edges: int
    skipped_rows: dict[str, int]
    components: int
    largest_component: int
    communities: int
    modularity: float
    central_nodes: list[CentralNode]
    largest_communities: list[Community]
    notes: list[str]
    run: str

    def main_table(self) -> ColumnLists:
        return self._read(self.into)

    def sections(self) -> list[Section]:
        written = " and ".join(filter(None, [self.similar_into, self.picture]))
        lines = [
            f"Wrote {counted(self.nodes, 'node')} into {self.into}, from {counted(self.edges, 'edge')} of {self.source}.",
            *([f"Also wrote {written}."] if written else []),
            *skipped_lines(self.skipped_rows),
            *self.notes,
            f"{counted(self.components, 'component')}; the largest has {counted(self.largest_component, 'node')}.",
            f"{counted(self.communities, 'community', 'communities')}, with a modularity of {self.modularity:z.3f}.",
        ]
        ranks = aligned([each.pagerank for each in self.central_nodes])
        central: list[list[Cell]] = [
            [*shown_levels([each.node]), rank, each.in_degree, each.out_degree, each.community]
            for each, rank in zip(self.central_nodes, ranks, strict=True)
        ]
        largest: list[list[Cell]] = [
            [each.community, each.nodes, ", ".join(shown_levels(each.central_nodes))]
            for each in self.largest_communities
        ]
        return [
            *([Section(lines=self.warnings)] if self.warnings else []),
            Section(lines=lines),
            Section("Central nodes", header=list(CentralNode.__struct_fields__), rows=central),
            Section("Largest communities", header=["community", "nodes", "central nodes"], rows=largest),
        ]

    def _repr_html_(self) -> str | None:
        drawn = _draw(vars(self)["sketch"], self.source, ".svg").decode()
        return f"{InTable._repr_html_(self)}{drawn[drawn.index('<svg') :]}"


class _Output:
    """A table to write. The constructor checks that it may be written, before any work is done."""

    def __init__(self, engine: Engine, source: Relation, name: str, replace: bool) -> None:
        self._engine, self._source, self._replace = engine, source, replace
        self.table = output_table(engine, name, "--into")
        self.earlier = self._existing()

    def _existing(self) -> Relation | None:
        found = self._engine.tables.find(self.table)
        remedy = "Choose another name with --into."
        if found and found.identity == self._source.identity:
            raise DataError(f"{found.label} is the table of edges.", remedy)
        if found and not found.comment.startswith(LINKS_MARK):
            raise DataError(f"{found.label} exists, and indb links did not make it.", remedy)
        if found and not self._replace:
            raise DataError(f"{found.label} exists already.", "Add --replace, or choose another --into.")
        return found

    def write(self, query: exp.Select) -> None:
        tables = self._engine.tables
        if existing := self._existing():
            tables.replace(existing, query)
        else:
            tables.create_whole(self.table, query)
        tables.comment(self.table, existing.comment if existing else LINKS_MARK)


def links(engine: Engine, table: DataSource, request: LinksRequest) -> Linked:
    run, named = Run("links", note=request.note), request.edges
    if named.source is None or named.destination is None:
        raise UsageError(
            "indb links needs --source and --destination.", "Name the columns with an edge's two nodes."
        )
    path = None
    if request.picture is not None:
        path = files.checked_path(request.picture, "--picture", (".svg", ".png"), request.replace)
    engine.store.check_writable()
    relation = open_source(engine, table, request.reading)
    ends = [relation.column(named.source), relation.column(named.destination)]
    weight = None if named.weight is None else relation.column(named.weight)
    if ends[0] == ends[1]:
        raise UsageError("--source and --destination name the same column.", "Name two columns.")
    into = default_name(relation, "nodes") if request.into is None else request.into
    quoted = q.name(into).sql("duckdb") if request.into is None else into
    output, similar_output, similar_into = _Output(engine, relation, quoted, request.replace), None, None
    beside = q.table(f"{output.table.name}_similar", output.table.db, output.table.catalog)
    stale = _stale_similar(engine, beside, relation) if request.replace and not request.similar else None
    if request.similar:
        similar_output = _Output(engine, relation, beside.sql("duckdb"), request.replace)
        similar_into = beside.name if into == output.table.name else f"{beside.db}.{beside.name}"

    with engine.within_memory(MAX_MEMORY_BYTES), engine.scratch():
        rows = open_rows(engine, relation, [*ends, *filter(None, [weight])], named.where)
        graph, skipped = read_graph(rows, ends, weight)
        hub = hub_size(graph) if request.similar else None
        with engine.work.grouping_by_numbers(graph.node_count):
            ranks = pagerank(graph, request.damping, not named.undirected)
            connected = engine.work.create(components(engine, graph.nodes, graph.pairs))
            communities = find_communities(graph, request.seed, request.resolution)
        nodes = overview.node_table(graph, ranks, connected, communities.labels, output.earlier)
        similar = similar_nodes(graph, request.similar, hub) if request.similar else None
        sketch = overview.sketch(graph, nodes)
        maxima = [
            q.max_of(q.column(each)) for each in ("component_place", "component_size", "community_place")
        ]
        [(component_count, largest, community_count)] = engine.rows(q.select(maxima, nodes))
        result = Linked(
            warnings=_warnings(graph, communities, component_count, community_count),
            source=relation.label,
            into=into,
            similar_into=similar_into,
            picture=request.picture,
            nodes=graph.node_count,
            edges=graph.edge_count,
            self_loops=graph.self_loops,
            repeated_edges=graph.repeats,
            skipped_rows=skipped,
            components=component_count,
            largest_component=largest,
            communities=community_count,
            modularity=communities.modularity,
            central_nodes=overview.central_nodes(engine, nodes),
            largest_communities=sketch.communities,
            notes=[*relation.notes, *respelling_notes(rows, ends), *_notes(graph, communities, hub)],
            run=run.id,
        )
        if output.earlier:
            result.notes.append(
                "Components and communities keep the numbers of the earlier ones that they overlap most."
            )
        if stale:
            result.notes.append(
                f"Dropped {stale.label}, which described the earlier edges. --similar writes it again."
            )
        vars(result)["sketch"] = sketch
        picture = _draw(sketch, relation.label, path.suffix.lower()) if path else b""

        engine.progress(f"Writing {into}")
        run.source, run.output, run.rows = relation.label, into, graph.edge_count
        with engine.transaction():
            output.write(
                q.select([q.named(graph.name("t"), "node"), *overview.output_columns(bool(weight))], nodes)
            )
            if similar_output and similar:
                similar_output.write(similar)
            if stale:
                engine.tables.drop(stale.table)
            if path:
                files.write(path, picture, "--picture")
            Catalog(engine).record(None, run, {})
    return result


def _stale_similar(engine: Engine, table: exp.Table, source: Relation) -> Relation | None:
    """Return the table of similar nodes that an earlier run wrote, unless it is now being read as the edges."""
    found = engine.tables.find(table)
    is_own = found and found.comment.startswith(LINKS_MARK) and found.find("similar_node")
    return found if found and is_own and found.identity != source.identity else None


def _warnings(
    graph: Graph, communities: Communities, component_count: int, community_count: int
) -> list[str]:
    if communities.is_chance:
        return [BY_CHANCE]
    # Linking at random adds cycles, so even a random tree divides better than its rewired copies.
    in_trees = graph.node_count - component_count
    is_like_tree = graph.pair_count - in_trees < MIN_CYCLES_FOR_A_NODE * in_trees
    return [LIKE_A_TREE] if is_like_tree and community_count > component_count else []


def _draw(sketch: Sketch, source: str, suffix: str) -> bytes:
    from indb.report.pictures.communities import draw_communities  # matplotlib is slow to import

    return draw_communities(sketch, f"The largest communities of {os.path.basename(source)}", suffix)


def _notes(graph: Graph, communities: Communities, hub: int | None) -> list[str]:
    notes = letter_case_notes(graph.engine, graph.nodes, NODE, "id") if graph.has_text_nodes else []
    if graph.repeats:
        notes.append(
            f"{counted(graph.repeats, 'edge repeats', 'edges repeat')} another, and each counts again."
        )
    if graph.self_loops:
        loops = counted(graph.self_loops, "self-loop counts", "self-loops count")
        notes.append(f"{loops} in the degrees and PageRank, but not in the communities.")
    if graph.capped_pairs:
        pairs = counted(graph.capped_pairs, "pair")
        notes.append(f"For the communities, the weight of {pairs} was capped, being far above the others.")
    if communities.batch_nodes:
        notes.append(
            f"The communities were found among the {communities.batch_nodes:,} best linked nodes, "
            "and the others joined their neighbours."
        )
    if hub:
        notes.append(
            f"To find similar nodes in time, those with {hub:,} neighbours or more were not counted as neighbours."
        )
    return notes
