"""Partial pooling for regressions: a prior that draws a small group's weights toward those of all rows.

It is the model with random intercepts and slopes. Each term's variance between groups is learned from the groups,
so the prior is strong for a term on which they agree, and weak for one on which they differ.
"""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.encoding import Encoding, Number
from indb.learners.linear.design import Design
from indb.learners.linear.group_passes import GroupPasses
from indb.learners.linear.predictor import GlmPredictor
from indb.methods.linear import newton
from indb.methods.linear.factoring import invert
from indb.methods.linear.families import Gaussian, Poisson
from indb.methods.shrinkage import moderated_variances, widened

MAX_ROWS_PER_TERM = 40
"""A group with this many rows per term is fitted on its own rows alone. The prior fades out from half as many."""
MIN_ROWS_PER_TERM = 3
MIN_SHRINKAGE = 0.05
"""A group gets no prior if that would shrink it by less than this share, provided it has MIN_ROWS_PER_TERM rows per term."""
ROUGH_TOLERANCE = 1e-6
MAX_ITERATIONS = 40
MAX_WORK = 2e9
"""The budget for learning the variances, in groups times iterations times the cube of the number of weights."""
MIN_GROUPS, MAX_GROUPS = 10, 1_000
"""The bounds on the sample of groups from which the variances are learned."""


@dataclass(frozen=True)
class Prior:
    centre: Floats
    """The weights of the model of all rows, (outputs, terms)."""
    ridge: Floats
    """How strongly each weight is shrunk toward the centre, (groups, terms)."""
    strengths: Floats
    """The prior's strength for each group, from 0 (no prior) to 1 (the full prior)."""


def learn_prior(
    design: Design,
    passes: GroupPasses,
    first: newton.Sums,
    overall: GlmPredictor,
    scaling: Number | None,
    sizes: Integers,
) -> Prior | None:
    """Learn the prior, or return None if every group has enough rows. `first` is the unpenalised pass at the starting
    weights, and `scaling` is how the passes encode a numeric target."""
    encoding = design.encoding
    rows_per_term = _informative_rows(overall, first, sizes) / (encoding.width - len(encoding.categories))
    if not _prior_strengths(rows_per_term).any():
        return None
    centre = np.array(overall.weights)
    if scaling:
        centre[0, 0] -= scaling.centre
        centre /= scaling.scale
    likelihoods, noise = _likelihoods(design, passes, first, centre, sizes)
    precisions, strengths = _prior_precisions(likelihoods, encoding, rows_per_term)
    return Prior(centre, precisions * noise[:, None], strengths)


def _prior_strengths(rows_per_term: Floats) -> Floats:
    """Return the prior's strength for each group: 1 where its rows are few, falling to 0 where they are enough."""
    return np.asarray(np.clip(2 - 2 * rows_per_term / MAX_ROWS_PER_TERM, 0, 1))


def _noise_variances(losses: Floats, degrees: Floats) -> Floats:
    """Return each group's residual variance, given half its sum of squares and its degrees of freedom."""
    degrees = np.maximum(degrees, 0)
    if not degrees.any():  # every fit is perfect, so the target's whole variance must stand in
        return np.ones(len(degrees))
    return np.maximum(moderated_variances(2 * losses * (degrees > 0), degrees), 1e-12)


@dataclass(frozen=True)
class GroupLikelihoods:
    """Each group's log likelihood, as a quadratic in its deviation from the weights of all rows."""

    hessians: Floats
    """The hessians, (groups, weights, weights). These and the slopes are 0 for a weight that is not free."""
    slopes: Floats
    """The gradients at a deviation of 0, (groups, weights)."""

    @classmethod
    def of(cls, hessians: Floats, slopes: Floats, free: Flags, noise: Floats) -> "GroupLikelihoods":
        return cls(hessians * np.outer(free, free) / noise[:, None, None], slopes * free / noise[:, None])

    def posterior(self, variances: Floats) -> tuple[Floats, Floats]:
        """Return each deviation under a prior of these variances, and the share of its prior variance that remains."""
        scales = np.sqrt(variances)
        inverses = np.linalg.inv(np.eye(len(scales)) + self.hessians * np.outer(scales, scales))
        deviations = scales * np.einsum("gij,gj->gi", inverses, self.slopes * scales)
        return deviations, np.einsum("gii->gi", inverses)


def _informative_rows(overall: GlmPredictor, first: newton.Sums, sizes: Integers) -> Floats:
    """Return each group's effective number of rows, which is lower where its events are rare."""
    assert first.hessians is not None
    slopes = first.gradient[:, 0].reshape(len(sizes), -1)
    if overall.family == "linear":
        return sizes.astype(np.float64)
    if overall.family == "poisson":
        return np.asarray(np.minimum(sizes, 2 * (first.hessians[:, 0, 0] - slopes[:, 0])).round(6))
    classes = overall.target.classes
    commonest = sizes / classes + (np.abs(slopes) if classes == 2 else -slopes).max(axis=1)
    return np.asarray((2 * (sizes - commonest) / (classes - 1)).round(6))


def _likelihoods(
    design: Design, passes: GroupPasses, first: newton.Sums, pooled: Floats, sizes: Integers
) -> tuple[GroupLikelihoods, Floats]:
    """Return each group's likelihood around the `pooled` weights, and its dispersion."""
    assert first.hessians is not None
    free, groups, terms = design.free().ravel(), len(sizes), int(design.free().sum())
    if isinstance(passes.loss, Gaussian):
        inverses = (invert(each, free, size) for each, size in zip(first.hessians, sizes, strict=True))
        pairs = zip(inverses, first.gradient, strict=True)
        fits = [(gradient @ inverse.times(gradient) / 2, inverse.kept.sum()) for inverse, gradient in pairs]
        explained, ranks = np.transpose(fits)
        noise = _noise_variances(np.maximum(first.losses - explained, 0), sizes - ranks)
        slopes = -first.gradient - first.hessians @ pooled[0]
        return GroupLikelihoods.of(first.hessians, slopes, free, noise), noise
    # A group without events has no finite optimum, so each likelihood is expanded around its optimum under a weak prior.
    passes.ridge, passes.centre = np.ones_like(passes.ridge), np.tile(pooled, (groups, 1, 1))
    objective = newton.Objective(passes, np.zeros(pooled.shape[1]), np.tile(design.free(), (groups, 1)))
    solution = newton.minimise(objective, np.tile(pooled, (groups, 1)), ROUGH_TOLERANCE)
    assert solution.sums.hessians is not None
    weights = solution.weights.reshape(passes.centre.shape)
    slopes = np.einsum("gij,gj->gi", solution.sums.hessians, (weights - pooled).reshape(groups, -1))
    noise = np.ones(groups)
    if isinstance(passes.loss, Poisson):  # counts often vary more than Poisson's do
        losses = np.maximum(solution.sums.losses - passes.penalties(weights), 0)
        noise = np.maximum(_noise_variances(losses, sizes.astype(np.float64) - terms), 1)
    return GroupLikelihoods.of(solution.sums.hessians - np.eye(len(free)), slopes, free, noise), noise


def _prior_precisions(
    likelihoods: GroupLikelihoods, encoding: Encoding, rows_per_term: Floats
) -> tuple[Floats, Floats]:
    """Return the prior's precision for each group and term, and its strength for each group."""
    groups, width = len(rows_per_term), encoding.width
    information = np.einsum("gii->gi", likelihoods.hessians)
    # The weights are on standardised columns, so a variance of 1 is a broad prior.
    deviations, remaining = likelihoods.posterior(np.ones(information.shape[1]))
    between = _variances_between(likelihoods, encoding, (deviations**2 + remaining).mean(axis=0))
    variances = widened(between, deviations, remaining).reshape(groups, -1, width).max(axis=1)
    information = information.reshape(groups, -1, width).max(axis=1)

    is_informed = information > 0
    shrinkage = (is_informed / (1 + variances * information)).sum(axis=1) / is_informed.sum(axis=1).clip(1)
    is_needed = np.where(rows_per_term < MIN_ROWS_PER_TERM, 1, np.clip(shrinkage / MIN_SHRINKAGE - 1, 0, 1))
    strengths = _prior_strengths(rows_per_term) * is_needed
    # `slack` keeps a partial prior partial: with no variance between groups, a strength of 0.3 shrinks a weight by 30%.
    slack = (1 - strengths[:, None]) / np.maximum(information, 1)
    return strengths[:, None] / (variances + slack), strengths


def _variances_between(likelihoods: GroupLikelihoods, encoding: Encoding, variances: Floats) -> Floats:
    """Estimate the variances between groups by MacKay's updates of the marginal likelihood. Levels share one variance."""
    groups, size = likelihoods.slopes.shape
    wanted = np.clip(MAX_WORK / MAX_ITERATIONS / size**3, MIN_GROUPS, MAX_GROUPS)
    step = max(int(groups / wanted), 1)
    sample = GroupLikelihoods(likelihoods.hessians[::step], likelihoods.slopes[::step])
    blocks = np.arange(encoding.width)
    for span in encoding.spans():
        blocks[span] = span.start
    blocks = np.tile(blocks, size // encoding.width)
    floor = 1e-3 / np.maximum(np.einsum("gii->i", sample.hessians), 1)
    for _ in range(int(np.clip(MAX_WORK / len(sample.slopes) / size**3, 2, MAX_ITERATIONS))):
        deviations, remaining = sample.posterior(variances)
        squares, degrees = (np.bincount(blocks, each.sum(axis=0)) for each in (deviations**2, 1 - remaining))
        variances = np.clip((squares / np.maximum(degrees, 1e-9))[blocks], floor, 1e4)
    return variances
