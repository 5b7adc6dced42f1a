"""A network's arithmetic: the forward pass, the loss and backpropagation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from indb.core.arrays import Array
from indb.learners.neural.options import ActivationName
from indb.methods.linear.links import sigmoid
from indb.sqlgen import expr as q

Matrix = Any
"""A dense array or a SciPy sparse array, of the shape (rows, inputs)."""
SATURATED = 30.0


class Activation(NamedTuple):
    of: Callable[[Array], Array]
    """The function itself, which may overwrite its argument."""
    slope: Callable[[Array], Array]
    """The derivative, as a function of the unit's output."""
    sql: Callable[[q.Expr], q.Expr]


def _logistic(sums: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * sums))


ACTIVATIONS: dict[ActivationName, Activation] = {
    "relu": Activation(
        lambda sums: np.maximum(sums, 0, out=sums), lambda out: out > 0, lambda sums: q.greatest(sums, 0.0)
    ),
    "tanh": Activation(np.tanh, lambda out: 1 - out * out, lambda sums: q.call("TANH", sums)),
    "sigmoid": Activation(_logistic, lambda out: out * (1 - out), lambda sums: sigmoid(sums, SATURATED)),
}


class Network:
    """A network's parameters. They share one vector, weights before biases, so that a step takes few operations."""

    def __init__(self, sizes: Sequence[int], activation: ActivationName, values: Array | None = None) -> None:
        """Make a network whose `sizes` are the numbers of inputs, of each hidden layer's units, and of outputs."""
        self.sizes, self.activation = list(sizes), activation
        shapes = list(pairwise(sizes))
        ends = np.cumsum([*(rows * columns for rows, columns in shapes), *sizes[1:]])
        self.values: Array = np.zeros(ends[-1], dtype=np.float32) if values is None else values
        parts = np.split(self.values, ends[:-1])
        self.weights = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
        """Each layer's weights, (inputs, units)."""
        self.biases = parts[len(shapes) :]
        self.all_weights = self.values[: ends[len(shapes) - 1]]

    def copy(self) -> "Network":
        return Network(self.sizes, self.activation, self.values.copy())

    def first_sums(self, inputs: Matrix) -> Array:
        sums: Array = inputs @ self.weights[0]
        sums += self.biases[0]
        return sums

    def forward_from(self, sums: Array) -> list[Array]:
        """Continue from the first layer's sums. Return each hidden layer's output, (rows, units), and then the scores."""
        outputs, activation = [], ACTIVATIONS[self.activation]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            outputs.append(activation.of(sums))
            sums = outputs[-1] @ weights
            sums += biases
        return [*outputs, sums]

    def forward(self, inputs: Matrix) -> list[Array]:
        return self.forward_from(self.first_sums(inputs))

    def backward(self, inputs: Matrix, outputs: Sequence[Array], errors: Array, gradient: "Network") -> None:
        """Fill in the gradient. `errors` are the loss's derivatives by the scores, (rows, outputs)."""
        slope, ones = ACTIVATIONS[self.activation].slope, np.ones(len(errors), dtype=errors.dtype)
        for layer in reversed(range(len(self.weights))):
            below = outputs[layer - 1] if layer else inputs
            gradient.weights[layer][:] = below.T @ errors
            gradient.biases[layer][:] = ones @ errors
            if layer:
                errors = np.dot(errors, self.weights[layer].T)
                errors *= slope(below)


@dataclass(frozen=True)
class NetworkLoss:
    """The loss: cross-entropy for classes, and half the squared error for a number. Scores are (rows, outputs)."""

    classes: int
    positive: int

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    def constant_scores(self, y: Array, weight: Array) -> Array:
        """Return the best scores that a network without inputs could give."""
        if not self.classes:
            return np.array([np.average(y, weights=weight)])
        logs = np.log(np.bincount(y, weight, self.classes) / weight.sum() + 1e-9)
        if self.classes > 2:
            return np.asarray(logs - logs.mean())
        return np.asarray(logs[[self.positive]] - logs[1 - self.positive])

    def errors(self, scores: Array, y: Array) -> Array:
        if self.classes <= 2:
            aim = y == self.positive if self.classes else y
            return np.asarray((_logistic(scores) if self.classes else scores) - aim[:, None])
        shares: Array = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -SATURATED))
        shares /= shares.sum(axis=1, keepdims=True)
        shares[np.arange(len(y)), y] -= 1
        return shares

    def mean_loss(self, scores: Array, y: Array, weight: Array) -> float:
        if not self.classes:
            losses = (scores[:, 0] - y) ** 2 / 2
        elif self.classes == 2:
            losses = np.logaddexp(0, np.where(y == self.positive, -scores[:, 0], scores[:, 0]))
        else:
            scores = scores - scores.max(axis=1, keepdims=True)
            losses = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(y)), y]
        return float(losses.astype(float) @ weight / weight.sum())
