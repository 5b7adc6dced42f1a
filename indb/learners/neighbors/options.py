"""The options of k nearest neighbours."""

from typing import Annotated, Any, Literal

from indb.core.errors import UsageError
from indb.core.options import Help
from indb.methods.options import LearnerOptions

Weighting = Literal["uniform", "distance", "squared"]

MAX_CASES = 60_000
MAX_NEIGHBORS = 1_000

Neighbors = Annotated[
    int, Help("k: how many cases vote. Chosen by validation unless given.", ge=1, le=MAX_NEIGHBORS)
]
WeightingOption = Annotated[
    Weighting,
    Help(
        "A vote counts 1 (uniform), 1 / distance, or 1 / distance² (squared). Chosen by validation unless given."
    ),
]
Distance = Annotated[
    Literal["learned", "standard"],
    Help("Learn how much each column counts, or count standard deviations and one-hot levels."),
]
Cases = Annotated[int, Help("The most rows to keep as cases (20,000).", ge=1, le=MAX_CASES)]
Searched = Annotated[int, Help("The most cases that a row is compared with.", ge=100, le=MAX_CASES)]


class KnnOptions(LearnerOptions, frozen=True, kw_only=True):
    neighbors: Neighbors | None = None
    weighting: WeightingOption | None = None
    distance: Distance = "learned"
    cases: Cases | None = None
    searched: Searched = 1_000

    def __post_init__(self) -> None:
        if (self.neighbors or 0) > self.searched:
            raise UsageError("--neighbors is more than the cases that are searched.", "Raise --searched.")

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"distance": "standard"}]
