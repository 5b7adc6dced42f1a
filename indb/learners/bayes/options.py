"""The options of naive Bayes and of belief networks."""

from typing import Annotated, Any, Literal

from indb.core.errors import UsageError
from indb.core.options import Help
from indb.methods.options import LearnerOptions


class BayesOptions(LearnerOptions, frozen=True, kw_only=True):
    smoothing: Annotated[float, Help("Added to every count of a value in a class.", ge=0, le=1e12)] = 1.0

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"smoothing": smoothing} for smoothing in (0.01, 0.1, 0.3, 3.0, 10.0)]


MaxParents = Annotated[
    int, Help("The most parents of a column, besides the class: 1 for tan, 2 for k2.", ge=0, le=5)
]


class BayesnetOptions(BayesOptions, frozen=True, kw_only=True):
    search: Annotated[
        Literal["tan", "k2"] | None, Help("How arcs are found: tan (a tree), unless --max-parents is over 1.")
    ] = None
    max_parents: MaxParents | None = None

    def __post_init__(self) -> None:
        if self.search == "tan" and self.parents_allowed > 1:
            raise UsageError("--search tan gives a column at most one parent.", "Use --search k2.")

    @property
    def parents_allowed(self) -> int:
        return 1 + (self.search == "k2") if self.max_parents is None else self.max_parents

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        parents = (0,) if self.search == "tan" else (0, 2, 3)
        smoothings = [{"smoothing": each} for each in (0.3, 3.0, 10.0)]
        return [*({"max_parents": each} for each in parents), *smoothings]
