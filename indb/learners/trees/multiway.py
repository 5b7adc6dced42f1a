"""Splits with a branch for each value: ID3's, and C4.5's with its thresholds and shared rows."""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import MISSING
from indb.methods.counting.histograms import CodeLayout, Histograms
from indb.methods.counting.splits import SHARED, Splits
from indb.methods.counting.statistics import CLASS_WEIGHTS, MANY_LEVELS, ROWS, TINY
from indb.methods.growth.criteria import ENTROPY, Criterion
from indb.methods.growth.splits import best_per_node, feature_scores, make_splits


def _value_counts(layout: CodeLayout) -> Integers:
    """Return the number of values of each feature: its bins, or its levels plus one for any pooled levels."""
    unused = [feature.is_category and not feature.pooled_rows for feature in layout.features]
    return np.asarray(layout.code_counts - 1 - np.array(unused))


def _gains(histograms: Histograms, criterion: Criterion, stats: Floats, totals: Floats) -> Floats:
    """Return the gain of a branch for each cell. For a category with many levels, the gain by chance is subtracted."""
    statistics, segments = histograms.statistics, histograms.segments
    gain = segments.sum(criterion.part(statistics, stats, segments.spread(statistics.means(totals))))
    many = np.flatnonzero(histograms.layout.is_unordered[histograms.feature] & (segments.sizes > MANY_LEVELS))
    freedom = (segments.sizes[many] - 1) * ((histograms.totals[CLASS_WEIGHTS, many] > 0).sum(axis=0) - 1)
    by_chance = freedom * criterion.chance_gain(statistics, histograms.totals[:, many])
    gain[many] -= np.minimum(by_chance, 0.99 * gain[many])
    return np.where(gain > 1e-12 * statistics.weights(totals), gain, 0)


@dataclass(frozen=True)
class Id3Finder:
    """Finds ID3's splits. Numbers are binned beforehand, and NULL is one more value."""

    criterion: Criterion
    min_leaf: int

    @property
    def whole_nodes(self) -> bool:
        return self.criterion.by_ratio

    def __call__(self, histograms: Histograms) -> Splits | None:
        segments = histograms.segments
        values = _value_counts(histograms.layout)[histograms.feature]
        branch = np.where(histograms.codes == MISSING, segments.spread(values), histograms.codes - 1)
        smallest_branch = np.minimum.reduceat(histograms.stats[ROWS], segments.starts)
        allowed = (segments.sizes > 1) & (smallest_branch >= self.min_leaf)
        gain = np.where(allowed, _gains(histograms, self.criterion, histograms.stats, histograms.totals), -1)
        scores = feature_scores(histograms, self.criterion, gain, branch)
        scores[scores == 0] = TINY  # ID3 goes on until the attributes run out, even where none gains
        best = best_per_node(histograms, scores)
        return make_splits(histograms, best, branch, scores, gain, min_branches=values)


@dataclass(frozen=True)
class C45Finder:
    """Finds C4.5's splits. Gains are measured on the rows whose value is known."""

    criterion: Criterion
    min_leaf: int
    table_rows: int
    charges_for_thresholds: bool = True
    """Whether to apply the MDL correction, under which a rare class seldom earns a split."""

    @property
    def whole_nodes(self) -> bool:
        return self.criterion.by_ratio

    def __call__(self, histograms: Histograms) -> Splits | None:
        layout, segments = histograms.layout, histograms.segments
        is_category = layout.is_category[histograms.feature]
        values = _value_counts(layout)
        gain, branch = np.empty(len(segments)), np.empty(len(histograms.keys), dtype=np.int64)
        for chosen, search in ((is_category, self._by_value), (~is_category, self._by_threshold)):
            if chosen.any():
                own = histograms.only(chosen)
                known = own.stats * (own.codes != MISSING)
                gain[chosen], branch[segments.spread(chosen)] = search(own, known, own.segments.sum(known))
        branch[histograms.codes == MISSING] = SHARED
        # Attributes with very many values would raise the average gain above every useful one.
        crowded = layout.is_category & (values >= 0.3 * self.table_rows)
        is_allowed = ~crowded[histograms.feature] | crowded.all()
        scores = feature_scores(histograms, self.criterion, gain, branch, is_allowed)
        n_values = np.where(is_category, values[histograms.feature], 0)
        winners = best_per_node(histograms, scores)
        return make_splits(
            histograms,
            winners,
            branch,
            scores,
            gain,
            min_branches=n_values,
            share_missing=True,
            observed=True,
        )

    def _by_value(self, histograms: Histograms, known: Floats, totals: Floats) -> tuple[Floats, Integers]:
        large_branches = histograms.segments.sum((known[ROWS] >= self.min_leaf - 1e-6).astype(np.int64))
        gains = np.where(large_branches >= 2, _gains(histograms, self.criterion, known, totals), -1)
        return gains, histograms.codes - 1

    def _by_threshold(self, histograms: Histograms, known: Floats, totals: Floats) -> tuple[Floats, Integers]:
        statistics, segments = histograms.statistics, histograms.segments
        min_side = np.maximum(np.minimum(0.1 * totals[ROWS] / statistics.classes, 25), self.min_leaf)
        min_rows = segments.spread(min_side) - 1e-6
        left, parent = segments.running_sum(known, totals), segments.spread(totals)
        allowed = np.flatnonzero((left[ROWS] >= min_rows) & (parent[ROWS] - left[ROWS] >= min_rows))
        gains = np.full(len(histograms.keys), -1.0)
        gains[allowed] = self.criterion.binary_gain(
            statistics, left.take(allowed, axis=1), parent.take(allowed, axis=1)
        )
        best = segments.first_best(gains)
        gain = gains[best]
        if self.charges_for_thresholds and self.criterion.distance is ENTROPY.distance:
            # The MDL correction: naming one of the candidate thresholds costs this many bits.
            candidates = np.diff(np.searchsorted(allowed, np.append(segments.starts, segments.length)))
            row_weight = statistics.weights(histograms.totals) / statistics.effective_rows(histograms.totals)
            gain -= np.log2(np.maximum(candidates, 1)) * row_weight
        branch = (np.arange(len(gains)) > segments.spread(best)).astype(np.int64)
        return np.where(gain > 1e-9 * statistics.weights(histograms.totals), gain, -1), branch
