"""What a fit remembers for `monitor`, besides the distribution that each of its features has."""

from dataclasses import replace

from msgspec import Struct, structs

from indb.data.columns.distribution import distribution
from indb.data.columns.feature import Feature
from indb.data.columns.spread import spreads
from indb.data.columns.values import finite_value
from indb.data.rows.rows import SIZE, Rows
from indb.data.rows.structure import RowStructure
from indb.evaluation.drift.entities import measure_repeats
from indb.evaluation.drift.histories import Histories
from indb.evaluation.drift.quality import CALIBRATION, class_design_effects, class_errors
from indb.evaluation.drift.quality_reference import QualityReference, quality_reference, with_errors
from indb.evaluation.drift.seasons import Seasons
from indb.evaluation.measures import measure
from indb.evaluation.results import Evaluation
from indb.evaluation.scored import ENTITY, ScoredRows, score_name, scored_table
from indb.model.predictor import BasePredictor
from indb.sqlgen import expr as q

SAMPLE_ROWS = 2_000
LABELLED_SAMPLE_ROWS = 500
"""A model with a target needs fewer scores of its training rows, since a drift from those is no alarm by itself."""


class DriftReference(Struct, omit_defaults=True):
    """The state of a model's score and quality when it was fitted, which `monitor` compares new rows with."""

    score: Feature
    """The distribution of the model's main output (`Task.leading_column`), under its name in a table of scored rows."""
    rows: int
    is_held_out: bool
    columns: list[Feature] = []
    """The features as they were before resampling. It is empty if the training rows were not resampled."""
    quality: QualityReference | None = None
    """The figures of the model's own test. None if it had no test, and in formats 1 and 2, which use the model's estimate."""
    rows_per_entity: float = 1.0
    """The number of rows in a training row's entity, averaged over the rows."""
    entity: str | None = None
    """The column that names the entities."""
    seasons: Seasons | None = None
    histories: Histories | None = None
    shared_values: dict[str, float] = {}
    """For each aggregate that many rows share, the number of its independent values in training."""

    def note_entities(self, training: Rows, structure: RowStructure) -> None:
        self.rows_per_entity = _rows_per_entity(training)
        self.entity = structure.entity.column.name if structure.entity else None

    def shareable(self) -> "DriftReference":
        """Return the part that may be shown to a role that cannot read the training rows. A month's bin may hold one row."""
        quality = self.quality and self.quality.shareable()
        return structs.replace(self, quality=quality, seasons=None, histories=None)


def reference_of(predictor: BasePredictor, rows: Rows, held_out: q.Source | None = None) -> DriftReference:
    """Record the distribution of a model's score. `held_out` has the scores of test `rows`, which are preferred because
    a model is overconfident on its training rows. Without it, a sample of `rows` is scored."""
    engine, name = rows.engine, score_name(predictor)
    if held_out is None:
        rows = rows.sample(LABELLED_SAMPLE_ROWS if predictor.target else SAMPLE_ROWS, "scores")
    with engine.scratch():
        source = held_out or scored_table(predictor, rows, has_target=False)
        list_up_to = None if rows.count <= SAMPLE_ROWS else 0
        [spread] = spreads(engine, source, [finite_value(engine.dialect, name, "real")], list_up_to)
    known = distribution(spread, "real") if spread.present else None
    score = Feature(name, "DOUBLE", "real", "number", distribution=known)
    return DriftReference(score, rows.count, held_out is not None)


def tested_quality(scored: ScoredRows, estimate: Evaluation, training: Rows) -> QualityReference:
    """Return a model's quality on its test rows, without weights, because `monitor` uses none."""
    if scored.weighted:
        estimate = measure(
            replace(scored, weighted=False, has_groups=False, has_entities=False, has_times=False),
            estimate.method,
        )
    reference = quality_reference(estimate)
    if scored.has_entities:
        repeats = measure_repeats(scored.engine, scored.source, ENTITY, q.cast(0, "INTEGER"), {}, 1.0)
        reference.rows_per_entity = round(repeats.size, 3)
    if scored.target.classes and (scored.has_entities or scored.has_times):
        [errors] = class_errors(replace(scored.pooled(), weighted=False))
        auc = estimate.metrics.get("auc")
        reference.design_effects = class_design_effects(errors, auc, reference.class_rows, reference.rows)
    elif scored.has_times and not scored.has_entities and (effects := estimate.design_effects):
        reference.design_effects = dict.fromkeys(("mae", CALIBRATION), max(effects.values()))
    return reference if scored.target.classes else with_errors(reference, scored, estimate, training)


def _rows_per_entity(rows: Rows) -> float:
    if not rows.is_grouped:
        return 1.0
    size = q.cast(SIZE, "DOUBLE")
    mean_size = q.div(q.sum_of(q.mul(size, size)), q.sum_of(size))
    [(found,)] = rows.engine.rows(q.select([mean_size], rows.tallies(rows.unit)))
    return round(float(found), 3)
