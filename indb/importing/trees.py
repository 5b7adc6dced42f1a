"""Restating another library's trees as `FlatTrees` on a table's own columns.

A library may scale a number, round it to four bytes, and compare it in its own way. All of that keeps the order of
numbers, so each split has a greatest double that goes left. Bisection finds it exactly, and the SQL only compares.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.columns.feature import Feature
from indb.importing.features import seen_by_code
from indb.importing.foreign import NO_CHILD, ForeignTree, Input, unsupported
from indb.learners.ensembles.imported import AbsentRange
from indb.methods.flat_trees.building import FlatTreesBuilder
from indb.methods.flat_trees.trees import FlatTrees
from indb.methods.growth.tree import MAX_DEPTH
from indb.methods.linear.scoring import shares_of

LARGEST = sys.float_info.max
MIN_COVER = 1e-9
_LARGEST_RANK = int(np.float64(LARGEST).view(np.int64))


def _double_at(ranks: Integers) -> Floats:
    """Return the doubles at these positions among all doubles, counted from 0 in both directions."""
    return np.asarray(np.copysign(np.abs(ranks).view(np.float64), ranks))


def last_number_up_to(given: Input, limits: Floats) -> Floats:
    """Return, for each limit, the greatest double that the input's steps keep at or below it, or -inf if none."""
    low, high = np.full(len(limits), -_LARGEST_RANK - 1), np.full(len(limits), _LARGEST_RANK + 1)
    while (low + 1 < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)  # their sum could overflow
        is_within = (given.stepped(_double_at(middle)) <= limits) | (middle == low)
        low, high = np.where(is_within, middle, low), np.where(is_within, high, middle)
    return _double_at(low)


@dataclass(frozen=True)
class RestatedTrees:
    trees: FlatTrees
    gains: dict[str, float]
    absent: list[AbsentRange]


@dataclass(frozen=True)
class _NumberSplit:
    threshold: float
    """The greatest value that goes left. It is -inf if none does, and LARGEST if all do."""
    missing_left: bool


class _Restater:
    def __init__(
        self, trees: Sequence[ForeignTree], inputs: Sequence[Input], features: Sequence[Feature]
    ) -> None:
        self._inputs, self._features = inputs, features
        index_of = {feature.name: index for index, feature in enumerate(features)}
        self._feature_of = [index_of[each.column.name] for each in inputs]
        self._seen: dict[int, Floats] = {}
        """What the estimator sees of each input: for every code of a category, or for NULL and for a number."""
        self._thresholds: dict[int, dict[float, float]] = {}
        self._builder, self._gains = FlatTreesBuilder(), np.zeros(len(features))
        self._absent: dict[int, AbsentRange] = {}
        read = np.concatenate([tree.input_index[tree.splits] for tree in trees])
        limits = np.concatenate([tree.threshold[tree.splits] for tree in trees])
        for index in np.unique(read).tolist():
            if index < 0:
                raise ValueError("a split has no column")
            self._prepare(index, np.unique(limits[read == index]))
        self._check_absent()
        for tree in trees:
            self._add(tree)

    def result(self) -> RestatedTrees:
        gains = shares_of(self._features, np.maximum(self._gains, 0))
        return RestatedTrees(self._builder.finish(), gains, list(self._absent.values()))

    def _prepare(self, index: int, limits: Floats) -> None:
        given, feature = self._inputs[index], self._features[self._feature_of[index]]
        if feature.is_category:
            self._seen[index] = seen_by_code(given, feature)
            return
        self._seen[index] = given.seen(np.array([np.nan, 0.0]))
        if given.marks_missing:
            return
        self._thresholds[index] = dict(
            zip(limits.tolist(), last_number_up_to(given, limits).tolist(), strict=True)
        )
        if given.absent:
            ends = np.array([np.nextafter(given.absent[0], -np.inf), given.absent[1]])
            below, high = last_number_up_to(given, ends).tolist()
            if below < high:
                fill = None if given.fill is None else float(given.fill)
                low = float(np.nextafter(below, np.inf))
                self._absent[self._feature_of[index]] = AbsentRange(self._feature_of[index], low, high, fill)
                if fill is None and not np.isnan(self._seen[index][0]):
                    raise unsupported(
                        f'a sparse matrix in which "{feature.name}" is imputed after it is scaled'
                    )
                self._seen[index] = np.array([np.nan, 0.0])

    def _check_absent(self) -> None:
        """A feature's NULL now stands for its absent range, which is right for only one way to read it."""
        readers = [self._feature_of[index] for index in self._seen]
        for feature in self._absent:
            if readers.count(feature) > 1:
                name = self._features[feature].name
                raise unsupported(
                    f'a model that takes zeros for missing, and reads "{name}" in two ways',
                    "Train it on a dense matrix, as ColumnTransformer(sparse_threshold=0) gives, or without add_indicator.",
                )

    def _goes_left(self, tree: ForeignTree, node: int, seen: Floats) -> Flags:
        codes = tree.left_codes.get(node)
        is_left = seen <= tree.threshold[node] if codes is None else np.isin(seen, list(codes))
        return np.where(np.isnan(seen), tree.missing_left[node], is_left)

    def _split(self, tree: ForeignTree, node: int) -> _NumberSplit | Flags:
        """Return a split on a number, or whether each code of a category goes left."""
        index = tree.input_index.item(node)
        goes_left = self._goes_left(tree, node, self._seen[index])
        if self._features[self._feature_of[index]].is_category:
            return goes_left
        if node in tree.left_codes:
            raise unsupported(
                f'a model that scales "{self._inputs[index].column.name}" and splits it as a category'
            )
        if self._inputs[index].marks_missing:
            return _NumberSplit(LARGEST if goes_left[1] else -np.inf, bool(goes_left[0]))
        return _NumberSplit(self._thresholds[index][tree.threshold.item(node)], bool(goes_left[0]))

    def _add(self, tree: ForeignTree) -> None:
        self._builder.start_tree()
        level, visits = [0], 0
        for _ in range(MAX_DEPTH + 1):
            if (visits := visits + len(level)) > len(tree.left):
                raise ValueError("a tree reaches a node twice")
            level = [child for node in level for child in self._add_node(tree, node)]
            if not level:
                return
        raise unsupported(
            f"a tree of more than {MAX_DEPTH} levels", f"Train it with a max_depth up to {MAX_DEPTH}."
        )

    def _add_node(self, tree: ForeignTree, node: int) -> list[int]:
        """Add a node, and return its children. A split that sends every row one way gives way to that child."""
        for _ in tree.left:
            left, right = tree.left.item(node), tree.right.item(node)
            if left == NO_CHILD:
                self._builder.add_leaf(tree.values[node].tolist(), max(tree.cover.item(node), MIN_COVER))
                return []
            split, feature = self._split(tree, node), self._feature_of[tree.input_index.item(node)]
            if isinstance(split, _NumberSplit):
                ways = {split.missing_left, split.threshold > -np.inf, split.threshold == LARGEST}
            else:
                ways = set(split.tolist())
            if len(ways) == 1:
                node = left if ways.pop() else right
                continue
            self._gains[feature] += tree.gain.item(node)
            if not isinstance(split, _NumberSplit):
                self._builder.add_category_split(feature, np.where(split, 0, 1).tolist())
            elif -np.inf < split.threshold < LARGEST:
                self._builder.add_number_split(feature, split.threshold, split.missing_left)
            else:  # it parts missing values from all others, and flat trees send those right
                self._builder.add_number_split(feature, None, False)
                return [right, left] if split.missing_left else [left, right]
            return [left, right]
        raise ValueError("a tree has a loop")


def restate_trees(
    trees: Sequence[ForeignTree], inputs: Sequence[Input], features: Sequence[Feature]
) -> RestatedTrees:
    if not all(np.isfinite(tree.values[tree.left == NO_CHILD]).all() for tree in trees):
        raise ValueError("a leaf's value is not a number")
    return _Restater(trees, inputs, features).result()
