"""What the commands that fit a model without a target share: their options, and the way to a stored model."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.commands.fit import default_name, storable
from indb.core.options import Option, Request
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.profiling.selection import DataOptions, select_without_target
from indb.data.training import BaseTraining
from indb.engines.base import Engine
from indb.evaluation.drift.reference import reference_of
from indb.model.predictor import BasePredictor
from indb.training.learning import prepare_without_target

ABOUT_THE_TARGET = ("target", "task", "positive")


class UnsupervisedRequest(Request, frozen=True, kw_only=True):
    data: Annotated[DataOptions, Meta(title="Rows and columns")]
    source: Annotated[SourceOptions, Meta(title="Reading a file")]
    name: Annotated[str | None, Meta(description="The model's name; by default <table>_<algorithm>.")] = None
    replace: Annotated[bool, Meta(description="Allow a new version of a model that has a target.")] = False

    @classmethod
    def options(cls) -> list[Option]:
        return [option for option in super().options() if option.name not in ABOUT_THE_TARGET]


def fit_without_target(
    engine: Engine,
    table: str,
    request: UnsupervisedRequest,
    algorithm: str,
    learn: Callable[[BaseTraining], BasePredictor],
) -> Model:
    """Learn from all the rows, and store the model. `algorithm` is a name in `WITHOUT_TARGET`."""
    run, catalog = Run("fit"), Catalog(engine)
    relation = open_source(engine, table, request.source)
    name = default_name(relation, algorithm) if request.name is None else request.name
    catalog.check_name(name, None, request.replace)
    selection = select_without_target(engine, relation, request.data)
    with engine.scratch():
        training, profile = prepare_without_target(selection)
        predictor = learn(training)
        drift_reference = reference_of(predictor, training.sample)
    model = Model(
        name=name,
        version=0,
        algorithm=algorithm,
        source=relation.label,
        source_identity=relation.identity,
        options=storable(request.given),
        trained_rows=selection.rows.count,
        skipped_rows=selection.skipped,
        left_out=selection.left_out + profile.left_out,
        likely_leaks=[],
        notes=selection.notes + training.notes,
        estimate=None,
        drift_reference=drift_reference,
        reading=relation.reading,
        predictor=predictor,
    )
    engine.progress("Storing the model")
    run.source, run.rows = relation.label, selection.rows.count
    catalog.save(model, run, None)
    return model
