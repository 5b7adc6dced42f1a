"""The options that every kind of tree has."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from indb.methods.options import LearnerOptions

MIN_CLASS_ROWS = 50_000
"""By default, a sample is made large enough to hold this many rows of the rarest class."""

MaxDepth = Annotated[int, Meta(ge=0, le=60, description="The most splits on the way to a leaf.")]
MinLeaf = Annotated[int, Meta(ge=1, description="The fewest rows in a leaf.")]
MinSplit = Annotated[int, Meta(ge=2, description="The fewest rows in a node that may split.")]
MinGain = Annotated[
    float, Meta(ge=0, le=1, description="The least gain of a split, as a share of the root's impurity.")
]
CriterionName = Annotated[
    Literal["gini", "entropy", "gain-ratio", "error", "chi-square", "variance"],
    Meta(description="How splits are compared."),
]
Pruner = Annotated[
    Literal["none", "cost-complexity", "pessimistic", "reduced-error"],
    Meta(description="How the tree is cut back."),
]
SampleRows = Annotated[
    int,
    Meta(
        ge=0,
        description="Choose splits from about this many rows; 0 for all. The default suits the model's size.",
    ),
]
BinCount = Annotated[
    int, Meta(ge=2, le=64, description="How many intervals each number is cut into beforehand.")
]


def leaf_sizes(rows: int, smallest: int) -> list[int]:
    return sorted({max(smallest, size) for size in (rows // 20_000, rows // 500, rows // 50, 3 * smallest)})


class GrowthOptions(LearnerOptions, frozen=True, kw_only=True):
    max_depth: MaxDepth = 30
    min_leaf: MinLeaf | None = None
    min_split: MinSplit | None = None
    sample_rows: SampleRows | None = None

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"min_leaf": leaf} for leaf in leaf_sizes(rows, 4)] + [
            {"max_depth": depth} for depth in (3, 5)
        ]
