"""The options of clustering."""

import re
from typing import Annotated, Literal

from indb.core.errors import UsageError
from indb.core.options import Help, Options

MAX_CLUSTERS = 100
MAX_UNITS = 400
Clusters = Annotated[int, Help("How many; chosen from the data unless given.", ge=1, le=MAX_CLUSTERS)]
OWN_OPTIONS = {
    "kmeans": ("clusters", "restarts", "scale"),
    "em": ("clusters", "restarts", "covariance"),
    "som": ("grid", "scale"),
}


class ClusterOptions(Options, frozen=True, kw_only=True):
    algorithm: Annotated[
        Literal["kmeans", "em", "som"],
        Help("k-means, a Gaussian mixture that also gives probabilities, or a self-organising map."),
    ] = "kmeans"
    clusters: Clusters | None = None
    restarts: Annotated[int, Help("How many starts to take the best of.", ge=1, le=1000)] = 10
    scale: Annotated[
        Literal["robust", "standard", "none"],
        Help(
            "For kmeans and som: count each number in standard deviations after taming skew and slips, in "
            "plain standard deviations, or in its own units."
        ),
    ] = "robust"
    covariance: Annotated[
        Literal["full", "diagonal"] | None,
        Help("For em: whether numbers are correlated within a cluster; chosen by BIC unless given."),
    ] = None
    grid: Annotated[
        str | None, Help("For som: the map's rows and columns, as 8x12; 10x10 unless the table is small.")
    ] = None

    def __post_init__(self) -> None:
        self.grid_shape()

    def grid_shape(self) -> tuple[int, int] | None:
        """Return the rows and columns that --grid gives, if any."""
        if self.grid is None:
            return None
        sides = re.fullmatch(r"([0-9]{1,9}) *[xX×] *([0-9]{1,9})", self.grid.strip())
        if not sides:
            raise UsageError(f"--grid cannot be {self.grid!r}.", "Give rows and columns, as in --grid 10x10.")
        rows, columns = map(int, sides.groups())
        if not 2 <= rows * columns <= MAX_UNITS:
            cause = f"A map has 2 to {MAX_UNITS} units, and --grid {self.grid} has {rows * columns:,}."
            raise UsageError(cause, "Give a grid such as 10x10 or 20x20.")
        return rows, columns
