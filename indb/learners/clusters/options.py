"""The options of clustering."""

from typing import Annotated, Literal

from indb.core.options import Help, Options

MAX_CLUSTERS = 100
Clusters = Annotated[int, Help("How many; chosen from the data unless given.", ge=1, le=MAX_CLUSTERS)]


class ClusterOptions(Options, frozen=True, kw_only=True):
    algorithm: Annotated[
        Literal["kmeans", "em"], Help("k-means, or a Gaussian mixture that also gives probabilities.")
    ] = "kmeans"
    clusters: Clusters | None = None
    restarts: Annotated[int, Help("How many starts to take the best of.", ge=1, le=1000)] = 10
    scale: Annotated[
        Literal["robust", "standard", "none"],
        Help(
            "For kmeans: count each number in standard deviations after taming skew and slips, in plain "
            "standard deviations, or in its own units."
        ),
    ] = "robust"
    covariance: Annotated[
        Literal["full", "diagonal"] | None,
        Help("For em: whether numbers are correlated within a cluster; chosen by BIC unless given."),
    ] = None
