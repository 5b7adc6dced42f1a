"""A scorecard's points: their scale, and how they correspond to probabilities under a decision rule."""

import math
from dataclasses import dataclass

from msgspec import Struct

from indb.model.decision import DecisionRule
from indb.model.explanation import MAX_EXPONENT
from indb.sqlgen import expr as q

HAIR = 1e-6
"""A number of points that is far below any card's rounding, and far above the error of arithmetic."""


class PointScale(Struct, frozen=True):
    """The scale of the points: points = offset + factor * ln(the odds against the event)."""

    base_score: float
    base_odds: float
    pdo: float

    @property
    def factor(self) -> float:
        return self.pdo / math.log(2)

    @property
    def offset(self) -> float:
        return self.base_score - self.factor * math.log(self.base_odds)

    @property
    def decimals(self) -> int:
        """Points are whole, unless fewer than ten of them double the odds."""
        return max(0, math.ceil(1 - math.log10(self.pdo)))

    def rounded(self, points: float) -> float:
        return round(points, self.decimals) + 0.0

    def rounded_sum(self, points: q.Expr) -> q.Expr:
        """Undo the error of adding decimals, so that rows with equal points get equal probabilities."""
        steps = 10.0**self.decimals
        return q.div(q.floor(q.add(q.mul(points, steps), 0.5)), steps) if self.decimals else points


@dataclass(frozen=True)
class PointCutoffs:
    """Converts cutoffs of two classes. A row is flagged below a cutoff in points, or from a threshold of probability on."""

    scale: PointScale
    rule: DecisionRule
    positive: int

    def threshold(self, points: float) -> float:
        """Return the threshold that flags the rows with fewer points than these."""
        exponent = (points - HAIR - self.scale.offset) / self.scale.factor
        against = math.exp(min(max(exponent, -MAX_EXPONENT), MAX_EXPONENT))
        outputs = [against / (1 + against), 1 / (1 + against)]
        return self.rule.apply(outputs if self.positive else outputs[::-1])[1][self.positive]

    def points(self, threshold: float) -> float:
        """Return the least cutoff in the card's own steps that flags all the rows that reach the threshold."""
        step, reach = 10.0**-self.scale.decimals, MAX_EXPONENT * self.scale.factor
        low, high = (round((self.scale.offset + side * reach) / step) for side in (-1, 1))
        while low < high:  # find the fewest points that a row can have without being flagged
            middle = (low + high) // 2
            is_flagged = self.threshold(middle * step) >= threshold
            low, high = (middle + 1, high) if is_flagged else (low, middle)
        return self.scale.rounded(low * step)
