"""Comparing algorithms on the same folds, or stored models on one table."""

from typing import Annotated

from indb.catalog.store import Catalog, Run
from indb.commands.shared.inputs import after_input_warnings
from indb.commands.shared.measuring import (
    MeasuredTable,
    MeasuringOptions,
    open_for_models,
    pricing_for,
    record,
    with_positive,
)
from indb.commands.validate import checked_folds, refuse_hopeless, selection_notes
from indb.core.errors import DataError, UsageError, listed
from indb.core.frames import ColumnLists, columns_of_records
from indb.core.options import Heading, Help, comma_separated
from indb.core.sections import Cell, Displayed, Section, Verbatim
from indb.core.sources import DataSource
from indb.data.loading.options import SourceOptions
from indb.data.rows.splitting import folds, hold_out
from indb.engines.base import Engine
from indb.evaluation.baselines import is_clearly_better
from indb.evaluation.results import MEASURES, Figures
from indb.evaluation.summaries import describe, records
from indb.learners.algorithms import ALGORITHMS, Algorithm, algorithm_named
from indb.methods.options import LearnerOptions
from indb.model.decision import DecisionRule
from indb.model.inputs import InputWarning, warning_lines
from indb.training.comparison import Contender, algorithm_contender, model_contender, rank_contenders
from indb.training.findings import related_findings
from indb.training.recipes import make_recipes, metric_for
from indb.training.request import TrainingRequest
from indb.training.resampling import default_holdout, overlap
from indb.training.screening import weight_warnings

ALL = "all"
FOLDS = 5
MAX_ROWS_FOR_FOLDS = 200_000
"""On a larger table, a single holdout tells models apart as well as folds do."""
FOR_STORED_MODELS = MeasuringOptions.__struct_fields__ + SourceOptions.__struct_fields__
Folds = Annotated[int, Help("How many folds: 5, or one holdout for a large table.", ge=2, le=100)]


class CompareRequest(TrainingRequest, frozen=True, kw_only=True):
    algorithms: Annotated[list[str], Help("With commas between; by default the practical ones; or all.")] = []
    models: Annotated[list[str], Help("Compare these stored models instead, with commas between.")] = []
    folds: Folds | None = None
    measuring: Annotated[MeasuringOptions, Heading("Stored models")]

    def named_algorithms(self) -> list[Algorithm]:
        names = dict.fromkeys(comma_separated(self.algorithms))
        named = [algorithm_named(name) for name in names if name != ALL]
        return [] if ALL in names else named

    def _parsed_settings(self) -> dict[str, LearnerOptions]:
        settings = super()._parsed_settings()
        return {
            name: each for name, each in settings.items() if self.algorithms or ALGORITHMS[name].practical
        }


class Compared(Displayed, kw_only=True):
    input_warnings: list[InputWarning]
    table: str
    target: str
    metric: str
    run: str | None
    """The id of the run, or None if the figures could not be stored."""
    warnings: list[str]
    """Warnings, such as that the best is no better than the baseline, or that stored models trained on these rows."""
    notes: list[str]
    best: str
    verdict: str
    results: list[Contender]
    """The contenders, with the best first."""
    baseline: Figures
    failed: dict[str, str]
    """For each algorithm that could not be fitted, the reason."""

    def main_table(self) -> ColumnLists:
        return columns_of_records({"name": each.name, **each.evaluation.metrics} for each in self.results)

    def sections(self) -> list[Section]:
        *notes, stored = self.notes
        failures = [f"{name} could not be fitted. {reason}" for name, reason in self.failed.items()]
        title = f"Predicting {self.target} in {self.table}"
        about = after_input_warnings([*self.warnings, title], notes, self.input_warnings) + failures
        closing = Section(lines=[self.verdict, stored])
        return [Section(lines=about), self._quality(), self._resources(), closing]

    def _quality(self) -> Section:
        first, metric = self.results[0].evaluation, self.metric
        names = [metric, *[name for name in describe.main_measures(first) if name != metric][:3]]
        entries = [(each.name, each.evaluation.metrics, each.interval) for each in self.results]
        rows: list[list[Cell]] = []
        for name, figures, interval in [*entries, *((*each, None) for each in describe.baseline_rows(first))]:
            value, *others = describe.figure_cells(figures, names)
            rows.append([name, value, describe.interval_cell(metric, interval), *others])
        title, *titles = (MEASURES[name].title for name in names)
        header = ["", title, "95% interval", *titles]
        return Section(describe.quality_title(first), [describe.baseline_line(first)], header, rows)

    def _resources(self) -> Section:
        title = MEASURES[self.metric].title
        rows: list[list[Cell]] = []
        for each in self.results:
            fit = [] if each.fit_seconds is None else [Verbatim(f"{each.fit_seconds:,.2f}")]
            scoring = Verbatim(f"{each.scoring_seconds:,.2f}")
            kb = Verbatim(f"{each.stored_bytes / 1000:,.0f}")
            loss = describe.shown(self.metric, each.loss_when_missing)
            rows.append([each.name, *fit, scoring, loss, kb, each.size])
        about = [
            f"To test robustness, a tenth of the values were blanked, which made {title} worse by the amount shown."
        ]
        fitted = ["seconds per fit"] * (self.results[0].fit_seconds is not None)
        header = ["", *fitted, "seconds to score", "worse with blanks", "stored kB", "size"]
        return Section("Time, robustness and size", about, header, rows)


Contest = tuple[MeasuredTable, list[Contender], str, dict[str, str]]
"""The table, the contenders with the best first, the metric, and why some algorithms failed."""


def compare(engine: Engine, table: DataSource, request: CompareRequest) -> Compared:
    run = Run("compare")
    contest = _compare_stored_models if request.models else _compare_algorithms
    measured, contenders, metric, failed = contest(engine, table, request)
    best, warnings = contenders[0], list(measured.warnings.values())
    indexes = [[run.id, *each.catalog_row(index, metric)] for index, each in enumerate(contenders, 1)]
    figures = [records.catalog_rows(each.evaluation, run.id, each.name) for each in contenders]
    tables = [{"comparisons": indexes}, *figures]
    run.related = measured.related
    stored = record(engine, run, measured.relation.label, measured.rows.count, tables)
    return Compared(
        input_warnings=measured.input_warnings,
        table=measured.relation.label,
        target=measured.target,
        metric=metric,
        run=run.id or None,
        warnings=[
            *measured.row_warnings,
            *weight_warnings(measured.rows),
            *describe.verdict_lines(best.evaluation, "The best model"),
            *warnings,
        ],
        notes=[*warning_lines(measured.input_warnings), *measured.notes, stored],
        best=best.name,
        verdict=_verdict(contenders, metric, on_training_rows=bool(warnings)),
        results=contenders,
        baseline=best.evaluation.baseline,
        failed=failed,
    )


def _verdict(contenders: list[Contender], metric: str, on_training_rows: bool) -> str:
    best, *others = contenders
    measure = MEASURES[metric]
    if best.value is None:
        return f"These rows leave {measure.title} undefined. Choose another --metric."
    tied = [each.name for each in others if each.tied_with_best]
    verdict = f"{best.name} has the best {measure.title}"
    if on_training_rows:
        return f"{verdict}, but if these are training rows, it may just have overfitted most."
    if tied:
        verdict += f", but these rows cannot tell it apart from {listed(tied)}."
    else:
        verdict += ", by more than chance would explain." if others else "."
    if is_clearly_better(best.evaluation, metric) is False:
        verdict += " It is not clearly better than the baseline."
    return verdict


def _compare_algorithms(engine: Engine, table: DataSource, request: CompareRequest) -> Contest:
    if request.measuring.allow_unusable:
        raise UsageError("--allow-unusable applies to stored models.", "Name them with --models, or drop it.")
    request.refuse(["related"], "applies to stored models", "Name them with --models, or use --join.")
    recipes = make_recipes(engine, table, request)
    selection = recipes[0].selection
    rows, strata, metric = selection.rows, recipes[0].task.strata, recipes[0].metric
    if request.folds is None and rows.count > MAX_ROWS_FOR_FOLDS:
        divisions, method = [hold_out(rows, strata, default_holdout(rows.count), "holdout")], "holdout"
    else:
        divisions = folds(rows, strata, checked_folds(recipes[0], request.folds, FOLDS), "folds")
        method = "cross-validation"
    for recipe in recipes:
        refuse_hopeless(recipe, len(divisions), "Ask for fewer --folds, or drop --tune.")
    contenders, errors = [], {}
    for recipe in recipes:
        try:
            recipe.check()
            with engine.scratch():
                contenders.append(algorithm_contender(recipe, divisions, method))
        except (DataError, UsageError) as error:
            errors[recipe.algorithm.name] = error
    if not contenders:
        raise next(iter(errors.values()))
    contenders = rank_contenders(contenders, metric, overlap(divisions) if len(divisions) > 1 else 0)
    leaks, about_links = related_findings(recipes[0])
    notes = [*selection_notes(selection, request), *about_links]
    if rows.time is not None and len(divisions) > 1:
        wanted = request.folds or FOLDS
        fewer = (
            f" The times allow only {len(divisions)} folds, not {wanted}." if len(divisions) < wanted else ""
        )
        notes.append(
            f"Each fold tests a later period than it trains on.{fewer} "
            "The intervals include the differences between periods, so they may be wider than those of fit."
        )
    others = [name for name, each in ALGORITHMS.items() if selection.target.task in each.tasks]
    if not request.algorithms and (others := [name for name in others if name not in request.settings]):
        notes.append(f"--algorithms {ALL} would also try {listed(others)}.")
    relation, target, warnings = selection.relation, selection.target.name, [*selection.warnings, *leaks]
    measured = MeasuredTable(
        relation,
        rows,
        target,
        selection.skipped,
        notes,
        row_warnings=warnings,
        related=recipes[0].links.table_names,
    )
    return measured, contenders, metric, {name: error.cause for name, error in errors.items()}


def _compare_stored_models(engine: Engine, table: DataSource, request: CompareRequest) -> Contest:
    others = [name for name in request.given if name not in ("models", "metric", "costs", *FOR_STORED_MODELS)]
    request.refuse(others, "does not apply to stored models", "Drop it, or drop --models.")
    models = [Catalog(engine).load(name) for name in dict.fromkeys(comma_separated(request.models))]
    opened = open_for_models(engine, models, table, request.measuring, request.source, request.policy.costs)
    task = models[0].predictor.task
    positive = task.positive if request.measuring.positive is None else request.measuring.positive
    costs = request.policy.costs
    # The models' own costs are used only if they are all the same.
    own = models[0].predictor.rule.costs
    shared = own if all(model.predictor.rule.costs == own for model in models) else []
    metric, contenders = metric_for(request.tuning.metric, task, bool(costs or shared)), []
    for model in models:
        pricing = pricing_for(costs, model.target, opened.relation, opened.rows)
        pricing = pricing or (model.predictor.rule if shared else DecisionRule())
        predictor, method = with_positive(model, positive), opened.method(model)
        with engine.scratch():
            contender = model_contender(model.reference, predictor, opened.rows, metric, method, pricing)
        contenders.append(contender)
    return opened, rank_contenders(contenders, metric, 0), metric, {}
