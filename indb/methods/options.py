"""The base class of every algorithm's options, and the options that several algorithms share."""

from typing import Annotated, Any, Literal

from indb.core.options import Help, Options
from indb.data.columns.target import Target
from indb.data.rows.rows import Rows
from indb.methods.monotone import constraints

KernelName = Literal["rbf", "linear", "poly", "sigmoid"]
Gamma = Annotated[
    float, Help("The kernel's scale; by default 1 / total variance of the inputs.", gt=0, le=1e12)
]
BatchSize = Annotated[int, Help("The most rows fetched at a time.", ge=1)]
MaxIterations = Annotated[int, Help("The most steps that the solver may take.", ge=1)]


class LearnerOptions(Options, frozen=True, kw_only=True):
    keep_extremes: Annotated[
        bool, Help("Take every number as it is, even one that looks like a typing slip.")
    ] = False

    @property
    def is_robust(self) -> bool:
        """Whether the fit guards against values that are far from all others."""
        return not self.keep_extremes

    @property
    def extrapolates(self) -> bool:
        """Whether a far value in a feature can give a prediction far beyond the training targets."""
        return False

    def predicts_logarithm(self, target: Target) -> bool:
        """Whether the model is linear in the logarithm of the target, so that a text's score must be on that scale."""
        return False

    def reserved_columns(self) -> dict[str, str]:
        """Return the role of each column that these options name. Such a column is not a feature."""
        return {}

    def number_columns(self) -> list[str]:
        """Return the columns that these options treat as numbers, and which are therefore no codes."""
        return list(constraints(getattr(self, "monotone", [])))

    def check_rows(self, rows: Rows, target: Target) -> None:
        """Refuse values that the algorithm cannot take, in all the rows, before any are held out."""

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        """Return the changes to these settings that `--tune` tries, besides no change. About a dozen at most."""
        return []

    def race_variants(self, rows: int, has_time: bool) -> list[dict[str, Any]]:
        """Return the changes to these settings that auto tries if the algorithm does well. A time limit allows more."""
        return []
