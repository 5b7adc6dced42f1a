"""Gradient boosting of symmetric trees, with Newton steps.

A first run chooses the trees and their number without the validation set. A second run takes all the rows through
those trees, and gives the leaves their values, unless the validation set is too small a part of them to matter.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.core.rounding import round_significant
from indb.data.bins import MAX_BINS
from indb.data.training import Training
from indb.learners.ensembles.collecting import TreeCollector
from indb.learners.ensembles.options import USUAL_ROUNDS, BoostOptions
from indb.learners.ensembles.pools.kernels import newton_steps
from indb.learners.ensembles.pools.opening import base_scores, batch_rows, open_pool
from indb.learners.ensembles.pools.pool import PRIME, BoostingScores, LevelSplit
from indb.learners.ensembles.predictor import BoostPredictor
from indb.learners.ensembles.symmetric import MAX_DEPTH, grow_trees
from indb.methods.counting.preparation import statistics_for
from indb.methods.counting.statistics import ROWS, WEIGHT
from indb.methods.flat_trees.forms import LARGE_TABLE
from indb.methods.growth.options import MIN_CLASS_ROWS
from indb.methods.growth.validation import MIN_ROWS_TO_VALIDATE, are_dependent, validation_part
from indb.methods.monotone import isotonic, monotone_signs, ordered_pairs

ENOUGH_ROWS = 1_000_000
"""By default, the trees grow on a sample of about this many rows, or fewer with many classes."""
ROWS_IN_A_ROUND = 120_000
MAX_VALIDATION_ROWS = 50_000
SPARE_SHARE = 0.05
"""A random validation set of at most this share of the rows would add too little to be worth a second run."""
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


class _Tree(NamedTuple):
    splits: list[LevelSplit]
    steps: Floats
    """Shape (outputs, leaves)."""
    leaf_rows: Floats
    loss: float
    """The validation set's loss once this tree has been added."""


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
    base = base_scores(pool, outputs)

    with pool.scores(base, validates=stops_early) as scores:
        candidates = grow_trees(
            scores,
            pool.layout,
            outputs=outputs,
            max_depth=settings.max_depth,
            feature_share=options.feature_share,
            sample_size=PRIME * settings.round_rows // rows.count,
            l2=settings.l2,
            signs=signs,
            seed=rows.seed,
        )
        rounds = _run_rounds(training, scores, islice(candidates, options.trees), settings, signs)
        trees = _until_no_progress(rounds, settings) if stops_early else list(rounds)
    if stops_early:
        ending = (
            "was still improving; --trees allows more" if len(trees) == options.trees else "stopped improving"
        )
        training.notes.append(f"Kept {len(trees)} rounds, when the loss on the validation set {ending}.")

    if share > SPARE_SHARE or (stops_early and are_dependent(rows)):
        with pool.scores(base, validates=False) as scores:
            trees = list(_run_rounds(training, scores, [tree.splits for tree in trees], settings, signs))

    collector = TreeCollector(pool.layout)
    for tree in trees:
        collector.add_symmetric(tree.splits, tree.steps, tree.leaf_rows)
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


def _run_rounds(
    training: Training,
    scores: BoostingScores,
    splits_of_trees: Iterable[list[LevelSplit]],
    settings: _Settings,
    signs: Integers | None,
) -> Iterator[_Tree]:
    """Give each tree's leaves their steps, and add those to the scores before the next tree is asked for."""
    limit = MAX_STEP if training.target.classes else math.inf
    for number, splits in enumerate(splits_of_trees, 1):
        training.engine.progress(f"Boosting round {number}")
        sums = scores.leaf_sums(splits)
        steps = newton_steps(sums, settings.learning_rate, float(settings.l2), settings.min_leaf, limit)
        steps = _make_monotone(steps, sums, splits, training, signs)
        yield _Tree(splits, steps, sums[ROWS].copy(), scores.advance(steps))


def _until_no_progress(rounds: Iterator[_Tree], settings: _Settings) -> list[_Tree]:
    patience = PATIENCE / settings.learning_rate
    # The second run has more rows, and a small validation set tends to stop too soon, so extra rounds are kept.
    extra = 1.1 + 15 / math.sqrt(settings.sample_rows)
    trees: list[_Tree] = []
    best, lowest, first = 0, math.inf, 0.0
    for tree in rounds:
        trees.append(tree)
        first = first or tree.loss
        if tree.loss < lowest - MIN_PROGRESS * first:
            best, lowest = len(trees), tree.loss
        if len(trees) >= max(best + patience, best * extra):
            break
    return trees[: round(best * extra)]


def _make_monotone(
    steps: Floats, sums: Floats, splits: list[LevelSplit], training: Training, signs: Integers | None
) -> Floats:
    """Make one tree's steps obey the monotone constraints. That is enough, as a sum of monotone trees is monotone."""
    if signs is None or not any(signs[split.feature] for split in splits):
        return steps
    reached: dict[int, Flags] = {}
    for level, (feature, goes_right, _, _) in enumerate(reversed(splits)):
        went_right = np.arange(steps.shape[1]) >> level & 1 == 1
        reached[feature] = reached.get(feature, True) & (goes_right == went_right[:, None])
    pairs = ordered_pairs(reached, signs, [each.is_category for each in training.features])
    return isotonic(steps[0], sums[WEIGHT], pairs)[None]
