"""The textbook measures of a column's relevance to the target, and choosing the most relevant columns."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from indb.core.arrays import Flags, Floats, Integers
from indb.data.bins import code_column
from indb.data.columns.feature import LeftOut
from indb.data.training import Training
from indb.engines.grouping import CodedColumn
from indb.methods.counting.histograms import Histograms
from indb.methods.counting.preparation import sql_counter, statistics_for
from indb.methods.counting.segments import Segments, grouped_sums
from indb.methods.counting.sql_counter import SqlCounter
from indb.methods.counting.statistics import CLASS_WEIGHTS, ROWS, TINY
from indb.methods.growth.binary import BinaryFinder
from indb.methods.growth.criteria import CHI_SQUARE, ENTROPY, SQUARED, information
from indb.methods.growth.grown import Grown
from indb.methods.growth.planner import FEATURES_PER_QUERY, NUMBERS_PER_QUERY
from indb.methods.growth.splits import split_information
from indb.sqlgen import expr as q

COARSE_BINS = 16
DUPLICATE_CORRELATION = 0.95
DUPLICATE_INFORMATION = 0.9
NODES_RECORDED = 100
COLUMNS_RECORDED = 20


class Relevance(Struct, omit_defaults=True):
    """A feature's measures at one node. A category gets a branch for each value, and a number its best threshold."""

    feature: int
    gain: float
    """The information gain in bits. For a numeric target, it is the fall in variance, as a share of the root's."""
    split_info: float
    branches: int
    gini: float | None = None
    """The Gini index after the best two-way split."""
    chi_square: float | None = None
    degrees_of_freedom: int = 0
    splits_tried: int = 1
    """For a number, how many thresholds the measured split was chosen from."""

    @property
    def gain_ratio(self) -> float:
        return self.gain / self.split_info if self.split_info else 0.0


def measures(histograms: Histograms, variance: float) -> list[Relevance]:
    """Measure each pair of node and feature in the histograms. `variance` is a numeric target's, over all rows."""
    statistics, segments, totals = histograms.statistics, histograms.segments, histograms.totals
    weights = statistics.weights(totals)
    _, two_way = BinaryFinder(ENTROPY if statistics.classes else SQUARED, 0).best_of_each(histograms)
    in_category = segments.spread(histograms.layout.is_category[histograms.feature])
    branch = np.where(in_category, segments.ranks(), two_way)
    families = Segments.sized(np.maximum.reduceat(branch, segments.starts) + 1)
    child = segments.spread(families.starts) + branch
    children = grouped_sums(histograms.stats, child, families.length)
    parent_means = families.spread(statistics.means(totals))
    split_bits = split_information(histograms, branch).tolist()
    branches = families.sizes.tolist()
    columns: list[list[float] | list[int]] = [histograms.feature.tolist(), [], split_bits, branches]
    if statistics.classes:
        gain = families.sum(ENTROPY.part(statistics, children, parent_means)) / weights
        columns[1] = np.maximum(gain, 0).tolist()
        purer = np.maximum(BinaryFinder(SQUARED, 0).best_of_each(histograms)[0], 0)
        columns.append(((statistics.squared_error(totals) - purer) / weights).tolist())
        chi_squares = families.sum(CHI_SQUARE.part(statistics, children, parent_means))
        columns.append((chi_squares * totals[ROWS] / weights).tolist())
        columns.append(((families.sizes - 1) * ((totals[CLASS_WEIGHTS] > 0).sum(axis=0) - 1)).tolist())
        is_category = histograms.layout.is_category[histograms.feature]
        columns.append(np.where(is_category, 1, np.maximum(segments.sizes - 1, 1)).tolist())
    else:
        explained = families.sum(SQUARED.part(statistics, children, parent_means))
        columns[1] = (explained / weights / max(variance, TINY)).tolist()
    return [Relevance(*row) for row in zip(*columns, strict=True)]


class Competitors:
    """Records each feature's measures at the top nodes of the first tree, while the planner has their histograms."""

    def __init__(self) -> None:
        self._found: dict[int, list[Relevance]] = {}

    def note(self, grown: Grown, histograms: Histograms) -> None:
        nodes = np.unique(histograms.node[grown.tree[histograms.node] == 0]).tolist()
        new = [node for node in nodes if node not in self._found]
        if len(self._found) + len(new) > NODES_RECORDED:
            nodes = [node for node in nodes if node in self._found]
        chosen = np.isin(histograms.node, nodes)
        if chosen.any():
            own = histograms if chosen.all() else histograms.only(chosen)
            for node, relevance in zip(own.node.tolist(), measures(own, grown.variance), strict=True):
                self._found.setdefault(node, []).append(relevance)

    def renumber(self, old_numbers: dict[int, int]) -> None:
        """Follow a renumbering of the nodes. `old_numbers` maps each node that kept its rows to its earlier number."""
        self._found = {node: self._found[old] for node, old in old_numbers.items() if old in self._found}

    def by_index(self, order: list[int]) -> dict[int, list[Relevance]]:
        return {
            index: sorted(self._found[node], key=lambda each: -round(each.gain, 12))[:COLUMNS_RECORDED]
            for index, node in enumerate(order)
            if node in self._found
        }


def root_histograms(counter: SqlCounter) -> list[Histograms]:
    count = len(counter.layout.features)
    numbers_per_feature = counter.layout.code_counts.max() * counter.statistics.size
    step = int(np.clip(NUMBERS_PER_QUERY // numbers_per_feature, 1, FEATURES_PER_QUERY))
    return [
        counter.histograms(0, (np.arange(count) // step == part)[None], np.array([counter.rows]))
        for part in range(-(-count // step))
    ]


def information_value(counts: Floats) -> float:
    """Return the information value of class weights of shape (2, bins). A bin that lacks a class gets half a row of
    each."""
    shares = (counts + 0.5 * (counts.min(axis=0) <= 0)) / np.maximum(counts.sum(axis=1, keepdims=True), 0.5)
    return float((shares[0] - shares[1]) @ np.log(shares[0] / shares[1]))


def explained_share(histograms: Histograms) -> Floats:
    """Return the share of the target's Gini index or variance that each feature's codes explain. It is adjusted for the
    number of codes, as adjusted R² is."""
    statistics, segments, rows = histograms.statistics, histograms.segments, histograms.totals[ROWS]
    overall = segments.spread(statistics.means(histograms.totals))
    explained = segments.sum(SQUARED.part(statistics, histograms.stats, overall))
    left = 1 - explained / np.maximum(statistics.squared_error(histograms.totals), TINY)
    adjusted = 1 - left * (rows - 1) / np.maximum(rows - segments.sizes, 1)
    return np.where(rows > 2 * segments.sizes, adjusted, 0)


def coarse_table(training: Training) -> SqlCounter:
    """Bin the training rows coarsely, so that each bin of a number has enough rows to be measured."""
    bins = training.bins(max_bins=int(np.clip(training.rows.count // 20, 3, COARSE_BINS)))
    return sql_counter(training, training.rows, bins, statistics_for(training, squares=True))


def most_relevant(training: Training, count: int) -> tuple[Training, list[LeftOut]]:
    """Keep the most relevant features, passing over any that nearly repeats one already kept."""
    features = training.features
    reasons: dict[int, str] = {}
    with training.engine.scratch():
        counter = coarse_table(training)
        explained = np.concatenate([explained_share(each) for each in root_histograms(counter)])
        waiting = np.argsort(-np.round(explained, 10), kind="stable").tolist()
        kept: list[int] = []
        while waiting and len(kept) < count:
            kept.append(waiting.pop(0))
            if waiting and len(kept) < count:
                repeats = _repeats(counter, kept[-1], waiting)
                repeat_reason = f"nearly repeats {features[kept[-1]].name}"
                reasons |= dict.fromkeys(np.array(waiting)[repeats].tolist(), repeat_reason)
                waiting = [index for index in waiting if index not in reasons]
    reasons |= dict.fromkeys(waiting, f"not among the top {count}")
    left_out = [LeftOut(features[index].name, reason) for index, reason in sorted(reasons.items())]
    return replace(training, features=[features[index] for index in sorted(kept)]), left_out


def _repeats(counter: SqlCounter, chosen: int, others: list[int]) -> Flags:
    """Return whether each other feature nearly repeats the chosen one, by rank correlation or by mutual information."""
    counts = counter.layout.code_counts[others]
    by_column = zip(others, counts, strict=True)
    columns = [CodedColumn(code_column(other), int(codes)) for other, codes in by_column]
    cell, rows = counter.engine.work.group_by_each(
        counter.table, columns, q.column(code_column(chosen)), [q.count()], None, counter.rows
    )
    given, index = np.divmod(cell.astype(np.int64), counts.sum())
    order = np.argsort(index, kind="stable")
    repeats = []
    parts = np.split(order, np.searchsorted(index[order], np.cumsum(counts)[:-1]))
    for other, histograms in zip(others, parts, strict=True):
        ordered = not counter.layout.is_unordered[[chosen, other]].any()
        sizes = rows[histograms].astype(np.int64)
        repeats.append(_is_repeat(index[histograms], given[histograms], sizes, ordered))
    return np.array(repeats)


def _is_repeat(own: Integers, given: Integers, rows: Integers, ordered: bool) -> bool:
    shares = rows / rows.sum()
    own_bits, given_bits = (
        information(np.bincount(codes, rows) / rows.sum()).sum() for codes in (own, given)
    )
    if own_bits + given_bits - information(shares).sum() >= DUPLICATE_INFORMATION * max(own_bits, given_bits):
        return True
    if not ordered or len(rows) < 2:
        return False
    (own_spread, together), (_, given_spread) = np.cov(own, given, fweights=rows)
    return bool(together**2 >= DUPLICATE_CORRELATION**2 * own_spread * given_spread > 0)
