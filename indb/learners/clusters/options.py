"""The options of clustering."""

from typing import Annotated, Literal

from msgspec import Meta

from indb.core.options import Options

MAX_CLUSTERS = 100
Clusters = Annotated[
    int, Meta(ge=1, le=MAX_CLUSTERS, description="How many; chosen from the data unless given.")
]


class ClusterOptions(Options, frozen=True, kw_only=True):
    algorithm: Annotated[
        Literal["kmeans", "em"],
        Meta(description="k-means, or a Gaussian mixture that also gives probabilities."),
    ] = "kmeans"
    clusters: Clusters | None = None
    restarts: Annotated[int, Meta(ge=1, le=1000, description="How many starts to take the best of.")] = 10
    scale: Annotated[
        Literal["robust", "standard", "none"],
        Meta(
            description="For kmeans: count each number in standard deviations after taming skew and slips, in plain "
            "standard deviations, or in its own units."
        ),
    ] = "robust"
    covariance: Annotated[
        Literal["full", "diagonal"] | None,
        Meta(
            description="For em: whether numbers are correlated within a cluster; chosen by BIC unless given."
        ),
    ] = None
