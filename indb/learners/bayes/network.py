"""A belief network as a model. The class is a parent of every column."""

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
from indb.learners.bayes.predictor import MIN_PROBABILITY, Counts, outputs_of
from indb.methods.linear.links import class_probabilities
from indb.methods.linear.scoring import shares_of
from indb.model.exhibits import Exhibit
from indb.model.explanation import explain_margins
from indb.model.graphs import Arc, Graph, graph_sections
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr


def value_count(feature: Feature, edges: Sequence[float]) -> int:
    return len(feature.levels) + bool(feature.pooled_rows) if feature.is_category else len(edges) + 1


class Node(Struct, omit_defaults=True):
    feature: int
    counts: list[float]
    """Flat, of the shape (classes, *parents' codes, its own codes). Code 0 is a missing value."""
    edges: list[float] = []
    """Between a number's intervals."""
    parents: list[int] = []
    """Places of earlier nodes."""
    gains: list[float] = []
    """How much each parent raised the log evidence."""


class NetworkPredictor(Predictor, kw_only=True):
    class_weights: list[float]
    nodes: list[Node]
    smoothing: float

    def __post_init__(self) -> None:
        classes, indexes = self.target.classes, [node.feature for node in self.nodes]
        if (
            classes < 2
            or len(self.class_weights) != classes
            or len(set(indexes) & set(range(len(self.features)))) != len(indexes)
        ):
            raise ValueError("the nodes do not match the classes and features")
        if min(self.class_weights) < 0 or not sum(self.class_weights) or self.smoothing < 0:
            raise ValueError("a weight is negative")
        for at, node in enumerate(self.nodes):
            name = self.features[node.feature].name
            if not len(set(node.parents) & set(range(at))) == len(node.parents) == len(node.gains):
                raise ValueError(f"the parents of {name} do not come before it")
            if self._counts(at).min() < 0 or node.edges != sorted(
                node.edges
            ):  # a wrong size is a ValueError too
                raise ValueError(f"the counts or edges of {name} are out of order")
        if not is_tractable(self._parents(), self._sizes(), classes):
            raise ValueError("the network is too dense to sum over")

    def _size(self, at: int) -> int:
        return value_count(self.features[self.nodes[at].feature], self.nodes[at].edges)

    def _sizes(self) -> list[int]:
        return list(map(self._size, range(len(self.nodes))))

    def _parents(self) -> dict[int, list[int]]:
        """Of the nodes that have a parent or a child."""
        parents = {parent for node in self.nodes for parent in node.parents}
        return {at: node.parents for at, node in enumerate(self.nodes) if node.parents or at in parents}

    def _counts(self, at: int) -> Floats:
        node = self.nodes[at]
        return np.reshape(
            node.counts, [self.target.classes, *(self._size(each) + 1 for each in [*node.parents, at])]
        )

    def table(self, at: int) -> Floats:
        """Each value's probability, of the shape (classes, *parents' codes, values).

        Smoothing pulls it toward the table with one parent fewer, which is also what a parent's code 0 holds.
        """
        counts = self._counts(at)[..., 1:]
        strength = self.smoothing * counts.shape[-1]
        table = np.full(counts.shape[-1], 1 / counts.shape[-1])
        for parents in range(counts.ndim - 1):
            own, table = counts.sum(axis=tuple(range(1 + parents, counts.ndim - 1))), table[..., None, :]
            if parents:
                own[..., 0, :] = 0
            totals = own.sum(axis=-1, keepdims=True) + strength
            table = np.where(totals > 0, (own + strength * table) / np.maximum(totals, 1e-300), table)
        return table

    def _logs(self, at: int) -> Floats:
        """With the node's own code 0, which is skipped."""
        return np.insert(np.log(np.maximum(self.table(at), MIN_PROBABILITY)), 0, 0.0, axis=-1)

    def needs(self) -> list[Feature]:
        return [self.features[node.feature] for node in self.nodes]

    def _code(self, at: int, dialect: Dialect) -> Expr:
        node, feature = self.nodes[at], self.features[self.nodes[at].feature]
        code = Counts([], node.edges).code(feature, dialect)
        # Where no level was pooled, a new one has no place in the table, and comes round to missing.
        return q.cast(q.mod(code, self._size(at) + 1) if feature.is_category else code, "INTEGER")

    def score(self, steps: ScoringSteps) -> Scores:
        dialect, target, indexes, parents = (
            steps.dialect,
            self.target,
            range(len(self.nodes)),
            self._parents(),
        )
        codes, logs = steps.add(self._code(at, dialect) for at in indexes), [self._logs(at) for at in indexes]
        linked = summing.Linked(
            target.classes, parents, {at: logs[at] for at in parents}, codes, self._sizes()
        )
        cells = dict(enumerate(codes)) | dict(
            zip(parents, steps.add(map(linked.cell, parents), name="cell"), strict=True)
        )
        flat = (each.reshape(target.classes, -1).T for each in logs)
        tables = [outputs_of(each - each.mean(axis=1, keepdims=True), target).tolist() for each in flat]
        shares = np.divide(self.class_weights, sum(self.class_weights))
        priors = outputs_of(np.log(np.maximum(shares, MIN_PROBABILITY))[None], target)[:, 0].tolist()
        moves = [
            [dialect.lookup(cells[at], tables[at][output]) for at in indexes] for output in range(len(priors))
        ]
        joint = self._joint(steps, linked, moves) if parents else [q.literal(0.0)] * len(priors)
        scores = [
            q.total([prior, own, *(each[at] for at in indexes if at not in parents)])
            for prior, own, each in zip(priors, joint, moves, strict=True)
        ]
        if steps.with_reasons and parents:
            moves = _with_remainders(steps, linked, moves, joint)
        explanation = explain_margins(target, self.needs(), lambda: priors, lambda: moves)
        return Scores(class_probabilities(steps, scores, target.positive), {}, explanation)

    def _joint(self, steps: ScoringSteps, linked: summing.Linked, moves: list[list[Expr]]) -> list[Expr]:
        """What the linked nodes add to each output. A row that lacks no parent only looks its tables up."""
        (needs_sums, by_class), positive = summing.summed_out(steps, linked), self.target.positive
        if linked.classes == 2:
            summed = [q.sub(by_class[positive], by_class[1 - positive])]
        else:
            by_class = steps.add(by_class)
            [mean] = steps.add([q.div(q.total(by_class), float(linked.classes))])
            summed = [q.sub(each, mean) for each in by_class]
        looked_up = (q.total(each[at] for at in linked.parents) for each in moves)
        pairs = zip(summed, looked_up, strict=True)
        return steps.add((q.when(needs_sums, *pair) for pair in pairs), name="evidence")

    def importance(self) -> dict[str, float]:
        sizes = np.zeros(len(self.features))
        sizes[[node.feature for node in self.nodes]] = [
            _information(self._counts(at)) for at in range(len(self.nodes))
        ]
        return shares_of(self.features, sizes)

    def graph(self) -> Graph:
        arcs = [
            Arc(parent, at, gain)
            for at, node in enumerate(self.nodes)
            for parent, gain in zip(node.parents, node.gains, strict=True)
        ]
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
        priors: list[list[object]] = [
            [None, None, label, None, weight, weight / total] for label, weight in labels
        ]
        return {"network_arcs": arcs, "network_tables": [*priors, *self._table_rows()]}

    def _table_rows(self) -> Iterator[list[object]]:
        """Only for the classes and parents' values that some row had."""
        features, labels = self.needs(), list(map(level_text, self.target.labels))
        names = [
            Counts([], node.edges).value_names(feature)
            for node, feature in zip(self.nodes, features, strict=True)
        ]
        for at, node in enumerate(self.nodes):
            known = (slice(None), *[slice(1, None)] * len(node.parents))
            counts, table = self._counts(at)[known][..., 1:], self.table(at)[known]
            for cell in map(tuple, np.argwhere(counts.any(axis=-1))):
                values = {
                    features[each].name: names[each][code]
                    for each, code in zip(node.parents, cell[1:], strict=True)
                }
                given = msgspec.json.encode(values).decode()
                for name, *figures in zip(
                    names[at], counts[cell].tolist(), table[cell].tolist(), strict=False
                ):
                    yield [features[at].name, name, labels[cell[0]], given, *figures]


def _with_remainders(
    steps: ScoringSteps, linked: summing.Linked, moves: list[list[Expr]], joint: list[Expr]
) -> list[list[Expr]]:
    """A known value whose parent is missing was looked up without that parent. Such values share what
    summing out adds to that."""
    codes, children = linked.codes, [at for at, parents in linked.parents.items() if parents]
    are_orphans = steps.add(
        q.when(
            q.all_of([q.ne(codes[at], 0), q.any_of(q.eq(codes[each], 0) for each in linked.parents[at])]),
            1.0,
            0.0,
        )
        for at in children
    )
    remainders = steps.add(
        q.div(q.sub(whole, q.total(each[at] for at in linked.parents)), q.greatest(q.total(are_orphans), 1.0))
        for whole, each in zip(joint, moves, strict=True)
    )
    flags = dict(zip(children, are_orphans, strict=True))
    return [
        [q.add(move, q.mul(flags[at], remainder)) if at in flags else move for at, move in enumerate(each)]
        for each, remainder in zip(moves, remainders, strict=True)
    ]


def _information(counts: Floats) -> float:
    """The mutual information of a node and the class given its parents, times the rows, less what chance gives."""
    cells = counts[..., 1:].reshape(len(counts), -1, counts.shape[-1] - 1)
    by_class, by_value = cells.sum(axis=2, keepdims=True), cells.sum(axis=0, keepdims=True)
    expected = by_class * by_value / np.maximum(by_value.sum(axis=2, keepdims=True), 1e-300)
    freedom = np.maximum(np.count_nonzero(by_class, axis=(0, 2)) - 1, 0) @ (
        np.count_nonzero(by_value, axis=(0, 2)) - 1
    )
    whole = float(cells[cells > 0] @ np.log(cells[cells > 0] / expected[cells > 0]))
    return max(whole - freedom / 2, whole / 100, 0.0)
