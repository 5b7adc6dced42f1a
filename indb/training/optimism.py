"""Estimates that correct a model's figures on its own training rows: the .632+ bootstrap and the jackknife."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from sqlglot import exp

from indb.core.errors import DataError
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import TrainTestSplit, check_splittable, poisson_bounds, times_drawn
from indb.evaluation.intervals import Z, set_fold_intervals
from indb.evaluation.measures import measure
from indb.evaluation.results import MEASURES, Evaluation, Figures
from indb.evaluation.scored import ACTUAL, PREDICTED, WEIGHT, ScoredRows, add_fold, score_rows
from indb.model.predictor import Predictor
from indb.model.task import probability_columns
from indb.sqlgen import expr as q
from indb.training.learning import Recipe
from indb.training.pipeline import fit_each_division, learn, score_folds
from indb.training.resampling import overlap

OUT_OF_BAG = 0.368
MAX_COPIES = 9
QUANTILES = 500

Components = dict[str, Figures]


def _bootstrap_sample(rows: Rows, number: int) -> TrainTestSplit:
    """Draw each unit a Poisson number of times, which becomes its weight. Units that were not drawn are the test rows."""
    draw, bounds = rows.draw(f"bootstrap {number}", rows.unit), poisson_bounds(1.0, MAX_COPIES)
    copies, is_drawn = q.cast(times_drawn(draw, bounds), "DOUBLE"), q.ge(draw, bounds[0])
    left = rows.where(q.negated(is_drawn))
    return TrainTestSplit(rows.where(is_drawn, rows.count - left.count).weighted_by(copies), left)


def bootstrap(recipe: Recipe, rows: Rows, rounds: int) -> tuple[Evaluation, Components]:
    """Return Efron and Tibshirani's .632+ estimate. Its confusion matrix and curves are of the out-of-bag rows."""
    check_splittable(rows)
    samples = [_bootstrap_sample(rows, number) for number in range(rounds)]
    samples = [each for each in samples if each.training.count and each.test.count]
    if len(samples) < 2:
        raise DataError("There are too few rows or groups for a bootstrap.", "Use --method loo.")
    evaluation = measure(score_folds(recipe, samples), "bootstrap")
    set_fold_intervals(evaluation, 0)
    own = score_rows(learn(recipe, rows).predictor, recipe.as_population(rows))
    apparent = measure(own, "table", curves=False)
    chance = measure(_every_pairing(own, apparent), "table", curves=False).metrics
    components = {"apparent": apparent.metrics, "out of bag": evaluation.metrics, "no information": chance}
    figures = {name: [each[name] for each in components.values()] for name in chance}
    evaluation.metrics = {name: point_632_plus(name, *three) for name, three in figures.items()}
    defined = [name for name in evaluation.spread if evaluation.metrics[name] is not None]
    evaluation.intervals = {name: evaluation.around(name, Z * evaluation.spread[name]) for name in defined}
    return evaluation, components


def point_632_plus(
    name: str, apparent: float | None, out_of_bag: float | None, chance: float | None
) -> float | None:
    sign, power = -MEASURES[name].better, 2 if name == "rmse" else 1
    if apparent is None or out_of_bag is None or chance is None or sign == 0:
        return out_of_bag
    own, left, blind = (sign * each**power for each in (apparent, out_of_bag, chance))
    bounded = min(left, blind)
    overfitting = (bounded - own) / (blind - own) if bounded > own else 0.0
    extra = (bounded - own) * OUT_OF_BAG * (1 - OUT_OF_BAG) * overfitting / (1 - OUT_OF_BAG * overfitting)
    value = sign * (OUT_OF_BAG * own + (1 - OUT_OF_BAG) * left + extra)
    return MEASURES[name].clipped(math.sqrt(value) if power == 2 else value)


def _every_pairing(scored: ScoredRows, measured: Evaluation) -> ScoredRows:
    """Pair each prediction with each actual value. Measuring the pairs gives the no-information figures."""
    target, share = scored.target, q.column("share")
    if target.classes:
        sizes = np.sum(measured.confusion, axis=1)
        shares = {"class_index": np.flatnonzero(sizes), "share": sizes[sizes > 0] / sizes.sum()}
        label = q.named(target.label(scored.engine.dialect, q.column("class_index")), ACTUAL.name)
        actuals = q.select([label, share], scored.engine.work.upload(shares))
        kept = [PREDICTED, *map(q.column, probability_columns(target))]
        predictions = q.select([*kept, q.named(scored.weight, "size")], scored.source)
    else:
        kept = [PREDICTED]
        actuals, predictions = _quantiles(scored, ACTUAL, share.name), _quantiles(scored, PREDICTED, "size")
    columns = [ACTUAL, *kept, q.named(q.mul(q.column("size"), share), WEIGHT.name)]
    pairs = q.select(columns, predictions, joins=[q.join(actuals, "actuals")])
    return replace(scored, source=pairs, weighted=True, cost_columns=())


def _quantiles(scored: ScoredRows, column: q.Expr, size: str) -> exp.Select:
    tile = q.named(q.over(q.call("NTILE", QUANTILES), order_by=[column]), "tile")
    tiles = q.select([column, q.named(scored.weight, WEIGHT.name), tile], scored.source)
    mean = q.div(q.sum_of(q.mul(WEIGHT, column)), q.sum_of(WEIGHT))
    columns = [q.named(mean, column.name), q.named(q.sum_of(WEIGHT), size)]
    return q.select(columns, tiles, group_by=[q.column("tile")])


def jackknife(recipe: Recipe, rows: Rows, blocks: Sequence[TrainTestSplit]) -> tuple[Evaluation, Components]:
    """Return Efron's jackknife estimate, deleting one block of rows at a time.

    It is the apparent figure, plus how much worse the models do on their deleted block than on all rows.
    """
    everything = recipe.as_population(rows)

    def on_all_rows(predictor: Predictor) -> Figures:
        with rows.engine.scratch():
            return measure(score_rows(predictor, everything), "table", curves=False).metrics

    scored, overall = None, []
    for predictor, block in fit_each_division(recipe, blocks):
        scored = add_fold(scored, predictor, recipe.as_population(block.test))
        overall.append(on_all_rows(predictor))
    assert scored is not None
    evaluation, apparent = measure(scored, "jackknife"), on_all_rows(learn(recipe, rows).predictor)
    components = {"apparent": apparent, "deleted rows": dict(evaluation.metrics)}
    for name, deleted in components["deleted rows"].items():
        values = [value for each in overall if (value := each[name]) is not None]
        if values and deleted is not None and (own := apparent[name]) is not None and MEASURES[name].better:
            evaluation.metrics[name] = evaluation.clipped(name, own + deleted - fmean(values))
    set_fold_intervals(evaluation, overlap(blocks))
    return evaluation, components
