"""The options of finding outliers."""

from typing import Annotated, Literal

from indb.core.errors import UsageError
from indb.core.options import Help, Options
from indb.methods.options import Gamma

MAX_ODD_SHARE = 0.05

AlgorithmName = Literal["blend", "isolation", "svm", "mixture"]
OWN_OPTIONS: dict[AlgorithmName, tuple[str, ...]] = {
    "svm": ("nu", "gamma", "solver", "landmarks"),
    "mixture": ("components", "covariance"),
}
"""The options that apply to only one algorithm."""

Algorithm = Annotated[
    AlgorithmName,
    Help(
        "An isolation forest blended with a distance, the forest alone, a one-class SVM, or the "
        "distance from a Gaussian mixture."
    ),
]
Share = Annotated[float, Help("The share of these rows to flag, which sets the cutoff.", gt=0, le=0.5)]
Nu = Annotated[float, Help("For svm: the share of rows outside the machine's boundary.", ge=1e-6, lt=1)]
Solver = Annotated[Literal["exact", "nystrom"], Help("For svm: chosen from the rows unless given.")]
Landmarks = Annotated[int, Help("For svm: the size of the Nyström map.", ge=1, le=3_000)]
Components = Annotated[int, Help("For mixture: how many Gaussians; chosen by BIC unless given.", ge=1, le=20)]
Covariance = Annotated[
    Literal["full", "diagonal"],
    Help("For mixture: whether numbers are correlated; chosen by BIC unless given."),
]


class OutlierOptions(Options, frozen=True, kw_only=True):
    algorithm: Algorithm = "blend"
    share: Share = 0.01
    nu: Nu = 0.5
    gamma: Gamma | None = None
    solver: Solver | None = None
    landmarks: Landmarks | None = None
    components: Components | None = None
    covariance: Covariance | None = None

    def __post_init__(self) -> None:
        if self.landmarks and self.solver == "exact":
            cause = "--landmarks does not apply to the exact solver."
            raise UsageError(cause, "Drop it, or use --solver nystrom.")

    @property
    def odd_share(self) -> float:
        """The share of the rows that may be outliers, and so must not shape what counts as usual."""
        return min(2 * self.share, MAX_ODD_SHARE)
