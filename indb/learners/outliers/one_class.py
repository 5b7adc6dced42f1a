"""Fitting a one-class SVM, in LIBSVM's form: minimise a' K a / 2, with 0 <= a <= weight and sum(a) = nu sum(weight).

Nu is separate from the share to flag, because a small nu bends the boundary around single odd rows.
"""

import math
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch
from indb.data.training import BaseTraining
from indb.learners.outliers.machine import OneClassSvm
from indb.learners.outliers.options import OutlierOptions
from indb.methods.clustering import kmeans
from indb.methods.clustering.sampling import encoded_sample, evenly_thinned, random_numbers, thinned
from indb.methods.kernels.cache import KernelCache
from indb.methods.kernels.kernel import Kernel, default_gamma
from indb.methods.kernels.nystrom import NystromMap
from indb.methods.kernels.smo import SHARED_STEPS, STEPS_PER_ROW, Dual, Smo, filled, tolerance_for
from indb.methods.kernels.vectors import Vectors

EXACT_ROWS = 5_000
"""By default, only this many rows are solved exactly: half become support vectors, and each slows down scoring."""
MAX_EXACT_ROWS = 30_000
LANDMARKS = 600
MAPPED_VALUES = 15_000_000
MAP_TOLERANCE = 1e-4
"""The solver's tolerance on a Nyström map, as a share of the offset. The map itself is less exact than that."""
DENSITY_ROWS = 500
MAX_CENTRES = 8
ROWS_FOR_A_CENTRE = 100
CENTRE_ROWS = 4_000
FAR_DEVIATIONS = 5.0


class _DualSolution(NamedTuple):
    alphas: Floats
    fitted: Floats
    """The kernel matrix times the alphas. Both have a value for each row."""
    offset: float
    converged: bool


def fit_one_class(training: BaseTraining, encoding: Encoding, options: OutlierOptions) -> OneClassSvm:
    random, count = random_numbers(training), training.rows.count
    kernel = Kernel("rbf", options.gamma or default_gamma(encoding, classifies=True))
    sample = encoded_sample(training, encoding, random)
    is_exact = options.solver == "exact" or not (options.solver or options.landmarks or count > EXACT_ROWS)
    if options.solver == "exact" and (count > MAX_EXACT_ROWS or len(sample) < count):
        cause = f"The exact solver takes at most {MAX_EXACT_ROWS:,} rows, or fewer wide ones, and there are {count:,}."
        remedy = "Use --solver nystrom, which takes any number, or choose fewer rows with --where."
        raise DataError(cause, remedy)
    sample = _without_far_rows(sample, options.odd_share)
    kernel.check_size(sample)
    if is_exact:
        rows, sizes = sample.merged()
        solution = _solve(kernel, rows, options.nu, None, random)
        used = solution.alphas > 0
        vectors = Vectors.of(rows.take(used), encoding, solution.alphas[None, used])
        # Of several identical rows, only as many are support vectors as their coefficient needs.
        counts = np.ceil(solution.alphas / rows.weight * sizes - 1e-9)
        vectors.rows = np.maximum(counts, 1)[used].astype(int).tolist()
    else:
        kernel_map = NystromMap.drawn(kernel, sample, options.landmarks or LANDMARKS, False, random)
        rows, _ = thinned(sample, MAPPED_VALUES // max(LANDMARKS, len(kernel_map.landmarks)), random).merged()
        solution, coefficients = _solve_on_map(kernel_map, rows, options.nu, random)
        vectors = Vectors.of(kernel_map.landmarks, encoding, coefficients[None])
    if solution.offset < 1e-6 * solution.alphas.max():
        cause = "The kernel is so narrow that most rows are near no landmark."
        raise DataError(cause, "Lower --gamma, raise --landmarks or --nu, or use --algorithm mixture.")
    if not solution.converged:
        training.notes.append("The solver stopped before it converged. Raise --nu, or lower --gamma.")
    return OneClassSvm(
        target=None,
        features=training.features,
        encoding=encoding,
        kernel=kernel,
        nu=options.nu,
        vectors=vectors,
        offset=solution.offset,
        objective=float(solution.alphas @ solution.fitted) / 2,
        converged=solution.converged,
        centres=_centres(rows, solution.fitted, options.share, random).tolist(),
    )


def _without_far_rows(rows: EncodedBatch, max_share: float) -> EncodedBatch:
    """Drop a few rows that have a very far value. As support vectors, those would make each other look usual."""
    farthest = np.abs(rows.dense).max(axis=0)
    usual = np.quantile(farthest, 1 - max_share, weights=rows.weight, method="inverted_cdf")
    return rows.take(farthest <= max(usual, FAR_DEVIATIONS))


def _solve(
    kernel: Kernel, rows: EncodedBatch, nu: float, precision: float | None, random: np.random.Generator
) -> _DualSolution:
    """Solve the dual by SMO. The most isolated rows start as the support vectors, since most of them end as such."""
    cache, limits, zeros = KernelCache(kernel, rows), rows.weight, np.zeros(len(rows))
    total, few = nu * limits.sum(), random.permutation(len(rows))[:DENSITY_ROWS]
    densities = cache.times(np.bincount(few, limits[few], len(rows)).astype(float))
    alphas = filled(limits, total, np.argsort(densities, kind="stable"))
    dual, fitted = Dual(np.arange(len(rows)), zeros, zeros, limits, zeros), cache.times(alphas)
    tolerance = (
        precision * float(alphas @ fitted) / total if precision else tolerance_for(len(rows)) * min(total, 1)
    )
    converged = Smo(SHARED_STEPS + STEPS_PER_ROW * len(rows)).solve(dual, cache, alphas, fitted, tolerance)
    return _DualSolution(alphas, fitted, -dual.intercept(alphas, fitted), converged)


def _solve_on_map(
    kernel_map: NystromMap, rows: EncodedBatch, nu: float, random: np.random.Generator
) -> tuple[_DualSolution, Floats]:
    """Solve the dual with a linear kernel on the whitened Nyström map. Also return the landmarks' coefficients."""
    whitening = np.linalg.inv(np.linalg.cholesky(kernel_map.penalty()[1:, 1:]))
    dense, start = np.ones((1 + len(whitening), len(rows))), 0
    for piece in kernel_map.applied(rows):
        dense[1:, start : start + len(piece)] = whitening @ piece.dense[1:]
        start += len(piece)
    mapped = EncodedBatch(dense, rows.slots[:, :0], 0, rows.extras)
    solution = _solve(Kernel("linear"), mapped, nu, MAP_TOLERANCE, random)
    return solution, whitening.T @ (dense[1:] @ solution.alphas)


def _centres(rows: EncodedBatch, fitted: Floats, share: float, random: np.random.Generator) -> Floats:
    """Return the k-means centres, of shape (centres, terms), of the rows that are well short of the cutoff."""
    min_fitted = np.quantile(fitted, min(3 * share, 0.5), weights=rows.weight, method="inverted_cdf")
    usual = evenly_thinned(rows.take(fitted >= min_fitted), CENTRE_ROWS, random)
    count = min(MAX_CENTRES, math.ceil(len(usual) / ROWS_FOR_A_CENTRE))
    return np.round(kmeans.best_of(kmeans.Points(usual), count, 2, random).centres, 6)
