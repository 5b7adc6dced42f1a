"""A mixture over encoded rows, and its SQL.

Within a component, the numbers are Gaussian, and each category has its own shares of the levels. The `joint`
numbers are correlated. The others are independent, so a missing one is skipped exactly. In a row that lacks a
joint number, all numbers count as independent.

Each joint number is measured given those before it, so if two correlated numbers disagree, reasons blame the later
one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.data.columns.feature import MISSING, Feature
from indb.data.encoding import Encoding, Factor, Number
from indb.methods.linear.links import bounded_exp
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Component(Struct):
    """One component of a mixture, in encoded units."""

    share: float
    means: list[float]
    variances: list[float]
    """`means` and `variances` have one value for each numeric column."""
    covariances: list[list[float]]
    """Shape (joint numbers, joint numbers)."""
    level_shares: list[float]
    """The share of each level, in the order of the one-hot part of the encoded vector."""


class Mixture(Struct):
    encoding: Encoding
    joint: list[int]
    """The indexes, among the encoding's numbers, of those that are correlated."""
    components: list[Component]

    def check(self, features: Sequence[Feature]) -> None:
        """Raise ValueError unless it can score these features."""
        encoding, joint = self.encoding, self.joint
        encoding.check(features)
        numbers, levels = len(encoding.numbers), encoding.width - len(encoding.dense_terms)
        if not self.components or joint != sorted(set(joint) & set(range(numbers))):
            raise ValueError("the mixture does not match the encoding")
        for each in self.components:
            sizes = list(map(len, [each.means, each.variances, each.level_shares, *each.covariances]))
            if sizes != [numbers, numbers, levels, *[len(joint)] * len(joint)]:
                raise ValueError("a component does not match the encoding")
            if min([each.share, *each.variances, *each.level_shares]) <= 0:
                raise ValueError("a share or a variance is not positive")
            self.whitening(each)  # numpy's error for a matrix that is no covariance is a ValueError

    def whitening(self, component: Component) -> tuple[Floats, Floats]:
        """Return each number's inverse standard deviation, given the joint numbers before it, and the triangular matrix
        that makes the joint numbers independent with variance 1."""
        size = len(self.joint)
        matrix = np.linalg.inv(np.linalg.cholesky(np.reshape(component.covariances, (size, size))))
        scales = 1 / np.sqrt(component.variances)
        scales[self.joint] = np.diag(matrix)
        return scales, np.asarray(matrix, dtype=float)

    def parameters(self) -> int:
        encoding, joint = self.encoding, len(self.joint)
        levels = sum(len(category.codes) - 1 for category in encoding.categories)
        return len(self.components) * (1 + 2 * len(encoding.numbers) + joint * (joint - 1) // 2 + levels) - 1


@dataclass(frozen=True)
class MixtureRow:
    """The SQL for how well a row fits a mixture. Each list has an item for each component."""

    encoded: EncodedRow
    column_logs: list[dict[str, q.Expr]]
    """Each column's part of the log density."""
    misfits: list[dict[str, q.Expr]]
    """Each column's part of the squared distance: a number's squared deviation in standard units, and for a
    level, twice the logarithm of how much rarer it is than the commonest."""
    squared_distances: list[q.Expr]
    """The sum of the misfits. If all columns are numbers, it is the squared Mahalanobis distance."""
    log_densities: list[q.Expr]
    """The log of the component's density times its share."""
    likeliest: q.Expr
    """The index of the first component with the greatest density."""
    greatest: q.Expr
    """That component's log density."""

    @classmethod
    def of(cls, steps: ScoringSteps, mixture: Mixture, features: Sequence[Feature]) -> "MixtureRow":
        row = EncodedRow.of(steps, mixture.encoding, features, reused=True)
        # A level that training never saw is rarer than any, and favours no component.
        unseen = min(min(each.level_shares, default=1.0) for each in mixture.components) / 2
        is_incomplete = _lacks_joint_number(steps, row, mixture)
        parts = [_column_terms(row, mixture, each, unseen, is_incomplete) for each in mixture.components]
        totals = (q.total((misfit for _, misfit in each.values())) for each in parts)
        distances = steps.add(totals, name="distance")
        peaks = [
            _sum_terms([math.log(own.share), *(peak for peak, _ in each.values())])
            for own, each in zip(mixture.components, parts, strict=True)
        ]
        pairs = zip(peaks, distances, strict=True)
        densities = steps.add((q.sub(peak, q.mul(0.5, distance)) for peak, distance in pairs), name="density")
        logs = [
            {name: q.sub(peak, q.mul(0.5, misfit)) for name, (peak, misfit) in each.items()} for each in parts
        ]
        misfits = [{name: misfit for name, (_, misfit) in each.items()} for each in parts]
        return cls(row, logs, misfits, distances, densities, *first_greatest(steps, densities))

    def distance(self) -> q.Expr:
        """Return the row's distance from its likeliest component."""
        return root(q.switch(self.likeliest, enumerate(self.squared_distances)))

    def own_misfits(self) -> dict[str, q.Expr]:
        """Return each column's misfit in the likeliest component. They add up to the square of `distance`."""
        return {
            name: q.switch(self.likeliest, enumerate(each[name] for each in self.misfits))
            for name in self.misfits[0]
        }

    def memberships(self, steps: ScoringSteps) -> list[q.Expr]:
        """Return the probability that the row came from each component."""
        relative = (bounded_exp(q.sub(density, self.greatest)) for density in self.log_densities)
        odds = steps.add(relative, name="odds")
        [total] = steps.add([q.total(odds)], name="total")
        return [q.div(each, total) for each in odds]


def root(square: q.Expr) -> q.Expr:
    return q.call("POWER", square, 0.5)


def _sum_terms(terms: Sequence[q.Value]) -> q.Expr:
    constant = sum(each for each in terms if not isinstance(each, q.Expr))
    return q.total([constant, *(each for each in terms if isinstance(each, q.Expr))])


def first_greatest(steps: ScoringSteps, scores: Sequence[q.Expr]) -> tuple[q.Expr, q.Expr]:
    """Return SQL for the argmax of some columns (the first, in a tie), and for their maximum."""
    [greatest] = steps.add([q.greatest(*scores)], name="best")
    indexes = ((q.ge(score, greatest), index) for index, score in enumerate(scores[:-1]))
    [index] = steps.add([q.cast(q.case(indexes, len(scores) - 1), "INTEGER")], name="cluster")
    return index, greatest


def _is_missing(row: EncodedRow, number: Number) -> q.Expr:
    return q.eq(row.columns[Factor(number.feature, MISSING).column], MISSING)


def _lacks_joint_number(steps: ScoringSteps, row: EncodedRow, mixture: Mixture) -> q.Expr | None:
    """Return the condition that a row lacks a joint number, or None if no training row lacked one."""
    numbers = [mixture.encoding.numbers[index] for index in mixture.joint]
    conditions = [_is_missing(row, number) for number in numbers if number.missing_share]
    if not conditions:
        return None
    [flag] = steps.add([q.when(q.any_of(conditions), 1, 0)], name="incomplete")
    return q.eq(flag, 1)


def _column_terms(
    row: EncodedRow, mixture: Mixture, own: Component, unseen: float, is_incomplete: q.Expr | None
) -> dict[str, tuple[q.Value, q.Expr]]:
    """Return, for each column, its peak log density in a component, and the row's misfit."""
    encoding, (scales, matrix) = mixture.encoding, mixture.whitening(own)
    values = [row.columns[Factor(number.feature).column] for number in encoding.numbers]

    def gaussian(slopes: dict[int, float], scale: float) -> tuple[q.Value, q.Expr]:
        centre = sum(slope * own.means[column] for column, slope in slopes.items())
        deviation = q.sub(q.total(q.mul(slope, values[column]) for column, slope in slopes.items()), centre)
        return math.log(scale) - LOG_ROOT_TWO_PI, q.mul(deviation, deviation)

    parts: dict[str, tuple[q.Value, q.Expr]] = {}
    for index, number in enumerate(encoding.numbers):
        scale = float(1 / np.sqrt(own.variances[index]))
        peak, misfit = gaussian({index: scale}, scale)
        if index in mixture.joint:
            before = mixture.joint.index(index) + 1
            slopes = dict(zip(mixture.joint[:before], matrix[before - 1, :before].tolist(), strict=True))
            joint_peak, joint_misfit = gaussian(slopes, scales[index])
            peak = joint_peak if is_incomplete is None else q.when(is_incomplete, peak, joint_peak)
            misfit = joint_misfit if is_incomplete is None else q.when(is_incomplete, misfit, joint_misfit)
        name = row.features[number.feature].name
        parts[name] = peak, misfit
        if number.missing_share:
            is_missing = _is_missing(row, number)
            parts[name] = q.when(is_missing, 0.0, peak), q.when(is_missing, 0.0, misfit)
    by_term = np.pad(own.level_shares, (len(encoding.dense_terms), 0))
    for category, span in zip(encoding.categories, encoding.spans(), strict=True):
        feature = row.features[category.feature]
        shares = np.full(feature.other_code + 1, unseen)
        shares[category.codes] = by_term[span]
        surprises = 2 * np.log(shares.max() / shares)
        misfit = row.dialect.lookup(row.columns[category.column], surprises.tolist())
        parts[feature.name] = math.log(shares.max()), misfit
    return parts
