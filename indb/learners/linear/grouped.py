"""A regression for each group. They share one encoding, so a row only looks up its own group's weights."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.learners.linear.goodness import DEGREES
from indb.learners.linear.predictor import GlmPredictor, centred
from indb.methods.linear import scoring
from indb.methods.linear.coefficients import coefficients, in_own_units
from indb.model.explanation import Explanation, pick_margin
from indb.model.grouped import Grouped
from indb.model.predictor import BasePredictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr


class GroupedLinear(Grouped, kw_only=True):
    """A regression for each group. Each list has an item per group, like the same field of `GlmPredictor`."""

    overall: GlmPredictor
    weights: list[list[list[float]]]
    std_errors: list[list[list[float | None]]] = []
    unestimated: list[list[int]]
    """The indexes of the weights about which the group's rows say nothing."""
    statistics: list[dict[str, float]]
    smearings: list[float] = []
    leaning: int = 0
    """The number of groups whose weights were shrunk toward those of all rows."""

    def __post_init__(self) -> None:
        groups, shape = len(self.weights), np.shape(self.overall.weights)
        self.check_models(groups + 1)
        tables = self.weights, self.std_errors or self.weights
        tables_fit = all([*np.array(each, dtype=np.float64).shape] == [groups, *shape] for each in tables)
        lists_fit = len(self.unestimated) == len(self.statistics) == groups
        smearings_fit = len(self.smearings) == groups * (self.overall.smearing is not None)
        if not (tables_fit and lists_fit and smearings_fit) or min(self.smearings, default=1) <= 0:
            raise ValueError("the groups' weights do not match the encoding")
        if len(self.overall.features) != len(self.features) - 1 or self.overall.target != self.target:
            raise ValueError("the groups' columns differ")
        self.overall.encoding.check(self.features[:-1])

    def members(self) -> list[BasePredictor]:
        return [self, self.overall]

    def needs(self) -> list[Feature]:
        return [*self.features, *filter(None, [self.overall.exposure])]

    def model(self, number: int) -> GlmPredictor:
        if not number:
            return self.overall
        return structs.replace(
            self.overall,
            weights=self.weights[number - 1],
            std_errors=self.std_errors[number - 1] if self.std_errors else [],
            flaws=dict.fromkeys(self.unestimated[number - 1], "repeats other terms"),
            clusters=None,
            statistics=self.statistics[number - 1],
            smearing=self.smearings[number - 1] if self.smearings else None,
        )

    def _stacked(self) -> Floats:
        """Return all the models' weights, in the shape (outputs, models, terms)."""
        return np.array([self.overall.weights, *self.weights]).swapaxes(0, 1)

    def score_by(self, steps: ScoringSteps, number: Expr) -> Scores:
        shared, weights = structs.replace(self.overall, features=self.features[:-1]), self._stacked()
        if shared.smearing:
            weights[0, 1:, 0] += np.log(np.array(self.smearings) / shared.smearing)
        row = replace(shared.encoded_row(steps), model=number)
        scores = shared.score_with(steps, row, weights)

        def shift(chosen: Expr) -> Expr:
            """Return how far the group's model scores an average row from the model of all rows."""
            bases = centred(weights) @ shared.encoding.term_means()
            shifts = [steps.dialect.lookup(number, (each - each[0]).tolist()) for each in bases]
            return pick_margin(chosen, shifts, self.target)

        assert isinstance(scores.explanation, Explanation)
        return replace(scores, explanation=scores.explanation.attribute_base_to(self.by.name, shift))

    def importance(self) -> dict[str, float]:
        weights = centred(self._stacked())[:, 1:] * np.sqrt(self.by.level_rows)[:, None]
        flat = weights.reshape(-1, weights.shape[2])
        return scoring.importance(self.overall.encoding, self.features[:-1], flat)

    def leaning_groups(self) -> int:
        return self.leaning

    def sizes(self) -> list[str]:
        return [self.overall.size()] * self.by.other_code

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        """Return the rows that each group's `coefficients` would give, computed for all groups at once."""
        overall, weights = self.overall, np.array(self.weights)
        first, labels = int(weights.shape[1] > 1), scoring.output_labels(self.target)
        contrasts = weights[:, first:] - first * weights[:, :1]
        estimates = in_own_units(overall.encoding, overall.features, contrasts.reshape(-1, weights.shape[2]))
        estimates, is_known = estimates.reshape(contrasts.shape), np.ones(weights.shape, dtype=bool)
        for known, indexes in zip(is_known.reshape(len(weights), -1), self.unestimated, strict=True):
            known[indexes] = False
        estimates[~is_known[:, first:]] = np.nan
        errors = np.array(self.std_errors or np.full(weights.shape, np.nan), dtype=np.float64)[:, first:]
        figures = np.stack([estimates, errors, self._p_values(estimates, errors)], axis=3)
        terms = coefficients(overall.encoding, overall.features, contrasts[0], labels[first:])
        outputs, indexes = np.array(list(terms)).T
        figures = figures[:, outputs, indexes]
        cells = np.where(np.isfinite(figures), figures, np.array(None)).tolist()
        names = [(each.label, each.term, each.feature, each.level) for each in terms.values()]
        rows: list[list[object]] = [
            [None, *name, each.estimate, each.std_error, each.p_value]
            for name, each in zip(names, overall.coefficients(), strict=True)
        ]
        for value, own in zip(self.group_values()[1:], cells, strict=True):
            rows += [[value, *name, *each] for name, each in zip(names, own, strict=True)]
        return super().catalog_rows(dialect) | {"group_coefficients": rows}

    def _p_values(self, estimates: Floats, errors: Floats) -> Floats:
        if not self.std_errors:
            return errors
        from scipy.special import stdtr

        is_linear = self.overall.family == "linear"
        degrees = [each.get(DEGREES, 1) if is_linear else np.inf for each in self.statistics]
        statistics = estimates / np.where(errors > 0, errors, np.nan)
        return np.asarray(2 * stdtr(np.array(degrees)[:, None, None], -np.abs(statistics)))
