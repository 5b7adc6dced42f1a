"""The belief network predictor, in which the class is a parent of every column."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.core.sections import Section, counted
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.learners.bayes import summing
from indb.learners.bayes.elimination import is_tractable
from indb.learners.bayes.predictor import MIN_PROBABILITY, prior_margins, to_margins, value_code, value_names
from indb.methods.linear.links import class_probabilities
from indb.methods.linear.scoring import shares_of
from indb.model.exhibits import Exhibit
from indb.model.explanation import explain_margins
from indb.model.graphs import Arc, Graph, graph_sections
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect


def value_count(feature: Feature, edges: Sequence[float]) -> int:
    return len(feature.levels) + bool(feature.pooled_rows) if feature.is_category else len(edges) + 1


class NetworkNode(Struct, omit_defaults=True):
    feature: int
    counts: list[float]
    """The flattened counts, of the shape (classes, *parents' codes, its own codes). Code 0 is a missing value."""
    edges: list[float] = []
    """The edges between a number's intervals."""
    parents: list[int] = []
    """The indexes of its parents, which are earlier nodes."""
    gains: list[float] = []
    """How much each parent raised the log evidence."""


class NetworkPredictor(Predictor, kw_only=True):
    class_weights: list[float]
    nodes: list[NetworkNode]
    smoothing: float

    def __post_init__(self) -> None:
        classes, indexes = self.target.classes, [node.feature for node in self.nodes]
        are_distinct_features = len(set(indexes) & set(range(len(self.features)))) == len(indexes)
        if classes < 2 or len(self.class_weights) != classes or not are_distinct_features:
            raise ValueError("the nodes do not match the classes and features")
        if min(self.class_weights) < 0 or not sum(self.class_weights) or self.smoothing < 0:
            raise ValueError("a weight is negative")
        for index, node in enumerate(self.nodes):
            name = self.features[node.feature].name
            if not len(set(node.parents) & set(range(index))) == len(node.parents) == len(node.gains):
                raise ValueError(f"the parents of {name} do not come before it")
            # Counts of the wrong size raise a ValueError too, when they are reshaped.
            if self._counts(index).min() < 0 or node.edges != sorted(node.edges):
                raise ValueError(f"the counts or edges of {name} are out of order")
        if not is_tractable(self._parents(), self._sizes(), classes):
            raise ValueError("the network is too dense to sum over")

    def _size(self, index: int) -> int:
        return value_count(self.features[self.nodes[index].feature], self.nodes[index].edges)

    def _sizes(self) -> list[int]:
        return list(map(self._size, range(len(self.nodes))))

    def _parents(self) -> dict[int, list[int]]:
        """Return the parents of each node that has a parent or a child."""
        parents = {parent for node in self.nodes for parent in node.parents}
        return {i: node.parents for i, node in enumerate(self.nodes) if node.parents or i in parents}

    def _counts(self, index: int) -> Floats:
        node = self.nodes[index]
        shape = [self._size(each) + 1 for each in [*node.parents, index]]
        return np.reshape(node.counts, [self.target.classes, *shape])

    def table(self, index: int) -> Floats:
        """Return a node's conditional probability table, of the shape (classes, *parents' codes, values).

        Smoothing pulls it toward the table with one parent fewer, which is also what a parent's code 0 holds.
        """
        counts = self._counts(index)[..., 1:]
        strength = self.smoothing * counts.shape[-1]
        table = np.full(counts.shape[-1], 1 / counts.shape[-1])
        for parents in range(counts.ndim - 1):
            own, table = counts.sum(axis=tuple(range(1 + parents, counts.ndim - 1))), table[..., None, :]
            if parents:
                own[..., 0, :] = 0
            totals = own.sum(axis=-1, keepdims=True) + strength
            table = np.where(totals > 0, (own + strength * table) / np.maximum(totals, 1e-300), table)
        return table

    def _logs(self, index: int) -> Floats:
        """Return the table's logarithms, with a 0 inserted for the node's own missing value."""
        return np.insert(np.log(np.maximum(self.table(index), MIN_PROBABILITY)), 0, 0.0, axis=-1)

    def needs(self) -> list[Feature]:
        return [self.features[node.feature] for node in self.nodes]

    def _code(self, index: int, dialect: Dialect) -> q.Expr:
        node, feature = self.nodes[index], self.features[self.nodes[index].feature]
        code = value_code(feature, node.edges, dialect)
        # Where no level was pooled, a new level has no cell in the table, so its code wraps around to missing.
        return q.cast(q.mod(code, self._size(index) + 1) if feature.is_category else code, "INTEGER")

    def score(self, steps: ScoringSteps) -> Scores:
        dialect, target = steps.dialect, self.target
        indexes, parents = range(len(self.nodes)), self._parents()
        codes, logs = steps.add(self._code(i, dialect) for i in indexes), [self._logs(i) for i in indexes]
        linked_logs = {i: logs[i] for i in parents}
        linked = summing.LinkedColumns(target.classes, parents, linked_logs, codes, self._sizes())
        cells = dict(enumerate(codes))
        cells.update(zip(parents, steps.add(map(linked.cell, parents), name="cell"), strict=True))
        flat = (each.reshape(target.classes, -1).T for each in logs)
        tables = [to_margins(each - each.mean(axis=1, keepdims=True), target).tolist() for each in flat]
        priors = prior_margins(self.class_weights, target)
        moves = [[dialect.lookup(cells[i], tables[i][k]) for i in indexes] for k in range(len(priors))]
        joint = self._joint(steps, linked, moves) if parents else [q.literal(0.0)] * len(priors)
        scores = [
            q.total([prior, own, *(each[i] for i in indexes if i not in parents)])
            for prior, own, each in zip(priors, joint, moves, strict=True)
        ]
        if steps.with_effects and parents:
            moves = _add_remainders(steps, linked, moves, joint)
        explanation = explain_margins(target, self.needs(), lambda: priors, lambda: moves)
        return Scores(class_probabilities(steps, scores, target.positive), {}, explanation)

    def _joint(
        self, steps: ScoringSteps, linked: summing.LinkedColumns, moves: list[list[q.Expr]]
    ) -> list[q.Expr]:
        """Return what the linked nodes add to each margin. A row that lacks no parent only looks up its tables."""
        (needs_sums, by_class), positive = summing.sum_out_missing(steps, linked), self.target.positive
        if linked.classes == 2:
            summed = [q.sub(by_class[positive], by_class[1 - positive])]
        else:
            by_class = steps.add(by_class)
            [mean] = steps.add([q.div(q.total(by_class), float(linked.classes))])
            summed = [q.sub(each, mean) for each in by_class]
        looked_up = (q.total(each[i] for i in linked.parents) for each in moves)
        pairs = zip(summed, looked_up, strict=True)
        return steps.add((q.when(needs_sums, *pair) for pair in pairs), name="evidence")

    def importance(self) -> dict[str, float]:
        sizes = np.zeros(len(self.features))
        for index, node in enumerate(self.nodes):
            sizes[node.feature] = _information(self._counts(index))
        return shares_of(self.features, sizes)

    def graph(self) -> Graph:
        links = [zip(node.parents, node.gains, strict=True) for node in self.nodes]
        arcs = [Arc(parent, i, gain) for i, own in enumerate(links) for parent, gain in own]
        return Graph(self.target.name, [feature.name for feature in self.needs()], arcs)

    def exhibits(self) -> list[Exhibit]:
        return [self.graph()]

    def size(self) -> str:
        return f"{counted(len(self.nodes), 'column')}, {counted(len(self.graph().arcs), 'arc')}"

    def describe(self, brief: bool) -> list[Section]:
        return graph_sections(self.graph(), brief)

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        graph, total = self.graph(), sum(self.class_weights)
        arcs: list[list[object]] = [[graph.root, name, None] for name in graph.nodes]
        arcs += [[graph.nodes[arc.parent], graph.nodes[arc.child], arc.strength] for arc in graph.arcs]
        labels = zip(map(level_text, self.target.labels), self.class_weights, strict=True)
        priors: list[list[object]] = [[None, None, name, None, size, size / total] for name, size in labels]
        return {"network_arcs": arcs, "network_tables": [*priors, *self._table_rows()]}

    def _table_rows(self) -> Iterator[list[object]]:
        """Yield the rows of the probability tables, for the classes and parents' values that some training row had."""
        features, labels = self.needs(), list(map(level_text, self.target.labels))
        names = list(map(value_names, features, (node.edges for node in self.nodes)))
        for index, node in enumerate(self.nodes):
            known = (slice(None), *[slice(1, None)] * len(node.parents))
            counts, table = self._counts(index)[known][..., 1:], self.table(index)[known]
            for cell in map(tuple, np.argwhere(counts.any(axis=-1))):
                parent_codes = zip(node.parents, cell[1:], strict=True)
                values = {features[parent].name: names[parent][code] for parent, code in parent_codes}
                given = msgspec.json.encode(values).decode()
                by_value = zip(names[index], counts[cell].tolist(), table[cell].tolist(), strict=False)
                for name, *figures in by_value:
                    yield [features[index].name, name, labels[cell[0]], given, *figures]


def _add_remainders(
    steps: ScoringSteps, linked: summing.LinkedColumns, moves: list[list[q.Expr]], joint: list[q.Expr]
) -> list[list[q.Expr]]:
    """Correct the contributions of known values whose parent is missing, which were looked up without that parent. They
    share equally the difference that summing out the parent makes."""
    codes, children = linked.codes, [i for i, parents in linked.parents.items() if parents]
    lacks_parent = {i: q.any_of(q.eq(codes[each], 0) for each in linked.parents[i]) for i in children}
    are_orphans = steps.add(
        q.when(q.all_of([q.ne(codes[i], 0), lacks_parent[i]]), 1.0, 0.0) for i in children
    )
    remainders = steps.add(
        q.div(q.sub(whole, q.total(each[i] for i in linked.parents)), q.greatest(q.total(are_orphans), 1.0))
        for whole, each in zip(joint, moves, strict=True)
    )
    flags = dict(zip(children, are_orphans, strict=True))
    return [
        [q.add(move, q.mul(flags[i], remainder)) if i in flags else move for i, move in enumerate(each)]
        for each, remainder in zip(moves, remainders, strict=True)
    ]


def _information(counts: Floats) -> float:
    """Return the mutual information of a node and the class given its parents, times the rows, less its chance level."""
    cells = counts[..., 1:].reshape(len(counts), -1, counts.shape[-1] - 1)
    by_class, by_value = cells.sum(axis=2, keepdims=True), cells.sum(axis=0, keepdims=True)
    expected = by_class * by_value / np.maximum(by_value.sum(axis=2, keepdims=True), 1e-300)
    classes, values = (np.count_nonzero(each, axis=(0, 2)) for each in (by_class, by_value))
    freedom = np.maximum(classes - 1, 0) @ (values - 1)
    whole = float(cells[cells > 0] @ np.log(cells[cells > 0] / expected[cells > 0]))
    return max(whole - freedom / 2, whole / 100, 0.0)
