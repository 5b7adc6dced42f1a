"""Learning a belief network from counts of pairs and families."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.core.sections import counted
from indb.data.bins import Bins
from indb.data.columns.feature import Feature
from indb.data.training import Training
from indb.learners.bayes import elimination, structure
from indb.learners.bayes.counting import CodedRows
from indb.learners.bayes.fitting import fit_bayes
from indb.learners.bayes.network import NetworkNode, NetworkPredictor, value_count
from indb.learners.bayes.options import BayesnetOptions, BayesOptions

MAX_LINKED = 64
"""Arcs are sought among at most this many columns, because the pairs to count grow with the square."""
UNCUT_INTERVALS = 2
"""The intervals for a number that says nothing about the class by itself, but may together with another column."""
MAX_CACHED_CELLS = 2_000


class _FamilyCounter:
    """Counts a column together with its parents. It caches small tables, so chosen families are not counted twice."""

    def __init__(self, training: Training, features: Sequence[Feature], edges: Sequence[list[float]]) -> None:
        edges_by_feature = zip(features, edges, strict=True)
        bins = [None if each.is_category else Bins(np.array(own)) for each, own in edges_by_feature]
        self._rows, self._cache = CodedRows(training, features, bins), dict[tuple[int, ...], Floats]()
        self.classes = training.target.classes
        self.sizes: Sequence[int] = list(map(value_count, features, edges))

    def count_with_each(self, given: Sequence[int], others: Sequence[int]) -> list[Floats]:
        found = []
        for other, counts in zip(others, self._rows.counts(given, others), strict=True):
            family = [*given, other]
            found.append(counts[:, *(slice(self.sizes[each] + 1) for each in family)])
            if counts.size <= MAX_CACHED_CELLS:
                self._cache[*sorted(family),] = found[-1].transpose(0, *np.argsort(family) + 1).copy()
        return found

    def family(self, columns: Sequence[int]) -> Floats:
        """Return the counts of these columns, in the shape (classes, *their codes)."""
        if (kept := self._cache.get((*sorted(columns),))) is None:
            return self.count_with_each(columns[:-1], columns[-1:])[0]
        return kept.transpose(0, *np.argsort(np.argsort(columns)) + 1)


def fit_bayesnet(training: Training, options: BayesnetOptions) -> NetworkPredictor:
    with training.engine.scratch():
        naive = fit_bayes(training, BayesOptions())
    information, features = naive.importance(), training.features
    edges = [
        counts.edges or (bins.edges.tolist() if bins else [])
        for counts, bins in zip(naive.counts, training.bins(UNCUT_INTERVALS), strict=True)
    ]
    varied = (index for index, feature in enumerate(features) if value_count(feature, edges[index]) > 1)
    ranked = sorted(varied, key=lambda index: -round(information[features[index].name], 9))
    # A number for which naive Bayes found no useful intervals stays only if it gets an arc.
    is_informative = [features[index].is_category or bool(naive.counts[index].edges) for index in ranked]
    nodes: list[NetworkNode] = []
    if ranked:
        counter = _FamilyCounter(training, [features[i] for i in ranked], [edges[i] for i in ranked])
        training.engine.progress("Counting pairs of columns")
        found = _search_structure(counter, options, training.notes)
        parents = {parent for each in found.parents.values() for parent in each}
        order = [*found.order, *range(len(found.order), len(ranked))]
        order = [each for each in order if is_informative[each] or each in parents or found.parents.get(each)]
        counter.count_with_each([], [each for each in order if not found.parents.get(each)])
        for column in order:
            own, index = found.parents.get(column, {}), ranked[column]
            counts = counter.family([*own, column]).ravel().tolist()
            nodes.append(NetworkNode(index, counts, edges[index], [*map(order.index, own)], [*own.values()]))
    return NetworkPredictor(
        target=training.target,
        features=features,
        class_weights=naive.class_weights,
        nodes=nodes,
        smoothing=options.smoothing,
    )


def _search_structure(
    counter: _FamilyCounter, options: BayesnetOptions, notes: list[str]
) -> structure.Structure:
    columns, max_parents = range(min(len(counter.sizes), MAX_LINKED)), options.parents_allowed
    if options.search == "k2" or max_parents != 1:
        found = structure.k2(counter, columns, max_parents)
    else:
        found = structure.tree_augmented(counter, columns)
    if max_parents and len(counter.sizes) > MAX_LINKED:
        notes.append(f"Arcs were sought only among the {MAX_LINKED} columns that say most about the class.")
    if found.skipped_arcs:
        limits = f"{elimination.MAX_CELLS:,} cells in a table and {elimination.MAX_DEPTH} arcs in a chain"
        notes.append(f"The search passed over {counted(found.skipped_arcs, 'arc')}, to keep within {limits}.")
    if max_parents and found.columns_at_max_parents:
        at_limit = counted(found.columns_at_max_parents, "column")
        notes.append(f"{at_limit} reached --max-parents {max_parents}.")
    return found
