"""Fitting a Gaussian mixture by expectation-maximisation (EM), and choosing its size and covariance by BIC."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from indb.core.arrays import Flags, Floats, Integers
from indb.core.errors import DataError
from indb.data.columns.spread import Spread
from indb.data.encoding import Encoding, Number
from indb.data.encoding_batches import EncodedBatch
from indb.data.training import BaseTraining
from indb.methods.clustering import kmeans
from indb.methods.clustering.mixture import LOG_ROOT_TWO_PI, Component, Mixture
from indb.methods.clustering.sampling import presence, thinned

Covariance = Literal["full", "diagonal"]

MAX_CHOSEN = 10
PATIENCE = 3
"""The search for the number of components stops after this many larger mixtures that were no better."""
MAX_JOINT_NUMBERS = 30
"""A full covariance takes at most this many numeric columns, because the SQL grows with their square."""
TRIAL_ROWS = 4_000
TRIAL_RESTARTS = 2
FINAL_ROWS = 50_000
MAX_ITERATIONS = 100
MIN_VARIANCE = 1e-6
MAX_INCOMPLETE_SHARE = 0.3
"""At most this share of the rows may lack one of the correlated numbers."""
STRAY_MARGIN = 5.0
"""A row is a stray if its log density is this far below the usual range (see `_lowest_log_density`). About one normal
row in 200,000 is."""


class MixtureSettings(NamedTuple):
    components: int | None = None
    covariance: Covariance | None = None
    """BIC chooses this and `components` if they are None."""
    restarts: int = 4
    trimmed_share: float = 0.0
    """This share of the rows, those that fit worst, does not affect the number or the shape of the components."""


class MixtureTrial(Struct):
    components: int
    covariance: Covariance
    log_likelihood: float
    """The mean log likelihood of a row."""
    bic: float


class FittedMixture(NamedTuple):
    mixture: Mixture
    """The chosen mixture, with its largest component first."""
    trials: list[MixtureTrial]
    rows: int
    """The number of sampled rows that it was fitted to."""
    divide: Callable[[EncodedBatch], Integers]
    """A function that fits a mixture of the same form to other rows, and returns each row's component."""
    divisions: dict[int, Callable[[EncodedBatch], Integers]]
    """For each number of components, the best BIC first: a function that assigns rows to that trial's components."""


@dataclass(frozen=True)
class _EmProblem:
    """The rows that EM runs on. Numbers have the shape (numbers, rows), and responsibilities (components, rows)."""

    encoding: Encoding
    batch: EncodedBatch
    values: Floats
    """The numeric columns, with 0 for a missing value."""
    present: Floats
    weight: Floats
    """The rows' weights, scaled to add up to the effective number of rows."""
    floors: Floats
    """Each number's minimum variance."""
    trimmed_share: float

    @classmethod
    def of(
        cls, encoding: Encoding, batch: EncodedBatch, floors: Floats, trimmed_share: float
    ) -> "_EmProblem":
        present, weight = presence(encoding, batch), batch.weight
        values = batch.dense[1 : 1 + len(present)] * present
        weight = weight * weight.sum() / (weight @ weight)
        return cls(encoding, batch, values, present.astype(float), weight, floors, trimmed_share)

    def expect(self, mixture: Mixture) -> tuple[Floats, float]:
        """Run the E step: return the responsibilities, and the mean log likelihood.

        A stray, which is far from every component, belongs to none. Its density counts as the lowest that another
        row may have, so a mixture gains little by spending a component on a few strays.
        """
        levels = np.log([each.level_shares for each in mixture.components])
        logs = self.batch.scores(np.pad(levels, ((0, 0), (len(self.batch.dense), 0))))
        joint, is_complete = mixture.joint, self.present[mixture.joint].all(axis=0)
        for log, each in zip(logs, mixture.components, strict=True):
            (joint_scales, matrix), scales = mixture.whitening(each), 1 / np.sqrt(each.variances)
            deviations = self.values - np.array(each.means)[:, None]
            whitened = matrix @ deviations[joint]
            deviations *= scales[:, None] * self.present
            deviations[joint] = np.where(is_complete, whitened, deviations[joint])
            log += math.log(each.share) + (np.log(scales) - LOG_ROOT_TWO_PI) @ self.present
            log += is_complete * np.log(joint_scales / scales).sum()
            log -= np.einsum("ij,ij->j", deviations, deviations) / 2
        greatest = logs.max(axis=0)
        odds = np.exp(np.maximum(logs - greatest, -60))  # smaller numbers would only slow the sums down
        total = odds.sum(axis=0)
        densities = greatest + np.log(total)
        lowest = self._lowest_log_density(densities)
        likelihood = np.maximum(densities, lowest) @ self.weight / self.weight.sum()
        return odds * ((densities >= lowest) / total), float(likelihood)

    def _lowest_log_density(self, densities: Floats) -> float:
        order = np.argsort(densities)
        shares = np.array([self.trimmed_share, 0.05, 0.5]) * self.weight.sum()
        trimmed, low, median = densities[order[np.searchsorted(np.cumsum(self.weight[order]), shares)]]
        limit = low - 2 * (median - low) - STRAY_MARGIN
        return float(max(limit, trimmed) if self.trimmed_share else limit)

    def maximise(self, responsibilities: Floats, joint: list[int]) -> Mixture:
        factors = responsibilities * self.weight
        sizes, counts = factors.sum(axis=1) + 1e-9, factors @ self.present.T + 1e-9
        means = factors @ self.values.T / counts
        # This extra variance keeps a component of a few rows from collapsing onto them. With many rows, only the floor remains.
        added = self.floors + 1 / (1 + counts**2)
        variances = np.maximum(factors @ (self.values**2).T / counts - means**2, 0) + added
        usual = np.array([share for each in self.encoding.categories for share in each.shares])
        shares = (self.batch.totals(factors)[:, len(self.batch.dense) :] + usual) / (sizes[:, None] + 1)
        components, is_complete = [], self.present[joint].all(axis=0)
        for index in np.argsort(-sizes, kind="stable"):
            complete = factors[index] * is_complete
            row_shares = complete / (complete.sum() + 1e-9)
            scaled = (self.values[joint] - means[index, joint, None]) * np.sqrt(row_shares)
            covariances = scaled @ scaled.T + np.diag(self.floors[joint] + 1 / (1 + complete.sum() ** 2))
            arrays = (means[index], variances[index], covariances, shares[index])
            weight_share = float(sizes[index] / sizes.sum())
            components.append(Component(weight_share, *(each.tolist() for each in arrays)))
        return Mixture(self.encoding, joint, components)

    def converge(self, mixture: Mixture, tolerance: float) -> tuple[Mixture, float]:
        responsibilities, likelihood = self.expect(mixture)
        for _ in range(MAX_ITERATIONS):
            before, mixture = likelihood, self.maximise(responsibilities, mixture.joint)
            responsibilities, likelihood = self.expect(mixture)
            if abs(likelihood - before) < tolerance:
                break
        return mixture, likelihood

    def best_of(
        self, count: int, joint: list[int], starts: int, random: np.random.Generator
    ) -> tuple[Mixture, float]:
        """Return the likeliest mixture from several starts, and its mean log likelihood."""
        points, found = kmeans.Points(self.batch), []
        for start in range(starts if count > 1 else 1):
            # k-means converges to the same centres from most seeds, so every other start skips it.
            centres = (
                kmeans.seeds(points, count, random)
                if start % 2
                else kmeans.best_of(points, count, 2, random).centres
            )
            labels = points.squared_distances(centres).argmin(axis=0)
            found.append(self.converge(self.maximise(np.eye(len(centres))[:, labels], joint), 5e-4))
        return max(found, key=lambda each: round(each[1], 9))

    def labels(self, mixture: Mixture) -> Integers:
        return np.asarray(self.expect(mixture)[0].argmax(axis=0))


def _min_variance(number: Number, spread: Spread) -> float:
    """Return the variance of rounding to the column's usual step, so that whole numbers make no sharp peaks."""
    if len(spread.lows) < 2:
        return MIN_VARIANCE
    gaps = number.encode(spread.lows[1:]) - number.encode(spread.highs[:-1])
    steps = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    order = np.argsort(steps)
    step = steps[order][np.searchsorted(np.cumsum(spread.counts[order]), spread.present / 2)]
    return MIN_VARIANCE + float(min(step, 10)) ** 2 / 12


def _joint_numbers(present: Flags, asked: Covariance | None) -> dict[Covariance, list[int]]:
    """For each covariance to try, choose the correlated numbers: as many as leave most rows with no missing value."""
    order = np.argsort(-present.sum(axis=1), kind="stable")
    complete_shares = np.logical_and.accumulate(present[order]).mean(axis=1)
    complete = sorted(order[complete_shares >= 1 - MAX_INCOMPLETE_SHARE].tolist())
    if asked == "full" and len(complete) > MAX_JOINT_NUMBERS:
        cause = f"A full covariance takes at most {MAX_JOINT_NUMBERS} numbers, not {len(complete):,}."
        raise DataError(cause, "Use --covariance diagonal, or choose fewer columns.")
    if asked:
        return {asked: complete if asked == "full" else []}
    return {"diagonal": [], "full": complete} if 2 <= len(complete) <= MAX_JOINT_NUMBERS else {"diagonal": []}


def fit_mixture(
    training: BaseTraining,
    encoding: Encoding,
    sample: EncodedBatch,
    settings: MixtureSettings,
    random: np.random.Generator,
) -> FittedMixture:
    """Fit a mixture to a sample of the training rows. It has fewer components than asked for if too few rows differ."""
    components, covariance, restarts, trimmed_share = settings
    spreads = [training.spreads[training.features[number.feature].name] for number in encoding.numbers]
    floors = np.array(list(map(_min_variance, encoding.numbers, spreads)))
    sample = thinned(sample, FINAL_ROWS, random)
    forms = _joint_numbers(presence(encoding, sample), covariance)
    trial_rows = thinned(sample, max(TRIAL_ROWS, 100 * (components or 0)), random)
    small = _EmProblem.of(encoding, trial_rows, floors, trimmed_share)
    points, rows = kmeans.Points(small.batch), float(small.weight.sum())

    def run_trial(count: int, form: Covariance, times: int) -> tuple[MixtureTrial, Mixture]:
        mixture, likelihood = small.best_of(count, forms[form], times, random)
        bic = mixture.parameters() * math.log(rows) - 2 * rows * likelihood
        return MixtureTrial(len(mixture.components), form, likelihood, bic), mixture

    def bic_of(tried: tuple[MixtureTrial, Mixture]) -> float:
        return tried[0].bic

    def is_allowed(tried: tuple[MixtureTrial, Mixture]) -> bool:
        """Reject a trial that spends a component on a few odd rows, unless the user chose the number."""
        count = len(tried[1].components)
        return bool(components) or not kmeans.has_tiny_cluster(small.labels(tried[1]), count, small.weight)

    trials: list[tuple[MixtureTrial, Mixture]] = []
    first_starts = restarts if components else min(restarts, TRIAL_RESTARTS)
    for count in [components] if components else range(1, MAX_CHOSEN + 1):
        if not components and len(kmeans.seeds(points, count, random)) < count:
            break
        training.engine.progress(f"Fitting a mixture of {count}")
        trials += filter(is_allowed, (run_trial(count, form, first_starts) for form in forms))
        index = trials.index(min(trials, key=bic_of))
        chosen, best = trials[index]
        if count >= chosen.components + PATIENCE:
            break
    if restarts > first_starts:
        again = run_trial(chosen.components, chosen.covariance, restarts - first_starts)
        _, best = trials[index] = min(filter(is_allowed, [trials[index], again]), key=bic_of)
    whole = _EmProblem.of(encoding, sample, floors, trimmed_share)
    best, _ = whole.converge(best, 1e-5 if len(sample) <= TRIAL_ROWS else 1e-4)
    if trimmed_share:  # trimming narrows the components, so a last step counts all rows but the strays
        best = whole.maximise(replace(whole, trimmed_share=0.0).expect(best)[0], best.joint)

    def divide(rows: EncodedBatch) -> Integers:
        problem = _EmProblem.of(encoding, rows, floors, trimmed_share)
        return problem.labels(problem.best_of(chosen.components, best.joint, TRIAL_RESTARTS + 1, random)[0])

    def assign(mixture: Mixture, rows: EncodedBatch) -> Integers:
        return _EmProblem.of(encoding, rows, floors, trimmed_share).labels(mixture)

    divisions: dict[int, Callable[[EncodedBatch], Integers]] = {}
    for trial, mixture in sorted(trials, key=bic_of):
        divisions.setdefault(trial.components, partial(assign, mixture))
    return FittedMixture(best, [trial for trial, _ in trials], len(sample), divide, divisions)
