"""The encoding of features as a vector of numbers, for every method that weighs or compares numbers.

The vector holds a constant 1, the scaled numbers, their missing flags, any products, and last the one-hot categories.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.tails import Bend, Fence
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

FARTHEST = 1e9
"""Values are clipped to this many standard deviations from their mean, so that every score is finite."""
LARGEST = sys.float_info.max


class Factor(NamedTuple):
    """A factor of a term: a number's scaled value or, if `code` is set, 1 where the feature has that code."""

    feature: int
    code: int | None = None

    @property
    def column(self) -> str:
        return f"{'value' if self.code is None else 'code'}{self.feature}"


Term = tuple[Factor, ...]
"""One element of the vector, which is the product of its factors."""


class Number(Struct, omit_defaults=True):
    """A numeric column, encoded as (value - centre) / scale, with the mean in place of a missing value.

    The value has first passed the fences, and then the logarithm or the bend. The centre, scale, mean and
    deviation are those of the result, so only `decode` leads back to the column's own units.
    """

    feature: int
    centre: float
    scale: float
    mean: float
    deviation: float
    missing_share: float = 0.0
    log: bool = False
    """Whether the column's logarithm is taken. A value that has no logarithm counts as missing."""
    bend: Bend | None = None
    low_fence: Fence | None = None
    high_fence: Fence | None = None
    usual_deviation: float | None = None
    """What stands in for `deviation` in a column's importance, if a few far rows swell it."""

    @property
    def encoded_mean(self) -> float:
        return (self.mean - self.centre) / self.scale

    def is_present(self, raw: q.Expr) -> q.Expr:
        # NaN sorts above infinity, so both fall outside.
        return q.between(raw, sys.float_info.min if self.log else -LARGEST, LARGEST)

    def encoded(self, raw: q.Expr) -> q.Expr:
        """Return the encoded value as SQL. `encode` does the same for arrays."""
        if self.log:
            scaled = q.div(q.sub(q.call("LN", raw), self.centre), self.scale)
            return q.when(self.is_present(raw), scaled, self.encoded_mean)
        low, high = self._bounds()
        start, end = (self.bend.low, self.bend.high) if self.bend else (low.limit, high.limit)
        start, end = max(start, low.limit), min(end, high.limit)
        branches = [(q.between(raw, start, end), q.div(q.sub(raw, self.centre), self.scale))]
        if self.bend and low.limit < start:
            branches.append((q.between(raw, low.limit, start), self._bent(q.sub(start, raw), start, -1.0)))
        if self.bend and end < high.limit:
            branches.append((q.between(raw, end, high.limit), self._bent(q.sub(raw, end), end, 1.0)))
        below, above = self._scaled(np.array([low.stand_in, high.stand_in])).tolist()
        stand_in = q.when(q.lt(raw, low.limit), below, above)
        return q.case([*branches, (self.is_present(raw), stand_in)], self.encoded_mean)

    def encode(self, values: Floats) -> Floats:
        """Encode an array of values, in which NaN stands for a missing one."""
        if self.log:
            values = np.log(np.where(values >= sys.float_info.min, values, np.nan))
            return np.where(np.isfinite(values), (values - self.centre) / self.scale, self.encoded_mean)
        low, high = self._bounds()
        held = np.select([values < low.limit, values > high.limit], [low.stand_in, high.stand_in], values)
        return np.where(np.isfinite(values), self._scaled(held), self.encoded_mean)

    def decode(self, encoded: Floats) -> Floats:
        """Convert encoded values back to the column's units. A value beyond a fence comes back as its stand-in."""
        values = encoded * self.scale + self.centre
        return np.exp(values) if self.log else self.bend.undo(values) if self.bend else values

    def _bounds(self) -> tuple[Fence, Fence]:
        """Return the low and high fences. A side without one gets the limit that keeps scores finite."""
        reach = FARTHEST * (self.deviation or self.scale)
        low, high = max(self.mean - reach, -LARGEST / 4), min(self.mean + reach, LARGEST / 4)
        return self.low_fence or Fence(low, low), self.high_fence or Fence(high, high)

    def _scaled(self, values: Floats) -> Floats:
        if self.bend is None:
            return (values - self.centre) / self.scale
        inside, unit = np.clip(values, self.bend.low, self.bend.high), self.bend.unit
        return (inside - self.centre) / self.scale + unit / self.scale * np.arcsinh((values - inside) / unit)

    def _bent(self, distance: q.Expr, end: float, sign: float) -> q.Expr:
        """Encode a value that lies `distance` beyond one end of the bend. Some engines lack asinh, so it is spelled
        out."""
        assert self.bend
        units = q.div(distance, self.bend.unit)
        asinh = q.call("LN", q.add(units, q.call("POWER", q.add(q.mul(units, units), 1.0), 0.5)))
        return q.add((end - self.centre) / self.scale, q.mul(sign * self.bend.unit / self.scale, asinh))


class Category(Struct):
    feature: int
    codes: list[int]
    """The codes seen in training, each of which has a term in the vector. The first is the reference level."""
    shares: list[float]

    @property
    def column(self) -> str:
        return Factor(self.feature, MISSING).column


class Encoding(Struct):
    numbers: list[Number]
    categories: list[Category]
    products: list[list[Factor]] = []

    @property
    def dense_terms(self) -> list[Term]:
        """All terms except the one-hot categories."""
        values = [(Factor(number.feature),) for number in self.numbers]
        flags = [(Factor(number.feature, MISSING),) for number in self.numbers if number.missing_share]
        return [(), *values, *flags, *map(tuple, self.products)]

    @property
    def terms(self) -> list[Term]:
        levels = [(Factor(each.feature, code),) for each in self.categories for code in each.codes]
        return [*self.dense_terms, *levels]

    @property
    def width(self) -> int:
        return len(self.dense_terms) + sum(len(category.codes) for category in self.categories)

    def spans(self) -> list[slice]:
        """Return the slice of the vector that each category fills."""
        spans, start = [], len(self.dense_terms)
        for category in self.categories:
            spans.append(slice(start, start + len(category.codes)))
            start += len(category.codes)
        return spans

    def means(self) -> dict[Factor, float]:
        """Return each factor's mean over the training rows."""
        means = {Factor(number.feature): number.encoded_mean for number in self.numbers}
        means |= {Factor(number.feature, MISSING): number.missing_share for number in self.numbers}
        for each in self.categories:
            means.update(zip((Factor(each.feature, code) for code in each.codes), each.shares, strict=True))
        return means

    def term_means(self) -> Floats:
        """Return the encoded vector of an average row."""
        means = self.means()
        return np.array([math.prod(means[factor] for factor in term) for term in self.terms], dtype=float)

    def value_columns(self, features: Sequence[Feature], dialect: Dialect) -> dict[str, q.Expr]:
        return {
            Factor(number.feature).column: number.encoded(features[number.feature].raw_number(dialect))
            for number in self.numbers
        }

    def code_columns(self, features: Sequence[Feature], dialect: Dialect) -> dict[str, q.Expr]:
        """Return the SQL for the codes of the categories, and of the numbers that have a missing flag."""
        codes = {
            each.feature: q.when(each.is_present(features[each.feature].raw_number(dialect)), 1, MISSING)
            for each in self.numbers
            if each.missing_share
        }
        codes |= {each.feature: features[each.feature].code(dialect) for each in self.categories}
        return {Factor(feature, MISSING).column: code for feature, code in codes.items()}

    def check(self, features: Sequence[Feature]) -> None:
        """Raise ValueError unless this is an encoding of these features."""
        roles = [(each.feature, False) for each in self.numbers]
        roles += [(each.feature, True) for each in self.categories]
        if sorted(roles) != [(index, feature.is_category) for index, feature in enumerate(features)]:
            raise ValueError("the encoding does not match the features")
        if any(each.scale <= 0 or each.deviation < 0 for each in self.numbers):
            raise ValueError("a scale is not positive")
        bends = [each.bend for each in self.numbers if each.bend]
        if any(bend.unit <= 0 or bend.low > bend.high for bend in bends):
            raise ValueError("a bend is malformed")
        for each in self.categories:
            known = set(range(features[each.feature].other_code + 1))
            if not each.codes or not len(known & set(each.codes)) == len(each.codes) == len(each.shares):
                raise ValueError("a category's codes do not match its levels")
        terms = set(self.terms)
        for product in self.products:
            lower = [tuple(product[:index] + product[index + 1 :]) for index in range(len(product))]
            if len(product) < 2 or not terms.issuperset(lower):
                raise ValueError("a product lacks its factors")


def term_value(term: Term, columns: Mapping[str, q.Expr]) -> q.Expr:
    """Return the SQL for a term, given the SQL for its factors' columns."""
    values = [
        columns[each.column] if each.code is None else q.when(q.eq(columns[each.column], each.code), 1.0, 0.0)
        for each in term
    ]
    return reduce(q.mul, values) if values else q.literal(1.0)
