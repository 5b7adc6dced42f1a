"""The options that every kind of tree has."""

from typing import Annotated, Any, Literal

from indb.core.options import Help
from indb.methods.options import LearnerOptions

MIN_CLASS_ROWS = 50_000
"""By default, a sample is made large enough to hold this many rows of the rarest class."""

MaxDepth = Annotated[int, Help("The most splits on the way to a leaf.", ge=0, le=60)]
MinLeaf = Annotated[int, Help("The fewest rows in a leaf.", ge=1)]
MinSplit = Annotated[int, Help("The fewest rows in a node that may split.", ge=2)]
MinGain = Annotated[float, Help("The least gain of a split, as a share of the root's impurity.", ge=0, le=1)]
CriterionName = Annotated[
    Literal["gini", "entropy", "gain-ratio", "error", "chi-square", "variance"],
    Help("How splits are compared."),
]
Pruner = Annotated[
    Literal["none", "cost-complexity", "pessimistic", "reduced-error"], Help("How the tree is cut back.")
]
SampleRows = Annotated[
    int, Help("Choose splits from about this many rows; 0 for all. The default suits the model's size.", ge=0)
]
BinCount = Annotated[int, Help("How many intervals each number is cut into beforehand.", ge=2, le=64)]


def leaf_sizes(rows: int, smallest: int) -> list[int]:
    return sorted({max(smallest, size) for size in (rows // 20_000, rows // 500, rows // 50, 3 * smallest)})


class GrowthOptions(LearnerOptions, frozen=True, kw_only=True):
    max_depth: MaxDepth = 30
    min_leaf: MinLeaf | None = None
    min_split: MinSplit | None = None
    sample_rows: SampleRows | None = None

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        depths = [{"max_depth": depth} for depth in (3, 5)]
        return [{"min_leaf": leaf} for leaf in leaf_sizes(rows, 4)] + depths
