"""Fitting k nearest neighbours: keeping cases, learning the distance, indexing, and choosing k."""

import math

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from indb.core.errors import DataError
from indb.data.encoding import Encoding
from indb.data.encoding_choice import learn_encoding
from indb.data.training import Training
from indb.learners.neighbors.cases import Cases, draw_cases
from indb.learners.neighbors.index import cell_lists, choose_pivots
from indb.learners.neighbors.learning import learn_weights
from indb.learners.neighbors.metric import Metric
from indb.learners.neighbors.options import KnnOptions
from indb.learners.neighbors.predictor import KnnPredictor
from indb.learners.neighbors.validation import K_VALUES, NeighborTrial, Validation

CASES = 20_000
VALUES = 800_000
MAX_VALUES = 4_000_000
LOW_RECALL = 0.7


def fit_knn(training: Training, options: KnnOptions) -> KnnPredictor:
    # With more threads, the products that learn the distance could round otherwise.
    with threadpool_limits(1, user_api="blas"):
        return _fit(training, options)


def _fit(training: Training, options: KnnOptions) -> KnnPredictor:
    is_learned, classes = options.distance == "learned", training.target.classes
    max_cases, random = _max_cases(training, options), np.random.default_rng(training.rows.seed % 2**63)
    encoding = learn_encoding(training, "robust" if is_learned else "standard")
    training.engine.progress("Choosing the cases")
    cases, columns = draw_cases(training, max_cases, random)
    if (options.neighbors or 0) > len(cases):
        cause = f"--neighbors is {options.neighbors:,}, but there are only {len(cases):,} cases."
        raise DataError(cause, "Lower it, or leave it out.")
    training.engine.progress("Learning the distance")
    validation = Validation(columns, cases.weights, classes)
    metric = _learn_metric(encoding, cases, validation, random) if is_learned else _standard_metric(encoding)

    training.engine.progress("Indexing the cases")
    pivots = choose_pivots(metric.points(*cases.encoded(encoding)), options.searched)
    order = np.append(pivots, np.setdiff1d(np.arange(len(cases)), pivots))
    cases = cases.take(order.tolist())
    points = metric.points(*cases.encoded(encoding))
    cells, lists = cell_lists(points, len(pivots), options.searched)

    validation = Validation({name: each[order] for name, each in columns.items()}, cases.weights, classes)
    guess = options.neighbors or min(lists.shape[1], K_VALUES[-1], round(math.sqrt(len(cases))))
    best = NeighborTrial(guess, options.weighting or "uniform", 0.0)
    trials, recall = list[NeighborTrial](), None
    if validation.is_possible:
        training.engine.progress("Choosing k")
        k_values = [guess] if options.neighbors else [count for count in K_VALUES if count < lists.shape[1]]
        queries, found = validation.search(points, cells, lists, k_values[-1])
        trials = validation.trials(queries, found, k_values, options.weighting)
        best = min(trials, key=lambda each: each.error)
        recall = validation.recall(points, queries, found, best.neighbors) if len(pivots) else None
    elif not options.neighbors:
        training.notes.append(
            f"The cases allow no validation, so k is the square root of their number, {guess}."
        )
    if recall is not None and recall < LOW_RECALL:
        training.notes.append(
            f"The index finds only {recall:.0%} of the nearest cases. A higher --searched finds more, and scores more slowly."
        )
    return KnnPredictor(
        target=training.target,
        features=training.features,
        encoding=encoding,
        metric=metric,
        neighbors=best.neighbors,
        weighting=best.weighting,
        key=training.key.name if training.key else None,
        cases=cases,
        cell_lists=lists.tolist() if len(pivots) else [],
        rows=training.rows.count,
        trials=trials,
        recall=recall,
    )


def _max_cases(training: Training, options: KnnOptions) -> int:
    columns = len(training.features)
    if min(options.cases or 0, training.rows.count) * columns > MAX_VALUES:
        raise DataError(
            f"The cases would hold more than {MAX_VALUES:,} values.",
            f"Lower --cases to {MAX_VALUES // columns:,}, or choose fewer columns with --top-features.",
        )
    return options.cases or min(CASES, VALUES // columns)


def _standard_metric(encoding: Encoding) -> Metric:
    terms = len(encoding.dense_terms) - 1
    return Metric.weighted(False, np.zeros(terms), np.ones(terms), np.ones(terms + len(encoding.categories)))


def _learn_metric(
    encoding: Encoding, cases: Cases, validation: Validation, random: np.random.Generator
) -> Metric:
    values, codes = cases.encoded(encoding)
    centres, deviations = np.round(values.mean(axis=0), 6), np.round(values.std(axis=0), 6)
    deviations[(np.arange(len(centres)) >= len(encoding.numbers)) | (deviations == 0)] = 1
    weights = learn_weights((values - centres) / deviations, codes, validation, random)
    return Metric.weighted(True, centres, deviations, weights)
