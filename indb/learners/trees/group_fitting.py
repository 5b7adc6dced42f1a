"""Growing a tree for every group at once: each group's rows start at a root of their own."""

from dataclasses import replace
from itertools import chain

import numpy as np
from msgspec import structs

from indb.core.arrays import Flags
from indb.data.bins import MAX_BINS
from indb.data.profiling.groups import GroupBy, with_weights_by_group
from indb.data.training import Training
from indb.learners.trees import pruning, recipes
from indb.learners.trees.grouped import GroupedTrees
from indb.learners.trees.monotone import make_monotone
from indb.learners.trees.options import C45Options, CartOptions, ChaidOptions, Id3Options, TreeOptions
from indb.learners.trees.pessimistic import prune_pessimistically
from indb.learners.trees.predictor import TreePredictor
from indb.learners.trees.single import TreeParts, growth_plan, work_table
from indb.methods.counting.splits import SHARED
from indb.methods.counting.statistics import ROWS, TINY
from indb.methods.growth.criteria import Criterion
from indb.methods.growth.grown import Grown
from indb.methods.growth.planner import grow
from indb.methods.growth.shrinkage import shrunk_means
from indb.methods.growth.tree import Node, finished_trees
from indb.model.grouped import model_number
from indb.sqlgen import expr as q

BINS_OF_ALL_GROUPS = 32_000
MIN_BINS = 16
"""With many groups a number gets fewer bins, down to this, since the work grows with the bins of all groups."""
POOLED_ROWS = 100
"""In choosing a group's pruning, the other groups count as this many of its own validation rows."""
MIN_SAVING = 0.4
"""A leaf must save this share of one row's error. Shrinkage makes needless leaves harmless, but they hinder reading."""


def fit_together(
    training: Training, options: TreeOptions, overall: TreePredictor, grouping: GroupBy
) -> GroupedTrees | None:
    if not (by := grouping.groups(training)).levels:
        return None
    training = with_weights_by_group(training, by)
    groups, count, number = len(by.levels), sum(by.level_rows), model_number(by, training.dialect)
    rows = training.rows if count == training.rows.count else training.rows.where(q.gt(number, 0), count)
    parts = _parts(training, options, groups, count)
    # If the tree of all rows needed cost-complexity pruning in place of C4.5's own, so do the groups' trees.
    pruner = "cost-complexity" if overall.pruning else parts.pruner
    options = structs.replace(options, prune=options.prune or pruner)
    validates = options.needs_validation
    pruned_by = options.prune if validates else None
    counter = work_table(training, rows, parts, pruned_by, q.sub(number, 1), groups)
    grown = grow(counter, replace(growth_plan(options, parts), stage="Growing the groups' trees"))
    if options.prune == "pessimistic":
        grown, _ = prune_pessimistically(counter, grown, options.confidence or 0.25)

    kept, shrinkage = grown.is_split, options.shrinkage or 0.0
    loss = pruning.LOSSES[options.prune_on] if options.prune_on else parts.loss
    if options.prune == "reduced-error":
        kept = pruning.reduced_error(grown, shrinkage).kept
    elif options.cp is not None:
        kept = pruning.cost_complexity(grown, loss, options.cp, shrinkage).kept
    elif validates:
        kept, shrinkage = _prune_groups(grown, groups, loss, options.shrinkage)
    stats = grown.stats + grown.validation[: grown.statistics.size] if grown.validation.size else grown.stats
    trees = finished_trees(grown, range(groups), kept, stats, shrunk_means(grown, stats, shrinkage))
    if parts.signs is not None:
        for tree in trees:
            make_monotone(tree, training.features, parts.signs)
    for node in chain(overall.tree, *trees):
        _stop_sharing(node)
    features, all_trees = [*training.features, by], [overall.tree, *trees]
    return GroupedTrees(target=training.target, features=features, grouping="trees", trees=all_trees)


def _stop_sharing(node: Node) -> None:
    """Send missing values down the heaviest branch, since the SQL for groups takes a row down one branch only."""
    if node.missing == SHARED:
        node.missing, node.shares = int(np.argmax(np.round(node.shares, 9))), []
        node.routes = [node.missing if way == SHARED else way for way in node.routes]


def _parts(training: Training, options: TreeOptions, groups: int, rows: int) -> TreeParts:
    """Return the algorithm's parts, with the defaults of a table as large as the average group."""
    typical = replace(training, rows=replace(training.rows, count=rows // groups))
    if isinstance(options, Id3Options):
        return recipes.id3_parts(typical, options)
    if isinstance(options, ChaidOptions):
        return recipes.chaid_parts(typical, options)
    max_bins = max(BINS_OF_ALL_GROUPS // groups, MIN_BINS)
    if isinstance(options, C45Options):
        parts = recipes.c45_parts(typical, options)
        return replace(parts, bins=training.bins(max_bins, observed=True)) if max_bins < MAX_BINS else parts
    assert isinstance(options, CartOptions)
    parts = recipes.cart_parts(typical, options)
    # As for one large tree, growth stops among splits that pruning would remove.
    min_gain = parts.min_gain and max(parts.min_gain, min(rows / 1e6, 1.0) * min(2 * groups / rows, 2e-3))
    bins = training.bins(max_bins) if max_bins < MAX_BINS else parts.bins
    return replace(parts, bins=bins, min_gain=min_gain)


def _prune_groups(grown: Grown, groups: int, loss: Criterion, shrinkage: float | None) -> tuple[Flags, float]:
    """Prune by cost-complexity, with one shrinkage for all groups and a cp for each. Tree t belongs to group t % groups."""
    group, sizes = grown.tree % groups, np.maximum(grown.roots[ROWS, :groups], 1)
    benefit, added_leaves = pruning.split_benefits(grown, loss)
    # A leaf has the same absolute cost in every group. Benefits are shares of a group's error, so the cost is rescaled too.
    costs = added_leaves * (sizes.mean() / sizes)[group]
    kept = np.array([pruning.worthwhile(grown, benefit - price * costs) for price in pruning.PRICES[::2]])

    shrinkages = pruning.SHRINKAGES[:10] if shrinkage is None else (shrinkage,)
    values = (shrunk_means(grown, grown.stats, each) for each in shrinkages)
    losses = np.array([pruning.validation_loss(grown, each, loss) for each in values])
    roots = grown.levels[0]
    held = np.bincount(group[roots], grown.validation[ROWS, roots], groups)
    at_roots = np.maximum(np.bincount(group[roots], losses[0, roots], groups), TINY)
    # The share of its group's loss that each split saves, of the shape (shrinkages, nodes).
    saved = ((losses - grown.over_children(losses)) * grown.is_split / at_roots[group]).clip(-1, 1)
    weighted = saved * held[group] / max(held.sum(), 1)
    pooled = np.round([weighted[:, row].sum(axis=1) for row in kept], 10)
    best = int(pooled.max(axis=0).argmax())
    own = np.array([np.bincount(group[row], saved[best, row], groups) for row in kept])
    leaves = np.array(
        [np.bincount(group, added_leaves * row * (grown.tree < groups), groups) for row in kept]
    )
    merits = (own * held + pooled[:, best, None] * POOLED_ROWS) / (held + POOLED_ROWS)
    merits = np.round(merits - MIN_SAVING * (1 - merits) * leaves / sizes, 10)
    best_merit = merits.max(axis=0)
    noise = pruning.ABOUT_AS_GOOD * (1 - best_merit) / np.sqrt(held + 1)
    margin = np.minimum(noise, pruning.MAX_GIVEN_UP * best_merit)
    choice = (merits >= best_merit - margin.clip(min=0)).argmax(axis=0)
    return kept[choice[group], np.arange(len(grown))], shrinkages[best]
