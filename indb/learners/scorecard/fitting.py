"""Fitting a scorecard: one count of the rows for the bins, then a logistic regression on their weights of evidence."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from indb.core.arrays import Array, Floats, Integers
from indb.core.errors import listed
from indb.data.bins import code_column
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import Feature
from indb.data.encoding_batches import BATCH_VALUES, HELD_VALUES, MAX_BATCH_ROWS, EncodedBatch
from indb.data.training import Training
from indb.learners.scorecard.binning import NO_BIN, join_bins, weights_of_evidence
from indb.learners.scorecard.fine_bins import FineBins, fine_bins
from indb.learners.scorecard.options import ScorecardOptions
from indb.learners.scorecard.predictor import Characteristic, Scorecard, ScorecardPredictor
from indb.methods.counting.preparation import sql_counter, statistics_for
from indb.methods.counting.sql_counter import SqlCounter
from indb.methods.counting.statistics import CLASS_WEIGHTS, ROWS
from indb.methods.linear import newton
from indb.methods.linear.batch_passes import BatchPasses
from indb.methods.linear.families import Binomial
from indb.methods.monotone import isotonic, monotone_signs
from indb.methods.relevance.measures import information_value, root_histograms
from indb.model.points import PointScale

PENALTY = 3.0
"""The ridge on the coefficients. For scale, a column that is independent of the others has a coefficient of 1."""


@dataclass(frozen=True)
class _BinnedColumn:
    feature: int
    bins: Integers
    """The bin of each fine bin or level, or NO_BIN."""
    counted_bins: Integers
    """The same for each code in the work table."""
    rows: Floats
    counts: Floats
    evidence: Floats
    """By bin: `rows` counts rows, `counts` weighs non-events and events, (2, bins), and `evidence` is the weight of evidence."""


@dataclass
class _CodedRows:
    """The work table of bin codes, read in batches, and held in memory if it is small."""

    counter: SqlCounter

    def __iter__(self) -> Iterator[dict[str, Array]]:
        return iter(self._held) if self.counter.rows * len(self._names) <= HELD_VALUES else self._fetched()

    @cached_property
    def _names(self) -> list[str]:
        codes = map(code_column, range(len(self.counter.layout.features)))
        return ["y", *(["weight"] if self.counter.statistics.weight else []), *codes]

    @cached_property
    def _held(self) -> list[dict[str, Array]]:
        return list(self._fetched())

    def _fetched(self) -> Iterator[dict[str, Array]]:
        size = min(MAX_BATCH_ROWS, BATCH_VALUES // len(self._names))
        for arrays in self.counter.engine.work.batches(self.counter.table, self._names, size):
            yield dict(zip(self._names, arrays, strict=True))


@dataclass(frozen=True)
class _WoeRows:
    """The rows, encoded as a constant and their bins' weights of evidence. `y` is 1 where the row is not an event."""

    coded: _CodedRows
    columns: Sequence[_BinnedColumn]
    event: int

    def __iter__(self) -> Iterator[EncodedBatch]:
        for arrays in self.coded:
            dense = np.ones((1 + len(self.columns), len(arrays["y"])))
            for row, column in zip(dense[1:], self.columns, strict=True):
                np.append(column.evidence, 0)[column.counted_bins].take(
                    arrays[code_column(column.feature)], out=row
                )
            weight = {"weight": arrays["weight"]} if "weight" in arrays else {}
            extras = {"y": arrays["y"] != self.event} | weight
            yield EncodedBatch(dense, np.zeros((dense.shape[1], 0), dtype=np.int32), 0, extras)


def fit_scorecard(training: Training, options: ScorecardOptions) -> ScorecardPredictor:
    target, features = training.target, training.features
    signs = monotone_signs(training, options.monotone)
    if signs is None:
        signs = np.zeros(len(features), dtype=np.int64)
    texts = {training.named_feature(name, "reason_text")[0]: text for name, text in options.texts().items()}
    fine = fine_bins(training, options)
    counted = [each.counted() if each else None for each in fine]
    counter = sql_counter(training, training.rows, counted, statistics_for(training))
    layout = counter.layout
    stats = np.zeros((counter.statistics.size, layout.width))
    for histograms in root_histograms(counter):
        stats[:, histograms.keys] = histograms.stats
    by_feature = np.split(stats, layout.offsets[1:], axis=1)
    scale = PointScale(options.base_score, options.base_odds, options.pdo)
    coded, cards = _CodedRows(counter), []
    for event in range(target.classes) if target.classes > 2 else [target.positive]:
        binned = (
            _bin_column(i, features[i], fine[i], each, event, options, int(signs[i]) * (1 if event else -1))
            for i, each in enumerate(by_feature)
        )
        columns = [each for each in binned if len(each.rows) > 1]
        totals = _against_the_rest(by_feature[0], event).sum(axis=1)
        woe_rows = _WoeRows(coded, columns, event)
        passes = BatchPasses(woe_rows, Binomial(), counter.rows, counter.progress, needs_hessian=True)
        intercept, *coefficients = _fit_coefficients(passes, len(columns), totals).tolist()
        characteristics = [
            _characteristic(column, fine[column.feature], coefficient, scale)
            for column, coefficient in zip(columns, coefficients, strict=True)
            if coefficient > 0
        ]
        cards.append(Scorecard(scale.rounded(scale.offset + scale.factor * intercept), characteristics))
    predictor = ScorecardPredictor(target=target, features=features, scale=scale, cards=cards, texts=texts)
    training.notes.extend(_unused_adjustments(predictor, fine))
    return predictor


def _unused_adjustments(predictor: ScorecardPredictor, fine: Sequence[FineBins | None]) -> Iterator[str]:
    """Say which of the user's own edges and special codes are not on the card, and why."""
    on_card = {each.feature: each for card in predictor.cards for each in card.characteristics}
    for index, (feature, given) in enumerate(zip(predictor.features, fine, strict=True)):
        if given is None or not (given.are_fixed or given.special_codes):
            continue
        if (own := on_card.get(index)) is None:
            yield f"{feature.name} is not on the card: its bins add nothing to the other columns."
            continue
        if given.are_fixed and (dropped := [each for each in given.edges if each not in own.edges]):
            shown = listed(threshold_text(each, feature.kind) for each in dropped)
            yield f"The bins of {feature.name} lack the edges that would leave one without training rows: {shown}."
        by_code = zip(own.special_codes, own.bins[len(own.edges) + 2 :], strict=True)
        if unseen := [threshold_text(code, feature.kind) for code, found in by_code if found is None]:
            yield f"These special codes of {feature.name} are in no training row, and earn 0: {listed(unseen)}."


def _against_the_rest(stats: Floats, event: int) -> Floats:
    weights = stats[CLASS_WEIGHTS]
    return np.array([np.maximum(weights.sum(axis=0) - weights[event], 0), weights[event]])


def _bin_column(
    index: int,
    feature: Feature,
    fine: FineBins | None,
    counted: Floats,
    event: int,
    options: ScorecardOptions,
    sign: int,
) -> _BinnedColumn:
    codes = fine.codes() if fine else np.arange(counted.shape[1])
    size = len(fine.edges) + 2 + len(fine.special_codes) if fine else len(codes)
    stats = np.array([np.bincount(codes, each, size) for each in counted], dtype=np.float64)
    by_code = _against_the_rest(stats, event)
    bins = join_bins(feature, by_code, fine, options, sign)
    members = bins[:, None] == np.arange(bins.max() + 1)
    counts = by_code @ members
    evidence = weights_of_evidence(counts, by_code.sum(axis=1))
    if sign:  # shrinking a small bin's evidence toward 0 can break the monotone order
        steps = np.arange(bins[1 : len(fine.edges) + 2 if fine else -1].max())
        evidence = isotonic(evidence, counts.sum(axis=0), np.array([steps + 1, steps])[::sign])
    return _BinnedColumn(index, bins, bins[codes], stats[ROWS] @ members, counts, evidence)


def _fit_coefficients(passes: BatchPasses, columns: int, totals: Floats) -> Floats:
    """Fit the intercept and a coefficient for each column. A negative one would reverse the evidence, and becomes 0."""
    penalty, free = np.append(0, np.full(columns, PENALTY)), np.ones((1, 1 + columns), dtype=bool)
    weights = np.zeros(free.shape)
    weights[0, 0] = math.log(max(totals[0], 0.5) / max(totals[1], 0.5))
    if not totals.min():
        return np.asarray(weights[0])
    while True:
        weights = newton.minimise(newton.Objective(passes, penalty, free), weights, 1e-7).weights
        if weights[0, 1:].min(initial=0) >= 0:
            return np.asarray(weights[0])
        # A quadratic approximation of the loss decides which columns to drop, so that needs no further passes over the rows.
        nearby = newton.Quadratic(weights.copy(), passes.sums(weights, hessian=True), passes.rows)
        while (wrong := np.flatnonzero(weights[0, 1:] < 0) + 1).size:
            dropped = wrong[np.argsort(weights[0, wrong].round(9), kind="stable")[: 1 + len(wrong) // 8]]
            free[0, dropped], weights[0, dropped] = False, 0
            weights = newton.minimise(newton.Objective(nearby, penalty, free), weights).weights


def _characteristic(
    column: _BinnedColumn, fine: FineBins | None, coefficient: float, scale: PointScale
) -> Characteristic:
    edges, bins = [], column.bins
    if fine is not None:
        first_special = len(fine.edges) + 2
        cuts = np.flatnonzero(np.diff(bins[1:first_special]))
        edges = [fine.edges[cut] for cut in cuts.tolist()]
        bins = bins[[0, 1, *(cuts + 2), *range(first_special, len(bins))]]
    return Characteristic(
        feature=column.feature,
        edges=edges,
        bins=[None if each == NO_BIN else each for each in bins.tolist()],
        points=[scale.rounded(each) for each in (scale.factor * coefficient * column.evidence).tolist()],
        rows=column.rows.round().astype(int).tolist(),
        rates=(column.counts[1] / column.counts.sum(axis=0)).tolist(),
        evidence=column.evidence.tolist(),
        coefficient=coefficient,
        information_value=information_value(column.counts),
        special_codes=fine.special_codes if fine else [],
    )
