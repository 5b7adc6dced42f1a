"""Choosing a few columns among many that resemble each other.

With a target, stumps are boosted on a sample, and a column is kept if one of its stumps explains more than chance
would. What the earlier stumps explain is gone from the residuals, so later columns must add something. Each round
sees only a share of the columns, which lets in a few close rivals of a strong one: averaging them cancels noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats, Integers

MAX_CHOSEN = 40
MAX_CHOSEN_WITHOUT_TARGET = 12
MAX_CORRELATION = 0.8
"""Without a target, a column whose ranks correlate this much with an earlier one's only repeats it."""
BINS = 32
PASSES, ROUNDS_IN_A_PASS = 16, 8
"""Each pass deals the columns out among its rounds, and each round adds one stump."""
LEARNING_RATE = 0.2
L2 = 1.0
MAX_CLASSES = 8
FALSE_ALARMS = 0.05
"""Roughly the chance that anything is kept when all the columns are noise."""
MIN_CHI_SQUARE = 9.0
"""Once one column has beaten chance, others need only this much evidence: three standard errors."""


@dataclass(frozen=True)
class Values:
    """A column of the sample: numbers, or the codes of a category. NaN means missing."""

    numbers: Floats
    is_category: bool = False


@dataclass(frozen=True)
class Outcomes:
    """The sample's target, with each row's weight and the number of the entity that it belongs to."""

    target: Values
    weights: Floats
    units: Integers


def _ranks(numbers: Floats) -> Floats:
    """Return each number's mean rank, from -1 to 1, and 0 where it is missing."""
    ranks, is_known = np.zeros(len(numbers)), ~np.isnan(numbers)
    _, inverse, counts = np.unique(numbers[is_known], return_inverse=True, return_counts=True)
    ranks[is_known] = ((2 * np.cumsum(counts) - counts) / max(counts.sum(), 1) - 1)[inverse]
    return ranks


def rank_correlation(first: Floats, second: Floats) -> float:
    """Return Spearman's correlation, or 0 if either is constant."""
    first, second = _ranks(first), _ranks(second)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _bin_codes(column: Values) -> Integers:
    """Return codes below BINS: 0 if missing, and otherwise by quantile or, for a category, by how common it is."""
    codes, is_known = np.zeros(len(column.numbers), np.int64), ~np.isnan(column.numbers)
    known = column.numbers[is_known]
    if column.is_category:
        _, inverse, counts = np.unique(known, return_inverse=True, return_counts=True)
        codes[is_known] = 1 + np.minimum(np.argsort(np.argsort(-counts, kind="stable")), BINS - 2)[inverse]
    elif len(known):
        edges = np.sort(known)[np.arange(1, BINS - 1) * len(known) // (BINS - 1)]
        codes[is_known] = 1 + np.searchsorted(edges, known)
    return codes


def _left_sides(is_category: bool) -> Floats:
    """Return which codes go left in each stump, with the shape (stumps, BINS).

    A category is split into one level and the rest. A number is cut at each bin, with missing values on either side.
    """
    if is_category:
        return np.vstack([np.eye(BINS)] * 2)
    up_to = np.tri(BINS)
    return np.vstack([up_to, up_to * (np.arange(BINS) > 0)])


class _Residuals:
    """What the stumps so far leave unexplained: of the target's ranks, or of one class against the others."""

    def __init__(self, target: Floats, weights: Floats, is_class: bool) -> None:
        self._target, self._weights, self._is_class = target, weights, is_class
        mean = float(np.average(target, weights=weights))
        self.scores = np.full(len(target), math.log(mean / (1 - mean)) if is_class else mean)

    def gradient_and_hessian(self) -> tuple[Floats, Floats]:
        if not self._is_class:
            return self._weights * (self._target - self.scores), self._weights
        chance = 1 / (1 + np.exp(-self.scores))
        return self._weights * (self._target - chance), self._weights * chance * (1 - chance)


def _residuals_of(outcomes: Outcomes) -> list[_Residuals]:
    target, weights = outcomes.target.numbers, outcomes.weights / outcomes.weights.mean()
    values, counts = np.unique(target, return_counts=True)
    if len(values) < 2:
        return []
    if not outcomes.target.is_category:
        return [_Residuals(_ranks(target), weights, is_class=False)]
    classes = values[np.argsort(-counts, kind="stable")][: 1 if len(values) == 2 else MAX_CLASSES]
    return [_Residuals((target == each).astype(np.float64), weights, is_class=True) for each in classes]


class _Stumps:
    def __init__(self, columns: Sequence[Values]) -> None:
        self._codes = np.array([_bin_codes(each) for each in columns])
        self._is_category = np.array([each.is_category for each in columns])
        self._sides = _left_sides(False), _left_sides(True)

    def best(self, indexes: Integers, gradient: Floats, hessian: Floats) -> tuple[int, Floats]:
        """Return the column of the best stump among these, and 1 for each row that goes left in it."""

        def left_sums(values: Floats) -> Floats:
            sums = np.array([np.bincount(self._codes[index], values, BINS) for index in indexes])
            of_numbers, of_categories = (sums @ each.T for each in self._sides)
            return np.where(self._is_category[indexes, None], of_categories, of_numbers)

        left_hessian = left_sums(hessian)
        share = left_hessian / hessian.sum()
        gains = (left_sums(gradient) - share * gradient.sum()) ** 2 / (left_hessian * (1 - share) + L2)
        # Rounding makes the first of two equal columns win, whatever the order of the additions.
        column, stump = np.unravel_index(np.argmax(gains.astype(np.float32)), gains.shape)
        index = int(indexes[column])
        return index, self._sides[int(self._is_category[index])][stump][self._codes[index]]


def helpful_columns(candidates: Sequence[Values], known: Sequence[Values], outcomes: Outcomes) -> list[int]:
    """Return the indexes of the candidates that help to predict the target, beside the `known` columns."""
    columns, outputs = [*known, *candidates], _residuals_of(outcomes)
    if not (outputs and candidates):
        return []
    stumps, random = _Stumps(columns), np.random.default_rng(0)
    evidence, strongest = np.zeros(len(columns)), np.zeros(len(columns))
    for number in range(PASSES * math.ceil(len(outputs) / 3)):
        residuals = outputs[number % len(outputs)]
        for indexes in np.array_split(random.permutation(len(columns)), min(ROUNDS_IN_A_PASS, len(columns))):
            gradient, hessian = residuals.gradient_and_hessian()
            index, goes_left = stumps.best(np.sort(indexes), gradient, hessian)
            contrast = goes_left - np.average(goes_left, weights=hessian)
            slope, curvature = gradient @ contrast, hessian @ contrast**2
            chi_square = slope**2 / _variance(gradient, hessian, contrast, outcomes.units)
            strongest[index] = max(strongest[index], chi_square)
            if chi_square >= MIN_CHI_SQUARE:
                evidence[index] += chi_square
                residuals.scores += LEARNING_RATE * slope / (curvature + L2) * contrast
    evidence, strongest = evidence[len(known) :], strongest[len(known) :]
    # This is the level that the best of so many tests rarely reaches. The cuts of one column count as about two.
    if strongest.max() < 2 * math.log(2 * len(candidates) * len(outputs) / FALSE_ALARMS):
        return []
    return sorted(
        int(index) for index in np.argsort(-evidence, kind="stable")[:MAX_CHOSEN] if evidence[index]
    )


def _variance(gradient: Floats, hessian: Floats, contrast: Floats, units: Integers) -> float:
    """Return the variance that a stump's slope would have by chance. The rows of one entity may err together, and
    a few rows may happen to err little, so it is the larger of the figure observed and the figure expected."""
    observed = np.sum(np.bincount(units, gradient * contrast) ** 2)
    expected = gradient @ gradient / hessian.sum() * (hessian @ contrast**2)
    return max(float(observed), float(expected), 1e-12)


def varied_columns(candidates: Sequence[Values]) -> list[int]:
    """Return the indexes of columns that vary, and that do not repeat an earlier one."""
    chosen: dict[int, Floats] = {}
    for index, ranks in enumerate(_ranks(each.numbers) for each in candidates):
        length = np.linalg.norm(ranks)
        if length and all(abs(other @ ranks) < MAX_CORRELATION * length for other in chosen.values()):
            chosen[index] = ranks / length
    return list(chosen)[:MAX_CHOSEN_WITHOUT_TARGET]
