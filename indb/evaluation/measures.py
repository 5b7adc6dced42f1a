"""Quality figures from aggregates over scored rows."""

import math
from statistics import fmean

from msgspec import Struct

from indb import expr as q
from indb.engines.relation import Level
from indb.evaluation.scored import ScoredRows
from indb.features.feature import level_from_text, level_value, number_value
from indb.scoring.scorer import probability_columns

Figures = dict[str, float | None]
"""None stands for a figure that the rows leave undefined."""


class Evaluation(Struct):
    method: str
    """How the rows were kept from training: "holdout", "cross-validation" or "table"."""
    rows: int
    metrics: Figures
    baseline: Figures
    """The same for always guessing the commonest class, or the mean."""
    labels: list[Level] = []
    positive: Level | None = None
    confusion: list[list[float]] = []
    """Actual classes down, predicted classes across."""
    per_class: list[Figures] = []


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def measure(scored: ScoredRows, method: str, positive: int | None = None) -> Evaluation:
    if scored.target.is_classes:
        return _classification(scored, method, scored.target.positive if positive is None else positive)
    return _regression(scored, method)


def class_figures(confusion: list[list[float]], place: int) -> Figures:
    hits = confusion[place][place]
    actual, predicted = sum(confusion[place]), sum(row[place] for row in confusion)
    others = sum(map(sum, confusion)) - actual
    return {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, actual),
        "f1": ratio(2 * hits, actual + predicted),
        "tpr": ratio(hits, actual),
        "tnr": ratio(others - (predicted - hits), others),
        "fpr": ratio(predicted - hits, others),
    }


def _classification(scored: ScoredRows, method: str, positive: int) -> Evaluation:
    target, dialect = scored.target, scored.engine.dialect
    pair = [q.column("actual"), q.column("predicted")]
    values = [q.named(level_value(dialect, column.name, target.kind), column.name) for column in pair]
    pairs = q.select([*values, q.named(scored.weight, "weight")], scored.table)
    sums = [q.count(), q.sum_of(q.column("weight"))]
    cells = scored.engine.rows(
        q.select([*(q.cast(column, "VARCHAR") for column in pair), *sums], pairs, group_by=pair)
    )
    unseen = {level_from_text(cell[0], target.kind) for cell in cells} - set(target.labels)
    labels = target.labels + sorted(unseen)
    confusion = [[0.0] * len(labels) for _ in labels]
    for actual, predicted, _, weight in cells:
        down, across = (labels.index(level_from_text(text, target.kind)) for text in (actual, predicted))
        confusion[down][across] += float(weight)

    total = sum(map(sum, confusion))
    per_class = [class_figures(confusion, place) for place in range(len(labels))]
    areas = {
        place: _auc(scored, place)
        for place in ([positive] if len(target.labels) == 2 else range(len(target.labels)))
    }
    defined = [area for area in areas.values() if area is not None]
    metrics: Figures = {
        "accuracy": sum(confusion[place][place] for place in range(len(labels))) / total,
        "auc": fmean(defined) if defined else None,
        **per_class[positive],
    }
    baseline: Figures = {"accuracy": max(map(sum, confusion)) / total, "auc": 0.5}
    rows = sum(cell[2] for cell in cells)
    return Evaluation(method, rows, metrics, baseline, labels, labels[positive], confusion, per_class)


def _auc(scored: ScoredRows, place: int) -> float | None:
    """The chance that a row of the class outranks another row, ties counting half; the mean over folds."""
    target = scored.target
    is_class = q.eq(
        level_value(scored.engine.dialect, "actual", target.kind), q.literal(target.labels[place])
    )
    score, fold, good, bad = map(q.column, (probability_columns(target)[place], "fold", "good", "bad"))
    sides = [q.named(q.sum_of(q.when(is_class, scored.weight, 0.0)), "good")]
    sides.append(q.named(q.sum_of(q.when(is_class, 0.0, scored.weight)), "bad"))
    folds = [fold] if scored.folded else []
    ties = q.select([*folds, score, *sides], scored.table, group_by=[*folds, score])
    beaten = q.sub(q.over(q.sum_of(bad), folds, [score]), q.mul(bad, 0.5))
    ranked = q.select([*folds, good, bad, q.named(q.mul(good, beaten), "wins")], ties)
    sums = scored.engine.rows(q.select(map(q.sum_of, (q.column("wins"), good, bad)), ranked, group_by=folds))
    areas = [float(wins / (goods * bads)) for wins, goods, bads in sums if goods and bads]
    return fmean(areas) if areas else None


def _regression(scored: ScoredRows, method: str) -> Evaluation:
    actual = number_value(scored.engine.dialect, "actual", scored.target.kind)
    weight = scored.weight
    sums = [q.count(), q.sum_of(weight), q.sum_of(q.mul(weight, actual))]
    [(rows, total, weighted)] = scored.engine.rows(q.select(sums, scored.table))
    errors = [q.sub(actual, q.column("predicted")), q.sub(actual, float(weighted / total))]
    losses = [loss for error in errors for loss in (q.call("ABS", error), q.mul(error, error))]
    [found] = scored.engine.rows(q.select((q.sum_of(q.mul(weight, loss)) for loss in losses), scored.table))
    absolute, squared, base_absolute, base_squared = (float(value / total) for value in found)
    unexplained = ratio(squared, base_squared)
    metrics: Figures = {
        "mae": absolute,
        "rmse": math.sqrt(squared),
        "r2": None if unexplained is None else 1 - unexplained,
    }
    return Evaluation(
        method, rows, metrics, {"mae": base_absolute, "rmse": math.sqrt(base_squared), "r2": 0.0}
    )
