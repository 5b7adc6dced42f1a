"""The single-tree algorithms, each as a choice of split finder, criterion, bins and pruning."""

from dataclasses import replace

import numpy as np

from indb.data.training import Training
from indb.learners.trees.multiway import C45Finder, Id3Finder
from indb.learners.trees.options import C45Options, CartOptions, ChaidOptions, Id3Options, TreeOptions
from indb.learners.trees.predictor import TreePredictor
from indb.learners.trees.single import TreeParts, fit_tree
from indb.methods.growth.binary import BinaryFinder
from indb.methods.growth.criteria import ENTROPY, SQUARED, Criterion, criterion_for
from indb.methods.growth.tree import Tree
from indb.methods.growth.validation import are_dependent
from indb.methods.monotone import monotone_signs

RARE = 0.3
"""A class is rare below this fraction of an even share. With two classes, that is 15% of the rows."""
MIN_CLASS_ROWS = 30
GINI_UP_TO = 10
"""With more classes than this, Gini tends to split off one class at a time, and runs out of depth."""


def _criterion(name: str | None, training: Training, for_classes: str | None = None) -> Criterion:
    classes = len(training.target.labels)
    return criterion_for(
        name, training.target, for_classes or ("gini" if classes <= GINI_UP_TO else "entropy")
    )


def _has_rare_class(training: Training) -> bool:
    classes = training.target.classes
    return classes > 0 and training.rarest_share < RARE / classes


def _loss(training: Training, options: TreeOptions, pruner: str) -> Criterion:
    """Return the loss to prune by. With a rare class it is the log loss, because the squared error prefers a few rare
    rows that chance put together to a broad rise in their rate."""
    is_open = (options.prune or pruner) == "cost-complexity" and options.prune_on in (None, "log-loss")
    return ENTROPY if is_open and _has_rare_class(training) else SQUARED


def fit_cart(training: Training, options: CartOptions) -> TreePredictor:
    return fit_tree(training, options, cart_parts(training, options))


def cart_parts(training: Training, options: CartOptions) -> TreeParts:
    loss = _loss(training, options, "cost-complexity")
    criterion = _criterion(options.criterion, training, "entropy" if loss is ENTROPY else None)
    min_leaf = options.min_leaf or (1 if training.target.classes or options.prune == "none" else 3)
    # On a large table, this stops growth among splits that pruning would remove.
    min_gain = 0.0 if options.prune == "none" else 2e-5 * min(training.rows.count / 1e6, 1.0)
    signs = monotone_signs(training, options.monotone)
    finder, bins = BinaryFinder(criterion, min_leaf, signs), training.bins()
    return TreeParts(
        finder, criterion, bins, 2 * min_leaf, "cost-complexity", min_gain, loss=loss, signs=signs
    )


def fit_id3(training: Training, options: Id3Options) -> TreePredictor:
    return fit_tree(training, options, id3_parts(training, options))


def id3_parts(training: Training, options: Id3Options) -> TreeParts:
    criterion = _criterion(options.criterion, training, "entropy")
    # Nothing else bounds an unpruned tree on a large table.
    min_split = options.min_split or max(2, training.rows.count // 2_000)
    finder = Id3Finder(criterion, options.min_leaf or 1)
    loss, pruner = _loss(training, options, "cost-complexity"), "none"
    is_rare_but_learnable = loss is ENTROPY and training.rarest_share * training.rows.count >= MIN_CLASS_ROWS
    if options.prune is None and is_rare_but_learnable:
        pruner = "cost-complexity"
        training.notes.append(
            "Unpruned leaves would rank a rare class by chance, so held-back rows pruned the tree."
        )
    return TreeParts(finder, criterion, training.bins(options.bins), min_split, pruner, loss=loss)


def _c45_min_leaf(training: Training, options: C45Options) -> int:
    return options.min_leaf or max(2, training.rows.count // 20_000)


def c45_parts(training: Training, options: C45Options) -> TreeParts:
    criterion = _criterion(options.criterion, training, "gain-ratio")
    min_leaf = _c45_min_leaf(training, options)
    finder = C45Finder(criterion, min_leaf, training.rows.count)
    loss = _loss(training, options, "cost-complexity")
    bins = training.bins(observed=True)
    return TreeParts(finder, criterion, bins, 2 * min_leaf, "pessimistic", shares_rows=True, loss=loss)


def fit_c45(training: Training, options: C45Options) -> TreePredictor:
    parts = c45_parts(training, options)
    if options.prune is not None or options.confidence is not None:
        return fit_tree(training, options, parts)
    if are_dependent(training.rows):
        reason = "takes the rows to be independent"
    else:
        earlier_notes = list(training.notes)
        model = fit_tree(training, options, parts)
        if not _misses_a_class(model.tree):
            return model
        # Splits that only rank a class save no errors, so C4.5's own pruning removes them.
        training.notes[:] = earlier_notes
        reason = "left one leaf" if len(model.tree) == 1 else "missed most of a class"
    training.notes.append(f"Pessimistic pruning {reason}, so cost-complexity pruning was used.")
    # Among many classes some are rare by nature, and the gain ratio tells them apart better.
    if parts.loss is ENTROPY and options.criterion is None and training.target.classes <= GINI_UP_TO:
        # The gain ratio would peel off a few rare rows at a time. Pruning does the work of the MDL correction.
        min_leaf = _c45_min_leaf(training, options)
        finder = C45Finder(ENTROPY, min_leaf, training.rows.count, charges_for_thresholds=False)
        parts = replace(parts, finder=finder, criterion=ENTROPY)
    return fit_tree(training, options, replace(parts, pruner="cost-complexity"))


def _misses_a_class(tree: Tree) -> bool:
    """Return whether most training rows of some class are in leaves where another class leads."""
    weights = np.array([np.multiply(node.observed, node.weight) for node in tree if not node.children])
    found = np.bincount(weights.argmax(axis=1), weights.max(axis=1), weights.shape[1])
    is_sizeable = np.multiply(tree[0].observed, tree[0].rows) >= MIN_CLASS_ROWS
    return len(tree) == 1 or bool((is_sizeable & (found < weights.sum(axis=0) / 2)).any())


def fit_chaid(training: Training, options: ChaidOptions) -> TreePredictor:
    return fit_tree(training, options, chaid_parts(training, options))


def chaid_parts(training: Training, options: ChaidOptions) -> TreeParts:
    from indb.learners.trees.chaid import ChaidFinder

    min_leaf = options.min_leaf or max(5, training.rows.count // 2_000)
    finder = ChaidFinder(options.alpha, min_leaf, not options.no_bonferroni)
    loss = _loss(training, options, "cost-complexity")
    # The tests need independent rows, and several rows of each class to be expected in a branch.
    pruner = "cost-complexity" if are_dependent(training.rows) or loss is ENTROPY else "none"
    if options.prune is None and pruner != "none":
        training.notes.append(
            "CHAID's tests assume independent rows and no rare class, so the tree was also pruned on validation rows."
        )
    bins = training.bins(options.bins)
    return TreeParts(finder, SQUARED, bins, 2 * min_leaf, pruner, squares=True, loss=loss)
