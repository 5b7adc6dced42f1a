"""The text and colour of each node in a picture of a tree, whatever the file's format."""

import re
import textwrap
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from indb.core.sections import counted
from indb.data.columns.levels import shown_levels
from indb.data.columns.target import Target
from indb.evaluation.summaries.describe import rule_lines
from indb.model.decision import DecisionRule
from indb.model.exhibits import DiagramNode
from indb.report.charts import colour, label_text

WHOLE_UP_TO_LEAVES = 16
BOXES_ACROSS, LEVELS_DOWN = 8, 5
"""A picture of about this size can still be read on a slide."""
LINE_LENGTH = 26
MAX_LINES = 4
CLASSES_NAMED = 4
STRONGEST_TINT = 0.55
_GLUE = "\N{NO-BREAK SPACE}"


@dataclass(frozen=True)
class TreeCard:
    number: int
    heading: list[str]
    """The condition that leads to the node."""
    facts: list[str]
    verdict: list[str]
    fill: str
    children: list["TreeCard"]

    def descendants(self) -> list["TreeCard"]:
        """Return this card, followed by all the cards below it."""
        return [self, *(each for child in self.children for each in child.descendants())]


def picture_width(box: DiagramNode, depth: int) -> int:
    """Count the boxes that have none below them, in a picture of this depth."""
    return sum(picture_width(child, depth - 1) for child in box.children) if depth and box.children else 1


def full_depth(box: DiagramNode) -> int:
    return max((1 + full_depth(child) for child in box.children), default=0)


def slide_depth(root: DiagramNode) -> int:
    """Return the depth to draw: all of a small tree, and of a larger one the levels that stay readable."""
    if root.leaves <= WHOLE_UP_TO_LEAVES:
        return full_depth(root)
    depths = range(1, LEVELS_DOWN + 1)
    return max(depth for depth in depths if depth == 1 or picture_width(root, depth) <= BOXES_ACROSS)


def _wrap(text: str) -> list[str]:
    """Wrap a text into lines, keeping each comparison on one line with its value."""
    whole = label_text(text, 2 * LINE_LENGTH * MAX_LINES).replace("P = ", f"P{_GLUE}= ")
    glued = re.sub(r"(<=|[<>=→]) ", rf"\1{_GLUE}", whole)
    lines = textwrap.wrap(glued, LINE_LENGTH, max_lines=MAX_LINES, placeholder=" …", break_on_hyphens=False)
    return [line.replace(_GLUE, " ") for line in lines]


def _count_text(weight: float) -> str:
    return f"{weight:,.1f}".removesuffix(".0")


def _class_lines(counts: list[float], labels: list[str]) -> list[str]:
    shares = np.array(counts) / sum(counts)
    named = sorted(np.argsort(-shares, kind="stable")[:CLASSES_NAMED].tolist())
    shown = [index for index in named if counts[index] or len(counts) <= CLASSES_NAMED]
    parts = [f"{label_text(labels[index], 20)}: {_count_text(counts[index])}" for index in shown]
    if others := sum(count for index, count in enumerate(counts) if index not in named):
        parts.append(f"others: {_count_text(others)}")
    present = shares[shares > 0]
    impurity = f"Gini {1 - shares @ shares:z.3f}, entropy {-(present @ np.log2(present)):z.3f}"
    return [*([", ".join(parts)] if len(", ".join(parts)) <= LINE_LENGTH else parts), impurity]


def _tint(hue: str, strength: float) -> str:
    red, green, blue = (1 - STRONGEST_TINT * min(max(strength, 0), 1) * (1 - each) for each in to_rgb(hue))
    return to_hex((red, green, blue))


def cards(root: DiagramNode, target: Target, depth: int) -> TreeCard:
    labels = shown_levels(target.labels)

    def levels(box: DiagramNode, depth_left: int) -> list[float]:
        below = (each for child in box.children if depth_left for each in levels(child, depth_left - 1))
        return [box.level, *below]

    # Shades are scaled to the picture's own range, so that the tree of a rare class is not all white.
    low, high = min(levels(root, depth)), max(levels(root, depth))

    def card(box: DiagramNode, depth_left: int) -> TreeCard:
        children = [card(child, depth_left - 1) for child in box.children if depth_left]
        facts = [counted(round(box.rows), "row")]
        facts += _class_lines(box.counts, labels) if any(box.counts) else []
        verdict = _wrap(f"→ {box.prediction}")
        if box.leaves > 1 and not children:
            verdict.append(f"({counted(box.leaves, 'leaf', 'leaves')} below)")
        if target.classes > 2:
            fill = _tint(colour(box.chosen or 0), box.level**2)
        else:
            fill = _tint(colour(1 if target.classes else 0), (box.level - low) / (high - low or 1))
        return TreeCard(box.number, _wrap(box.condition), facts, verdict, fill, children)

    return card(root, depth)


def caption(root: DiagramNode, target: Target, rule: DecisionRule) -> list[str]:
    if not target.classes:
        return [
            "Each box has the training rows that meet its condition and those above it. Darker predicts more."
        ]
    [positive] = shown_levels([target.labels[target.positive]])
    shade = "Each class has a colour." if target.classes > 2 else f"Darker is likelier to be {positive}."
    lines = [
        f"Counts and impurity are of the training rows. P is the probability of the predicted class. {shade}"
    ]
    if _departs_from_counts(root, target):
        lines.append(
            "P differs from the counts: it is smoothed toward the boxes above, or adjusted for class rates."
        )
    return [label_text(line, 200) for line in lines + rule_lines(rule, target)]


def _departs_from_counts(box: DiagramNode, target: Target) -> bool:
    shown = target.positive if target.classes == 2 else box.chosen or 0
    departs = any(box.counts) and abs(box.counts[shown] / sum(box.counts) - box.level) > 0.01
    return departs or any(_departs_from_counts(child, target) for child in box.children)
