"""The decision rule, which turns a predictor's output into true probabilities, and those into a class.

Each step is written twice with the same operations: as SQL for scoring rows, and in Python for describing a model.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

from indb.data.columns.feature import Feature
from indb.model.explanation import Explanation, linked, pick_output, unlinked
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

MAX_COST = 1e100
MIN_POWER, MAX_POWER = 0.05, 5.0
MIN_OUTPUT = 1e-30
"""The floor for an output that is raised to a power."""


class CostColumn(Struct):
    """A column that some costs are multiples of."""

    feature: Feature
    factors: list[list[float]]
    """The multiple for each cost, laid out like the costs. It is 0 where a cost does not come from this column."""
    mean: float = 1.0
    """The column's mean in training, which stands in for a missing value."""

    def known_value(self, dialect: Dialect) -> q.Expr:
        value = self.feature.as_input().number(dialect)
        return q.when(q.le(q.call("ABS", value), MAX_COST), value)

    def value(self, dialect: Dialect) -> q.Expr:
        return q.coalesce(self.known_value(dialect), self.mean)


class DecisionRule(Struct, omit_defaults=True):
    """How a class is chosen. By default the likeliest class wins. Each list is in the order of the labels."""

    scales: list[float] = []
    """Factors that undo resampling, or bring in the population's class rates."""
    smoothing: float = 0.0
    """An amount added before scaling, because no factor could move a probability of exactly 0 or 1."""
    power: float = 1.0
    """The power that outputs are raised to before scaling. Below 1, it makes an overconfident model less sure."""
    weights: list[float] = []
    """The class with the greatest weight times probability wins."""
    costs: list[list[float]] = []
    """The cost for each actual class (row) and predicted class (column). The lowest expected cost wins."""
    cost_columns: list[CostColumn] = []
    """The columns that costs are multiples of. `costs` and `apply` then describe a row that has each column's mean."""
    threshold: float | None = None
    """The class `positive` wins exactly when its probability reaches this."""
    positive: int = 0
    points: float | None = None
    """The cutoff in a scorecard's points that the threshold stands for, if it was given that way."""

    def check(self, classes: int) -> None:
        sizes = {len(self.scales), len(self.weights), len(self.costs)} - {0} | set(map(len, self.costs))
        for column in self.cost_columns:
            sizes |= {len(self.costs), len(column.factors), *map(len, column.factors)}
        if sizes - {classes} or (self.threshold is not None and not 0 <= self.positive < classes):
            raise ValueError("the decision rule does not fit the classes")
        if min(self.scales, default=1) <= 0 or not MIN_POWER <= self.power <= MAX_POWER:
            raise ValueError("the decision rule's rescaling is out of range")

    def _raised(self, output: q.Expr) -> q.Expr:
        smoothed = q.add(output, self.smoothing)
        if self.power == 1:
            return smoothed
        return q.call("EXP", q.mul(q.call("LN", q.greatest(smoothed, MIN_OUTPUT)), self.power))

    def probabilities(self, steps: ScoringSteps, outputs: Sequence[q.Expr]) -> list[q.Expr]:
        if not self.scales:
            return list(outputs)
        scaled = steps.add(map(q.mul, map(self._raised, outputs), self.scales), name="scaled")
        [total] = steps.add([q.total(scaled)], name="total")
        return steps.add((q.div(each, total) for each in scaled), name="probability")

    def explain(
        self, steps: ScoringSteps, explanation: Explanation, outputs: Sequence[q.Expr]
    ) -> Explanation:
        """Turn the explanation of a predictor's outputs into one of the rescaled `probabilities`."""
        if not self.scales or explanation.scale == "decision":
            return explanation
        logs = [math.log(each) for each in self.scales]
        if len(logs) > 2:
            inputs = self._smoothed_logs(steps, explanation, outputs).stretched(self.power)
            return inputs.shifted(lambda chosen: pick_output(chosen, logs))
        if explanation.scale == "log_odds" and not self.smoothing:
            shifts = [logs[0] - logs[1], logs[1] - logs[0]]
            return explanation.stretched(self.power).shifted(lambda chosen: pick_output(chosen, shifts))

        def rescaled(chosen: q.Expr, score: q.Expr) -> q.Expr:
            [output] = steps.add([unlinked(score, explanation.link)], name="effect")
            own = q.mul(self._raised(output), pick_output(chosen, self.scales))
            other = q.mul(self._raised(q.sub(1.0, output)), pick_output(chosen, self.scales[::-1]))
            own, other = steps.add([own, other], name="effect")
            return linked(q.div(own, q.add(own, other)), explanation.link)

        return explanation.transformed(steps, explanation.scale, rescaled)

    def _smoothed_logs(
        self, steps: ScoringSteps, explanation: Explanation, outputs: Sequence[q.Expr]
    ) -> Explanation:
        """Explain the logarithms of the smoothed outputs, as inputs to a softmax."""
        if explanation.scale == "probability":
            return explanation.transformed(
                steps, "softmax_input", lambda _, output: linked(q.add(output, self.smoothing), "log")
            )

        def smoothing(chosen: q.Expr) -> q.Expr:
            output = q.greatest(pick_output(chosen, outputs), MIN_OUTPUT)
            return q.call("LN", q.add(1.0, q.div(self.smoothing, output)))

        return explanation.on_scale(steps, "softmax_input").shifted(smoothing)

    def row_costs(self, values: Sequence[q.Expr]) -> list[list[q.Value]]:
        """Return the cost matrix for a row, given its `value` of each cost column."""
        costs: list[list[q.Value]] = [[*row] for row in self.costs]
        for column, value in zip(self.cost_columns, values, strict=True):
            for row, factors in zip(costs, column.factors, strict=True):
                by_cell = zip(row, factors, strict=True)
                row[:] = [q.mul(factor, value) if factor else cost for cost, factor in by_cell]
        return costs

    def choose(self, steps: ScoringSteps, probabilities: Sequence[q.Expr]) -> q.Expr:
        """Return the SQL for the index of the chosen class. A tie goes to the first label."""
        merits = list(probabilities)
        if self.cost_columns:
            values = steps.add(column.value(steps.dialect) for column in self.cost_columns)
            expected = (map(q.mul, probabilities, each) for each in zip(*self.row_costs(values), strict=True))
            merits = steps.add((q.sub(0.0, q.total(each)) for each in expected), name="merit")
        elif terms := self._merit_terms():
            sums = (q.total(q.mul(probabilities[index], factor) for index, factor in each) for each in terms)
            merits = steps.add(sums, name="merit")
        indexes = self._contenders(len(merits))
        [best] = steps.add([q.greatest(*(merits[index] for index in indexes))], name="best")
        branches = [(q.ge(merits[index], best), index) for index in indexes]
        if self.threshold is not None:
            branches.insert(0, (q.ge(probabilities[self.positive], self.threshold), self.positive))
        return q.case(branches, indexes[0])

    def apply(self, outputs: Sequence[float]) -> tuple[int, list[float]]:
        """Return the chosen class's index and the true probabilities, for one output such as a leaf's."""
        probabilities = list(outputs)
        if self.scales:
            raised = [each + self.smoothing for each in outputs]
            if self.power != 1:
                raised = [max(each, MIN_OUTPUT) ** self.power for each in raised]
            scaled = [each * factor for each, factor in zip(raised, self.scales, strict=True)]
            probabilities = [each / sum(scaled) for each in scaled]
        if self.threshold is not None and probabilities[self.positive] >= self.threshold:
            return self.positive, probabilities
        terms = self._merit_terms()
        expected = [sum(probabilities[index] * factor for index, factor in each) for each in terms]
        merits = expected or probabilities
        return max(self._contenders(len(merits)), key=merits.__getitem__), probabilities

    def _merit_terms(self) -> list[list[tuple[int, float]]]:
        """Return for each class the terms of the merit of choosing it, each as a probability's index and a factor."""
        if self.costs:
            return [
                [(actual, -row[predicted]) for actual, row in enumerate(self.costs) if row[predicted]]
                for predicted in range(len(self.costs))
            ]
        return [[term] for term in enumerate(self.weights)]

    def _contenders(self, classes: int) -> list[int]:
        return [index for index in range(classes) if self.threshold is None or index != self.positive]
