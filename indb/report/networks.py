"""The layout of a Bayesian network's picture, in pixels. The template network.html draws it as SVG."""

from dataclasses import dataclass

from indb.model.graphs import Graph

BOX_WIDTH, BOX_HEIGHT = 150, 24
ACROSS, DOWN = 196, 42
"""The distances from one box to the next."""
MARGIN = 14
FRAME_TOP = 66
LOOSE_IN_A_ROW = 5
MAX_LABEL_LENGTH = 22


@dataclass(frozen=True)
class NodeBox:
    x: int
    y: int
    name: str

    @property
    def label(self) -> str:
        return self.name if len(self.name) <= MAX_LABEL_LENGTH else self.name[: MAX_LABEL_LENGTH - 1] + "…"


@dataclass(frozen=True)
class Arrow:
    path: str
    width: float
    title: str
    is_further: bool
    """Whether the arrow comes from a parent other than the child's first, which is the one it is drawn beside."""


@dataclass(frozen=True)
class NetworkLayout:
    """The whole picture. The root stands above a frame around all the nodes, in place of an arrow to each."""

    root: NodeBox
    boxes: list[NodeBox]
    arrows: list[Arrow]
    width: int
    height: int
    box_width: int = BOX_WIDTH
    box_height: int = BOX_HEIGHT
    frame_top: int = FRAME_TOP


def _cells(graph: Graph) -> dict[int, tuple[int, int]]:
    """Return each node's column and row. A node is to the right of all its parents, and level with its first child."""
    columns: list[int] = []
    for node in range(len(graph.nodes)):
        columns.append(max((columns[parent] + 1 for parent in graph.parents(node)), default=0))
    cells, row, waiting = {}, 0, graph.tops()[::-1]
    while waiting:
        node = waiting.pop()
        cells[node], branches = (columns[node], row), graph.branches(node)
        waiting += branches[::-1]
        row += not branches
    across = max(LOOSE_IN_A_ROW, max(columns, default=0) + 1)
    return cells | {node: (index % across, row + index // across) for index, node in enumerate(graph.loose())}


def _path(parent: NodeBox, child: NodeBox, is_further: bool) -> str:
    """Return an arrow's SVG path. A long one runs along its child's row, or if `is_further`, between two rows."""
    gap, middle = ACROSS - BOX_WIDTH, BOX_HEIGHT // 2
    start, end = (parent.x + BOX_WIDTH, parent.y + middle), (child.x - 6, child.y + middle)

    def curve(one: tuple[int, int], other: tuple[int, int]) -> str:
        halfway = (one[0] + other[0]) // 2
        return f"C{halfway} {one[1]} {halfway} {other[1]} {other[0]} {other[1]}"

    if child.x - parent.x == ACROSS:
        return f"M{start[0]} {start[1]}{curve(start, end)}"
    lane = end[1] + is_further * (DOWN // 2 if parent.y > child.y else -DOWN // 2)
    enters, leaves = (start[0] + gap, lane), (child.x - gap, lane)
    return f"M{start[0]} {start[1]}{curve(start, enters)}H{leaves[0]}{curve(leaves, end)}"


def layout(graph: Graph) -> NetworkLayout:
    boxes = {
        node: NodeBox(MARGIN + column * ACROSS, FRAME_TOP + MARGIN + row * DOWN, graph.nodes[node])
        for node, (column, row) in _cells(graph).items()
    }
    strongest, arrows = max((arc.strength for arc in graph.arcs), default=0.0), []
    for arc in graph.arcs:
        parent, child = boxes[arc.parent], boxes[arc.child]
        width = 0.8 + 2.4 * (arc.strength / strongest) ** 0.5 if arc.strength > 0 else 0.8
        is_further = arc.parent != graph.parents(arc.child)[0]
        path = _path(parent, child, is_further)
        arrows.append(Arrow(path, round(width, 1), f"{parent.name} → {child.name}", is_further))
    width = max((box.x for box in boxes.values()), default=MARGIN) + BOX_WIDTH + MARGIN
    height = max((box.y for box in boxes.values()), default=FRAME_TOP) + BOX_HEIGHT + MARGIN
    return NetworkLayout(NodeBox(MARGIN, 2, graph.root), list(boxes.values()), arrows, width, height)
