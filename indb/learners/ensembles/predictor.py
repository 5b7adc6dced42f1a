"""Forests and boosted trees as models."""

from collections.abc import Sequence
from typing import Literal

from indb.core.sections import Section, counted
from indb.data.columns.feature import Feature
from indb.learners.ensembles.pools.pool import SCORE_LIMIT
from indb.methods.flat_trees.contributions import PathChanges, ShapleyValues, contributions_of
from indb.methods.flat_trees.forms import find_leaves
from indb.methods.flat_trees.leaves import ReachedLeaves
from indb.methods.flat_trees.trees import FlatTrees
from indb.methods.linear.links import bounded_exp, class_probabilities, sigmoid
from indb.model.explanation import Explanation, ScoreScale, margin_scale, pick_output, prediction_scale
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr

Link = Literal[
    "identity",  # the one margin is the predicted number
    "log",  # the one margin is the logarithm of the predicted number
    "logit",  # the one margin is the log odds of the second class
    "softmax",  # each class has a margin, which is its input to the softmax
    "one_vs_rest",  # each class has a margin, which is its log odds against the rest; the probabilities are normalised
]
_SCALES: dict[Link, ScoreScale] = {"one_vs_rest": "one_vs_rest_log_odds", "log": "log_target"}


class EnsemblePredictor(Predictor, kw_only=True):
    """What forests and boosted trees have in common."""

    trees: FlatTrees
    gains: dict[str, float]
    """Each feature's share of the gain of all splits."""
    base: list[float]
    """The constant that is added to each output of the trees."""
    large_tables: bool = False
    """Whether it was trained on many rows. If so, its stored SQL is written to score many."""
    settings: dict[str, float] = {}
    """The values that training used for its options, including the defaults."""

    weighs_missing_values = False

    def needs(self) -> list[Feature]:
        return [self.features[index] for index in self.trees.used_features]

    def importance(self) -> dict[str, float]:
        return self.gains

    def size(self) -> str:
        return f"{counted(len(self.trees.roots), 'tree')}, {counted(self.trees.n_leaves, 'leaf', 'leaves')}"

    def describe(self, brief: bool) -> list[Section]:
        leaves = 1 + self.trees.n_splits / len(self.trees.roots)
        shape = f"{self.size()}: {leaves:,.0f} in the average tree, and {len(self.trees.levels()) - 1} levels in the deepest."
        settings = ", ".join(f"{name.replace('_', ' ')} {value:,g}" for name, value in self.settings.items())
        return [
            Section("The ensemble", [shape] if brief or not settings else [shape, f"Settings: {settings}."])
        ]

    def leaves(self, steps: ScoringSteps) -> ReachedLeaves:
        return find_leaves(steps, self.trees, self.features, self.large_tables)


class ForestPredictor(EnsemblePredictor, kw_only=True):
    """A random forest, which averages its trees. With two classes, a leaf holds only the second one's share."""

    def __post_init__(self) -> None:
        classes = self.target.classes
        self.trees.check(self.features, classes if classes > 2 else 1)
        if len(self.base) != 1:
            raise ValueError("a forest has one base value")

    def single_row_parts(self) -> list[str]:
        return ["leaves that may hold one row"] if self.settings.get("min_leaf", 1) < 2 else []

    def score(self, steps: ScoringSteps) -> Scores:
        leaves, count, classes = self.leaves(steps), len(self.trees.roots), self.target.classes
        sums = leaves.sum_values([(range(count), output) for output in range(self.trees.n_outputs)])
        means = steps.add(q.add(q.div(total, float(count)), self.base[0]) for total in sums)
        if classes == 2:
            means.insert(0, q.sub(1.0, means[0]))
        elif classes:  # the leaves' shares are rounded
            means = _as_shares(steps, means)

        def contributions(output: Expr) -> dict[str, Expr]:
            scale = q.div(q.sub(q.mul(output, 2.0), 1.0) if classes == 2 else 1.0, float(count))
            sums = contributions_of(steps, self.trees, self.features, leaves, output, PathChanges(self.trees))
            return {self.features[index].name: q.mul(total, scale) for index, total in sums.items()}

        def base(output: Expr) -> Expr:
            roots = (PathChanges(self.trees).root_values.mean(axis=0) + self.base[0]).tolist()
            return pick_output(output, [1 - roots[0], *roots] if classes == 2 else roots)

        return Scores(means, {}, Explanation(prediction_scale(self.target), base, contributions))


class BoostPredictor(EnsemblePredictor, kw_only=True):
    """Boosted trees. A margin is the base plus the sum of the trees' values, and the link makes it a prediction."""

    link: Link
    trees_per_round: int = 1
    """With 1, a leaf has a value for every margin. Otherwise each round has a tree for each margin, in order."""

    def __post_init__(self) -> None:
        classes, n_margins = self.target.classes, len(self.base)
        links = ("softmax", "one_vs_rest") if classes > 2 else ("logit",) if classes else ("identity", "log")
        if self.link not in links:
            raise ValueError("the link does not fit the target")
        if (
            n_margins != (classes if classes > 2 else 1)
            or self.trees_per_round not in (1, n_margins)
            or len(self.trees.roots) % self.trees_per_round
        ):
            raise ValueError("the trees do not fit the classes")
        self.trees.check(self.features, n_margins // self.trees_per_round)

    def _apply_link(self, steps: ScoringSteps, margins: list[Expr]) -> list[Expr]:
        if self.link == "identity":
            return margins
        if self.link == "log":
            return [bounded_exp(margins[0])]
        if self.link == "softmax":
            return class_probabilities(steps, margins, 0)
        probabilities = steps.add(sigmoid(margin, SCORE_LIMIT) for margin in margins)
        if self.link == "logit":
            return [q.sub(1.0, probabilities[0]), *probabilities]
        return _as_shares(steps, probabilities)

    def score(self, steps: ScoringSteps) -> Scores:
        leaves, classes, per_round = self.leaves(steps), self.target.classes, self.trees_per_round
        trees, outputs = range(len(self.trees.roots)), range(self.trees.n_outputs)
        sums = leaves.sum_values(
            [(trees[first::per_round], output) for first in range(per_round) for output in outputs]
        )
        margins = steps.add(q.add(total, base) for total, base in zip(sums, self.base, strict=True))
        values = self._apply_link(steps, margins)

        def contributions(output: Expr) -> dict[str, Expr]:
            method = (
                PathChanges(self.trees) if self.trees.symmetric_splits is None else ShapleyValues(self.trees)
            )
            if per_round > 1:
                sums = {
                    index: leaves.sum_table_by_round(method.leaf_table(index), per_round, output)
                    for index in self.trees.used_features
                }
            else:
                sums = contributions_of(steps, self.trees, self.features, leaves, output, method)
            sign = q.sub(q.mul(output, 2.0), 1.0) if classes == 2 else 1.0
            return {self.features[index].name: q.mul(total, sign) for index, total in sums.items()}

        def base(output: Expr) -> Expr:
            by_round = PathChanges(self.trees).root_values.reshape(-1, len(self.base))
            roots = (by_round.sum(axis=0) + self.base).tolist()
            return pick_output(output, [-roots[0], *roots] if classes == 2 else roots)

        scale = _SCALES.get(self.link) or margin_scale(self.target)
        return Scores(values, {}, Explanation(scale, base, contributions))


def _as_shares(steps: ScoringSteps, values: Sequence[Expr]) -> list[Expr]:
    [whole] = steps.add([q.total(values)])
    return [q.div(value, whole) for value in values]
