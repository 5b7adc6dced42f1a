"""Random forests: many trees at once, each on its own bootstrap sample."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.core.rounding import round_significant
from indb.data.bins import MAX_BINS
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import partition_index, poisson_bounds
from indb.data.training import Training
from indb.learners.ensembles.collecting import TreeCollector
from indb.learners.ensembles.options import ForestOptions
from indb.learners.ensembles.pools.opening import batch_rows, open_pool
from indb.learners.ensembles.pools.pool import PRIME, Bootstrap, Pool, SampleCounter
from indb.learners.ensembles.predictor import ForestPredictor
from indb.methods.counting.preparation import statistics_for
from indb.methods.counting.statistics import ROWS
from indb.methods.flat_trees.forms import LARGE_TABLE
from indb.methods.growth.binary import BinaryFinder
from indb.methods.growth.criteria import Criterion, criterion_for
from indb.methods.growth.grown import Grown
from indb.methods.growth.planner import Plan, grow
from indb.methods.growth.shrinkage import shrunk_means
from indb.methods.growth.validation import MIN_ROWS_TO_VALIDATE, are_dependent, validation_part
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr

MAX_COPIES = 6
ROWS_FOR_EACH_TREE = 40_000
POOL_ROWS = 1_000_000
"""The trees' samples are drawn from at most this many rows, or from as many as one tree takes if that is more."""
ROWS_AT_ONCE = 700_000
"""Trees grow together as long as their samples add up to fewer rows than this."""
THREADS_FROM_ROWS = 150_000
"""With fewer rows in all the samples, threads would mostly wait for each other."""
TRIAL_TREES = 8
VALIDATION_SHARE = 0.25
MAX_VALIDATION_ROWS = 20_000
SHRINKAGES = (0.0, *(4.0**power for power in range(1, 9)))
PERIODS = 64
MIN_CLUSTERS = 8
"""With fewer groups or periods than this, some bootstrap samples of them would be empty."""
CLEAR_GAIN = 0.25
"""A split that removes this share of its node's impurity is always made."""
SMALL_NODE = 0.02
"""A node with at least this share of a tree's rows is split whatever it gains: interactions may show only below it."""


@dataclass(frozen=True)
class _Settings:
    """The options, with each default worked out from the rows. Each default changes smoothly with the row count."""

    trees: int
    sample_rows: int
    bins: int
    features: int
    min_leaf: int
    min_split: int
    min_evidence: float
    """A small node's split must gain this many times what chance would."""


def _settings(training: Training, options: ForestOptions) -> _Settings:
    rows, width, classifies = training.rows.count, len(training.features), training.target.classes > 0
    each_tree = min(rows, ROWS_FOR_EACH_TREE if options.sample_rows is None else options.sample_rows or rows)
    min_leaf = options.min_leaf or max(1 if classifies else 2, each_tree // 12_000)
    usual = math.sqrt(width) if classifies else width / 2
    # This rises from 0 toward 1. The larger the table, the less each further tree or small split adds.
    largeness = rows / (rows + 300_000)
    # So does this. Each further class makes every tree slower to grow and to score.
    breadth = max(1 - 12 / (training.target.classes + 10), 0)
    return _Settings(
        options.trees or round((64 - 24 * largeness) * (1 - 0.45 * breadth)),
        each_tree,
        MAX_BINS,
        max(1, round(usual if options.feature_share is None else options.feature_share * width)),
        min_leaf,
        max(options.min_split or each_tree // 3_000, 2 * min_leaf),
        0.0 if options.min_leaf or options.min_split else round(28 * largeness, 2),
    )


@dataclass(frozen=True)
class _Forest:
    pool: Pool
    rows: Rows
    settings: _Settings
    criterion: Criterion
    max_depth: int
    has_clusters: bool

    @contextmanager
    def grow_trees(self, trees: range, validates: bool = False) -> Iterator[tuple[Grown, SampleCounter]]:
        """Grow these trees together. Each depends on its number alone, and not on the others."""
        settings, share = self.settings, self.settings.sample_rows / self.rows.count
        generators = [np.random.default_rng([abs(self.rows.seed), tree]) for tree in trees]
        factors, offsets = np.array([each.integers(1, PRIME, 2) for each in generators]).T
        # Whole clusters are drawn, and then thinned to the size of a tree's sample.
        mean, thinning = (1.0, round(share * PRIME)) if self.has_clusters else (share, PRIME)
        bounds = (np.array(poisson_bounds(mean, MAX_COPIES)) * PRIME).astype(np.int64)
        validated = min(MAX_VALIDATION_ROWS / VALIDATION_SHARE / self.rows.count, 1) if validates else 0
        bootstrap = Bootstrap(factors, offsets, bounds, thinning, round(validated * PRIME))
        plan = Plan(
            BinaryFinder(self.criterion, settings.min_leaf),
            self.max_depth,
            settings.min_split,
            min_gain=self._min_gain,
            features=_random_features(generators, len(self.pool.layout.features), settings.features),
            retries=True,
            ends_in_leaves=validates,
            stage=f"Growing trees {trees.start + 1} to {trees.stop}",
        )
        with self.pool.sample(bootstrap) as counter:
            yield grow(counter, plan), counter

    def _min_gain(self, grown: Grown, nodes: Integers) -> Floats:
        """Return the gain that each node's split must reach. Splits that only fit noise cost much and add little."""
        stats, statistics = grown.stats[:, nodes], grown.statistics
        beyond_chance = self.settings.min_evidence * self.criterion.chance_gain(statistics, stats)
        needed = np.minimum(beyond_chance, CLEAR_GAIN * self.criterion.impurity(statistics, stats))
        return np.asarray(needed * (stats[ROWS] < SMALL_NODE * grown.roots[ROWS, grown.tree[nodes]]))

    def best_shrinkage(self) -> float:
        """Choose a shrinkage on validation rows. Deep trees memorise a group or a day, and averaging does not undo that."""
        overall = self.pool.totals()
        with self.grow_trees(range(TRIAL_TREES), validates=True) as (grown, counter):
            errors = [
                round_significant(counter.validation_error(_estimates(grown, overall, each)), 8)
                for each in SHRINKAGES
            ]
        return SHRINKAGES[int(np.argmin(errors))]

    def batches(self) -> Iterator[Grown]:
        def grown(trees: Integers) -> Grown:
            with self.grow_trees(range(trees[0], trees[-1] + 1)) as (result, _):
                return result

        count, rows = self.settings.trees, self.settings.trees * self.settings.sample_rows
        threads = min(self.pool.threads, 1 + rows // THREADS_FROM_ROWS)
        parts = threads * math.ceil(rows / ROWS_AT_ONCE / threads)
        batches = np.array_split(np.arange(count), min(parts, count))
        if threads == 1:  # a connection stays with its own thread
            yield from map(grown, batches)
        else:
            with ThreadPoolExecutor(threads) as executor:
                yield from executor.map(grown, batches)


def fit_forest(training: Training, options: ForestOptions) -> ForestPredictor:
    settings, statistics = _settings(training, options), statistics_for(training, squares=True)
    pool_rows = max(min(POOL_ROWS, batch_rows(training, 0)), settings.sample_rows)
    rows = training.rows.sample(pool_rows, "forest")
    if settings.sample_rows < training.rows.count:
        training.notes.append(
            f"Each tree grew on about {settings.sample_rows:,} rows; --sample-rows changes that."
        )
    validates = are_dependent(rows) and rows.count >= MIN_ROWS_TO_VALIDATE
    shares = [1 - VALIDATION_SHARE, VALIDATION_SHARE]
    part = validation_part(training, rows, shares, "shrinkage") if validates else None
    cluster = _cluster_draw(training, rows)
    criterion = criterion_for(options.criterion, training.target, "gini")
    pool = open_pool(
        training, rows, statistics, settings.bins, part=part, cluster=cluster, sql_only=options.sql_only
    )
    forest = _Forest(pool, rows, settings, criterion, options.max_depth, cluster is not None)

    shrinkage = forest.best_shrinkage() if validates else 0.0
    if shrinkage:
        training.notes.append(
            f"Held-back rows chose a shrinkage of {shrinkage:,.0f} for the trees' estimates."
        )
    collector, overall = TreeCollector(pool.layout), pool.totals()
    for grown in forest.batches():
        means = _estimates(grown, overall, shrinkage)
        collector.add(
            grown, means[1:] if statistics.classes == 2 else means, grown.statistics.weights(grown.stats)
        )
        training.engine.progress(f"Growing {settings.trees} trees")
    return ForestPredictor(
        target=training.target,
        features=training.features,
        trees=collector.finish(),
        gains=collector.gain_shares(),
        base=[statistics.offset],
        large_tables=training.rows.count >= LARGE_TABLE,
        settings=vars(settings) | {"shrinkage": shrinkage},
    )


def _estimates(grown: Grown, overall: Floats, shrinkage: float) -> Floats:
    # A sample of a tiny table may be empty; its tree then predicts the mean.
    stats = np.where(grown.stats[ROWS] > 0, grown.stats, overall)
    return shrunk_means(grown, stats, shrinkage) if shrinkage else grown.statistics.means(stats)


def _cluster_draw(training: Training, rows: Rows) -> Expr | None:
    """Return a random number for each period, or else each group, whose rows a bootstrap takes or leaves together."""
    if not are_dependent(rows):
        return None
    cluster = rows.unit
    if rows.time is not None:
        cluster = partition_index(rows, training.target, [1 / PERIODS] * PERIODS, "bootstrap")
    [(clusters,)] = rows.engine.rows(rows.select([q.count_distinct(cluster)]))
    return rows.draw("clusters", cluster) if clusters >= MIN_CLUSTERS else None


def _random_features(
    generators: list[np.random.Generator], width: int, tried: int
) -> Callable[[Grown], Flags]:
    def choose(grown: Grown) -> Flags:
        sizes = np.bincount(grown.tree[grown.levels[-1]], minlength=len(generators))
        draws = np.vstack(
            [each.random((size, width)) for each, size in zip(generators, sizes, strict=True) if size]
        )
        return np.asarray(draws <= np.partition(draws, tried - 1, axis=1)[:, tried - 1 : tried])

    return choose
