"""The stored terms of an additive model."""

from itertools import pairwise

from msgspec import Struct

from indb.data.columns.feature import Feature


class StoredTerm(Struct):
    effects: list[list[float]]
    """For each output, what each cell adds to the score. Its mean over the training rows is 0."""
    margins: list[list[float]]
    """Half the width of each effect's 95% interval."""
    rows: list[int]
    spread: float
    """The standard deviation of the effect over the training rows."""

    def has_shape(self, outputs: int, cells: int) -> bool:
        lengths = {len(self.rows), *map(len, self.effects + self.margins)}
        return (
            len(self.effects) == len(self.margins) == outputs and lengths == {cells} and min(self.rows) >= 0
        )


class Curve(StoredTerm):
    """One column's term. Its cells are the column's codes: missing values, and then the levels or the intervals."""

    feature: int
    edges: list[float]

    def is_sound(self, feature: Feature, outputs: int) -> bool:
        cells = feature.other_code + 1 if feature.is_category else len(self.edges) + 2
        is_sorted = all(low < high for low, high in pairwise(self.edges))
        return is_sorted and self.has_shape(outputs, cells) and sum(self.rows) > 0


class Pair(StoredTerm):
    """The table of two columns, row after row. A cell with one training row has 0 `rows`: it learned nothing from it."""

    features: tuple[int, int]
    bins: tuple[list[int], list[int]]
    """For each of the two columns, the table's row or column for each cell of that column's curve."""

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bins[0]) + 1, max(self.bins[1]) + 1

    def is_sound(self, curves: dict[int, Curve], outputs: int) -> bool:
        for feature, bins in zip(self.features, self.bins, strict=True):
            if feature not in curves or len(bins) != len(curves[feature].rows):
                return False
            if set(bins) != set(range(len(set(bins)))):
                return False
        return self.has_shape(outputs, self.shape[0] * self.shape[1])
