"""The opening of the report: what a model is worth, and what it was made from, in words that need no statistics."""

from collections.abc import Sequence

import numpy as np

from indb.catalog.model import Model
from indb.core.errors import listed
from indb.core.sections import counted, figure, percent
from indb.data.columns.edges import threshold_text
from indb.data.columns.levels import shown_levels
from indb.data.columns.moments import MOMENTS
from indb.evaluation.baselines import best_baseline, failed_measure
from indb.evaluation.drift.describe import fall_lines, is_only_calibration, subject
from indb.evaluation.drift.periods import NO_PERIOD
from indb.evaluation.drift.results import ALL, CHECK_OF, DRIFTED, DriftFindings, Fall
from indb.evaluation.intervals import wilson
from indb.evaluation.results import MEASURES, POSSIBLY_TRAINED_ON, Evaluation
from indb.evaluation.summaries import describe
from indb.evaluation.summaries.cutoffs import cutoff_table
from indb.report.entry import ReportEntry

GRADES = {0.9: "very good", 0.8: "good", 0.7: "moderately good", 0.6: "weak", -np.inf: "very weak"}
"""The words for how well a model picks out a class, by the minimum AUC that earns them."""
FEW_CASES = 100
MAX_COSTS_NAMED = 8
OFF_BY = 0.2
"""The report warns if the mean probability misses the actual rate by this share of the rate."""


def headline(entry: ReportEntry) -> str:
    model, evaluation, name = entry.model, entry.evaluation, entry.model.reference
    if model.predictor.target is None:
        return f"{name} has no target to be tested against. It has {model.predictor.size()}."
    if falls := current_falls(entry.drift):
        if is_only_calibration(falls):
            return f"Do not rely on {name} as it is: its predictions are now too high or too low."
        return f"Do not rely on {name} as it is: it has become worse since it was fitted."
    if evaluation is None:
        return f"{name} predicts {model.target.name}, but has not been tested."
    if evaluation.method == POSSIBLY_TRAINED_ON:
        return f"{name} was imported, and has not been tested here: it may have trained on the rows that these figures come from."
    if entry.warning:
        return (
            f"These figures flatter {name}, because it was trained on some of the rows that they come from."
        )
    if model.likely_leaks:
        return f"Do not rely on {name} yet: {listed(model.likely_leaks)} may give away the answer."
    if failed := failed_measure(evaluation):
        better = "cheaper" if failed == "cost" else "better"
        return f"Do not rely on {name} yet: in its test it was not clearly {better} than treating all rows alike."
    metrics, target = evaluation.metrics, model.target.name
    if not evaluation.labels:
        r2 = metrics["r2"]
        explained = "" if r2 is None else f" explains {r2:.0%} of the variation in {target}, and"
        return f"{name}{explained} is off by {figure(metrics['mae'] or 0.0)} on average."
    if model.target.classes > 2 or metrics.get("auc") is None:
        return f"{name} gets {target} right for {percent(metrics['accuracy'] or 0.0)} of the rows."
    grade = next(words for min_auc, words in GRADES.items() if (metrics["auc"] or 0) >= min_auc)
    return f"{name} is {grade} at picking out rows with {_event(model, evaluation)}."


def _event(model: Model, evaluation: Evaluation) -> str:
    assert evaluation.positive is not None
    return f"{model.target.name} = {shown_levels([evaluation.positive])[0]}"


def findings(entry: ReportEntry) -> list[str]:
    """Write the points that support the headline, in a sentence or two each."""
    model, evaluation, lines = entry.model, entry.evaluation, []
    if evaluation is None:
        if model.target_name:
            lines.append("To test it, give the report a --table, or fit it with a holdout.")
    elif not evaluation.labels:
        lines += _regression_lines(evaluation)
    elif model.target.classes == 2 and evaluation.curve:
        lines += _two_class_lines(model, evaluation)
    else:
        accuracy = percent(evaluation.baseline["accuracy"] or 0.0)
        lines.append(f"Always guessing the commonest class is right for {accuracy}.")
        lines += _commonest_mistake(evaluation)
    if evaluation and (cost := evaluation.metrics.get("cost")) is not None:
        lines.append(
            f"Its decisions cost {figure(cost)} per row, against {figure(best_baseline(evaluation, 'cost') or 0.0)} "
            "for the cheapest way to treat all rows alike."
        )
    if leading := [name for name, share in model.ranked_importance().items() if share >= 0.05][:3]:
        lines.append(f"It relies most on {_joined(leading)}.")
    if not entry.drift:
        return lines
    falls = fall_lines(entry.drift.falls)
    if current_falls(entry.drift):
        return [*falls, *_drift_lines(entry.drift), *lines]
    earlier = [f"It was worse for a time, though not in its latest check. {' '.join(falls)}"] * bool(falls)
    return [*earlier, *lines, *_drift_lines(entry.drift)]


def current_falls(history: DriftFindings | None) -> list[Fall]:
    """Return the falls in the latest period whose outcomes are known, and in all rows of the latest check."""
    if history is None:
        return []
    periods = [each.period for each in history.quality if each.period not in (ALL, NO_PERIOD)]
    return [each for each in history.falls if each.period in (ALL, *periods[-1:])]


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _regression_lines(evaluation: Evaluation) -> list[str]:
    lines = [f"Always guessing the mean would be off by {figure(evaluation.baseline['mae'] or 0.0)}."]
    if len(evaluation.deciles) > 1:
        top, *_, bottom = evaluation.deciles
        highest = f"In the decile that it predicts highest, the true mean is {figure(top.actual)}"
        lines.append(f"{highest}; in the lowest, {figure(bottom.actual)}.")
    return lines


def _two_class_lines(model: Model, evaluation: Evaluation) -> list[str]:
    curve, event, lines = evaluation.curve, _event(model, evaluation), []
    assert curve
    top, *others = curve.deciles()
    rate = f"{percent(float(curve.precision[-1]))} of the {evaluation.rows:,} rows in its test have {event}"
    if others:
        lines.append(
            f"{rate}. In the {top.rows / curve.flagged[-1]:.0%} of rows that it scores highest, that rate is "
            f"{percent(top.actual)}. Those rows hold {top.recall or 0:.0%} of all such cases."
        )
    own = next(each for each in cutoff_table(evaluation) if each.cutoff is None)
    if own.rate_flagged is None:
        lines.append("Its decision rule flags no row. To make use of it, choose one of the cutoffs below.")
    else:
        lines.append(
            f"Its decision rule flags {percent(own.flagged_share)} of the rows. That catches {own.recall or 0:.0%} of "
            f"the cases, and {percent(own.rate_flagged)} of the flags are right."
        )
    said, seen = curve.score_sums[-1] / curve.flagged[-1], float(curve.precision[-1])
    low, high = wilson(seen, evaluation.rows)
    if not low <= said <= high and abs(said - seen) > OFF_BY * min(seen, 1 - seen):
        direction = "high" if said > seen else "low"
        lines.append(f"Its probabilities are too {direction} for these rows: they average {percent(said)}.")
    if (cases := round(min(seen, 1 - seen) * evaluation.rows)) < FEW_CASES:
        rarer = counted(cases, "row")
        lines.append(f"The test has only {rarer} of the rarer class, so these figures are rough.")
    return lines


def _commonest_mistake(evaluation: Evaluation) -> list[str]:
    confusion, labels = np.array(evaluation.confusion), shown_levels(evaluation.labels)
    errors = confusion * (1 - np.eye(len(labels)))
    actual, predicted = divmod(int(errors.argmax()), len(labels))
    share = percent(errors.max() / confusion.sum())
    mistake = f"to predict {labels[predicted]} for {labels[actual]}, in {share} of the rows"
    return [f"Its commonest mistake is {mistake}."] if errors.any() else []


def _drift_lines(history: DriftFindings) -> list[str]:
    by_period = history.by_period()
    *_, period = sorted(by_period, key=lambda each: each not in (ALL, NO_PERIOD))
    latest = [*by_period[period], *by_period.get(ALL, [])]
    period = "all segments together" if history.is_by_segment else period
    check = f"the {period}" if period and CHECK_OF in period else f"its latest check ({period})"
    drifted = DriftFindings(None, [each for each in latest if each.exceeds(DRIFTED)], []).by_feature()
    if not drifted:
        return [f"{check[0].upper()}{check[1:]} found no drift in its columns or its score."]
    names = listed(map(subject, drifted))
    return [f"The data has changed: {check} found drift in {names}."]


def comparison(entries: Sequence[ReportEntry]) -> str | None:
    """Say which of several models, tested on the same rows, is the best."""
    measure = entries[0].model.predictor.task.measures[0]
    found = {each.model.reference: each.evaluation for each in entries if each.evaluation}
    values = {name: value for name, each in found.items() if (value := each.metrics.get(measure)) is not None}
    if len(values) < 2:
        return None
    best, second, *_ = sorted(values, key=lambda name: -MEASURES[measure].better * values[name])
    figures = " against ".join(describe.shown(measure, values[name]) for name in (best, second))
    return f"{best} leads {second} in {MEASURES[measure].title}, with {figures}. For a test of that gap, use indb compare."


def facts(entry: ReportEntry) -> dict[str, str]:
    model, predictor, options = entry.model, entry.model.predictor, entry.model.options
    data = f"{counted(model.trained_rows, 'row')} and {counted(len(predictor.features), 'column')} of {model.source}"
    data += f": {options['query']}" if options.get("query") else ""
    data += f", where {options['where']}" if options.get("where") else ""
    found = {
        "Model": f"{model.algorithm}, {predictor.size()}. {entry.standing}",
        "Fitted": f"{entry.stored_at:%Y-%m-%d %H:%M} UTC",
        "Trained on": data,
        "Period": _period(model),
    }
    if origin := model.origin:
        checksum = f" (SHA-256 {origin.sha256})" if origin.sha256 else ""
        imported = f"{found['Fitted']}, from {origin}{checksum}"
        found = {"Model": found["Model"], "Imported": imported, "Reference rows": data}
    if entry.evaluation:
        of_table = f" of {entry.table}" if entry.table else ""
        is_test = entry.evaluation.method != POSSIBLY_TRAINED_ON
        found["Tested on" if is_test else "Measured on"] = describe.measured_rows(entry.evaluation) + of_table
    if predictor.target and predictor.target.classes:
        found["Decision rule"] = describe.decision_text(predictor.rule, predictor.target)
        found["Costs"] = _costs(model)
    return found


def _period(model: Model) -> str:
    if model.periods:
        return str(model.periods)
    for each in model.predictor.features:
        if each.kind in MOMENTS and (known := each.distribution):
            low, high = (threshold_text(end, "date") for end in (known.low, known.high))
            return f"Roughly {low} to {high}, by {each.name}. Fit with --time-by to record the exact dates."
    return "Not recorded. A fit with --time-by records it."


def _costs(model: Model) -> str:
    rule, labels = model.predictor.rule, shown_levels(model.target.labels)
    if not rule.costs:
        effect = "; classes are weighted." if rule.weights else ", so every error counts alike."
        return f"None were stated{effect}"
    named = []
    for actual, predicted in np.ndindex(len(labels), len(labels)):
        text = f"{rule.costs[actual][predicted]:,g}"
        for column in rule.cost_columns:
            if factor := column.factors[actual][predicted]:
                text = f"{factor:g} × {column.feature.name}".removeprefix("1 × ")
        if text != ("0" if actual == predicted else "1") or (actual != predicted and len(labels) == 2):
            case = f"predicting {labels[predicted]} when {model.target.name} is {labels[actual]}"
            if len(labels) == 2 and actual != predicted:
                case = "a missed case" if actual == model.target.positive else "a false alarm"
            named.append(f"{case} costs {text}")
    more = f"; and {len(named) - MAX_COSTS_NAMED} more" if len(named) > MAX_COSTS_NAMED else ""
    text = "; ".join(named[:MAX_COSTS_NAMED]) + more + ("; other errors cost 1" if len(labels) > 2 else "")
    return f"{text[0].upper()}{text[1:]}." if named else "Every error costs 1."
