"""Testing whether a model's quality or calibration has fallen, by more than chance, since its own test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import listed
from indb.core.sections import percent
from indb.data.columns.levels import shown_levels
from indb.evaluation.classification import accuracy_mean
from indb.evaluation.drift.chance import Proportion, fall_p_value, rise_p_value
from indb.evaluation.drift.entities import DesignEffects
from indb.evaluation.drift.quality_reference import Band, QualityReference
from indb.evaluation.intervals import AUC_TRIALS_PER_ROW, auc_trials
from indb.evaluation.ranking import MIN_SCORE
from indb.evaluation.results import Figures
from indb.evaluation.sampling_error import MAX_RANKED_CLASSES, Mean, SamplingError, auc_means, sampling_errors
from indb.evaluation.scored import ACTUAL, PREDICTED, ScoredRows
from indb.model.decision import DecisionRule
from indb.sqlgen import expr as q

CALIBRATION = "predicted_mean"
"""The name of the metric under which a fall in calibration is stored."""
UNKNOWN_CLASS = "unknown_class"
"""The name of the metric under which rows of a class that the model does not know are reported."""
EXPECTED_AUC = "expected_auc"
"""The name of the metric that a period's AUC is compared with, if time or the season has given it another mix of rows."""
MAX_NAMED_CLASSES = 3
MIN_FALL = 0.01
"""A smaller fall in AUC or accuracy does not matter, however many rows show it."""
MIN_RATE_GAP = 0.05
"""The gap between the actual and the predicted rate matters only if it has grown by this share of the rate."""
CERTAIN_ROWS = 1e7
"""The number of rows given to a reference that has no sampling error, such as the AUC of guessing."""


@dataclass(frozen=True)
class ObservedPeriod:
    """What was measured in one period, on the rows whose target is known."""

    rows: int
    metrics: Figures
    class_rows: Floats
    effects: DesignEffects


Outcome = tuple[float, str]
"""A test's p-value, and the description to show if it is significant."""


@dataclass(frozen=True)
class QualityTest:
    """One test for a fall in `metric`. `run` is given a period's figures, and the sums of `terms` over its rows."""

    metric: str
    terms: list[q.Expr]
    run: Callable[[ObservedPeriod, Floats], Outcome]
    is_against_training: bool = False
    """Whether a model that has a test is compared with its training rows all the same."""


def indicator(condition: q.Expr) -> q.Expr:
    return q.when(condition, 1.0, 0.0)


def is_class(scored: ScoredRows, index: int) -> q.Expr:
    return indicator(scored.is_class(index))


def probability(scored: ScoredRows, index: int) -> q.Expr:
    """Return a class's probability, raised enough that its square cannot underflow, which PostgreSQL refuses."""
    return q.greatest(scored.scores[index], MIN_SCORE)


def class_tests(reference: QualityReference, scored: ScoredRows, rule: DecisionRule) -> list[QualityTest]:
    tests = [QualityTest("auc", [], partial(_auc_fall, reference))]
    # Costs and class weights trade accuracy away, and `decide` may have set them since the test.
    if scored.target.classes > 2 and not (rule.costs or rule.weights):
        tests.append(QualityTest("accuracy", [], partial(_accuracy_fall, reference)))
    for band in reference.bands:
        rows = reference.rows * band.rows / sum(reference.class_rows)
        terms = _band_terms(scored, band)
        tests.append(QualityTest(CALIBRATION, terms, partial(_miscalibration, band, rows)))
    return tests


def tests_against_guessing(
    scored: ScoredRows, baseline: Sequence[float], trained_rows: int
) -> list[QualityTest]:
    """Return the tests for a model that was never tested. `trained_rows` is 0 if its baseline was weighted."""
    target = scored.target
    if not target.classes:
        if not baseline:
            return []
        is_high, said_high = (q.gt(q.cast(each, "DOUBLE"), baseline[0]) for each in (ACTUAL, PREDICTED))
        terms = [indicator(said_high), indicator(is_high), indicator(q.all_of([is_high, said_high]))]
        return [QualityTest("mae", terms, _worse_than_guessing)]
    tests = [QualityTest("auc", [], _auc_below_guessing)]
    for index in [] if not (baseline and trained_rows) else range(target.classes):
        if target.classes > 2 or index == target.positive:
            band = Band(target.labels[index], None, None, trained_rows, baseline[index], baseline[index])
            tests.append(QualityTest(CALIBRATION, _band_terms(scored, band), partial(_missed_rate, band)))
    return tests


def unknown_class_test(scored: ScoredRows, trained_rows: int) -> QualityTest:
    """Test whether unknown classes are too common for the training rows to have missed them by chance."""
    is_known = q.total(is_class(scored, index) for index in range(scored.target.classes))

    @cache
    def examples() -> str:
        """Name the commonest unknown classes. Other roles may read this, so a class of one row is not named."""
        label, size = scored.engine.dialect.text(ACTUAL), q.count()
        tallies = q.select([label, size], scored.source, where=q.eq(is_known, 0.0), group_by=[label])
        commonest = scored.engine.rows(tallies.order_by(q.descending(size), label).limit(MAX_NAMED_CLASSES))
        names = shown_levels([name for name, rows in commonest if rows > 1])
        return f", such as {listed(names)}" if names else ""

    def run(now: ObservedPeriod, _: Floats) -> Outcome:
        if not (unknown := now.rows - round(now.class_rows.sum())):
            return 1.0, ""
        before = Proportion(0, trained_rows, now.effects.training)
        after = Proportion(unknown, now.rows, now.effects.now)
        text = f"{percent(unknown / now.rows)} of the rows have a class that the model does not know"
        return float(rise_p_value(before, after)), text + examples()

    return QualityTest(UNKNOWN_CLASS, [], run, is_against_training=True)


def class_errors(scored: ScoredRows) -> list[dict[str, SamplingError]]:
    """Return for each fold the errors of what `class_tests` compare, given that the rows belong to entities."""
    target = scored.target
    indexes = [target.positive] if target.classes == 2 else list(range(target.classes))[:MAX_RANKED_CLASSES]
    means = {"auc": auc_means(scored, indexes), "accuracy": [accuracy_mean(scored)]}
    for index in indexes:
        means[f"{CALIBRATION} {index}"] = [Mean(q.sub(is_class(scored, index), probability(scored, index)))]
    return sampling_errors(scored, means)


def class_design_effects(
    errors: dict[str, SamplingError], auc: float | None, class_rows: Sequence[float] | Floats, rows: int
) -> dict[str, float]:
    """Turn one fold's `class_errors` into a design effect for each metric of `class_tests`."""
    effects: dict[str, float] = {}
    for name, error in errors.items():
        metric = name.split()[0]
        effects[metric] = max(effects.get(metric, 1.0), error.design_effect)
    assumed = _auc_trials([each for each in class_rows if each], rows)
    if "auc" in errors and auc is not None and assumed:
        # The test assumes the largest variance that an AUC can have, which covers part of the design effect already.
        variance, effect = errors["auc"]
        effects["auc"] = max(assumed / auc_trials(auc, variance, assumed / AUC_TRIALS_PER_ROW / effect), 1.0)
    return effects


def _auc_trials(class_rows: Sequence[float] | Floats, rows: int) -> float:
    """Return the number of trials that the mean of the classes' AUCs is worth, or 0 if a class has no rows. The
    standard error of that mean is at most the mean of their standard errors."""
    sizes = np.asarray(class_rows, dtype=float)
    sizes = sizes * rows / max(sizes.sum(), 1e-300)
    rarer = np.minimum(sizes, rows - sizes)
    return AUC_TRIALS_PER_ROW / fmean(rarer**-0.5) ** 2 if len(rarer) and rarer.min() > 0 else 0.0


def _auc_proportion(auc: float, trials: float, design_effect: float) -> Proportion:
    return Proportion(auc * trials, trials, design_effect, AUC_TRIALS_PER_ROW)


def _auc_fall(reference: QualityReference, now: ObservedPeriod, _: Floats) -> Outcome:
    old, new = now.metrics.get(EXPECTED_AUC, reference.metrics.get("auc")), now.metrics.get("auc")
    if old is None or new is None or old - new < MIN_FALL:
        return 1.0, ""
    before = _auc_proportion(old, _auc_trials(reference.class_rows, reference.rows), now.effects.training)
    after = _auc_proportion(new, _auc_trials(now.class_rows, now.rows), now.effects.now)
    expected = "an expected " * (EXPECTED_AUC in now.metrics)
    return float(fall_p_value(before, after)), f"AUC fell from {expected}{old:.3f} to {new:.3f}"


def _auc_below_guessing(now: ObservedPeriod, _: Floats) -> Outcome:
    if (auc := now.metrics.get("auc")) is None:
        return 1.0, ""
    after = _auc_proportion(auc, _auc_trials(now.class_rows, now.rows), now.effects.now)
    p_value = fall_p_value(Proportion(CERTAIN_ROWS / 2, CERTAIN_ROWS), after)
    return float(p_value), f"AUC fell to {auc:.3f}, which is worse than guessing"


def _accuracy_fall(reference: QualityReference, now: ObservedPeriod, _: Floats) -> Outcome:
    old, new = reference.metrics.get("accuracy") or 0.0, now.metrics.get("accuracy") or 0.0
    if old - new < MIN_FALL or EXPECTED_AUC in now.metrics:  # accuracy depends on the mix of rows
        return 1.0, ""
    before = Proportion(old * reference.rows, reference.rows, now.effects.training)
    p_value = fall_p_value(before, Proportion(new * now.rows, now.rows, now.effects.now))
    return float(p_value), f"accuracy fell from {old:.3f} to {new:.3f}"


def _band_terms(scored: ScoredRows, band: Band) -> list[q.Expr]:
    """Return the terms to sum over a band's rows: 1, the outcome, the probability, and their squared difference."""
    index = scored.target.labels.index(band.label)
    actual, predicted = is_class(scored, index), probability(scored, index)
    above = None if band.low is None else q.ge(predicted, band.low)
    limits = [above, None if band.high is None else q.lt(predicted, band.high)]
    gap = q.sub(actual, predicted)
    return [q.when(q.all_of(limits), term, 0.0) for term in (1.0, actual, predicted, q.mul(gap, gap))]


def _calibration_text(band: Band, actual: float, predicted: float) -> str:
    rows = "the rows"
    if band.low is not None:
        rows = f"the rows with a probability above {band.low:.2g}"
    if band.high is not None:
        rows = f"the rows with a probability below {band.high:.2g}"
    found = f"{percent(actual)} of {rows} are of class {shown_levels([band.label])[0]}"
    return f"calibration is worse: {found}, where it predicts {percent(predicted)}"


def _miscalibration(band: Band, reference_rows: float, now: ObservedPeriod, sums: Floats) -> Outcome:
    """Test whether a band's actual rate misses its predicted rate by more than it did in the model's own test."""
    if not (rows := float(sums[0])):
        return 1.0, ""
    actual, predicted, squared_gap = (sums[1:] / rows).tolist()
    growth = abs(actual - predicted) - abs(band.actual - band.predicted)
    if growth <= MIN_RATE_GAP * min(predicted, 1 - predicted):
        return 1.0, ""
    expected = min(max(band.actual + predicted - band.predicted, 0.0), 1.0)
    # For an overconfident model, outcome minus probability varies more than the outcome does, so the variance is measured.
    rate = (expected * reference_rows + actual * rows + 1) / (reference_rows + rows + 2)
    variances = squared_gap - (actual - predicted) ** 2, band.actual * (1 - band.actual)
    own, old = (max(variance / (rate * (1 - rate)), 1.0) for variance in variances)
    before = Proportion(expected * reference_rows, reference_rows, now.effects.training * max(own, old))
    after = Proportion(actual * rows, rows, now.effects.now * own)
    p_value = (rise_p_value if actual > predicted else fall_p_value)(before, after)
    return 2 * float(p_value), _calibration_text(band, actual, predicted)


def _missed_rate(band: Band, now: ObservedPeriod, sums: Floats) -> Outcome:
    """Test whether a class's rate has moved since training, while the predictions followed it less than halfway."""
    actual, predicted = (sums[1:3] / now.rows).tolist()
    if abs(actual - predicted) <= abs(actual - band.actual) / 2:
        return 1.0, ""
    before = Proportion(band.actual * band.rows, band.rows, now.effects.training)
    after = Proportion(actual * now.rows, now.rows, now.effects.now)
    p_value = min(float(rise_p_value(before, after)), float(fall_p_value(before, after)))
    return 2 * p_value, _calibration_text(band, actual, predicted)


def _worse_than_guessing(now: ObservedPeriod, sums: Floats) -> Outcome:
    said_high, are_high, both = sums.tolist()
    others = Proportion(are_high - both, now.rows - said_high, now.effects.now)
    p_value = fall_p_value(others, Proportion(both, said_high, now.effects.now))
    return float(p_value), "it is worse than guessing: where it predicts high values, they are lower"
