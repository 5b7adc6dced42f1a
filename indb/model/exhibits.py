"""Exhibits: the pictures and tables that only some kinds of model have, as plain data.

A predictor lists its own in `exhibits`, and each command picks out the kinds that it can use. To add a kind of
picture, subclass `Picture` and give it a template in `report/page.py`. The report and notebooks then draw it.
"""

from collections.abc import Callable, Iterable
from typing import ClassVar, TypeVar

from msgspec import Struct

from indb.core.frames import ColumnLists
from indb.core.sections import Section


class Exhibit(Struct):
    """A picture or a table that a predictor offers. It is made on request, and never stored."""


class MainTable(Exhibit):
    """The table that `to_pandas` and the like return for a model, in place of its columns' importance."""

    columns: ColumnLists


class Picture(Exhibit):
    """An exhibit that the report and notebooks draw."""

    replaces_description: ClassVar[bool] = True
    """Whether it shows all that the predictor's `describe` says, which is then left out."""


class Heatmap(Struct):
    """One quantity over the units of a grid, which are listed a row at a time."""

    title: str
    shades: list[float]
    """From 0 at the lowest value to 1 at the highest."""
    labels: list[str]
    low: str
    high: str


class UnitMaps(Picture):
    """The heatmaps of a self-organising map."""

    replaces_description = False

    rows: int
    columns: int
    overview: list[Heatmap]
    planes: list[Heatmap]
    """The component planes, one for each leading column."""


class SplitReport(Struct):
    """How the split at one node was chosen, as text and as the data of `--json`."""

    sections: list[Section]
    data: dict[str, object]


class DiagramNode(Struct):
    """One box of a tree diagram, with the boxes below it."""

    number: int
    condition: str
    whole_condition: str
    summary: str
    level: float
    """The length of the box's bar, from 0 to 1. With two classes it is the positive one's probability, and with
    more the predicted one's. For a number, it is the node's value within the tree's range."""
    leaves: int
    is_open: bool
    children: list["DiagramNode"]
    rows: float = 0.0
    prediction: str = ""
    chosen: int | None = None
    """The index of the predicted class."""
    counts: list[float] = []
    """The weight of each class among the node's training rows."""


class TreeDiagram(Picture):
    """A single tree, which `show --picture` and `show --splits` also read."""

    root: DiagramNode
    split_report: Callable[[int], SplitReport]
    """Explains the split at the node with a given number."""


Kind = TypeVar("Kind", bound=Exhibit)


def find_exhibit(kind: type[Kind], exhibits: Iterable[Exhibit]) -> Kind | None:
    return next((each for each in exhibits if isinstance(each, kind)), None)
