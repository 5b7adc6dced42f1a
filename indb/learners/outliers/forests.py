"""The models that hold an isolation forest: the forest alone, and its blend with a distance."""

from msgspec import Struct

from indb.core.sections import counted
from indb.data.encoding import Encoding
from indb.learners.outliers.groups import GroupedRow, Groups
from indb.learners.outliers.isolation import Forest
from indb.learners.outliers.predictor import OutlierPredictor, share_out_score
from indb.methods.flat_trees.contributions import PathChanges, contributions_of
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

DISTANCE_WEIGHT = 2 / 3


class IsolationForest(OutlierPredictor, kw_only=True):
    forest: Forest

    def __post_init__(self) -> None:
        self.forest.check(self.features)

    def score(self, steps: ScoringSteps) -> Scores:
        leaves = self.forest.leaves(steps, self.features)
        [score] = steps.add([self.forest.score(leaves)], name="isolation")

        def shortenings() -> dict[str, q.Expr]:
            """Return how much each column's splits shortened the row's paths."""
            trees = self.forest.trees
            moves = contributions_of(steps, trees, self.features, leaves, q.literal(0), PathChanges(trees))
            if not moves:
                return {each.name: q.literal(0.0) for each in self.features}
            return {self.features[i].name: q.greatest(q.sub(0.0, move), 0.0) for i, move in moves.items()}

        return Scores([score], {}, share_out_score(steps, score, shortenings))

    def size(self) -> str:
        return str(self.forest)

    def _method_lines(self) -> list[str]:
        return [
            f"The score runs from 0 to 1, and is higher the sooner the random splits of {self.forest} set a row apart."
        ]


class ScoreScale(Struct):
    """The median and the deviation of a score among the training rows, which put it on a common scale."""

    median: float = 0.0
    deviation: float = 1.0

    def __post_init__(self) -> None:
        if self.deviation <= 0:
            raise ValueError("a deviation is not positive")

    def applied(self, score: q.Expr) -> q.Expr:
        return q.div(q.sub(score, self.median), self.deviation)


class Blend(OutlierPredictor, kw_only=True):
    """A blend of an isolation forest, for rows extreme in several columns, and a distance, for odd combinations."""

    forest: Forest
    encoding: Encoding
    groups: Groups
    isolation_standard: ScoreScale
    distance_standard: ScoreScale

    def __post_init__(self) -> None:
        self.forest.check(self.features)
        self.encoding.check(self.features)
        self.groups.check(self.encoding)

    def score(self, steps: ScoringSteps) -> Scores:
        isolation = self.forest.score(self.forest.leaves(steps, self.features))
        [isolation] = steps.add([isolation], name="isolation")
        row = GroupedRow.of(steps, self.groups, self.encoding, self.features)
        [distance] = steps.add([row.distance()], name="distance")
        [score] = steps.add([self.blended(isolation, distance)], name="blend")
        explanation = share_out_score(steps, score, lambda: row.gaps(steps), self.signed_score_base)
        return Scores([score], {"isolation_score": isolation, "distance_score": distance}, explanation)

    def blended(self, isolation: q.Expr, distance: q.Expr) -> q.Expr:
        isolation_part = q.mul(1 - DISTANCE_WEIGHT, self.isolation_standard.applied(isolation))
        distance_part = q.mul(DISTANCE_WEIGHT, self.distance_standard.applied(distance))
        return q.add(isolation_part, distance_part)

    def size(self) -> str:
        return f"{self.forest}, {counted(len(self.groups.centres), 'group')}"

    def _method_lines(self) -> list[str]:
        groups = counted(len(self.groups.centres), "group")
        return [
            "The score is near 0 for a typical row, and counts in standard deviations. "
            f"It blends an isolation forest of {self.forest} with the distance from {groups} of usual rows."
        ]
