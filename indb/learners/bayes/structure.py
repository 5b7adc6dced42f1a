"""Structure learning: choosing each column's parents. The class is a parent of all, and is not listed among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from indb.core.arrays import Floats
from indb.learners.bayes import elimination


class PairCounter(Protocol):
    classes: int
    sizes: Sequence[int]
    """The number of values of each column, not counting code 0, which is a missing value."""

    def count_with_each(self, given: Sequence[int], others: Sequence[int]) -> list[Floats]:
        """Return, for each of the other columns, the counts in the shape (classes, *given codes, its codes)."""


def log_evidence(counts: Floats, prior: Floats) -> float:
    """Return the log marginal likelihood of the counts on the last axis, under a Dirichlet prior for each other cell.
    With a prior of 1 this is Cooper and Herskovits's score."""
    from scipy.special import gammaln

    prior = np.broadcast_to(prior, counts.shape)
    seen, strength = counts > 0, prior.sum(axis=-1)
    values = gammaln(counts[seen] + prior[seen]) - gammaln(prior[seen])
    return float(values.sum() + (gammaln(strength) - gammaln(strength + counts.sum(axis=-1))).sum())


def gain(counts: Floats) -> float:
    """Return how much the last parent raises the log evidence, in the rows where the whole family is known.

    The shape is (classes, *parents' codes, the column's codes). The prior is worth one row for each value, spread in
    proportion to the values' frequencies within the class.
    """
    known = counts[:, *[slice(1, None)] * (counts.ndim - 1)]
    plain = known.sum(axis=tuple(range(1, known.ndim - 1)), keepdims=True) + 1
    prior = plain / plain.mean(axis=-1, keepdims=True)
    # Rounding hides the last bits of a parallel sum.
    return round(log_evidence(known, prior) - log_evidence(known.sum(axis=-2, keepdims=True), prior), 5)


@dataclass
class Structure:
    order: list[int] = field(default_factory=list)
    """The columns, with parents before their children."""
    parents: dict[int, dict[int, float]] = field(default_factory=dict)
    """Each column's parents and their gains, in the order in which they were found."""
    skipped_arcs: int = 0
    """The number of arcs that were skipped because they would exceed a limit in `elimination`."""
    columns_at_max_parents: int = 0

    def within_cell_limit(
        self, counter: PairCounter, given: Sequence[int], others: Sequence[int]
    ) -> list[int]:
        cells = counter.classes * float(np.prod([counter.sizes[each] + 1.0 for each in given]))
        kept = [each for each in others if cells * (counter.sizes[each] + 1) <= elimination.MAX_CELLS]
        self.skipped_arcs += len(others) - len(kept)
        return kept


def tree_augmented(counter: PairCounter, columns: Sequence[int]) -> Structure:
    """Find the maximum spanning forest of the gains, by Prim's method. Each tree's root is its first column."""
    structure, weights = Structure(), np.zeros((len(columns), len(columns)))
    for index, column in enumerate(columns):
        others = structure.within_cell_limit(counter, [column], columns[index + 1 :])
        for other, counts in zip(others, counter.count_with_each([column], others), strict=True):
            weights[index, columns.index(other)] = (gain(counts) + gain(counts.swapaxes(1, 2))) / 2
    weights += weights.T
    waiting, best = np.ones(len(columns), dtype=bool), np.zeros(len(columns))
    source, generations = np.zeros((2, len(columns)), dtype=int)
    while waiting.any():
        index = int(np.argmax(np.where(waiting, best, -1)))
        structure.order.append(columns[index])
        parent, parent_gain = columns[source[index]], float(best[index])
        structure.parents[columns[index]] = {parent: parent_gain} if parent_gain > 0 else {}
        waiting[index], generations[index] = False, generations[source[index]] + 1 if best[index] > 0 else 0
        is_better = waiting & (weights[index] > best)
        if generations[index] < elimination.MAX_DEPTH:
            source[is_better], best[is_better] = index, weights[index, is_better]
        else:
            structure.skipped_arcs += int(is_better.sum())
    return structure


def k2(counter: PairCounter, columns: Sequence[int], max_parents: int) -> Structure:
    """Run K2: each column adds the earlier column that gains most as a parent, for as long as one gains at all.

    The columns take turns, so that the first ones do not use up the size limits.
    """
    structure = Structure(list(columns), {column: {} for column in columns})
    for turn in range(max_parents):
        for index, column in enumerate(columns):
            parents = structure.parents[column]
            if len(parents) < turn:
                continue
            family = [*parents, column]
            candidates = [i for i in columns[:index] if i not in family]
            others = structure.within_cell_limit(counter, family, candidates)
            gains = [gain(each.swapaxes(-1, -2)) for each in counter.count_with_each(family, others)]
            for gained, other in sorted(zip(gains, others, strict=True), key=lambda pair: -pair[0]):
                if gained <= 0:
                    break
                parents[other] = gained
                if elimination.is_tractable(structure.parents, counter.sizes, counter.classes):
                    break
                del parents[other]
                structure.skipped_arcs += 1
    structure.columns_at_max_parents = sum(len(each) == max_parents for each in structure.parents.values())
    return structure
