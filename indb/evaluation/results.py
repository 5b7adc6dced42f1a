"""What an evaluation holds, and what each of its measures means."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from indb.core.arrays import Floats
from indb.sqlgen.kinds import Level

Figures = dict[str, float | None]
"""The values of measures, by name. None stands for one that the rows leave undefined."""
Interval = tuple[float, float]
CALIBRATION_BINS = 10
POSSIBLY_TRAINED_ON = "reference rows"
"""The method of an imported model's figures, unless the user says that it never saw those rows."""


@dataclass(frozen=True)
class Measure:
    title: str
    better: Literal[1, 0, -1] = 1
    """The sign of an improvement; 0 for a measure that ranks no models."""
    minimum: float = 0.0
    maximum: float = 1.0

    def clipped(self, value: float) -> float:
        return min(max(value, self.minimum), self.maximum)


MEASURES = {
    "accuracy": Measure("accuracy"),
    "balanced_accuracy": Measure("balanced accuracy"),
    "auc": Measure("AUC"),
    "gini": Measure("Gini", minimum=-1),
    "weighted_auc": Measure("weighted AUC"),
    "precision": Measure("precision"),
    "recall": Measure("recall"),
    "f1": Measure("F1"),
    "tpr": Measure("TPR"),
    "tnr": Measure("TNR"),
    "fpr": Measure("FPR", -1),
    "kappa": Measure("kappa", minimum=-1),
    "mcc": Measure("MCC", minimum=-1),
    "macro_precision": Measure("macro precision"),
    "macro_recall": Measure("macro recall"),
    "macro_f1": Measure("macro F1"),
    "weighted_precision": Measure("weighted precision"),
    "weighted_recall": Measure("weighted recall"),
    "weighted_f1": Measure("weighted F1"),
    "average_precision": Measure("average precision"),
    "ks": Measure("KS"),
    "lift": Measure("lift in the top 10%", maximum=10),
    "log_loss": Measure("log loss", -1, maximum=math.inf),
    "brier": Measure("Brier score", -1, maximum=2),
    "calibration_error": Measure("calibration error", 0),
    "cost": Measure("cost per row", -1, -math.inf, math.inf),
    "mae": Measure("MAE", -1, maximum=math.inf),
    "rmse": Measure("RMSE", -1, maximum=math.inf),
    "r2": Measure("R²", minimum=-math.inf),
    "bias": Measure("mean residual", 0, -math.inf, math.inf),
}


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def _divide(parts: ArrayLike, wholes: ArrayLike) -> Floats:
    return np.asarray(np.divide(parts, wholes), dtype=float)


class Curve(Struct):
    """The ROC and related curves of one class against the rest. A row is flagged if its score reaches the threshold."""

    label: Level
    thresholds: list[float]
    """The thresholds, in descending order. The last one flags every row."""
    true_positives: list[float]
    false_positives: list[float]
    score_sums: list[float] = []
    """The sum of the flagged rows' scores. It is empty unless the scores are probabilities."""

    @property
    def flagged(self) -> Floats:
        return np.asarray(np.add(self.true_positives, self.false_positives), dtype=float)

    @property
    def recall(self) -> Floats:
        return _divide(self.true_positives, self.true_positives[-1])

    @property
    def fpr(self) -> Floats:
        return _divide(self.false_positives, self.false_positives[-1])

    @property
    def precision(self) -> Floats:
        return _divide(self.true_positives, self.flagged)

    @property
    def f1(self) -> Floats:
        return _divide(self.true_positives, (self.flagged + self.true_positives[-1]) / 2)

    @property
    def share(self) -> Floats:
        """The share of all rows that each threshold flags."""
        return _divide(self.flagged, self.flagged[-1])

    @property
    def lift(self) -> Floats:
        return _divide(self.recall, self.share)

    def deciles(self) -> list["Decile"]:
        """Divide the rows into tenths by their score. Tied rows stay together, so a tenth may be absent."""
        middles = self.share - np.diff(self.share, prepend=0) / 2
        tenths = 1 + np.minimum(np.floor(middles * CALIBRATION_BINS), CALIBRATION_BINS - 1)
        ends = np.flatnonzero(np.diff(tenths, append=0))
        sums = np.column_stack([self.flagged, self.score_sums or self.flagged, self.true_positives])[ends]
        rate, found = float(self.precision[-1]), []
        steps = np.diff(sums, axis=0, prepend=0).tolist()
        for end, (size, predicted, actual) in zip(ends, steps, strict=True):
            if size > 0:
                means = predicted / size if self.score_sums else None, actual / size
                gains = actual / size / rate, float(self.recall[end])
                found.append(Decile(int(tenths[end]), size, self.thresholds[end], *means, *gains))
        return found

    def calibration(self) -> list[tuple[int, float, float, float]]:
        """Return each tenth's number, weight, mean probability and actual rate, from the least likely tenth up."""
        return [
            (CALIBRATION_BINS + 1 - each.decile, each.rows, each.predicted, each.actual)
            for each in reversed(self.deciles())
            if each.predicted is not None
        ]


class Decile(Struct):
    decile: int
    """The decile's number. Decile 1 has the highest scores."""
    rows: float
    lowest: float
    predicted: float | None
    actual: float
    """`predicted` and `actual` are the mean prediction and mean target, or a class's mean probability and actual rate."""
    lift: float | None = None
    recall: float | None = None
    """The recall of flagging this decile and those above it."""


class CutoffFigures(Struct, omit_defaults=True):
    """The outcome of flagging the rows whose score reaches a cutoff."""

    cutoff: float | None
    """None for the decision rule that was measured, which need not be a cutoff."""
    flagged_share: float
    rate_flagged: float | None
    rate_not_flagged: float | None
    """The rates of the positive class among the flagged rows, and among the others."""
    recall: float | None
    cost: float | None
    """The mean cost per row."""
    points: float | None = None
    """For a scorecard, the same cutoff in points: the rows with fewer are flagged."""


class Residuals(Struct):
    """Rows counted on a grid of the prediction and of actual minus predicted. The outer cells are open."""

    predicted_edges: list[float]
    residual_edges: list[float]
    cells: list[tuple[int, int, float]]
    """For each cell, its index along each axis and the weight of its rows."""


class GroupFigures(Struct):
    value: str | None
    rows: int
    metrics: Figures


class SegmentFigures(Struct):
    """The figures of the rows that share a level of a column, or a band of its values."""

    label: str | None
    """None for the rows where the column is missing."""
    rows: int
    metrics: dict[str, float] = {}
    intervals: dict[str, Interval] = {}
    compared_with: dict[str, float] = {}
    """For each tested measure, its value in the other segments; for the favourable share, in the best-treated one."""
    beyond_chance: list[str] = []
    """The measures in which this segment is worse off by more than chance explains."""
    is_best_treated: bool = False


class Breakdown(Struct):
    """The segments of one column."""

    column: str
    segments: list[SegmentFigures]
    positive: str | None = None
    favourable: str | None = None
    """The class that the user called favourable. If None, any but the positive class was taken to be."""


class Evaluation(Struct):
    """Everything that was measured on some scored rows."""

    method: str
    """How the test rows were chosen. It is "table" for a table that the user supplied, and "training rows" if they are
    no test."""
    rows: int
    metrics: Figures
    baseline: Figures
    """The metrics of always guessing the training rows' mean, or their commonest class and class rates."""
    intervals: dict[str, Interval] = {}
    """95% confidence intervals."""
    labels: list[Level] = []
    positive: Level | None = None
    confusion: list[list[float]] = []
    """Actual classes down, predicted classes across. Empty for scores that decide nothing."""
    per_class: list[Figures] = []
    curves: list[Curve] = []
    cutoffs: list[CutoffFigures] = []
    """The outcomes of a few round cutoffs for the positive class."""
    residuals: Residuals | None = None
    deciles: list[Decile] = []
    """The deciles of a regression. A classifier's come from its curve."""
    folds: list[Figures] = []
    """The metrics of each fold or round."""
    spread: dict[str, float] = {}
    """Each metric's standard deviation over the folds."""
    cheapest: Figures = {}
    """If there are costs, the metrics of always guessing the class that would have cost least in training."""
    cheapest_label: Level | None = None
    ranges: dict[str, Interval] = {}
    """The values that a measure can take, where these rows or costs allow fewer than usual."""
    copies: float = 1.0
    """The number of rows divided by the number of distinct rows."""
    design_effects: dict[str, float] = {}
    """If the rows have entities: for each measure, how many rows tell as much as one independent row."""
    groups: list[GroupFigures] = []
    """For a model that was fitted with --by, each group's figures, the largest group first."""
    is_before_refit: bool = False
    """Whether the figures are those of a model without the held-out rows, which --refit then trained again."""
    segments: list[Breakdown] = []
    """The figures by each column of `evaluate --by` or `fit --protected`."""

    def clipped(self, name: str, value: float) -> float:
        minimum, maximum = self.ranges.get(name, (MEASURES[name].minimum, MEASURES[name].maximum))
        return min(max(value, minimum), maximum)

    def around(self, name: str, margin: float) -> Interval:
        """Return the interval of a metric plus and minus a margin, clipped to the measure's range."""
        value = self.metrics[name] or 0.0
        return self.clipped(name, value - margin), self.clipped(name, value + margin)

    @property
    def is_priced(self) -> bool:
        return "cost" in self.metrics or any(each.cost is not None for each in self.cutoffs)

    @property
    def curve(self) -> Curve | None:
        """The positive class's curve."""
        return next((each for each in self.curves if each.label == self.positive), None)


class TuningTrial(Struct):
    """One set of settings that `--tune` tried, and its result."""

    settings: dict[str, Any]
    metric: str
    value: float | None
    chosen: bool = False
