"""Choosing each column's parents. The class is a parent of all, and is not listed among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from indb.core.arrays import Floats
from indb.learners.bayes import elimination


class Counter(Protocol):
    classes: int
    sizes: Sequence[int]
    """Each column's values. Its code 0, for a missing value, is not among them."""

    def each_with(self, given: Sequence[int], others: Sequence[int]) -> list[Floats]:
        """For each other column, the counts of shape (classes, *given codes, its codes)."""


def log_evidence(counts: Floats, prior: Floats) -> float:
    """The log probability of the values on the last axis, under a Dirichlet prior for each of the other cells.

    With a prior of 1 this is Cooper and Herskovits's score.
    """
    from scipy.special import gammaln

    prior = np.broadcast_to(prior, counts.shape)
    seen, strength = counts > 0, prior.sum(axis=-1)
    values = gammaln(counts[seen] + prior[seen]) - gammaln(prior[seen])
    return float(values.sum() + (gammaln(strength) - gammaln(strength + counts.sum(axis=-1))).sum())


def gain(counts: Floats) -> float:
    """How much the last parent raises the log evidence, in the rows where the whole family is known.

    The shape is (classes, *parents' codes, the column's codes). The prior has one row for each value, shared
    out as the values are within the class.
    """
    known = counts[:, *[slice(1, None)] * (counts.ndim - 1)]
    plain = known.sum(axis=tuple(range(1, known.ndim - 1)), keepdims=True) + 1
    prior = plain / plain.mean(axis=-1, keepdims=True)
    # Rounding hides the last bits of a parallel sum.
    return round(log_evidence(known, prior) - log_evidence(known.sum(axis=-2, keepdims=True), prior), 5)


@dataclass
class Structure:
    order: list[int] = field(default_factory=list)
    """Parents come before their children."""
    parents: dict[int, dict[int, float]] = field(default_factory=dict)
    """For each column, its parents in the order found, with their gains."""
    too_large: int = 0
    """How many arcs were passed over, for a limit of `elimination`."""
    at_the_bound: int = 0
    """How many columns got as many parents as they may have."""

    def fitting(self, counter: Counter, given: Sequence[int], others: Sequence[int]) -> list[int]:
        cells = counter.classes * float(np.prod([counter.sizes[each] + 1.0 for each in given]))
        kept = [each for each in others if cells * (counter.sizes[each] + 1) <= elimination.MAX_CELLS]
        self.too_large += len(others) - len(kept)
        return kept


def tree_augmented(counter: Counter, columns: Sequence[int]) -> Structure:
    """The heaviest spanning forest, by Prim's method. Each tree's root is its first column."""
    found, weights = Structure(), np.zeros((len(columns), len(columns)))
    for at, column in enumerate(columns):
        others = found.fitting(counter, [column], columns[at + 1 :])
        for other, counts in zip(others, counter.each_with([column], others), strict=True):
            weights[at, columns.index(other)] = (gain(counts) + gain(counts.swapaxes(1, 2))) / 2
    weights += weights.T
    waiting, best = np.ones(len(columns), dtype=bool), np.zeros(len(columns))
    source, generations = np.zeros((2, len(columns)), dtype=int)
    while waiting.any():
        at = int(np.argmax(np.where(waiting, best, -1)))
        found.order.append(columns[at])
        found.parents[columns[at]] = {columns[source[at]]: float(best[at])} if best[at] > 0 else {}
        waiting[at], generations[at] = False, generations[source[at]] + 1 if best[at] > 0 else 0
        is_better = waiting & (weights[at] > best)
        if generations[at] < elimination.MAX_DEPTH:
            source[is_better], best[is_better] = at, weights[at, is_better]
        else:
            found.too_large += int(is_better.sum())
    return found


def k2(counter: Counter, columns: Sequence[int], max_parents: int) -> Structure:
    """Each column takes the earlier one that gains most as a further parent, while one gains at all.

    The columns take turns, so that the first ones do not use up the room that the limits leave.
    """
    found = Structure(list(columns), {column: {} for column in columns})
    for turn in range(max_parents):
        for at, column in enumerate(columns):
            parents = found.parents[column]
            if len(parents) < turn:
                continue
            others = found.fitting(
                counter, [*parents, column], [each for each in columns[:at] if each not in parents]
            )
            gains = [gain(each.swapaxes(-1, -2)) for each in counter.each_with([*parents, column], others)]
            for gained, other in sorted(zip(gains, others, strict=True), key=lambda pair: -pair[0]):
                if gained <= 0:
                    break
                parents[other] = gained
                if elimination.is_tractable(found.parents, counter.sizes, counter.classes):
                    break
                del parents[other]
                found.too_large += 1
    found.at_the_bound = sum(len(each) == max_parents for each in found.parents.values())
    return found
