"""Recalibrating a stored classifier for `decide`: to new class rates, or to the outcomes of recent rows."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from indb.catalog.model import Model
from indb.commands.shared.measuring import MeasuringOptions, open_for_models, training_weight_and_count
from indb.commands.shared.seen_rows import NOT_A_TEST
from indb.commands.shared.segmenting import SegmentOptions
from indb.core.arrays import Floats
from indb.core.errors import DataError, UsageError
from indb.core.sections import counted, percent
from indb.core.sources import DataSource
from indb.data.columns.levels import shown_levels
from indb.data.columns.target import is_present
from indb.data.columns.values import matched_level
from indb.data.loading.options import SourceOptions
from indb.data.rows import balancing
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.drift.reference import reference_of, tested_quality
from indb.evaluation.scored import ACTUAL, ScoredRows, entity_values, score_rows
from indb.evaluation.segments.plan import SegmentPlan
from indb.model.decision import DecisionRule
from indb.model.inputs import warning_lines
from indb.model.predictor import Predictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column
from indb.training.decisions.per_class import PerClass
from indb.training.decisions.policy import parsed_priors
from indb.training.decisions.recalibration import recalibrated


@dataclass
class RecentRows:
    """Rows with known outcomes that a model did not train on."""

    relation: Relation
    rows: Rows
    reader: Predictor
    """The model's predictor, made to read the related tables that were opened for these rows."""
    notes: list[str]
    plan: SegmentPlan | None
    """The segments of the model's protected columns, if these rows have any."""

    def scored(self, rule: DecisionRule) -> ScoredRows:
        carried = [*entity_values(self.rows), *(self.plan.carried(self.rows) if self.plan else [])]
        return score_rows(structs.replace(self.reader, rule=rule), self.rows, carried=carried)

    def recalibrate(self, predictor: Predictor) -> list[str]:
        """Fit the predictor's rescaling and baseline to these rows. Return notes on what changed."""
        target, before = predictor.target, self.scored(self.reader.rule)
        is_class = (q.eq(before.level(ACTUAL), q.literal(label)) for label in target.labels)
        sums = [before.scores[target.positive], *(q.when(each, 1, 0) for each in is_class)]
        [(predicted, *counts)] = self.rows.engine.rows(
            q.select((q.sum_of(before.weighed(each)) for each in sums), before.source)
        )
        predictor.rule = recalibrated(structs.replace(self.reader, rule=predictor.rule), self.rows)
        total = float(sum(counts))
        rates = (np.array(counts, dtype=float) / total).clip(min=balancing.ABSENT_RATE)
        predictor.baseline = self.reader.baseline = rates.tolist()
        label, size = shown_levels(target.labels)[target.positive], counted(self.rows.count, "row")
        summary = (
            f"Its probabilities were recalibrated on {size} of {self.relation.label}. Of those, "
            f"{percent(rates[target.positive])} are {label}, where it had predicted {percent(predicted / total)}. "
            f"The slope of its log odds is now {predictor.rule.power:.2f} of that in training."
        )
        return [" ".join([summary, *self.notes])]


def open_recent(
    engine: Engine, model: Model, table: DataSource | None, where: str | None, costs: PerClass
) -> RecentRows:
    if table is None:
        raise UsageError("--recalibrate needs rows with known outcomes.", "Name them with --table.")
    reading = structs.replace(model, predictor=structs.replace(model.predictor))
    options = MeasuringOptions(where=where)
    opened = open_for_models(
        engine,
        [reading],
        table,
        options,
        SourceOptions(),
        costs,
        SegmentOptions(),
        weighs_as_in_training=True,
    )
    weight, count = training_weight_and_count(model, opened.relation)
    warning = opened.warnings.get(model.reference, "")
    if warning.endswith(NOT_A_TEST) or (
        warning and _has_only_training_rows(engine, model, opened.relation, count)
    ):
        was = "may have been" if model.origin else "was"
        cause = f"{model.reference} {was} trained on rows of {opened.relation.label}, and is surer of them than of new ones."
        raise DataError(cause, "Recalibrate on later rows. --where can choose them.")
    target, notes = (
        model.target,
        [*filter(None, [warning]), *warning_lines(opened.input_warnings), *opened.notes],
    )
    rows = opened.rows.where(
        q.one_of(matched_level(engine.dialect, target.column, target.labels), target.labels)
    )
    if rows.count == 0:
        raise DataError(
            f"No row has a class that {model.reference} knows.", "Check how the target is spelled."
        )
    if unknown := opened.rows.count - rows.count:
        notes.append(f"Skipped {counted(unknown, 'row')} with a class that the model does not know.")
    notes += [f"The rows are weighted by {weight.name}, as in training."] if weight else []
    notes += [f"Each row counts as often as {count.name} says, as in training."] if count else []
    return RecentRows(opened.relation, rows, reading.supervised, notes, opened.plan)


def _has_only_training_rows(engine: Engine, model: Model, relation: Relation, count: Column | None) -> bool:
    """Whether this is the training table, and has no more outcomes than were trained on. Then no --where can find new
    rows, though it may choose too few for the hashes of training rows to show that."""
    if model.origin or relation.identity != model.source_identity or model.options.get("where"):
        return False
    has_outcome = is_present(engine.dialect, relation.column(model.target.name))
    size = q.sum_of(q.column(count.name)) if count else q.count()
    [(outcomes,)] = engine.rows(q.select([size], relation.table, where=has_outcome))
    return bool(outcomes == model.trained_rows)


def shift_to_priors(earlier: Model, predictor: Predictor, priors: PerClass) -> Floats:
    """Bring the predictor's probabilities and baseline to new class rates, by Bayes' rule. Return each class's factor."""
    if not predictor.baseline:
        raise DataError(f"{earlier.reference} does not know its class rates.", "Use --recalibrate instead.")
    rates = np.array(predictor.baseline).clip(min=balancing.ABSENT_RATE)
    wanted = balancing.population_rates(rates, parsed_priors(priors, predictor.target))
    predictor.rule.scales = (np.array(predictor.rule.scales or 1.0) * wanted / rates).tolist()
    predictor.baseline = wanted.tolist()
    return np.asarray(wanted / rates)


def restate_rates(model: Model, earlier: Model, test: tuple[ScoredRows, Rows] | None) -> None:
    """Update what depends on the class rates in a recalibrated model, above all what `monitor` compares its scores with."""
    counts = (round(rate * earlier.trained_rows) for rate in earlier.predictor.baseline)
    model.class_rows = earlier.class_rows or list(counts)
    if (old := earlier.drift_reference) is None:
        return
    if test is None or model.estimate is None:
        model.drift_reference = structs.replace(
            old, score=structs.replace(old.score, distribution=None), quality=None
        )
        return
    scored, rows = test
    new = reference_of(model.predictor, rows, scored.source)
    # After a refit or cross-validation, the held-out scores are other models' and only resemble this one's.
    is_own = old.is_held_out or model.estimate.method == "recalibration"
    quality = tested_quality(scored, model.estimate, rows)
    if (
        old.quality and not scored.has_entities and scored.design_effects
    ):  # the same rows, stored without entities
        quality.rows_per_entity, quality.design_effects = (
            old.quality.rows_per_entity,
            old.quality.design_effects,
        )
    model.drift_reference = structs.replace(
        old, score=new.score, rows=new.rows, is_held_out=is_own, quality=quality
    )
