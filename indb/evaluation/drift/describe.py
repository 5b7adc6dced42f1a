"""The results of a drift check as sentences and tables."""

import math
from collections.abc import Sequence
from typing import Any

from indb.core.errors import MAX_NAME, listed
from indb.core.sections import Cell, Section, Verbatim, counted, figure, percent
from indb.data.columns.feature import Feature
from indb.data.columns.levels import shown_levels
from indb.data.columns.target import Target
from indb.evaluation.drift.bins import stability_bins
from indb.evaluation.drift.quality import CALIBRATION, EXPECTED_AUC, UNKNOWN_CLASS
from indb.evaluation.drift.quality_reference import QualityReference
from indb.evaluation.drift.reference import DriftReference
from indb.evaluation.drift.results import (
    ALL,
    CHECK_OF,
    DRIFTED,
    MOVED,
    SCORE,
    Drift,
    DriftFindings,
    Fall,
    PeriodQuality,
    severity,
)
from indb.evaluation.results import MEASURES
from indb.evaluation.summaries import describe

COLUMNS_SHOWN, MIN_COLUMNS_SHOWN = 10, 5
PERIODS_SHOWN = 12
QUALITY_SHOWN = ("auc", "accuracy", "cost", "mae", "rmse", "r2")
MAX_QUIET_FALLS = {"auc": 0.1, "accuracy": 0.1, "r2": 0.25}
MAX_QUIET_RMSE_GROWTH = 1.5
"""A metric is pointed out, even without an alarm, if it falls by over MAX_QUIET_FALLS or the RMSE grows by this factor."""
SCALE = (
    f"PSI, the population stability index, says how far values have moved since training: up to {MOVED} is stable, "
    f"and above {DRIFTED} has drifted."
)
ARROWS = (
    "Shares are shown as: in training → in these rows. New values are unseen levels, or numbers out of range."
)
EXPECTED_AUC_LINE = "Time or the season has changed the mix of rows, so AUC is compared with what the model should reach on them."
MIN_ERRORS_OFF, MIN_SHARE_OFF = 3, 0.2
"""A predicted rate is far off if it misses by this many standard errors, and by this share of the actual rate."""


def subject(feature: str) -> str:
    return "the score" if feature == SCORE else feature


def index_cell(drift: Drift | None) -> Verbatim:
    return Verbatim("" if drift is None or drift.psi is None else f"{drift.psi:.3f}")


def worst_cases(findings: DriftFindings) -> list[Drift]:
    """Return the drift of each column and of the score, in the period where it moved most."""
    return [max(own, key=severity) for own in findings.by_feature().values()]


def _named(period: str) -> str:
    return f"the {period}" if CHECK_OF in period else period


def _in_period(period: str | None) -> str:
    return "" if period is None else " in all rows together" if period == ALL else f" in {_named(period)}"


def fall_lines(falls: Sequence[Fall]) -> list[str]:
    """Write a sentence for each measure that fell, with the figures of the last period in which it did."""
    lines = []
    metrics = dict.fromkeys(each.metric for each in falls)
    for metric in sorted(metrics, key=lambda name: name != UNKNOWN_CLASS):
        *earlier, last = (each for each in falls if each.metric == metric)
        text = f"{_in_period(last.period)}, {last.description}".removeprefix(",").lstrip()
        also = (
            f" It was also worse in {listed(_named(str(each.period)) for each in earlier)}."
            if earlier
            else ""
        )
        lines.append(f"{text[0].upper()}{text[1:]}.{also}")
    return lines


def named_cases(cases: Sequence[Drift]) -> str:
    return listed(f"{subject(each.feature)} (PSI {each.psi:.2f}{_in_period(each.period)})" for each in cases)


def is_only_calibration(falls: Sequence[Fall]) -> bool:
    return all(each.metric == CALIBRATION for each in falls)


def verdict_lines(findings: DriftFindings) -> list[str]:
    """Write the check's conclusion: first any fall in quality, and then the drift."""
    drift = _drift_lines(findings)
    if not findings.falls:
        return drift
    opening = "The model has become worse, by more than chance explains."
    if is_only_calibration(findings.falls):
        opening = "The model's predictions are too high or too low, by more than chance explains."
    if not any(each.exceeds(MOVED) for each in findings.drift):
        drift = ["No column's drift explains this, so look at the target, and how it depends on the columns."]
    return [" ".join([opening, *fall_lines(findings.falls)]), *drift]


def no_fall_line(findings: DriftFindings, when_fitted: QualityReference, target: Target) -> str:
    """Write the sentence on quality for when no test found a fall. It names the last figure that is far worse."""
    judged = [each for each in findings.quality if each.period == ALL or not findings.is_by_segment]
    for each in reversed(judged):
        for name in ("rmse", *MAX_QUIET_FALLS):
            old, new = when_fitted.metrics.get(name), each.metrics.get(name)
            # With another mix of rows, only the tests can tell.
            if old is None or new is None or EXPECTED_AUC in each.metrics:
                continue
            if new > MAX_QUIET_RMSE_GROWTH * old if name == "rmse" else old - new > MAX_QUIET_FALLS[name]:
                return (
                    f"Quality may have fallen: {MEASURES[name].title} was {describe.shown(name, old)} when fitted, "
                    f"and is {describe.shown(name, new)}{_in_period(each.period)}, on {counted(each.row_count, 'row')}. "
                    "That raises no alarm, because chance, a few unusual rows or another mix of rows could explain it."
                )
    for each in reversed(judged) if target.classes else ():
        label = target.labels[target.positive]
        whole = (e for e in when_fitted.bands if (e.label, e.low, e.high) == (label, None, None))
        old_gap = next((abs(band.actual - band.predicted) for band in whole), 0.0)
        if (rates := _missed_rate(each)) and abs(rates[0] - rates[1]) > old_gap:
            return (
                f"Quality may have fallen: {percent(rates[0])} of {counted(each.row_count, 'row')}{_in_period(each.period)} "
                f"are of class {shown_levels([label])[0]}, where it predicts {percent(rates[1])}. "
                "That raises no alarm, because chance, here or in the model's own test, could explain it."
            )
    name, last = "auc" if target.classes else "mae", judged[-1] if judged else None
    old, new = when_fitted.metrics.get(name), last.metrics.get(name) if last else None
    figures = ""
    if last and old is not None and new is not None:
        was, now = (describe.shown(name, each) for each in (old, new))
        figures = f"{MEASURES[name].title} was {was} when fitted, and is {now}{_in_period(last.period)}. "
    return f"{figures}No fall in quality was detected."


def _missed_rate(quality: PeriodQuality) -> tuple[float, float] | None:
    """Return a class's actual rate and its predicted rate, if that is far off."""
    actual, predicted = quality.metrics.get("actual_mean"), quality.metrics.get(CALIBRATION)
    if actual is None or predicted is None:
        return None
    error = math.sqrt(max(predicted * (1 - predicted), 0) / max(quality.row_count, 1))
    limit = max(MIN_ERRORS_OFF * error, MIN_SHARE_OFF * min(actual, 1 - actual))
    return (actual, predicted) if abs(actual - predicted) > limit else None


def miscalibration_lines(findings: DriftFindings, target: Target) -> list[str]:
    """Say if the mean probability is far from the actual rate, for a model that has no test to tell if it always was."""
    for each in findings.quality:
        if each.period in (ALL, None) and target.classes and (rates := _missed_rate(each)):
            actual, predicted = rates
            label = shown_levels(target.labels)[target.positive]
            return [
                f"Its probabilities are off: it predicts {label} at a rate of {percent(predicted)}, and {percent(actual)} "
                "of these rows are. They may always have been, so that raises no alarm. indb decide --recalibrate corrects them."
            ]
    return []


def _drift_lines(findings: DriftFindings) -> list[str]:
    worst, lines = worst_cases(findings), []
    for verdict, opening in (("drifted", "Drifted"), ("moved", "Moved somewhat")):
        if cases := [each for each in worst if each.verdict == verdict]:
            lines.append(f"{opening}: {named_cases(cases)}.")
    if lines:
        return lines
    verdicts = {each.verdict for each in worst}
    if "too few rows" in verdicts:
        return ["Nothing has moved more than chance could explain on so few rows."]
    if "stable" not in verdicts:
        return ["No drift could be measured."]
    return [f"Nothing {'that could be measured ' * bool(verdicts & {'unknown', 'no holdout'})}has drifted."]


def _change(before: float | None, now: float | None) -> Cell:
    if before is None or now is None:
        return None
    return Verbatim(f"{percent(before)} → {percent(now)}" if before or now else "none")


def columns_section(findings: DriftFindings, limit: int | None = None) -> Section:
    """Return the table of columns. It has at least `limit` rows, and without one only those that matter most."""
    worst, has_periods = worst_cases(findings), len(findings.by_period()) > 1
    has_periods = has_periods and not findings.is_by_segment
    moved = sum(each.exceeds(MOVED) for each in worst[1:]) + 1  # the score comes first
    shown = worst[: max(limit, moved) if limit else min(max(moved, MIN_COLUMNS_SHOWN), COLUMNS_SHOWN)]
    rows: list[list[Cell]] = []
    for each in shown:
        subjects = [each.feature, each.period] if has_periods else [each.feature]
        share = None if each.importance is None else Verbatim(f"{each.importance:.0%}")
        nulls = _change(each.training_null_share, each.null_share)
        unseen = _change(each.training_unseen_share, each.unseen_share)
        rows.append([*subjects, index_cell(each), each.verdict, share, nulls, unseen, each.largest_change])
    header = ["column", "period"] if has_periods else ["column"]
    header += ["PSI", "verdict", "importance", "NULL", "new values", "largest change"]
    title = "Each column" if len(shown) == len(worst) else "The columns that moved most"
    title += (
        ", in its worst period"
        if has_periods and len(shown) == len(worst)
        else ", each in its worst period" * has_periods
    )
    title += f" ({len(shown)} of {len(worst):,}; indb.drift has all)" * (len(shown) < len(worst))
    return Section(title, [SCALE, ARROWS], header, rows)


def _periods_shown(
    findings: DriftFindings, periods: list[str | None], table: str
) -> tuple[set[str | None], str]:
    """Choose the periods to print, first those with an alarm and then the latest, and say where the others are."""
    fallen = {each.period for each in findings.falls}
    drifted = {each.period for each in findings.drift if each.exceeds(DRIFTED)}
    ranked = sorted(periods, key=lambda each: (each == ALL, each in fallen, each in drifted))
    if len(periods) <= PERIODS_SHOWN + 1 or findings.is_by_segment:
        return set(periods), ""
    return set(ranked[-PERIODS_SHOWN:]), f" ({PERIODS_SHOWN} of {len(periods)} periods; indb.{table} has all)"


def periods_section(findings: DriftFindings) -> Section:
    rows: list[list[Cell]] = []
    by_period = findings.by_period()
    periods, others = _periods_shown(findings, list(by_period), "drift")
    for period, own in (each for each in by_period.items() if each[0] in periods):
        score = next((each for each in own if each.feature == SCORE), None)
        columns = sorted((each for each in own if each is not score), key=severity, reverse=True)
        if findings.is_by_segment and period != ALL:  # a segment is not tested, but its PSI is of interest
            drifted = [each for each in columns if (each.psi or 0) > DRIFTED]
            shown = [each for each in drifted if each.feature != findings.period_by]
        else:
            shown = [each for each in columns if each.exceeds(MOVED)]
        moved = [f"{each.feature} {each.psi:.2f}" for each in shown]
        named = 3 if len(", ".join(moved[:3])) <= MAX_NAME else 1
        more = f" and {len(moved) - named} more" * (len(moved) > named)
        row_count = max(each.row_count for each in own)
        rows.append([period, row_count, index_cell(score), ", ".join(moved[:named]) + more])
    if findings.is_by_segment:
        header = ["segment", "rows", "score's PSI", "columns that differ most"]
        return Section("Each segment against all training rows", header=header, rows=rows)
    header = ["period", "rows", "score's PSI", "columns that moved"]
    return Section(f"Drift by period{others}", header=header, rows=rows)


def quality_section(
    findings: DriftFindings, target: Target, estimate: QualityReference | None, brief: bool = False
) -> Section:
    names = [name for name in QUALITY_SHOWN if any(name in each.metrics for each in findings.quality)]
    means = ("actual_mean", "predicted_mean")

    def mean(value: float | None) -> Cell:
        return None if value is None else Verbatim(percent(value) if target.classes else figure(value))

    rows: list[list[Cell]] = []
    has_expected = any(EXPECTED_AUC in each.metrics for each in findings.quality)
    names += [EXPECTED_AUC] * has_expected
    periods = [each.period for each in findings.quality]
    shown, others = _periods_shown(findings, periods, "period_metrics") if brief else (set(periods), "")
    for each in (each for each in findings.quality if each.period in shown):
        averages = [mean(each.metrics.get(name)) for name in means]
        figures = describe.figure_cells(each.metrics, names)
        fell = [_what_fell(findings.falls, each.period)] if findings.falls else []
        rows.append([each.period or "these rows", each.row_count, *averages, *figures, *fell])
    if estimate:
        figures = describe.figure_cells(estimate.metrics, names)
        rows.insert(0, ["when fitted", estimate.rows, None, None, *figures, *[None] * bool(findings.falls)])
    words = ["actual mean", "predicted mean"]
    if target.classes:
        words = [f"rate of {shown_levels(target.labels)[target.positive]}", "predicted rate"]
    flattered = "These rows may include training rows. A period that the model was trained on looks better than it is."
    lines = [] if all(each.is_test for each in findings.quality) else [flattered]
    first = "segment" if findings.is_by_segment else "period" if findings.period_by else ""
    lines += [EXPECTED_AUC_LINE] * has_expected
    titles = ["expected AUC" if name == EXPECTED_AUC else MEASURES[name].title for name in names]
    header = [first, "rows", *words, *titles, *["worse"] * bool(findings.falls)]
    return Section(f"Quality, where {target.name} is known{others}", lines, header, rows)


def _what_fell(falls: Sequence[Fall], period: str | None) -> str:
    words = {"auc": "AUC", "mae": "errors", "predicted_mean": "calibration", UNKNOWN_CLASS: "unknown class"}
    return ", ".join(words.get(each.metric, each.metric) for each in falls if each.period == period)


def training_bins(features: Sequence[Feature], reference: DriftReference | None) -> dict[str, dict[str, Any]]:
    """Return each column's bins and training shares, with which a user can check a PSI by hand."""
    named = ({SCORE: reference.score} if reference else {}) | {each.name: each for each in features}
    found = {}
    for name, feature in named.items():
        if (bins := stability_bins(feature)).shares is not None:
            known = feature.distribution
            edges = [known.low, *known.edges, known.high] if known else None
            found[name] = {"labels": bins.labels, "edges": edges, "training_shares": bins.shares.tolist()}
    return found
