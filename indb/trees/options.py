"""The options of each kind of tree."""

from typing import Annotated, Literal

from msgspec import Meta

from indb.options import Options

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


class GrowthOptions(Options, frozen=True, kw_only=True):
    max_depth: MaxDepth = 30
    min_leaf: MinLeaf | None = None
    min_split: MinSplit | None = None
    sample_rows: SampleRows | None = None


class TreeOptions(GrowthOptions, frozen=True, kw_only=True):
    min_gain: MinGain | None = None
    prune: Pruner = "cost-complexity"
    cp: (
        Annotated[
            float, Meta(ge=0, le=1, description="A fixed cost for each leaf, as a share of the root's error.")
        ]
        | None
    ) = None
    prune_on: (
        Annotated[
            Literal["squared", "error"], Meta(description="The error that cost-complexity pruning uses.")
        ]
        | None
    ) = None
    confidence: (
        Annotated[float, Meta(gt=0, le=0.5, description="Pessimistic pruning's confidence factor (0.25).")]
        | None
    ) = None
    shrinkage: (
        Annotated[
            float,
            Meta(ge=0, le=1e12, description="Pull each node's estimate toward its ancestors'; 0 for none."),
        ]
        | None
    ) = None


class CartOptions(TreeOptions, frozen=True, kw_only=True):
    criterion: CriterionName | None = None


class Id3Options(CartOptions, frozen=True, kw_only=True):
    prune: Pruner = "none"
    bins: BinCount = 5


class C45Options(CartOptions, frozen=True, kw_only=True):
    prune: Pruner = "pessimistic"


class ChaidOptions(TreeOptions, frozen=True, kw_only=True):
    prune: Pruner = "none"
    bins: BinCount = 10
    alpha: Annotated[
        float, Meta(gt=0, lt=1, description="The p-value that merging and splitting test against (0.05).")
    ] = 0.05
    no_bonferroni: Annotated[bool, Meta(description="Compare raw p-values.")] = False


class M5Options(GrowthOptions, frozen=True, kw_only=True):
    prune: Annotated[Literal["none", "pessimistic"], Meta(description="How the tree is cut back.")] = (
        "pessimistic"
    )
    smoothing: Annotated[
        float, Meta(ge=0, le=1e12, description="How many rows an ancestor's equation counts as (15).")
    ] = 15.0
