"""Testing several algorithms, or several stored models, on the same rows."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import msgspec
from msgspec import Struct

from indb.data.rows.rows import Rows
from indb.data.rows.splitting import TrainTestSplit, partition_index
from indb.evaluation.intervals import differ
from indb.evaluation.measures import measure
from indb.evaluation.results import MEASURES, Evaluation, Interval
from indb.evaluation.scored import ScoredRows, add_fold, entity_values, score_rows
from indb.model.decision import DecisionRule
from indb.model.predictor import Predictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX
from indb.training.learning import Recipe
from indb.training.pipeline import fit_each_division
from indb.training.resampling import measure_folds

Item = TypeVar("Item")
MISSING_SHARE = 0.1
BLOCKS = 20
"""A single test set is cut into this many blocks, to see how much the gap between two models varies."""


class Contender(Struct, kw_only=True):
    name: str
    value: float | None
    """Its value of the metric that the comparison ranks by."""
    interval: Interval | None
    tied_with_best: bool = False
    fit_seconds: float | None
    """The mean time of one fit; None for a stored model."""
    scoring_seconds: float
    """The time to score all test rows."""
    size: str
    stored_bytes: int
    loss_when_missing: float | None
    """How much worse the measure gets when a tenth of the test rows' values go missing."""
    evaluation: Evaluation
    paired: list[float | None]
    """Its value of the metric in each fold or block. All contenders have the same folds or blocks."""

    def catalog_row(self, index: int, metric: str) -> list[object]:
        quality = [metric, self.value, *(self.interval or (None, None)), index == 1 or self.tied_with_best]
        price = [self.fit_seconds, self.scoring_seconds, self.size, self.stored_bytes]
        return [self.name, index, *quality, *price, self.loss_when_missing]


def with_missing_values(rows: Rows, predictor: Predictor, pricing: DecisionRule | None = None) -> Rows:
    """Return a copy of the rows with random cells set to NULL, except in the columns that hold costs.

    The same cells go missing for every model, because each column's draw is salted with its name.
    """
    weight = q.column(f"{HELPER_PREFIX}weight")
    columns = [q.column(predictor.target.name), *([q.named(rows.weight, weight.name)] if rows.weight else [])]
    priced = {each.feature.name for rule in (predictor.rule, pricing) if rule for each in rule.cost_columns}
    columns += map(q.column, sorted(priced))
    for name in (feature.name for feature in predictor.inputs() if feature.name not in priced):
        is_kept = q.ge(rows.draw(f"missing {name}"), MISSING_SHARE)
        columns.append(q.named(q.when(is_kept, q.column(name)), name))
    table = rows.engine.work.create(rows.select(columns))
    return replace(rows, table=table, condition=None, weight=rows.weight and weight)


def _timed(items: Iterable[Item], seconds: list[float]) -> Iterator[Item]:
    """Yield the items, and append to `seconds` how long each took to make."""
    started = time.perf_counter()
    for item in items:
        seconds.append(time.perf_counter() - started)
        yield item
        started = time.perf_counter()


def algorithm_contender(recipe: Recipe, divisions: Sequence[TrainTestSplit], method: str) -> Contender:
    name, fit_seconds = recipe.algorithm.name, list[float]()
    if len(divisions) == 1:
        [(predictor, division)] = _timed(fit_each_division(recipe, divisions), fit_seconds)
        test = recipe.as_population(division.test)
        contender = model_contender(name, predictor, test, recipe.metric, method, predictor.rule)
    else:
        scored, damaged, scoring = None, None, 0.0
        for predictor, division in _timed(fit_each_division(recipe, divisions), fit_seconds):
            test, started = recipe.as_population(division.test), time.perf_counter()
            scored = add_fold(scored, predictor, test)
            scoring += time.perf_counter() - started
            damaged = add_fold(damaged, predictor, with_missing_values(test, predictor))
        assert scored is not None and damaged is not None
        evaluation = measure_folds(scored, divisions, method)
        contender = _contender(name, predictor, recipe.metric, evaluation, evaluation, damaged, scoring)
    contender.fit_seconds = sum(fit_seconds) / len(fit_seconds)
    return contender


def model_contender(
    name: str, predictor: Predictor, rows: Rows, metric: str, method: str, pricing: DecisionRule
) -> Contender:
    # The blocks are not stratified, because the models' labels may differ, and all must get the same blocks.
    block = q.add(partition_index(rows, None, [1 / BLOCKS] * BLOCKS, "blocks"), 1)
    started = time.perf_counter()
    scored = score_rows(predictor, rows, blocks=(block, BLOCKS), carried=entity_values(rows), pricing=pricing)
    scoring = time.perf_counter() - started
    damaged = score_rows(predictor, with_missing_values(rows, predictor, pricing), pricing=pricing)
    whole, by_block = measure(scored.pooled(), method), measure(scored, method, curves=False)
    return _contender(name, predictor, metric, whole, by_block, damaged, scoring)


def _contender(
    name: str,
    predictor: Predictor,
    metric: str,
    whole: Evaluation,
    parts: Evaluation,
    damaged: ScoredRows,
    scoring: float,
) -> Contender:
    value, worse = whole.metrics[metric], measure(damaged, whole.method, curves=False).metrics[metric]
    loss = None if value is None or worse is None else MEASURES[metric].better * (value - worse)
    return Contender(
        name=name,
        value=value,
        interval=whole.intervals.get(metric),
        fit_seconds=None,
        scoring_seconds=scoring,
        size=predictor.size(),
        stored_bytes=len(msgspec.json.encode(predictor, enc_hook=vars)),
        loss_when_missing=loss,
        evaluation=whole,
        paired=[fold.get(metric) for fold in parts.folds],
    )


def rank_contenders(contenders: list[Contender], metric: str, overlap: float) -> list[Contender]:
    """Sort the contenders with the best first, and mark those whose gap to the best could be chance."""
    sign = MEASURES[metric].better
    best, *others = sorted(contenders, key=lambda each: (each.value is None, -sign * (each.value or 0)))
    for each in others:
        each.tied_with_best = not differ(best.paired, each.paired, overlap)
    return [best, *others]
