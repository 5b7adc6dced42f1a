"""The options of a scorecard."""

from typing import Annotated, Any

from msgspec import Meta

from indb.methods.monotone import Monotone
from indb.methods.options import LearnerOptions


class ScorecardOptions(LearnerOptions, frozen=True, kw_only=True):
    base_score: Annotated[float, Meta(ge=-1e6, le=1e6, description="The points at the base odds.")] = 600.0
    base_odds: Annotated[
        float, Meta(ge=1e-6, le=1e6, description="The odds against the positive class at the base score.")
    ] = 50.0
    pdo: Annotated[float, Meta(ge=0.01, le=1e6, description="The points that double those odds.")] = 20.0
    max_bins: Annotated[int, Meta(ge=2, le=64, description="The most bins of a column, besides NULL's.")] = 8
    min_bin_share: Annotated[
        float,
        Meta(
            ge=0,
            le=0.5,
            description="The least share of the rows in a bin, with both classes counting alike.",
        ),
    ] = 0.02
    monotone: Monotone = []

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        fine = {"max_bins": 16, "min_bin_share": 0.005}
        return [{"max_bins": 3}, {"max_bins": 5}, fine, {"min_bin_share": 0.1}]
