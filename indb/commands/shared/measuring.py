"""Opening a table to measure models on, telling whether it holds their training rows, and storing the figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import msgspec
from sqlglot import exp

from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.commands.shared.inputs import Models, input_warnings, open_inputs, open_related
from indb.commands.shared.seen_rows import marked_columns, training_warnings
from indb.commands.shared.segmenting import SegmentOptions
from indb.core.errors import DatabaseError, DataError, UsageError
from indb.core.options import Help
from indb.core.sources import DataSource
from indb.data.columns.feature import input_column
from indb.data.columns.target import Target
from indb.data.columns.values import finite_value, is_null_code
from indb.data.loading.options import SourceOptions
from indb.data.profiling.selection import optional_columns
from indb.data.rows.opening import open_identified_rows, usable_rows
from indb.data.rows.repeats import with_copies_together
from indb.data.rows.rows import Rows
from indb.data.rows.structure import survey_rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.measures import measure
from indb.evaluation.results import POSSIBLY_TRAINED_ON, Evaluation
from indb.evaluation.scored import ScoredRows, entity_values, time_values
from indb.evaluation.segments.measuring import measure_segments
from indb.evaluation.segments.plan import SegmentPlan
from indb.evaluation.summaries.describe import skipped_lines
from indb.evaluation.summaries.records import Tables
from indb.model.decision import DecisionRule
from indb.model.inputs import InputOptions, InputWarning
from indb.model.predictor import Predictor
from indb.model.scorer import readable_source
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, NUMERIC, TEMPORAL, Column, Level
from indb.training.decisions.costs import columns_in_costs, costs_for
from indb.training.decisions.per_class import PerClass

"""The end of the warning about rows that a model surely trained on."""


class MeasuringOptions(InputOptions, frozen=True, kw_only=True):
    positive: Annotated[Level | None, Help("The class of interest; by default the model's.")] = None
    weight: Annotated[str | None, Help("A column of the rows' relative importance.")] = None
    count: Annotated[str | None, Help("A column that says how many rows each row stands for.")] = None
    where: Annotated[str | None, Help("Use only rows that meet this SQL condition.")] = None


@dataclass(frozen=True)
class MeasuredTable:
    relation: Relation
    rows: Rows
    target: str
    skipped: dict[str, int]
    notes: list[str]
    warnings: dict[str, str] = field(default_factory=dict)
    """A warning for each model that trained on some of these rows, by the model's name and version."""
    input_warnings: list[InputWarning] = field(default_factory=list)
    row_warnings: Sequence[str] = ()
    """Warnings about extreme values in the rows that algorithms are trained on."""
    related: Sequence[str] = ()
    """The related tables that were read."""
    plan: SegmentPlan | None = None
    """The segments to measure, if any."""
    times: Sequence[exp.Alias] = ()

    def segmented(
        self, options: SegmentOptions, columns: Sequence[Column], target: Target, models: Models = ()
    ) -> "MeasuredTable":
        plan, rows, notes = options.plan(self.rows, columns, target, models)
        return replace(self, rows=rows, notes=[*self.notes, *notes], plan=plan)

    @property
    def carried(self) -> list[exp.Alias]:
        """The columns to keep when the rows are scored."""
        return [*entity_values(self.rows), *self.times, *(self.plan.carried(self.rows) if self.plan else [])]

    def measure(self, scored: ScoredRows, method: str) -> Evaluation:
        """Measure the scored rows, as a whole and in any segments."""
        evaluation = measure(scored, method)
        evaluation.segments = measure_segments(scored, self.plan, evaluation) if self.plan else []
        return evaluation

    def method(self, model: Model) -> str:
        if model.reference not in self.warnings:
            return "table"
        return POSSIBLY_TRAINED_ON if model.origin else "training rows"


def readable_rows(
    engine: Engine,
    relation: Relation,
    needs: Sequence[Column],
    further: Sequence[Column],
    where: str | None,
    count: Column | None,
) -> Rows:
    """Open rows with the columns that a model `needs`, under the model's names and types, and with `further` columns."""
    readable_source(engine, relation, relation.table, needs)
    columns = list(dict.fromkeys([*(relation.column(need.name) for need in needs), *further]))
    rows = open_identified_rows(engine, relation, columns, where, count)
    index = Column(f"{HELPER_PREFIX}place", "BIGINT", "integer")
    narrow = replace(relation, columns=(*columns, index))
    numbered = rows.select([*(q.column(column.name) for column in columns), q.named(rows.row_id, index.name)])
    source = readable_source(engine, narrow, numbered, needs)
    if source is numbered:
        return rows
    row_id, copy = q.column(index.name), engine.work.create(q.select([q.star()], source))
    return replace(rows, table=copy, row_id=row_id, unit=row_id)


def pricing_for(costs: PerClass, target: Target, relation: Relation, rows: Rows) -> DecisionRule | None:
    """Return a rule that holds the --costs to measure by, or None if none were given."""
    if costs and not target.classes:
        raise UsageError(f"--costs applies to classes, and {target.name} is a number.", "Drop it.")
    found = costs_for(costs, target, relation).averaged(rows) if costs else None
    return DecisionRule(costs=found.matrix, cost_columns=found.columns) if found else None


def open_for_models(
    engine: Engine,
    models: Models,
    table: DataSource,
    options: MeasuringOptions,
    reading: SourceOptions,
    costs: PerClass | None = None,
    segments: SegmentOptions | None = None,
    weighs_as_in_training: bool = False,
    group_by: str | None = None,
) -> MeasuredTable:
    """Open the rows to measure these models on, and make the models read their related tables. The rows keep any
    column that the `costs` name."""
    check_comparable(models)
    relation, needs = open_inputs(engine, models, table, reading, models[0].target.column)
    needs = [input_column(need) if need == models[0].target.column else need for need in needs]
    weight, count = optional_columns(relation, options.weight, options.count)
    if weighs_as_in_training:
        weight, count = training_weight_and_count(models[0], relation)
    further = [column for model in models for column in marked_columns(model, relation)]
    further += [*filter(None, [weight]), *columns_in_costs(costs or [], relation)]
    by = segments.columns(relation, models, count) if segments else []
    entity = next(filter(None, (entity_column(model, relation) for model in models)), None)
    entity = relation.column(group_by) if group_by else entity
    times = [time for model in models if model.periods and (time := relation.find(model.periods.column))]
    further += [*by, *filter(None, [entity]), *times]
    rows = readable_rows(engine, relation, needs, further, options.where, count)
    rows, skipped = _measurable_rows(rows, models[0], weight)
    rows = _with_repeats_as_in_fit(rows, models[0], entity, needs)
    source = rows.select(map(q.column, dict.fromkeys(need.name for need in needs)))
    related = open_related(engine, models, options.related)
    doubts, matches = input_warnings(engine, models, source, options)
    warnings = training_warnings(models, relation, rows, options.where)
    notes = [*matches, *relation.notes, *related.notes, *skipped_lines(skipped)]
    opened = MeasuredTable(
        relation, rows, models[0].target.name, skipped, notes, warnings, doubts, related=related.table_names
    )
    opened = replace(opened, times=times_as_in_fit(rows, models[0]))
    return opened.segmented(segments, by, models[0].target, models) if segments and by else opened


def entity_column(model: Model, relation: Relation) -> Column | None:
    """Return the column that identified entities in the fit, if the table has it."""
    is_found = model.drift_reference and not model.options.get("no_entities")
    names = [
        model.options.get("group_by"),
        is_found and model.drift_reference and model.drift_reference.entity,
    ]
    return next((column for name in names if name and (column := relation.find(name))), None)


def held_column(rows: Rows, name: str) -> Column | None:
    """Return a column of the rows. They have a model's spelling of the names that it reads."""
    held = rows.table_columns()
    folded = (each for each in held if each.name.casefold() == name.casefold())
    return next((each for each in held if each.name == name), next(folded, None))


def times_as_in_fit(rows: Rows, model: Model) -> list[exp.Alias]:
    """Return the `time_values` of the fit's --time-by, if that column was read."""
    time = held_column(rows, model.time_by) if model.time_by else None
    is_read = time and any(each.name.casefold() == time.name.casefold() for each in rows.columns)
    if not (time and is_read and time.kind in NUMERIC + TEMPORAL):
        return []
    return time_values(time, finite_value(rows.dialect, time.name, time.kind))


def _with_repeats_as_in_fit(rows: Rows, model: Model, entity: Column | None, needs: Sequence[Column]) -> Rows:
    """Mark the rows that belong together, so that the intervals allow for them as the fit's did."""
    if group := entity and held_column(rows, entity.name):
        found = survey_rows(rows, [], None, group=group).entity
        return found.kept_together(rows) if found else rows
    if model.estimate and model.estimate.copies > 1 and not model.estimate.design_effects:
        target = model.target.column
        return with_copies_together(rows, [each for each in needs if each.name != target.name], target)
    return rows


def training_weight_and_count(model: Model, relation: Relation) -> tuple[Column | None, Column | None]:
    """Return the columns that the fit's --weight and --count named, each if this table has it too."""
    weight, count = model.options.get("weight"), model.options.get("count")
    return relation.find(weight) if weight else None, relation.find(count) if count else None


def _measurable_rows(rows: Rows, model: Model, weight: Column | None) -> tuple[Rows, dict[str, int]]:
    """Return the `usable_rows` and the counts of skipped ones. Also skip targets that hold a code for missing."""
    target = model.target.column
    rows, skipped = usable_rows(rows, target, weight)
    is_code = is_null_code(rows.dialect, target, model.predictor.features[0].null_codes)
    if is_code is None:
        return rows, skipped
    kept = rows.where(q.negated(q.coalesce(is_code, False)))
    reason = f"a code for missing in {target.name}"
    if kept.count == 0:
        raise DataError(f"Every row has {reason}.", "Choose rows whose target is known.")
    return kept, skipped | ({reason: rows.count - kept.count} if kept.count < rows.count else {})


def _subject(model: Model) -> str:
    return f"{model.target_name or 'no column'} ({model.predictor.task.name})"


def check_comparable(models: Models) -> None:
    first = models[0]
    for other in models[1:]:
        if _subject(other) != _subject(first):
            cause = f"{first.name} predicts {_subject(first)}, but {other.name} predicts {_subject(other)}."
            raise UsageError(cause, "Choose models of one target.")


def with_positive(model: Model, positive: Level | None) -> Predictor:
    """Return the model's predictor with another positive class to measure. What it predicts stays the same."""
    if positive is None:
        return model.supervised
    if not model.target.classes:
        raise UsageError(f"{model.name} predicts a number, which has no positive class.", "Drop --positive.")
    target = model.target.measured_for(model.target.index_of(positive))
    return msgspec.structs.replace(model.supervised, target=target)


def record(
    engine: Engine, run: Run, source: str, rows: int, parts: Sequence[Tables], model: Model | None = None
) -> str:
    """Store the figures, and return a sentence on where. If the database is read-only, the command still succeeds."""
    run.source, run.rows = source, rows
    names = dict.fromkeys(name for part in parts for name in part)
    tables = {name: [row for part in parts for row in part.get(name, [])] for name in names}
    try:
        with engine.transaction():
            Catalog(engine).record(model, run, tables)
    except DatabaseError as error:
        run.id = ""
        return f"The figures were not stored. {_plain_cause(engine, error)}"
    return f"The figures are stored as run {run.id}, in the catalog's table {next(iter(tables))}."


def _plain_cause(engine: Engine, error: DatabaseError) -> str:
    """Return a clearer cause, if the catalog is not writable. This is checked only after a failure, because a role that
    fails the check may still add figures."""
    try:
        engine.store.check_writable()
    except DatabaseError as plainer:
        return plainer.cause
    return error.cause
