"""What each generalised linear model adds to the solver: a loss and its two derivatives in the score."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Array, Floats
from indb.methods.linear.links import bounded_exp
from indb.model.explanation import MAX_EXPONENT
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q


class Derivatives(NamedTuple):
    """A loss and its derivatives by the score, each (outputs, rows). A coupled loss has one row of `loss`."""

    loss: Floats
    gradient: Floats
    hessian: Floats


class Loss(ABC):
    coupled = False
    """Whether the outputs depend on each other, as in a softmax. `hessian` then holds the class
    probabilities p, and stands for the matrix diag(p) - p p'."""

    @abstractmethod
    def derivatives(self, scores: Floats, y: Array) -> Derivatives:
        """Return the loss and its derivatives, for scores of the shape (outputs, rows) and y of the shape (rows,)."""


class Family(Loss):
    """A loss of one score that the database can also compute. It is half the row's deviance."""

    @abstractmethod
    def sql(self, steps: ScoringSteps, score: q.Expr, y: q.Expr) -> tuple[q.Expr, q.Expr, q.Expr]:
        """Return the SQL for the loss, its gradient and its hessian."""


class Gaussian(Family):
    def derivatives(self, scores: Floats, y: Array) -> Derivatives:
        return Derivatives((scores - y) ** 2 / 2, scores - y, np.ones_like(scores))

    def sql(self, steps: ScoringSteps, score: q.Expr, y: q.Expr) -> tuple[q.Expr, q.Expr, q.Expr]:
        error = q.sub(score, y)
        return q.mul(0.5, q.mul(error, error)), error, q.literal(1.0)


class Binomial(Family):
    """The log loss, for a target of 0 or 1."""

    def derivatives(self, scores: Floats, y: Array) -> Derivatives:
        sign = 1 - 2.0 * y
        against = sign * scores
        odds = np.exp(-np.minimum(np.abs(scores), MAX_EXPONENT))
        likelier = 1 / (1 + odds)
        wrong = np.where(against > 0, likelier, odds * likelier)
        return Derivatives(np.maximum(against, 0) + np.log1p(odds), sign * wrong, odds * likelier**2)

    def sql(self, steps: ScoringSteps, score: q.Expr, y: q.Expr) -> tuple[q.Expr, q.Expr, q.Expr]:
        sign = q.sub(1.0, q.mul(2.0, y))
        against, odds = steps.add([q.mul(sign, score), bounded_exp(q.mul(-1.0, q.call("ABS", score)))])
        total = q.add(1.0, odds)
        loss = q.add(q.greatest(against, 0.0), q.call("LN", total))
        gradient = q.div(q.mul(sign, q.when(q.gt(against, 0.0), 1.0, odds)), total)
        return loss, gradient, q.div(odds, q.mul(total, total))


class Poisson(Family):
    def derivatives(self, scores: Floats, y: Array) -> Derivatives:
        mean = np.exp(np.clip(scores, -MAX_EXPONENT, MAX_EXPONENT))
        return Derivatives(mean - y + y * (np.log(np.where(y > 0, y, 1)) - scores), mean - y, mean)

    def sql(self, steps: ScoringSteps, score: q.Expr, y: q.Expr) -> tuple[q.Expr, q.Expr, q.Expr]:
        [mean] = steps.add([bounded_exp(score)])
        ratio = q.sub(q.call("LN", q.when(q.gt(y, 0.0), y, 1.0)), score)
        return q.add(q.sub(mean, y), q.mul(y, ratio)), q.sub(mean, y), mean


class Multinomial(Loss):
    """The softmax's cross-entropy, for a target that is the class's index."""

    coupled = True

    def derivatives(self, scores: Floats, y: Array) -> Derivatives:
        actual = (y, np.arange(len(y)))
        shifted = scores - scores.max(axis=0)
        shares = np.exp(np.maximum(shifted, -MAX_EXPONENT))
        total = shares.sum(axis=0)
        shares /= total
        gradient = shares.copy()
        gradient[actual] -= 1
        return Derivatives((np.log(total) - shifted[actual])[None], gradient, shares)
