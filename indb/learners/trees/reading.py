"""Showing a tree to a reader: as text, as a diagram, and by its table of pruning steps."""

import heapq
from collections.abc import Callable, Sequence

from indb.core.sections import Cell, Section, Verbatim, counted
from indb.data.columns.feature import Feature
from indb.learners.trees.conditions import entry_conditions, path_conditions
from indb.learners.trees.pruning import PruningStep
from indb.methods.growth.tree import MAX_DEPTH, Tree, walk
from indb.model.exhibits import DiagramNode

BRIEF_LINES = 13
BRIEF_LEVELS = 4
OPEN_BOXES = 23
OPEN_DEPTH = 4
MAX_BOXES = 5_000
LEVELS_IN_A_BOX = 5


def largest_splits(tree: Tree, nodes: int, deepest: int = MAX_DEPTH) -> set[int]:
    """Return the splits to show: the root's, and then those that gain most, until about this many nodes show."""
    opened: set[int] = set()
    shown, waiting = 1, [(0.0, 0, 0)]
    while waiting:
        _, index, depth = heapq.heappop(waiting)
        if not opened or (depth < deepest and shown + len(tree[index].children) <= nodes):
            opened.add(index)
            shown += len(tree[index].children)
            for child in tree[index].children:
                heapq.heappush(waiting, (-tree[child].gain, child, depth + 1))
    return opened


def probability_text(probability: float) -> str:
    """Format a probability. Near 0 or 1 it gets a third decimal, since with a rare class most leaves differ only there."""
    return f"{probability:.3f}" if 0.4 <= abs(probability - 0.5) < 0.4995 else f"{probability:.2f}"


def text_drawing(
    tree: Tree, features: Sequence[Feature], summary: Callable[[int, bool], str], size: str, brief: bool
) -> Section:
    opened = largest_splits(tree, BRIEF_LINES) if brief else set(range(len(tree)))
    conditions = entry_conditions(tree)
    lines: list[str] = []

    def draw(index: int, label: str, stem: str, indent: str) -> None:
        node = tree[index]
        more = " …" if node.children and index not in opened else ""
        lines.append(f"{stem}{'' if brief else f'[{index + 1}] '}{label}: {summary(index, brief)}{more}")
        for branch, child in enumerate(node.children if index in opened else []):
            last = branch == len(node.children) - 1
            if brief and branch >= BRIEF_LINES - 2 and not last:
                lines.append(f"{indent}└ and {len(node.children) - branch} more")
                break
            text = conditions[child].text(features[node.feature], BRIEF_LEVELS if brief else None)
            draw(child, text, indent + ("└ " if last else "├ "), indent + ("  " if last else "│ "))

    draw(0, "all", "", "")
    depth = max(len(path) for _, path in walk(tree))
    whole = all(index in opened for index, node in enumerate(tree) if node.children)
    title = f"{'The tree' if whole else 'The top of the tree'} ({size}, depth {depth})"
    return Section(title, lines, preformatted=True)


def boxes(
    tree: Tree,
    features: Sequence[Feature],
    summary: Callable[[int, bool], str],
    levels: list[float],
    outcome: Callable[[int], tuple[str, int | None]],
) -> DiagramNode:
    conditions = entry_conditions(tree)
    opened, drawn = largest_splits(tree, OPEN_BOXES, OPEN_DEPTH), largest_splits(tree, MAX_BOXES)
    leaves = [1] * len(tree)
    for index in reversed(range(len(tree))):
        leaves[index] = sum(leaves[child] for child in tree[index].children) or 1

    def box(index: int, short: str, whole: str) -> DiagramNode:
        node, children = tree[index], []
        for child in node.children if index in drawn else []:
            taken, feature = conditions[child], features[node.feature]
            children.append(box(child, taken.text(feature, LEVELS_IN_A_BOX), taken.text(feature)))
        text = summary(index, False)
        prediction, chosen = outcome(index)
        counts = [] if chosen is None else [share * node.weight for share in node.observed]
        shape = leaves[index], index in opened, children
        return DiagramNode(
            index + 1, short, whole, text, levels[index], *shape, node.rows, prediction, chosen, counts
        )

    return box(0, "all rows", "all rows")


def node_title(tree: Tree, features: Sequence[Feature], index: int) -> str:
    node, path = tree[index], path_conditions(tree)[index]
    where = " AND ".join(each.text(features[each.feature]) for each in path.values()) or "the root"
    outcome = f"splits on {features[node.feature].name}" if node.children else "is a leaf"
    return f"Node {index + 1} ({where}; {counted(round(node.rows), 'row')}) {outcome}"


def pruning_section(steps: Sequence[PruningStep], shrinkage: float) -> Section:
    rows: list[list[Cell]] = []
    for step in steps:
        errors = (step.training_error, step.held_back_error)
        cells = [None if each is None else Verbatim(f"{each:.4f}") for each in errors]
        rows.append([step.leaves, Verbatim(f"{step.cp:.2g}"), *cells, "chosen" * step.chosen])
    title = f"Pruning (errors as shares of the root's; shrinkage {shrinkage:g})"
    return Section(title, header=["leaves", "cp", "training error", "held-back error", ""], rows=rows)
