"""Fitting one tree: the steps that CART, ID3, C4.5 and CHAID share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from indb import expr as q
from indb.errors import UsageError
from indb.features.bins import Bins
from indb.features.rows import Rows
from indb.features.splitting import part_number
from indb.features.training import Training
from indb.trees.criteria import Criterion
from indb.trees.grown import Grown
from indb.trees.options import TreeOptions
from indb.trees.pessimistic import pessimistic
from indb.trees.planner import Plan, grow
from indb.trees.predictor import TreePredictor
from indb.trees.preparation import replicate, tally_for, work_table
from indb.trees.pruning import Pruned, cost_complexity, reduced_error, shrunk_means
from indb.trees.recount import enough_rows, growth_sample, node_totals
from indb.trees.relevance import Competitors
from indb.trees.splits import Finder
from indb.trees.tally import ROWS
from indb.trees.tree import finished_tree
from indb.trees.work import WorkTable

FOLDS = 5
CROSS_VALIDATE_UP_TO = 10_000
SECOND_TREE_UP_TO = 100_000
"""Up to here a second tree, grown without a slice of the rows, judges the pruning of the first. A larger
table can spare the slice from the tree itself."""
MOST_HELD_BACK = 250_000
LEAST_ROWS_TO_PRUNE = 30


@dataclass(frozen=True)
class Parts:
    """What makes one kind of tree."""

    finder: Finder
    criterion: Criterion
    bins: Sequence[Bins | None]
    min_split: float
    pruner: str
    min_gain: float = 0.0
    squares: bool = False
    shares_rows: bool = False


def fit_tree(training: Training, options: TreeOptions, parts: Parts) -> TreePredictor:
    options = msgspec.structs.replace(options, prune=options.prune or parts.pruner)
    _check(training, options)
    validates = options.prune == "reduced-error" or (
        options.prune == "cost-complexity" and options.cp is None
    )
    if validates and training.rows.count < LEAST_ROWS_TO_PRUNE:
        training.notes.append("The tree is not pruned: there are too few rows to hold some back.")
        validates = False
    rows, others = growth_sample(training, enough_rows(options.max_depth), options.sample_rows)
    work = _work_table(training, rows, parts, options.prune if validates and not others else None)
    min_gain = parts.min_gain if options.min_gain is None else options.min_gain
    competitors = Competitors()
    plan = Plan(
        parts.finder,
        options.max_depth,
        max(options.min_split or 0, parts.min_split),
        least_gain=lambda grown: min_gain * parts.criterion.impurity(grown.tally, grown.roots),
        watch=competitors.note,
        ends_in_leaves=options.prune == "pessimistic",
    )
    grown = grow(work, plan)
    if options.prune == "pessimistic":
        grown, origins = pessimistic(work, grown, options.confidence or 0.25)
        competitors.renumber(origins)
    if others:
        grown.held = node_totals(training, others, grown)
        training.notes.append(
            f"A sample of {grown.roots[ROWS, 0]:,.0f} rows chose the splits; all rows made the estimates. "
            "--sample-rows 0 uses all for both."
        )

    pruned = _prune(grown, options, validates)
    # Having judged the pruning, the held rows join the estimates.
    stats = grown.stats + grown.held[: grown.tally.size] if grown.held.size else grown.stats
    return TreePredictor(
        target=training.target,
        features=training.features,
        tree=finished_tree(grown, 0, pruned.kept, stats, shrunk_means(grown, stats, pruned.shrinkage)),
        shrinkage=pruned.shrinkage,
        pruning=list(pruned.steps),
        competitors=competitors.by_place(grown.in_order(0, pruned.kept)),
    )


def _prune(grown: Grown, options: TreeOptions, validates: bool) -> Pruned:
    if options.prune == "cost-complexity" and (validates or options.cp is not None):
        shrinkage = options.shrinkage if validates else options.shrinkage or 0.0
        return cost_complexity(grown, options.prune_on == "error", options.cp, shrinkage)
    if options.prune == "reduced-error" and validates:
        return reduced_error(grown, options.shrinkage or 0.0)
    return Pruned(grown.is_split, options.shrinkage or 0.0)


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


def _work_table(training: Training, rows: Rows, parts: Parts, validating: str | None) -> WorkTable:
    """The rows, with those held back that the pruning needs."""
    tally, tree, part = (
        tally_for(training, parts.squares, parts.shares_rows),
        q.column("tree"),
        q.column("part"),
    )

    def division(shares: Sequence[float]) -> q.Expr:
        return q.cast(part_number(rows, training.target, shares, "pruning"), "INTEGER")

    if validating is None:
        return work_table(training, rows, parts.bins, tally)
    if validating == "reduced-error" or rows.count > SECOND_TREE_UP_TO:
        share = min(1 / 3 if validating == "reduced-error" else 0.15, MOST_HELD_BACK / rows.count)
        work = work_table(training, rows, parts.bins, tally, {"node": q.sub(0, division([1 - share, share]))})
    else:
        once = work_table(training, rows, parts.bins, tally, {"part": division([1 / FOLDS] * FOLDS)})
        trees = range(1 + (FOLDS if rows.count <= CROSS_VALIDATE_UP_TO else 1))
        work = replicate(once, trees, {"node": q.when(q.eq(q.add(part, 1), tree), q.sub(-1, tree), tree)})
        training.engine.discard(once.table)
    return replace(work, holds_rows_back=True)
