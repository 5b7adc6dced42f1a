"""The SVM's losses for the batch solver."""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Array, Floats
from indb.methods.linear.families import Derivatives, Loss


@dataclass(frozen=True)
class Margins:
    """The targets of the machines: for each, one class against the rest, or for a regression, the number to within epsilon."""

    classes: tuple[int, ...] = ()
    epsilon: float = 0.0

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    def violations(self, scores: Floats, y: Array) -> tuple[Floats, Floats]:
        """Return each margin violation, and the sign of its gradient by the score. Both are (machines, rows)."""
        if self.classes:
            signs = np.where(y == np.array(self.classes)[:, None], 1.0, -1.0)
            return np.maximum(1 - signs * scores, 0), -signs
        return np.maximum(np.abs(scores - y) - self.epsilon, 0), np.sign(scores - y)


@dataclass(frozen=True)
class SquaredHinge(Loss):
    margins: Margins

    def derivatives(self, scores: Floats, y: Array) -> Derivatives:
        violation, direction = self.margins.violations(scores, y)
        hessian = np.where(violation > 0, 2.0, 0.0)
        return Derivatives(violation**2, 2 * violation * direction, hessian)


@dataclass(frozen=True)
class SmoothedHinge(Loss):
    """The hinge with its corner rounded over a short width, which gives Newton's method a hessian."""

    margins: Margins
    width: float

    def derivatives(self, scores: Floats, y: Array) -> Derivatives:
        violation, direction = self.margins.violations(scores, y)
        share = np.minimum(violation / self.width, 1)
        in_corner = (share > 0) & (share < 1)
        loss = share * (violation - share * self.width / 2)
        return Derivatives(loss, share * direction, in_corner / self.width)
