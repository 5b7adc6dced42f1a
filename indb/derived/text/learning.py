"""Learning the weights of a text's terms, for every fold and for all the rows, and testing whether they help.

The terms and the table's other columns are fitted together, in one linear model for each output. An output is a
class against the rest, or the number to predict.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.derived.text.design import Design
from indb.derived.text.folds import NO_FOLD
from indb.derived.text.solver import fit_linear, losses
from indb.derived.text.vocabulary import column_counts

PENALTIES = (0.1, 0.5, 2.5)
SQUARED_LOSS_FACTOR = 8.0
"""The squared loss curves about this many times as much as the log loss, so its penalties are larger by as much."""
OTHER_PENALTY = 3.0
"""The penalty on the coefficients of the other columns."""
ENOUGH_ROWS_TO_CHOOSE = 1_000
MAX_OUTPUTS_TO_CHOOSE = 3
STRETCHES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.5)
"""A learner can rescale a score. So a score is judged at the best of these multiples."""
MIN_GAIN = 0.005
"""Words must remove this share of the loss that the other columns leave."""
MIN_STANDARD_ERRORS = 2.5
"""The folds learn from each other's rows, so their gains vary about 1.4 times as much as the standard error says."""


@dataclass(frozen=True)
class WordProblem:
    design: Design
    """The first of its other columns is all ones."""
    targets: Floats
    """Shape (rows, outputs): 0 or 1 for a class, or else the standardised number."""
    is_logistic: bool
    weights: Floats
    folds: Integers
    trains: Flags
    """Shape (rows, models): the rows that each fold learns from, and then all rows."""
    clusters: Integers
    """Rows with the same cluster are not independent evidence."""

    @cached_property
    def rarity(self) -> Floats:
        """Each term's inverse document frequency, relative to that of a typical term in a text."""
        counts = column_counts(self.design.presence)
        idf = np.log((1 + len(self.weights)) / (1 + counts)) + 1
        return np.asarray(idf / np.sqrt(np.average(idf**2, weights=counts)))


@dataclass(frozen=True)
class WordWeights:
    """The linear models of one output: one for each fold, and then the one of all rows."""

    coefficients: Array
    """Shape (terms, models)."""
    intercepts: Floats
    """The score of a text without known terms, in a row whose other columns are average."""
    neutral: float
    """The score that says nothing."""
    gains: Floats
    """Shape (stretches, rows): how much the words lower each row's out-of-fold loss."""
    base_losses: Floats


def learn_weights(problem: WordProblem) -> list[WordWeights]:
    outputs = range(problem.targets.shape[1])
    bases = [_fit_other_columns(problem, output) for output in outputs]
    penalty = _choose_penalty(problem, bases[:MAX_OUTPUTS_TO_CHOOSE])
    models, term_count = np.arange(problem.trains.shape[1]), problem.design.term_count
    weights, is_held = problem.trains * problem.weights[:, None], problem.folds != NO_FOLD
    learned = []
    for output, base in zip(outputs, bases, strict=True):
        coefficients = _fit_words(problem, output, base, models, np.full(len(models), penalty))
        rest = base.mean_margins + problem.design.others @ coefficients[term_count:]
        intercepts = (weights * rest).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        own = np.arange(len(is_held)), problem.folds
        margins = (base.mean_margins + problem.design.times(coefficients))[own]
        base_losses, gains = _gains(problem, output, base.margins[own], margins, is_held)
        learned.append(
            WordWeights(coefficients[:term_count], intercepts, base.mean_margins[-1], gains, base_losses)
        )
    return learned


def words_help(problem: WordProblem, learned: list[WordWeights]) -> bool:
    """Whether the out-of-fold loss falls by enough to matter, and by more than chance explains."""
    gains = np.sum([each.gains for each in learned], axis=0)
    best = gains[np.argmax(gains.sum(axis=1))]
    by_cluster = np.bincount(problem.clusters, best)
    standard_error = by_cluster.std() * np.sqrt(len(by_cluster))
    loss = sum(each.base_losses.sum() for each in learned)
    return bool(best.sum() > max(MIN_GAIN * loss, MIN_STANDARD_ERRORS * standard_error))


@dataclass(frozen=True)
class _Base:
    """The models of one output that know only the other columns."""

    mean_margins: Floats
    """Shape (models,): the margin of a model that knows nothing."""
    margins: Floats


def _fit_other_columns(problem: WordProblem, output: int) -> _Base:
    targets, weights = problem.targets[:, [output]], problem.trains * problem.weights[:, None]
    prior = 0.5 if problem.is_logistic else 0.0
    means = ((weights * targets).sum(axis=0) + prior) / (weights.sum(axis=0) + 1)
    margins = np.log(means / (1 - means)) if problem.is_logistic else means
    design = problem.design.without_terms()
    penalties = np.full((design.others.shape[1], len(means)), OTHER_PENALTY)
    offsets, targets = np.broadcast_arrays(margins, targets)
    coefficients = fit_linear(design, targets, weights, offsets, penalties, problem.is_logistic)
    return _Base(margins, margins + design.times(coefficients))


def _fit_words(problem: WordProblem, output: int, base: _Base, models: Integers, penalties: Floats) -> Array:
    """Fit the terms and the other columns, for each of these models with its own penalty."""
    weights = problem.trains[:, models] * problem.weights[:, None]
    targets = np.broadcast_to(problem.targets[:, [output]], weights.shape)
    factor = 1 if problem.is_logistic else SQUARED_LOSS_FACTOR
    of_terms = penalties * factor / _prior_variances(problem, targets, weights)
    by_column = np.vstack([of_terms, np.full((problem.design.others.shape[1], len(models)), OTHER_PENALTY)])
    offsets = np.broadcast_to(base.mean_margins[models], weights.shape)
    return fit_linear(problem.design, targets, weights, offsets, by_column, problem.is_logistic)


def _prior_variances(problem: WordProblem, targets: Array, weights: Array) -> Array:
    """Return how large each term's weight is expected to be, in the shape (terms, models).

    It is larger for a rare term, and for one whose rows differ in their targets from the rest, as in Wang and Manning's
    NBSVM. Each model judges that from its own rows.
    """
    presence = problem.design.presence.T
    rows, sums = (presence @ each.astype(np.float32) for each in (weights, weights * targets))
    if problem.is_logistic:
        inside, outside = sums + 1, np.maximum(rows - sums, 0) + 1
        effects = np.log(inside / inside.sum(axis=0) / (outside / outside.sum(axis=0)))
    else:
        effects = sums / (rows + 10)
    typical = (effects**2 * rows).sum(axis=0) / (rows.sum(axis=0) + 1e-20)
    return np.asarray((problem.rarity[:, None] ** 2 + effects**2 / (typical + 1e-20)) / 2)


def _choose_penalty(problem: WordProblem, bases: list[_Base]) -> float:
    """Return the penalty whose words gain most on the last folds. A small table needs several folds to tell."""
    sizes = np.bincount(problem.folds[problem.folds != NO_FOLD], minlength=problem.trains.shape[1] - 1)
    count = int(np.searchsorted(np.cumsum(sizes[::-1]), ENOUGH_ROWS_TO_CHOOSE)) + 1
    gains = np.zeros((len(PENALTIES), len(STRETCHES)))
    for fold in np.arange(len(sizes))[-count:]:
        for output, base in enumerate(bases):
            coefficients = _fit_words(
                problem, output, base, np.full(len(PENALTIES), fold), np.array(PENALTIES)
            )
            for index, margins in enumerate((base.mean_margins[fold] + problem.design.times(coefficients)).T):
                _, by_row = _gains(problem, output, base.margins[:, fold], margins, problem.folds == fold)
                gains[index] += by_row.sum(axis=1)
    return PENALTIES[int(np.argmax(gains.max(axis=1)))]


def _gains(
    problem: WordProblem, output: int, before: Floats, after: Floats, is_held: Flags
) -> tuple[Floats, Floats]:
    """Return the held rows' loss without the words, and how much it falls with them at each stretch."""
    targets, weights = problem.targets[:, output], problem.weights * is_held
    stretched = before + np.array(STRETCHES)[:, None] * (after - before)
    base_losses = weights * losses(before, targets, problem.is_logistic)
    return base_losses, base_losses - weights * losses(stretched, targets, problem.is_logistic)
