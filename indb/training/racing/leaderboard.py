"""The leaderboard of the race, with the same measures as every other evaluation."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.core.rounding import round_significant
from indb.data.columns.target import Target
from indb.engines.base import Engine
from indb.evaluation.measures import measure
from indb.evaluation.scored import ACTUAL, FOLD, PREDICTED, WEIGHT, ScoredRows
from indb.learners.auto.predictor import TITLES, LeaderboardRow
from indb.sqlgen import expr as q
from indb.training.racing.blending import Truth
from indb.training.racing.entrants import Entrant


def make_leaderboard(
    engine: Engine, entrants: list[Entrant], blend: dict[Entrant, float], truth: Truth
) -> list[LeaderboardRow]:
    """Return the blend, if it has several parts, and then the entrants: those that ran longest first, best first."""
    predicted = {each: np.concatenate(each.predictions) for each in entrants if each.predictions}
    ranked = sorted(predicted, key=lambda each: (-len(predicted[each]), truth.mean_loss(predicted[each])))
    board = []
    for each in [*ranked, *(each for each in entrants if each not in predicted)]:
        rows, weight = len(predicted.get(each, ())), blend.get(each, 0.0)
        board.append(LeaderboardRow(each.name, rows, {}, weight, each.algorithm.readable, each.outcome))
    predictions = [predicted[each] for each in ranked]
    if len(blend) > 1:
        board.insert(0, LeaderboardRow("blend", len(truth.actual), {}, 1.0, False, ""))
        blended = np.average([predicted[each] for each in blend], axis=0, weights=[*blend.values()])
        predictions.insert(0, blended)
    for row, metrics in zip(board, measure_each(engine, predictions, truth), strict=False):
        row.metrics = metrics
    return board


def measure_each(engine: Engine, predictions: Sequence[Floats], truth: Truth) -> list[dict[str, float]]:
    """Measure several sets of predictions in one pass, as the folds of one table. A class is known by its index."""
    sizes, values = [len(each) for each in predictions], np.concatenate(predictions)
    rows = np.concatenate([np.arange(size) for size in sizes])
    classes = values.shape[1] if values.shape[1] > 1 else 0
    # The order of a sum varies. Rounding here keeps tied probabilities tied, and below keeps the figures repeatable.
    scores = {f"score{index}": values[:, index].round(12) for index in range(classes)}
    columns = {
        FOLD.name: np.repeat(np.arange(1, len(sizes) + 1), sizes),
        WEIGHT.name: truth.weights[rows],
        ACTUAL.name: truth.actual.argmax(axis=1)[rows] if classes else truth.actual[rows, 0],
        PREDICTED.name: values.argmax(axis=1) if classes else values[:, 0],
    }
    if classes:
        target = Target(ACTUAL.name, "BIGINT", "integer", "classification", [*range(classes)], positive=1)
    else:
        target = Target(ACTUAL.name, "DOUBLE", "real", "regression")
    with engine.scratch():
        table = engine.work.upload(columns | scores)
        by_class = dict(enumerate(map(q.column, scores)))
        scored = ScoredRows(engine, table, target, by_class, True, folds=len(sizes))
        evaluation = measure(scored, "validation", ranked=classes == 2, curves=False)
    return [
        {name: round_significant(value, 9) for name in TITLES if (value := figures.get(name)) is not None}
        for figures in evaluation.folds
    ]
