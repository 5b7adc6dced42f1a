"""The options of the rule learners."""

from typing import Annotated, Any

from indb.core.options import Help
from indb.methods.options import LearnerOptions

RULE_LIMIT = 5_000
MaxRules = Annotated[int, Help("The most rules, besides the default one.", ge=1, le=RULE_LIMIT)]
GeneticRules = Annotated[int, Help("The most rules (10, and 2 more for each class).", ge=1, le=RULE_LIMIT)]
FuzzyRules = Annotated[int, Help("The most rules (20, and 6 more for each class).", ge=1, le=RULE_LIMIT)]
MaxConditions = Annotated[int, Help("The most conditions in a rule.", ge=1, le=60)]


class OnerOptions(LearnerOptions, frozen=True, kw_only=True):
    sample_rows: Annotated[
        int, Help("Search about this many rows for rules; 0 for as many as a batch holds.", ge=0)
    ] = 100_000


class ListOptions(OnerOptions, frozen=True, kw_only=True):
    max_rules: MaxRules = 500
    max_conditions: MaxConditions = 16
    no_ranking_rules: Annotated[
        bool, Help("Add no rules that tell apart the rows that would get the default rule.")
    ] = False


class RipperOptions(ListOptions, frozen=True, kw_only=True):
    optimisations: Annotated[
        int, Help("How many times each rule is tried against two rivals.", ge=0, le=20)
    ] = 2

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"optimisations": 0}, {"optimisations": 5}, {"max_conditions": 2}, {"max_conditions": 4}]


class CbaOptions(ListOptions, frozen=True, kw_only=True):
    max_conditions: MaxConditions = 5
    support: Annotated[
        float, Help("The least share of its class's rows that a rule must cover.", gt=0, le=1)
    ] = 0.01
    confidence: Annotated[
        float, Help("The least share of a rule's rows that must be of its class.", ge=0, le=1)
    ] = 0.5

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"support": share, "max_conditions": size} for share in (0.003, 0.03, 0.1) for size in (3, 5)]


class RoughOptions(ListOptions, frozen=True, kw_only=True):
    min_coverage: (
        Annotated[int, Help("The fewest rows that a rule must add; grows with its class.", ge=1)] | None
    ) = None

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"min_coverage": count} for count in sorted({1, 5, max(20, rows // 200)})]


class GeneticOptions(OnerOptions, frozen=True, kw_only=True):
    max_rules: GeneticRules | None = None
    max_conditions: MaxConditions = 8
    population: Annotated[int, Help("How many rules compete at a time.", ge=4, le=10_000)] = 50
    generations: Annotated[
        int, Help("The most generations in the search for each rule.", ge=1, le=10_000)
    ] = 60

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"max_conditions": 2}, {"max_conditions": 4}, {"population": 150}]


class FuzzyOptions(OnerOptions, frozen=True, kw_only=True):
    max_rules: FuzzyRules | None = None
    max_conditions: MaxConditions = 4

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        return [{"max_conditions": limit, "max_rules": rules} for limit in (1, 2, 4) for rules in (15, 200)]
