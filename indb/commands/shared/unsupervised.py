"""The options and the entry point of the commands that fit a model without a target."""

from typing import Annotated, Any

from indb.catalog.model import Model
from indb.catalog.record import NoteOption
from indb.catalog.store import Run
from indb.commands.shared.storing import ModelDraft
from indb.core.options import Heading, Help, Option, Options, Request
from indb.core.sources import DataSource
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.profiling.selection import DataOptions, select_without_target
from indb.derived.related.opening import open_links, with_links
from indb.derived.related.options import RelatedOptions
from indb.engines.base import Engine
from indb.learners.algorithms import ALGORITHMS
from indb.training.pipeline import STEPS_WITHOUT_TARGET, BaseFit
from indb.training.unsupervised import UnsupervisedRecipe

ABOUT_THE_TARGET = ("target", "task", "positive")
ReplaceOption = Annotated[bool, Help("Allow the name even if it is that of a model with a target.")]


class UnsupervisedRequest(Request, frozen=True, kw_only=True):
    data: Annotated[DataOptions, Heading("Rows and columns")]
    links: Annotated[RelatedOptions, Heading("Related tables")]
    source: Annotated[SourceOptions, Heading("Reading a file")]
    name: Annotated[str | None, Help("The model's name; by default <table>_<algorithm>.")] = None
    replace: ReplaceOption = False
    note: NoteOption = None

    @classmethod
    def options(cls) -> list[Option]:
        return [option for option in super().options() if option.name not in ABOUT_THE_TARGET]


def fit_without_target(
    engine: Engine,
    table: DataSource,
    request: UnsupervisedRequest,
    algorithm: str,
    settings: Options,
    **preparing: Any,
) -> Model:
    """Run the pipeline on all rows, and store the model. `preparing` are further fields of the recipe."""
    draft = ModelDraft(engine, Run("fit"), open_source(engine, table, request.source), request, algorithm)
    draft.check_name()
    links, data = open_links(engine, draft.relation, request.links, request.data)
    selection = with_links(select_without_target(engine, draft.relation, data, links.main_columns), links)
    recipe = UnsupervisedRecipe(selection, ALGORITHMS[algorithm], settings, links=links, **preparing)
    fitted = BaseFit(recipe, selection.rows).run(STEPS_WITHOUT_TARGET)
    return draft.save(draft.model_of(fitted), selection.rows.count)
