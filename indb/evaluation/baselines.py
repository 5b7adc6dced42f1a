"""What a rule that ignores the columns would score, and whether a model does better."""

import sys

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.evaluation.confusion import confusion_figures
from indb.evaluation.results import MEASURES, Evaluation, Figures
from indb.evaluation.scored import ScoredRows

MIN_PROBABILITY = sys.float_info.epsilon


def learned_rates(scored: ScoredRows, sizes: Floats) -> Floats:
    """Return the class rates that each fold's model trained on, or if those are unknown, the measured rows'.

    `sizes` and the result have the shape (folds, classes).
    """
    learned = scored.learned_baselines()
    if learned is None:
        return np.tile(sizes.sum(axis=0) / sizes.sum(), (len(sizes), 1))
    return np.pad(learned, [(0, 0), (0, sizes.shape[1] - learned.shape[1])])


def constant_rule_figures(scored: ScoredRows, sizes: Floats, rates: Floats, guesses: Integers) -> Figures:
    """Measure a rule that, in each fold, always guesses one class and gives the `rates` as probabilities."""
    shares, positive = sizes / sizes.sum(), scored.target.positive
    confusion = shares.T @ np.eye(sizes.shape[1])[guesses]
    squared_errors = 1 - 2 * rates + (rates**2).sum(axis=1, keepdims=True)
    return confusion_figures(confusion, positive) | {
        "auc": 0.5,
        "gini": 0.0,
        "weighted_auc": 0.5,
        "average_precision": float(shares[:, positive].sum()),
        "ks": 0.0,
        "lift": 1.0,
        "log_loss": abs(float((shares * np.log(rates.clip(min=MIN_PROBABILITY))).sum())),
        "brier": float((shares * squared_errors).sum()) * (0.5 if scored.target.classes == 2 else 1.0),
    }


def best_baseline(evaluation: Evaluation, name: str) -> float | None:
    """Return the figure that a model must beat: that of the majority or the mean, or for cost, the cheapest class."""
    return (evaluation.cheapest if name == "cost" and evaluation.cheapest else evaluation.baseline).get(name)


def is_clearly_better(evaluation: Evaluation, name: str) -> bool | None:
    """Whether a figure's whole interval is better than the baseline. None if either is undefined."""
    value, baseline = evaluation.metrics.get(name), best_baseline(evaluation, name)
    if value is None or baseline is None:
        return None
    bounds = evaluation.intervals.get(name, [value])
    return all(MEASURES[name].better * (bound - baseline) > 1e-9 for bound in bounds)


def failed_measure(evaluation: Evaluation) -> str | None:
    """Return the measure by which a model is no better than the baseline, if there is one.

    A classifier that ranks rows is useful even if it always predicts the majority class.
    """
    if not evaluation.labels:
        return "r2" if is_clearly_better(evaluation, "r2") is False else None
    verdicts = {name: is_clearly_better(evaluation, name) for name in ("auc", "accuracy")}
    if not any(verdicts.values()):
        return next((name for name, verdict in verdicts.items() if verdict is False), None)
    return "cost" if evaluation.cheapest and not is_clearly_better(evaluation, "cost") else None
