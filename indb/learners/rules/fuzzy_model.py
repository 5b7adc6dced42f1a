"""The predictor of weighted fuzzy rules. Every rule votes, as strongly as the row meets it."""

import math
from functools import reduce
from typing import ClassVar, get_args

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.core.sections import Cell, Section, Verbatim
from indb.data.columns.edges import threshold_text
from indb.learners.rules.predictor import RuleSet
from indb.learners.rules.stored import Clause, PremiseSql, Word
from indb.methods.linear.links import class_probabilities
from indb.model.explanation import explain_margins
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

WORDS: tuple[Word, ...] = get_args(Word)
MAX_PEAK = 1e100
"""The largest size of a peak. Peaks are also at least 1 / MAX_PEAK apart, so that no slope overflows."""
MAX_VOTE = 1e6
BRIEF_SETS = 4

Peaks = tuple[float, float, float]
"""The values that are wholly low, medium and high. Between two of them, one set fades into the next."""


def are_usable(peaks: Peaks) -> bool:
    return max(map(abs, peaks)) <= MAX_PEAK and bool(np.diff(peaks).min() >= 1 / MAX_PEAK)


class Vote(Struct):
    label: int
    weight: float
    mean_strength: float
    """How strongly the average training row meets the rule."""

    @property
    def spread(self) -> float:
        """The approximate standard deviation of the vote over the rows."""
        return self.weight * math.sqrt(self.mean_strength * (1 - self.mean_strength))


class FuzzyRules(RuleSet, kw_only=True):
    peaks: dict[int, Peaks]
    """The peaks of each number's fuzzy sets, by feature index."""
    votes: list[Vote]
    """The vote of each rule but the default one."""
    intercepts: list[float]
    """Each class's score where no rule applies."""

    DEFAULT_OPENING: ClassVar[str] = "IF true THEN"

    def __post_init__(self) -> None:
        super().__post_init__()
        classes = self.target.classes
        if len(self.votes) != len(self.rule_set) - 1 or len(self.intercepts) != classes:
            raise ValueError("the weights do not match the rules and classes")
        for vote in self.votes:
            is_in_range = 0 <= vote.weight <= MAX_VOTE and 0 <= vote.mean_strength <= 1
            if not (0 <= vote.label < classes and is_in_range):
                raise ValueError("a rule's vote is out of range")
        fuzzy = {clause.feature for premise in self.premises() for clause in premise if clause.word}
        if fuzzy != self.peaks.keys() or not all(map(are_usable, self.peaks.values())):
            raise ValueError("the fuzzy sets do not match the rules")

    def class_totals(self) -> Floats:
        return np.array(self.rule_set[-1].weights)

    def labels(self) -> list[int]:
        return [*(vote.label for vote in self.votes), int(np.argmax(self.intercepts))]

    def rule_importances(self) -> Floats:
        return np.array([vote.spread for vote in self.votes])

    def remark(self, index: int) -> str:
        return f"weight {self.votes[index].weight:.3g}" if index < len(self.votes) else "the base"

    def _membership(self, sql: PremiseSql, clause: Clause) -> q.Expr:
        if clause.word is None:
            return q.when(sql.meets(clause), 1.0, 0.0)
        value, (low, medium, high) = sql.inputs[clause.feature], self.peaks[clause.feature]

        def ramp(zero: float, one: float) -> q.Expr:
            return q.div(q.sub(value, zero), one - zero)

        if clause.word == "low":
            return q.case([(q.le(value, low), 1.0), (q.lt(value, medium), ramp(medium, low))], 0.0)
        if clause.word == "high":
            return q.case([(q.ge(value, high), 1.0), (q.gt(value, medium), ramp(medium, high))], 0.0)
        slopes = [(q.le(value, medium), ramp(low, medium)), (q.lt(value, high), ramp(high, medium))]
        return q.case([(q.le(value, low), 0.0), *slopes], 0.0)

    def score(self, steps: ScoringSteps) -> Scores:
        premises, classes, positive = self.premises()[:-1], self.target.classes, self.target.positive
        sql = PremiseSql(steps, self.features, premises)
        fuzzy = {(each.feature, each.word): each for premise in premises for each in premise if each.word}
        memberships = steps.add(self._membership(sql, each) for each in fuzzy.values())
        degrees = dict(zip(fuzzy, memberships, strict=True))

        def degree(clause: Clause) -> q.Expr:
            return degrees[clause.feature, clause.word] if clause.word else self._membership(sql, clause)

        cast = steps.add(
            reduce(q.mul, map(degree, premise), q.literal(vote.weight))
            for premise, vote in zip(premises, self.votes, strict=True)
        )
        mean_votes = [vote.weight * vote.mean_strength for vote in self.votes]
        rises = list(map(q.sub, cast, mean_votes))
        by_class = [[i for i, vote in enumerate(self.votes) if vote.label == k] for k in range(classes)]

        def outputs(scores: list[q.Expr]) -> list[q.Expr]:
            return scores if classes > 2 else [q.sub(scores[positive], scores[1 - positive])]

        def column_contributions(feature: int) -> list[q.Expr]:
            """Return a feature's part of each margin. A rule's vote, less its mean, is shared equally by its columns."""
            parts = {
                i: q.mul(rises[i], 1 / len(premise))
                for i, premise in enumerate(premises)
                if any(clause.feature == feature for clause in premise)
            }
            return outputs([q.total(parts[i] for i in own if i in parts) for own in by_class])

        def bases() -> list[q.Expr]:
            means = (sum(mean_votes[i] for i in own) for own in by_class)
            return outputs(list(map(q.add, self.intercepts, means)))

        explanation = explain_margins(
            self.target, self.needs(), bases, lambda: zip(*map(column_contributions, sql.inputs), strict=True)
        )
        scores = [q.total([self.intercepts[k], *(cast[i] for i in own)]) for k, own in enumerate(by_class)]
        values = steps.add(class_probabilities(steps, outputs(scores), positive))
        return Scores(values, self.fired(self._strongest(steps, values, rises, by_class)), explanation)

    def _strongest(
        self, steps: ScoringSteps, values: list[q.Expr], rises: list[q.Expr], by_class: list[list[int]]
    ) -> q.Expr:
        """Return the index of the rule whose vote for the predicted class is furthest above its mean, or the default's."""
        [chosen] = steps.add([self.rule.choose(steps, self.rule.probabilities(steps, values))])
        voted = [(label, own) for label, own in enumerate(by_class) if own]
        largest = ((k, q.greatest(1e-9, *(rises[i] for i in own))) for k, own in voted)
        [top] = steps.add([q.switch(chosen, largest, 1.0)])
        firsts = ((k, q.case(((q.ge(rises[i], top), i) for i in own), len(rises))) for k, own in voted)
        return steps.add([q.cast(q.switch(chosen, firsts, len(rises)), "INTEGER")])[0]

    def describe(self, brief: bool) -> list[Section]:
        importance, rows = self.importance(), list[list[Cell]]()
        ranked = sorted(self.peaks, key=lambda index: -importance[self.features[index].name])
        shown = ranked[:BRIEF_SETS] if brief else ranked
        for index in shown:
            feature = self.features[index]
            peaks = (Verbatim(threshold_text(each, feature.kind)) for each in self.peaks[index])
            rows.append([feature.name, *peaks])
        title = "Where each word is wholly true"
        title += f" ({len(shown)} of {len(self.peaks)} columns)" if len(shown) < len(self.peaks) else ""
        table = [Section(title, header=["column", *WORDS], rows=rows)] if rows else []
        return super().describe(brief) + table
