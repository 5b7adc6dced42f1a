"""An evaluation as rows of the catalog."""

from collections.abc import Sequence

import msgspec

from indb.data.columns.levels import level_text
from indb.evaluation.results import Breakdown, Curve, Evaluation, TuningTrial

Tables = dict[str, list[list[object]]]


def catalog_rows(evaluation: Evaluation, run: str, subject: str | None = None) -> Tables:
    """Return an evaluation's rows by table. `subject` names what was measured, if that is not a stored model."""
    labels = [level_text(label) for label in evaluation.labels] if evaluation.confusion else []
    overall: list[list[object]] = [
        [None, name, value, *evaluation.intervals.get(name, (None, None)), evaluation.baseline.get(name)]
        for name, value in evaluation.metrics.items()
    ]
    for label, figures in zip(labels, evaluation.per_class, strict=True):
        overall += [[label, name, value, None, None, None] for name, value in figures.items()]
    tables: Tables = {
        "metrics": overall,
        "fold_metrics": [
            [fold, name, value]
            for fold, figures in enumerate(evaluation.folds, 1)
            for name, value in figures.items()
        ],
        "group_metrics": [
            [each.value, each.rows, name, value]
            for each in evaluation.groups
            for name, value in each.metrics.items()
        ],
        "confusion": [
            [actual, predicted, size]
            for actual, row in zip(labels, evaluation.confusion, strict=True)
            for predicted, size in zip(labels, row, strict=True)
        ],
        "curves": [point for curve in evaluation.curves for point in _points(curve)],
        "calibration": [
            [level_text(curve.label), *tenth] for curve in evaluation.curves for tenth in curve.calibration()
        ],
    }
    if evaluation.segments:
        tables["segment_metrics"] = [row for each in evaluation.segments for row in _segment_rows(each)]
    return {name: [[run, subject, evaluation.method, *row] for row in rows] for name, rows in tables.items()}


def _segment_rows(breakdown: Breakdown) -> list[list[object]]:
    return [
        [
            breakdown.column, breakdown.positive, breakdown.favourable, place, each.label, each.rows,
            each.is_best_treated, name, value, *each.intervals.get(name, (None, None)),
            each.compared_with.get(name), name in each.beyond_chance,
        ]
        for place, each in enumerate(breakdown.segments, 1)
        for name, value in each.metrics.items()
    ]  # fmt: skip


def _points(curve: Curve) -> list[list[object]]:
    derived = (each.tolist() for each in (curve.recall, curve.fpr, curve.precision, curve.share, curve.lift))
    columns = zip(curve.thresholds, curve.true_positives, curve.false_positives, *derived, strict=True)
    return [[level_text(curve.label), *point] for point in columns]


def trial_rows(trials: Sequence[TuningTrial], run: str) -> Tables:
    rows: list[list[object]] = [
        [run, number, msgspec.json.encode(each.settings).decode(), each.metric, each.value, each.chosen]
        for number, each in enumerate(trials, 1)
    ]
    return {"trials": rows} if rows else {}
