"""A network in SQL: the forward pass, and a backward one that shares the score out among the columns."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.data.columns.target import Target
from indb.data.encoding import Encoding, term_value
from indb.learners.neural.network import Activation
from indb.methods.linear.scoring import EncodedRow
from indb.model.explanation import Explanation, margin_scale, pick_margin
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.weighted_sums import WeightedSums

UNMOVED = 1e-12


class ScoredNetwork:
    def __init__(
        self,
        steps: ScoringSteps,
        encoding: Encoding,
        features: Sequence[Feature],
        layers: Sequence[tuple[Floats, Floats]],
        activation: Activation,
    ) -> None:
        """Write the forward pass. Each layer is a pair of weights, (inputs, units), and biases."""
        self._steps, self._encoding, self._features = steps, encoding, features
        self._layers, self._activation = layers, activation
        columns = EncodedRow.of(steps, encoding, features, reused=True).columns
        terms = [term_value(term, columns) for term in encoding.dense_terms[1:]]
        count = len(encoding.numbers)
        self._dense = [*terms[:count], *steps.add(terms[count:])]
        self._codes = [columns[category.column] for category in encoding.categories]
        weights, biases = layers[0]
        self._tables, self._mean_levels = [], []
        for category, span in zip(encoding.categories, encoding.spans(), strict=True):
            own = weights[span.start - 1 : span.stop - 1]
            self._mean_levels.append(np.array(category.shares) @ own)
            # A level that training did not see acts as the average one.
            codes = features[category.feature].other_code + 1
            self._tables.append(np.tile(self._mean_levels[-1], (codes, 1)))
            self._tables[-1][category.codes] = own
        first = WeightedSums(self._dense, weights[: len(terms)], biases, self._codes, self._tables)
        sums = steps.dialect.weighted_sums(first, steps.add)
        self._hidden: list[tuple[list[q.Expr], list[q.Expr]]] = []
        """Each hidden layer's sums and outputs."""
        for weights, biases in layers[1:]:
            sums = steps.add(sums) if steps.with_effects else sums
            self._hidden.append((sums, steps.add(map(activation.sql, sums))))
            sums = self._times(self._hidden[-1][1], weights, biases)
        self.scores = sums

    def _times(self, values: Sequence[q.Expr], weights: Floats, biases: Floats | None = None) -> list[q.Expr]:
        sums = WeightedSums(values, weights, np.zeros(weights.shape[1]) if biases is None else biases)
        return self._steps.dialect.weighted_sums(sums, self._steps.add)

    def _average_row(self, means: Floats) -> tuple[list[tuple[Floats, Floats]], Floats]:
        """Return each hidden layer's sums and outputs, and the scores, when every input is at its mean."""
        weights, biases = self._layers[0]
        sums, hidden = means @ weights[: len(means)] + biases + sum(self._mean_levels), []
        for weights, biases in self._layers[1:]:
            hidden.append((sums, self._activation.of(sums.copy())))
            sums = hidden[-1][1] @ weights + biases
        return hidden, sums

    def explain(self, target: Target, means: Floats) -> Explanation:
        return Explanation(
            margin_scale(target),
            lambda chosen: pick_margin(chosen, self._average_row(means)[1].tolist(), target),
            lambda chosen: self._contributions(chosen, target, means),
        )

    def _contributions(self, chosen: q.Expr, target: Target, means: Floats) -> dict[str, q.Expr]:
        """Apply DeepLIFT's rescale rule: backpropagate with each unit's slope taken along the line from the average row
        to this one. The contributions then add up exactly to the difference between the two rows' scores."""
        steps, lookup, last = self._steps, self._steps.dialect.lookup, self._layers[-1][0]
        if target.classes == 2:
            last = last * np.where(np.arange(2) == target.positive, 1.0, -1.0)
        above = [lookup(chosen, own) if len(own) > 1 else q.literal(own[0]) for own in last.tolist()]
        average, _ = self._average_row(means)
        for layer in reversed(range(len(self._hidden))):
            units = zip(above, *self._hidden[layer], *(each.tolist() for each in average[layer]), strict=True)
            slopes = steps.add(q.mul(slope, _secant(*points)) for slope, *points in units)
            weights = self._layers[layer][0][: None if layer else len(means)]
            above = self._times(slopes, weights.T) if len(weights) else []

        parts: list[list[q.Expr]] = [[] for _ in self._features]
        dense = zip(self._encoding.dense_terms[1:], self._dense, means.tolist(), above, strict=True)
        for [factor], value, mean, slope in dense:
            parts[factor.feature].append(q.mul(slope, q.sub(value, mean)))
        categories = zip(self._encoding.categories, self._codes, self._tables, self._mean_levels, strict=True)
        for category, code, table, level in categories:
            moves = zip(slopes, (table - level).T.tolist(), strict=True)
            parts[category.feature] += [q.mul(slope, lookup(code, move)) for slope, move in moves]
        return {feature.name: q.total(each) for feature, each in zip(self._features, parts, strict=True)}


def _secant(total: q.Expr, output: q.Expr, average_total: float, average_output: float) -> q.Expr:
    run = q.sub(total, average_total)
    return q.when(q.gt(q.call("ABS", run), UNMOVED), q.div(q.sub(output, average_output), run), 0.0)
