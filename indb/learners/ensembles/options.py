"""The options of forests, boosting and additive models."""

from typing import Annotated, Any

from msgspec import Meta

from indb.methods.growth.options import CriterionName, GrowthOptions, MaxDepth, SampleRows
from indb.methods.monotone import Monotone
from indb.methods.options import LearnerOptions

USUAL_ROUNDS = 250

SqlOnly = Annotated[
    bool, Meta(description="Count in the database, so that no row's bin codes leave it. Slower.")
]
ForestSize = Annotated[
    int, Meta(ge=1, le=5_000, description="How many trees: by default 64, falling to 40 on large tables.")
]
FeatureShare = Annotated[
    float, Meta(gt=0, le=1, description="The share of the columns that each split chooses among.")
]


class ForestOptions(GrowthOptions, frozen=True, kw_only=True):
    trees: ForestSize | None = None
    criterion: CriterionName | None = None
    feature_share: FeatureShare | None = None
    sql_only: SqlOnly = False

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"feature_share": 0.2}, {"feature_share": 0.7}, {"min_leaf": 10}]

    def race_variants(self, rows: int, has_time: bool) -> list[dict[str, Any]]:
        return [{"min_leaf": 10}, {"feature_share": 0.7}] if has_time else []


class BoostOptions(GrowthOptions, frozen=True, kw_only=True):
    max_depth: MaxDepth = 6
    trees: Annotated[int, Meta(ge=1, le=5_000, description="The most rounds.")] = USUAL_ROUNDS
    feature_share: FeatureShare = 0.5
    learning_rate: (
        Annotated[float, Meta(gt=0, le=1, description="How much of each tree's step is taken.")] | None
    ) = None
    l2: (
        Annotated[float, Meta(ge=0, le=1e12, description="The penalty on the square of a leaf's step.")]
        | None
    ) = None
    no_early_stopping: Annotated[bool, Meta(description="Grow every round, holding no rows back.")] = False
    monotone: Monotone = []
    sql_only: SqlOnly = False

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"max_depth": 2}, {"max_depth": 4}, {"max_depth": 8}, {"min_leaf": 40, "l2": 10.0}]

    def race_variants(self, rows: int, has_time: bool) -> list[dict[str, Any]]:
        # Shallower trees suit few rows, but there gam already does what they would.
        deeper, others = {"max_depth": 8}, [{"max_depth": 4}, {"trees": 1_000}]
        return [deeper, *others] if has_time else [deeper] * (rows >= 3_000)


class GamOptions(LearnerOptions, frozen=True, kw_only=True):
    pairs: (
        Annotated[
            int, Meta(ge=0, le=200, description="The most tables for pairs of columns; 0 for curves alone.")
        ]
        | None
    ) = None
    monotone: Monotone = []
    sample_rows: SampleRows | None = None

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"pairs": count} for count in (0, 5, 100)]
