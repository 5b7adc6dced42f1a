"""The options of each kind of tree."""

from typing import Annotated, Any, Literal

from indb.core.options import Help
from indb.methods.growth.options import BinCount, CriterionName, GrowthOptions, MinGain, Pruner, leaf_sizes
from indb.methods.monotone import Monotone

Complexity = Annotated[float, Help("A fixed cost for each leaf, as a share of the root's error.", ge=0, le=1)]
PruningLoss = Annotated[
    Literal["squared", "log-loss", "error"],
    Help("The error that cost-complexity pruning uses (squared; log-loss with a rare class)."),
]
Confidence = Annotated[float, Help("Pessimistic pruning's confidence factor (0.25).", gt=0, le=0.5)]
Shrinkage = Annotated[
    float, Help("Pull each node's estimate toward its ancestors'; 0 for none.", ge=0, le=1e12)
]


class TreeOptions(GrowthOptions, frozen=True, kw_only=True):
    min_gain: MinGain | None = None
    prune: Pruner | None = None
    cp: Complexity | None = None
    prune_on: PruningLoss | None = None
    confidence: Confidence | None = None
    shrinkage: Shrinkage | None = None

    @property
    def needs_validation(self) -> bool:
        return self.prune == "reduced-error" or (self.prune == "cost-complexity" and self.cp is None)


class CriterionOptions(TreeOptions, frozen=True, kw_only=True):
    criterion: CriterionName | None = None

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        sizes = super().candidates(rows, columns, classifies)
        return sizes + [each | {"criterion": "entropy"} for each in [{}, *sizes[:3]] if classifies]


class CartOptions(CriterionOptions, frozen=True, kw_only=True):
    monotone: Monotone = []


class Id3Options(CriterionOptions, frozen=True, kw_only=True):
    bins: BinCount = 5

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"bins": bins, "max_depth": depth} for bins in (2, 3, 5) for depth in (2, 4, 30)]


class C45Options(CriterionOptions, frozen=True, kw_only=True):
    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        sizes = leaf_sizes(rows, 2)
        return [{"confidence": factor, "min_leaf": leaf} for factor in (0.05, 0.25, 0.5) for leaf in sizes]


class ChaidOptions(TreeOptions, frozen=True, kw_only=True):
    bins: BinCount = 10
    alpha: Annotated[float, Help("The p-value that merging and splitting test against.", gt=0, lt=1)] = 0.05
    no_bonferroni: Annotated[bool, Help("Compare raw p-values.")] = False


class M5Options(GrowthOptions, frozen=True, kw_only=True):
    prune: Pruner = "pessimistic"
    smoothing: Annotated[float, Help("How many rows an ancestor's equation counts as.", ge=0, le=1e12)] = 15.0
