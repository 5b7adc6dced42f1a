"""Linear models in SQL: a row's score, and each column's contribution to it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.data.columns.target import Target
from indb.data.encoding import Category, Encoding, Factor, term_value
from indb.model.explanation import Explanation, explain_margins
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.weighted_sums import WeightedSums


@dataclass(frozen=True)
class EncodedRow:
    """A row's encoded vector, as SQL."""

    encoding: Encoding
    features: Sequence[Feature]
    columns: Mapping[str, q.Expr]
    dialect: Dialect
    model: q.Expr | None = None
    """The index of the row's own model, if there are several. Weights then have the shape (models, terms)."""

    @classmethod
    def of(
        cls, steps: ScoringSteps, encoding: Encoding, features: Sequence[Feature], reused: bool
    ) -> "EncodedRow":
        """Encode the row. Numbers get helper columns only if they are `reused`, because engines limit a query's columns."""
        values = encoding.value_columns(features, steps.dialect)
        stored = encoding.code_columns(features, steps.dialect) | (values if reused else {})
        columns = values | dict(zip(stored, steps.add(stored.values()), strict=True))
        return cls(encoding, features, columns, steps.dialect)

    def score(self, weights: Floats) -> q.Expr:
        """Return the dot product of the row's vector and weights of the shape (terms,)."""
        dense = list(zip(self.encoding.dense_terms, weights.T, strict=False))[1:]
        parts = [q.mul(self.own(each), term_value(term, self.columns)) for term, each in dense if each.any()]
        for category, by_code, _ in self._level_weights(weights):
            if by_code.any():
                parts.append(self._by_code(category, by_code))
        return q.total([self.own(weights[..., 0]), *parts])

    def scores(self, steps: ScoringSteps, weights: Floats) -> list[q.Expr]:
        """Return the `score` for each row of weights of the shape (outputs, terms), in the engine's quickest form."""
        terms = self.encoding.dense_terms
        numbers = [term_value(term, self.columns) for term in terms[1:]]
        codes = [self.columns[category.column] for category in self.encoding.categories]
        tables = [by_code.T for _, by_code, _ in self._level_weights(weights)]
        sums = WeightedSums(numbers, weights[:, 1 : len(terms)].T, weights[:, 0], codes, tables)
        return self.dialect.weighted_sums(sums, steps.add)

    def base(self, weights: Floats) -> q.Value:
        """Return the score of an average row, whose every factor is at its training mean."""
        return self.own(weights @ self.encoding.term_means())

    def contributions(self, weights: Floats) -> list[q.Expr]:
        """Return how far each feature moves the score from the base. A product is shared equally by its factors."""
        means = self.encoding.means()
        parts: list[list[q.Expr]] = [[] for _ in self.features]
        for term, weight in zip(self.encoding.dense_terms, weights.T, strict=False):
            moved = q.sub(term_value(term, self.columns), float(math.prod(means[factor] for factor in term)))
            for factor in term:
                parts[factor.feature].append(q.mul(self.own(weight / len(term)), moved))
        for category, by_code, mean in self._level_weights(weights):
            parts[category.feature].append(self._by_code(category, by_code - mean))
        return [q.total(each) for each in parts]

    def explain(self, weights: Floats, target: Target) -> Explanation:
        """Explain the margins of a linear model. `weights` has an item for each margin."""
        bases, parts = lambda: [*map(self.base, weights)], lambda: map(self.contributions, weights)
        return explain_margins(target, self.features, bases, parts)

    def own(self, values: Floats) -> q.Value:
        """Return the single value, or with several models the value of the row's model."""
        return float(values) if self.model is None else self.dialect.lookup(self.model, values.tolist())

    def _by_code(self, category: Category, values: Floats) -> q.Expr:
        code = self.columns[category.column]
        index = code if self.model is None else q.add(q.mul(self.model, values.shape[-1]), code)
        return self.dialect.lookup(index, values.ravel().tolist())

    def _level_weights(self, weights: Floats) -> Iterator[tuple[Category, Floats, Floats]]:
        """Yield each category, its weight for every code, and the mean weight, which unseen codes get."""
        for category, span in zip(self.encoding.categories, self.encoding.spans(), strict=True):
            mean = (weights[..., span] @ category.shares)[..., None]
            by_code = np.repeat(mean, self.features[category.feature].other_code + 1, axis=-1)
            by_code[..., category.codes] = weights[..., span]
            yield category, by_code, mean


def output_labels(target: Target) -> list[str | None]:
    """Return the class that each output scores: all of three or more, the positive one of two, None for a number."""
    labels = [level_text(label) for label in target.labels]
    return [*labels] if len(labels) > 2 else [labels[target.positive] if labels else None]


def importance(encoding: Encoding, features: Sequence[Feature], weights: Floats) -> dict[str, float]:
    """Return each column's share of the spread of the contributions, treating its terms as independent. The weights
    have the shape (outputs, terms)."""
    squares = {factor: mean for factor, mean in encoding.means().items() if factor.code is not None}
    for number in encoding.numbers:
        deviation = number.usual_deviation or number.deviation
        squares[Factor(number.feature)] = (deviation / number.scale) ** 2 * (1 - number.missing_share)
    variances = np.zeros(len(features))
    for term, weight in zip(encoding.dense_terms, weights.T, strict=False):
        for factor in term:
            mean_square = math.prod(squares[each] for each in term)
            variances[factor.feature] += weight @ weight * mean_square / len(term)
    for category, span in zip(encoding.categories, encoding.spans(), strict=True):
        moves = weights[:, span] - (weights[:, span] @ category.shares)[:, None]
        variances[category.feature] += (moves**2 @ category.shares).sum()
    return shares_of(features, np.sqrt(variances))


def shares_of(features: Sequence[Feature], sizes: Floats) -> dict[str, float]:
    total = float(sizes.sum()) or 1.0
    return {feature.name: size / total for feature, size in zip(features, sizes.tolist(), strict=True)}
