"""Measuring a stored model on a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta, Struct

from indb.catalog.store import Catalog, Run
from indb.engines.base import Engine
from indb.engines.relation import Level
from indb.errors import UsageError
from indb.evaluation import records
from indb.evaluation.describe import evaluation_sections
from indb.evaluation.measures import Evaluation, Figures, measure
from indb.evaluation.scored import score_rows
from indb.features.selection import open_rows, usable_rows
from indb.loading.sources import SourceOptions, open_source
from indb.options import Options, parse, refuse_unknown
from indb.scoring.scorer import readable_source
from indb.sections import Section, counted


class EvaluateOptions(Options, frozen=True, kw_only=True):
    positive: Annotated[Level | None, Meta(description="The class of interest; by default the model's.")] = (
        None
    )
    weight: Annotated[str | None, Meta(description="A column of row weights.")] = None
    where: Annotated[str | None, Meta(description="Use only rows that meet this SQL condition.")] = None


class Evaluated(Struct):
    model: str
    table: str
    is_training_table: bool
    skipped_rows: dict[str, int]
    metrics: Figures
    evaluation: Evaluation
    holdout: Evaluation | None
    """The estimate made at fit time, given when the table is the training table."""

    def sections(self) -> list[Section]:
        lines = [f"{self.model} on {self.table}"]
        if self.is_training_table:
            lines.insert(
                0,
                f"{self.table} is the training table, so these figures flatter the model: they are not a test.",
            )
        lines += [
            f"Skipped {counted(rows, 'row')} with {reason}." for reason, rows in self.skipped_rows.items()
        ]
        holdout = evaluation_sections(self.holdout, brief=True) if self.holdout else []
        return [Section(lines=lines), *evaluation_sections(self.evaluation, brief=False), *holdout]


def evaluate(engine: Engine, reference: str, table: str, given: Mapping[str, Any]) -> Evaluated:
    run = Run("evaluate")
    refuse_unknown(given, [EvaluateOptions, SourceOptions])
    options = parse(EvaluateOptions, given)
    catalog = Catalog(engine)
    model = catalog.load(reference)
    target = model.target
    if options.positive is not None and not target.is_classes:
        raise UsageError(f"{model.name} predicts a number, which has no positive class.", "Drop --positive.")
    positive = None if options.positive is None else target.place_of(options.positive)
    needs = [target.column, *(feature.column for feature in model.predictor.needs())]
    relation = open_source(engine, table, parse(SourceOptions, given), needs)
    weight = relation.column(options.weight) if options.weight else None

    rows = open_rows(engine, relation, relation.columns, options.where, seed=0)
    source = readable_source(engine, relation, rows.table, needs)
    if source is not rows.table:
        rows = replace(rows, table=engine.work_table(source))  # type: ignore[arg-type]
    rows, skipped = usable_rows(rows, target.column, weight)
    evaluation = measure(score_rows(model.scorer, rows), "table", positive)
    run.source, run.rows = relation.label, rows.count
    with engine.transaction():
        catalog.record(model, run, records.catalog_rows(evaluation, run.id))
    is_training = relation.identity == model.source_identity
    holdout = model.estimate if is_training else None
    return Evaluated(
        model.reference, relation.label, is_training, skipped, evaluation.metrics, evaluation, holdout
    )
