"""Explanations of a row's score: a base, plus a contribution from each column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from indb.data.columns.feature import Feature
from indb.data.columns.target import Target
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
ForOutput = Callable[[q.Expr], q.Expr]
"""A function from the SQL for an output's index to the SQL for that output's value."""


@dataclass(frozen=True)
class Explanation:
    """A base and a contribution from each column, which add up to a row's score on the given scale.

    Both are functions of the index of the class or cluster to explain, which is 0 for a number. They may add steps
    to the scoring query, so a query pays for them only if it calls them. The score is the model's own: it comes
    before any limits on a prediction, and before the decision rule rescales the probabilities.
    """

    scale: ScoreScale
    base: ForOutput
    """The score before any column is known. It is the same for all rows, or for all of a group with --by."""
    contributions: Callable[[q.Expr], dict[str, q.Expr]]
    is_exact: bool = True
    """False if it mixes scales, so that the sum is not exactly the score. For example, a group's blend with the model
    of all rows averages their probabilities, but its explanation averages their log odds."""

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
