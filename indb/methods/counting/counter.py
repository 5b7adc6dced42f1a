"""The interface through which tree growth and pruning count and move rows. Only arrays pass either way."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from indb.core.arrays import Flags, Floats, Integers
from indb.methods.counting.histograms import CodeLayout, Histograms
from indb.methods.counting.splits import Split, Splits
from indb.methods.counting.statistics import Statistics


class RowCounter(Protocol):
    """Counts rows, each at a node of one of several trees. Validation rows follow the splits, but are counted apart."""

    layout: CodeLayout
    statistics: Statistics
    rows: int
    """The approximate row count."""
    trees: int
    has_validation_rows: bool
    scans_all_rows: ClassVar[bool]
    """Whether counting some of the nodes reads the rows of the others too."""

    def histograms(self, first_node: int, wanted: Flags, rows: Floats) -> Histograms:
        """Count the nodes from `first_node` on. `wanted` has the shape (nodes, features); `rows` has their sizes."""

    def move(self, splits: Splits, first_children: Integers, trained: bool = True) -> None:
        """Move the validation rows, and the training rows if `trained`, from each split's node to its children."""

    def totals(self, nodes: int, validation: bool = False) -> Floats:
        """Return, in the shape (sums with squares, nodes), the sums of the rows that are now at each node."""

    def finish(self, nodes: int, rows_left: int) -> None:
        """Note that this many nodes, from the first on, have stopped growing, so their rows need not be kept."""

    def progress(self, stage: str) -> None: ...


class ReroutingCounter(RowCounter, Protocol):
    def totals_if_rerouted(
        self, starts: Integers, splits: Mapping[int, Split], first_child: Mapping[int, int]
    ) -> Floats:
        """Return the leaves' totals if the rows at each node n went down again from `starts[n]`, unless that is negative."""
