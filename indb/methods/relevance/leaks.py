"""Finding columns that give the target away, because they were written once it was known."""

from dataclasses import replace

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.data.columns.feature import MISSING
from indb.data.training import Training
from indb.methods.counting.histograms import Histograms
from indb.methods.counting.preparation import sql_counter, statistics_for
from indb.methods.counting.sql_counter import SqlCounter
from indb.methods.counting.statistics import CLASS_WEIGHTS, ROWS, TINY
from indb.methods.relevance.measures import explained_share, root_histograms
from indb.sqlgen import expr as q

SAMPLE_ROWS = 4_000
MIN_ROWS = 30
CLASS_SHARE, NUMBER_SHARE, RANK_SHARE = 0.9, 0.95, 0.97
"""How much of the Gini index, the variance, or the variance of the target's ranks a leak explains."""
MIN_RANK_SHARE = 0.5
"""A leak that explains the variance also explains this much of the ranks', or else a few far rows carry it."""
PURITY = 0.9
TIMES_AS_OFTEN = 30
MIN_SURPRISE = 20
"""The negative log probability that a marker must reach. Chance gets there about twice in a billion tries."""


def likely_leaks(training: Training) -> list[str]:
    """Return the features that all but determine the target, or that mark one class by having a value at all."""
    if training.rows.count < MIN_ROWS:
        return []
    # Weights are ignored, or a few heavy rows could make a column look like a leak.
    sample = replace(training.sample, weight=None)
    training = replace(training, rows=sample, sample=sample)
    rows = sample.sample(SAMPLE_ROWS, "leaks")
    with training.engine.scratch():
        bins = training.bins(max_bins=int(np.clip(rows.count // 4, 2, 255)), observed=True)
        # A vectorised engine bins a thin selection of a table slowly, so those rows are copied first.
        if rows.dialect.works_in_vectors and rows.count < sample.count / 4:
            rows = rows.materialized(training.columns())
        counter = sql_counter(training, rows, bins, statistics_for(training, squares=True))
        if training.target.classes:
            found = [_explains(each, CLASS_SHARE) | _marks_a_class(each) for each in root_histograms(counter)]
        else:
            by_value, by_rank = root_histograms(counter), root_histograms(_with_ranked_target(counter))
            found = []
            for values, ranks in zip(by_value, by_rank, strict=True):
                by_both = _explains(values, NUMBER_SHARE) & _explains(ranks, MIN_RANK_SHARE)
                found.append(by_both | _explains(ranks, RANK_SHARE) | _explains_where_known(ranks))
    return [each.name for each, leaks in zip(training.features, np.concatenate(found), strict=True) if leaks]


def _with_ranked_target(counter: SqlCounter) -> SqlCounter:
    """Replace the target by its rank, because the top bin of a skewed column hides most of the variance."""
    others = [q.column(column.name) for column in counter.engine.columns(counter.table) if column.name != "y"]
    rank = q.named(q.cast(q.over(q.call("RANK"), order_by=[q.column("y")]), "DOUBLE"), "y")
    return replace(counter, table=counter.engine.work.create(q.select([*others, rank], counter.table)))


def _explains(histograms: Histograms, share: float) -> Flags:
    varies = histograms.statistics.squared_error(histograms.totals) > 1e-9 * histograms.totals[-1]
    return np.asarray(varies & (explained_share(histograms) >= share))


def _explains_where_known(histograms: Histograms) -> Flags:
    """Find the features that determine the target in the rows where they are not missing."""
    known = histograms.where(histograms.codes != MISSING)
    if len(known.keys) == 0:
        return np.zeros(len(histograms.feature), dtype=bool)
    found = _explains(known, RANK_SHARE) & (known.totals[ROWS] >= MIN_ROWS)
    return np.isin(histograms.feature, known.feature[found])


def _marks_a_class(histograms: Histograms) -> Flags:
    """Find the features that are filled in for one class alone, as a date of cancellation is."""
    segments, totals = histograms.segments, histograms.totals
    empty = histograms.stats[:, segments.starts] * histograms.has_missing
    found = _is_one_class(totals - empty, totals, 0.1)
    if histograms.statistics.classes == 2:  # among many classes, an honest column often marks one
        # A usual value, such as 0 or "none", may stand for an empty one.
        usual = histograms.stats[:, segments.first_best(histograms.stats[ROWS])]
        found |= _is_one_class(totals - usual, totals, 0.5) | _is_one_class(empty, totals, 0.5)
    return found


def _is_one_class(marked: Floats, totals: Floats, min_coverage: float) -> Flags:
    """Whether the marked rows are nearly all of one class, and make up at least `min_coverage` of that class."""
    commonest = marked[CLASS_WEIGHTS].argmax(axis=0)[None]
    own, whole = (
        np.take_along_axis(stats[CLASS_WEIGHTS], commonest, axis=0)[0] for stats in (marked, totals)
    )
    coverage = own / np.maximum(whole, 1)
    elsewhere = (marked[ROWS] - own) / np.maximum(totals[ROWS] - whole, 1)
    surprise = -own * np.log(np.maximum(whole / totals[ROWS], TINY))
    is_pure = own >= PURITY * marked[ROWS]
    is_common = coverage >= np.maximum(min_coverage, TIMES_AS_OFTEN * elsewhere)
    return np.asarray(is_pure & is_common & (surprise >= MIN_SURPRISE))
