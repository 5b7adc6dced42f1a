"""The predictors of rule learners: what all rule sets share, and the list in which the first match decides."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.core.sections import Section, counted
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text, shown_levels
from indb.learners.rules.stored import Clause, PremiseSql, StoredRule, used_features
from indb.methods.linear.scoring import shares_of
from indb.model.explanation import Explanation, pick_output
from indb.model.predictor import Predictor, Scores
from indb.model.reading import Rule
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

BRIEF_RULES = 10
BRIEF_LEVELS = 4
MAX_WEIGHT = 1e30


class RuleSet(Predictor, kw_only=True):
    rule_set: list[StoredRule]
    """The rules. The last is the default rule, which has no conditions."""

    IS_ORDERED: ClassVar[bool] = False
    """Whether a rule applies only to rows that no earlier rule matched."""
    DEFAULT_OPENING: ClassVar[str] = "ELSE"

    def __post_init__(self) -> None:
        if not self.rule_set or self.rule_set[-1].clauses or not all(self.premises()[:-1]):
            raise ValueError("the last rule, and no other, must be without conditions")
        for rule in self.rule_set:
            if len(rule.weights) != self.target.classes or self.target.classes < 2:
                raise ValueError("a rule's counts do not match the classes")
            if not all(0 <= each <= MAX_WEIGHT for each in (rule.rows, *rule.weights)):
                raise ValueError("a rule's count is out of range")
            for clause in rule.clauses:
                if not 0 <= clause.feature < len(self.features):
                    raise ValueError("a rule tests an unknown column")
                if not all(1 <= code <= self.features[clause.feature].other_code for code in clause.codes):
                    raise ValueError("a rule tests an unknown level")
        if not self.class_totals().any():
            raise ValueError("the rules have no rows")

    def premises(self) -> list[list[Clause]]:
        return [rule.clauses for rule in self.rule_set]

    def class_totals(self) -> Floats:
        """Return each class's weight among all the training rows."""
        raise NotImplementedError

    def labels(self) -> list[int]:
        """Return the class that each rule concludes."""
        raise NotImplementedError

    def rule_importances(self) -> Floats:
        """Return how much each rule matters, in any unit."""
        raise NotImplementedError

    def remark(self, index: int) -> str:
        return self.rule_set[index].kind

    def needs(self) -> list[Feature]:
        return [self.features[i] for i in used_features(self.premises())]

    def size(self) -> str:
        return counted(len(self.rule_set), "rule")

    def importance(self) -> dict[str, float]:
        """Share each rule's importance equally among its columns."""
        shares = np.zeros(len(self.features))
        for premise, worth in zip(self.premises()[:-1], self.rule_importances(), strict=False):
            shares[[clause.feature for clause in premise]] += worth / len(premise)
        return shares_of(self.features, shares)

    def texts(self, max_levels: int | None = None) -> list[str]:
        texts, names = [], shown_levels(self.target.labels)
        for index, (premise, label) in enumerate(zip(self.premises(), self.labels(), strict=True)):
            parts = [clause.text(self.features[clause.feature], max_levels) for clause in premise]
            parts = [f"({each})" if each.endswith(" or NULL") and len(parts) > 1 else each for each in parts]
            opening = f"{'ELSE ' * (self.IS_ORDERED and index > 0)}IF {' AND '.join(parts) or 'true'} THEN"
            remark = f" ({remark})" if (remark := self.remark(index)) else ""
            opening = opening if parts or not index else self.DEFAULT_OPENING
            texts.append(f"{opening} {self.target.name} = {names[label]}{remark}")
        return texts

    def fired(self, index: q.Expr) -> dict[str, q.Expr]:
        """Return the output columns that name a row's rule."""
        text = q.switch(index, enumerate(map(q.literal, self.texts(BRIEF_LEVELS))))
        return {"node": q.add(index, 1), "rule": q.cast(text, "VARCHAR")}

    def _confidences(self) -> list[float | None]:
        return [
            rule.weights[label] / sum(rule.weights) if any(rule.weights) else None
            for rule, label in zip(self.rule_set, self.labels(), strict=True)
        ]

    def describe(self, brief: bool) -> list[Section]:
        lines, texts = [], self.texts(BRIEF_LEVELS if brief else None)
        for index, (rule, confidence) in enumerate(zip(self.rule_set, self._confidences(), strict=True)):
            right = "" if confidence is None else f", {confidence:.1%} right"
            lines.append(f"[{index + 1}] {texts[index]}: {counted(rule.rows, 'row')}{right}")
        if brief and len(lines) > BRIEF_RULES + 2:
            lines[BRIEF_RULES:-1] = [f"… and {len(lines) - BRIEF_RULES - 1:,} more"]
        return [Section(f"The rules ({self.size()})", lines, preformatted=True)]

    def rules(self, dialect: Dialect) -> list[Rule]:
        used = used_features(self.premises())
        values = {i: self.derived.rule_value(self.features[i], dialect) for i in used}
        rules, total = [], float(self.class_totals().sum())
        described = zip(self.rule_set, self.texts(), self.labels(), self._confidences(), strict=True)
        for node, (rule, text, label, confidence) in enumerate(described, 1):
            tests = (
                each.condition().sql(self.features[each.feature], values[each.feature], dialect)
                for each in rule.clauses
            )
            predicate = " AND ".join(map(dialect.render, tests)) or "TRUE"
            prediction = level_text(self.target.labels[label])
            support = sum(rule.weights) / total
            rules.append(Rule(node, text, predicate, prediction, rule.rows, support, confidence))
        return rules

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        return {"rules": [list(structs.astuple(rule)) for rule in self.rules(dialect)]}


class RuleList(RuleSet, kw_only=True):
    """An ordered list of rules, in which the first rule that a row meets gives its probabilities."""

    IS_ORDERED: ClassVar[bool] = True

    def _weights(self) -> Floats:
        """Return the training rows' weight, in the shape (rules, classes)."""
        return np.array([rule.weights for rule in self.rule_set], dtype=float)

    def class_totals(self) -> Floats:
        return np.asarray(self._weights().sum(axis=0))

    def _rates(self) -> Floats:
        totals = self.class_totals()
        return np.asarray(totals / totals.sum())

    def probabilities(self) -> Floats:
        """Return each rule's class shares, (rules, classes), smoothed by one row that has the overall class rates."""
        weights = self._weights()
        return np.asarray((weights + self._rates()) / (weights.sum(axis=1, keepdims=True) + 1))

    def labels(self) -> list[int]:
        return [self.rule.apply(each)[0] for each in self.probabilities().tolist()]

    def rule_importances(self) -> Floats:
        """Return each rule's fall in Gini impurity, from splitting its rows off from those that reach it."""
        own = self._weights()
        later = own[::-1].cumsum(axis=0)[::-1] - own

        def purity(weights: Floats) -> Floats:
            return np.asarray((weights**2).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-300))

        return np.maximum(purity(own) + purity(later) - purity(own + later), 0)

    def score(self, steps: ScoringSteps) -> Scores:
        dialect, probabilities = steps.dialect, self.probabilities()
        [index] = steps.add([PremiseSql(steps, self.features, self.premises()).first_match()])

        def contributions(label: q.Expr) -> dict[str, q.Expr]:
            moves = (probabilities - self._rates()).ravel().tolist()
            [move] = steps.add([dialect.lookup(q.add(q.mul(index, self.target.classes), label), moves)])
            return {name: q.mul(move, dialect.lookup(index, each)) for name, each in self._shares().items()}

        rates = self._rates().tolist()
        explanation = Explanation("probability", lambda label: pick_output(label, rates), contributions)
        values = [dialect.lookup(index, each) for each in probabilities.T.tolist()]
        return Scores(values, self.fired(index), explanation)

    def _shares(self) -> dict[str, Sequence[float]]:
        """Return each column's share in each rule. The default rule depends on all, so it is shared by importance."""
        used, importance = used_features(self.premises()), self.importance()
        shares = np.zeros((len(self.rule_set), len(self.features)))
        for own, premise in zip(shares[:-1], self.premises(), strict=False):
            own[[clause.feature for clause in premise]] = 1 / len(premise)
        shares[-1] = [importance[feature.name] for feature in self.features]
        return {self.features[i].name: shares[:, i].tolist() for i in used}


class OneRule(RuleList, kw_only=True):
    """A 1R model, whose rules all test the same column, so that no row meets two."""

    IS_ORDERED: ClassVar[bool] = False
