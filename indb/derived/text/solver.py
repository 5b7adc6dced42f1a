"""Fitting several penalised linear models to one sparse matrix at once, by nonlinear conjugate gradients.

Each column of the arrays is one model, so that one pass over the matrix serves them all. No step uses threads, so the
result does not depend on their number.
"""

import numpy as np

from indb.core.arrays import Array
from indb.derived.text.design import Design

MAX_ITERATIONS = 60
TOLERANCE = 1e-3
"""The fit ends once no model's step gains more than this share of all that it has gained."""
NEGLIGIBLE_GAIN = 1e-3
"""In the loss of one row. It ends a fit that has nothing to gain."""


def losses(margins: Array, targets: Array, is_logistic: bool) -> Array:
    if is_logistic:
        return np.asarray(np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins))) - targets * margins)
    return np.asarray((margins - targets) ** 2 / 2)


def _derivatives(margins: Array, targets: Array, weights: Array, is_logistic: bool) -> tuple[Array, Array]:
    """Return the weighted gradient and hessian of each row's loss."""
    if not is_logistic:
        return weights * (margins - targets), weights
    probabilities = np.tanh(margins / 2) / 2 + 0.5
    return weights * (probabilities - targets), weights * probabilities * (1 - probabilities)


def _dots(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def fit_linear(
    design: Design, targets: Array, weights: Array, offsets: Array, penalties: Array, is_logistic: bool
) -> Array:
    """Minimise the weighted loss plus half of each squared coefficient times its penalty, and return the coefficients.

    `targets`, `weights` and `offsets` have the shape (rows, models). `penalties` and the result have (columns, models).
    """
    targets, weights, margins, penalties = (
        np.array(each, np.float32, order="C") for each in (targets, weights, offsets, penalties)
    )
    tiny = np.float32(1e-20)
    residuals, hessians = _derivatives(margins, targets, weights, is_logistic)
    preconditioner = 1 / (design.squared().transposed_times(hessians) + penalties)
    coefficients, direction, previous = (np.zeros_like(penalties) for _ in range(3))
    previous_size, total_gain = np.ones(weights.shape[1], np.float32), np.zeros(weights.shape[1])
    for _ in range(MAX_ITERATIONS):
        gradient = design.transposed_times(residuals) + penalties * coefficients
        scaled = preconditioner * gradient
        size = _dots(gradient, scaled)
        # Polak and Ribière's share of the last direction.
        direction *= np.maximum(size - _dots(gradient, previous), 0) / (previous_size + tiny)
        direction -= scaled
        previous, previous_size = scaled, size

        # Newton's method along the direction needs no further pass over the matrix.
        change, penalised = design.times(direction), penalties * direction
        squared_change, longest = change * change, 4 / (np.abs(change).max(axis=0) + tiny)
        penalty_slope, penalty_curvature = _dots(penalised, coefficients), _dots(penalised, direction)
        step = np.zeros_like(size)
        for _ in range(2 if is_logistic else 1):
            slope = _dots(residuals, change) + penalty_slope + step * penalty_curvature
            move = -slope / (_dots(hessians, squared_change) + penalty_curvature + tiny)
            move = np.clip(move, -longest, longest) if is_logistic else move
            step += move
            margins += move * change
            residuals, hessians = _derivatives(margins, targets, weights, is_logistic)
        coefficients += step * direction
        gain = np.abs(step * _dots(gradient, direction)) / 2
        total_gain += gain
        if (gain <= TOLERANCE * total_gain + NEGLIGIBLE_GAIN).all():
            break
    return coefficients
