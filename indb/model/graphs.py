"""A network of columns as plain data, and as text."""

from collections.abc import Iterator

from msgspec import Struct

from indb.core.errors import listed
from indb.core.sections import Section, counted
from indb.model.exhibits import Picture

BRIEF_LINES = 16


class Arc(Struct):
    parent: int
    child: int
    strength: float


class Graph(Picture):
    root: str
    """The target, which is a parent of every node, besides the parents that the arcs give."""
    nodes: list[str]
    """The nodes' names, with parents before their children."""
    arcs: list[Arc]

    def parents(self, node: int) -> list[int]:
        return [arc.parent for arc in self.arcs if arc.child == node]

    def branches(self, node: int) -> list[int]:
        """Return the children that have this node as their first parent."""
        return [arc.child for arc in self.arcs if arc.parent == node == self.parents(arc.child)[0]]

    def tops(self) -> list[int]:
        """Return the nodes that have children, but no parent."""
        return sorted({arc.parent for arc in self.arcs} - {arc.child for arc in self.arcs})

    def loose(self) -> list[int]:
        """Return the nodes that have neither children nor a parent."""
        linked = {node for arc in self.arcs for node in (arc.parent, arc.child)}
        return [node for node in range(len(self.nodes)) if node not in linked]


def _lines(graph: Graph, node: int, lead: str, indent: str) -> Iterator[str]:
    others, branches = [graph.nodes[each] for each in graph.parents(node)[1:]], graph.branches(node)
    yield lead + graph.nodes[node] + (f"  (also from {', '.join(others)})" if others else "")
    for child in branches:
        fork, below = ("└→ ", "   ") if child == branches[-1] else ("├→ ", "│  ")
        yield from _lines(graph, child, indent + fork, indent + below)


def graph_sections(graph: Graph, brief: bool) -> list[Section]:
    lines = [line for top in graph.tops() for line in _lines(graph, top, "", "")]
    if brief and len(lines) > BRIEF_LINES:
        more = counted(len(lines) - BRIEF_LINES + 1, "more column")
        lines[BRIEF_LINES - 1 :] = [f"… and {more}: see indb show"]
    title = f"The network ({graph.root} is also a parent of each)"
    sections = [Section(title, lines, preformatted=True)] if lines else []
    if loose := [graph.nodes[node] for node in graph.loose()]:
        names = listed(loose) if brief else ", ".join(loose)
        sections.append(Section(lines=[f"Linked only to {graph.root}: {names}."]))
    return sections or [Section(lines=[f"No column says anything about {graph.root}."])]
