"""Partial pooling for any algorithm: a group's prediction as a blend of its own model and the model of all rows."""

from typing import Protocol, runtime_checkable

from msgspec import Struct

from indb.model.explanation import Explanation, linked, pick_output
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q


@runtime_checkable
class RestatesScores(Protocol):
    """A predictor with further columns that only restate its scores, such as a scorecard's points."""

    def restated(self, values: list[q.Expr]) -> dict[str, q.Expr]:
        """Return those columns for other scores than its own, such as blended ones."""


class Pooling(Struct):
    """How each group is blended. The lists have an item for each model, starting with the model of all rows."""

    own_shares: list[float]
    adjustments: list[list[float]]
    """What brings the model of all rows to the group's level: a factor for each class, or an amount to add."""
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

        values = list(map(mixed, own.values, adjusted))
        values = [q.least(each, 1.0) for each in values] if len(values) > 1 else values

        def blend_explanations(first: Explanation, second: Explanation) -> Explanation:
            """Blend the columns' contributions. The group's is whatever makes them add up to the blend's score."""

            def base(chosen: q.Expr) -> q.Expr:
                return mixed(first.base(chosen), second.base(chosen))

            def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
                of_group, of_all = first.contributions(chosen), second.contributions(chosen)
                names = dict.fromkeys([*of_group, *of_all, by])
                blended = (mixed(of_group.get(name, 0.0), of_all.get(name, 0.0)) for name in names)
                parts = dict(zip(names, steps.add(blended, name="effect"), strict=True))

                def score(outputs: list[q.Expr]) -> q.Expr:
                    return linked(pick_output(chosen, outputs), first.link)

                if first.scale == "softmax_input":  # these scores are fixed only up to an amount for each row
                    explained = mixed(score(own.values), score(before))
                else:
                    explained = q.total([base(chosen), *parts.values()])
                rest = q.when(q.lt(share, 1.0), q.sub(score(values), explained), 0.0)
                return parts | {by: q.add(parts[by], rest)}

            return Explanation(first.scale, base, contributions)

        explanation = own.explanation
        if isinstance(explanation, Explanation) and isinstance(pooled.explanation, Explanation):
            explanation = blend_explanations(explanation, pooled.explanation)
        return Scores(values, own.extras, explanation)
