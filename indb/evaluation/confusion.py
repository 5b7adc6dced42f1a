"""The measures that follow from a confusion matrix, with actual classes down and predicted ones across."""

import math

import numpy as np

from indb.core.arrays import Floats
from indb.evaluation.results import Figures, ratio

AVERAGED = ("precision", "recall", "f1")


def class_figures(confusion: Floats) -> list[Figures]:
    actual, predicted, hits = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    alarms = (confusion - np.diag(hits)).sum(axis=0)
    figures: list[Figures] = []
    for index in range(len(confusion)):
        recall, fpr = ratio(hits[index], actual[index]), ratio(alarms[index], np.delete(actual, index).sum())
        precision = ratio(hits[index], predicted[index])
        f1, tnr = ratio(2 * hits[index], actual[index] + predicted[index]), None if fpr is None else 1 - fpr
        rates = {"tpr": recall, "tnr": tnr, "fpr": fpr}
        figures.append({"precision": precision, "recall": recall, "f1": f1, **rates})
    return figures


def confusion_figures(confusion: Floats, positive: int) -> Figures:
    """Return a matrix's measures. Averages cover the classes that occur or are predicted; undefined counts as 0."""
    shares = confusion / confusion.sum()
    actual, predicted = shares.sum(axis=1), shares.sum(axis=0)
    accuracy = float(confusion.trace() / confusion.sum())
    per_class = class_figures(confusion)
    values = {name: np.array([each[name] or 0.0 for each in per_class]) for name in AVERAGED}
    chance = float(actual @ predicted)
    varied = np.count_nonzero(actual) > 1 and np.count_nonzero(predicted) > 1
    variety = math.sqrt(max((1 - actual @ actual) * (1 - predicted @ predicted), 0)) if varied else 0.0
    beyond_chance = accuracy - chance if varied else 0.0
    return {
        "accuracy": accuracy,
        "balanced_accuracy": float(values["recall"][actual > 0].mean()),
        **per_class[positive],
        "kappa": ratio(beyond_chance, 1 - chance),
        "mcc": ratio(beyond_chance, variety) or 0.0,
        **{f"macro_{name}": float(each[actual + predicted > 0].mean()) for name, each in values.items()},
        **{f"weighted_{name}": float(each @ actual) for name, each in values.items()},
    }
