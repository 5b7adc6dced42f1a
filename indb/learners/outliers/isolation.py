"""The isolation forest of Liu, Ting and Zhou: random trees, in which an odd row is soon alone in its leaf."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from indb.core.arrays import Flags, Floats, Integers
from indb.core.sections import counted
from indb.data.columns.feature import Feature
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch
from indb.methods.flat_trees.building import FlatTreesBuilder
from indb.methods.flat_trees.forms import LARGE_TABLE, find_leaves
from indb.methods.flat_trees.leaves import ReachedLeaves
from indb.methods.flat_trees.trees import LEAF, FlatTrees
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

GRID_STEP = 1 / 16
"""Thresholds lie on a grid of the encoded value, so there are few different ones, and none is a row's value."""
GRID_OFFSET = 0.382
"""This shift, in steps, keeps the grid off round values, where rounding would decide a row's side."""


class ForestShape(NamedTuple):
    trees: int
    rows_per_tree: int


class Forest(Struct):
    trees: FlatTrees
    """A leaf's value is its path length: its depth, plus the splits that its rows would still need."""
    rows_per_tree: int
    large_tables: bool = False
    """Whether it was trained on many rows, in which case its stored SQL is written to score many."""

    def __str__(self) -> str:
        return counted(len(self.trees.roots), "tree")

    def check(self, features: Sequence[Feature]) -> None:
        self.trees.check(features, 1)
        if self.rows_per_tree < 2:
            raise ValueError("the trees have too few rows")

    def leaves(self, steps: ScoringSteps, features: Sequence[Feature]) -> ReachedLeaves:
        return find_leaves(steps, self.trees, features, self.large_tables)

    def score(self, leaves: ReachedLeaves) -> q.Expr:
        """Return the anomaly score, from 0 to 1. It is 0.5 if a row's paths are as long as in a random search tree."""
        count = len(self.trees.roots)
        [length] = leaves.sum_values([(range(count), 0)])
        exponent = q.div(q.cast(length, "DOUBLE"), -count * mean_path_length(self.rows_per_tree))
        return q.call("POWER", 2.0, exponent)


def mean_path_length(rows: int) -> float:
    """Return how many random splits it takes, on average, to isolate one of this many rows."""
    return 2 * sum(1 / count for count in range(2, rows + 1))


def grow_forest(
    sample: EncodedBatch,
    encoding: Encoding,
    features: Sequence[Feature],
    table_rows: int,
    shape: ForestShape,
    random: np.random.Generator,
) -> Forest:
    size, weight = min(shape.rows_per_tree, len(sample)), sample.weight
    if weight.min() == weight.max():
        drawn = np.array([random.choice(len(sample), size, replace=False) for _ in range(shape.trees)])
    else:
        drawn = random.choice(len(sample), (shape.trees, size), p=weight / weight.sum())
    used, positions = np.unique(drawn, return_inverse=True)
    grower = _Grower(_Cells.of(sample.take(used), encoding, features), features, size, random)
    for rows in positions.reshape(drawn.shape):
        grower.add_tree(rows)
    return Forest(grower.finish(encoding), size, table_rows >= LARGE_TABLE)


@dataclass(frozen=True)
class _Cells:
    """The sampled rows with their numbers rounded to the grid, which is how the trees see them."""

    values: Floats
    """Shape (rows, features): a category's code, or a number's cell of the grid, which is NaN if it is missing."""
    is_category: Flags

    @classmethod
    def of(cls, rows: EncodedBatch, encoding: Encoding, features: Sequence[Feature]) -> "_Cells":
        values, flags = np.empty((len(rows), len(features))), iter(rows.dense[1 + len(encoding.numbers) :])
        for number, encoded in zip(encoding.numbers, rows.dense[1:], strict=False):
            cells = np.floor(encoded / GRID_STEP - GRID_OFFSET)
            values[:, number.feature] = (
                np.where(next(flags), np.nan, cells) if number.missing_share else cells
            )
        codes = np.array([code for category in encoding.categories for code in category.codes])
        for category, slots in zip(encoding.categories, rows.slots.T, strict=True):
            values[:, category.feature] = codes[slots]
        return cls(values, np.array([feature.is_category for feature in features]))


class _Grower:
    def __init__(
        self, cells: _Cells, features: Sequence[Feature], size: int, random: np.random.Generator
    ) -> None:
        self._cells, self._features, self._size, self._random = cells, features, size, random
        self._max_depth = math.ceil(math.log2(size))
        self._path_lengths = [mean_path_length(rows) for rows in range(size + 1)]
        self._builder = FlatTreesBuilder()
        """Until `finish`, a threshold is the last cell of the grid that goes left."""

    def add_tree(self, rows: Integers) -> None:
        self._builder.start_tree()
        nodes = [(rows, 0)]
        for rows, depth in nodes:  # the list grows by each split's children
            feature = self._varying_feature(rows) if depth < self._max_depth and len(rows) > 1 else LEAF
            if feature == LEAF:
                length = round(float(depth + self._path_lengths[len(rows)]), 4)
                self._builder.add_leaf([length], cover=max(round(1000 * len(rows) / self._size), 1))
            else:
                split = self._split_category if self._cells.is_category[feature] else self._split_number
                goes_right = split(feature, self._cells.values[rows, feature])
                nodes += [(rows[~goes_right], depth + 1), (rows[goes_right], depth + 1)]

    def _varying_feature(self, rows: Integers) -> int:
        """Choose a random feature in which the rows differ, or return LEAF if there is none."""
        values = self._cells.values[rows]
        is_missing = np.isnan(values)
        varying = np.flatnonzero(((values != values[0]) & ~(is_missing & is_missing[0])).any(axis=0))
        return int(varying[int(self._random.random() * len(varying))]) if len(varying) else LEAF

    def _split_number(self, feature: int, cells: Floats) -> Flags:
        """Add a split on a number, and return which rows go right.

        If some rows lack the value, half of the splits set those apart. Otherwise they follow the majority.
        """
        is_missing = np.isnan(cells)
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
        if low == high or (is_missing.any() and self._random.random() < 0.5):
            self._builder.add_number_split(feature, None, missing_left=False)
            return is_missing
        last_left = low + int(self._random.random() * (high - low))
        goes_right = cells > last_left
        missing_left = 2 * np.count_nonzero(goes_right) <= len(cells) - np.count_nonzero(is_missing)
        self._builder.add_number_split(feature, last_left, bool(missing_left))
        return np.asarray(goes_right if missing_left else goes_right | is_missing)

    def _split_category(self, feature: int, values: Floats) -> Flags:
        """Add a split on a category, and return which rows go right. A level that they lack follows the minority."""
        codes = values.astype(np.int64)
        present = self._random.permutation(np.unique(codes))
        count = self._random.integers(1, len(present))
        routes = np.zeros(self._features[feature].other_code + 1, dtype=np.uint8)
        routes[present[:count]] = 1
        goes_right = routes[codes] == 1
        if 2 * np.count_nonzero(goes_right) < len(codes):
            routes[:] = 1
            routes[present[count:]] = 0
        self._builder.add_category_split(feature, routes.tolist())
        return np.asarray(goes_right)

    def finish(self, encoding: Encoding) -> FlatTrees:
        """Return the trees, with their thresholds in the columns' own units."""
        trees = self._builder.finish()
        on_number = ~trees.nodes.is_leaf & ~self._cells.is_category[trees.nodes.feature]
        cells, features = trees.nodes.threshold[on_number], trees.nodes.feature[on_number]
        thresholds = np.full(len(cells), None)
        for number in encoding.numbers:
            is_own = (features == number.feature) & np.isfinite(cells)
            thresholds[is_own] = number.decode((cells[is_own] + 1 + GRID_OFFSET) * GRID_STEP).tolist()
        return structs.replace(trees, threshold=thresholds.tolist())
