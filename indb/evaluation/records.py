"""An evaluation as rows of the catalog."""

from indb.evaluation.measures import Evaluation
from indb.features.feature import level_text


def catalog_rows(evaluation: Evaluation, run: str) -> dict[str, list[list[object]]]:
    lead = [run, evaluation.method]
    labels = [level_text(label) for label in evaluation.labels]
    by_class = [(None, evaluation.metrics), *zip(labels, evaluation.per_class, strict=True)]
    return {
        "metrics": [
            [*lead, label, name, value] for label, figures in by_class for name, value in figures.items()
        ],
        "confusion": [
            [*lead, actual, predicted, size]
            for actual, row in zip(labels, evaluation.confusion, strict=True)
            for predicted, size in zip(labels, row, strict=True)
        ],
    }
