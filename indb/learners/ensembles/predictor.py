"""Forests and boosted trees as models."""

from collections.abc import Sequence

from indb.core.sections import Section, counted
from indb.data.columns.feature import Feature
from indb.learners.ensembles.pools.pool import SCORE_LIMIT
from indb.methods.linear.links import class_probabilities, sigmoid
from indb.methods.packing.effects import Moves, summed_moves
from indb.methods.packing.leaves import Leaves
from indb.methods.packing.packed import PackedTrees
from indb.methods.packing.packed_sql import reached_leaves
from indb.model.explanation import Explanation, margin_scale, pick_output, prediction_scale
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr


class EnsemblePredictor(Predictor, kw_only=True):
    trees: PackedTrees
    gains: dict[str, float]
    base: list[float]
    """What the trees' sums are added to."""
    large_tables: bool = False
    """It was trained on many rows, so its stored SQL is written to score many."""
    settings: dict[str, float] = {}
    """What its options and their defaults came to."""

    weighs_missing_values = False

    def needs(self) -> list[Feature]:
        return [self.features[at] for at in self.trees.used]

    def importance(self) -> dict[str, float]:
        return self.gains

    def size(self) -> str:
        return f"{counted(len(self.trees.roots), 'tree')}, {counted(self.trees.splits + len(self.trees.roots), 'leaf', 'leaves')}"

    def describe(self, brief: bool) -> list[Section]:
        leaves = 1 + self.trees.splits / len(self.trees.roots)
        shape = f"{self.size()}: {leaves:,.0f} in the average tree, and {len(self.trees.levels()) - 1} levels in the deepest."
        settings = ", ".join(f"{name.replace('_', ' ')} {value:,g}" for name, value in self.settings.items())
        return [
            Section("The ensemble", [shape] if brief or not settings else [shape, f"Settings: {settings}."])
        ]

    def leaves(self, steps: ScoringSteps) -> Leaves:
        return reached_leaves(steps, self.trees, self.features, self.large_tables)


class ForestPredictor(EnsemblePredictor, kw_only=True):
    """With two classes, a leaf holds only the second one's share."""

    def __post_init__(self) -> None:
        classes = self.target.classes
        self.trees.check(self.features, classes if classes > 2 else 1)
        if len(self.base) != 1:
            raise ValueError("a forest has one base value")

    def single_row_parts(self) -> list[str]:
        return ["leaves that may hold one row"] if self.settings.get("min_leaf", 1) < 2 else []

    def score(self, steps: ScoringSteps) -> Scores:
        leaves, count, classes = self.leaves(steps), len(self.trees.roots), self.target.classes
        sums = leaves.estimates([(range(count), output) for output in range(len(self.trees.estimates[0]))])
        means = steps.add(q.add(q.div(total, float(count)), self.base[0]) for total in sums)
        if classes == 2:
            means.insert(0, q.sub(1.0, means[0]))
        elif classes:  # the leaves' shares are rounded
            means = _as_shares(steps, means)

        def contributions(output: Expr) -> dict[str, Expr]:
            scale = q.div(q.sub(q.mul(output, 2.0), 1.0) if classes == 2 else 1.0, float(count))
            sums = summed_moves(steps, self.trees, self.features, leaves, output)
            return {self.features[at].name: q.mul(total, scale) for at, total in sums.items()}

        def base(output: Expr) -> Expr:
            roots = (Moves(self.trees).root_values.mean(axis=0) + self.base[0]).tolist()
            return pick_output(output, [1 - roots[0], *roots] if classes == 2 else roots)

        return Scores(means, {}, Explanation(prediction_scale(self.target), base, contributions))


class BoostPredictor(EnsemblePredictor, kw_only=True):
    """Two classes are scored in log odds. With more, a leaf has a score for each class, and they meet in a softmax.

    In format 1, each class instead had its own tree in every round, and its own log odds against the rest.
    """

    def __post_init__(self) -> None:
        classes, outputs = len(self.target.labels), len(self.base)
        self.trees.check(self.features, 1 if self._has_trees_by_class else outputs)
        if (
            outputs != (classes if classes > 2 else 1)
            or self._has_trees_by_class * len(self.trees.roots) % outputs
        ):
            raise ValueError("the trees do not fit the classes")

    @property
    def _has_trees_by_class(self) -> bool:
        return len(self.base) > 1 and [len(each) for each in self.trees.estimates[:1]] == [1]

    def score(self, steps: ScoringSteps) -> Scores:
        leaves, classes, outputs = self.leaves(steps), len(self.target.labels), len(self.base)
        trees = range(len(self.trees.roots))
        sums = leaves.estimates(
            [(trees[at::outputs], 0) if self._has_trees_by_class else (trees, at) for at in range(outputs)]
        )
        values = steps.add(q.add(total, base) for total, base in zip(sums, self.base, strict=True))
        if classes == 2 or self._has_trees_by_class:
            values = steps.add(sigmoid(value, SCORE_LIMIT) for value in values)
            values = [q.sub(1.0, values[0]), *values] if classes == 2 else _as_shares(steps, values)
        elif classes:
            values = class_probabilities(steps, values, 0)

        def contributions(output: Expr) -> dict[str, Expr]:
            if self._has_trees_by_class:
                moves = Moves(self.trees)
                sums = {at: leaves.total_by_turns(classes, moves.of(at), output) for at in self.trees.used}
            else:
                sums = summed_moves(steps, self.trees, self.features, leaves, output)
            sign = q.sub(q.mul(output, 2.0), 1.0) if classes == 2 else 1.0
            return {self.features[at].name: q.mul(total, sign) for at, total in sums.items()}

        def base(output: Expr) -> Expr:
            roots = (Moves(self.trees).root_values.reshape(-1, outputs).sum(axis=0) + self.base).tolist()
            return pick_output(output, [-roots[0], *roots] if classes == 2 else roots)

        scale = "one_vs_rest_log_odds" if self._has_trees_by_class else margin_scale(self.target)
        return Scores(values, {}, Explanation(scale, base, contributions))


def _as_shares(steps: ScoringSteps, values: Sequence[Expr]) -> list[Expr]:
    [whole] = steps.add([q.total(values)])
    return [q.div(value, whole) for value in values]
