"""Training a model, estimating its quality and storing it."""

from collections.abc import Sequence
from typing import Annotated

from sqlglot import exp

from indb.catalog.model import Model
from indb.catalog.record import NoteOption
from indb.catalog.store import Run
from indb.catalog.versions import ModelEntry
from indb.commands.shared.storing import ModelDraft
from indb.core.errors import UsageError
from indb.core.options import Help
from indb.core.sources import DataSource
from indb.data.columns.levels import level_text
from indb.data.columns.target import Target, usual_positive
from indb.data.rows.rows import Rows
from indb.derived.related.foreign_keys import join_suggestion
from indb.engines.base import Engine
from indb.training.pipeline import STEPS, Fit
from indb.training.protection import FavourableOption, segment_plan
from indb.training.recipes import division_notes, make_recipe
from indb.training.request import AlgorithmRequest
from indb.training.screening import weight_warnings

Holdout = Annotated[float, Help("The share of rows to test on: 0.3 unless given; 0 for none.", ge=0, lt=1)]


class FitRequest(AlgorithmRequest, frozen=True, kw_only=True):
    name: Annotated[str | None, Help("The model's name; by default <table>_<algorithm>.")] = None
    note: NoteOption = None
    holdout: Holdout | None = None
    refit: Annotated[bool, Help("After the estimate, train again on all rows.")] = False
    replace: Annotated[bool, Help("Reuse the name of a model that predicts another target.")] = False
    favourable: FavourableOption = None
    test_from: Annotated[str | float | None, Help("With --time-by: test on the rows from this date on.")] = (
        None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.protected:
            self.refuse(["favourable"], "needs --protected", "Name the column to measure by.")
        if self.test_from is not None and not self.time_by:
            raise UsageError("--test-from needs --time-by.", "Name the column that holds each row's date.")
        if self.test_from is not None and self.holdout is not None:
            raise UsageError("--test-from and --holdout both say which rows to test on.", "Choose one.")

    is_stored: bool = True
    """False for an estimator, which keeps its model in memory. Users cannot set this."""
    only_if_new: bool = False
    """True for CREATE MODEL IF NOT EXISTS. Users cannot set this as an option."""


def _keep_positive_class(target: Target, versions: Sequence[ModelEntry]) -> None:
    """Keep the last version's positive class. The default, the rarest class, can change from one month to the next."""
    texts = [level_text(label) for label in target.labels]
    last = versions[-1] if versions and versions[-1].target == target.name else None
    if last and last.positive_class in texts and usual_positive(target.labels) is None:
        target.positive = texts.index(last.positive_class)


def _class_rows(rows: Rows, target: Target) -> list[int]:
    counts = dict(rows.engine.rows(rows.tallies(target.value(rows.dialect))))
    return [int(counts.get(index, 0)) for index in range(target.classes)]


def fit(engine: Engine, table: DataSource, request: FitRequest) -> Model:
    run = Run("fit")
    recipe = make_recipe(engine, table, request)
    selection = recipe.selection
    rows, target = selection.rows, selection.target
    draft = ModelDraft(engine, run, selection.relation, request, recipe.algorithm.name)
    versions = draft.check_name(target.name)
    if request.data.positive is None:
        _keep_positive_class(target, versions)

    class_rows = _class_rows(rows, target) if rows.weight and target.classes else []
    test_from = None if request.test_from is None else str(request.test_from).removesuffix(".0")
    plan = segment_plan(selection, recipe.protected, request.data.categorical, request.favourable)
    fitted = Fit(
        recipe, rows, request.holdout, test_from=test_from, refits=request.refit, segment_plan=plan
    ).run(STEPS)
    if fitted.estimate:
        fitted.notes += division_notes(recipe.selection, request, bool(fitted.test))
    model = draft.model_of(
        fitted,
        likely_leaks=fitted.leaks,
        estimate=fitted.estimate,
        trials=fitted.choice.trials,
        periods=fitted.periods,
        protection=fitted.protection,
        marks=fitted.marks,
        class_rows=class_rows,
        row_warnings=[*selection.warnings, *weight_warnings(rows)],
    )
    if not request.is_stored:
        return model
    model.suggestion = join_suggestion(engine, selection.relation, target.name, request.given)
    scores = fitted.scored.source if fitted.scored else None
    held_out = scores if isinstance(scores, exp.Table) else None
    return draft.save(model, rows.count, held_out, request.only_if_new)
