"""Each kind of single tree, as a choice of parts."""

from dataclasses import replace

from indb.errors import UsageError
from indb.features.training import Training
from indb.trees.binary import BinaryFinder
from indb.trees.criteria import CRITERIA, SQUARED, Criterion
from indb.trees.multiway import C45Finder, Id3Finder
from indb.trees.options import C45Options, CartOptions, ChaidOptions, Id3Options
from indb.trees.predictor import TreePredictor
from indb.trees.single import Parts, fit_tree

RARE = 0.25
GINI_UP_TO = 10
"""With more classes, Gini tends to peel off one class at a time, and runs out of depth."""


def criterion_for(name: str | None, training: Training, for_classes: str | None = None) -> Criterion:
    for_classes = for_classes or ("gini" if len(training.target.labels) <= GINI_UP_TO else "entropy")
    if name is not None and (name == "variance") == training.target.is_classes:
        raise UsageError(f"--criterion {name} does not apply to {training.target.task}.", "Drop it.")
    return CRITERIA[name or (for_classes if training.target.is_classes else "variance")]


def fit_cart(training: Training, options: CartOptions) -> TreePredictor:
    criterion = criterion_for(options.criterion, training)
    min_leaf = options.min_leaf or (1 if training.target.is_classes or options.prune == "none" else 3)
    # On a large table, this stops growth among splits that pruning would remove.
    min_gain = 0.0 if options.prune == "none" else 2e-5 * min(training.rows.count / 1e6, 1.0)
    parts = Parts(
        BinaryFinder(criterion, min_leaf),
        criterion,
        training.bins(),
        2 * min_leaf,
        "cost-complexity",
        min_gain,
    )
    return fit_tree(training, options, parts)


def fit_id3(training: Training, options: Id3Options) -> TreePredictor:
    criterion = criterion_for(options.criterion, training, "entropy")
    # Nothing else bounds an unpruned tree on a large table.
    min_split = options.min_split or max(2, training.rows.count // 2_000)
    finder = Id3Finder(criterion, options.min_leaf or 1)
    return fit_tree(
        training, options, Parts(finder, criterion, training.bins(options.bins), min_split, "none")
    )


def fit_c45(training: Training, options: C45Options) -> TreePredictor:
    criterion = criterion_for(options.criterion, training, "gain-ratio")
    min_leaf = options.min_leaf or max(2, training.rows.count // 20_000)
    finder = C45Finder(criterion, min_leaf, training.rows.count)
    parts = Parts(
        finder, criterion, training.bins(observed=True), 2 * min_leaf, "pessimistic", shares_rows=True
    )
    earlier_notes = list(training.notes)
    model = fit_tree(training, options, parts)
    root = model.tree[0]
    if (
        len(model.tree) == 1
        and options.prune is None
        and options.confidence is None
        and min(root.value) < RARE
    ):
        # Splits that only rank a rare class save no errors, so C4.5's own pruning removes them all.
        training.notes[:] = [
            *earlier_notes,
            "Pessimistic pruning left one leaf, so cost-complexity pruning was used.",
        ]
        return fit_tree(training, options, replace(parts, pruner="cost-complexity"))
    return model


def fit_chaid(training: Training, options: ChaidOptions) -> TreePredictor:
    from indb.trees.chaid import ChaidFinder  # imports scipy

    min_leaf = options.min_leaf or max(5, training.rows.count // 2_000)
    finder = ChaidFinder(options.alpha, min_leaf, not options.no_bonferroni)
    parts = Parts(finder, SQUARED, training.bins(options.bins), 2 * min_leaf, "none", squares=True)
    return fit_tree(training, options, parts)
