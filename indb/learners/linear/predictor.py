"""The predictor of linear, logistic and Poisson regression: its scoring SQL, coefficients and description."""

import math
from dataclasses import replace
from typing import Literal

import msgspec
import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import listed
from indb.core.sections import Section, counted, figure
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.data.columns.target import MAX_TARGET
from indb.data.encoding import Encoding
from indb.learners.linear.goodness import DEGREES, DEVIANCE, PEARSON, goodness_section
from indb.methods.linear import scoring
from indb.methods.linear.coefficients import (
    Coefficient,
    coefficient_section,
    coefficients,
    fence_lines,
    ratio_steps,
    term_deviations,
)
from indb.methods.linear.links import bounded_exp, class_probabilities
from indb.model.explanation import MAX_EXPONENT
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

FamilyName = Literal["linear", "logistic", "poisson"]
Flaw = Literal["repeats other terms", "no finite estimate", "too few groups"]

RATIO_NAMES = {"linear": "ratio", "logistic": "odds ratio", "poisson": "rate ratio"}
MAX_EXPOSURE = 1e100
OVERDISPERSED = 1.5
BRIEF_OVERLAPS = 2


def centred(weights: Floats) -> Floats:
    """Subtract the mean over the classes from each class's weights, since only their differences matter."""
    return weights - weights.mean(axis=0) if len(weights) > 1 else weights


class GlmPredictor(Predictor, kw_only=True):
    family: FamilyName
    encoding: Encoding
    weights: list[list[float]]
    """The weights on the encoded vector, (outputs, terms). There is one output unless there are three or more classes."""
    penalty: float
    l1: float = 0.0
    """The lasso's share of the penalty."""
    std_errors: list[list[float | None]] = []
    """The standard errors of the coefficients in their own units, laid out like the weights. Empty under a penalty."""
    flaws: dict[int, Flaw] = {}
    """Why a weight has no estimate or no standard error, by its index in the flattened weights."""
    clusters: int | None = None
    """For robust standard errors, the number of clusters, or 0 if the rows are only weighted. Otherwise None."""
    statistics: dict[str, float] = {}
    smearing: float | None = None
    """The mean of exp(residual) if the target's logarithm was fitted. Multiplying by it restores the target's mean."""
    exposure: Feature | None = None
    mean_exposure: float = 1.0
    limits: tuple[float, float] | None = None
    """The bounds on a prediction that goes through exp, which one outlying input could make many times too large."""
    has_exact_limits: bool = False
    """Whether the limits are unrounded, and so reveal the smallest and largest target."""
    overlaps: list[list[int]] = []
    """The sets of collinear features whose coefficients partly cancel, by their indexes."""

    def __post_init__(self) -> None:
        self.encoding.check(self.features)
        if (self.family == "logistic") != bool(self.target.labels):
            raise ValueError("the family does not match the target")
        shape = [self.encoding.width] * len(scoring.output_labels(self.target))
        if any([*map(len, table)] != shape for table in (self.weights, self.std_errors or self.weights)):
            raise ValueError("the weights do not match the encoding")
        if self.limits and not 0 <= self.limits[0] <= self.limits[1]:
            raise ValueError("the limits are out of order")
        if not all(0 <= index < len(self.features) for each in self.overlaps for index in each):
            raise ValueError("the overlapping columns are not among the features")

    def overlapping_columns(self) -> list[list[str]]:
        return [[self.features[index].name for index in each] for each in self.overlaps]

    def single_row_parts(self) -> list[str]:
        return ["limits at the least and greatest target"] if self.limits and self.has_exact_limits else []

    def needs(self) -> list[Feature]:
        return [*self.features, *([self.exposure] if self.exposure else [])]

    def score(self, steps: ScoringSteps) -> Scores:
        return self.score_with(steps, self.encoded_row(steps), np.array(self.weights))

    def encoded_row(self, steps: ScoringSteps) -> scoring.EncodedRow:
        reused = len(self.weights) > 1 or bool(self.encoding.products)
        return scoring.EncodedRow.of(steps, self.encoding, self.features, reused)

    def score_with(self, steps: ScoringSteps, row: scoring.EncodedRow, weights: Floats) -> Scores:
        """Score with the given weights, which have an item for each output in the shape that `row` takes."""
        scores = list(map(row.score, weights))
        explanation = row.explain(centred(weights), self.target)
        if self.family == "logistic":
            return Scores(class_probabilities(steps, scores, self.target.positive), {}, explanation)
        if not self._is_multiplicative:
            return Scores(scores, {}, explanation)
        [score] = steps.add(scores)
        low, high = self.limits or (0.0, MAX_TARGET)
        [rate] = steps.add([q.least(q.greatest(q.mul(self.smearing or 1.0, bounded_exp(score)), low), high)])
        # The base takes the smearing factor, and whatever the limits cut off.
        log_rate = q.call("LN", q.greatest(rate, math.exp(-MAX_EXPONENT)))
        is_limited = q.any_of([q.le(rate, low), q.ge(rate, high)])
        rest = q.when(is_limited, q.sub(log_rate, score), math.log(self.smearing or 1.0))
        explanation = replace(explanation, scale="log_target").shifted(lambda _: rest)
        if self.exposure is None:
            return Scores([rate], {}, explanation)
        raw = self.exposure.raw_number(steps.dialect)
        exposure = q.when(q.between(raw, 0.0, MAX_EXPOSURE), raw, self.mean_exposure)
        return Scores([q.mul(rate, exposure)], {"rate": rate}, explanation)

    @property
    def _is_multiplicative(self) -> bool:
        return self.family != "linear" or self.smearing is not None

    def importance(self) -> dict[str, float]:
        return scoring.importance(self.encoding, self.features, centred(np.array(self.weights)))

    def size(self) -> str:
        free = self.encoding.width - len(self.encoding.categories)
        return counted(free * max(len(self.weights) - 1, 1), "coefficient")

    def coefficients(self) -> list[Coefficient]:
        """Return the coefficients in the columns' own units. Of three or more classes, each is compared with the first."""
        weights, labels = np.array(self.weights), scoring.output_labels(self.target)
        first = int(len(weights) > 1)
        contrasts = weights[1:] - weights[0] if first else weights
        rows = coefficients(self.encoding, self.features, contrasts, labels[first:])
        for (output, term), row in rows.items():
            row.note = self.flaws.get((first + output) * weights.shape[1] + term, row.note)
            if row.note == "repeats other terms" or row.estimate is None:
                row.estimate = None
                continue
            if self._is_multiplicative and term and abs(row.estimate) < MAX_EXPONENT:
                row.ratio = math.exp(row.estimate)
            row.std_error = self.std_errors[first + output][term] if self.std_errors else None
            if row.std_error:
                row.statistic = row.estimate / row.std_error
                row.p_value = self._p_value(row.statistic)
        return list(rows.values())

    def _p_value(self, statistic: float) -> float:
        if self.family != "linear" and not self.clusters:
            return math.erfc(abs(statistic) / math.sqrt(2))
        from scipy.special import stdtr

        degrees = self.clusters - 1 if self.clusters else self.statistics.get(DEGREES, 1)
        return float(2 * stdtr(degrees, -abs(statistic)))

    def describe(self, brief: bool) -> list[Section]:
        labels, name = [level_text(label) for label in self.target.labels], self.target.name
        if len(labels) > 2:
            subject = f"the log odds of each class against {labels[0]}"
        elif labels:
            subject = f"the log odds of {name} = {labels[self.target.positive]}"
        else:
            subject = f"{name} / {self.exposure.name}" if self.exposure else name
            subject = f"log({subject})" if self._is_multiplicative else subject
        title, ratio_name = f"Coefficients for {subject}", RATIO_NAMES[self.family]
        steps = ratio_steps(self.encoding, self.features) if self._is_multiplicative else {}
        rows, deviations = self.coefficients(), term_deviations(self.encoding, self.features)
        table = coefficient_section(title, rows, self.importance(), deviations, brief, ratio_name, steps)
        figures = [
            f"{key} {f'{value:,.0f}' if value.is_integer() else figure(value)}"
            for key, value in self.statistics.items()
        ]
        scale = "" if self.smearing is None else f", for {subject}"
        tests = [goodness_section(self.statistics)] if PEARSON in self.statistics else []
        lines = [f"On the training rows{scale}: {', '.join(figures)}."] if figures and not tests else []
        if self.clusters is not None:
            allowed = f"the {self.clusters:,} clusters of rows" if self.clusters else "the rows' weights"
            lines.append(f"The standard errors are robust ones, which allow for {allowed}.")
        elif self.family == "poisson" and self.std_errors:
            degrees = self.statistics.get(DEGREES, 0)
            if degrees > 0 and (dispersion := self.statistics.get(DEVIANCE, 0) / degrees) > OVERDISPERSED:
                lines.append(
                    "The counts vary more than Poisson's do, so the standard errors are about "
                    f"{math.sqrt(dispersion):.1f} times too small."
                )
        for names in self.overlapping_columns()[: BRIEF_OVERLAPS if brief else None]:
            lines.append(
                f"These {len(names)} columns overlap and partly cancel, so one's sign alone can mislead: "
                f"{listed(names)}."
            )
        if self.rule.scales:
            lines.append(
                "The intercept suits the mix of classes that the fit saw. Probabilities are corrected to the real mix."
            )
        if self.l1:
            terms = np.array(self.weights)[:, 1:]
            kind = "Lasso penalty" if self.l1 == 1 else f"Elastic net with --l1 {self.l1:g}, penalty"
            kept = f"{np.count_nonzero(terms):,} of {terms.size:,} terms"
            lines.append(f"{kind} {self.penalty:g}: it kept {kept}.")
        elif self.penalty:
            lines.append(
                f"Ridge penalty {self.penalty:g}. For standard errors and p-values, fit with --penalty 0."
            )
        if self.smearing is not None:
            lines.append(
                f"A prediction is exp(score) times {figure(self.smearing)}, which restores the mean."
            )
        if self.limits:
            low, high = map(figure, self.limits)
            lines.append(f"{'Rates' if self.exposure else 'Predictions'} are held between {low} and {high}.")
        lines += fence_lines(self.encoding, self.features)
        return [table, *tests, Section(lines=lines)]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        return {"coefficients": [list(msgspec.structs.astuple(row)) for row in self.coefficients()]}
