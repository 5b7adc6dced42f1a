"""The predictor, which is what every algorithm produces: the learned part of a model, and the SQL that applies it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import msgspec
from msgspec import Struct

from indb.core.sections import Section
from indb.data.columns.feature import Feature
from indb.data.columns.target import Target
from indb.model.decision import DecisionRule
from indb.model.derivation import Derivation, DerivedColumns
from indb.model.exhibits import Exhibit
from indb.model.explanation import CaseReasons, Explanation
from indb.model.intervals import ErrorSizes
from indb.model.points import PointCutoffs, PointScale
from indb.model.reading import Rule
from indb.model.steps import ScoringSteps
from indb.model.task import Task, task_of
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect


@dataclass(frozen=True)
class Scores:
    values: list[q.Expr]
    """The SQL for each class's probability, in the order of the labels, or for the one predicted number."""
    extras: dict[str, q.Expr] = field(default_factory=dict)
    """Further output columns, such as a tree's `node`."""
    explanation: Explanation | CaseReasons | None = None
    """How the score is explained, or None if the model cannot give reasons."""


class BasePredictor(Struct, kw_only=True):
    """The learned part of a model. Its fields are stored as JSON, and checked by their types when read.

    A subclass checks in `__post_init__` that its fields agree with each other, raising ValueError.
    It must have `score`, `size` and `describe`. Commands ask for the rest, and do without what it lacks.
    """

    target: Target | None
    features: list[Feature]
    rule: DecisionRule = msgspec.field(default_factory=DecisionRule)
    """The decision rule. It is set after fitting, so algorithms leave it alone."""
    baseline: list[float] = []
    """What a model without features would predict: the training rows' class rates, or their mean."""
    errors: ErrorSizes | None = None
    """A regression's errors on held-out rows, for prediction intervals. They are set after fitting too."""
    derivations: list[Derivation] = []
    """How to compute the derived features from a user's row. It is set after fitting, on the outermost predictor.
    Without it, the predictor reads them as columns, which the training rows have."""

    weighs_missing_values: ClassVar[bool] = True
    """Whether a column's missing values may get a parameter of their own, even if only one row has one."""
    summarises_importance: ClassVar[bool] = True
    """Whether the summary and the report list the columns by importance. If not, `describe` has a better measure."""

    @property
    def task(self) -> Task:
        return task_of(self.target)

    @property
    def derived(self) -> DerivedColumns:
        return DerivedColumns(self.derivations)

    def score(self, steps: ScoringSteps) -> Scores:
        """Add the model's SQL to the steps, and return its outputs as expressions over `steps.query`."""
        raise NotImplementedError

    def final_scores(self, steps: ScoringSteps) -> Scores:
        """Score new rows: add the derived columns, accept other spellings of levels, and rescale by the decision
        rule."""
        self.derived.add_to(steps, self.needs())
        reading = copy.copy(self)
        reading.target = self.target and self.target.as_trained()
        reading.features = [feature.as_input() for feature in self.features]
        scores = reading.score(steps)
        name = "probability" if self.task.strata else "prediction"
        values = steps.add((q.cast(value, "DOUBLE") for value in scores.values), name=name)
        if isinstance(scores.explanation, Explanation):
            scores = replace(scores, explanation=self.rule.explain(steps, scores.explanation, values))
        return replace(scores, values=self.rule.probabilities(steps, values))

    def members(self) -> list["BasePredictor"]:
        """Return this predictor and every predictor that it is made of."""
        return [self]

    def needs(self) -> Sequence[Feature]:
        """Return the features that `score` reads."""
        return self.features

    def inputs(self) -> list[Feature]:
        """Return the columns that a table to score must have, for the features and for the decision rule."""
        priced = {each.feature.name: each.feature for each in self.rule.cost_columns}
        needs = self.derived.inputs(self.needs())
        return needs + [priced[name] for name in sorted(priced.keys() - {each.name for each in needs})]

    def importance(self) -> dict[str, float]:
        """Return each feature's share of what the model learned, or nothing if the model cannot tell."""
        return {}

    def reason_texts(self) -> dict[str, str]:
        """Return the user's own wording of the reasons, by column."""
        return {}

    def overlapping_columns(self) -> list[list[str]]:
        """Return the sets of features whose effects partly cancel, so that one is a reason only if their sum agrees."""
        return []

    def point_scale(self) -> PointScale | None:
        """Return the scale of the output column `points`, if the model has one."""
        return None

    def point_cutoffs(self) -> PointCutoffs | None:
        scale = self.point_scale()
        return PointCutoffs(scale, self.rule, self.target.positive) if scale and self.target else None

    def size(self) -> str:
        """Return the model's size in a few words, such as "12 leaves"."""
        raise NotImplementedError

    def describe(self, brief: bool) -> list[Section]:
        """Describe the model for a reader. The brief form takes at most about 16 lines."""
        raise NotImplementedError

    def verdict_lines(self) -> list[str]:
        """Return warnings that a model without a target may have found only noise. They are printed first."""
        return []

    def rules(self, dialect: Dialect) -> list[Rule] | None:
        """Return the model as IF-THEN rules, if it can be read that way."""
        return None

    def exhibits(self) -> list[Exhibit]:
        """Return the pictures and tables that are particular to this kind of model."""
        return []

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        """Return rows for the catalog's tables, by table name, without their leading model and version."""
        return {}

    def single_row_parts(self) -> list[str]:
        """Name the parts that one training row determines, such as a limit at a column's greatest value, unless a
        `row_count` in `catalog_rows` shows them. Only readers of the source may use a model that has any."""
        return []

    def holds_rows(self) -> bool:
        """Whether the model contains copies of training rows."""
        return False

    def copied_rows(self) -> list[list[object]]:
        """Return the copies of training rows, as rows of the support_vectors table."""
        return []


class Predictor(BasePredictor, kw_only=True):
    """A predictor that has a target, so that its quality can be measured."""

    target: Target
