"""Measuring a stored model on a table, or a table's own predictions."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import msgspec

from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.commands.shared.inputs import after_input_warnings
from indb.commands.shared.measuring import (
    MeasuredTable,
    MeasuringOptions,
    entity_column,
    open_for_models,
    pricing_for,
    record,
    with_positive,
)
from indb.commands.shared.outputs import MARK
from indb.commands.shared.seen_rows import marked_columns, training_warnings
from indb.commands.shared.segmenting import SegmentOptions
from indb.core.errors import DataError, UsageError
from indb.core.frames import ColumnLists, columns_of_records
from indb.core.options import Heading, Help, Request, flag
from indb.core.sections import Displayed, Section
from indb.core.sources import DataSource
from indb.data.columns.target import TaskName
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.profiling.selection import optional_columns
from indb.data.rows.opening import open_identified_rows, usable_rows
from indb.data.rows.rows import Rows
from indb.data.rows.structure import survey_rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.columns import PredictionColumns, described_target, scored_columns
from indb.evaluation.results import CutoffFigures, Decile, Evaluation, Figures
from indb.evaluation.scored import ScoredRows, score_rows
from indb.evaluation.segments.describe import segment_columns, segment_sections
from indb.evaluation.summaries import describe, records
from indb.evaluation.summaries.cutoffs import cutoff_sections, cutoff_table, with_points
from indb.evaluation.summaries.deciles import decile_table
from indb.model.inputs import InputWarning, warning_lines
from indb.sqlgen.kinds import Column
from indb.training.decisions.costs import columns_in_costs
from indb.training.decisions.per_class import PerClass

WITHOUT_MODEL = ("actual", "predicted", "probability", "task")


class EvaluateRequest(Request, frozen=True, kw_only=True):
    measuring: Annotated[MeasuringOptions, Heading("Rows and columns")]
    segments: Annotated[SegmentOptions, Heading("Segments and fairness")]
    source: Annotated[SourceOptions, Heading("Reading a file")]
    costs: Annotated[PerClass, Help("Costs to report, as ACTUAL=10 or ACTUAL:PREDICTED=10.")] = []
    threshold: Annotated[float | None, Help("Measure this cutoff for the positive class instead.")] = None
    cutoffs: Annotated[bool, Help("Add what each cutoff would flag and cost, and the deciles.")] = False
    group_by: Annotated[str | None, Help("A column of entities, for the intervals to allow for.")] = None
    actual: Annotated[str | None, Help("Without a model: the column of true values.")] = None
    predicted: Annotated[str | None, Help("Without a model: the column of predictions.")] = None
    probability: Annotated[
        str | None, Help("Without a model: the positive class's probability, or any score.")
    ] = None
    task: Annotated[TaskName | None, Help("Without a model: chosen from the values unless given.")] = None


class Evaluated(Displayed, kw_only=True):
    input_warnings: list[InputWarning]
    model: str | None
    table: str
    run: str | None
    """The id of the run, or None if the figures could not be stored."""
    warnings: list[str]
    """Warnings that the model is no better than the baseline, or that it trained on these rows."""
    warning: str | None
    """The warning that it trained on these rows, if it did."""
    is_training_table: bool
    """Whether the table is the training table, or another that holds training rows."""
    skipped_rows: dict[str, int]
    notes: list[str]
    metrics: Figures
    evaluation: Evaluation
    holdout: Evaluation | None
    """The estimate made at fit time, given when the table holds training rows."""
    cutoffs: list[CutoffFigures] | None
    deciles: list[Decile] | None
    """Like `cutoffs`, these are given with --cutoffs, and for scores that have no cutoff."""
    by: list[str]
    """The columns that --by named. Their figures are in the evaluation's `segments`."""

    def main_table(self) -> ColumnLists:
        return segment_columns(self.evaluation.segments) if self.by else columns_of_records([self.metrics])

    def sections(self) -> list[Section]:
        *notes, stored = self.notes
        lines = after_input_warnings(self.warnings, notes, self.input_warnings)
        holdout = describe.brief_sections(self.holdout) if self.holdout else []
        figures = describe.full_sections(self.evaluation)
        figures += [] if self.cutoffs is None else cutoff_sections(self.evaluation, self.cutoffs)
        figures += segment_sections(self.evaluation.segments)
        return [Section(lines=lines), *holdout[:1], *figures, Section(lines=[stored])]


def evaluate(engine: Engine, reference: str | None, table: DataSource, request: EvaluateRequest) -> Evaluated:
    run = Run("evaluate")
    model = None if reference is None else Catalog(engine).load(reference)
    if model is None:
        request.refuse(["related"], "applies to a model", "Name one, or drop it.")
        opened, scored, subject, notes = _read_own_predictions(engine, table, request)
    else:
        opened, scored, subject, notes = _score_with_model(engine, model, table, request)
    warning = next(iter(opened.warnings.values()), None)
    method = opened.method(model) if model else "training rows" if warning else "table"
    evaluation = opened.measure(scored, method)
    has_cutoffs = request.cutoffs or not scored.decides
    if not scored.decides:
        notes += _score_notes(evaluation)
    cutoffs = cutoff_table(evaluation) if has_cutoffs else []
    cutoffs = with_points(cutoffs, model.predictor, evaluation) if model else cutoffs
    figures = [records.catalog_rows(evaluation, run.id, subject)]
    run.related = opened.related
    stored = record(engine, run, opened.relation.label, evaluation.rows, figures, model)
    stored += " Those of the segments are in segment_metrics." if run.id and evaluation.segments else ""
    return Evaluated(
        input_warnings=opened.input_warnings,
        model=model.reference if model else None,
        table=opened.relation.label,
        run=run.id or None,
        warnings=[*filter(None, [warning]), *describe.verdict_lines(evaluation)],
        warning=warning,
        is_training_table=warning is not None,
        skipped_rows=opened.skipped,
        notes=[*warning_lines(opened.input_warnings), *notes, *opened.notes, stored],
        metrics=evaluation.metrics,
        evaluation=evaluation,
        holdout=model.estimate if model and warning and model.is_estimate_a_test else None,
        cutoffs=cutoffs if has_cutoffs else None,
        deciles=decile_table(evaluation) if has_cutoffs else None,
        by=[each.column for each in evaluation.segments] if request.segments.by else [],
    )


def _score_notes(evaluation: Evaluation) -> list[str]:
    notes = [
        "These scores have no cutoff, so only their ranking is measured. For decisions, add --threshold."
    ]
    if evaluation.intervals.get("auc", (0.5, 0.5))[1] < 0.5:
        notes.append("Higher scores go with another class here. Name that class with --positive.")
    return notes


ScoredTable = tuple[MeasuredTable, ScoredRows, str | None, list[str]]
"""The table, its scored rows, a label for the catalog if they are not a stored model's own predictions, and notes."""


def _score_with_model(
    engine: Engine, model: Model, table: DataSource, request: EvaluateRequest
) -> ScoredTable:
    for name in WITHOUT_MODEL:
        if getattr(request, name):
            cause = f"{flag(name)} is for measuring a table's own predictions."
            raise UsageError(cause, "Drop it, or the model's name.")
    if request.threshold is not None and not (model.target.classes and 0 <= request.threshold <= 1):
        raise UsageError("--threshold is a classifier's probability, from 0 to 1.", "Change it or drop it.")
    opened = open_for_models(
        engine,
        [model],
        table,
        request.measuring,
        request.source,
        request.costs,
        request.segments,
        group_by=request.group_by,
    )
    predictor, subject = with_positive(model, request.measuring.positive), None
    if request.threshold is not None:
        positive = predictor.target.positive
        rule = msgspec.structs.replace(
            predictor.rule, threshold=request.threshold, positive=positive, points=None
        )
        predictor, subject = msgspec.structs.replace(predictor, rule=rule), f"threshold {request.threshold:g}"
    pricing = pricing_for(request.costs, predictor.target, opened.relation, opened.rows)
    notes = [
        f"{model.reference} on {opened.relation.label}",
        *describe.rule_lines(predictor.rule, predictor.target),
    ]
    return opened, score_rows(predictor, opened.rows, carried=opened.carried, pricing=pricing), subject, notes


def _read_own_predictions(engine: Engine, table: DataSource, request: EvaluateRequest) -> ScoredTable:
    measuring = request.measuring
    if request.actual is None:
        cause = "There is nothing to measure."
        raise UsageError(cause, "Name a model, or a table's columns with --actual and --predicted.")
    if measuring.allow_unusable:
        raise UsageError("--allow-unusable applies to a model's inputs.", "Name a model, or drop it.")
    relation = open_source(engine, table, request.source)
    optional = request.probability, measuring.weight, measuring.count
    probability, weight, count = optional_columns(relation, *optional)
    has_prediction = request.predicted or not probability
    predicted = relation.column(request.predicted or "prediction") if has_prediction else None
    columns = PredictionColumns(relation.column(request.actual), predicted, probability)
    maker = _model_that_wrote(engine, relation)
    marked = marked_columns(maker, relation) if maker else []
    named = [columns.actual, predicted, probability, weight, *marked]
    by = request.segments.columns(relation, [maker] if maker else [], count)
    [group] = optional_columns(relation, request.group_by)
    group = group or (entity_column(maker, relation) if maker else None)
    named += [*columns_in_costs(request.costs, relation), *by, group]
    needed = [c for c in relation.columns if c in named or c.name.lower().startswith("probability_")]
    rows = open_identified_rows(engine, relation, needed, measuring.where, count)
    rows, skipped = usable_rows(rows, columns.actual, weight)
    is_declined = count or (maker and maker.options.get("no_entities"))
    unused = [] if is_declined else [each for each in rows.columns if each not in needed]
    rows, about_entities = _with_entities(rows, unused, columns.actual, group)
    positive, threshold = measuring.positive, request.threshold
    priced = partial(pricing_for, request.costs, relation=relation, rows=rows)
    opened = MeasuredTable(relation, rows, columns.actual.name, skipped, about_entities)
    if by:
        target = described_target(rows, columns, request.task, positive)
        opened = opened.segmented(request.segments, by, target, [maker] if maker else [])
    scored, lacking = scored_columns(
        relation, rows, columns, request.task, positive, threshold, priced, opened.carried
    )
    skipped |= {"no prediction": lacking} if lacking else {}
    notes = [*relation.notes, *describe.skipped_lines(skipped), *opened.notes]
    warnings = training_warnings([maker] if maker else [], relation, rows, measuring.where)
    opened = replace(opened, skipped=skipped, notes=notes, warnings=warnings)
    subject = " and ".join(each.name for each in (predicted, probability) if each)
    return opened, scored, subject, [f"{subject} against {columns.actual.name}, in {relation.label}"]


def _with_entities(
    rows: Rows, candidates: list[Column], actual: Column, group: Column | None
) -> tuple[Rows, list[str]]:
    """Mark the entities that `group` names, or else those that a fit would find among the candidates, with a note."""
    entity = survey_rows(rows, [] if group else candidates, actual, group=group).entity
    if entity is None:
        return rows, []
    verb = "are" if group else "seem to be"
    note = f"Rows with the same {entity.column.name} {verb} one entity. The intervals allow for that."
    return replace(rows, entity=entity.kept_together(rows).unit), [note]


def _model_that_wrote(engine: Engine, relation: Relation) -> Model | None:
    """Return the model that wrote this table of predictions, if it is still stored."""
    if not relation.comment.startswith(MARK):
        return None
    try:
        return Catalog(engine).load(relation.comment.removeprefix(MARK))
    except DataError:
        return None
