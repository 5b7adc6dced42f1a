"""Turning decision values into probabilities, on a validation set (Platt scaling)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.methods.linear import newton

MIN_SLOPE = 0.01
"""The slope is kept positive, so that noise in a few rows cannot reverse the machine's ranking."""


class Calibration(Struct):
    """A map from decision values to probabilities, which for two classes is Platt's sigmoid. A class's log probability
    is slope * its decision value + its intercept, up to a constant."""

    slope: float
    intercepts: list[float]


@dataclass
class _Likelihood(newton.Passes):
    """The calibration's log loss. Weights are the slope and then the intercepts; the arrays are (classes, rows)."""

    decisions: Floats
    targets: Floats
    weight: Floats
    rows: int = 0

    def sums(self, weights: Floats, hessian: bool) -> newton.Sums:
        scores = weights[0, 0] * self.decisions + weights[0, 1:, None]
        scores -= scores.max(axis=0)
        scores -= np.log(np.exp(scores).sum(axis=0))
        shares = np.exp(scores)
        errors, weighted = (shares - self.targets) * self.weight, shares * self.weight
        spread = self.decisions - (shares * self.decisions).sum(axis=0)
        matrix = np.pad(np.diag(weighted.sum(axis=1)) - weighted @ shares.T, (1, 0))
        matrix[0] = matrix[:, 0] = np.append((weighted * spread**2).sum(), (weighted * spread).sum(axis=1))
        gradient = np.append((errors * self.decisions).sum(), errors.sum(axis=1))
        return newton.Sums(-float((self.targets * scores * self.weight).sum()), gradient[None], matrix[None])


def calibrate(
    decisions: Floats, y: Integers, weight: Floats, class_totals: Sequence[float], positive: int
) -> Calibration:
    """Fit the calibration to decisions of the shape (machines, rows). `class_totals` are the classes' weights in all
    training rows, whose rates the probabilities keep."""
    classes, single = len(class_totals), len(decisions) == 1
    if single:
        decisions = decisions * (np.arange(classes) == positive)[:, None]
    weight = weight * np.array(class_totals)[y] / np.bincount(y, weight, classes)[y]
    # Platt's targets stop short of 0 and 1, so that separable classes still have a finite slope.
    smoothing = 1 / (np.bincount(y, minlength=classes)[y] + 2)
    targets = np.where(y == np.arange(classes)[:, None], 1 - smoothing, smoothing / (classes - 1))
    likelihood = _Likelihood(decisions, targets, weight / weight.mean())
    penalty = np.append(1e-3 * decisions.var(axis=1).max() + 1e-9, np.zeros(classes))
    weights, free = np.zeros((1, 1 + classes)), np.ones((1, 1 + classes), dtype=bool)
    free[0, 1 + (1 - positive if single else 0)] = False
    weights = newton.minimise(newton.Objective(likelihood, penalty, free), weights).weights
    if weights[0, 0] < (min_slope := MIN_SLOPE / max(1.0, decisions.std(axis=1).max())):
        weights[0, 0], free[0, 0] = min_slope, False
        weights = newton.minimise(newton.Objective(likelihood, penalty, free), weights).weights
    slope, *intercepts = weights[0].tolist()
    return Calibration(slope, [intercepts[positive]] if single else intercepts)
