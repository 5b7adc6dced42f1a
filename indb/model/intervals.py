"""Prediction intervals, by split conformal prediction with errors scaled to each row's difficulty."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from indb.core.errors import DataError
from indb.data.columns.feature import Feature
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect


class ErrorScale(Struct, omit_defaults=True):
    """How many times larger errors are in each bin of a column, or of the prediction."""

    feature: str | None
    edges: list[float]
    """The edges between a number's bins. A category has none, because its codes are its bins."""
    factors: list[float] = []

    def code(self, features: Sequence[Feature], prediction: q.Expr, dialect: Dialect) -> q.Expr:
        feature = next((each.as_input() for each in features if each.name == self.feature), None)
        if feature and feature.is_category:
            return feature.code(dialect)
        number = feature.raw_number(dialect) if feature else prediction
        return Dialect.bin_code(dialect, number, np.array(self.edges))

    def codes(self, features: Sequence[Feature]) -> int:
        categories = {each.name: each for each in features if each.is_category}
        return categories[self.feature].other_code + 1 if self.feature in categories else len(self.edges) + 2


class ErrorSizes(Struct):
    """The distribution of a regression's errors on held-out rows."""

    rows: int
    """The number of calibration rows. They were used neither for the model nor for the scales."""
    ranks: list[int]
    sizes: list[float]
    """The scaled error at each of the `ranks`. The smallest error has rank 1."""
    scales: list[ErrorScale] = []
    is_never_negative: bool = False
    is_signed: bool = False
    """Whether the errors keep their signs, so that the two sides of an interval may differ in width."""

    def check(self, features: Sequence[Feature]) -> None:
        names = {None, *(each.name for each in features)}
        fits = all(
            each.feature in names and len(each.factors) == each.codes(features) for each in self.scales
        )
        if not fits or len(self.ranks) != len(self.sizes) or max(self.ranks, default=0) > self.rows:
            raise ValueError("the sizes of its errors do not fit the model")

    def shareable(self) -> "ErrorSizes":
        """Return a copy without the extreme errors, each of which belongs to a single row."""
        inner = slice(int(self.is_signed), -1)
        return structs.replace(self, ranks=self.ranks[inner], sizes=self.sizes[inner])

    def bounds(self, level: float) -> tuple[float, float]:
        """Return two scaled errors between which a new row's error lies, with at least this probability."""
        last = max(self.ranks, default=0)
        if self.is_signed:
            missed = math.floor(round((self.rows + 1) * (1 - level) / 2, 9))
            if self.ranks and self.ranks[0] <= missed and self.rows + 1 - missed <= last:
                low = bisect_right(self.ranks, missed) - 1
                high = bisect_left(self.ranks, self.rows + 1 - missed)
                return self.sizes[low], self.sizes[high]
        rank = math.ceil(round((self.rows + 1) * level, 9))
        if rank > last or (self.is_signed and last < self.rows):
            needed = max(math.ceil(round(level / (1 - level), 9)), self.rows + 1)
            raise DataError(
                f"An interval of {level:g} needs {needed:,} rows to calibrate on, and this model had {self.rows:,}.",
                "Ask for a lower level, or fit with a larger --holdout.",
            )
        # With too few rows to give each side its share, the largest error of either sign serves for both.
        reach = (
            max(-self.sizes[0], self.sizes[-1])
            if self.is_signed
            else self.sizes[bisect_left(self.ranks, rank)]
        )
        return -reach, reach

    def columns(
        self, steps: ScoringSteps, features: Sequence[Feature], prediction: q.Expr, level: float
    ) -> dict[str, q.Expr]:
        dialect, (below, above) = steps.dialect, self.bounds(level)
        bins = (each.code(features, prediction, dialect) for each in self.scales)
        codes = steps.add(bins, name="error_bin")
        reaches = [q.literal(below), q.literal(above)]
        for code, scale in zip(codes, self.scales, strict=True):
            reaches = [q.mul(reach, dialect.lookup(code, scale.factors)) for reach in reaches]
        reaches = steps.add((q.cast(reach, "DOUBLE") for reach in reaches), name="interval")
        low, high = (q.add(prediction, reach) for reach in reaches)
        if self.is_never_negative and self.is_signed:
            low, high = q.greatest(low, 0.0), q.greatest(high, 0.0)
        elif self.is_never_negative:
            low = q.greatest(low, q.least(prediction, 0.0))
        return {"prediction_low": low, "prediction_high": high}
