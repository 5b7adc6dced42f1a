"""Grouping similar rows, and storing the groups as a model."""

from typing import Annotated

from indb.catalog.model import Model
from indb.commands.shared.unsupervised import UnsupervisedRequest, fit_without_target
from indb.core.options import Heading, flag
from indb.core.sources import DataSource
from indb.engines.base import Engine
from indb.learners.clusters.options import OWN_OPTIONS, ClusterOptions


class ClusterRequest(UnsupervisedRequest, frozen=True, kw_only=True):
    clustering: Annotated[ClusterOptions, Heading("Clusters")]


def cluster(engine: Engine, table: DataSource, request: ClusterRequest) -> Model:
    options = request.clustering
    own = OWN_OPTIONS[options.algorithm]
    others = [name for names in OWN_OPTIONS.values() for name in names if name not in own]
    problem = f"does not apply to {options.algorithm}, which takes {', '.join(map(flag, own))}"
    request.refuse(others, problem, "Drop it, or choose another --algorithm.")
    finds_flags = options.scale not in ("standard", "none")
    return fit_without_target(engine, table, request, options.algorithm, options, finds_flags=finds_flags)
