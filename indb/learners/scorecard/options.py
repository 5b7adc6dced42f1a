"""The options of a scorecard."""

from typing import Annotated, Any

from indb.core.options import Help
from indb.methods.monotone import Monotone
from indb.methods.options import LearnerOptions


class ScorecardOptions(LearnerOptions, frozen=True, kw_only=True):
    base_score: Annotated[float, Help("The points at the base odds.", ge=-1e6, le=1e6)] = 600.0
    base_odds: Annotated[
        float, Help("The odds against the positive class at the base score.", ge=1e-6, le=1e6)
    ] = 50.0
    pdo: Annotated[float, Help("The points that double those odds.", ge=0.01, le=1e6)] = 20.0
    max_bins: Annotated[int, Help("The most bins of a column, besides NULL's.", ge=2, le=64)] = 8
    min_bin_share: Annotated[
        float, Help("The least share of the rows in a bin, with both classes counting alike.", ge=0, le=0.5)
    ] = 0.02
    monotone: Monotone = []

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        fine = {"max_bins": 16, "min_bin_share": 0.005}
        return [{"max_bins": 3}, {"max_bins": 5}, fine, {"min_bin_share": 0.1}]
