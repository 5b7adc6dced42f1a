"""What decisions cost, where a cost is a number or a multiple of a column."""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.evaluation.scored import ScoredRows


@dataclass(frozen=True)
class Prices:
    """The costs of decisions. A row's cost is the sum, over `ScoredRows.amounts`, of each amount times its factor."""

    factors: Floats
    """Shape (amounts, actual class, predicted class). For each pair of classes, at most one factor is not 0."""
    average: Floats
    """Shape (actual class, predicted class): the costs of a row that has each column's mean."""

    def total(self, sums: Floats, power: int = 1) -> float:
        """Return the total cost. `sums` add up the amounts to `power`, by amount, fold, actual and predicted class."""
        return float((self.factors[:, None] ** power * sums).sum())

    def of_guessing(self, sums: Floats, guesses: Integers) -> float:
        """Return the total cost of always predicting one class, which `guesses` gives for each fold."""
        return float((self.factors[:, :, guesses].transpose(0, 2, 1) * sums.sum(axis=3)).sum())


def prices_of(scored: ScoredRows, classes: int) -> Prices | None:
    """Return the rows' costs, or None if they have none. An error on a class that the model never saw costs 1."""
    if not (known := len(scored.costs)):
        return None
    average, factors = 1 - np.eye(classes), np.zeros((len(scored.amounts), classes, classes))
    average[:known, :known] = scored.costs
    for own, column in zip(factors[1:], scored.cost_columns, strict=True):
        own[:known, :known] = column.factors
    factors[0] = np.where(factors.any(axis=0), 0, average)
    return Prices(factors, average)
