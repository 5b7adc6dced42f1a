"""Explanations of a row's score: a base, plus a contribution from each column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from indb.data.columns.feature import Feature
from indb.data.columns.target import Target
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

ScoreScale = Literal[
    "target",  # the predicted number, in the target's own unit
    "log_target",  # its logarithm; with an exposure, the logarithm of the rate
    "probability",  # the class's probability
    "log_odds",  # the class's log odds, where there are two classes
    "softmax_input",  # the class's input to the softmax, where there are more
    "one_vs_rest_log_odds",  # the class's log odds against the rest, before the probabilities are normalised
    "decision",  # an SVM's decision value, before calibration
    "closeness",  # half of: the squared distance to the mean of all rows, less that to the cluster's centre
    "outlier_score",
]
Link = Literal["identity", "log", "logit"]
LINKS: dict[ScoreScale, Link] = {
    "log_target": "log",
    "softmax_input": "log",
    "log_odds": "logit",
    "one_vs_rest_log_odds": "logit",
}
"""What puts a prediction or a probability on each scale, where that is not the identity."""
MIN_VALUE = 1e-9
"""The floor for a probability or a count whose logarithm is taken."""
MAX_EXPONENT = 300.0
"""Exponents are clipped to this, because PostgreSQL raises an error if EXP, or a product with it, is out of range."""
MIN_MOVE = 1e-7
"""The shortest distance over which the slope of a function is measured."""
ForOutput = Callable[[q.Expr], q.Expr]
"""A function from the SQL for an output's index to the SQL for that output's value."""


def linked(value: q.Expr, link: Link) -> q.Expr:
    """Put a prediction or a probability on the scale of the link."""
    if link == "identity":
        return value
    against = q.greatest(q.sub(1.0, value), MIN_VALUE) if link == "logit" else 1.0
    return q.call("LN", q.div(q.greatest(value, MIN_VALUE), against))


def unlinked(score: q.Expr, link: Link) -> q.Expr:
    """Undo `linked`."""
    if link == "identity":
        return score
    odds = q.call("EXP", q.least(q.greatest(score, -MAX_EXPONENT), MAX_EXPONENT))
    return odds if link == "log" else q.div(odds, q.add(1.0, odds))


@dataclass(frozen=True)
class Explanation:
    """A base and a contribution from each column, which add up to a row's score on the given scale.

    Both are functions of the index of the class or cluster to explain, which is 0 for a number. They may add steps
    to the scoring query, so a query pays for them only if it calls them.
    """

    scale: ScoreScale
    base: ForOutput
    """The score before any column is known. It is the same for nearly all rows, or for those of a group with --by."""
    contributions: Callable[[q.Expr], dict[str, q.Expr]]
    calibrated: "Explanation | None" = None
    """Where the scale is an SVM's own, the same explanation on the scale of its probabilities."""

    @property
    def link(self) -> Link:
        return LINKS.get(self.scale, "identity")

    def shifted(self, amount: ForOutput) -> "Explanation":
        """Add an amount that is due to no column to the base."""
        return replace(self, base=lambda chosen: q.add(self.base(chosen), amount(chosen)))

    def stretched(self, factor: float) -> "Explanation":
        """Explain a multiple of the score."""
        return replace(
            self,
            base=lambda chosen: q.mul(self.base(chosen), factor),
            contributions=lambda chosen: {
                name: q.mul(each, factor) for name, each in self.contributions(chosen).items()
            },
        )

    def transformed(
        self, steps: ScoringSteps, scale: ScoreScale, function: Callable[[q.Expr, q.Expr], q.Expr]
    ) -> "Explanation":
        """Explain a rising function of the score. It takes the output's index and the score.

        A row's contributions are all multiplied by the function's mean slope between the base and the row's score.
        So they keep their signs and their order, and add up again.
        """

        def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
            by_column = self.contributions(chosen)
            parts = (q.cast(each, "DOUBLE") for each in (self.base(chosen), *by_column.values()))
            start, *sizes = steps.add(parts, name="effect")
            [total] = steps.add([q.total(sizes)], name="effect")
            [move] = steps.add([q.when(q.lt(q.call("ABS", total), MIN_MOVE), MIN_MOVE, total)], name="effect")
            rise = q.sub(function(chosen, q.add(start, move)), function(chosen, start))
            [slope] = steps.add([q.div(rise, move)], name="slope")
            return {name: q.mul(size, slope) for name, size in zip(by_column, sizes, strict=True)}

        def base(chosen: q.Expr) -> q.Expr:
            return function(chosen, *steps.add([q.cast(self.base(chosen), "DOUBLE")], name="base"))

        return Explanation(scale, base, contributions)

    def on_scale(self, steps: ScoringSteps, scale: ScoreScale) -> "Explanation":
        """Explain the same prediction on another scale. A softmax's inputs cannot be converted one at a time."""
        if scale == self.scale:
            return self
        link = LINKS.get(scale, "identity")
        return self.transformed(steps, scale, lambda _, score: linked(unlinked(score, self.link), link))

    def attribute_base_to(self, column: str, amount: ForOutput) -> "Explanation":
        """Move an amount out of the base, and make it the contribution of a further column."""
        return replace(
            self,
            base=lambda chosen: q.sub(self.base(chosen), amount(chosen)),
            contributions=lambda chosen: self.contributions(chosen) | {column: amount(chosen)},
        )


@dataclass(frozen=True)
class CaseReasons:
    """Reasons that name similar training cases instead of columns, as finished output columns."""

    columns: dict[str, q.Expr]


def prediction_scale(target: Target) -> ScoreScale:
    """Return the scale of a model that adds up its prediction directly, as a tree does."""
    return "probability" if target.classes else "target"


def margin_scale(target: Target) -> ScoreScale:
    """Return the scale of a model whose class scores go through a sigmoid or a softmax."""
    return "softmax_input" if target.classes > 2 else "log_odds" if target.classes else "target"


def pick_output(chosen: q.Expr, values: Sequence[q.Value]) -> q.Expr:
    """Return the value of the chosen class or cluster, given a value for each."""
    return q.switch(chosen, enumerate(values))


def pick_margin(chosen: q.Expr, margins: Sequence[q.Value], target: Target) -> q.Expr:
    """Return the chosen class's margin. Of two classes only the positive one has a margin, which the other negates."""
    if len(margins) > 1:
        return pick_output(chosen, margins)
    return q.mul(q.when(q.eq(chosen, target.positive), 1.0, -1.0) if target.classes else 1.0, margins[0])


def explain_margins(
    target: Target,
    features: Sequence[Feature],
    bases: Callable[[], Sequence[q.Value]],
    contributions: Callable[[], Iterable[Sequence[q.Expr]]],
) -> Explanation:
    """Explain a model's margins, given the base of each margin, and each feature's contribution to each margin."""

    def by_column(chosen: q.Expr) -> dict[str, q.Expr]:
        by_feature = zip(features, *contributions(), strict=True)
        return {feature.name: pick_margin(chosen, parts, target) for feature, *parts in by_feature}

    return Explanation(margin_scale(target), lambda chosen: pick_margin(chosen, bases(), target), by_column)
