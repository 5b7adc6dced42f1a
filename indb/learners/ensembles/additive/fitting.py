"""Fitting an additive model to one bounded batch of bin codes, and averaging its bags into the stored form."""

import math

import numpy as np

from indb.core.arrays import Floats
from indb.core.rounding import round_significant
from indb.data.bins import MAX_BINS
from indb.data.training import Training
from indb.learners.ensembles.additive.axes import curve_axis
from indb.learners.ensembles.additive.bags import Bags
from indb.learners.ensembles.additive.boosting import CURVES_START, PairSettings, boost, boost_pairs
from indb.learners.ensembles.additive.lanes import BAGS
from indb.learners.ensembles.additive.predictor import GamPredictor
from indb.learners.ensembles.additive.stored import Curve, Pair
from indb.learners.ensembles.additive.terms import Term
from indb.learners.ensembles.options import GamOptions
from indb.learners.ensembles.pools.batch_pool import fetch_pool
from indb.learners.ensembles.pools.batch_scores import Threads
from indb.learners.ensembles.pools.opening import MAX_BATCH_BYTES, base_scores, coded_rows
from indb.learners.ensembles.pools.pool import MIN_PROBABILITY, SCORE_LIMIT
from indb.methods.counting.histograms import CodeLayout
from indb.methods.counting.preparation import statistics_for
from indb.methods.growth.options import MIN_CLASS_ROWS
from indb.methods.growth.validation import validation_part
from indb.methods.monotone import monotone_signs

ENOUGH_ROWS = 250_000
"""By default, the model learns from a sample of about this many rows, or fewer with many classes."""
MAX_PAIRS = 50
T_QUANTILES = 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365
"""Student's t for a 95% interval, with 1 to 7 degrees of freedom."""
Z_QUANTILE = 1.96
DIGITS = 5
"""Effects are rounded to this many digits of the largest, which is far below their own error."""


def _sample_rows(training: Training, options: GamOptions, outputs: int) -> int:
    # A row has its codes and bins, and for each output and bag its fit and the best fit so far.
    batch_rows = MAX_BATCH_BYTES // (6 * len(training.features) + 60 + 16 * BAGS * outputs)
    if options.sample_rows is not None:
        return min(options.sample_rows or batch_rows, batch_rows)
    class_rows = MIN_CLASS_ROWS / training.rarest_share if training.target.classes else 0
    return int(min(max(ENOUGH_ROWS / math.sqrt(outputs), class_rows), batch_rows))


def _pair_settings(options: GamOptions, rows: int, outputs: int) -> PairSettings:
    """More rows support more pairs and finer bins. Every class has its own tables, so more classes get fewer."""
    count = math.ceil(min(math.sqrt(rows) / 2, MAX_PAIRS) / math.sqrt(outputs))
    side = rows ** (1 / 3)
    return PairSettings(
        count if options.pairs is None else options.pairs,
        bins=round(min(max(side, 4), 20)),
        fine_bins=round(min(3 * side, 64) / outputs**0.25),
    )


def fit_gam(training: Training, options: GamOptions) -> GamPredictor:
    target, features, engine = training.target, training.features, training.engine
    outputs, signs = target.classes if target.classes > 2 else 1, monotone_signs(training, options.monotone)
    rows = training.rows.sample(_sample_rows(training, options, outputs), "growth")
    if rows.count < training.rows.count:
        more = "; --sample-rows takes more" * (options.sample_rows is None)
        training.notes.append(f"The curves were learned from a sample of about {rows.count:,} rows{more}.")
    statistics, bins = statistics_for(training), round(min(max(4 * math.sqrt(rows.count), 32), MAX_BINS))
    fold = validation_part(training, rows, [1 / BAGS] * BAGS, "stopping")
    pool = fetch_pool(coded_rows(training, rows, statistics, bins, fold), has_clusters=False, by_rows=False)
    batch, base = pool.batch, base_scores(pool, outputs)
    # A number is learned in units of its largest value, so that no square overflows.
    unit = 1.0 if target.classes else float(np.abs(batch.y).max()) or 1.0

    with Threads(pool.threads) as threads:
        bags = Bags(batch, batch.y / unit, target.classes, base / unit, threads)
        curves = []
        for index, feature in enumerate(features):
            axis = curve_axis(feature, batch.codes[index], int(pool.layout.code_counts[index]))
            curves.append(Term.empty((index,), axis, bags.no_axis, outputs))
            curves[-1].sign = 0 if signs is None else int(signs[index])
        boost(bags, curves, CURVES_START, lambda number: engine.progress(f"Boosting curves, round {number}"))
        pairs = boost_pairs(
            bags,
            features,
            curves,
            _pair_settings(options, bags.rows, outputs),
            lambda number: engine.progress(f"Boosting pairs, round {number}"),
        )

    # The bags hold the log odds of the second class, and the model those of the positive one.
    turn = -1.0 if target.classes == 2 and not target.positive else 1.0
    for pair in pairs:
        pair.move_main_effects((curves[pair.features[0]], curves[pair.features[1]]), bags.weights)
    paired = {index for pair in pairs for index in pair.features}
    curves = [each for each in curves if each.values.any() or each.features[0] in paired]
    base = base + statistics.offset
    for term in (*curves, *pairs):
        base += unit * _centre(term, bags.weights)
        term.values *= turn * unit
    largest = max((np.abs(each.values).max() for each in (*curves, *pairs)), default=0)
    averager = _Averager(bags, pool.layout, largest, turn * base, unit)
    return GamPredictor(
        target=target,
        features=features,
        base=(turn * base).tolist(),
        curves=[averager.curve(each) for each in curves],
        pairs=[averager.pair(each) for each in pairs],
    )


def _centre(term: Term, weights: Floats) -> Floats:
    """Give the term a mean of 0 in each bag, and return the mean that it had for each output."""
    means, rows = term.means(weights), term.cell_sums()
    term.values -= means
    # A value that no training row had, such as NULL or a new level, counts as average.
    for axis, values, counts in (
        (term.first, term.values, rows.sum(axis=1)),
        (term.second, term.values.swapaxes(1, 2), rows.sum(axis=0)),
    ):
        is_unseen = counts == 0
        is_unseen[axis.ordered] = False
        values[:, is_unseen] = 0
    return np.asarray(means.mean(axis=(1, 2, 3)))


def _bias_allowance(term: Term) -> Floats:
    """Return a factor for each cell's standard error. Smoothing adds an error that all bags share, and so do not show.

    At the best amount of smoothing, its square is about as large as the variance. Two bins are hardly smoothed.
    """
    allowance = np.ones((term.first.size, term.second.size))
    for ordered, cells in ((term.first.ordered, allowance), (term.second.ordered, allowance.T)):
        bins = max(len(cells[ordered]), 2)
        cells[ordered] = np.maximum(cells[ordered], math.sqrt(2 - 2 / bins))
    return allowance.ravel()


class _Averager:
    """Turns a term's bags into its effects and their margins of error."""

    def __init__(self, bags: Bags, layout: CodeLayout, largest: float, base: Floats, unit: float) -> None:
        self._base, self._unit, self._loss = base, unit, bags.loss()
        self._bags, self._layout, self._scale = bags, layout, largest or 1.0
        self._decimals = DIGITS - 1 - math.floor(math.log10(self._scale))

    def curve(self, term: Term) -> Curve:
        [feature], edges = term.features, []
        if bins := self._layout.bins[feature]:
            edges = bins.edges[np.diff(term.first.bin_of_code[1:]) > 0].tolist()
        effects, margins, rows, spread = self._cells(term)
        least = self._rounded(self._least_margins(term, np.array(effects)) / self._scale, self._decimals - 1)
        return Curve(effects, np.maximum(margins, least).tolist(), rows, spread, feature, edges)

    def _least_margins(self, term: Term, effects: Floats) -> Floats:
        """Return the margin that its own rows allow each bin that has no neighbours to learn from, and 0 for the others.

        The jackknife can show less: all the bags agree about a level that has no row of the rare class.
        """
        rows = term.cell_sums().ravel()
        shares = np.where(rows > 0, 1 / np.maximum(rows, 1) - 1 / rows.sum(), 0.0)
        shares[term.first.ordered] = 0
        if not self._bags.classes:
            return np.asarray(Z_QUANTILE * self._unit * np.sqrt(self._loss * shares)[None])
        # Of the usual rate and the bin's own, take the one under which a row tells more.
        scores = self._base[:, None] + np.stack([np.zeros_like(effects), effects])
        odds = np.exp(scores.clip(-SCORE_LIMIT, SCORE_LIMIT))
        rates = odds / (1 + odds if len(self._base) == 1 else odds.sum(axis=1, keepdims=True))
        information = (rates * (1 - rates)).max(axis=0).clip(min=MIN_PROBABILITY)
        return np.asarray(Z_QUANTILE * np.sqrt(shares / information))

    def pair(self, term: Term) -> Pair:
        effects, margins, rows, spread = self._cells(term)
        bins = term.first.bin_of_code.tolist(), term.second.bin_of_code.tolist()
        first, second = term.features
        return Pair(effects, margins, [count * (count > 1) for count in rows], spread, (first, second), bins)

    def _cells(self, term: Term) -> tuple[list[list[float]], list[list[float]], list[int], float]:
        folds = self._bags.n_folds
        values = term.values.reshape(len(term.values), -1, BAGS)[:, :, :folds] / self._scale
        # The jackknife: bags share most of their rows, so the effect varies by sqrt(folds - 1) times as much as they do.
        errors = values.std(axis=-1) * math.sqrt(folds - 1) * _bias_allowance(term)
        effects, weights = values.mean(axis=-1), term.cell_sums(self._bags.weights).ravel()
        spread = self._scale * math.sqrt((effects**2 * weights).sum() / weights.sum())
        return (
            self._rounded(effects, self._decimals),
            self._rounded(errors * T_QUANTILES[max(folds - 2, 0)], self._decimals - 1),
            term.cell_sums().astype(np.int64).ravel().tolist(),
            round_significant(spread, DIGITS),
        )

    def _rounded(self, values: Floats, decimals: int) -> list[list[float]]:
        rounded: list[list[float]] = (np.round(values * self._scale, decimals) + 0.0).tolist()
        return rounded
