"""Cost-complexity and reduced-error pruning, which also choose how far to shrink each node's estimate."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.core.arrays import Flags, Floats
from indb.methods.counting.statistics import ROWS, TINY
from indb.methods.growth.criteria import ENTROPY, ERROR, SQUARED, Criterion
from indb.methods.growth.grown import Grown
from indb.methods.growth.shrinkage import shrunk_means

PRICES = np.append(10 ** np.arange(0, -6.01, -0.125), 0)
"""The candidates for cp: the cost of a leaf, as a share of the root's error."""
SHRINKAGES = (0.0, *(2.0**power for power in range(14)))
LOSSES = {"squared": SQUARED, "log-loss": ENTROPY, "error": ERROR}
MIN_ODDS = 0.02
"""In the log loss, a class's probability is at least this times its overall rate, so that one row cannot decide."""
ABOUT_AS_GOOD = 0.2
"""The smallest tree is taken whose error on n validation rows exceeds the lowest by at most this share over the square
root of n. That is a small part of its standard error."""
MAX_GIVEN_UP = 0.02
"""That margin is capped at this share of the error that the best tree saves, which matters for a weak signal."""
LOOKAHEAD = 4
"""A branch stops growing once pruning would undo this many of its splits in a row."""
CHANCE_NATS = 2.0
"""The log likelihood that the best of many trees gains by chance alone."""


class PruningStep(Struct):
    """One size of tree that pruning considered. Its errors are shares of the root's error."""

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
    """Return which splits to keep: the smallest of the subtrees with the greatest total benefit.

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


def validation_loss(grown: Grown, values: Floats, loss: Criterion) -> Floats:
    """Return each node's loss on the validation rows that reach it, if it were a leaf with these values."""
    statistics, held = grown.statistics, grown.validation
    weights = statistics.weights(held)
    if loss is ERROR:
        right = np.take_along_axis(statistics.sums(held), values.argmax(axis=0)[None], axis=0)[0]
        return np.asarray(weights - right)
    if loss is ENTROPY:
        floor = MIN_ODDS * np.maximum(values[:, grown.tree], 1 / max(grown.roots[ROWS, 0], 1))
        return np.asarray(-(statistics.sums(held) * np.log(np.maximum(values, floor))).sum(axis=0))
    bias = SQUARED.distance(statistics.means(held), values)
    return np.asarray(statistics.squared_error(held) + weights * bias)


def reduced_error(grown: Grown, shrinkage: float) -> Pruned:
    """Keep a split only where it lowers the error on the validation rows."""
    values = shrunk_means(grown, grown.stats, shrinkage)
    loss = validation_loss(grown, values, ERROR if grown.statistics.classes else SQUARED)
    return Pruned(worthwhile(grown, (loss - grown.over_children(loss)) / max(loss[0], TINY)), shrinkage)


def split_benefits(grown: Grown, loss: Criterion) -> tuple[Floats, Floats]:
    """Return, for each node, the share of its root's training error that its split saves, and the leaves that it adds."""
    statistics = grown.statistics
    root_error = np.maximum(loss.impurity(statistics, grown.roots), TINY)
    parts = loss.part(statistics, grown.stats, statistics.means(grown.stats)[:, grown.parent])
    added_leaves = np.maximum(grown.over_children(np.ones(len(grown))) - 1, 0)
    return grown.over_children(parts) / root_error[grown.tree], added_leaves


def cost_complexity(grown: Grown, loss: Criterion, cp: float | None, shrinkage: float | None) -> Pruned:
    """Prune tree 0 at the cost `cp` for each leaf. A missing cp or shrinkage is chosen on all trees' validation rows."""
    statistics = grown.statistics
    benefit, added_leaves = split_benefits(grown, loss)
    prices = PRICES if cp is None else np.append(PRICES[cp < PRICES], cp)
    kept = worthwhile(grown, benefit - prices[:, None] * added_leaves)
    is_final = grown.tree == 0
    leaves = 1 + kept[:, is_final] @ added_leaves[is_final]
    training_error = 1 - kept[:, is_final] @ benefit[is_final]

    choice, held_error = len(prices) - 1, None
    if grown.validation.size:
        shrinkages = SHRINKAGES if shrinkage is None else (shrinkage,)
        losses = np.array(
            [validation_loss(grown, shrunk_means(grown, grown.stats, s), loss) for s in shrinkages]
        )
        at_roots = max(losses[0, grown.levels[0]].sum(), TINY)
        saved = (losses - grown.over_children(losses)) * grown.is_split
        errors = np.round(1 - np.array([saved[:, row].sum(axis=1) for row in kept]) / at_roots, 10)
        held_error = errors.min(axis=1)
        if cp is None:
            held = grown.validation[:, grown.levels[0]].sum(axis=1)
            rows = max(float(statistics.effective_rows(held)), 1)
            # The squared error is taken as a normal likelihood's.
            nats = (
                rows * at_roots / max(float(statistics.weights(held)), TINY) if loss is ENTROPY else rows / 2
            )
            choice = _about_as_good(held_error, leaves, rows, nats)
        shrinkage = shrinkages[int(errors[choice].argmin())]

    listed = {int(size): index for index, size in reversed(list(enumerate(leaves)))}
    listed[int(leaves[choice])] = choice
    steps = tuple(
        PruningStep(
            float(prices[index]),
            size,
            float(training_error[index]),
            None if held_error is None else float(held_error[index]),
            index == choice,
        )
        for size, index in sorted(listed.items())
    )
    return Pruned(kept[choice], shrinkage or 0.0, steps)


def near_kept_splits(grown: Grown, kept: Flags) -> Flags:
    """Return which nodes of the newest level are within LOOKAHEAD levels of a split that pruning keeps."""
    ancestors = np.arange(len(grown))[grown.levels[-1]]
    for _ in range(LOOKAHEAD):
        ancestors = grown.parent[ancestors]
    return kept[ancestors]


def _about_as_good(errors: Floats, leaves: Floats, rows: float, nats: float) -> int:
    """Return the first of ever larger trees whose validation error is about the lowest. `nats` is the log likelihood that
    the root's error of 1 corresponds to."""
    saved = max(1 - errors.min(), 0)
    # Unless the best tree gains clearly more than chance would give it, larger trees are penalised.
    doubt = min(1, CHANCE_NATS / max(saved * nats, TINY))
    costs = errors + doubt * np.log(leaves) / nats
    margin = min(ABOUT_AS_GOOD / np.sqrt(rows) * abs(errors.min()), MAX_GIVEN_UP * saved)
    return int(np.argmax(costs <= costs.min() + margin))
