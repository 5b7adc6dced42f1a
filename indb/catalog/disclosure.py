"""The one rule for a shared catalog: what a single row determines is shown only to roles that may read that row.

Everything is restricted to the readers of its source, unless this module finds it safe to share. So a new table, or
a new field of `Model`, starts out restricted. Engines without roles do not use this module's answers.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct, structs

from indb.catalog import schema
from indb.catalog.model import Model
from indb.data.columns.feature import Feature
from indb.engines.store import OVERALL_METRICS, WHOLE_MODEL
from indb.evaluation.results import Evaluation
from indb.model.composite import Composite, Part
from indb.model.derivation import Derivation
from indb.model.predictor import BasePredictor
from indb.model.task import probability_columns
from indb.sqlgen.dialect import Dialect

T = TypeVar("T")
Tables = Mapping[str, Sequence[Sequence[object]]]

SHARED_MODEL_FIELDS = (
    "name", "version", "algorithm", "source", "trained_rows", "skipped_rows",
    "left_out", "likely_leaks", "trials", "reading",
)  # fmt: skip
SHARED_ESTIMATE_FIELDS = (
    "method", "rows", "metrics", "baseline", "intervals", "labels", "positive", "confusion", "per_class", "spread",
    "cheapest", "cheapest_label", "ranges", "copies", "is_before_refit",
)  # fmt: skip

SHARED_FIGURES = ("trials", "comparisons", "group_metrics", "period_metrics", "quality_falls")
"""The tables of a run's figures that are shared, unless one of the run's rows there describes a single row.
`segment_metrics` never is: even in a large segment, an error rate can be that of its only positive row."""
SHARED_FIGURES_OF_CLASSES = ("metrics", "confusion", "calibration")
"""Figures that name classes. Only a fit shares them, since only it knows that no class has a single row."""

SHARED_COPY_NOTE = "Its notes and curves are not shown, because this role may not read all of {source}."
SQL_OPTIONS = ("where", "query")
"""The options whose text is withheld. It may quote a row's value, as in a condition that leaves that row out."""
WITHHELD = "(withheld)"


def single_row_parts(model: Model, dialect: Dialect) -> list[str]:
    """Describe the parts of a model that one training row determines. If there are none, any role may use it."""
    predictor = model.predictor
    parts = ["copies of rows"] if predictor.holds_rows() else []
    if model.origin:
        parts.append("parts that were learned from rows that indb has not seen")
    if model.trained_rows <= 1:
        parts.append("a single training row")
    if single_row_classes(model):
        parts.append("a class of one row")
    parts += _single_row_values(model)
    if not all(each.is_category for each in predictor.needs()):
        # C4.5 and min-max scaling are defined by actual values of the data, so their numbers always come from single rows.
        composites = [each for each in predictor.members() if isinstance(each, Composite)]
        inner = [part.algorithm for each in composites for part in each.parts]
        if "c45" in [model.algorithm, *inner]:
            parts.append("thresholds that are values of training rows")
        if model.options.get("scale") == "minmax":
            parts.append("each column's least and greatest value")
    members: list[BasePredictor | Derivation] = [*predictor.members(), *predictor.derivations]
    for member in members:
        parts += member.single_row_parts()
        for name, rows in member.catalog_rows(dialect).items():
            if _describes_single_row(name, rows):
                parts.append(f"a row_count of 1 in {name}")
    return list(dict.fromkeys(parts))


def single_row_classes(model: Model) -> list[int]:
    """Return the indexes of the classes that at most one training row has."""
    target = model.predictor.target
    if not target or not target.classes:
        return []
    counts = model.class_rows or [round(share * model.trained_rows) for share in model.predictor.baseline]
    return [index for index, count in enumerate(counts) if count <= 1]


def withheld_column_names(model: Model) -> dict[str, str]:
    """Return new names for the probability columns of single-row classes, since any role can list columns."""
    indices = single_row_classes(model)
    names = probability_columns(model.target) if indices else []
    return {names[index]: f"class_{index + 1}_probability" for index in indices}


def _single_row_values(model: Model) -> Iterator[str]:
    """Describe the levels, numbers and missing values that only one row has in a column that the model reads."""
    members = model.predictor.members()
    needs = [each for member in members for each in member.needs()]
    used = {each.name for each in (*needs, *model.predictor.derived.inputs(needs))}
    used |= {each.feature.name for each in model.predictor.rule.cost_columns}
    scales = [scale for member in members if member.errors for scale in member.errors.scales]
    used |= {scale.feature for scale in scales if scale.feature}
    # After resampling, a predictor's own counts are of repeated rows.
    unresampled = model.drift_reference.columns if model.drift_reference else []
    for feature in [*unresampled, *(each for member in members for each in member.features)]:
        if feature.name in used and 1 in [*feature.level_rows, feature.pooled_rows]:
            yield f"a value of {feature.name} that occurs once"
        if feature.name in used and feature.distribution and feature.distribution.has_lone_value:
            yield f"a value of {feature.name} in which one row differs from all others"
    if any(member.weighs_missing_values for member in members):
        for feature in model.predictor.features:
            if feature.name in used and round(feature.missing_share * model.trained_rows) == 1:
                yield f"a term for the one row that lacks {feature.name}"


def counted_tables() -> list[str]:
    """Return the tables in which each row describes `row_count` rows. A confusion matrix only counts rows."""
    row_tables = schema.row_tables()
    return [name for name, columns in row_tables.items() if "row_count" in columns and name != "confusion"]


def _describes_single_row(table: str, rows: Sequence[Sequence[object]]) -> bool:
    """Return whether any row has a `row_count` of 1. The rows come without their model and version columns."""
    if table not in counted_tables():
        return False
    index = schema.row_tables()[table].index("row_count") - 2
    return any(row[index] == 1 for row in rows)


def shared_of_version(is_restricted: bool) -> list[str]:
    """Return the tables in which every role may see a version's rows. They are shared if its predictor is."""
    described = [name for name, columns in schema.row_tables().items() if "run" not in columns]
    return ["features"] if is_restricted else [WHOLE_MODEL, *described]


def shared_of_run(tables: Tables, measured_rows: int, has_safe_classes: bool = False) -> list[str]:
    """Return the tables in which every role may see a run's rows."""
    if measured_rows == 1:
        return []
    names = [*SHARED_FIGURES, *(SHARED_FIGURES_OF_CLASSES if has_safe_classes else ())]
    shared = (name for name in names if not _describes_single_row(name, tables.get(name, [])))
    return [OVERALL_METRICS, *shared]


def shared_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: WITHHELD if name in SQL_OPTIONS and value else value for name, value in options.items()}


def is_shared_copy(model: Model) -> bool:
    """Return whether this role got only the part of the model that every role may read."""
    return model.notes == [SHARED_COPY_NOTE.format(source=model.source)]


def shared_model(model: Model) -> Model:
    """Return the copy that every role may read of a model without `single_row_parts`. It predicts the same."""
    return Model(
        **{name: getattr(model, name) for name in SHARED_MODEL_FIELDS},
        source_identity=WITHHELD if model.options.get("query") else model.source_identity,
        options=shared_options(model.options),
        notes=[SHARED_COPY_NOTE.format(source=model.source)],
        estimate=_shared_estimate(model.estimate),
        drift_reference=_clean_copy(_shareable(model.drift_reference)),
        predictor=_clean_copy(model.predictor),
    )


def _shared_estimate(estimate: Evaluation | None) -> Evaluation | None:
    if estimate is None or estimate.rows <= 1:
        return None
    return Evaluation(**{name: getattr(estimate, name) for name in SHARED_ESTIMATE_FIELDS})


def _shareable(value: T) -> T | None:
    """Return the part of a summary of training rows that it declares safe to share. Without that, return None."""
    shareable = getattr(value, "shareable", None)
    return shareable() if shareable else None


def _clean_copy(value: Any) -> Any:
    """Return a deep copy in which features and predictors keep only the shareable part of their summaries."""
    if isinstance(value, list):
        is_nested = value and isinstance(value[0], Struct | Part | list)
        return list(map(_clean_copy, value)) if is_nested else value
    if isinstance(value, dict):
        return {key: _clean_copy(each) for key, each in value.items()}
    if isinstance(value, Part):
        return Part(value.algorithm, _clean_copy(value.predictor))
    if not isinstance(value, Struct):
        return value
    cleaned = copy.copy(value)
    for name in value.__struct_fields__:
        structs.force_setattr(cleaned, name, _clean_copy(getattr(value, name)))
    if isinstance(cleaned, Feature):
        cleaned.distribution = _shareable(cleaned.distribution)
        _pool_single_levels(cleaned)
    elif isinstance(cleaned, BasePredictor):
        cleaned.errors = _shareable(cleaned.errors)
    return cleaned


def _pool_single_levels(feature: Feature) -> None:
    """Hide the levels that one row has. No prediction changes: a model that read them would not be shared."""
    if singles := feature.level_rows.count(1):
        kept = [pair for pair in zip(feature.levels, feature.level_rows, strict=True) if pair[1] != 1]
        feature.levels, feature.level_rows = [level for level, _ in kept], [rows for _, rows in kept]
        feature.pooled_rows += singles
        feature.lookalikes = None
