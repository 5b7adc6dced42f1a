"""The options of finding outliers."""

from typing import Annotated, Literal

from msgspec import Meta

from indb.core.errors import UsageError
from indb.core.options import Options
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
    Meta(
        description="An isolation forest blended with a distance, the forest alone, a one-class SVM, or the "
        "distance from a Gaussian mixture."
    ),
]
Share = Annotated[
    float, Meta(gt=0, le=0.5, description="The share of these rows to flag, which sets the cutoff.")
]
Nu = Annotated[
    float, Meta(ge=1e-6, lt=1, description="For svm: the share of rows outside the machine's boundary.")
]
Solver = Annotated[
    Literal["exact", "nystrom"], Meta(description="For svm: chosen from the rows unless given.")
]
Landmarks = Annotated[int, Meta(ge=1, le=3_000, description="For svm: the size of the Nyström map.")]
Components = Annotated[
    int, Meta(ge=1, le=20, description="For mixture: how many Gaussians; chosen by BIC unless given.")
]
Covariance = Annotated[
    Literal["full", "diagonal"],
    Meta(description="For mixture: whether numbers are correlated; chosen by BIC unless given."),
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
            raise UsageError(
                "--landmarks does not apply to the exact solver.", "Drop it, or use --solver nystrom."
            )

    @property
    def odd_share(self) -> float:
        """The share of the rows that may be outliers, and so must not shape what counts as usual."""
        return min(2 * self.share, MAX_ODD_SHARE)
