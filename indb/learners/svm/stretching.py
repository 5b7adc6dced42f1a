"""Stretching the numbers that a kernel machine depends on, and shrinking the others.

Landmarks must cover every direction in which the kernel sees distance. Once a table is large, they and not the rows
limit the accuracy, so directions that do not matter are costly. A small machine is fitted a few times, and after each
fit a number counts in the distance in proportion to the root mean square of the machine's slope along it.
"""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch, EncodedRows
from indb.data.training import Training
from indb.learners.svm.primal import rough_fit
from indb.learners.svm.problem import SvmProblem
from indb.methods.folds import in_content_order
from indb.methods.kernels.nystrom import NystromMap
from indb.sqlgen.expr import Expr

NONE_UP_TO_ROWS = 50_000
FULL_FROM_ROWS = 200_000
"""Between these sizes the stretching grows from nothing to its full strength, so that no size makes the model jump."""
ROUNDS = 3
PILOT_ROWS = 30_000
PILOT_LANDMARKS = 300
SLOPE_ROWS = 5_000
MIN_IMPORTANCE = 0.05
"""Every number keeps this much of its part in the distance, since the small machine may overlook a weak effect."""


def stretched(problem: SvmProblem, encoding: Encoding, y: Expr) -> Encoding:
    """Return the encoding with each number's scale changed. The total variance stays, and so does gamma."""
    training = problem.training
    strength = min(math.log(training.rows.count / NONE_UP_TO_ROWS, FULL_FROM_ROWS / NONE_UP_TO_ROWS), 1)
    if strength <= 0 or len(encoding.numbers) < 2:
        return encoding
    training.engine.progress("Weighing the columns")
    random = np.random.default_rng(training.rows.seed % 2**63)
    importance = _learn_importance(problem, _pilot_rows(training, encoding, y, random), encoding, random)
    # Rounding hides the last bits, which depend on the number of threads.
    factors = np.round(np.sqrt(1 + strength * (importance - 1)), 3)
    pairs = zip(encoding.numbers, factors.tolist(), strict=True)
    numbers = [structs.replace(number, scale=number.scale / factor) for number, factor in pairs]
    return structs.replace(encoding, numbers=numbers)


def _learn_importance(
    problem: SvmProblem, pilot: EncodedBatch, encoding: Encoding, random: np.random.Generator
) -> Floats:
    """Return how many times each number counts in a squared distance. A round that fits no better ends the search."""
    count, classifies = len(encoding.numbers), bool(problem.margins.classes)
    importance = best = np.ones(count)
    least_objective = math.inf
    variances = pilot.dense[1 : 1 + count].var(axis=1)
    drawn = NystromMap.drawn(problem.kernel, pilot, PILOT_LANDMARKS, classifies, random)
    for _ in range(1 + ROUNDS):
        factors = np.sqrt(importance)
        rows = _stretched_rows(pilot, factors)
        kernel_map = replace(drawn, landmarks=_stretched_rows(drawn.landmarks, factors))
        weights, objective = rough_fit(problem, kernel_map, rows)
        if objective >= least_objective:
            break
        best, least_objective = importance, objective
        slopes = factors * _typical_slopes(kernel_map, weights, rows.take(slice(SLOPE_ROWS)), count)
        if not slopes @ variances > 0:
            break
        importance = np.maximum(slopes * variances.sum() / (slopes @ variances), MIN_IMPORTANCE)
        importance *= variances.sum() / (importance @ variances)
    return best


def _stretched_rows(rows: EncodedBatch, factors: Floats) -> EncodedBatch:
    dense = rows.dense.copy()
    dense[1 : 1 + len(factors)] *= factors[:, None]
    return replace(rows, dense=dense)


def _pilot_rows(training: Training, encoding: Encoding, y: Expr, random: np.random.Generator) -> EncodedBatch:
    """Draw the small machine's rows in a random order. Small classes are favoured, or it would not notice them."""
    encoded = EncodedRows(training.rows, encoding, training.features, {"y": y})
    with training.engine.scratch():
        sample = in_content_order(encoded.sample_of(training.sample, encoded.extras).whole, random)
    favour = np.bincount(sample.y)[sample.y] ** -0.5 if training.target.classes else np.ones(len(sample))
    return sample.take(np.argsort(random.exponential(size=len(sample)) / favour)[:PILOT_ROWS])


def _typical_slopes(kernel_map: NystromMap, weights: Floats, rows: EncodedBatch, count: int) -> Floats:
    """Return the root mean square of the rbf machines' slopes along each number, up to a common factor."""
    kernels = kernel_map.kernel.between(kernel_map.landmarks, rows)
    landmarks, numbers = kernel_map.landmarks.dense[1 : 1 + count], rows.dense[1 : 1 + count]
    squares = np.zeros(count)
    for coefficients in weights[:, 1:]:
        slopes = (landmarks * coefficients) @ kernels - numbers * (coefficients @ kernels)
        squares += slopes**2 @ rows.weight
    return np.sqrt(squares)
