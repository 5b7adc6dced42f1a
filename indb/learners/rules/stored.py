"""A rule as a model stores it, and its premise in SQL."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from indb.data.columns.feature import MISSING, Feature
from indb.methods.growth.tree_sql import TreeSql
from indb.model.conditions import Condition
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

Word = Literal["low", "medium", "high"]
Kind = Literal["", "certain", "possible", "ranking"]


class Clause(Struct, omit_defaults=True):
    """One condition of a rule, on a single column."""

    feature: int
    missing: bool = False
    """Whether a missing value meets the clause."""
    above: float | None = None
    up_to: float | None = None
    codes: list[int] = []
    word: Word | None = None
    """The name of a fuzzy set. The bounds then enclose the values that belong to it more than to any other."""

    def condition(self) -> Condition:
        above = -math.inf if self.above is None else self.above
        up_to = math.inf if self.up_to is None else self.up_to
        return Condition(self.feature, self.missing, above, up_to, frozenset(self.codes))

    def text(self, feature: Feature, max_levels: int | None = None) -> str:
        return f"{feature.name} is {self.word}" if self.word else self.condition().text(feature, max_levels)


class StoredRule(Struct, omit_defaults=True):
    clauses: list[Clause]
    rows: int
    weights: list[float]
    """The weight of its training rows, by class."""
    kind: Kind = ""


def used_features(premises: Iterable[Sequence[Clause]]) -> list[int]:
    return sorted({clause.feature for premise in premises for clause in premise})


class PremiseSql(TreeSql):
    def __init__(
        self, steps: ScoringSteps, features: Sequence[Feature], premises: Sequence[Sequence[Clause]]
    ) -> None:
        super().__init__(steps, features, used_features(premises))
        self.premises = premises

    def meets(self, clause: Clause) -> q.Expr:
        """Return SQL that is true if a row meets the clause, and otherwise false or NULL."""
        if self.features[clause.feature].is_category:
            return self.has_code(clause.feature, clause.codes + [MISSING] * clause.missing)
        value, condition = self.inputs[clause.feature], clause.condition()
        tests = [q.is_null(value)] if clause.missing else []
        if condition.above < condition.up_to:
            sides = ((q.gt, clause.above), (q.le, clause.up_to))
            bounds = [test(value, bound) for test, bound in sides if bound is not None]
            tests.append(q.all_of(bounds or [q.not_null(value)]))
        return q.any_of(tests)

    def holds(self, premise: Sequence[Clause]) -> q.Expr:
        return q.all_of(map(self.meets, premise))

    def first_match(self) -> q.Expr:
        """Return the index of the first premise that a row meets. The last premise is the default rule's."""
        branches = ((self.holds(premise), i) for i, premise in enumerate(self.premises[:-1]))
        return q.cast(q.case(branches, len(self.premises) - 1), "INTEGER")
