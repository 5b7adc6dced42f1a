"""Measuring predicted classes: one statement for the confusion matrix and losses, one for the ranking."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats, Integers
from indb.core.errors import DataError
from indb.data.columns.levels import level_from_text
from indb.data.columns.target import MAX_CLASSES
from indb.evaluation.baselines import MIN_PROBABILITY, constant_rule_figures, learned_rates
from indb.evaluation.confusion import class_figures, confusion_figures
from indb.evaluation.costs import prices_of
from indb.evaluation.intervals import auc_margins, mean_margin, widen_auc, wilson
from indb.evaluation.ranking import Ranking, rank
from indb.evaluation.results import MEASURES, Evaluation, Figures
from indb.evaluation.sampling_error import Mean, auc_means, design_effects
from indb.evaluation.scored import ACTUAL, FOLD, PREDICTED, WEIGHT, ScoredRows
from indb.evaluation.summaries.cutoffs import measure_cutoffs
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Level

MAX_CURVES = 12
MAX_CELLS = 2_000_000
OF_POSITIVE_CLASS = ("average_precision", "ks", "lift", "calibration_error")


@dataclass(frozen=True)
class ConfusionSums:
    """Weighted sums over the scored rows, by fold and by pair of actual and predicted class."""

    labels: list[Level]
    """The model's classes, followed by any others that occur in the rows."""
    rows: int
    amounts: Floats
    squared_amounts: Floats
    """The sums of `ScoredRows.amounts` and of their squares, each in the shape (amounts, folds, actual, predicted)."""
    squared_weights: Floats
    """Shape (folds, actual class, predicted class), like the `confusion`."""
    losses: dict[str, Floats]
    squared_losses: dict[str, Floats]
    """The sums of each loss and of its square, by the loss's name, each in the shape (folds,)."""

    @property
    def confusion(self) -> Floats:
        return np.asarray(self.amounts[0])


def _losses(scored: ScoredRows) -> dict[str, q.Expr]:
    labels = scored.target.labels
    if not scored.are_probabilities or len(scored.scores) < len(labels):
        return {}
    chances = [q.greatest(scored.scores[index], MIN_PROBABILITY) for index in range(len(labels))]
    by_label = ((q.literal(label), chance) for label, chance in zip(labels, chances, strict=True))
    given = q.switch(scored.level(ACTUAL), by_label, MIN_PROBABILITY)
    squares = q.total(q.mul(each, each) for each in chances)
    squared = q.greatest(q.add(q.sub(squares, q.mul(given, 2.0)), 1.0), 0.0)
    log_loss = q.sub(0.0, q.call("LN", q.least(given, 1 - MIN_PROBABILITY)))
    return {"log_loss": log_loss, "brier": q.mul(squared, 0.5 if len(labels) == 2 else 1.0)}


def count_pairs(scored: ScoredRows) -> ConfusionSums:
    target, losses = scored.target, _losses(scored)
    folds = [FOLD] if scored.folds else []
    columns = [q.named(scored.level(column), column.name) for column in (ACTUAL, PREDICTED)]
    amounts = {f"amount{index}": each for index, each in enumerate(scored.amounts)}
    summed = {WEIGHT.name: scored.weight, **amounts, **losses}
    columns += [q.named(value, name) for name, value in summed.items()]
    sums = [q.count(), q.sum_of(q.mul(WEIGHT, WEIGHT))]
    for each in map(q.column, [*amounts, *losses]):
        sums += [q.sum_of(scored.weighed(each)), q.sum_of(scored.weighed(q.mul(each, each)))]
    keys = [q.cast(ACTUAL, "VARCHAR"), q.cast(PREDICTED, "VARCHAR"), FOLD if folds else q.literal(1)]
    rows = q.select([*columns, *folds], scored.source)
    query = q.select([*keys, *sums], rows, group_by=[ACTUAL, PREDICTED, *folds], limit=MAX_CELLS)
    cells = scored.engine.rows(query)

    levels = {text: level_from_text(text, target.kind) for cell in cells for text in cell[:2]}
    labels = target.labels + sorted(set(levels.values()) - set(target.labels))
    if len(labels) > 2 * MAX_CLASSES or len(cells) == MAX_CELLS:
        cause = f'"{target.name}" has too many different values to be measured as classes.'
        raise DataError(cause, "Check that it is the right column, or group its values.")
    indexes = {text: labels.index(level) for text, level in levels.items()}
    pairs = np.zeros((1 + 2 * len(amounts), scored.folds or 1, len(labels), len(labels)))
    totals = np.zeros((scored.folds or 1, 2 * len(losses)))
    for actual, predicted, fold, _, *figures in cells:
        pair_sums, loss_sums = np.split(np.array(figures, dtype=float), [len(pairs)])
        pairs[:, fold - 1, indexes[actual], indexes[predicted]] += pair_sums
        totals[fold - 1] += loss_sums
    plain, squared = (dict(zip(losses, totals.T[start::2], strict=True)) for start in (0, 1))
    row_count = sum(cell[3] for cell in cells)
    return ConfusionSums(labels, row_count, pairs[1::2], pairs[2::2], pairs[0], plain, squared)


def measure_classes(scored: ScoredRows, method: str, ranked: bool, curves: bool) -> Evaluation:
    counts, positive = count_pairs(scored), scored.target.positive
    labels, sizes, confusion = counts.labels, counts.confusion.sum(axis=2), counts.confusion.sum(axis=0)
    indexes = [index for index in scored.scores if scored.target.classes > 2 or index == positive]
    indexes = indexes if ranked else []
    by_fold = rank(scored, indexes, sizes) if indexes else [{} for _ in sizes]
    prices = prices_of(scored, len(labels))

    def figures(folds: slice) -> Figures:
        matrix = counts.confusion[folds].sum(axis=0)
        found = confusion_figures(matrix, positive)
        found |= _ranking_figures(scored, indexes, by_fold[folds], sizes[folds])
        found |= {name: float(sums[folds].sum() / matrix.sum()) for name, sums in counts.losses.items()}
        if prices:
            found["cost"] = prices.total(counts.amounts[:, folds]) / float(matrix.sum())
        return {name: found[name] for name in MEASURES if name in found}

    metrics, per_class = figures(slice(None)), class_figures(confusion)
    if len(indexes) > 1:
        for index, own in enumerate(per_class):
            own["auc"] = _mean([fold[index].figures["auc"] for fold in by_fold if index in fold])
    rates = learned_rates(scored, sizes)

    def of_guessing(guesses: Integers) -> Figures:
        found = constant_rule_figures(scored, sizes, rates, guesses)
        found["cost"] = prices.of_guessing(counts.amounts, guesses) / float(sizes.sum()) if prices else None
        return {name: found.get(name) for name in metrics}

    evaluation = Evaluation(method, counts.rows, metrics, of_guessing(rates.argmax(axis=1)))
    evaluation.labels, evaluation.positive = labels, labels[positive]
    evaluation.confusion, evaluation.per_class = confusion.tolist(), per_class
    if scored.target.classes == 2:
        evaluation.ranges["brier"] = (0.0, 1.0)
    if prices:
        guesses = (rates @ prices.average).argmin(axis=1)
        evaluation.cheapest = of_guessing(guesses)
        evaluation.cheapest_label = labels[np.bincount(guesses).argmax()]
        if not scored.cost_columns:
            evaluation.ranges["cost"] = (float(prices.average.min()), float(prices.average.max()))
        elif prices.factors.min() >= 0 and counts.amounts.min() >= 0:
            evaluation.ranges["cost"] = (0.0, sys.float_info.max)
    if scored.folds:
        evaluation.folds = [figures(slice(n, n + 1)) if size.any() else {} for n, size in enumerate(sizes)]
    else:
        has_clusters = scored.has_entities or scored.has_times
        measured = _with_design_effects(scored, list(by_fold[0])) if has_clusters else scored
        _set_intervals(evaluation, measured, counts, by_fold[0])
    if curves and indexes:
        drawn = indexes if len(indexes) <= MAX_CURVES else [positive]
        [pooled] = rank(scored.pooled(), drawn, sizes.sum(axis=0, keepdims=True)) if scored.folds else by_fold
        evaluation.curves = [pooled[index].curve for index in drawn if index in pooled]
        evaluation.cutoffs = measure_cutoffs(scored, evaluation.curve) if evaluation.curve else []
    return evaluation if scored.decides else _without_decisions(evaluation)


def _without_decisions(evaluation: Evaluation) -> Evaluation:
    """Drop the figures that depend on predicted classes, for scores that have no cutoff and so predict none."""
    for figures in (evaluation.metrics, evaluation.baseline, evaluation.intervals):
        for name in figures.keys() - {"auc", "gini", *OF_POSITIVE_CLASS}:
            del figures[name]
    return structs.replace(evaluation, confusion=[], per_class=[], cheapest={}, cheapest_label=None)


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def _ranking_figures(
    scored: ScoredRows, indexes: list[int], folds: list[dict[int, Ranking]], sizes: Floats
) -> Figures:
    """Average the ranking measures over the folds. Scores of different models must not be ranked together."""
    if not indexes:
        return {}
    areas = [{index: each.figures["auc"] or 0.0 for index, each in fold.items()} for fold in folds]
    figures: Figures = {"auc": _mean([_mean(fold.values()) for fold in areas])}
    if scored.target.classes == 2:
        figures["gini"] = None if figures["auc"] is None else 2 * figures["auc"] - 1
    if len(indexes) > 1:
        by_fold = zip(areas, sizes, strict=True)
        weighted = [(fold.values(), size[list(fold)]) for fold, size in by_fold if fold]
        figures["weighted_auc"] = _mean([fmean(*each) for each in weighted])
    own = [fold[scored.target.positive].figures for fold in folds if scored.target.positive in fold]
    names = OF_POSITIVE_CLASS if scored.are_probabilities else OF_POSITIVE_CLASS[:-1]
    return figures | {name: _mean([each[name] for each in own]) for name in names}


def _share_means(scored: ScoredRows) -> dict[str, list[Mean]]:
    """Write each measure that is a share of rows as a mean."""
    positive = scored.target.positive
    is_positive, is_flagged = scored.is_class(positive), scored.is_class(positive, PREDICTED)
    hit, flagged = q.when(q.all_of([is_positive, is_flagged]), 1.0, 0.0), q.when(is_flagged, 1.0, 0.0)
    means = {"accuracy": accuracy_mean(scored), "precision": Mean(hit, is_flagged)}
    means |= {"recall": Mean(hit, is_positive), "fpr": Mean(flagged, q.negated(is_positive))}
    means |= {"f1": Mean(hit, q.any_of([is_positive, is_flagged]))}
    return {name: [mean] for name, mean in means.items()}


def accuracy_mean(scored: ScoredRows) -> Mean:
    return Mean(q.when(q.eq(scored.level(ACTUAL), scored.level(PREDICTED)), 1.0, 0.0))


def _with_design_effects(scored: ScoredRows, ranked: list[int]) -> ScoredRows:
    means = _share_means(scored) | {name: [Mean(loss)] for name, loss in _losses(scored).items()}
    effects = design_effects(scored, means | ({"auc": auc_means(scored, ranked)} if ranked else {}))
    effects |= {name: effects[same] for name, same in (("tpr", "recall"), ("tnr", "fpr")) if same in effects}
    return replace(scored, design_effects=effects)


def _set_intervals(
    evaluation: Evaluation, scored: ScoredRows, counts: ConfusionSums, rankings: dict[int, Ranking]
) -> None:
    metrics, positive = evaluation.metrics, scored.target.positive
    prices = prices_of(scored, len(counts.labels))
    confusion, squared = counts.confusion[0], counts.squared_weights[0]
    everything, total = np.ones_like(confusion, dtype=bool), float(confusion.sum())

    def rows(name: str, cells: object = True) -> float:
        """Return how many independent rows of equal weight some cells are worth to a measure (Kish)."""
        chosen = everything & np.asarray(cells)
        size = float(confusion[chosen].sum() ** 2 / squared[chosen].sum()) if squared[chosen].any() else 0.0
        return size / scored.design_effect(name)

    indexes = np.arange(len(confusion))
    is_positive = indexes == positive
    trials = {"accuracy": True, "precision": is_positive, "recall": is_positive[:, None]}
    trials |= {"tpr": is_positive[:, None], "tnr": ~is_positive[:, None], "fpr": ~is_positive[:, None]}
    defined = {name: share for name in trials if (share := metrics[name]) is not None}
    intervals = {name: wilson(share, rows(name, trials[name])) for name, share in defined.items()}
    if (f1 := metrics["f1"]) is not None:
        # F1 is 2J / (1 + J), where J is the share of hits among the rows that are, or are predicted, positive. J has a Wilson
        # interval.
        low, high = wilson(f1 / (2 - f1), rows("f1", is_positive | is_positive[:, None]))
        intervals["f1"] = 2 * low / (1 + low), 2 * high / (1 + high)

    squares = {name: float(sums[0]) for name, sums in counts.squared_losses.items()}
    squares |= {"cost": prices.total(counts.squared_amounts, power=2)} if prices else {}
    for name, square in squares.items():
        if rows(name) > 1.5:
            margin = mean_margin(metrics[name] or 0.0, square / total, rows(name))
            intervals[name] = evaluation.around(name, margin)
    evaluation.intervals, evaluation.design_effects = intervals, dict(scored.design_effects)

    # DeLong's method. For several classes, the mean of their standard errors bounds that of their mean AUC.
    margins = []
    for index, ranking in rankings.items():
        sides = rows("auc", indexes[:, None] == index), rows("auc", indexes[:, None] != index)
        by_side = zip(ranking.variances, sides, strict=True)
        variance = sum(each / max(size - 1, size / 2) for each, size in by_side)
        margins.append(auc_margins(ranking.figures["auc"] or 0.0, variance, min(sides)))
    widen_auc(evaluation, margins)
