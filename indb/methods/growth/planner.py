"""The tree planner. It grows any number of trees a level at a time, from one count of the rows for each level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.core.errors import DataError
from indb.methods.counting.counter import RowCounter
from indb.methods.counting.histograms import Histograms
from indb.methods.counting.segments import TIE, Segments
from indb.methods.counting.splits import Splits
from indb.methods.counting.statistics import CLASS_WEIGHTS, ROWS
from indb.methods.growth.grown import Grown
from indb.methods.growth.splits import Finder

NUMBERS_PER_QUERY = 2_000_000
"""A level is cut into several queries only to keep each result under this size."""
FEATURES_PER_QUERY = 400
NUMBERS_IN_CACHE = 1_000_000
"""Where it costs no further scan, a level is cut into parts of about this size, which fit the processor's cache."""
LARGE_TABLE = 150_000
"""From this many rows on, sibling subtraction and dropping finished rows are worth their bookkeeping."""
REVIEWED_DEPTHS = range(8, 100, 3)
"""The depths at which validation rows may stop a branch. The first is deep, because interactions pay only at the end."""


@dataclass(frozen=True)
class Plan:
    """How to grow trees: the finder of splits, and when to stop."""

    finder: Finder
    max_depth: int
    min_split: float = 2
    min_gain: Callable[[Grown, Integers], Floats] | None = None
    """Returns the gain that a split must reach at each of the given nodes."""
    features: Callable[[Grown], Flags] | None = None
    """Returns which features each node of the newest level may use."""
    retries: bool = False
    """Whether a node that its allowed features cannot split tries the others."""
    is_worth_growing: Callable[[Grown], Flags] | None = None
    """Returns which nodes of the newest level may still pay off. Every few levels it is asked, with `Grown.validation`."""
    watch: Callable[[Grown, Histograms], None] | None = None
    ends_in_leaves: bool = False
    """Whether the counter must still have every row afterwards, each at its leaf."""
    max_nodes: int = 100_000
    stage: str = "Growing the tree"


def grow(counter: RowCounter, plan: Plan) -> Grown:
    grown = Grown(counter.statistics, counter.totals(counter.trees))
    counted: Histograms | None = None
    wanted = _wanted_histograms(counter, plan, grown)
    while wanted.any():
        counter.progress(f"{plan.stage}: level {len(grown.levels)}")
        splits, counted = _find_splits(plan, grown, _level_histograms(counter, plan, grown, wanted, counted))
        if plan.retries:
            stuck = np.asarray(wanted.any(axis=1))
            if splits:
                stuck[splits.node - grown.levels[-1].start] = False
            if stuck.any():
                others = _level_histograms(counter, plan, grown, stuck[:, None] & ~wanted, None)
                splits = _best_of_each_node([splits, _find_splits(plan, grown, others)[0]])
        if not splits:
            break
        first_children = grown.add_level(splits)
        if len(grown) > plan.max_nodes * counter.trees:
            cause = f"A tree has grown past the limit of {plan.max_nodes:,} nodes."
            raise DataError(cause, "Lower --max-depth or raise --min-leaf.")
        wanted = _wanted_histograms(counter, plan, grown)
        counter.move(splits, first_children, bool(wanted.any()) or plan.ends_in_leaves)
        if plan.is_worth_growing and wanted.any() and len(grown.levels) - 1 in REVIEWED_DEPTHS:
            _count_validation_rows(counter, grown)
            wanted &= plan.is_worth_growing(grown)[:, None]
        level = grown.levels[-1]
        rows_left = int(grown.stats[ROWS, level].sum())
        if wanted.any() and not plan.ends_in_leaves and counter.rows >= max(LARGE_TABLE, 3 * rows_left):
            counter.finish(level.start, rows_left)
    if counter.has_validation_rows and not plan.ends_in_leaves:
        _count_validation_rows(counter, grown)
    return grown


def _count_validation_rows(counter: RowCounter, grown: Grown) -> None:
    grown.validation = grown.over_subtrees(counter.totals(len(grown), validation=True))


def _find_splits(
    plan: Plan, grown: Grown, batches: Iterator[Histograms]
) -> tuple[Splits | None, Histograms | None]:
    """Return the best split of each node if it gains enough, and the level's histograms if they came in one piece."""
    found, whole = [], None
    for number, histograms in enumerate(batches):
        whole = None if number else histograms
        if plan.watch:
            plan.watch(grown, histograms)
        if len(histograms.keys):
            found.append(plan.finder(histograms))
    # Only the winner's gain is tested, so that it does not matter how the level was divided.
    splits = _best_of_each_node(found)
    if splits and plan.min_gain:
        is_enough = splits.gain >= plan.min_gain(grown, splits.node) * (1 - TIE)
        splits = splits if is_enough.all() else splits.take(is_enough.nonzero()[0])
    return splits, whole


def _best_of_each_node(found: list[Splits | None]) -> Splits | None:
    parts = [each for each in found if each]
    if not parts:
        return None
    splits = Splits.joined(parts)
    if (splits.node[1:] > splits.node[:-1]).all():
        return splits
    order = np.argsort(splits.node, kind="stable")
    return splits.take(order[Segments.of(splits.node[order]).first_best(splits.score[order])])


def _wanted_histograms(counter: RowCounter, plan: Plan, grown: Grown) -> Flags:
    """Return whether each feature needs counting at each node of the newest level."""
    stats = grown.stats[:, grown.levels[-1]]
    is_open = (stats[ROWS] >= plan.min_split - 1e-6) & (len(grown.levels) <= plan.max_depth)
    if counter.statistics.classes:
        is_open &= (stats[CLASS_WEIGHTS] > 1e-12 * counter.statistics.weights(stats)).sum(axis=0) > 1
    wanted = np.repeat(is_open[:, None], len(counter.layout.features), axis=1)
    return wanted & plan.features(grown) if plan.features and is_open.any() else wanted


def _level_histograms(
    counter: RowCounter, plan: Plan, grown: Grown, wanted: Flags, parents: Histograms | None
) -> Iterator[Histograms]:
    level, codes = grown.levels[-1], counter.layout.code_counts
    sizes = np.minimum(grown.stats[ROWS, level][:, None], codes) * wanted * counter.statistics.size
    if counter.scans_all_rows:
        parts = list(_divide_level(plan, sizes, slice(0, len(sizes)), slice(0, sizes.shape[1])))
    else:
        pieces = Segments.of(sizes.sum(axis=1).cumsum() // NUMBERS_IN_CACHE)
        parts = [(slice(*pair), slice(None)) for pair in pairwise([*pieces.starts.tolist(), len(sizes)])]
    counts_all_at_once = len(parts) == 1 and plan.features is None
    if parents is not None and counts_all_at_once and counter.rows >= LARGE_TABLE:
        yield _by_sibling_subtraction(counter, grown, wanted[:, 0], parents)
        return
    for nodes, features in parts:
        part = np.zeros_like(wanted[nodes])
        part[:, features] = wanted[nodes, features]
        if part.any():
            yield counter.histograms(level.start + nodes.start, part, grown.stats[ROWS, level][nodes])


def _divide_level(plan: Plan, sizes: Floats, nodes: slice, features: slice) -> Iterator[tuple[slice, slice]]:
    """Halve a level until each part is small enough for a query. Halving by features comes first: it repeats no scan."""

    def halves(span: slice) -> list[slice]:
        middle = (span.start + span.stop) // 2
        return [slice(span.start, middle), slice(middle, span.stop)]

    too_large = sizes[nodes, features].sum() > NUMBERS_PER_QUERY
    width = features.stop - features.start
    if not plan.finder.whole_nodes and width > 1 and (too_large or width > FEATURES_PER_QUERY):
        for half in halves(features):
            yield from _divide_level(plan, sizes, nodes, half)
    elif too_large and nodes.stop - nodes.start > 1:
        for half in halves(nodes):
            yield from _divide_level(plan, sizes, half, features)
    else:
        yield nodes, features


def _by_sibling_subtraction(
    counter: RowCounter, grown: Grown, is_open: Flags, parents: Histograms
) -> Histograms:
    """Count all but each parent's largest child, whose cells are what then remains of the parent's."""
    level = grown.levels[-1]
    nodes, families = grown.families(level)
    largest = families.first_best(grown.stats[ROWS, level])
    is_subtracted = is_open[largest]
    to_count = is_open | families.spread(is_subtracted)
    to_count[largest] = False
    by_feature = np.repeat(to_count[:, None], len(counter.layout.features), axis=1)
    histograms = counter.histograms(level.start, by_feature, grown.stats[ROWS, level])
    parent_of = dict(enumerate(grown.parent[level].tolist(), level.start))
    children = (largest[is_subtracted] + level.start).tolist()
    largest_child = dict(zip(nodes[is_subtracted].tolist(), children, strict=True))
    histograms = histograms.with_largest_siblings(parents, parent_of, largest_child)
    needed = is_open[histograms.node - level.start]
    return histograms if needed.all() else histograms.only(needed)
