"""Partial pooling for any algorithm: a group's prediction as a blend of its own model and the model of all rows."""

from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

from indb.model.explanation import Explanation, pick_output
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

Link = Literal["identity", "log", "logit"]
"""The scale on which a model's contributions add up."""
MIN_VALUE = 1e-9
"""The floor for a probability or a count whose logarithm is taken."""


@runtime_checkable
class RestatesScores(Protocol):
    """A predictor with further columns that only restate its scores, such as a scorecard's points."""

    def restated(self, values: list[q.Expr]) -> dict[str, q.Expr]:
        """Return those columns for other scores than its own, such as blended ones."""


def linked(value: q.Expr, link: Link) -> q.Expr:
    """Put a prediction or a probability on the scale of the link."""
    if link == "identity":
        return value
    against = q.greatest(q.sub(1.0, value), MIN_VALUE) if link == "logit" else 1.0
    return q.call("LN", q.div(q.greatest(value, MIN_VALUE), against))


class Pooling(Struct):
    """How each group is blended. The lists have an item for each model, starting with the model of all rows."""

    own_shares: list[float]
    adjustments: list[list[float]]
    """What brings the model of all rows to the group's level: a factor for each class, or an amount to add."""
    link: Link = "identity"
    is_never_negative: bool = False

    def check(self, models: int, outputs: int) -> None:
        has_shape = len(self.own_shares) == models and [*map(len, self.adjustments)] == [outputs] * models
        if not has_shape or not all(0 <= share <= 1 for share in self.own_shares):
            raise ValueError("the groups' shares do not match the groups")
        if outputs > 1 and min(map(min, self.adjustments)) <= 0:
            raise ValueError("a group's factor is not positive")

    def adjusted(self, steps: ScoringSteps, number: q.Expr, values: list[q.Expr]) -> list[q.Expr]:
        """Adjust the outputs of the model of all rows to the level of the row's group."""
        amounts = [steps.dialect.lookup(number, list(each)) for each in zip(*self.adjustments, strict=True)]
        if len(values) == 1:
            moved = q.add(values[0], amounts[0])
            floor = q.least(values[0], 0.0)
            return steps.add([q.greatest(moved, floor) if self.is_never_negative else moved], name="pooled")
        odds = steps.add(map(q.mul, values, amounts), name="odds")
        [total] = steps.add([q.total(odds)], name="odds")
        return steps.add((q.div(each, total) for each in odds), name="pooled")

    def blend(self, steps: ScoringSteps, number: q.Expr, own: Scores, pooled: Scores, by: str) -> Scores:
        """Blend a group's own scores with those of the model of all rows. Extra columns, such as `node`, stay its
        own."""
        before = steps.add((q.cast(each, "DOUBLE") for each in pooled.values), name="pooled")
        adjusted = self.adjusted(steps, number, before)
        [share] = steps.add([steps.dialect.lookup(number, self.own_shares)], name="own_share")

        def mixed(of_group: q.Value, of_all: q.Value) -> q.Expr:
            return q.add(q.mul(share, of_group), q.mul(q.sub(1.0, share), of_all))

        def blend_explanations(first: Explanation, second: Explanation) -> Explanation:
            def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
                of_group, of_all = first.contributions(chosen), second.contributions(chosen)
                start, end = (linked(pick_output(chosen, each), self.link) for each in (before, adjusted))
                of_all |= {by: q.sub(end, start)}
                return {
                    name: mixed(of_group.get(name, 0.0), of_all.get(name, 0.0)) for name in of_group | of_all
                }

            def base(chosen: q.Expr) -> q.Expr:
                return mixed(first.base(chosen), second.base(chosen))

            return Explanation(first.scale, base, contributions, first.is_exact and self.link == "identity")

        values = list(map(mixed, own.values, adjusted))
        values = [q.least(each, 1.0) for each in values] if len(values) > 1 else values
        explanation = own.explanation
        if isinstance(explanation, Explanation) and isinstance(pooled.explanation, Explanation):
            explanation = blend_explanations(explanation, pooled.explanation)
        return Scores(values, own.extras, explanation)
