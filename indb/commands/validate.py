"""Estimating how well an algorithm and its settings do on new rows. No model is stored."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from indb.catalog.store import Run
from indb.commands.shared.measuring import record
from indb.core.errors import DataError, UsageError
from indb.core.frames import ColumnLists, columns_of_records
from indb.core.options import Help
from indb.core.sections import Displayed, Section, counted
from indb.core.sources import DataSource
from indb.data.profiling.selection import Selection
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import folds, hold_out, leave_one_out, unit_count
from indb.engines.base import Engine
from indb.evaluation.measures import measure
from indb.evaluation.results import Evaluation, Figures
from indb.evaluation.scored import entity_values, score_rows, time_values
from indb.evaluation.summaries import records
from indb.evaluation.summaries.describe import brief_sections, full_sections, skipped_lines, verdict_lines
from indb.training import optimism
from indb.training.choosing import fits_per_model
from indb.training.findings import related_findings
from indb.training.learning import Recipe
from indb.training.pipeline import learn, score_folds
from indb.training.recipes import division_notes, make_recipe
from indb.training.request import AlgorithmRequest, TrainingRequest
from indb.training.resampling import default_holdout, measure_folds
from indb.training.screening import weight_warnings

Method = Literal["kfold", "holdout", "split", "loo", "bootstrap", "jackknife"]
Folds = Annotated[int, Help("How many folds, or blocks of the jackknife.", ge=2, le=100)]

FOLDS = 10
HOLDOUTS = 10
BOOTSTRAP_ROUNDS = 25
JACKKNIFE_BLOCKS = 20
SPLIT_SHARE = 0.2
METHODS_OF_OPTION = {
    "folds": ("kfold", "jackknife"),
    "repeats": ("kfold", "holdout", "bootstrap"),
    "holdout": ("holdout", "split"),
    "time_by": ("kfold", "holdout", "split"),
}

# These are lower bounds on the time of a fit, so that only hopeless requests are refused.
SECONDS_PER_FIT = 0.3
SECONDS_PER_VALUE = 1e-7
MAX_SECONDS = 3600
FITS_NEVER_REFUSED = 100

Repeats = Annotated[int, Help("How many holdouts (10), bootstrap samples (25) or k-fold runs (1).", ge=1)]
Holdout = Annotated[float, Help("The share to test on: 0.3, or 0.2 for a split.", gt=0, lt=1)]


class ValidateRequest(AlgorithmRequest, frozen=True, kw_only=True):
    method: Annotated[Method, Help("How rows are kept from training.")] = "kfold"
    folds: Folds | None = None
    repeats: Repeats | None = None
    holdout: Holdout | None = None

    @property
    def time_by(self) -> str | None:
        """Only --time-by itself, if the method or its repeats need rows that are drawn at random."""
        is_random = self.method not in METHODS_OF_OPTION["time_by"] or (self.repeats or 1) > 1
        return self.split.time_by if is_random else super().time_by


class Validated(Displayed, kw_only=True):
    table: str
    target: str
    algorithm: str
    method: str
    run: str | None
    """The id of the run, or None if the figures could not be stored."""
    warnings: list[str]
    skipped_rows: dict[str, int]
    notes: list[str]
    metrics: Figures
    evaluation: Evaluation
    components: dict[str, Figures]
    """The figures that a bootstrap or jackknife estimate is made from."""
    validation: Evaluation | None
    """For --method split, the figures on the validation rows, on which any tuning and threshold were chosen."""

    def main_table(self) -> ColumnLists:
        return columns_of_records([self.metrics])

    def sections(self) -> list[Section]:
        *notes, stored = self.notes
        lines = [*self.warnings, f"{self.algorithm} predicting {self.target}, on {self.table}", *notes]
        validation = brief_sections(self.validation)[:1] if self.validation else []
        figures = full_sections(self.evaluation, self.components)
        return [Section(lines=lines), *validation, *figures, Section(lines=[stored])]


@dataclass(frozen=True)
class Estimate:
    evaluation: Evaluation
    components: dict[str, Figures] = field(default_factory=dict)
    validation: Evaluation | None = None
    notes: list[str] = field(default_factory=list)


def validate(engine: Engine, table: DataSource, request: ValidateRequest) -> Validated:
    run = Run("validate")
    for name, methods in METHODS_OF_OPTION.items():
        if request.method not in methods:
            remedy = f"Drop it, or use {' or '.join(methods)}."
            request.refuse([name], f"does not apply to --method {request.method}", remedy)
    if request.split.time_by and (request.repeats or 1) > 1:
        raise UsageError("With --time-by every repeat would be the same.", "Drop --repeats.")
    recipe = make_recipe(engine, table, request)
    selection, algorithm = recipe.selection, recipe.algorithm.name
    estimate = METHODS[request.method](recipe, request)
    evaluations = filter(None, [estimate.evaluation, estimate.validation])
    figures = [records.catalog_rows(each, run.id, algorithm) for each in evaluations]
    leaks, about_links = related_findings(recipe)
    run.related = recipe.links.table_names
    stored = record(engine, run, selection.relation.label, selection.rows.count, figures)
    return Validated(
        table=selection.relation.label,
        target=selection.target.name,
        algorithm=algorithm,
        method=request.method,
        run=run.id or None,
        warnings=[
            *selection.warnings,
            *weight_warnings(selection.rows),
            *verdict_lines(estimate.evaluation),
            *leaks,
        ],
        skipped_rows=selection.skipped,
        notes=[*selection_notes(selection, request), *about_links, *estimate.notes, stored],
        metrics=estimate.evaluation.metrics,
        evaluation=estimate.evaluation,
        components=estimate.components,
        validation=estimate.validation,
    )


def selection_notes(selection: Selection, request: TrainingRequest) -> list[str]:
    return [*selection.notes, *skipped_lines(selection.skipped), *division_notes(selection, request)]


def refuse_hopeless(recipe: Recipe, models: int, alternative: str) -> None:
    rows, columns = recipe.selection.rows.count, len(recipe.selection.candidates)
    fits = models * fits_per_model(recipe, rows)
    seconds = fits * recipe.algorithm.effort * (SECONDS_PER_FIT + rows * columns * SECONDS_PER_VALUE)
    if fits > FITS_NEVER_REFUSED and seconds > MAX_SECONDS:
        hours = int(seconds / 3600)
        span = counted(hours // 24, "day") if hours >= 48 else counted(hours, "hour")
        raise DataError(f"That takes {fits:,} fits on {rows:,} rows, which is at least {span}.", alternative)


def checked_folds(recipe: Recipe, asked: int | None, usual: int) -> int:
    units = unit_count(recipe.selection.rows)
    if units < (asked or 2):
        cause = f"{asked or 2} folds need as many rows or groups; there are {units}."
        raise DataError(cause, "Ask for fewer --folds, or use more data.")
    return asked or min(usual, units)


def _salts(first: str, repeats: int) -> list[str]:
    """Return a salt for each repeat's draw of rows. The first repeat draws the same rows as `fit` and `compare` do."""
    return [first, *(f"{first} {number}" for number in range(1, repeats))]


def _kfold(recipe: Recipe, request: ValidateRequest) -> Estimate:
    rows, strata, repeats = recipe.selection.rows, recipe.task.strata, request.repeats or 1
    count = checked_folds(recipe, request.folds, FOLDS)
    refuse_hopeless(recipe, count * repeats, "Ask for fewer --folds or --repeats, or use --method split.")
    divisions = [each for name in _salts("folds", repeats) for each in folds(rows, strata, count, name)]
    return Estimate(measure_folds(score_folds(recipe, divisions), divisions, "cross-validation"))


def _holdout(recipe: Recipe, request: ValidateRequest) -> Estimate:
    rows, strata = recipe.selection.rows, recipe.task.strata
    repeats = request.repeats or (HOLDOUTS if rows.time is None else 1)
    refuse_hopeless(recipe, repeats, "Ask for fewer --repeats.")
    share = request.holdout or default_holdout(rows.count)
    divisions = [hold_out(rows, strata, share, name) for name in _salts("holdout", repeats)]
    method = "holdout" if repeats == 1 else "repeated holdout"
    return Estimate(measure_folds(score_folds(recipe, divisions), divisions, method))


def _split(recipe: Recipe, request: ValidateRequest) -> Estimate:
    strata, share = recipe.task.strata, request.holdout or SPLIT_SHARE
    if share >= 0.5:
        cause = "A split holds out that share twice, to validate and to test."
        raise UsageError(cause, "Give --holdout less than 0.5.")
    outer = hold_out(recipe.selection.rows, strata, share, "holdout")
    inner = hold_out(outer.training, strata, share / (1 - share), "validation")
    learned = learn(recipe, inner.training, inner.test)

    def measured(rows: Rows, method: str) -> Evaluation:
        carried = [*entity_values(rows), *time_values(recipe.time, rows.time)]
        return measure(score_rows(learned.predictor, recipe.as_population(rows), carried=carried), method)

    test, validation = measured(outer.test, "test"), measured(inner.test, "validation")
    notes = [f"Trained on {counted(inner.training.count, 'row')}.", *learned.notes]
    return Estimate(test, validation=validation, notes=notes)


def _leave_one_out(recipe: Recipe, request: ValidateRequest) -> Estimate:
    rows = recipe.selection.rows
    checked_folds(recipe, None, FOLDS)
    remedy = "Use --method kfold, which estimates the same thing with 10 fits."
    refuse_hopeless(recipe, unit_count(rows), remedy)
    scored = score_folds(recipe, list(leave_one_out(rows)))
    notes = ["There is no AUC: each row has its own model, and pooling their scores is biased."]
    evaluation = measure(scored.pooled(), "leave-one-out", ranked=False)
    return Estimate(evaluation, notes=notes if scored.target.classes else [])


def _bootstrap(recipe: Recipe, request: ValidateRequest) -> Estimate:
    rounds = request.repeats or BOOTSTRAP_ROUNDS
    if rounds < 2:
        raise UsageError("A bootstrap needs at least 2 samples.", "Raise --repeats.")
    refuse_hopeless(recipe, rounds + 1, "Ask for fewer --repeats, or use --method kfold.")
    return Estimate(*optimism.bootstrap(recipe, recipe.selection.rows, rounds))


def _jackknife(recipe: Recipe, request: ValidateRequest) -> Estimate:
    rows, count = recipe.selection.rows, checked_folds(recipe, request.folds, JACKKNIFE_BLOCKS)
    refuse_hopeless(recipe, count + 1, "Ask for fewer --folds, or use --method split.")
    return Estimate(*optimism.jackknife(recipe, rows, folds(rows, recipe.task.strata, count, "folds")))


METHODS = {
    "kfold": _kfold,
    "holdout": _holdout,
    "split": _split,
    "loo": _leave_one_out,
    "bootstrap": _bootstrap,
    "jackknife": _jackknife,
}
