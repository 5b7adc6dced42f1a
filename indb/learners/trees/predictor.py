"""A single tree as a model."""

from collections.abc import Callable
from functools import cache

from msgspec import structs

from indb.core.errors import DataError
from indb.core.sections import Section, counted, figure
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text, shown_levels
from indb.learners.trees import reading
from indb.learners.trees.conditions import entry_conditions, path_conditions
from indb.learners.trees.pruning import PruningStep
from indb.methods.counting.splits import SHARED
from indb.methods.flat_trees.building import flatten_tree
from indb.methods.flat_trees.forms import LARGE_TABLE, is_worth_writing_out
from indb.methods.flat_trees.walking import walk_to_leaves
from indb.methods.growth.tree import Node, Tree, check_tree, gain_shares, leaf_count, walk
from indb.methods.growth.tree_sql import TreeSql, split_contributions, used_features
from indb.methods.relevance.measures import Relevance
from indb.methods.relevance.ranking import RankedColumn, ranking_section
from indb.model.conditions import Condition
from indb.model.exhibits import Exhibit, SplitReport, TreeDiagram
from indb.model.explanation import Explanation, pick_output, prediction_scale
from indb.model.predictor import Predictor, Scores
from indb.model.reading import Rule
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

WALKED_FROM_SPLITS = 400
SINGLE_TREE_SPEEDUP = 4


class TreePredictor(Predictor, kw_only=True):
    tree: Tree
    shrinkage: float = 0.0
    pruning: list[PruningStep] = []
    competitors: dict[int, list[Relevance]] = {}
    """How well each column would have split each node near the root, by the node's index."""

    weighs_missing_values = False

    def __post_init__(self) -> None:
        check_tree(self.tree, self.features, self.target.classes or 1)

    def score(self, steps: ScoringSteps) -> Scores:
        outputs = range(len(self.tree[0].value))
        shares_rows = self.tree[0].missing == SHARED
        if shares_rows:
            sql = TreeSql(steps, self.features, self.used())
            [leaf] = steps.add([sql.heaviest_leaf(self.tree)], name="leaf")
            values = [q.least(sql.blend(self.tree, output) or 0.0, 1.0) for output in outputs]
        else:
            [leaf] = steps.add([q.cast(self._leaf(steps), "INTEGER")], name="leaf")
            values = [
                steps.dialect.lookup(leaf, [node.value[output] for node in self.tree]) for output in outputs
            ]

        def contributions(output: q.Expr) -> dict[str, q.Expr]:
            if shares_rows:
                moves = sql.blended_contributions(self.tree, output)
            else:
                moves = split_contributions(steps.dialect, self.tree, leaf, output)
            return {self.features[k].name: each for k, each in moves.items()}

        return Scores(values, {"node": q.add(leaf, 1)}, self.explain(contributions))

    def explain(self, contributions: Callable[[q.Expr], dict[str, q.Expr]]) -> Explanation:
        """Return the explanation that starts from the root's value."""
        root = self.tree[0].value
        scale = prediction_scale(self.target)
        return Explanation(scale, lambda output: pick_output(output, root), contributions)

    def _leaf(self, steps: ScoringSteps) -> q.Value:
        """Return the index of a row's leaf. An export always uses CASE expressions, which people can read."""
        tree, lists, splits = self.tree, steps.dialect.lists, len(self.tree) // 2
        if (
            lists is None
            or steps.is_exported
            or splits < WALKED_FROM_SPLITS
            or any(len(node.children) not in (0, 2) for node in tree)
            or is_worth_writing_out(steps, lists, splits, tree[0].rows >= LARGE_TABLE, SINGLE_TREE_SPEEDUP)
        ):
            return TreeSql(steps, self.features, self.used()).descend(tree, int)
        flat, indexes = flatten_tree(tree)
        [leaf] = steps.add([lists.element(walk_to_leaves(steps, flat, self.features, lists), q.literal(1))])
        return steps.dialect.lookup(q.sub(leaf, 1), indexes)

    def used(self) -> list[int]:
        return used_features([self.tree])

    def needs(self) -> list[Feature]:
        return [self.features[index] for index in self.used()]

    def importance(self) -> dict[str, float]:
        return gain_shares([self.tree], self.features)

    def size(self) -> str:
        return counted(leaf_count(self.tree), "leaf", "leaves")

    def verdict(self, index: int) -> tuple[str, float | None]:
        """Return a node's prediction as text, and for a class its probability."""
        value = self.tree[index].value
        if not self.target.classes:
            return figure(value[0]), None
        chosen, probabilities = self.rule.apply(value)
        return level_text(self.target.labels[chosen]), probabilities[chosen]

    def describe(self, brief: bool) -> list[Section]:
        return [reading.text_drawing(self.tree, self.features, self.summary, self.size(), brief)]

    def exhibits(self) -> list[Exhibit]:
        if classes := self.target.classes:
            applied = (self.rule.apply(node.value) for node in self.tree)
            levels = [each[self.target.positive if classes == 2 else chosen] for chosen, each in applied]
        else:
            values = [node.value[0] for node in self.tree]
            low, span = min(values), max(values) - min(values)
            levels = [(value - low) / (span or 1) for value in values]
        root = reading.boxes(self.tree, self.features, self.summary, levels, self._outcome)
        return [TreeDiagram(root, self._split_report)]

    def _split_report(self, node: int) -> SplitReport:
        index = node - 1
        if node > len(self.tree):
            raise DataError(f"The tree has no node {node}.", f"Its nodes run from 1 to {len(self.tree)}.")
        if index not in self.competitors and self.tree[index].children:
            raise DataError(
                f"Competing columns are kept only for the levels nearest the root, and node {node} lies below them.",
                "Run `indb rank` with --where set to the conditions that lead to it.",
            )
        columns = [RankedColumn.of(each, self.features) for each in self.competitors.get(index, [])]
        title = reading.node_title(self.tree, self.features, index)
        sections = [ranking_section(title, columns) if columns else Section(title)]
        sections += [reading.pruning_section(self.pruning, self.shrinkage)] if self.pruning else []
        return SplitReport(sections, {"splits": columns, "pruning": self.pruning})

    def summary(self, index: int, brief: bool) -> str:
        return f"{counted(round(self.tree[index].rows), 'row')} → {self._outcome(index)[0]}"

    def _outcome(self, index: int) -> tuple[str, int | None]:
        """Return a node's prediction in words, and the index of its class."""
        if not self.target.classes:
            return self.verdict(index)[0], None
        chosen, probabilities = self.rule.apply(self.tree[index].value)
        [label] = shown_levels([self.target.labels[chosen]])
        return f"{label}, P = {reading.probability_text(probabilities[chosen])}", chosen

    def rules(self, dialect: Dialect) -> list[Rule]:
        values = {index: self.derived.rule_value(self.features[index], dialect) for index in self.used()}

        @cache
        def spelled(condition: Condition) -> tuple[str, str]:
            feature = self.features[condition.feature]
            test = condition.sql(feature, values[condition.feature], dialect)
            return condition.text(feature), dialect.render(test)

        rules, demands = [], path_conditions(self.tree)
        for index, _ in walk(self.tree):
            node = self.tree[index]
            if node.children:
                continue
            parts = [spelled(condition) for condition in demands[index].values()] or [("true", "TRUE")]
            premise = " AND ".join(
                f"({text})" if text.endswith(" or NULL") and len(parts) > 1 else text for text, _ in parts
            )
            prediction, predicate = self.verdict(index)[0], " AND ".join(sql for _, sql in parts)
            rule = f"IF {premise} THEN {self.target.name} = {prediction}"
            support = round(node.rows), node.weight / self.tree[0].weight, self._confidence(node)
            rules.append(Rule(index + 1, rule, predicate, prediction, *support))
        return rules

    def _confidence(self, node: Node) -> float | None:
        """Return the share of a leaf's training rows that are of the class that it predicts."""
        known = self.target.classes and node.weight and node.observed
        return node.observed[self.rule.apply(node.value)[0]] if known else None

    def node_rows(self) -> list[list[object]]:
        parents = {child: index + 1 for index, node in enumerate(self.tree) for child in node.children}
        conditions = entry_conditions(self.tree)
        nodes: list[list[object]] = []
        for index, path in walk(self.tree):
            node = self.tree[index]
            condition = conditions[index].text(self.features[path[-1][0].feature]) if path else None
            feature = self.features[node.feature].name if node.children else None
            value = None if self.target.classes else node.value[0]
            where = [index + 1, parents.get(index), len(path), not node.children, condition, feature]
            nodes.append([*where, round(node.rows), node.weight, *self.verdict(index), value])
        return nodes

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rules = [list(structs.astuple(rule)) for rule in self.rules(dialect)]
        return {"nodes": self.node_rows(), "rules": rules}
