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
from indb.learners.bayes.network import NetworkPredictor, Node, value_count
from indb.learners.bayes.options import BayesnetOptions, BayesOptions

MAX_LINKED = 64
"""The pairs to count grow with the square of the columns."""
UNCUT_INTERVALS = 2
"""For a number that says nothing about the class by itself, but may with another."""
KEPT_CELLS = 2_000


class _FamilyCounter:
    """Small tables are kept, which spares counting the chosen families again."""

    def __init__(self, training: Training, features: Sequence[Feature], edges: Sequence[list[float]]) -> None:
        bins = [
            None if each.is_category else Bins(np.array(own))
            for each, own in zip(features, edges, strict=True)
        ]
        self._rows, self._kept = CodedRows(training, features, bins), dict[tuple[int, ...], Floats]()
        self.classes = training.target.classes
        self.sizes: Sequence[int] = list(map(value_count, features, edges))

    def each_with(self, given: Sequence[int], others: Sequence[int]) -> list[Floats]:
        found = []
        for other, counts in zip(others, self._rows.counts(given, others), strict=True):
            family = [*given, other]
            found.append(counts[:, *(slice(self.sizes[each] + 1) for each in family)])
            if counts.size <= KEPT_CELLS:
                self._kept[*sorted(family),] = found[-1].transpose(0, *np.argsort(family) + 1).copy()
        return found

    def family(self, columns: Sequence[int]) -> Floats:
        """Shape (classes, *their codes)."""
        if (kept := self._kept.get((*sorted(columns),))) is None:
            return self.each_with(columns[:-1], columns[-1:])[0]
        return kept.transpose(0, *np.argsort(np.argsort(columns)) + 1)


def fit_bayesnet(training: Training, options: BayesnetOptions) -> NetworkPredictor:
    with training.engine.scratch():
        naive = fit_bayes(training, BayesOptions())
    information, features = naive.importance(), training.features
    edges = [
        counts.edges or (bins.edges.tolist() if bins else [])
        for counts, bins in zip(naive.counts, training.bins(UNCUT_INTERVALS), strict=True)
    ]
    varied = (at for at, feature in enumerate(features) if value_count(feature, edges[at]) > 1)
    ranked = sorted(varied, key=lambda at: -round(information[features[at].name], 9))
    # A number that the classes do not cut stays only if it gets an arc.
    is_telling = [features[at].is_category or bool(naive.counts[at].edges) for at in ranked]
    nodes: list[Node] = []
    if ranked:
        counter = _FamilyCounter(training, [features[at] for at in ranked], [edges[at] for at in ranked])
        training.engine.progress("Counting pairs of columns")
        found = _searched(counter, options, training.notes)
        parents = {parent for each in found.parents.values() for parent in each}
        order = [*found.order, *range(len(found.order), len(ranked))]
        order = [each for each in order if is_telling[each] or each in parents or found.parents.get(each)]
        counter.each_with([], [each for each in order if not found.parents.get(each)])
        for column in order:
            own, at = found.parents.get(column, {}), ranked[column]
            counts = counter.family([*own, column]).ravel().tolist()
            nodes.append(Node(at, counts, edges[at], list(map(order.index, own)), list(own.values())))
    return NetworkPredictor(
        target=training.target,
        features=features,
        class_weights=naive.class_weights,
        nodes=nodes,
        smoothing=options.smoothing,
    )


def _searched(counter: _FamilyCounter, options: BayesnetOptions, notes: list[str]) -> structure.Structure:
    columns, most = range(min(len(counter.sizes), MAX_LINKED)), options.parents_allowed
    if options.search == "k2" or most != 1:
        found = structure.k2(counter, columns, most)
    else:
        found = structure.tree_augmented(counter, columns)
    if most and len(counter.sizes) > MAX_LINKED:
        notes.append(f"Arcs were sought only among the {MAX_LINKED} columns that say most about the class.")
    if found.too_large:
        limits = f"{elimination.MAX_CELLS:,} cells in a table and {elimination.MAX_DEPTH} arcs in a chain"
        notes.append(f"The search passed over {counted(found.too_large, 'arc')}, to keep within {limits}.")
    if most and found.at_the_bound:
        notes.append(f"{counted(found.at_the_bound, 'column')} reached --max-parents {most}.")
    return found
