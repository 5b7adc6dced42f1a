"""A tree for each group. A row goes down a level at a time by looking up its node's split, so the query has the same few
steps however many trees there are."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from indb.core.arrays import Floats
from indb.core.sections import counted
from indb.data.columns.feature import Feature
from indb.data.encoding import LARGEST
from indb.learners.trees.predictor import TreePredictor
from indb.methods.counting.splits import SHARED
from indb.methods.growth.tree import Node, Tree, check_tree, gain_shares, leaf_count
from indb.methods.growth.tree_sql import TreeSql, used_features
from indb.model.conditions import Condition
from indb.model.grouped import Blended
from indb.model.predictor import Scores
from indb.model.reading import Rule
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

NodeId = tuple[int, int]
"""The index of a tree, and that of a node in it."""


class GroupedTrees(Blended, kw_only=True):
    trees: list[Tree]
    """The tree of all rows, followed by one tree for each group."""

    def __post_init__(self) -> None:
        self.check_models(len(self.trees))
        for tree in self.trees:
            check_tree(tree, self.features[:-1], self.target.classes or 1)
        if any(node.missing == SHARED or SHARED in node.routes for tree in self.trees for node in tree):
            raise ValueError("a group's tree shares rows among branches")

    def model(self, number: int) -> TreePredictor:
        return TreePredictor(
            target=self.target,
            features=self.features[:-1],
            rule=self.rule,
            derivations=self.derivations,
            tree=self.trees[number],
        )

    def needs(self) -> list[Feature]:
        return [*(self.features[each] for each in used_features(self.trees)), self.by]

    def importance(self) -> dict[str, float]:
        return gain_shares(self.trees[1:], self.features[:-1])

    def own_sizes(self) -> list[str]:
        return [counted(leaf_count(tree), "leaf", "leaves") for tree in self.trees]

    def score_by(self, steps: ScoringSteps, number: q.Expr) -> Scores:
        return super().score_by(steps, number) if self.pooling else self._own_scores(steps, number)

    def own_and_pooled(self, steps: ScoringSteps, number: q.Expr) -> tuple[Scores, Scores]:
        return self._own_scores(steps, number), self.model(0).score(steps)

    def _own_scores(self, steps: ScoringSteps, number: q.Expr) -> Scores:
        dialect, trees = steps.dialect, self.trees
        leaves = [(t, n) for t, tree in enumerate(trees) for n, node in enumerate(tree) if not node.children]
        leaf = self._leaf(steps, number, {each: -1 - k for k, each in enumerate(leaves)})
        values = np.array([trees[t][n].value for t, n in leaves])

        def contributions(output: q.Expr) -> dict[str, q.Expr]:
            index = leaf if values.shape[1] == 1 else q.add(q.mul(leaf, values.shape[1]), output)
            moves: dict[int, Floats] = {}
            for k, path in enumerate(self._paths(leaves)):
                for feature, move in path.items():
                    moves.setdefault(feature, np.zeros_like(values))[k] = move
            return {
                self.features[feature].name: dialect.lookup(index, each.ravel().tolist())
                for feature, each in moves.items()
            }

        node = dialect.lookup(leaf, [n + 1 for _, n in leaves])
        outputs = [dialect.lookup(leaf, each) for each in values.T.tolist()]
        return Scores(outputs, {"node": node}, self.model(0).explain(contributions))

    def _paths(self, leaves: Sequence[NodeId]) -> list[dict[int, Floats]]:
        """Return each feature's contribution at each leaf. The --by column contributes its tree's root value less the
        first tree's."""
        paths = {}
        for t, tree in enumerate(self.trees):
            paths[t, 0] = {len(self.features) - 1: np.subtract(tree[0].value, self.trees[0][0].value)}
            for index, node in enumerate(tree):
                for child in node.children:
                    move = paths[t, index].get(node.feature, 0) + np.subtract(tree[child].value, node.value)
                    paths[t, child] = paths[t, index] | {node.feature: move}
        return [paths[each] for each in leaves]

    def _leaf(self, steps: ScoringSteps, number: q.Expr, ends: Mapping[NodeId, int]) -> q.Expr:
        """Return the index of a row's leaf among all trees' leaves. Each step sets `state` to the index of the row's
        split within the level or, once it is at a leaf, to that leaf's negative number in `ends`."""
        dialect, trees = steps.dialect, self.trees
        inputs = TreeSql(steps, self.features, used_features(trees)).inputs
        reached, index, state = [(t, 0) for t in range(len(trees))], number, None
        while True:
            splits = {each: k for k, each in enumerate(each for each in reached if each not in ends)}
            targets = [splits[each] if each in splits else ends[each] for each in reached]
            moved = dialect.lookup(index, targets)
            next_state = moved if state is None else q.when(q.lt(state, 0), state, moved)
            [state] = steps.add([next_state], name="node")
            if not splits:
                return steps.add([q.cast(q.sub(-1, state), "INTEGER")], name="leaf")[0]
            nodes = [trees[t][n] for t, n in splits]
            reached = [(t, child) for t, n in splits for child in trees[t][n].children]
            index = _child(steps, q.greatest(state, 0), nodes, inputs)

    def rules(self, dialect: Dialect) -> list[Rule]:
        by, rules = self.by, []
        value, rows = self.derived.rule_value(by, dialect), self.rows_of_models()
        for number in [*range(1, by.other_code), 0]:
            group = Condition(len(self.features) - 1, not number, codes=frozenset([number or by.other_code]))
            text = group.text(by) if number else f"{by.name} is any other"
            share = rows[number] / rows[0] if number else 1 - sum(by.level_rows) / rows[0]
            predicate = dialect.render(group.sql(by, value, dialect))
            for rule in self.model(number).rules(dialect):
                premise = rule.rule.removeprefix("IF ")
                rule.rule = (
                    f"IF {text} {premise[5:] if premise.startswith('true THEN') else f'AND {premise}'}"
                )
                rule.predicate, rule.coverage = f"{predicate} AND {rule.predicate}", rule.coverage * share
                rules.append(rule)
        return rules

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        one, nodes = self.model(0), []
        for value, tree in zip(self.group_values(), self.trees, strict=True):
            one.tree = tree  # it was checked when this predictor was made
            nodes += [[value, *row] for row in one.node_rows()]
        return super().catalog_rows(dialect) | {"group_nodes": nodes}


def _child(steps: ScoringSteps, split: q.Expr, nodes: Sequence[Node], inputs: Mapping[int, q.Expr]) -> q.Expr:
    """Return the index of the child that a row at the given split goes to, among the children of all these splits."""

    def own(values: Sequence[int] | Sequence[float]) -> q.Value:
        return values[0] if len(set(values)) == 1 else steps.dialect.lookup(split, values)

    features = [node.feature for node in nodes]
    choices = [(each, q.cast(inputs[each], "DOUBLE")) for each in sorted(set(features))]
    chosen = choices[0][1] if len(choices) == 1 else q.switch(steps.dialect.lookup(split, features), choices)
    [value] = steps.add([chosen], name="compared")
    cuts = range(max(1, *(len(node.thresholds) for node in nodes)))
    thresholds = (
        [node.thresholds[cut] if cut < len(node.thresholds) else LARGEST for node in nodes] for cut in cuts
    )
    passed = (q.when(q.gt(value, own(each)), 1, 0) for each in thresholds)
    branch = q.when(q.is_null(value), own([node.missing for node in nodes]), q.total(passed))
    if routes := [way for node in nodes for way in node.routes]:
        ends = accumulate(len(node.routes) for node in nodes)
        start = own(
            [end - len(node.routes) if node.routes else -1 for node, end in zip(nodes, ends, strict=True)]
        )
        code = q.cast(q.least(q.greatest(value, 0.0), float(len(routes))), "INTEGER")
        routed = steps.dialect.lookup(q.least(q.greatest(q.add(start, code), 0), len(routes) - 1), routes)
        branch = q.when(q.ge(start, 0), routed, branch)
    first = own([0, *accumulate(len(node.children) for node in nodes[:-1])])
    index = q.cast(q.add(first, branch), "INTEGER")
    return steps.add([index], name="branch")[0] if steps.dialect.repeats_lookup_index else index
