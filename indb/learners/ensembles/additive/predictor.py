"""The additive model as a predictor. Its score is a base plus one lookup for each term."""

import numpy as np

from indb.core.sections import Section, counted
from indb.data.columns.feature import Feature
from indb.learners.ensembles.additive import reading
from indb.learners.ensembles.additive.describing import describe
from indb.learners.ensembles.additive.stored import Curve, Pair, StoredTerm
from indb.methods.linear.links import class_probabilities
from indb.methods.linear.scoring import output_labels, shares_of
from indb.model.curves import Curves
from indb.model.exhibits import Exhibit
from indb.model.explanation import explain_margins
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect


class GamPredictor(Predictor, kw_only=True):
    """Its outputs are the number, the log odds of the positive class of two, or each class's input to the softmax."""

    base: list[float]
    curves: list[Curve]
    pairs: list[Pair]

    def __post_init__(self) -> None:
        outputs, curves = len(output_labels(self.target)), {each.feature: each for each in self.curves}
        if len(self.base) != outputs or len(curves) != len(self.curves):
            raise ValueError("the curves do not fit the classes")
        for index, curve in curves.items():
            if not (0 <= index < len(self.features) and curve.is_sound(self.features[index], outputs)):
                raise ValueError("a curve's bins do not match its column")
        if not all(pair.is_sound(curves, outputs) for pair in self.pairs):
            raise ValueError("a pair's table does not match its curves")

    def needs(self) -> list[Feature]:
        return [self.features[each.feature] for each in self.curves]

    def score(self, steps: ScoringSteps) -> Scores:
        dialect, cells = steps.dialect, self._cells(steps)
        terms: list[StoredTerm] = [*self.curves, *self.pairs]

        def effects(output: int) -> list[q.Expr]:
            return [
                dialect.lookup(cell, term.effects[output]) for term, cell in zip(terms, cells, strict=True)
            ]

        def by_column(output: int) -> list[q.Expr]:
            """Return each column's curve, plus half of each table that it is in."""
            own = effects(output)
            parts = {curve.feature: [effect] for curve, effect in zip(self.curves, own, strict=False)}
            halves = steps.add((q.mul(each, 0.5) for each in own[len(self.curves) :]), name="effect")
            for pair, half in zip(self.pairs, halves, strict=True):
                for feature in pair.features:
                    parts[feature].append(half)
            return [q.total(each) for each in parts.values()]

        margins = [q.total([base, *effects(output)]) for output, base in enumerate(self.base)]
        values = class_probabilities(steps, margins, self.target.positive) if self.target.classes else margins
        outputs = range(len(self.base))
        explanation = explain_margins(
            self.target, self.needs(), lambda: self.base, lambda: map(by_column, outputs)
        )
        return Scores(values, {}, explanation)

    def _cells(self, steps: ScoringSteps) -> list[q.Expr]:
        """Return the row's cell in each curve, and then in each pair's table."""
        dialect, features = steps.dialect, self.needs()
        values = steps.add(
            each.code(dialect) if each.is_category else each.number(dialect) for each in features
        )
        found = (
            value if feature.is_category else dialect.bin_code(value, np.array(curve.edges))
            for curve, feature, value in zip(self.curves, features, values, strict=True)
        )
        codes = dict(zip((each.feature for each in self.curves), steps.add(found, name="bin"), strict=True))
        # Many pairs share a side, whose bin is looked up once.
        sides = [[*zip(pair.features, map(tuple, pair.bins), strict=True)] for pair in self.pairs]
        distinct = list(dict.fromkeys(side for both in sides for side in both))
        looked_up = (dialect.lookup(codes[feature], list(bins)) for feature, bins in distinct)
        bin_of = dict(zip(distinct, steps.add(looked_up, name="bin"), strict=True))
        in_tables = (
            q.add(q.mul(bin_of[first], pair.shape[1]), bin_of[second])
            for pair, (first, second) in zip(self.pairs, sides, strict=True)
        )
        return [*codes.values(), *steps.add(in_tables, name="cell")]

    def importance(self) -> dict[str, float]:
        variances = np.zeros(len(self.features))
        unit = max((each.spread for each in (*self.curves, *self.pairs)), default=0.0) or 1.0
        for curve in self.curves:
            variances[curve.feature] += (curve.spread / unit) ** 2
        for pair in self.pairs:
            variances[list(pair.features)] += (pair.spread / unit) ** 2 / 2
        return shares_of(self.features, np.sqrt(variances))

    def size(self) -> str:
        return counted(len(self.curves), "curve") + f" and {counted(len(self.pairs), 'pair')}" * bool(
            self.pairs
        )

    def _picture(self) -> Curves:
        """Return the model as it scores: after any correction for resampling, priors or recalibration."""
        shown = reading.picture(self.target, self.features, self.base, self.curves, self.pairs)
        if not self.rule.scales:
            return shown
        shifts, positive = np.log(self.rule.scales), self.target.positive
        if self.target.classes == 2:
            shifts = shifts[[positive]] - shifts[1 - positive]
        return shown.rescaled(self.rule.power, shifts)

    def describe(self, brief: bool) -> list[Section]:
        sections = describe(self._picture(), brief)
        if self.rule.smoothing and not brief:
            sections.append(
                Section(lines=["A probability near 0 or 1 is a little less extreme than this sum says."])
            )
        return sections

    def exhibits(self) -> list[Exhibit]:
        return [self._picture()] if self.curves else []

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        return reading.catalog_rows(self._picture(), self.target)
