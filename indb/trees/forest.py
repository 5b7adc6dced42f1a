"""Random forests: many trees in each query, each on its own bootstrap sample."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from indb import expr as q
from indb.engines.dialect import Flags
from indb.expr import Expr
from indb.features.bins import MOST_BINS, Bins
from indb.features.training import Training
from indb.trees.binary import BinaryFinder
from indb.trees.ensemble import LARGE_TABLE, ForestPredictor
from indb.trees.grown import Grown
from indb.trees.options import ForestOptions
from indb.trees.packed import Packer
from indb.trees.planner import Plan, grow
from indb.trees.preparation import replicate, tally_for, work_table
from indb.trees.recipes import criterion_for

ROWS_FOR_EACH_TREE = 40_000
POOL_ROWS = 1_000_000
"""The trees' samples are drawn from at most this many rows, or from one tree's share if that is more."""
VALUES_AT_ONCE = 30_000_000
"""Trees grow together while their rows times the columns stay under this."""


def edge_bins(training: Training, most: int) -> list[Bins | None]:
    """An ensemble splits only at bin edges, so that one list of them serves all its trees."""
    return [bins and Bins(bins.edges) for bins in training.bins(most)]


def fit_forest(training: Training, options: ForestOptions) -> ForestPredictor:
    engine, target, width = training.engine, training.target, len(training.features)
    each_tree = min(
        training.rows.count,
        ROWS_FOR_EACH_TREE if options.sample_rows is None else options.sample_rows or 2**62,
    )
    is_large = training.rows.count >= LARGE_TABLE
    rows = training.rows.sample(max(POOL_ROWS, each_tree), "forest")
    if each_tree < training.rows.count:
        training.notes.append(f"Each tree grew on about {each_tree:,} rows; --sample-rows changes that.")
    bins = edge_bins(training, 63 if is_large else MOST_BINS)
    pool = work_table(training, rows, bins, tally_for(training), {"draw": rows.draw("bootstrap")})

    # Leaves grow with the table, so that a tree has at most a few thousand of them.
    min_leaf = options.min_leaf or max(
        1 if target.is_classes else 2, each_tree // (1_000 if is_large else 12_000)
    )
    min_split = max(options.min_split or each_tree // 3_000, 2 * min_leaf)
    usual = math.sqrt(width) if target.is_classes else width / 2
    tried = max(1, round(usual if options.feature_share is None else options.feature_share * width))
    finder = BinaryFinder(criterion_for(options.criterion, training), min_leaf)
    packer = Packer(pool.layout)
    batches = math.ceil(options.trees * each_tree * 0.65 * max(width, 10) / VALUES_AT_ONCE)
    for batch in np.array_split(np.arange(options.trees), min(batches, options.trees)):
        trees = range(int(batch[0]), int(batch[-1]) + 1)
        draw = engine.uniform(q.add(q.column("draw"), q.column("tree")), rows.seed % 2**31)
        times, is_drawn = _poisson(draw, each_tree / rows.count)
        weight = times if rows.weight is None else q.mul(times, q.column("weight"))
        with engine.scratch():
            work = replicate(
                pool, trees, {"node": q.sub(q.column("tree"), trees.start), "weight": weight}, is_drawn
            )
            work = replace(
                work,
                tally=replace(pool.tally, weight=q.column("weight")),
                rows=len(trees) * each_tree * 2 // 3,
            )
            features = _random_features(np.random.default_rng([abs(rows.seed), trees.start]), width, tried)
            stage = f"Growing trees {trees.start + 1} to {trees.stop} of {options.trees}"
            grown = grow(
                work, Plan(finder, options.max_depth, min_split, features=features, retries=True, stage=stage)
            )
        # A sample of a tiny table may be empty; its tree then predicts the others' mean.
        overall = grown.roots[: grown.tally.size].sum(axis=1, keepdims=True)
        means = grown.tally.means(np.where(grown.stats[0] > 0, grown.stats, overall))
        packer.add(grown, len(trees), means[1:] if len(target.labels) == 2 else means)
    packed, gains = packer.finished()
    return ForestPredictor(
        target=target,
        features=training.features,
        trees=packed,
        gains=gains,
        base=[pool.tally.offset],
        large_tables=is_large,
    )


def _poisson(draw: Expr, mean: float) -> tuple[Expr, Expr]:
    """How often a bootstrap sample holds a row, and whether at all, from a uniform draw."""
    bounds = list(accumulate(math.exp(-mean) * mean**times / math.factorial(times) for times in range(6)))
    times = q.case(((q.lt(draw, bound), times) for times, bound in enumerate(bounds) if times), len(bounds))
    return q.cast(times, "DOUBLE"), q.ge(draw, bounds[0])


def _random_features(generator: np.random.Generator, width: int, tried: int) -> Callable[[Grown], Flags]:
    def choose(grown: Grown) -> Flags:
        level = grown.levels[-1]
        return generator.permuted(np.tile(np.arange(width) < tried, (level.stop - level.start, 1)), axis=1)

    return choose
