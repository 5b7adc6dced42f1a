"""C4.5's pruning: by an upper confidence limit on each leaf's errors, with subtree raising."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from indb.core.arrays import Floats
from indb.methods.counting.counter import ReroutingCounter
from indb.methods.counting.splits import Splits
from indb.methods.counting.statistics import ROWS
from indb.methods.growth.grown import Grown

SLACK = 0.1
"""The simpler tree wins unless it is expected to make this many more errors."""


def estimated_errors(rows: Floats, errors: Floats, confidence: float) -> Floats:
    """Return Quinlan's upper limit on the errors: exact for none, a normal approximation from one on, and linear between."""
    n, z = np.maximum(rows, 1e-9), NormalDist().inv_cdf(1 - confidence)

    def approximate(wrong: Floats) -> Floats:
        rate = np.minimum((wrong + 0.5) / n, 1)
        spread = z * np.sqrt(rate * (1 - rate) / n + (z / (2 * n)) ** 2)
        limit = (rate + z * z / (2 * n) + spread) / (1 + z * z / n)
        return np.where(wrong + 0.5 >= n, np.maximum(n, wrong), limit * n)

    none = n * (1 - confidence ** (1 / n))
    limit = np.where(errors < 1, none + errors * (approximate(np.ones_like(n)) - none), approximate(errors))
    return np.where(rows > 1e-9, limit, 0)


def prune_pessimistically(
    counter: ReroutingCounter, grown: Grown, confidence: float
) -> tuple[Grown, dict[int, int]]:
    """Return the pruned trees, and the earlier number of each node that still has the same rows.

    The counter must have every row at its leaf.
    """
    pruner = _Pruner(counter, grown, confidence)
    for root in range(counter.trees):
        pruner.collapse(root)
    for depth, level in reversed(list(enumerate(grown.levels))):
        counter.progress(f"Pruning: level {depth + 1}")
        pruner.prune_level([node for node in range(level.start, level.stop) if node in pruner.splits])
    return pruner.rebuilt()


class _Pruner:
    def __init__(self, counter: ReroutingCounter, grown: Grown, confidence: float) -> None:
        self.counter, self.grown, self.confidence = counter, grown, confidence
        self.splits, self.first_child = dict(grown.splits), dict(enumerate(grown.first_child.tolist()))
        self.stats = grown.stats.copy()
        self.as_leaf = self._estimates(self.stats)
        self.wrong = self._wrong(self.stats)
        self.regrouped: set[int] = set()

    def _wrong(self, stats: Floats) -> Floats:
        """Return the training errors, with weights scaled to add up to the rows."""
        statistics = self.grown.statistics
        return np.asarray(np.maximum(1 - statistics.means(stats).max(axis=0), 0) * stats[ROWS])

    def _estimates(self, stats: Floats) -> Floats:
        effect = self.grown.statistics.design_effect
        return effect * estimated_errors(stats[ROWS] / effect, self._wrong(stats) / effect, self.confidence)

    def _children(self, node: int) -> range:
        first = self.first_child.get(node, 0)
        return range(first, first + self.splits[node].branches if node in self.splits else 0)

    def _subtree(self, node: int) -> Iterator[int]:
        """Yield a node and its descendants, parents before their children."""
        waiting = [node]
        while waiting:
            yield (node := waiting.pop())
            waiting += self._children(node)

    def _leaves(self, node: int) -> list[int]:
        return [each for each in self._subtree(node) if each not in self.splits]

    def _make_leaf(self, node: int) -> None:
        for each in list(self._subtree(node)):
            self.splits.pop(each, None)

    def collapse(self, node: int) -> float:
        """Remove the subtrees that save no training errors, and return the errors that remain."""
        if node not in self.splits:
            return float(self.wrong[node])
        below = sum(map(self.collapse, self._children(node)))
        if below >= self.wrong[node] - 1e-3:
            self._make_leaf(node)
        return below

    def prune_level(self, nodes: list[int]) -> None:
        """Keep each node's subtree, make it a leaf, or put its largest branch in its place."""
        while nodes:
            weights = np.round(self.grown.statistics.weights(self.stats), 6)
            largest = {node: max(reversed(self._children(node)), key=weights.item) for node in nodes}
            trials = {node: child for node, child in largest.items() if child in self.splits}
            raised = self.stats + self._rerouted(trials) if trials else self.stats
            estimates = self._estimates(raised) if trials else self.as_leaf
            again = []
            for node in nodes:
                as_tree = self.as_leaf[self._leaves(node)].sum()
                as_branch = estimates[self._leaves(trials[node])].sum() if node in trials else np.inf
                if self.as_leaf[node] <= min(as_tree, as_branch) + SLACK + 1e-6:
                    self._make_leaf(node)
                elif as_branch <= as_tree + SLACK + 1e-6:
                    self._raise(node, trials[node], raised, estimates)
                    again.append(node)
            nodes = [node for node in again if node in self.splits]

    def _raise(self, node: int, child: int, stats: Floats, estimates: Floats) -> None:
        moved = list(self._subtree(child))[1:]
        self.stats[:, moved], self.as_leaf[moved] = stats[:, moved], estimates[moved]
        self.regrouped.update(moved)
        split = self.splits.pop(child)
        self._make_leaf(node)
        self.splits[node], self.first_child[node] = replace(split, node=node), self.first_child[child]
        for each in reversed(moved):  # with more rows, a split below may no longer be worth keeping
            as_tree = self.as_leaf[self._leaves(each)].sum()
            if each in self.splits and self.as_leaf[each] <= as_tree + SLACK + 1e-6:
                self._make_leaf(each)

    def _rerouted(self, trials: dict[int, int]) -> Floats:
        """Return the sums that each node under a largest child would gain if its siblings' rows went through that child."""
        grown = self.grown
        start = np.full(len(grown), -1, dtype=np.int64)
        start[list(trials)] = list(trials.values())
        start[list(trials.values())] = -2  # these rows are there already
        for level in grown.levels[1:]:
            start[level] = np.where(start[level] == -1, start[grown.parent[level]], start[level])
        starts = np.where(grown.is_split, -1, start)
        totals = self.counter.totals_if_rerouted(starts, self.splits, self.first_child)
        below = [each for child in trials.values() for each in self._subtree(child)]
        for each in reversed(below):
            totals[:, each] += totals[:, self._children(each)].sum(axis=1)
        return totals

    def rebuilt(self) -> tuple[Grown, dict[int, int]]:
        result = Grown(self.grown.statistics, self.grown.roots)
        order, level = [*range(self.counter.trees)], [*range(self.counter.trees)]
        while parents := [
            (len(order) - len(level) + k, node) for k, node in enumerate(level) if node in self.splits
        ]:
            moved = [
                replace(self.splits[node], node=new, children=self.stats[:, self._children(node)])
                for new, node in parents
            ]
            result.add_level(Splits.of(moved))
            level = [child for _, node in parents for child in self._children(node)]
            order += level
        return result, {new: old for new, old in enumerate(order) if old not in self.regrouped}
