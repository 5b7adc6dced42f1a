"""The exponential, the sigmoid and the softmax in SQL, kept from overflowing."""

from collections.abc import Sequence

from indb.model.explanation import MAX_EXPONENT
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q


def bounded_exp(value: q.Expr, limit: float = MAX_EXPONENT) -> q.Expr:
    return q.call("EXP", q.least(q.greatest(value, -limit), limit))


def _from_odds(odds: q.Expr) -> list[q.Expr]:
    """Return the probabilities against and for an event with these odds."""
    return [q.div(share, q.add(1.0, odds)) for share in (q.literal(1.0), odds)]


def sigmoid(score: q.Expr, limit: float = MAX_EXPONENT) -> q.Expr:
    """Return 1 / (1 + exp(-score)), with the score clipped to the limit."""
    return _from_odds(bounded_exp(q.sub(0.0, score), limit))[0]


def class_probabilities(steps: ScoringSteps, scores: Sequence[q.Expr], positive: int) -> list[q.Expr]:
    """Return the softmax of a score for each class, or for two classes the sigmoid of the positive one's log odds."""
    scores = steps.add(scores)
    if len(scores) == 1:
        pair = _from_odds(*steps.add([bounded_exp(scores[0])], name="odds"))
        return pair if positive else pair[::-1]
    [top] = steps.add([q.greatest(*scores)], name="top_score")
    shares = steps.add((bounded_exp(q.sub(score, top)) for score in scores), name="odds")
    [total] = steps.add([q.total(shares)], name="total")
    return [q.div(share, total) for share in shares]
