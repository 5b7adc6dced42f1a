"""Gradient boosting of symmetric trees, with Newton steps.

A first run chooses the trees and their number without the validation set. A second run takes all the rows through
those trees, and gives the leaves their values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.core.rounding import round_significant
from indb.data.bins import MAX_BINS
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.ensembles.collecting import TreeCollector
from indb.learners.ensembles.options import USUAL_ROUNDS, BoostOptions
from indb.learners.ensembles.pools.opening import batch_rows, open_pool
from indb.learners.ensembles.pools.pool import PRIME, BoostingScores, LevelSplit, Pool
from indb.learners.ensembles.predictor import BoostPredictor
from indb.learners.ensembles.symmetric import SymmetricFinder
from indb.methods.counting.preparation import statistics_for
from indb.methods.counting.statistics import ROWS, TINY, WEIGHT
from indb.methods.flat_trees.forms import LARGE_TABLE
from indb.methods.growth.grown import Grown
from indb.methods.growth.options import MIN_CLASS_ROWS
from indb.methods.growth.planner import Plan, grow
from indb.methods.growth.validation import MIN_ROWS_TO_VALIDATE, are_dependent, validation_part
from indb.methods.monotone import isotonic, monotone_signs, ordered_pairs

ENOUGH_ROWS = 1_000_000
"""By default, the trees grow on a sample of about this many rows, or fewer with many classes."""
ROWS_IN_A_ROUND = 120_000
MAX_VALIDATION_ROWS = 50_000
MAX_DEPTH = 12
"""The depth is limited because every node of a symmetric tree is split, so each level doubles the work."""
DIRECTIONS = 3
"""With more classes than this, splits are chosen by the gradient along this many random directions in each round."""
MAX_STEP = 2.0
"""The largest step of a leaf, in log odds. Where the hessian vanishes, a Newton step would be unbounded."""
MIN_PROGRESS = 1.5e-4
"""The validation loss must fall by this share of the first round's loss to count as an improvement."""
PATIENCE = 3.0
"""Boosting stops when the learning rates of the rounds since the lowest loss add up to this."""


@dataclass(frozen=True)
class _Settings:
    """The options, with each default worked out from the rows. Each default changes smoothly with the row count."""

    sample_rows: int
    round_rows: int
    bins: int
    max_depth: int
    learning_rate: float
    l2: float
    min_leaf: int
    validation_share: float


def _settings(training: Training, options: BoostOptions, outputs: int) -> _Settings:
    classes, rows = training.target.classes, training.rows.count
    class_rows = MIN_CLASS_ROWS / training.rarest_share if classes else 0
    enough = min(max(ENOUGH_ROWS / math.sqrt(outputs), class_rows), batch_rows(training, outputs))
    rows = min(rows, int(enough) if options.sample_rows is None else options.sample_rows or rows)
    # The learning rate is higher with more rows, with many classes in one tree, and with fewer rounds.
    rate = min(0.08 * (rows / 1000) ** 0.42 * math.sqrt(USUAL_ROUNDS / options.trees), 0.3) * min(outputs, 2)
    penalty = (1 if classes else 3) * (1 + rows / 50_000)
    share = 0.25 if are_dependent(training.rows) else 0.1 + 100 / (rows + 1000)
    stops_early = not options.no_early_stopping and rows >= MIN_ROWS_TO_VALIDATE
    return _Settings(
        sample_rows=rows,
        round_rows=round(min(rows, max(ROWS_IN_A_ROUND, class_rows / 10))),
        bins=round(min(max(2 * math.sqrt(rows), 32), MAX_BINS)),
        max_depth=min(options.max_depth, MAX_DEPTH),
        learning_rate=options.learning_rate or round_significant(rate, 3),
        l2=round_significant(penalty, 3) if options.l2 is None else options.l2,
        min_leaf=max(options.min_leaf or 1, (options.min_split or 0) // 2),
        validation_share=stops_early * round_significant(min(share, MAX_VALIDATION_ROWS / rows), 3),
    )


def fit_boost(training: Training, options: BoostOptions) -> BoostPredictor:
    classes = training.target.classes
    outputs = classes if classes > 2 else 1
    settings, signs = _settings(training, options, outputs), monotone_signs(training, options.monotone)
    rows = training.rows.sample(settings.sample_rows, "growth")
    if rows.count < training.rows.count:
        training.notes.append(
            f"The trees grew on a sample of about {rows.count:,} rows; --sample-rows 0 uses all."
        )
    share, stops_early = settings.validation_share, settings.validation_share > 0
    part = validation_part(training, rows, [1 - share, share], "stopping") if stops_early else None
    statistics = statistics_for(training)
    pool = open_pool(
        training, rows, statistics, settings.bins, part=part, outputs=outputs, sql_only=options.sql_only
    )
    base = _base_scores(pool, outputs)

    with pool.scores(base, validates=stops_early) as scores:
        candidates = _grow_trees(rows, pool, scores, options, settings, signs)
        trees = _choose_trees(training, scores, candidates, settings, signs)
    if stops_early:
        ending = (
            "was still improving; --trees allows more" if len(trees) == options.trees else "stopped improving"
        )
        training.notes.append(f"Kept {len(trees)} rounds, when the loss on the validation set {ending}.")

    collector = TreeCollector(pool.layout)
    with pool.scores(base, validates=False) as scores:
        for grown in trees:
            splits = _level_splits(grown, pool)
            sums = scores.leaf_sums(splits)
            steps = _make_monotone(_newton_steps(sums, settings, classes), sums, splits, training, signs)
            scores.advance(steps)
            inner = [(0, 0), (len(grown) - steps.shape[1], 0)]
            collector.add(grown, np.pad(steps, inner), np.pad(sums[ROWS : ROWS + 1], inner)[0])
    return BoostPredictor(
        target=training.target,
        features=training.features,
        trees=collector.finish(),
        gains=collector.gain_shares(),
        base=(base + statistics.offset).tolist(),
        link="softmax" if classes > 2 else "logit" if classes else "identity",
        large_tables=training.rows.count >= LARGE_TABLE,
        settings=vars(settings),
    )


def _base_scores(pool: Pool, outputs: int) -> Floats:
    """Return the scores before the first tree: the mean, the log odds, or the logarithm of each class's rate."""
    means = pool.statistics.means(pool.totals())[-outputs:, 0]
    if not pool.statistics.classes:
        return means
    means = np.clip(means, 1e-6, 1 - 1e-6)
    return np.log(means if outputs > 1 else means / (1 - means))


def _grow_trees(
    rows: Rows,
    pool: Pool,
    scores: BoostingScores,
    options: BoostOptions,
    settings: _Settings,
    signs: Integers | None,
) -> Iterator[tuple[Grown, list[LevelSplit]]]:
    """Yield a tree for each round, grown on the scores as they are when it is asked for."""
    generator, width = np.random.default_rng(abs(rows.seed)), len(pool.layout.features)
    tried = np.arange(width) < max(min(width, 2), round(options.feature_share * width))
    outputs = pool.statistics.classes if pool.statistics.classes > 2 else 1
    normals = generator.standard_normal(2 * pool.layout.width + 2**MAX_DEPTH)
    size = PRIME * settings.round_rows // rows.count
    for number in range(options.trees):
        directions = np.eye(outputs)
        if outputs > DIRECTIONS:
            directions = np.linalg.qr(generator.standard_normal((outputs, DIRECTIONS)))[0].T
        counter = scores.counter(int(generator.integers(PRIME)), size, np.ascontiguousarray(directions))
        totals, start = counter.totals(1)[:, 0], int(generator.integers(pool.layout.width))

        def noise(first_node: int, indexes: Integers, start: int = start) -> Floats:
            return np.asarray(normals[start + first_node + indexes])

        chance_gain = round_significant(
            totals[-1] / max(totals[WEIGHT], TINY) / math.sqrt(len(directions)), 9
        )
        finder = SymmetricFinder(settings.l2 * size / PRIME / math.sqrt(outputs), chance_gain, noise, signs)
        # One sample of the columns serves a whole level, so that the others need not be read.
        plan = Plan(
            finder,
            settings.max_depth,
            min_split=0,
            features=lambda _: generator.permutation(tried),
            retries=True,
            symmetric=True,
            stage=f"Boosting round {number + 1}",
        )
        grown = grow(counter, plan)
        yield grown, _level_splits(grown, pool)


def _choose_trees(
    training: Training,
    scores: BoostingScores,
    candidates: Iterator[tuple[Grown, list[LevelSplit]]],
    settings: _Settings,
    signs: Integers | None,
) -> list[Grown]:
    classes, patience = training.target.classes, PATIENCE / settings.learning_rate
    # The second run has more rows, and a small validation set tends to stop too soon, so extra rounds are kept.
    extra = 1.1 + 15 / math.sqrt(settings.sample_rows)
    stops_early = settings.validation_share > 0
    trees: list[Grown] = []
    best, lowest, first = 0, math.inf, 0.0
    for grown, splits in candidates:
        training.engine.progress(f"Boosting round {len(trees) + 1}")
        trees.append(grown)
        sums = scores.leaf_sums(splits)
        steps = _make_monotone(_newton_steps(sums, settings, classes), sums, splits, training, signs)
        loss = scores.advance(steps)
        first = first or loss
        if loss < lowest - MIN_PROGRESS * first:
            best, lowest = len(trees), loss
        if stops_early and len(trees) >= max(best + patience, best * extra):
            break
    return trees[: round(best * extra)] if stops_early else trees


def _level_splits(grown: Grown, pool: Pool) -> list[LevelSplit]:
    return [level.first_split(pool.layout.code_counts) for level in grown.level_splits]


def _newton_steps(sums: Floats, settings: _Settings, classes: int) -> Floats:
    """Return each leaf's Newton step, in the shape (outputs, leaves). A leaf with too few rows takes its parent's."""
    hessians, gradients = np.split(sums[ROWS + 1 :], 2)
    steps = settings.learning_rate * gradients / np.maximum(hessians + settings.l2, TINY)
    is_small = sums[ROWS] < settings.min_leaf
    if len(is_small) > 1 and is_small.any():
        parents = _newton_steps(sums[:, ::2] + sums[:, 1::2], settings, classes)
        steps = np.where(is_small, np.repeat(parents, 2, axis=1), steps)
    return np.clip(steps, -MAX_STEP, MAX_STEP) if classes else steps


def _make_monotone(
    steps: Floats, sums: Floats, splits: list[LevelSplit], training: Training, signs: Integers | None
) -> Floats:
    """Make one tree's steps obey the monotone constraints. That is enough, as a sum of monotone trees is monotone."""
    if signs is None or not any(signs[feature] for feature, _ in splits):
        return steps
    reached: dict[int, Flags] = {}
    for level, (feature, goes_right) in enumerate(reversed(splits)):
        went_right = np.arange(steps.shape[1]) >> level & 1 == 1
        reached[feature] = reached.get(feature, True) & (goes_right == went_right[:, None])
    pairs = ordered_pairs(reached, signs, [each.is_category for each in training.features])
    return isotonic(steps[0], sums[WEIGHT], pairs)[None]
