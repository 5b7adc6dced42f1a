"""Turning decision values into probabilities, on rows that the decision function did not train on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.engines.dialect import Flags, Floats, Integers
from indb.features.encoding_batches import Batch
from indb.linear import newton

FOLDS = 5
ENOUGH_ROWS = 2_000
ENOUGH_OF_A_CLASS = 50
MOST_ROWS = 50_000
LEAST_SLOPE = 0.01
"""Noise in a few rows must not turn the machine's ranking around."""


@dataclass(frozen=True)
class Fold:
    number: int
    shares: Floats
    """Of each class."""

    def holds(self, batch: Batch) -> Flags:
        return np.asarray(batch.extras["draw"] // self.shares[batch.y] == self.number)


def folds_for(class_rows: Floats, most_rows: int) -> list[Fold]:
    """Fifths of each class, as many as it takes to have enough rows; less than a fifth of a large class."""
    shares = np.minimum(1 / FOLDS, min(most_rows, MOST_ROWS) / len(class_rows) / np.maximum(class_rows, 1))
    needed = ENOUGH_ROWS / class_rows.sum()
    if len(class_rows) == 2:
        needed = max(needed, ENOUGH_OF_A_CLASS / max(class_rows.min(), 1))
    return [Fold(number, shares) for number in range(min(FOLDS, math.ceil(FOLDS * needed)))]


def in_content_order(rows: Batch, random: np.random.Generator) -> Batch:
    """An order that depends on the rows' values alone, and so not on the table's order or on the engine."""
    keys = np.zeros(len(rows))
    for column in [*rows.dense, *rows.slots.T]:
        keys += random.normal() * column
    return rows.take(np.lexsort((rows.weight, keys, rows.y)))


def dealt(rows: Batch, random: np.random.Generator) -> Batch:
    """The rows, sorted by class, with draws that give every fold an equal part of each class."""
    rounds = random.permuted(np.tile(np.arange(FOLDS), (len(rows) // FOLDS + 1, 1)), axis=1)
    return rows.having(draw=(rounds.ravel()[: len(rows)] + random.uniform(0.001, 0.999, len(rows))) / FOLDS)


class Calibration(Struct):
    """A class's log probability is slope * its decision value + its intercept, up to a constant. With two
    classes this is Platt's sigmoid."""

    slope: float
    intercepts: list[float]


@dataclass
class _Likelihood(newton.Passes):
    """The weights are the slope, then the intercepts."""

    decisions: Floats
    targets: Floats
    weight: Floats
    rows: int = 0

    def sums(self, weights: Floats, curvature: bool) -> newton.Sums:
        scores = weights[0, 0] * self.decisions + weights[0, 1:, None]
        scores -= scores.max(axis=0)
        scores -= np.log(np.exp(scores).sum(axis=0))
        shares = np.exp(scores)
        errors, weighted = (shares - self.targets) * self.weight, shares * self.weight
        spread = self.decisions - (shares * self.decisions).sum(axis=0)
        hessian = np.pad(np.diag(weighted.sum(axis=1)) - weighted @ shares.T, (1, 0))
        hessian[0] = hessian[:, 0] = np.append((weighted * spread**2).sum(), (weighted * spread).sum(axis=1))
        gradient = np.append((errors * self.decisions).sum(), errors.sum(axis=1))
        return newton.Sums(-float((self.targets * scores * self.weight).sum()), gradient[None], hessian[None])


def calibrate(
    decisions: Floats, y: Integers, weight: Floats, class_totals: Sequence[float], positive: int
) -> Calibration:
    """`class_totals` are the classes' weights in all training rows, whose rates the probabilities keep."""
    classes, single = len(class_totals), len(decisions) == 1
    if single:
        decisions = decisions * (np.arange(classes) == positive)[:, None]
    weight = weight * np.array(class_totals)[y] / np.bincount(y, weight, classes)[y]
    # Platt's targets stop short of 0 and 1, so that separable classes still have a finite slope.
    doubt = 1 / (np.bincount(y, minlength=classes)[y] + 2)
    targets = np.where(y == np.arange(classes)[:, None], 1 - doubt, doubt / (classes - 1))
    likelihood = _Likelihood(decisions, targets, weight / weight.mean())
    penalty = np.append(1e-3 * decisions.var(axis=1).max() + 1e-9, np.zeros(classes))
    weights, free = np.zeros((1, 1 + classes)), np.ones((1, 1 + classes), dtype=bool)
    free[0, 1 + (1 - positive if single else 0)] = False
    weights = newton.minimise(newton.Objective(likelihood, penalty, free), weights).weights
    if weights[0, 0] < LEAST_SLOPE:
        weights[0, 0], free[0, 0] = LEAST_SLOPE, False
        weights = newton.minimise(newton.Objective(likelihood, penalty, free), weights).weights
    slope, *intercepts = weights[0].tolist()
    return Calibration(slope, [intercepts[positive]] if single else intercepts)
