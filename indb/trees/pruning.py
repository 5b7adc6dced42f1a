"""Choosing which splits to keep, and how far to trust each node's own rows."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.engines.dialect import Flags, Floats
from indb.trees.criteria import ERROR, SQUARED
from indb.trees.grown import Grown
from indb.trees.tally import ROWS, TINY

PRICES = np.append(10 ** np.arange(0, -6.01, -0.125), 0)
"""Candidate costs of a leaf, as shares of the root's error."""
SHRINKAGES = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0)
ABOUT_AS_GOOD = 0.2
"""The smallest tree is taken whose error on n held rows exceeds the least by at most this share over the
square root of n, which is a small part of its standard error."""


class PruningStep(Struct):
    """Errors are shares of the root's."""

    cp: float
    leaves: int
    training_error: float
    held_back_error: float | None
    chosen: bool


@dataclass(frozen=True)
class Pruned:
    kept: Flags
    """Whether each node keeps its split."""
    shrinkage: float = 0.0
    steps: tuple[PruningStep, ...] = ()


def worthwhile(grown: Grown, benefit: Floats) -> Flags:
    """The subtree with the greatest total benefit, and of those the smallest.

    Benefits are shares of the root's error, with nodes along the last axis.
    """
    total = np.where(grown.is_split, benefit, 0.0)
    for level in reversed(grown.levels[1:]):
        parents, families = grown.families(level)
        total[..., parents] += families.sum(np.maximum(total[..., level], 0))
    kept = total > 1e-12
    for level in grown.levels[1:]:
        kept[..., level] &= kept[..., grown.parent[level]]
    return np.asarray(kept)


def shrunk_means(grown: Grown, stats: Floats, shrinkage: float) -> Floats:
    """Hierarchical shrinkage: each step away from a parent's estimate is damped, more so if it has few rows.

    A node without rows takes its parent's estimate.
    """
    means = grown.tally.means(stats)
    values = means.copy()
    for level in grown.levels[1:]:
        parent = grown.parent[level]
        rows = stats[ROWS, parent]
        damping = np.where(stats[ROWS, level] > 0, rows / np.maximum(rows + shrinkage, TINY), 0)
        values[:, level] = values[:, parent] + (means[:, level] - means[:, parent]) * damping
    return values if shrinkage else np.where(stats[ROWS] > 0, means, values)


def held_back_loss(grown: Grown, values: Floats, by_errors: bool) -> Floats:
    """What each node would lose on the held rows that reach it, were it a leaf with these values."""
    tally, held = grown.tally, grown.held
    weights = tally.weights(held)
    if by_errors:
        return np.asarray(
            weights - np.take_along_axis(tally.sums(held), values.argmax(axis=0)[None], axis=0)[0]
        )
    return np.asarray(tally.squared_error(held) + weights * SQUARED.distance(tally.means(held), values))


def reduced_error(grown: Grown, shrinkage: float) -> Pruned:
    """Keep a split only where it lowers the error on the held rows."""
    loss = held_back_loss(grown, shrunk_means(grown, grown.stats, shrinkage), bool(grown.tally.classes))
    return Pruned(worthwhile(grown, (loss - grown.over_children(loss)) / max(loss[0], TINY)), shrinkage)


def cost_complexity(grown: Grown, by_errors: bool, cp: float | None, shrinkage: float | None) -> Pruned:
    """Prune tree 0 at the price `cp`. What is not given is chosen on the held rows of all the trees."""
    tally, criterion = grown.tally, ERROR if by_errors else SQUARED
    root_error = np.maximum(criterion.impurity(tally, grown.roots), TINY)
    parts = criterion.part(tally, grown.stats, tally.means(grown.stats)[:, grown.parent])
    benefit = grown.over_children(parts) / root_error[grown.tree]
    added_leaves = np.maximum(grown.over_children(np.ones(len(grown))) - 1, 0)
    prices = PRICES if cp is None else np.append(PRICES[cp < PRICES], cp)
    kept = worthwhile(grown, benefit - prices[:, None] * added_leaves)
    is_final = grown.tree == 0
    leaves = 1 + kept[:, is_final] @ added_leaves[is_final]
    training_error = 1 - kept[:, is_final] @ benefit[is_final]

    choice, held_error = len(prices) - 1, None
    if grown.held.size:
        shrinkages = SHRINKAGES if shrinkage is None else (shrinkage,)
        losses = np.array(
            [held_back_loss(grown, shrunk_means(grown, grown.stats, s), by_errors) for s in shrinkages]
        )
        at_roots = max(losses[0, grown.levels[0]].sum(), TINY)
        saved = (losses - grown.over_children(losses)) * grown.is_split
        errors = np.round(1 - np.array([saved[:, row].sum(axis=1) for row in kept]) / at_roots, 10)
        held_error = errors.min(axis=1)
        if cp is None:
            margin = ABOUT_AS_GOOD / np.sqrt(max(grown.held[ROWS, grown.levels[0]].sum(), 1))
            choice = int(np.argmax(held_error <= held_error.min() + margin * abs(held_error.min())))
        shrinkage = shrinkages[int(errors[choice].argmin())]

    listed = {int(size): place for place, size in reversed(list(enumerate(leaves)))} | {
        int(leaves[choice]): choice
    }
    steps = tuple(
        PruningStep(
            float(prices[place]),
            size,
            float(training_error[place]),
            None if held_error is None else float(held_error[place]),
            place == choice,
        )
        for size, place in sorted(listed.items())
    )
    return Pruned(kept[choice], shrinkage or 0.0, steps)
