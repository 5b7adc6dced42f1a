"""Adam with decoupled weight decay, early stopping, and the cool-down that ends training."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from indb.learners.neural.examples import Examples
from indb.learners.neural.network import Network, NetworkLoss

MOMENTUM = 0.9
SQUARES_MOMENTUM = 0.99
FLUSHED_EVERY = 200
AVERAGED = 8
"""The running average of the weights covers about the last 1 / AVERAGED of the steps."""
CHECK_GROWTH = 1.15
MIN_GAIN = 5e-4
"""A check counts as better if it lowers the loss by this share of a constant model's loss."""
PATIENCE_STEPS = 100
"""Training stops after twice the steps of its best check, plus this many."""
PLATEAU = 0.01
PLATEAU_STEPS = 1_000
"""The longer patience while the loss is within PLATEAU of the starting constant's, which can take long to leave."""


class Adam:
    def __init__(self, network: Network, objective: NetworkLoss, weight_decay: float) -> None:
        self.network, self.steps = network, 0
        self.objective, self._weight_decay = objective, weight_decay
        self._gradient = network.copy()
        self._means, self._squares, self._work = np.zeros((3, len(network.values)), dtype=np.float32)

    def step(self, examples: Examples, rate: float) -> None:
        network, means, squares, work = self.network, self._means, self._squares, self._work
        outputs = network.forward(examples.inputs)
        errors = self.objective.errors(outputs[-1], examples.y)
        errors *= examples.weight[:, None] / len(errors)
        network.backward(examples.inputs, outputs, errors, self._gradient)
        self.steps += 1
        # The moments are kept as sums. The factors that would make them means go into the step's size.
        means *= MOMENTUM
        means += self._gradient.values
        squares *= SQUARES_MOMENTUM
        squares += np.square(self._gradient.values, out=work)
        if self.steps % FLUSHED_EVERY == 0:  # arithmetic on subnormal numbers is slow
            for values in (means, squares, network.values):
                values[np.abs(values) < 1e-20] = 0
        terms = (1 - MOMENTUM**self.steps) / (1 - MOMENTUM)
        square_terms = (1 - SQUARES_MOMENTUM**self.steps) / (1 - SQUARES_MOMENTUM)
        np.sqrt(squares, out=work)
        work += 1e-7
        np.divide(means, work, out=work)
        work *= rate * math.sqrt(square_terms) / terms
        network.all_weights *= 1 - rate * self._weight_decay
        network.values -= work


@dataclass(frozen=True)
class LossCheck:
    step: int
    loss: float


class FoldRun:
    """A network that trains without one validation set, with a running average of its weights."""

    def __init__(self, adam: Adam, minibatches: Iterator[Examples], validation: Examples) -> None:
        self.adam, self._minibatches, self.validation = adam, minibatches, validation
        self.average = adam.network.copy()

    def advance(self, to_step: int, rate: float) -> None:
        adam, average = self.adam, self.average.values
        while adam.steps < to_step:
            adam.step(next(self._minibatches), rate)
            average += (adam.network.values - average) * (AVERAGED / (adam.steps + AVERAGED - 1))

    def loss(self) -> float:
        """Return the validation loss of the averaged weights, which the noise of single steps hardly moves."""
        inputs, y, weight = self.validation
        return self.adam.objective.mean_loss(self.average.forward(inputs)[-1], y, weight)


def train_with_early_stopping(
    runs: Sequence[FoldRun], rate: float, max_steps: int, progress: Callable[[int], None]
) -> tuple[LossCheck, list[LossCheck]]:
    """Train until the runs' mean loss stops falling, and return the best check and all checks. The last run is left
    with its weights at the best check."""
    checks, kept = [LossCheck(0, fmean(run.loss() for run in runs))], runs[-1].average.copy()
    best, step = checks[0], 0
    while step < max_steps:
        is_on_plateau = abs(checks[-1].loss - checks[0].loss) < PLATEAU * checks[0].loss
        if step >= 2 * best.step + (PLATEAU_STEPS if is_on_plateau else PATIENCE_STEPS):
            break
        step = min(max_steps, math.ceil(CHECK_GROWTH * step) + 3)
        progress(step)
        for run in runs:
            run.advance(step, rate)
        checks.append(LossCheck(step, fmean(run.loss() for run in runs)))
        if checks[-1].loss < best.loss - MIN_GAIN * checks[0].loss:
            best, kept = checks[-1], runs[-1].average.copy()
    runs[-1].adam.network.values[:] = kept.values
    return best, checks


def cool_down(adam: Adam, minibatches: Iterator[Examples], rate: float, steps: int) -> None:
    """Take steps with a learning rate that falls linearly to zero."""
    for step in range(steps):
        adam.step(next(minibatches), rate * (1 - step / steps))
