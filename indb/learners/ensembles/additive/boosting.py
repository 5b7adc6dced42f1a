"""Boosting the terms of an additive model: first the curves, and then the tables of the pairs that add most to them.

Each round gives every term a step. The evidence that a full step needs starts high and falls from round to round, so
strong and broad patterns are learned before weak and narrow ones. The rows that the bags left out say where to stop.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from indb.core.arrays import Flags
from indb.data.columns.feature import Feature
from indb.learners.ensembles.additive.axes import Axis, pair_axis
from indb.learners.ensembles.additive.bags import Bags
from indb.learners.ensembles.additive.lanes import BAGS
from indb.learners.ensembles.additive.terms import Term

MAX_ROUNDS = 50
MAX_STEP = 1.0
"""The largest step, in log odds. Where the hessian vanishes, a Newton step would be unbounded."""
CURVES_START, PAIRS_START = 0.1, 0.01
"""The first threshold, as a share of the deviance that is still unexplained."""
DECAY = 0.6
# The next three are in units of the gain that noise gives a box.
CHANCE_GAIN = 2.0
"""This is added to every box's gain, so that where none stands out, all have about the same vote."""
MIN_THRESHOLD = 0.03
MAX_LAST_THRESHOLD = 30.0
"""Above this threshold, a lack of progress only means that the steps are still too faint."""
PATIENCE = 2
MIN_PROGRESS = 1e-4
"""The loss must fall by this share of the first loss to count as an improvement."""

MAX_PAIRED_FEATURES = 30
FINE_PAIRS = 4
"""This many of the best pairs get finer bins."""
MIN_PAIRS_GAIN, MIN_PAIR_GAIN = 8.0, 1.0
"""The deviance that all pairs together, and each one, must save on the left-out rows, in units of the noise."""


@dataclass(frozen=True)
class PairSettings:
    count: int
    bins: int
    fine_bins: int


def _noise(bags: Bags, loss: float) -> float:
    """Return the mean gain of a box in which there is nothing to learn."""
    return 1.0 if bags.classes else max(loss, 1e-12)


def boost(bags: Bags, terms: Sequence[Term], start: float, progress: Callable[[int], None]) -> float:
    """Boost the terms, and leave them and the bags as they were at the lowest loss. Return the deviance saved."""
    first = lowest = loss = bags.loss()
    best, kept, fitted = 0, [each.values.copy() for each in terms], bags.fitted.copy()
    threshold = start * loss * bags.rows / len(bags.fitted)
    for number in range(1, MAX_ROUNDS + 1):
        progress(number)
        noise = _noise(bags, loss)
        threshold = max(threshold * DECAY, MIN_THRESHOLD * noise)
        for output in bags.outputs():
            for term in terms:
                sums = bags.count(term.first, term.second)
                step, _ = term.propose(sums, CHANCE_GAIN * noise, threshold)
                bags.move(term.take(output, step.clip(-MAX_STEP, MAX_STEP) if bags.classes else step, sums))
        loss = bags.loss()
        if loss < lowest - MIN_PROGRESS * first:
            best, lowest = number, loss
            kept, fitted[:] = [each.values.copy() for each in terms], bags.fitted
        elif number >= best + PATIENCE and threshold < MAX_LAST_THRESHOLD * noise:
            break
    bags.fitted[:] = fitted
    for term, values in zip(terms, kept, strict=True):
        term.values = values
    return (first - lowest) * bags.rows / _noise(bags, lowest)


def boost_pairs(
    bags: Bags,
    features: Sequence[Feature],
    curves: Sequence[Term],
    settings: PairSettings,
    progress: Callable[[int], None],
) -> list[Term]:
    """Return the tables of the pairs that explain what the curves left, strongest first."""
    # A pair could undo the order of a monotone curve, so such a column is in none.
    free = [index for index, curve in enumerate(curves) if not curve.sign]
    free = sorted(sorted(free, key=lambda index: -curves[index].variance(bags.weights))[:MAX_PAIRED_FEATURES])
    if len(free) < 2 or not settings.count:
        return []
    coarse = {index: pair_axis(features[index], curves[index].first, settings.bins) for index in free}
    pairs = []
    for rank, (pair, is_chosen) in enumerate(_best_pairs(bags, coarse, settings.count).items()):
        first, second = (
            pair_axis(features[index], curves[index].first, settings.fine_bins)
            if rank < FINE_PAIRS
            else coarse[index]
            for index in pair
        )
        term = Term.empty(pair, first, second, len(bags.fitted))
        # A cell with one row learns only from its neighbours, so that the model does not give that row away.
        term.learns = (term.cell_sums() > 1)[:, :, None, None] & is_chosen
        pairs.append(term)
    if boost(bags, pairs, PAIRS_START, progress) < MIN_PAIRS_GAIN:
        return []
    return _without_idle(bags, pairs)


def _without_idle(bags: Bags, pairs: list[Term]) -> list[Term]:
    """Take out each pair in turn, weakest first, and put it back only if the left-out rows miss it."""
    kept, loss = [], bags.loss()
    needed = max(MIN_PAIR_GAIN * _noise(bags, loss) / bags.rows, MIN_PROGRESS * loss)
    for pair in sorted(pairs, key=lambda each: each.variance(bags.weights)):
        bags.add(pair.first, pair.second, -pair.values)
        if (without := bags.loss()) - loss > needed:
            bags.add(pair.first, pair.second, pair.values)
            kept.append(pair)
        else:
            loss = without
    return kept[::-1]


def _best_pairs(bags: Bags, axes: Mapping[int, Axis], count: int) -> dict[tuple[int, int], Flags]:
    """Return the pairs with the most evidence, each with the bags that chose it from their own rows.

    A pair learns only in those bags. Otherwise the left-out rows would test a pair that they had helped to choose.
    """
    pairs = list(combinations(axes, 2))
    evidence = np.zeros((len(pairs), BAGS))
    for _ in bags.outputs():
        for own, (a, b) in zip(evidence, pairs, strict=True):
            first, second = axes[a], axes[b]
            _, votes = Term.empty((a, b), first, second, 0).propose(bags.count(first, second), 0.0, 1.0)
            own += votes / (first.priors.sum() * second.priors.sum())
    # Rounding keeps pairs that are tied, as those of two equal columns are, in the order of the columns.
    rounded = np.round(evidence / (evidence.max() or 1.0), 12)
    ranks = np.argsort(np.argsort(-rounded, axis=0, kind="stable"), axis=0)
    best = np.argsort(ranks.sum(axis=1), kind="stable")[:count]
    return {pairs[index]: ranks[index] < count for index in best}
