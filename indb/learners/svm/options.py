"""The options of the support vector machine."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from indb.core.errors import UsageError
from indb.core.options import Help, flag
from indb.data.columns.feature import Feature
from indb.methods.options import BatchSize, Gamma, KernelName, LearnerOptions, MaxIterations

LossName = Literal["hinge", "squared-hinge"]
ScaleName = Literal["robust", "standard", "minmax", "none"]
SolverName = Literal["exact", "batch", "nystrom"]

DEFAULT_KERNEL: KernelName = "rbf"
KERNELS_THAT_TAKE = {
    "gamma": ("rbf", "poly", "sigmoid"),
    "landmarks": ("rbf", "poly", "sigmoid"),
    "sample_rows": ("rbf", "poly", "sigmoid"),
    "coef0": ("poly", "sigmoid"),
    "degree": ("poly",),
}

Nu = Annotated[
    float, Help("In place of --c, or of --epsilon: the least share of support vectors.", gt=0, le=1)
]
Constant = Annotated[float, Help("The poly or sigmoid kernel's constant (0).", ge=-1e6, le=1e6)]
Epsilon = Annotated[float, Help("Errors that cost nothing, in target deviations (0.1).", ge=0, le=1e100)]
SampleRows = Annotated[
    int, Help("Train on about this many rows; 0 for all. The default suits --landmarks.", ge=0)
]
Solver = Annotated[SolverName, Help("Chosen from the kernel and the rows unless given.")]


class SvmOptions(LearnerOptions, frozen=True, kw_only=True):
    kernel: Annotated[KernelName, Help("The kernel (rbf; linear for classes from text alone).")] | None = None
    c: Annotated[float, Help("The cost of a margin violation.", ge=1e-12, le=1e12)] = 1.0
    nu: Nu | None = None
    gamma: Gamma | None = None
    degree: Annotated[int, Help("The poly kernel's degree (3).", ge=1, le=10)] | None = None
    coef0: Constant | None = None
    epsilon: Epsilon | None = None
    loss: Annotated[LossName, Help("What a margin violation costs.")] | None = None
    solver: Solver | None = None
    landmarks: Annotated[int, Help("The size of the Nyström map.", ge=1, le=3_000)] | None = None
    sample_rows: SampleRows | None = None
    scale: Annotated[ScaleName, Help("How numbers are scaled (robust).")] | None = None
    batch_size: BatchSize | None = None
    max_iterations: MaxIterations | None = None

    def __post_init__(self) -> None:
        kernel = self.kernel or DEFAULT_KERNEL
        for name, kernels in KERNELS_THAT_TAKE.items():
            if getattr(self, name) is not None and kernel not in kernels:
                cause = f"{flag(name)} does not apply to the {kernel} kernel."
                raise UsageError(cause, f"Drop it, or use --kernel {' or '.join(kernels)}.")
        if self.solver not in (None, "exact", self.any_size_solver):
            cause = f"--solver {self.solver} does not apply to the {kernel} kernel."
            raise UsageError(cause, f"Use --solver exact or {self.any_size_solver}.")
        for name in ("landmarks", "sample_rows"):
            if getattr(self, name) and self.solver == "exact":
                cause = f"{flag(name)} does not apply to the exact solver."
                raise UsageError(cause, "Drop it, or use --solver nystrom.")
        clashes = {
            "--epsilon": self.epsilon is not None,
            "--landmarks": self.landmarks,
            "--sample-rows": self.sample_rows,
            f"--loss {self.loss}": self.loss == "squared-hinge",
            f"--solver {self.solver}": self.solver not in (None, "exact"),
        }
        for other in filter(clashes.get, clashes) if self.nu else ():
            raise UsageError(f"--nu cannot go with {other}.", "Drop one of them.")

    def kernel_for(self, features: Sequence[Feature]) -> KernelName:
        """Return the kernel to use. The scores of texts need no curve, and a linear model can name their words."""
        asks_for_a_curve = self.gamma or self.landmarks or self.solver == "nystrom"
        is_text_alone = all(each.log_odds_of is not None for each in features)
        return self.kernel or ("linear" if is_text_alone and not asks_for_a_curve else DEFAULT_KERNEL)

    @property
    def extrapolates(self) -> bool:
        return True

    @property
    def is_robust(self) -> bool:
        return super().is_robust and self.scale in (None, "robust")

    @property
    def keeps_scale_straight(self) -> bool:
        """Whether scaling must be linear: linear weights are shown in the columns' units, and --gamma is per deviation."""
        return self.kernel == "linear" or (self.gamma is not None and self.scale is None)

    @property
    def learns_scales(self) -> bool:
        """Whether a large table's numbers may be stretched by relevance. A given --scale or --gamma is kept as it is."""
        return self.kernel == "rbf" and self.scale is None and self.gamma is None

    @property
    def any_size_solver(self) -> SolverName:
        return "batch" if self.kernel == "linear" else "nystrom"

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        same_scale = {} if self.gamma else {"scale": self.scale or "robust"}
        gammas = [{"gamma": share / columns, **same_scale} for share in (0.25, 4.0)]
        if self.nu and classifies:
            return [] if self.kernel == "linear" else gammas
        if self.kernel == "linear":
            return [{"c": c} for c in (0.001, 0.01, 0.1, 10.0)]
        costs = [{"c": c} for c in (0.3, 3.0, 10.0, 30.0)]
        return costs + [{"c": c, **gamma} for c in (1.0, 10.0) for gamma in gammas]
