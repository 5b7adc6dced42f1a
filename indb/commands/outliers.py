"""Learning what usual rows are like, and storing a model that flags the others."""

from typing import Annotated

from msgspec import structs

from indb.catalog.model import Model
from indb.commands.shared.unsupervised import UnsupervisedRequest, fit_without_target
from indb.core.options import Heading
from indb.core.sources import DataSource
from indb.engines.base import Engine
from indb.learners.outliers.dates import without_dates
from indb.learners.outliers.options import OWN_OPTIONS, AlgorithmName, OutlierOptions


class OutliersRequest(UnsupervisedRequest, frozen=True, kw_only=True):
    method: Annotated[OutlierOptions, Heading("Outliers")]


def outliers(engine: Engine, table: DataSource, request: OutliersRequest) -> Model:
    options = structs.replace(request.method, algorithm=_algorithm(request))
    for algorithm, own in OWN_OPTIONS.items():
        if algorithm != options.algorithm:
            remedy = f"Drop it, or use --algorithm {algorithm}."
            request.refuse(own, f"does not apply to --algorithm {options.algorithm}", remedy)
    stored_name = "oneclass" if options.algorithm == "svm" else options.algorithm
    narrow = None if request.data.features else without_dates
    return fit_without_target(engine, table, request, stored_name, options, narrow=narrow)


def _algorithm(request: OutliersRequest) -> AlgorithmName:
    """Return the algorithm that was named, or else the one whose options were given, or else the default."""
    implied = [name for name, own in OWN_OPTIONS.items() if request.given.keys() & own]
    return implied[0] if implied and "algorithm" not in request.given else request.method.algorithm
