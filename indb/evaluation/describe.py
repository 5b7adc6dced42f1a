"""An evaluation, for a reader."""

from indb.evaluation.measures import Evaluation
from indb.features.feature import shown_levels
from indb.sections import Cell, Section, counted

NAMES = {
    "auc": "AUC",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "f1": "F1",
    "tpr": "TPR",
    "tnr": "TNR",
    "fpr": "FPR",
}
METHODS = {"holdout": "held-out rows", "cross-validation": "rows, by cross-validation", "table": "rows"}
BRIEF_METRICS = ("accuracy", "auc", "precision", "recall", "f1", "mae", "rmse", "r2")
MOST_CLASSES_SHOWN = 8


def evaluation_sections(evaluation: Evaluation, brief: bool) -> list[Section]:
    title = f"Quality on {evaluation.rows:,} {METHODS[evaluation.method]}"
    labels = shown_levels(evaluation.labels)
    if evaluation.positive is not None:
        title += f" (positive class: {shown_levels([evaluation.positive])[0]})"
    names = [name for name in evaluation.metrics if not brief or name in BRIEF_METRICS]
    figures: list[list[Cell]] = [
        ["this model", *(evaluation.metrics[name] for name in names)],
        [
            "always the majority" if labels else "always the mean",
            *(evaluation.baseline.get(name) for name in names),
        ],
    ]
    sections = [Section(title, header=["", *(NAMES.get(name, name) for name in names)], rows=figures)]
    if 0 < len(labels) <= MOST_CLASSES_SHOWN:
        cells: list[list[Cell]] = [
            [label, *(int(size) if size.is_integer() else size for size in row)]
            for label, row in zip(labels, evaluation.confusion, strict=True)
        ]
        sections.append(Section(header=["actual \\ predicted", *labels], rows=cells))
    elif labels:
        sections.append(
            Section(
                lines=[
                    f"The confusion matrix of {counted(len(labels), 'class', 'classes')} is in indb.confusion."
                ]
            )
        )
    if labels and not brief:
        header = ["class", *(NAMES.get(name, name) for name in evaluation.per_class[0])]
        rows: list[list[Cell]] = [
            [label, *each.values()] for label, each in zip(labels, evaluation.per_class, strict=True)
        ]
        sections.append(Section("By class", header=header, rows=rows))
    return sections
