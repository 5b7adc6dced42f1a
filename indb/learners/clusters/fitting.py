"""Fitting clusters: they are found and tested on a sample, and then refined and counted on all the rows."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from indb.core.arrays import Floats, Integers
from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.core.sections import counted
from indb.data.encoding import Encoding
from indb.data.encoding_batches import IMPORTANCE_SAMPLE_ROWS, EncodedBatch
from indb.data.encoding_choice import learn_encoding
from indb.data.training import BaseTraining
from indb.learners.clusters.centres import nearest_centre
from indb.learners.clusters.evidence import without_redundant_categories
from indb.learners.clusters.maps import MapPredictor
from indb.learners.clusters.members import Members, members
from indb.learners.clusters.options import ClusterOptions
from indb.learners.clusters.predictor import ClusterPredictor, KmeansPredictor, MixturePredictor
from indb.learners.clusters.profiles import total_variance
from indb.learners.clusters.separation import TEST_ROWS, are_separate, separation_p_value, supported_count
from indb.learners.clusters.silhouettes import (
    MAX_TRIED,
    MIN_DISTINCT,
    TRIAL_RESTARTS,
    KmeansTrial,
    Silhouettes,
    nearly_best_counts,
    ranked_centres,
)
from indb.methods.clustering import em, kmeans, som
from indb.methods.clustering.mixture import MixtureRow
from indb.methods.clustering.sampling import encoded_sample, evenly_thinned, random_numbers, thinned
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

MAX_COLUMNS = 400
MAX_COLUMNS_TIMES_CLUSTERS = 10_000
"""Each pair of a column and a cluster is a term of the scoring SQL."""
MAX_UNSCALED = 1e100
RESTART_ROWS = 8_000
SAMPLE_VALUES = 3_000_000
"""The sample's rows times the clusters may be at most this, which bounds the memory."""
MAX_PASSES = 20
MIN_GAIN = 1e-4
"""The passes over all rows end when the next would lower the inertia by less than this share."""
TINY_SHARE = 0.002
USUAL_UNITS = 100
MAX_TOPOGRAPHIC_ERROR = 0.25


def fit_clusters(training: BaseTraining, options: ClusterOptions) -> ClusterPredictor:
    rows, wanted = training.rows.count, options.clusters
    if rows < (wanted or 3):
        purpose = f"for {wanted:,} clusters" if wanted else "to choose a number of clusters"
        cause = f"There are too few rows ({rows:,}) {purpose}."
        raise DataError(cause, "Use more rows, or fewer --clusters.")
    _check_columns(training, wanted or 1, "clusters")
    with threadpool_limits(1, user_api="blas"):  # threads do not pay on matrices this small
        predictor = (_fit_kmeans if options.algorithm == "kmeans" else _fit_mixture)(training, options)
    tiny = [str(index) for index, size in enumerate(predictor.sizes, 1) if size < TINY_SHARE * rows]
    if tiny:
        subject = f"Cluster {tiny[0]} holds" if len(tiny) == 1 else f"Clusters {', '.join(tiny)} each hold"
        training.notes.append(f"{subject} under {TINY_SHARE:.1%} of the rows, which may just be outliers.")
    return predictor


def _check_columns(training: BaseTraining, clusters: int, noun: str) -> None:
    columns, max_columns = len(training.features), min(MAX_COLUMNS, MAX_COLUMNS_TIMES_CLUSTERS // clusters)
    if columns > max_columns:
        limit = "the limit" if max_columns == MAX_COLUMNS else f"the limit for {clusters} {noun}"
        fewer = "" if max_columns == MAX_COLUMNS else f", or ask for fewer {noun}"
        cause = f"There are {columns:,} columns to cluster by; {limit} is {max_columns}."
        raise DataError(cause, f"Choose among them with --features or --exclude{fewer}.")


def _check_found(found: int, wanted: int | None) -> None:
    if wanted and found < wanted:
        raise DataError(
            f"The rows take only {counted(found, 'different value')}, which is too few for {wanted} clusters.",
            f"Ask for at most --clusters {found}, or add columns.",
        )


def _encoding_and_sample(
    training: BaseTraining, options: ClusterOptions, random: np.random.Generator
) -> tuple[Encoding, EncodedBatch]:
    keeps_units = options.scale == "none"
    if options.scale == "standard":
        encoding = learn_encoding(training, "standard")
    else:
        encoding = learn_encoding(training, "robust", straight=keeps_units, for_groups=not keeps_units)
    if training.rows.weight is not None and encoding.categories:
        encoding = _with_weighted_shares(training, encoding)
    sample = encoded_sample(training, encoding, random)
    return _remove_scaling(encoding, sample) if keeps_units else (encoding, sample)


def _with_weighted_shares(training: BaseTraining, encoding: Encoding) -> Encoding:
    """Give each level its share of the weight, as the clusters' own shares are, in place of its share of the rows."""
    centres = encoding.term_means()[None]
    assign = partial(nearest_centre, encoding=encoding, features=training.features, centres=centres)
    [means] = members(training, encoding, 1, assign).means
    categories = [
        structs.replace(each, shares=means[span].tolist())
        for each, span in zip(encoding.categories, encoding.spans(), strict=True)
    ]
    return structs.replace(encoding, categories=categories)


def _test_rows(training: BaseTraining, encoding: Encoding, sample: EncodedBatch) -> EncodedBatch:
    """Draw the rows for the test of separation: independent cases of equal weight, with each --count expanded."""
    rows, random = training.all_rows, random_numbers(training)
    if rows.holds_counts and rows.weight is not None:
        [(total,)] = training.engine.rows(rows.select([q.sum_of(rows.weight)]))
        expected = sample.weight / sample.weight.sum() * min(total, TEST_ROWS)
        copies = np.floor(expected + random.random(len(sample))).astype(np.int64)
        even = sample.take(np.repeat(np.arange(len(sample)), copies))
    else:
        if "unit" in sample.extras:  # an entity's rows resemble each other, so only one of them is evidence
            sample = sample.take(np.unique(sample.extras["unit"], return_index=True)[1])
        elif rows.design_effect > 1:  # sorting brings the copies together
            sample = sample.take(np.lexsort([*sample.dense, *sample.slots.T])[:: round(rows.design_effect)])
        even = evenly_thinned(sample, TEST_ROWS, random)
    training.engine.progress("Testing the clusters against chance")
    shuffled = even.take(random.permutation(len(even)))
    return without_redundant_categories(replace(shuffled, extras={}), encoding)


def _nearest(centres: Floats, rows: EncodedBatch) -> Integers:
    return np.asarray(kmeans.Points(rows).squared_distances(centres).argmin(axis=0))


def _is_testable(centres: Floats, sample: EncodedBatch, tested: EncodedBatch) -> bool:
    """Whether each cluster keeps at least half its share in the tested rows, from which redundant categories were removed."""
    shares, tested_shares = (
        np.bincount(_nearest(centres, rows), rows.weight, len(centres)) / rows.weight.sum()
        for rows in (sample, tested)
    )
    return bool((tested_shares >= shares / 2).all())


def _kmeans_p_value(
    tested: EncodedBatch, encoding: Encoding, count: int, random: np.random.Generator
) -> float | None:
    """Test whether k-means finds separate groups when it makes `count` clusters. One cluster cannot be tested."""

    def divide(rows: EncodedBatch) -> Integers:
        return kmeans.best_of(kmeans.Points(rows), count, TRIAL_RESTARTS, random).labels

    return separation_p_value(tested, encoding, divide, random) if count > 1 else None


def _fit_kmeans(training: BaseTraining, options: ClusterOptions) -> KmeansPredictor:
    random = random_numbers(training)
    encoding, sample = _encoding_and_sample(training, options, random)
    training.engine.progress("Finding centres in the sample")
    silhouettes, trials, starts = Silhouettes(sample, random), list[KmeansTrial](), list[Floats]()
    if options.clusters is None:
        starts, trials = ranked_centres(sample, silhouettes, random)
    count = options.clusters or len(starts[0])
    tested = _test_rows(training, encoding, sample)
    p_value = _kmeans_p_value(tested, encoding, count, random)
    if options.clusters is None and not are_separate(p_value):
        count, starts, p_value = 1, [], 1.0 if p_value is None else p_value
    elif options.clusters is None:
        ranked = {len(each): each for each in starts}
        larger = [each for each in nearly_best_counts(trials) if _is_testable(ranked[each], sample, tested)]
        divisions = {each: partial(_nearest, ranked[each]) for each in [*larger, *ranked]}
        count = supported_count(tested, encoding, divisions, random)
        starts = [each for each in starts if len(each) == count]
    some = kmeans.Points(thinned(sample, RESTART_ROWS, random))
    from_scratch = kmeans.best_of(some, count, options.restarts, random)
    tries = [from_scratch, *(kmeans.lloyd(some, each, 1e-4) for each in starts)]
    centres = min(tries, key=lambda each: (-len(each.centres), round_significant(each.inertia, 10))).centres
    points = kmeans.Points(thinned(sample, SAMPLE_VALUES // count, random))
    if len(centres) < count:  # the smaller sample may lack some rare rows
        centres = kmeans.seeds(points, count, random)
    _check_found(len(centres), options.clusters)
    # A small table is solved exactly. In a large one, the last steps would only fit the sample's noise.
    tolerance = 1e-5 * min(training.rows.count / IMPORTANCE_SAMPLE_ROWS, 1) ** 2
    centres, found = _refine_on_all_rows(training, encoding, kmeans.lloyd(points, centres, tolerance).centres)
    order, silhouette = np.argsort(-found.weights, kind="stable"), silhouettes.of(centres)
    if count > 1 and are_separate(p_value) and silhouette < MIN_DISTINCT:
        training.notes.append(
            f"The clusters overlap (silhouette {silhouette:.2f}), so another number of them may do about as well."
        )
    if trials and count == MAX_TRIED:
        training.notes.append(f"The choice stops at {MAX_TRIED} clusters. Try more with --clusters.")
    return KmeansPredictor(
        **_common_fields(training, found, order, p_value),
        encoding=encoding,
        centres=centres[order].tolist(),
        silhouette=silhouette,
        trials=trials,
    )


def _remove_scaling(encoding: Encoding, sample: EncodedBatch) -> tuple[Encoding, EncodedBatch]:
    if any(number.deviation > MAX_UNSCALED for number in encoding.numbers):
        raise DataError("A column's values are too large to square.", "Drop --scale none.")
    dense = sample.dense.copy()
    dense[1 : 1 + len(encoding.numbers)] *= np.array([number.scale for number in encoding.numbers])[:, None]
    numbers = [structs.replace(number, scale=1.0) for number in encoding.numbers]
    return structs.replace(encoding, numbers=numbers), replace(sample, dense=dense)


def _refine_on_all_rows(
    training: BaseTraining, encoding: Encoding, centres: Floats
) -> tuple[Floats, Members]:
    """Run Lloyd's iterations over all the rows. Return the centres, and the members of exactly those centres."""
    variance = total_variance(encoding)
    for done in range(1, MAX_PASSES + 1):
        training.engine.progress(f"Assigning all rows, pass {done}")
        assign = partial(nearest_centre, encoding=encoding, features=training.features, centres=centres)
        found = members(training, encoding, len(centres), assign)
        shares = found.weights / found.weights.sum()
        means = np.where(found.rows[:, None] > 0, found.means, centres)
        within = max(variance - shares @ ((means - shares @ means) ** 2).sum(axis=1), 0)
        gain = shares @ ((means - centres) ** 2).sum(axis=1)
        if gain <= 1e-15 * variance or (done > 1 and gain <= MIN_GAIN * within):
            break
        if done == MAX_PASSES:
            training.notes.append(f"The centres were still moving a little after {MAX_PASSES} passes.")
        else:
            centres = means
    return centres, found


def _fit_mixture(training: BaseTraining, options: ClusterOptions) -> MixturePredictor:
    random = random_numbers(training)
    encoding, sample = _encoding_and_sample(training, options, random)
    settings = em.MixtureSettings(options.clusters, options.covariance, options.restarts)
    mixture, trials, sampled, divide, divisions = em.fit_mixture(training, encoding, sample, settings, random)
    _check_found(len(mixture.components), options.clusters)
    tested = _test_rows(training, encoding, sample)
    p_value = separation_p_value(tested, encoding, divide, random) if len(mixture.components) > 1 else None
    if options.clusters is None and p_value is None:
        p_value = 1.0
    elif options.clusters is None:
        divisions.pop(1, None)
        count = supported_count(tested, encoding, divisions, random) if are_separate(p_value) else 1
        if count != len(mixture.components):
            settings = settings._replace(components=count)
            mixture = em.fit_mixture(training, encoding, sample, settings, random).mixture
    count = len(mixture.components)

    def assign(steps: ScoringSteps) -> tuple[EncodedRow, q.Expr]:
        row = MixtureRow.of(steps, mixture, training.features)
        return row.encoded, row.likeliest

    training.engine.progress("Assigning all rows")
    found = members(training, mixture.encoding, count, assign)
    order = np.argsort(-found.weights, kind="stable")
    if sampled < training.rows.count:
        training.notes.append(
            f"The mixture was fitted to a sample of {sampled:,} rows. The figures count all."
        )
    if options.clusters is None and count == em.MAX_CHOSEN:
        training.notes.append(
            f"The choice stops at {count} clusters, where BIC was still falling. Set --clusters."
        )
    mixture.components = [mixture.components[index] for index in order]
    return MixturePredictor(**_common_fields(training, found, order, p_value), mixture=mixture, trials=trials)


def fit_som(training: BaseTraining, options: ClusterOptions) -> MapPredictor:
    if training.rows.count < 3:
        raise DataError(f"There are too few rows ({training.rows.count}) for a map.", "Use more rows.")
    shape, random = options.grid_shape(), random_numbers(training)
    _check_columns(training, math.prod(shape) if shape else 1, "units")
    with threadpool_limits(1, user_api="blas"):
        encoding, sample = _encoding_and_sample(training, options, random)
        few = thinned(sample, RESTART_ROWS, random)
        grid = som.Grid(*shape) if shape else _default_grid(training, few)
        training.engine.progress("Laying the map over the sample")
        many = thinned(sample, SAMPLE_VALUES // grid.units, random)
        centres = som.fit_map(kmeans.Points(few), kmeans.Points(many), grid, random)
        quantisation_error, topographic_error = som.map_errors(sample, centres, grid)
        # A map has ridges and basins whatever the rows are like, so k-means is asked whether there are groups.
        starts, _ = ranked_centres(sample, Silhouettes(sample, random), random)
        p_value = _kmeans_p_value(_test_rows(training, encoding, sample), encoding, len(starts[0]), random)
    training.engine.progress("Assigning all rows")
    assign = partial(nearest_centre, encoding=encoding, features=training.features, centres=centres)
    found = members(training, encoding, grid.units, assign)
    if np.count_nonzero(found.rows) < 2:
        raise DataError("The rows differ too little for a map.", "Add columns, or drop --scale none.")
    if topographic_error > MAX_TOPOGRAPHIC_ERROR:
        training.notes.append(
            "The map is folded: similar rows often lie far apart on it. Try a narrower --grid."
        )
    if len(many) < training.rows.count:
        training.notes.append(f"The map was fitted to a sample of {len(many):,} rows. The sizes count all.")
    return MapPredictor(
        **_common_fields(training, found, np.arange(grid.units), 1.0 if p_value is None else p_value),
        encoding=encoding,
        centres=centres.tolist(),
        grid=grid,
        quantisation_error=quantisation_error,
        topographic_error=topographic_error,
    )


def _default_grid(training: BaseTraining, sample: EncodedBatch) -> som.Grid:
    """Return a square of up to USUAL_UNITS. Vesanto's rule gives a small table 5 √rows of them."""
    distinct, affordable = len(sample.merged()[0]), MAX_COLUMNS_TIMES_CLUSTERS // len(training.features)
    units = min(USUAL_UNITS, int(5 * math.sqrt(training.rows.count)), distinct, affordable)
    side = max(math.isqrt(units), 2)
    return som.Grid(side, side)


def _common_fields(
    training: BaseTraining, found: Members, order: Integers, p_value: float | None
) -> dict[str, Any]:
    return {
        "target": None,
        "features": training.features,
        "sizes": found.rows[order].tolist(),
        "shares": (found.weights[order] / found.weights.sum()).tolist(),
        "means": found.means[order].tolist(),
        "unbent_means": found.unbent_means[order].tolist(),
        "p_value": p_value,
    }
