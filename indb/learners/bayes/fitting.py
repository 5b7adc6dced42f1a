"""Fitting naive Bayes, by counting the classes for every level and bin."""

import numpy as np

from indb.core.arrays import Floats
from indb.data.bins import MAX_BINS, Bins
from indb.data.columns.edges import midpoint
from indb.data.columns.feature import Feature
from indb.data.training import Training
from indb.learners.bayes.counting import CodedRows
from indb.learners.bayes.log_odds import fitted_counts
from indb.learners.bayes.options import BayesOptions
from indb.learners.bayes.predictor import BayesPredictor, ValueCounts
from indb.methods.intervals import interval_starts


def fit_bayes(training: Training, options: BayesOptions) -> BayesPredictor:
    features, bins = training.features, training.bins(max_bins=MAX_BINS)
    training.engine.progress("Counting the classes")
    counts = [each.T for each in CodedRows(training, features, bins).counts([], range(len(features)))]
    return BayesPredictor(
        target=training.target,
        features=features,
        class_weights=counts[0].sum(axis=0).tolist(),
        counts=[_merge_bins(*each) for each in zip(features, bins, counts, strict=True)],
        smoothing=options.smoothing,
    )


def _merge_bins(feature: Feature, bins: Bins | None, by_code: Floats) -> ValueCounts:
    """Merge a number's bins into intervals. `by_code` is (codes, classes), and its first row is for missing values."""
    present = by_code[1:]
    if bins is None:
        return ValueCounts(present.tolist())
    if feature.log_odds_of is not None and len(bins.edges):
        return fitted_counts(present, bins.edges, feature.log_odds_of)
    starts = interval_starts(present)
    edges = [
        float(bins.edges[start - 1])
        if bins.values is None
        else midpoint(float(bins.values[start - 1]), float(bins.values[start]), feature.kind)
        for start in starts[1:]
    ]
    return ValueCounts(np.add.reduceat(present, starts).tolist(), edges)
