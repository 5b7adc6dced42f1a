"""Storing a model that another library trained, with a table as its reference."""

import math
from collections.abc import Callable
from typing import Annotated

from sqlglot import exp

from indb.catalog.model import Model, Origin
from indb.catalog.record import NoteOption
from indb.catalog.store import Run
from indb.commands.shared.storing import ModelDraft
from indb.core.errors import DataError, UsageError
from indb.core.options import Heading, Help, Request
from indb.core.sections import percent
from indb.core.sources import DataSource
from indb.data.columns.feature import LeftOut
from indb.data.columns.levels import shown_levels
from indb.data.columns.target import TaskName
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.profiling.profile import SAMPLE_ROWS
from indb.data.profiling.selection import DataOptions, Selection, select_data
from indb.data.rows.rows import Rows
from indb.data.rows.structure import IS_KEY, NAMED_KEY
from indb.data.training import Training
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.drift.reference import DriftReference, reference_of, tested_quality
from indb.evaluation.measures import measure
from indb.evaluation.results import POSSIBLY_TRAINED_ON, Evaluation
from indb.evaluation.scored import score_rows
from indb.importing.classes import match_classes
from indb.importing.columns import ColumnMatcher
from indb.importing.features import category_columns, profiled_features
from indb.importing.foreign import ForeignModel, refusing_damage
from indb.importing.options import ForeignOptions
from indb.importing.predictors import predictor_for
from indb.model.predictor import Predictor
from indb.sqlgen.kinds import Column
from indb.training import intervals
from indb.training.overlap import hash_training_rows

MAX_MEASURED_ROWS = 200_000
MIN_RATE_GAP, MIN_STANDARD_ERRORS = 0.25, 4
"""The mean probability is off if it differs from the actual rate by this share of that rate, and beyond chance."""


class ForeignRequest(Request, frozen=True, kw_only=True):
    name: Annotated[
        str | None, Help("The model's name; by default the one that it had, or <table>_<library>.")
    ] = None
    replace: Annotated[bool, Help("Allow a new version that predicts another target.")] = False
    note: NoteOption = None
    foreign: Annotated[ForeignOptions, Heading("A model of another library")]
    source: Annotated[SourceOptions, Heading("Reading a file")]
    only_if_new: bool = False
    """True for CREATE MODEL IF NOT EXISTS. Users cannot set this as an option."""


def import_foreign(
    engine: Engine,
    read: Callable[[ColumnMatcher], ForeignModel],
    table: DataSource | None,
    request: ForeignRequest,
    file: str | None = None,
    checksum: str | None = None,
) -> Model:
    run, options = Run("import"), request.foreign
    request.refuse(["related"], "is for a model that indb exported", "Drop it.")
    if table is None or options.target is None:
        raise UsageError(
            "A model of another library needs a table, which gives its columns' types, its labels and the reference for drift.",
            "Give --table and --target.",
        )
    relation = open_source(engine, table, request.source)
    target = relation.column(options.target)
    matcher = ColumnMatcher(relation, target, options)
    with refusing_damage(file or "The model"):
        foreign = read(matcher)
    matcher.check(foreign.inputs)
    draft = ModelDraft(engine, run, relation, request, foreign.algorithm)
    draft.check_name(target.name)

    selection = _select(engine, relation, target, foreign, options)
    classes, rows = match_classes(foreign, selection.target, options), selection.rows
    engine.progress("Profiling the columns")
    sample = rows.sample(SAMPLE_ROWS, "profile").materialized(
        each.column.name for each in selection.candidates
    )
    features = profiled_features(rows, sample, selection.candidates, foreign.inputs)
    with refusing_damage(file or f"The {foreign.kind}"):
        predictor = predictor_for(foreign, classes.target, classes.outputs, features, rows, sample)
    predictor.baseline = predictor.task.baseline(rows)
    figures, reference, scores = _measure(predictor, selection, options.unseen)
    classes.check(figures)
    training = Training(rows, sample, classes.target, features, {}, rows)
    model = draft.model(
        predictor=predictor,
        origin=Origin(foreign.kind, file, checksum, options.unseen),
        trained_rows=rows.count,
        skipped_rows=selection.skipped,
        left_out=[_left_out(each) for each in selection.left_out],
        notes=[*selection.notes, *classes.notes(), *foreign.notes, *_level_notes(figures)],
        estimate=figures,
        drift_reference=reference,
        marks=None if options.unseen else hash_training_rows(training),
    )
    return draft.save(model, rows.count, scores, request.only_if_new)


def _select(
    engine: Engine, relation: Relation, target: Column, foreign: ForeignModel, options: ForeignOptions
) -> Selection:
    data = DataOptions(
        target=target.name,
        features=list(dict.fromkeys(each.column.name for each in foreign.inputs)),
        categorical=[each.name for each in category_columns(foreign.inputs)],
        key=options.key,
        where=options.where,
    )
    if not foreign.class_count and target.kind not in ("integer", "real", "text"):
        raise DataError(
            f'The model predicts a number, but "{target.name}" is {target.type}.', "Check --target."
        )
    if not foreign.class_count and options.positive is not None:
        raise UsageError("A regression has no positive class.", "Drop --positive.")
    task: TaskName = "classification" if foreign.class_count else "regression"
    return select_data(engine, relation, data, task, {}, not_codes=data.features)


def _level_notes(figures: Evaluation) -> list[str]:
    """Say so if the probabilities are far too high or too low on average, as they are after class weights."""
    if not (curve := figures.curve) or not curve.score_sums:
        return []
    rows = curve.flagged[-1]
    predicted, actual = curve.score_sums[-1] / rows, curve.true_positives[-1] / rows
    by_chance = MIN_STANDARD_ERRORS * math.sqrt(max(predicted * (1 - predicted), 0) / rows)
    if abs(predicted - actual) <= max(MIN_RATE_GAP * min(actual, 1 - actual), by_chance):
        return []
    return [
        f"Its mean probability of {shown_levels([curve.label])[0]} is {percent(predicted)}, but the actual rate is "
        f"{percent(actual)}. Class weights in training can cause that. Before you decide by costs, correct it with "
        "indb decide and --priors or --recalibrate."
    ]


def _left_out(column: LeftOut) -> LeftOut:
    is_key = column.reason in (IS_KEY, NAMED_KEY)  # `predict --append` finds the key by its reason
    return column if is_key else LeftOut(column.name, "not in the model")


def _measure(
    predictor: Predictor, selection: Selection, is_unseen: bool
) -> tuple[Evaluation, DriftReference, exp.Table | None]:
    """Return the figures, the reference for drift, and the scored rows. Only unseen rows say what to expect later."""
    rows: Rows = selection.rows.sample(MAX_MEASURED_ROWS, "measure")
    carried = intervals.carried_columns(predictor, rows) if is_unseen else []
    scored = score_rows(predictor, rows, selection.key, carried=carried)
    figures = measure(scored, "test" if is_unseen else POSSIBLY_TRAINED_ON)
    reference = reference_of(predictor, rows, scored.source if is_unseen else None)
    reference.note_entities(selection.rows, selection.structure)
    if is_unseen:
        reference.quality = tested_quality(scored, figures, selection.rows)
        if not predictor.target.classes:
            predictor.errors = intervals.error_sizes(predictor, scored, figures.rows)
    return figures, reference, scored.source if isinstance(scored.source, exp.Table) else None
