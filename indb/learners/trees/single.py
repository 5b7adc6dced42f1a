"""Fitting one tree: the steps that CART, ID3, C4.5 and CHAID share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from indb.core.arrays import Flags, Integers
from indb.core.errors import UsageError
from indb.data.bins import Bins
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.trees.monotone import make_monotone
from indb.learners.trees.options import TreeOptions
from indb.learners.trees.pessimistic import prune_pessimistically
from indb.learners.trees.predictor import TreePredictor
from indb.learners.trees.pruning import LOSSES, Pruned, cost_complexity, near_kept_splits, reduced_error
from indb.learners.trees.sampling import enough_rows, growth_sample, node_totals
from indb.methods.counting.preparation import replicate, sql_counter, statistics_for
from indb.methods.counting.sql_counter import SqlCounter
from indb.methods.counting.statistics import ROWS
from indb.methods.growth.criteria import SQUARED, Criterion
from indb.methods.growth.grown import Grown
from indb.methods.growth.planner import Plan, grow
from indb.methods.growth.shrinkage import shrunk_means
from indb.methods.growth.splits import Finder
from indb.methods.growth.tree import MAX_DEPTH, finished_tree
from indb.methods.growth.validation import MIN_ROWS_TO_VALIDATE, are_dependent, validation_part
from indb.methods.relevance.measures import Competitors
from indb.sqlgen import expr as q

FOLDS = 5
PERIODS = (0.4, 0.15, 0.15, 0.15, 0.15)
"""The shares of the periods, if rows have a time. Each but the first validates a tree that grew on those before it."""
VALIDATION_SHARE = 0.15
DEPENDENT_VALIDATION_SHARE = 0.35
"""The share of rows that validates if rows share a group or a time. Such rows tell less, so it is larger."""
CROSS_VALIDATE_UP_TO = 10_000
SECOND_TREE_UP_TO = 100_000
"""Up to this many rows, a second tree that grows without the validation rows validates the pruning of the first. A larger
table can spare those rows from the tree itself."""
MAX_VALIDATION_ROWS = 250_000


@dataclass(frozen=True)
class TreeParts:
    finder: Finder
    criterion: Criterion
    bins: Sequence[Bins | None]
    min_split: float
    pruner: str
    min_gain: float = 0.0
    squares: bool = False
    shares_rows: bool = False
    loss: Criterion = SQUARED
    """The loss of cost-complexity pruning, unless the user chooses another."""
    signs: Integers | None = None
    """The monotone constraints, for each feature."""


def fit_tree(training: Training, options: TreeOptions, parts: TreeParts) -> TreePredictor:
    options = msgspec.structs.replace(options, prune=options.prune or parts.pruner)
    _check_options(training, options)
    validates = options.needs_validation
    if validates and training.rows.count < MIN_ROWS_TO_VALIDATE:
        training.notes.append("The tree is not pruned: there are too few rows to hold some back.")
        validates = False
    rows, others = growth_sample(training, enough_rows(options.max_depth), options.sample_rows)
    validation_rows = others
    # The groups and times that grew the tree must not validate it.
    if others and validates and are_dependent(rows):
        portions = [1 - DEPENDENT_VALIDATION_SHARE, DEPENDENT_VALIDATION_SHARE]
        part = validation_part(training, training.rows, portions, "pruning")
        validation_rows = training.rows.where(q.eq(part, 1))
        rows, others = rows.where(q.eq(part, 0)), others.where(q.eq(part, 0))
    counter = work_table(training, rows, parts, options.prune if validates and not others else None)
    competitors = Competitors()
    plan = replace(growth_plan(options, parts), watch=competitors.note)
    if counter.has_validation_rows and options.prune == "cost-complexity" and options.cp is None:
        plan = replace(plan, is_worth_growing=partial(_may_survive_pruning, options, parts))
    grown = grow(counter, plan)
    if options.prune == "pessimistic":
        grown, origins = prune_pessimistically(counter, grown, options.confidence or 0.25)
        competitors.renumber(origins)
    if validation_rows:
        grown.validation = node_totals(training, validation_rows, grown)
        training.notes.append(
            f"A sample of {grown.roots[ROWS, 0]:,.0f} rows chose the splits; all rows made the estimates. "
            "--sample-rows 0 uses all for both."
        )

    pruned = _prune(grown, options, parts, validates)
    # Having judged the pruning, the validation rows join the estimates.
    stats = grown.stats + grown.validation[: grown.statistics.size] if grown.validation.size else grown.stats
    if others and others is not validation_rows:
        stats = stats + node_totals(training, others, grown)[: grown.statistics.size]
    tree = finished_tree(grown, 0, pruned.kept, stats, shrunk_means(grown, stats, pruned.shrinkage))
    nodes = grown.in_order(0, pruned.kept)
    if validates and _is_cut_short(grown, nodes[-1], options):
        training.notes.append(
            f"The tree was still improving at its depth limit of {options.max_depth}. Try --max-depth {MAX_DEPTH}."
        )
    if parts.signs is not None:
        make_monotone(tree, training.features, parts.signs)
    return TreePredictor(
        target=training.target,
        features=training.features,
        tree=tree,
        shrinkage=pruned.shrinkage,
        pruning=list(pruned.steps),
        competitors=competitors.by_index(nodes),
    )


def _is_cut_short(grown: Grown, deepest: int, options: TreeOptions) -> bool:
    """Whether pruning kept a node at the default depth limit. A user who sets another limit means to reach it."""
    limit = options.max_depth
    return limit == TreeOptions().max_depth and any(deepest >= level.start for level in grown.levels[limit:])


def growth_plan(options: TreeOptions, parts: TreeParts) -> Plan:
    min_gain = parts.min_gain if options.min_gain is None else options.min_gain
    return Plan(
        parts.finder,
        options.max_depth,
        max(options.min_split or 0, parts.min_split),
        min_gain=lambda grown, nodes: (
            min_gain * parts.criterion.impurity(grown.statistics, grown.roots)[grown.tree[nodes]]
        ),
        ends_in_leaves=options.prune == "pessimistic",
    )


def _prune(grown: Grown, options: TreeOptions, parts: TreeParts, validates: bool) -> Pruned:
    if options.prune == "cost-complexity" and (validates or options.cp is not None):
        shrinkage = options.shrinkage if validates else options.shrinkage or 0.0
        loss = LOSSES[options.prune_on] if options.prune_on else parts.loss
        return cost_complexity(grown, loss, options.cp, shrinkage)
    if options.prune == "reduced-error" and validates:
        return reduced_error(grown, options.shrinkage or 0.0)
    return Pruned(grown.is_split, options.shrinkage or 0.0)


def _may_survive_pruning(options: TreeOptions, parts: TreeParts, so_far: Grown) -> Flags:
    return near_kept_splits(so_far, _prune(so_far, options, parts, validates=True).kept)


def _check_options(training: Training, options: TreeOptions) -> None:
    needs = {"--cp": (options.cp, "cost-complexity"), "--prune-on": (options.prune_on, "cost-complexity")}
    for flag, (value, pruner) in (needs | {"--confidence": (options.confidence, "pessimistic")}).items():
        if value is not None and options.prune != pruner:
            cause = f"{flag} does not apply to --prune {options.prune}."
            raise UsageError(cause, f"Drop it, or use --prune {pruner}.")
    needs_classes = options.prune == "pessimistic" or options.prune_on in ("error", "log-loss")
    if not training.target.classes and needs_classes:
        cause = "That pruning is for classes, and a regression has none."
        raise UsageError(cause, "Use the default pruning.")


def work_table(
    training: Training,
    rows: Rows,
    parts: TreeParts,
    validating: str | None,
    root: q.Value = 0,
    roots: int = 1,
) -> SqlCounter:
    """Return a counter of the rows, with the validation rows that the pruning needs. Each row starts at node `root`."""
    statistics = statistics_for(training, parts.squares, parts.shares_rows)
    tree, part = q.column("tree"), q.column("part")

    def division(shares: Sequence[float]) -> q.Expr:
        return validation_part(training, rows, shares, "pruning")

    def starting_at(node: q.Value, **extras: q.Expr) -> SqlCounter:
        columns = {"node": q.cast(node, "INTEGER"), **extras}
        return replace(sql_counter(training, rows, parts.bins, statistics, columns), trees=roots)

    if validating is None:
        return starting_at(root)
    if validating == "reduced-error" or rows.count > SECOND_TREE_UP_TO:
        wanted_share = 1 / 3 if validating == "reduced-error" else VALIDATION_SHARE
        share = min(wanted_share, MAX_VALIDATION_ROWS / rows.count)
        # A validation row at node n is stored at node -1 - n.
        counter = starting_at(q.sub(root, q.mul(division([1 - share, share]), q.add(q.mul(root, 2), 1))))
    else:
        every_fold, in_order = rows.count <= CROSS_VALIDATE_UP_TO, rows.time is not None
        shares: Sequence[float] = [1 / FOLDS] * FOLDS
        if in_order:
            shares = PERIODS if every_fold else [1 - 1 / FOLDS, 1 / FOLDS]
        once = starting_at(root, part=division(shares))
        node = q.add(q.mul(tree, roots), q.column("node"))
        # Tree 0 has every row. Each other tree holds one part back, and with a time lacks the later ones.
        validates = q.all_of([q.gt(tree, 0), q.eq(part, tree)]) if in_order else q.eq(q.add(part, 1), tree)
        copies = range(1 + (len(shares) - in_order if every_fold else 1))
        is_seen = q.any_of([q.eq(tree, 0), q.le(part, tree)]) if in_order else None
        counter = replicate(once, copies, {"node": q.when(validates, q.sub(-1, node), node)}, is_seen)
        training.engine.work.discard(once.table)
    return replace(counter, has_validation_rows=True)
