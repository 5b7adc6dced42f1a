"""Boosted trees that another library trained. They differ from indb's own only in how they read a number."""

import copy
import sys

from msgspec import Struct, structs

from indb.data.columns.feature import Feature
from indb.learners.ensembles.predictor import BoostPredictor
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

LARGEST = sys.float_info.max


class AbsentRange(Struct):
    """The values of a feature that the trees take for missing, such as 0."""

    feature: int
    low: float
    high: float
    fill: float | None = None
    """The value that takes the place of NULL first."""


class _LibraryNumber(Feature):
    """A number as boosting libraries read it: infinity is a very large value, and only NaN is missing."""

    absent: AbsentRange | None = None

    def number(self, dialect: Dialect) -> q.Expr:
        raw = super().raw_number(dialect)
        is_infinite = q.eq(q.div(1.0, raw), 0.0)
        value = q.case(
            [
                (q.le(q.call("ABS", raw), LARGEST), raw),
                (is_infinite, q.when(q.lt(raw, 0.0), -LARGEST, LARGEST)),
            ]
        )
        if self.absent is None:
            return value
        value = value if self.absent.fill is None else q.coalesce(value, self.absent.fill)
        return q.when(q.negated(q.between(value, self.absent.low, self.absent.high)), value)

    def raw_number(self, dialect: Dialect) -> q.Expr:
        return self.number(dialect)


class ImportedBoost(BoostPredictor, kw_only=True):
    absent: list[AbsentRange] = []

    def score(self, steps: ScoringSteps) -> Scores:
        absent, reading = {each.feature: each for each in self.absent}, copy.copy(self)
        reading.features = [
            each if each.is_category else _LibraryNumber(**structs.asdict(each), absent=absent.get(index))
            for index, each in enumerate(self.features)
        ]
        return BoostPredictor.score(reading, steps)
