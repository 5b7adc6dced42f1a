"""Fitting one tree: the steps that CART, ID3, C4.5 and CHAID share, and the parts that each brings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from indb import expr as q
from indb.engines.dialect import Flags
from indb.errors import UsageError
from indb.features.bins import Bins
from indb.features.splitting import part_number
from indb.features.training import Training
from indb.trees.binary import BinaryFinder
from indb.trees.criteria import CRITERIA, Criterion
from indb.trees.grown import Grown
from indb.trees.options import CartOptions, TreeOptions
from indb.trees.planner import Plan, grow
from indb.trees.predictor import TreePredictor
from indb.trees.preparation import replicate, work_table
from indb.trees.pruning import Pruned, cost_complexity, reduced_error, shrunk_means
from indb.trees.relevance import Competitors
from indb.trees.splits import Finder
from indb.trees.tree import finished_tree
from indb.trees.work import WorkTable

GINI_UP_TO = 10
"""With more classes, Gini tends to peel off one class at a time, and runs out of depth."""
FOLDS = 5
CROSS_VALIDATE_UP_TO = 10_000
SECOND_TREE_UP_TO = 100_000
"""Up to here a second tree, grown without a slice of the rows, judges the pruning of the first. A larger
table can spare the slice from the tree itself."""
MOST_HELD_BACK = 250_000
LEAST_ROWS_TO_PRUNE = 30


@dataclass(frozen=True)
class Parts:
    finder: Finder
    criterion: Criterion
    bins: Sequence[Bins | None]
    min_split: float
    min_gain: float = 0.0
    squares: bool = False
    shares_rows: bool = False
    features: Callable[[Grown], Flags] | None = None


def criterion_named(name: str | None, training: Training, for_classes: str) -> Criterion:
    if name is not None and (name == "variance") == training.target.is_classes:
        raise UsageError(f"--criterion {name} does not apply to {training.target.task}.", "Drop it.")
    return CRITERIA[name or (for_classes if training.target.is_classes else "variance")]


def default_min_gain(rows: int) -> float:
    """On a large table, this stops growth among splits that pruning would remove."""
    return 2e-5 * min(rows / 1e6, 1.0)


def fit_cart(training: Training, options: CartOptions) -> TreePredictor:
    criterion = criterion_named(
        options.criterion, training, "gini" if len(training.target.labels) <= GINI_UP_TO else "entropy"
    )
    min_leaf = options.min_leaf or (1 if training.target.is_classes or options.prune == "none" else 3)
    min_gain = 0.0 if options.prune == "none" else default_min_gain(training.rows.count)
    finder = BinaryFinder(criterion, min_leaf)
    return fit_tree(training, options, Parts(finder, criterion, training.bins(), 2 * min_leaf, min_gain))


def fit_tree(training: Training, options: TreeOptions, parts: Parts) -> TreePredictor:
    _check(training, options)
    validates = options.prune == "reduced-error" or (
        options.prune == "cost-complexity" and options.cp is None
    )
    if validates and training.rows.count < LEAST_ROWS_TO_PRUNE:
        training.notes.append("The tree is not pruned: there are too few rows to hold some back.")
        validates = False
    work, trees = _work_table(training, parts, options.prune if validates else None)
    min_gain = parts.min_gain if options.min_gain is None else options.min_gain
    competitors = Competitors()
    plan = Plan(
        parts.finder,
        options.max_depth,
        max(options.min_split or 0, parts.min_split),
        least_gain=lambda grown: min_gain * parts.criterion.impurity(grown.tally, grown.roots),
        features=parts.features,
        watch=competitors.note,
        holds_rows_back=validates,
        ends_in_leaves=options.prune == "pessimistic",
    )
    grown = grow(work, plan, trees)

    training.engine.progress("Pruning")
    if options.prune == "cost-complexity" and (validates or options.cp is not None):
        pruned = cost_complexity(grown, options.prune_on == "error", options.cp, options.shrinkage)
    elif options.prune == "reduced-error" and validates:
        pruned = reduced_error(grown, options.shrinkage or 0.0)
    else:
        pruned = Pruned(grown.is_split, options.shrinkage or 0.0)

    # Having judged the pruning, the held rows join the estimates.
    stats = grown.stats + grown.held[: grown.tally.size] if validates else grown.stats
    tree = finished_tree(grown, 0, pruned.kept, stats, shrunk_means(grown, stats, pruned.shrinkage))
    return TreePredictor(
        target=training.target,
        features=training.features,
        tree=tree,
        shrinkage=pruned.shrinkage,
        pruning=list(pruned.steps),
        competitors=competitors.by_place(grown.in_order(0, pruned.kept)),
    )


def _check(training: Training, options: TreeOptions) -> None:
    needs = {"--cp": (options.cp, "cost-complexity"), "--prune-on": (options.prune_on, "cost-complexity")}
    for flag, (value, pruner) in (needs | {"--confidence": (options.confidence, "pessimistic")}).items():
        if value is not None and options.prune != pruner:
            raise UsageError(
                f"{flag} does not apply to --prune {options.prune}.", f"Drop it, or use --prune {pruner}."
            )
    if not training.target.is_classes and (options.prune == "pessimistic" or options.prune_on == "error"):
        raise UsageError(
            "That pruning counts wrong classes, and a regression has none.", "Use the default pruning."
        )


def _work_table(training: Training, parts: Parts, validating: str | None) -> tuple[WorkTable, int]:
    """The rows, with those held back that the pruning needs, and how many trees they are for."""
    rows, tree, part = training.rows, q.column("tree"), q.column("part")

    def made(**extras: q.Expr) -> WorkTable:
        return work_table(training, rows, parts.bins, extras, squares=parts.squares, shared=parts.shares_rows)

    def division(shares: Sequence[float]) -> q.Expr:
        return q.cast(part_number(rows, training.target, shares, "pruning"), "INTEGER")

    if validating is None:
        return made(), 1
    if validating == "reduced-error" or rows.count > SECOND_TREE_UP_TO:
        share = min(1 / 3 if validating == "reduced-error" else 0.15, MOST_HELD_BACK / rows.count)
        return made(node=q.sub(0, division([1 - share, share]))), 1
    trees = 1 + (FOLDS if rows.count <= CROSS_VALIDATE_UP_TO else 1)
    once = made(part=division(np.full(FOLDS, 1 / FOLDS).tolist()))
    work = replicate(once, trees, {"node": q.when(q.eq(q.add(part, 1), tree), q.sub(-1, tree), tree)})
    training.engine.discard(once.table)
    return work, trees
