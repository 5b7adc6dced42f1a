"""A tree with an equation in each leaf."""

from msgspec import Struct

from indb.core.sections import figure
from indb.data.columns.feature import MISSING, Feature
from indb.learners.trees.predictor import TreePredictor
from indb.methods.growth.tree_sql import TreeSql, split_contributions
from indb.model.conditions import Condition
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import TEMPORAL

BRIEF_TERMS = 3


class Term(Struct, omit_defaults=True):
    """An input of the equations: a number that is kept within limits and filled in where missing, or an indicator of some
    codes."""

    feature: int
    codes: list[int] = []
    fill: float = 0.0
    low: float = 0.0
    high: float = 0.0

    def value(self, sql: TreeSql) -> q.Expr:
        given = sql.inputs[self.feature]
        if self.codes:
            return q.when(sql.has_code(self.feature, self.codes), 1.0, 0.0)
        return q.least(q.greatest(q.coalesce(given, self.fill), self.low), self.high)

    def text(self, feature: Feature) -> str:
        if self.codes:
            codes = frozenset(self.codes) - {MISSING}
            condition = Condition(self.feature, MISSING in self.codes, codes=codes)
            return f"[{condition.text(feature)}]"
        return f"seconds({feature.name})" if feature.kind in TEMPORAL else feature.name


class Equation(Struct):
    """A leaf's equation: its value plus each slope times that term's distance from its centre, kept within limits."""

    slopes: list[float]
    centres: list[float]
    low: float
    high: float


class ModelTreePredictor(TreePredictor, kw_only=True):
    terms: list[Term]
    equations: dict[int, Equation]
    """The equation of each leaf, by the node's index."""
    gains: dict[str, float]
    """Each feature's share of the gain in the tree before pruning, whose splits the equations have absorbed."""
    has_exact_limits: bool = False
    """Whether the limits are unrounded, and so give away the least and greatest training values."""

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = {len(part) for each in self.equations.values() for part in (each.slopes, each.centres)}
        leaves = {index for index, node in enumerate(self.tree) if not node.children}
        if set(self.equations) != leaves or sizes != {len(self.terms)}:
            raise ValueError("the equations do not fit the tree")
        for term in self.terms:
            is_known = 0 <= term.feature < len(self.features)
            if not is_known or bool(term.codes) != self.features[term.feature].is_category:
                raise ValueError("a term does not fit its column")

    def single_row_parts(self) -> list[str]:
        return ["limits at the least and greatest values"] if self.has_exact_limits else []

    def used(self) -> list[int]:
        return sorted({*super().used(), *(term.feature for term in self.terms)})

    def importance(self) -> dict[str, float]:
        return self.gains

    def score(self, steps: ScoringSteps) -> Scores:
        sql = TreeSql(steps, self.features, self.used())
        reached = q.cast(sql.descend(self.tree, int), "INTEGER")
        [leaf, *values] = steps.add([reached, *(term.value(sql) for term in self.terms)])
        unused = Equation([0.0] * len(values), [0.0] * len(values), 0.0, 0.0)
        equations = [self.equations.get(index, unused) for index in range(len(self.tree))]

        def at_leaf(numbers: list[float]) -> q.Expr:
            return steps.dialect.lookup(leaf, numbers)

        slopes = [at_leaf([each.slopes[k] for each in equations]) for k in range(len(values))]
        centres = [at_leaf([each.centres[k] for each in equations]) for k in range(len(values))]
        moves = steps.add(map(q.mul, slopes, map(q.sub, values, centres)))
        total = q.total([at_leaf([node.value[0] for node in self.tree]), *moves])
        low, high = at_leaf([each.low for each in equations]), at_leaf([each.high for each in equations])
        limited = q.least(q.greatest(total, low), high)

        def contributions(output: q.Expr) -> dict[str, q.Expr]:
            parts = list(split_contributions(steps.dialect, self.tree, leaf, output).items())
            parts += zip((term.feature for term in self.terms), moves, strict=True)
            return {
                self.features[k].name: q.total(part for owner, part in parts if owner == k)
                for k in self.used()
            }

        explanation = self.explain(contributions).shifted(lambda _: q.sub(limited, total))
        return Scores([limited], {"node": q.add(leaf, 1)}, explanation)

    def verdict(self, index: int) -> tuple[str, float | None]:
        return (self._equation_text(index), None) if index in self.equations else super().verdict(index)

    def _equation_text(self, index: int) -> str:
        equation = self.equations[index]
        offsets = (slope * centre for slope, centre in zip(equation.slopes, equation.centres, strict=True))
        intercept = self.tree[index].value[0] - sum(offsets)
        parts = [
            f" {'-' if slope < 0 else '+'} {abs(slope):.4g} × {term.text(self.features[term.feature])}"
            for slope, term in zip(equation.slopes, self.terms, strict=True)
            if slope
        ]
        return figure(intercept) + "".join(parts)

    def summary(self, index: int, brief: bool) -> str:
        text = super().summary(index, brief)
        if brief and text.count(" × ") > BRIEF_TERMS:
            return " × ".join(text.split(" × ")[: BRIEF_TERMS + 1]).rsplit(" ", 2)[0] + " …"
        return text
